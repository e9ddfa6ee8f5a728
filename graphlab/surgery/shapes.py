"""Fixes and frees the sizes of a program's inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Integral

import numpy as np

from graphlab._support.progress import working
from graphlab.analysis.interface import factors, filled, inputs_by_name
from graphlab.errors import GraphlabError, nearest_or_all
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.check import checked
from graphlab.ir.graph import Dim, Graph, Program, Shape, shape_text
from graphlab.ops.sizes import MAX_ELEMENTS
from graphlab.surgery.freeing import freed
from graphlab.surgery.results import finished, with_input_shapes


def set_shapes(graph: Graph, shapes: Mapping[str, Sequence[Dim] | Dim]) -> Program:
    """A program whose inputs have these shapes. A key may also name a size, in all inputs.

    A size is a number, a name, or None. Where a fixed size changes, the constants that held it
    are rewritten, and the result is run at another size.

    >>> import graphlab as gl
    >>> g = gl.parse("input x: float32[1, 2, 3]\\ns = const int64[2] [1, 6]\\ny = Reshape(x, s)")
    >>> g = set_shapes(g, {"x": ("N", 2, 3)})
    >>> g.nodes[gl.node(g, "y")]["shape"]
    ('N', 6)
    >>> g = set_shapes(g, {"N": 8})
    >>> g.nodes[gl.node(g, "y")]["shape"]
    (8, 6)

    Raises GraphlabError, naming the op, if the program cannot work at another size.
    """
    if not isinstance(shapes, Mapping):
        raise GraphlabError(f"set_shapes takes a dict from names to shapes, not {shapes!r}")
    with checked(graph), working("setting shapes"):
        root = Block(graph)
        wanted = _wanted(root, shapes)
        changes = {
            (var, axis): new
            for var, shape in wanted.items()
            for axis, (old, new) in enumerate(zip(root.declared_type(var).shape or (), shape))
            if type(old) is int and new != old
        }
        result = with_input_shapes(freed(root, changes) if changes else graph, wanted, narrows=True)
        return finished(root.dialect.utilities.retraced(result, graph), graph, "set the shapes")


def _wanted(root: Block, shapes: Mapping[str, Sequence[Dim] | Dim]) -> dict[Node, Shape]:
    """The new shape of each input that gets one."""
    inputs = inputs_by_name(root)
    old = {var: root.declared_type(var).shape for var in inputs.values()}
    texts = (dim for shape in old.values() for dim in shape or () if isinstance(dim, str))
    names = dict.fromkeys(name for text in texts for name in (text, *factors(text)))
    wanted: dict[Node, Shape] = {}
    sizes: dict[str, Dim] = {}
    for key, given in shapes.items():
        given = given.tolist() if isinstance(given, np.ndarray) else given
        is_shape = isinstance(given, Sequence) and not isinstance(given, str)
        if key in names and not is_shape:
            sizes[key] = _dim(key, given)
        elif key not in inputs:
            hint = nearest_or_all(str(key), [*inputs] if is_shape else [*inputs, *names])
            what = "input" if is_shape else "input or size"
            raise GraphlabError(f"the program has no {what} {key!r}{hint}")
        elif not isinstance(given, Sequence) or isinstance(given, str):
            raise GraphlabError(f"the shape of {key!r} is a list of sizes, not {given!r}")
        else:
            wanted[inputs[key]] = shape = tuple(_dim(key, size) for size in given)
            if (before := old[inputs[key]]) is not None and len(before) != len(shape):
                rank = f"rank {len(before)} ({shape_text(before)})"
                raise GraphlabError(f"the input {key!r} has {rank}, not {len(shape)}")
            if not root.dialect.utilities.is_tensor(root, inputs[key]):
                raise GraphlabError(f"the input {key!r} is no tensor")
    for var, before in old.items():
        if before and var not in wanted:
            shape = tuple(filled(dim, sizes) if isinstance(dim, str) else dim for dim in before)
            if shape != tuple(before):
                wanted[var] = shape
    return wanted


def _dim(key: str, size: object) -> Dim:
    if isinstance(size, Integral) and not isinstance(size, bool) and -1 <= int(size) < MAX_ELEMENTS:
        return None if size == -1 else int(size)
    if size is None or isinstance(size, str):
        return None if size in (None, "", "?") else str(size)
    raise GraphlabError(f"{key!r}: a size is a whole number, a name or None, not {size!r}")

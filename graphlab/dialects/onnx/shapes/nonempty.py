"""Finds the sizes of a model's inputs that are above 0 in every run that succeeds.

A computed 0 in a Reshape's target copies another size, so until 0 is ruled out most computed
targets must stay.
"""

from __future__ import annotations

from collections.abc import Hashable
from contextlib import suppress

from graphlab.dialects.onnx.files.declarations import upstream
from graphlab.dialects.onnx.schemas import is_known
from graphlab.ir.block import Block
from graphlab.ir.values import Op
from graphlab.ops.facts import CANNOT_TELL
from graphlab.ops.inference import fact_of
from graphlab.ops.sizes import Extent, Size


def learn_nonempty(root: Block) -> None:
    """Tell the proved inference of them. It stays true once the ops that showed it have changed."""
    inputs = (fact_of(root, var).shape or () for var in root.info.get("inputs", ()))
    if not any(type(size) is Size for shape in inputs for size in shape):
        return
    symbols = root.proved.symbols
    ops = [op for op in root.ops("Reshape", "Conv") if is_known(root, root.nodes[op]["op"])]
    while found := {op: new for op in ops if (new := _shown_by(Op(root, op)) - symbols.nonempty)}:
        # A runtime may leave out the ops that no output needs.
        if not (needed := found.keys() & upstream(root, root.info.get("outputs", ()))):
            return
        symbols.nonempty = symbols.nonempty.union(*(found[op] for op in needed))
        root.proved.forget(root)


def _shown_by(op: Op) -> frozenset[Hashable]:
    """A Conv must have a place for its window, and a -1 cannot be worked out beside a 0."""
    block, sizes = op.block, list[Extent]()
    with suppress(*CANNOT_TELL):
        if op.type == "Conv":
            sizes += fact_of(block, op.out().node).dims[2:]
        elif not op.attr("allowzero") and -1 in (
            told := fact_of(block, op.inputs[1].node).listed()
        ):
            sizes += (size for size, n in zip(fact_of(block, op.out().node).dims, told) if n != -1)
    return block.proved.symbols.factors(sizes, surely=True)

"""What every edit owes its result: types at its ends, and the format's own checker."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextlib import suppress

from graphlab.analysis.verify import valid_inputs
from graphlab.analysis.verify.opwise.values import run_for
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node, NodeData
from graphlab.ir.block import Block
from graphlab.ir.check import check
from graphlab.ir.graph import Graph, Program, Shape, Type, copy_program
from graphlab.ir.hooks.runtime import runtime_of
from graphlab.ir.hooks.shapes import Facts
from graphlab.ir.snapshot import derived
from graphlab.ir.weights import dtype_name


def finished(result: Program, source: Graph, verb: str) -> Program:
    """The result, once it has passed the checks that its source passes."""
    root = Block(result)
    untyped = [var for var in root.info.get("outputs", ()) if None in root.declared_type(var)]
    with suppress(GraphlabError):  # they are the source's own, and it does not run
        if untyped:
            declare_ends(result, root, untyped)
    result = derived(result, source)
    runtime = runtime_of(Block(result))
    try:
        check(result)
        runtime.check(result)
    except GraphlabError as error:
        try:
            runtime.check(source)
        except GraphlabError:
            check(result)
        else:
            raise GraphlabError(f"cannot {verb}: the result is not valid: {error}") from error
    return result


def with_ranks_only(graph: Graph) -> Program:
    """A copy that declares sizes only for its inputs and weights, so that the rest is inferred."""
    result = copy_program(graph)
    for block in Block(result).walk():
        for var in derived_values(block):
            if shape := block.nodes[var].get("shape"):
                block.nodes[var]["shape"] = (None,) * len(shape)
    return result


def derived_values(block: Block) -> list[Node]:
    """The values whose shapes follow from those of the program's inputs and weights."""
    given = () if block.parent else set(block.info.get("inputs", ()))
    values = (n for n, data in block.nodes.items() if not data.keys() & {"op", "value", "initial"})
    return [var for var in values if var not in given and (block.parent or block.pred[var])]


def declare_ends(result: Program, root: Block, values: Collection[Node]) -> None:
    """Give these values of `root` the types under which they can be inputs or outputs of `result`.

    Declared sizes are often left over from an export, so inference goes first. Where neither
    knows the element type or the rank, a run shows it.
    """
    inferred, types = Block(with_ranks_only(root.graph)), {}
    for var in values:
        (dtype, shape), declared = inferred_type(inferred, var), root.declared_type(var)
        if shape is None:
            shape = declared.shape
        elif declared.shape is not None and len(declared.shape) == len(shape):
            shape = tuple(old if new is None else new for new, old in zip(shape, declared.shape))
        types[var] = Type(dtype or declared.dtype, shape)
    is_tensor = root.dialect.utilities.is_tensor
    if unknown := [var for var in values if None in types[var] and is_tensor(root, var)]:
        problem = f"the type of {root.describe(unknown[0])} is not known"
        try:
            seen = run_for(root, unknown, valid_inputs(root.graph))
        except GraphlabError as error:
            raise GraphlabError(f"{problem}, and the program does not run: {error}") from error
        for var in unknown:
            if var not in seen:
                raise GraphlabError(f"{root.describe(var)} is no tensor, and has no declared type")
            shape = types[var].shape
            types[var] = Type(dtype_name(seen[var].dtype), shape or (None,) * seen[var].ndim)
    for var, (dtype, shape) in types.items():
        result.nodes[var].update({"dtype": dtype, "shape": shape})


def with_input_shapes(graph: Graph, shapes: Mapping[Node, Shape], narrows: bool) -> Program:
    """A copy with these shapes of its inputs, and with each declaration brought in line.

    If the change only `narrows` what the inputs may be, the old numbers still hold.
    """
    old, result = Block(graph), with_ranks_only(graph)
    for var in shapes:
        result.nodes[var]["shape"] = shapes[var]
    root, homes = Block(result), old.homes()
    gone = {dim for var in shapes for dim in old.declared_type(var).shape or ()}
    gone -= {dim for var in root.info["inputs"] for dim in root.declared_type(var).shape or ()}
    found: list[tuple[NodeData, Type]] = []
    for block in root.walk():
        for var in derived_values(block):
            before: Shape | None = homes[var].nodes[var].get("shape")
            if before is None and (block.parent or var not in block.protected):
                continue
            dtype, shape = inferred_type(block, var)
            if narrows and before is not None and shape is not None and len(shape) == len(before):
                still = (None if type(dim) is str and dim in gone else dim for dim in before)
                shape = tuple(old if new is None else new for new, old in zip(shape, still))
            found.append((block.nodes[var], Type(dtype, shape)))
    for data, (dtype, shape) in found:
        data["dtype"], data["shape"] = dtype, shape
    root.dialect.utilities.reshaped(root)
    return result


def inferred_type(block: Block, var: Node) -> Type:
    """A value's type as the program's inputs give it, with the names of their sizes."""
    return block.root.analysis(_trusting).declaration(block, var)


def _trusting(root: Block) -> Facts[Block]:
    return root.dialect.shapes.analysis(trusting=True)

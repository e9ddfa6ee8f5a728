"""Types and strides. What torch traced counts as proved; formulas serve the ops that rules add."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec
from math import prod

from graphlab.dialects.torch import expressions
from graphlab.dialects.torch.effects import names
from graphlab.dialects.torch.ops import RESHAPES, TRANSPOSES, permutation
from graphlab.dialects.torch.schemas import OUT, OUTPUT, holds_number, packet
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Dim, Node, NodeData, Port
from graphlab.ir.block import Block
from graphlab.ir.graph import is_outer, slot_of
from graphlab.ir.values import Op
from graphlab.ops.facts import CANNOT_TELL, UNKNOWN, Fact, Site, objects
from graphlab.ops.inference import Scope, ShapeInference, fact_of, site_of
from graphlab.ops.sizes import Extent, Symbols
from graphlab.ops.traits import Elementwise

Strides = tuple[Extent, ...]
# Their result is contiguous, whatever the strides of their operands.
CONTIGUOUS = names(
    """mm addmm bmm baddbmm matmul linear layer_norm native_layer_norm softmax _softmax log_softmax
    _log_softmax embedding masked_fill"""
)
# They give integers for integers. Other elementwise ops may not.
_CLOSED = names("add sub rsub mul neg abs relu maximum minimum where clone")


def extent(symbols: Symbols, size: Dim) -> Extent | None:
    """A size in a shape, as a polynomial."""
    if not isinstance(size, str):
        return size

    def leaf(item: int | float | str) -> Extent:
        if isinstance(item, str):
            return symbols.of_input(item, item) if item[0] == "s" else symbols.of(item)
        return item if type(item) is int else symbols.of(item)

    def call(name: str, items: list[Extent]) -> Extent:
        if name == "Pow" and len(items) == 2 and type(items[1]) is int and items[1] > 0:
            return prod([items[0]] * items[1])
        if name == "Max" and len(items) == 2 and items[0] == 1 and items[1] in (0, 1):
            return 1
        if name in ("Add", "Mul"):
            return sum(items) if name == "Add" else prod(items)
        return symbols.of(name, *items)

    try:
        return expressions.fold(expressions.tree_of(size), leaf, call)
    except (GraphlabError, OverflowError):
        return symbols.of_input(size, size)  # a name that was typed in text


def declared(symbols: Symbols, data: NodeData) -> Fact | None:
    """A value's fact as its node states it, if it does."""
    if (shape := data.get("shape")) is None or data.get("dtype") is None:
        return None
    if isinstance(number := data.get("meta", {}).get("number"), str) and data["dtype"] == "int64":
        return Fact("int64", (), objects([extent(symbols, number)], ()))
    return Fact(data["dtype"], tuple(extent(symbols, size) for size in shape))


def promoted(site: Site) -> str | None:
    """The type of arithmetic. Tensors with axes decide, then those without, then numbers."""
    nodes, ranked = site.block.nodes, []
    for port, var in site.block.inputs(site.op.node).items():
        fact = site.facts[port]
        if is_outer(port) or slot_of(port) in ("condition", "mask"):
            continue
        if fact.dtype is None or fact.shape is None or "complex" in fact.dtype:
            return None
        is_number = holds_number(nodes[var])
        kind = 2 if "float" in fact.dtype else int(fact.dtype != "bool")
        dtype = "float32" if is_number and kind == 2 else fact.dtype
        ranked.append((kind, 0 if is_number else 2 if fact.shape else 1, dtype))
    deciding = {dtype for *rank, dtype in ranked if tuple(rank) == max(ranked)[:2]}
    if len(deciding) > 1:
        return next((wide for wide in ("float64", "float32", "int64") if wide in deciding), None)
    dtype = deciding.pop()
    return dtype if "float" in dtype or packet(site.op.type) in _CLOSED else None


def inferred(site: Site) -> Fact:
    """The first result's type by formula alone."""
    trait = site.block.dialect.ops.get(site.op.type)
    try:
        found = trait.infer(site) if trait else None
        fact = (found if isinstance(found, Fact) else found and found[0]) or UNKNOWN
        if stated := site.block.nodes[site.op.node]["attrs"].get("dtype"):
            return Fact(stated, fact.shape)
        if isinstance(trait, Elementwise) and not trait.dtype:
            return Fact(promoted(site), fact.shape)
        widens = packet(site.op.type) == "sum" and "float" not in (fact.dtype or "")  # to int64
        return Fact(None if widens else fact.dtype, fact.shape)
    except (*CANNOT_TELL, GraphlabError):
        return UNKNOWN


def _is_being_resized(root: Block) -> bool:
    """Whether `set_shapes` has given an input a size that torch did not trace."""
    hints = root.info.get("meta", {}).get("hints")
    sizes = (n for var in root.info.get("inputs", ()) for n in root.nodes[var].get("shape") or ())
    return hints is not None and any(isinstance(n, str) and n not in hints for n in sizes)


def _resized(site: Site) -> dict[Port, Fact]:
    """Good guesses at the results of an op whose operands have new sizes."""
    made = site.block.results(site.op.node)
    if len(made) == 1 and (shape := inferred(site).shape) is not None:
        return {OUT: Fact(site.block.nodes[made[0]].get("dtype"), shape)}
    if not find_spec("torch"):
        return {}
    from graphlab.dialects.torch.fx.estimate import estimated

    return {(OUTPUT, index): fact for index, fact in enumerate(estimated(site))}


class TorchShapes(ShapeInference):
    def results(self, site: Site, scope: Scope) -> Mapping[Port, Fact]:
        block = site.block
        stated = {
            port: declared(scope.symbols, block.nodes[var])
            for port, var in block.outputs(site.op.node).items()
        }
        found = {port: fact for port, fact in stated.items() if fact}
        if scope.analysis.trusting and block.root.analysis(_is_being_resized):
            return found | _resized(site)
        return found if OUT in found else found | {OUT: inferred(site)}

    def source(self, scope: Scope, var: Node) -> Fact:
        return declared(scope.symbols, scope.block.nodes[var]) or UNKNOWN


def contiguous(shape: Sequence[Extent]) -> Strides:
    """The strides of a tensor in row-major order."""
    return tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))


def same_strides(shape: Sequence[object], first: Strides, second: Strides) -> bool:
    """Whether strides agree on each axis that has more than one element."""
    return all(a == b or size == 1 for size, a, b in zip(shape, first, second))


def stated_strides(block: Block, data: NodeData) -> Strides | None:
    """The strides that a value's node gives."""
    value = data.get("value")
    if value is not None and "weight" not in data.get("meta", ()):
        if not hasattr(value, "flags") or min(value.strides, default=0) < 0:
            return contiguous(value.shape)
        return tuple(step // value.itemsize for step in value.strides)
    if (strides := data.get("meta", {}).get("strides")) is None:
        return None
    symbols = block.proved.symbols
    return tuple(extent(symbols, step) or 0 for step in strides)


def spelled(block: Block, strides: Strides | None) -> tuple[int | str, ...] | None:
    """Strides as a value's node gives them, if each can be spelled."""
    if strides is None or None in (steps := list(map(block.proved.symbols.text, strides))):
        return None
    return tuple(step if type(step) is int else str(step) for step in steps)


def is_contiguous(block: Block, var: Node) -> bool:
    """Whether a value is sure to be in row-major order."""
    shape, strides = fact_of(block, var).shape, stated_strides(block, block.nodes[var])
    if shape is None or strides is None:
        return False
    return same_strides(shape, strides, contiguous(fact_of(block, var).dims))


def resets_strides(data: NodeData) -> bool:
    """Whether an op's result is contiguous for any operands."""
    name, wanted = packet(data["op"]), data["attrs"].get("memory_format")
    if name in ("clone", "contiguous"):
        return wanted == "contiguous_format" or (name == "contiguous" and wanted is None)
    return name in CONTIGUOUS


def _is_dense(shape: Sequence[Extent], strides: Strides) -> bool:
    left = {stride: size for size, stride in zip(shape, strides) if size != 1}
    step: Extent = 1
    for _ in range(sum(size != 1 for size in shape)):
        if step not in left:
            return False
        step *= left.pop(step)
    return True


def _is_in_order(shape: Sequence[Extent], strides: Strides) -> bool:
    steps = [step for size, step in zip(shape, strides) if size != 1 and step != 0]
    fixed = [step for step in steps if isinstance(step, int)]
    if len(fixed) == len(steps) and fixed == sorted(set(fixed), reverse=True):
        return True
    return same_strides(shape, strides, contiguous(shape))


def inferred_strides(
    block: Block, op: Node, shape: Sequence[Extent], given: Mapping[Port, Strides | None]
) -> Strides | None:
    """The strides of a new op's first result, from those of its operands."""
    data = block.nodes[op]
    is_flat = sum(size != 1 for size in shape) < 2
    if resets_strides(data) or (is_flat and _is_pointwise(block, op)):
        return contiguous(shape)
    site, name = site_of(block, op), packet(data["op"])
    signature = block.signature(data["op"])
    ports = [signature.input_port(slot.name) for slot in signature.inputs]
    operands = [(site.facts[p].dims, given[p]) for p in ports if p in given and site.facts[p].dims]
    known = [(dims, strides) for dims, strides in operands if strides is not None]
    if not known or len(known) < len(operands) or data["attrs"].get("memory_format"):
        return None
    dims, strides = known[0]
    if name in TRANSPOSES:
        return tuple(strides[axis] for axis in permutation(Op(block, op), len(dims)))
    if name == "unsqueeze":
        axis = data["attrs"]["dim"] % len(shape)
        return (*strides[:axis], 1, *strides[axis:])
    if name in RESHAPES and same_strides(dims, strides, contiguous(dims)):
        return contiguous(shape)
    if _is_pointwise(block, op):
        # An operand with one long axis has no say in the order, unless an axis of size 1 gets one.
        deciding = (x for x in known if sum(n != 1 or 1 in shape for n in x[0]) > 1)
        dims, strides = next(deciding, known[0])
        if dims == tuple(shape) and _is_dense(dims, strides):
            return strides
        if all(_is_in_order(*operand) for operand in known):
            return contiguous(shape)
    return None


def _is_pointwise(block: Block, op: Node) -> bool:
    op_type = block.nodes[op]["op"]
    is_view = "dropout" in op_type
    trait = block.dialect.ops.get(op_type)
    return (isinstance(trait, Elementwise) and not is_view) or packet(op_type) == "rms_norm"


def state_strides(block: Block) -> None:
    """Give a typed program's inputs contiguous strides, and its values those that follow."""
    nodes = block.nodes

    def state(var: Node, strides: Strides | None) -> None:
        if (stated := spelled(block, strides)) is not None:
            nodes[var].setdefault("meta", {}).setdefault("strides", stated)

    for var in block.info.get("inputs", ()):
        with suppress(*CANNOT_TELL):
            state(var, contiguous(fact_of(block, var).dims))
    for op in block.ops():
        given = {port: stated_strides(block, nodes[x]) for port, x in block.inputs(op).items()}
        with suppress(*CANNOT_TELL):
            var = block.outputs(op)[OUT]
            state(var, inferred_strides(block, op, fact_of(block, var).dims, given))

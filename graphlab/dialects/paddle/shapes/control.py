"""Inference through branches and loops, and for memory that is written more than once."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce

from graphlab.dialects.paddle.spelling import kind
from graphlab.ir.adjacency import Node, Port
from graphlab.ir.block import Block
from graphlab.ir.graph import OUTER, is_outer
from graphlab.ir.values import Op
from graphlab.ops.facts import UNKNOWN, Fact, Site, common
from graphlab.ops.inference import Scope

# In place, these leave what they overwrite in its shape. So does an optimiser.
_UPDATES = frozenset(
    "batch_norm sync_batch_norm resnet_unit increment scale set_value relu clip".split()  # noqa: SIM905
)


def either(facts: Iterable[Fact]) -> Fact:
    """The type and shape of a tensor that is one of these."""
    return reduce(common, (Fact(fact.dtype, fact.shape) for fact in facts))


def after_writes(block: Block, var: Node, fact: Fact) -> Fact:
    """What is left of a fact once the value's memory may have been overwritten."""
    if (storage := block.nodes[var].get("storage")) is None:
        return fact
    return Fact(fact.dtype, None if storage in block.root.analysis(_resized) else fact.shape)


def _resized(root: Block) -> set[str | None]:
    """The memory of a program that some op may give another shape."""
    found: set[str | None] = set()
    for block, node in ((each, op) for each in root.walk() for op in each.ops()):
        op, nodes = Op(block, node), block.nodes
        is_write = block.dialect.by_slot or op.type.endswith("_")
        if "blocks" in nodes[node] or op.type == "feed":
            continue
        if is_write or block.dialect.overwrites(block, node):
            written = {nodes[var].get("storage") for var in block.outputs(node).values()}
            slots = {slot.name for slot in block.signature(op.type).outputs}
            if kind(op) in _UPDATES or slots & {"ParamOut", "param_out"}:
                operands = block.operands(node)[: 1 if len(slots) == 1 else None]
                written -= {nodes[var].get("storage") for var in operands}
            found |= written
    return found


def _overwritten(block: Block) -> dict[Node, Port]:
    """A block's stand-ins for memory that is written again, with their ports at its op."""
    found = block.nodes.items()
    return {
        var: (OUTER, data["outer"]) for var, data in found if {"outer", "storage"} <= data.keys()
    }


def _state(block: Block) -> dict[str, Node]:
    """What a legacy block writes outside itself, by name."""
    return {block.nodes[var]["name"]: var for var in block.info.get("state", ())}


def block_inputs(site: Site, scope: Scope, block: Block) -> dict[Node, Fact]:
    """What holds whenever a block starts, for the values that can change between two starts."""
    name, nodes = kind(site.op), block.nodes
    if name in ("if", "conditional_block"):
        return {}
    if name != "while":
        return dict.fromkeys(_overwritten(block), UNKNOWN)
    overwritten = _overwritten(block).items()
    steady = {var: after_writes(block, var, site[port]) for var, port in overwritten}
    if block.dialect.by_slot:
        state = _state(block)
        ports = {var: port for var, port in overwritten if nodes[var]["name"] in state}
        ends = [state[nodes[var]["name"]] for var in ports]
    else:  # the first operand and the first result of the body are the condition
        ports = {var: port for port, var in enumerate(block.info["inputs"], 1)}
        ends = list(block.info["outputs"][1:])
    carried = [either([site[port]]) for port in ports.values()]
    while True:  # each turn knows less, so this ends
        given = steady | dict(zip(ports, carried))
        kept = list(map(either, zip(carried, scope.outputs(block, given, ends), strict=True)))
        if kept == carried:
            return given
        carried = kept


def results(site: Site, scope: Scope) -> dict[Port, Fact]:
    """The results of an op that holds blocks."""
    name = kind(site.op)
    blocks = list(site.block.children(site.op.node).values())
    if name == "if":
        return dict(enumerate(map(either, zip(*map(scope.outputs, blocks), strict=True))))
    if name not in ("while", "conditional_block"):
        return {}
    (block,) = blocks
    given = block_inputs(site, scope, block)
    if not block.dialect.by_slot:
        return {port: given[var] for port, var in enumerate(block.info["inputs"])}
    return _written_by(site, scope, block, given)


def _written_by(
    site: Site, scope: Scope, block: Block, given: dict[Node, Fact]
) -> dict[Port, Fact]:
    """A name that a legacy block writes keeps its earlier value if the block does not run."""
    outside, state = site.block, _state(block)
    written = dict(zip(state, scope.outputs(block, given, list(state.values()))))
    reads = outside.inputs(site.op.node).items()
    earlier = {outside.nodes[var]["name"]: site[port] for port, var in reads if is_outer(port)}
    found = {}
    for port, var in outside.outputs(site.op.node).items():
        data = outside.nodes[var]
        fact = written.get(data["name"], UNKNOWN)
        if data["name"] in earlier:
            found[port] = either([fact, earlier[data["name"]]])
        elif "storage" not in data and (outside.parent is None or var not in outside.protected):
            found[port] = either([fact])
    return found

"""Gives a loop or a branch that holds layers an inside, which opens like a module's."""

from __future__ import annotations

from collections.abc import Callable

from graphlab.draw.architecture.dataflow import Dataflow, Link
from graphlab.draw.architecture.idioms import LAYERS
from graphlab.draw.architecture.units import Unit
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.graph import OUTER


def open_blocks(flow: Dataflow, units_of: Callable[[Dataflow], list[Unit]]) -> None:
    """Make a group of the units in each op's blocks. The op's own leaf comes last in it."""
    writers = {var: source for source, _, var in flow.links}
    handed: set[tuple[Unit, Node]] = set()  # what now goes to the units inside, not to the op
    for op in flow.block.owners():
        if flow.leaf[op].kind == "control":
            handed.update((flow.leaf[op], var) for var in _open(flow, op, units_of, writers))
    flow.links = [link for link in flow.links if link[1:] not in handed]


def _open(
    flow: Dataflow, op: Node, units_of: Callable[[Dataflow], list[Unit]], writers: dict[Node, Unit]
) -> list[Node]:
    """Returns the values that units inside read."""
    leaf, parts = flow.leaf[op], list[Unit]()
    entering: list[tuple[Node, Link]] = []  # each with the value outside
    links: list[Link] = []
    blocks = flow.block.children(op)
    for name, block in blocks.items():
        outside = _operands(flow, op, block)
        inner = Dataflow(block, outside, flow.sizes, flow.paths)
        units = units_of(inner)
        if len(blocks) > 1 and len(units) > 1:
            units = [inner.net.merge(units, "module", name.replace("_", " "))]
        parts += units
        given = {unit: outside[var] for var, unit in inner.inputs.items()}
        for link in inner.links:
            link = link._replace(target=leaf) if link.target.kind == "output" else link
            if link.source in given:
                entering.append((given[link.source], link))
            else:
                links.append(link)
    if all(part.kinds.isdisjoint(LAYERS) for part in parts):
        return []
    state = Unit("op", "State")  # of a loop, if no input goes into its first value
    for var, link in entering:
        maker = flow.block.producer(var)
        if var in writers:
            links.append(link._replace(source=writers[var]))
        elif maker is not None and flow.leaf[maker] is leaf:
            state.own += [maker] * (maker not in state.own)
            links.append(link._replace(source=state))
    parts[:0] = [state] * bool(state.own)
    moved = {inner for part in parts for inner in part.ops}
    leaf.own = [own for own in leaf.own if own not in moved]
    flow.net.merge([leaf], "control", leaf.title).children[:0] = parts
    leaf.kind, leaf.role, leaf.title = "op", "result", "Result"
    flow.links += links
    return [var for var, _ in entering]


def _operands(flow: Dataflow, op: Node, block: Block) -> dict[Node, Node]:
    """The values that carry data into a nested block, each with its value outside."""
    outer, read = flow.block, flow.block.inputs(op)
    found = {v: read[OUTER, data["outer"]] for v, data in block.nodes.items() if "outer" in data}
    # An op's first operands steer it, and its last ones are for the block.
    found |= zip(block.info.get("inputs", ())[::-1], outer.operands(op)[::-1])

    def is_state(var: Node, given: Node) -> bool:
        is_carried = "outer" not in block.nodes[var] or "storage" in outer.nodes[given]
        return is_carried and bool(outer.pred[given]) and len(flow.sizes.fixed(given)) > 1

    return {
        var: given for var, given in found.items() if given in flow.live or is_state(var, given)
    }

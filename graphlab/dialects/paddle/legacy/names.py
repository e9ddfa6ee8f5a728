"""The names under which a legacy block's values are written."""

from __future__ import annotations

from graphlab.dialects.paddle.dialect import Names
from graphlab.dialects.paddle.legacy.ops import unwritten_outputs
from graphlab.ir.adjacency import Node, Port
from graphlab.ir.block import Block
from graphlab.ir.graph import OUTER, slot_of


def name_values(
    block: Block, outer_names: dict[Node, str], taken: Names
) -> tuple[dict[Node, str], dict[str, list[Node]]]:
    """The name of every value, and the versions, oldest first, of each name to declare here."""
    nodes = block.nodes
    names: dict[Node, str] = {}
    outside: dict[str, str] = {}
    captured: dict[Port, Node] = {}
    if block.parent is not None and block.owner is not None:
        owner = block.parent
        captured = owner.inputs(block.owner)
        written = owner.outputs(block.owner).values()
        outside = {owner.nodes[var]["name"]: outer_names[var] for var in written}
    values = [var for var, data in nodes.items() if data["kind"] == "var"]
    for var in values:
        if "outer" in nodes[var] and block.parent is not None:
            names[var] = outer_names[captured[OUTER, nodes[var]["outer"]]]
            if "storage" in nodes[var]:
                outside[nodes[var]["name"]] = names[var]
    borrowed = set(names.values())
    renamed: dict[str, str] = {}
    own: dict[str, list[Node]] = {}
    for var in values:
        data = nodes[var]
        name = data["name"]
        if var in names:
            continue
        if name in outside and not data.get("meta", {}).get("local"):
            names[var] = outside[name]
            continue
        if name in borrowed and not data.get("phantom"):  # it would hide the outer value
            if name not in renamed:
                renamed[name] = taken.fresh(name)
            name = renamed[name]
        names[var] = name
        if not repeats_an_input(block, var):
            own.setdefault(name, []).append(var)
    for versions in own.values():
        versions.sort(key=lambda var: nodes[var].get("version", 0))
    return names, own


def repeats_an_input(block: Block, var: Node) -> bool:
    """Whether a result is only an operand's name again, as an inference norm's statistics are."""
    op = block.producer(var)
    if op is None or block.succ[var] or var in block.protected:
        return False
    repeats = unwritten_outputs(block.nodes[op]["op"], block.nodes[op]["attrs"])
    slots = [slot for slot in map(slot_of, block.pred[var][op]) if slot and slot in repeats]
    must_follow = block.nodes[var].get("phantom") or "MeanOut" in repeats
    return bool(slots and must_follow and (repeats[slots[0]], 0) in block.inputs(op))

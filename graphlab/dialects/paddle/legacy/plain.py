"""One op of a graph as the slots and attributes of an OpDesc."""

from __future__ import annotations

from graphlab.dialects.paddle.files.proto import EMPTY, PlainOp
from graphlab.dialects.paddle.table import LEGACY_OPS
from graphlab.dialects.paddle.traits import LAYOUT_PERMS
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.graph import OUTER


def plain_op(block: Block, node: Node, names: dict[Node, str] | None = None) -> PlainOp:
    """One op with its slots and attributes, but for its blocks. `names` overrides var names."""
    data = block.nodes[node]
    meta, entry = data.get("meta", {}), LEGACY_OPS[data["op"]]
    op = PlainOp(data["op"], attrs=dict(data["attrs"]), types=dict(meta.get("types", ())))
    op.original = meta.get("original")
    for side, edges in (("inputs", block.inputs(node)), ("outputs", block.outputs(node))):
        slots = getattr(op, side)
        slots.update({slot: [EMPTY] * size for slot, size in meta.get(f"empty_{side}", {}).items()})
        for (slot, index), var in edges.items():
            if slot != OUTER:
                arguments = slots.setdefault(slot, [])
                arguments += [EMPTY] * (index + 1 - len(arguments))
                arguments[index] = names[var] if names else block.nodes[var]["name"]
    for slot in list(op.inputs):
        if op.types.get(slot) in ("VAR", "VARS") or slot in entry.attrs:
            arguments = op.inputs.pop(slot)
            op.types[slot] = "VARS" if len(arguments) > 1 or op.types.get(slot) == "VARS" else "VAR"
            op.attrs[slot] = arguments if op.types[slot] == "VARS" else arguments[0]
    for name in data["attrs"].keys() & op.types.keys():
        if op.types[name] in ("VAR", "VARS") and op.attrs[name] is data["attrs"][name] != []:
            del op.types[name]  # a rewrite gave it a plain value
    if not meta.get("as_is"):
        op.attrs |= {name: value for name, value in entry.defaults.items() if name not in op.attrs}
    return op


def as_transpose(op: PlainOp) -> PlainOp:
    """The CPU kernel of transfer_layout does not follow its `src_layout`."""
    source, target = op.attrs.get("src_layout", -1), op.attrs.get("dst_layout", -1)
    if source == target:
        return PlainOp("assign", op.inputs, op.outputs)
    if (source, target) not in LAYOUT_PERMS:
        return op
    perm = list(LAYOUT_PERMS[source, target])
    return PlainOp("transpose2", op.inputs, op.outputs, {"axis": perm})

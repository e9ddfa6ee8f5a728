"""The `scale` ops by which `paddle.jit.load` finds the outputs of a Paddle 2 export.

It deletes every `scale` that writes a name with `PREFIX`, whatever its factor, and takes the last
contents of that op's operand as the next output. It passes over a `fetch` of such a name.
"""

from __future__ import annotations

from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block

PREFIX = "save_infer_model/scale_"


def is_marked(block: Block, var: Node) -> bool:
    """Whether a value of the main block has a name that `paddle.jit.load` treats specially."""
    return block.parent is None and block.nodes[var]["name"].startswith(PREFIX)


def is_output_scale(block: Block, op: Node) -> bool:
    """Whether an op marks an output, and `paddle.jit.load` loses nothing by deleting it."""
    data = block.nodes[op]
    if data["op"] != "scale" or list(block.inputs(op)) != [("X", 0)]:
        return False
    if data["attrs"].get("scale", 1) != 1 or data["attrs"].get("bias", 0) != 0:
        return False
    return any(
        is_marked(block, var)
        and var in block.info.get("outputs", ())
        and all(block.nodes[reader]["op"] == "fetch" for reader in block.succ[var])
        for var in block.results(op)
    )

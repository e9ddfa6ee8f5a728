"""What the two Paddle formats do alike for `partition` and `inline`."""

from __future__ import annotations

from graphlab.ir.adjacency import tables
from graphlab.ir.block import Block
from graphlab.ir.edit.editor import Editor
from graphlab.ir.graph import Program, all_graphs
from graphlab.passes.partition.engines import body_of
from graphlab.passes.partition.grouping import Part


def is_training(root: Block) -> bool:
    """Whether a program has gradient ops, or has no outputs that say what is wanted of it."""
    ops = (
        data.get("op", "") for each in all_graphs(root.graph) for data in tables(each)[0].values()
    )
    return not root.info.get("outputs") or any(op_type.endswith("_grad") for op_type in ops)


def typed_body(edit: Editor, part: Part) -> Program:
    """`body_of`, with the types of its inputs filled in: a Paddle file states every type."""
    body = body_of(edit, part)
    for inner, outer in zip(body.graph["inputs"], part.inputs):
        body.nodes[inner].update(edit.declared_type(outer)._asdict())
    return body


def check_expansion(root: Block) -> None:
    """An engine op holds its own ops, so inlining cannot multiply them."""


def drop_unused(root: Editor) -> None:
    """An engine op leaves no definition behind."""

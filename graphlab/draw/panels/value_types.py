"""The type of a value, as far as a picture can afford to know it."""

from __future__ import annotations

from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.edit.history import History, PastBlock
from graphlab.ir.graph import Graph, Type

# Inference reads all that lies upstream of a value, once for each view.
_MAX_NODES_TO_INFER = 30_000
_MAX_NODES_TO_INFER_FOR_ONE_STEP = 1_500


def known_type(block: Block, var: Node) -> Type:
    """The declared type, completed by inference unless the program is huge."""
    data = block.nodes[var]
    declared = Type(data.get("dtype"), data.get("shape"))
    size = len(block.root.graph)
    if None not in declared or size > _MAX_NODES_TO_INFER:
        return declared
    if isinstance(block, PastBlock):
        ends = block.history.analysis(_EndViews)[block.key]
        lasting = next((view for view in ends if var in view.nodes), None)
        if lasting is None and size > _MAX_NODES_TO_INFER_FOR_ONE_STEP:
            return declared
        block = lasting or _view(block.history, block.key, block.time)
    try:
        return block.declared_type(var)
    except GraphlabError:
        return declared


class _EndViews(dict[Graph, list[PastBlock]]):
    """Each block before and after all steps. Every step's picture shares what these infer."""

    def __init__(self, history: History) -> None:
        self.history = history

    def __missing__(self, key: Graph) -> list[PastBlock]:
        self[key] = [_view(self.history, key, time) for time in (0, len(self.history.entries))]
        return self[key]


def _view(history: History, key: Graph, time: int) -> PastBlock:
    """A view that infers afresh, so that no picture depends on which were drawn before it."""
    view = history.block(key, time)
    outer: PastBlock | None = view
    while outer is not None:
        outer.types, outer = {}, outer.parent
    return view

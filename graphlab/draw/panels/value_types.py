"""The types that pictures show of values, in a program and at each step of a trace."""

from __future__ import annotations

from collections import defaultdict

from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node, peek_nodes
from graphlab.ir.block import Block
from graphlab.ir.edit.history import History, PastBlock
from graphlab.ir.edit.journal import INFO, LINK, REMOVE, UNLINK
from graphlab.ir.graph import Graph, Shape, Type

# Inference reads all that lies upstream of a value, once for each view.
_MAX_NODES_TO_INFER = 30_000
_MAX_NODES_TO_INFER_FOR_ONE_STEP = 1_500


def known_type(block: Block, var: Node) -> tuple[str | None, Shape | None]:
    """The declared element type and shape, completed by inference unless the program is huge."""
    data = block.nodes[var]
    declared = data.get("dtype"), data.get("shape")
    if _reshapes in block.analyses and (proved := block.type(var)).shape is not None:
        return proved
    if None not in declared or (size := len(peek_nodes(block.root.graph))) > _MAX_NODES_TO_INFER:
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


def follow_shapes(view: Block) -> None:
    """Have a view infer types for its own time, if the run changes the type of a value."""
    if isinstance(view, PastBlock) and len(peek_nodes(view.root.graph)) <= _MAX_NODES_TO_INFER:
        if view.history.analysis(_reshapes):
            view.analyses[_reshapes] = True


def _reshapes(history: History) -> bool:
    """Whether a value next to a change ends with another type. No step's picture shows others."""
    touched: dict[Graph, set[Node]] = defaultdict(set)
    for kind, graph, *rest in history.entries:
        if kind == REMOVE:
            touched[graph].update(*rest[2:])
        elif kind != INFO:
            touched[graph].add(rest[-1] if kind in (LINK, UNLINK) else rest[0])
    for graph, nodes in touched.items():
        first, last = history.analysis(_EndViews)[graph]
        near = set(filter(last.holds, nodes)) if first.is_present() and last.is_present() else set()
        for _ in range(2):  # to the readers of a value, and to their results
            near |= {after for node in near for after in last.succ[node]}
        values = (var for var in near if first.holds(var) and "op" not in last.nodes[var])
        for var in values:
            new, data = last.proved.declaration(last, var), first.nodes[var]
            if new != (data.get("dtype"), data.get("shape")):
                if _conflict(first.proved.declaration(first, var), new):
                    return True
    return False


def _conflict(old: Type, new: Type) -> bool:
    pairs: list[tuple[object, object]] = [(old.dtype, new.dtype)]
    if old.shape is not None and new.shape is not None:
        pairs += (len(old.shape), len(new.shape)), *zip(old.shape, new.shape)
    return any(None not in pair and pair[0] != pair[1] for pair in pairs)


class _EndViews(dict[Graph, list[PastBlock]]):
    """Each block before and after all steps. Every step's picture shares what these infer."""

    def __init__(self, history: History) -> None:
        self.history = history

    def __missing__(self, key: Graph) -> list[PastBlock]:
        history = self.history
        if key not in history.places:
            self[key] = [_view(history, key, time) for time in (0, len(history.entries))]
            return self[key]
        parent, owner = history.places[key]  # with one parent, its blocks share what it infers
        self[key] = [PastBlock(history, key, outer.time, outer, owner) for outer in self[parent]]
        for view in self[key]:
            view.types = {}
        return self[key]


def _view(history: History, key: Graph, time: int) -> PastBlock:
    """A view that infers afresh, so that no picture depends on which were drawn before it."""
    view = history.block(key, time)
    outer: PastBlock | None = view
    while outer is not None:
        outer.types, outer = {}, outer.parent
    return view

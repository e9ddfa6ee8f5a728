"""The names under which a block's values are written. A nested graph sees those outside it."""

from __future__ import annotations

from collections import ChainMap

from graphlab.ir.adjacency import Node, Port
from graphlab.ir.block import Block
from graphlab.ir.graph import OUTER
from graphlab.ir.names import FreshNames


class Names:
    """One block's names. Unless `whole`, only the op that is being written counts."""

    def __init__(self, block: Block, parent: Names | None, whole: bool) -> None:
        self.block, self.nodes, self.parent, self.whole = block, block.nodes, parent, whole
        self.outside: list[Names] = [parent, *parent.outside] if parent else []
        self.renamed: dict[Node, str] = {}
        self.writing: Node = -1
        self.ranks: dict[Node, int] = {}  # the place of each op, once a nested block asks
        self.numbers = FreshNames(one_count=True)
        self._by_name: dict[str, Node] | None = None

    def of(self, var: Node) -> str:
        return self.renamed.get(var) or self.nodes[var]["name"]

    def by_name(self) -> dict[str, Node]:
        if self._by_name is None:
            values = self.nodes if self.whole else self.block.inputs(self.writing).values()
            self._by_name = {self.of(v): v for v in values if self.nodes[v]["kind"] == "var"}
        return self._by_name

    def fresh(self, name: str) -> str:
        visible = ChainMap(*(names.by_name() for names in (self, *self.outside)))
        fresh = self.numbers.numbered(name, visible)
        self.by_name()[fresh] = -1
        return fresh

    def choose(self, reads: dict[Port, Node]) -> None:
        """Stand-ins take the name outside. A value of this block must not hide one of those."""
        assert self.parent is not None
        own = []
        for var, data in self.nodes.items():
            if "outer" in data:
                self.renamed[var] = self.parent.of(reads[OUTER, data["outer"]])
            elif data["kind"] == "var":
                own.append(var)
        captured = set(self.renamed.values())
        for var in own:
            data = self.nodes[var]
            came_so = data.get("meta", {}).get("shadows", False)
            # ONNX lets an input or a weight hide a name that its graph does not need.
            if came_so and not self.block.pred[var] and data["name"] not in captured:
                continue
            if any(names._has(data["name"], came_so) for names in self.outside):
                self.renamed[var] = fresh = self.fresh(data["name"])
                self.by_name()[fresh] = var

    def _has(self, name: str, only_so_far: bool) -> bool:
        var = self.by_name().get(name)
        if var is None or not (only_so_far and self.whole and var in self.nodes):
            return var is not None
        if (producer := self.block.producer(var)) is None:
            return True
        self.ranks = self.ranks or {op: rank for rank, op in enumerate(self.block.ops())}
        return self.ranks[producer] < self.ranks[self.writing]

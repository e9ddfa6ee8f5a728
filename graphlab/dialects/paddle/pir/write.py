"""Turns a program graph into a PIR file. What the graph leaves open gets Paddle's defaults."""

from __future__ import annotations

import json

from graphlab.dialects.paddle.files.feed_fetch import Encoded, end_ops
from graphlab.dialects.paddle.files.proto import dims_of
from graphlab.dialects.paddle.pir import ops
from graphlab.dialects.paddle.pir.overwrites import fingerprint
from graphlab.dialects.paddle.pir.write_block import BlockWriter, File
from graphlab.ir.adjacency import Attrs, Node
from graphlab.ir.block import Block
from graphlab.ir.graph import Graph
from graphlab.ir.names import FreshNames

BASE_CODE = {"magic": "pir", "trainable": True, "version": 4}


def encode_program(graph: Graph, to_run: bool = False) -> Encoded:
    """The JSON text and the weights of a graph."""
    meta = graph.graph.get("meta", {})
    base = meta.get("base_code", BASE_CODE) | ({"trainable": True} if to_run else {})
    # A program that is still what its file held is saved as it was.
    for as_is in (True, False) if "fingerprint" in meta and not to_run else (to_run,):
        file = File(graph, to_run, bool(base.get("trainable")), shows_overwrites=not as_is)
        name = f"region_{next(file.regions)}"
        root = _RootWriter(file, Block(graph))
        program = {"regions": [{"#": name, "blocks": [root.write()]}]}
        if as_is and not to_run and fingerprint(program) == meta["fingerprint"]:
            break
    document = meta.get("document", {}) | {"base_code": base, "program": program}
    text = json.dumps(document, ensure_ascii=False, separators=(",", ":"), sort_keys=True)
    return Encoded(text.encode(), file.weights, root.input_names, root.output_names)


class _RootWriter(BlockWriter):
    """Block 0. Paddle lists inputs and outputs in the order of their ops, so these keep theirs."""

    def __init__(self, file: File, block: Block) -> None:
        super().__init__(file, block, None)
        self.inputs: list[Node] = list(block.info.get("inputs", ()))
        self.input_names: list[str] = []
        self.unfed = set(self.inputs)
        self.fetches, added = end_ops(block, "outputs", (ops.FETCH,), file.to_run)
        self.columns = sorted([*self.fetches.values(), *(column for column, _ in added)])
        self.waiting: dict[int, tuple[Node | None, Node, int]] = {}
        self.unfetched: dict[Node, list[int]] = {}
        for column, var in added:
            self.unfetched.setdefault(var, []).append(column)
        self.output_names: list[str] = []
        stated = (block.nodes[op]["attrs"].get("name", "") for op in self.fetches)
        self.fetch_names = FreshNames(stated, one_count=True)

    def id_of(self, var: Node) -> int:
        while var in self.unfed:
            self._feed(self.inputs[len(self.input_names)])
        return super().id_of(var)

    def _feed(self, var: Node) -> None:
        self.unfed.discard(var)
        op, (dtype, shape) = self.block.producer(var), self.block.declared_type(var)
        stated = {} if op is None else self.block.nodes[op]["attrs"]
        attrs: Attrs = {"name": self.block.nodes[var]["name"]}
        self.input_names.append(attrs["name"])
        if op is None or self.block.nodes[op]["op"] == ops.DATA:
            attrs |= {"shape": dims_of(shape), "dtype": dtype}
        if op is None:
            (self.ids[var],) = self.emit(ops.DATA, attrs, [], [self.types.of(var)])
        else:
            super().write_op(op, attrs | stated | {"name": attrs["name"]})

    def write_op(self, node: Node, attrs: Attrs | None = None, first: int | None = None) -> None:
        block = self.block
        op_type = block.nodes[node]["op"]
        if op_type == ops.FETCH:
            if node in self.fetches:
                self._fetch(self.fetches[node], node, block.inputs(node)[0])
            return
        if op_type in (ops.DATA, ops.FEED) and (made := block.results(node)):
            if made[0] in self.unfed or made[0] in self.ids:
                self.id_of(made[0])
                return
        # An output that has no fetch op yet is fetched before it can be overwritten.
        self._fetch_stored([var for var in block.pred[node] if not block.pred[var]])
        super().write_op(node, attrs, first)
        self._fetch_stored(list(block.succ[node]))

    def _fetch_stored(self, values: list[Node]) -> None:
        for var in values:
            if var in self.unfetched and "storage" in self.block.nodes[var]:
                for column in self.unfetched.pop(var):
                    self._fetch(column, None, var)

    def _fetch(self, column: int, node: Node | None, var: Node) -> None:
        number = self.id_of(var)
        is_next = column == self.columns[len(self.output_names)]
        if not is_next and "storage" in self.block.nodes[var]:
            number = self.copy(var)
        self.waiting[column] = node, var, number
        while self.waiting and (column := self.columns[len(self.output_names)]) in self.waiting:
            node, var, number = self.waiting.pop(column)
            attrs = {} if node is None else dict(self.block.nodes[node]["attrs"])
            if "name" not in attrs or self.file.to_run:
                hint = f"graphlab_{column}" if self.file.to_run else self.block.nodes[var]["name"]
                attrs["name"] = self.fetch_names.fresh(hint)
            self.output_names.append(attrs["name"])
            if node is None:
                self.emit(ops.FETCH, attrs | {"col": column}, [number], [self.types.of(var)])
            else:
                super().write_op(node, attrs | {"col": column}, number)

    def finish(self) -> None:
        for var in self.inputs:
            self.id_of(var)
        for var, columns in self.unfetched.items():
            for column in columns:
                self._fetch(column, None, var)
        self.ops[:0] = self.file.head

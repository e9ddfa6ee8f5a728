"""Turns a program graph into a ProgramDesc. What the graph leaves open gets Paddle's defaults."""

from __future__ import annotations

from typing import Literal

from graphlab.dialects.paddle.files.feed_fetch import Encoded, end_ops
from graphlab.dialects.paddle.files.proto import PlainOp, encode_var, parse
from graphlab.dialects.paddle.files.schema import BlockDesc, ProgramDesc
from graphlab.dialects.paddle.legacy.output_scales import PREFIX, is_marked, is_output_scale
from graphlab.dialects.paddle.legacy.write_block import BlockWriter, File
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.graph import Graph

VERSION = 3003001
End = tuple[int, Node | None, Node]  # a column, its op if the graph has one, and its value
_BY_ONE = {"scale": 1.0, "bias": 0.0, "bias_after_scale": True}


def encode_program(graph: Graph, to_run: bool = False) -> Encoded:
    """The serialized ProgramDesc and the weights of a graph."""
    file = File(graph, to_run)
    root = _RootWriter(file, Block(graph))
    root.write()
    meta, blocks = root.meta, file.finished()
    program = parse(ProgramDesc, meta.get("program_rest", b""))
    for index in range(max(blocks) + 1):
        program.blocks.append(blocks.get(index) or BlockDesc(idx=index, parent_idx=0))
    if (version := meta.get("version", VERSION)) is not None:
        program.version.version = version
    if "op_versions" in meta:
        program.op_version_map.SetInParent()
        for name, number in meta["op_versions"].items():
            program.op_version_map.pair.add(op_name=name).op_version.version = number
    inputs = [root.names[var] for var in root.block.info.get("inputs", ())]
    outputs = [root.fetched.get(var, root.names[var]) for var in root.block.info.get("outputs", ())]
    return Encoded(program.SerializeToString(), file.weights, inputs, outputs)


class _RootWriter(BlockWriter):
    """Block 0, with its inputs and outputs as Paddle's loaders need them.

    The executor and the predictor go by each `feed`'s and `fetch`'s `col`. `paddle.jit.load` goes
    by where the ops stand: feeds from last to first, output scales and fetches from first to last.
    """

    def __init__(self, file: File, block: Block) -> None:
        super().__init__(file, block, None)
        self.fetched: dict[Node, str] = {}  # the outputs that are fetched under another name

    def write(self) -> None:
        block, own = self.block, self.own
        overwritten = {var for versions in own.values() for var in versions[:-1]}
        scales = {} if self.file.to_run else self._output_scales(overwritten)
        feeds, fetches = self._ends("inputs", "feed"), self._ends("outputs", "fetch")
        columns = {op: column for column, op, _ in feeds + fetches}
        # Paddle looks for feed ops only at the start of a program.
        first = [end for end in feeds if end[1] is None or not block.pred[end[1]]]
        if not self._is_unchanged(first):
            first.sort(key=lambda end: -end[0])
        for column, op, var in first:
            if op is not None:
                self._write_op(op, column)
            elif self.file.to_run or not block.nodes[var].get("meta", {}).get("unfed"):
                self._add(PlainOp("feed", {}, {"Out": [self.names[var]]}, {"col": column}))
        for name, versions in own.items():
            self._declare(name, versions)
        last = []
        if scales or not self._is_unchanged(fetches):
            last = [end for end in fetches if end[1] is None or end[2] not in overwritten]
            last.sort(key=lambda end: end[0])
        # A fetch shares its variable's memory, so what is overwritten is copied once it is there.
        early = dict.fromkeys(var for _, _, var in last if var in overwritten)
        self._copy([var for var in early if not block.pred[var]])
        placed = {op for _, op, _ in first + last} | set(scales.values())
        for node in block.ops():
            if node not in placed:
                self._write_op(node, columns.get(node))
                self._copy([var for var in block.succ[node] if var in early])
        for var in dict.fromkeys(var for _, _, var in last if var in scales):
            self._write_scale(var, scales[var])
        for column, op, var in last:
            self._fetch(column, op, var)

    def _ends(self, role: Literal["inputs", "outputs"], op_type: str) -> list[End]:
        """The feeds or the fetches: those that the graph has in program order, then new ones."""
        block = self.block
        columns, unserved = end_ops(block, role, (op_type,), self.file.to_run)
        values = block.results if role == "inputs" else block.operands
        stated = [(columns[op], op, values(op)[0]) for op in block.ops(op_type) if op in columns]
        return [*stated, *((column, None, var) for column, var in unserved)]

    def _is_unchanged(self, ends: list[End]) -> bool:
        """Whether these ops came with their columns. They then keep their places too."""
        nodes = self.block.nodes
        return all(op is not None and nodes[op]["attrs"].get("col") == col for col, op, _ in ends)

    def _output_scales(self, overwritten: set[Node]) -> dict[Node, Node | None]:
        """Each marked output's scale op, or None if it needs a new one.

        A marked name that a rewrite has handed to another op is taken from it.
        """
        block, own, outputs = self.block, self.own, set(self.block.info.get("outputs", ()))
        scales: dict[Node, Node | None] = {}
        for name, (var, *others) in list(own.items()):
            op = block.producer(var)
            if not is_marked(block, var) or others or op is None or block.nodes[op]["op"] == "feed":
                continue
            if is_output_scale(block, op) and overwritten.isdisjoint(block.operands(op)):
                scales[var] = op
            elif var in outputs or block.nodes[op]["op"] == "scale":
                self.names[var] = self.file.names.fresh("output_" + name.removeprefix(PREFIX))
                own[self.names[var]] = own.pop(name)
                if var in outputs:
                    scales[var], self.fetched[var] = None, name
        return scales

    def _write_scale(self, var: Node, op: Node | None) -> None:
        if op is not None:
            self._write_op(op, None)
            return
        name = self.fetched[var]
        self.declared[name] = encode_var(name, self._type([var]), {})
        self._add(PlainOp("scale", {"X": [self.names[var]]}, {"Out": [name]}, dict(_BY_ONE)))

    def _copy(self, values: list[Node]) -> None:
        for var in values:
            hint = self.names[var].replace(PREFIX, "output_")
            name = self.fetched[var] = self._temporary(hint, self.block.declared_type(var), {})
            self._add(PlainOp("assign", {"X": [self.names[var]]}, {"Out": [name]}))

    def _fetch(self, column: int, op: Node | None, var: Node) -> None:
        if op is not None and var not in self.fetched:
            self._write_op(op, column)
        else:
            name = self.fetched.get(var, self.names[var])
            self._add(PlainOp("fetch", {"X": [name]}, attrs={"col": column}))

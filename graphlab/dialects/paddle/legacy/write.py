"""Turns a program graph into a ProgramDesc. What the graph leaves open gets Paddle's defaults."""

from __future__ import annotations

from itertools import count
from typing import Any

from graphlab.dialects.paddle.dialect import Names
from graphlab.dialects.paddle.files.feed_fetch import Encoded, is_weightless
from graphlab.dialects.paddle.files.proto import DENSE, KIND_CODES, BlockDesc, ProgramDesc, parse
from graphlab.dialects.paddle.legacy.write_block import BlockWriter
from graphlab.dialects.paddle.legacy.write_root import RootWriter
from graphlab.ir.adjacency import NodeData, tables
from graphlab.ir.block import Block
from graphlab.ir.graph import Graph, all_graphs

VERSION = 3003001


def encode_program(graph: Graph, to_run: bool = False) -> Encoded:
    """The serialized ProgramDesc and the weights of a graph."""
    return ProgramWriter(graph, to_run).encoded()


class ProgramWriter:
    """Holds what the blocks of one program share."""

    def __init__(self, graph: Graph, to_run: bool = False) -> None:
        self.to_run = to_run
        self.meta: NodeData = graph.graph.get("meta", {})
        self.weights: dict[str, Any] = {}
        self.weightless = is_weightless(graph)
        graphs = list(all_graphs(graph))
        nodes = (data for each in graphs for data in tables(each)[0].values())
        self.names = Names({data["name"] for data in nodes if data["kind"] == "var"})
        spare = (parse(BlockDesc, data) for data in self.meta.get("spare_blocks", ()))
        self.blocks = {block.idx: block for block in spare}
        self.index = self._number(graphs)
        self.writers: list[BlockWriter] = []
        self.root = RootWriter(self, Block(graph))
        self.root.write()

    def _number(self, graphs: list[Graph]) -> dict[int, int]:
        """Blocks keep their order. They keep their numbers where those are referred to."""
        metas = {id(graph): graph.graph.get("meta", {}) for graph in graphs[1:]}
        pinned = self.blocks or any(
            {"parent_idx", "forward_block_idx"} & {*m} for m in metas.values()
        )
        index = {id(graphs[0]): 0}
        taken = {0, *self.blocks}
        free = (number for number in count() if number not in taken)
        for key in sorted(metas, key=lambda key: metas[key].get("idx", float("inf"))):
            wish = metas[key].get("idx", 0)
            index[key] = wish if pinned and wish not in taken else next(free)
            taken.add(index[key])
        return index

    def encoded(self) -> Encoded:
        for block in self.blocks.values():
            stale = [i for i, var in enumerate(block.vars) if self.is_lost_weight(var)]
            for position in reversed(stale):
                del block.vars[position]
        for writer in self.writers:
            self.blocks[writer.desc.idx] = writer.finished()
        program = parse(ProgramDesc, self.meta.get("program_rest", b""))
        for index in range(max(self.blocks) + 1):
            program.blocks.append(self.blocks.get(index) or BlockDesc(idx=index, parent_idx=0))
        if (version := self.meta.get("version", VERSION)) is not None:
            program.version.version = version
        if "op_versions" in self.meta:
            program.op_version_map.SetInParent()
            for name, number in self.meta["op_versions"].items():
                program.op_version_map.pair.add(op_name=name).op_version.version = number
        info, names = self.root.block.info, self.root.names
        inputs = [names[var] for var in info.get("inputs", ())]
        outputs = [self.root.fetched.get(var, names[var]) for var in info.get("outputs", ())]
        return Encoded(program.SerializeToString(), self.weights, inputs, outputs)

    def is_lost_weight(self, var: Any) -> bool:
        """Whether Paddle would look in vain for this declaration's record."""
        is_weight = var.persistable and var.type.type == KIND_CODES[DENSE]
        return bool(is_weight and var.name not in self.weights)

"""PIR's share of the program utilities."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from graphlab.dialects.paddle.effects import has_effects
from graphlab.dialects.paddle.files.proto import dims_of
from graphlab.dialects.paddle.pir import ops
from graphlab.dialects.paddle.pir.read import read_program
from graphlab.dialects.paddle.pir.write import BASE_CODE, encode_program
from graphlab.dialects.paddle.surgery import PaddleUtilities
from graphlab.ir.block import Block
from graphlab.ir.graph import Graph, Program, all_nodes


class PirUtilities(PaddleUtilities):
    """A `fetch` op names each output."""

    named_outputs = False

    def renamed(self, root: Block, names: Mapping[str, str]) -> None:
        for op in root.ops(ops.DATA, ops.FEED, ops.FETCH):
            attrs = root.nodes[op]["attrs"]
            if attrs.get("name") in names:
                attrs["name"] = names[attrs["name"]]

    def reshaped(self, root: Block) -> None:
        for op in root.ops(ops.DATA):
            for var in root.results(op):
                root.nodes[op]["attrs"]["shape"] = list(dims_of(root.declared_type(var).shape))
        for data in all_nodes(root.graph):
            data.get("meta", {}).pop("dims", None)

    def merge(self, programs: list[Graph], main: int, join: Callable[[], Program]) -> Program:
        """Join programs. Their outputs get the next columns, and new names where they collide."""
        merged = join()
        block, seen = Block(merged), set()
        # Paddle upgrades a whole file from its version, so a mix is written at the oldest one.
        bases = [program.graph.get("meta", {}).get("base_code", BASE_CODE) for program in programs]
        oldest = min(bases, key=lambda base: base.get("version", 0))
        merged.graph["meta"] = merged.graph.get("meta", {}) | {"base_code": oldest}
        outputs = list(merged.graph["outputs"])
        for op in block.ops(ops.FETCH):
            attrs, var = block.nodes[op]["attrs"], block.inputs(op)[0]
            attrs["col"] = outputs.index(var) if var in outputs else len(outputs)
            if var in outputs:
                outputs[attrs["col"]] = None
            if attrs.get("name") in seen:
                attrs["name"] = f"{attrs['name']}_{op}"
            seen.add(attrs.get("name"))
        nodes = all_nodes(merged)
        if any("storage" in d or ("op" in d and has_effects(d["op"], d["attrs"])) for d in nodes):
            # The reader knows best how overwrites and effects order the ops.
            encoded = encode_program(merged)
            return read_program(encoded.program, lambda _: encoded.weights)
        return merged

"""Runs programs for `fold` and `verify`, and hands them back to torch."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any
from zlib import crc32

import numpy as np

from graphlab.dialects.torch.calls import ARGS
from graphlab.dialects.torch.guards import escapes, in_autocast
from graphlab.dialects.torch.schemas import INPUT, packet
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Graph, Node, collector_paused
from graphlab.ir.block import Block
from graphlab.ir.check import checked
from graphlab.ir.dialect import dialect_of
from graphlab.ir.graph import index_of, slot_of
from graphlab.ir.hooks.folding import FoldHooks
from graphlab.ir.hooks.runtime import Runner, Runtime, RuntimeUnavailable

if TYPE_CHECKING:
    from graphlab.dialects.torch.fx.run import Runnable
    from graphlab.ir.hooks.timing import Settings, Timer

NOT_INSTALLED = "torch is not installed: pip install 'graphlab[torch]'"


def to_torch(graph: Graph) -> Any:
    """A PyTorch program as an object: a `GraphModule` if it came as one, else an `ExportedProgram`.

    >>> import graphlab as gl
    >>> gl.to_torch(gl.examples.mlp())
    Traceback (most recent call last):
    graphlab.errors.GraphlabError: to_torch takes a torch program, and this one is onnx

    Raises GraphlabError for another format, without torch, or if torch refuses an op.
    """
    if (name := dialect_of(graph).name) != "torch":
        raise GraphlabError(f"to_torch takes a torch program, and this one is {name}")
    if not find_spec("torch"):
        raise GraphlabError(NOT_INSTALLED)
    from graphlab.dialects.torch.fx.write import write

    with collector_paused(), checked(graph):
        return write(graph)


def _runnable(graph: Graph) -> Runnable:
    if not find_spec("torch"):
        raise RuntimeUnavailable(NOT_INSTALLED)
    from graphlab.dialects.torch.fx.run import Runnable

    return Runnable(graph)


def _written(graph: Graph) -> list[str] | None:
    """The inputs and state that a caller holds. None for a part of a program, which has none."""
    block = Block(graph)
    meta, nodes = block.info.get("meta", {}), block.nodes
    inputs, outputs = ([nodes[v]["name"] for v in graph.graph[e]] for e in ("inputs", "outputs"))
    loaded = meta.get("output_names")
    if inputs != meta.get("input_names") or loaded is None or outputs[: len(loaded)] != loaded:
        return None
    held = (data.get("meta", {}).get("weight") for data in nodes.values() if "initial" in data)
    return inputs + sorted({weight["target"] for weight in held if weight} - {""})


class TorchRuntime(Runtime):
    def run(self, graph: Graph, inputs: Mapping[str, Any]) -> list[Any]:
        return self.prepare(graph)(inputs)

    def prepare(self, graph: Graph) -> Runner:
        runnable = _runnable(graph)
        return lambda inputs: runnable(inputs).outputs

    def observations(self, graph: Graph) -> list[str]:
        written = _written(graph)
        if written is None:
            return []
        return [*(f"{name} after the run" for name in written), "which results share memory"]

    def observing(self, graph: Graph) -> Runner:
        if (written := _written(graph)) is None:
            return self.prepare(graph)
        runnable, count = _runnable(graph), graph.graph["meta"]["output_count"]

        def observe(inputs: Mapping[str, Any]) -> list[Any]:
            run = runnable(inputs)
            sharing = np.array([crc32(owner.encode()) for owner in run.sharing[:count]], np.int64)
            after = (run.written.get(name, np.zeros(())) for name in written)
            return [*run.outputs, *after, sharing]

        return observe

    def timer(self, graph: Graph, inputs: Mapping[str, Any], settings: Settings) -> Timer:
        runnable = _runnable(graph)
        from graphlab.dialects.torch.fx.run import TorchTimer

        return TorchTimer(runnable, inputs, settings)

    def index_limit(self, block: Block, op: Node, var: Node) -> int | None:
        data, ports = block.nodes[op], block.pred[op][var]
        slot, index = slot_of(port := next(iter(ports))), index_of(port)
        if slot not in ("index", "indices") or not block.operands(op):
            return None
        shape = block.declared_type(block.operands(op)[0]).shape or ()
        axis = data["attrs"].get("dim", index)
        size = shape[axis] if type(axis) is int and -len(shape) <= axis < len(shape) else None
        return size if isinstance(size, int) else None

    def condition(self, block: Block, op: Node, name: str) -> tuple[Node, bool] | None:
        data = block.nodes[op]
        if data["op"] != "higher_order.cond" or data["attrs"][ARGS][0] != {INPUT: 0}:
            return None
        return block.operands(op)[0], data["attrs"][ARGS][1] == {"block": name}

    def block_inputs(
        self, block: Block, op: Node, child: Block, value: Callable[[Node], Any]
    ) -> list[object]:
        operands, count = block.operands(op), len(child.info["inputs"])
        takes_slices = "scan" in block.nodes[op]["op"] or "map" in block.nodes[op]["op"]
        if takes_slices or len(operands) < count:
            return []
        return list(map(value, operands[len(operands) - count :]))

    def reads_elements(self, block: Block, op: Node) -> bool:
        return not packet(block.nodes[op]["op"]).startswith("sym_")


class TorchFolding(FoldHooks):
    def may_fold(self, block: Block, op: Node) -> bool:
        if block.parent is not None or in_autocast(block):  # its graph could hold no weight
            return False
        for var in block.results(op):
            meta = block.nodes[var].get("meta", {})
            if "number" in meta or "device" in meta or escapes(block, var):
                return False
        return True

"""Runs a program in eager torch, on copies of its inputs and its state."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import fx

from graphlab._support.formatting import counted
from graphlab.dialects.torch.fx.values import memory_key, to_array, to_tensor
from graphlab.dialects.torch.fx.write import Writer
from graphlab.errors import GraphlabError, cause_of
from graphlab.ir.adjacency import Graph, Node, NodeData
from graphlab.ir.block import Block
from graphlab.ir.hooks.timing import Settings, Timer

_RECURRENT = {
    getattr(torch.ops.aten, name).input for name in ("lstm", "gru", "rnn_tanh", "rnn_relu")
}


class Run(NamedTuple):
    """What a caller sees of one run."""

    outputs: list[Any]
    written: dict[str, np.ndarray]  # the inputs and the state afterwards, by name
    sharing: list[str]  # for each output, the first input, weight or output in its memory


def _fed(data: NodeData, value: Any) -> Any:
    meta = data.get("meta", {})
    if "number" in meta:
        return np.asarray(value).item()
    is_tensor = isinstance(value, torch.Tensor)
    tensor = value.detach().clone() if is_tensor else to_tensor(np.asarray(value), copy=True)
    strides = meta.get("strides", ())
    if len(strides) == tensor.ndim and all(type(step) is int and step for step in strides):
        # A lowered `view` counts on the order of axes that the program was traced with.
        order = sorted(range(tensor.ndim), key=lambda axis: -strides[axis])
        tensor = tensor.permute(order).contiguous().permute(np.argsort(order).tolist())
    return tensor.to(meta.get("device", "cpu"))


def _check_batch(x: torch.Tensor, state: Any, batch_first: bool) -> None:
    """Torch leaves this to its modules, and the kernel would write past the state."""
    for start in state if isinstance(state, list | tuple) else [state]:
        if start.shape[1] != x.shape[0 if batch_first else 1]:
            raise RuntimeError("the start state is for another size of batch")


class Runnable:
    """A program as a flat fx graph, of its inputs and then its weights."""

    def __init__(self, graph: Graph) -> None:
        self.writer = writer = Writer(Block(graph), None)
        self.weights = writer.interface.weights()
        for var in (*writer.interface.inputs, *(each.var for each in self.weights)):
            writer.env[var] = writer.node("placeholder", None, (), {}, f"in_{var}")
        writer.body()
        for node in writer.ops:
            if node.target in _RECURRENT:
                with writer.graph.inserting_before(node):
                    writer.graph.call_function(_check_batch, (*node.args[:2], node.args[-1]))
        ends = (*writer.interface.outputs, *(var for _, _, var in writer.interface.updates()))
        writer.output(tuple(map(writer.calls.argument, ends)))
        self.module = fx.GraphModule(writer.attributes, writer.graph)

    def arguments(self, inputs: Mapping[str, Any]) -> tuple[dict[str, Any], list[Any]]:
        """Copies of the inputs by name, and the weights with copies of the state."""
        writer = self.writer
        wanted = {writer.nodes[var]["name"]: writer.nodes[var] for var in writer.interface.inputs}
        if missing := [name for name in wanted if name not in inputs]:
            raise GraphlabError(f"the input {missing[0]!r} is not given")
        given = {name: _fed(data, inputs[name]) for name, data in wanted.items()}
        copies: dict[int, Any] = {}
        return given, [writer.weight(each, copies) for each in self.weights]

    def __call__(self, inputs: Mapping[str, Any]) -> Run:
        nodes, interface = self.writer.nodes, self.writer.interface
        given, held = self.arguments(inputs)
        try:
            with torch.random.fork_rng(devices=[]), torch.no_grad():
                torch.default_generator.manual_seed(0)
                results = self.module.forward(*given.values(), *held)
        except Exception as error:
            raise GraphlabError(f"torch failed with {cause_of(error)}") from error
        outputs, updates = results[: len(interface.outputs)], results[len(interface.outputs) :]
        state = {w.target: t for w, t in zip(self.weights, held) if "initial" in nodes[w.var]}
        updated = {name: new for (_, name, _), new in zip(interface.updates(), updates) if name}
        after = given | state | updated
        owners: dict[object, str] = {}
        named = [*given.items(), *state.items(), *(("a weight", tensor) for tensor in held)]
        for name, value in (*named, *((f"output {n}", value) for n, value in enumerate(outputs))):
            if isinstance(value, torch.Tensor) and value.numel():
                owners.setdefault(memory_key(value), name)
        return Run(
            list(map(_plain, outputs)),
            {name: to_array(x) for name, x in after.items() if isinstance(x, torch.Tensor)},
            [owners.get(memory_key(x), "") if isinstance(x, torch.Tensor) else "" for x in outputs],
        )


class _Stopwatch(fx.Interpreter):
    def __init__(self, module: fx.GraphModule) -> None:
        super().__init__(module)
        self.seconds: dict[fx.Node, list[float]] = {}

    def run_node(self, node: fx.Node) -> Any:
        start = perf_counter()
        result = super().run_node(node)
        self.seconds.setdefault(node, []).append(perf_counter() - start)
        return result


class TorchTimer(Timer):
    """Eager torch. The state is copied once, outside the timed runs."""

    def __init__(self, runnable: Runnable, inputs: Mapping[str, Any], settings: Settings) -> None:
        runnable(inputs)  # so that a refusal is a GraphlabError
        given, held = runnable.arguments(inputs)
        self.runnable, self.arguments = runnable, (*given.values(), *held)
        self.description = f"eager torch, {counted(settings.threads, 'thread')}"
        self.threads = settings.threads
        super().__init__(lambda: self._call(runnable.module.forward))

    def _call(self, function: Callable[..., object]) -> None:
        threads = torch.get_num_threads()
        torch.set_num_threads(self.threads)
        try:
            with torch.no_grad():
                function(*self.arguments)
        finally:
            torch.set_num_threads(threads)

    def by_op(self, runs: int) -> Mapping[Node, float]:
        watch = _Stopwatch(self.runnable.module)
        for _ in range(runs):
            self._call(watch.run)
        return {op: min(watch.seconds[node]) for node, op in self.runnable.writer.ops.items()}


def _plain(value: object) -> object:
    if isinstance(value, torch.Tensor):
        return to_array(value)
    return np.asarray(value) if isinstance(value, bool | int | float) else value

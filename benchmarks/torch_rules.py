"""One rule on torch's graphs, and opening a .pt2 file, beside torch's own tools."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import fx
from torch._inductor import pattern_matcher
from torch.fx.subgraph_rewriter import replace_pattern

import graphlab as gl
from benchmarks.timing import Comparison, best, ops, same_work
from graphlab import op
from graphlab.ir.graph import op_counts

SIZE = 10_000
aten = torch.ops.aten
ADDMM = gl.Rule("addmm", lambda x, w, b: op.add(op.mm(x, w), b), lambda x, w, b: op.addmm(b, x, w))
Job = Callable[[], object]


class Stack(torch.nn.Module):
    """Dense layers of two ops each, with weights of their own."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.weights = torch.nn.ParameterList(torch.eye(4) for _ in range(size // 2))
        self.biases = torch.nn.ParameterList(torch.ones(4) for _ in range(size // 2))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for weight, bias in zip(self.weights, self.biases):
            x = torch.mm(x, weight) + bias
        return x


def _module(source: fx.Graph, typed: bool) -> fx.GraphModule:
    """A copy for a tool to edit, with or without what the export noted on its nodes."""
    graph = fx.Graph()
    graph.output(graph.graph_copy(source, {}))
    for node in () if typed else graph.nodes:
        node.meta = {}
    return fx.GraphModule({}, graph)


def _calls(module: fx.GraphModule) -> Counter[str]:
    return Counter(str(node.target) for node in module.graph.nodes if node.op == "call_function")


def _round_trip(module: fx.GraphModule) -> Job:
    return lambda: gl.to_torch(gl.apply(gl.load(module), ADDMM, inplace=True).result)


def _replace_pattern(module: fx.GraphModule) -> Job:
    pattern = fx.symbolic_trace(lambda x, w, b: aten.add.Tensor(aten.mm.default(x, w), b))
    replacement = fx.symbolic_trace(lambda x, w, b: aten.addmm.default(b, x, w))
    return lambda: replace_pattern(module, pattern, replacement) and module


def _apply(module: fx.GraphModule) -> Job:
    return partial(gl.apply, gl.load(module), ADDMM, inplace=True)


def _inductor(module: fx.GraphModule) -> Job:
    """With a hand-written handler, its fastest form."""

    def handler(match: pattern_matcher.Match, x: fx.Node, w: fx.Node, b: fx.Node) -> None:
        with match.graph.inserting_before(root := match.output_node()):
            root.replace_all_uses_with(match.graph.call_function(aten.addmm.default, (b, x, w)))
        match.erase_nodes()

    x, w, b = map(pattern_matcher.KeywordArg, "xwb")
    call, matcher = pattern_matcher.CallFunction, pattern_matcher.PatternMatcherPass()
    search = call(aten.add.Tensor, call(aten.mm.default, x, w), b)
    pattern_matcher.register_graph_pattern(search, pass_dict=matcher)(handler)
    return lambda: matcher.apply(module.graph) and module


def _rules(graph: fx.Graph, typed: bool) -> Iterator[Comparison]:
    def timed(tool: Callable[[fx.GraphModule], Job], repeat: int) -> tuple[float, Counter[str]]:
        seconds, result = best(lambda: tool(_module(graph, typed)), repeat)
        return seconds, op_counts(result.result) if tool is _apply else _calls(result)

    for work, tool, name, peer, repeat in (
        ("module to module", _round_trip, "replace_pattern", _replace_pattern, 2),
        ("`apply` alone", _apply, "inductor", _inductor, 3),
    ):
        (ours, our_ops), (theirs, their_ops) = timed(tool, repeat), timed(peer, repeat)
        same_work(work, graphlab=our_ops, torch=their_ops)
        kind = "typed" if typed else "untyped"
        yield Comparison(f"A rule on {ops(SIZE)}, {kind}, {work}", ours, name, theirs)


def measure() -> Iterator[Comparison]:
    program = torch.export.export(Stack(SIZE), (torch.ones(2, 4),))
    for typed in False, True:
        yield from _rules(program.graph, typed)
    with TemporaryDirectory() as scratch:
        torch.export.save(program, path := Path(scratch, "stack.pt2"))
        del program
        ours, graph = best(lambda: partial(gl.load, path))
        theirs, loaded = best(lambda: partial(torch.export.load, path), 1)
    same_work("the file", graphlab=op_counts(graph), torch=_calls(loaded.graph_module))
    yield Comparison(f"Open a .pt2 file of {ops(SIZE)}", ours, "torch.export.load", theirs)

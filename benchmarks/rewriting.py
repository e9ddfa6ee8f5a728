"""Rules on synthetic graphs. Loading and building the rules are not timed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import onnx

import graphlab as gl
from benchmarks.timing import Comparison, apart, best, ops, same_work
from benchmarks.workloads import RULES, WORKLOADS, as_functions, graphlab_rules

Job = tuple[Callable[[], Any], Callable[[Any], list[str]]]  # the work; the op types that it left


def _graphlab(model: onnx.ModelProto, workload: str, inplace: bool = True) -> Job:
    job = partial(gl.apply, gl.load(model), graphlab_rules(workload), inplace=inplace)
    return job, lambda trace: [op for _, op in trace.result.nodes(data="op") if op]


def _onnxscript(model: onnx.ModelProto, workload: str) -> Job:
    import onnx_ir
    from onnxscript.rewriter.pattern import RewriteRule, RewriteRuleSet

    rules = RewriteRuleSet([RewriteRule(*as_functions(rule, "op")) for rule in RULES[workload]])
    loaded = onnx_ir.from_proto(model)
    return partial(rules.apply_to_model, loaded), lambda _: [node.op_type for node in loaded.graph]


def _inductor(model: onnx.ModelProto, workload: str) -> Job:
    import torch
    from torch._inductor import pattern_matcher

    op_types: dict[Any, str] = {}

    def kernel(op_type: str) -> Any:
        family = getattr(
            torch.ops.aten, {"MatMul": "mm", "Gemm": "addmm"}.get(op_type, op_type.lower())
        )
        found = family.Tensor if "Tensor" in family.overloads() else family.default
        op_types[found] = op_type
        return found

    graph = torch.fx.Graph()
    weights = model.graph.initializer
    known: dict[str, Any] = {"x": graph.placeholder("x")}
    for weight in weights:  # torch holds scalars as plain numbers
        number = None if weight.dims else onnx.numpy_helper.to_array(weight).item()
        known[weight.name] = graph.placeholder(weight.name) if number is None else number
    for node in model.graph.node:
        operands = tuple(known[name] for name in node.input)
        known[node.output[0]] = graph.call_function(kernel(node.op_type), operands)
    graph.output(known[model.graph.output[0].name])
    graph.owning_module = torch.fx.GraphModule({}, torch.fx.Graph())

    def search(term: Any) -> Any:
        if isinstance(term, tuple):
            return pattern_matcher.CallFunction(kernel(term[0]), *map(search, term[1:]))
        return pattern_matcher.KeywordArg(term) if isinstance(term, str) else term

    def swap(target: Any, names: list[str], match: Any, **values: Any) -> None:
        old = match.output_node()
        with graph.inserting_before(old):
            old.replace_all_uses_with(graph.call_function(target, tuple(map(values.get, names))))
        match.erase_nodes()

    rules = pattern_matcher.PatternMatcherPass()
    for old, (op_type, *names) in RULES[workload]:
        register = pattern_matcher.register_graph_pattern(search(old), pass_dict=rules)
        register(partial(swap, kernel(op_type), names))

    def left(_: Any) -> list[str]:
        return [op_types[node.target] for node in graph.nodes if node.op == "call_function"]

    return partial(rules.apply, graph), left


TOOLS = {
    "graphlab": _graphlab,
    "graphlab, copying": partial(_graphlab, inplace=False),
    "onnxscript": _onnxscript,
    "inductor": _inductor,
}


def _measure(tool: str, workload: str, size: int) -> tuple[float, Counter[str]]:
    model, jobs = WORKLOADS[workload](size), []

    def prepare() -> Callable[[], Any]:
        jobs[:] = [TOOLS[tool](model, workload)]
        return jobs[0][0]

    seconds, result = best(prepare, 5 if size < 50_000 else 2)
    return seconds, Counter(jobs[0][1](result))


def _find(matcher: str, size: int) -> tuple[float, list[Any]]:
    graph, (rule,) = gl.load(WORKLOADS["gemm"](size)), graphlab_rules("gemm")
    seconds, matches = best(lambda: partial(gl.find, graph, rule, matcher))
    return seconds, [match.nodes for match in matches]


def measure() -> Iterator[Comparison]:
    for workload in RULES:
        for size in (1_000, 10_000, 100_000)[workload != "gemm" :]:
            runs = {tool: apart(_measure, tool, workload, size) for tool in TOOLS}
            work = f"`{workload}`, {ops(size)}"
            same_work(work, **{tool: left for tool, (_, left) in runs.items()})
            took = {tool: seconds for tool, (seconds, _) in runs.items()}
            peer = min("onnxscript", "inductor", key=took.__getitem__)
            yield Comparison(f"{work}, in place", took["graphlab"], peer, took[peer])
            yield Comparison(
                f"{work}, copying", took["graphlab, copying"], "onnxscript", took["onnxscript"]
            )
    for size in (1_000, 10_000):
        (ours, found), (theirs, by_vf2) = (apart(_find, name, size) for name in ("anchored", "vf2"))
        same_work("find", anchored=found, vf2=by_vf2)
        yield Comparison(f"`find`, {ops(size)}", ours, '`matcher="vf2"`', theirs)

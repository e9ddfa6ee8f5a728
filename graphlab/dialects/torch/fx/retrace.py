"""Types a program anew for other inputs, by running its ops on fake tensors."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count
from typing import Any

import torch

from graphlab.dialects.torch.calls import Child, Disassembler, Live, Ref, live
from graphlab.dialects.torch.files.archive import SAMPLE
from graphlab.dialects.torch.fx.estimate import run_call
from graphlab.dialects.torch.fx.fakes import Fakes, faking
from graphlab.dialects.torch.fx.read import Sizes
from graphlab.dialects.torch.shapes import stated_strides
from graphlab.errors import GraphlabError, cause_of
from graphlab.ir.adjacency import Dim, Graph, Node, NodeData
from graphlab.ir.block import Block
from graphlab.ir.graph import Program, all_nodes


def _name_sizes(root: Block, source: Graph) -> None:
    """Give the inputs torch's symbols, and strides in the order that they had."""
    meta, old = root.info["meta"], Block(source).nodes
    hints, ranges = meta["hints"], meta["ranges"]
    free = (name for n in count() if (name := f"s{n}") not in meta["symbols"] | hints)
    changes = {
        var: list(zip(old[var]["shape"] or (), root.nodes[var]["shape"] or ()))
        for var in root.info["inputs"]
    }
    pairs = [pair for each in changes.values() for pair in each]
    became: dict[Dim, Dim] = {
        was: now for was, now in pairs if isinstance(was, str) and now not in (was, None)
    }
    named: dict[Dim, Dim] = {was: was for was, _ in pairs if was in hints}

    def size(was: Dim, now: Dim) -> Dim:
        now = became.get(was, now)  # sizes that were traced as equal stay so
        low, high = ranges.get(was, (None, None))
        if isinstance(now, int):
            if (low or 0) > max(now, 2) or now > (now if high is None else high):
                raise GraphlabError(
                    f"torch traced {was} for {low or 0} to {high or 'any'}, not {now}"
                )
            return now
        if now is None or now not in named:
            named[now] = was if was in hints else next(free)
            hints.setdefault(named[now], max(was if isinstance(was, int) else 2, 2))
            ranges.setdefault(named[now], [2, None])
        return named[now]

    for var, change in changes.items():
        data = root.nodes[var]
        data["shape"] = shape = tuple(size(*pair) for pair in change)
        steps = [hints.get(step, step) for step in data["meta"].get("strides", [0] * len(shape))]
        order = sorted(range(len(shape)), key=lambda n: -steps[n] if type(steps[n]) is int else 0)
        inner = (
            ["1", *(f"({shape[n]})" for n in order[order.index(a) + 1 :])] for a in sorted(order)
        )
        data["meta"]["strides"] = tuple("*".join(factors) for factors in inner)


class _Tracer:
    def __init__(self, root: Block) -> None:
        self.fakes, self.sizes = Fakes(root), Sizes()
        self.free: list[torch.SymInt] = []
        self.vals: dict[Node, tuple[NodeData, Any]] = {}

    def given(self, block: Block, var: Node) -> Any:
        data = block.nodes[var]
        if "value" in data and "weight" not in data["meta"]:
            data = data | {"meta": data["meta"] | {"strides": stated_strides(block, data)}}
        return self.fakes.stated(data, is_given=True)

    def run(self, block: Block, inputs: Sequence[Any]) -> list[Any]:
        env, calls = dict(zip(block.info["inputs"], inputs)), Disassembler(block)

        def value(var: Node) -> Any:
            if type(first := calls.argument(var)) is not Ref:
                return first
            return env[first.var] if first.var in env else self.given(block, first.var)

        for op in block.ops():
            call = calls.call(op)
            children = [Block(x.graph, block) for x in call.args if type(x) is Child]
            if children and not call.type.endswith(("cond", "loop", "enabled", "autocast")):
                raise GraphlabError(f"{call.type} keeps the shapes that torch traced it for")
            operands = list(map(value, block.operands(op)))
            try:
                for child in children:
                    found = self.run(child, operands[len(operands) - len(child.info["inputs"]) :])
                env |= zip(call.results, found if children else run_call(call, value))
            except GraphlabError:
                raise
            except Exception as error:
                problem = f"{block.describe(op)} does not take the new shapes"
                raise GraphlabError(f"{problem}: {cause_of(error)}") from error
            if fixed := [size.node.expr for size in self.free if size.node.expr.is_number]:
                raise GraphlabError(f"{block.describe(op)} works only at size {fixed[0]}")
        for var, data in block.nodes.items():
            if not data.keys() & {"op", "value", "initial"}:
                self.vals[var] = data, value(var)
        return list(map(value, block.info["outputs"]))


def retrace(result: Program, source: Graph) -> Program:
    """Bring the types, strides and ranges of `result` in line with its inputs, in place."""
    root, meta = Block(result), result.graph.setdefault("meta", {})
    if any(None in types for types in map(Block(source).declared_type, root.info["inputs"])):
        raise GraphlabError("the program has no types: trace it with example inputs")
    for key in "symbols", "hints", "ranges":
        meta.setdefault(key, {})
    for data in all_nodes(result):
        data.setdefault("meta", {}).pop("fx", None)
    for block in root.walk():
        block.info.get("meta", {}).pop("output", None)
    meta.pop("program", None)
    meta["records"] = Live([kept for kept in live(meta, "records") or () if kept.name != SAMPLE])
    _name_sizes(root, source)
    tracer = _Tracer(root)
    sizes, env = tracer.sizes, tracer.fakes.mode.shape_env
    inputs = [tracer.given(root, var) for var in root.info["inputs"]]
    tracer.free = free = [n for x in inputs for n in getattr(x, "shape", ()) if type(n) is not int]
    with faking(tracer.fakes.mode):
        tracer.run(root, inputs)
    for data, val in tracer.vals.values():
        data["dtype"], data["shape"], stated = sizes.described(val)
        data["meta"] = {k: v for k, v in data["meta"].items() if k != "offset"} | stated
    meta |= {"symbols": sizes.symbols, "hints": sizes.hints}
    ranges = {
        size: env.bound_sympy(size) for size in (*(n.node.expr for n in free), *env.var_to_range)
    }
    meta["ranges"] = sizes.ranges(
        {n: r for n, r in ranges.items() if all(x.name in sizes.symbols for x in n.free_symbols)}
    )
    return result

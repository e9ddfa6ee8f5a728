"""Inference for branches, loops and calls of local functions."""

from __future__ import annotations

from collections.abc import Callable

from graphlab.ir.adjacency import NodeData
from graphlab.ops.facts import UNKNOWN, Fact, Site, common
from graphlab.ops.inference import Scope


def call(site: Site, scope: Scope) -> list[Fact]:
    """The results of a local function."""
    body = site.block.function(site.op.type)
    ports = range(len(body.info.get("inputs", ())))
    # A missing argument changes what the ops inside mean.
    if any(port not in site.facts for port in ports):
        return []
    return scope.outputs(body, [site[port] for port in ports])


def _branches(site: Site, scope: Scope) -> list[Fact]:
    first, second = map(scope.outputs, site.block.children(site.op.node).values())
    return list(map(common, first, second))


def _counter(data: NodeData) -> Fact:
    """The runtime makes a loop's count and condition in the rank that its body declares."""
    shape = data.get("shape")
    return Fact(data.get("dtype"), None if shape is None else (None,) * len(shape))


def loop(site: Site, scope: Scope) -> tuple[list[Fact], list[Fact]]:
    """What holds for a Loop's body inputs in every turn, and for its results."""
    body = site.block.children(site.op.node).get("body")
    if body is None:
        return [], []
    inputs = body.info.get("inputs", ())
    counters = [_counter(body.nodes[var]) for var in inputs[:2]]
    carried = [site.facts.get(port, UNKNOWN) for port in range(2, len(inputs))]
    carried = list(map(common, carried, carried))
    while True:  # each turn knows less, so this ends
        outputs = scope.outputs(body, counters + carried)[1:]
        kept = list(map(common, carried, outputs))
        if kept == carried:
            break
        carried = kept
    # With no turn at all, a runtime has to make up the shape of what is stacked.
    stacked = [Fact(fact.dtype) for fact in outputs[len(carried) :]]
    return counters + carried, carried + stacked


def _scan(site: Site, scope: Scope) -> list[Fact]:
    return [Fact(fact.dtype) for fact in scope.outputs(site.block.children(site.op.node)["body"])]


RULES: dict[str, Callable[[Site, Scope], list[Fact]]] = {
    "If": _branches,
    "Loop": lambda site, scope: loop(site, scope)[1],
    "Scan": _scan,
}

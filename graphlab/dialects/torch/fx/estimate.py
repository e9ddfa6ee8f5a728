"""Guesses the sizes of an op that has no formula, by running it on fake tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import torch

from graphlab.dialects.torch.calls import Disassembler, Ref, TorchCall, mapped
from graphlab.dialects.torch.fx.fakes import faking
from graphlab.dialects.torch.fx.values import restored, target_of
from graphlab.dialects.torch.schemas import holds_number
from graphlab.ir.adjacency import Node
from graphlab.ops.facts import Fact, Site, objects
from graphlab.ops.sizes import Extent

_PRIMES = (1009, 1013, 1019, 1021, 1031, 1033), (2003, 2011, 2017, 2027, 2029, 2039)


def run_call(call: TorchCall, value: Callable[[Node], Any]) -> list[Any]:
    """The results of an op, given a function for the values that it reads."""

    def leaf(item: object) -> object:
        return value(item.var) if type(item) is Ref else restored(item)

    kwargs = {name: mapped(item, leaf) for name, item in call.kwargs.items()}
    found = target_of(call.type)(*mapped(call.args, leaf), **kwargs)
    return list(found) if call.gives_tuple else [found]


def estimated(site: Site) -> list[Fact]:
    """A guess at an op's results: each size that varies is a prime, which is then looked for."""
    block, facts = (
        site.block,
        {site.block.inputs(site.op.node)[p]: f for p, f in site.facts.items()},
    )
    numbers = {var: f.listed()[0] for var, f in facts.items() if holds_number(block.nodes[var])}
    given = (*numbers.values(), *(size for fact in facts.values() for size in fact.shape or ()))
    varying = list(dict.fromkeys(n for n in given if n is not None and type(n) is not int))
    call = Disassembler(block).call(site.op.node)

    def sizes(primes: Sequence[int]) -> list[Sequence[int]]:
        standing: dict[object, int] = dict(zip(varying, primes))

        def value(var: Node) -> object:
            if var in numbers:
                return standing.get(numbers[var], numbers[var])
            shape = [standing.get(size, size) for size in facts[var].dims]
            return torch.empty(shape, dtype=getattr(torch, facts[var].dtype or ""))

        with faking(torch._subclasses.FakeTensorMode()):
            return [getattr(found, "shape", [found]) for found in run_call(call, value)]

    def extent(first: int, second: int) -> Extent | None:
        factors = [n for n, prime in enumerate(_PRIMES[0][: len(varying)]) if first % prime == 0]
        rest, other = (
            size / prod(p[n] for n in factors) for size, p in zip((first, second), _PRIMES)
        )
        return prod((varying[n] for n in factors), start=int(rest)) if rest == other else None

    try:
        shapes = [tuple(map(extent, *runs)) for runs in zip(*map(sizes, _PRIMES))]
    except Exception:  # torch raises errors of any kind for operands that do not fit
        return []
    return [
        Fact("int64", (), objects(shape, ())) if holds_number(data) else Fact(data["dtype"], shape)
        for data, shape in zip(map(block.nodes.__getitem__, call.results), shapes)
    ]

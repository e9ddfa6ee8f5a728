"""Tries two versions of a computation on values chosen for their own ops.

Ordinary inputs seldom bring a value near a bound, a threshold or a padding id. Probes keep a
sample's shapes, and fill them with values at and on both sides of each number that the ops hold.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from math import prod

import numpy as np
from numpy.random import Generator

from graphlab.analysis.verify.differential import Excuse, Finding, Version, combined, judge, refusal
from graphlab.analysis.verify.inputs import Sample, Sampler, is_token_mask
from graphlab.analysis.verify.uses import settings_of, traits_in
from graphlab.errors import GraphlabError
from graphlab.ir.block import Block
from graphlab.ops.traits import Cast, Conv, MatMul, Reduction

_MAX_SETTINGS = 48
_DRAWN = 4099  # elements; a larger tensor repeats them, and a prime lines up with none of its axes
_MIN_PROBES, _MAX_PROBES = 2, 48
_FAR_PROBES = 96
_SCALES = 10.0 ** np.arange(-1, 7)  # other ops may shrink a value before it meets a bound
_PAST_NARROW_TYPES = [200, 300, 70_001]
_ATTENTION = re.compile("att|pad|input|key|token", re.IGNORECASE)  # in the name of a mask
_DRAWS_PER_VALUE = 8  # how often each chosen value should turn up in the smallest tensor
# Probes look for faults of logic. On such odd values, right kernels round far more than usual.
_SLACK, _MAX_SLACK = 30, 0.05


def probe(
    before: Version,
    after: Version,
    sample: Sample,
    free: Collection[str],
    tolerances: Mapping[str, float],
    seed: int,
    is_far: bool = False,
    excuse: Excuse | None = None,
) -> Finding:
    """Compare on other values of the `free` inputs. `is_far`: other ops precede those in doubt."""
    slack = {name: max(t, min(t * _SLACK, _MAX_SLACK)) for name, t in tolerances.items()}

    def on_sample(varied: Sample) -> Finding:
        try:
            expected = before.run(varied)
        except GraphlabError as error:
            return Finding(None, str(error))
        try:
            found = after.run(varied)
        except GraphlabError as error:
            return refusal(before, after, varied, error)
        return judge(before, after, varied, expected, found, slack, finite_only=True, excuse=excuse)

    samples = _Probes(before, after, seed).samples(sample, free, is_far)
    return replace(combined(map(on_sample, samples)), is_probed=True)


class _Probes:
    """The values for one pair of programs."""

    def __init__(self, before: Version, after: Version, seed: int) -> None:
        blocks = Block(before.program), Block(after.program)
        self.samplers = [Sampler(block, seed) for block in blocks]
        self.random = np.random.default_rng(seed)
        old, new = (
            {n for block in root.walk() for n in settings_of(block, block.ops())} for root in blocks
        )
        kinds = list(traits_in(before.program, after.program))
        self.sums = any(isinstance(kind, MatMul | Conv | Reduction) for kind in kinds)
        settings = [*sorted(old ^ new), *sorted(old & new)][:_MAX_SETTINGS]
        at = np.unique([0.0, 1.0, *settings])
        near = np.where(at == 0, 1, at)
        # Only the number itself shows a lost test for equality, so it is drawn most often.
        sides = np.unique([-at, at - near / 2, at + near / 2, at * 0.99, at * 1.01])
        self.floats = np.concatenate([at, at, sides])
        self.integers = np.rint([at, at, at, at - 1, at + 1, -at, -at - 2]).astype(np.int64).ravel()
        if any(isinstance(kind, Cast) for kind in kinds):
            self.integers = np.append(self.integers, _PAST_NARROW_TYPES)
        self.reach = max(10.0, 4 * float(np.abs(at).max()))
        # One number may scale a value down before it meets another.
        self.scaled_reach = min(self.reach / float(np.abs(near).min()), _SCALES[-1])

    def samples(self, sample: Sample, free: Collection[str], is_far: bool) -> Iterator[Sample]:
        free = [name for name in sample if name in free and self._may_vary(name, sample[name])]
        if not free:
            return
        smallest = max(1, min(sample[name].size for name in free))
        count = max(_MIN_PROBES, _DRAWS_PER_VALUE * len(self.floats) // smallest)
        for number in range(_FAR_PROBES if is_far else min(count, _MAX_PROBES)):
            kind, scale = number % 4 * is_far, _SCALES[number // 4 % len(_SCALES)]
            if not kind:
                scale = max(self.reach, self.scaled_reach * (number % 2))
            # An odd value in one input may take ordinary ones in the others to get through.
            chosen = [n for n in free if not kind or len(free) == 1 or self.random.random() < 0.6]
            yield sample | {n: self._varied(n, sample[n], kind, scale) for n in chosen}

    def _may_vary(self, name: str, value: object) -> bool:
        """Not what could make a run endless, or end the process with a division by zero."""
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
            return False
        for sampler in self.samplers:
            if (var := sampler.inputs.get(name)) is not None:
                if var in sampler.sizing and value.dtype != bool:
                    return False
                uses = sampler.uses(var) if value.dtype.kind in "iu" else None
                if uses and (uses.divides or uses.steers):
                    return False
        return True

    def _varied(self, name: str, like: np.ndarray, kind: int, scale: float) -> np.ndarray:
        random, count = self.random, min(like.size, _DRAWN)
        is_mask = is_token_mask(name, like.dtype.name, like.shape) and _ATTENTION.search(name)
        if like.dtype == bool or is_mask:
            values = random.random(count) < 0.5
        elif like.dtype.kind == "f":
            # Products must not overflow, or either version may give finite nonsense.
            largest = float(np.finfo(like.dtype).max)
            safe = largest**0.25
            limit = safe if self.sums else largest
            scale = min(scale, limit, max(self.reach, safe))
            values = np.clip(self._floats(like.shape, count, kind, scale), -limit, limit)
        else:
            values = self._integers(name, like.dtype, count)
        return np.resize(values.astype(like.dtype), like.shape)

    def _floats(self, shape: tuple[int, ...], count: int, kind: int, scale: float) -> np.ndarray:
        random = self.random
        if kind == 0:
            wide = random.choice([-1, 1], count) * scale ** random.uniform(-0.2, 1, count)
            return np.where(random.random(count) < 0.6, random.choice(self.floats, count), wide)
        if kind == 3:
            return _spikes(shape, random) * scale
        return random.normal(scale * random.normal() * (kind == 2), scale, count)

    def _integers(self, name: str, dtype: np.dtype, count: int) -> np.ndarray:
        low, high = max(np.iinfo(dtype).min, -(1 << 31)), min(np.iinfo(dtype).max, 1 << 31)
        first, random = self.samplers[0], self.random
        if name in first.inputs and (limit := first.uses(first.inputs[name]).limit) is not None:
            # Not every table takes an index from its end, so only some probes have those.
            low = max(low, -limit) if random.random() < 0.5 else 0
            high = max(0, min(high, limit - 1))
        chosen = random.choice(self.integers, count)
        values = np.where(random.random(count) < 0.7, chosen, random.integers(-9, 10, count))
        return np.clip(values, low, high)


def _spikes(shape: tuple[int, ...], random: Generator) -> np.ndarray:
    """Rows with one element that stands out, which is as far as a normalised value can get."""
    length = max(1, shape[-1]) if shape else 1
    rows = np.zeros((prod(shape) // length, length))
    signs = random.choice([-1, 1], len(rows))
    rows[np.arange(len(rows)), random.integers(0, length, len(rows))] = signs
    return rows

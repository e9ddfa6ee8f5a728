"""Finds inputs on which a program runs: ordinary ones first, then some at the edges."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from math import prod

import numpy as np

from graphlab.analysis.verify.differential import Version
from graphlab.analysis.verify.inputs import RECIPES, Recipe, Sample, Sampler, nothing_can_run
from graphlab.analysis.verify.sizes import Axes, Relation, Sizes, demanded_sizes, with_fixed
from graphlab.errors import GraphlabError

Record = tuple[Sample, list[object]]  # inputs, and the results on them

# Work is measured in elements of weights and inputs, so that a verdict does not depend on a clock.
_LARGE = 5_000_000  # from here on, a run is costly
_INPUT_WEIGHT = 50  # an element of an input causes about as much work as this many of a weight
_MAX_WORK = 4_000_000_000  # of weights, times the length that is tried past a window
_MAX_LONG_INPUT = 1 << 20
_MAX_GUESSES, _MAX_COSTLY_GUESSES = 300, 60
_MAX_EDGES = 16


class Search:
    """The samples of one program. Each is kept with the program's results on it."""

    def __init__(self, sampler: Sampler) -> None:
        self.sampler, self.version = sampler, Version(sampler.block.graph)
        self.found: list[Record] = []
        self.notes: list[str] = []  # what the samples leave out
        self.errors: list[GraphlabError] = []
        self.relation: Relation = dict
        self.recipe = RECIPES[0]  # as the first sample was filled
        self.tried: set[tuple[int, ...]] = set()

    @property
    def axes(self) -> Axes:
        return self.sampler.axes

    @cached_property
    def _weights(self) -> list[tuple[int, ...]]:
        blocks = self.sampler.block.walk()
        stored = (block.stored(n) for block in blocks for n in block.nodes if not block.pred[n])
        return [tuple(weight.shape) for weight in stored if weight is not None]

    @cached_property
    def _bulk(self) -> int:
        return sum(map(prod, self._weights))

    @property
    def is_costly(self) -> bool:
        """Whether runs are to be used sparingly."""
        inputs = sum(np.size(x) for sample, _ in self.found[:1] for x in sample.values())
        return self._bulk + _INPUT_WEIGHT * inputs > _LARGE

    def first(self, given: Sample, number: int = 0) -> Record:
        """A sample that holds what is given. Raises GraphlabError if the program takes none."""
        self.sampler.make(RECIPES[0], number, given)  # what is wrong here, no guess mends
        self.version.runner  # noqa: B018 - nor if the program does not load
        self.errors.clear()
        record = self._guessed(given, number, {})
        if record is None and not self.found and (looser := self.axes.without_names()):
            self.sampler.axes, named = looser, self.axes
            if (record := self._guessed(given, number, {})) is None:
                self.sampler.axes = named
        if record is None and (demanded := self._demanded(given, number)):
            record = self._guessed(given, number, demanded)
        if record is None and len(self.axes.keys) == 1 and not self.sampler.bound_by(given):
            # With no other size to be related to, it is a fixed one that was declared as dynamic.
            ones = dict.fromkeys(self.axes.keys, 1)
            if record := self._run(RECIPES[0], number, given, ones):
                self.relation = lambda sizes: ones
                self.tried.add((1,))
                self.found.append(record)
                self.notes.append("The original took no size but 1 for its one dynamic size.")
        if record is not None:
            return record
        if given.keys() >= self.sampler.inputs.keys():
            raise self.errors[0]
        raise GraphlabError(f"{self.errors[0]} (no inputs were found that it takes: pass inputs=)")

    def _demanded(self, given: Sample, number: int) -> Sizes:
        bound, plain = self.sampler.bound_by(given), list(_fillings(RECIPES[0]))[1]

        def refusal(sizes: Sizes) -> str | None:
            if sizes != start and self._elements(sizes) > _MAX_LONG_INPUT:
                return refusal(start)
            return None if self._run(plain, number, given, sizes) else str(self.errors[-1])

        start = self.axes.dealt(RECIPES[0].batch, RECIPES[0].sizes, bound)
        return demanded_sizes(self.axes, start, bound.keys(), refusal)

    def _elements(self, sizes: Sizes) -> int:
        return sum(prod(self.sampler.shape(name, sizes)) for name in self.sampler.inputs)

    def _guessed(self, given: Sample, number: int, demanded: Sizes) -> Record | None:
        bound, tried = self.sampler.bound_by(given) | demanded, set()
        start = self.axes.dealt(RECIPES[0].batch, RECIPES[0].sizes, bound)
        rich, plain, least = _fillings(RECIPES[0])
        held = sorted({size for shape in self._weights for size in shape if 1 < size <= 1024})
        relations = list(self.axes.relations(held[:8]))
        guesses = [(relations[0], rich), *((relation, plain) for relation in relations)]
        guesses.insert(2, (relations[0], least))
        for relation, recipe in guesses:
            sizes = relation(start) | bound
            # At 1, sizes broadcast whether they fit or not, so such a sample shows next to nothing.
            is_shrunk = not bound and max(sizes.values(), default=0) == 1
            if (key := (*sizes.values(), recipe)) in tried or is_shrunk:
                continue
            tried.add(key)
            if record := self._run(recipe, number, given, sizes):
                if recipe is plain and relation is not relations[0]:
                    if better := self._run(rich, number, given, sizes):
                        record, recipe = better, rich
                self.relation, self.recipe = partial(with_fixed, demanded, relation), recipe
                self.tried.add(tuple(sizes.values()))
                self.found.append(record)
                return record
            most = _MAX_COSTLY_GUESSES if self.is_costly else _MAX_GUESSES
            if given.keys() >= self.sampler.inputs.keys() or len(tried) >= most:
                break
        return None

    def ordinary(self) -> None:
        """Find a sample for each recipe. Raises GraphlabError if there is none at all."""
        _, results = self.first({})
        if any(isinstance(x, np.ndarray) and np.any(x != x) for x in results):
            # It may take logarithms or roots, and NaN would hide every error after it.
            self._add([replace(self.recipe, positive=True)], len(RECIPES), self._sizes(RECIPES[0]))
        for number, recipe in enumerate(RECIPES[1:] if self.sampler.inputs else (), 1):
            for sizes in (self._sizes(recipe), self._sizes(RECIPES[0])):
                if self._add(_fillings(recipe), number, sizes):
                    break

    def edges(self, windows: Iterable[int]) -> None:
        """Add samples with a size of 0, of 1, or past these windows, where the program takes it."""
        axes, is_costly = self.axes, self.is_costly
        start = axes.dealt(RECIPES[0].batch, RECIPES[0].sizes)
        keys = axes.lengths if is_costly else [*axes.lengths, *axes.batch]
        groups = list(dict.fromkeys(tuple(axes.tied(key)) for key in keys))
        # A lone length is no cache, and of a costly program only that is worth trying empty.
        is_worth_it = not is_costly or len(groups) > 1
        small = (0, 1) if is_worth_it and self.version.runtime.takes_empty_inputs else (1,)
        alone = [(key,) for key in keys if (key,) not in groups and key in axes.lengths]
        changes = [dict.fromkeys(group, size) for size in small for group in groups + alone]
        wanted = [self.relation(start | change) for change in changes]
        if not is_costly:  # sizes that are equal so far need not be
            usual = self.relation(start)
            wanted += [
                usual | {key: size}
                for key in keys
                for size in (1, usual[key] + 1)
                if list(usual.values()).count(usual[key]) > 1
            ]
        limit = len(self.found) + _MAX_EDGES
        for sizes in wanted[: 3 * _MAX_EDGES]:
            if len(self.found) < limit and tuple(sizes.values()) not in self.tried:
                self._add([self.recipe], len(self.tried) + len(RECIPES), sizes)
        for group in groups[:_MAX_EDGES]:
            self._past(sorted(windows, reverse=True), start, group)

    def _past(self, windows: list[int], start: Sizes, group: tuple[object, ...]) -> None:
        """Add a sample with these sizes past the longest window that the program takes."""
        reached = self.relation(start)[group[0]]
        for window in [window for window in windows if window >= reached][:8]:
            sizes = self.relation(start | dict.fromkeys(group, window + 2))
            if sizes[group[0]] <= window:
                return  # it follows from other sizes
            # The square is what attention makes of a length.
            work = window * max(self._bulk, window * _INPUT_WEIGHT)
            if work > _MAX_WORK or self._elements(sizes) > _MAX_LONG_INPUT:
                self.notes[:] = [f"No size past {window} was tried, as such a run is too costly."]
            elif self._add([self.recipe], len(self.tried) + len(RECIPES), sizes):
                return

    def _sizes(self, recipe: Recipe) -> Sizes:
        return self.relation(self.axes.dealt(recipe.batch, recipe.sizes))

    def _add(self, recipes: Iterable[Recipe], number: int, sizes: Sizes) -> bool:
        self.tried.add(tuple(sizes.values()))
        for recipe in recipes:
            if record := self._run(recipe, number, {}, sizes):
                self.found.append(record)
                return True
        return False

    def _run(self, recipe: Recipe, number: int, given: Sample, sizes: Sizes) -> Record | None:
        try:
            sample = self.sampler.make(recipe, number, given, sizes)
            return sample, self.version.run(sample)
        except GraphlabError as error:
            is_endless = isinstance(error.__cause__, TimeoutError) and not self.found
            if nothing_can_run(error) or is_endless:
                raise
            self.errors.append(error.with_traceback(None))  # its frames hold the sample
            return None


def _fillings(recipe: Recipe) -> Iterator[Recipe]:
    """The recipe, then tamer ones for programs that demand more than their declarations say."""
    yield recipe
    yield (plain := replace(recipe, count=recipe.count or 1, overrides=False, ceiling=2))
    yield replace(plain, count=1, ceiling=1)

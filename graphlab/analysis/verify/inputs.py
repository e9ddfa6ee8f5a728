"""Valid inputs for a program: the user's, or seeded ones that differ in size, scale and sign."""

from __future__ import annotations

import os
import re
import zipfile
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from math import prod
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from graphlab._support.files import reporting
from graphlab.analysis.interface import shapes_differ
from graphlab.errors import Decline, GraphlabError, did_you_mean
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.graph import Shape, shape_text
from graphlab.ir.hooks.runtime import runtime_of
from graphlab.ir.weights import dtype_name, numpy_dtype

Sample = dict[str, Any]  # by input name
# What a user may give: a sample, an .npz file, or a list of these.
Inputs = Mapping[str, object] | str | os.PathLike[str] | Sequence["Inputs"]

MAX_ELEMENTS = 1 << 28  # of one input that has to be made up
_RECORD_PREFIXES = ("out:", "state:", "after:")  # of the entries of an .npz that are no inputs
_EXPLORATIONS = 60
_SEARCHED_VALUES = 2000  # how far from an integer input its uses are looked for


@dataclass(frozen=True)
class Recipe:
    """How to fill one sample."""

    batch: int  # the size of a dynamic first axis
    sizes: tuple[int, ...]  # dealt to the other dynamic axes in turn
    mean: float
    spread: float
    count: int  # for an integer that stands alone, such as a number of loop steps
    flag: bool | None  # for a truth value that stands alone; None leaves it to chance
    overrides: bool = True  # whether inputs that have a default get other values
    positive: bool = False
    ceiling: int | None = None  # of integers


# Unequal sizes expose mixed-up axes, large values clipping, and small ones a lost epsilon.
RECIPES = (
    Recipe(2, (5, 7, 6), 0.0, 1.0, 3, True, overrides=False),
    Recipe(3, (4, 8, 5), 2.0, 4.0, 2, False),
    Recipe(1, (3, 2, 4), -0.02, 0.03, 0, True),
)


def fallbacks(recipe: Recipe) -> Iterator[Recipe]:
    """The recipe, then others for programs that demand more than their declarations say."""
    yield recipe
    plain = replace(recipe, count=recipe.count or 1, overrides=False)
    yield replace(plain, ceiling=2)
    for sizes in ((recipe.batch,), (32, 64), (64,), (224,), (3, 32, 32), (3, 224, 224)):
        yield replace(plain, sizes=sizes)
    yield replace(plain, batch=8, sizes=(8,))
    yield replace(plain, batch=1, sizes=(1,), count=1, ceiling=1)


def explorations(seed: int) -> Iterator[Recipe]:
    """More recipes, far apart, in search of inputs that take other branches."""
    random = np.random.default_rng(seed)
    for number in range(_EXPLORATIONS):
        spread = 10 ** random.uniform(-2, 2)
        recipe, mean = RECIPES[number % len(RECIPES)], spread * random.normal()
        yield replace(recipe, mean=mean, spread=spread, count=number % 12, flag=None)


class Sampler:
    """Makes up the inputs of one program that the user did not give."""

    def __init__(self, block: Block, seed: int) -> None:
        self.block, self.seed = block, seed
        self.inputs = {block.nodes[var]["name"]: var for var in block.info.get("inputs", ())}
        self._uses = cache(partial(_find_uses, block))

    def make(self, recipe: Recipe, number: int, given: Sample) -> Sample:
        """One sample. Raises GraphlabError if an input's type is not known."""
        random, block = np.random.default_rng([self.seed, number]), self.block
        sizes: dict[Hashable, int] = {}
        for name, value in given.items():
            keys = _dimension_keys(block.declared_type(self.inputs[name]).shape or ())
            sizes.update(zip(keys, getattr(value, "shape", ())))
        bound = len(sizes)

        def size_of(key: Hashable, axis: int) -> int:
            if key not in sizes:
                if type(key) is str and len(terms := re.split(r"\s*\+\s*", key)) > 1:
                    return sum(int(t) if t.isdecimal() else size_of(t, 1) for t in terms)
                dealt = len(sizes) - bound - len(batches)
                is_batch = axis == 0 and not batches
                sizes[key] = recipe.batch if is_batch else recipe.sizes[dealt % len(recipe.sizes)]
                batches.extend([recipe.batch] * is_batch)
            return sizes[key]

        batches: list[int] = []
        sample = {}
        for name, var in self.inputs.items():
            default = block.nodes[var].get("initial")
            dtype, shape = block.declared_type(var)
            if name in given:
                sample[name] = given[name]
            elif default is not None:
                sample[name] = np.asarray(default)
                if recipe.overrides and not given and "float" in dtype_name(default.dtype):
                    moved = sample[name] * random.uniform(0.5, 1.5, default.shape)
                    moved = moved + random.uniform(0, 0.1, default.shape)
                    sample[name] = np.asarray(moved).astype(default.dtype)
            elif dtype is None:
                raise GraphlabError(f"the type of the input {name!r} is not known: pass inputs=")
            else:
                keys = _dimension_keys((None, None) if shape is None else shape)
                dims = [k if type(k) is int else size_of(k, axis) for axis, k in enumerate(keys)]
                if prod(dims) > MAX_ELEMENTS:
                    raise GraphlabError(f"the input {name!r} is too large to make up: pass inputs=")
                values = self._elements(var, dtype, tuple(dims), recipe, random)
                sample[name] = np.asarray(values).astype(numpy_dtype(dtype))
        return sample

    def _elements(
        self, var: Node, dtype: str, shape: tuple[int, ...], recipe: Recipe, random: Generator
    ) -> ArrayLike:
        is_single = prod(shape) == 1
        if dtype == "string":
            return random.choice(["a", "graph", "of", "words"], shape)
        if dtype == "bool" and is_single:
            return np.full(shape, random.random() < 0.5 if recipe.flag is None else recipe.flag)
        if dtype == "bool" or "mask" in self.block.nodes[var]["name"].lower():
            mask = random.random(shape) < 0.7
            if mask.ndim and mask.size:
                mask[..., 0] = True  # a row with nothing left has no softmax
            return mask
        if "int" not in dtype:
            values = random.normal(recipe.mean, recipe.spread, shape)
            if "complex" in dtype:
                return values + 1j * random.normal(recipe.mean, recipe.spread, shape)
            return np.abs(values) / 4 % 0.9 + recipe.spread / 50 if recipe.positive else values
        limit, steers = self._uses(var)
        if limit is not None:
            return random.integers(0, max(1, min(limit, recipe.ceiling or limit)), shape)
        if is_single:
            return np.full(shape, recipe.count or int(not steers))
        ceiling = recipe.ceiling or {"uint8": 255, "int8": 127}.get(dtype, 7)
        return random.integers(1, ceiling + 1, shape)  # no zeros, which could be divided by


def _find_uses(root: Block, start: Node) -> tuple[int | None, bool]:
    """The smallest table that an integer input indexes, and whether it steers control flow."""
    index_limit = runtime_of(root).index_limit
    limits, steers = [], False
    found, seen = [(root, start)], {start}
    for block, var in found:  # grows while it is walked
        for op in block.succ[var]:
            if (limit := index_limit(block, op, var)) is not None:
                limits.append(limit)
                continue
            steers |= "blocks" in block.nodes[op]
            for place in _carried(block, op, var):
                if place[1] not in seen and len(found) < _SEARCHED_VALUES:
                    seen.add(place[1])
                    found.append(place)
    return min(limits, default=None), steers


def _carried(block: Block, op: Node, var: Node) -> Iterator[tuple[Block, Node]]:
    """Where the elements of an integer may go when an op reads it."""
    for result in block.outputs(op).values():
        if "float" not in (block.declared_type(result).dtype or ""):
            yield block, result
    for child in block.children(op).values():
        stand_ins = (n for n, data in child.nodes.items() if "outer" in data)
        yield from ((child, n) for n in stand_ins if child.source(n) == block.source(var))
    if block.nodes[op]["op"] in block.root.info.get("functions", ()):
        body = block.function(block.nodes[op]["op"])
        formal = dict(enumerate(body.info.get("inputs", ())))
        yield from ((body, formal[port]) for port in block.succ[var][op] if port in formal)


def _dimension_keys(shape: Shape) -> list[Hashable]:
    """Nameless sizes count as equal where they are on the same axis."""
    return [("axis", axis) if dim is None else dim for axis, dim in enumerate(shape)]


def valid_samples(
    sampler: Sampler, given: list[Sample], run: Callable[[Sample], list[object]]
) -> list[tuple[Sample, list[object]]]:
    """Samples on which the program runs, each with its outputs. Raises GraphlabError if none."""
    if given:
        samples = [sampler.make(RECIPES[0], number, part) for number, part in enumerate(given)]
        return [(sample, run(sample)) for sample in samples]
    found: list[tuple[Sample, list[object]]] = []
    errors: list[GraphlabError] = []
    for number, first in enumerate(RECIPES if sampler.inputs else RECIPES[:1]):
        tried = set()
        for recipe in fallbacks(first):
            sample = sampler.make(recipe, number, {})
            if (key := tuple((x.shape, hash(x.tobytes())) for x in sample.values())) in tried:
                continue
            tried.add(key)
            try:
                found.append((sample, outputs := run(sample)))
                if not number and any(map(_has_nan, outputs)):
                    # It may take logarithms or roots, and NaN would hide every error after it.
                    sample = sampler.make(replace(recipe, positive=True), len(RECIPES), {})
                    found.append((sample, run(sample)))
                break
            except GraphlabError as error:
                errors.append(error)
                if nothing_can_run(error):
                    raise
        if not found:
            raise errors[0]
    return found


def nothing_can_run(error: GraphlabError) -> bool:
    """Whether a run failed for want of its runtime or weights, which no other input mends."""
    return isinstance(error, Decline) and error.reason in ("no_runtime", "no_weights")


def _has_nan(value: object) -> bool:
    return isinstance(value, np.ndarray) and bool(np.any(value != value))


def read_inputs(inputs: Inputs, block: Block) -> list[Sample]:
    """The user's samples, checked against the program's inputs. Raises GraphlabError."""
    if isinstance(inputs, list | tuple):
        return [sample for item in inputs for sample in read_inputs(item, block)]
    if isinstance(inputs, str | os.PathLike):
        return [_checked(_read_archive(inputs), block, f"{inputs}: ")]
    if not isinstance(inputs, Mapping):
        found = type(inputs).__name__
        raise GraphlabError(f"inputs must map names to arrays, or be an .npz file, not {found}")
    return [_checked(inputs, block, "")]


def _read_archive(path: str | os.PathLike[str]) -> Sample:
    with reporting("read", path), open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                return dict(archive)
        except (ValueError, EOFError, zipfile.BadZipFile) as error:
            raise GraphlabError(f"{path} is not an .npz file of plain arrays: {error}") from error


def _checked(given: Mapping[str, object], block: Block, place: str) -> Sample:
    inputs = {block.nodes[var]["name"]: var for var in block.info.get("inputs", ())}
    sample = {}
    for key, value in given.items():
        name = key if key in inputs else str(key).removeprefix("in:")
        if name not in inputs:
            if name.startswith(_RECORD_PREFIXES):
                continue
            raise GraphlabError(f"{place}there is no input {name!r}{did_you_mean(name, inputs)}")
        dtype, shape = block.declared_type(inputs[name])
        if dtype is not None:
            try:
                value, wanted = np.asarray(value), numpy_dtype(dtype)
            except ValueError as error:
                raise GraphlabError(f"{place}the value for {name!r} is not an array") from error
            if value.dtype.kind == "V" and value.dtype.itemsize == wanted.itemsize:
                value = value.view(wanted)  # how .npz files hold bfloat16 and its like
            if not np.can_cast(value.dtype, wanted if wanted.kind != "V" else float, "same_kind"):
                if value.dtype.kind not in "iu" or np.any(value.astype(wanted) != value):
                    found = dtype_name(value.dtype)
                    raise GraphlabError(f"{place}the input {name!r} takes {dtype}, not {found}")
            value = value.astype(wanted)
            if shapes_differ(value.shape, shape, strictly=False):
                sizes = f"{shape_text(shape)}, not {shape_text(value.shape)}"
                raise GraphlabError(f"{place}the input {name!r} has the shape {sizes}")
        sample[name] = value
    return sample

"""Inputs for a program: the user's, or seeded ones that differ in size, scale and sign."""

from __future__ import annotations

import os
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from math import prod
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from graphlab.analysis.interface import inputs_by_name, shapes_differ
from graphlab.analysis.verify.sizes import Axes, Sizes
from graphlab.analysis.verify.uses import find_uses, sizing_values
from graphlab.errors import Decline, GraphlabError, nearest_or_all, reporting
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.graph import shape_text
from graphlab.ir.values import Value
from graphlab.ir.weights import dtype_name, numpy_dtype

Sample = dict[str, Any]  # by input name
# What a user may give: a sample, an .npz file, or a list of these.
Inputs = Mapping[str, object] | str | os.PathLike[str] | Sequence["Inputs"]

MAX_ELEMENTS = 1 << 28  # of one input that has to be made up
_RECORD_PREFIXES = ("out:", "state:", "after:")  # of the entries of an .npz that are no inputs
_EXPLORATIONS = 60
_KNOB = 8  # an input with at most this many elements is a setting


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
        self.block, self.seed, self.inputs = block, seed, inputs_by_name(block)
        self.axes = Axes({name: block.declared_type(v).shape for name, v in self.inputs.items()})
        self.uses = cache(partial(find_uses, block))

    @cached_property
    def sizing(self) -> set[Node]:
        """See `sizing_values`."""
        return sizing_values(self.block)

    def bound_by(self, given: Sample) -> Sizes:
        """The dynamic sizes that these inputs decide."""
        pairs = (zip(self.axes.of[name], getattr(x, "shape", ())) for name, x in given.items())
        return {key: size for pair in pairs for key, size in pair if type(key) is not int}

    def shape(self, name: str, sizes: Sizes) -> tuple[int, ...]:
        """An input's shape at these sizes."""
        return tuple(key if type(key) is int else sizes[key] for key in self.axes.of[name])

    def make(
        self, recipe: Recipe, number: int, given: Sample, sizes: Sizes | None = None
    ) -> Sample:
        """One sample. Raises GraphlabError if an input's type is not known."""
        random, block = np.random.default_rng([self.seed, number]), self.block
        if sizes is None:
            sizes = self.axes.dealt(recipe.batch, recipe.sizes, self.bound_by(given))
        sample = {}
        singles: Counter[bool] = Counter()  # how many flags and counts came before
        for name, var in self.inputs.items():
            default, dtype = block.nodes[var].get("initial"), block.declared_type(var).dtype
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
                shape, own = self.shape(name, sizes), recipe
                if prod(shape) > MAX_ELEMENTS:
                    raise GraphlabError(f"the input {name!r} is too large to make up: pass inputs=")
                if prod(shape) == 1 and (dtype == "bool" or "int" in dtype):
                    own = _apart(recipe, number, singles[dtype == "bool"])
                    singles[dtype == "bool"] += 1
                values = self.elements(Value(block, var), dtype, shape, own, random)
                sample[name] = np.asarray(values).astype(numpy_dtype(dtype))
        return sample

    def elements(
        self, value: Value, dtype: str, shape: tuple[int, ...], recipe: Recipe, random: Generator
    ) -> ArrayLike:
        """What to put into one value."""
        block, var = value.block, value.node
        is_single, name = prod(shape) == 1, value.name
        if dtype == "string":
            return random.choice(["a", "graph", "of", "words"], shape)
        if dtype == "bool" and is_single:
            return np.full(shape, random.random() < 0.5 if recipe.flag is None else recipe.flag)
        # Anything else that is called a mask may be an image, so only the tamer samples take it so.
        may_be_mask = "mask" in name.lower() and not recipe.overrides
        if dtype == "bool" or is_token_mask(name, dtype, shape) or may_be_mask:
            mask = random.random(shape) < 0.7
            if mask.ndim and mask.size:
                mask[..., 0] = True  # a row with nothing left has no softmax
            return mask
        if "int" not in dtype:
            if var in self.sizing:  # far from 1, a rate or a scale makes tensors huge or empty
                if prod(shape) <= _KNOB:
                    return random.uniform(0.8, 1.25, shape) * (1 + (recipe.spread > 1))
                recipe = replace(recipe, mean=min(recipe.mean, 0), spread=min(recipe.spread, 0.25))
            values = random.normal(recipe.mean, recipe.spread, shape)
            if "complex" in dtype:
                return values + 1j * random.normal(recipe.mean, recipe.spread, shape)
            return np.abs(values) / 4 % 0.9 + recipe.spread / 50 if recipe.positive else values
        limit, steers, _ = self.uses(var) if var in self.block.nodes else find_uses(block, var)
        if limit is not None:
            return random.integers(0, max(1, min(limit, recipe.ceiling or limit)), shape)
        if is_single:
            return np.full(shape, recipe.count or int(not steers))
        ceiling = recipe.ceiling or {"uint8": 255, "int8": 127}.get(dtype, 7)
        return random.integers(1, ceiling + 1, shape)  # no zeros, which could be divided by


def _apart(recipe: Recipe, number: int, place: int) -> Recipe:
    """The recipe for the flag or count at this place, so that they do not all move together."""
    flag = None if recipe.flag is None else recipe.flag ^ bool(place >> number % 3 & 1)
    step = 0 if recipe.ceiling else (1, -1, 2)[number % 3] * (place % 4)
    return replace(recipe, flag=flag, count=abs(recipe.count + step))


def is_token_mask(name: str, dtype: str, shape: tuple[int, ...]) -> bool:
    """Whether name, type and rank all say that an input holds a 0 or a 1 for each token."""
    return "mask" in name.lower() and dtype in ("int32", "int64") and len(shape) <= 2


def nothing_can_run(error: GraphlabError) -> bool:
    """Whether a run failed for want of its runtime or weights, which no other input mends."""
    return isinstance(error, Decline) and error.reason in ("no_runtime", "no_weights")


def check_seed(seed: object) -> None:
    """Raise GraphlabError unless NumPy takes it."""
    if not isinstance(seed, int) or seed < 0:
        raise GraphlabError(f"the seed must be a whole number from 0 up, not {seed!r}")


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
            fault = f"is not an .npz file of plain arrays ({error})"
            raise GraphlabError(f"{path} {fault}: use numpy.savez(path, NAME=array)") from error


def _checked(given: Mapping[str, object], block: Block, place: str) -> Sample:
    inputs, sample = inputs_by_name(block), {}
    for key, value in given.items():
        name = key if key in inputs else str(key).removeprefix("in:")
        if name not in inputs:
            if name.startswith(_RECORD_PREFIXES):
                continue
            hint = nearest_or_all(name, inputs, "the model has")
            raise GraphlabError(f"{place}there is no input {name!r}{hint}")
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

"""Runs both sides of one rewrite, and tells a fault from rounding, NaN and overflow."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from graphlab.analysis.interface import inputs_by_name
from graphlab.analysis.verify.differential import Version
from graphlab.analysis.verify.tolerance import gap
from graphlab.analysis.verify.uses import random_ops, trait_of, traits_in
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node, tables
from graphlab.ir.block import Block
from graphlab.ir.graph import Graph, copy_program
from graphlab.ir.hooks.runtime import MissingKernel, RuntimeUnavailable, runtime_of
from graphlab.ir.weights import differing, dtype_name
from graphlab.ops import traits

# Relative. A pattern's constants match within 2e-5 and attributes are float32, so no type is finer.
TOLERANCES = {"float64": 3e-5, "float32": 3e-5, "float16": 3e-2}
ORDINARY = 10  # from numbers up to this size, an infinity is no overflow
_NOT_FINITE = "at NaN, infinity or overflow"
_HIDES = -1e4
_MAX_FLOAT = np.finfo("float32").max
_SLIGHT = 2e-3
_JITTERS = 6
_ROUNDINGS = 8  # how many of them a result may be off by, at the size of the largest operand
Change = Callable[[np.ndarray, bool], np.ndarray]  # of an array, and whether it is an input


class Outcome(NamedTuple):
    """`void` says nothing of the rule: the original does not run, or gives nothing to compare."""

    kind: Literal["same", "fault", "note", "void"]
    text: str = ""
    difference: float = 0.0
    is_slight: bool = False  # an ill-conditioned op could have made it out of rounding
    where: str = ""  # for a note: the edge at which the sides differ


class Comparison:
    """One program before and after a rewrite, on one set of inputs."""

    def __init__(
        self,
        before: Version,
        after: Version,
        inputs: Mapping[str, np.ndarray],
        tolerances: Mapping[str, float] | None = None,
    ) -> None:
        self.versions, self.inputs = (before, after), dict(inputs)
        self.before, self.after = before.program, after.program
        self.given_tolerances = tolerances
        self.block = Block(self.before)

    def outcome(self) -> Outcome:
        """Raises RuntimeUnavailable if nothing can be run."""
        original, rewritten = self.versions
        try:
            expected = original.run(self.inputs)
        except RuntimeUnavailable:
            raise
        except GraphlabError as error:
            return Outcome("void", str(error))
        try:
            found = rewritten.run(self.inputs)
        except MissingKernel as error:
            return Outcome("note", str(error), where="in that the result lacks a kernel")
        except GraphlabError as error:
            text = f"the original runs, but the result does not: {error}"
            return self._excused(Outcome("fault", text, np.inf), is_refusal=True)
        with np.errstate(all="ignore"):
            outcomes = [
                self._compare(index, f"{name!r}", old, new)
                for index, (name, old, new) in enumerate(zip(original.names, expected, found))
            ]
            order = ("void", "same", "note", "fault")
            worst = max(outcomes, key=lambda one: (order.index(one.kind), one.difference))
            if worst.kind != "fault":
                return worst
            is_numeric = all(gap(x, y, {}).is_numeric for x, y in zip(expected, found))
            return self._excused(worst, is_numeric)

    def _compare(self, index: int, name: str, old: object, new: object) -> Outcome:
        exact = gap(old, new, {})
        if not exact.fault:
            is_telling = exact.is_telling and (not isinstance(old, np.ndarray) or old.size)
            return Outcome("same") if is_telling else Outcome("void", "it gives no numbers")
        if not (exact.is_numeric and isinstance(old, np.ndarray) and isinstance(new, np.ndarray)):
            return Outcome("fault", f"{name} {exact.fault}", exact.difference)
        distance = np.abs(old.astype(float) - new.astype(float))
        is_odd = ~np.isfinite(distance) & differing(old, new)
        is_close = ~np.isfinite(distance)
        if "float" in old.dtype.name:
            is_close |= distance <= self._floor
        tolerances = dict.fromkeys(TOLERANCES, self._tolerance)
        found = gap(old, np.where(is_close, old, new), tolerances)
        if found.fault and self._tolerance and self._stays_in_range:
            is_close |= distance <= 4 * self._noise(index, old, new)
            found = gap(old, np.where(is_close, old, new), tolerances)
        if found.fault:
            reach = _SLIGHT * (np.abs(old.astype(float)) + max(self._largest, 1.0))
            is_rounded = bool(self._tolerance) and "float" in old.dtype.name
            is_slight = is_rounded and bool((is_close | (distance <= reach)).all())
            return Outcome("fault", f"{name} {found.fault}", found.difference, is_slight)
        if not is_odd.any():
            return Outcome("same", difference=float(distance[np.isfinite(distance)].max(initial=0)))
        is_ordinary = self._largest <= ORDINARY and "float16" not in self._dtypes
        is_lost = is_odd & np.isfinite(old) & is_ordinary
        odd = gap(old, np.where(is_lost if is_lost.any() else is_odd, new, old), {})
        if is_lost.any():
            return Outcome("fault", f"{name} {odd.fault}", odd.difference)
        return Outcome("note", f"{name} {odd.fault}", where=_NOT_FINITE)

    def _excused(
        self, fault: Outcome, is_numeric: bool = False, is_refusal: bool = False
    ) -> Outcome:
        """The fault, unless the original is to blame or it shows only at the edge of a type."""
        try:
            runtime_of(self.block).check(self._ranked())
        except GraphlabError as error:
            return Outcome("void", str(error))
        if random_ops(self.block) and random_ops(Block(self.after)):
            return Outcome("void", "both sides draw random numbers")
        if is_refusal and any(map(self._is_empty, self._values)):
            return Outcome("note", fault.text, where="on empty tensors")  # kernels have such gaps
        if is_numeric and not self._stays_in_range:
            return Outcome("note", fault.text, where=_NOT_FINITE)
        if is_numeric and self._agrees_in_wider_integers():
            return Outcome("note", fault.text, where="where integers overflow")
        return fault

    def _is_empty(self, var: Node) -> bool:
        """Whether a value is data with no elements. A constant `[]` only leaves a setting out."""
        array = self._values[var]
        return not array.size and (array.ndim > 1 or self.block.constant(var) is None)

    def _ranked(self) -> Graph:
        """The original with the ranks that a checker asks for. Its ends stand for inner values."""
        program = copy_program(self.before)
        made = zip(program.graph["outputs"], self.versions[0].run(self.inputs))
        for var, array in (*self._given.items(), *made):
            if isinstance(array, np.ndarray) and self.block.declared_type(var).shape is None:
                program.nodes[var].update({"dtype": dtype_name(array.dtype), "shape": array.shape})
        return program

    @cached_property
    def _given(self) -> dict[Node, np.ndarray]:
        """The inputs and the constants of the original."""
        stored = ((var, data.get("value")) for var, data in self.block.nodes.items())
        fed = {var: self.inputs[name] for name, var in inputs_by_name(self.block).items()}
        return fed | {var: np.asarray(value) for var, value in stored if value is not None}

    @cached_property
    def _largest(self) -> float:
        floats = [x for x in self._given.values() if x.dtype.kind == "f"]
        floats = [x[~(x <= _HIDES)] for x in floats] if self._has_mask else floats
        sizes = [float(np.abs(x).max(initial=0)) for x in floats]
        return np.inf if np.isnan(sizes).any() else max(sizes, default=0.0)

    @cached_property
    def _has_mask(self) -> bool:
        """Whether a constant is as low as it is in order to hide scores, and inputs are finite."""
        stored = (data.get("value") for data in self.block.nodes.values())
        floats = (x for x in stored if isinstance(x, np.ndarray) and x.dtype.kind == "f")
        is_low = any((x <= _HIDES).any() for x in floats)
        return is_low and all(np.isfinite(x).all() for x in self.inputs.values())

    @cached_property
    def _dtypes(self) -> set[str]:
        block, given = self.block, {x.dtype.name for x in self._given.values()}
        has_cast = any(isinstance(trait, traits.Cast) for trait in traits_in(self.before))
        if not has_cast and given & TOLERANCES.keys():
            return given  # inference is slow
        return {block.declared_type(n).dtype or "" for n, d in block.nodes.items() if "op" not in d}

    @cached_property
    def _only_moves(self) -> bool:
        """Whether both sides do no arithmetic, and so have no rounding to be forgiven."""
        kinds = traits.Movement, traits.Cast, traits.Copy
        return all(isinstance(trait, kinds) for trait in traits_in(self.before, self.after))

    @cached_property
    def _tolerance(self) -> float:
        if self._only_moves and self.given_tolerances is None:
            return 0.0
        known = TOLERANCES | dict(self.given_tolerances or {})
        return max((known.get(dtype, 0.0) for dtype in self._dtypes), default=0.0)

    @cached_property
    def _rounding(self) -> float:
        return float(np.finfo("float16" if "float16" in self._dtypes else "float32").eps)

    @cached_property
    def _floor(self) -> float:
        """What cancellation can leave of a result that should be 0."""
        scale = min(max(self._largest, 1.0), 1e3)
        return _ROUNDINGS * self._rounding * scale if self._tolerance else 0.0

    def _noise(self, index: int, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """How far each element moves on either side when operands are off by a few roundings."""
        random, noise = np.random.default_rng(0), np.zeros(old.shape)

        def jittered(array: np.ndarray, is_input: bool) -> np.ndarray:
            if "float" not in array.dtype.name:
                return array
            moved = array * (1 + 4 * self._rounding * random.uniform(-1, 1, array.shape))
            # A whole constant may be an exponent, where any other number gives NaN.
            return np.where(is_input | (array != np.rint(array)), moved, array).astype(array.dtype)

        for program, result in ((self.before, old), (self.after, new)):
            for _ in range(_JITTERS):
                with suppress(GraphlabError):
                    other = self._run_changed(program, jittered)[index]
                    if isinstance(other, np.ndarray) and other.shape == result.shape:
                        noise = np.fmax(noise, np.abs(other.astype(float) - result.astype(float)))
        # Round numbers are computed exactly, so a jump at one is the rule's doing: a tie, say.
        quarters = (x * 4 for x in self._given.values() if x.dtype.kind == "f")
        is_round = all(np.array_equal(x, np.rint(x)) for x in quarters)
        return np.where(is_round & (noise > 0.1), 0, noise)

    def _run_changed(self, program: Graph, change: Change) -> list[object]:
        program = copy_program(program)
        inputs = {name: np.asarray(change(array, True)) for name, array in self.inputs.items()}
        nodes = tables(program)[0]
        for data in nodes.values():
            if data.get("value") is not None:
                data["value"] = array = np.asarray(change(np.asarray(data["value"]), False))
                data["dtype"] = array.dtype.name
        for var in program.graph["inputs"]:
            nodes[var]["dtype"] = inputs[nodes[var]["name"]].dtype.name
        return Version(program).run(inputs)

    def _agrees_in_wider_integers(self) -> bool:
        narrow = {x.dtype.name for x in self._given.values() if x.dtype.kind in "iu"} - {"int64"}
        if self._only_moves:
            return False
        integers = (x for x in self.inputs.values() if x.dtype.kind in "iu")
        if any(np.abs(x).max(initial=0) > 2**20 for x in integers):
            return True  # these are there for casts; products of them overflow any type
        for wide in ("int64", "int32") if narrow else ():

            def widened(array: np.ndarray, _: bool, wide: str = wide) -> np.ndarray:
                return array.astype(wide) if array.dtype.name in narrow else array

            with suppress(GraphlabError):
                old, new = (self._run_changed(side, widened) for side in (self.before, self.after))
                return not gap(old, new, TOLERANCES).fault
        return False

    @cached_property
    def _stays_in_range(self) -> bool:
        """Whether every value of the original is finite, and fits the type that it is cast to."""
        block, values = self.block, self._values
        floats = [x for x in values.values() if x.dtype.kind == "f"]
        floats = [x[~(x <= _HIDES)] for x in floats] if self._has_mask else floats
        # Kernels put the largest float32 for an infinity, as in the maximum of nothing.
        if not all((np.abs(x) < min(np.finfo(x.dtype).max, _MAX_FLOAT)).all() for x in floats):
            return False
        for op in block.ops():
            if isinstance(trait_of(block, op), traits.Cast):
                old, new = (values.get(side(op)[0]) for side in (block.operands, block.results))
                if old is not None and new is not None and old.dtype.kind == "f":
                    if new.dtype.kind in "iu" and (np.trunc(old) != new).any():
                        return False
        return True

    @cached_property
    def _values(self) -> dict[Node, np.ndarray]:
        """Those, and what its ops make of them."""
        block, program, values = self.block, copy_program(self.before), dict(self._given)
        made = [var for op in block.ops() for var in block.results(op)[:1]]
        made = [var for var in made if runtime_of(block).can_fetch(block, var)]
        program.graph["outputs"] = tuple(made)
        with suppress(GraphlabError):
            results = Version(program).run(self.inputs)
            values |= {var: x for var, x in zip(made, results) if isinstance(x, np.ndarray)}
        return values

"""One op of a program under construction, with holes for what a pattern leaves open."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import permutations
from math import prod
from typing import Any, TypeVar

import numpy as np

from graphlab.ir.adjacency import Port
from graphlab.ir.graph import slot_of
from graphlab.ir.schema import Signature
from graphlab.ir.weights import dtype_name
from graphlab.ops.sampling.choices import Choices, Unfit

T = TypeVar("T")
Dims = tuple[int, ...]
MAX_ELEMENTS = 20_000
RANKS = (0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5)  # repeats make an option likelier
SIZES = (1, 1, 2, 2, 3, 3, 4, 4, 5, 6)
NUMBERS = (2.0, 1.0, 0.0, -1.0, -2.0, 0.5, -0.5, 3.0, 0.1, 6.0, 7.0, 1e-3, 1e-5, 100.0, -100.0)
_BROADCASTS = ("scalar", "scalar", "same", "same", "row", "channel", "channel", "ones", "some",
               "some", "image")  # fmt: skip


@dataclass(eq=False)
class Hole:
    """An operand or an attribute. A parameter of the pattern is one hole wherever it is used."""

    name: str
    value: Any = None  # an attribute, or the elements where they may not be made up
    dtype: str = ""
    shape: Dims | None = None  # None until an op has asked for it
    is_weight: bool = False  # usually a constant
    is_literal: bool = False  # the pattern spells it out
    items: list[Hole] = field(default_factory=list)  # if it is a list that an op packs


@dataclass
class Theme:
    """What the ops of one program share."""

    choices: Choices
    dtype: str
    numbers: Sequence[float]  # those that the rule mentions, and their neighbours
    has_empty_tensors: bool
    shapes: list[Dims] = field(default_factory=list)  # of the first operands so far
    channels_last: bool | None = None  # None until an op has chosen a layout

    def sizes(self) -> list[int]:
        """The sizes in the program, and their products: a mean divides by one."""
        shapes = self.shapes
        return sorted({n for s in shapes for i in range(len(s)) for n in (s[i], prod(s[i:]))})


@dataclass(eq=False)
class Draft:
    """A recipe asks it for operands and settings, and gets back what holds.

    That may differ from what it offered: an earlier op may have made the operand, and the pattern
    may fix the attribute. Names that the op does not have are ignored.
    """

    theme: Theme
    label: str
    signature: Signature
    inputs: dict[Port, Hole]
    attrs: dict[str, Hole]
    results: int
    needs_results: int = 0  # set by a recipe whose settings call for more than the pattern reads

    def __post_init__(self) -> None:
        self.type, self.settled = self.signature.type, set[str]()
        # Many rules need two ops to agree, as on their axes. So ops often share their choices.
        self.label = self.theme.choices.pick((self.label, "apart"), ["", self.label])

    def pick(self, name: str, options: Sequence[T]) -> T:
        """Any of the options, which come simplest first."""
        return self.theme.choices.pick((self.label, name), options)

    def vary(self, name: str, options: Sequence[T]) -> T:
        """Usually the first option."""
        return self.theme.choices.vary((self.label, name), options)

    def hole(self, key: Port) -> Hole | None:
        """The operand at a position or of a name, if the op is given one."""
        signature = self.signature
        if isinstance(key, str) and key not in signature.input_index:
            return None
        if isinstance(key, int) and signature.by_slot and key >= len(signature.inputs):
            return None
        return self.inputs.get(signature.input_port(key))

    def listed(self) -> list[Hole]:
        """The operands of an op that takes a list first."""
        first = self.hole(0)
        if first and first.items:
            return first.items
        slot = slot_of(self.signature.input_port(0))
        return [hole for port, hole in self.inputs.items() if slot_of(port) == slot]

    @property
    def dtype(self) -> str:
        """The element type of the operands that hold the data."""
        made = [hole for hole in self.inputs.values() for hole in hole.items or [hole]]
        return next((h.dtype for h in made if h.dtype not in ("", "bool")), self.theme.dtype)

    def size(self, name: str) -> int:
        """A size of one axis."""
        theme = self.theme
        usual = self.pick(f"size {name}", SIZES)
        told = [int(n) for n in theme.numbers if n == int(n) and 0 < n <= 4096]
        odd = [*told, *[0] * theme.has_empty_tensors]
        return self.vary(f"odd size {name}", [usual] * max(len(odd), 4) + odd)

    def fresh_shape(self, ranks: Sequence[int] = RANKS) -> Dims:
        """A shape that depends on nothing else."""
        rank = self.pick("rank", ranks)
        if self.pick("square", [False] * 4 + [True]):
            return (self.pick("side", [2, 3, 1, 4]),) * rank
        return tuple(self.size(str(rank - axis)) for axis in range(rank))

    def first(self, ranks: Sequence[int] = RANKS, key: Port = 0, dtype: str = "") -> Dims:
        """The shape of the main operand, which must have one of these ranks."""
        hole = self.hole(key)
        if hole is None:
            raise Unfit
        if hole.shape is None:
            self.make(hole, self.fresh_shape(ranks), dtype, is_weight=False)
        assert hole.shape is not None
        if ranks is not RANKS and len(hole.shape) not in ranks:
            raise Unfit
        self.theme.shapes.append(hole.shape)
        return hole.shape

    def tensor(self, key: Port, shape: Sequence[int], dtype: str = "") -> Dims:
        """Offer the shape of an operand whose elements may be anything."""
        hole = self.hole(key)
        return self.make(hole, tuple(shape), dtype) if hole else tuple(shape)

    def make(self, hole: Hole, shape: Dims, dtype: str = "", is_weight: bool = True) -> Dims:
        """Give an open hole its type."""
        if hole.shape is None:
            hole.dtype, hole.is_weight = dtype or self.dtype, is_weight
            if hole.value is not None:
                if "float" not in hole.dtype and np.any(np.mod(hole.value, 1)):
                    raise Unfit
                hole.value = np.asarray(hole.value).astype(hole.dtype)
                if hole.is_literal and hole.value.ndim == 0 and prod(shape) == 1:
                    hole.value = hole.value.reshape(shape)
                shape = hole.value.shape
            if prod(shape) > MAX_ELEMENTS or min(shape, default=0) < 0:
                raise Unfit
            hole.shape = shape
        return hole.shape

    def stated(self, name: str) -> Any:
        """A setting that the pattern or an earlier op has fixed, or None."""
        hole = self.hole(name) or self.attrs.get(name)
        if hole is None or hole.value is None:
            return None
        return hole.value.tolist() if isinstance(hole.value, np.ndarray) else hole.value

    def has(self, name: str) -> bool:
        """Whether the op is given this input, or can have this attribute."""
        return self.hole(name) is not None or name in self.signature.attrs

    def set(self, name: str, value: Any, optional: bool = False) -> Any:
        """Offer an attribute, or the elements of the input of that name. None if it has neither.

        An `optional` attribute is often left out, which gives its default.
        """
        self.settled.add(name)
        if hole := self.hole(name):
            return self.fill(hole, value)
        if name not in self.signature.attrs:
            return None
        hole = self.attrs.setdefault(name, Hole(""))
        if hole.value is None:
            default = self.signature.attrs[name]
            if optional and not self.vary(f"has {name}", [False, True, True]):
                hole.value = default if hole.name else None  # only a parameter must keep it
                return default
            hole.value = value.tolist() if isinstance(value, np.ndarray) else value
        return hole.value

    def fill(self, hole: Hole | None, value: Any) -> Any:
        """Offer the elements of an operand. Python's floats take the type of the data."""
        if hole is None:
            return None
        if hole.shape is None:
            is_typed = isinstance(value, np.ndarray | np.generic)
            array = np.asarray(value, None if np.size(value) or is_typed else "int64")
            is_data = array.dtype.kind == "f" and not is_typed
            dtype = self.dtype if is_data else dtype_name(array.dtype)
            if hole.value is None:
                hole.value = np.rint(array) if is_data and "float" not in dtype else array
            self.make(hole, array.shape, dtype)
        return value if hole.value is None else np.asarray(hole.value).tolist()

    def choose(self, name: str, options: Sequence[object]) -> Any:
        """Set an attribute to one of these values, usually the first."""
        if not self.has(name):
            return options[0]
        value = self.vary(name, options)
        return self.set(name, value, optional=value == self.signature.attrs.get(name))

    def flag(self, name: str) -> bool:
        """Set an attribute that is on or off."""
        default = self.signature.attrs.get(name)
        kind = type(default) if default is not None else bool
        return bool(self.choose(name, [kind(bool(default)), kind(not default)]))

    def number(self, name: str) -> float:
        """A number of the kind at which rules go wrong."""
        told = self.theme.numbers
        is_told = self.pick(f"told {name}", [False, True] if told else [False])
        return self.pick(name, told if is_told else NUMBERS)

    def axes(self, rank: int, count: int | None = None) -> list[int]:
        """Some different axes in any order, perhaps counted from the end."""
        count = min(self.count(), rank) if count is None else count
        orders = _orders(rank, count)
        axes = self.pick("axes", orders) if self.pick("any axes", [0, 1]) else orders[0]
        sign = self.vary("from the end", ["none", "all", "all", "last"])
        return [n - rank * (sign == "all" or (sign == "last" and n == axes[-1])) for n in axes]

    def count(self) -> int:
        """How many axes an op works on."""
        return self.pick("count", [1, 1, 1, 2, 2, 3])

    def axis(self, name: str, rank: int, optional: bool = True) -> int:
        """Set the one axis that an op works along. The answer counts from the front."""
        optional = optional and self.signature.attrs.get(name) is not None
        (offered,) = self.axes(rank, 1)
        axis = self.set(name, offered, optional and self.pick("usual axis", [True, False]))
        axis = int(np.ravel(axis)[0]) if axis is not None and np.size(axis) else 0
        if not -rank <= axis < rank:
            raise Unfit
        return axis % rank

    def broadcast(self, name: str, shape: Dims) -> Dims:
        """A shape that broadcasts against this one, and may be larger."""
        rank = len(shape)
        way = self.pick(f"broadcast {name}", _BROADCASTS)
        if way == "scalar":
            sizes = []
        elif way in ("same", "row"):
            sizes = list(shape if way == "same" else shape[-1:])
        elif way == "image":  # at rank 4 these are the channels, and a rule may forget the others
            sizes = [*shape[1:2], 1, 1]
        elif way == "channel":
            channels = rank - 1 if self.theme.channels_last else 1
            sizes = [n if axis == channels else 1 for axis, n in enumerate(shape)]
            sizes = sizes[self.pick(f"short {name}", [1, 0]) :]
        else:
            kept = [way == "some" and self.pick(f"keeps {name} {n}", [0, 1]) for n in range(rank)]
            sizes = [n if keeps else 1 for n, keeps in zip(shape, kept)]
            sizes = sizes[self.pick(f"short {name}", range(max(rank, 1))[::-1]) :]
        growth = self.vary(f"growth {name}", ["none", "stretch", "stretch", "unit axis", "axis"])
        if growth == "stretch":
            sizes = [2 if old == 1 else n for n, old in zip(sizes[::-1], shape[::-1])][::-1]
        elif growth != "none":
            sizes = [1 if growth == "unit axis" else 2, *[1] * (rank - len(sizes)), *sizes]
        return tuple(sizes)


@cache
def _orders(rank: int, count: int) -> list[Dims]:
    """Each way to name `count` axes. The last ones, in order, come first."""
    if rank > 6:
        raise Unfit
    orders = permutations(range(rank), count)
    return sorted(orders, key=lambda axes: (list(axes) != sorted(axes), -sum(axes)))

"""Op traits: a dialect says what kind of op each of its ops is, and the rest follows from that.

    OPS = {"Relu": Elementwise(idempotent=True), "ReduceMean": Reduction(axes="axes"),
           "Transpose": Permute(perm="perm")}

A trait gives the op's shape formula, its cost and its behaviour under a layout change. Fields that
hold a string name the format's attributes, or the inputs that stand for them; "" is for none.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod

from graphlab.ir.adjacency import Port
from graphlab.ir.hooks.costs import Cost, Sizes
from graphlab.ir.values import Op, Value
from graphlab.ops import formulas, layout
from graphlab.ops.facts import Fact, Formula, Site
from graphlab.ops.items import ITEM_ROLES, Item, computed_items
from graphlab.ops.layout import Movable, RankOf
from graphlab.ops.perms import permuted
from graphlab.ops.sizes import Extent, is_natural, product

Costing = int | Callable[[Op, Sizes], Cost | None] | None


def unknown(*_: object) -> None:
    """As a trait's `shape`, `cost` or `layout`: nothing is known of that."""


def each(names: str, trait: Trait) -> dict[str, Trait]:
    """Rows of a table: one trait for all of these op types, which white space separates."""
    return dict.fromkeys(names.split(), trait)


@dataclass(frozen=True)
class Trait:
    """An op of no common kind. Here and in any other trait, a function replaces the usual answer.

    `cost` may also be a number: the operations for each element of the result.
    """

    role: str = ""  # what the op computes, in neutral words such as "add"
    shape: Formula | None = None
    cost: Costing = None
    layout: Callable[[Op, int], Movable | None] | None = None
    commutative: bool = False  # its first two operands may trade places

    @property
    def argument(self) -> str:
        """The one attribute that a new op of this kind needs, for those that `layout` makes."""
        return ""

    def infer(self, site: Site) -> Fact | list[Fact] | None:
        """The facts of the op's first results. It may raise one of `CANNOT_TELL`."""
        return self.shape(site) if self.shape else self._shape(site)

    def count(self, op: Op, sizes: Sizes) -> Cost | None:
        """The op's work, if there is a formula. Raises Decline if a shape is not known."""
        if isinstance(self.cost, int):
            return Cost(0, self.cost and self.cost * self._elements(op, sizes))
        return (self.cost or self._cost)(op, sizes)

    def movable(self, op: Op, rank_of: RankOf) -> Movable | None:
        """How the op runs in another layout, if it can. It may raise Decline."""
        ranks = [rank_of(operand) for operand in self._ranked(op) if operand is not None]
        return (self.layout or self._layout)(op, max(ranks)) if ranks else None

    def _shape(self, site: Site) -> Fact | list[Fact] | None:
        return None

    def _elements(self, op: Op, sizes: Sizes) -> int:
        return sizes.elements(op.out())

    def _cost(self, op: Op, sizes: Sizes) -> Cost | None:
        return None

    def _ranked(self, op: Op) -> Sequence[Value | None]:
        """The operands whose highest rank is the op's."""
        return [op.input(0)]

    def _layout(self, op: Op, rank: int) -> Movable | None:
        return None


@dataclass(frozen=True)
class SameShape(Trait):
    """The first result has the type and shape of the first operand, as for a normalisation."""

    def _shape(self, site: Site) -> Fact:
        return Fact(site[0].dtype, site[0].shape)


@dataclass(frozen=True)
class AlongAxis(SameShape):
    """It keeps the shape and works along one axis or some, as a softmax does."""

    axis: str = "axis"

    def _layout(self, op: Op, rank: int) -> Movable | None:
        return layout.along_axes(op, rank, self.axis)


@dataclass(frozen=True)
class Elementwise(Trait):
    """It works element by element, on operands that broadcast as in NumPy."""

    cost: Costing = 1
    dtype: str | None = None  # of the result, if it is not that of the operands
    idempotent: bool = False  # f(f(x)) = f(x)
    involution: bool = False  # f(f(x)) = x
    neutral: int | None = None  # f(x, neutral) = x
    variadic: bool = False  # it combines any number of operands, and copies a single one

    def _operands(self, site: Site) -> list[Fact]:
        return site.inputs()

    def _shape(self, site: Site) -> Fact:
        operands = self._operands(site)
        shape, items = formulas.broadcast(site.symbols, *[x.shape for x in operands]), None
        if self.role in ITEM_ROLES:
            items = computed_items(site.symbols, self.role, operands, shape)
        return Fact(self.dtype or operands[self.role == "where"].dtype, shape, items)

    def _elements(self, op: Op, sizes: Sizes) -> int:
        return sizes.elements(op.out()) * (len(op.inputs) - 1 if self.variadic else 1)

    def _ranked(self, op: Op) -> Sequence[Value | None]:
        return op.inputs

    def _layout(self, op: Op, rank: int) -> Movable | None:
        return Movable(op.node, rank, layout.pins(op), layout.result_pins(op))


@dataclass(frozen=True)
class Unary(Elementwise):
    """It works on its first operand's elements. Its others are settings, such as bounds."""

    def _operands(self, site: Site) -> list[Fact]:
        return [site[0]]

    def _ranked(self, op: Op) -> Sequence[Value | None]:
        return [op.input(0)]

    def _layout(self, op: Op, rank: int) -> Movable | None:
        return layout.unary(op, rank)


@dataclass(frozen=True)
class Copy(Unary):
    """It gives its operand unchanged."""

    role: str = field(default="copy", init=False)
    cost: Costing = 0

    def _shape(self, site: Site) -> Fact:
        return site[0]


@dataclass(frozen=True)
class Dropout(Unary):
    """It zeroes elements at random while training."""

    cost: Costing = 0


@dataclass(frozen=True)
class Cast(Unary):
    """It converts to the element type that `to` gives, by name or as one of the `codes`."""

    cost: Costing = 0
    to: str = "to"
    codes: Mapping[int, str] = field(default_factory=dict, hash=False)
    transposable: Collection[str] = field(default=(), hash=False)  # if not every type is

    def _shape(self, site: Site) -> Fact:
        to = site.attr(self.to)
        return formulas.cast(site.symbols, site[0], self.codes[to] if type(to) is int else to)

    def _layout(self, op: Op, rank: int) -> Movable | None:
        fits = not self.transposable or layout.has_types(op, self.transposable)
        return layout.unary(op, rank) if fits else None


@dataclass(frozen=True)
class Reduction(Trait):
    """It combines the elements along some axes, or along all if it names none."""

    cost: Costing = 1  # for each element of the operand
    axes: str = "axes"
    keepdims: str = "keepdims"
    over_all: str = ""  # a flag that overrides the axes
    noop: str = ""  # a flag by which no axes mean none

    def _shape(self, site: Site) -> Fact:
        x, axes = site[0], [] if site.attr(self.over_all) else site.sizes(self.axes)
        if not axes and site.attr(self.noop):
            return Fact(x.dtype, x.shape)
        fact = formulas.reduce(x, axes, site.attr(self.keepdims))
        return formulas.with_product(site.symbols, x, fact) if self.role == "prod" else fact

    def _elements(self, op: Op, sizes: Sizes) -> int:
        return sizes.elements(op.input(0))

    def _layout(self, op: Op, rank: int) -> Movable | None:
        axes = None if op.attr(self.over_all) else op.attr(self.axes)
        if axes or axes == 0:
            return layout.dropping_axes(op, rank, self.axes, op.attr(self.keepdims))
        found = layout.following(op, rank)
        return found if op.attr(self.noop) else replace(found, results=())


@dataclass(frozen=True)
class IndexReduction(Reduction):
    """It gives the index of one element along an axis, as an argmax does."""

    axes: str = "axis"

    def _shape(self, site: Site) -> Fact:
        return super()._shape(site)._replace(dtype="int64")

    def _layout(self, op: Op, rank: int) -> Movable | None:
        is_flat = op.attr(self.over_all) or op.attr(self.axes) is None  # then the layout shows
        return None if is_flat else super()._layout(op, rank)


@dataclass(frozen=True)
class Movement(Trait):
    """It only moves, selects or describes data, which costs nothing."""

    cost: Costing = 0


@dataclass(frozen=True)
class Permute(Movement):
    """It puts the axes in the order `perm`, or with none given reverses them."""

    role: str = field(default="permute", init=False)
    perm: str = "perm"

    @property
    def argument(self) -> str:
        return self.perm

    def _shape(self, site: Site) -> Fact:
        return formulas.transpose(site[0], site.attr(self.perm) or range(len(site[0].dims))[::-1])


@dataclass(frozen=True)
class View(Movement):
    """It gives the same elements, in the same order, in another shape."""


@dataclass(frozen=True)
class Reshape(View):
    """In its `target`, -1 takes what is left, and 0 copies a size unless `allowzero` is set."""

    role: str = field(default="reshape", init=False)
    target: str = "shape"
    allowzero: str = ""

    @property
    def argument(self) -> str:
        return self.target

    def _shape(self, site: Site) -> Fact:
        target, allowzero = site.attr(self.target), site.attr(self.allowzero)
        return formulas.reshape(site.symbols, site[0], target, allowzero)

    def _layout(self, op: Op, rank: int) -> Movable | None:
        found = layout.ignoring_unit_axes(op, rank)
        copies_a_size = found and not op.attr(self.allowzero) and 0 in op.attr(self.target, [0])
        return None if copies_a_size or layout.has_side_results(op) else found


@dataclass(frozen=True)
class Squeeze(View):
    """It removes these axes, which have size 1, or with none given all such."""

    axes: str = "axes"

    def _shape(self, site: Site) -> Fact:
        x, axes = site[0], site.sizes(self.axes)
        if site.attr(self.axes) is None and all(type(size) is int for size in x.dims):
            return formulas.view(x, [size for size in x.dims if size != 1])
        # Runtimes disagree on an empty list.
        return formulas.squeeze(x, axes) if axes else Fact(x.dtype)

    def _layout(self, op: Op, rank: int) -> Movable | None:
        return layout.dropping_axes(op, rank, self.axes) if op.attr(self.axes) else None


@dataclass(frozen=True)
class Unsqueeze(View):
    """It adds a size of 1 at each of these axes of the result."""

    role: str = field(default="unsqueeze", init=False)
    axes: str = "axes"

    @property
    def argument(self) -> str:
        return self.axes

    def _shape(self, site: Site) -> Fact:
        return formulas.unsqueeze(site[0], site.sizes(self.axes) or site.attr(self.axes))


@dataclass(frozen=True)
class Flatten(View):
    """It joins the axes from `first` to `last` into one."""

    first: str = "start_axis"
    last: str = "stop_axis"

    def _shape(self, site: Site) -> Fact:
        shape = site[0].dims or (1,)
        first, last = (site.attr(name) % len(shape) for name in (self.first, self.last))
        joined = product(shape[first : last + 1])
        return formulas.view(site[0], (*shape[:first], joined, *shape[last + 1 :]))


@dataclass(frozen=True)
class Expand(Movement):
    """It broadcasts its operand against the shape `target`."""

    target: str = "shape"

    def _shape(self, site: Site) -> Fact:
        return formulas.expand(site.symbols, site[0], site.attr(self.target))


@dataclass(frozen=True)
class Tile(Movement):
    """It repeats its operand along each axis."""

    repeats: str = "repeats"

    def _shape(self, site: Site) -> Fact:
        return formulas.tile(site[0], site.sizes(self.repeats) or site.attr(self.repeats))

    def _layout(self, op: Op, rank: int) -> Movable | None:
        repeats = op.attr(self.repeats, [])
        return layout.setting(op, rank, self.repeats, lambda perm: list(permuted(repeats, perm)))


@dataclass(frozen=True)
class Concat(Movement):
    """It joins all its operands along an axis."""

    axis: str = "axis"

    def _shape(self, site: Site) -> Fact:
        return formulas.concat(site.inputs(), site.axis(self.axis), site.symbols)

    def _layout(self, op: Op, rank: int) -> Movable | None:
        return replace(layout.along_axes(op, rank, self.axis), operands=layout.pins(op))


@dataclass(frozen=True)
class MatMul(Trait):
    """The product of its first two operands, as in NumPy. A flag may transpose either first."""

    role: str = "matmul"
    transpose_left: str = ""
    transpose_right: str = ""
    bias: Port | None = None  # the input that is added, if it is given

    def _shape(self, site: Site) -> Fact:
        left, right = (
            (*x.dims[:-2], *x.dims[:-3:-1]) if site.attr(flag) else x.shape
            for x, flag in ((site[0], self.transpose_left), (site[1], self.transpose_right))
        )
        return Fact(site[0].dtype, formulas.matmul(site.symbols, left, right))

    def depth(self, op: Op, left: Sequence[int]) -> int:
        """How many products each element of the result sums."""
        return left[-2 if len(left) > 1 and op.attr(self.transpose_left) else -1]

    def _cost(self, op: Op, sizes: Sizes) -> Cost:
        return _products(op, sizes, op.out(), self.depth(op, sizes.shape(op.input(0))), self.bias)


@dataclass(frozen=True)
class Window(Trait):
    """It slides a window over the axes that follow the batch and the channels."""

    strides: str = "strides"
    dilations: str = "dilations"
    pads: str = "pads"  # one for each axis, or all the beginnings and then all the ends
    auto_pad: str = ""  # where it says "VALID" or "SAME...", it overrides them
    ceil_mode: str = ""

    def _places(self, site: Site, kernel: Sequence[Extent]) -> list[Item]:
        """How many places a kernel takes along each spatial axis."""
        sizes = site[0].dims[2:]
        ones, padding = [1] * len(sizes), site.attr(self.auto_pad, "NOTSET")
        pads = site.attr(self.pads) or [0] * len(sizes)
        pads = list(pads) * (2 if len(pads) == len(sizes) else 1)
        strides, dilations = site.attr(self.strides) or ones, site.attr(self.dilations) or ones
        rounds_up = site.attr(self.ceil_mode, 0)
        counts: list[Item] = []
        for axis, size in enumerate(sizes):
            stride, reach = strides[axis], (kernel[axis] - 1) * dilations[axis] + 1
            before, after = (0, 0) if padding == "VALID" else pads[axis :: len(sizes)]
            room = size - 1 if padding.startswith("SAME") else size + before + after - reach
            count = formulas.window_count(room, stride, rounds_up)
            if padding.startswith("SAME") and (rounds_up or dilations[axis] != 1):
                count = None  # runtimes and specifications disagree
            elif rounds_up and count and is_natural((count - 1) * stride - size - before):
                count = None  # versions disagree on a window that starts in the padding
            key = size, reach, stride, before, after, padding, rounds_up
            counts.append(site.symbols.of("window", *key) if count is None else count)
        return counts


@dataclass(frozen=True)
class Conv(Window):
    """A convolution, whose `kernel` input has the result's channels first."""

    role: str = "conv"
    kernel: int = 1
    bias: Port | None = None  # the input that is added, if it is given
    transposed: bool = False  # then only `shape` can give its shape

    def _shape(self, site: Site) -> Fact | None:
        if self.transposed:
            return None
        x, w = site[0], site[self.kernel]
        return Fact(x.dtype, (x.dims[0], w.dims[0], *self._places(site, w.dims[2:])))

    def _cost(self, op: Op, sizes: Sizes) -> Cost:
        # A transposed convolution spreads each input element as a plain one gathers each result.
        places = op.input(0) if self.transposed else op.out()
        return _products(op, sizes, places, prod(sizes.shape(op.input(self.kernel))[1:]), self.bias)


@dataclass(frozen=True)
class Pool(Window):
    """It reduces each window to a number. A second result says where that was."""

    kernel: str = "kernel_shape"

    def _shape(self, site: Site) -> list[Fact]:
        shape = (*site[0].dims[:2], *self._places(site, site.attr(self.kernel)))
        return [Fact(site[0].dtype, shape), Fact("int64", shape)]

    def _cost(self, op: Op, sizes: Sizes) -> Cost:
        return Cost(0, sizes.elements(op.out()) * prod(op.attr(self.kernel)))


@dataclass(frozen=True)
class GlobalPool(Trait):
    """It reduces each channel of each image to a number."""

    def _shape(self, site: Site) -> Fact:
        x = site[0]
        return Fact(x.dtype, (*x.dims[:2], *[1] * (len(x.dims) - 2)))

    def _cost(self, op: Op, sizes: Sizes) -> Cost:
        return Cost(0, sizes.elements(op.input(0)))


def _products(op: Op, sizes: Sizes, places: Value | None, depth: int, bias: Port | None) -> Cost:
    """A sum of `depth` products for each element of `places`, and perhaps a bias."""
    has_bias = bias is not None and op.input(bias) is not None
    return Cost(2 * sizes.elements(places) * depth, sizes.elements(op.out()) * has_bias)

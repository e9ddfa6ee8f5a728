"""What a format says of the small programs on which `verify` tries a rule."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from types import MappingProxyType

import numpy as np

from graphlab.ir.adjacency import NodeData
from graphlab.ir.edit.literals import constant_data
from graphlab.ops import traits as t
from graphlab.ops.sampling import recipes
from graphlab.ops.sampling.contexts import Context
from graphlab.ops.sampling.draft import Draft, Hole

_AXIS_NAMES = ("axis", "dim")


class OpSampler:
    """`Dialect.sampler`. With the defaults, an op is drawn from its trait and its signature.

    A recipe need not be exact: programs that the runtime refuses are dropped.
    """

    dtypes: Sequence[str] = ("float32", "int64", "float64", "int32")  # the usual one first
    has_empty_tensors = True  # False if the runtime cannot be trusted with a size of 0
    has_unknown_ranks = False  # True if an input need not state its rank
    programs = 320  # how many programs a rule is tried on
    runs = 4  # sets of inputs for each
    attempts = 3600  # how many may be built, if the pattern is small; a run uses up several
    states_types = False  # True if programs declare the type of every value, as traced ones do
    copy_attrs: Mapping[str, object] = MappingProxyType({})  # of the op that reads a rule's result
    packing_ops: Collection[str] = ()  # op types that only make a list, or take one apart
    contexts: Mapping[str, Context] = MappingProxyType({})  # by the names that a rule must have

    def headers(self, words: Collection[str]) -> Sequence[Mapping[str, object]]:
        """The graph attributes to try, the usual ones first, for a rule that has these names."""
        return [{}]

    def fallback_headers(self, words: Collection[str]) -> Sequence[Mapping[str, object]]:
        """Those to try on a rule that matches nothing under the `headers`."""
        return []

    def describe(self, *headers: Mapping[str, object]) -> str:
        """Some of the headers in words."""
        return ""

    def constant(self, hole: Hole, array: np.ndarray) -> NodeData:
        """The node attributes of an operand that is a constant."""
        return constant_data(array)

    def sample(self, draft: Draft, trait: t.Trait | None) -> None:
        """Fill an op's holes. It may raise `Unfit`, or one of `CANNOT_TELL`."""
        self.recipe(draft, trait)
        holes = [hole for hole in draft.inputs.values() for hole in hole.items or [hole]]
        if any(hole.shape is None for hole in holes):
            first = holes[0]
            shape = draft.make(first, first.shape or draft.fresh_shape(), is_weight=False)
            for index, hole in enumerate(holes):
                if hole.shape is None:
                    draft.make(hole, draft.vary(f"like {index}", [shape, (), shape[-1:]]))
        for name in draft.signature.attrs:
            if name not in draft.settled:
                self.attribute(draft, name)

    def recipe(self, draft: Draft, trait: t.Trait | None) -> None:
        """Offer the operands and attributes that must fit each other."""
        match trait:
            case t.Cast():
                recipes.cast(draft, trait, self.dtypes)
            case t.Elementwise():
                recipes.elementwise(draft, trait)
            case t.AlongAxis():
                recipes.along_axis(draft, trait.axis)
            case t.Reduction():
                recipes.reduction(draft, trait)
            case t.Permute():
                recipes.permute(draft, trait)
            case t.Reshape():
                recipes.reshape(draft, trait)
            case t.Squeeze():
                recipes.squeeze(draft, trait)
            case t.Unsqueeze():
                recipes.unsqueeze(draft, trait)
            case t.Flatten():
                recipes.flatten(draft, trait)
            case t.Expand():
                recipes.expand(draft, trait)
            case t.Tile():
                recipes.tile(draft, trait)
            case t.Concat():
                recipes.concat(draft, trait)
            case t.MatMul():
                recipes.matmul(draft, trait)
            case t.Conv():
                recipes.conv(draft, trait)
            case t.Pool():
                recipes.pool(draft, trait)
            case t.GlobalPool():
                draft.first(recipes.IMAGES)

    def attribute(self, draft: Draft, name: str) -> None:
        """Offer a value for an attribute that the recipe left open, going by its default."""
        default, first = draft.signature.attrs[name], draft.hole(0)
        if name in _AXIS_NAMES and first and first.shape and not isinstance(default, list):
            draft.axis(name, len(first.shape))
        elif isinstance(default, bool):
            draft.flag(name)
        elif isinstance(default, float):
            self.real(draft, name)

    def real(self, draft: Draft, name: str) -> None:
        """Offer a value for an attribute that is a real number."""
        is_small = name.startswith("eps")
        number = draft.pick(name, [1e-3, 1e-5, 0.1]) if is_small else float(draft.number(name))
        is_bound = name in draft.attrs  # then the rule looks at it
        has_default = draft.signature.attrs[name] is not None
        is_optional = has_default and (not is_bound or draft.vary("usual", [False, True]))
        draft.set(name, number, is_optional)

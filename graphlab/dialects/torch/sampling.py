"""Valid operands and attributes for aten's ops, whose traits do not name their settings."""

from __future__ import annotations

from collections.abc import Callable
from types import MappingProxyType

import numpy as np

from graphlab.dialects.torch.calls import number_data
from graphlab.dialects.torch.ops import RESHAPES
from graphlab.dialects.torch.schemas import packet, schema_of
from graphlab.ir.adjacency import NodeData
from graphlab.ops import traits as t
from graphlab.ops.sampling import recipes
from graphlab.ops.sampling.draft import Draft, Hole
from graphlab.ops.sampling.recipes import IMAGES, SOME_AXIS
from graphlab.ops.sampling.sampler import OpSampler

_WINDOW = t.Window(strides="stride", dilations="dilation", pads="padding", ceil_mode="ceil_mode")
_TYPES = ("float32", "int64", "float64", "int32", "float16", "bool")


def _transpose(draft: Draft) -> None:
    rank = len(draft.first((2, 2, 3, 4) if draft.has("dim0") else (1, 2, 2)))
    for name, axis in zip(("dim0", "dim1"), draft.axes(rank, min(rank, 2))):
        draft.set(name, axis)


def _view(draft: Draft) -> None:
    recipes.reshape(draft, t.Reshape(target="size" if draft.has("size") else "shape"), False)


def _unsqueeze(draft: Draft) -> None:
    draft.axis("dim", len(draft.first()) + 1)


def _matrices(draft: Draft) -> None:
    """`mm` and `bmm`, and with an operand before the two, `addmm` and `baddbmm`."""
    left = len(draft.inputs) - 2
    shape = draft.first((3,) if packet(draft.type).startswith("b") else (2,), left)
    right = draft.tensor(left + 1, (*shape[:-2], shape[-1], draft.size("columns")))
    draft.tensor(0, draft.vary("bias", [right[-1:], (), (*shape[:-1], right[-1])]))


def _linear(draft: Draft) -> None:
    rows = draft.tensor(1, (draft.size("columns"), draft.first(SOME_AXIS)[-1]))[0]
    draft.tensor(2, (rows,))


def _slice(draft: Draft) -> None:
    shape = draft.first(SOME_AXIS)
    size = shape[draft.axis("dim", len(shape))]
    (start,), (end,) = recipes.bounds(draft, [size], [False])
    draft.set("start", start)
    draft.set("end", end)
    draft.choose("step", [1, 2])
    if draft.has("index"):
        draft.set("index", recipes.indices(draft, size, (2,) * bool(draft.hole("index")), False))


def _pad(draft: Draft) -> None:
    count = min(draft.count(), len(draft.first((1, 2, 3, 4, 4))))
    draft.set("pad", recipes.steps(draft, "pad", 2 * count, [1, 0, 2, -1]))
    draft.set("value", float(draft.number("value")), optional=True)
    draft.choose("mode", ["constant", "reflect", "replicate"])


def _batch_norm(draft: Draft) -> None:
    recipes.statistics(draft, draft.first((2, *IMAGES))[1], "running_var")
    draft.set("training", False)
    draft.set("momentum", 0.1)


def _layer_norm(draft: Draft) -> None:
    shape = draft.first(SOME_AXIS)
    span = draft.set("normalized_shape", list(shape[-draft.count() :]))
    for name in ("weight", "bias"):
        draft.tensor(name, span)


def _cast(draft: Draft) -> None:
    draft.first()
    draft.set("dtype", draft.pick(f"to {len(draft.theme.shapes)}", _TYPES))


def _split(draft: Draft) -> None:
    sections = recipes.sections(draft, "dim")
    draft.set("split_sizes", sections)
    draft.set("split_size", sections if "sizes" in draft.type else sections[0])
    draft.set("chunks", len(sections))


_RECIPES: dict[str, Callable[[Draft], object]] = {
    "unsqueeze": _unsqueeze,
    "linear": _linear,
    "flatten": lambda draft: recipes.flatten(draft, t.Flatten(first="start_dim", last="end_dim")),
    "expand": lambda draft: recipes.expand(draft, t.Expand(target="size")),
    "repeat": lambda draft: recipes.tile(draft, t.Tile()),
    **dict.fromkeys(("transpose", "t"), _transpose),
    **dict.fromkeys(RESHAPES, _view),
    **dict.fromkeys(("mm", "bmm", "addmm", "baddbmm"), _matrices),
    **dict.fromkeys(("slice", "select", "index_select"), _slice),
    **dict.fromkeys(("pad", "constant_pad_nd"), _pad),
    **dict.fromkeys(("batch_norm", "_native_batch_norm_legit_no_training"), _batch_norm),
    **dict.fromkeys(("layer_norm", "native_layer_norm", "rms_norm"), _layer_norm),
    **dict.fromkeys(("to", "_to_copy"), _cast),
    **dict.fromkeys(("split", "split_with_sizes", "chunk"), _split),
}


class TorchSampler(OpSampler):
    dtypes = _TYPES[:4]
    states_types = True
    # The engine keeps the strides of what a caller can see, which this copy hides.
    copy_attrs = MappingProxyType({"memory_format": "contiguous_format"})

    def constant(self, hole: Hole, array: np.ndarray) -> NodeData:
        number = number_data(array.item()) if hole.is_literal and not array.ndim else None
        return number or super().constant(hole, array)

    def recipe(self, draft: Draft, trait: t.Trait | None) -> None:
        schema, name = schema_of(draft.type), packet(draft.type)
        for argument in schema.arguments if schema else ():
            if argument.type.startswith("Scalar") and (hole := draft.hole(argument.name)):
                hole.is_literal = True  # a Python number, and no tensor
                draft.fill(hole, float(draft.number(argument.name)))
        if name in _RECIPES:
            _RECIPES[name](draft)
        elif isinstance(trait, t.Conv | t.Pool):
            shape = draft.first([int(name[-2]) + 2] if name[-2].isdigit() else IMAGES)
            count = len(shape) - 2
            recipes.window(draft, _WINDOW, count, is_short=True)
            for setting, usual in (("stride", 1), ("dilation", 1), ("padding", 0)):
                draft.set(setting, [usual] * count)
            draft.set("kernel_size", recipes.kernel(draft, shape[2:]))
            draft.set("output_padding", [0] * count)
            draft.set("transposed", False)
            if isinstance(trait, t.Conv):
                draft.set("groups", draft.vary("groups", [1, shape[1]]))
                recipes.filters(draft, trait, shape[1], shape[2:], "groups")
        else:
            super().recipe(draft, trait)

    def attribute(self, draft: Draft, name: str) -> None:
        schema, first = schema_of(draft.type), draft.hole(0)
        kind = schema.by_name[name].type if schema else ""
        if name in ("dim", "dims") and "[]" in kind and first:
            draft.set(name, draft.axes(len(first.shape or ())))
        elif name == "approximate":
            draft.choose(name, ["none", "tanh"])
        elif name == "rounding_mode":
            draft.set(name, draft.pick(name, ["floor", "trunc"]))
        elif kind.rstrip("?") in ("float", "Scalar"):
            self.real(draft, name)
        elif kind == "bool":
            draft.flag(name)
        else:
            super().attribute(draft, name)

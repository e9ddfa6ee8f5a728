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
        is_list = bool(draft.hole("index"))
        draft.set("index", recipes.indices(draft, size, (2,) * is_list, may_wrap=not is_list))


def _pad(draft: Draft) -> None:
    count = min(draft.count(), len(draft.first((1, 2, 3, 4, 4))))
    draft.set("pad", recipes.steps(draft, "pad", 2 * count, [1, 0, 2, -1]))
    draft.set("value", float(draft.number("value")), optional=True)
    draft.choose("mode", ["constant", "reflect", "replicate"])


def _batch_norm(draft: Draft) -> None:
    recipes.statistics(draft, draft.first((2, *IMAGES))[1], "running_var")
    draft.set("training", draft.vary("training", [False, True]))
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


def _masked(draft: Draft) -> None:
    shape = draft.first()
    draft.tensor("mask", draft.vary("mask", [shape, draft.broadcast("mask", shape)]), "bool")
    draft.tensor("value", ())


def _gather(draft: Draft) -> None:
    shape = draft.first(SOME_AXIS)
    size = shape[draft.axis("dim", len(shape))]
    draft.set("index", recipes.indices(draft, size, shape, may_wrap=False))
    draft.tensor("src", shape)


def _embedding(draft: Draft) -> None:
    rows, _ = draft.first((2,))
    draft.set("indices", recipes.indices(draft, rows, draft.fresh_shape((1, 2)), may_wrap=False))


def _channel_norm(draft: Draft) -> None:
    channels = draft.first(IMAGES)[1]
    draft.set("num_groups", draft.pick("groups", [n for n in (1, 2, 3) if channels % n == 0]))
    recipes.statistics(draft, channels, "running_var")
    draft.set("use_input_stats", True)


def _resized(draft: Draft) -> None:
    sizes = recipes.steps(draft, "sizes", 2, [2, 1, 3, 4, 8])
    draft.first((4,))
    draft.set("output_size", sizes)
    draft.settled |= {"scale_factors", "scales_h", "scales_w"}


def _attention(draft: Draft) -> None:
    *batch, rows, width = draft.first((3, 4))
    keys = draft.tensor(1, (*batch, draft.size("keys"), width))
    draft.tensor(2, keys)
    draft.tensor(3, (rows, keys[-2]), draft.vary("mask type", ["", "bool"]))
    draft.settled.add("dropout_p")


def _narrow(draft: Draft) -> None:
    shape = draft.first(SOME_AXIS)
    size = shape[draft.axis("dim", len(shape))]
    start = draft.set("start", draft.pick("start", range(size))) or 0
    for name in ("length", "k"):
        draft.set(name, draft.pick("length", range(1, size - start + 1)))
    draft.settled.add("sorted")  # or the order is the kernel's to choose


_RECIPES: dict[str, Callable[[Draft], object]] = {
    "unsqueeze": _unsqueeze,
    "linear": _linear,
    "masked_fill": _masked,
    "where": recipes.where,
    **{f"logical_{name}": recipes.logical for name in ("not", "and", "or", "xor")},
    "embedding": _embedding,
    "scaled_dot_product_attention": _attention,
    "stack": lambda draft: recipes.stack(draft, "dim"),
    **dict.fromkeys(("gather", "scatter", "scatter_add"), _gather),
    **dict.fromkeys(("group_norm", "instance_norm"), _channel_norm),
    **dict.fromkeys(("narrow", "topk"), _narrow),
    **dict.fromkeys(("upsample_nearest2d", "upsample_bilinear2d", "adaptive_avg_pool2d"), _resized),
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
    dtypes = _TYPES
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
        elif name == "shifts":
            draft.set(name, [draft.pick(name, [1, -1, 2])] * len(draft.axes(len(draft.first()))))
        elif name == "diagonal":
            draft.choose(name, [0, 1, -1])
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

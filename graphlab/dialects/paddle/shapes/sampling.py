"""Valid operands and attributes for Paddle's ops, by the names that both formats share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from math import prod
from types import MappingProxyType
from typing import Any, TypeVar

import numpy as np

from graphlab.dialects.paddle.effects import DISCARDABLE_ATTRS, bare
from graphlab.dialects.paddle.files.schema import DTYPE_CODES
from graphlab.dialects.paddle.spelling import LEGACY_KEYWORDS, LEGACY_KINDS
from graphlab.dialects.paddle.table import OpTable
from graphlab.ir.graph import slot_of
from graphlab.ops import traits as t
from graphlab.ops.sampling import recipes
from graphlab.ops.sampling.choices import Unfit
from graphlab.ops.sampling.contexts import Script
from graphlab.ops.sampling.draft import Dims, Draft
from graphlab.ops.sampling.recipes import SOME_AXIS
from graphlab.ops.sampling.sampler import OpSampler

T = TypeVar("T")
_WINDOW = t.Window(pads="paddings", ceil_mode="ceil_mode")
_NORM_MODES = ("is_test", "use_global_stats", "trainable_statistics")
# Switches of kernels and of training, which say nothing of what an op computes at inference.
_SWITCHES = (
    "use_",
    "fuse",
    "force_",
    "scale_",
    "mkldnn",
    "padding_weights",
    "trainable",
    "fix_seed",
)


def _name(draft: Draft, name: str) -> str:
    """What the op's own format calls an attribute or an input."""
    return LEGACY_KEYWORDS.get(draft.type, {}).get(name, name)


def _set(draft: Draft, **settings: Any) -> None:
    for name, value in settings.items():
        draft.set(_name(draft, name), value)


def _image(draft: Draft, rank: int) -> tuple[int, Dims]:
    """The channels and the spatial sizes of the operand, in either layout."""
    layouts = ["NCDHW", "NDHWC"] if rank == 5 and "norm" not in draft.type else ["NCHW", "NHWC"]
    if draft.theme.channels_last is None:
        draft.theme.channels_last = draft.pick("channels last", [False, False, True])
    layouts = layouts[::-1] if draft.theme.channels_last else layouts
    layout, shape = draft.choose(_name(draft, "data_format"), layouts), draft.first((rank,))
    return (shape[-1], shape[1:-1]) if layout.endswith("C") else (shape[1], shape[2:])


def _window(draft: Draft, count: int) -> None:
    draft.choose("padding_algorithm", ["EXPLICIT", "EXPLICIT", "SAME", "VALID"])
    recipes.window(draft, _WINDOW, count, is_short=draft.vary("short pads", [True, False]))
    for name, neutral in (("strides", 1), ("paddings", 0)):  # PIR's pools have no defaults
        if draft.signature.attrs.get(name) is None:
            draft.set(name, [neutral] * count)


def _conv(draft: Draft, trait: t.Conv) -> None:
    channels, spatial = _image(draft, 5 if "3d" in draft.type else 4)
    _window(draft, len(spatial))
    # A dilated window that is longer than its axis crashes some kernels.
    dilations = draft.stated("dilations") or [1] * len(spatial)
    spatial = tuple((size - 1) // step + 1 for size, step in zip(spatial, dilations))
    if "depthwise" in draft.type:
        draft.set("groups", channels)
    recipes.filters(draft, trait, channels, spatial, "groups")


def _pool(draft: Draft) -> None:
    _, spatial = _image(draft, 5 if "3d" in draft.type else 4)
    if draft.flag("adaptive"):  # it has no window to move
        _set(draft, strides=[1] * len(spatial), paddings=[0] * len(spatial), ceil_mode=False)
    _window(draft, len(spatial))
    _set(draft, kernel_size=recipes.kernel(draft, spatial), ksize=recipes.kernel(draft, spatial))
    draft.set("pooling_type", draft.pick("pooling", ["max", "avg"]))


def _batch_norm(draft: Draft) -> None:
    if draft.signature.by_slot and bool(draft.hole("Scale")) != bool(draft.hole("Bias")):
        raise Unfit  # Paddle crashes
    operand = draft.hole(0)
    rank = len(operand.shape) if operand and operand.shape else draft.pick("rank", (2, 3, 4, 4))
    recipes.statistics(draft, _image(draft, max(rank, 2))[0], _name(draft, "variance"))
    draft.choose("is_test", [True, True, False])
    _set(draft, use_global_stats=False, trainable_statistics=False, momentum=0.9)


def _channel_norm(draft: Draft) -> None:
    channels, _ = _image(draft, 4)
    draft.set("groups", draft.pick("groups", [n for n in (1, 2, 3) if channels % n == 0]))
    recipes.statistics(draft, channels, "")


def _layer_norm(draft: Draft) -> None:
    shape = draft.first((2, 2, 3, 3, 4))
    start = draft.set("begin_norm_axis", draft.pick("start", range(len(shape) - 1, 0, -1)))
    recipes.statistics(draft, prod(shape[start:]), "")
    draft.choose("epsilon", [1e-5, 1e-3])


def _dense(draft: Draft) -> None:
    shape = draft.first((2, 2, 3, 4))
    leading = draft.vary("leading", range(len(shape) - 1, 0, -1))
    _set(draft, in_num_col_dims=leading, x_num_col_dims=leading)
    columns = draft.tensor(1, (prod(shape[leading:]), draft.size("columns")))[-1]
    draft.tensor(2, (columns,))
    draft.choose("activation_type", ["", "relu"])


def _slice(draft: Draft) -> None:
    shape, stated = draft.first(SOME_AXIS), draft.stated("axes") or draft.stated("starts")
    axes = [axis % len(shape) for axis in draft.axes(len(shape), stated and len(stated))]
    axes = draft.set("axes", axes)
    steps = draft.set("strides", recipes.steps(draft, "steps", len(axes), [1, 2, -1]))
    backwards = [step < 0 for step in steps or [1] * len(axes)]
    starts, ends = (
        [max(min(n, 2**31 - 1), -(2**31)) for n in side]
        for side in recipes.bounds(draft, [shape[axis] for axis in axes], backwards)
    )
    dropped = [axis for axis, start, end in zip(axes, starts, ends) if end - start == 1]
    _set(draft, starts=starts, ends=ends, infer_flags=[1] * len(axes))
    _set(draft, decrease_axis=draft.vary("decrease", [[], dropped]))


def _pad(draft: Draft) -> None:
    if "3d" in draft.type:
        _image(draft, 5)
        draft.choose("mode", ["constant", "reflect", "replicate"])
        sides = recipes.paddings(draft, range(2, 5), [0, 0, 1, 2])
    else:
        sides = recipes.paddings(draft, range(len(draft.first((1, 2, 3, 4, 4, 4, 5)))), [0, 1, 2])
    _set(draft, paddings=[n for pair in zip(*sides) for n in pair])
    _set(draft, pad_value=draft.vary("fill", [0.0, float(draft.number("value"))]))


def _gather(draft: Draft) -> None:
    shape = draft.first(SOME_AXIS)
    size = shape[draft.axis("dim" if draft.has("dim") else "axis", len(shape))]
    sizes = draft.pick("indices", [(1,), (2,), (size,)])
    draft.fill(draft.hole(1), recipes.indices(draft, size, sizes, may_wrap=False))


def _split(draft: Draft) -> None:
    sections = recipes.sections(draft)
    if draft.has("sections") and not draft.stated("num"):
        draft.set("sections", sections)
    else:
        draft.set("num", len(sections))


def _clip(draft: Draft) -> None:
    draft.first()
    step = len(draft.theme.shapes)
    low, high = sorted(float(draft.number(f"{name} {step}")) for name in ("min", "max"))
    _set(draft, min=low, max=high)


def _dropout(draft: Draft) -> None:
    draft.first()
    draft.choose("is_test", [True, False])
    draft.choose(_name(draft, "mode"), ["downgrade_in_infer", "upscale_in_train"])
    _set(draft, p=draft.pick("p", [0.5, 0.25, 0.0]))


def _full(draft: Draft) -> None:
    dtype = draft.theme.dtype
    _set(draft, shape=list(draft.fresh_shape()), value=float(draft.number("value")))
    _set(draft, dtype=DTYPE_CODES[dtype] if draft.signature.by_slot else dtype, place=[1, 0, ""])


def _top_k(draft: Draft) -> None:
    shape = draft.first(SOME_AXIS)
    size = shape[draft.axis("axis", len(shape))]
    _set(draft, k=draft.pick("k", range(1, size + 1)), sorted=True)


def _along_axes(draft: Draft) -> None:
    axes = draft.axes(len(draft.first(SOME_AXIS)))
    _set(draft, axis=axes, shifts=recipes.steps(draft, "shifts", len(axes), [1, -1, 2]))


def _prelu(draft: Draft) -> None:
    channels, _ = _image(draft, 4)
    draft.tensor(1, (1,) if draft.choose("mode", ["all", "channel"]) == "all" else (channels,))


def _batched_product(draft: Draft) -> None:
    batch, _, depth = draft.first((3,))
    draft.tensor(1, (batch, depth, draft.size("columns")))


def _interpolation(draft: Draft) -> None:
    _image(draft, 4)
    height, width = recipes.steps(draft, "sizes", 2, [4, 2, 1, 3, 8])
    _set(draft, out_h=height, out_w=width, interp_method=bare(draft.type).partition("_")[0])
    draft.settled.add("scale")


def _embedding(draft: Draft) -> None:
    rows, _ = draft.first((2,), 1)
    draft.fill(draft.hole(0), recipes.indices(draft, rows, (2, 3), may_wrap=False))


def _told_sizes(draft: Draft) -> None:
    """Legacy ops may take their target from a tensor, or from a list with one for each size."""
    target = draft.stated("shape")
    draft.fill(draft.hole("Shape"), np.array(target, np.int32))
    listed = [hole for port, hole in draft.inputs.items() if slot_of(port) == "ShapeTensor"]
    if listed and len(listed) != len(target):
        raise Unfit
    for hole, size in zip(listed, target):
        draft.fill(hole, np.array([size], np.int32))


def _resnet_block(s: Script) -> str:
    """Legacy convolutions and batch norms with the channel counts that fused kernels ask for."""

    def branch(side: str) -> str:
        def setting(name: str, options: list[T]) -> T:
            return s.vary(f"{name} {side}", [s.vary(name, options)] * 8 + options)

        layout, groups = setting("layout", ['"NHWC"'] * 3 + ['"NCHW"']), setting("groups", [1, 2])
        height, kernel = setting("height", [32, 32, 1]), setting("kernel", [1, 1, 1, 3])
        x = s.input(side, "float32", [1, height, 32, 16 if groups == 2 else 8])
        w = s.value(f"const float32[32, 8, {kernel}, {kernel}] random")
        window = [
            f"strides={setting('strides', [[1, 1], [2, 2], [1, 2]])}",
            f"paddings={setting('paddings', [[0, 0], [1, 1], [0, 1]])}",
            f"dilations={setting('dilations', [[1, 1], [2, 2]])}",
        ]
        conv = f'conv2d({x}, {w}, groups={groups}, {", ".join(window)}, data_format="NHWC")'
        scale, bias = (s.value("const float32[32] random") for _ in range(2))
        mean, variance = (s.value("param float32[32] random(0.5, 2)") for _ in range(2))
        modes = [f"{name}={setting(name, [False, True])}" for name in _NORM_MODES]
        modes += [f"{name}={setting(name, [1e-3, 0.5])}" for name in ("epsilon", "momentum")]
        s.lines.append(
            f"(Y=norm_{side}, MeanOut={mean}, VarianceOut={variance}) = batch_norm({conv}, {scale},"
            f" {bias}, {mean}, {variance}, data_layout={layout}, {', '.join(modes)})"
        )
        return f"norm_{side}"

    if s.pick("shortcut", [False, True]):
        return f"relu(elementwise_add({branch('x')}, {branch('z')}))"
    return f"relu({branch('x')})"


_RECIPES: dict[str, Callable[[Draft], object]] = {
    "batch_norm": _batch_norm,
    "layer_norm": _layer_norm,
    "clip": _clip,
    "dropout": _dropout,
    "full": _full,
    "topk": _top_k,
    "prelu": _prelu,
    "bmm": _batched_product,
    "embedding": _embedding,
    **{f"{way}_interp{v}": _interpolation for way in ("nearest", "bilinear") for v in ("", "_v2")},
    "where": recipes.where,
    **{f"logical_{name}": recipes.logical for name in ("not", "and", "or", "xor")},
    **dict.fromkeys(("pool2d", "pool3d"), _pool),
    **dict.fromkeys(("group_norm", "instance_norm"), _channel_norm),
    **dict.fromkeys(("fc", "matmul_with_flatten"), _dense),
    **dict.fromkeys(("slice", "strided_slice"), _slice),
    **dict.fromkeys(("pad", "pad3d"), _pad),
    **dict.fromkeys(("gather", "index_select"), _gather),
    **dict.fromkeys(("split", "split_with_num"), _split),
    **dict.fromkeys(("stack", "add_n"), recipes.stack),
    **dict.fromkeys(("flip", "roll"), _along_axes),
}


class PaddleSampler(OpSampler):
    has_empty_tensors = False  # some kernels crash on them, and a restart takes seconds
    programs, runs = 160, 1  # a run takes several times as long as in onnxruntime
    packing_ops = frozenset({"builtin.combine", "builtin.split"})
    contexts = MappingProxyType({"resnet_unit batch_norm": _resnet_block})

    def __init__(self, table: OpTable) -> None:
        self.table = table

    def recipe(self, draft: Draft, trait: t.Trait | None) -> None:
        is_legacy = draft.signature.by_slot
        kind = LEGACY_KINDS.get(draft.type, draft.type) if is_legacy else bare(draft.type)
        if kind in _RECIPES:
            _RECIPES[kind](draft)
        elif isinstance(trait, t.Conv):
            _conv(draft, trait)
        elif isinstance(trait, t.Cast):
            spelled = trait if is_legacy else replace(trait, codes={})
            recipes.cast(draft, spelled, [*self.dtypes, "bool"])
            draft.set("in_dtype", DTYPE_CODES[draft.listed()[0].dtype])
        elif is_legacy and draft.type.startswith("elementwise_"):
            self._aligned(draft)
        else:
            if isinstance(trait, t.Elementwise):
                draft.settled.add("axis")
            super().recipe(draft, trait)
            if is_legacy and isinstance(trait, t.Reshape):
                _told_sizes(draft)

    def _aligned(self, draft: Draft) -> None:
        """With an `axis`, the second operand lines up there and not at the end."""
        main, other = draft.hole(0), draft.hole(1)
        axis = draft.choose("axis", [-1, -1, 1, 0] if other and not other.is_literal else [-1])
        if axis != -1 and main and other and other.shape is None:
            shape = draft.first(range(axis + 1, 6))
            draft.tensor(1, shape[axis : axis + draft.vary("span", [1, 2])])
        if axis == -1:
            recipes.broadcasting(draft, list(draft.inputs.values()))

    def attribute(self, draft: Draft, name: str) -> None:
        entry = self.table[draft.type]
        form, _ = (entry.attrs | entry.operands).get(name, ("", None))
        if name in DISCARDABLE_ATTRS or name.lower().startswith(_SWITCHES) or not form:
            return
        if form in ("FLOAT", "FLOAT64", "SCALAR", "float", "0.a_f32", "0.a_f64"):
            self.real(draft, name)
        elif form in ("BOOLEAN", "0.a_bool"):
            draft.flag(name)
        else:
            super().attribute(draft, name)

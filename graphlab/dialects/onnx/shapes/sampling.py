"""Valid operands and attributes for the ONNX ops whose traits do not tell enough."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from typing import cast

import numpy as np
from onnx import AttributeProto, defs

from graphlab.dialects.onnx.dtypes import SCHEMA_DTYPES
from graphlab.dialects.onnx.schemas import (
    DEFAULT_OPSET,
    attribute_kinds,
    first_versions,
    schema_at,
    split_type,
)
from graphlab.dialects.onnx.shapes.contexts import CONTEXTS
from graphlab.ops import traits as t
from graphlab.ops.sampling import recipes
from graphlab.ops.sampling.choices import Unfit
from graphlab.ops.sampling.draft import Draft
from graphlab.ops.sampling.recipes import IMAGES, SOME_AXIS
from graphlab.ops.sampling.sampler import OpSampler

_OPSETS = (DEFAULT_OPSET, 13, 17, 18, 23)
# Other kernels may abort on an empty tensor, so the runtime would fork for each run.
_TAKE_EMPTY = t.Elementwise, t.View, t.Permute, t.Expand, t.Concat
_OLD_OPSETS = (11, 9)
_WHOLE_NUMBERS = {"k": [1, 2], "p": [2, 1], "size": [1, 3], "stash_type": [1], "block_size": [0]}


def _slice(draft: Draft) -> None:
    shape = draft.first(SOME_AXIS)
    stated = next(filter(None, map(draft.stated, ("axes", "starts", "ends", "steps"))), None)
    axes = draft.axes(len(shape), stated and len(stated))
    axes = draft.set("axes", axes) or list(range(len(axes)))
    steps = draft.set("steps", recipes.steps(draft, "steps", len(axes), [1, 2, -1, -1, -2, 3]))
    backwards = [step < 0 for step in steps or [1] * len(axes)]
    starts, ends = recipes.bounds(draft, [shape[axis] for axis in axes], backwards)
    draft.set("starts", starts)
    draft.set("ends", ends)


def _pad(draft: Draft) -> None:
    stated = None if draft.has("axes") else draft.stated("pads")
    rank = len(draft.first([len(stated) // 2] if stated else (1, 2, 3, 3, 4, 4, 4, 5)))
    axes = draft.set("axes", draft.axes(rank)) if draft.has("axes") else range(rank)
    options = draft.vary("crops", [[0, 1, 1, 2], [0, 1, -1]])
    before, after = recipes.paddings(draft, [axis % rank for axis in axes], options)
    draft.set("pads", [*before, *after])
    draft.choose("mode", ["constant", "reflect", "edge"])
    draft.set("constant_value", draft.vary("fill", [0.0, draft.number("value")]))


def _gather(draft: Draft) -> None:
    shape = draft.first(SOME_AXIS)
    size = shape[draft.axis("axis", len(shape))]
    sizes = draft.pick("indices", [(), (1,), (2,), (size,), (size,), (2, 2), (1, size)])
    draft.set("indices", recipes.indices(draft, size, sizes))


def _elements(draft: Draft) -> None:
    shape = draft.first(SOME_AXIS)
    axis = draft.axis("axis", len(shape))
    sizes = draft.vary("indices", [shape, (*shape[:axis], 1, *shape[axis + 1 :])])
    draft.set("indices", recipes.indices(draft, shape[axis], sizes))
    draft.tensor("updates", sizes)


def _by_coordinates(draft: Draft) -> None:
    shape = draft.first(SOME_AXIS)
    depth, count = draft.pick("depth", range(len(shape))) + 1, draft.pick("rows", [1, 2])
    draft.set("indices", recipes.indices(draft, min(shape[:depth]), (count, depth)))
    draft.tensor("updates", (count, *shape[depth:]))
    draft.settled.add("batch_dims")


def _split(draft: Draft) -> None:
    sections = recipes.sections(draft)
    if not draft.hole("split"):
        draft.set("num_outputs", len(sections))
    draft.set("split", sections, optional=True)
    draft.settled.add("num_outputs")


def _flatten(draft: Draft) -> None:
    rank = len(draft.first(SOME_AXIS))
    draft.choose("axis", [1, *range(-rank, rank + 1)])


def _shape(draft: Draft) -> None:
    draft.first()
    for name in ("start", "end"):
        draft.set(name, draft.pick(name, [1, 0, 2, -1]), optional=True)


def _batch_norm(draft: Draft) -> None:
    recipes.statistics(draft, draft.first((2, *IMAGES))[1], 4)
    draft.needs_results = 3 * draft.flag("training_mode")
    draft.settled.add("momentum")


def _channel_norm(draft: Draft) -> None:
    channels = draft.first(IMAGES)[1]
    draft.set("num_groups", draft.pick("groups", [n for n in (1, 2, 3) if channels % n == 0]))
    recipes.statistics(draft, channels, "")


def _layer_norm(draft: Draft) -> None:
    shape = draft.first(SOME_AXIS)
    span = shape[draft.axis("axis", len(shape)) :]
    for position in (1, 2):
        draft.tensor(position, span)


def _clip(draft: Draft) -> None:
    draft.first()
    limits = [draft.number(f"{name} {len(draft.theme.shapes)}") for name in ("min", "max")]
    for name, limit in zip(("min", "max"), draft.vary("crossed", [sorted(limits)] * 3 + [limits])):
        draft.set(name, float(limit))


def _dropout(draft: Draft) -> None:
    draft.first()
    draft.set("ratio", np.asarray(draft.pick("ratio", [0.5, 0.0]), np.float32))
    draft.set("training_mode", np.asarray(draft.pick("trains", [False, True])))


def _top_k(draft: Draft) -> None:
    shape = draft.first(SOME_AXIS)
    count = draft.pick("k", range(1, shape[draft.axis("axis", len(shape))] + 1))
    draft.set("K", [count])
    draft.set("k", count)
    draft.settled.add("sorted")  # or the order is the runtime's to choose


def _triangle(draft: Draft) -> None:
    draft.first((2, 3))
    draft.set("k", draft.pick("k", [0, 1, -1]))


def _resize(draft: Draft) -> None:
    shape = draft.first((4,))
    halves = recipes.steps(draft, "scale", 2, [4, 2, 1, 3, 6])
    scales = np.array([1, 1, *(n / 2 for n in halves)], np.float32)
    draft.set("roi", np.zeros(0, np.float32))
    draft.set("sizes", [max(int(size * scale), 1) for size, scale in zip(shape, scales)])
    draft.set("scales", scales[:0] if draft.hole("sizes") else scales)
    draft.choose("mode", ["nearest", "linear", "cubic"])
    draft.choose("coordinate_transformation_mode", ["half_pixel", "asymmetric", "align_corners"])
    draft.settled |= {"keep_aspect_ratio_policy", "antialias", "exclude_outside", "cubic_coeff_a"}


def _range(draft: Draft) -> None:
    for name, options in (("start", [0, 1, -2]), ("limit", [3, 1, -4]), ("delta", [1, 2, -1])):
        number = float(draft.pick(name, options))
        draft.set(name, draft.vary(f"listed {name}", [number, [number]]))


def _filled(draft: Draft) -> None:
    draft.set("input", list(draft.fresh_shape()))
    draft.settled.add("value")
    fill = np.array([draft.number("value")]).astype(draft.theme.dtype)
    if draft.stated("value") is None and draft.pick("has value", [False, True]):
        draft.set("value", 0)
        draft.attrs["value"].value = fill


def _blocks(draft: Draft) -> None:
    size, operand = draft.set("blocksize", draft.vary("blocksize", [2, 1, 3])), draft.hole(0)
    factors = (1, size * size, 1, 1) if draft.type == "DepthToSpace" else (1, 1, size, size)
    if operand:
        shape = tuple(a * b for a, b in zip(draft.fresh_shape((4,)), factors))
        draft.make(operand, shape, is_weight=False)


def _einsum(draft: Draft) -> None:
    unary = ["ij->ji", "ij->i", "ii->i", "ijk->kij", "ij->ij"]
    binary = ["ij,jk->ik", "ij,kj->ik", "ij,jk->ki", "bij,bjk->bik", "ij,ij->ij", "i,j->ij"]
    equation = draft.set("equation", draft.pick("equation", binary if draft.hole(1) else unary))
    terms = equation.partition("->")[0].replace("...", "_").replace(" ", "").split(",")
    sizes: dict[str, int] = {}
    for term, hole in zip(terms, draft.listed()):
        sizes |= zip(term, hole.shape or ())
    for term, hole in zip(terms, draft.listed()):
        shape = tuple(sizes.setdefault(letter, draft.size(letter)) for letter in term)
        draft.make(hole, shape, is_weight=False)


def _quantizer(draft: Draft) -> None:
    narrow = draft.pick("narrow", ["uint8", "int8"])
    draft.first(dtype=narrow if draft.type == "DequantizeLinear" else "")
    first = draft.hole(0)
    narrow = first.dtype if first and "int" in first.dtype else narrow
    step = len(draft.theme.shapes)
    draft.fill(draft.hole(1), np.asarray(draft.vary(f"scale {step}", [0.5, 0.1, 2]), np.float32))
    draft.fill(draft.hole(2), np.asarray(draft.vary(f"zero {step}", [0, 3, 100]), narrow))
    draft.settled |= set(draft.signature.attrs)


def _one_hot(draft: Draft) -> None:
    draft.set("indices", recipes.indices(draft, 3, draft.fresh_shape((1, 2))))
    draft.set("depth", draft.pick("depth", [3, 4]))
    draft.set("values", draft.vary("values", [[0.0, 1.0], [-1.0, 2.0]]))


def _cast_like(draft: Draft) -> None:
    draft.first()
    draft.tensor(1, draft.vary("like", [(), (2,)]), draft.pick("to", OnnxSampler.dtypes))


def _sequence_item(draft: Draft) -> None:
    sequence = draft.hole(0)
    count = len(sequence.items) if sequence else 0
    for index, item in enumerate(sequence.items if sequence else ()):
        draft.make(item, (draft.size(str(index)),), is_weight=False)
    draft.set("position", draft.pick("position", [*range(count), *range(-count, 0)]))


def _attention(draft: Draft) -> None:
    batch, rows, keys, width = (draft.size(name) for name in ("batch", "rows", "keys", "width"))
    shared, is_packed = draft.pick("key heads", [1, 2]), draft.pick("packed", [False, True])
    heads, query = shared * draft.pick("group", [1, 2, 3]), draft.hole(0)
    if query and query.shape is not None:
        (batch, heads, rows, width), is_packed = draft.first((4,)), False
    value_width, past = draft.vary("value width", [width, 2]), draft.size("past")
    operands = (heads, rows, width), (shared, keys, width), (shared, keys, value_width)
    for port, (count, length, size) in enumerate(operands):
        sizes = (length, count * size) if is_packed else (count, length, size)
        draft.tensor(port, (batch, *sizes))
    for port, size in ((4, width), (5, value_width)):
        draft.tensor(port, (batch, shared, past, size))
    lead = draft.vary("mask", [(), (batch, 1), (1,), (batch, heads)])
    total = keys + past * bool(draft.hole(4))
    draft.tensor(3, (*lead, rows, total), draft.vary("mask type", ["", "bool"]))
    if is_packed:
        draft.set("q_num_heads", heads)
        draft.set("kv_num_heads", shared)
    draft.settled |= {"q_num_heads", "kv_num_heads", "qk_matmul_output_mode", "softmax_precision"}


def _recurrent(draft: Draft) -> None:
    steps, batch, width = draft.first((3,))
    hidden = draft.set("hidden_size", draft.size("hidden"))
    ways = 1 + (draft.choose("direction", ["forward", "reverse", "bidirectional"])[0] == "b")
    gates = {"RNN": 1, "GRU": 3, "LSTM": 4}[draft.type] * hidden
    for name, sizes in (("W", [gates, width]), ("R", [gates, hidden]), ("B", [2 * gates])):
        draft.tensor(name, (ways, *sizes))
    for name in ("initial_h", "initial_c"):
        draft.tensor(name, (ways, batch, hidden))
    draft.tensor("P", (ways, 3 * hidden))
    draft.set("sequence_lens", np.full(batch, draft.vary("length", [steps, 1]), np.int32))
    draft.settled |= {"layout", "clip"}


def _compress(draft: Draft) -> None:
    shape = draft.first(SOME_AXIS)
    draft.set("condition", recipes.indices(draft, 2, (shape[draft.axis("axis", len(shape))],)) != 1)


def _loss(draft: Draft) -> None:
    batch, classes, *rest = draft.first((2, 2, 3))
    draft.fill(draft.hole(1), recipes.indices(draft, classes, (batch, *rest), may_wrap=False))
    draft.tensor(2, (classes,))


_RECIPES: dict[str, Callable[[Draft], object]] = {
    "Attention": _attention,
    "Slice": _slice,
    "Pad": _pad,
    "Gather": _gather,
    "Split": _split,
    "Flatten": _flatten,
    "Shape": _shape,
    "BatchNormalization": _batch_norm,
    "Clip": _clip,
    "Dropout": _dropout,
    "TopK": _top_k,
    "Trilu": _triangle,
    "Resize": _resize,
    "Range": _range,
    "ConstantOfShape": _filled,
    "Einsum": _einsum,
    "OneHot": _one_hot,
    "CastLike": _cast_like,
    "SequenceAt": _sequence_item,
    "Compress": _compress,
    "GridSample": lambda draft: draft.tensor(1, (draft.first((4,))[0], 2, 3, 2)),
    **dict.fromkeys(("RNN", "GRU", "LSTM"), _recurrent),
    **dict.fromkeys(("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"), _loss),
    "LRN": lambda draft: draft.first((4,)),
    **dict.fromkeys(("And", "Or", "Xor", "Not"), recipes.logical),
    **dict.fromkeys(("GatherElements", "ScatterElements"), _elements),
    **dict.fromkeys(("GatherND", "ScatterND"), _by_coordinates),
    **dict.fromkeys(("InstanceNormalization", "GroupNormalization"), _channel_norm),
    **dict.fromkeys(("LayerNormalization", "RMSNormalization"), _layer_norm),
    **dict.fromkeys(("Softmax", "LogSoftmax", "Hardmax"), recipes.along_axis),
    **dict.fromkeys(("DepthToSpace", "SpaceToDepth"), _blocks),
    **dict.fromkeys(("QuantizeLinear", "DequantizeLinear"), _quantizer),
}


@cache
def _newest(op_type: str) -> defs.OpSchema | None:
    return schema_at(op_type, max(*_OPSETS, first_versions().get(op_type, 1)))


@cache
def _data_types(op_type: str) -> set[str | None]:
    """The element types that the op's first input can have."""
    found = _newest(op_type)
    if found is None or not found.inputs:
        return set()
    allowed = {rule.type_param_str: rule.allowed_type_strs for rule in found.type_constraints}
    return {SCHEMA_DTYPES.get(name) for name in allowed.get(found.inputs[0].type_str, ())} - {None}


class OnnxSampler(OpSampler):
    dtypes = ("float32", "int64", "int32", "float64", "float16", "bool", "uint8", "int8")
    packing_ops = frozenset({"SequenceConstruct"})
    has_unknown_ranks = True
    contexts = CONTEXTS

    def headers(self, words: Collection[str]) -> Sequence[Mapping[str, object]]:
        newest = max((first_versions().get(word, 1) for word in words), default=1)
        # A rule that asks for the opset claims to be right in old ones too.
        versions = (*_OPSETS, *_OLD_OPSETS) if "opset" in words else _OPSETS
        return _imports([n for n in versions if n >= newest] or [newest], words)

    def fallback_headers(self, words: Collection[str]) -> Sequence[Mapping[str, object]]:
        return _imports(_OLD_OPSETS, words)

    def describe(self, *headers: Mapping[str, object]) -> str:
        versions = sorted(cast("Mapping[str, int]", header["opsets"])[""] for header in headers)
        return f"opset {', '.join(map(str, versions))}"

    def sample(self, draft: Draft, trait: t.Trait | None) -> None:
        super().sample(draft, trait)
        shapes = [hole.shape or () for hole in draft.inputs.values() if hole.value is None]
        if not isinstance(trait, _TAKE_EMPTY) and any(0 in shape for shape in shapes):
            raise Unfit
        first, allowed = draft.hole(0), _data_types(draft.type)
        if first and first.dtype and allowed and first.dtype not in allowed:
            raise Unfit  # the runtime would say so too, but later

    def recipe(self, draft: Draft, trait: t.Trait | None) -> None:
        if draft.type in _RECIPES:
            _RECIPES[draft.type](draft)
            return
        if isinstance(trait, t.Window):
            draft.choose("auto_pad", [*["NOTSET"] * 4, "VALID", "SAME_UPPER", "SAME_LOWER"])
        match trait:
            case t.Permute():
                recipes.permute(draft, trait, optional=True)
            case t.Expand():
                recipes.expand(draft, trait, is_two_way=True)
            case t.Conv():
                recipes.image(draft, IMAGES, "kernel_shape")
                recipes.conv(draft, trait, "group")
                weights = draft.hole(trait.kernel)
                kernel = weights and list((weights.shape or ())[2:])
                draft.set("kernel_shape", kernel, optional=True)
            case _:
                super().recipe(draft, trait)

    def attribute(self, draft: Draft, name: str) -> None:
        found = _newest(draft.type)
        attribute = found.attributes.get(name) if found else None
        kind, default = attribute_kinds(found).get(name), draft.signature.attrs[name]
        if attribute is None or name == "seed":
            return
        if name in _WHOLE_NUMBERS:
            draft.choose(name, _WHOLE_NUMBERS[name])
        elif kind == AttributeProto.FLOAT:
            self.real(draft, name)
        elif kind == AttributeProto.INT and name != "axis" and default in (0, 1):
            draft.flag(name)
        elif kind == AttributeProto.STRING:
            # A schema lists the values of a string only in its prose.
            quoted = re.findall(r"""["'`](\w+)["'`]""", attribute.description)
            draft.choose(name, list(dict.fromkeys(filter(None, [default, *quoted]))) or [None])
        else:
            super().attribute(draft, name)


def _imports(versions: Sequence[int], words: Collection[str]) -> list[Mapping[str, object]]:
    domains = {split_type(word)[0]: 1 for word in words if re.fullmatch(r"[\w.]+::\w+", word)}
    return [{"opsets": domains | {"": version}} for version in versions]

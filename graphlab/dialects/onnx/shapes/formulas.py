"""The shapes of the ONNX ops that no trait gives."""

from __future__ import annotations

import numpy as np

from graphlab.ir.graph import index_of
from graphlab.ir.weights import dtype_name
from graphlab.ops import formulas
from graphlab.ops.facts import FOLLOWED, Fact, Site, Sizes, fixed, objects
from graphlab.ops.formulas import Bounds, axis_of, broadcast
from graphlab.ops.items import Item
from graphlab.ops.sizes import Extent, product, quotient


def shape_of(site: Site) -> Fact:
    sizes = formulas.shape_of(site.symbols, site[0]).array()
    sizes = sizes[site.attr("start", 0) : site.attr("end")]
    return Fact("int64", sizes.shape, sizes)


def flatten(site: Site) -> Fact:
    x, axis = site[0], site.attr("axis")
    return formulas.view(x, (product(x.dims[:axis]), product(x.dims[axis:])))


def slice_bounds(site: Site) -> dict[int, Bounds]:
    """The start, end and step of a Slice, by axis."""
    starts, ends = site.attr("starts"), site.attr("ends")
    axes, steps = site.attr("axes") or range(len(starts)), site.attr("steps") or [1] * len(starts)
    rows = zip(axes, starts, ends, steps, strict=True)
    return {axis_of(axis, len(site[0].dims)): (start, end, step) for axis, start, end, step in rows}


def split(site: Site) -> list[Fact] | None:
    x, axis, lengths = site[0], site.attr("axis"), site.attr("split")
    if not lengths:
        ports = site.block.outputs(site.op.node)
        number = site.attr("num_outputs") or max(map(index_of, ports)) + 1
        if "arity" in site.block.nodes[site.op.node].get("meta", ()) or number > 1 << 16:
            return None
        if (length := quotient(x.dims[axis], number)) is None:
            return None
        lengths = [length] * number
    return formulas.split(x, axis, lengths)


def constant_of_shape(site: Site) -> Fact:
    fill = np.asarray(site.attr("value", np.float32(0)))
    return formulas.filled(dtype_name(fill.dtype), site[0].listed(), fill.item())


def count_up(site: Site) -> Fact:
    dtype = site[0].dtype
    if dtype in FOLLOWED:
        (start,), (limit,), (delta,) = (bound.listed() for bound in site.inputs())
        return formulas.count_up(site.symbols, dtype, start, limit, delta)
    if any(bound.weight is None for bound in site.inputs()):
        return Fact(dtype, (None,))
    first, last, step = (float(np.asarray(bound.weight).item()) for bound in site.inputs())
    count = (last - first) / step
    # Runtimes round the count in different precisions, so only a clear case is sure.
    is_whole = all(n.is_integer() and abs(n) < 1 << 22 for n in (first, last, step))
    is_clear = is_whole or abs(count - round(count)) > 1e-5 * max(1, abs(count))
    return Fact(dtype, (max(0, int(np.ceil(count))) if is_clear else None,))


def pad(site: Site) -> Fact:
    pads, axes = site.attr("pads"), fixed(site.attr("axes", range(len(site[0].dims))))
    return formulas.pad(site[0], axes, pads[: len(axes)], pads[len(axes) :])


def element_count(site: Site) -> Fact:
    return Fact("int64", (), objects(product(site[0].dims), ()))


def sliced(site: Site) -> Fact:
    return formulas.sliced(site.symbols, site[0], slice_bounds(site))


def gather(site: Site) -> Fact:
    return formulas.gather(site[0], site[1], site.attr("axis"))


def cast_like(site: Site) -> Fact:
    return formulas.cast(site.symbols, site[0], site[1].dtype)


def gemm(site: Site) -> Fact:
    left, right = site[0].shape or (None, None), site[1].shape or (None, None)
    rows, columns = left[bool(site.attr("transA"))], right[not site.attr("transB")]
    return Fact(site[0].dtype, (rows, columns))


def conv_transpose(site: Site) -> Fact | None:
    """ONNX adds `output_padding` to a SAME size, and onnxruntime does not."""
    x, w = site[0], site[1]
    if site.attr("auto_pad").startswith("SAME") and any(site.attr("output_padding", ())):
        return Fact(x.dtype, x.shape and (x.shape[0], *[None] * (len(x.shape) - 1)))
    if not site.symbols.trusting or site.attr("auto_pad") != "NOTSET" or site.attr("output_shape"):
        return None
    # Pictures show how the sizes are related.
    n, defaults = len(x.dims) - 2, {"strides": 1, "dilations": 1, "output_padding": 0}
    rows = zip(x.dims[2:], w.dims[2:], *(site.attr(a) or [d] * n for a, d in defaults.items()))
    sizes = (
        (size - 1) * stride + (kernel - 1) * gap + 1 + more - sum(site.attr("pads", ())[axis::n])
        for axis, (size, kernel, stride, gap, more) in enumerate(rows)
    )
    return Fact(x.dtype, (x.dims[0], w.dims[1] * site.attr("group"), *sizes))


def einsum(site: Site) -> Fact:
    """ONNX gives each label the first size that it meets, although a size of 1 stretches."""
    if any(x.shape is None for x in site.inputs()):
        return Fact(site[0].dtype)
    equation = site.attr("equation").replace(" ", "").replace("...", ".")
    terms, arrow, result = equation.partition("->")
    shapes: dict[str, tuple[Item, ...]] = {}  # one size for a letter, any number for the dots
    for term, x in zip(terms.split(","), site.inputs(), strict=True):
        rest = x.dims
        for label in term:
            width = len(x.dims) - len(term) + 1 if label == "." else 1
            shapes[label] = broadcast(site.symbols, shapes.get(label, ()), rest[:width]) or ()
            rest = rest[width:]
    if not arrow:
        result = sorted(label for label in shapes if label == "." or terms.count(label) == 1)
    return Fact(site[0].dtype, tuple(size for label in result for size in shapes.get(label, ())))


def resize(site: Site) -> Fact:
    x = site[0]
    sizes: list[Item] = list(x.dims)
    axes = site.attr("axes") or range(len(sizes))
    scales = site.facts.get(site.block.signature(site.op.type).input_index.get("scales", -1))
    new: list[Item] = [None] * len(axes)
    if 3 in site.facts and site[3].shape != (0,):
        if site.attr("keep_aspect_ratio_policy", "stretch") == "stretch":
            new = site[3].listed()
    elif site.attr("coordinate_transformation_mode") != "tf_crop_and_resize":
        factors = site.attr("scales") if scales is None else np.asarray(scales.weight).tolist()
        pairs = zip(axes, factors or [None] * len(axes))
        new = [formulas.scaled(site.symbols, x.dims[axis], factor) for axis, factor in pairs]
    for axis, size in zip(axes, new, strict=True):
        sizes[axis] = size
    return Fact(x.dtype, tuple(sizes))


def attention(site: Site) -> list[Fact] | None:
    """Attention stretches none of its operands, so each one tells the batch."""
    q, k, v = (site[port].dims for port in range(3))
    if 3 in site.block.outputs(site.op.node):
        return None

    def plainest(*equal: Extent) -> Extent:
        return min(equal, key=lambda size: (type(size) is not int, len(site.symbols.parts(size))))

    batch, rows = plainest(q[0], k[0], v[0]), q[-2]
    heads = k[1] if len(q) == 4 else site.attr("kv_num_heads")
    widths = [x[-1] if len(q) == 4 else quotient(x[-1], heads) for x in (k, v)]
    shape: Sizes = (batch, q[1], rows, v[-1])
    if len(q) == 3:
        shape = (batch, rows, widths[1] and widths[1] * site.attr("q_num_heads"))
    cached = [site[port].dims[2] if port in site.facts else 0 for port in (4, 5)]
    return [
        Fact(site[0].dtype, tuple(shape)),
        Fact(site[0].dtype, (batch, heads, cached[0] + k[-2], widths[0])),
        Fact(site[2].dtype, (batch, heads, cached[1] + v[-2], widths[1])),
    ]


def first_like_input(site: Site) -> Fact | None:
    """The shapes of further results are left to ONNX."""
    return Fact(*site[0][:2]) if len(site.block.outputs(site.op.node)) == 1 else None

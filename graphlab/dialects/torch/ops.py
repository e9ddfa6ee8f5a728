"""The traits of aten's ops. One row serves all overloads of a name that take no `out`."""

from __future__ import annotations

from functools import cache

from graphlab.dialects.torch.effects import DROPOUTS, names
from graphlab.dialects.torch.schemas import packet, rows
from graphlab.ir.hooks.costs import Cost, Sizes
from graphlab.ir.values import Op
from graphlab.ops import formulas
from graphlab.ops import traits as t
from graphlab.ops.facts import Fact, Site
from graphlab.ops.sizes import Extent
from graphlab.ops.traits import each, unknown


def _linear(site: Site) -> Fact:
    return Fact(site[0].dtype, (*site[0].dims[:-1], *site[1].dims[:-1]))


def _added_product(site: Site) -> Fact:
    return Fact(site[1].dtype, formulas.matmul(site.symbols, site[1].shape, site[2].shape))


def _added_product_cost(op: Op, sizes: Sizes) -> Cost:
    count = sizes.elements(op.out())
    return Cost(2 * count * sizes.shape(op.input(1))[-1], count)


def _attention(site: Site) -> Fact:
    lead = formulas.broadcast(site.symbols, *(site[n].dims[:-2] for n in range(3)))
    return Fact(site[0].dtype, (*(lead or ()), site[0].dims[-2], site[2].dims[-1]))


def _attention_cost(op: Op, sizes: Sizes) -> Cost:
    query, key, value = (sizes.shape(op.input(n)) for n in range(3))
    scores = sizes.elements(op.input(0)) // max(query[-1], 1) * key[-2]
    return Cost(2 * scores * (query[-1] + value[-1]), 4 * scores)


def _convolution_cost(op: Op, sizes: Sizes) -> Cost | None:
    return t.Conv(bias=2, transposed=bool(op.attr("transposed"))).count(op, sizes)


def permutation(op: Op, rank: int) -> list[int]:
    """The order of axes that a `permute`, a `transpose` or a `t` gives."""
    if packet(op.type) == "permute":
        return [axis % rank for axis in op.attr("dims")]
    order = list(range(rank))
    if rank > 1:
        first, second = (0, 1) if packet(op.type) == "t" else (op.attr("dim0"), op.attr("dim1"))
        order[first], order[second] = order[second], order[first]
    return order


def _transposed(site: Site) -> Fact:
    return formulas.transpose(site[0], permutation(site.op, len(site[0].dims)))


def _target(site: Site) -> list[Extent | None]:
    name = "size" if "size" in site.op.attrs else "shape"
    stated = site.block.nodes[site.op.node]["attrs"][name]
    return [site[name, n].listed()[0] if size is None else size for n, size in enumerate(stated)]


def _reshaped(site: Site) -> Fact:
    return formulas.reshape(site.symbols, site[0], _target(site), allowzero=True)


def _expanded(site: Site) -> Fact:
    target = _target(site)
    sizes = (site[0].dims[n] if size == -1 else size for n, size in enumerate(target, -len(target)))
    return Fact(site[0].dtype, tuple(sizes))


_CONV = t.Conv(bias=2, strides="stride", dilations="dilation", pads="padding")
_SOFTMAX = t.AlongAxis(cost=4, axis="dim")
TRANSPOSES = names("permute transpose t")
RESHAPES = names("reshape view _unsafe_view")
COMPARISONS = names("eq ne lt le gt ge logical_and logical_or logical_not logical_xor isnan isinf")
_BY_NAME: dict[str, t.Trait] = {
    "clone": t.Copy(),
    "permute": t.Permute(perm="dims", shape=_transposed),
    **each("transpose t", t.Movement("transpose", shape=_transposed)),
    **each("view _unsafe_view", t.Reshape(target="size", shape=_reshaped, layout=unknown)),
    "reshape": t.Reshape(shape=_reshaped, layout=unknown),
    **each("flatten unflatten squeeze view_as reshape_as", t.View("view")),
    "unsqueeze": t.View("view", shape=lambda site: formulas.unsqueeze(site[0], [site.attr("dim")])),
    **each("contiguous alias detach lift_fresh_copy", t.SameShape(cost=0)),
    **each("zeros_like ones_like full_like", t.SameShape(cost=0)),
    **each(
        """expand_as slice select narrow split split_with_sizes chunk unbind stack index
        index_select gather embedding repeat pad constant_pad_nd flip roll to _to_copy type_as copy
        slice_scatter select_scatter sym_size sym_numel zeros ones full empty arange
        new_zeros new_ones scalar_tensor as_strided""",
        t.Movement(),
    ),
    "expand": t.Movement(shape=_expanded),
    "cat": t.Concat(axis="dim"),
    **dict.fromkeys(DROPOUTS, t.Dropout()),
    "add": t.Elementwise("add", neutral=0, commutative=True),
    "sub": t.Elementwise("sub", neutral=0),
    "mul": t.Elementwise("mul", neutral=1, commutative=True),
    "div": t.Elementwise("div", neutral=1),
    **each("maximum minimum", t.Elementwise(commutative=True)),
    **each("relu abs floor ceil sign", t.Elementwise(idempotent=True)),
    **each("neg bitwise_not", t.Elementwise(involution=True)),
    **dict.fromkeys(COMPARISONS, t.Elementwise(dtype="bool")),
    **each("gelu silu hardswish hardsigmoid hardtanh relu6 leaky_relu elu", t.Elementwise()),
    **each("softmax _softmax log_softmax _log_softmax _safe_softmax", _SOFTMAX),
    **each("layer_norm native_layer_norm rms_norm group_norm", t.SameShape(cost=6)),
    **each("batch_norm _native_batch_norm_legit_no_training", t.SameShape(cost=2)),
    **each("sum mean amax amin", t.Reduction(axes="dim", keepdims="keepdim")),
    **each("mm bmm matmul", t.MatMul()),
    "linear": t.MatMul("linear", bias=2, shape=_linear),
    **each("addmm baddbmm", t.MatMul(shape=_added_product, cost=_added_product_cost)),
    **each("conv1d conv2d conv3d", _CONV),
    **each("conv_transpose1d conv_transpose2d conv_transpose3d", t.Conv(bias=2, transposed=True)),
    "convolution": t.Conv(bias=2, shape=unknown, cost=_convolution_cost),
    **each(
        "max_pool1d max_pool2d max_pool2d_with_indices avg_pool1d avg_pool2d",
        t.Pool(kernel="kernel_size", shape=unknown),
    ),
    **each("adaptive_avg_pool2d _adaptive_avg_pool2d", t.GlobalPool(shape=unknown)),
    "scaled_dot_product_attention": t.Trait("attention", _attention, _attention_cost),
}


@cache
def table() -> dict[str, t.Trait]:
    """Each overload's trait. An op that writes its operand has only a shape and a cost."""
    found: dict[str, t.Trait] = {}
    for op_type, row in rows().items():
        name, is_pointwise = packet(op_type), '"pointwise"' in row
        if '"kw"' in row or op_type == "aten.view.dtype":
            continue
        if '"w"' in row:
            if is_pointwise:
                found[op_type] = t.SameShape(cost=1)
        elif name in _BY_NAME:
            found[op_type] = _BY_NAME[name]
        elif is_pointwise:
            found[op_type] = t.Elementwise(name if name == "where" else "")
    return found

"""Which ops share memory, write it or draw random numbers, with what their schemas omit."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from graphlab.dialects.torch.schemas import INPUT, OUTPUT, packet, rows, schema_of
from graphlab.ir.adjacency import Neighbours, NodeData, Port
from graphlab.ir.graph import index_of, slot_of


def names(text: str, prefix: str = "") -> frozenset[str]:
    """The words of a text, each after the prefix."""
    return frozenset(prefix + word for word in text.split())


DROPOUTS = names("dropout feature_dropout alpha_dropout feature_alpha_dropout")
# These may return an operand, or a view of it, and their schemas do not say so.
_UNMARKED_VIEWS = DROPOUTS | names(
    """type_as _unsafe_view einsum meshgrid broadcast_tensors atleast_1d atleast_2d atleast_3d
    unsafe_split unsafe_split_with_sizes unsafe_chunk sum_to_size cartesian_prod to_dense data
    conj_physical lift flatten_dense_tensors unflatten_dense_tensors _cast_Float _cast_Double
    _cast_Half _cast_Long _cast_Int _cast_Short _cast_Char _cast_Byte dequantize
    _saturate_weight_to_fp16 to_sparse _to_cpu align_tensors"""
)
# In training these write their running statistics. The attribute tells whether they train.
_BATCH_NORMS = names(
    """batch_norm native_batch_norm _batch_norm_impl_index cudnn_batch_norm miopen_batch_norm
    batch_norm_update_stats batch_norm_gather_stats batch_norm_gather_stats_with_counts"""
)
_STATISTICS = dict.fromkeys(_BATCH_NORMS, "training") | {"instance_norm": "use_input_stats"}
# Their results depend on more than their operands' elements.
_UNREPEATABLE = names(
    """empty empty_like empty_strided empty_permuted new_empty new_empty_strided is_set_to
    sym_storage_offset sym_stride is_contiguous as_strided as_strided_copy as_strided_scatter"""
)
FILE_OPS = names("from_file save")
# Higher-order ops that do nothing but run their blocks.
CONTROL_FLOW = names(
    "cond while_loop scan associative_scan map_impl wrap_with_set_grad_enabled wrap_with_autocast",
    prefix="higher_order.",
)
# What torch uses for arithmetic on sizes.
_OPERATORS = "eq ne le ge lt gt neg pos mul add sub floordiv mod pow truediv and_ or_ lshift rshift"
SIZE_OPS = (
    names(_OPERATORS, prefix="operator.")
    | names("not int float ite max min sum", prefix="torch.sym_")
    | names("torch._sym_sqrt math.trunc math.floor math.ceil")
)


class Memory(NamedTuple):
    """What an overload does with memory, by argument name."""

    written: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()  # for each result, the argument whose memory it may have, or ""
    mixes: bool = False  # any result may have the memory of any operand


@cache
def memory_of(op_type: str) -> Memory | None:
    """None for an overload whose results are new, and that writes nothing in any mode."""
    schema, name = schema_of(op_type), packet(op_type)
    assert schema is not None
    if name in _UNMARKED_VIEWS:
        return Memory(mixes=True)
    written = tuple(a.name for a in schema.arguments if a.is_written)
    by_alias = {a.alias: a.name for a in reversed(schema.arguments) if a.alias}
    sources = tuple(by_alias.get(alias, "") for _, _, alias in schema.returns)
    if written or any(sources) or name in _STATISTICS:
        return Memory(written, sources, name in ("set_", "set_data"))
    return None


def _operands(reads: Neighbours) -> list[Port]:
    return [port for keys in reads.values() for port in keys if type(port) is tuple]


def written_ports(data: NodeData, reads: Neighbours) -> list[Port]:
    """The operands that an op may write. A call with no schema may write any."""
    op_type = data["op"]
    if schema_of(op_type) is None:
        writes = data.get("meta", {}).get("writes", not is_arithmetic(data))
        return [port for port in _operands(reads) if slot_of(port) == INPUT] if writes else []
    if (memory := memory_of(op_type)) is None:
        return []
    written = memory.written
    if (flag := _STATISTICS.get(packet(op_type))) and data["attrs"].get(flag, True):
        written = "running_mean", "running_var"
    return [port for port in _operands(reads) if slot_of(port) in written] if written else []


def shared_ports(data: NodeData, reads: Neighbours, result: Port) -> list[Port]:
    """The operands whose memory a result may have."""
    op_type = data["op"]
    if slot_of(result) != OUTPUT:  # a later version of the value that is read at this port
        return [result]
    if (schema := schema_of(op_type)) is None:
        shares = data.get("meta", {}).get("shares", False)
        return [port for port in _operands(reads) if slot_of(port) == INPUT] if shares else []
    if (memory := memory_of(op_type)) is None:
        return []
    if memory.mixes:
        is_fresh = packet(op_type) == "einsum" and len(_operands(reads)) > 1
        return [] if is_fresh else [p for p in _operands(reads) if slot_of(p) in schema.input_index]
    source = memory.sources[min(index_of(result), len(memory.sources) - 1)]
    return [port for port in _operands(reads) if slot_of(port) == source] if source else []


def is_arithmetic(data: NodeData) -> bool:
    """Whether an op is Python's arithmetic on plain numbers."""
    return data["op"] in SIZE_OPS and not data.get("meta", {}).get("shares")


def draws(op_type: str, attrs: Mapping[str, object]) -> bool:
    """Whether an overload moves the random generator."""
    schema = schema_of(op_type)
    if schema is None or "random" not in schema.tags:
        return False
    given = {**schema.attrs, **attrs}
    if given.get("train") is False or given.get("training") is False:
        return False
    is_dropout = packet(op_type) in DROPOUTS
    return given.get("dropout_p", given.get("p" if is_dropout else "dropout")) != 0


def has_effect(data: NodeData) -> bool:
    """Whether an op must keep its place among the others that do more than use memory."""
    schema = schema_of(data["op"])
    if schema is None:
        return data.get("meta", {}).get("effect", not is_arithmetic(data))
    is_silent = not schema.returns and not any(a.is_written for a in schema.arguments)
    return is_silent or draws(data["op"], data["attrs"]) or data["op"] in _with_effects()


@cache
def _with_effects() -> frozenset[str]:
    words = "_assert", "constrain_range", "_token", ".inductor_", ".from_file.", "_check_errors"
    return frozenset(name for name in rows() if any(word in name for word in words))


def is_repeatable(data: NodeData) -> bool:
    """Whether a pure op gives equal results for equal operands."""
    return packet(data["op"]) not in _UNREPEATABLE and "mode" not in data.get("meta", ())

"""The short texts on boxes and edges. A dialect's `syntax` can sharpen them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from math import prod
from typing import Any

import numpy as np

from graphlab._support.formatting import counted, visible
from graphlab.draw.panels.value_types import known_type
from graphlab.draw.text import short_name, shorten, tally
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Edges, Neighbours, Node, Port
from graphlab.ir.block import Block
from graphlab.ir.edit.wide_rows import port_order
from graphlab.ir.graph import AFTER, Shape, is_outer, shape_text
from graphlab.ir.weights import MissingWeight, Tensor, is_array

_LINE = 34  # characters
MADE_UP_SIZE = re.compile(r".*_dim_\d+|unk__\d+|.{25,}", re.DOTALL)
_MAX_ELEMENTS = 6
_FLOATS = float, np.floating
_SIZE_WORD = re.compile(r"(?<=\w{3})_(size|length|len)$")


def value_text(value: object) -> str:
    """An attribute or a constant in a few characters.

    >>> [value_text(v) for v in (1e-05, [0, 2, 1], np.float32(0.5), np.zeros((8, 3)), "same")]
    ['1e-05', '[0, 2, 1]', '0.5', '8×3', 'same']
    """
    if isinstance(value, _FLOATS):
        return f"{value:.4g}"
    if is_array(value):
        size = prod(value.shape)
        if not 0 < size <= _MAX_ELEMENTS or size != max(value.shape, default=1):
            return shape_text(tuple(value.shape))
        try:
            array = np.asarray(value)
        except GraphlabError:  # its file is missing
            return shape_text(tuple(value.shape))
        return value_text(array.ravel().tolist() if array.ndim else array.item())
    if isinstance(value, bytes):
        return f"of {len(value):,} bytes"
    if isinstance(value, int) and abs(value) >= 2**62:  # "to the end", in a slice
        return f"{value:.2g}"
    if isinstance(value, list | tuple):
        items = [value_text(item) for item in value[:_MAX_ELEMENTS]]
        return f"[{', '.join(items + ['…'] * (len(value) > _MAX_ELEMENTS))}]"
    return shorten(str(value), 28)


def packed(phrases: Iterable[str], most_lines: int = 2) -> tuple[str, ...]:
    """Phrases joined into short lines. The last line counts those that found no room.

    >>> packed(["a" * 20, "b", "c" * 20, "d" * 20], 2)
    ('aaaaaaaaaaaaaaaaaaaa, b', 'cccccccccccccccccccc, +1 more')
    """
    lines: list[str] = []
    left_out = 0
    for phrase in phrases:
        if lines and len(lines[-1]) + len(phrase) + 2 <= _LINE:
            lines[-1] += f", {phrase}"
        elif len(lines) < most_lines:
            lines.append(shorten(phrase, _LINE + 14))
        else:
            left_out += 1
    if left_out:
        lines[-1] += f", +{left_out} more"
    return tuple(lines)


def op_title(block: Block, op: Node) -> str:
    """An op's type, as short as its dialect can make it."""
    return type_title(block, block.nodes[op]["op"])


def type_title(block: Block, op_type: str) -> str:
    """See `op_title`."""
    return shorten(block.dialect.syntax.title(op_type), 48)


def types_tally(block: Block, ops: Iterable[Node]) -> str:
    """The commonest types of these ops, with their counts."""
    types = [block.nodes[op]["op"] for op in ops]
    titles = {op_type: type_title(block, op_type) for op_type in set(types)}
    return tally(map(titles.__getitem__, types))


def attribute_phrases(block: Block, op: Node) -> list[str]:
    """The attributes that bear on what an op computes and are not at their defaults."""
    data = block.nodes[op]
    if not data["attrs"]:
        return []
    defaults = block.signature(data["op"]).attrs
    phrases = []
    for name, value in data["attrs"].items():
        if name in block.dialect.discardable_attrs or _is_default(value, defaults.get(name)):
            continue
        if shown := block.dialect.syntax.attribute_label(data["op"], name, value):
            phrases.append(shown[0] if shown[1] is True else f"{shown[0]} {value_text(shown[1])}")
    return phrases


def _is_default(value: object, default: object) -> bool:
    if is_array(value):
        return False
    if value is None or (isinstance(value, list | str) and not value):
        return True
    if isinstance(value, float) and isinstance(default, float):
        return f"{value:.6g}" == f"{default:.6g}"  # files store them in single precision
    return isinstance(default, int | str | list | float) and same_value(value, default)


def same_value(first: Any, second: Any) -> bool:
    """Whether two attribute values are equal, arrays among them."""
    if first is second:
        return True
    if is_array(first) or is_array(second):
        try:
            return bool(np.array_equal(first, second))
        except GraphlabError:
            return False
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(same_value, first, second))
    if isinstance(first, dict) and isinstance(second, dict):
        return not differing(first, second)
    return bool(first == second or (first != first and second != second))


def differing(first: Mapping[str, object], second: Mapping[str, object]) -> list[str]:
    """The keys under which two dicts differ."""
    return [key for key in {**first, **second} if not same_value(first.get(key), second.get(key))]


def type_text(block: Block, var: Node, always_dtype: bool = False) -> str:
    """A value's shape, and its element type unless that is the usual float32."""
    dtype, shape = known_type(block, var)
    return _type_text(dtype, None if shape is None else tuple(shape), always_dtype)


@lru_cache(maxsize=1024)
def _type_text(dtype: str | None, shape: Shape | None, always_dtype: bool) -> str:
    dims = shape and tuple(None if MADE_UP_SIZE.fullmatch(str(dim)) else dim for dim in shape)
    if dims and not always_dtype:  # the box of the input spells "batch_size" out
        dims = tuple(_SIZE_WORD.sub("", dim) if isinstance(dim, str) else dim for dim in dims)
    shown = dtype if always_dtype or (dtype != "float32" and shape is not None) else None
    return " ".join(filter(None, (shorten(shape_text(dims), 48), shown)))


def is_small(tensor: Tensor) -> bool:
    """Whether a constant is best told by its elements, as a shape or a factor is."""
    if isinstance(tensor, MissingWeight):
        return False
    size = prod(tensor.shape)
    is_list = tensor.dtype.kind in "iub" and len(tensor.shape) <= 1 and size <= _MAX_ELEMENTS
    return bool(size == 1 or (size and is_list))


def tensor_text(tensor: Tensor) -> str:
    """A constant's elements if it is small, and otherwise its shape."""
    if not is_small(tensor):
        return shape_text(tuple(tensor.shape))
    text = value_text(tensor)
    return text.strip("[]") if tensor.dtype.kind == "f" else text


def slot_name(block: Block, op: Node, port: Port) -> str:
    """What an op calls one of its inputs; empty if it has no name for it."""
    if type(port) is tuple:
        return "" if is_outer(port) else str(port[0])
    slot = block.signature(block.nodes[op]["op"]).input_slot(port)
    return slot.name if slot else ""


def by_port(row: Neighbours) -> Iterable[tuple[Node, Edges]]:
    """The edges of an op's row, in the order of their ports."""
    return sorted(row.items(), key=port_order) if len(row) > 1 else row.items()


def operand_names(block: Block, op: Node, row: Neighbours) -> dict[Node, list[str]]:
    """What an op calls each value in its `row`, if a picture would leave their order in doubt.

    There is none if the order does not matter, or if only weights follow the first operand.
    """
    ports = {port: v for v, keys in row.items() for port in keys if port != AFTER}
    ports = {port: var for port, var in ports.items() if not is_outer(port)}
    is_whole, dialect = len(row) == len(block.pred[op]), block.dialect
    operands = block.operands(op) if is_whole else list(ports.values())
    if len(set(operands)) < 2 or all(block.stored(var) is not None for var in operands[1:]):
        return {}
    if dialect.commutative_ports(block.nodes[op]["op"]) and dialect.commutes(block, op):
        return {}
    slots = {port: slot_name(block, op, port) for port in sorted(ports)}
    uses = Counter(slots.values())
    names: dict[Node, list[str]] = {}
    for port, slot in slots.items():
        if not slot or uses[slot] > 1:
            slot = f"{slot}[{port[1]}]" if type(port) is tuple else f"input {port}"
        names.setdefault(ports[port], []).append(slot)
    return names


def weight_lines(
    block: Block, weights: Sequence[Node], slots: Sequence[str], stating: Collection[Node] = ()
) -> list[str]:
    """A line for each weight, which names its op if that is among `stating`.

    Three or more weights of one shape share a line, under their slots' names.
    """
    tensors = [tensor for var in weights if (tensor := block.stored(var)) is not None]
    texts = list(map(tensor_text, tensors))
    if len(weights) > 2 and len(set(texts)) == 1 and not stating:
        gap = " = " if is_small(tensors[0]) else "  "
        if len(weights) <= 5 and all(slots) and len(set(slots)) == len(slots):
            return [f"{', '.join(slots)}{gap}{texts[0]}"]
        return [f"{counted(len(weights), 'weight')}, each{gap}{texts[0]}"]
    lines = []
    for var, slot, tensor, text in zip(weights[:5], slots, tensors, texts):
        name, is_told = block.nodes[var]["name"], is_small(tensor)
        if (producer := block.producer(var)) is not None and producer in stating:
            name = op_title(block, producer) + f" {slot}" * (len(set(slots)) > 1)
        elif is_told and slot and len(name) > 16:  # exporters make such names up
            name = slot
        lines.append(f"{short_name(name)}{' = ' if is_told else '  '}{text}")
    return lines if len(weights) <= 5 else [*lines[:4], f"… {len(weights) - 4:,} more weights"]


def tooltip(block: Block, node: Node) -> str:
    """A node's names in full, for the pointer to find."""
    data = block.nodes[node]
    if data["kind"] == "var":
        return visible(data["name"])
    text = visible(f"{data['op']} {data.get('name') or ''}".rstrip())
    for var in islice(block.outputs(node).values(), 8):
        text += f"\n→ {visible(block.nodes[var]['name'])}"
    return text


def is_literal(block: Block, op: Node) -> bool:
    """Whether an op does nothing but state a constant."""
    made = block.succ[op]
    if block.pred[op] or len(made) != 1:
        return False
    (var,) = made
    return block.nodes[var]["kind"] == "var" and block.weight(var) is not None


def is_end(block: Block, op: Node) -> bool:
    """Whether an op does nothing but feed an input or fetch an output."""
    if block.nodes[op]["op"] not in block.dialect.syntax.feeds_and_fetches:
        return False
    read, made = block.operands(op), block.results(op)
    if read:
        return not any(map(block.succ.get, made)) and not block.protected.isdisjoint(read)
    return all(var in block.info.get("inputs", ()) for var in made)


def op_lines(block: Block, op: Node) -> tuple[str, ...]:
    """What stands under an op's type: its attributes, or the constant that it states."""
    if is_literal(block, op) and (weight := block.weight(*block.succ[op])) is not None:
        return (tensor_text(weight),)
    return packed(attribute_phrases(block, op))


def operand_phrases(block: Block, op: Node, shape_ops: Collection[Node] = ()) -> list[str]:
    """An op's constant operands under the names of their slots, as in "W 64×3×7×7"."""
    slots: dict[str, list[str]] = {}
    for var, keys in by_port(block.pred[op]):
        port = next(iter(keys))
        if port == AFTER or any(map(is_outer, keys)):
            continue
        if (tensor := block.stored(var)) is not None:
            text = f"{'= ' * is_small(tensor)}{tensor_text(tensor)}"
        elif (producer := block.producer(var)) is not None and producer in shape_ops:
            dtype, shape = known_type(block, var)
            size = shape_text(shape) if dtype and "float" in dtype else ""
            is_copy = size and block.nodes[producer]["op"] == block.dialect.copy_op
            text = shorten(size, 24) + f" via {op_title(block, producer)}" * (not is_copy)
        else:
            continue
        slots.setdefault(text.lstrip(), []).append(slot_name(block, op, port))
    named = ((", ".join(filter(None, dict.fromkeys(names))), text) for text, names in slots.items())
    return [f"{names} {text}" if names else text.removeprefix("= ") for names, text in named]

"""A PIR file as a checked tree of ops, in which values are still numbers."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from graphlab.dialects.paddle.files.proto import Meta
from graphlab.dialects.paddle.pir import ops
from graphlab.dialects.paddle.pir.codec import (
    NULL,
    Json,
    decode_attr,
    decode_name,
    decode_type,
    expect,
)
from graphlab.dialects.paddle.table import PIR_OPS
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Attrs
from graphlab.ir.graph import MAX_NESTING, Type, check_nesting

MAX_JSON_DEPTH = 32  # of what one op holds, its blocks aside
_MALFORMED = (KeyError, TypeError, ValueError, IndexError, AttributeError, OverflowError)


@dataclass
class TreeOp:
    """One op. The number 0 stands for an operand or a result that is left out."""

    type: str
    attrs: Attrs
    operands: list[int]
    results: list[int]
    meta: Meta
    blocks: dict[str, TreeBlock] = field(default_factory=dict)

    def uses(self) -> list[int]:
        """The values that the op and its blocks read."""
        return [*filter(None, self.operands), *(n for b in self.blocks.values() for n in b.free)]


@dataclass
class TreeBlock:
    """One block, without its closing `yield`."""

    args: list[int] = field(default_factory=list)
    ops: list[TreeOp] = field(default_factory=list)
    yields: list[int] = field(default_factory=list)
    free: list[int] = field(default_factory=list)  # what it reads from outside
    meta: Meta = field(default_factory=dict)

    def walk(self) -> Iterator[TreeOp]:
        """Its ops and those of its nested blocks."""
        for op in self.ops:
            yield op
            for block in op.blocks.values():
                yield from block.walk()


class Tree:
    """A whole file. Raises GraphlabError unless it is a PIR program."""

    def __init__(self, data: bytes) -> None:
        document = _load_json(data)
        self.types: dict[int, tuple[Type, Meta]] = {}
        self.weights: dict[str, int] = {}  # the persistable values, by name
        self._visible: set[int] = set()
        self._same: dict[int, int] = {}  # a parameter that is named again is the first one
        self._place = "the program"
        try:
            (region,) = document["program"]["regions"]
            (block,) = region["blocks"]
            self.root = self._block(block, 0)
            self.root.meta["base_code"] = _shallow(document["base_code"])
            if extra := _others(document, "base_code", "program"):
                self.root.meta["document"] = extra
        except _MALFORMED as error:
            cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
            raise GraphlabError(f"{self._place} is malformed: {cause}") from error

    def _define(self, number: int, spelled: Json) -> int:
        if expect(number, int) in self.types or not number:
            raise ValueError(f"the value {number} is defined twice")
        self.types[number] = decode_type(_shallow(spelled))
        return 0 if spelled == NULL else number

    def _operand(self, spelled: Json) -> int:
        number = expect(spelled["%"], int)
        number = self._same.get(number, number)
        if number in self._visible or not number:
            return number
        if number in self.types and self.types[number][1].get("type") == NULL:
            return 0
        raise ValueError(f"it reads the value {number}, which nothing before it defines")

    def _block(self, spelled: Json, depth: int) -> TreeBlock:
        check_nesting(depth)
        block = TreeBlock([self._define(arg["#"], arg["TT"]) for arg in spelled["args"]])
        if 0 in block.args or (block.args and not depth):
            raise ValueError("it has a block argument that nothing can feed")
        if extra := _others(spelled, "#", "args", "ops"):
            block.meta["extra"] = extra
        own = set(block.args)
        self._visible |= own
        for position, item in enumerate(expect(spelled["ops"], list)):
            self._place = f"op {position} of {str(spelled['#'])[:40]!r}"
            op = self._parameter(item) if item["#"] == ops.PARAMETER else self._op(item, depth)
            if op is not None:
                block.ops.append(op)
                own.update(op.results)
                self._visible.update(op.results)
        self._visible -= own
        if depth and block.ops and block.ops[-1].type == ops.YIELD:
            block.yields = block.ops.pop().operands
            if 0 in block.yields:
                raise ValueError("it yields a value that is left out")
            if kept := {k: v for k, v in _others(item, "#", "I", "O").items() if v}:
                block.meta["yield"] = kept
        elif depth:
            block.meta["yield"] = None
        used = [*(number for op in block.ops for number in op.uses()), *block.yields]
        block.free = [number for number in dict.fromkeys(used) if number not in own]
        return block

    def _parameter(self, spelled: Json) -> TreeOp | None:
        *flags, name = expect(spelled["A"], list)
        number = self._define(spelled["O"]["%"], spelled["O"]["TT"])
        if not expect(name, str) or not number:
            raise ValueError("a parameter needs a name and a type")
        stated = dict.fromkeys(ops.PLAIN_PARAMETER) | _others(spelled, "#", "O") | {"A": flags}
        unusual = {key: v for key, v in stated.items() if v != ops.PLAIN_PARAMETER.get(key)}
        if self.weights.get(name) in self._visible:
            self._same[number] = self.weights[name]
            return None
        if spelled.get("OA", [1])[0]:
            self.weights[name] = number
        meta = {"parameter": unusual} if unusual else {}
        return TreeOp(ops.PARAMETER, {"name": name}, [], [number], meta)

    def _op(self, spelled: Json, depth: int) -> TreeOp:
        op_type = decode_name(spelled["#"])
        operands = [self._operand(item) for item in expect(spelled["I"], list)]
        results = [self._define(item["%"], item["TT"]) for item in expect(spelled["O"], list)]
        attrs, tags = _attributes(op_type, spelled["A"])
        op = TreeOp(op_type, attrs, operands, results, {"tags": tags} if tags else {})
        flags, flag_tags = _attributes("", spelled.get("OA", []))
        if op_type in (ops.DATA, ops.FEED, ops.FETCH):
            ends = operands if op_type == ops.FETCH else results
            if len(ends) != 1 or not ends[0] or not expect(attrs["name"], str):
                raise ValueError(f"{op_type} needs one value and a name")
            expect(attrs.get("col", 0), int)
        if op_type == ops.DATA and flags.get("persistable") == [True]:
            self.weights[attrs["name"]] = results[0]
            meta = {"data": _others(spelled, "#", "I", "O")}
            return TreeOp(ops.PARAMETER, {"name": attrs["name"]}, [], results, meta)
        if flag_tags:
            op.meta["extra"] = {"OA": _shallow(spelled["OA"])}
        elif "OA" in spelled and flags != ops.plain_flags(op_type, len(results)):
            op.meta["flags"] = flags
        if extra := _others(spelled, "#", "A", "I", "O", "OA", "regions"):
            op.meta["extra"] = op.meta.get("extra", {}) | extra
        _note_counts(op)
        self._regions(op, expect(spelled.get("regions", []), list), depth)
        return op

    def _regions(self, op: TreeOp, regions: list[Json], depth: int) -> None:
        names = ops.REGION_NAMES.get(op.type, ())
        for index, region in enumerate(regions):
            blocks = expect(region["blocks"], list)
            for number, block in enumerate(blocks):
                is_usual = index < len(names) and len(blocks) == 1
                name = names[index] if is_usual else f"region{index}.{number}"
                op.blocks[name] = self._block(block, depth + 1)
            if not blocks:
                op.meta["regions"] = len(regions)


def _load_json(data: bytes) -> Json:
    try:
        document = json.loads(data)
        if b"\\ud" in data.lower():  # half a surrogate pair could never be written out again
            json.dumps(document, ensure_ascii=False).encode()
    except RecursionError as error:
        raise GraphlabError(f"the file is nested deeper than {MAX_NESTING} blocks") from error
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise GraphlabError(f"the file is truncated or not JSON: {error.msg}: {place}") from error
    except ValueError as error:
        raise GraphlabError(f"the file is truncated or not JSON text: {error}") from error
    base = document.get("base_code") if isinstance(document, dict) else None
    if not isinstance(base, dict) or base.get("magic") != "pir":
        raise GraphlabError("the file is JSON but not a Paddle PIR program: it has no 'base_code'")
    return dict(document)


def _shallow(value: Json) -> Json:
    """JSON that is kept as it is. Copying and printing it must not run out of stack."""
    level: list[Any] = [value]
    for _ in range(MAX_JSON_DEPTH):
        inner = (item.values() if type(item) is dict else item for item in level)
        level = [item for items in inner for item in items if type(item) in (dict, list)]
        if not level:
            return value
    raise ValueError(f"it holds data nested more than {MAX_JSON_DEPTH} deep")


def _others(spelled: Json, *known: str) -> Json:
    others = {key: value for key, value in spelled.items() if key not in known}
    return _shallow(others) if others else others


def _attributes(op_type: str, spelled: list[Json]) -> tuple[Attrs, dict[str, str]]:
    attrs, tags = {}, {}
    for item in expect(spelled, list):
        name = expect(item["N"], str)
        attrs[name], tag = decode_attr(op_type, name, item["AT"])
        if tag:
            tags[name] = tag
    return attrs, tags


def _note_counts(op: TreeOp) -> None:
    """Record where the op differs from what the writer makes of its edges and the op table."""
    entry = PIR_OPS[op.type]
    for key, numbers, slots in (
        ("operands", op.operands, entry.inputs),
        ("results", op.results, entry.outputs),
    ):
        if len(numbers) < len(slots) or (len(numbers) > len(slots) and not numbers[-1]):
            op.meta[key] = len(numbers)
    if omitted := [index for index, number in enumerate(op.results) if not number]:
        op.meta["omitted"] = omitted
    if not op.attrs.keys() >= entry.attrs.keys():
        op.meta["as_is"] = True

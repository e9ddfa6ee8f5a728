"""The aten and prims overloads, and how a call's arguments bind to one.

Tensors and required scalars are operands, at the port (name, index). The rest are attributes. Where
an attribute holds a computed number, such as a size, it has None and an edge at (name, index).
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

from graphlab.errors import GraphlabError, did_you_mean
from graphlab.ir.adjacency import Attrs, NodeData, Port
from graphlab.ir.graph import slot_of
from graphlab.ir.schema import Signature, Slot, holds_terms
from graphlab.ir.terms import Call, Result, Term
from graphlab.ir.values import Value

INPUT, OUTPUT = "input", "out"  # the slots of an op with no schema, and of every op's results
OUT: Port = (OUTPUT, 0)
MAX_RANK = 16
NUMBERS = (bool, int, float, complex)
# A pattern that leaves one of these out takes any. Other arguments then have their default.
_FREE = frozenset(
    """stride padding output_padding dilation groups ceil_mode dim dims keepdim start end step
    start_dim end_dim momentum cudnn_enable cudnn_enabled device layout pin_memory memory_format
    non_blocking implicit padding_idx scale_grad_by_freq sparse""".split()  # noqa: SIM905
)


class _Computed:
    """In a pattern's list of sizes, the place of a parameter. Its edge does the matching."""

    def __eq__(self, other: object) -> bool:
        return True

    def __repr__(self) -> str:
        return "_"


class Argument(NamedTuple):
    """One argument of a schema."""

    name: str
    type: str  # as in "Tensor?", "SymInt[]" or "ScalarType"
    is_keyword: bool
    is_written: bool
    alias: str
    has_default: bool
    default: object
    is_operand: bool


@dataclass(frozen=True)
class Schema(Signature):
    """An overload. Its results are at (OUTPUT, index), whether they are a tuple or a list."""

    arguments: tuple[Argument, ...] = ()
    returns: tuple[tuple[str, str, str], ...] = ()  # name, type, alias set
    tags: frozenset[str] = frozenset()

    @cached_property
    def by_name(self) -> dict[str, Argument]:
        return {argument.name: argument for argument in self.arguments}

    @cached_property
    def positional(self) -> list[str]:
        return [argument.name for argument in self.arguments if not argument.is_keyword]

    @cached_property
    def without_default(self) -> list[str]:
        return [argument.name for argument in self.arguments if not argument.has_default]

    @cached_property
    def gives_tuple(self) -> bool:
        return len(self.returns) > 1 or any(kind == "Tensor[]" for _, kind, _ in self.returns)

    @cached_property
    def most_inputs(self) -> float:
        return inf

    @cached_property
    def free_ports(self) -> frozenset[Port]:
        return frozenset((name, index) for name in self.attrs for index in range(MAX_RANK))

    @cached_property
    def required_outputs(self) -> tuple[Port, ...]:
        return tuple((OUTPUT, index) for index in range(len(self.returns)))

    def output_port(self, key: Port) -> Port:
        names = [name for name, _, _ in self.returns]
        if key in names:
            return OUTPUT, names.index(key)
        if isinstance(key, str):
            # A pattern tries each overload, and one that lacks this result just does not match.
            fellows = map(_parsed, overloads(self.type.rpartition(".")[0]))
            if any(key == name for fellow in fellows for name, _, _ in fellow.returns):
                return key, 0
        return super().output_port(key)

    def named(self, call: Call) -> dict[str, object]:
        """A call's arguments by name. Raises GraphlabError if one has no place."""
        if len(call.args) > len(self.positional):
            raise GraphlabError(f"{self.type} takes only ({', '.join(self.positional)})")
        for name in call.keywords.keys() - self.by_name.keys():
            hint = did_you_mean(name, self.by_name)
            raise GraphlabError(f"{self.type} has no argument {name!r}{hint}")
        return dict(zip(self.positional, call.args)) | call.keywords

    def place(self, call: Call) -> tuple[Mapping[Port, object], Attrs]:
        inputs: dict[Port, object] = dict(call.ports or {})
        attrs: Attrs = {}
        for name, given in self.named(call).items():
            argument = self.by_name[name]
            if argument.is_operand:
                is_list = "[]" in argument.type and isinstance(given, list | tuple)
                items: Any = given if is_list else [given]
                inputs |= {(name, n): item for n, item in enumerate(items) if item is not None}
                continue
            if call.ports is not None and given is not None and not _has_gap(given):
                inputs = {port: x for port, x in inputs.items() if slot_of(port) != name}
            items = list(given) if isinstance(given, list | tuple) else [given]
            for index, item in enumerate(items):
                if isinstance(item, Value | Call | Result):
                    inputs[name, index], items[index] = item, None
                elif isinstance(item, Term) and isinstance(given, list | tuple):
                    inputs[name, index], items[index] = item, _Computed()
                elif type(item).__module__ == "torch":  # a dtype, a device or the like
                    items[index] = str(item).removeprefix("torch.")
            attrs[name] = items if isinstance(given, list | tuple) else items[0]
        return inputs, attrs

    def fault(self, inputs: Mapping[Port, object], attrs: Attrs) -> str | None:
        computed = {name: None for name in self.required_attrs if (name, 0) in inputs}
        return super().fault(inputs, attrs | computed)

    def misfits(self, call: Call, is_pattern: bool) -> int | None:
        """None if the call cannot be this overload, and else how far it is from the usual one."""
        try:
            given = self.named(call)
        except GraphlabError:
            return None
        distance = 0
        for argument in self.arguments:
            value = given.get(argument.name)
            if value is not None:
                fit = _distance(argument, value, "numbers" in self.tags)
                if fit is None:
                    return None
                distance += fit
            elif not argument.has_default and (argument.name, 0) not in (call.ports or ()):
                if (argument.is_operand or not is_pattern) and not argument.type.endswith("?"):
                    return None
                distance += argument.name not in given
        return distance

    def with_defaults(self, call: Call) -> Call:
        """A pattern's call, in which what changes the arithmetic is stated."""
        given = self.named(call)
        for argument in self.arguments:
            is_implied = argument.has_default or argument.name == "rounding_mode"
            if is_implied and not argument.is_operand and argument.name not in _FREE:
                given.setdefault(argument.name, argument.default)
        return Call(self.type, (), given, call.ports, call.results)


def _has_gap(value: object) -> bool:
    return isinstance(value, list | tuple) and any(item is None for item in value)


def holds_number(data: NodeData) -> bool:
    """Whether a value is a Python number in torch, and no tensor."""
    return "number" in data.get("meta", ())


def is_number(term: object) -> bool:
    """Whether a term in a rule is sure to be a Python number in torch, and no tensor."""
    if isinstance(term, Value):
        return holds_number(term.block.nodes[term.node])
    if isinstance(term, Call):
        return term.type.startswith(("operator.", "sym_", "aten.sym_", "item", "aten.item"))
    return isinstance(term, NUMBERS) or hasattr(term, "tolerance")


def _distance(argument: Argument, value: object, takes_numbers: bool) -> int | None:
    kind, is_list = argument.type.rstrip("?"), isinstance(value, list | tuple)
    if isinstance(value, Term) and not isinstance(value, Value | Call | Result):
        return 0  # a pattern's parameter
    if kind == "Tensor":
        if is_list and holds_terms(value):
            return None
        return (0 if takes_numbers else None) if is_number(value) else 2 * is_list
    if kind == "Scalar":
        return 1 if is_number(value) else None
    if kind.endswith("[]"):
        return 0 if is_list else 2 if isinstance(value, int) and "Tensor" not in kind else None
    if kind in ("int", "SymInt", "float", "bool", "SymBool"):
        return 0 if is_number(value) or type(value).__module__ == "numpy" else None
    return None if is_list or is_number(value) or isinstance(value, Term) else 0


@cache
def rows() -> dict[str, str]:
    """Each overload's line of the table, which is parsed when first needed."""
    lines = Path(__file__).with_name("table.txt").read_text().splitlines()[1:]
    return {name: row for name, _, row in (line.partition("\t") for line in lines)}


@cache
def _packets() -> dict[str, list[str]]:
    packets: dict[str, list[str]] = {}
    for name in rows():
        packets.setdefault(name.rpartition(".")[0], []).append(name)
    return packets


def overloads(written: str) -> list[str]:
    """What `add`, `aten.add`, `add.Tensor` or `aten.add.Tensor` stands for."""
    for name in (written, f"aten.{written}"):
        if found := [name] if name in rows() else _packets().get(name):
            return found
    return [f"higher_order.{written}" if written in ("cond", "while_loop", "scan") else written]


@lru_cache(maxsize=4096)  # a file may name any number of ops
def schema_of(op_type: str) -> Schema | None:
    """An overload's schema; None for any other call."""
    return _parsed(op_type) if op_type in rows() else None


@cache
def _parsed(op_type: str) -> Schema:
    listed, returns, tags = json.loads(rows()[op_type])
    arguments = []
    for name, kind, flags, alias, *default in listed:
        is_operand = kind.startswith("Tensor") or (kind == "Scalar" and not default)
        settings = "k" in flags, "w" in flags, alias, bool(default), next(iter(default), None)
        arguments.append(Argument(name, kind, *settings, is_operand))
    others = [a for a in arguments if not a.is_operand]
    return Schema(
        op_type,
        tuple(
            Slot(a.name, optional="?" in a.type or "[]" in a.type, variadic="[]" in a.type)
            for a in arguments
            if a.is_operand
        ),
        (Slot(OUTPUT, variadic=True),) if returns else (),
        {a.name: a.default for a in others},
        by_slot=True,
        closed=True,
        required_attrs=frozenset(a.name for a in others if not a.has_default and a.type[-1] != "?"),
        main_slots=(INPUT, OUTPUT),
        arguments=tuple(arguments),
        returns=tuple(map(tuple, returns)),
        tags=frozenset(tags),
    )


def packet(op_type: str) -> str:
    """An aten overload's short name, as `add` for `aten.add.Tensor`; "" for any other call."""
    return op_type.split(".")[1] if op_type.startswith("aten.") else ""

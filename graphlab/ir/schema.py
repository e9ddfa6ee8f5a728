"""An op's slots and attributes, and how a call's arguments land on them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from typing import Any

from graphlab.errors import GraphlabError, did_you_mean
from graphlab.ir.adjacency import Attrs, Port
from graphlab.ir.graph import index_of
from graphlab.ir.terms import Call, Term


@dataclass(frozen=True)
class Slot:
    """One named input or output."""

    name: str
    optional: bool = False
    variadic: bool = False
    attribute: bool = False  # an operand that rule authors see as an attribute
    group: str | None = None  # inputs of one group have one element type
    dtype: str | None = None  # the element type that a literal takes here


@dataclass(frozen=True)
class Signature:
    """What an op takes and gives. The main output comes first."""

    type: str
    inputs: tuple[Slot, ...] = ()
    outputs: tuple[Slot, ...] = ()
    attrs: Mapping[str, Any] = field(default_factory=dict)  # defaults; None where there is none
    by_slot: bool = False  # ports are (slot, index), not positions
    closed: bool = False  # there are no other attributes or inputs than those listed
    required_attrs: frozenset[str] = frozenset()
    main_slots: tuple[str, str] = ("input", "output")  # what a position means if no slot is known

    @cached_property
    def most_inputs(self) -> float:
        return inf if self.inputs and self.inputs[-1].variadic else len(self.inputs)

    def fault(self, inputs: Mapping[Port, object], attrs: Attrs) -> str | None:
        """What keeps an op with these inputs and attributes from being valid, if it is closed."""
        if not inputs.keys() >= self.required_inputs:
            missing = self.input_slot(min(self.required_inputs - inputs.keys()))
            return f"needs its input {missing and missing.name!r}"
        if len(inputs) > self.most_inputs:
            return f"has {len(inputs)} inputs, but takes at most {self.most_inputs}"
        if self.required_attrs and (absent := self.required_attrs - attrs.keys()):
            return f"needs its attribute {min(absent)!r}"
        return None

    @cached_property
    def input_index(self) -> dict[str, int]:
        return {slot.name: index for index, slot in enumerate(self.inputs)}

    @cached_property
    def operand_attrs(self) -> dict[str, Port]:
        """The attributes that arrive as operands, with their ports."""
        return {slot.name: self.input_port(slot.name) for slot in self.inputs if slot.attribute}

    @cached_property
    def free_ports(self) -> frozenset[Port]:
        """The operands that stand for attributes, and that a pattern need not name."""
        return frozenset(self.operand_attrs.values())

    @cached_property
    def required_inputs(self) -> frozenset[Port]:
        needed = (slot for slot in self.inputs if not slot.optional)
        return frozenset(self.input_port(slot.name) for slot in needed)

    @cached_property
    def required_outputs(self) -> tuple[Port, ...]:
        needed = [self.output_port(slot.name) for slot in self.outputs if not slot.optional]
        return tuple(needed) or (self.first_output,)

    @cached_property
    def first_output(self) -> Port:
        return self.output_port(0)

    def input_port(self, key: Port) -> Port:
        """The port of an input given by name, position or port."""
        return self._port(self.inputs, key, "input")

    def output_port(self, key: Port) -> Port:
        """The port of a result given by name, position or port."""
        return self._port(self.outputs, key, "output")

    def input_slot(self, port: Port) -> Slot | None:
        """The slot that an input port belongs to."""
        index = self.input_index.get(port[0]) if type(port) is tuple else index_of(port)
        if index is None or not self.inputs:
            return None
        return self.inputs[min(index, len(self.inputs) - 1)]

    def _port(self, slots: tuple[Slot, ...], key: Port, side: str) -> Port:
        if type(key) is tuple or (type(key) is int and not self.by_slot):
            return key
        if type(key) is int:
            if len(slots) == 1 and slots[0].variadic:
                return slots[0].name, key
            if key < len(slots):
                return slots[key].name, 0
            if not slots:  # an op that neither the table nor the program has
                return self.main_slots[side == "output"], key
            raise GraphlabError(f"{self.type} has no {side} number {key}: name the slot instead")
        names = [slot.name for slot in slots]
        if self.by_slot and (key in names or not self.closed):
            return str(key), 0
        if isinstance(key, str) and key in names:
            return names.index(key)
        raise GraphlabError(f"{self.type} has no {side} {key!r}{did_you_mean(str(key), names)}")

    def place(self, call: Call) -> tuple[Mapping[Port, object], Attrs]:
        """Split a call's arguments into inputs by port and attributes by name."""
        if call.ports is not None:
            return call.ports, dict(call.keywords)
        inputs: dict[Port, object] = {}
        attrs: Attrs = {}
        position = 0
        for argument in call.args:
            port = self.input_port(position) if self.by_slot else position
            if isinstance(argument, Term):
                inputs[port] = argument
                position += 1
            else:
                taken = self._spread(inputs, port, argument)
                position += 1 if self.by_slot else taken
        for name, argument in call.keywords.items():
            if self._is_input(name, argument):
                self._spread(inputs, self.input_port(name), argument)
            else:
                attrs[name] = argument
        return inputs, attrs

    def _is_input(self, name: str, argument: object) -> bool:
        if name in self.input_index and name not in self.operand_attrs:
            return True
        if not (holds_terms(argument) and _names_a_value(argument)):
            return False
        return name in self.operand_attrs or (self.by_slot and name not in self.attrs)

    @staticmethod
    def _spread(inputs: dict[Port, object], port: Port, argument: object) -> int:
        items: Sequence[object] = [argument]
        if isinstance(argument, list | tuple) and holds_terms(argument):
            items = argument
        for offset, item in enumerate(items):
            if item is not None:
                inputs[shifted(port, offset)] = item
        return len(items)


def shifted(port: Port, offset: int) -> Port:
    """The port `offset` places further along the same list."""
    return (port[0], port[1] + offset) if type(port) is tuple else index_of(port) + offset


def holds_terms(argument: object) -> bool:
    """Whether an argument is a term or a list with terms in it, as opposed to a literal."""
    if type(argument) is list or type(argument) is tuple:
        return any(isinstance(item, Term) for item in argument)
    return isinstance(argument, Term)


def _names_a_value(argument: object) -> bool:
    # A pattern's bare parameter may equally stand for an attribute.
    return not getattr(argument, "may_be_attribute", False)

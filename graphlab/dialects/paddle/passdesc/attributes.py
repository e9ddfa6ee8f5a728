"""The attribute expressions of a PassDesc, as functions of a match."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import NamedTuple

from graphlab.dialects.paddle.files.proto import OPAQUE, decode_attr, dims_of
from graphlab.dialects.paddle.files.schema import DTYPE_CODES, Message, codes
from graphlab.errors import Decline, GraphlabError
from graphlab.ir.values import Op, Value
from graphlab.rewrite.match.comparisons import same_attribute

ON_OPERATOR = codes("PassDesc.RoleType")["kOperator"]
_OPERATIONS = {code: name for name, code in codes("PassDesc.OperationType").items()}
_CONDITIONS = {code: name for name, code in codes("PassDesc.ConditionType").items()}
_SIGNS = {"kAdd": "+", "kSub": "-", "kMul": "*", "kDiv": "/", "kMod": "%"}
_SIGNS |= {"kEQ": "==", "kNE": "!=", "kGT": ">", "kGE": ">=", "kLT": "<", "kLE": "<="}
_ORDERS = {"kGT": operator.gt, "kGE": operator.ge, "kLT": operator.lt, "kLE": operator.le}


class Place(NamedTuple):
    """A match in the pattern's own terms: its ops by index and its values by name."""

    ops: list[Op]
    values: dict[str, Value]


class Scope(NamedTuple):
    """What an expression may name: the types of the pattern's ops, and its variables."""

    op_types: list[str]
    variables: Container[str]


@dataclass(frozen=True)
class Expression:
    """Something to work out for each match. `is_list` is None where only a match can tell."""

    text: str
    evaluate: Callable[[Place], object]
    is_list: bool | None = None
    is_size: bool = False  # a dimension, of which -1 says that it is unknown

    def number(self, place: Place) -> float:
        """The value as an operand of arithmetic or of an order."""
        value = self.evaluate(place)
        if not isinstance(value, int | float):
            raise GraphlabError(f"{self.text} is {value!r:.60}, where a number is needed")
        if self.is_size and value == -1:
            raise Decline(f"{self.text} is not known before the model runs", "unknown")
        return value

    def items(self, place: Place) -> list[int]:
        """The value, which must be a list."""
        value = self.evaluate(place)
        if not isinstance(value, list):
            raise GraphlabError(f"{self.text} is {value!r:.60}, where a list is needed")
        return value


def _need_numbers(*operands: Expression) -> None:
    if lists := [operand.text for operand in operands if operand.is_list]:
        raise GraphlabError(f"{lists[0]} is a list, where a number is needed")


def constant(message: Message, what: str) -> object:
    """The value of an `OpDesc.Attr`, which an error calls `what`."""
    value, kind = decode_attr(message)
    if kind == OPAQUE or kind.startswith(("BLOCK", "VAR")):
        raise GraphlabError(f"{what} has no type, or one that names blocks or variables")
    return value


def _variable_attribute(variable: str, name: str, scope: Scope) -> Expression:
    def shape(place: Place) -> list[int]:
        return dims_of(tuple(place.values[variable].shape))

    def dtype(place: Place) -> int | None:
        return DTYPE_CODES.get(place.values[variable].dtype)

    if variable not in scope.variables:
        raise GraphlabError(f"{variable!r} is no variable of the pattern")
    if name not in ("shape", "dtype"):
        raise GraphlabError(f"a variable has a shape and a dtype, but no {name!r}")
    return Expression(f"{variable}.{name}", shape if name == "shape" else dtype, name == "shape")


def _operator_attribute(index: int, name: str, scope: Scope) -> Expression:
    def evaluate(place: Place) -> object:
        op = place.ops[index]
        value = op.attr(name, "" if name in ("op_device", "op_namescope") else None)
        if value is None:
            raise Decline(f"{op.block.describe(op.node)} has no {name!r}", "attribute", op.node)
        return value

    if not 0 <= index < len(scope.op_types):
        raise GraphlabError(f"the pattern has no op number {index}")
    return Expression(f"{scope.op_types[index]}.{name}", evaluate)


def _element(whole: Expression, index: int) -> Expression:
    def evaluate(place: Place) -> object:
        items = whole.items(place)
        if not -len(items) <= index < len(items):
            raise Decline(f"{whole.text} is {items}, which has no element {index}")
        return items[index]

    return Expression(f"{whole.text}[{index}]", evaluate, False, is_size=bool(whole.is_list))


def _length(whole: Expression) -> Expression:
    if whole.is_list is False:
        raise GraphlabError(f"{whole.text} is no list, so it has no size")
    return Expression(f"len({whole.text})", lambda place: len(whole.items(place)), False)


def attribute(message: Message, scope: Scope) -> Expression:
    """A `PassDesc.Attr`: an attribute of a pattern op or variable, one element, or its length."""
    if message.HasField("element_name"):
        raise GraphlabError(f"{message.name!r} has no named element {message.element_name!r}")
    if message.role == ON_OPERATOR:
        found = _operator_attribute(message.op_index, message.name, scope)
    else:
        found = _variable_attribute(message.var_name, message.name, scope)
    if message.HasField("element_index"):
        found = _element(found, message.element_index)
    if message.HasField("operation"):
        if _OPERATIONS[message.operation] != "kSize":
            raise GraphlabError(f"{_OPERATIONS[message.operation]} of {found.text} has no operand")
        found = _length(found)
    return found


def _calculate(name: str, left: float, right: float) -> float:
    if name not in ("kDiv", "kMod"):
        return {"kAdd": operator.add, "kSub": operator.sub, "kMul": operator.mul}[name](left, right)
    if right == 0 or not math.isfinite(left):
        raise Decline(f"{left} {_SIGNS[name]} {right} has no value")
    if isinstance(left, float) or isinstance(right, float):
        return left / right if name == "kDiv" else math.fmod(left, right)
    quotient = abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)  # as in C++
    return quotient if name == "kDiv" else left - quotient * right


def _operand(message: Message, attr: str, value: str, scope: Scope) -> Expression:
    if message.HasField(attr) == message.HasField(value):
        raise GraphlabError("an operation or condition needs either an attribute or a constant")
    if message.HasField(attr):
        return attribute(getattr(message, attr), scope)
    found = constant(getattr(message, value), "a constant")
    return Expression(repr(found), lambda _: found, isinstance(found, list))


def computed(source: Message, holder: Message, scope: Scope) -> Expression:
    """The attribute `source`, after the operation of the map or condition that holds it."""
    left = attribute(source, scope)
    if not holder.HasField("operation"):
        return left
    name = _OPERATIONS[holder.operation.type]
    if name == "kSize":
        return _length(left)
    right = _operand(holder.operation, "attr", "value", scope)
    _need_numbers(left, right)
    return Expression(
        f"{left.text} {_SIGNS[name]} {right.text}",
        lambda place: _calculate(name, left.number(place), right.number(place)),
        is_list=False,
    )


def condition(message: Message, scope: Scope) -> Callable[[Place], None]:
    """An `AttrCondition`, as a function that declines where it does not hold."""
    left = computed(message.attr, message, scope)
    right = _operand(message, "condition_attr", "condition_value", scope)
    name = _CONDITIONS[message.type]
    if name in _ORDERS:
        _need_numbers(left, right)

    def require(place: Place) -> None:
        found: tuple[object, object]
        if name in _ORDERS:
            found = left.number(place), right.number(place)
            holds = _ORDERS[name](*found)
        else:
            found = left.evaluate(place), right.evaluate(place)
            holds = same_attribute(found[1], found[0]) == (name == "kEQ")
        if not holds:
            wanted = f"{left.text} {_SIGNS[name]} {right.text}"
            raise Decline(f"{wanted} does not hold: the two sides are {found[0]} and {found[1]}")

    return require

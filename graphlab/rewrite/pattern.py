"""The words of a pattern beyond `op`: parameters, alternatives, optional parts and scalars."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from graphlab.errors import GraphlabError
from graphlab.ir.schema import holds_terms
from graphlab.ir.terms import Call, Result, Term


class Param(Term):
    """A parameter of a pattern. It binds a value where it is an input, and else an attribute."""

    may_be_attribute = True

    def __init__(self, name: str, is_optional: bool = False) -> None:
        self.name = name
        self.is_optional = is_optional

    def __iter__(self) -> Iterator[Rest]:
        yield Rest(self.name)

    def __repr__(self) -> str:
        return f"optional({self.name})" if self.is_optional else self.name


class Rest(Term):
    """`*xs` in a pattern: binds all further inputs, as a list."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"*{self.name}"


class Choice(Term):
    """Alternatives, tried in order."""

    def __init__(self, options: tuple[Any, ...]) -> None:
        self.options = options

    def __repr__(self) -> str:
        return f"any_of({', '.join(map(repr, self.options))})"


@dataclass(frozen=True)
class Scalar:
    """A number, with the relative tolerance within which a constant counts as that number."""

    number: float
    tolerance: float

    def __repr__(self) -> str:
        return f"{self.number:g}"


def any_of(*options: Any) -> Choice:
    """Match one of several sub-patterns or attribute values. Unused parameters are None."""
    if not options:
        raise GraphlabError("any_of needs at least one option")
    return Choice(options)


def optional(part: Any) -> Term:
    """A parameter that may be absent (it is then None), or an op that may be skipped.

    `optional(op.Cast(x))` matches `op.Cast(x)` or else `x`, the op's first input.
    """
    if isinstance(part, Param):
        return Param(part.name, is_optional=True)
    call = part.call if isinstance(part, Result) else part
    if isinstance(call, Call):
        for argument in (*call.args, *call.keywords.values()):
            if holds_terms(argument):
                return Choice((part, argument))
    raise GraphlabError(f"optional takes a parameter or an op with an input, not {part!r}")


def scalar(number: float, *, tolerance: float) -> Scalar:
    """A number with its own relative tolerance. `tolerance=0` asks for exactly that number."""
    return Scalar(number, tolerance)

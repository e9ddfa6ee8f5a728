"""The words of a pattern beyond `op`: parameters, alternatives, optional parts and scalars."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass
from keyword import iskeyword

from graphlab.errors import GraphlabError
from graphlab.ir.schema import holds_terms
from graphlab.ir.terms import Call, Result, Term

MATCH = "match"  # the parameter under which `where` and `replace` get the match


@dataclass(eq=False)
class Param(Term):
    """A parameter of a pattern. It binds a value where it is an input, and else an attribute."""

    name: str
    is_optional: bool = False
    may_be_attribute = True

    def __iter__(self) -> Iterator[Rest]:
        yield Rest(self.name)

    def __repr__(self) -> str:
        return f"optional({self.name})" if self.is_optional else self.name


@dataclass(eq=False)
class Rest(Term):
    """`*xs` in a pattern: binds all further inputs, as a list."""

    name: str

    def __repr__(self) -> str:
        return f"*{self.name}"


@dataclass(eq=False)
class Choice(Term):
    """Alternatives, tried in order."""

    options: tuple[object, ...]

    def __repr__(self) -> str:
        return f"any_of({', '.join(map(repr, self.options))})"


@dataclass(frozen=True)
class Scalar:
    """A number, with the relative tolerance within which a constant counts as that number."""

    number: float
    tolerance: float

    def __repr__(self) -> str:
        return f"{self.number:g}"


def any_of(*options: object) -> Choice:
    """Match one of several sub-patterns or attribute values. Unused parameters are None.

    >>> from graphlab import Rule, op
    >>> Rule("half", lambda x: any_of(op.Div(x, 2.0), op.Mul(x, 0.5)))
    <rule half: any_of(Div(x, 2.0), Mul(x, 0.5))>

    Raises GraphlabError if there is no option.
    """
    if not options:
        raise GraphlabError("any_of needs at least one option")
    return Choice(options)


def optional(part: object) -> Term:
    """A parameter that may be absent (it is then None), or an op that may be skipped.

    >>> from graphlab import Rule, op
    >>> Rule("relu", lambda x: op.Relu(optional(op.Cast(x))))
    <rule relu: Relu(any_of(Cast(x), x))>

    Raises GraphlabError for anything else, such as an op with no input.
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
    """A number with its own relative tolerance. `tolerance=0` asks for exactly that number.

    >>> from graphlab import Rule, op
    >>> Rule("one", lambda x: op.Mul(x, scalar(1.0, tolerance=0)))
    <rule one: Mul(x, 1)>
    """
    return Scalar(number, tolerance)


def parameter_name(written: str, taken: Container[str]) -> str:
    """A name for a value that `where` and `replace` can have as a parameter."""
    name = re.sub(r"\W+|^(?=\d|$)", "_", written)
    name = name if name.isidentifier() else re.sub(r"\W", "_", name, flags=re.ASCII)
    while name in taken or name in (MATCH, "gl", "op") or iskeyword(name):
        name += "_"
    return name

"""Writes a pattern as the Python that makes it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from keyword import iskeyword
from typing import NamedTuple

import numpy as np

from graphlab.errors import GraphlabError
from graphlab.ir.block import Block
from graphlab.ir.terms import Call, Result, Term
from graphlab.rewrite.pattern import Choice, Param, Rest, Scalar, parameter_name

WIDTH = 88
INDENT = "    "


class Bracket(NamedTuple):
    """Code that takes one line if it fits, and else a line for each item."""

    opening: str
    items: Sequence[Code]
    closing: str


Code = str | Bracket


def layout(code: Code, indent: str = "") -> str:
    """The text of some code that starts after `indent`."""
    flat = _flat(code)
    if isinstance(code, str) or not code.items or len(indent + flat) < WIDTH:
        return flat
    inner = indent + INDENT
    lines = "".join(f"{inner}{layout(item, inner)},\n" for item in code.items)
    return f"{code.opening}\n{lines}{indent}{code.closing.removeprefix(',')}"


def _flat(code: Code) -> str:
    if isinstance(code, str):
        return code
    return f"{code.opening}{', '.join(map(_flat, code.items))}{code.closing}"


def wrapped(before: str, code: Code, after: str = "") -> Code:
    """The code with text on either side."""
    if isinstance(code, str):
        return before + code + after
    return Bracket(before + code.opening, code.items, code.closing + after)


def literal(value: object) -> str:
    """A plain value as Python. Raises GraphlabError if it has no such form.

    >>> literal(np.float32([1e-5, np.inf])), literal("a")
    ('[1e-05, float("inf")]', '"a"')
    """
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, np.ndarray | np.generic):
        # The fewest digits that give the same number in its own type.
        value = float(str(np.asarray(value)[()])) if "float" in value.dtype.name else value.item()
    if isinstance(value, float):
        with np.errstate(over="ignore"):
            is_single = float(np.float32(value)) == value
        value = float(str(np.float32(value))) if is_single else value
        return repr(value) if math.isfinite(value) else f'float("{value}")'
    if isinstance(value, str):
        return repr(str(value)) if '"' in value else f'"{repr(str(value))[1:-1]}"'
    if value is None or type(value) in (bool, int, bytes):
        return repr(value)
    raise GraphlabError(f"a {type(value).__name__} cannot be written as Python")


def _is_name(text: str) -> bool:
    return text.isascii() and text.isidentifier() and not iskeyword(text)


def _short(op_type: str, block: Block | None) -> str:
    """An op type without the prefix that its dialect takes for granted."""
    last = op_type.rpartition(".")[2]
    return last if block and block.dialect.canonical(last) == op_type else op_type


def word_for(op_type: str, block: Block | None) -> str:
    """An op type as a part of a name."""
    return _short(op_type, block).rpartition(":")[2].lower()


def _parts(term: object) -> Iterable[object]:
    match term:
        case Call():
            return *term.args, *term.keywords.values()
        case Result():
            return (term.call,)
        case Choice():
            return term.options
    return term if isinstance(term, list | tuple) else ()


class _Writer:
    """Writes terms from left to right, as Python runs them. What is used twice gets a name."""

    def __init__(self, params: Sequence[str], outputs: object, block: Block | None) -> None:
        self.block, self.taken = block, set(params)
        self.names: dict[Term, str] = {}
        self.uses: Counter[Term] = Counter()
        waiting = [outputs]
        while waiting:
            term = waiting.pop()
            if isinstance(term, Call | Choice):
                self.uses[term] += 1
                if self.uses[term] > 1:
                    continue
            waiting += _parts(term)

    def code(self, term: object) -> Code:
        match term:
            case Param():
                return f"gl.optional({term.name})" if term.is_optional else term.name
            case Rest():
                return f"*{term.name}"
            case Scalar():
                return f"gl.scalar({term.number!r}, tolerance={term.tolerance!r})"
            case Result():
                return wrapped("", self.code(term.call), self._selector(term))
            case Call() | Choice():
                return self.names.get(term) or self._first_use(term)
            case list() | tuple() if any(isinstance(item, Term | Scalar) for item in term):
                return Bracket("[", [self.code(item) for item in term], "]")
        return literal(term)

    def _first_use(self, term: Call | Choice) -> Code:
        if isinstance(term, Call):
            code, hint = self._call(term), word_for(term.type, self.block)
        else:
            code, hint = Bracket("gl.any_of(", list(map(self.code, term.options)), ")"), "either"
        if self.uses[term] == 1:
            return code
        name = self.names[term] = parameter_name(f"{hint}_out", self.taken)
        self.taken.add(name)
        return wrapped(f"({name} := ", code, ")")

    def _call(self, call: Call) -> Code:
        if call.ports is not None:
            raise GraphlabError(f"the ports of {call.type} cannot be written as Python")
        items = [self.code(argument) for argument in call.args]
        for name, argument in call.keywords.items():
            ends = (f"{name}=", "") if _is_name(name) else (f"**{{{literal(name)}: ", "}")
            items.append(wrapped(ends[0], self.code(argument), ends[1]))
        short = _short(call.type, self.block)
        is_attribute = _is_name(short) and not short.startswith("_")
        head = f"op.{short}(" if is_attribute else f"op[{literal(short)}]("
        return Bracket(head, items, f").named({literal(call.label)})" if call.label else ")")

    def _selector(self, result: Result) -> str:
        call, key = result.call, result.key
        if call.results:
            return f".outs({call.results})[{key}]"
        if key == 0 or (self.block and key == self.block.signature(call.type).first_output):
            return ""
        key = key[0] if isinstance(key, tuple) and not key[1] else key
        return f".out({literal(key) if isinstance(key, str) else key})"


def pattern_code(
    params: Sequence[str], outputs: Sequence[object], block: Block | None = None
) -> Code:
    """A lambda that gives these terms. With a `block`, it leaves out what that dialect assumes."""
    writer = _Writer(params, outputs, block)
    codes = [writer.code(output) for output in outputs]
    head = f"lambda {', '.join(params)}: " if params else "lambda: "
    return wrapped(head, codes[0] if len(codes) == 1 else Bracket("(", codes, ")"))

"""Size expressions, such as `2*s0 + FloorDiv(s1, 2)`. They are parsed, and never evaluated.

A file spells them as SymPy's `srepr` does. A graph holds the short form, and in its meta `symbols`
has each symbol's assumptions and `hints` the sizes of the example.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from typing import TypeAlias, TypeVar

from graphlab.dialects.torch.effects import names
from graphlab.errors import GraphlabError

T = TypeVar("T")
# A number, a symbol's name, or a function's name and its arguments.
Tree: TypeAlias = "int | float | str | tuple[str, tuple[Tree, ...]]"
Symbols = dict[str, dict[str, bool]]
MAX_LENGTH = 10_000
MAX_DEPTH = 40
MAX_EXPONENT = 64
FUNCTIONS = names(
    """Add Mul Pow Rational Max Min Abs Mod And Or Not Equality Unequality GreaterThan LessThan
    StrictGreaterThan StrictLessThan Piecewise ExprCondPair floor ceiling FloorDiv ModularIndexing
    Where PythonMod CleanDiv CeilToInt FloorToInt CeilDiv LShift RShift PowByNatural FloatPow
    FloatTrueDiv IntTrueDiv IsNonOverlappingAndDenseIndicator TruncToFloat TruncToInt RoundToInt
    RoundDecimal ToFloat Identity OpaqueUnaryFn_sqrt BitwiseFn_bitwise_and BitwiseFn_bitwise_or"""
)
USUAL_ASSUMPTIONS = {"positive": True, "integer": True}
_POWERS = names("Pow PowByNatural FloatPow LShift RShift")
_SYMBOL = re.compile(r"[a-z]{1,3}\d{1,9}")
_ASSUMPTIONS = names("integer positive nonnegative real nonzero finite negative")


def _refuse(text: str) -> GraphlabError:
    return GraphlabError(f"{text!r:.80} is not a size expression")


def parse(text: str, symbols: Symbols) -> Tree:
    """The tree of either form. It adds to `symbols`. Raises GraphlabError for any other text.

    >>> short(parse("Mul(Integer(2), Symbol('s0', integer=True))", {}))
    '2*s0'
    """

    def tree(node: ast.expr, depth: int) -> Tree:
        def parts(name: str, items: list[ast.expr]) -> Tree:
            return name, tuple(tree(item, depth + 1) for item in items)

        match node if depth < MAX_DEPTH else None:
            case ast.Constant(int() | float() as number) if abs(number) < 1 << 70:
                return number
            case ast.UnaryOp(ast.USub(), operand):
                inner = tree(operand, depth + 1)
                return -inner if isinstance(inner, int | float) else ("Mul", (-1, inner))
            case ast.Name("true" | "false" as word):
                return word == "true"
            case ast.Name(name) if _SYMBOL.fullmatch(name):
                return name
            case ast.BinOp(left, ast.Add() | ast.Mult() as sign, right):
                return parts("Add" if isinstance(sign, ast.Add) else "Mul", [left, right])
            case ast.BinOp(left, ast.Sub(), right):
                return parts("Add", [left, ast.UnaryOp(ast.USub(), right)])
            case ast.Call(ast.Name("Integer"), [number_node], []):
                return tree(number_node, depth + 1)
            case ast.Call(ast.Name("Float"), [ast.Constant(str(digits))]):
                if re.fullmatch(r"-?\d{1,40}\.?\d{0,40}(e[-+]?\d{1,2})?", digits):
                    return float(digits)
            case ast.Call(ast.Name("Symbol"), [ast.Constant(str(name))], keywords):
                stated = {str(k.arg): getattr(k.value, "value", None) is True for k in keywords}
                if _SYMBOL.fullmatch(name) and stated.keys() <= _ASSUMPTIONS:
                    symbols[name] = stated
                    return name
            case ast.Call(ast.Name(name), arguments, []) if name in FUNCTIONS:
                return parts(name, arguments)
        raise _refuse(text)

    try:
        found = tree(ast.parse(text, mode="eval").body, 0) if len(text) < MAX_LENGTH else None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        found = None
    if found is None or _degree(found) > MAX_EXPONENT:
        raise _refuse(text)
    return found


class Sizes:
    """Reads the size expressions of one program, and collects its `symbols` and `hints`."""

    def __init__(self) -> None:
        self.symbols: Symbols = {}
        self.hints: dict[str, object] = {}
        self.read = cache(self._read)

    def _read(self, text: str) -> int | str:
        tree = parse(text, self.symbols)
        return tree if type(tree) is int else short(tree)


def _degree(tree: Tree) -> float:
    """How often powers multiply the digits of a number. SymPy would work out `9**9**9`."""
    if not isinstance(tree, tuple):
        return 1
    name, items = tree
    inner = max(map(_degree, items), default=1)
    if name not in _POWERS or not items:
        return inner
    if isinstance(items[-1], int | float):
        return inner * max(abs(items[-1]), 1)
    return inner * 8 if isinstance(items[-1], str) else MAX_EXPONENT + 1


@lru_cache(maxsize=4096)
def tree_of(text: str) -> Tree:
    """`parse` for the short form."""
    return parse(text, {})


def fold(
    tree: Tree, leaf: Callable[[int | float | str], T], call: Callable[[str, list[T]], T]
) -> T:
    """A tree's value, from those of its leaves and functions."""
    if isinstance(tree, tuple):
        return call(tree[0], [fold(item, leaf, call) for item in tree[1]])
    return leaf(tree)


def short(tree: Tree) -> str:
    """The form that a graph holds."""

    def call(name: str, items: list[str]) -> str:
        if name == "Mul" and items:
            return "*".join(f"({item})" if " + " in item else item for item in items)
        return " + ".join(items) if name == "Add" and items else f"{name}({', '.join(items)})"

    return fold(tree, str, call)


def srepr(text: str, symbols: Mapping[str, Mapping[str, bool]]) -> str:
    """The form that a file holds."""

    def leaf(item: int | float | str) -> str:
        if isinstance(item, str):
            assumed = symbols.get(item, USUAL_ASSUMPTIONS)
            stated = "".join(f", {k}={v is True}" for k, v in assumed.items() if k in _ASSUMPTIONS)
            return f"Symbol({item!r}{stated})"
        if isinstance(item, bool):
            return str(item).lower()
        return f"Integer({item})" if isinstance(item, int) else f"Float('{item}', precision=53)"

    return fold(tree_of(text), leaf, lambda name, items: f"{name}({', '.join(items)})")


_GUARD_OPERATORS = (ast.boolop, ast.operator, ast.unaryop, ast.cmpop)
_GUARD_OPERATIONS = (ast.BoolOp, ast.BinOp, ast.UnaryOp, ast.Compare, ast.IfExp)
_GUARD_PARTS = (ast.Expression, ast.Subscript, ast.Constant, ast.Tuple, ast.Load)
_GUARD_NAMES = names("L math torch max min abs round int float")
_GUARD_CALLS = names(
    """size stride storage_offset trunc floor ceil sqrt
    sym_float sym_max sym_min sym_int _sym_sqrt"""
)


def check_guard(code: str) -> None:
    """Raise GraphlabError unless a guard only compares sizes, since torch will execute it."""

    def is_input(node: ast.expr) -> bool:
        while isinstance(node, ast.Attribute | ast.Subscript):
            node = node.value
        return isinstance(node, ast.Name) and node.id == "L"

    def is_harmless(node: ast.AST) -> bool:
        match node:
            case ast.Name(name):
                return name in _GUARD_NAMES
            case ast.Call(ast.Attribute(_, name), _, []):
                return name in _GUARD_CALLS
            case ast.Call(function, _, keywords):
                return isinstance(function, ast.Name) and not keywords
            case ast.Attribute(value, name):
                return name in _GUARD_CALLS or (is_input(value) and not name.startswith("_"))
            case ast.Constant(str(text)):
                return is_plain_text(text)
        return isinstance(node, (*_GUARD_OPERATORS, *_GUARD_OPERATIONS, *_GUARD_PARTS))

    try:
        is_short = len(code) < MAX_LENGTH and code.isprintable() and "#" not in code
        if is_short and all(map(is_harmless, ast.walk(ast.parse(code, mode="eval")))):
            return
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        pass
    raise GraphlabError(f"the guard {code!r:.80} does more than compare sizes")


def is_plain_text(text: str) -> bool:
    """Whether text stays text when torch pastes it between quotes, in the code that it makes."""
    return text.isprintable() and not re.search(r"""["'\\{}]""", text)

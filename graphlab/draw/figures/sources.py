"""The source text of a rule's functions, where their file or notebook cell can be read."""

from __future__ import annotations

import ast
import inspect
import linecache
import textwrap
from collections.abc import Callable
from functools import lru_cache

from graphlab.draw.text import shorten

_WIDTH = 84  # characters
_MAX_LINES = 14


def expression_of(function: Callable[..., object]) -> str:
    """The expression of a lambda, or of a function that only returns one. Otherwise empty."""
    match _body_of(function):
        case source, [ast.Return(value=ast.expr() as value)]:
            return shorten(" ".join((ast.get_source_segment(source, value) or "").split()), 300)
    return ""


def code_lines(function: Callable[..., object]) -> list[str]:
    """A function's body in a few short lines."""
    source, body = _body_of(function)
    code = expression_of(function) or "\n".join(_segment(source, each) for each in body)
    lines = []
    for line in code.splitlines():
        indent = " " * (len(line) - len(line.lstrip()) + 6)
        lines += textwrap.wrap(line, _WIDTH, subsequent_indent=indent[: _WIDTH // 2])
    if len(lines) <= _MAX_LINES:
        return lines
    half = _MAX_LINES // 2 - 1  # the end says what is built
    return [*lines[:half], f"… {len(lines) - 2 * half:,} more lines", *lines[-half:]]


def source_of(function: Callable[..., object]) -> str:
    """A function or a lambda as it was written, without the rest of its line. Otherwise empty."""
    source, node = _definition(function)
    return "" if node is None else _segment(source, node)


def _segment(source: str, node: ast.stmt | ast.expr) -> str:
    text = ast.get_source_segment(source, node) or ""
    return textwrap.dedent(" " * node.col_offset + text).strip()


def _body_of(function: Callable[..., object]) -> tuple[str, list[ast.stmt]]:
    """The text of the function's file, and its statements without the docstring."""
    source, node = _definition(function)
    if isinstance(node, ast.Lambda):
        return source, [ast.Return(node.body)]
    return source, [] if node is None else node.body[ast.get_docstring(node) is not None :]


def _definition(function: Callable[..., object]) -> tuple[str, ast.Lambda | ast.FunctionDef | None]:
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None:
        return "", None
    source = "".join(linecache.getlines(code.co_filename))
    steps = {(line, start) for line, _, start, end in code.co_positions() if end}
    for node in _functions_in(source):
        if isinstance(node, ast.Lambda):
            if code.co_name == "<lambda>" and (node.body.lineno, node.body.col_offset) in steps:
                return source, node
        elif node.name == code.co_name:
            if min([node.lineno, *(d.lineno for d in node.decorator_list)]) == code.co_firstlineno:
                return source, node
    return source, None


@lru_cache(maxsize=16)
def _functions_in(source: str) -> list[ast.Lambda | ast.FunctionDef]:
    try:
        tree = ast.parse(source)
    except SyntaxError:  # a notebook cell with magics
        return []
    return [node for node in ast.walk(tree) if isinstance(node, ast.Lambda | ast.FunctionDef)]

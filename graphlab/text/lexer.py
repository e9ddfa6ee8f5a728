"""Cuts program text into tokens, and says where a fault lies."""

from __future__ import annotations

import json
import re
from array import array
from collections.abc import Iterator

from graphlab.errors import GraphlabError

VERSION = 1
MAX_BRACKETS = 64

BARE_NAME = r"(?:[^\W\d]|[/%])(?:[\w./@%]++|::)*+"
WORDS = {"true": True, "false": False, "none": None, "True": True, "False": False, "None": None}
LITERALS = {*WORDS, "inf", "nan"}
KEYWORDS = {"graphlab", "dialect", "set", "input", "output", "state", "var", "outer", "function"}
RESERVED = {*LITERALS, *KEYWORDS, "_", "const", "param"}

# A token is its own text. A line break is "\n" with the indentation after it.
_TOKEN = re.compile(
    rf"""[^\S\n]*+(?:\#[^\n]*+)?+(
        b64"[^"\n]*+"
      | {BARE_NAME}(?:'\d++)?+
      | \n[^\S\n]*+
      | [-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?+ | -inf
      | "(?:[^"\\\n]++|\\.)*+" | '[^'\\\n]*+' | `(?:[^`\\\n]++|\\.)*+`(?:'\d++)?+
      | [@$]\d++ | \.\.\. | .
    )""",
    re.VERBOSE,
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_BRACKETS = {*_CLOSERS, *_CLOSERS.values()}
_IS_LABEL = re.compile(r"`.|[^\W\d](?!64\")|[/%]").match
END = "\n<end>"

Label = tuple[str, int]  # a value's name, and which of the values of that name it is


class ParseError(GraphlabError):
    """A fault in program text, with its place counted from 1."""

    line = column = 0


class Tokens:
    """The tokens of a text, and how far they are read. Lines go on inside brackets."""

    def __init__(self, text: str, origin: str = "") -> None:
        self.text, self.origin = f"\n{text}\n", origin
        self.items: list[str] = []
        self.starts = array("q")
        self.at = 0
        self._scan()

    def _scan(self) -> None:
        items, starts = self.items, self.starts
        opened: list[int] = []
        seen: dict[str, str] = {}
        for found in _TOKEN.finditer(self.text):
            token = found[1]
            if token[0] == "\n":
                if opened:
                    continue
                if items and items[-1][0] == "\n":
                    items[-1] = token
                    continue
            items.append(seen.setdefault(token, token))
            starts.append(found.start(1))
            if token in _BRACKETS:
                if token in _CLOSERS:
                    opened.append(len(items) - 1)
                    if len(opened) > MAX_BRACKETS:
                        raise self.error(f"brackets nest more than {MAX_BRACKETS} deep", opened[-1])
                elif not opened:
                    raise self.error(f"this {token!r} closes nothing", len(items) - 1)
                elif _CLOSERS[items[opener := opened.pop()]] != token:
                    raise self.error(f"this {items[opener]!r} is closed by {token!r}", opener)
        if opened:
            raise self.error(f"this {items[opened[-1]]!r} is never closed", opened[-1])
        items += [END] * 3
        starts.extend([len(self.text) - 1] * 3)

    def error(self, cause: str, at: int | None = None) -> ParseError:
        """The error for a fault at a token; by default, at the next one."""
        offset = max(1, self.starts[self.at if at is None else at])
        line = self.text.count("\n", 0, offset)
        column = offset - self.text.rfind("\n", 0, offset)
        origin = f"{self.origin}: " if self.origin else ""
        error = ParseError(f"{origin}line {line}, column {column}: {cause}")
        error.line, error.column = line, column
        return error

    def unexpected(self, wanted: str) -> ParseError:
        """The error for a next token that is not what the grammar needs."""
        token = self.peek()
        if token in ('"', "'", "`"):
            return self.error(f"this {token} is never closed")
        found = "the end of the line" if token[0] == "\n" else repr(token[:40])
        return self.error(f"expected {wanted}, found {found}")

    def peek(self, ahead: int = 0) -> str:
        return self.items[self.at + ahead]

    def take(self) -> str:
        self.at += 1
        return self.items[self.at - 1]

    def accept(self, token: str) -> bool:
        """Pass over the next token if it is this one."""
        if self.items[self.at] != token:
            return False
        self.at += 1
        return True

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.unexpected(repr(token))

    def until(self, closer: str) -> Iterator[None]:
        """Stop at each item of a list with commas, which the caller reads, then pass the closer."""
        while not self.accept(closer):
            yield
            if not self.accept(",") and self.items[self.at] != closer:
                raise self.unexpected(f"',' or {closer!r}")

    def commas(self) -> Iterator[None]:
        """Stop at each item of a list with commas that has no brackets and is not empty."""
        yield
        while self.accept(","):
            yield

    def at_line_end(self) -> bool:
        return self.items[self.at][0] == "\n"

    def indentation(self) -> int:
        """At the end of a line: how far the next one is indented, or -1 if there is none."""
        if not self.at_line_end():
            raise self.unexpected("the end of the line")
        return -1 if self.peek(1) is END else len(self.peek()[1:].expandtabs(4))

    def at_label(self, ahead: int = 0) -> bool:
        return _IS_LABEL(self.items[self.at + ahead]) is not None

    def label(self, wanted: str = "a name") -> Label:
        """Read `name`, `name'2` or a name in backquotes."""
        token = self.items[self.at]
        if not _IS_LABEL(token):
            raise self.unexpected(wanted)
        number = 0
        if "'" in token and token[-1] != "`":
            token, _, digits = token.rpartition("'")
            number = int(digits[:18])
        if token[0] == "`":
            escaped = re.sub(r'(\\.)|"', lambda found: found[1] or '\\"', token[1:-1])
            token = self.unquoted(f'"{escaped}"')
        self.at += 1
        return token, number

    def name(self, wanted: str = "a name") -> str:
        """Read a name that has no number."""
        name, number = self.label(wanted)
        if number:
            self.at -= 1
            raise self.unexpected(wanted)
        return name

    def unquoted(self, quoted: str) -> str:
        """The text of the next token, given as a JSON string."""
        try:
            return str(json.loads(quoted, strict=False))
        except ValueError as error:
            raise self.error("a backslash in this text starts no known escape") from error

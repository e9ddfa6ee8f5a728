"""Makes any name fit to show, and measures it the same on every machine."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from collections.abc import Iterable
from functools import cache, lru_cache
from unicodedata import combining, east_asian_width

from graphlab._support.formatting import visible

FONTS = ("Helvetica", "Arial", "Liberation Sans")  # three fonts with the same widths

# Helvetica's advance widths, in thousandths of the font size.
_WIDTHS = {
    char: width
    for width, chars in {
        222: "ijl'",
        278: " !,./:;I[\\]ft|·",
        333: "()-`r{}›",
        389: '"*',
        500: "Jcksvxyz^",
        556: "#$0123456789?L_abdeghnopqu",
        584: "+<=>~×−≤≥≠",
        611: "FTZ",
        667: "&ABEKPSVXY",
        722: "CDHNRUw",
        778: "GOQ",
        833: "Mm",
        1000: "%@W…→←↑↓",
    }.items()
    for char in chars
}
_BOLD = 1.08


@lru_cache(maxsize=8192)
def text_width(text: str, size: float, bold: bool = False) -> float:
    """How wide one line is, in pixels."""
    thousandths = sum(map(_width, visible(text)))
    return thousandths * size / 1000 * (_BOLD if bold else 1)


@cache
def _width(char: str) -> int:
    if char in _WIDTHS:
        return _WIDTHS[char]
    if combining(char):
        return 0
    return 1050 if east_asian_width(char) in "WF" else 700


def shorten(text: str, limit: int = 40) -> str:
    """Cut the middle out of a long name: its end tends to tell it from its neighbours.

    >>> shorten("encoder.layer.0.attention.query.weight", 24)
    'encoder…ion.query.weight'
    """
    if len(text) <= limit:
        return text
    head = limit // 3 - 1
    return f"{text[:head]}…{text[head + 1 - limit :]}"


def short_name(name: str, limit: int = 26) -> str:
    """The last parts of a name that is a long path.

    >>> short_name("encoder.layer.0.attention.query.weight")
    '…0.attention.query.weight'
    """
    if len(name) <= limit:
        return name
    tail = re.search(r"(?<=[./]).{10,}", name[-limit:], re.DOTALL)
    return f"…{tail[0]}" if tail else shorten(name, limit)


def wrap(text: str, width: float, size: float) -> list[str]:
    """Break a sentence into lines of about `width` pixels."""
    whole = text_width(text, size)
    if whole <= width:
        return [text] if text else []
    text = visible(text)
    return textwrap.wrap(
        text, max(8, int(len(text) * width / whole * 0.96)), break_on_hyphens=False
    )


def tally(names: Iterable[str], most: int = 3) -> str:
    """The commonest names with their counts.

    >>> tally("abacab", most=2)
    '3 a, 2 b, …'
    """
    counts = Counter(names)
    shown = [f"{count:,} {shorten(name, 24)}" for name, count in counts.most_common(most)]
    return ", ".join(shown + ["…"] * (len(counts) > most))


def rounded(number: float) -> str:
    """A measure in three digits.

    >>> rounded(0.25), rounded(1234), rounded(999_999), rounded(2.5e9)
    ('0.25', '1.23 k', '1 M', '2.5 G')
    """
    number = float(f"{number:.3g}")
    for unit, size in (("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if size <= abs(number) < size * 1000:
            return f"{number / size:.3g} {unit}"
    return f"{number:.3g}"

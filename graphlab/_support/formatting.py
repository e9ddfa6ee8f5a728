"""Counts, sizes and names as messages, tables and pictures word them."""

from __future__ import annotations

from collections.abc import Sequence


def counted(number: int, one: str, many: str = "") -> str:
    """A number with its noun.

    >>> counted(1, "op"), counted(1200, "op"), counted(2, "match", "matches")
    ('1 op', '1,200 ops', '2 matches')
    """
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def first_few(texts: Sequence[str], most: int) -> str:
    """The start of a list, and how much of it is left out.

    >>> first_few(["a", "b", "c"], 2)
    'a, b and 1 more'
    """
    return ", ".join(texts[:most]) + f" and {len(texts) - most:,} more" * (len(texts) > most)


def byte_text(count: float) -> str:
    """A number of bytes in the unit that suits it.

    >>> byte_text(512), byte_text(3 << 19)
    ('512 B', '1.5 MiB')
    """
    power = min(4, max(0, int(count).bit_length() - 1) // 10)
    return f"{count / 1024**power:.1f} {'KMGT'[power - 1]}iB" if power else f"{count:.0f} B"


def visible(text: str) -> str:
    r"""The text with control characters spelt out, as no format can show them as they are.

    >>> print(visible("a\nb\x00 <名>"))
    a\nb\x00 <名>
    """
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)

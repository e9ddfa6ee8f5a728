"""String attributes and elements, which the formats store as bytes."""

from __future__ import annotations


def text_of(raw: bytes) -> str | bytes:
    """A stored string. One that is not UTF-8, such as a compiled engine, stays bytes."""
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw


def bytes_of(text: str | bytes) -> bytes:
    """The inverse of `text_of`."""
    return text if isinstance(text, bytes) else text.encode()

"""The errors that a user can cause."""

from __future__ import annotations

import os
import traceback
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

from graphlab._support.formatting import visible


class GraphlabError(Exception):
    """Bad input, a broken graph or a faulty rule. The message names the place and the cause."""

    def __str__(self) -> str:
        return visible(super().__str__())  # it may quote a model


class Decline(GraphlabError):
    """One rewrite is refused; the program stays as it was and the run goes on.

    Raise it in a rule's `where` or `replace` to give `explain` a sentence of your own.
    """

    def __init__(self, message: str, reason: str = "where", node: int | None = None) -> None:
        super().__init__(message)
        self.reason = reason
        self.node = node


@contextmanager
def reporting(action: str, path: str | os.PathLike[str]) -> Iterator[None]:
    """Turn an OSError into a GraphlabError such as "cannot read PATH: Permission denied"."""
    try:
        yield
    except OSError as error:
        raise GraphlabError(f"cannot {action} {path}: {error.strerror or error}") from error


def cause_of(error: BaseException) -> str:
    """An error from a user's function in one line, with the place in their own code."""
    if isinstance(error, GraphlabError):
        return str(error)
    ours = os.path.dirname(__file__) + os.sep
    frames = [
        f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(ours)
    ]
    place = f" ({os.path.basename(frames[0].filename)}:{frames[0].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{place}"


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A suffix for a message that offers the nearest known word, or nothing.

    >>> did_you_mean("matmul", ["MatMul", "Mul"])
    "; did you mean 'MatMul'?"
    >>> did_you_mean("Add", ["pad3d", "elementwise_add", "index_add", "scatter_nd_add"])
    "; did you mean 'elementwise_add' or 'index_add'?"
    """
    word, by_lower = word.lower(), {name.lower(): name for name in sorted(known)}
    nearest = get_close_matches(word, by_lower, n=1)
    if not get_close_matches(word, nearest, cutoff=0.8):  # a short word resembles many by chance
        nearest = [name for name in by_lower if name.partition("_")[2] == word][:3] or nearest
    listed = " or ".join(repr(by_lower[name]) for name in nearest)
    return f"; did you mean {listed}?" if listed else ""


def nearest_or_all(word: str, known: Collection[str], lead: str = "it has") -> str:
    """`did_you_mean` for a short list of choices, which it names if none is near.

    >>> nearest_or_all("speed", ["flops", "memory"])
    '; it has flops, memory'
    """
    return did_you_mean(word, known) or f"; {lead} {', '.join(known) or 'none'}"

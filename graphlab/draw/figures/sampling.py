"""Chooses the steps for a format that has no room for thousands of them."""

from __future__ import annotations

from collections.abc import Iterable

from graphlab.errors import GraphlabError
from graphlab.rewrite.trace import Step, Trace


def chosen_steps(trace: Trace, wanted: Iterable[int] | slice | None, most: int) -> list[Step]:
    """The steps that are `wanted`, by index. By default all, or `most` of a longer trace.

    Those are the first wrong step, the first step of each rule, and others spread evenly.
    """
    if isinstance(wanted, slice):
        return trace[wanted]
    if wanted is not None:
        indices = list(wanted) if isinstance(wanted, Iterable) else [wanted]
        if not all(hasattr(index, "__index__") for index in indices):
            raise GraphlabError(f"steps= takes the indices of steps, not {wanted!r}")
        return [trace[index] for index in indices]
    if len(trace) <= most:
        return list(trace)
    firsts: dict[str, int] = {}
    for step in trace:
        firsts.setdefault(step.rule, step.index)
    wrong = getattr(trace.verdict, "step", None)
    needed = list(dict.fromkeys([*([] if wrong is None else [wrong]), *firsts.values()]))[:most]
    room = most - len(needed)
    spread = ((len(trace) - 1) * (number + 1) // room for number in range(room))
    return [trace[index] for index in sorted({*needed, *spread})]

"""Remembers each notebook cell's exploration, so that running the cell again keeps the place."""

from __future__ import annotations

import sys
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TypeVar

from graphlab.explorer.session import Session
from graphlab.ir.graph import all_nodes

S = TypeVar("S", bound=Session)


@dataclass
class _Visit:
    session: Session
    run: Hashable  # the run of the cell that made it
    is_scripted: bool = False  # whether that run made choices too, as the next run then will


_VISITS: dict[Hashable, _Visit] = {}


def _running() -> tuple[str | None, Hashable] | None:
    """The cell that is running, if the front end tells, and which run this is."""
    ipython = sys.modules.get("IPython")
    shell = ipython and ipython.get_ipython()
    if shell is None:
        return None
    request = shell.get_parent() if hasattr(shell, "get_parent") else {}
    run = request.get("header", {}).get("msg_id") or shell.execution_count
    return request.get("metadata", {}).get("cellId"), run


def _outline(session: Session) -> list[tuple[str | None, str | None]]:
    return [(data.get("op"), data.get("name")) for data in all_nodes(session.source)]


def resume(session: S) -> S | None:
    """Give a new session the choices of the one that its cell made last, and return that one."""
    if (running := _running()) is None:
        return None
    cell, run = running
    key: Hashable = cell or tuple(rule.name for rule in session.rules)
    while key in _VISITS and _VISITS[key].run == run:  # one cell may make several
        key = key, "next"
    earlier, visit = _VISITS.get(key), _Visit(session, run)
    _VISITS[key] = visit
    if earlier and (earlier.is_scripted or _outline(earlier.session) != _outline(session)):
        earlier = None
    if earlier:
        session.repeat(earlier.session.choices)

    def on_change() -> None:
        visit.is_scripted |= _running() == running

    session.listeners.append(on_change)
    return earlier.session if earlier and isinstance(earlier.session, type(session)) else None

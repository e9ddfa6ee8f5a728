"""Finds dialects and passes by name: the built-in ones, then those that entry points add."""

from __future__ import annotations

import os
import sys
from functools import lru_cache
from importlib.metadata import EntryPoint, EntryPoints, entry_points
from typing import Any

from graphlab._built_in import BUILT_IN as BUILT_IN
from graphlab.errors import GraphlabError, did_you_mean


@lru_cache(maxsize=4)
def _scan(group: str, folders: object) -> EntryPoints:
    return entry_points(group=f"graphlab.{group}")


def _published(group: str) -> EntryPoints:
    """A scan reads a file of every package, so it is repeated only once one was installed."""
    return _scan(group, tuple((p, os.path.getmtime(p)) for p in sys.path if os.path.exists(p)))


def plugin_names(group: str) -> list[str]:
    """Every name in a group, the built-in ones first."""
    added = sorted(_published(group).names - BUILT_IN[group].keys())
    return [*BUILT_IN[group], *added]


def load_plugin(group: str, name: str) -> Any:
    """Import the object that `name` stands for."""
    if name in BUILT_IN[group]:
        return EntryPoint(name, BUILT_IN[group][name], group).load()
    entries = _published(group).select(name=name)
    if len(targets := sorted({entry.value for entry in entries})) > 1:
        raise GraphlabError(f"{name!r} is registered more than once: {' and '.join(targets)}")
    for entry in entries:
        try:
            return entry.load()
        except Exception as error:  # importing it runs someone else's code
            raise GraphlabError(f"the plug-in {name!r} cannot be loaded: {error}") from error
    raise GraphlabError(f"{name!r} is none of the {group}{did_you_mean(name, plugin_names(group))}")

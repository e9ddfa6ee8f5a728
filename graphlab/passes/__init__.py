"""The passes by name: `gl.passes.dce()`, `gl.passes.partition(supported={"Conv"})`."""

from __future__ import annotations

from typing import Any

from graphlab.errors import GraphlabError
from graphlab.plugins import load_plugin, plugin_names


class NoSuchPass(GraphlabError, AttributeError):
    """A name that no pass has."""


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    try:
        return load_plugin("passes", name)
    except GraphlabError as error:
        raise NoSuchPass(str(error)) from error


def __dir__() -> list[str]:
    return plugin_names("passes")

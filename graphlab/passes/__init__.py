"""The passes by name: `gl.passes.dce()`, `gl.passes.partition(supported={"Conv"})`."""

from __future__ import annotations

from typing import cast

from graphlab._support.plugins import load_plugin, plugin_names
from graphlab.errors import GraphlabError
from graphlab.passes.cse import cse
from graphlab.passes.dce import dce
from graphlab.passes.fold import fold
from graphlab.passes.inline import inline
from graphlab.passes.layout import layout
from graphlab.passes.partition import partition
from graphlab.passes.pipeline import fuse, optimize, simplify
from graphlab.rewrite.registry import PassFactory

# Imported here and not on first use, because each hides the module of its name.
__all__ = ["cse", "dce", "fold", "fuse", "inline", "layout", "optimize", "partition", "simplify"]


class NoSuchPass(GraphlabError, AttributeError):
    """A name that no pass has."""


def __getattr__(name: str) -> PassFactory[...]:
    if name.startswith("_"):
        raise AttributeError(name)
    try:
        return cast("PassFactory[...]", load_plugin("passes", name))
    except GraphlabError as error:
        raise NoSuchPass(str(error)) from error


def __dir__() -> list[str]:
    return plugin_names("passes")

"""graphlab: load a real model, rewrite it, see each step, and check that it computes the same.

Each name is imported on first use, so `import graphlab` costs next to nothing.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from graphlab.draw import draw
from graphlab.errors import Decline, GraphlabError

__version__ = "0.1.0"

_HOMES = {
    "load": "io",
    "save": "io",
    "parse": "text.parser",
    "to_text": "text.printer",
    "merge": "passes.merge",
    "block_io": "passes.block_io",
    "add_block_dependencies": "passes.block_io",
    "dump": "passes.dump",
    "check": "ir.check",
    "schedule": "ir.schedule",
    "op": "ir.terms",
    "Editor": "ir.edit.editor",
    "Rule": "rewrite.rule",
    "any_of": "rewrite.pattern",
    "optional": "rewrite.pattern",
    "scalar": "rewrite.pattern",
    "cut_pattern": "rewrite.pattern_graph",
    "find": "rewrite.api",
    "explain": "rewrite.explain",
    "load_rules": "rule_files",
    "apply": "rewrite.api",
    "Trace": "rewrite.trace",
    "Step": "rewrite.trace",
    "Pass": "rewrite.registry",
    "graph_pass": "rewrite.registry",
    "rule_pass": "rewrite.registry",
    "parts": "passes.partition",
    "diff": "analysis.diff",
    "verify": "analysis.verify",
    "stats": "analysis.stats",
}

__all__ = ["Decline", "GraphlabError", "charts", "draw", "examples", "passes"]
__all__ += _HOMES

if TYPE_CHECKING:
    from graphlab import examples, passes
    from graphlab.draw import charts


def __getattr__(name: str) -> Any:
    if name in ("examples", "passes"):
        return import_module(f"graphlab.{name}")
    if name == "charts":
        return import_module("graphlab.draw.charts")
    if name not in _HOMES:
        raise AttributeError(f"module 'graphlab' has no attribute {name!r}")
    found = globals()[name] = getattr(import_module(f"graphlab.{_HOMES[name]}"), name)
    return found


def __dir__() -> list[str]:
    return sorted(__all__)

"""graphlab: load a real model, rewrite it, see each step, and check that it computes the same.

Each name is imported on first use, so `import graphlab` costs next to nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from graphlab.draw import draw as draw
from graphlab.errors import Decline as Decline
from graphlab.errors import GraphlabError as GraphlabError

__version__ = "0.1.0"

_MODULES = {"charts": "draw.charts", "examples": "examples", "passes": "passes"}
_HOMES = {
    "load": "io",
    "save": "io",
    "parse": "text.parser",
    "to_text": "text.printer",
    "set_shapes": "surgery.shapes",
    "extract": "surgery.cutting",
    "expose": "surgery.cutting",
    "rename": "surgery.names",
    "node": "surgery.names",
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
    "cut_pattern": "rewrite.cutting",
    "find": "rewrite.api",
    "explain": "rewrite.explain",
    "load_rules": "rule_files",
    "apply": "rewrite.api",
    "at": "rewrite.places",
    "Trace": "rewrite.trace",
    "Step": "rewrite.trace",
    "Pass": "rewrite.registry",
    "graph_pass": "rewrite.registry",
    "rule_pass": "rewrite.registry",
    "parts": "passes.partition",
    "diff": "analysis.diff",
    "verify": "analysis.verify",
    "survey": "zoo.survey",
    "stats": "analysis.stats",
    "motifs": "analysis.motifs",
    "explore": "explorer",
    "compare": "analysis.compare",
    "profile": "analysis.profile",
    "Program": "ir.graph",
    "Value": "ir.values",
    "Op": "ir.values",
    "Match": "rewrite.match.result",
    "Verdict": "analysis.verify.verdict",
    "Diff": "analysis.diff",
    "Dialect": "ir.dialect",
    "Builder": "ir.builder",
    "torch_backend": "dialects.torch.compiling",
    "inductor_pass": "dialects.torch.compiling",
    "to_torch": "dialects.torch.runtime",
}

if TYPE_CHECKING:
    from graphlab import examples as examples
    from graphlab import passes as passes
    from graphlab.analysis.compare import compare as compare
    from graphlab.analysis.diff import Diff as Diff
    from graphlab.analysis.diff import diff as diff
    from graphlab.analysis.motifs import motifs as motifs
    from graphlab.analysis.profile import profile as profile
    from graphlab.analysis.stats import stats as stats
    from graphlab.analysis.verify import verify as verify
    from graphlab.analysis.verify.verdict import Verdict as Verdict
    from graphlab.dialects.torch.compiling import inductor_pass as inductor_pass
    from graphlab.dialects.torch.compiling import torch_backend as torch_backend
    from graphlab.dialects.torch.runtime import to_torch as to_torch
    from graphlab.draw import charts as charts
    from graphlab.explorer import explore as explore
    from graphlab.io import load as load
    from graphlab.io import save as save
    from graphlab.ir.builder import Builder as Builder
    from graphlab.ir.check import check as check
    from graphlab.ir.dialect import Dialect as Dialect
    from graphlab.ir.edit.editor import Editor as Editor
    from graphlab.ir.graph import Program as Program
    from graphlab.ir.schedule import schedule as schedule
    from graphlab.ir.terms import op as op
    from graphlab.ir.values import Op as Op
    from graphlab.ir.values import Value as Value
    from graphlab.passes.block_io import add_block_dependencies as add_block_dependencies
    from graphlab.passes.block_io import block_io as block_io
    from graphlab.passes.dump import dump as dump
    from graphlab.passes.merge import merge as merge
    from graphlab.passes.partition import parts as parts
    from graphlab.rewrite.api import apply as apply
    from graphlab.rewrite.api import find as find
    from graphlab.rewrite.cutting import cut_pattern as cut_pattern
    from graphlab.rewrite.explain import explain as explain
    from graphlab.rewrite.match.result import Match as Match
    from graphlab.rewrite.pattern import any_of as any_of
    from graphlab.rewrite.pattern import optional as optional
    from graphlab.rewrite.pattern import scalar as scalar
    from graphlab.rewrite.places import at as at
    from graphlab.rewrite.registry import Pass as Pass
    from graphlab.rewrite.registry import graph_pass as graph_pass
    from graphlab.rewrite.registry import rule_pass as rule_pass
    from graphlab.rewrite.rule import Rule as Rule
    from graphlab.rewrite.trace import Step as Step
    from graphlab.rewrite.trace import Trace as Trace
    from graphlab.rule_files import load_rules as load_rules
    from graphlab.surgery.cutting import expose as expose
    from graphlab.surgery.cutting import extract as extract
    from graphlab.surgery.names import node as node
    from graphlab.surgery.names import rename as rename
    from graphlab.surgery.shapes import set_shapes as set_shapes
    from graphlab.text.parser import parse as parse
    from graphlab.text.printer import to_text as to_text
    from graphlab.zoo.survey import survey as survey
else:  # out of a type checker's sight, which would otherwise accept any name
    __all__ = sorted(["Decline", "GraphlabError", "draw", *_MODULES, *_HOMES])

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return import_module(f"graphlab.{_MODULES[name]}")
        if name not in _HOMES:
            raise AttributeError(f"module 'graphlab' has no attribute {name!r}")
        found = globals()[name] = getattr(import_module(f"graphlab.{_HOMES[name]}"), name)
        return found

    def __dir__() -> list[str]:
        return __all__

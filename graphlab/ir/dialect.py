"""What graphlab needs to know about a format, and how it finds one by name."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import networkx as nx

from graphlab._support.plugins import load_plugin
from graphlab.errors import GraphlabError, cause_of
from graphlab.ir.graph import Graph, Program
from graphlab.ir.hooks.calls import CallHooks
from graphlab.ir.hooks.diffing import DiffHooks
from graphlab.ir.hooks.files import Sniffer
from graphlab.ir.hooks.folding import FoldHooks
from graphlab.ir.hooks.rules import RuleSet
from graphlab.ir.hooks.runtime import NoRuntime, Runtime
from graphlab.ir.hooks.semantics import OpSemantics
from graphlab.ir.hooks.syntax import SyntaxHooks
from graphlab.ir.hooks.utilities import UtilityHooks

if TYPE_CHECKING:
    from graphlab.ir.hooks.costs import CostModel
    from graphlab.ir.hooks.guards import Guards
    from graphlab.ir.hooks.layout import LayoutHooks
    from graphlab.ops.inference import ShapeInference
    from graphlab.ops.sampling.sampler import OpSampler
    from graphlab.rewrite.rule import Rule


class Dialect(Sniffer, OpSemantics, ABC):
    """A format. It must have `name`, `suffix`, `load` and `save`.

    Every other member has a careful default. Without `signature`, no op's inputs or attributes
    are checked, and attributes have no defaults.
    """

    diffing: DiffHooks = DiffHooks()

    @abstractmethod
    def load(self, source: Any) -> Program:
        """Read a program and find its weights, given the `Path` or the object that was sniffed."""

    @abstractmethod
    def save(self, graph: Graph, path: Path) -> None:
        """Write a program and its weights, all files or none."""

    def load_rules(self, path: Path) -> Sequence[Rule]:
        """The rules in a rule file of the format's own; none if it has no such files."""
        return ()

    def for_saving(self, graph: Graph) -> Graph:
        """The program without what its changes have outdated. `graph` stays as it is."""
        return graph

    def run(self, graph: Graph, inputs: Mapping[str, Any]) -> list[Any]:
        """The outputs, from the `runtime`. Raises GraphlabError if there is none or it refuses."""
        try:
            return (self.runtime or NoRuntime(self.name)).run(graph, inputs)
        except GraphlabError:
            raise
        except Exception as error:  # a kernel such as NumPy's refuses with errors of its own
            raise GraphlabError(f"the runtime failed with {cause_of(error)}") from error

    @cached_property
    def runtime(self) -> Runtime | None:
        """What runs programs. With None, nothing is folded or verified."""
        return None

    @cached_property
    def folding(self) -> FoldHooks:
        """What constant folding must know beyond the runtime."""
        return FoldHooks()

    @cached_property
    def calls(self) -> CallHooks | None:
        """Functions and engine ops. With None, `partition` raises and `inline` leaves a note."""
        return None

    @cached_property
    def utilities(self) -> UtilityHooks:
        """How programs are merged, dumped and repaired."""
        return UtilityHooks()

    @cached_property
    def guards(self) -> type[Guards]:
        """What the editor asks before it lets a step stand."""
        from graphlab.ir.hooks.guards import Guards

        return Guards

    @cached_property
    def rules(self) -> RuleSet:
        """What `simplify` and `fuse` run. By default, the identities that follow from `ops`."""
        rules: RuleSet = load_plugin("defaults", "rules")(self.ops)
        return rules

    @cached_property
    def syntax(self) -> SyntaxHooks:
        """What typed text may leave out, and how pictures abbreviate ops."""
        return SyntaxHooks()

    @cached_property
    def shapes(self) -> ShapeInference:
        """The formulas for the types of the ops' results."""
        shapes: ShapeInference = load_plugin("defaults", "shapes")()
        return shapes

    @cached_property
    def sampler(self) -> OpSampler | None:
        """Valid operands for the programs that test a rule. With None, the traits give them."""
        return None

    @cached_property
    def costs(self) -> CostModel:
        """How much arithmetic the ops do."""
        from graphlab.ir.hooks.costs import CostModel

        return CostModel()

    @cached_property
    def layout(self) -> LayoutHooks | None:
        """How ops run in another layout. None if no op has the trait `Permute`."""
        from graphlab.ir.hooks.layout import LayoutHooks

        hooks = LayoutHooks(self.ops)
        return hooks if hooks.transfers else None


@cache
def dialect_named(name: str) -> Dialect:
    """The dialect that a graph's `dialect` attribute names."""
    found: Dialect = load_plugin("dialects", name)
    return found


def dialect_of(graph: Graph) -> Dialect:
    """The dialect of a program. Raises GraphlabError for anything that is not one."""
    if not isinstance(graph, nx.MultiDiGraph):
        hint = "use its .result" if hasattr(graph, "result") else "open a model with graphlab.load"
        raise GraphlabError(f"expected a program graph, got {type(graph).__name__}: {hint}")
    if not isinstance(graph.graph.get("dialect"), str):
        raise GraphlabError("the graph has no 'dialect' attribute, so its ops have no meaning")
    return dialect_named(graph.graph["dialect"])

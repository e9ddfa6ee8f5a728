"""What graphlab needs to know about a format, and how it finds one by name."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from functools import cache, cached_property
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np

from graphlab._support.plugins import load_plugin
from graphlab.errors import Decline, GraphlabError
from graphlab.ir.adjacency import Node, Port
from graphlab.ir.graph import Graph, Program
from graphlab.ir.schema import Signature
from graphlab.ir.terms import Call

if TYPE_CHECKING:
    from graphlab.ir.block import Block
    from graphlab.ops.inference import ShapeInference


class Dialect:
    """A format's op table, op traits and files. The defaults are the careful answers."""

    name: str
    package = ""  # where `part` looks
    suffix: str
    copy_op: str  # the op type that copies its one input
    by_slot = False  # ports are (slot, index), not positions
    discardable_attrs: frozenset[str] = (
        frozenset()
    )  # attributes that do not bear on what an op computes
    has_storage = False  # ops can overwrite or alias their operands

    def load(self, path: Path) -> Program:
        """Read a program and find its weights."""
        raise NotImplementedError

    def save(self, graph: Graph, path: Path) -> None:
        """Write a program and its weights, all files or none."""
        raise NotImplementedError

    def for_saving(self, graph: Graph) -> Graph:
        """The program without what its changes have outdated. `graph` stays as it is."""
        return graph

    def run(self, graph: Graph, inputs: Mapping[str, Any]) -> list[Any]:
        """The outputs, from the real runtime with its own optimisations off."""
        raise GraphlabError(f"there is no runtime for {self.name} programs")

    def part(self, topic: str) -> Any:
        """The module in which this dialect serves one generic pass or analysis, or None."""
        return optional_module(f"{self.package}.{topic}") if self.package else None

    def canonical(self, op_type: str) -> str:
        """The `op` attribute that a name written in a rule stands for."""
        return op_type

    def table_key(self, block: Block) -> Hashable:
        """Blocks with equal keys have equal signatures."""
        return None

    def signature(self, block: Block, op_type: str) -> Signature | None:
        """The op's entry in the op table."""
        return None

    def op_types(self, block: Block) -> Iterable[str]:
        """Every op type in the table."""
        return ()

    def op_versions(self, block: Block) -> Mapping[str, int]:
        """The version of each op type in this program, for passes that state a capability."""
        return {}

    def why_unavailable(self, block: Block, op_type: str) -> str | None:
        """Why a rewrite may not add an op of this type here, if it may not."""
        return None

    def lower(self, block: Block, call: Call) -> Call:
        """Spell a call as the format needs it, for example with a list packed by an op."""
        return call

    def operand(self, signature: Signature, name: str, value: Any) -> Any:
        """The term that feeds a plain value to an operand attribute."""
        return np.asarray(value)

    def attribute(self, block: Block, node: Node, name: str) -> Any:
        """An attribute as a plain value: stated, fed by a constant operand, or the default.

        None if there is no such attribute. Raises Decline if it is known only at run time.
        """
        data = block.nodes[node]
        if name in data["attrs"]:
            return data["attrs"][name]
        signature = block.signature(data["op"])
        if name in signature.input_index:
            var = block.inputs(node).get(signature.input_port(name))
            if var is not None:
                array = block.constant(var)
                if array is None:
                    message = f"{name} of {block.describe(node)} is computed at run time"
                    raise Decline(message, "attribute", node)
                return array.tolist()
        return signature.attrs.get(name)

    def commutative_ports(self, op_type: str) -> tuple[Port, Port] | None:
        """The two operands that may trade places."""
        return None

    def commutes(self, block: Block, node: Node) -> bool:
        """Whether this op of a commutative type really is, given its attributes."""
        return True

    def is_pure(self, block: Block, node: Node) -> bool:
        """Whether the op may go once nothing reads its results. Unknown ops may not."""
        return False

    def is_deterministic(self, block: Block, node: Node) -> bool:
        """Whether a pure op always gives equal results for equal inputs."""
        return False

    def overwrites(self, block: Block, node: Node) -> Mapping[Port, Port]:
        """Results that the op must write over an operand, as {output port: input port}."""
        return {}

    def views(self, block: Block, node: Node) -> Mapping[Port, Port]:
        """Results that may share an operand's memory, as {output port: input port}."""
        return {}

    def literal(self, block: Block, node: Node) -> Any:
        """The array or weight of an op that only states a constant, or None."""
        return None

    @cached_property
    def shapes(self) -> ShapeInference:
        """The formulas for the types of the ops' results."""
        from graphlab.ops.inference import ShapeInference

        return getattr(
            hasattr(self, "package") and self.part("shapes"), "INFERENCE", ShapeInference()
        )


@cache
def optional_module(name: str) -> Any:
    """The module of this name, or None."""
    return import_module(name) if find_spec(name) else None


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

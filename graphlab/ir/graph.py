"""What a program graph holds. docs/architecture.md lists every attribute."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from itertools import chain
from typing import Any, Final, Literal, NamedTuple, Self, cast

import networkx as nx
import numpy as np

from graphlab._support.formatting import visible
from graphlab.display import Drawable, show_trace, trace_view
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Dim as Dim
from graphlab.ir.adjacency import (
    EdgeData,
    Neighbours,
    Node,
    NodeData,
    Port,
    Watched,
    collector_paused,
    is_marked_valid,
    mark_valid,
    nothing,
    peek_nodes,
    tables,
    underlying,
    unwatched,
)
from graphlab.ir.adjacency import Graph as Graph
from graphlab.ir.adjacency import Shape as Shape

AFTER: Final = "after"  # the key of an op-to-op edge that only orders
OUTER = "@outer"  # the slot of the ports through which an op's blocks read and write outside
ENDS: tuple[Literal["inputs", "outputs", "state"], ...] = ("inputs", "outputs", "state")
MAX_NESTING = 64


class SizeName(str):
    """The name of a size that varies. Two of them are equal only if the sizes are proved equal."""

    __hash__ = str.__hash__
    size: Hashable

    def __new__(cls, name: str, size: Hashable = None) -> Self:
        made = super().__new__(cls, name)
        made.size = size
        return made

    def __eq__(self, other: object) -> bool:
        return self.size == other.size if isinstance(other, SizeName) else str.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other


class Type(NamedTuple):
    """What is known of a value. None stands for unknown."""

    dtype: str | None = None
    shape: Shape | None = None


class Program(Drawable, Watched):
    """A `networkx.MultiDiGraph` that shows itself in a notebook."""

    file_name: str | None = None  # of what `load` read; only a title, and no part of the program
    # What snapshot.py keeps here, to tell hand edits.
    baseline: object = None
    is_copied = False  # whether a copy shares the baseline

    def view(self, **options: object) -> Any:
        """A notebook widget of the architecture, whose boxes open. It takes `draw`'s options."""
        return trace_view(cast(Any, self), **{"view": "architecture", **options})

    def _ipython_display_(self) -> None:
        show_trace(self)

    def copy(self, as_view: bool = False) -> Program:
        """A copy that can be edited freely: it shares only read-only weights with this one."""
        return cast(Program, super().copy(as_view)) if as_view else copy_program(self, unshared)

    def __copy__(self) -> Program:
        return self.copy()

    def __repr__(self) -> str:
        ops = sum(data.get("kind") == "op" for data in peek_nodes(self).values())
        return f"<{self.graph.get('dialect', 'empty')} program of {ops} ops>"


def slot_of(port: Port) -> str | None:
    """The name in a `(slot, index)` port. A position has none."""
    return port[0] if isinstance(port, tuple) else None


def index_of(port: Port) -> int:
    """The index in a `(slot, index)` port, or the position that a port is."""
    return port[1] if isinstance(port, tuple) else int(port)


def is_outer(port: Port) -> bool:
    """Whether the edge stands for something that the op's blocks do, not for an operand."""
    return type(port) is tuple and port[0] == OUTER


def outer_ports(row: Neighbours) -> dict[int, Node]:
    """The values that an op's blocks read, or write, by the index of their port."""
    return {index_of(port): var for var, keys in row.items() for port in keys if is_outer(port)}


def is_effect_edge(keys: Mapping[Port, EdgeData]) -> bool:
    """Whether the edges between two nodes order effects, as opposed to uses of one storage."""
    return AFTER in keys and "storage" not in keys[AFTER]


def check_nesting(depth: int) -> None:
    """Raise GraphlabError if a block lies too deep."""
    if depth > MAX_NESTING:
        raise GraphlabError(f"blocks are nested more than {MAX_NESTING} deep")


def child_graphs(graph: Graph) -> list[Graph]:
    """The blocks of the graph's ops, and the functions that it defines."""
    owners = [data for data in peek_nodes(graph).values() if "blocks" in data]
    held = [*(data["blocks"] for data in owners), graph.graph.get("functions", {})]
    if not all(isinstance(by_name, dict) for by_name in held):
        raise GraphlabError("'blocks' and 'functions' must be dicts of graphs by name")
    return [child for by_name in held for child in by_name.values()]


def all_graphs(graph: Graph) -> Iterator[Graph]:
    """The graph and everything nested in it, outermost first."""
    yield graph
    for child in child_graphs(graph):
        yield from all_graphs(child)


def all_nodes(*graphs: Graph) -> Iterator[NodeData]:
    """The attributes of each node of these graphs and of everything nested in them."""
    return (data for graph in graphs for g in all_graphs(graph) for data in tables(g)[0].values())


def highest_id(*graphs: Graph) -> int:
    """The largest whole number that a node of these graphs, not of nested ones, has as its id."""
    ids: list[Node] = list(chain.from_iterable(map(peek_nodes, graphs)))
    if set(map(type, ids)) != {int}:
        ids = [node for node in ids if type(node) is int]
    return max(ids, default=0)


def op_counts(graph: Graph) -> Counter[str]:
    """How many ops of each type a program has, in all its blocks."""
    held = chain.from_iterable(peek_nodes(each).values() for each in all_graphs(graph))
    return Counter(data["op"] for data in held if data.get("op"))


CopyNode = Callable[[NodeData], NodeData]
_MUTABLE = frozenset({list, dict, set, np.ndarray})


def unshared(value: Any) -> Any:
    """The value with a copy of all in it that could be changed in place, graphs aside."""
    kind = type(value)
    if kind is list or kind is dict:
        items = value if kind is list else value.values()
        if _MUTABLE.isdisjoint(map(type, items)):
            return value.copy()
        copies = list(map(unshared, items))
        return copies if kind is list else dict(zip(value, copies))
    return value.copy() if kind is set or (kind is np.ndarray and value.flags.writeable) else value


def copy_data(data: NodeData) -> NodeData:
    """A node's dict with attributes, metadata and writable arrays of its own."""
    data = data.copy()
    if "attrs" in data:
        data["attrs"] = unshared(data["attrs"]) if data["attrs"] else {}
    elif "value" in data:
        if type(value := data["value"]) is not np.ndarray or value.flags.writeable:
            data["value"] = unshared(value)
    elif "initial" in data:
        data["initial"] = unshared(data["initial"])
    if "meta" in data:
        data["meta"] = unshared(data["meta"])
    return data


def copy_block(graph: Graph, copy_node: CopyNode = copy_data) -> Program:
    """A copy of one graph that shares only read-only weights and child graphs."""
    result = Program()
    result.graph.update(unshared(graph.graph))
    if isinstance(whole := underlying(graph), Program):
        result.baseline, whole.is_copied = whole.baseline, True
        result.file_name = whole.file_name
    with unwatched(graph):
        nodes = tables(graph)[0]
    peek_nodes(result).update(zip(nodes, map(copy_node, nodes.values())))
    result.copy_edges(graph)
    if is_marked_valid(graph):
        mark_valid(result)
    if copy_node is copy_data:
        result.watch(nothing)
    else:  # the two may share attributes now
        tables(graph)
    return result


def map_children(
    graph: Graph, convert: Callable[[Graph], Graph], owners: list[Node] | None = None
) -> None:
    """Swap each child graph for `convert(child)`, in place. `owners` are the ops that hold some."""
    nodes = tables(graph)[0]
    if owners is None:
        owners = [node for node, data in nodes.items() if data.get("blocks")]

    def converted(held: dict[str, Graph]) -> dict[str, Graph]:
        if not isinstance(held, dict):  # a hand edit, which `check` reports
            return held
        return {k: convert(g) if isinstance(g, nx.MultiDiGraph) else g for k, g in held.items()}

    for owner in owners:
        nodes[owner]["blocks"] = converted(nodes[owner]["blocks"])
    if "functions" in graph.graph:
        graph.graph["functions"] = converted(graph.graph["functions"])


def copy_program(graph: Graph, copy_node: CopyNode = copy_data, depth: int = 0) -> Program:
    """A copy that shares only read-only weights with the original, which need not be valid."""
    check_nesting(depth)
    with collector_paused():
        result = copy_block(graph, copy_node)
        map_children(result, lambda child: copy_program(child, copy_node, depth + 1))
    return result


def describe(data: NodeData, node: object = None) -> str:
    """A node as messages name it: `Add 'layer1/add'`, `Add #7` or `'x'`."""
    name = data.get("name")
    label = repr(name) if name else f"#{node}"
    return f"{visible(str(data.get('op')))} {label}" if data.get("kind") == "op" else label


def shape_text(shape: Shape | None) -> str:
    """A shape as people write it.

    >>> shape_text(("N", 3, None)), shape_text(()), shape_text(None)
    ('N×3×?', 'scalar', '')
    """
    if shape is None:
        return ""
    return "×".join("?" if dim is None else str(dim) for dim in shape) or "scalar"

"""What a block reads and writes, and how its op comes to list that."""

from __future__ import annotations

from typing import NamedTuple

from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.check import checked
from graphlab.ir.dialect import dialect_of
from graphlab.ir.graph import Graph, Program, is_outer
from graphlab.ir.snapshot import derived


class BlockIO(NamedTuple):
    """Two sorted lists of names. A name can be in both."""

    inputs: list[str]
    outputs: list[str]


def block_io(graph: Graph, block: int | Graph = 0) -> BlockIO:
    """The names that a block's own ops read and write, less those that a nested block declares.

    `block` is a child graph, or a number: 0 is the program, and its blocks follow in the order of
    the file. A child graph may also be given by itself.

    >>> import graphlab as gl
    >>> block_io(gl.parse("input x: float32[2]\\ny = Relu(x)\\nz = Add(x, y)"))
    BlockIO(inputs=['x', 'y'], outputs=['y', 'z'])
    """
    with checked(graph, whole=False):
        return _names(_find(Block(graph), block))


def _names(view: Block) -> BlockIO:
    nodes, by_slot = view.nodes, view.dialect.by_slot
    read: set[Node] = set()
    written: set[Node] = set()
    for op in view.ops():
        # Where ops list their blocks' names in slots, those lists are what counts.
        implied = "blocks" in nodes[op] and not by_slot
        for found, edges in ((read, view.inputs(op)), (written, view.outputs(op))):
            found.update(var for port, var in edges.items() if implied or not is_outer(port))
    if view.parent is not None or "next_id" not in view.info:
        read.update(view.info.get("outputs", ()))
        outside = {data["name"] for data in nodes.values() if "outer" in data}
        if by_slot:
            state = (nodes[var] for var in view.info.get("state", ()))
            outside |= {data["name"] for data in state if not data.get("meta", {}).get("local")}
        else:  # a write to the outside is a new version of a value that came from there
            changed = {nodes[var].get("storage") for var in view.info.get("state", ())} - {None}
            written = {var for var, data in nodes.items() if data.get("storage") in changed}
        read, written = (
            {v for v in side if nodes[v]["name"] in outside} for side in (read, written)
        )

    def names(values: set[Node]) -> list[str]:
        return sorted({home.nodes[var]["name"] for home, var in map(view.source, values)})

    return BlockIO(names(read), names(written))


def _find(root: Block, wanted: int | Graph) -> Block:
    blocks = [view for view in root.walk() if view is root or view.owner is not None]
    for position, view in enumerate(blocks):
        number = view.info.get("meta", {}).get("idx", position) if position else 0
        if view.graph is wanted or (isinstance(wanted, int) and number == wanted):
            return view
    raise GraphlabError(f"the program has {len(blocks)} blocks, and none of them is {wanted!r}")


def add_block_dependencies(graph: Graph) -> Program:
    """A new program in which each control-flow op lists what its block reads and writes outside.

    Only legacy Paddle has such lists. A program of another format is copied as it is.

    >>> import graphlab as gl
    >>> add_block_dependencies(gl.parse("input x: float32[2]\\ny = Relu(x)"))
    <onnx program of 1 ops>
    """
    utilities = dialect_of(graph).utilities
    with checked(graph, whole=False):
        return derived(utilities.add_block_dependencies(graph), graph)

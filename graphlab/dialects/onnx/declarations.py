"""Finds the declared shapes that a changed model must not keep.

They are often left over from before an input was made dynamic. onnxruntime folds `Shape` ops and
reuses buffers by them, so a rewrite can make one harmful that was not, and can give the checker
enough to contradict it.
"""

from __future__ import annotations

from collections.abc import Iterator

import networkx as nx

from graphlab.ir.adjacency import Node, is_as_read, tables
from graphlab.ir.block import Block
from graphlab.ir.graph import Graph, Shape, all_graphs, copy_program
from graphlab.ops.inference import fact_of


def _declared(block: Block) -> Iterator[tuple[Node, Shape]]:
    """The results of ops that have a declared shape."""
    for var, data in block.nodes.items():
        if data.get("shape") is not None and block.pred[var]:
            yield var, data["shape"]


def is_interface(block: Block, var: Node) -> bool:
    """Whether a value is an output of the whole model."""
    return block.parent is None and var in block.protected


def _confirmed(block: Block, var: Node, stated: Shape) -> list[bool]:
    """For each declared size, whether it is proved."""
    proved = fact_of(block, var).shape
    if proved is None or len(proved) != len(stated):
        return [False] * max(len(stated), 1)
    spelled = map(block.proved.symbols.unique_text, proved)
    return [size is None or size == real for size, real in zip(stated, spelled)]


def _is_wrong(block: Block, var: Node, stated: Shape, *, in_every_run: bool = False) -> bool:
    proved = fact_of(block, var).shape
    if proved is None or len(proved) != len(stated):
        return proved is not None
    varies = block.proved.symbols.is_chosen
    return any(
        type(size) is int
        and size != real
        and (type(real) is int or (varies(real) and not in_every_run))
        for size, real in zip(stated, proved)
    )


def contradicted(block: Block) -> list[Node]:
    """The inner values whose declared shape does not follow the program's inputs."""
    inner = ((var, stated) for var, stated in _declared(block) if not is_interface(block, var))
    return [var for var, stated in inner if _is_wrong(block, var, stated)]


def without_stale_shapes(graph: Graph) -> Graph:
    """The program as it may be written: itself, or a copy with fewer declared shapes."""
    if is_as_read(graph) or not (shapes := _corrections(Block(graph))):
        return graph
    result = copy_program(graph)
    for nodes, _, _ in map(tables, all_graphs(result)):
        for var in filter(shapes.__contains__, nodes):
            nodes[var]["shape"] = shapes[var]
    return result


def _corrections(root: Block) -> dict[Node, Shape | None]:
    """The shapes to write in the place of declared ones.

    An inner value keeps its shape if that is proved. Behind an op that inference does not know,
    the declaration is all that there is: it stays unless the model has a wrong one or measures it.
    An output changes only where it is wrong, or where ops read it and it is not proved.
    """
    doubted = [
        (block, var, stated)
        for block in root.walk()
        for var, stated in _declared(block)
        if fact_of(block, var).shape != stated and not all(_confirmed(block, var, stated))
    ]
    is_stale = any(_is_wrong(*entry) for entry in doubted)
    measured: dict[Block, set[Node]] = {}
    found: dict[Node, Shape | None] = {}
    for block, var, stated in doubted:
        if is_interface(block, var):
            if _is_wrong(block, var, stated, in_every_run=True) or block.succ[var]:
                found[var] = _output_shape(block, var, stated)
            continue
        if block not in measured:
            measured[block] = _measured(block)
        if is_stale or var in measured[block] or not _is_foreign(block, var):
            found[var] = None
    return found


def _output_shape(block: Block, var: Node, stated: Shape) -> Shape:
    """An output must state a rank, and callers may go by the names of its sizes."""
    proved = fact_of(block, var).shape
    spelled = tuple(map(block.proved.symbols.unique_text, proved or (None,) * len(stated)))
    if proved is not None and len(proved) != len(stated):
        return spelled[: len(proved)]
    return tuple(real if type(size) is int else size for size, real in zip(stated, spelled))


def _is_foreign(block: Block, var: Node) -> bool:
    """Whether a value is made by an op that ONNX does not define."""
    op_type = block.nodes[next(iter(block.pred[var]))]["op"]
    is_function = op_type in block.root.info.get("functions", ())
    return not block.signature(op_type).closed and not is_function


def _measured(block: Block) -> set[Node]:
    """All that lies upstream of an op that reads sizes, or that may hold one."""
    readers = [*block.ops("Shape", "Size"), *block.owners()]
    layers = nx.bfs_layers(block.graph.reverse(copy=False), readers)
    return {node for layer in layers for node in layer}

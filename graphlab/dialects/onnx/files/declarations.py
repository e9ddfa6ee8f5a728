"""Finds the declared shapes that a changed model must not keep.

They are often left over from before an input was made dynamic. onnxruntime folds `Shape` ops and
reuses buffers by them, so a rewrite can make one harmful that was not, and can give the checker
enough to contradict it.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache

from graphlab.ir.adjacency import Node, is_as_read, tables
from graphlab.ir.block import Block
from graphlab.ir.graph import Graph, Shape, all_graphs, copy_program
from graphlab.ir.names import FreshNames
from graphlab.ops.inference import fact_of
from graphlab.ops.sizes import Size


def _declared(block: Block) -> Iterator[tuple[Node, Shape]]:
    """The results of ops that have a declared shape."""
    for var, data in block.nodes.items():
        if (shape := data.get("shape")) is not None and block.pred[var]:
            yield var, shape


def _is_interface(block: Block, var: Node) -> bool:
    """Whether a value is an output of the whole model."""
    return block.parent is None and var in block.protected


def _is_proved(block: Block, var: Node, stated: Shape) -> bool:
    proved = fact_of(block, var).shape
    if proved is None or len(proved) != len(stated):
        return False
    spelled = map(block.proved.symbols.unique_text, proved)
    return all(size is None or size == real for size, real in zip(stated, spelled))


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
    inner = ((var, stated) for var, stated in _declared(block) if not _is_interface(block, var))
    return [var for var, stated in inner if _is_wrong(block, var, stated)]


def without_stale_shapes(graph: Graph) -> Graph:
    """The program as it may be written: itself, or a copy with fewer declared shapes."""
    if is_as_read(graph) or not (shapes := _corrections(root := Block(graph))):
        return graph
    homes = root.homes()
    result = copy_program(graph)
    for nodes, _, _ in map(tables, all_graphs(result)):
        for var in filter(shapes.__contains__, nodes):
            nodes[var]["dtype"], nodes[var]["shape"] = homes[var].type(var).dtype, shapes[var]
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
        if fact_of(block, var).shape != stated and not _is_proved(block, var, stated)
    ]
    is_stale = any(_is_wrong(*entry) for entry in doubted)
    measured, names = cache(_measured), _SizeNames(root)
    found: dict[Node, Shape | None] = {
        var: shape for block, var in _misnamed(root) if (shape := names.shape(block, var))
    }
    for block, var, stated in doubted:
        if _is_interface(block, var):
            if _is_wrong(block, var, stated, in_every_run=True) or block.succ[var]:
                found[var] = _output_shape(block, var, stated)
        elif is_stale or var in measured(block) or not _is_foreign(block, var):
            found[var] = names.shape(block, var)
    return found


class _SizeNames:
    """A name for each size that varies, so that a runtime takes only proved equals for equal."""

    def __init__(self, root: Block) -> None:
        shapes = (data.get("shape") or () for block in root.walk() for data in block.nodes.values())
        taken = {size for shape in shapes for size in shape if isinstance(size, str)}
        fresh = FreshNames(first=0, separator="")
        self.names: dict[Size, str] = defaultdict(lambda: fresh.numbered("size", taken))
        self.has_blocks = any(block.owners() for block in root.walk())

    def shape(self, block: Block, var: Node) -> Shape | None:
        """A value's proved shape. The runtime fills in the numbers, by its own count."""
        if (proved := fact_of(block, var).shape) is None:
            return None
        # A rank that the checker could not tell by itself may show it a branch that cannot run.
        operands = block.inputs(next(iter(block.pred[var]))).values()
        if self.has_blocks and not all(_is_given(block, operand) for operand in operands):
            return None
        text = block.proved.symbols.unique_text
        shape = tuple((text(n) or self.names[n]) if isinstance(n, Size) else None for n in proved)
        return shape if any(shape) else None


def _is_given(block: Block, var: Node) -> bool:
    home, source = block.source(var)
    return home.weight(source) is not None or (home.parent is None and not home.pred[source])


def _misnamed(root: Block) -> Iterator[tuple[Block, Node]]:
    """The inner values to which a runtime would pass on a name that two inputs' sizes share."""
    declared = (root.nodes[var].get("shape") or () for var in root.info.get("inputs", ()))
    uses = Counter(size for shape in declared for size in shape if isinstance(size, str))
    shared = {name for name, number in uses.items() if number > 1}
    for block in root.walk() if shared else ():
        for var, data in block.nodes.items():
            if "op" in data or not (_is_interface(block, var) or not block.pred[var]):
                continue
            outer, source = block.source(var)
            if not shared.isdisjoint(outer.nodes[source].get("shape") or ()):
                made = (result for op in block.succ[var] for result in block.results(op))
                yield from ((block, result) for result in made if not _is_interface(block, result))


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
    return upstream(block, [*block.ops("Shape", "Size"), *block.owners()])


def upstream(block: Block, nodes: Iterable[Node]) -> set[Node]:
    """These nodes, and all in their block that they depend on."""
    found, waiting = set[Node](), list(nodes)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting += block.pred[node]
    return found

"""`partition` turns the ops that an engine supports into engine ops; `parts` only finds them."""

from __future__ import annotations

from graphlab.ir.adjacency import Adjacency, EdgeData, Node, collector_slowed
from graphlab.ir.block import Block
from graphlab.ir.check import checked
from graphlab.ir.edit.editor import Editor
from graphlab.ir.graph import AFTER, Graph, copy_program
from graphlab.ir.hooks.calls import Engine, Part, Parts
from graphlab.passes.partition.grouping import Supported, calls_of, parts_by_block
from graphlab.rewrite.registry import graph_pass

# Each new table of functions is kept in the history, so a block adds at most this many.
MAX_DEFINITION_STEPS = 64


@graph_pass(each_block=False, trusted=True)
def partition(edit: Editor, *, supported: Supported, min_size: int = 0) -> None:
    """Group the supported ops into as few engine ops as is possible without a cycle.

    `supported` is a set of op types, or a function of an op. Only a part with more than
    `min_size` ops is replaced. `inline` undoes it.
    """
    # All engines are made first, while every type can still be inferred.
    calls = calls_of(edit)
    planned = [
        (block, found, [calls.engine(block, part) for part in found])
        for block, found in parts_by_block(edit, supported, min_size)
    ]
    engines = [engine for _, _, made in planned for engine in made]
    functions = [(e.data["op"], e.function) for e in engines if e.function is not None]
    batch, defined, done = len(functions) // MAX_DEFINITION_STEPS + 1, 0, 0
    unstated = {block: calls.types_to_state(block) for block, found, _ in planned if found}
    for block, found, made in planned:
        for part, engine in zip(found, made):
            with block.step("partition", raw=True):
                done += engine.function is not None
                if done > defined:
                    new = dict(functions[defined : defined + batch])
                    edit.set_info(functions=edit.info.get("functions", {}) | new)
                    defined += batch
                for var, (dtype, shape) in unstated.pop(block, {}).items():
                    block.set_data(var, block.nodes[var] | {"dtype": dtype, "shape": shape})
                _replace(block, part, engine)


def _replace(edit: Editor, part: Part, engine: Engine) -> None:
    """Put one op in the place of a part. It inherits the part's orderings."""
    outputs = set(part.outputs)
    earlier, later = (_orderings(part, side) for side in (edit.pred, edit.succ))
    order = edit.nodes[part.ops[0]].get("order", 0)
    inner = [v for op in part.ops for v, keys in edit.succ[op].items() if AFTER not in keys]
    for node in (*part.ops, *(var for var in inner if var not in outputs)):
        edit.remove_node(node)
    op = edit.add_node({"kind": "op", "order": order} | engine.data, engine.inputs, engine.outputs)
    for first, data in earlier.items():
        edit.link(first, op, AFTER, **data)
    for second, data in later.items():
        edit.link(op, second, AFTER, **data)


def _orderings(part: Part, side: Adjacency) -> dict[Node, EdgeData]:
    members, found = set(part.ops), dict[Node, EdgeData]()
    for op in part.ops:
        for other, keys in side[op].items():
            if AFTER in keys and other not in members and found.get(other) != {}:
                found[other] = keys[AFTER]  # an ordering of effects outranks a hazard
    return found


def parts(graph: Graph, *, supported: Supported, min_size: int = 0) -> Parts:
    """The parts that `partition` would make with these options. Nothing is changed.

    >>> import graphlab as gl
    >>> gl.parts(gl.examples.mlp(), supported=lambda op: True)  # doctest: +ELLIPSIS
    <1 part of ... ops>
    """
    with collector_slowed(), checked(graph, whole=False):
        root = Block(copy_program(graph))
        found = Parts(part for _, own in parts_by_block(root, supported, min_size) for part in own)
    found.graph = root.graph
    return found

"""`partition` beside torch.fx's capability partitioner."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import graphlab as gl
from benchmarks.timing import Comparison, apart, best, same_work
from graphlab.ir.block import Block

UNSUPPORTED = "Softmax"
LAYERS = 21  # of 48 ops each


def _graphlab() -> tuple[float, int]:
    graph = gl.examples.transformer(LAYERS)
    partition = gl.passes.partition(supported=lambda op: op.type != UNSUPPORTED)
    seconds, trace = best(lambda: partial(gl.apply, graph, partition))
    return seconds, len(trace)


def _torch() -> tuple[float, int]:
    import torch
    from torch.fx.passes.infra.partitioner import CapabilityBasedPartitioner
    from torch.fx.passes.operator_support import create_op_support

    block, graph = Block(gl.examples.transformer(LAYERS)), torch.fx.Graph()
    sources = [var for var in block.nodes if "op" not in block.nodes[var] and not block.pred[var]]
    values: dict[int, Any] = {var: graph.placeholder(f"v{var}") for var in sources}
    for op in block.ops():
        target = torch.softmax if block.nodes[op]["op"] == UNSUPPORTED else torch.add
        operands = tuple(values[var] for var in block.operands(op))
        values[block.results(op)[0]] = graph.call_function(target, operands)
    graph.output(values[block.info["outputs"][0]])
    support = create_op_support(lambda _, node: node.target is torch.add)
    module = torch.fx.GraphModule({}, graph)
    partitioner = CapabilityBasedPartitioner(module, support, allows_single_node_partition=True)
    seconds, parts = best(lambda: partitioner.propose_partitions)
    return seconds, len(parts)


def measure() -> Iterator[Comparison]:
    (ours, our_parts), (theirs, their_parts) = apart(_graphlab), apart(_torch)
    same_work("partition", graphlab=our_parts, torch=their_parts)
    yield Comparison("`partition`, 1k ops", ours, "torch.fx, only proposing parts", theirs)

"""Finds the ops behind each kernel that onnxruntime ran.

It fuses, inlines and renames, but builds the new names from the old ones. So each op and value is
given a name that can be found again inside another.
"""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from typing import TypedDict

from onnx import NodeProto

from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.graph import Graph, Program, all_nodes, copy_program

_TAG = re.compile(r"@(\d+)@")
_SUFFIX = "_kernel_time"


class Event(TypedDict):
    """One entry of onnxruntime's profile. Times are in microseconds."""

    name: str
    ts: int
    dur: int
    args: dict[str, str]


def tagged(graph: Graph) -> Program:
    """A copy in which each op of the main block, and each result, is named by the op's place."""
    block = Block(program := copy_program(graph))
    for number, data in enumerate(all_nodes(program)):
        if "op" in data:
            data["name"] = f"inner{number}"
    for place, op in enumerate(Block(graph).ops()):
        block.nodes[op]["name"] = f"@{place}@"
        for number, var in enumerate(block.outputs(op).values()):
            block.nodes[var]["name"] = f"@{place}@{number}"
    return program


def kernel_seconds(events: Iterable[Event], nodes: Sequence[NodeProto]) -> list[float]:
    """The least time of each node of the runtime's graph, over all runs."""
    times: dict[tuple[str, str], list[int]] = defaultdict(list)
    end = 0
    for event in sorted(events, key=lambda event: (event["ts"], -event["dur"])):
        # What starts before the last kernel has ended runs in one of that kernel's blocks.
        if event["name"].endswith(_SUFFIX) and event["ts"] >= end - 1:
            end = event["ts"] + event["dur"]
            name = event["name"].removesuffix(_SUFFIX)
            times[name, event["args"]["op_name"]].append(event["dur"])
    places = {node.name: place for place, node in enumerate(nodes)}
    nameless: dict[str, deque[int]] = defaultdict(deque)
    for place, node in enumerate(nodes):
        if not node.name:
            nameless[node.op_type].append(place)
    seconds = [0.0] * len(nodes)
    for (name, op_type), durations in times.items():
        if name in places or nameless[op_type]:
            place = places[name] if name in places else nameless[op_type].popleft()
            seconds[place] += min(durations) / 1e6
    return seconds


def regions(block: Block, nodes: Sequence[NodeProto]) -> list[list[Node]]:
    """For each node of the runtime's graph, the ops whose work it does."""
    ops = block.ops()
    tags = (_TAG.findall(" ".join([node.name, *node.output])) for node in nodes)
    found = [[ops[int(tag)] for tag in dict.fromkeys(own)] for own in tags]
    # An op that left no name behind was fused into a later one, unless it was folded.
    spare, varying = set(), set(block.info.get("inputs", ()))
    for op in ops:
        if not varying.isdisjoint(block.pred[op]):
            spare.add(op)
            varying.update(block.outputs(op).values())
    spare.difference_update(*found)
    for region in found:
        for op in region:  # grows while it is walked
            earlier = {maker for var in block.inputs(op).values() for maker in block.pred[var]}
            region += earlier & spare
            spare -= earlier
    # A node that the runtime added works for the one that reads it, or else for the one it reads.
    users: dict[str, list[Node]] = {}
    for place, node in reversed(list(enumerate(nodes))):
        found[place] = found[place] or next((users[x] for x in node.output if users.get(x)), [])
        users |= dict.fromkeys(filter(None, node.input), found[place])
    makers: dict[str, list[Node]] = {}
    for place, node in enumerate(nodes):
        found[place] = found[place] or next((makers[x] for x in node.input if makers.get(x)), [])
        makers |= dict.fromkeys(filter(None, node.output), found[place])
    return found


def shared_out(
    seconds: Iterable[float], kernels: Iterable[list[Node]], weights: Mapping[Node, float]
) -> dict[Node, float]:
    """Each kernel's time, divided among its ops in the ratio of their weights.

    >>> shared_out([6.0], [[1, 2]], {1: 2.0, 2: 1.0})
    {1: 4.0, 2: 2.0}
    """
    found: dict[Node, float] = defaultdict(float)
    for time, region in zip(seconds, kernels):
        total = sum(weights.get(op, 0.0) for op in region)
        for op in region:
            found[op] += time * weights.get(op, 0.0) / total if total else time / len(region)
    return dict(found)

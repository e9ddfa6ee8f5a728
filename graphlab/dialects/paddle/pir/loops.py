"""The operands that Paddle's executor spoils when it runs a `while` op.

It writes each turn's condition over the first operand, and it frees a carried operand early even
if a later op reads it. Exports give every loop values of its own, but a rewrite may share them,
for example by merging two equal counters. The writer then hands the loop a copy.
"""

from __future__ import annotations

from collections.abc import Callable

from graphlab.ir.adjacency import Node, tables
from graphlab.ir.graph import Graph


def shared_operands(graph: Graph, loop: Node, position: Callable[[Node], int]) -> list[int]:
    """The ports of a loop whose values are still needed after it. `position` is the schedule."""
    _, pred, succ = tables(graph)
    outputs = graph.graph.get("outputs", ())
    shared = []
    for var, ports in pred[loop].items():
        for port in (port for port in ports if type(port) is int):
            lives_on = var in outputs or not (pred[var] or var in graph.graph.get("inputs", ()))
            if port == 0:
                is_shared = lives_on or len(succ[var]) > 1 or len(ports) > 1
            else:  # memory that the loop overwrites has to stay the same memory
                read_later = any(position(reader) > position(loop) for reader in succ[var])
                is_shared = (lives_on or read_later) and not is_overwritten(graph, loop, var)
            if is_shared:
                shared.append(port)
    return sorted(shared)


def is_overwritten(graph: Graph, loop: Node, var: Node) -> bool:
    """Whether the loop writes to the memory of a value."""
    nodes, _, succ = tables(graph)
    before = nodes[var]
    return "storage" in before and any(
        nodes[result].get("storage") == before["storage"]
        and nodes[result]["version"] > before["version"]
        for result in succ[loop]
    )

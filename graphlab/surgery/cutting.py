"""Moves a program's inputs and outputs."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import cast

from graphlab._support.formatting import first_few
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node, NodeData
from graphlab.ir.block import Block
from graphlab.ir.check import checked
from graphlab.ir.edit.primitives import Recorder
from graphlab.ir.graph import Graph, Program, copy_program
from graphlab.ir.storage import add_hazard_edges
from graphlab.ir.subgraph import called_functions
from graphlab.surgery.names import Names, values_named
from graphlab.surgery.results import declare_ends, finished


def expose(graph: Graph, names: Names) -> Program:
    """A program that also gives these values, after its own outputs.

    >>> import graphlab as gl
    >>> g = expose(gl.parse("input x: float32[2]\\nh = Relu(x)\\ny = Neg(h)"), ["h"])
    >>> [g.nodes[var]["name"] for var in g.graph["outputs"]]
    ['y', 'h']
    """
    with checked(graph):
        root, result = Block(graph), copy_program(graph)
        outputs = root.info.get("outputs", ())
        known = set(outputs)
        added = [var for var in values_named(root, names, outputs) if var not in known]
        declare_ends(result, root, added)
        result.graph["outputs"] = (*outputs, *added)
        return finished(result, graph, "expose")


def extract(graph: Graph, inputs: Names | None = None, outputs: Names | None = None) -> Program:
    """The part of a program that computes `outputs` from `inputs`. A side left out stays as it is.

    >>> import graphlab as gl
    >>> g = gl.parse("input x: float32[2]\\na = Relu(x)\\nb = Neg(a)\\ny = Tanh(b)")
    >>> extract(g, inputs=["a"], outputs=["b"])
    <onnx program of 1 ops>

    Raises GraphlabError if the outputs need an input of the program that is not listed.
    """
    with checked(graph):
        root = Block(graph)
        old_inputs, old_outputs = root.info.get("inputs", ()), root.info.get("outputs", ())
        starts = old_inputs if inputs is None else values_named(root, inputs, old_inputs)
        ends = old_outputs if outputs is None else values_named(root, outputs, old_outputs)
        if not ends and outputs is not None:
            raise GraphlabError("cannot extract: a program needs an output")
        cuts, fetch_ops = set(starts) - set(old_inputs), root.dialect.utilities.fetch_ops
        fetches = [op for var in ends for op in root.succ[var] if root.nodes[op]["op"] in fetch_ops]
        effects = [] if outputs is not None else _effects(root, cuts)
        kept = upstream(root, [*ends, *fetches, *effects, *starts], cuts)
        unlisted = [var for var in old_inputs if var in kept and var not in starts]
        if missing := [root.describe(var) for var in unlisted if "initial" not in root.nodes[var]]:
            needs = f"the outputs also need {first_few(missing, 6)}"
            raise GraphlabError(f"cannot extract: {needs}; add that to the inputs")
        result = part_of(graph, kept, [*starts, *unlisted], ends)
        declare_ends(result, root, cuts | (set(ends) - set(old_outputs) - set(old_inputs)))
        return finished(result, graph, "extract")


def _effects(root: Block, cuts: Collection[Node]) -> list[Node]:
    """The state and the ops with effects, but for those that lie wholly before the cut."""
    before = upstream(root, cuts, ())
    after = set(cuts)
    for op in root.ops():
        if not after.isdisjoint(root.inputs(op).values()):
            after.update((op, *root.outputs(op).values()))
    ends = [*root.info.get("state", ()), *(op for op in root.ops() if not root.is_pure(op))]
    return [node for node in ends if not cuts or (node in after and node not in before)]


def upstream(root: Block, ends: Iterable[Node], cuts: Collection[Node]) -> set[Node]:
    """These nodes, and all that they are computed from, back to the `cuts`."""
    found = list(ends)
    seen = set(found)
    for node in found:  # grows while it is walked
        if node not in cuts:
            sources = root.inputs(node).values() if "op" in root.nodes[node] else root.pred[node]
            fresh = set(sources) - seen
            seen |= fresh
            found += fresh
    return seen


def part_of(graph: Graph, kept: set[Node], inputs: list[Node], outputs: Iterable[Node]) -> Program:
    """A copy with only the `kept` nodes and their ops' results. What made an input is cut off."""
    result = copy_program(graph)
    edit = Recorder(result)
    cuts = set(inputs) - set(edit.info.get("inputs", ()))
    kept = kept.union(*(edit.outputs(n).values() for n in kept if "op" in edit.nodes[n]))
    for node in [node for node in edit.nodes if node not in kept]:
        edit.remove_node(node)
    for var in filter(cuts.__contains__, inputs):
        data = edit.nodes[var]
        for op, ports in list(edit.pred[var].items()):  # it stays for its other results
            spare = edit.add_var(data["name"], dtype=data.get("dtype"), shape=data.get("shape"))
            for port in list(ports):
                edit.unlink(op, var, port)
                edit.link(op, spare, port)
        edit.set_data(var, _as_input(edit, var))
    state = tuple(var for var in edit.info.get("state", ()) if var in kept and var not in cuts)
    result.graph.update(inputs=tuple(inputs), outputs=tuple(outputs), next_id=edit.journal.next_id)
    if "state" in edit.info:
        edit.info["state"] = state
    if "functions" in edit.info:
        edit.info["functions"] = called_functions(Block(result), result)
    add_hazard_edges(result)
    return result


def _as_input(block: Block, var: Node) -> NodeData:
    dropped = ["value", "initial", "ambient"]
    dropped += ["meta"] * block.dialect.utilities.is_tensor(block, var)
    return cast(NodeData, {key: x for key, x in block.nodes[var].items() if key not in dropped})

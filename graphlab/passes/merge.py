"""Joins programs into one. A name that a later program reads means what an earlier one gave it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from itertools import count
from typing import Final, Literal, NamedTuple, cast

import networkx as nx
import numpy as np

from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node, NodeData, tables
from graphlab.ir.block import Block
from graphlab.ir.check import checked
from graphlab.ir.dialect import dialect_of
from graphlab.ir.graph import ENDS, Graph, Program, Type, all_nodes, child_graphs
from graphlab.ir.names import FreshNames
from graphlab.ir.snapshot import derived
from graphlab.ir.subgraph import copied_data, copy_whole
from graphlab.ir.weights import MissingWeight, Tensor

_WEIGHTS: Final = ("value", "initial")
_FACTS = ("kind", "dtype", "shape", "persistable flag")


def merge(
    dst: Graph, srcs: Graph | Iterable[Graph], append: bool = True, *, drop_joined: bool = False
) -> Program:
    """A new program with the ops of `dst` and then of each source, or the sources first.

    An input that an earlier program takes or computes is connected to that value. All outputs
    stay outputs, unless `drop_joined` is set and a later program takes them. An older ONNX opset
    is raised. Raises GraphlabError if a source has blocks, or if two programs disagree on the
    kind, dtype, shape or persistable flag of a name, or on the values of a weight.

    >>> import graphlab as gl
    >>> first = gl.parse("input x: float32[2]\\nh = Relu(x)")
    >>> merge(first, [gl.parse("input h: float32[2]\\ny = Tanh(h)")])
    <onnx program of 2 ops>
    """
    dialect = dialect_of(dst)
    is_one = isinstance(srcs, nx.MultiDiGraph) or not isinstance(srcs, Iterable)
    sources = cast("list[Graph]", [srcs] if is_one else list(srcs))
    for number, source in enumerate(sources, 1):
        if (other := dialect_of(source)) is not dialect:
            raise GraphlabError(
                f"cannot merge: source {number} is in the {other.name} format, not {dialect.name}"
            )
    programs = [dst, *sources] if append else [*sources, dst]
    with checked(*programs):
        for number, source in enumerate(sources, 1):
            if Block(source).owners():
                raise GraphlabError(f"cannot merge: source {number} has more than one block")
        main, hooks = 0 if append else len(sources), dialect.utilities
        ready = hooks.mergeable(programs)
        joined = hooks.merge(ready, main, lambda: _Joiner(ready).join(main))
        if drop_joined:
            _drop_joined(Block(joined), programs)
        return derived(joined, *programs)


def _drop_joined(merged: Block, programs: list[Graph]) -> None:
    """Take away the outputs that a later program has as inputs, with the ops that fetch them."""
    waiting: dict[str, int] = {}
    joined: Counter[str] = Counter()
    for program in programs:
        for var in program.graph.get("inputs", ()):
            name = program.nodes[var]["name"]
            joined[name] += waiting.pop(name, 0)
        waiting |= Counter(program.nodes[var]["name"] for var in program.graph.get("outputs", ()))
    kept, fetch_ops = [], merged.dialect.utilities.fetch_ops
    for var in merged.info["outputs"]:
        if not joined[name := merged.nodes[var]["name"]]:
            kept.append(var)
            continue
        joined[name] -= 1
        for op in [op for op in merged.succ[var] if merged.nodes[op]["op"] in fetch_ops][:1]:
            merged.graph.remove_nodes_from([op, *merged.results(op)])
    if not kept:
        raise GraphlabError("cannot merge: without the joined outputs, none would be left")
    merged.info["outputs"] = tuple(kept)


class Declaration(NamedTuple):
    """What one program says of a name."""

    type: Type
    persistable: bool
    kind: str = "tensor"

    def facts(self) -> tuple[object, ...]:
        """What `_FACTS` names. All sizes that vary are alike."""
        dtype, shape = self.type
        sizes = None if shape is None else [dim if isinstance(dim, int) else -1 for dim in shape]
        return self.kind, dtype, sizes, self.persistable


def check_agreement(name: str, first: Declaration, second: Declaration) -> None:
    """Raise GraphlabError, naming the variable, unless the two agree in all that both state."""

    for what, one, other in zip(_FACTS, first.facts(), second.facts()):
        if one is not None and other is not None and one != other:
            raise GraphlabError(
                f"cannot merge: the {what} of {name!r} is {one} in one program, {other} in another"
            )


def shared_weight(name: str, first: Tensor, second: Tensor) -> Tensor:
    """The one weight of a name that two programs hold. Raises GraphlabError if they differ."""
    if first is second or isinstance(second, MissingWeight):
        return first
    if isinstance(first, MissingWeight):
        return second
    one, other = np.asarray(first), np.asarray(second)
    as_text = one.dtype.kind == "O"
    if not (one.tolist() == other.tolist() if as_text else one.tobytes() == other.tobytes()):
        raise GraphlabError(
            f"cannot merge: the weight {name!r} has different values in two programs"
        )
    return first


class _Joiner:
    """Merges programs in which each value has a name of its own."""

    def __init__(self, programs: list[Graph]) -> None:
        self.programs, self.graph = programs, Program()
        self.nodes = tables(self.graph)[0]
        self.named_outputs = dialect_of(programs[0]).utilities.named_outputs
        self.new_id = count().__next__
        self.ends: dict[Literal["inputs", "outputs", "state"], list[Node]] = {r: [] for r in ENDS}
        self.functions: dict[str, Graph] = {}
        self.values: dict[str, tuple[Node, Declaration]] = {}
        self.public: set[Node] = set()  # the values whose names callers know
        self.op_names: set[str] = set()
        self.fresh = FreshNames(
            (data.get("name", "") for data in all_nodes(*programs)), first=2
        ).fresh
        nested = (d for p in programs for d in all_nodes(*child_graphs(p)) if "outer" not in d)
        self.nested_names = {data["name"] for data in nested if data["kind"] == "var"}

    def join(self, main: int) -> Program:
        for program in self.programs:
            self.add(Block(program))
        self.graph.graph.update(self.programs[main].graph, next_id=self.new_id())
        self.graph.graph.update({role: tuple(values) for role, values in self.ends.items()})
        if self.functions:
            self.graph.graph["functions"] = self.functions
        return self.graph

    def add(self, block: Block) -> None:
        inputs, outputs = set(block.info.get("inputs", ())), set(block.info.get("outputs", ()))
        moved: dict[Node, Node] = {}
        added: dict[str, tuple[Node, Declaration]] = {}
        connected: set[Node] = set()
        skipped: set[Node] = set()
        for var, data in block.nodes.items():
            if data["kind"] != "var":
                continue
            declared = Declaration(block.declared_type(var), _weight_key(data) is not None)
            is_given = var in inputs or not block.pred[var]
            if is_given and data["name"] in self.values:
                moved[var] = self.connect(data, declared)
                connected.add(moved[var])
                skipped.update(block.pred[var])  # the op that fed it
                continue
            is_public = is_given or (var in outputs and self.named_outputs)
            moved[var] = node = self.add_value(data, declared, is_public)
            added[self.nodes[node]["name"]] = node, declared
        self.values |= added
        for role, values in self.ends.items():
            known = connected if role == "inputs" else set(values if self.named_outputs else ())
            values += [moved[var] for var in block.info.get(role, ()) if moved[var] not in known]
        moved |= {op: self.add_op(block, op) for op in block.ops() if op not in skipped}
        for source, target, key, edge in block.graph.edges(keys=True, data=True):
            if source in moved and target in moved:
                self.graph.add_edge(moved[source], moved[target], key, **edge)
        for name, function in block.functions().items():
            if name not in self.functions:
                self.functions[name] = copy_whole(function, self.new_id)
                self.rename_ops(all_nodes(self.functions[name]))
        self.op_names.update(filter(None, (block.nodes[op].get("name") for op in block.ops())))

    def connect(self, data: NodeData, declared: Declaration) -> Node:
        """The earlier value that an input or a weight stands for."""
        name = data["name"]
        var, earlier = self.values[name]
        check_agreement(name, earlier, declared)
        own = self.nodes[var]
        if (key := _weight_key(data)) and (own_key := _weight_key(own)):
            own[own_key] = shared_weight(name, own[own_key], data[key])
        return var

    def add_value(self, data: NodeData, declared: Declaration, is_public: bool) -> Node:
        name = data["name"]
        if name in self.values:  # written twice, so one of the two needs another name
            var, earlier = self.values[name]
            if self.named_outputs and (is_public or var in self.public):
                check_agreement(name, earlier, declared)
            if is_public and var in self.public:
                raise GraphlabError(f"cannot merge: two programs both give a value to {name!r}")
            if is_public:
                self.nodes[var]["name"] = self.fresh(name)
            else:
                name = self.fresh(name)
        elif name in self.nested_names and not is_public:
            name = self.fresh(name)
        node = self.new_id()
        self.graph.add_node(node, **data | {"name": name})
        if is_public:
            self.public.add(node)
        return node

    def add_op(self, block: Block, op: Node) -> Node:
        node, data = self.new_id(), copied_data(block, op, self.new_id)
        self.rename_ops([data, *all_nodes(*data.get("blocks", {}).values())])
        self.graph.add_node(node, **data | {"order": node})
        return node

    def rename_ops(self, nodes: Iterable[NodeData]) -> None:
        for data in nodes:
            if "op" in data and data.get("name") in self.op_names:
                data["name"] = self.fresh(data["name"])


def _weight_key(data: NodeData) -> Literal["value", "initial"] | None:
    return next((key for key in _WEIGHTS if data.get(key) is not None), None)

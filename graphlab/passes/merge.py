"""Joins programs into one. A name that a later program reads means what an earlier one gave it."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node, NodeData, tables
from graphlab.ir.block import Block
from graphlab.ir.check import checked
from graphlab.ir.dialect import dialect_of
from graphlab.ir.graph import Graph, Program, Type, all_graphs
from graphlab.ir.snapshot import derived
from graphlab.ir.weights import MissingWeight


def merge(dst: Graph, srcs: Graph | Iterable[Graph], append: bool = True) -> Program:
    """A new program with the ops of `dst` and then of each source, or the sources first.

    An input that an earlier program takes or computes is connected to that value. All outputs
    stay outputs. Raises GraphlabError if a source has blocks, or if two programs disagree on the
    kind, dtype, shape or persistable flag of a name, or on the values of a weight.

    >>> import graphlab as gl
    >>> first = gl.parse("input x: float32[2]\\nh = Relu(x)")
    >>> merge(first, [gl.parse("input h: float32[2]\\ny = Tanh(h)")])
    <onnx program of 2 ops>
    """
    dialect = dialect_of(dst)
    sources = list(srcs) if isinstance(srcs, Iterable) and not hasattr(srcs, "graph") else [srcs]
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
        joined = hooks.merge(programs, main, lambda: _join(programs, main, hooks.named_outputs))
        return derived(joined, *programs)


class Declaration(NamedTuple):
    """What one program says of a name."""

    type: Type
    persistable: bool
    kind: str = "tensor"


def check_agreement(name: str, first: Declaration, second: Declaration) -> None:
    """Raise GraphlabError, naming the variable, unless the two agree in all that both state."""

    def facts(declared: Declaration) -> dict[str, Any]:
        dtype, shape = declared.type
        sizes = None if shape is None else [dim if isinstance(dim, int) else -1 for dim in shape]
        return {
            "kind": declared.kind,
            "dtype": dtype,
            "shape": sizes,
            "persistable flag": declared.persistable,
        }

    for (what, one), other in zip(facts(first).items(), facts(second).values()):
        if one is not None and other is not None and one != other:
            raise GraphlabError(
                f"cannot merge: the {what} of {name!r} is {one} in one program, {other} in another"
            )


def shared_weight(name: str, first: Any, second: Any) -> Any:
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


def _join(programs: list[Graph], main: int, named_outputs: bool) -> Program:
    """Merge programs in which each value has its own name. `programs[main]` gives the metadata."""
    joiner = _Joiner(programs, named_outputs)
    for program in programs:
        joiner.add(Block(program))
    result = joiner.graph
    ends = {role: tuple(values) for role, values in joiner.ends.items()}
    result.graph.update(programs[main].graph | ends | {"next_id": next(joiner.ids)})
    if joiner.functions:
        result.graph["functions"] = joiner.functions
    return result


def _weight_key(data: NodeData) -> str | None:
    return next((key for key in ("value", "initial") if data.get(key) is not None), None)


class _Joiner:
    def __init__(self, programs: list[Graph], named_outputs: bool) -> None:
        self.graph = Program()
        self.nodes = tables(self.graph)[0]
        self.named_outputs = named_outputs
        self.ids = count()
        self.ends: dict[str, list[Node]] = {"inputs": [], "outputs": [], "state": []}
        self.functions: dict[str, Graph] = {}
        self.values: dict[str, tuple[Node, Declaration]] = {}
        self.public: set[Node] = set()  # the values whose names callers know
        self.op_names: set[str] = set()
        everything = (
            data for p in programs for g in all_graphs(p) for data in tables(g)[0].values()
        )
        self.taken = {data.get("name") for data in everything}
        nested = (g for program in programs for g in list(all_graphs(program))[1:])
        own = (d for g in nested for d in tables(g)[0].values() if "outer" not in d)
        self.nested_names = {data.get("name") for data in own if data["kind"] == "var"}

    def fresh(self, name: str) -> str:
        found = next(new for n in count(2) if (new := f"{name}_{n}") not in self.taken)
        self.taken.add(found)
        return found

    def add(self, block: Block) -> None:
        inputs, outputs = (set(block.info.get(role, ())) for role in ("inputs", "outputs"))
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
        self.add_ops(block, [op for op in block.ops() if op not in skipped], moved, self.graph)
        for name, function in block.functions().items():
            if name not in self.functions:
                self.functions[name] = self.renumbered(function)
        names = (block.nodes[op].get("name") for op in block.ops())
        self.op_names.update(filter(None, names))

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
        node = next(self.ids)
        self.graph.add_node(node, **data | {"name": name})
        if is_public:
            self.public.add(node)
        return node

    def add_ops(self, block: Block, ops: list[Node], moved: dict[Node, Node], into: Graph) -> None:
        for op in ops:
            data = block.nodes[op]
            moved[op] = node = next(self.ids)
            changes: dict[str, Any] = {"attrs": dict(data["attrs"]), "order": node}
            if data.get("name") in self.op_names:
                changes["name"] = self.fresh(data["name"])
            if "blocks" in data:
                changes["blocks"] = {k: self.renumbered(b) for k, b in block.children(op).items()}
            into.add_node(node, **data | changes)
        for source, target, key, data in block.graph.edges(keys=True, data=True):
            if source in moved and target in moved:
                into.add_edge(moved[source], moved[target], key, **data)

    def renumbered(self, block: Block) -> Program:
        """A copy of a nested block or a function, with ids of the merged program."""
        copy = Program()
        moved = {var: next(self.ids) for var, data in block.nodes.items() if data["kind"] == "var"}
        copy.add_nodes_from((new, block.nodes[var]) for var, new in moved.items())
        self.add_ops(block, block.ops(), moved, copy)
        roles = (role for role in self.ends if role in block.info)
        copy.graph.update(block.info | {r: tuple(moved[v] for v in block.info[r]) for r in roles})
        return copy

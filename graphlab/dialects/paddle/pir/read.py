"""Turns a PIR file into a program graph.

An op that overwrites memory gives each value there that is still needed a new version. The op reads
the old version and makes the new one at the same `("@outer", i)` port, and both are saved as one.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from math import inf

import networkx as nx

from graphlab.dialects.paddle.effects import has_effects
from graphlab.dialects.paddle.files.feed_fetch import by_column, note_declaration, stored_type
from graphlab.dialects.paddle.files.params import FindWeights
from graphlab.dialects.paddle.files.proto import Meta, doubt_rank
from graphlab.dialects.paddle.pir import ops
from graphlab.dialects.paddle.pir.overwrites import fingerprint, shared_operands
from graphlab.dialects.paddle.pir.tree import Tree, TreeBlock, TreeOp
from graphlab.dialects.paddle.table import PIR_OPS, UNKNOWN
from graphlab.ir.adjacency import Node, Port
from graphlab.ir.builder import Builder
from graphlab.ir.graph import OUTER, Program
from graphlab.ir.names import FreshNames
from graphlab.ir.storage import add_hazard_edges
from graphlab.ir.weights import Tensor

Edges = list[tuple[Port, Node]]


def read_program(data: bytes, find_weights: FindWeights) -> Program:
    """The graph of a PIR file. Raises GraphlabError."""
    tree = Tree(data)
    weights = find_weights({name: tree.types[n][0] for name, n in tree.weights.items()})
    file = _File(tree, weights)
    if file.memory:
        tree.root.meta["fingerprint"] = fingerprint(json.loads(data)["program"])
    return _BlockReader(file, tree.root, None, {}).read()


class _File:
    """What the blocks of one file share. PIR's values have no names, so they get them here."""

    def __init__(self, tree: Tree, weights: Mapping[str, Tensor]) -> None:
        self.types, self.weights = tree.types, weights
        self.memory = overwritten_memory(tree.root)
        self.used = {n for op in tree.root.walk() for n in op.operands}
        self.used.update(n for op in tree.root.walk() for b in op.blocks.values() for n in b.yields)
        self.names: dict[int, str] = {}
        names = FreshNames(one_count=True)
        for kinds in ((ops.PARAMETER,), (ops.DATA, ops.FEED), (ops.FETCH,)):
            for op in (op for op in tree.root.walk() if op.type in kinds):
                number, name = (op.operands or op.results)[0], op.attrs["name"]
                if number not in self.names:
                    fresh = names.fresh(name)
                    self.names[number] = name if op.type == ops.PARAMETER else fresh
        for op in tree.root.walk():
            short = op.type.rpartition(".")[2].strip("_")
            for number in op.results:
                if number and number not in self.names:
                    self.names[number] = names.fresh(f"{short}_{number}")
            for number in (n for block in op.blocks.values() for n in block.args):
                self.names[number] = names.fresh(f"arg_{abs(number)}")


class _BlockReader:
    def __init__(
        self, file: _File, tree: TreeBlock, parent: _BlockReader | None, captured: Mapping[int, int]
    ) -> None:
        self.file, self.tree, self.captured = file, tree, captured
        self.build: Builder = Builder("pir", parent.build if parent else None)
        self.newest: dict[int, Node] = {}
        self.last_use: dict[int, float] = {}
        self.version: dict[int, int] = {}  # of each piece of overwritten memory
        self.tenants: dict[int, list[int]] = {}  # the values in it that may still be read
        self.lasting: set[int] = set()  # the memory that outlives this block
        self.written: dict[int, None] = {}
        self.state: dict[Node, None] = {}
        self.feeds: list[tuple[int, Node]] = []
        self.fetches: list[tuple[int, Node]] = []

    def read(self) -> Program:
        tree = self.tree
        if self.file.memory:
            for position, op in enumerate(tree.ops):
                self.last_use.update(dict.fromkeys(op.uses(), position))
            self.last_use.update(dict.fromkeys(tree.yields, inf))
        args = [self.define(number, lasts=True) for number in tree.args]
        for number in tree.free:
            self.define(number, lasts=True, outer=self.captured[number])
        parameters: list[str] = []
        for position, op in enumerate(tree.ops):
            if op.type == ops.PARAMETER:
                self.add_parameter(op, position - len(parameters))
                parameters.append(op.attrs["name"])
            else:
                self.add_op(op, position)
        meta = tree.meta | ({"parameters": parameters} if parameters != sorted(parameters) else {})
        inputs, outputs = args, [self.newest[number] for number in tree.yields]
        if not self.build.depth:
            inputs, outputs = by_column(self.feeds), by_column(self.fetches)
        add_hazard_edges(self.build.graph)
        more = {"meta": meta} if meta else {}
        graph = self.build.finish(inputs, outputs, state=tuple(self.state), **more)
        for node, data in self.build.nodes.items():
            # Ids are in program order. What the file itself shares is saved as it is.
            if data.get("op") == ops.WHILE and (shared := shared_operands(graph, node, int)):
                data["meta"] = data.get("meta", {}) | {"shares": shared}
        return graph

    def define(self, number: int, lasts: bool = False, **more: object) -> Node:
        """Add the next version of a value."""
        type, meta = self.file.types[number]
        if meta and "outer" not in more:
            more.setdefault("meta", meta)
        memory = self.file.memory.get(number)
        if memory is not None:
            more.update(storage=self.file.names[memory], version=self.version.get(memory, 0))
            self.tenants.setdefault(memory, []).append(number)
            if lasts:
                self.lasting.add(memory)
        name = self.file.names[number]
        self.newest[number] = self.build.var(name, type.dtype, type.shape, **more)
        return self.newest[number]

    def add_parameter(self, op: TreeOp, ops_before: int) -> None:
        (number,), weight = op.results, self.file.weights.get(op.attrs["name"])
        type, meta = self.file.types[number]
        meta = meta | op.meta | ({"at": ops_before} if ops_before or self.build.depth else {})
        source: Meta = {"ambient": True}
        if weight is not None:
            source = {"initial" if number in self.file.memory else "value": weight}
            meta |= note_declaration(type, weight)
            self.file.types[number] = stored_type(weight), {}
        self.define(number, lasts=weight is not None, **source, **({"meta": meta} if meta else {}))

    def add_op(self, op: TreeOp, position: int) -> None:
        file = self.file
        inputs: Edges = [(i, self.newest[n]) for i, n in enumerate(op.operands) if n]
        captured = {n: i for i, n in enumerate({n: 0 for b in op.blocks.values() for n in b.free})}
        more: Meta = {"meta": op.meta} if op.meta else {}
        effects = has_effects(op.type, op.attrs)
        written = [file.memory[number] for number in overwritten_values(op)] if file.memory else []
        if op.blocks:
            readers = {k: _BlockReader(file, b, self, captured) for k, b in op.blocks.items()}
            more["blocks"] = {name: reader.read() for name, reader in readers.items()}
            effects |= any(reader.build.last_effect is not None for reader in readers.values())
            written += [memory for reader in readers.values() for memory in reader.written]
        written = [memory for memory in dict.fromkeys(written) if memory in self.tenants]
        renewed = [n for memory in written for n in self.overwrite(memory, op, position)]
        for number in renewed:
            captured.setdefault(number, len(captured))
        inputs += [((OUTER, index), self.newest[number]) for number, index in captured.items()]
        outputs: Edges = [((OUTER, captured[n]), self.define(n)) for n in renewed]
        unwritten = ops.unwritten(op.type, op.attrs)
        for index, number in enumerate(op.results):
            if not number or self.is_idle_copy(op, number):
                continue
            if number in file.used and op.type not in (ops.DATA, ops.FEED):
                file.types[number] = doubt_rank(*file.types[number])
            phantom = index in unwritten and number not in file.used
            var = self.define(number, phantom=True) if phantom else self.define(number)
            if op.type == ops.COMBINE and "meta" in self.build.nodes[var]:
                del self.build.nodes[var]["meta"]  # its type follows from its items
            outputs.append((index, var))
        node = self.build.op(op.type, op.attrs, inputs, outputs, **more)
        if written:
            self.protect_writes(written, inputs, outputs)
        if effects:
            self.build.effect(node)
        if op.type in (ops.DATA, ops.FEED):
            self.feeds.append((op.attrs.get("col", 0), outputs[0][1]))
        elif op.type == ops.FETCH:
            self.fetches.append((op.attrs.get("col", 0), inputs[0][1]))

    def is_idle_copy(self, op: TreeOp, number: int) -> bool:
        """The result of a fetch repeats its operand, and is left out unless something reads it."""
        if op.type != ops.FETCH or number in self.file.used:
            return False
        return self.file.types[number] == self.file.types[op.operands[0]]

    def overwrite(self, memory: int, op: TreeOp, position: int) -> list[int]:
        """Start a new version of some memory. Returns the values that live on in it."""
        self.written[memory] = None
        self.version[memory] = self.version.get(memory, 0) + 1
        tenants, self.tenants[memory] = self.tenants[memory], []
        renewed = [number for number in tenants if self.last_use.get(number, -1) > position]
        if renewed or any(self.file.memory.get(number) == memory for number in op.results):
            return renewed
        # Some value has to stand for the write.
        return [next(number for number in op.uses() if self.file.memory.get(number) == memory)]

    def protect_writes(self, written: list[int], inputs: Edges, outputs: Edges) -> None:
        """Writes that are seen outside become state, in place of the ones that they build on."""
        nodes = self.build.nodes
        lasting = {self.file.names[memory] for memory in written if memory in self.lasting}
        for _, var in inputs:
            if nodes[var].get("storage") in lasting:
                self.state.pop(var, None)
        self.state |= {var: None for _, var in outputs if nodes[var].get("storage") in lasting}


def overwritten_values(op: TreeOp) -> list[int]:
    """The operands that the op itself writes over."""
    if op.type.endswith("_") and PIR_OPS[op.type] is UNKNOWN:
        return [number for number in op.operands if number]  # it could be any of them
    indexes = ops.overwritten(op.type, op.attrs).values()
    return [op.operands[i] for i in indexes if i < len(op.operands) and op.operands[i]]


def _shared(op: TreeOp) -> Iterator[tuple[int, int]]:
    pairs = ops.viewed(op.type, len(op.operands), len(op.results))
    pairs += ops.overwritten(op.type, op.attrs).items()
    for result, operand in pairs:
        if result < len(op.results) and operand < len(op.operands):
            yield op.results[result], op.operands[operand]
    # Control flow hands values on without copying them. A loop's first value is its condition.
    skip = int(op.type == ops.WHILE)
    for block in op.blocks.values():
        yield from zip(op.results, block.yields[skip:])
        yield from zip(block.args, op.operands[skip:])
        if skip:
            yield from zip(block.args, op.results)


def overwritten_memory(root: TreeBlock) -> dict[int, int]:
    """For each value whose memory some op overwrites, the first value that lives there."""
    written = {number for op in root.walk() for number in overwritten_values(op)}
    if not written:
        return {}
    sharing = nx.from_edgelist(pair for op in root.walk() for pair in _shared(op) if all(pair))
    sharing.add_nodes_from(written)
    memory: dict[int, int] = {}
    for group in nx.connected_components(sharing):
        if group & written:
            memory |= dict.fromkeys(group, min(group, key=lambda number: (number < 0, abs(number))))
    return memory

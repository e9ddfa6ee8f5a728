"""Works out the facts of a program's values from its inputs and constants alone.

The sizes that a file states for inner values are not used: they are often left over from before
someone made an input dynamic.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TypeProto

from graphlab.dialects.onnx.shapes import elementwise, layers, movement
from graphlab.dialects.onnx.shapes.facts import (
    CANNOT_TELL,
    FOLLOWED,
    UNKNOWN,
    Fact,
    Site,
    is_small,
    objects,
)
from graphlab.dialects.onnx.shapes.sizes import Symbols
from graphlab.dialects.onnx.shapes.standard import infer_by_schema, without_sizes
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Data, Node
from graphlab.ir.block import Block
from graphlab.ir.graph import OUTER
from graphlab.ir.weights import MissingWeight, dtype_name

RULES = elementwise.RULES | layers.RULES | movement.RULES
MAX_TRIAL_OPS = 200_000  # calls and loops nest, so following them all could take for ever
_PLACEHOLDERS = {"none", "null", "dynamic", "dyn", "unk", "unknown", "any", "n/a", "*"}
_BITS = {"int32": 31, "int64": 63}


class Analysis:
    """The facts of one program, each worked out when first asked for."""

    def __init__(self) -> None:
        self.symbols = Symbols()
        self.scopes: dict[Block, Scope] = {}
        self.trial_ops = 0

    def scope(self, block: Block) -> Scope:
        """A block in its place in the program."""
        if block not in self.scopes:
            parent, given = None, None
            if block.parent is not None and block.owner is not None:
                parent = self.scope(block.parent)
                if parent.block.nodes[block.owner]["op"] == "Loop":
                    given = parent.loop(block.owner)[0]
            self.scopes[block] = Scope(self, block, parent, given)
        return self.scopes[block]


def analysis_of(block: Block) -> Analysis:
    """The analysis that lives as long as this view of the program."""
    memo = block.root.memo
    if Analysis not in memo:
        memo[Analysis] = Analysis()
    return memo[Analysis]


def forget(block: Block) -> None:
    """Start afresh on a block and those inside it, since new constants may tell more."""
    analysis = analysis_of(block)
    analysis.scopes.pop(block, None)
    if block.parent is None:
        analysis.trial_ops = 0
    for child in block.opened():
        forget(child)


def fact_of(block: Block, var: Node) -> Fact:
    """What holds for a value in every run that succeeds."""
    return analysis_of(block).scope(block).fact(var)


class Scope:
    """The facts of one block, perhaps for one call of it, which gives it its inputs."""

    def __init__(
        self, analysis: Analysis, block: Block, parent: Scope | None, given: Sequence[Fact] | None
    ) -> None:
        self.analysis, self.symbols = analysis, analysis.symbols
        self.block, self.parent = block, parent
        self.given = dict(zip(block.info.get("inputs", ()), given or ()))
        # An edit gives a value a new dict, which outdates the fact stored with the old one.
        self._known: dict[Node, tuple[Data, Fact]] = {}

    def fact(self, wanted: Node) -> Fact:
        """See `fact_of`."""
        known, nodes, pred = self._known, self.block.nodes, self.block.pred
        stack, entered = [wanted], set()
        while stack:
            var = stack[-1]
            if var in known and known[var][0] is nodes[var]:
                stack.pop()
            elif not pred[var] or "value" in nodes[var]:
                self._store(var, self._source(var))
            elif var not in entered:
                entered.add(var)
                stack += self.block.inputs(next(iter(pred[var]))).values()
            else:
                self._visit(next(iter(pred[var])))
        return known[wanted][1]

    def site(self, op: Node) -> Site:
        """An op with the facts of its inputs."""
        facts = {port: self.fact(var) for port, var in self.block.inputs(op).items()}
        return Site(self.block, op, facts, self.symbols)

    def _store(self, var: Node, fact: Fact) -> None:
        if fact.shape and None in fact.shape:
            sizes = enumerate(fact.shape)
            shape = tuple(self.symbols.of(self, var, n) if s is None else s for n, s in sizes)
            fact = fact._replace(shape=shape)
        self._known[var] = self.block.nodes[var], fact

    def _source(self, var: Node) -> Fact:
        block, data = self.block, self.block.nodes[var]
        if "value" in data:
            return _constant(data["value"])
        if "outer" in data and self.parent is not None and block.owner is not None:
            return self.parent.fact(self.parent.block.inputs(block.owner)[OUTER, data["outer"]])
        if var in self.given:
            return self.given[var]
        if block.parent is not None or data.get("shape") is None:
            return _declared(data)
        axes = range(len(data["shape"]))
        return Fact(data.get("dtype"), tuple(self._input_size(var, axis) for axis in axes))

    def _input_size(self, var: Node, axis: int) -> Any:
        """One name is one size across inputs. Twice in one input, it often only means "any"."""
        declared = self.block.nodes[var]["shape"]
        size = declared[axis]
        if size is None or isinstance(size, str):
            if size and size.lower() not in _PLACEHOLDERS and declared.count(size) == 1:
                return self.symbols.of_input(size, size)
            return self.symbols.of_input((var, axis), None)
        return size

    def _visit(self, op: Node) -> None:
        block, known = self.block, self._known
        facts = {
            port: known[var][1] if var in known else UNKNOWN  # only on a cycle
            for port, var in block.inputs(op).items()
        }
        found = self._results(Site(block, op, facts, self.symbols))
        is_foreign = found is None
        for port, var in block.outputs(op).items():
            fact = _declared(block.nodes[var]) if is_foreign else found.get(port, UNKNOWN)  # type: ignore[union-attr]
            if fact.dtype is None and fact.container is None:
                fact = fact._replace(dtype=block.nodes[var].get("dtype"))
            self._store(var, fact if fact.items is None else _in_range(fact))

    def _results(self, site: Site) -> dict[int, Fact] | None:
        """The facts of an op's results; None if nothing is known of the op."""
        block, op, op_type = self.block, site.op, site.type
        if op_type in block.root.info.get("functions", ()):
            return dict(enumerate(self._call(site)))
        if (literal := block.dialect.literal(block, op)) is not None:
            return {0: _constant(literal)}
        if not block.signature(op_type).closed:
            return None
        found: Any = None
        try:
            if op_type in RULES:
                found = RULES[op_type](site)
            elif op_type == "If":
                found = self._branches(op)
            elif op_type == "Loop":
                found = self.loop(op)[1]
            elif op_type == "Scan":
                found = [Fact(fact.dtype) for fact in self._outputs(block.children(op)["body"])]
        except (*CANNOT_TELL, GraphlabError):
            pass
        if found is None:
            return infer_by_schema(block, op, site.facts)
        return {0: found} if isinstance(found, Fact) else dict(enumerate(found))

    def _outputs(self, block: Block, given: Sequence[Fact] | None = None) -> list[Fact]:
        """The outputs of a nested block or a function, for these inputs."""
        outputs = block.info.get("outputs", ())
        self.analysis.trial_ops += len(block.nodes) if given is not None else 0
        if self.analysis.trial_ops > MAX_TRIAL_OPS:
            return [UNKNOWN] * len(outputs)
        scope = Scope(self.analysis, block, self if block.owner is not None else None, given)
        return [scope.fact(var) for var in outputs]

    def _call(self, site: Site) -> list[Fact]:
        body = self.block.functions()[site.type]
        ports = range(len(body.info.get("inputs", ())))
        calling = self.block.root.memo.setdefault("calling", set())
        # A missing argument changes what the ops inside mean.
        if site.type in calling or any(port not in site.facts for port in ports):
            return []
        calling.add(site.type)
        try:
            return self._outputs(body, [site[port] for port in ports])
        finally:
            calling.remove(site.type)

    def _branches(self, op: Node) -> list[Fact]:
        first, second = map(self._outputs, self.block.children(op).values())
        return list(map(_common, first, second))

    def loop(self, op: Node) -> tuple[list[Fact] | None, list[Fact]]:
        """What holds for a Loop's body inputs in every turn, and for its results."""
        body, facts = self.block.children(op).get("body"), self.site(op).facts
        if body is None:
            return None, []
        inputs = body.info.get("inputs", ())
        counters = [_declared(body.nodes[var]) for var in inputs[:2]]
        carried = [facts.get(port, UNKNOWN) for port in range(2, len(inputs))]
        carried = list(map(_common, carried, carried))
        while True:  # each turn knows less, so this ends
            outputs = self._outputs(body, counters + carried)[1:]
            kept = list(map(_common, carried, outputs))
            if kept == carried:
                break
            carried = kept
        # With no turn at all, a runtime has to make up the shape of what is stacked.
        stacked = [Fact(fact.dtype) for fact in outputs[len(carried) :]]
        return counters + carried, carried + stacked


def _constant(weight: Any) -> Fact:
    dtype, shape = dtype_name(weight.dtype), tuple(weight.shape)
    if isinstance(weight, MissingWeight):
        return Fact(dtype, shape)
    if dtype in FOLLOWED and is_small(shape):
        return Fact(dtype, shape, np.asarray(weight, np.int64).astype(object), weight)
    return Fact(dtype, shape, None, weight)


def _declared(data: Data) -> Fact:
    """The element type and rank that the file states."""
    if data.get("dtype") is None and (stored := data.get("meta", {}).get("declared")):
        proto = TypeProto.FromString(stored)
        if proto.WhichOneof("value") not in ("tensor_type", None):
            return Fact(container=without_sizes(proto))
    shape = data.get("shape")
    return Fact(data.get("dtype"), shape and (None,) * len(shape))


def _common(first: Fact, second: Fact) -> Fact:
    """What holds for a value that is one or the other."""
    dtype, container = first.dtype or second.dtype, first.container
    if first.shape is None or second.shape is None or len(first.shape) != len(second.shape):
        return Fact(dtype, container=container)
    return Fact(dtype, tuple(a if a == b else None for a, b in zip(first.shape, second.shape)))


def _in_range(fact: Fact) -> Fact:
    """Forget the items that wrap around in the value's element type."""
    limit = 1 << _BITS.get(fact.dtype or "", 1)
    items = fact.listed()
    if all(type(item) is not int or -limit <= item < limit for item in items):
        return fact
    items = [None if type(n) is int and not -limit <= n < limit else n for n in items]
    return fact._replace(items=objects(items, fact.shape))

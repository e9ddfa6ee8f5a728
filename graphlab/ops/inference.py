"""Shape inference: works out the facts of a program's values from its inputs and constants.

Rewrites see only what is proved. What a file declares for inner values is often left over or
guessed, and a name on two inputs does not make their sizes equal. Pictures and writers use the
same inference in its trusting form, which believes both.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Self

from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node, NodeData, Port
from graphlab.ir.block import Block
from graphlab.ir.graph import AFTER, OUTER, Dim, Graph, Type
from graphlab.ir.values import Op
from graphlab.ops.facts import (
    CANNOT_TELL,
    FOLLOWED,
    MAX_ITEMS,
    UNKNOWN,
    Fact,
    FactPool,
    Site,
    short_key,
)
from graphlab.ops.sizes import Extent, Symbols

MAX_TRIAL_OPS = 200_000  # calls and loops nest, so following them all could take for ever
_NOTHING: tuple[NodeData, Fact] = {}, UNKNOWN
_PLAIN = frozenset({int, float, str})
_PLACEHOLDERS = {"none", "null", "dynamic", "dyn", "unk", "unknown", "any", "n/a", "*"}
# The facts that a block starts with: of its inputs in order, or of any of its values.
Given = Sequence[Fact] | Mapping[Node, Fact]


class ShapeInference:
    """What a dialect knows of its ops' results. By default, what their traits say."""

    # The formulas of these ops read no float constant's elements. None reads a large one's.
    by_types: frozenset[str] = frozenset()

    def is_local(self, block: Block, data: NodeData) -> bool:
        """Whether an op's facts follow from its type, attributes, ports and operands' facts alone.

        They are then worked out once for all such ops, of which a model has few kinds.
        """
        return False

    def results(self, site: Site, scope: Scope) -> Mapping[Port, Fact]:
        """The facts of an op's results, by port. It may raise one of `CANNOT_TELL`."""
        trait = site.block.dialect.trait(site.block, site.op.type)
        return by_port(site, trait.infer(site) if trait else None)

    def source(self, scope: Scope, var: Node) -> Fact:
        """The fact of a value that is no constant, and that no op and no enclosing block gives."""
        return scope.chosen(var) if scope.block.parent is None else UNKNOWN

    def block_inputs(self, scope: Scope, op: Node, block: Block) -> Given:
        """What holds for the inputs of one of an op's blocks whenever it runs."""
        return ()

    def unknown(self, data: NodeData) -> Fact:
        """The fact of a value that no formula gives. Runtimes do check declared element types."""
        return Fact(data.get("dtype"))

    def analysis(self, trusting: bool) -> Analysis:
        """A new analysis, for one view of a program."""
        return Analysis(self, trusting)


def by_port(site: Site, found: Fact | list[Fact] | None) -> dict[Port, Fact]:
    """What a formula gave, by the ports of the op's first results."""
    signature, facts = site.block.signature(site.op.type), found or []
    facts = [facts] if isinstance(facts, Fact) else facts
    if signature.by_slot and not any(slot.variadic for slot in signature.outputs):
        facts = facts[: len(signature.outputs)]
    return {signature.output_port(index): fact for index, fact in enumerate(facts)}


class Analysis:
    """The facts of one program, each worked out when first asked for."""

    def __init__(self, inference: ShapeInference, trusting: bool) -> None:
        self.inference, self.trusting = inference, trusting
        self.symbols = Symbols(trusting)
        self.pool = FactPool()
        # By op table, then by `Scope._key`: the results, and the operands whose ids are in the key.
        self.memos: dict[Hashable, dict[Hashable, tuple[Mapping[Port, Fact], object]]] = {}
        self.scopes: dict[Block, Scope] = {}
        self.kept: dict[Block, dict[Node, tuple[NodeData, Fact]]] = {}
        self.calling: set[Block] = set()
        self.trial_ops = 0
        self._nonempty = self.symbols.nonempty  # when the memos were made
        self.shared: dict[Graph, dict[Node, tuple[NodeData, Fact]]] | None = None

    def for_another_view(self) -> Self:
        """An analysis that shares its facts with the others made here, for one history's views."""
        other = type(self)(self.inference, self.trusting)
        other.symbols = self.symbols
        other.shared = self.shared = {} if self.shared is None else self.shared
        return other

    def scope(self, block: Block) -> Scope:
        """A block in its place in the program."""
        if block not in self.scopes:
            parent: Scope | None = None
            given: Given = ()
            if block.parent is not None and block.owner is not None:
                parent = self.scope(block.parent)
                given = self.inference.block_inputs(parent, block.owner, block)
            self.scopes[block] = Scope(self, block, parent, given)
            if self.shared is not None:
                self.scopes[block].known = self.shared.setdefault(block.key, {})
            self.scopes[block].known |= self.kept.get(block, {})
            for var in block.info.get("inputs", ()) if block.parent is None else ():
                for size in block.nodes[var].get("shape") or ():
                    if type(size) is not int:
                        self.scopes[block].fact(var)  # so that `symbols` knows every name
        return self.scopes[block]

    def type(self, block: Block, var: Node) -> Type:
        """A value's fact, as plain data."""
        dtype, shape = self.scope(block).fact(var)[:2]
        return Type(dtype, None if shape is None else tuple(map(self.symbols.text, shape)))

    def declaration(self, block: Block, var: Node) -> Type:
        """`type`, to be stored on a node."""
        dtype, shape = self.type(block, var)
        return Type(dtype, shape and tuple(str(n) if isinstance(n, str) else n for n in shape))

    def sizes(self, block: Block, var: Node) -> tuple[Extent | None, ...] | None:
        """A value's sizes. Those that are equal are equal in every run."""
        if (value := block.nodes[var].get("value")) is not None:
            return tuple(value.shape)
        return (self.scopes.get(block) or self.scope(block)).fact(var).shape

    def keep(self, block: Block, var: Node) -> None:
        """Hold on to what is proved of a value, whose new producer inference may not know."""
        self.kept.setdefault(block, {})[var] = block.nodes[var], self.scope(block).fact(var)

    def forget(self, block: Block) -> None:
        """Start afresh on a block and those inside it, since new constants may tell more."""
        self.scopes.pop(block, None)
        if block.parent is None:
            self.trial_ops = 0
            if self._nonempty != self.symbols.nonempty:
                self._nonempty, self.memos = self.symbols.nonempty, {}
        for child in block.opened():
            self.forget(child)


def forget(block: Block) -> None:
    """See `Analysis.forget`."""
    block.proved.forget(block)


def fact_of(block: Block, var: Node) -> Fact:
    """What holds for a value in every run that succeeds."""
    return block.proved.scope(block).fact(var)


def site_of(block: Block, op: Node) -> Site:
    """An op with the facts of its inputs."""
    return block.proved.scope(block).site(op)


class Scope:
    """The facts of one block, perhaps for one call of it, which gives it its inputs."""

    def __init__(
        self, analysis: Analysis, block: Block, parent: Scope | None, given: Given
    ) -> None:
        self.analysis, self.symbols = analysis, analysis.symbols
        self.block, self.parent = block, parent
        inputs = block.info.get("inputs", ())
        self.given = given if isinstance(given, Mapping) else dict(zip(inputs, given))
        # An edit gives a value a new dict, which outdates the fact stored with the old one.
        self.known: dict[Node, tuple[NodeData, Fact]] = {}
        self._memo = analysis.memos.setdefault(block.dialect.table_key(block), {})

    def fact(self, wanted: Node) -> Fact:
        """See `fact_of`."""
        known, nodes, pred = self.known, self.block.nodes, self.block.pred
        if (entry := known.get(wanted)) and entry[0] is nodes[wanted]:
            return entry[1]
        stack, entered, trusting = [wanted], set(), self.analysis.trusting
        while stack:
            var = stack[-1]
            data = nodes[var]
            if (entry := known.get(var)) and entry[0] is data:
                stack.pop()
            elif "value" in data:
                known[var] = data, self.analysis.pool.constant(data["value"])
            elif not pred[var]:
                self._store(var, self._source(var))
            elif trusting and (stated := self._stated(var)):
                known[var] = data, stated
            else:
                op = next(iter(pred[var]))
                facts, unknown = self._operands(op)
                if unknown and var not in entered:  # only on a cycle are they unknown twice
                    entered.add(var)
                    stack += unknown
                else:
                    self._visit(op, facts)
                    stack.pop()
        return known[wanted][1]

    def site(self, op: Node) -> Site:
        """An op with the facts of its inputs."""
        facts = {port: self.fact(var) for port, var in self.block.inputs(op).items()}
        return Site(Op(self.block, op), facts, self.symbols)

    def chosen(self, var: Node) -> Fact:
        """The fact of an input: as declared, with each dynamic size the caller's own choice."""
        data = self.block.nodes[var]
        if (shape := data.get("shape")) is None:
            return UNKNOWN
        sizes: list[Extent] = []
        for axis, size in enumerate(shape):
            if isinstance(size, int):
                sizes.append(size)
            elif not size or size.lower() in _PLACEHOLDERS or shape.count(size) > 1:
                sizes.append(self.symbols.of_input((var, axis), None))
            else:
                key = size if self.analysis.trusting else (var, axis)
                sizes.append(self.symbols.of_input(key, size))
        return Fact(data.get("dtype"), tuple(sizes))

    def outputs(
        self, block: Block, given: Given = (), wanted: Sequence[Node] | None = None
    ) -> list[Fact]:
        """The outputs of a nested block or a function, or its `wanted` values, for these inputs."""
        analysis = self.analysis
        outputs = block.info.get("outputs", ()) if wanted is None else wanted
        analysis.trial_ops += len(block.nodes) if given else 0
        if analysis.trial_ops > MAX_TRIAL_OPS or block in analysis.calling:
            return [UNKNOWN] * len(outputs)
        scope = Scope(analysis, block, self if block.owner is not None else None, given)
        analysis.calling.add(block)
        try:
            return [scope.fact(var) for var in outputs]
        finally:
            analysis.calling.remove(block)

    def _source(self, var: Node) -> Fact:
        block, data = self.block, self.block.nodes[var]
        if var in self.given:
            return self.given[var]
        if "outer" in data and self.parent is not None and block.owner is not None:
            return self.parent.fact(self.parent.block.inputs(block.owner)[OUTER, data["outer"]])
        return self.analysis.inference.source(self, var)

    def _operands(self, op: Node) -> tuple[dict[Port, Fact], list[Node]]:
        """The facts of what an op reads, and those of these values that have none yet."""
        known, nodes = self.known, self.block.nodes
        facts, unknown = {}, []
        for var, ports in self.block.pred[op].items():
            if AFTER in ports:
                continue
            data, fact = known.get(var, _NOTHING)
            if data is not nodes[var]:
                data = nodes[var]
                if "value" in data:
                    fact = self.analysis.pool.constant(data["value"])
                    known[var] = data, fact
                else:
                    unknown.append(var)
            for port in ports:
                facts[port] = fact
        return facts, unknown

    def _key(self, op: Node, facts: Mapping[Port, Fact]) -> Hashable:
        """All that decides a local op's results. Pooled facts are equal if their ids are."""
        data = self.block.nodes[op]
        key: list[Hashable] = [data["op"]]
        for port, fact in facts.items():
            is_unread = (
                fact.items is None
                and fact.weight is not None
                and (data["op"] in self.analysis.inference.by_types or fact.weight.size > MAX_ITEMS)
            )
            key += port, fact[:2] if is_unread else id(fact)
        for name, value in data["attrs"].items():
            if type(value) in _PLAIN:
                key += name, value
            elif type(value) is list and _PLAIN.issuperset(map(type, value)):
                key += name, tuple(value)
            elif (elements := short_key(value)) is not None:
                key += name, elements
            else:
                return None
        for ports in self.block.succ[op].values():
            key += None, *ports
        return tuple(key)

    def _visit(self, op: Node, facts: dict[Port, Fact]) -> None:
        block = self.block
        is_local = facts and self.analysis.inference.is_local(block, block.nodes[op])
        key = self._key(op, facts) if is_local else None
        if (entry := self._memo.get(key)) is not None:
            found = entry[0]
        else:
            found = self._results(op, facts)
            if key and all(fact.weight is None for fact in found.values()):
                found = {port: self.analysis.pool.one(fact) for port, fact in found.items()}
                self._memo[key] = found, facts
        for var, ports in block.succ[op].items():
            for port in ports:
                if port != AFTER:
                    self._store(var, found.get(port, UNKNOWN))

    def _results(self, op: Node, facts: dict[Port, Fact]) -> Mapping[Port, Fact]:
        block = self.block
        try:
            if (literal := block.dialect.literal(block, op)) is not None:
                port = block.signature(block.nodes[op]["op"]).first_output
                return {port: self.analysis.pool.constant(literal)}
            return self.analysis.inference.results(Site(Op(block, op), facts, self.symbols), self)
        except (*CANNOT_TELL, GraphlabError):
            return {}

    def _store(self, var: Node, fact: Fact) -> None:
        data, trusting = self.block.nodes[var], self.analysis.trusting
        if fact.dtype is None and fact.container is None:
            dtype, _, _, _, container = self.analysis.inference.unknown(data)
            fact = fact._replace(dtype=dtype, container=container)
        if trusting and (declared := data.get("shape")) is not None:
            fact = self._completed(fact, declared)
        if fact.shape and None in fact.shape:
            fact = self._with_symbols(fact, var)
        self.known[var] = data, fact

    def _with_symbols(self, fact: Fact, var: Node) -> Fact:
        """A fact with a symbol for each unknown size.

        A block in its place gets the same ones after `forget`, so that the memos still fit.
        """
        home = self.block if self.analysis.scopes.get(self.block) is self else self
        sizes = enumerate(fact.shape or ())
        shape = tuple(self.symbols.of(home, var, n) if size is None else size for n, size in sizes)
        return self.analysis.pool.one(fact._replace(shape=shape))

    def _named(self, size: Dim) -> Extent | None:
        return self.symbols.of_input(size, size) if isinstance(size, str) else size

    def _stated(self, var: Node) -> Fact | None:
        """A type that is at hand and complete, which saves reading all that lies upstream."""
        data = self.block.nodes[var]
        dtype, shape = self.block.types.get(var) or (data.get("dtype"), data.get("shape"))
        if dtype is None or dtype in FOLLOWED or shape is None or None in shape or self.given:
            return None
        return Fact(dtype, tuple(map(self._named, shape)))

    def _completed(self, fact: Fact, declared: Sequence[Dim]) -> Fact:
        """A fact with the declared sizes in the place of those that it cannot spell."""
        shape = (None,) * len(declared) if fact.shape is None else fact.shape
        if len(shape) != len(declared):
            return fact
        sizes = (
            self._named(stated) if stated is not None and self.symbols.text(size) is None else size
            for size, stated in zip(shape, declared)
        )
        return fact._replace(shape=tuple(sizes))

"""`gl.diff`: what differs between two programs, whatever their names and op order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Literal

import numpy as np

from graphlab._support.formatting import visible
from graphlab._support.progress import working
from graphlab.analysis.diff.canonical import FlatPort, Outline
from graphlab.analysis.diff.matching import Pairing, interface_pairs
from graphlab.analysis.diff.tensors import Contents
from graphlab.analysis.interface import check_one_format, shapes_differ
from graphlab.display import Drawable
from graphlab.errors import Decline
from graphlab.ir.adjacency import Node, collector_paused
from graphlab.ir.block import Block
from graphlab.ir.check import checked
from graphlab.ir.graph import Graph, describe, shape_text
from graphlab.ir.weights import MissingWeight, Tensor, dtype_name, is_array
from graphlab.rewrite.match.comparisons import same_attribute

_SHOWN_ELEMENTS = 8


class Diff(Drawable):
    """The nodes that differ. It is false, and has length 0, when the programs are the same.

    `removed` and `changed` hold ids of `a`, and `added` ids of `b`. `pairs` maps each node of `a`
    that `b` has too to its id there, and `details` says in words how each changed node differs.
    """

    def __init__(self, a: Graph, b: Graph) -> None:
        self.a, self.b = self.before, self.after = a, b
        pairing = Pairing(Block(a), Block(b))
        self._sides = first, second = pairing.a, pairing.b
        self.pairs: dict[Node, Node] = pairing.pairs
        self.removed = frozenset(first.home.keys() - self.pairs.keys())
        self.added = frozenset(second.home.keys() - pairing.back.keys())
        self.details: dict[Node, list[str]] = {}
        for x, y in self.pairs.items():
            is_op = x in first.kind
            if found := list(self._op_changes(x, y) if is_op else self._value_changes(x, y)):
                self.details[x] = found
        for blocks in pairing.blocks:
            if blocks[0].owner is None:
                for var, change in self._interface_changes(*blocks):
                    self.details.setdefault(var, []).append(change)
        self.changed = frozenset(self.details)
        old, new = map(first.root.dialect.diffing.settings, self.views())
        self.settings = [f"{k}: {old[k]} → {new[k]}" for k in old if new.get(k, old[k]) != old[k]]

    def views(self) -> tuple[Block, Block]:
        """The two programs, as a step gives them."""
        return self._sides[0].root, self._sides[1].root

    def __len__(self) -> int:
        return len(self.added) + len(self.removed) + len(self.changed) + len(self.settings)

    def _op_changes(self, x: Node, y: Node) -> Iterator[str]:
        a, b = self._sides
        if a.data(x)["attrs"] or b.data(y)["attrs"]:
            yield from self._attribute_changes(x, y)
        for port in a.reads[x] | b.reads[y]:
            old, new = a.reads[x].get(port), b.reads[y].get(port)
            if old is None or new is None or not self._same_value(old, new):
                texts = [_operand_text(a, old), _operand_text(b, new)]
                if texts[0] == texts[1]:  # one name for two values
                    texts = [f"{texts[0]} {_origin(*pair)}" for pair in ((a, old), (b, new))]
                yield f"{_port_text(port)}: {texts[0]} → {texts[1]}"

    def _same_value(self, old: Node, new: Node) -> bool:
        a, b = self._sides
        if self.pairs.get(old) == new:
            return True
        are_constants = a.home[old].weight(old) is not None and b.home[new].weight(new) is not None
        return are_constants and a.content[old] == b.content[new]

    def _attribute_changes(self, x: Node, y: Node) -> Iterator[str]:
        a, b = self._sides
        stated = a.stated(x), b.stated(y)
        for name in stated[0] | stated[1]:
            old, new = stated[0].get(name), stated[1].get(name)
            if old is None or new is None:
                old, new = _attribute(a, x, name), _attribute(b, y, name)
            # The codes see equal tensors without a second read, and NaN as equal to itself.
            same_code = a.codes.attribute(old) == a.codes.attribute(new)
            if not (same_code and (is_array(old) or repr(old) == repr(new))):
                if is_array(old) and is_array(new):
                    yield f"{name}: {_tensor_change(old, new, a.codes.contents)}"
                elif not same_attribute(old, new):
                    yield f"{name}: {_value_text(old)} → {_value_text(new)}"

    def _value_changes(self, x: Node, y: Node) -> Iterator[str]:
        a, b = self._sides
        if x in a.source:
            return
        if x in a.content and y in b.content:
            # A constant that an op states is reported once, as that op's attribute.
            if a.content[x] != b.content[y] and self.pairs.get(a.maker.get(x, -1)) is None:
                yield _tensor_change(a.stored[x], b.stored[y], a.codes.contents)
            if ("initial" in a.data(x)) != ("initial" in b.data(y)):
                yield "now a constant" if "initial" in a.data(x) else "no longer a constant"
            return
        if (x in a.content or y in b.content) and (x not in a.maker or y not in b.maker):
            yield "no longer stored" if x in a.content else "now a stored constant"
        old, new = a.data(x), b.data(y)
        if old.get("dtype") and new.get("dtype") and old["dtype"] != new["dtype"]:
            yield f"dtype: {old['dtype']} → {new['dtype']}"
        op = a.maker.get(x)
        is_input = op is None or (x in a.root.info.get("inputs", ()) and not a.reads[op])
        if shapes_differ(old.get("shape"), new.get("shape"), strictly=is_input):
            yield f"shape: {shape_text(old['shape'])} → {shape_text(new['shape'])}"

    def _interface_changes(self, first: Block, second: Block) -> Iterator[tuple[Node, str]]:
        back = {y: x for x, y in self.pairs.items()} if first.parent is None else None
        role: Literal["inputs", "outputs"]
        for role in ("inputs", "outputs"):
            xs, ys = first.info.get(role, ()), second.info.get(role, ())
            paired = interface_pairs(first, second, role)
            places = {x: n for n, x in enumerate(xs)}, {y: n for n, y in enumerate(ys)}
            for x, y in paired:
                old, new = places[0][x], places[1][y]
                if self.pairs.get(x) != y:
                    if x in self.pairs:
                        yield x, f"{role[:-1]} {old} is now {second.describe(y)}"
                elif old != new and len(xs) == len(ys):
                    yield x, f"{role[:-1]} {old} → {role[:-1]} {new}"
            for x in places[0].keys() - {x for x, _ in paired}:
                if x in self.pairs:
                    yield x, f"no longer among the {role}"
            for y in places[1].keys() - {y for _, y in paired}:
                if back and y in back:
                    yield back[y], f"now among the {role}"

    def summary(self) -> str:
        """One line of counts."""
        if not self:
            return "no differences"
        a, b = self._sides
        groups = (
            (self.removed, a, "removed"),
            (self.added, b, "added"),
            (self.changed, a, "changed"),
        )
        parts = []
        for noun, are_ops in (("ops", True), ("values", False)):
            counts = [(sum((n in s.kind) == are_ops for n in nodes), v) for nodes, s, v in groups]
            if listed := ", ".join(f"{count} {verb}" for count, verb in counts if count):
                parts.append(f"{noun}: {listed}")
        return visible("; ".join(parts + self.settings))

    def __str__(self) -> str:
        a, b = self._sides
        lines = [self.summary()]
        counts = [Counter(side.data(op)["op"] for op in side.ops) for side in self._sides]
        moved = [t for t in sorted(counts[0] | counts[1]) if counts[0][t] != counts[1][t]]
        if moved and self:
            lines.append(", ".join(f"{visible(t)} {counts[0][t]} → {counts[1][t]}" for t in moved))
        for mark, side, nodes in (("-", a, self.removed), ("+", b, self.added)):
            lines += (f"{mark} {visible(_line(side, n))}" for n in _worth_listing(side, nodes))
        for node in (*a.ops, *(node for node in a.home if node not in a.kind)):
            if node in self.details:
                lines.append(f"~ {visible(a.home[node].describe(node))}")
                lines += (f"    {visible(change)}" for change in self.details[node])
        if any(isinstance(w, MissingWeight) for side in self._sides for w in side.stored.values()):
            lines.append("some weights are missing, so their elements were not compared")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<diff: {self.summary()}>"


def diff(a: Graph, b: Graph) -> Diff:
    """Compare two programs of one format by structure: names and op order do not count.

    >>> import graphlab as gl
    >>> from graphlab.examples import mlp
    >>> leaky = gl.Rule("leaky", lambda x: gl.op.Relu(x), lambda x: gl.op.LeakyRelu(x))
    >>> gl.diff(mlp(), gl.apply(mlp(), leaky).result)
    <diff: ops: 2 removed, 2 added>

    Raises GraphlabError if their formats differ.
    """
    with collector_paused(), working("comparing"), checked(a, b):
        check_one_format(Block(a), Block(b))
        return Diff(a, b)


def _worth_listing(side: Outline, nodes: frozenset[Node]) -> Iterator[Node]:
    """The ops, then the values that are not just a result of one of them."""
    yield from (op for op in side.ops if op in nodes)
    for var in side.home:
        is_own = var not in side.kind and var not in side.source
        if var in nodes and is_own and side.maker.get(var) not in nodes:
            yield var


def _line(side: Outline, node: Node) -> str:
    data, block = side.data(node), side.home[node]
    if node not in side.kind:
        if node in side.content:
            return f"{describe(data)} = {_value_text(side.stored[node])}"
        return f"{describe(data)} {data.get('dtype') or ''} {shape_text(data.get('shape'))}".strip()
    operands = [block.nodes[var]["name"] for var in block.operands(node)]
    operands += (f"{name}={_value_text(value)}" for name, value in side.stated(node).items())
    results = ", ".join(block.nodes[var]["name"] for var in block.results(node))
    return visible(f"{results}{' = ' if results else ''}{data['op']}({', '.join(operands)})")


def _attribute(side: Outline, op: Node, name: str) -> object:
    try:
        return side.home[op].attribute(op, name)
    except Decline:
        return side.data(op)["attrs"].get(name)


def _value_text(value: object) -> str:
    if is_array(value):
        if value.size > _SHOWN_ELEMENTS or isinstance(value, MissingWeight):
            return f"{dtype_name(value.dtype)} {shape_text(tuple(value.shape))}"
        value = np.asarray(value).tolist()
    if isinstance(value, list):
        more = ", …" * (len(value) > _SHOWN_ELEMENTS)
        return f"[{', '.join(map(_value_text, value[:_SHOWN_ELEMENTS]))}{more}]"
    if isinstance(value, float):
        return f"{value:.7g}"
    return "none" if value is None else repr(value)


def _tensor_change(old: Tensor, new: Tensor, contents: Contents) -> str:
    if isinstance(old, MissingWeight) != isinstance(new, MissingWeight):
        return f"elements: missing in the {'first' if isinstance(old, MissingWeight) else 'second'}"
    if old.dtype != new.dtype:
        return f"dtype: {dtype_name(old.dtype)} → {dtype_name(new.dtype)}"
    if old.shape != new.shape:
        return f"shape: {shape_text(tuple(old.shape))} → {shape_text(tuple(new.shape))}"
    if old.size <= _SHOWN_ELEMENTS and _value_text(old) != _value_text(new):
        return f"elements: {_value_text(old)} → {_value_text(new)}"
    count, gap = contents.change(old, new) or (0, 0.0)
    text = f"elements: {count:,} of {old.size:,} differ"
    return f"{text}, by at most {gap:.3g}" if gap else text


def _port_text(port: FlatPort) -> str:
    if not isinstance(port, tuple):
        return f"input {port}"
    return f"{port[0]}[{port[1]}]" if len(port) == 2 else " ".join(map(str, port))


def _origin(side: Outline, var: Node | None) -> str:
    op = None if var is None else side.maker.get(var)
    return "as given" if op is None else f"from {side.data(op)['op']}"


def _operand_text(side: Outline, var: Node | None) -> str:
    if var is None:
        return "none"
    is_small = var in side.content and side.stored[var].size <= _SHOWN_ELEMENTS
    return _value_text(side.stored[var]) if is_small else describe(side.data(var))

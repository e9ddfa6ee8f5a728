"""Common subexpression elimination: merges equal ops, and equal constants."""

from __future__ import annotations

from collections.abc import Hashable
from hashlib import sha256

import numpy as np

from graphlab.errors import Decline
from graphlab.ir.adjacency import Node
from graphlab.ir.edit.editor import Editor
from graphlab.ir.values import Value
from graphlab.ir.weights import Tensor, Weight
from graphlab.rewrite.registry import graph_pass

SMALL = 4096  # bytes; a larger weight that is in a data file is not read to be compared
SAMPLE = 64  # elements


@graph_pass(trusted=True)
def cse(edit: Editor) -> None:
    """Common subexpression elimination: merge deterministic ops with equal inputs and
    attributes, and equal constants. The operands of a commutative op count in either order.

    Quantise and dequantise ops and their neighbours stay apart: a runtime fuses each group into
    an integer kernel only while it has the group to itself.
    """
    contents = edit.root.analysis(_contents)
    while _merge_ops(edit, contents):
        pass
    _merge_constants(edit, contents)


def _contents(root: Editor) -> Contents:
    """One for all rounds, so that each weight is read once."""
    return Contents()


class Contents:
    """Gives tensors with the same bytes the same key, and reads as little as it can."""

    def __init__(self) -> None:
        # It holds each tensor, so that no other takes its id.
        self.keys: dict[int, tuple[Tensor, Hashable]] = {}
        self.first_alike: dict[Hashable, Tensor] = {}
        self.digests: dict[Hashable, bytes] = {}

    def key(self, tensor: Tensor) -> Hashable:
        if id(tensor) not in self.keys:
            self.keys[id(tensor)] = tensor, self._new_key(tensor)
        return self.keys[id(tensor)][1]

    def _new_key(self, tensor: Tensor) -> Hashable:
        if isinstance(tensor, Weight) and tensor.is_inline:
            head = tensor.head(SAMPLE)
        elif isinstance(tensor, Weight) and tensor.nbytes > SMALL:
            return id(tensor)
        else:
            try:
                tensor = np.asarray(tensor)
            except Decline:
                return id(tensor)
            if tensor.dtype.kind in "OT":
                return tensor.shape, tuple(tensor.flat)
            head = tensor.flat[:SAMPLE]
        look = tensor.dtype, tensor.shape, head.tobytes()
        if tensor.size <= SAMPLE or (first := self.first_alike.setdefault(look, tensor)) is tensor:
            return look
        if look not in self.digests:
            self.digests[look] = sha256(np.asarray(first).tobytes()).digest()
        digest = sha256(np.asarray(tensor).tobytes()).digest()
        return look if digest == self.digests[look] else (look, digest)

    def attribute(self, value: object) -> Hashable:
        if isinstance(value, np.ndarray | Weight):
            return "tensor", self.key(value)
        if isinstance(value, list | tuple):
            return tuple(map(self.attribute, value))
        if isinstance(value, dict):
            return frozenset((name, self.attribute(item)) for name, item in value.items())
        return repr(value)  # tells 0.0 from -0.0, and 1 from 1.0


def may_quantize(edit: Editor) -> bool:
    """False if a block has no quantise or dequantise op, which spares each op the question."""
    guards = edit.replacer.review.guards
    return not edit.by_type.keys().isdisjoint([*guards.quantizers, *guards.dequantizers])


def _merge_ops(edit: Editor, contents: Contents) -> bool:
    """One sweep. Returns whether a survivor took an output's place, which outdates the keys."""
    seen: dict[Hashable, list[Node]] = {}
    # A key is dear, so an op gets one only once another of its type reads the same variables.
    unkeyed: dict[Hashable, list[Node]] = {}
    again, guards = False, edit.replacer.review.guards
    is_quantized = may_quantize(edit)
    for op in edit.ops():
        if op not in edit.nodes or "blocks" in edit.nodes[op]:
            continue
        if is_quantized and guards.is_quantized(op):
            continue
        if (outline := _outline(edit, op)) not in unkeyed:
            unkeyed[outline] = [op]
            continue
        if unkeyed[outline] and (first := unkeyed[outline].pop()) in edit.nodes:
            seen.setdefault(_op_key(edit, first, contents), []).append(first)
        earlier = seen.setdefault(_op_key(edit, op, contents), [])
        if earlier and earlier[-1] in edit.nodes and edit.is_deterministic(op):
            theirs, ours = edit.outputs(earlier[-1]), edit.outputs(op)
            is_output = not edit.protected.isdisjoint(ours.values())
            if is_output and edit.nodes[op]["op"] == edit.dialect.copy_op:
                continue
            changes = {
                var: Value(edit, theirs[port])
                for port, var in ours.items()
                if not edit.nodes[var].get("phantom")
            }
            if edit.replace(changes):
                again |= any(var not in edit.nodes for var in theirs.values())
                continue
        earlier.append(op)
    return again


def _outline(edit: Editor, op: Node) -> Hashable:
    nodes = edit.nodes
    variables = [var for var in edit.inputs(op).values() if "value" not in nodes[var]]
    return nodes[op]["op"], frozenset(variables)


def _op_key(edit: Editor, op: Node, contents: Contents) -> Hashable:
    nodes, dialect = edit.nodes, edit.dialect
    op_type, attrs = nodes[op]["op"], nodes[op]["attrs"]
    reads: dict[Hashable, Hashable] = {
        port: _constant_key(edit, var, contents) if "value" in nodes[var] else var
        for port, var in edit.inputs(op).items()
    }
    pair = dialect.commutative_ports(op_type)
    if pair and pair[0] in reads and pair[1] in reads and dialect.commutes(edit, op):
        reads[pair] = frozenset((reads.pop(pair[0]), reads.pop(pair[1])))
    stated = []
    for name, value in attrs.items():
        if name not in dialect.discardable_attrs:
            key, default = contents.attribute(value), edit.signature(op_type).attrs.get(name)
            if default is None or key != contents.attribute(default):
                stated.append((name, key))
    return op_type, frozenset(reads.items()), frozenset(stated), frozenset(edit.outputs(op))


def _constant_key(edit: Editor, var: Node, contents: Contents) -> Hashable:
    data = edit.nodes[var]
    return edit.dialect.constant_kind(data), contents.key(data["value"])


def _merge_constants(edit: Editor, contents: Contents) -> None:
    groups: dict[Hashable, list[Node]] = {}
    for var, data in edit.nodes.items():
        if "value" in data and edit.succ[var] and var not in edit.protected:
            groups.setdefault(_constant_key(edit, var, contents), []).append(var)
    for first, *others in groups.values():
        if others:
            edit.replace(dict.fromkeys(others, Value(edit, first)))

"""The blocks of a ProgramDesc: who holds whom, and which names each one uses from outside."""

from __future__ import annotations

from typing import Any

from graphlab.dialects.paddle.files.proto import EMPTY, PlainOp, attr_type, decode_op, decode_var
from graphlab.dialects.paddle.files.schema import Message
from graphlab.dialects.paddle.legacy.ops import unwritten_outputs
from graphlab.errors import GraphlabError
from graphlab.ir.graph import MAX_NESTING, check_nesting


class Scope:
    """One BlockDesc, decoded."""

    def __init__(self, desc: Message, look_for_unknown: bool) -> None:
        self.desc = desc
        self.declared = {var.name: decode_var(var, look_for_unknown) for var in desc.vars}
        self.own = set(self.declared)
        self.ops = [decode_op(op, look_for_unknown) for op in desc.ops]
        self.holder: Scope | None = None
        self.children: dict[int, dict[str, Scope]] = {}  # by the position of the op
        self.reads: dict[str, None] = {}  # outside names that it reads before it writes them
        self.writes: dict[str, None] = {}
        self.lent: set[str] = set()  # names that a gradient block reads from this one


def kind_of(op: PlainOp, name: str) -> str:
    """The type that an attribute has in the file."""
    return op.types.get(name) or attr_type(op.type, name, op.attrs[name])


def attrs_of_kind(op: PlainOp, kind: str) -> dict[str, list[Any]]:
    """The attributes of type `kind` or of its list type, each as a list."""
    if kind == "VAR" and not op.types:  # no table has this type
        return {}
    found = {name: op.attrs[name] for name in op.attrs if kind_of(op, name) in (kind, kind + "S")}
    return {name: v if type(v) is list else [v] for name, v in found.items() if v != []}


def names_read(op: PlainOp) -> list[str]:
    """The variables in an op's input slots and attributes."""
    slots = [*op.inputs.values(), *attrs_of_kind(op, "VAR").values()]
    return [name for names in slots for name in names if name != EMPTY]


def names_written(op: PlainOp) -> list[str]:
    """The variables that an op really writes."""
    repeats = unwritten_outputs(op.type, op.attrs)
    slots = (v for k, v in op.outputs.items() if k not in repeats or op.inputs.get(repeats[k]) != v)
    return [name for names in slots for name in names if name != EMPTY]


def read_scopes(program: Message, look_for_unknown: bool) -> list[Scope]:
    """Every block. Those that no op holds, block 0 aside, are left without a holder."""
    scopes = [Scope(block, look_for_unknown) for block in program.blocks]
    for index, scope in enumerate(scopes):
        if scope.desc.idx != index:
            raise GraphlabError(f"block number {index} calls itself block {scope.desc.idx}")
        texts = [*scope.declared]
        for op in scope.ops:
            texts += [op.type, *op.inputs, *op.outputs, *op.attrs, *names_read(op)]
            texts += names_written(op)
        if not all(type(text) is str and text for text in texts):
            raise GraphlabError(f"block {index} has a name that is empty or is not UTF-8")
    _check_parents(scopes)
    _descend(scopes, scopes[0], 0)
    for scope in (scope for scope in scopes if scope.holder):
        forward = scope.desc.forward_block_idx if scope.desc.HasField("forward_block_idx") else -1
        for index in (scope.desc.parent_idx, forward):
            if 0 < index < len(scopes) and scopes[index] is not scope.holder:
                scopes[index].lent.update(scope.reads)
    return scopes


def _check_parents(scopes: list[Scope]) -> None:
    for index, scope in enumerate(scopes[1:], 1):
        for _ in range(MAX_NESTING):
            parent = scope.desc.parent_idx
            if not 0 <= parent < len(scopes):
                raise GraphlabError(f"block {scope.desc.idx} has no block {parent} as its parent")
            if parent == index:
                raise GraphlabError(f"the parents of block {index} form a cycle")
            if parent == 0:
                break
            scope = scopes[parent]
        else:
            raise GraphlabError(f"blocks are nested more than {MAX_NESTING} deep, or in a cycle")


def _descend(scopes: list[Scope], scope: Scope, depth: int) -> None:
    check_nesting(depth)
    if depth:
        # A persistable variable is one and the same, however many blocks declare it.
        for name in scope.declared.keys() & scopes[0].declared.keys():
            if scope.declared[name][1].get("persistable"):
                scope.own.remove(name)
    for position, op in enumerate(scope.ops):
        children = _held_blocks(scopes, scope, op)
        for child in children.values():
            _descend(scopes, child, depth + 1)
        if children:
            scope.children[position] = children
        if depth:
            reads = names_read(op) + [name for c in children.values() for name in c.reads]
            writes = names_written(op) + [name for c in children.values() for name in c.writes]
            outside = (name for name in reads if name not in scope.own)
            scope.reads.update({name: None for name in outside if name not in scope.writes})
            scope.writes.update({name: None for name in writes if name not in scope.own})


def _held_blocks(scopes: list[Scope], scope: Scope, op: PlainOp) -> dict[str, Scope]:
    if "sub_block" not in op.attrs and "blocks" not in op.attrs and not op.types:
        return {}
    children = {}
    for name, indexes in attrs_of_kind(op, "BLOCK").items():
        for number, index in enumerate(indexes):
            if not 0 <= index < len(scopes):
                raise GraphlabError(f"{op.type} names block {index}, which the program lacks")
            if index == 0 or scopes[index].holder is not None:
                raise GraphlabError(f"block {index} is held by two ops, or holds itself in a cycle")
            scopes[index].holder = scope
            children[name if kind_of(op, name) == "BLOCK" else f"{name}.{number}"] = scopes[index]
    return children

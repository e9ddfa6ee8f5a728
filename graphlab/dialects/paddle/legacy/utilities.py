"""The program utilities for legacy programs. They are about names, so they work on the message."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping

from graphlab.dialects.paddle.files.proto import DENSE, PlainOp, decode_var, encode_op, encode_var
from graphlab.dialects.paddle.files.schema import Message, ProgramDesc
from graphlab.dialects.paddle.legacy.ops import BLOCK_SLOTS, HOLDERS
from graphlab.dialects.paddle.legacy.read import read_program
from graphlab.dialects.paddle.legacy.scopes import Scope, names_read, names_written, read_scopes
from graphlab.dialects.paddle.legacy.write import encode_program
from graphlab.dialects.paddle.surgery import PaddleUtilities
from graphlab.ir.block import Block
from graphlab.ir.graph import Graph, Program, Type, all_nodes
from graphlab.ir.names import FreshNames
from graphlab.ir.weights import Tensor
from graphlab.passes.merge import Declaration, check_agreement, shared_weight


class LegacyUtilities(PaddleUtilities):
    """A program is a `ProgramDesc`."""

    def as_message(self, graph: Graph) -> Message:
        return ProgramDesc.FromString(encode_program(graph).program)

    def renamed(self, root: Block, names: Mapping[str, str]) -> None:
        """A variable's memory goes by its name."""
        for data in all_nodes(root.graph):
            if data.get("storage") in names:
                data["storage"] = names[data["storage"]]
        for block in root.walk():
            for _, _, edge in block.graph.edges(data=True):
                if edge.get("storage") in names:
                    edge["storage"] = names[edge["storage"]]

    def add_block_dependencies(self, graph: Graph) -> Program:
        """Append each block's outside names to the slots of its op, innermost first."""
        encoded = encode_program(graph)
        program = ProgramDesc.FromString(encoded.program)
        _list_dependencies(read_scopes(program, True)[0])
        return _reread(program, encoded.weights)

    def merge(self, programs: list[Graph], main: int, join: Callable[[], Program]) -> Program:
        """Copy the ops and declarations of every program into block 0 of `programs[main]`."""
        encoded = [encode_program(program) for program in programs]
        descs = [ProgramDesc.FromString(each.program) for each in encoded]
        merged = descs[main]
        block, versions = merged.blocks[0], merged.op_version_map.pair
        ops = _joined_ops([Scope(program.blocks[0], True).ops for program in descs])
        declared = {var.name: var for var in block.vars}
        weights: dict[str, Tensor] = {}
        for program, each in zip(descs, encoded):
            if program is not merged:
                _add_declarations(block, declared, program.blocks[0])
                known = {pair.op_name for pair in versions}
                versions.extend(p for p in program.op_version_map.pair if p.op_name not in known)
            for name, weight in each.weights.items():
                weights[name] = shared_weight(name, weights.get(name, weight), weight)
        ops = _with_safe_fetches(ops, block, declared)
        used = {name for op in ops for name in (*names_read(op), *names_written(op))}
        for name in sorted(used - declared.keys()):
            block.vars.append(encode_var(name, Type(), {}))
        _rewrite_ops(block, ops)
        return _reread(merged, weights)


def _reread(program: Message, weights: Mapping[str, Tensor]) -> Program:
    return read_program(program.SerializeToString(), lambda _: weights)


def _rewrite_ops(desc: Message, ops: list[PlainOp]) -> None:
    del desc.ops[:]
    for op in ops:
        encode_op(op, desc.ops.add())


def _list_dependencies(scope: Scope) -> None:
    for position, children in scope.children.items():
        op = scope.ops[position]
        for child in children.values():
            _list_dependencies(child)
        if op.type not in BLOCK_SLOTS:
            message = f"the slots of {op.type} are not known, so its lists stay as they are"
            warnings.warn(message, stacklevel=1)
            continue
        sides = zip(BLOCK_SLOTS[op.type], (op.inputs, op.outputs), (names_read, names_written))
        for slot, slots, names_of in sides:
            for child in children.values():
                used = {name for inner in child.ops for name in names_of(inner)} - child.own
                listed = slots.setdefault(slot, [])
                listed += sorted(used.difference(listed))
    _rewrite_ops(scope.desc, scope.ops)


def _add_declarations(block: Message, declared: dict[str, Message], new: Message) -> None:
    def facts(var: Message) -> Declaration:
        type, meta = decode_var(var, False)
        return Declaration(type, var.persistable, meta.get("kind", DENSE))

    for var in new.vars:
        if var.name not in declared:
            declared[var.name] = block.vars.add()
        else:
            first = facts(declared[var.name])
            check_agreement(var.name, first, facts(var))
            if first.type.dtype is not None:
                continue
        declared[var.name].CopyFrom(var)


def _with_safe_fetches(
    ops: list[PlainOp], block: Message, declared: dict[str, Message]
) -> list[PlainOp]:
    """A fetch shares its variable's memory, so it gets a copy of what is overwritten later."""
    last_write = {name: position for position, op in enumerate(ops) for name in names_written(op)}
    names, safe = FreshNames({*declared, *last_write}, one_count=True), []
    for position, op in enumerate(ops):
        if op.type == "fetch" and last_write.get(name := op.inputs["X"][0], -1) > position:
            copy = names.fresh(name)
            type = decode_var(declared[name], False)[0] if name in declared else Type()
            declared[copy] = encode_var(copy, type, {})
            block.vars.append(declared[copy])
            safe.append(PlainOp("assign", {"X": [name]}, {"Out": [copy]}))
            op.inputs["X"] = [copy]
        safe.append(op)
    return safe


def _joined_ops(programs: list[list[PlainOp]]) -> list[PlainOp]:
    """The programs' ops in a row. A name is fed only if nothing before has given it a value."""
    joined: list[PlainOp] = []
    early: list[PlainOp] = []  # feeds of names that an earlier program reads
    given: set[str] = set()
    read: set[str] = set()
    columns = dict.fromkeys(HOLDERS, 0)
    for ops in programs:
        ops = [op for op in ops if op.type != "feed" or given.isdisjoint(names_written(op))]
        for op in sorted((op for op in ops if op.type in HOLDERS), key=lambda op: op.attrs["col"]):
            op.attrs["col"] = columns[op.type]
            columns[op.type] += 1
        for op in ops:
            is_late = op.type == "feed" and not read.isdisjoint(names_written(op))
            (early if is_late else joined).append(op)
        given.update(name for op in ops for name in names_written(op))
        read.update(name for op in ops for name in names_read(op))
    return early + joined

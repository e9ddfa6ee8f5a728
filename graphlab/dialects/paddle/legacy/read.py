"""Turns a ProgramDesc into a program graph: one var node for each write of a name."""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy

from graphlab.dialects.paddle.effects import has_effects
from graphlab.dialects.paddle.files.feed_fetch import by_column, note_declaration, stored_type
from graphlab.dialects.paddle.files.params import FindWeights
from graphlab.dialects.paddle.files.proto import (
    EMPTY,
    Meta,
    PlainOp,
    doubt_rank,
    has_unknown_fields,
    parse,
)
from graphlab.dialects.paddle.files.schema import Message, ProgramDesc
from graphlab.dialects.paddle.legacy.ops import (
    HOLDERS,
    is_shared_fc,
    needed_outputs,
    unwritten_outputs,
)
from graphlab.dialects.paddle.legacy.scopes import (
    Scope,
    attrs_of_kind,
    kind_of,
    names_written,
    read_scopes,
)
from graphlab.dialects.paddle.table import LEGACY_OPS
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Attrs, Node, Port
from graphlab.ir.builder import Builder
from graphlab.ir.graph import OUTER, Program, Type, is_outer, slot_of
from graphlab.ir.storage import add_hazard_edges
from graphlab.ir.weights import Tensor, is_array

_FIRST_WITH_SCALARS = 2005000  # before it, a declaration with no sizes says nothing of the shape
Edges = list[tuple[Port, Node]]


def read_program(data: bytes, find_weights: FindWeights) -> Program:
    """The graph of a serialized ProgramDesc. Raises GraphlabError."""
    program = parse(ProgramDesc, data)
    if not program.blocks or not all(b.HasField("parent_idx") for b in program.blocks):
        raise GraphlabError("the file is not a Paddle program: it holds no block of ops")
    unknown = has_unknown_fields(program)
    scopes = read_scopes(program, unknown)
    declared: dict[str, Type] = {}
    for scope in reversed(scopes):
        for name, (type, meta) in scope.declared.items():
            if meta.get("persistable") and "kind" not in meta:
                declared[name] = type
            elif type.shape == () and program.version.version < _FIRST_WITH_SCALARS:
                scope.declared[name] = Type(type.dtype), meta | {"dims": []}
    graph = _BlockReader(scopes[0], find_weights(declared), None, {}).read()
    graph.graph["meta"] |= _program_meta(program, scopes, unknown)
    return graph


def _program_meta(program: Message, scopes: list[Scope], unknown: bool) -> Meta:
    meta: Meta = {"version": program.version.version if program.HasField("version") else None}
    if program.HasField("op_version_map"):
        pairs = program.op_version_map.pair
        if not all(type(pair.op_name) is str for pair in pairs):
            raise GraphlabError("the map of op versions has a name that is not UTF-8")
        meta["op_versions"] = {pair.op_name: pair.op_version.version for pair in pairs}
    if spare := [s.desc.SerializeToString() for s in scopes[1:] if s.holder is None]:
        meta["spare_blocks"] = spare
    if unknown and (rest := _rest(program, "blocks", "version", "op_version_map")):
        meta["program_rest"] = rest
    return meta


def _rest(message: Message, *known: str) -> bytes:
    rest = deepcopy(message)
    for name in known:
        rest.ClearField(name)
    return rest.SerializeToString()


class _BlockReader:
    def __init__(
        self,
        scope: Scope,
        weights: Mapping[str, Tensor],
        parent: _BlockReader | None,
        captured: Mapping[str, int],
    ) -> None:
        self.scope, self.weights, self.parent = scope, weights, parent
        self.captured = captured  # outside names that hold a value, with their port at the owner
        self.build: Builder = Builder("paddle", parent.build if parent else None)
        self.nodes = self.build.nodes
        self.versions: dict[str, list[Node]] = {}
        self.fed = {name for op in scope.ops if op.type == "feed" for name in names_written(op)}
        self.ends: dict[str, list[tuple[int, Node]]] = {"feed": [], "fetch": []}

    def read(self) -> Program:
        scope, nodes = self.scope, self.nodes
        for position, op in enumerate(scope.ops):
            self.add_op(op, scope.children.get(position, {}))
        for name in scope.declared:
            if name in scope.own and name in self.weights:
                self.value(name)
        state = []
        for name, versions in self.versions.items():
            if len(versions) > 1:
                self.share_storage(name, versions)
            lasts = name in scope.writes or name in scope.lent or name in self.weights
            if lasts and self.build.pred[versions[-1]]:
                state.append(versions[-1])
        inputs, outputs = by_column(self.ends["feed"]), by_column(self.ends["fetch"])
        if self.parent is None:  # a program may be saved before its feed ops are added
            for first, *_ in self.versions.values():
                data = nodes[first]
                if data.get("ambient") and data.get("meta", {}).get("need_check_feed"):
                    del data["ambient"]
                    data["meta"] |= {"unfed": True}
                    inputs.append(first)
        add_hazard_edges(self.build.graph)
        graph = self.build.finish(inputs, outputs, state=tuple(state), meta=self.block_meta())
        for node, data in nodes.items():
            if data.get("op") == "fc" and is_shared_fc(graph, node):  # it is saved as it is
                data["meta"] = data.get("meta", {}) | {"shares": True}
        return graph

    def block_meta(self) -> Meta:
        desc = self.scope.desc
        meta: Meta = {"idx": desc.idx} if self.parent else {}
        if desc.parent_idx != (self.parent.scope.desc.idx if self.parent else -1):
            meta["parent_idx"] = desc.parent_idx
        used = self.scope.own & self.versions.keys()
        if unused := [var.SerializeToString() for var in desc.vars if var.name not in used]:
            meta["unused"] = unused
        if (names := list(self.scope.declared)) != sorted(names):
            meta["declared"] = names
        if desc.HasField("forward_block_idx"):
            meta["forward_block_idx"] = desc.forward_block_idx
        if has_unknown_fields(desc):
            meta["rest"] = _rest(desc, "idx", "parent_idx", "vars", "ops", "forward_block_idx")
        return meta

    def share_storage(self, name: str, versions: list[Node]) -> None:
        declared_by = versions[-1]
        for number, var in reversed(list(enumerate(versions))):
            data = self.nodes[var]
            data["storage"], data["version"] = name, number
            if "value" in data:
                data["initial"] = data.pop("value")
            # A declaration describes what was written last. Earlier contents are inferred.
            writer = next(iter(self.build.pred[var]), None)
            if writer is not None and var != declared_by and name not in self.weights:
                rewriter = next(iter(self.build.pred[declared_by]))
                if self.nodes[writer]["op"] != "feed" and "blocks" not in self.nodes[rewriter]:
                    data["dtype"] = data["shape"] = None

    def declaration(self, name: str) -> tuple[Type, Meta] | None:
        if name in self.scope.own:
            return self.scope.declared[name]
        return self.parent.declaration(name) if self.parent else None

    def new_var(self, name: str, **more: object) -> Node:
        declaration = self.declaration(name)
        type, meta = declaration or (Type(), {})
        if name in self.scope.own:
            lasts = name in self.weights or name in self.scope.lent
            if self.parent and (lasts or self.parent.declaration(name)):
                meta = meta | {"local": True}
        else:
            meta = {"undeclared": True} if declaration is None else {}
        if not more and name not in self.weights and name not in self.fed:
            type, doubted = doubt_rank(type, meta)
            meta = doubted if name in self.scope.own else meta
        if is_array(weight := more.get("value")):
            type, meta = stored_type(weight), meta | note_declaration(type, weight)
        if meta:
            more["meta"] = dict(meta)
        return self.build.var(name, type.dtype, type.shape, **more)

    def holds_value(self, name: str) -> bool:
        if name in self.scope.own:
            return name in self.versions or name in self.weights
        return name in self.versions or name in self.captured

    def value(self, name: str) -> Node:
        """The newest version of a name."""
        if name not in self.versions:
            source: Meta = {"ambient": True}
            if name in self.scope.own and name in self.weights:
                source = {"value": self.weights[name]}
            elif name not in self.scope.own and name in self.captured:
                source = {"outer": self.captured[name]}
            self.versions[name] = [self.new_var(name, **source)]
        return self.versions[name][-1]

    def write(self, name: str) -> Node:
        if self.holds_value(name):
            self.value(name)  # what was there before is a version too
        versions = self.versions.setdefault(name, [])
        versions.append(self.new_var(name))
        return versions[-1]

    def add_op(self, op: PlainOp, children: dict[str, Scope]) -> None:
        meta, attrs, by_attribute = _split_op(op, children)
        slots = {"inputs": op.inputs | by_attribute, "outputs": dict(op.outputs)}
        if op.type in HOLDERS:
            side, slot = HOLDERS[op.type]
            if (holder := slots[side].pop(slot, [])) != [op.type]:
                meta["holder"] = holder
        inputs = [(port, self.value(name)) for port, name in _ports(slots["inputs"])]
        written = names_written(PlainOp(op.type, op.inputs, slots["outputs"], op.attrs))
        if len(set(written)) < len(written):
            twice = next(name for name in written if written.count(name) > 1)
            raise GraphlabError(f"one {op.type} op writes {twice!r} twice")
        inner = list(dict.fromkeys(name for child in children.values() for name in child.writes))
        effects = has_effects(op.type, op.attrs)
        # A write that may not happen, or that covers only a part, lets the earlier value through.
        partly = [*inner, *written] if children else filter(self.is_container, written)
        reads = [name for child in children.values() for name in child.reads]
        reads += [name for name in partly if self.holds_value(name)]
        captured = {name: index for index, name in enumerate(dict.fromkeys(reads))}
        inputs += [((OUTER, index), self.value(name)) for name, index in captured.items()]
        more: Meta = {"meta": meta} if meta else {}
        if children:
            readers = {
                k: _BlockReader(v, self.weights, self, captured) for k, v in children.items()
            }
            more["blocks"] = {name: reader.read() for name, reader in readers.items()}
            effects |= any(reader.build.last_effect is not None for reader in readers.values())
        made = {name: self.write(name) for name in dict.fromkeys(written + inner)}
        outputs: Edges = [((OUTER, index), made[name]) for index, name in enumerate(inner)]
        repeats = unwritten_outputs(op.type, op.attrs)
        for port, name in _ports(slots["outputs"]):
            is_phantom = slot_of(port) in repeats and name not in made
            outputs.append((port, self.phantom(name) if is_phantom else made[name]))
        node = self.build.op(op.type, attrs, inputs, outputs, **more)
        if effects:
            self.build.effect(node)
        if op.type in HOLDERS:
            edges = outputs if op.type == "feed" else inputs
            ends = [var for port, var in edges if not is_outer(port)]
            if len(ends) != 1 or type(attrs.get("col")) is not int:
                raise GraphlabError(f"a {op.type} op needs one variable and a whole number 'col'")
            self.ends[op.type].append((attrs["col"], ends[0]))

    def phantom(self, name: str) -> Node:
        data = self.nodes[self.value(name)]
        return self.build.var(name, data["dtype"], data["shape"], phantom=True)

    def is_container(self, name: str) -> bool:
        declaration = self.declaration(name)
        return declaration is not None and "kind" in declaration[1]


def _ports(slots: Mapping[str, list[str]]) -> list[tuple[Port, str]]:
    if OUTER in slots:
        raise GraphlabError(f"no slot may be called {OUTER!r}")
    named = ((slot, i, name) for slot, names in slots.items() for i, name in enumerate(names))
    return [((slot, index), name) for slot, index, name in named if name != EMPTY]


def _split_op(op: PlainOp, children: dict[str, Scope]) -> tuple[Meta, Attrs, dict[str, list[str]]]:
    """An op's meta, its plain attributes, and the attributes that name variables."""
    by_attribute = attrs_of_kind(op, "VAR")
    structural = [*by_attribute, *(attrs_of_kind(op, "BLOCK") if children else ())]
    attrs = {name: value for name, value in op.attrs.items() if name not in structural}
    meta: Meta = {}
    if types := op.types | {name: kind_of(op, name) for name in structural if name != "sub_block"}:
        meta["types"] = types
    if list(op.attrs) != [*attrs, *structural]:
        meta["attr_order"] = list(op.attrs)
    for side, slots in (("inputs", op.inputs), ("outputs", op.outputs)):
        # Slots are saved in sorted order, and only as far as their last variable.
        ends = {slot: len(names) * (names[-1:] == [EMPTY]) for slot, names in slots.items()}
        if list(slots) != sorted(slots):
            meta[f"{side}_order"] = list(slots)
        if empty := {slot: end for slot, end in ends.items() if end or not slots[slot]}:
            meta[f"empty_{side}"] = empty
    complete = op.attrs.keys() >= LEGACY_OPS[op.type].defaults.keys()
    if not complete or not all(op.outputs.get(slot) for slot in needed_outputs(op.type, op.attrs)):
        meta["as_is"] = True
    if op.original is not None:
        meta["original"] = op.original
    return meta, attrs, by_attribute

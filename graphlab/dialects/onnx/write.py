"""Turns a program graph into an ONNX model."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from google.protobuf.message import DecodeError
from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    TypeProto,
    ValueInfoProto,
    helper,
)

from graphlab._support.files import refusing_misfits
from graphlab.dialects.onnx.dtypes import type_of, type_proto
from graphlab.dialects.onnx.files.attributes import PutTensor, write_attribute, write_sparse
from graphlab.dialects.onnx.files.declarations import without_stale_shapes
from graphlab.dialects.onnx.files.extras import Meta, restore_extras
from graphlab.dialects.onnx.files.read import MAX_DEPTH
from graphlab.dialects.onnx.files.tensors import embed
from graphlab.dialects.onnx.schemas import attribute_kinds, join_type, opsets, schema, split_type
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Neighbours, Node, Port, collector_paused, unwatched
from graphlab.ir.block import Block
from graphlab.ir.dialect import dialect_of
from graphlab.ir.graph import OUTER, Graph, Shape, Type
from graphlab.ir.names import FreshNames
from graphlab.ir.schedule import scheduled

_NO_META: Meta = {}
_INFO_KEYS = {"declared", "doc_string", "metadata_props"}
_LISTED_BLOCK = re.compile(r"(.*)\[\d+\]", re.DOTALL)


def to_proto(graph: Graph, put: PutTensor = embed, lists: Any = None) -> ModelProto:
    """The program as a `ModelProto`. `put` fills each tensor; by default, with its elements.

    If `lists` is given, its `node`, `initializer` and `value_info` take those of the main graph.
    """
    name, model = dialect_of(graph).name, ModelProto()
    if name != "onnx":
        raise GraphlabError(f"a {name} program cannot be written as ONNX")
    with collector_paused(), unwatched(graph), refusing_misfits("ONNX", DecodeError):
        root = Block(without_stale_shapes(graph))
        stated = root.info.get("meta", _NO_META).get("model", {"producer_name": "graphlab"})
        restore_extras(model, stated)
        model.ir_version = _ir_version(root, model.ir_version)
        writer = _BlockWriter(root, put, model.ir_version)
        writer.graph(model.graph, "main", lists)
        for op_type, body in root.functions().items():
            function = model.functions.add()
            _BlockWriter(body, put, model.ir_version).function(function, op_type)
            for entry in function.opset_import:
                writer.domains.setdefault(entry.domain, entry.version)
            writer.domains.setdefault(function.domain, 1)
        if model.ir_version >= 3:
            _import(model, opsets(root), writer.domains)
    return model


def node_proto(block: Block, node: Node) -> NodeProto:
    """One op with its attributes and blocks. Its values keep the names that they have."""
    proto = NodeProto()
    with refusing_misfits("ONNX", DecodeError):
        _BlockWriter(block, embed, 4, whole=False).node(proto, node)
    return proto


def _ir_version(root: Block, stated: int) -> int:
    if not stated:
        imports = [helper.make_opsetid(*entry) for entry in opsets(root).items()]
        stated = max(4, helper.find_min_ir_version_for(imports, ignore_unknown=True))
    return max(stated, 8) if root.info.get("functions") else stated


def _import(
    proto: ModelProto | FunctionProto, stated: Mapping[str, int], used: dict[str, int]
) -> None:
    for domain, version in {**stated, **used, **stated}.items():
        proto.opset_import.add(domain=domain, version=version)


@lru_cache(maxsize=4096)
def _typed_info(dtype: str, shape: Shape | None) -> bytes:
    """A `ValueInfoProto` with only a type. Merging it costs less than copying a message."""
    return bytes(ValueInfoProto(type=type_proto(dtype, shape)).SerializeToString())


class _BlockWriter:
    """Writes one graph or function body."""

    def __init__(
        self,
        block: Block,
        put: PutTensor,
        ir_version: int,
        parent: _BlockWriter | None = None,
        whole: bool = True,
    ) -> None:
        self.block, self.put, self.ir_version, self.parent = block, put, ir_version, parent
        self.nodes = block.nodes
        self.meta: Meta = block.info.get("meta", _NO_META)
        self.names: _Names = _Names(block, parent.names if parent else None, whole)
        self.name = self.names.of
        if len(self.names.outside) > MAX_DEPTH:
            raise GraphlabError(f"ONNX files cannot hold graphs nested more than {MAX_DEPTH} deep")
        self.domains: dict[str, int] = parent.domains if parent else {}
        self.op_types: dict[str, tuple[str, str, str, dict[str, int]]] = {}
        self.node_names: set[str] = set()

    def graph(self, proto: GraphProto, default_name: str, lists: GraphProto | None = None) -> None:
        lists = lists or proto
        proto.name = default_name
        restore_extras(proto, self.meta)
        info = self.block.info
        inputs, outputs = list(info.get("inputs", ())), info.get("outputs", ())
        # Before IR version 4 every initializer is an input too, which a nested graph cannot afford.
        as_nodes = self.ir_version < 4 and self.parent is not None
        constants = self._constants(lists, as_nodes, proto)
        if self.ir_version < 4 and not as_nodes:
            rank = {name: n for n, name in enumerate(self.meta.get("input_order", ()))}
            inputs += constants
            inputs.sort(key=lambda var: rank.get(self.name(var), len(rank)))
        for var in inputs:
            self._declare(proto.input.add(), var, self._full_type(var))
        self._nodes(lists)
        for var in outputs:
            output = proto.output.add()
            self._declare(output, var, self._full_type(var))
            if "outer" in self.nodes[var]:
                output.name = self._copy(proto, var)
        self._value_infos(lists, {*inputs, *outputs, *constants})

    def function(self, proto: FunctionProto, op_type: str) -> None:
        proto.domain, proto.name, overload = split_type(op_type)
        if overload:
            proto.overload = overload
        restore_extras(proto, self.meta)
        inputs = self.block.info.get("inputs", ())
        proto.input.extend(map(self.name, inputs))
        constants = self._constants(proto, as_nodes=True)
        self._nodes(proto)
        taken = set(inputs)
        for var in self.block.info.get("outputs", ()):
            proto.output.append(self._copy(proto, var) if var in taken else self.name(var))
            taken.add(var)
        if self.ir_version >= 10:
            self._value_infos(proto, set(constants))
        in_model = opsets(self.block.root)
        used = {domain: in_model.get(domain, 1) for domain in self.domains}
        _import(proto, opsets(self.block), used)

    def _copy(self, proto: GraphProto | FunctionProto, var: Node) -> str:
        fresh = self.names.fresh(self.name(var))
        proto.node.add(op_type="Identity", input=[self.name(var)], output=[fresh])
        self.domains.setdefault("", 1)
        return fresh

    def _constants(self, proto: Any, as_nodes: bool, graph: Any = None) -> list[Node]:
        constants, renamed = [], self.names.renamed
        for var, data in self.nodes.items():
            value = data.get("value")
            if value is not None:
                constants.append(var)
            elif (value := data.get("initial")) is None:
                continue
            name, meta = renamed.get(var) or data["name"], data.get("meta", _NO_META)
            if as_nodes and "value" in data:
                node = proto.node.add(op_type="Constant", output=[name])
                self.put(node.attribute.add(name="value", type=AttributeProto.TENSOR).t, value)
                self.domains.setdefault("", 1)
            elif "sparse" in meta:
                sparse = graph.sparse_initializer.add()
                write_sparse(sparse, value, self.put)
                sparse.values.name = name
            else:
                tensor = proto.initializer.add()
                tensor.name = name
                self.put(tensor, value)
                if "tensor" in meta:
                    restore_extras(tensor, meta["tensor"])
        return constants

    def _full_type(self, var: Node) -> Type:
        data = self.nodes[var]
        stated = Type(data.get("dtype"), data.get("shape"))
        if "declared" in data.get("meta", _NO_META) or (self.parent and "outer" not in data):
            return stated
        return self.block.declared_type(var)

    def _declare(
        self, info: ValueInfoProto, var: Node, known: tuple[str | None, Shape | None]
    ) -> None:
        data = self.nodes[var]
        info.name = self.names.renamed.get(var) or data["name"]
        if meta := data.get("meta"):
            restore_extras(info, meta)
            if "declared" in meta:
                declared = TypeProto.FromString(meta["declared"])
                if type_of(declared) == known:
                    if meta["declared"]:
                        info.type.CopyFrom(declared)
                    return
        dtype, shape = known
        if dtype is not None:
            info.MergeFromString(_typed_info(dtype, shape if shape is None else tuple(shape)))

    def _value_infos(self, proto: GraphProto | FunctionProto, declared: set[Node]) -> None:
        add, pred = proto.value_info.add, self.block.pred
        for var, data in self.nodes.items():
            if "op" in data or "outer" in data:
                continue
            dtype, meta = data.get("dtype"), data.get("meta", _NO_META)
            if var in declared:
                wanted = "listed" in meta
            else:
                is_alive = pred[var] or self.block.succ[var] or "initial" in data
                wanted = bool(is_alive and (dtype is not None or meta.keys() & _INFO_KEYS))
            if wanted:
                self._declare(add(), var, (dtype, data.get("shape")))
        for stored in self.meta.get("other_infos", ()):
            info = ValueInfoProto.FromString(stored)
            holder = self.names.by_name().get(info.name)
            if holder is None or "outer" in self.nodes.get(holder, ()):
                add().CopyFrom(info)

    def _nodes(self, proto: GraphProto | FunctionProto) -> None:
        add = proto.node.add
        for op in scheduled(self.nodes, self.block.pred):
            self.node(add(), op)

    def node(self, proto: NodeProto, op: Node) -> None:
        data = self.nodes[op]
        meta = data.get("meta", _NO_META)
        self.names.writing = op
        domain, op_name, overload, kinds = self.op_types.get(data["op"]) or self._new(data["op"])
        reads, writes = self._names(self.block.pred[op]), self._names(self.block.succ[op])
        if meta:
            restore_extras(proto, meta)
            for names, length in zip((reads, writes), meta.get("arity", ())):
                names += [""] * min(length - len(names), 1 << 16)
            if "spelled" in meta and join_type(*meta["spelled"]) == data["op"]:
                domain, op_name, overload = meta["spelled"]
        proto.input.extend(reads)
        proto.output.extend(writes)
        proto.op_type = op_name
        if domain:
            proto.domain = domain
        if overload:
            proto.overload = overload
        if name := data.get("name"):
            if name in self.node_names:  # onnxruntime refuses two nodes of one name
                name = self.names.numbers.numbered(name, self.node_names)
            self.node_names.add(name)
            proto.name = name
        if data["attrs"]:
            self._attributes(proto, op, kinds, meta.get("attributes", _NO_META))
        if "blocks" in data:
            self._blocks(proto, op, meta)

    def _new(self, op_type: str) -> tuple[str, str, str, dict[str, int]]:
        kinds = attribute_kinds(schema(self.block, op_type))
        found = self.op_types[op_type] = (*split_type(op_type), kinds)
        self.domains.setdefault(found[0], 1)
        return found

    def _names(self, row: Neighbours) -> list[str]:
        names: list[str] = []
        nodes, renamed = self.nodes, self.names.renamed
        for var, ports in row.items():
            for port in ports:
                if type(port) is int:
                    name = renamed[var] if var in renamed else nodes[var]["name"]
                    if port == len(names):
                        names.append(name)
                    else:
                        names += [""] * (port + 1 - len(names))
                        names[port] = name
        return names

    def _attributes(self, proto: NodeProto, op: Node, kinds: dict[str, int], extras: Meta) -> None:
        for name, value in self.nodes[op]["attrs"].items():
            attribute, rest = proto.attribute.add(name=name), extras.get(name, _NO_META)
            kind = kinds.get(name)
            if "kind" in rest and type(value) is list and not value:
                kind = rest["kind"]
            try:
                write_attribute(attribute, value, kind, self.put)
            except (TypeError, ValueError, AttributeError, OverflowError) as error:
                place = f"the attribute {name!r} of {self.block.describe(op)}"
                raise GraphlabError(f"{place} cannot be written: {error}") from error
            if rest:
                restore_extras(attribute, rest)
                if "tensor" in rest and attribute.HasField("t"):
                    restore_extras(attribute.t, rest["tensor"])

    def _blocks(self, proto: NodeProto, op: Node, meta: Meta) -> None:
        reads = self.block.inputs(op)
        lists: dict[str, AttributeProto] = {}
        for key, child in self.block.children(op).items():
            if listed := _LISTED_BLOCK.fullmatch(key):
                if listed[1] not in lists:
                    kind = AttributeProto.GRAPHS
                    lists[listed[1]] = proto.attribute.add(name=listed[1], type=kind)
                attribute = lists[listed[1]]
                graph = attribute.graphs.add()
            else:
                attribute = proto.attribute.add(name=key, type=AttributeProto.GRAPH)
                graph = attribute.g
            restore_extras(attribute, meta.get("attributes", _NO_META).get(attribute.name, {}))
            writer = _BlockWriter(child, self.put, self.ir_version, self)
            writer.names.choose(reads)
            writer.graph(graph, key)
        if rank := {name: n for n, name in enumerate(meta.get("attribute_order", ()))}:
            proto.attribute.sort(key=lambda attribute: rank.get(attribute.name, len(rank)))


class _Names:
    """The names under which a block's values are written. A nested graph sees those outside it.

    Unless `whole`, only the op that is being written counts.
    """

    def __init__(self, block: Block, parent: _Names | None, whole: bool) -> None:
        self.block, self.nodes, self.parent, self.whole = block, block.nodes, parent, whole
        self.outside: list[_Names] = [parent, *parent.outside] if parent else []
        self.renamed: dict[Node, str] = {}
        self.writing: Node = -1
        self.ranks: dict[Node, int] = {}  # the place of each op, once a nested block asks
        self.numbers = FreshNames(one_count=True)
        self._by_name: dict[str, Node] | None = None

    def of(self, var: Node) -> str:
        return self.renamed.get(var) or self.nodes[var]["name"]

    def by_name(self) -> dict[str, Node]:
        if self._by_name is None:
            values = self.nodes if self.whole else self.block.inputs(self.writing).values()
            self._by_name = {self.of(v): v for v in values if self.nodes[v]["kind"] == "var"}
        return self._by_name

    def fresh(self, name: str) -> str:
        visible = ChainMap(*(names.by_name() for names in (self, *self.outside)))
        fresh = self.numbers.numbered(name, visible)
        self.by_name()[fresh] = -1
        return fresh

    def choose(self, reads: dict[Port, Node]) -> None:
        """Stand-ins take the name outside. A value of this block must not hide one of those."""
        assert self.parent is not None
        own = []
        for var, data in self.nodes.items():
            if "outer" in data:
                self.renamed[var] = self.parent.of(reads[OUTER, data["outer"]])
            elif data["kind"] == "var":
                own.append(var)
        captured = set(self.renamed.values())
        for var in own:
            data = self.nodes[var]
            came_so = data.get("meta", {}).get("shadows", False)
            # ONNX lets an input or a weight hide a name that its graph does not need.
            if came_so and not self.block.pred[var] and data["name"] not in captured:
                continue
            if any(names._has(data["name"], came_so) for names in self.outside):
                self.renamed[var] = fresh = self.fresh(data["name"])
                self.by_name()[fresh] = var

    def _has(self, name: str, only_so_far: bool) -> bool:
        var = self.by_name().get(name)
        if var is None or not (only_so_far and self.whole and var in self.nodes):
            return var is not None
        if (producer := self.block.producer(var)) is None:
            return True
        self.ranks = self.ranks or {op: rank for rank, op in enumerate(self.block.ops())}
        return self.ranks[producer] < self.ranks[self.writing]

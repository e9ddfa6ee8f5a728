"""Turns an ONNX model into a program graph."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import networkx as nx
from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    ValueInfoProto,
)

from graphlab.dialects.onnx.dtypes import DTYPE_NAMES, type_of, type_proto
from graphlab.dialects.onnx.files.attributes import kind_of, read_attribute
from graphlab.dialects.onnx.files.extras import Meta, extras_of
from graphlab.dialects.onnx.files.lazy_proto import opened
from graphlab.dialects.onnx.files.tensors import Span, TensorReader, tensor_extras
from graphlab.dialects.onnx.schemas import join_type, split_type
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Attrs, Node, NodeData, Port, collector_paused
from graphlab.ir.builder import Builder
from graphlab.ir.graph import OUTER, Graph, Program, Type, all_nodes
from graphlab.ir.schedule import schedule

MAX_DEPTH = 30  # protobuf reads 100 levels of messages, and a nested graph takes three

_NODE_FIELDS = {"input", "output", "name", "op_type", "domain", "overload", "attribute"}
_GRAPH_FIELDS = {"node", "initializer", "sparse_initializer", "input", "output", "value_info"}
_FUNCTION_FIELDS = {*_NODE_FIELDS, *_GRAPH_FIELDS, "opset_import"} - {"attribute"}
_MODEL_FIELDS = {"graph", "functions", "opset_import"}


def from_proto(
    model: ModelProto, file: Path | None = None, spans: Mapping[str, Span] = {}
) -> Program:
    """The program of a `ModelProto`, whose data files lie beside `file`.

    `spans` has the elements that were left out of the main graph's tensors.
    """
    if not model.HasField("graph"):
        raise GraphlabError("it holds no graph, so it is truncated or not an ONNX model")
    if not model.opset_import and not 0 < model.ir_version < 3:
        raise GraphlabError("it imports no opset, so it is truncated or not an ONNX model")
    with collector_paused():
        shared = _Shared(model, TensorReader(file, spans))
        root = _BlockReader(shared, Builder("onnx"))
        functions = {}
        for function in model.functions:
            name = join_type(function.domain, function.name, function.overload)
            if name in functions:
                raise GraphlabError(f"the function {name!r} is defined twice")
            functions[name] = _BlockReader(shared, Builder("onnx", root.build)).function(function)
        _check_calls(functions)
        graph = root.graph(model.graph)
    graph.graph["opsets"] = _opsets(model) or {"": 1}
    graph.graph.setdefault("meta", {})["model"] = extras_of(model, _MODEL_FIELDS)
    if shared.tensors.sources:
        graph.graph["meta"]["external_data"] = True
    if functions:
        graph.graph["functions"] = functions
    return graph


def _opsets(proto: ModelProto | FunctionProto) -> dict[str, int]:
    _check_text(entry.domain for entry in proto.opset_import)
    return {"" if e.domain == "ai.onnx" else e.domain: e.version for e in proto.opset_import}


def _check_text(names: Iterable[object]) -> None:
    # Protobuf hands over a string that is not UTF-8 as bytes.
    if bytes in set(map(type, names)):
        raise GraphlabError("it is damaged: a name is not valid UTF-8")


def _check_calls(functions: dict[str, Program]) -> None:
    calls = nx.DiGraph(
        (name, data["op"])
        for name, function in functions.items()
        for data in all_nodes(function)
        if data.get("op") in functions
    )
    if not nx.is_directed_acyclic_graph(calls):
        raise GraphlabError(f"the function {nx.find_cycle(calls)[0][0]!r} calls itself")
    if nx.dag_longest_path_length(calls) > MAX_DEPTH:
        raise GraphlabError(f"function calls are nested more than {MAX_DEPTH} deep")


class _Shared:
    """What all blocks of a model have in common. Equal types and op names are decoded once."""

    def __init__(self, model: ModelProto, tensors: TensorReader) -> None:
        self.tensors = tensors
        self.lists_constants = 0 < model.ir_version < 4
        self.types: dict[bytes, tuple[Type, bool]] = {}
        self.op_types: dict[tuple[str, str, str], tuple[str, bool]] = {}
        steps = model.training_info
        bindings = [b for s in steps for b in (*s.initialization_binding, *s.update_binding)]
        self.trained = {binding.key for binding in bindings}
        self.kept = self.trained | {n for s in steps for op in s.algorithm.node for n in op.input}


class _BlockReader:
    """Reads one graph or function body."""

    def __init__(self, shared: _Shared, build: Builder, parent: _BlockReader | None = None) -> None:
        if build.depth > MAX_DEPTH:
            raise GraphlabError(f"graphs are nested more than {MAX_DEPTH} deep")
        self.shared, self.build, self.parent = shared, build, parent
        self.captured: dict[Node, int] = {}  # what the blocks of the op at hand read here
        self.scope: dict[str, Node] = {}
        self.made_here: set[str] = set()
        self.awaited: set[str] = set()  # read, but not yet written
        self.unsorted = False
        self.meta: Meta = {}
        self.nested: list[NodeData] = []  # the values of the blocks inside this one

    def graph(self, proto: GraphProto) -> Program:
        self.meta = extras_of(proto, _GRAPH_FIELDS)
        self._initializers(proto)
        inputs = self._inputs(proto)
        self._nodes(proto.node)
        outputs = [self._find(info.name) for info in proto.output]
        self._value_infos(proto.value_info, {*inputs, *outputs})
        for var, info in zip(outputs, proto.output):
            self._declare_output(self.build.nodes[var], info)
        kept = () if self.build.depth else self.shared.kept & self.scope.keys()
        more = {"state": tuple(self.scope[name] for name in sorted(kept))} if kept else {}
        return self._finish(inputs, outputs, **more)

    def function(self, proto: FunctionProto) -> Program:
        self.meta = extras_of(proto, _FUNCTION_FIELDS)
        inputs = [self._define(name) for name in proto.input]
        self._nodes(proto.node)
        outputs = [self._find(name) for name in proto.output]
        self._value_infos(proto.value_info, set())
        return self._finish(inputs, outputs, opsets=_opsets(proto))

    def _finish(self, inputs: list[Node], outputs: list[Node], **more: object) -> Program:
        _check_text(self.scope)
        if self.awaited:
            name = min(self.awaited)
            raise GraphlabError(f"{name!r} is used, but it is no input and no node writes it")
        for data in self.nested:
            if data["name"] in self.scope:
                _note(data, shadows=True)
        if self.parent:
            own = (self.build.nodes[var] for var in self.scope.values())
            self.parent.nested += [*self.nested, *(data for data in own if "outer" not in data)]
        more |= {"meta": self.meta} if self.meta else {}
        graph = self.build.finish(inputs, outputs, **more)
        if self.unsorted:
            schedule(graph)
        return graph

    def _define(self, name: str) -> Node:
        if not name:
            raise GraphlabError("an input or an initializer has no name")
        if name not in self.scope:
            self.scope[name] = self.build.var(name)
        elif name in self.awaited:
            self.awaited.remove(name)
        else:
            raise GraphlabError(f"{name!r} is written twice")
        return self.scope[name]

    def _find(self, name: str) -> Node:
        if name in self.scope:
            return self.scope[name]
        if self.parent and name not in self.made_here:
            captured = self.parent.captured
            index = captured.setdefault(self.parent._find(name), len(captured))
            var = self.build.var(name, outer=index)
        else:
            var = self.build.var(name)
            self.awaited.add(name)
            self.unsorted = True
        self.scope[name] = var
        return var

    def _initializers(self, proto: GraphProto) -> None:
        tensors, nodes = self.shared.tensors, self.build.nodes
        for tensor in opened(proto.initializer, TensorProto):
            data = nodes[self._define(tensor.name)]
            data["value"] = value = tensors.read(tensor)
            data["dtype"], data["shape"] = DTYPE_NAMES[tensor.data_type], value.shape
            if extras := tensor_extras(tensor):
                _note(data, tensor=extras)
        for sparse in proto.sparse_initializer:
            value = tensors.read_sparse(sparse)
            data = nodes[self._define(sparse.values.name)]
            data["value"], data["dtype"], data["shape"] = value, value.dtype_name, value.shape
            _note(data, sparse=True)
        for name in () if self.build.depth else self.shared.trained & self.scope.keys():
            nodes[self.scope[name]]["initial"] = nodes[self.scope[name]].pop("value")

    def _inputs(self, proto: GraphProto) -> list[Node]:
        inputs, initialized = [], set(self.scope)
        for info in proto.input:
            var = self.scope[info.name] if info.name in initialized else self._define(info.name)
            initialized.discard(info.name)
            data = self.build.nodes[var]
            if "value" in data and self.shared.lists_constants and not self.build.depth:
                if "input_order" not in self.meta:
                    self.meta["input_order"] = [listed.name for listed in proto.input]
                continue
            if "value" in data:
                data["initial"] = data.pop("value")
            self._declare(data, info)
            inputs.append(var)
        return inputs

    def _value_infos(self, infos: Sequence[ValueInfoProto], ends: set[Node]) -> None:
        scope, nodes = self.scope, self.build.nodes
        for info in opened(infos, ValueInfoProto):
            var = scope.get(info.name)
            if var is None or "outer" in nodes[var]:
                self.meta.setdefault("other_infos", []).append(info.SerializeToString())
                continue
            data = nodes[var]
            if var in ends or "value" in data:
                _note(data, listed=True)
            if data["dtype"] is None:
                self._declare(data, info)
            else:
                _describe(data, info)

    def _declare_output(self, data: NodeData, info: ValueInfoProto) -> None:
        if "value" in data or (data["dtype"] is not None and not type_of(info.type).dtype):
            _describe(data, info)
        elif "outer" in data or self.build.pred[self.scope[info.name]]:
            self._declare(data, info)
            if data["shape"] is None:  # so that saving does not try to complete it
                _note(data, declared=info.type.SerializeToString())

    def _declare(self, data: NodeData, info: ValueInfoProto) -> None:
        stored = info.type.SerializeToString()
        known = self.shared.types.get(stored)
        if known is None:
            found = type_of(info.type)
            known = self.shared.types[stored] = found, type_proto(*found) == info.type
        (data["dtype"], data["shape"]), is_plain = known
        if not is_plain:
            _note(data, declared=stored)
        _describe(data, info)

    def _nodes(self, nodes: Sequence[NodeProto]) -> None:
        if self.parent:
            self.made_here = {name for node in nodes for name in node.output}
        scope, find, define, build = self.scope, self._find, self._define, self.build
        op_types = self.shared.op_types
        for node in opened(nodes, NodeProto):
            identity = node.domain, node.op_type, node.overload
            op_type, is_plain = op_types.get(identity) or self._new_op_type(identity)
            reads, writes = node.input[:], node.output[:]
            inputs: list[tuple[Port, Node]] = [
                (port, scope[name] if name in scope else find(name))
                for port, name in enumerate(reads)
                if name
            ]
            attrs: Attrs = {}
            more: NodeData = {}
            if name := node.name:
                if type(name) is bytes:
                    _check_text([name])
                more["name"] = name
            if node.attribute:
                self._attributes(node, attrs, inputs, more)
            if node.doc_string or node.metadata_props or node.device_configurations:
                _note(more, **extras_of(node, _NODE_FIELDS))
            if (reads and not reads[-1]) or (writes and not writes[-1]):
                _note(more, arity=(len(reads), len(writes)))
            if not is_plain:
                _note(more, spelled=identity)
            outputs = [(port, define(name)) for port, name in enumerate(writes) if name]
            op = build.op(op_type, attrs, inputs, outputs)
            if more:
                build.nodes[op].update(more)

    def _new_op_type(self, identity: tuple[str, str, str]) -> tuple[str, bool]:
        _check_text(identity)
        if not identity[1]:
            raise GraphlabError("a node has no op type")
        op_type = join_type(*identity)
        found = self.shared.op_types[identity] = op_type, split_type(op_type) == identity
        return found

    def _attributes(
        self, node: NodeProto, attrs: Attrs, inputs: list[tuple[Port, Node]], more: NodeData
    ) -> None:
        self.captured = {}
        blocks: dict[str, Graph] = {}
        for attribute in node.attribute:
            name, kind = attribute.name, kind_of(attribute)
            if type(name) is bytes or name in attrs or name in blocks:
                raise GraphlabError(f"{node.op_type} has a damaged or repeated attribute {name!r}")
            graphs = {}
            if kind == AttributeProto.GRAPH and not attribute.ref_attr_name:
                graphs = {name: attribute.g}
            elif kind == AttributeProto.GRAPHS:
                graphs = {f"{name}[{n}]": graph for n, graph in enumerate(attribute.graphs)}
            for key, graph in graphs.items():
                child = _BlockReader(self.shared, Builder("onnx", self.build), self)
                blocks[key] = child.graph(graph)
            if not graphs:
                attrs[name] = read_attribute(attribute, self.shared.tensors)
            if rest := _attribute_extras(attribute, kind, attrs.get(name)):
                more.setdefault("meta", {}).setdefault("attributes", {})[name] = rest
        if blocks:
            more["blocks"] = blocks
            inputs += [((OUTER, index), var) for var, index in self.captured.items()]
            if attrs:
                _note(more, attribute_order=[attribute.name for attribute in node.attribute])


def _attribute_extras(attribute: AttributeProto, kind: int, value: object) -> Meta:
    rest: Meta = {}
    if attribute.doc_string:
        rest["doc_string"] = attribute.doc_string
    if kind == AttributeProto.TENSOR:
        tensor = attribute.t
        if extras := tensor_extras(tensor) | ({"name": tensor.name} if tensor.name else {}):
            rest["tensor"] = extras
    elif type(value) is list and not value:
        rest["kind"] = kind
    return rest


def _describe(data: NodeData, info: ValueInfoProto) -> None:
    if info.doc_string or info.metadata_props:
        _note(data, **extras_of(info, ("name", "type")))


def _note(data: NodeData, **meta: object) -> None:
    data.setdefault("meta", {}).update(meta)

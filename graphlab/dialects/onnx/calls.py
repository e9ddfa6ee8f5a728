"""In ONNX a part becomes a local function, so the model still runs. Any function inlines."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from onnx import AttributeProto

from graphlab.dialects.onnx.files.attributes import is_reference, read_attribute
from graphlab.dialects.onnx.files.read import from_proto
from graphlab.dialects.onnx.files.tensors import TensorReader
from graphlab.dialects.onnx.opsets.convert import at_opset
from graphlab.dialects.onnx.schemas import join_type, opsets, schema_at, split_type
from graphlab.dialects.onnx.write import to_proto
from graphlab.errors import Decline, GraphlabError
from graphlab.ir.adjacency import Node, NodeData, tables
from graphlab.ir.block import Block
from graphlab.ir.edit.editor import Editor
from graphlab.ir.graph import (
    Graph,
    Program,
    Type,
    all_nodes,
    copy_program,
    index_of,
    is_outer,
    op_counts,
)
from graphlab.ir.hooks.calls import Body, CallHooks, Engine, Part
from graphlab.ops.facts import is_small
from graphlab.passes.partition.bodies import body_of, digest

DOMAIN = "graphlab"


class OnnxCalls(CallHooks):
    """Functions as engine ops."""

    def engine(self, edit: Editor, part: Part) -> Engine:
        """A call of a new function, which is named after its contents."""
        function = body_of(edit, part)
        function.graph["opsets"] = dict(opsets(edit))
        name = join_type(DOMAIN, f"part_{digest(function).hex()[:16]}")
        data: NodeData = {"op": name, "attrs": {}}
        return Engine(data, dict(enumerate(part.inputs)), dict(enumerate(part.outputs)), function)

    def body(self, edit: Editor, op: Node) -> Body:
        """The function for this call: attributes set, omitted inputs gone, opset the model's."""
        call, given = edit.nodes[op], edit.inputs(op)
        if "blocks" in call:
            raise Decline("it hands a graph to its function")
        graph = copy_program(edit.root.info["functions"][call["op"]])
        stated = graph.graph.get("meta", {}).get("attribute_proto", ())
        defaults = {
            a.name: read_attribute(a, TensorReader())
            for a in map(AttributeProto.FromString, stated)
        }
        for data in all_nodes(graph):
            _bind(data, defaults | call["attrs"])
        formal = dict(enumerate(graph.graph["inputs"]))
        _omit(graph, [var for port, var in formal.items() if port not in given])
        actual = [given[port] for port in formal if port in given]
        graph.graph["inputs"] = tuple(var for port, var in formal.items() if port in given)
        graph = _at_model_opsets(edit, graph, actual)
        return Body(Block(graph), None, dict(zip(graph.graph["inputs"], actual)))

    def types_to_state(self, block: Block) -> dict[Node, Type]:
        """The small tensors that a Resize's `sizes` is computed from, where the file has no shape.

        A Resize needs that length to load, and ONNX sees no constant leave a function.
        """
        waiting = [block.inputs(op)[3] for op in block.ops("Resize") if 3 in block.inputs(op)]
        found: dict[Node, Type] = {}
        while waiting:
            var = waiting.pop()
            op = block.producer(var)
            if op is not None and var not in found and is_small((known := block.type(var)).shape):
                found[var] = known
                if block.nodes[op]["op"] != "Shape":
                    waiting += block.inputs(op).values()
        return {
            v: t for v, t in found.items() if t.dtype and not is_small(block.nodes[v].get("shape"))
        }

    def drop_imports(self, root: Editor, functions: Collection[str]) -> None:
        used = {split_type(op_type)[0] for op_type in op_counts(root.graph)}
        spare = {split_type(name)[0] for name in functions} - used - {""}
        if spare & opsets(root).keys():
            root.set_info(opsets={d: v for d, v in opsets(root).items() if d not in spare})


def _bind(data: NodeData, values: Mapping[str, object]) -> None:
    """Fill in the attributes that the caller sets. One that nobody sets is left out."""
    for name, value in list(data.get("attrs", {}).items()):
        if is_reference(value):
            del data["attrs"][name]
            if type(values.get(value["ref"])) is dict:
                raise Decline(f"its attribute {value['ref']!r} is a graph or a type")
            if value["ref"] in values:
                data["attrs"][name] = values[value["ref"]]


def _omit(graph: Graph, omitted: list[Node]) -> None:
    nodes, _, succ = tables(graph)
    for var in omitted:
        if var in graph.graph["outputs"]:
            raise Decline(f"it omits {nodes[var]['name']!r}, which its function hands back")
        for reader, ports in succ[var].items():
            captured = {index_of(port) for port in ports if is_outer(port)}
            for child in nodes[reader].get("blocks", {}).values():
                _omit(child, [n for n, d in tables(child)[0].items() if d.get("outer") in captured])
        graph.remove_node(var)


def _at_model_opsets(edit: Editor, graph: Program, actual: list[Node]) -> Program:
    """The body with ops that mean the same under the model's imports, which it may extend."""
    model = opsets(edit.root)
    own = {**model, **graph.graph.get("opsets", {})}
    functions = edit.root.info["functions"]
    used = {op_type: split_type(op_type)[0] for op_type in op_counts(graph)}
    differing = {
        domain
        for op_type, domain in used.items()
        if op_type not in functions and own.get(domain) != model.get(domain, own.get(domain))
        if not _means_the_same(op_type, own[domain], model[domain])
    }
    if differing - {""}:
        raise Decline(f"its function imports another version of {max(differing)!r}", "opset")
    if added := {d: own[d] for d in sorted(set(used.values())) if d in own and d not in model}:
        edit.root.set_info(opsets={**model, **added})
    if not differing:
        return graph
    for inner, outer in zip(graph.graph["inputs"], actual):
        graph.nodes[inner]["dtype"], graph.nodes[inner]["shape"] = edit.declared_type(outer)
    graph.graph.update(opsets=own, meta={})
    try:
        return from_proto(at_opset(to_proto(graph), model[""]))
    except GraphlabError as error:
        message = f"opset {own['']} cannot be converted to {model['']}: {error}"
        raise Decline(message, "opset") from error


def _means_the_same(op_type: str, first: int, second: int) -> bool:
    old, new = schema_at(op_type, first), schema_at(op_type, second)
    return old is not None and new is not None and old.since_version == new.since_version

"""Writes a `.pt2` file."""

from __future__ import annotations

import json
import math
import zipfile
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import numpy as np

from graphlab._support.files import replacing
from graphlab.dialects.torch import expressions, shapes
from graphlab.dialects.torch.calls import Child, Disassembler, Ref, TorchCall, live
from graphlab.dialects.torch.effects import SIZE_OPS
from graphlab.dialects.torch.files import archive as pt2
from graphlab.dialects.torch.interface import Interface, Names, Placeholder
from graphlab.dialects.torch.schemas import schema_of
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Graph, Node
from graphlab.ir.block import Block
from graphlab.ir.graph import all_nodes
from graphlab.ir.hooks.runtime import MissingKernel
from graphlab.ir.snapshot import is_edited
from graphlab.ops.inference import fact_of

Json = dict[str, Any]
_CODES = {name: (tag, {v: k for k, v in codes.items()}) for name, (tag, codes) in pt2.ENUMS.items()}
_PLAIN = {bool: "bool", int: "int", float: "float", str: "string"}


def _device(text: str) -> Json:
    kind, _, index = text.partition(":")
    return {"type": kind, "index": int(index) if index else None}


def _number(value: Any) -> Any:
    is_odd = type(value) is float and not math.isfinite(value)
    return json.dumps(value) if is_odd else value  # "Infinity" or "NaN", as a string


def _target(op_type: str) -> str:
    if op_type in SIZE_OPS:
        return f"_{op_type}" if op_type.startswith("operator.") else op_type
    if op_type.count(".") != 2 and not op_type.startswith("higher_order."):
        raise GraphlabError(f"a .pt2 file holds only torch's operators, and not {op_type}")
    return f"torch.ops.{op_type}"


class Writer:
    """Writes one block as JSON."""

    def __init__(self, block: Block) -> None:
        self.block, self.meta = block, block.root.info.get("meta", {})
        self.interface, self.calls, self.names = Interface(block), Disassembler(block), Names()
        self.env: dict[Node, Json] = {}
        tables = "tensor", "sym_int", "sym_bool", "sym_float", "custom_obj"
        self.graph: Json = {f"{kind}_values": {} for kind in tables} | {"inputs": [], "nodes": []}

    def size(self, size: Any) -> Json:
        if size is None:
            raise GraphlabError("a size is not known")
        if not isinstance(size, str) or size.lstrip("-").isdigit():
            return {"as_int": int(size)}
        hint = self.meta.get("hints", {}).get(size)
        text = expressions.srepr(size, self.meta.get("symbols", {}))
        example = None if hint is None else self.argument(hint)
        return {"as_expr": {"expr_str": text, "hint": example}}

    def tensor_type(self, var: Node) -> Json:
        block, data = self.block, self.block.nodes[var]
        meta, (dtype, shape) = data.get("meta", {}), block.declared_type(var)
        if dtype is None or shape is None:
            raise GraphlabError(f"the type of {block.describe(var)} is not known without torch")
        is_new = "value" in data and "weight" not in meta
        strides = _layout(np.asarray(data["value"]))[1] if is_new else meta.get("strides")
        if strides is None or len(strides) != len(shape):
            steps = shapes.contiguous(fact_of(block, var).dims)
            strides = [block.proved.symbols.text(step) or 1 for step in steps]
        return {
            "dtype": _CODES["dtype"][1][dtype],
            "sizes": list(map(self.size, shape)),
            "requires_grad": bool(meta.get("requires_grad")),
            "device": _device(meta.get("device", "cpu")),
            "strides": list(map(self.size, strides)),
            "storage_offset": self.size(0 if is_new else meta.get("offset", 0)),
            "layout": _CODES["layout"][1]["strided"],
        }

    def define(self, var: Node, hint: str = "") -> Json:
        data = self.block.nodes[var]
        name, meta = self.names.fresh(hint or data["name"]), data.get("meta", {})
        if "number" not in meta and (data.get("dtype") or "fx" not in meta):
            self.graph["tensor_values"][name] = self.tensor_type(var)
            self.env[var] = {"as_tensor": {"name": name}}
        elif kind := pt2.NUMBER_KINDS.get(data.get("dtype") or ""):
            number = meta["number"]
            stated = self.size(number) if isinstance(number, str) else {f"as_{kind}": number}
            self.graph[f"sym_{kind}_values"][name] = stated
            self.env[var] = {f"as_sym_{kind}": {"as_name": name}}
        else:
            self.env[var] = {"as_none": True}
        return self.env[var]

    def argument(self, value: Any, kind: str = "") -> Json:
        if value is None:
            return {"as_none": True}
        if type(value) is Ref:
            return self.env[value.var]
        if type(value) in _PLAIN:
            return {f"as_{_PLAIN[type(value)]}": _number(value)}
        if type(value) is complex:
            return {"as_complex": {"real": _number(value.real), "imag": _number(value.imag)}}
        if type(value) is Child:
            child = Writer(Block(value.graph, self.block))
            child.graph["inputs"] = list(map(child.define, child.interface.inputs))
            return {"as_graph": {"name": self.names.fresh(value.name), "graph": child.finish()}}
        if type(value) is not dict:
            return self._list(list(map(self.argument, value)), kind)
        ((tag, inner),) = value.items()
        if tag in _CODES:
            return {_CODES[tag][0]: _CODES[tag][1][inner]}
        if tag == "dict":
            return {"as_string_to_argument": {key: self.argument(item) for key, item in inner}}
        if tag not in ("device", "operator"):
            raise GraphlabError(f"a .pt2 file cannot hold an argument that is a Python {tag}")
        return {f"as_{tag}": _device(inner) if tag == "device" else _target(inner)}

    def _list(self, items: list[Json], kind: str) -> Json:
        tags = {tag for item in items for tag in item}
        if "as_none" in tags or kind == "Tensor?[]":
            return {"as_optional_tensors": items}
        if symbolic := [tag for tag in tags if tag.startswith("as_sym_")]:
            return {f"{symbolic[0]}s": [item.get(symbolic[0], item) for item in items]}
        empty = "as_tensor" if not kind or "Tensor" in kind else "as_int"
        tag = "as_float" if "as_float" in tags else next(iter(tags), empty)
        nested = {"as_ints": "as_int_lists", "as_floats": "as_float_lists"}
        plural = "as_nested_tensors" if tag == "as_tensors" else nested.get(tag, f"{tag}s")
        return {plural: [value for item in items for value in item.values()]}

    def _node(self, call: TorchCall) -> Json:
        data = {} if call.op is None else self.block.nodes[call.op]
        meta, schema = data.get("meta", {}), schema_of(call.type)
        names = schema.positional if schema else meta.get("names", ())
        if not names and (stated := live(meta, "call")) and hasattr(stated[1], "_schema"):
            names = [argument.name for argument in stated[1]._schema.arguments]
        given = [(name, value, 1) for name, value in zip(chain(names, repeat("")), call.args)]
        given += [(name, value, 2) for name, value in call.kwargs.items()]
        inputs = []
        for name, value, kind in given:
            argument = self.argument(value, schema.by_name[name].type if schema else "")
            inputs.append({"name": name, "arg": argument, "kind": kind})
        outputs = list(map(self.define, call.results))
        is_higher = call.type.startswith("higher_order.")
        if call.gives_tuple or not outputs or "as_none" in outputs[0]:
            name = self.names.fresh(data.get("name") or call.type.split(".")[1])
        else:
            (inner,) = outputs[0].values()
            name = inner.get("name") or inner["as_name"]
        if schema.gives_tuple and len(schema.returns) == 1 if schema else meta.get("list"):
            outputs = [self._list(outputs, "Tensor[]")]
        return {
            "target": _target(call.type),
            "inputs": inputs,
            "outputs": outputs,
            "metadata": meta.get("source", {}),
            "is_hop_single_tensor_return": not call.gives_tuple if is_higher else None,
            "name": name,
        }

    def finish(self) -> Json:
        self.graph["nodes"] = list(map(self._node, self.calls))
        results = self.interface.results(self.calls)
        is_single = type(results) is Ref
        updates = [self.calls.argument(var) for _, _, var in self.interface.updates()]
        outputs = [*updates, *([results] if is_single else results)]
        is_single = is_single and self.block.parent is not None
        return self.graph | {
            "outputs": list(map(self.argument, outputs)),
            "is_single_tensor_return": is_single,
        }


def _layout(array: np.ndarray) -> tuple[np.ndarray, tuple[int, ...]]:
    """The elements that an array spans, in the order of memory, and its strides."""
    if not array.size or min(array.strides, default=0) < 0:
        return array.ravel(), tuple(math.prod(array.shape[n + 1 :]) for n in range(array.ndim))
    steps = tuple(step // array.itemsize for step in array.strides)
    span = 1 + sum((size - 1) * step for size, step in zip(array.shape, steps))
    bits = array.view(f"V{array.itemsize}")
    return np.lib.stride_tricks.as_strided(bits, (span,), (array.itemsize,)), steps


def _content(data: Any) -> tuple[object, Callable[[], bytes], bool]:
    """A weight's memory: a key that tied weights share, its bytes, and whether its offset holds."""
    value = data["value"] if "value" in data else data["initial"]
    if "weight" in data.get("meta", ()):
        if isinstance(value, pt2.StoredWeight):
            return id(value.stored), value.stored.read, True
        if hasattr(value, "tensor"):
            from graphlab.dialects.torch.fx.values import memory_bytes, memory_key

            return memory_key(value.tensor), lambda: memory_bytes(value.tensor), True
    return id(value), lambda: _layout(np.asarray(value))[0].tobytes(), False


def _entries(root: Block) -> Iterator[tuple[str, bytes | str]]:
    writer, meta = Writer(root), root.info.get("meta", {})
    interface, specs = writer.interface, []
    configs: dict[str, Json] = {folder: {} for folder in pt2.FOLDERS}
    paths: dict[object, str] = {}
    for each in interface.weights():
        writer.graph["inputs"].append(argument := writer.define(each.var, each.hint))
        spec = {"arg": argument["as_tensor"]}
        kind = "tensor_constant" if each.kind == "constant" else each.kind
        specs.append({kind: spec})
        if kind == "token":
            continue
        spec[f"{kind}_name"] = each.target
        if kind == "buffer":
            spec["persistent"] = each.persistent
        folder = "constants" if each.kind == "constant" or not each.persistent else "weights"
        data, stated = root.nodes[each.var], writer.graph["tensor_values"][spec["arg"]["name"]]
        key, read, is_in_place = _content(data)
        if not is_in_place:
            steps = _layout(np.asarray(root.stored(each.var)))[1]
            stated |= {"strides": list(map(writer.size, steps)), "storage_offset": {"as_int": 0}}
        if "weight" not in data.get("meta", ()):
            stated["requires_grad"] = kind == "parameter"
        if (key := (key, folder, stated["dtype"])) not in paths:
            paths[key] = f"{'weight' if folder == 'weights' else 'tensor'}_{len(paths)}"
            yield f"data/{folder}/{paths[key]}", read()
        entry = {"path_name": paths[key], "is_param": kind == "parameter", "use_pickle": False}
        configs[folder][each.target] = entry | {"tensor_meta": stated}
    for each in interface.user_inputs(lambda name, value: (name, value)):
        if isinstance(each, Placeholder):
            argument = writer.define(each.var)
            specs.append({"user_input": {"arg": argument}})
        else:
            argument = writer.argument(each[1])
            name = writer.names.fresh(each[0])
            specs.append({"constant_input": {"name": name, "value": argument}})
        writer.graph["inputs"].append(argument)
    graph = writer.finish()
    results = [{"user_output": {"arg": argument}} for argument in graph["outputs"]]
    for index, (kind, target, _) in enumerate(interface.updates()):
        named = {pt2.UPDATES[kind]: target} if kind in pt2.UPDATES else {}
        results[index] = {kind: {"arg": graph["outputs"][index]["as_tensor"], **named}}
    call = dict(zip(("in_spec", "out_spec", "forward_arg_names"), interface.specs()))
    modules: list[Json] = [{"fqn": "", "signature": {"inputs": [], "outputs": [], **call}}]
    modules += [{"fqn": name, "signature": None} for name in meta.get("modules", ())]
    ranges = meta.get("ranges", {}).items()
    module = {"graph": graph, "signature": {"input_specs": specs, "output_specs": results}}
    model = {
        "graph_module": module | {"module_call_graph": modules} | meta.get("module_header", {}),
        "opset_version": {"aten": 10},
        "range_constraints": {
            size: {"min_val": low, "max_val": high} for size, (low, high) in ranges
        },
        "schema_version": pt2.SCHEMA,
        "verifiers": meta.get("verifiers", ["TRAINING"]),
        "guards_code": meta.get("guards", []) if interface.same_inputs else [],
    }
    yield pt2.MODEL, json.dumps(model | meta.get("header", {}))
    for folder, name in pt2.FOLDERS.items():
        yield name, json.dumps({"config": configs[folder]})
    kept = {record.name: record.read() for record in live(meta, "records") or ()}
    if not interface.same_inputs or pt2.SAMPLE not in kept:
        kept[pt2.SAMPLE] = b""
        if interface.same_inputs and (program := live(meta, "program")) is not None:
            from graphlab.dialects.torch.fx.values import pickled

            kept[pt2.SAMPLE] = pickled(program.example_inputs)
    yield from kept.items()
    yield from {"archive_format": "pt2", "archive_version": "0", ".data/version": "6\n"}.items()
    yield "byteorder", "little"


def _typed_by_torch(graph: Graph) -> Graph:
    """The program with the types and strides that only torch can tell, if it lacks any."""
    meta = graph.graph.get("meta", {})
    made = (d for d in all_nodes(graph) if d["kind"] == "var" and "value" not in d)
    is_typed = all(data.get("meta", {}).keys() & {"strides", "number"} for data in made)
    if (is_typed and not meta.get("is_module") and not is_edited(graph)) or not find_spec("torch"):
        return graph
    from graphlab.dialects.torch.fx import read, write

    try:
        typed = read.read_exported(write.write(graph, as_exported=True))
    except (MissingKernel, write.UnknownClass):
        return graph
    kept = ("records", "header", "module_header")
    typed.graph["meta"] |= {key: meta[key] for key in kept if key in meta}
    return typed


def write_file(graph: Graph, path: Path) -> None:
    """Write the file, or nothing."""
    if problem := graph.graph.get("meta", {}).get("unsavable"):
        raise GraphlabError(f"cannot save {path}: {problem}")
    root = Block(_typed_by_torch(graph))
    with replacing(path) as (file,), zipfile.ZipFile(file, "w") as archive:
        for name, data in _entries(root):
            pt2.add_entry(archive, file, name, data)

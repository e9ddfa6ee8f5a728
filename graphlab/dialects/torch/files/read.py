"""Reads a `.pt2` file. It unpickles nothing and evaluates no string."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import numpy as np

from graphlab.dialects.torch import expressions
from graphlab.dialects.torch.calls import Assembler, Child, Live, Ref
from graphlab.dialects.torch.files import archive as pt2
from graphlab.dialects.torch.schemas import schema_of
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node
from graphlab.ir.graph import Program
from graphlab.ir.weights import frozen

_ENUMS = {tag: (name, codes) for name, (tag, codes) in pt2.ENUMS.items()}
_PLAIN = {"as_int": int, "as_bool": bool, "as_string": str}
_NUMBER_DTYPES = {f"as_sym_{kind}": dtype for dtype, kind in pt2.NUMBER_KINDS.items()}
_WEIGHTS = {"parameter": "parameter", "buffer": "buffer", "tensor_constant": "constant"}


def _only(union: dict[str, Any]) -> tuple[str, Any]:
    ((tag, value),) = union.items()
    return tag, value


def _a(kind: type, value: Any) -> Any:
    if type(value) is not kind:
        raise GraphlabError(f"{value!r:.60} stands where it needs a {kind.__name__}")
    return value


def _device(stated: dict[str, Any]) -> str:
    index = stated.get("index")
    return _a(str, stated["type"]) + ("" if index is None else f":{_a(int, index)}")


def _op_type(target: str) -> str:
    return _a(str, target).removeprefix("torch.ops.").removeprefix("_")


class Reader:
    """Reads one graph of the JSON."""

    def __init__(self, graph: dict[str, Any], parent: Reader | None = None) -> None:
        self.graph = graph
        self.assembler: Assembler = Assembler(parent.assembler if parent else None)
        self.sizes: expressions.Sizes = parent.sizes if parent else expressions.Sizes()
        self.env: dict[str, Node] = {}

    def size(self, union: dict[str, Any]) -> Any:
        if "as_expr" not in union:
            return _a(int, union["as_int"])
        stated, hints = union["as_expr"], self.sizes.hints
        found = self.sizes.read(_a(str, stated["expr_str"]))
        if type(found) is str and found not in hints and stated.get("hint"):
            tag, hint = _only(stated["hint"])
            hints[found] = float(hint) if tag == "as_float" else _a(_PLAIN[tag], hint)
        return found

    def tensor_type(self, stated: dict[str, Any]) -> tuple[str, tuple[Any, ...], dict[str, Any]]:
        shape, meta = tuple(map(self.size, stated["sizes"])), dict[str, Any]()
        if len(stated["strides"]) != len(shape) or any(type(n) is int and n < 0 for n in shape):
            raise GraphlabError("a tensor has impossible sizes")
        meta["strides"] = tuple(map(self.size, stated["strides"]))
        if offset := self.size(stated["storage_offset"]):
            meta["offset"] = offset
        if stated["device"]["type"] != "cpu":
            meta["device"] = _device(stated["device"])
        if stated["requires_grad"]:
            meta["requires_grad"] = True
        return pt2.DTYPES[stated["dtype"]], shape, meta

    def define(self, union: dict[str, Any], hint: str = "") -> Node:
        """Add the value that an input or a result names."""
        (tag, value), make = _only(union), self.assembler.build.var
        name = hint if tag == "as_none" else value.get("name", value.get("as_name"))
        if not _a(str, name) or name in self.env:
            raise GraphlabError(f"the value {name!r:.60} is defined twice, or has no name")
        if tag == "as_tensor":
            dtype, shape, meta = self.tensor_type(self.graph["tensor_values"][name])
            var = make(name, dtype, shape, meta=meta)
        elif tag == "as_none":
            var = make(name, meta={"number": True})
        elif tag.startswith("as_sym_"):
            dtype = _NUMBER_DTYPES[tag]
            stated = self.graph[f"sym_{tag[7:]}_values"][name]
            is_size = "as_expr" in stated or "as_int" in stated
            var = make(
                name, dtype, (), meta={"number": str(self.size(stated)) if is_size else True}
            )
        else:
            raise GraphlabError(f"{name!r:.60} is a custom object, which only a pickle can hold")
        self.env[name] = var
        return var

    def argument(self, tag: str, value: Any) -> Any:
        if tag in ("as_tensor", "as_name"):
            name = value["name"] if tag == "as_tensor" else value
            if name not in self.env:
                raise GraphlabError(f"{name!r:.60} is read before it is defined")
            return Ref(self.env[name])
        if tag in _PLAIN:
            return _a(_PLAIN[tag], value)
        if tag in _ENUMS:
            return {_ENUMS[tag][0]: _ENUMS[tag][1][value]}
        match tag:
            case "as_none":
                return None
            case "as_float":
                return float(value)
            case "as_sym_int" | "as_sym_bool" | "as_sym_float" | "as_optional_tensor":
                return self.argument(*_only(value))
            case "as_device":
                return {"device": _device(value)}
            case "as_complex":
                return complex(float(value["real"]), float(value["imag"]))
            case "as_operator":
                return {"operator": _op_type(value)}
            case "as_string_to_argument":
                return {"dict": [[key, self.argument(*_only(item))] for key, item in value.items()]}
            case "as_graph":
                child = Reader(value["graph"], self)
                inputs = list(map(child.define, child.graph["inputs"]))
                graph = child.assembler.finish(inputs, child.read(), {})
                return Child(_a(str, value["name"]), graph)
        inner = "as_tensors" if tag == "as_nested_tensors" else tag.replace("_lists", "ss")[:-1]
        if not tag.endswith("s"):
            raise GraphlabError(f"arguments of the kind {tag!r:.60} are not supported")
        return [self.argument(inner, item) for item in _a(list, value)]

    def read(self) -> Any:
        """Add the ops, and give the results."""
        for node in self.graph["nodes"]:
            op_type = _op_type(node["target"])
            schema, args, kwargs = schema_of(op_type), [], {}
            for given in node["inputs"]:
                value = self.argument(*_only(given["arg"]))
                if schema or (given["name"] and given.get("kind") == 2):
                    kwargs[_a(str, given["name"])] = value
                else:
                    args.append(value)
            name = _a(str, node.get("name") or op_type)
            outputs = node["outputs"]
            source = {key: _a(str, text) for key, text in node["metadata"].items()}
            meta: dict[str, Any] = {"source": source}
            if is_list := len(outputs) == 1 and "as_tensors" in outputs[0]:
                outputs = [{"as_tensor": item} for item in outputs[0]["as_tensors"]]
            if schema is None:
                is_single = node.get("is_hop_single_tensor_return") is not False
                meta |= {"tuple": is_list or len(outputs) > 1 or not is_single, "list": is_list}
                meta["names"] = [given["name"] for given in node["inputs"]][: len(args)]
                if op_type.count(".") == 2:
                    meta["switch"] = False
            elif not schema.gives_tuple and len(outputs) != len(schema.returns):
                raise GraphlabError(f"{name!r:.60} has {len(outputs)} results")
            elif missing := [a for a in schema.without_default if a not in kwargs]:
                raise GraphlabError(f"{name!r:.60} lacks its argument {missing[0]!r}")
            results = [self.define(item, f"{name}_none_{n}") for n, item in enumerate(outputs)]
            self.assembler.call(op_type, args, kwargs, results, name, meta)
        found = tuple(self.argument(*_only(item)) for item in self.graph["outputs"])
        return found[0] if self.graph.get("is_single_tensor_return") else found


def _stored(archive: pt2.Archive, reader: Reader) -> dict[str, tuple[pt2.StoredWeight, Any]]:
    found = {}
    for folder, config in pt2.FOLDERS.items():
        if f"data/{folder}/model.pt" in archive.entries:
            raise GraphlabError(
                "its weights are pickled, which can run code: save it with a newer torch"
            )
        for target, entry in archive.json(config)["config"].items():
            if entry["use_pickle"]:
                raise GraphlabError(
                    f"the weight {target!r:.80} is pickled, and unpickling can run code. "
                    "If you trust the file, use graphlab.load(torch.export.load(path))"
                )
            dtype, shape, meta = reader.tensor_type(entry["tensor_meta"])
            record = archive.record(f"data/{folder}/{entry['path_name']}")
            weight = pt2.StoredWeight(dtype, shape, meta["strides"], meta.get("offset", 0), record)
            found[target] = weight, meta
    return found


def _check_pasted(meta: dict[str, Any], targets: list[str]) -> None:
    """Refuse the text that would become code once torch has the program."""
    for guard in meta["guards"]:
        expressions.check_guard(_a(str, guard))
    texts = [*targets, *(value for _, _, value in meta["fixed"] if isinstance(value, str))]
    if odd := [text for text in texts if not expressions.is_plain_text(text)]:
        raise GraphlabError(f"torch would paste {odd[0]!r:.60} into code")
    if odd := [name for name in meta["arg_names"] or () if not _a(str, name).isidentifier()]:
        raise GraphlabError(f"{odd[0]!r:.60} is not the name of an argument")
    for spec in meta["in_spec"], meta["out_spec"]:
        if re.search(r"default_factory_module|__enum__|\\+u00[0-7]", _a(str, spec)):
            raise GraphlabError("torch would import a module that its inputs or results name")


def _program(archive: pt2.Archive) -> Program:
    if pt2.MODEL not in archive.entries:
        raise GraphlabError("it holds no exported program, as torch.export.save writes one")
    if "byteorder" in archive.entries and archive.record("byteorder").read() != b"little":
        raise GraphlabError("its weights are big-endian")
    model = archive.json(pt2.MODEL)
    if (major := model["schema_version"]["major"]) != pt2.SCHEMA["major"]:
        raise GraphlabError(f"its schema is version {major!r:.20}, and not {pt2.SCHEMA['major']}")
    module = model["graph_module"]
    reader, signature = Reader(module["graph"]), module["signature"]
    stored, nodes = _stored(archive, reader), reader.assembler.nodes
    changes = [_only(spec) for spec in signature["output_specs"] if "user_output" not in spec]
    if odd := [kind for kind, _ in changes if kind not in (*pt2.UPDATES, "token")]:
        raise GraphlabError(f"a joint graph, with its {odd[0]!r:.40}, is not supported")
    updates = [[kind, spec.get(pt2.UPDATES.get(kind))] for kind, spec in changes]
    written = {stored[target][0].stored.name for _, target in updates if target in stored}
    inputs: list[Node] = []
    fixed: list[list[Any]] = []
    for given, spec in zip(module["graph"]["inputs"], signature["input_specs"], strict=True):
        kind, spec = _only(spec)
        if kind == "constant_input":
            value = reader.argument(*_only(spec["value"]))
            fixed.append([len(fixed) + len(inputs), _a(str, spec["name"]), value])
            continue
        data = nodes[var := reader.define(given)]
        if kind == "user_input":
            inputs.append(var)
        elif kind == "token":
            data["initial"] = frozen(np.empty(0, np.float32))
            data["meta"]["weight"] = {"kind": kind, "target": "", "persistent": False}
        else:
            weight, data["meta"] = stored[target := spec[f"{kind}_name"]]
            if (weight.dtype_name, weight.shape) != (data["dtype"], data["shape"]):
                raise GraphlabError(f"the weight {target!r:.80} has another type than its input")
            persistent = spec.get("persistent") is not False
            stated = {"kind": _WEIGHTS[kind], "target": target, "persistent": persistent}
            data["meta"] = data["meta"] | {"weight": stated}
            data["initial" if weight.stored.name in written else "value"] = weight
            reader.assembler.tied.setdefault(weight.stored.name, []).append(var)
    results = reader.read()
    root, *others = module["module_call_graph"]
    ranges = {
        expressions.short(expressions.parse(text, {})): [
            None if bounds[end] is None else _a(int, bounds[end]) for end in ("min_val", "max_val")
        ]
        for text, bounds in model["range_constraints"].items()
    }
    meta = {
        "fixed": fixed,
        "updates": updates,
        "in_spec": root["signature"]["in_spec"],
        "out_spec": root["signature"]["out_spec"],
        "arg_names": root["signature"].get("forward_arg_names"),
        "modules": [_a(str, entry["fqn"]) for entry in others],
        "guards": model.get("guards_code", []),
        "verifiers": [_a(str, name) for name in model.get("verifiers", ())],
        "ranges": ranges,
        "symbols": reader.sizes.symbols,
        "hints": reader.sizes.hints,
        "trained": reader.assembler.note_trained(),
        "header": {key: model[key] for key in ("opset_version", "torch_version") if key in model},
        "module_header": {
            k: module[k] for k in ("metadata", "treespec_namedtuple_fields") if k in module
        },
    }
    kept = (name for name in archive.entries if name == pt2.SAMPLE or name.startswith("extra/"))
    meta["records"] = Live([archive.record(name) for name in kept])
    _check_pasted(meta, list(stored))
    new_state = [ref.var for ref in results[: len(updates)]]
    return reader.assembler.finish(inputs, results[len(updates) :], meta, new_state)


def read_file(path: Path) -> Program:
    """The program in a file. Its weights are read when they are needed."""
    try:
        archive = pt2.Archive(path)
        with archive.zip:
            return _program(archive)
    except GraphlabError as error:
        raise GraphlabError(f"cannot read {path}: {error}") from error

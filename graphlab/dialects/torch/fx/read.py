"""Reads an `ExportedProgram` or a `GraphModule` as it is."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from functools import cache, reduce
from typing import Any

import sympy
import torch
from torch import fx
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from graphlab.dialects.torch import expressions
from graphlab.dialects.torch.calls import Assembler, Child, Live, Ref
from graphlab.dialects.torch.fx.values import (
    LiveWeight,
    fake_in,
    memory_key,
    plain,
    short_name,
    target_name,
)
from graphlab.dialects.torch.schemas import schema_of
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Dim, Node
from graphlab.ir.graph import Program, Shape

_KINDS = {"PARAMETER": "parameter", "BUFFER": "buffer", "CONSTANT_TENSOR": "constant"}
_NUMBERS = {torch.SymInt: "int64", torch.SymBool: "bool", torch.SymFloat: "float64"}
_NUMBERS |= {int: "int64", bool: "bool", float: "float64"}
_CPU = torch.device("cpu")


class Sizes(expressions.Sizes):
    """Spells torch's symbolic sizes."""

    def __init__(self) -> None:
        super().__init__()
        self.of = cache(self._of)
        self.shared = cache(tuple)  # one object for equal shapes

    def texts(self, sizes: Sequence[Any]) -> tuple[Any, ...]:
        return self.shared(tuple(map(self.text, sizes)))

    def text(self, size: Any) -> Any:
        if type(size) in (int, bool, float):
            return size
        found = self.of(size.node.expr)
        if isinstance(found, str) and (hint := size.node._hint) is not None:
            self.hints[found] = hint if type(hint) in (int, bool, float) else None
        return found

    def described(self, val: Any) -> tuple[str | None, Shape | None, dict[str, Any]]:
        """The element type, the shape and the meta of the value that has this fake."""
        meta: dict[str, Any] = {}
        if val is None:
            return None, None, meta
        if dtype := _NUMBERS.get(type(val)):
            is_known = type(val) not in (bool, float) and self.text(val) is not None
            return dtype, (), {"number": str(self.text(val)) if is_known else True}
        if not isinstance(val, torch.Tensor) or val.is_nested:
            return None, None, meta
        texts = self.texts if val._has_symbolic_sizes_strides else self.shared
        if val.layout is torch.strided and None not in (strides := texts(val.stride())):
            meta["strides"] = strides
            if offset := self.text(val.storage_offset()):
                meta["offset"] = offset
        if (device := val.device) != _CPU:
            meta["device"] = str(device)
        if val.requires_grad:
            meta["requires_grad"] = True
        return short_name(val.dtype), texts(val.shape), meta

    def ranges(self, bounds: Mapping[sympy.Basic, Any]) -> dict[str, list[int | None]]:
        return {
            str(self.of(size)): [int(n) if n.is_Integer else None for n in (r.lower, r.upper)]
            for size, r in bounds.items()
        }

    def _of(self, expression: sympy.Basic) -> Dim:
        try:
            return self.read(sympy.srepr(expression))
        except GraphlabError:
            return None


class Reader:
    """Reads one fx graph."""

    def __init__(self, module: fx.GraphModule, parent: Reader | None = None) -> None:
        self.module = module
        self.assembler: Assembler = Assembler(parent.assembler if parent else None)
        self.sizes: Sizes = parent.sizes if parent else Sizes()
        self.env: dict[fx.Node, Any] = {}
        self.inputs: list[Node] = []
        self.results: Any = ()
        self._types: dict[object, str] = {}

    def var(self, name: str, val: Any, fx_meta: dict[str, Any] | None = None) -> Node:
        dtype, shape, meta = self.sizes.described(val)
        if fx_meta:
            meta["fx"] = Live(fx_meta)
        make = self.assembler.build.var
        return make(name, dtype, shape, meta=meta) if meta else make(name, dtype, shape)

    def weight(self, node: fx.Node, tensor: torch.Tensor, is_state: bool, **stated: object) -> None:
        var = self.var(node.name, tensor, node.meta)
        data = self.assembler.nodes[var]
        data["initial" if is_state else "value"] = LiveWeight(tensor)
        data["meta"]["weight"] = stated
        self.assembler.tied.setdefault(memory_key(tensor), []).append(var)
        self.env[node] = Ref(var)

    def argument(self, value: Any) -> Any:
        if type(value) is fx.Node:
            return self.env[value]
        if isinstance(value, list | tuple):
            items = [self.argument(item) for item in value]
            return items if isinstance(value, list) else tuple(items)
        if isinstance(value, dict):
            return {"dict": [[key, self.argument(item)] for key, item in value.items()]}
        if type(value) is slice:
            return {"slice": self.argument([value.start, value.stop, value.step])}
        return plain(value)

    def read(self) -> None:
        """Add all nodes that are not in `env` yet."""
        env, graph = self.env, self.module.graph
        # A module may write its own weights, with no edge to say so.
        has_modules = any(n.target != "_guards_fn" for n in graph.find_nodes(op="call_module"))
        attributes: dict[str, Any] = {}
        for node in graph.nodes:
            if node in env:
                continue
            if node.op == "placeholder":
                env[node] = Ref(var := self.var(node.name, fake_in(node.meta), node.meta))
                self.inputs.append(var)
                if node.args or node.type or node.target != node.name:
                    stated = Live((node.target, node.args, node.type))
                    self.assembler.nodes[var].setdefault("meta", {})["placeholder"] = stated
            elif node.op == "output":
                self.results = self.argument(node.args[0])
                self.output_meta = node.meta
            elif node.op != "get_attr":
                self._call(node)
            elif node.target in attributes:
                env[node] = attributes[node.target]
            else:
                self._attribute(node, has_modules)
                attributes[node.target] = env[node]

    def _attribute(self, node: fx.Node, is_state: bool) -> None:
        held = reduce(getattr, node.target.split("."), self.module)
        if isinstance(held, fx.GraphModule):
            child = Reader(held, self)
            child.read()
            self.env[node] = Child(node.target, child.finish({}))
        elif isinstance(held, torch.Tensor):
            kind = "parameter" if isinstance(held, torch.nn.Parameter) else "buffer"
            self.weight(node, held, is_state, kind=kind, target=node.target, persistent=True)
        else:
            var = self.var(node.name, None, node.meta)
            meta = {"call": Live(("get_attr", node.target, held))}
            self.assembler.call("get_attr", (), {}, [var], node.name, meta)
            self.env[node] = Ref(var)

    def _call(self, node: fx.Node) -> None:
        target, env = node.target, self.env
        meta: dict[str, Any] = {"fx": Live(node.meta)} if node.meta else {}
        if node.op == "call_function":
            if (op_type := self._types.get(id(target))) is None:
                op_type = self._types[id(target)] = target_name(target)
        else:
            op_type = f"{node.op.removeprefix('call_')}.{target}"
        schema, val = schema_of(op_type), fake_in(node.meta) if meta else None
        if schema is None:
            held = self.module.get_submodule(target) if node.op == "call_module" else None
            meta |= {"call": Live((node.op, target, held))} | _known_of(node)
        name = node.name
        if meta and (source := _source(node.meta)):
            meta["source"] = source
        args = [env[a] if type(a) is fx.Node else self.argument(a) for a in node.args]
        kwargs = {k: self.argument(v) for k, v in node.kwargs.items()} if node.kwargs else {}
        is_tuple = schema.gives_tuple if schema else _gives_tuple(node, val)
        if is_tuple:
            results = self._items(node, val, len(schema.returns) if schema else 0)
            meta |= {} if schema else {"tuple": True}
        elif schema and not schema.returns:
            results, env[node] = [], None
        else:
            results = [self.var(name, val, node.meta)]
            env[node] = Ref(results[0])
        self.assembler.call(op_type, args, kwargs, results, name, meta)

    def _items(self, node: fx.Node, val: Any, least: int) -> list[Node]:
        picks = [user for user in node.users if _is_pick(user, node)]
        count = max([least, *(user.args[1] + 1 for user in picks)])
        if not isinstance(val, list | tuple):
            if len(picks) < len(node.users) and least < 2:
                raise GraphlabError(
                    f"{node.name} has an unknown number of results: trace it with example inputs"
                )
            val = [None] * count
        first = {user.args[1] % len(val): user for user in reversed(picks)}
        results = [
            self.var(first[n].name, item, first[n].meta)
            if n in first
            else self.var(f"{node.name}_unused_{n}", item)
            for n, item in enumerate(val)
        ]
        for var, item in zip(results, fake_in(node.meta) or ()):
            if item is None:  # the op gives None here
                self.assembler.nodes[var].setdefault("meta", {})["number"] = True
        self.env[node] = [Ref(var) for var in results]
        self.env |= {user: Ref(results[user.args[1]]) for user in picks}
        return results

    def finish(self, meta: dict[str, Any], updates: Sequence[Node] = ()) -> Program:
        meta["output"], meta["module"] = Live(self.output_meta), Live(self.module)
        if self.assembler.parent is None:
            meta |= {"symbols": self.sizes.symbols, "hints": self.sizes.hints}
            meta["trained"] = bool(self.assembler.tied) and self.assembler.note_trained()
        return self.assembler.finish(self.inputs, self.results, meta, updates)


def _is_pick(user: fx.Node, node: fx.Node) -> bool:
    return user.target is operator.getitem and user.args[0] is node and type(user.args[1]) is int


def _gives_tuple(node: fx.Node, val: Any) -> bool:
    return type(val) in (list, tuple) and all(_is_pick(user, node) for user in node.users)


def _known_of(node: fx.Node) -> dict[str, bool]:
    """What a call outside the table is known not to do. It still counts as having effects."""
    if node.op == "call_module":
        is_guard = node.target == "_guards_fn"
        return {"writes": not is_guard, "shares": not is_guard, "switch": not is_guard}
    if isinstance(node.target, torch._ops.OpOverload):
        schema = node.target._schema
        shares = any(result.alias_info for result in schema.returns)
        return {"writes": schema.is_mutable, "shares": shares, "switch": False}
    return {}


def _source(meta: dict[str, Any]) -> dict[str, str]:
    """Where a node came from, as a file spells it."""
    found = {"stack_trace": meta["stack_trace"]} if meta.get("stack_trace") else {}
    if stack := meta.get("nn_module_stack"):
        items = (f"{k},{path},{getattr(cls, '__name__', cls)}" for k, (path, cls) in stack.items())
        found["nn_module_stack"] = ";".join(items)
    if function := meta.get("torch_fn"):
        found["torch_fn"] = ";".join(function)
    return found


def read_module(module: fx.GraphModule) -> Program:
    """A `GraphModule`, whose `get_attr` tensors are its weights."""
    reader = Reader(module)
    reader.read()
    return reader.finish({"is_module": True})


def read_exported(program: ExportedProgram) -> Program:
    """An `ExportedProgram`. Its user inputs are the inputs, and the rest are weights."""
    reader, signature = Reader(program.graph_module), program.graph_signature
    held = {**program.state_dict, **program.constants}
    changes = [s for s in signature.output_specs if s.kind.name != "USER_OUTPUT"]
    if odd := [s for s in changes if not s.kind.name.endswith(("MUTATION", "TOKEN"))]:
        raise GraphlabError(f"a joint graph, with its {odd[0].kind.name}, is not supported")
    written = {memory_key(held[s.target]) for s in changes if s.target in held}
    fixed, position = [], 0
    for node, spec in zip(program.graph.find_nodes(op="placeholder"), signature.input_specs):
        if kind := _KINDS.get(spec.kind.name):
            tensor, persistent = held[spec.target], spec.persistent is not False
            stated = {"kind": kind, "target": spec.target, "persistent": persistent}
            reader.weight(node, tensor, memory_key(tensor) in written, **stated)
        elif spec.kind.name == "TOKEN":
            reader.weight(node, torch.empty(0), True, kind="token", target="", persistent=False)
        elif spec.kind.name != "USER_INPUT":
            raise GraphlabError(f"the input {node.name} is a custom object, which is not supported")
        else:
            if type(spec.arg).__name__ == "ConstantArgument":
                fixed.append([position, node.name, spec.arg.value])
                reader.env[node] = spec.arg.value
            position += 1
    reader.read()
    updates = [item.var for item in reader.results[: len(changes)]]
    reader.results = tuple(reader.results[len(changes) :])
    call = program.module_call_graph[0].signature
    meta = {
        "program": Live(program),
        "fixed": fixed,
        "updates": [[spec.kind.name.lower(), spec.target] for spec in changes],
        "modules": [entry.fqn for entry in program.module_call_graph[1:]],
        "guards": list(program._guards_code),
        "verifiers": [verifier.dialect for verifier in program.verifiers],
        "ranges": reader.sizes.ranges(program.range_constraints),
    }
    try:
        specs = pytree.treespec_dumps(call.in_spec), pytree.treespec_dumps(call.out_spec)
        meta |= {"in_spec": specs[0], "out_spec": specs[1], "arg_names": call.forward_arg_names}
    except (NotImplementedError, TypeError) as error:  # only a file needs them
        meta["unsavable"] = str(error)
    return reader.finish(meta, updates)

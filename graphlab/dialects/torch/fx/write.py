"""Gives a program back to torch, as a `GraphModule` or an `ExportedProgram`."""

from __future__ import annotations

import copy
import operator
from typing import Any

import torch
from torch import fx
from torch._export.verifier import load_verifier
from torch.export import ExportedProgram, ModuleCallEntry, ModuleCallSignature
from torch.export import graph_signature as specs
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils import _pytree as pytree

from graphlab.dialects.torch import expressions
from graphlab.dialects.torch.calls import Child, Disassembler, Ref, TorchCall, live, mapped
from graphlab.dialects.torch.fx.fakes import Fakes
from graphlab.dialects.torch.fx.values import LiveWeight, restored, target_of, to_tensor
from graphlab.dialects.torch.interface import Interface, Names, Placeholder
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Graph, Node, unwatched
from graphlab.ir.block import Block
from graphlab.ir.snapshot import is_edited

_INPUT_KINDS = {"parameter": "PARAMETER", "buffer": "BUFFER", "constant": "CONSTANT_TENSOR"}
_INPUT_KINDS |= {"input": "USER_INPUT", "token": "TOKEN"}


class UnknownClass(GraphlabError):
    """The inputs or results nest in a class that is not imported."""


class Writer:
    """Writes one block as an fx graph. Without `fakes`, its nodes get no meta."""

    def __init__(self, block: Block, fakes: Fakes | None, doubts: bool = False) -> None:
        self.block, self.nodes, self.fakes, self.doubts = block, block.nodes, fakes, doubts
        self.interface, self.calls = Interface(block), Disassembler(block)
        self.graph, self.names = fx.Graph(), Names({"self", "torch"})
        self.env: dict[Node, fx.Node] = {}
        self.ops: dict[fx.Node, Node] = {}
        self.attributes: dict[str, Any] = {}
        self._targets: dict[str, Any] = {}
        self._changed: set[fx.Node] = set()  # whose val is not what the next ops were traced with

    def node(self, kind: str, target: Any, args: Any, kwargs: Any, hint: str) -> fx.Node:
        name = self.names.fresh(hint)
        node = self.graph.create_node(kind, name if target is None else target, name=name)
        if args or kwargs:  # `create_node` would take as long again to look for symbolic sizes
            node._update_args_kwargs(args, kwargs)
        if node.name != name:
            if kind == "placeholder":  # fx renames `input`, which the signature has to name
                node.name = name
            self.names.taken.add(node.name)
        return node

    def source(
        self, var: Node, kind: str, target: Any = None, tensor: Any = None, hint: str = ""
    ) -> fx.Node:
        data = self.nodes[var]
        meta = data.get("meta", {})
        target, args, annotation = live(meta, "placeholder") or (target, (), None)
        node = self.env[var] = self.node(kind, target, args, {}, hint or data["name"])
        if annotation is not None:
            node.type = annotation
        if self.fakes and (meta or data.get("dtype")):
            is_new = tensor is not None and "weight" not in meta
            node.meta.update({} if is_new else live(meta, "fx") or {})
            val = self.fakes.of_tensor(tensor) if is_new else self.fakes.stated(data, is_given=True)
            if val is not None and "example_value" not in node.meta:
                node.meta["val"] = val
        return node

    def weight(self, each: Placeholder, copies: dict[int, Any] | None) -> torch.Tensor:
        """A weight's tensor. With `copies`, state is a copy, which is tied as the original was."""
        data = self.nodes[each.var]
        value = data["value"] if "value" in data else data["initial"]
        if isinstance(value, LiveWeight):
            is_shared = copies is None or "value" in data
            return value.tensor if is_shared else copy.deepcopy(value.tensor, copies)
        meta, memo = data.get("meta", {}), {} if copies is None else copies
        stored: Any = getattr(value, "stored", None) if "weight" in meta else None
        if stored is None:
            tensor = to_tensor(value, copy=not hasattr(value, "flags") or 0 not in value.strides)
        else:  # in a file, where several weights may lie in one record
            key = hash((stored.name, meta.get("offset"), data["shape"], meta["strides"], each.kind))
            if key in memo:
                return memo[key]
            if id(stored) not in memo:
                memo[id(stored)] = to_tensor(value.flat_array(), copy=True)  # type: ignore[union-attr]
            memory = memo[id(stored)]
            tensor = memory.as_strided(data["shape"], meta["strides"], meta.get("offset", 0))
        tensor = tensor.to(meta.get("device", self.device))
        if each.kind == "parameter":
            tensor = torch.nn.Parameter(tensor, "weight" not in meta or "requires_grad" in meta)
        if stored is not None:
            memo[key] = tensor
        return tensor

    @property
    def device(self) -> str:
        inputs = self.interface.inputs
        return self.nodes[inputs[0]].get("meta", {}).get("device", "cpu") if inputs else "cpu"

    def argument(self, item: object) -> object:
        if type(item) is Ref:
            return self.env[item.var]
        if type(item) is not Child:
            return restored(item)
        child = Writer(Block(item.graph, self.block), self.fakes, self.doubts)
        node = self.node("get_attr", None, (), {}, item.name)
        self.attributes[node.target] = child.module(None)
        return node

    def body(self) -> None:
        env, argument, fakes = self.env, self.argument, self.fakes
        for call in self.calls:
            data = {} if call.op is None else self.nodes[call.op]
            meta = data.get("meta", {})
            if "call" in meta and (stated := live(meta, "call")):
                kind, target, held = stated
                if held is not None:
                    self.attributes[target] = held
            else:
                if (target := self._targets.get(call.type)) is None:
                    target = self._targets[call.type] = target_of(call.type)
                kind = "call_function"
            args = tuple([env[a.var] if type(a) is Ref else mapped(a, argument) for a in call.args])
            kwargs = {name: mapped(item, argument) for name, item in call.kwargs.items()}
            if kwargs and not all(name.isidentifier() for name in kwargs):
                raise GraphlabError(f"{call.type} has an argument whose name is no identifier")
            is_single = call.results and not call.gives_tuple
            hint = self.nodes[call.results[0]]["name"] if is_single else data.get("name")
            node = self.node(kind, target, args, kwargs, hint or "_assert_tensor_metadata")
            if call.op is not None:
                self.ops[node] = call.op
            if is_single:
                env[call.results[0]] = node
            for index, var in enumerate(call.results if call.gives_tuple else ()):
                if self.block.succ[var] or var in self.block.protected:
                    pick, name = (node, index), self.nodes[var]["name"]
                    env[var] = self.node("call_function", operator.getitem, pick, {}, name)
            if fakes and (meta or not args or any(x.meta for x in node.all_input_nodes[:1])):
                self._describe(node, call, meta, fakes)

    def _describe(self, node: fx.Node, call: TorchCall, meta: dict[str, Any], fakes: Fakes) -> None:
        own = live(meta, "fx")
        if call.op is None and (reader := node.args[0].meta):
            own = {key: reader[key] for key in ("nn_module_stack", "stack_trace") if key in reader}
        node.meta.update(own if own is not None else _provenance(meta.get("source", {})))
        key = "example_value" if "example_value" in node.meta else "val"
        if not call.results:
            return
        vals, operands = [fakes.stated(self.nodes[v]) for v in call.results], node.all_input_nodes
        is_doubtful = self.doubts or not self._changed.isdisjoint(operands)
        must_run = is_doubtful or any(val is None for val in vals)
        can_run = must_run and isinstance(node.target, torch._ops.OpOverload)
        if can_run and all(n.meta.get(key) is not None for n in operands):
            args, kwargs = fx.node.map_arg((node.args, node.kwargs), lambda n: n.meta[key])
            found = fakes.run(node.target, args, kwargs, node.name)
            results = found if call.gives_tuple else [found]
            for index, (var, new) in enumerate(zip(call.results, results)):
                old = fakes.stated(self.nodes[var], is_given=True)
                if isinstance(new, torch.Tensor) and old is not None:
                    # A size from data keeps its symbol, which assertions and ranges refer to.
                    if _differs(old, new) or (old.dtype != new.dtype and not call.gives_tuple):
                        self._changed.add(self.env.get(var, node))
                    elif free_unbacked_symbols(new.shape) and str(old.shape) != str(new.shape):
                        new = old
                vals[index] = new if vals[index] is None or isinstance(new, torch.Tensor) else old
            for stale in ("tensor_meta", "eager_input_vals"):
                node.meta.pop(stale, None)
        elif must_run:
            given = (fakes.stated(self.nodes[var], is_given=True) for var in call.results)
            vals = [new if old is None else old for old, new in zip(vals, given)]
        if not call.gives_tuple and vals[0] is None and key not in node.meta:
            return
        is_list = type(node.meta.get(key)) is list
        node.meta[key] = (vals if is_list else tuple(vals)) if call.gives_tuple else vals[0]
        if not fakes.is_live and (bound := fakes.bindings(node.meta[key])):
            node.meta["unbacked_bindings"] = bound
        for var, val in zip(call.results, vals) if call.gives_tuple else ():
            if var in self.env:
                stated = live(self.nodes[var].get("meta", {}), "fx")
                inherited = {k: v for k, v in node.meta.items() if k != "unbacked_bindings"}
                self.env[var].meta.update((stated or inherited) | {key: val})

    def output(self, results: object) -> None:
        node = self.graph.output(mapped(results, self.argument))
        node.meta.update(live(self.interface.meta, "output") or {})
        if "val" in node.meta or (self.fakes and not self.interface.meta.get("is_module")):
            node.meta["val"] = fx.node.map_arg(node.args[0], lambda n: n.meta.get("val"))

    def module(self, copies: dict[int, Any] | None) -> fx.GraphModule:
        """The block with its inputs as placeholders, and its weights as attributes."""
        for var in self.interface.inputs:
            self.source(var, "placeholder")
        for each in self.interface.weights():
            tensor = self.attributes[each.target] = self.weight(each, copies)
            self.source(each.var, "get_attr", each.target, tensor, each.hint)
        self.body()
        self.output(self.interface.results(self.calls))
        old = live(self.interface.meta, "module")
        if old is not None and self.interface.same_inputs and self.interface.same_outputs:
            self.graph.set_codegen(copy.copy(old.graph._codegen))
        module = fx.GraphModule(self.attributes, self.graph)
        if old is not None:
            module.meta.update(old.meta)
            module.training = old.training
            for name, child in old.named_modules():
                for buffer in child._non_persistent_buffers_set:
                    if f"{name}.{buffer}".lstrip(".") in self.attributes:
                        module.get_submodule(name)._non_persistent_buffers_set.add(buffer)
        return module


def _differs(old: Any, new: Any) -> bool:
    pairs = zip(old.shape, new.shape)
    return old.ndim != new.ndim or any(type(a) is type(b) is int and a != b for a, b in pairs)


def _provenance(source: dict[str, str]) -> dict[str, Any]:
    items = (item.split(",", 2) for item in source.get("nn_module_stack", "").split(";"))
    found: dict[str, Any] = {"nn_module_stack": {i[0]: (i[1], i[2]) for i in items if len(i) == 3}}
    if "stack_trace" in source:
        found["stack_trace"] = source["stack_trace"]
    if "torch_fn" in source:
        found["torch_fn"] = tuple(source["torch_fn"].split(";"))
    return found


def _argument_spec(item: Any) -> Any:
    if not isinstance(item, fx.Node):
        return specs.ConstantArgument("", item)
    kinds = {torch.SymInt: specs.SymIntArgument, int: specs.SymIntArgument}
    kinds |= {torch.SymBool: specs.SymBoolArgument, torch.SymFloat: specs.SymFloatArgument}
    return kinds.get(type(item.meta.get("val")), specs.TensorArgument)(item.name)


def _call_signature(interface: Interface) -> Any:
    ins, outs, names = interface.specs()
    old = live(interface.meta, "program")
    old = old and old.module_call_graph[0].signature
    try:
        ins = old.in_spec if old and interface.same_inputs else pytree.treespec_loads(ins)
        outs = old.out_spec if old and interface.same_outputs else pytree.treespec_loads(outs)
    except (NotImplementedError, KeyError, ValueError) as error:
        raise UnknownClass(f"import the class that nests the inputs or results: {error}") from error
    names = old.forward_arg_names if old and interface.same_inputs else names
    return ModuleCallSignature([], [], ins, outs, names)


def _exported(writer: Writer, fakes: Fakes) -> ExportedProgram:
    interface, meta = writer.interface, writer.interface.meta
    inputs, examples, copies = [], [], dict[int, Any]()
    state: dict[str, Any] = {}
    constants: dict[str, Any] = {}
    for each in interface.weights():
        tensor = writer.weight(each, copies)
        name = writer.source(each.var, "placeholder", None, tensor, each.hint).name
        kind = specs.InputKind[_INPUT_KINDS[each.kind]]
        if each.kind == "token":
            inputs.append(specs.InputSpec(kind, specs.TokenArgument(name), None))
            continue
        persistent = each.persistent if each.kind == "buffer" else None
        inputs.append(specs.InputSpec(kind, specs.TensorArgument(name), each.target, persistent))
        holder = constants if each.kind == "constant" or persistent is False else state
        holder[each.target] = tensor
    for each in interface.user_inputs(specs.ConstantArgument):
        if isinstance(each, Placeholder):
            node = writer.source(each.var, "placeholder")
            if "val" not in node.meta:
                raise GraphlabError(f"the input {node.name} needs a type and a shape")
            each = _argument_spec(node)
        else:
            node = writer.node("placeholder", None, (), {}, each.name)
            node.meta["val"] = each.value
        examples.append(node.meta["val"])
        inputs.append(specs.InputSpec(specs.InputKind.USER_INPUT, each, None))
    writer.body()
    updates = interface.updates()
    results = pytree.tree_leaves(interface.results(writer.calls))
    writer.output((*(writer.calls.argument(var) for _, _, var in updates), *results))
    listed: list[tuple[str, str | None]] = [(kind.upper(), target) for kind, target, _ in updates]
    listed += [("USER_OUTPUT", None)] * len(results)
    outputs = []
    for (kind, target), item in zip(listed, writer.graph.output_node().args[0]):
        argument = specs.TokenArgument(item.name) if kind == "TOKEN" else _argument_spec(item)
        outputs.append(specs.OutputSpec(specs.OutputKind[kind], argument, target))
    old, call = live(meta, "program"), _call_signature(interface)
    if old is not None and interface.same_inputs:
        example = old.example_inputs
    else:  # torch checks guards only if it has an example, of which it reads the nesting
        example = call.in_spec.unflatten(map(_example, examples))
    root = torch.nn.Module()
    for name, child in writer.attributes.items():
        setattr(root, name, child)
    verifiers = old.verifiers if old else map(load_verifier, meta.get("verifiers", ["TRAINING"]))
    program = ExportedProgram(
        root,
        writer.graph,
        specs.ExportGraphSignature(inputs, outputs),
        state,
        dict(old.range_constraints) if old is not None and fakes.is_live else fakes.ranges,
        [ModuleCallEntry("", call), *map(ModuleCallEntry, meta.get("modules", ()))],
        example,
        constants,
        verifiers=list(verifiers),
    )
    program.graph_module.meta.update(old.graph_module.meta if old else {})
    program._guards_code = list(meta.get("guards", ())) if interface.same_inputs else []
    for guard in () if old else program._guards_code:
        expressions.check_guard(guard)
    return program


def _example(val: Any) -> Any:
    def hint(size: Any) -> Any:
        return size.node.hint or 2 if isinstance(size, torch.SymInt) else size

    if not isinstance(val, torch.Tensor):
        return hint(val)
    return torch.zeros((), dtype=val.dtype).expand([hint(size) for size in val.shape])


def write(graph: Graph, as_exported: bool = False) -> Any:
    """The `GraphModule` or the `ExportedProgram`."""
    doubts = is_edited(graph)
    with unwatched(graph):
        root = Block(graph)
        fakes = Fakes(root)
    writer = Writer(root, fakes, doubts)
    if writer.interface.meta.get("is_module") and not as_exported:
        return writer.module(None)
    return _exported(writer, fakes)

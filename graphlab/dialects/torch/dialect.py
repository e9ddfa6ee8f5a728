"""The dialect `torch`."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from graphlab.dialects.torch import effects
from graphlab.dialects.torch.calls import ARGS, is_plain, number_data
from graphlab.dialects.torch.files.locate import TorchSniffer
from graphlab.dialects.torch.schemas import (
    INPUT,
    OUTPUT,
    Schema,
    holds_number,
    overloads,
    packet,
    rows,
    schema_of,
)
from graphlab.errors import Decline, GraphlabError, did_you_mean
from graphlab.ir.adjacency import Graph, Node, NodeData, Port
from graphlab.ir.block import Block
from graphlab.ir.dialect import Dialect
from graphlab.ir.graph import Program, is_outer
from graphlab.ir.hooks.syntax import SyntaxHooks, window_label
from graphlab.ir.schema import Signature, Slot
from graphlab.ir.terms import Call
from graphlab.ir.values import Value

if TYPE_CHECKING:
    from graphlab.ir.hooks.folding import FoldHooks
    from graphlab.ir.hooks.guards import Guards
    from graphlab.ir.hooks.layout import LayoutHooks
    from graphlab.ir.hooks.rules import RuleSet
    from graphlab.ir.hooks.runtime import Runtime
    from graphlab.ir.hooks.utilities import UtilityHooks
    from graphlab.ops.inference import ShapeInference
    from graphlab.ops.sampling.sampler import OpSampler
    from graphlab.ops.traits import Trait

_WINDOW = {"stride": "stride", "padding": "pad", "dilation": "dilation", "kernel_size": "kernel"}
_WITH_AXES = """softmax.int _softmax.default log_softmax.int _log_softmax.default gather.default
    cumsum.default select.int slice.Tensor"""
_ROLES = {"scaled_dot_product": "attention", "addmm": "linear", "adaptive_avg": "global_pool"}
_ROLES |= {"upsample": "resize", "avg_pool": "pool"}
_ROLES |= {word: word for word in ("batch_norm", "layer_norm", "group_norm", "max_pool", "softmax")}


class TorchSyntax(SyntaxHooks):
    shape_readers = ("aten.sym_size.int", "aten.sym_numel.default")

    def complete(self, graph: Program) -> Program:
        from graphlab.dialects.torch.shapes import state_strides

        if "meta" not in graph.graph:  # printed text has the strides that torch traced
            state_strides(Block(graph))
        return graph

    def title(self, op_type: str) -> str:
        return packet(op_type) or op_type.removeprefix("higher_order.").removesuffix(".default")

    def attribute_label(self, op_type: str, name: str, value: object) -> tuple[str, object] | None:
        schema = schema_of(op_type)
        is_default = schema is not None and value == schema.attrs.get(name)
        if is_default or name in (ARGS, "device", "layout", "pin_memory", "cudnn_enabled"):
            return None
        return window_label(_WINDOW[name], value) if name in _WINDOW else (name, value)

    def module_path(self, block: Block, op: Node) -> tuple[str, ...]:
        stack = block.nodes[op].get("meta", {}).get("source", {}).get("nn_module_stack", "")
        path = [*stack.rpartition(";")[2].split(","), ""][1]
        parts: list[str] = []
        for part in () if path.startswith("_empty") else filter(None, path.split(".")):
            parts.append(f"{parts.pop()}.{part}" if part.isdigit() and parts else part)
        return tuple(parts)

    def role(self, block: Block, op: Node) -> str:
        name = super().role(block, op)
        return next((role for word, role in _ROLES.items() if word in name), name)


class TorchDialect(TorchSniffer, Dialect):
    by_slot = True
    main_slots = (INPUT, OUTPUT)
    has_storage = True
    copy_op = "aten.clone.default"
    syntax = TorchSyntax()
    axis_attrs = MappingProxyType({f"aten.{name}": ("dim",) for name in _WITH_AXES.split()})

    def __init__(self) -> None:
        self._chosen: dict[Hashable, str] = {}  # the overload for each kind of call

    def load(self, source: Any) -> Program:
        if isinstance(source, Path):
            from graphlab.dialects.torch.files.read import read_file

            return read_file(source)
        from graphlab.dialects.torch.fx import read

        if hasattr(source, "graph_signature"):
            return read.read_exported(source)
        if not hasattr(source, "graph"):
            kind = type(source).__name__
            raise GraphlabError(f"a {kind} has no graph: load torch.export.export(module, args)")
        return read.read_module(source)

    def save(self, graph: Graph, path: Path) -> None:
        from graphlab.dialects.torch.files.write import write_file

        write_file(graph, path)

    @cached_property
    def ops(self) -> Mapping[str, Trait]:
        from graphlab.dialects.torch.ops import table

        return table()

    def overloads(self, op_type: str) -> Sequence[str]:
        return overloads(op_type)

    def canonical(self, op_type: str) -> str:
        found = overloads(op_type)
        usual = (name for name in found if name.endswith((".default", ".Tensor")))
        return next(usual, found[0])

    def signature(self, block: Block, op_type: str) -> Signature | None:
        ends = (Slot(INPUT, True, True),), (Slot(OUTPUT, variadic=True),)
        return schema_of(op_type) or Signature(op_type, *ends, by_slot=True)

    def op_types(self, block: Block) -> Iterable[str]:
        return {*rows(), *map(packet, rows())} - {""}

    def why_unavailable(self, block: Block, op_type: str) -> str | None:
        if "." in op_type and (schema_of(op_type) or not op_type.startswith("aten.")):
            return None
        return f"torch has no op {op_type!r}{did_you_mean(op_type, self.op_types(block))}"

    def _fitting(self, call: Call, is_pattern: bool) -> list[Schema]:
        """The overloads that a call may be, the usual one first. Raises GraphlabError for none."""
        schemas = list(filter(None, map(schema_of, overloads(call.type))))
        if len(schemas) < 2:
            return schemas
        found = [(n, s) for s in schemas if (n := s.misfits(call, is_pattern)) is not None]
        if not found:
            forms = (f"{s.type}({', '.join(s.by_name)})" for s in schemas if "out" not in s.by_name)
            raise GraphlabError(f"{call!r:.100} fits none of {', '.join(forms)}")
        return [s for _, s in sorted(found, key=lambda item: (item[0], len(item[1].arguments)))]

    def lower(self, block: Block, call: Call) -> Call:
        key: list[Hashable] = [call.type]
        for item in call.args:
            if type(item) is Value:  # as `_kind` does, and in half the time
                key.append("number" in item.block.nodes[item.node].get("meta", ()))
            else:
                key.append(_kind(item))
        if call.keywords or call.ports:
            key += *call.keywords, *map(_kind, call.keywords.values()), *(call.ports or ())
        if (chosen := self._chosen.get(kind := tuple(key))) is None:
            try:
                found = self._fitting(call, is_pattern=False)
            except GraphlabError as error:  # such as a number where this match has no tensor
                raise Decline(str(error), "opset") from error
            chosen = self._chosen[kind] = found[0].type if found else self.canonical(call.type)
        return Call(
            chosen, call.args, call.keywords, call.ports, call.results, call.data, call.repeats
        )

    def pattern_forms(self, block: Block, call: Call) -> Sequence[Call]:
        forms = [schema.with_defaults(call) for schema in self._fitting(call, is_pattern=True)]
        is_higher = "higher_order" in self.canonical(call.type)
        keywords = call.keywords if is_higher else {ARGS: None} | call.keywords
        return forms or [Call(call.type, call.args, keywords, call.ports, call.results)]

    def number(self, value: object) -> NodeData | None:
        return number_data(value)

    def constant_kind(self, data: NodeData) -> Hashable:
        meta = data.get("meta", {})
        if "weight" in meta:  # the user may give it other elements
            return meta["weight"]["target"]
        return "number" in meta, meta.get("trained"), getattr(data["value"], "strides", None)

    def attribute(self, block: Block, node: Node, name: str) -> Any:
        """An attribute. Where it holds a computed size, that is a `Value`."""
        data = block.nodes[node]
        schema = schema_of(data["op"])
        if schema is None or name not in schema.attrs:
            return super().attribute(block, node, name)
        value, port = data["attrs"].get(name, schema.attrs[name]), (name, 0)
        if type(value) is list:
            found = map(block.inputs(node).get, ((name, index) for index in range(len(value))))
            return [item if var is None else Value(block, var) for item, var in zip(value, found)]
        for keys in block.pred[node].values():
            if port in keys:
                message = f"{name} of {block.describe(node)} is computed at run time"
                raise Decline(message, "attribute", node)
        return value

    def commutative_ports(self, op_type: str) -> tuple[Port, Port] | None:
        trait = self.ops.get(op_type)
        is_pair = trait and trait.commutative and not op_type.endswith(".Scalar")
        return (("self", 0), ("other", 0)) if is_pair else None

    def commutes(self, block: Block, node: Node) -> bool:
        alpha = block.nodes[node]["attrs"].get("alpha", 1)
        return alpha == 1 and ("alpha", 0) not in block.inputs(node)

    def is_pure(self, block: Block, node: Node) -> bool:
        data = block.nodes[node]
        if is_plain(data["op"]):
            return True
        return not effects.has_effect(data) and not effects.written_ports(data, block.pred[node])

    def is_deterministic(self, block: Block, node: Node) -> bool:
        return effects.is_repeatable(block.nodes[node])

    def overwrites(self, block: Block, node: Node) -> Mapping[Port, Port]:
        data = block.nodes[node]
        if is_plain(data["op"]) or schema_of(data["op"]) is None:
            return {}
        written = effects.written_ports(data, block.pred[node])
        return {made: read for made, read in self.views(block, node).items() if read in written}

    def views(self, block: Block, node: Node) -> Mapping[Port, Port]:
        data, reads = block.nodes[node], block.pred[node]
        made = (port for port in block.outputs(node) if not is_outer(port))
        return {p: found[0] for p in made if (found := effects.shared_ports(data, reads, p))}

    @cached_property
    def runtime(self) -> Runtime:
        from graphlab.dialects.torch.runtime import TorchRuntime

        return TorchRuntime()

    @cached_property
    def folding(self) -> FoldHooks:
        from graphlab.dialects.torch.runtime import TorchFolding

        return TorchFolding()

    @cached_property
    def layout(self) -> LayoutHooks:
        from graphlab.dialects.torch.layout import TorchLayout

        return TorchLayout()

    @cached_property
    def utilities(self) -> UtilityHooks:
        from graphlab.dialects.torch.utilities import TorchUtilities

        return TorchUtilities()

    @cached_property
    def guards(self) -> type[Guards]:
        from graphlab.dialects.torch.guards import TorchGuards

        return TorchGuards

    @cached_property
    def rules(self) -> RuleSet:
        from graphlab.dialects.torch.rules import RULE_SET

        return RULE_SET

    @cached_property
    def sampler(self) -> OpSampler:
        from graphlab.dialects.torch.sampling import TorchSampler

        return TorchSampler()

    @cached_property
    def shapes(self) -> ShapeInference:
        from graphlab.dialects.torch.shapes import TorchShapes

        return TorchShapes()


def _kind(argument: object) -> Hashable:
    """All that the choice of an overload looks at."""
    if type(argument) is Value:
        return holds_number(argument.block.nodes[argument.node])
    if isinstance(argument, list | tuple):
        return frozenset(map(_kind, argument))
    return argument.type if type(argument) is Call else id(type(argument))


DIALECT = TorchDialect()

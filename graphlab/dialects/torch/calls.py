"""Between torch's calls and ops. Objects and files both come through here.

In a call, a value is a `Ref` and a child graph is a `Child`. What else is not plain data is a dict
of one entry, such as {"dtype": "float32"}. A schema's attributes need no such tag.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from graphlab.dialects.torch import effects
from graphlab.dialects.torch.schemas import INPUT, NUMBERS, OUTPUT, Schema, holds_number, schema_of
from graphlab.dialects.torch.storage import Storages, is_tensor
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Attrs, Graph, Node, NodeData, Port
from graphlab.ir.block import Block
from graphlab.ir.builder import Builder
from graphlab.ir.graph import OUTER, Program, index_of, is_outer, slot_of
from graphlab.ir.weights import frozen

TAGS = {"ScalarType": "dtype", "MemoryFormat": "memory_format", "Layout": "layout"}
TAGS |= {"Device": "device"}
ASSERTION = "aten._assert_tensor_metadata.default"
ARGS = "args"  # the attribute of a call with no schema whose arguments are not just its operands
_NUMBER_TYPES = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}


class Live(str):
    """Keeps an object of torch in `meta`. In text or a pickle it is an empty string."""

    held: Any

    def __new__(cls, held: object) -> Self:
        made = str.__new__(cls)
        made.held = held
        return made

    def __bool__(self) -> bool:
        return True

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return str, ()


def live(meta: Mapping[str, object], key: str) -> Any:
    """What a `Live` in `meta` holds, or None."""
    return getattr(meta.get(key), "held", None)


@dataclass(slots=True)
class Ref:
    """A value in a call."""

    var: Node


@dataclass(slots=True)
class Child:
    """A graph in a call."""

    name: str
    graph: Graph


def number_data(value: object) -> NodeData | None:
    """The constant for a Python number, which promotes otherwise than a tensor does."""
    if (dtype := _NUMBER_TYPES.get(type(value))) is None:
        return None
    if isinstance(value, int) and not -(1 << 63) <= value < 1 << 63:
        dtype = "uint64" if 0 < value < 1 << 64 else "float64"
    array = frozen(np.asarray(value, dtype))
    return {"dtype": dtype, "shape": (), "value": array, "meta": {"number": True}}


def mapped(tree: Any, convert: Callable[[Any], object]) -> Any:
    """Nested arguments with each leaf converted. `convert` may turn a dict into a leaf."""
    if type(tree) in (list, tuple):
        return type(tree)([mapped(item, convert) for item in tree])
    if type(tree) is dict and len(tree) == 1 and not tree.keys().isdisjoint(("dict", "slice")):
        return convert({tag: mapped(items, convert) for tag, items in tree.items()})
    return convert(tree)


@lru_cache(maxsize=1024)
def _port(slot: str, index: int) -> Port:
    """One object for equal ports, which spares the matcher a cache miss at each edge."""
    return slot, index


@cache
def is_plain(op_type: str) -> bool:
    """Whether an overload only computes new tensors, with any arguments."""
    schema = schema_of(op_type)
    if schema is None or "random" in schema.tags:
        return False
    return not effects.has_effect({"op": op_type, "attrs": {}}) and not effects.memory_of(op_type)


class Assembler:
    """Builds one block from calls in torch's order."""

    def __init__(self, parent: Assembler | None = None) -> None:
        self.build: Builder = Builder("torch", parent.build if parent else None)
        self.parent, self.nodes = parent, self.build.nodes
        self.ops: list[Node] = []
        self.tied: dict[object, list[Node]] = {}  # the weights in one piece of memory
        self.may_write = self.may_share = self._asserts = False
        self._switch: Node | None = None
        self._switched = 0  # the number of ops up to the last switch
        self._mode = ""

    def call(
        self,
        op_type: str,
        args: Sequence[object],
        kwargs: Mapping[str, object],
        results: Sequence[Node],
        name: str,
        meta: dict[str, Any],
    ) -> None:
        """Add an op. Raises GraphlabError if the arguments do not fit its schema."""
        inputs: list[tuple[Port, Node]] = []
        blocks: dict[str, Graph] = {}
        if schema := schema_of(op_type):
            attrs = self._bind(schema, args, kwargs, inputs, name)
        else:
            attrs = self._template(args, kwargs, inputs, blocks, name)
            self._classify(op_type, meta, [var for _, var in inputs], results, blocks)
        is_about_type = op_type == ASSERTION and attrs.get("size") is attrs.get("stride") is None
        if is_about_type and len(inputs) == 1:
            # As an op it would be one more reader of the value, and stand in the way of matches.
            self._asserts = True
            asserted = self.nodes[inputs[0][1]].setdefault("meta", {})
            return asserted.setdefault("asserts", []).append(attrs)
        outputs = [(_port(OUTPUT, index), var) for index, var in enumerate(results)]
        op = self.build.op(op_type, attrs, inputs, outputs, name=name)
        data = self.nodes[op]
        if meta:
            data["meta"] = meta
        if blocks:
            data["blocks"] = blocks
        if not is_plain(op_type):
            self.may_share = True
            self.may_write |= bool(effects.written_ports(data, self.build.pred[op]))
            if effects.has_effect(data):
                self.build.effect(op)
        if self._switch is not None or meta.get("switch"):
            self._keep_in_region(op, meta)
        return self.ops.append(op)

    def _keep_in_region(self, op: Node, meta: dict[str, Any]) -> None:
        """A call such as `_set_grad_enabled` governs later ops, and has no edge to them."""
        earlier = [] if self._switch is None else [self._switch]
        if meta.get("switch"):
            earlier += self.ops[self._switched :]
            self._switch, self._switched = op, len(self.ops) + 1
            self._mode = "autocast" if "autocast" in self._mode + self.nodes[op]["op"] else "other"
        self.nodes[op]["meta"] = meta | {"mode": self._mode}
        for first in earlier:
            self.build.after(first, op)

    def _operand(self, item: object, hint: str) -> Node:
        if type(item) is Ref:
            return item.var
        if (data := number_data(item)) is None:
            raise GraphlabError(f"{hint} is given {item!r:.60}, which is no tensor or number")
        return self.build.var(hint, **data)  # type: ignore[misc]

    def _bind(
        self,
        schema: Schema,
        args: Sequence[object],
        kwargs: Mapping[str, object],
        inputs: list[tuple[Port, Node]],
        hint: str,
    ) -> Attrs:
        attrs: Attrs = {}
        by_name = schema.by_name
        if len(args) > len(schema.positional) or (kwargs and kwargs.keys() - by_name.keys()):
            raise GraphlabError(f"{hint} has arguments that {schema.type} does not take")
        given: Any
        for name, given in (*zip(schema.positional, args), *kwargs.items()):
            is_list = type(given) is list or type(given) is tuple
            if type(given) is Ref:
                inputs.append((_port(name, 0), given.var))
            elif by_name[name].is_operand:
                for index, item in enumerate(given if is_list else [given]):
                    if item is not None:
                        inputs.append(((name, index), self._operand(item, f"{hint}.{name}{index}")))
            elif is_list:
                inputs += [((name, n), x.var) for n, x in enumerate(given) if type(x) is Ref]
                attrs[name] = [None if type(item) is Ref else item for item in given]
            elif type(given) is dict and by_name[name].type.rstrip("?") in TAGS:
                (attrs[name],) = given.values()
            else:
                attrs[name] = given
        return attrs

    def _template(
        self,
        args: Sequence[object],
        kwargs: Mapping[str, object],
        inputs: list[tuple[Port, Node]],
        blocks: dict[str, Graph],
        hint: str,
    ) -> Attrs:
        def leaf(item: object) -> object:
            if type(item) is Child:
                blocks[item.name] = item.graph
                return {"block": item.name}
            if type(item) is not Ref:
                return item
            inputs.append(((INPUT, len(inputs)), item.var))
            return {INPUT: len(inputs) - 1}

        if all(type(item) is Ref or type(item) in NUMBERS for item in args):
            args = [Ref(self._operand(item, f"{hint}.{n}")) for n, item in enumerate(args)]
        attrs = {ARGS: mapped(list(args), leaf)}
        attrs |= {f"{ARGS}.{k}" if k == ARGS else k: mapped(v, leaf) for k, v in kwargs.items()}
        if len(inputs) == len(args) and all(type(item) is Ref for item in args):
            del attrs[ARGS]
        return attrs

    def _classify(
        self,
        op_type: str,
        meta: dict[str, Any],
        reads: list[Node],
        results: Sequence[Node],
        blocks: Mapping[str, Graph],
    ) -> None:
        """Say what a call with no schema may do, unless its reader knows better."""
        has_tensors = any(is_tensor(self.nodes[var]) for var in (*reads, *results))
        if op_type in effects.CONTROL_FLOW:
            for key in ("writes", "shares", "effect"):
                meta[key] = any(child.graph["meta"].get(key) for child in blocks.values())
        elif has_tensors or op_type not in effects.SIZE_OPS:
            meta.setdefault("shares", True)
            if not any(is_tensor(self.nodes[var]) for var in reads) or "autocast" in op_type:
                meta.setdefault("switch", True)

    def note_trained(self) -> bool:
        """Mark what follows from trained weights alone, so that it is still trained once folded."""
        nodes, pred = self.nodes, self.build.pred
        weights = ((var, data) for var, data in nodes.items() if "value" in data)
        trained = {var: bool(data.get("meta", {}).get("requires_grad")) for var, data in weights}
        for op in self.ops if any(trained.values()) else ():
            if pred[op].keys() <= trained.keys():
                is_trained = any(trained[var] for var in pred[op])
                for var in self.build.succ[op]:
                    if "op" not in nodes[var]:
                        trained[var] = is_trained and "detach" not in nodes[op]["op"]
                        nodes[var].setdefault("meta", {})["trained"] = trained[var]
        return any(trained.values())

    def finish(
        self,
        inputs: Sequence[Node],
        results: object,
        meta: dict[str, Any],
        updates: Sequence[Node] = (),
    ) -> Program:
        """The block. `updates` are what a lowered program gives as the new values of its state."""
        outputs: list[Node] = []
        state: list[Node] = []

        def leaf(item: object) -> object:
            if type(item) is not Ref:
                return item
            outputs.append(item.var)
            return {"output": len(outputs) - 1}

        meta["results"], meta["output_count"] = mapped(results, leaf), len(outputs)
        meta["input_names"] = [self.nodes[var]["name"] for var in inputs]
        if self._asserts:
            meta["asserts"] = True
        nodes, ends = self.nodes, [*updates, *outputs]
        is_child = self.parent is not None
        if self.may_write or (is_child and self.may_share):
            # A block may be given one tensor twice, or two views of it.
            tied = [[v for v in inputs if is_tensor(nodes[v])]] if is_child else self.tied.values()
            storages = Storages(self.build, self.ops, filter(None, tied))
            if is_child:
                given = {storages.sets[var] for var in inputs}
                meta["shares"] = any(storages.sets[var] in given for var in outputs)
                meta["writes"] = any(map(storages.is_written, inputs))
            ends, state = storages.add_versions(ends)
        if is_child:
            meta["shares"] = meta.get("shares") or not set(inputs).isdisjoint(outputs)
            meta["effect"] = self.build.last_effect is not None
        state = ends[: len(updates)] + state
        meta["output_names"] = [nodes[var]["name"] for var in ends[len(updates) :]]
        more = {"state": tuple(state)} if state else {}
        return self.build.finish(inputs, ends[len(updates) :], meta=meta, **more)


class TorchCall(NamedTuple):
    """An op as torch calls it. Its arguments are those of a schema by name, or else as given."""

    op: Node | None  # None for an assertion
    type: str
    args: list[Any]
    kwargs: dict[str, Any]
    results: list[Node]
    gives_tuple: bool


class Disassembler:
    """The calls of one block. A later version of a value is, to torch, the value itself."""

    def __init__(self, block: Block) -> None:
        self.block, self.nodes = block, block.nodes
        self._first: dict[Node, Node] = {}

    def argument(self, var: Node) -> object:
        """A value as an argument: a `Ref`, or a plain number."""
        data = self.nodes[var]
        if "value" in data and holds_number(data):
            return data["value"].item()
        return Ref(self._first.get(var, var))

    def __iter__(self) -> Iterator[TorchCall]:
        block, nodes = self.block, self.nodes
        for var, data in nodes.items():
            if "meta" in data and not block.pred[var] and "asserts" in data["meta"]:
                yield from self._assertions(var)
        for op in block.ops():
            yield (call := self.call(op))
            for var in call.results:
                if "asserts" in nodes[var].get("meta", ()):
                    yield from self._assertions(var)

    def call(self, op: Node) -> TorchCall:
        """One op. Only those that were asked for before it are known to write its operands."""
        data, reads, made = self.nodes[op], self.block.inputs(op), self.block.outputs(op)
        results = []
        for port in sorted(made):
            if is_outer(port):
                self._first[made[port]] = self._first.get(reads[port], reads[port])
            else:
                results.append(made[port])
        if schema := schema_of(data["op"]):
            args, kwargs = self._bound(schema, data["attrs"], reads)
            gives_tuple = schema.gives_tuple
        else:
            args, kwargs = self._filled(data, reads)
            gives_tuple = len(results) > 1 or data.get("meta", {}).get("tuple", False)
        return TorchCall(op, data["op"], args, kwargs, results, gives_tuple)

    def _assertions(self, var: Node) -> Iterator[TorchCall]:
        schema = schema_of(ASSERTION)
        assert schema is not None
        for attrs in self.nodes[var]["meta"]["asserts"]:
            args, kwargs = self._bound(schema, attrs, {("a", 0): var})
            yield TorchCall(None, ASSERTION, args, kwargs, [], False)

    def _bound(
        self, schema: Schema, attrs: Attrs, reads: Mapping[Port, Node]
    ) -> tuple[list[Any], dict[str, Any]]:
        if attrs and (unknown := attrs.keys() - schema.by_name.keys()):
            raise GraphlabError(f"{schema.type} has no argument {min(unknown)!r}")
        args: list[Any] = []
        kwargs: dict[str, Any] = {}
        skipped: list[Any] = []
        value: Any
        for name, kind, is_keyword, _, _, has_default, default, is_operand in schema.arguments:
            is_stated = True
            if is_operand and "[]" in kind:
                count = max((index_of(p) + 1 for p in reads if slot_of(p) == name), default=0)
                found = [reads.get((name, index)) for index in range(count)]
                value = [None if var is None else self.argument(var) for var in found]
            elif type(value := attrs.get(name, default)) in (list, tuple):
                is_stated = name in attrs
                value = [
                    self.argument(reads[name, index]) if (name, index) in reads else item
                    for index, item in enumerate(value)
                ]
            elif (name, 0) in reads:
                value = self.argument(reads[name, 0])
            else:
                is_stated = name in attrs or not has_default
                if type(value) is str and kind.rstrip("?") in TAGS:
                    value = {TAGS[kind.rstrip("?")]: value}
                elif type(value) is int and "[]" in kind:
                    value = [value]
            if is_keyword:
                if is_stated:
                    kwargs[name] = value
            elif is_stated:
                args += *skipped, value
                skipped = []
            else:
                skipped.append(value)
        return args, kwargs

    def _filled(self, data: NodeData, reads: Mapping[Port, Node]) -> tuple[list[Any], Attrs]:
        def leaf(item: object) -> object:
            if type(item) is dict and INPUT in item:
                return self.argument(reads[INPUT, item[INPUT]])
            if type(item) is dict and "block" in item:
                return Child(item["block"], data["blocks"][item["block"]])
            return item

        attrs = data["attrs"]
        own = [{INPUT: index_of(port)} for port in sorted(reads) if slot_of(port) == INPUT]
        kwargs = {
            k.removeprefix(f"{ARGS}."): mapped(v, leaf) for k, v in attrs.items() if k != ARGS
        }
        named = {slot: var for port, var in reads.items() if (slot := slot_of(port))}
        kwargs |= {k: self.argument(var) for k, var in named.items() if k not in (INPUT, OUTER)}
        return mapped(list(attrs.get(ARGS, own)), leaf), kwargs

"""A program's placeholders and results in torch's order, for both writers."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from keyword import iskeyword
from typing import Any, NamedTuple

from graphlab.dialects.torch.calls import Disassembler, mapped
from graphlab.dialects.torch.schemas import holds_number, packet
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.graph import slot_of
from graphlab.ir.names import FreshNames

KINDS = ("token", "parameter", "buffer", "constant")  # in the order of torch's signature


class Placeholder(NamedTuple):
    """An input or a weight."""

    var: Node
    kind: str = "input"
    target: str = ""  # a weight's name in the module
    persistent: bool = True
    hint: str = ""  # the name of a new weight's node


class Names(FreshNames):
    """Gives each node of a block a name that is safe in Python code."""

    def fresh(self, hint: str) -> str:
        if not (hint.isascii() and hint.isidentifier()) or iskeyword(hint):
            hint = re.sub(r"\W|^(?=\d|$)", "_", hint, flags=re.ASCII) + "_" * iskeyword(hint)
        return super().fresh(hint)


class Interface:
    """The ends of one block. After surgery on them, inputs and results are flat tuples."""

    def __init__(self, block: Block) -> None:
        self.block, self.meta = block, block.info.get("meta", {})
        self.inputs: Sequence[Node] = block.info.get("inputs", ())
        self.outputs: Sequence[Node] = block.info.get("outputs", ())
        names = [block.nodes[var]["name"] for var in self.inputs]
        self.same_inputs = names == self.meta.get("input_names")
        self.same_outputs = len(self.outputs) == self.meta.get("output_count")

    def weights(self) -> list[Placeholder]:
        """The constants and the state. A new constant is trained if the program is."""
        nodes, found = self.block.nodes, []
        held = {
            var: data.get("meta", {})
            for var, data in nodes.items()
            if ("value" in data or "initial" in data) and not holds_number(data)
        }
        targets = Names(m["weight"]["target"].split(".")[0] for m in held.values() if "weight" in m)
        for var, meta in held.items():
            if "weight" in meta:
                found.append(Placeholder(var, **meta["weight"]))
            elif var not in self.inputs:
                is_float = "float" in (nodes[var].get("dtype") or "")
                kind = "parameter" if is_float and (meta or self.meta).get("trained") else "buffer"
                target = targets.fresh(self._role(var))
                found.append(Placeholder(var, kind, target, hint=target))
        return sorted(found, key=lambda each: KINDS.index(each.kind))

    def _role(self, var: Node) -> str:
        """A new weight's name, after its use: its own is that of an op which has gone."""
        for op, ports in self.block.succ[var].items():
            return f"w_{packet(self.block.nodes[op]['op'])}_{slot_of(next(iter(ports)))}"
        return "w"

    def updates(self) -> list[tuple[str, str, Node]]:
        """The new values of a lowered program's state: the kind, its target, and the value."""
        listed = zip(self.meta.get("updates", ()), self.block.info.get("state", ()))
        return [(kind, target, var) for (kind, target), var in listed]

    def results(self, calls: Disassembler) -> Any:
        """The results, nested as they came. Ask once all calls are made."""
        if not self.same_outputs:
            return tuple(map(calls.argument, self.outputs))

        def leaf(item: object) -> object:
            is_value = type(item) is dict and "output" in item
            return calls.argument(self.outputs[item["output"]]) if is_value else item  # type: ignore[index]

        return mapped(self.meta["results"], leaf)

    def user_inputs(self, fixed: Callable[[str, object], Any]) -> list[Any]:
        """The inputs, among the plain values that export has fixed, as `fixed` gives them."""
        found: list[Any] = [Placeholder(var) for var in self.inputs]
        for position, name, value in self.meta.get("fixed", ()) if self.same_inputs else ():
            found.insert(position, fixed(name, value))
        return found

    def specs(self) -> tuple[str, str, list[str] | None]:
        """How inputs and results nest, as torch's JSON, and the names of the arguments."""

        def node(kind: str | None, children: list[object], context: str | None = "null") -> object:
            return {"type": kind, "context": context, "children_spec": children}

        leaf, meta = node(None, [], None), self.meta
        flat = node("builtins.tuple", [leaf] * len(self.inputs))
        ins = json.dumps([1, node("builtins.tuple", [flat, node("builtins.dict", [], "[]")])])
        count = len(self.outputs)
        outs = json.dumps([1, leaf if count == 1 else node("builtins.tuple", [leaf] * count)])
        if "in_spec" not in meta:
            return ins, outs, None
        outs = meta["out_spec"] if self.same_outputs else outs
        return (meta["in_spec"], outs, meta["arg_names"]) if self.same_inputs else (ins, outs, None)

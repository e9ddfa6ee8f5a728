"""Builds one block from the statements that the parser reads."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from graphlab.errors import GraphlabError, did_you_mean
from graphlab.ir.adjacency import Attrs, Node, NodeData, Port
from graphlab.ir.block import Block
from graphlab.ir.builder import Builder
from graphlab.ir.edit.literals import constant_data, operand_dtype, with_operand_attrs
from graphlab.ir.graph import Graph, Program, Type
from graphlab.ir.names import FreshNames
from graphlab.ir.schema import Signature
from graphlab.ir.terms import Call, Result, Term
from graphlab.ir.values import Value
from graphlab.text.lexer import Label
from graphlab.text.literals import array_from


class Reads:
    """What the blocks of one op read outside, by port."""

    def __init__(self, listed: list[Node | None]) -> None:
        self.values = {index: var for index, var in enumerate(listed) if var is not None}
        self.ports = {var: index for index, var in reversed(self.values.items())}
        self.length = len(listed)
        self.overwritten: dict[Label, None] = {}  # the outside names that the blocks assign to

    def port_of(self, var: Node) -> int:
        if var not in self.ports:
            self.ports[var], self.values[self.length] = self.length, var
            self.length += 1
        return self.ports[var]


class _OpenBlock(Block):
    """A block whose op does not exist yet, so stand-ins lead outside through the scope."""

    scope: Scope

    def source(self, var: Node) -> tuple[Block, Node]:
        index, scope = self.nodes[var].get("outer"), self.scope
        if index is None or scope.parent is None:
            return self, var
        return scope.parent.block.source(scope.reads.values[index])

    def _open(self, graph: Graph, owner: Node | None) -> Any:
        return Block(graph, self, owner)


class Scope:
    """A block under construction, and the names that its lines can use.

    Text that is `typed` by hand gets what it leaves out: defaults, spare results and types.
    """

    def __init__(
        self, dialect: str, typed: bool, within: Scope | None = None, reads: Reads | None = None
    ) -> None:
        self.typed = typed
        self.parent = within if reads else None  # a function sees nothing outside
        self.reads = reads or Reads([])
        self.build: Builder = Builder(dialect, within.build if within else None)
        self.block: _OpenBlock = _OpenBlock(self.build.graph, within.block if within else None)
        self.block.scope = self
        self.labels: dict[Label, Node] = {}
        self.inputs: list[Node] = []
        self.outputs: list[Node] | None = None
        self.state: list[Node] = []
        self.named_results: list[Node] = []
        self.unnamed: list[Node] = []

    def knows(self, label: Label) -> bool:
        return label in self.labels or (self.parent is not None and self.parent.knows(label))

    def find(self, label: Label) -> Node:
        """The value of a name. One from an enclosing block gets a stand-in here."""
        var = self.labels.get(label)
        if var is not None:
            return var
        if self.parent is None or not self.parent.knows(label):
            scope: Scope | None = self
            known: list[str] = []
            while scope:
                known += [name for name, _ in scope.labels][-1000:]
                scope = scope.parent
            hint = did_you_mean(label[0][:200], known)
            raise GraphlabError(f"{_shown(label)} is not defined above{hint}")
        return self.define(label, None, outer=self.reads.port_of(self.parent.find(label)))

    def define(self, label: Label, stated: Type | None, **more: object) -> Node:
        """Add a named value."""
        if not label[0]:
            raise GraphlabError("a value needs a name")
        if label in self.labels:
            raise GraphlabError(f"{_shown(label)} is already defined: give this one another name")
        dtype, shape = stated or (None, None)
        var = self.labels[label] = self.build.var(label[0], dtype, shape, **more)
        return var

    def result(self, label: Label, stated: Type | None) -> Node:
        """Add a value that an op writes. Some formats let it take the place of an earlier one."""
        more = {}
        if self.typed and self.block.dialect.by_slot and self.knows(label):
            earlier = self.build.nodes[self.find(label)]
            earlier["storage"] = label[0]
            more = {"storage": label[0], "version": earlier.setdefault("version", 0) + 1}
            del self.labels[label]
            if "outer" in earlier:
                self.reads.overwritten[label] = None
        self.named_results.append(self.define(label, stated, **more))
        return self.named_results[-1]

    def arrange(self, call: Call, hint: str) -> tuple[Signature, dict[Port, Node], Attrs]:
        """The inputs and attributes of a call. Literals and inner calls become nodes."""
        block = self.block
        if self.typed:
            call = block.dialect.lower(block, call)
        signature = block.signature(call.type)
        if call.args and signature.by_slot and not block.dialect.signature(block, call.type):
            advice = did_you_mean(call.type[:200], block.dialect.op_types(block))
            advice = advice or ", so its inputs need slot names"
            raise GraphlabError(f"{call.type!r} is not in the op table{advice}")
        if not self.typed and signature.closed and call.keywords and signature.by_slot:
            signature = replace(signature, closed=False)
        arguments, attrs = signature.place(call)
        if self.typed:
            arguments = with_operand_attrs(block, signature, arguments, attrs)
        inputs = {p: self._value(x, hint) for p, x in arguments.items() if isinstance(x, Term)}
        for port, literal in arguments.items() if len(inputs) < len(arguments) else ():
            if port not in inputs:
                slot = signature.input_slot(port)
                data = self._constant(signature, port, literal, inputs)
                var = inputs[port] = self.spare(f"{hint}_{slot.name.lower() if slot else 'const'}")
                self.build.nodes[var].update(data)
        return signature, inputs, attrs

    def _constant(
        self, signature: Signature, port: Port, literal: object, fellows: dict[Port, Node]
    ) -> NodeData:
        if hasattr(literal, "dtype"):
            return constant_data(literal)
        if number := self.block.dialect.number(literal):
            return number
        try:
            with np.errstate(all="raise", under="ignore"):
                dtype = operand_dtype(self.block, signature, port, literal, fellows)
                return constant_data(array_from(literal, dtype))
        except (ValueError, TypeError, ArithmeticError) as error:
            raise GraphlabError(f"{str(literal)[:40]} cannot be an input here: {error}") from error

    def _value(self, term: Term, hint: str) -> Node:
        if type(term) is Value:
            return term.node
        call, key = (term.call, term.key) if isinstance(term, Result) else (term, 0)
        assert isinstance(call, Call)
        signature, inputs, attrs = self.arrange(call, hint)
        outputs: dict[Port, Node] = {}
        self.add_spare_results(signature, outputs, hint, signature.output_port(key))
        op = self.build.op(signature.type, attrs, inputs.items(), outputs.items())
        self.build.nodes[op].update(call.data or {})
        return outputs[signature.output_port(key)]

    def add_spare_results(
        self, signature: Signature, outputs: dict[Port, Node], hint: str, *wanted: Port
    ) -> None:
        """Give a value to each result that the op must write and the text does not name."""
        title = self.block.dialect.syntax.title(signature.type)
        short = title.rpartition(".")[2].rpartition(":")[2].lower()
        for port in (*wanted, *(signature.required_outputs if signature.outputs else ())):
            if port not in outputs:
                word = port[0].lower() if type(port) is tuple and outputs else short
                outputs[port] = self.spare(f"{hint}_{word}")

    def spare(self, name: str) -> Node:
        """Add a value that the text does not name."""
        self.unnamed.append(self.build.var(name))
        return self.unnamed[-1]

    def finish(self) -> Program:
        """The graph. With no `output` line, the results that nothing reads are its outputs."""
        nodes, succ = self.build.nodes, self.build.succ
        names = FreshNames(name for name, _ in (self.labels if self.unnamed else ()))
        for var in self.unnamed:
            nodes[var]["name"] = names.fresh(nodes[var]["name"])
        outputs = self.outputs
        if outputs is None:
            current = set(self.labels.values())
            outputs = [var for var in self.named_results if not succ[var] and var in current]
        state = {"state": tuple(self.state)} if self.state else {}
        return self.build.finish(self.inputs, outputs, **state)


def _shown(label: Label) -> str:
    return repr(label[0][:80] + (f"'{label[1]}" if label[1] else ""))

"""Reads the parts of a line: the names of its results, its call, and the `@1` at its end."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Attrs, EdgeData, Node, NodeData, Port
from graphlab.ir.graph import AFTER, Type
from graphlab.ir.terms import Call
from graphlab.ir.values import Value
from graphlab.text.lexer import LITERALS, Label, Tokens
from graphlab.text.literals import DTYPES, ValueReader
from graphlab.text.printer import OP_KEYS
from graphlab.text.scope import Scope

Item = TypeVar("Item")
Target = tuple[Label, Type | None]

_FROM_CALL = object()
_OP_PARTS = {"op", "attrs", "results", "input_edges", "output_edges", "after"}
_VALUE_LINE_KEYS = {"kind", "name", "dtype", "shape", "outer"}


class LineReader(ValueReader):
    """Reads a line that was printed, or else `typed` by hand."""

    def __init__(self, tokens: Tokens, typed: bool) -> None:
        super().__init__(tokens)
        self.typed = typed
        self.marked: dict[str, Node] = {}  # the op of each `@1`

    def target(self) -> Target:
        """Read `y` or `y: float32[2]`."""
        label = self.tokens.label()
        return label, self.type(checked=self.typed) if self.tokens.accept(":") else None

    def row(self, opener: str, item: Callable[[], Item]) -> list[Item | None]:
        """Read items in brackets. A `_` is None."""
        tokens, closer = self.tokens, "]" if opener == "[" else ")"
        tokens.expect(opener)
        items: list[Item | None] = []
        for _ in tokens.until(closer):
            is_gap = tokens.peek(1) != "=" and tokens.accept("_")  # a slot may be named `_`
            items.append(None if is_gap else item())
        return items

    def targets(self) -> dict[Port, Target]:
        """Read what stands left of the `=`, if anything does, by position or by port."""
        tokens = self.tokens
        found: dict[Port, Target] = {}
        if tokens.peek(1) == "(" and tokens.at_label():
            return found
        if tokens.peek() == "(":
            self.row("(", lambda: self._slot_targets(found))
        else:
            for position, _ in enumerate(tokens.commas()):
                if not tokens.accept("_"):
                    found[position] = self.target()
        tokens.expect("=")
        return found

    def _slot_targets(self, found: dict[Port, Target]) -> None:
        tokens = self.tokens
        slot = tokens.name("the name of an output slot")
        if (slot, 0) in found:
            raise tokens.error(f"the slot {slot!r} is given twice", tokens.at - 1)
        tokens.expect("=")
        row = self.row("[", self.target) if tokens.peek() == "[" else [self.target()]
        found.update(((slot, index), target) for index, target in enumerate(row) if target)

    def named_value(self, scope: Scope) -> Node:
        """Read the name of a value that is defined above."""
        label = self.tokens.label()
        try:
            return scope.find(label)
        except GraphlabError as error:
            raise self.tokens.error(str(error), self.tokens.at - 1) from error

    def call(self, scope: Scope) -> tuple[Call, dict[Port, Node], Attrs]:
        """Read `Type(arguments)`.

        Printed text needs no op table to tell inputs from attributes, so beside the call come the
        inputs that it gives by slot, and the attributes that it puts in backquotes.
        """
        tokens = self.tokens
        if not tokens.at_label() or tokens.peek(1) != "(":
            if tokens.at_label() and not self.at_array():
                tokens.take()
                raise tokens.unexpected("'(' and the op's inputs")
            raise tokens.unexpected("an op such as Relu(x), or 'const' and an array")
        op_type = tokens.name()
        tokens.take()
        args: list[object] = []
        keywords: Attrs = {}
        slots: dict[Port, Node] = {}
        stated: Attrs = {}
        for _ in tokens.until(")"):
            if tokens.peek(1) != "=":
                if keywords or stated or slots:
                    raise tokens.error("inputs without a name go before those with one")
                args.append(self._argument(scope))
            else:
                at, quoted = tokens.at, tokens.peek()[0] == "`"
                key = tokens.name("the name of an attribute")
                tokens.take()
                argument = self._argument(scope, keyword=True)
                row = argument if type(argument) is list else [argument]
                is_input = any(type(item) is Value for item in row)
                if is_input and not self.typed and scope.block.dialect.by_slot:
                    if (key, 0) in slots or not all(x is None or type(x) is Value for x in row):
                        raise tokens.error(f"the slot {key!r} takes one list of names", at)
                    slots.update(((key, n), x.node) for n, x in enumerate(row) if type(x) is Value)
                elif key in stated:
                    raise tokens.error(f"{key!r} is given twice", at)
                else:
                    stated[key] = argument if quoted and not is_input else _FROM_CALL
                    if stated[key] is _FROM_CALL:
                        keywords[key] = argument
        return Call(op_type, args, keywords), slots, stated

    @staticmethod
    def in_written_order(attrs: Attrs, stated: Attrs) -> Attrs:
        """The attributes of a call, joined with those that it put in backquotes."""
        if all(value is _FROM_CALL for value in stated.values()):
            return attrs
        both = {k: v for k, v in stated.items() if v is not _FROM_CALL or k in attrs}
        return both | attrs

    def _argument(self, scope: Scope, keyword: bool = False) -> object:
        tokens = self.tokens
        token = tokens.peek()
        if token == "[":
            return self.row("[", lambda: self._argument(scope))
        if tokens.accept("_"):
            return None
        if not tokens.at_label() or token in LITERALS or tokens.peek(1) == "[":
            return self.value()
        if tokens.peek(1) == "(":
            if token == "complex" and (tokens.peek(2) in LITERALS or not tokens.at_label(2)):
                return self.value()
            at = tokens.at
            call, slots, stated = self.call(scope)
            if slots or len(stated) > len(call.keywords):
                raise tokens.error("this op needs a line of its own", at)
            return call
        if keyword and token in DTYPES and not scope.knows((token, 0)):
            return tokens.take()
        return Value(scope.block, self.named_value(scope))

    def mark(self) -> str | None:
        """Read the `@1` at the end of a line, if there is one."""
        mark = self.tokens.peek()
        if mark[0] != "@" or len(mark) == 1:
            return None
        self.reference()
        return mark

    def value_details(self, data: NodeData) -> None:
        """Read and apply the mark of a value that no op writes."""
        if mark := self.mark():
            _extend(data, self.kept[mark], _VALUE_LINE_KEYS, mark)

    def op_details(
        self, mark: str, scope: Scope, op: Node, inputs: dict[Port, Node], outputs: dict[Port, Node]
    ) -> None:
        """Apply an op's mark: whatever else is known about the nodes of its line."""
        parts: Any = self.kept[mark]
        build, data = scope.build, scope.build.nodes[op]
        try:
            if not parts.keys() <= _OP_PARTS or parts.get("op", {}).get("blocks", {}) != {}:
                raise KeyError(mark)
            _extend(data, parts.get("op", {}), OP_KEYS - {"blocks"}, mark)
            if "attrs" in parts:
                attrs = list(data["attrs"].items())
                for index, name, value in parts["attrs"]:
                    attrs.insert(index, (str(name), value))
                data["attrs"] = dict(attrs)
            for port, rest in parts.get("results", {}).items():
                _extend(build.nodes[outputs[port]], rest, {*_VALUE_LINE_KEYS, "value"}, mark)
            for port, edge in parts.get("input_edges", {}).items():
                _extend(build.pred[op][inputs[port]][port], edge, set(), mark)
            for port, edge in parts.get("output_edges", {}).items():
                _extend(build.succ[op][outputs[port]][port], edge, set(), mark)
            for number, edge in parts.get("after", {}).items():
                first = self.marked.get(f"@{number}")
                if first not in build.nodes:
                    raise GraphlabError(f"this op runs after @{number}, which marks no op above")
                build.after(first, op)
                _extend(build.pred[op][first][AFTER], edge, set(), mark)
        except (AttributeError, LookupError, TypeError, ValueError, OverflowError) as error:
            raise GraphlabError(f"{mark} does not fit this op") from error
        self.marked[mark] = op


def _extend(data: NodeData | EdgeData, more: Any, taken: set[str], mark: str) -> None:
    fits = isinstance(more, dict) and all(type(key) is str and key not in taken for key in more)
    if not fits or type(more.get("meta", {})) is not dict:
        raise GraphlabError(f"{mark} does not fit this line")
    if not isinstance(more.get("storage", ""), str | int):
        raise GraphlabError(f"the storage in {mark} is not a name")
    data.update(more)

"""Applies the `@1` that ends a line: whatever else is known about the line's nodes."""

from __future__ import annotations

from typing import Any

from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import EdgeData, Node, NodeData, Port
from graphlab.ir.graph import AFTER
from graphlab.text.literals import ValueReader
from graphlab.text.printer import OP_KEYS
from graphlab.text.scope import Scope

_OP_PARTS = {"op", "attrs", "results", "input_edges", "output_edges", "after"}
_VALUE_LINE_KEYS = {"kind", "name", "dtype", "shape", "outer"}


class Details:
    def __init__(self, values: ValueReader) -> None:
        self.values, self.tokens = values, values.tokens
        self.ops: dict[str, Node] = {}

    def take(self) -> tuple[str, object] | None:
        """Read the mark at the end of a line, if there is one."""
        mark = self.tokens.peek()
        return (mark, self.values.reference()) if mark[0] == "@" and len(mark) > 1 else None

    def of_value(self, data: NodeData) -> None:
        """Read the mark of a value that no op writes."""
        if found := self.take():
            _extend(data, found[1], _VALUE_LINE_KEYS, found[0])

    def of_op(
        self,
        found: tuple[str, object] | None,
        scope: Scope,
        op: Node,
        inputs: dict[Port, Node],
        outputs: dict[Port, Node],
    ) -> None:
        """Apply the mark of an op's line."""
        if found is None:
            return
        mark, parts = found
        build = scope.build
        data = build.nodes[op]
        try:
            if not isinstance(parts, dict):
                raise TypeError(mark)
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
                first = self.ops.get(f"@{number}")
                if first not in build.nodes:
                    raise GraphlabError(f"this op runs after @{number}, which marks no op above")
                build.after(first, op)
                _extend(build.pred[op][first][AFTER], edge, set(), mark)
        except (AttributeError, LookupError, TypeError, ValueError, OverflowError) as error:
            raise GraphlabError(f"{mark} does not fit this op") from error
        self.ops[mark] = op


def _extend(data: NodeData | EdgeData, more: Any, taken: set[str], mark: str) -> None:
    fits = isinstance(more, dict) and all(type(key) is str and key not in taken for key in more)
    if not fits or type(more.get("meta", {})) is not dict:
        raise GraphlabError(f"{mark} does not fit this line")
    if not isinstance(more.get("storage", ""), str | int):
        raise GraphlabError(f"the storage in {mark} is not a name")
    data.update(more)

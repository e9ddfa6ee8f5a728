"""Figures of a rule, with the source of its functions, and of a pattern laid over a near miss."""

from __future__ import annotations

import ast
import inspect
import linecache
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache

from graphlab._support.formatting import counted
from graphlab.draw.panels import labels
from graphlab.draw.panels.neighborhood import Neighborhood, is_op, ring
from graphlab.draw.scene import Arrow, ArrowKind, Box, Figure, Panel, Role, key_of
from graphlab.draw.style import ROLES
from graphlab.draw.text import short_name, shorten
from graphlab.ir.adjacency import Node, Port, tables
from graphlab.ir.graph import AFTER, Graph
from graphlab.ir.terms import ANY
from graphlab.rewrite.miss import NearMiss
from graphlab.rewrite.pattern_graph import as_graph
from graphlab.rewrite.rule import Rule

_WIDTH = 84  # characters in a line of source
_MAX_LINES = 14
_COMPUTED = "computed for each match"
_WORDS = {
    "same_value": "not the same value",
    "where": "the condition is false",
    "read_outside": "read outside the match",
    "output": "an output of the program",
    "cycle": "would make a cycle",
}


def rule_figure(rule: Rule) -> Figure:
    """The pattern beside the replacement."""
    panels = [pattern_panel(rule.pattern, "pattern", "removed")]
    if rule.replacement is not None:
        panels.append(pattern_panel(rule.replacement, "replacement", "added"))
    elif rule.replace is not None:
        first, *rest = (code := code_lines(rule.replace)) or [_COMPUTED]
        remark = Box("computed", "remark", first, tuple(rest), "added")
        panels.append(Panel("replacement", [remark], notes=[_COMPUTED] if code else []))
    figure = Figure(rule.name, rule.description, panels)
    if len(rule.sketches) > 1:
        panels[0].notes.append(f"the first of {len(rule.sketches):,} alternatives")
    if rule.where is not None:
        figure.notes.append(f"where {expression_of(rule.where) or 'its condition holds'}")
    return figure


def pattern_panel(graph: Graph, title: str = "", role: Role = "plain") -> Panel:
    """A pattern graph, which has no dialect. Its ops take `role`."""
    nodes, pred, succ = tables(graph)
    panel = Panel(title)

    def origin(var: Node) -> str:
        return key_of(next(iter(pred[var]), var))

    for node, data in nodes.items():
        key = key_of(node)
        if "op" in data:
            lines = _attribute_lines(data.get("attrs", {}))
            panel.boxes.append(Box(key, "op", _type_text(data["op"]), lines, role, (node,)))
            reads = [(var, port) for var, ports in pred[node].items() for port in ports]
            for var, port in reads:
                kind: ArrowKind = "data" if nodes[var].get("value") is None else "operand"
                panel.arrows.append(Arrow(origin(var), key, _port_text(port, len(reads)), kind))
        elif data.get("value") is not None:
            panel.boxes.append(Box(key, "weight", labels.value_text(data["value"]), nodes=(node,)))
        elif not pred[node]:
            lines = ("optional",) * bool(data.get("optional"))
            panel.boxes.append(Box(key, "input", shorten(str(data.get("name", node))), lines))
    results = graph.graph.get("outputs") or [n for n in nodes if pred[n] and not succ[n]]
    for index, var in enumerate(results):
        key, name = f"result{index}", f"result {index + 1}" if len(results) > 1 else "result"
        panel.boxes.append(Box(key, "output", name))
        panel.arrows.append(Arrow(origin(var), key))
    return panel


def _type_text(op_type: str | None) -> str:
    return "any op" if op_type in (None, ANY) else shorten(str(op_type).replace("|", " | "), 48)


def _attribute_lines(attrs: Mapping[str, object]) -> tuple[str, ...]:
    return labels.packed((f"{name} = {labels.value_text(v)}" for name, v in attrs.items()), 3)


def _port_text(port: Port, inputs: int) -> str:
    if type(port) is tuple:
        return f"{port[0]}[{port[1]}]" if port[1] else str(port[0])
    return str(port) if inputs > 1 or port == AFTER else ""


def miss_figure(miss: NearMiss) -> Figure:
    """The pattern, and beside it the model with the pattern laid over it."""
    overlay = _Overlay(miss)
    panels = [overlay.pattern(), overlay.model()]
    roles = {box.role for panel in panels for box in panel.boxes}
    meanings = {
        "matched": "✓ matches",
        "fault": "✗ where they part",
        "ghost": "only in the pattern",
    }
    legend = [(ROLES[role].fill, text) for role, text in meanings.items() if role in roles]
    figure = Figure(f"Why {miss.rule.name} does not apply", miss.message, panels, legend=legend)
    if miss.count > 1:
        figure.notes.append(f"and {counted(miss.count - 1, 'more place')} like it")
    return figure


class _Overlay:
    """Which ops of a pattern found their place in the model, and which did not."""

    def __init__(self, miss: NearMiss) -> None:
        self.miss, self.block, self.variant = miss, miss.block, miss.variant
        self.places = dict(miss.matched)
        self.fault = miss.node if miss.node in miss.block.nodes else miss.matched.get(miss.part)
        if miss.reason == "op_type" and self.fault is not None and is_op(self.block, self.fault):
            if self.fault not in self.places.values():
                self.places.setdefault(miss.part, self.fault)

    def pattern(self) -> Panel:
        panel, miss = pattern_panel(as_graph(self.variant), "pattern"), self.miss
        roles: dict[int, Role] = dict.fromkeys(miss.matched, "matched")
        if miss.part not in miss.matched or self.fault == self.places[miss.part]:
            roles[miss.part] = "fault"
        for at, box in enumerate(panel.boxes):
            if box.kind == "op":
                op = box.nodes[0] - len(self.variant.vars)  # the graph numbers its values first
                panel.boxes[at] = replace(box, role=roles.get(op, "ghost"), title=self._title(op))
        if miss.rule.where and (condition := expression_of(miss.rule.where)):
            panel.notes.append(f"where {condition}")
        return panel

    def _title(self, index: int) -> str:
        op_type = self.variant.ops[index].type
        return labels.type_title(self.block, op_type) if op_type else "any op"

    def model(self) -> Panel:
        block, miss = self.block, self.miss
        roles: dict[Node, Role] = dict.fromkeys(miss.matched.values(), "matched")
        lines: dict[Node, tuple[str, ...]] = {}
        if self.fault is not None:
            roles[self.fault] = "fault"
        for op in (node for node in roles if is_op(block, node)):
            name = block.nodes[op].get("name")
            lines[op] = (*([short_name(name, 30)] if name else ()), *labels.op_lines(block, op))
        near = Neighborhood(block, roles, list(roles), ring(block, roles), lines)
        for index, op in miss.matched.items():
            near.name_operands(op, self._bindings(index, op))
        panel = near.panel("model")
        self._add_ghosts(panel)
        if self.fault is not None:
            if miss.part not in miss.matched:
                text = f"the pattern has {self._title(miss.part)}"
            else:
                text = _WORDS.get(miss.reason, miss.reason.replace("_", " "))
            panel.boxes.append(Box("parting", "remark", text, role="fault"))
            panel.arrows.append(Arrow("parting", key_of(self.fault), "", "operand", "fault"))
        return panel

    def _bindings(self, index: int, op: Node) -> dict[Node, list[str]]:
        """The parameters that one op reads; none if the order of its operands is in doubt."""
        wanted, inputs = self.variant.ops[index], self.block.inputs(op)
        values = {port: self.variant.vars[var] for port, var in wanted.inputs.items()}
        if wanted.commutative and all(port in inputs for port in wanted.commutative):
            first, second = wanted.commutative
            fits = [
                all(
                    self.block.producer(inputs[theirs]) == self.places.get(source)
                    for mine, theirs in zip(wanted.commutative, order)
                    if (source := values[mine].producer) in self.places
                )
                for order in ((first, second), (second, first))
            ]
            if fits[0] == fits[1]:
                return {}
            if fits[1]:
                inputs[first], inputs[second] = inputs[second], inputs[first]
        return {inputs[p]: [v.param.name] for p, v in values.items() if v.param and p in inputs}

    def _add_ghosts(self, panel: Panel) -> None:
        """The ops of the pattern that have no place, joined to those that have."""

        def key(index: int) -> str:
            return key_of(self.places[index]) if index in self.places else f"ghost{index}"

        for index, op in enumerate(self.variant.ops):
            if index not in self.places:
                lines = _attribute_lines(op.attrs)
                panel.boxes.append(Box(key(index), "op", self._title(index), lines, "ghost"))
            for source in dict.fromkeys(self.variant.vars[v].producer for v in op.inputs.values()):
                if source is not None and not (index in self.places and source in self.places):
                    panel.arrows.append(Arrow(key(source), key(index), role="ghost"))


def expression_of(function: Callable[..., object]) -> str:
    """The expression of a lambda, or of a function that only returns one. Otherwise empty."""
    match _body_of(function):
        case source, [ast.Return(value=ast.expr() as value)]:
            return shorten(" ".join((ast.get_source_segment(source, value) or "").split()), 300)
    return ""


def code_lines(function: Callable[..., object]) -> list[str]:
    """A function's body in a few short lines."""
    source, body = _body_of(function)
    code = expression_of(function) or "\n".join(_segment(source, each) for each in body)
    lines = []
    for line in code.splitlines():
        indent = " " * (len(line) - len(line.lstrip()) + 6)
        lines += textwrap.wrap(line, _WIDTH, subsequent_indent=indent[: _WIDTH // 2])
    if len(lines) <= _MAX_LINES:
        return lines
    half = _MAX_LINES // 2 - 1  # the end says what is built
    return [*lines[:half], f"… {len(lines) - 2 * half:,} more lines", *lines[-half:]]


def source_of(function: Callable[..., object]) -> str:
    """A function or a lambda as it was written, without the rest of its line. Otherwise empty."""
    source, node = _definition(function)
    return "" if node is None else _segment(source, node)


def _segment(source: str, node: ast.stmt | ast.expr) -> str:
    text = ast.get_source_segment(source, node) or ""
    return textwrap.dedent(" " * node.col_offset + text).strip()


def _body_of(function: Callable[..., object]) -> tuple[str, list[ast.stmt]]:
    """The text of the function's file, and its statements without the docstring."""
    source, node = _definition(function)
    if isinstance(node, ast.Lambda):
        return source, [ast.Return(node.body)]
    return source, [] if node is None else node.body[ast.get_docstring(node) is not None :]


def _definition(function: Callable[..., object]) -> tuple[str, ast.Lambda | ast.FunctionDef | None]:
    """The text of a function's file or notebook cell, and its node if that can be read."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None:
        return "", None
    source = "".join(linecache.getlines(code.co_filename))
    steps = {(line, start) for line, _, start, end in code.co_positions() if end}
    for node in _functions_in(source):
        if isinstance(node, ast.Lambda):
            if code.co_name == "<lambda>" and (node.body.lineno, node.body.col_offset) in steps:
                return source, node
        elif node.name == code.co_name:
            if min([node.lineno, *(d.lineno for d in node.decorator_list)]) == code.co_firstlineno:
                return source, node
    return source, None


@lru_cache(maxsize=16)
def _functions_in(source: str) -> list[ast.Lambda | ast.FunctionDef]:
    try:
        tree = ast.parse(source)
    except SyntaxError:  # a notebook cell with magics
        return []
    return [node for node in ast.walk(tree) if isinstance(node, ast.Lambda | ast.FunctionDef)]

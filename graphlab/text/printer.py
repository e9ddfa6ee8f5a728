"""Writes a program as text.

What would make a line hard to read goes below the program: a long value as `$1`, and the rest of
what is known about a line's nodes as `@1`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import count, islice
from pathlib import Path
from typing import Any

from graphlab._support.files import replacing
from graphlab._support.progress import working
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Neighbours, Node, NodeData, Port, collector_paused
from graphlab.ir.block import Block
from graphlab.ir.check import check, checked
from graphlab.ir.edit.wide_rows import first_edges
from graphlab.ir.graph import AFTER, Graph, Program, index_of, is_outer, outer_ports, slot_of
from graphlab.ir.weights import MissingWeight, Tensor, dtype_name, is_array
from graphlab.text.lexer import VERSION
from graphlab.text.spelling import (
    INLINE_ELEMENTS,
    array_type,
    elements_text,
    key_text,
    name_text,
    quoted_name,
    type_text,
    value_text,
)

OP_KEYS = {"kind", "op", "attrs", "order", "name", "blocks"}
VAR_KEYS = {"kind", "name", "dtype", "shape", "value", "initial", "outer"}
GRAPH_KEYS = {"dialect", "inputs", "outputs", "state", "next_id", "functions"}
_LONG = 100  # characters
_INDENT = "  "
_BRIEF_OPERANDS = 64  # more than fit on any line that shows `op_line`


def to_text(graph: Graph, *, brief: bool = False, types: bool = True) -> str:
    """The program with one op a line. `graphlab.parse` reads it back, weights and all.

    `brief` leaves out metadata and long weights, for reading and for comparing programs;
    `types=False` also leaves out the types of results.

    >>> from graphlab import parse
    >>> print(to_text(parse("input x: float32[N]\\ny = Relu(x)"), brief=True))
    graphlab 1 onnx
    input x: float32[N]
    y: float32[N] = Relu(x)
    output y
    <BLANKLINE>
    """
    if isinstance(graph, Program) and "written_for" in graph.graph:  # a cut pattern prints itself
        return f"{graph}\n"
    with collector_paused(), working("writing text"), checked(graph):
        return "".join(f"{line}\n" for line in _lines(Block(graph), brief, types))


def save_text(graph: Graph, path: Path) -> None:
    """Write a `.gl` file, one weight at a time."""
    check(graph)  # opening the file checks it, so none is written that would not open
    with checked(graph), replacing(path) as (file,):
        for line in _lines(Block(graph), brief=False, types=True):
            file.write(line.encode())
            file.write(b"\n")


def _lines(root: Block, brief: bool, types: bool) -> Iterator[str]:
    below = _Below(brief)
    yield f"graphlab {VERSION} {name_text(root.dialect.name)}"
    # Functions come first, so that text which is cut short lacks the `output` line.
    for op_type, body in root.functions().items():
        yield f"function {name_text(op_type)}:"
        yield from _BlockPrinter(body, below, types).lines(_INDENT)
        yield ""
    yield from _BlockPrinter(root, below, types).lines("")
    yield from below.lines()


def op_line(block: Block, node: Node) -> str:
    """One op as brief text, without its name and its blocks. It looks only at its own values."""
    return _BlockPrinter(block, _Below(brief=True), types=True, numbered=False).op_text(node)


class _Below:
    """The section under the program."""

    def __init__(self, brief: bool) -> None:
        self.brief = brief
        self.details: dict[int, Mapping[str, object]] = {}
        self.texts: dict[str, str] = {}
        self.arrays: dict[int, tuple[str, Tensor]] = {}
        self.detail_numbers, self.value_numbers = count(1), count(1)

    def mark(self, details: Mapping[str, object], number: int | None = None) -> str:
        """What ends a line that has these details."""
        if self.brief or not (details or number):
            return ""
        number = number or next(self.detail_numbers)
        self.details[number] = details
        return f" @{number}"

    def value(self, value: object) -> str:
        """A value as it stands in a line."""
        if is_array(value):
            return f"{array_type(value)} {self._elements(value)}"
        return self._shortened(value_text(value))

    def _shortened(self, text: str) -> str:
        if len(text) <= _LONG:
            return text
        if self.brief:
            return f"{text[:_LONG]}..."
        if text not in self.texts:
            self.texts[text] = f"${next(self.value_numbers)}"
        return self.texts[text]

    def _elements(self, array: Tensor) -> str:
        if isinstance(array, MissingWeight):
            return "missing" if self.brief else elements_text(array)
        if array.size <= INLINE_ELEMENTS:
            text = elements_text(array)
            return "..." if self.brief and len(text) > _LONG else self._shortened(text)
        if self.brief:
            return "..."
        if id(array) not in self.arrays:
            self.arrays[id(array)] = f"${next(self.value_numbers)}", array
        return self.arrays[id(array)][0]

    def lines(self) -> Iterator[str]:
        if self.details or self.texts or self.arrays:
            yield ""
        for number in sorted(self.details):
            yield f"@{number} = {value_text(self.details[number])}"
        for text, name in self.texts.items():
            yield f"{name} = {text}"
        for name, array in self.arrays.values():
            yield f"{name} = {elements_text(array)}"


class _BlockPrinter:
    def __init__(self, block: Block, below: _Below, types: bool, numbered: bool = True) -> None:
        self.block, self.nodes, self.below, self.types = block, block.nodes, below, types
        self.labels: dict[Node, str] = {}
        self.name_counts: Counter[str] | None = Counter() if numbered else None
        self.numbers: dict[Node, int] = {}  # of the ops that others run after

    def label(self, var: Node) -> str:
        """A value's name. Later values of the same name are `x'1`, `x'2` and so on."""
        if (label := self.labels.get(var)) is None:
            data = self.nodes[var]
            name = data["name"]
            if self.name_counts is None:
                number = data.get("version", 0) if data.get("storage") == name else 0
            else:
                number = self.name_counts.get(name, 0)
                self.name_counts[name] = number + 1
            label = self.labels[var] = name_text(name) + (f"'{number}" if number else "")
        return label

    def lines(self, indent: str, outside: dict[int, str] | None = None) -> Iterator[str]:
        info, pred = self.block.info, self.block.pred
        for key, value in info.items():
            if key not in GRAPH_KEYS and not self.below.brief:
                yield f"{indent}set {key_text(key)} = {self.below.value(value)}"
        inputs = info.get("inputs", ())
        declared = dict.fromkeys(inputs) if self._can_declare(inputs) else {}
        for var in declared:
            yield indent + self._source(var, True, {})
        for var, data in self.nodes.items():
            if data["kind"] == "var" and not pred[var] and var not in declared:
                yield indent + self._source(var, False, outside or {})
        for op in self.block.ops():
            yield indent + self._op_line(op)
            if "blocks" in self.nodes[op]:
                labels = {index: self.label(var) for index, var in outer_ports(pred[op]).items()}
                for name, child in self.block.children(op).items():
                    yield f"{indent}{_INDENT}{name_text(name)}:"
                    printer = _BlockPrinter(child, self.below, self.types)
                    yield from printer.lines(indent + 2 * _INDENT, labels)
        if inputs and not declared:
            yield f"{indent}input {', '.join(map(self.label, inputs))}"
        if info.get("state"):
            yield f"{indent}state {', '.join(map(self.label, info['state']))}"
        yield f"{indent}output {', '.join(map(self.label, info.get('outputs', ())))}".rstrip()

    def _can_declare(self, inputs: Sequence[Node]) -> bool:
        """Whether the inputs can open the block. If not, a line at its end lists them."""
        nodes = self.nodes
        if any(self.block.pred[var] or nodes[var].keys() & {"value", "outer"} for var in inputs):
            return False
        # Weights keep their order, which is that of the file.
        own = [var for var in inputs if "initial" in nodes[var]]
        weights = (var for var, data in nodes.items() if "initial" in data or "value" in data)
        return len({*inputs}) == len(inputs) and own == list(islice(weights, len(own)))

    def _typed(self, var: Node) -> str:
        data = self.nodes[var]
        dtype, shape = data.get("dtype"), data.get("shape")
        if dtype is None and shape is None:
            return self.label(var)
        return f"{self.label(var)}: {type_text(dtype, shape if shape is None else tuple(shape))}"

    def _source(self, var: Node, is_input: bool, outside: dict[int, str]) -> str:
        """The line of a value that no op writes."""
        data = self.nodes[var]
        rest = _rest(data, VAR_KEYS)
        initial = data.get("initial")
        if "outer" in data:
            line = f"outer {self._typed(var)}"
            index = data["outer"]
            if outside.get(index) != self.label(var) or index in self._shared_ports:
                line += f" = {index}"
            rest |= {key: data[key] for key in ("value", "initial") if key in data}
        elif (value := data.get("value")) is not None:
            line = f"{self._unless_implied(var, value)} = const {self.below.value(value)}"
        elif is_array(initial):
            name, array = self._unless_implied(var, initial), self.below.value(initial)
            line = f"input {name} = {array}" if is_input else f"{name} = param {array}"
        else:
            line = f"{'input' if is_input else 'var'} {self._typed(var)}"
            rest |= {"initial": initial} if "initial" in data else {}
        return line + self.below.mark(rest)

    @cached_property
    def _shared_ports(self) -> set[int]:
        """Where the op reads one value at several ports, so that its name picks none."""
        parent, owner = self.block.parent, self.block.owner
        assert parent is not None and owner is not None
        rows = ([index_of(p) for p in keys if is_outer(p)] for keys in parent.pred[owner].values())
        return {index for row in rows if len(row) > 1 for index in row}

    def _unless_implied(self, var: Node, array: Tensor) -> str:
        data = self.nodes[var]
        stated = data.get("dtype"), data.get("shape")
        if stated == (dtype_name(array.dtype), array.shape):
            return self.label(var)
        return f"{self.label(var)}: ?" if stated == (None, None) else self._typed(var)

    def _op_line(self, op: Node) -> str:
        data = self.nodes[op]
        line = self.op_text(op)
        if data.get("name"):
            line += f" as {name_text(data['name'])}"
        if self.below.brief:
            return line
        if any(AFTER in keys for keys in self.block.succ[op].values()):
            self.numbers[op] = next(self.below.detail_numbers)
        return line + self.below.mark(self._details(op), self.numbers.get(op))

    def _details(self, op: Node) -> dict[str, object]:
        data, pred, succ = self.nodes[op], self.block.pred[op], self.block.succ[op]
        details: dict[str, Any] = {"op": _rest(data, OP_KEYS), "results": {}, "after": {}}
        if data.get("blocks") == {}:
            details["op"]["blocks"] = {}
        if discardable := self.block.dialect.discardable_attrs:
            attrs = enumerate(data["attrs"].items())
            details["attrs"] = [(n, key, value) for n, (key, value) in attrs if key in discardable]
        for side, row in (("input_edges", pred), ("output_edges", succ)):
            for neighbour, keys in row.items():
                for port, edge in keys.items():
                    if port == AFTER:
                        if row is pred:
                            details["after"][self.numbers[neighbour]] = edge
                    elif edge:
                        details.setdefault(side, {})[port] = edge
        for var, keys in succ.items():
            if AFTER not in keys and (rest := _rest(self.nodes[var], VAR_KEYS - {"initial"})):
                details["results"][min(keys, key=str)] = rest
        details["after"] = dict(sorted(details["after"].items()))
        details["results"] = dict(sorted(details["results"].items(), key=lambda x: str(x[0])))
        return {key: value for key, value in details.items() if value}

    def op_text(self, op: Node) -> str:
        data, block = self.nodes[op], self.block
        signature = block.signature(data["op"])
        row, is_brief = block.pred[op], self.name_counts is None
        inputs, reads = _by_port(first_edges(row, _BRIEF_OPERANDS + 1) if is_brief else row)
        if is_cut := is_brief and len(inputs) > _BRIEF_OPERANDS:
            inputs = {port: v for port, v in inputs.items() if index_of(port) < _BRIEF_OPERANDS}
        outputs, writes = _by_port(block.succ[op])
        result = self._typed if self.types else self.label
        if not block.dialect.by_slot:
            arguments = _in_a_row(inputs, self.label)
            results = ", ".join(_in_a_row(outputs, result))
        else:
            arguments = _by_slot(inputs, self.label, signature.input_index)
            main = block.dialect.main_slots[1], 0
            if list(outputs) == [signature.first_output] == [main]:
                results = result(outputs[main])
            else:
                order = {slot.name: n for n, slot in enumerate(signature.outputs)}
                results = f"({', '.join(_by_slot(outputs, result, order))})" if outputs else ""
        arguments += ["..."] * is_cut
        discardable = block.dialect.discardable_attrs
        for name, value in data["attrs"].items():
            if name not in discardable:
                # Backquotes tell an attribute from a literal for the input of the same name.
                key = quoted_name(name) if name in signature.input_index else key_text(name)
                arguments.append(f"{key}={self.below.value(value)}")
        line = f"{results}{' = ' * bool(results)}{name_text(data['op'])}({', '.join(arguments)})"
        if reads:
            line += f" reads({', '.join(_in_a_row(reads, self.label))})"
        if writes:
            line += f" writes({', '.join(_in_a_row(writes, result))})"
        return line


def _rest(data: NodeData, shown: set[str]) -> dict[str, object]:
    return {} if data.keys() <= shown else {k: v for k, v in data.items() if k not in shown}


def _by_port(row: Neighbours) -> tuple[dict[Port, Node], dict[Port, Node]]:
    """An op's own values on one side, and those of its blocks."""
    own: dict[Port, Node] = {}
    outer: dict[Port, Node] = {}
    for var, ports in row.items():
        for port in ports:
            if is_outer(port):
                outer[index_of(port)] = var
            elif port != AFTER:
                own[port] = var
    return own, outer


def _in_a_row(values: dict[Port, Node], spell: Callable[[Node], str]) -> list[str]:
    indices = sorted(map(index_of, values)) or [0]
    if indices[0] < 0:
        raise GraphlabError(f"{indices[0]} is not a port")
    return [spell(values[n]) if n in values else "_" for n in range(indices[-1] + bool(values))]


def _by_slot(
    values: dict[Port, Node], spell: Callable[[Node], str], order: dict[str, int]
) -> list[str]:
    slots: dict[str, dict[Port, Node]] = {}
    for port, var in values.items():
        slots.setdefault(slot_of(port) or "", {})[index_of(port)] = var
    texts = []
    for slot in sorted(slots, key=lambda name: (order.get(name, len(order)), name)):
        row = _in_a_row(slots[slot], spell)
        texts.append(f"{key_text(slot)}={row[0] if len(row) == 1 else '[' + ', '.join(row) + ']'}")
    return texts

"""What the viewer says of a clicked node, and the text diff of a step."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import cache, lru_cache

from graphlab._support.formatting import counted, visible
from graphlab.draw.panels import labels
from graphlab.draw.panels.neighborhood import in_order, is_op
from graphlab.draw.panels.value_types import known_type
from graphlab.draw.text import shorten
from graphlab.draw.viewer.search import Words
from graphlab.ir.adjacency import Neighbours, Node, info_of, peek_nodes
from graphlab.ir.block import Block
from graphlab.ir.edit.history import History
from graphlab.ir.edit.journal import REMOVE
from graphlab.ir.edit.wide_rows import first_edges
from graphlab.ir.graph import AFTER, Graph, Shape, describe, is_outer, shape_text
from graphlab.ir.weights import dtype_name, is_array
from graphlab.rewrite.trace import Step, Trace
from graphlab.text.printer import op_line
from graphlab.text.spelling import array_type, elements_text, name_text

Row = tuple[str, str]
Entry = tuple[str, str | None]  # a sentence, and the page that it leads to

_MAX_ROWS = 24
_WIDE = 32  # neighbours; of more, only the first are read
_MAX_LINES = 60  # of each sign
_MAX_ANCESTORS = 12
_MAX_CHANGES = 100  # each page of a node repeats them, so past this they are only counted
_LONGEST = 400  # characters of one name or value
_LONGEST_LINE = 1000


def step_key(index: int) -> str:
    """The page of a step. Pages count from 1, as pictures do."""
    return f"step-{index + 1}"


def home_of(outer: Block, node: Node) -> Block | None:
    """The block that holds a node: this one, or one nested in it."""
    return outer if node in outer.nodes else outer.analysis(Block.homes).get(node)


def node_facts(block: Block, node: Node, lineage: Lineage | None = None) -> dict[str, object]:
    """A node's title, its tables of facts, and the words that a search finds it by."""
    data, node_id = block.nodes[node], ("node id", _text(repr(node)))
    if data["kind"] == "var":
        title = words = _text(data["name"])
        tables = [("", [*_value_rows(block, node), node_id])]
    else:
        title, words = _text(data["op"]), block.analysis(Words)[node]
        own = [("name", _text(data["name"]))] if data.get("name") else []
        if data.get("blocks"):
            own.append(("blocks", _text(", ".join(data["blocks"]))))
        tables = [("", [*own, node_id])]
        if data["attrs"] and (rows := _attribute_rows(block, data["attrs"])):
            tables.append(("Attributes", rows))
        if rows := _port_rows(block, node, block.pred[node], named=True):
            tables.append(("Inputs", rows))
        if rows := _port_rows(block, node, block.succ[node], named=False):
            tables.append(("Outputs", rows))
    facts: dict[str, object] = {"title": title, "tables": tables, "words": words}
    if lineage:
        facts["ancestry"] = lineage.of(node)
    return facts


def _text(text: str) -> str:
    is_fit = len(text) <= _LONGEST and text.isprintable()
    return text if is_fit else visible(shorten(text, _LONGEST))


@lru_cache(maxsize=1024)
def _shape_text(shape: Shape) -> str:
    return _text(shape_text(shape))


class _Values(dict[Node, tuple[list[Row], str]]):
    """What each value is: as rows of its own table, and as the ops at both its ends list it."""

    def __init__(self, block: Block) -> None:
        self.block = block

    def __missing__(self, var: Node) -> tuple[list[Row], str]:
        block = self.block
        dtype, dims = known_type(block, var)
        shape = "" if dims is None else _shape_text(tuple(dims))
        rows = [("dtype", dtype or "unknown"), ("shape", shape or "unknown")]
        kind = f"{dtype} {shape}" if dtype and shape else dtype or shape or "type unknown"
        if (tensor := block.stored(var)) is not None:
            text = labels.value_text(tensor)
            if text == _shape_text(tuple(tensor.shape)) and not labels.is_small(tensor):
                text = f"{tensor.size:,} elements"
            rows.append(("constant" if block.weight(var) is not None else "starts as", text))
            kind += f" = {text}" * labels.is_small(tensor)
        found = self[var] = rows, f"{_text(block.nodes[var]['name'])}\n{kind}"
        return found


def _value_rows(block: Block, var: Node) -> list[Row]:
    rows, _ = block.analysis(_Values)[var]
    if (producer := block.producer(var)) is None:
        return rows
    return [*rows, ("made by", _text(describe(block.nodes[producer], producer)))]


def _attribute_rows(block: Block, attrs: Mapping[str, object]) -> list[Row]:
    told = (name for name in attrs if name not in block.dialect.discardable_attrs)
    return [(_text(name), _text(_full(attrs[name]))) for name in told]


def _full(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join([*map(_full, value[:32]), *['…'] * (len(value) > 32)])}]"
    if is_array(value):
        elements = f" = {labels.value_text(value)}" if labels.is_small(value) else ""
        return f"{dtype_name(value.dtype)} {shape_text(tuple(value.shape))}{elements}"
    return f"{value:.7g}" if isinstance(value, float) else str(value)


def _port_rows(block: Block, op: Node, row: Neighbours, named: bool) -> list[Row]:
    rows, values = [], block.analysis(_Values)
    first = row if len(row) <= _WIDE else first_edges(row, _WIDE)
    ports = [(port, var) for var, keys in first.items() for port in keys if port != AFTER]
    if len(ports) > 1:
        ports.sort(key=lambda edge: edge[0] if type(edge[0]) is int else 0)
    for port, var in ports[:_MAX_ROWS]:
        slot = labels.slot_name(block, op, port) if named or type(port) is tuple else ""
        label = _text(slot) if slot else "in a block" if is_outer(port) else _text(str(port))
        rows.append((label, values[var][1]))
    more = len(ports) + len(row) - len(first) - _MAX_ROWS
    return [*rows, ("…", f"{more:,} more")] if more > 0 else rows


class Lineage:
    """Tells where the nodes of a trace came from and where they went."""

    def __init__(self, trace: Trace, links: bool = True) -> None:
        self.trace, self.links = trace, links
        self._by_birth: dict[int, list[Entry]] = {}
        self._step, self._link = cache(trace.__getitem__), cache(self._link_to)
        self.of = cache(self._of)

    def _of(self, node: Node) -> list[Entry]:
        trace, index = self.trace, self.trace.history.index
        entries: list[Entry] = [("Part of the input program.", None)]
        if node in index.born:
            birth = trace.step_at(index.born[node])
            if birth not in self._by_birth:
                self._by_birth[birth] = list(self._made(node))
            entries = list(self._by_birth[birth])
        entries += self._changed(node)
        if node in index.died:
            entries.append(self._link("Removed by", trace.step_at(index.died[node])))
        return entries

    def _changed(self, node: Node) -> list[Entry]:
        index = self.trace.history.index
        rewired = (t for t in index.rewirings.get(node, ()) if index.entries[t][0] != REMOVE)
        if not (times := (*index.sets.get(node, ()), *rewired)):
            return []
        near = sorted(set(map(self.trace.step_at, times)))
        steps = [step for step in near if node in self._step(step).changed]
        if len(steps) <= _MAX_CHANGES:
            return [self._link("Changed by", step) for step in steps]
        told = f"Changed by {len(steps):,} steps, which a search for its name lists."
        return [(told, None), self._link("First", steps[0]), self._link("Last", steps[-1])]

    def _made(self, node: Node) -> Iterator[Entry]:
        steps, origins = self.trace.ancestry(node, limit=_MAX_ANCESTORS + 1)
        yield self._link("Made by", steps[-1])
        yield from (self._link("after", step) for step in steps[-2::-1][: _MAX_ANCESTORS - 1])
        is_cut = len(steps) > _MAX_ANCESTORS
        if is_cut:
            yield f"… and earlier steps, which trace.ancestry({node!r}) lists", None
        if origins:
            yield f"From these ops of the input program{', among others' * is_cut}:", None
        for op in origins[:_MAX_ANCESTORS]:
            if data := self.trace.history.index.older(op):
                yield f"• {_text(describe(data, op))}", None
        if len(origins) > _MAX_ANCESTORS:
            yield f"… and {len(origins) - _MAX_ANCESTORS:,} more", None

    def _link_to(self, verb: str, index: int) -> Entry:
        text = f"{verb} step {index + 1:,}: {_text(self._step(index).rule)}"
        return text, step_key(index) if self.links else None


def text_diff(step: Step) -> list[str]:
    """The lines of text that a step took out ("- ") and put in ("+ "): ops, then values."""
    old, new = step.views()
    lines: list[str] = []
    sides = _listed(old, step.removed | step.changed), _listed(new, step.added | step.changed)
    for before, after in filter(any, zip(*sides)):
        texts = [
            {node: node_line(block, node) for node in nodes[:_MAX_LINES]}
            for block, nodes in ((old, before), (new, after))
        ]
        # An op that only reads a new value of the same name keeps its line.
        kept = {node: line for node, line in texts[1].items() if texts[0].get(node) == line}
        for sign, nodes, own in zip("-+", (before, after), texts):
            lines += (f"{sign} {line}" for node, line in own.items() if node not in kept)
            if len(nodes) > _MAX_LINES:
                lines.append(f"{sign} … {counted(len(nodes) - _MAX_LINES, 'more line')}")
        lines += (f"  {line}" for line in kept.values())
    return lines


def _listed(block: Block, nodes: Iterable[Node]) -> tuple[list[Node], list[Node]]:
    """The ops among these nodes, and the values that have a line of their own."""
    here = in_order(block, filter(block.nodes.__contains__, nodes))
    ops = [node for node in here if "op" in block.nodes[node]]
    return ops, [node for node in here if "op" not in block.nodes[node] and not block.pred[node]]


def node_line(block: Block, node: Node) -> str:
    """An op, or a value that no op writes, much as the text form has it."""
    if is_op(block, node):
        return visible(shorten(op_line(block, node), _LONGEST_LINE))
    name, tensor = name_text(block.nodes[node]["name"]), block.stored(node)
    if tensor is None:
        return _text(f"var {name}")
    word = "const" if block.weight(node) is not None else "param"
    # Spelt as in an op's line, so that a constant that only moves reads the same on both sides.
    elements = elements_text(tensor) if labels.is_small(tensor) else "..."
    return _text(f"{name} = {word} {array_type(tensor)} {elements}")


def trace_summary(trace: Trace) -> str:
    """As in "41 steps · 120 ops → 79"."""
    history = trace.history
    before, after = (_op_count(history, history.root, time) for time in (0, len(history.entries)))
    return f"{counted(len(trace), 'step')} · {counted(before, 'op')} → {after:,}"


def _op_count(history: History, graph: Graph, time: int) -> int:
    """The ops in and under a block at either end of a history, without the cost of a view."""
    index, last = history.index, history.last_state(graph)
    nodes, info = peek_nodes(last), info_of(last)
    ops = {node: data for node, data in nodes.items() if "op" in data}
    if not time:
        first = (node for node in (*ops, *index.gone.get(graph, ())) if node not in index.born)
        ops = {n: data for n in first if "op" in (data := index.older(n) or nodes[n])}
        info = index.older_info[graph][0][1] if graph in index.older_info else info
    inner = [child for op in ops.values() if "blocks" in op for child in op["blocks"].values()]
    inner += info.get("functions", {}).values()
    return len(ops) + sum(_op_count(history, child, time) for child in inner)

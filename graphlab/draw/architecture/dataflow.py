"""Reduces a program to its leaves: the ops that compute, each with those that only serve it.

An op serves another if it works on constants and shapes alone, or only reshapes, casts, scales or
masks one value. So two exports of one model have much the same leaves.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from graphlab.draw.architecture.sizes import Sizes
from graphlab.draw.architecture.units import Net, Path, Unit
from graphlab.draw.panels.labels import op_title
from graphlab.draw.panels.purposes import role_of
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.graph import AFTER
from graphlab.ir.values import Op
from graphlab.ops import traits

_ARITHMETIC = ("add", "sub", "mul", "div", "scale")
_PASSING = ("move", "alias", "concat", "quantize", "dequantize", "where", *_ARITHMETIC)
COMPARISONS = ("lt", "le", "gt", "ge")
_RECURRENT = ("lstm", "gru", "rnn")
_NORMS = {"rms_norm": "RMS norm"}
_MAX_PATH = 16
_RECTIFIERS = ("ReLU", "ReLU6", "Leaky ReLU", "PReLU", "ELU", "SELU", "CELU", "Softplus")
_GATED = ("GELU", "SiLU", "Swish", "Mish", "Hardswish")
_BOUNDED = ("Sigmoid", "Tanh", "Hardsigmoid", "Hardtanh", "Clip")
ACTIVATIONS = {name.lower().replace(" ", ""): name for name in (*_RECTIFIERS, *_GATED, *_BOUNDED)}
_POINTWISE = {*_ARITHMETIC, *ACTIVATIONS}  # by name, as an op that works in place has no trait


class Link(NamedTuple):
    """A value that one leaf, or an input, hands to another leaf or an output."""

    source: Unit
    target: Unit
    var: Node


class Dataflow:
    """The leaves of a block, in a `Net`, and the values between them.

    `inputs` are the values that carry data into it. `paths` overrule the modules that ops state.
    """

    def __init__(
        self, block: Block, inputs: Iterable[Node], sizes: Sizes, paths: Mapping[Node, Path]
    ) -> None:
        self.block, self.sizes, self.paths, self.net = block, sizes, paths, Net()
        self.order = block.ops()
        self.roles = {op: role_of(block, op) for op in self.order}
        self.inputs = {var: self._end("input", var, -1) for var in inputs}
        self.live: set[Node] = set(self.inputs)  # the values that depend on the inputs' elements
        self.reads: dict[Node, list[Node]] = {}  # the live operands of each op that has any
        self.leaf: dict[Node, Unit] = {}
        self.links: list[Link] = []
        self._follow_data()
        self._make_leaves()
        self._adopt_the_rest()
        self._link()

    def _end(self, kind: str, var: Node, place: int) -> Unit:
        unit = Unit(kind, self.block.nodes[var]["name"], first=place, last=place)
        self.net.add(unit)
        return unit

    def _made(self, op: Node) -> list[Node]:
        return [var for var, keys in self.block.succ[op].items() if AFTER not in keys]

    def _follow_data(self) -> None:
        block, masks = self.block, set[Node]()
        for op in self.order:
            read = [var for var in block.pred[op] if var in self.live]
            if not read or block.nodes[op]["op"] in block.dialect.syntax.shape_readers:
                continue
            role, made = self.roles[op], self._made(op)
            if role in COMPARISONS or (role == "move" and masks.issuperset(read)):
                masks.update(made)
            elif role == "mul":  # padding is zeroed all over a model, which is no architecture
                read = [var for var in read if var not in masks] or read
            self.reads[op] = read
            self.live.update(block.results(op)[:1] if role == "quantize" else made)

    def _passing(self) -> dict[Node, None]:
        """The ops that only hand one value on, even if in pieces that they join again."""
        found: dict[Node, None] = {}
        origin: dict[Node, Node] = {}
        for op, read in self.reads.items():
            origins = {origin.get(var, var) for var in read}
            if self._is_passing(op) or (self.roles[op] in ("concat", "move") and len(origins) == 1):
                found[op] = None
                origin |= dict.fromkeys(self._made(op), origins.pop())
        return found

    def _is_passing(self, op: Node) -> bool:
        role, read = self.roles[op], self.reads[op]
        if role == "embedding":
            return self.table(op) is None and len(read) == 1
        is_square = role == "mul" and len(self.block.pred[op][read[0]]) > 1
        return role in _PASSING and len(read) == 1 and not is_square

    def _make_leaves(self) -> None:
        block, leaf, reads = self.block, self.leaf, self.reads
        passing = self._passing()
        place = {op: number for number, op in enumerate(self.order)}
        leaf |= {op: self._leaf(op, place[op]) for op in reads if op not in passing}

        def readers(op: Node) -> list[Node]:
            return [r for var in self._made(op) for r in block.succ[var] if var in reads.get(r, ())]

        serves: dict[Node, Unit | None] = {}  # the one leaf that a passing op leads to
        for op in reversed(passing):
            ends = {leaf.get(reader) or serves[reader] for reader in readers(op)}
            is_output = not block.protected.isdisjoint(block.succ[op])
            end = ends.pop() if len(ends) == 1 and not is_output else None
            serves[op] = None if end and end.kind == "control" else end  # its inside reads them
        live_readers = Counter(var for read in reads.values() for var in read)
        for op in passing:
            writers = (None if var in self.inputs else block.producer(var) for var in reads[op])
            sources = {None if writer is None else leaf[writer] for writer in writers}
            source = sources.pop() if len(sources) == 1 else None
            is_alone = all(live_readers[var] == 1 for var in reads[op])
            home = (source or serves[op]) if is_alone else (serves[op] or source)
            leaf[op] = home or self._leaf(op, place[op])
            if home:
                home.own.append(op)
                if home.role == "move" and self.roles[op] == "concat":  # of a list of operands
                    home.role = "concat"

    def _adopt_the_rest(self) -> None:
        """An op on constants and shapes goes with its first reader."""
        block, leaf, unread = self.block, self.leaf, []
        for place, op in reversed(list(enumerate(self.order))):
            if op in leaf:
                continue
            homes = [leaf[r] for var in self._made(op) for r in block.succ[var] if r in leaf]
            if homes:
                leaf[op] = min(homes, key=lambda home: home.first)
                leaf[op].own.append(op)
            elif not block.parent and not block.protected.isdisjoint(block.succ[op]):
                leaf[op] = self._leaf(op, place)
            else:
                unread.append(op)
        if unread:
            home = next(iter(leaf.values()), None) or self._leaf(unread.pop(), 0)
            home.own += unread
            leaf |= dict.fromkeys(home.own, home)
        for op in block.owners():
            inner = (b for child in block.children(op).values() for b in child.walk())
            leaf[op].own += (nested for b in inner for nested in b.ops())

    def _link(self) -> None:
        block = self.block
        ends = [*block.info.get("outputs", ())]
        if block.parent:  # a nested block may also hand values out by overwriting them
            written = (var for var in block.info.get("state", ()) if block.pred[var])
            ends = [var for var in (*ends, *written) if var in self.live]
        self.outputs = {
            var: self._end("output", var, len(self.order)) for var in dict.fromkeys(ends)
        }
        wanted = [(var, self.leaf[op]) for op, read in self.reads.items() for var in read]
        for var, target in (*wanted, *self.outputs.items()):
            producer = block.producer(var)
            source = self.inputs.get(var) or (None if producer is None else self.leaf[producer])
            if source and source is not target:
                self.links.append(Link(source, target, var))
                self.net.link(source, target)

    def table(self, op: Node) -> list[int | None] | None:
        """The shape of the first operand that is a matrix or a kernel, and not data."""
        fixed = (var for var in self.block.operands(op) if var not in self.live)
        return next((s for s in map(self.sizes.fixed, fixed) if len(s) > 1 and all(s)), None)

    def _leaf(self, op: Node, place: int) -> Unit:
        block, role = self.block, self.roles[op]
        unit = Unit("op", op_title(block, op), own=[op], role=role, first=place, last=place)
        unit.path = self._path(op)
        if op in self.reads:
            self._describe(unit, op)
        self.net.add(unit)
        return unit

    def _path(self, op: Node) -> Path:
        block = self.block
        if path := self.paths.get(op) or block.dialect.syntax.module_path(block, op):
            return path[:_MAX_PATH]
        names = (block.nodes[v]["name"] for v in block.operands(op) if "value" in block.nodes[v])
        name = next((name for name in names if re.fullmatch(r"\w+(\.\w+){2,}", name)), "")
        return tuple(re.findall(r"[^.]+(?:\.\d+(?=\.))?", name)[:-1][:_MAX_PATH])

    def _describe(self, unit: Unit, op: Node) -> None:
        block, role, count = self.block, unit.role, len(self.reads[op])
        data = block.nodes[op]
        trait = block.dialect.trait(block, data["op"])
        given = self.sizes.fixed(self.reads[op][0])
        made = [size for var in block.results(op)[:1] for size in self.sizes.fixed(var)]
        if role == "conv":
            self._describe_conv(unit, trait, given, made)
        elif role in ("matmul", "linear") and count == 1 and (table := self.table(op)):
            rows, columns = table[-2:]
            if given[-1:] == [columns] and made[-1:] == [rows]:
                rows, columns = columns, rows
            if rows != 1 or self.reads[op][0] == block.operands(op)[0]:  # else an outer product
                unit.kind, unit.title, unit.width = "linear", "Linear", columns
                unit.lines = (f"{rows} → {columns}",)
        elif role == "embedding" and (table := self.table(op)):
            unit.kind, unit.title, unit.width = "embedding", "Embedding", table[-1]
            unit.lines = ("×".join(map(str, table)),)
        elif role.endswith("_norm"):
            unit.kind, unit.title = "norm", _NORMS.get(role, role.replace("_", " ").capitalize())
        elif role == "global_pool" or (role == "mean" and _pools(given, made)):
            unit.kind, unit.title, unit.role = "pool", "Global pool", "global_pool"
        elif role.endswith("pool"):
            unit.kind, unit.title, unit.step = "pool", "Max pool" if "max" in role else "Pool", -1
            if self.sizes.text(self.reads[op][0]) == self.sizes.text(block.results(op)[0]) != "":
                unit.step = 0
        elif role == "resize":
            shrinks = any(a and b and b < a for a, b in zip(given, made))
            unit.kind, unit.title = "pool", "Downsample" if shrinks else "Upsample"
            unit.step = -1 if shrinks else 1
        elif role == "softmax":
            unit.title = unit.title[:1].upper() + unit.title[1:]
        elif role in _RECURRENT:
            unit.kind, unit.title = "recurrent", role.upper()
            unit.lines = tuple(f"{size} wide" for size in made[-1:] if size)
        elif "blocks" in data or data["op"] in block.root.info.get("functions", ()):
            unit.kind, unit.title = "control", unit.title.rpartition("::")[2]
        elif isinstance(trait, traits.Elementwise) or role.replace("_", "") in _POINTWISE:
            unit.kind = "pointwise"

    def _describe_conv(
        self, unit: Unit, trait: object, given: list[int | None], made: list[int | None]
    ) -> None:
        op, conv = unit.own[0], trait if isinstance(trait, traits.Conv) else traits.Conv()
        weight = Op(self.block, op).input(conv.kernel)
        shape = self.sizes.fixed(weight.node) if weight is not None else []
        unit.kind, unit.title = "conv", "Up-conv" if conv.transposed else "Conv"
        if len(shape) < 3 or None in shape:
            return
        unit.width = (made[1:2] or shape[1:])[0] if conv.transposed else shape[0]
        is_depthwise = shape[1] == 1 != shape[0] and shape[0] in given[1:2] + given[-1:]
        if is_depthwise and not conv.transposed:
            unit.title = "DW conv"
        unit.title += " k=" * (len(shape) == 3) or " "
        unit.title += "×".join(map(str, shape[2:]))
        strides = Op(self.block, op).attr(conv.strides) or [1]
        stride = max(strides) if isinstance(strides, list | tuple) else 1
        unit.step = 0 if stride == 1 else 1 if conv.transposed else -1
        reads_image = self.reads[op][0] in self.inputs or (shape[1] == 3 and stride > 2)
        if unit.step < 0 and set(shape[2:]) == {stride} and reads_image:
            unit.kind, unit.title, unit.step = "embedding", "Patch embedding", 0
            unit.lines = (f"{stride}×{stride} → {unit.width}",)
            return
        unit.lines = (f"{unit.width} ch" + f", stride {stride}" * (stride > 1),)


def _pools(given: list[int | None], made: list[int | None]) -> bool:
    """Whether a mean is over all the places of an image."""
    is_reduced = len(made) == 2 or made.count(1) - (made[:1] == [1]) > 1
    return len(given) == 4 and is_reduced

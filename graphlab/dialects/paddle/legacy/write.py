"""Turns a program graph into a ProgramDesc. What the graph leaves open gets Paddle's defaults."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from itertools import chain, count
from typing import Literal, TypeVar

import numpy as np

from graphlab.dialects.paddle.effects import LAYOUT_PERMS, shares_element_type
from graphlab.dialects.paddle.files.feed_fetch import (
    Encoded,
    declared_type,
    end_ops,
    is_weightless,
    weight_of,
)
from graphlab.dialects.paddle.files.params import missing_weight
from graphlab.dialects.paddle.files.proto import (
    DENSE,
    EMPTY,
    KIND_CODES,
    Meta,
    PlainOp,
    dtype_code,
    encode_op,
    encode_var,
    parse,
)
from graphlab.dialects.paddle.files.schema import (
    DTYPE_CODES,
    BlockDesc,
    Message,
    ProgramDesc,
    VarDesc,
)
from graphlab.dialects.paddle.legacy.ops import (
    BLOCK_SLOTS,
    HOLDERS,
    is_shared_fc,
    needed_outputs,
    unwritten_outputs,
)
from graphlab.dialects.paddle.legacy.output_scales import PREFIX, is_marked, is_output_scale
from graphlab.dialects.paddle.table import LEGACY_OPS
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node, Port
from graphlab.ir.block import Block
from graphlab.ir.graph import OUTER, Graph, Type, all_graphs, all_nodes, index_of, is_outer, slot_of
from graphlab.ir.names import FreshNames
from graphlab.ir.weights import MissingWeight, Tensor, dtype_name

VERSION = 3003001
End = tuple[int, Node | None, Node]  # a column, its op if the graph has one, and its value
_BY_ONE = {"scale": 1.0, "bias": 0.0, "bias_after_scale": True}
_HOLDER_KINDS = {"feed": "FEED_MINIBATCH", "fetch": "FETCH_LIST"}
_SCOPE_SLOTS = ("Scope", "StepScopes")
T = TypeVar("T")


def encode_program(graph: Graph, to_run: bool = False) -> Encoded:
    """The serialized ProgramDesc and the weights of a graph."""
    file = File(graph, to_run)
    root = _RootWriter(file, Block(graph))
    root.write()
    meta, blocks = root.meta, file.finished()
    program = parse(ProgramDesc, meta.get("program_rest", b""))
    for index in range(max(blocks) + 1):
        program.blocks.append(blocks.get(index) or BlockDesc(idx=index, parent_idx=0))
    if (version := meta.get("version", VERSION)) is not None:
        program.version.version = version
    if "op_versions" in meta:
        program.op_version_map.SetInParent()
        for name, number in meta["op_versions"].items():
            program.op_version_map.pair.add(op_name=name).op_version.version = number
    inputs = [root.names[var] for var in root.block.info.get("inputs", ())]
    outputs = [root.fetched.get(var, root.names[var]) for var in root.block.info.get("outputs", ())]
    return Encoded(program.SerializeToString(), file.weights, inputs, outputs)


def _ordered(items: dict[str, T], first: Iterable[str], rest: Iterable[str]) -> dict[str, T]:
    return {key: items[key] for key in (*first, *rest) if key in items}


class File:
    """What the blocks of one program share."""

    def __init__(self, graph: Graph, to_run: bool) -> None:
        self.to_run = to_run
        self.weights: dict[str, Tensor] = {}
        self.weightless = is_weightless(graph)
        taken = (data["name"] for data in all_nodes(graph) if data["kind"] == "var")
        self.names = FreshNames(taken, one_count=True)
        spare = graph.graph.get("meta", {}).get("spare_blocks", ())
        self.blocks = {block.idx: block for block in (parse(BlockDesc, data) for data in spare)}
        self.index = self._number(list(all_graphs(graph)))
        self.writers: list[BlockWriter] = []  # block 0 comes first

    def _number(self, graphs: list[Graph]) -> dict[int, int]:
        """Blocks keep their order. They keep their numbers where those are referred to."""
        metas = {id(graph): graph.graph.get("meta", {}) for graph in graphs[1:]}
        links = ("parent_idx", "forward_block_idx")
        pinned = self.blocks or any(link in meta for meta in metas.values() for link in links)
        index = {id(graphs[0]): 0}
        taken = {0, *self.blocks}
        free = (number for number in count() if number not in taken)
        for key in sorted(metas, key=lambda key: metas[key].get("idx", float("inf"))):
            wish = metas[key].get("idx", 0)
            index[key] = wish if pinned and wish not in taken else next(free)
            taken.add(index[key])
        return index

    def finished(self) -> dict[int, Message]:
        """Each BlockDesc by its number, once all blocks are written."""
        for block in self.blocks.values():
            stale = [i for i, var in enumerate(block.vars) if self.is_lost_weight(var)]
            for position in reversed(stale):
                del block.vars[position]
        return self.blocks | {writer.desc.idx: writer.finished() for writer in self.writers}

    def is_lost_weight(self, var: Message) -> bool:
        """Whether Paddle would look in vain for this declaration's record."""
        is_weight = var.persistable and var.type.type == KIND_CODES[DENSE]
        return bool(is_weight and var.name not in self.weights)


class BlockWriter:
    """One BlockDesc. `write` adds its ops, and `finished` its declarations."""

    def __init__(self, file: File, block: Block, parent: BlockWriter | None) -> None:
        self.file, self.block, self.parent = file, block, parent
        self.meta: Meta = block.info.get("meta", {})
        self.desc = parse(BlockDesc, self.meta.get("rest", b""))
        self.desc.idx = file.index[id(block.graph)]
        self.desc.parent_idx = self.meta.get("parent_idx", parent.desc.idx if parent else -1)
        if "forward_block_idx" in self.meta:
            self.desc.forward_block_idx = self.meta["forward_block_idx"]
        self.declared: dict[str, Message] = {}
        self.holders: dict[str, list[str]] = {}  # those of the first feed and the first fetch
        self.names: dict[Node, str]
        self.names, self.own = name_values(block, parent.names if parent else {}, file.names)
        file.writers.append(self)

    def write(self) -> None:
        for name, versions in self.own.items():
            self._declare(name, versions)
        for node in self.block.ops():
            self._write_op(node)

    def _declare(self, name: str, versions: list[Node]) -> None:
        block, file = self.block, self.file
        last, weight = versions[-1], weight_of(block.nodes[versions[0]])
        meta: Meta = block.nodes[last].get("meta", {})
        if weight is None and meta.get("undeclared"):
            return
        type = Type() if "kind" in meta or meta.get("untyped") else self._type(versions)
        if weight is None and "kind" not in meta:
            is_state = self.parent is None and last in block.info.get("state", ())
            if meta.get("persistable", is_state):
                # State that is written before it is read still needs a record in the file.
                start = missing_weight(type, f"{name!r} has no start value")
                weight = start if file.weightless else np.zeros(start.shape, start.dtype)
        if weight is not None and block.nodes[versions[0]].get("value") is not None:
            if file.weightless and not isinstance(weight, MissingWeight):
                self._state_in_an_op(name, np.asarray(weight))
                return
        home = self
        if weight is not None:
            file.weights[name] = weight
            if not meta.get("persistable"):
                meta = {"persistable": True, "stop_gradient": True}
            meta = block.nodes[versions[0]].get("meta", {}) | meta if len(versions) > 1 else meta
            type = declared_type(weight, meta)
            home = self if meta.get("local") else file.writers[0]
        elif not meta and (op := block.producer(last)) is not None and "blocks" in block.nodes[op]:
            if any(slot_of(port) in _SCOPE_SLOTS for port in block.pred[last][op]):
                meta = {"kind": "STEP_SCOPES"}
        elif not meta and versions[0] in block.info.get("inputs", ()):
            meta = {"need_check_feed": None not in type}
        home.declared[name] = encode_var(name, type, meta)

    def _type(self, versions: list[Node]) -> Type:
        block = self.block
        dtype, shape = block.declared_type(versions[-1])
        if dtype is not None:
            return Type(dtype, shape)
        # Paddle refuses arithmetic on a variable that is declared with no element type.
        readers = (op for var in versions for op in block.succ[var])
        alike = (op for op in readers if shares_element_type(block.nodes[op]["op"]))
        related = chain(reversed(versions), (var for op in alike for var in block.operands(op)))
        dtypes = (block.declared_type(var).dtype for var in related)
        return Type(next(filter(None, dtypes), None), shape)

    def _temporary(self, hint: str, type: Type, meta: Meta) -> str:
        """Declare a variable that the graph does not have. Returns its name."""
        name = self.file.names.fresh(hint)
        self.declared[name] = encode_var(name, type, meta)
        return name

    def _state_in_an_op(self, name: str, array: np.ndarray) -> None:
        """A new constant of a program whose weights are missing has no file to go to."""
        dtype = dtype_name(array.dtype)
        attrs = {"dtype": dtype_code(dtype), "shape": array.shape, "values": array}
        self.declared[name] = encode_var(name, Type(dtype, array.shape), {})
        self._add(PlainOp("assign_value", outputs={"Out": [name]}, attrs=attrs))

    def _write_op(self, node: Node, column: int | None = None) -> None:
        block = self.block
        data = block.nodes[node]
        meta = data.get("meta", {})
        if self.file.to_run and data["op"] in HOLDERS and column is None:
            return
        op = plain_op(block, node, self.names)
        if column is not None:
            op.attrs["col"] = column
        if op.type == "cast" and "in_dtype" not in data["attrs"] and not meta.get("as_is"):
            dtype = block.declared_type(block.operands(node)[0]).dtype
            op.attrs["in_dtype"] = DTYPE_CODES.get(dtype or "", -1)
        outputs = block.outputs(node)
        for slot, source in unwritten_outputs(op.type, op.attrs).items():
            var = outputs.get((slot, 0))
            if var is None:
                is_listed = slot in needed_outputs(op.type, op.attrs) and not meta.get("as_is")
            else:
                is_listed = repeats_an_input(block, var)
            if is_listed and source in op.inputs:
                op.outputs[slot] = op.inputs[source]
        if "blocks" in data:
            self._write_blocks(node, op)
        if self.file.to_run and op.type == "transfer_layout":
            op, meta = as_transpose(op), {}
        if not meta.get("as_is") and op.type not in HOLDERS:
            for slot in needed_outputs(op.type, op.attrs):
                if not op.outputs.get(slot):
                    kind = {"kind": "STEP_SCOPES"} if slot in _SCOPE_SLOTS else {}
                    op.outputs[slot] = [self._temporary(f"{op.type}.{slot}", Type(), kind)]
        if is_shared_fc(block.graph, node) and not meta.get("shares") and not self.file.to_run:
            name = self._temporary("fc.Out", self._type([outputs["Out", 0]]), {})
            shared, op.outputs["Out"] = op.outputs["Out"], [name]
            self._add(op, meta)
            op, meta = PlainOp("assign", {"X": [name]}, {"Out": shared}), {}
        self._add(op, meta)

    def _write_blocks(self, node: Node, op: PlainOp) -> None:
        block = self.block
        for key, child in block.children(node).items():
            writer = BlockWriter(self.file, child, self)
            writer.write()
            name, _, number = key.rpartition(".")
            if number.isdigit() and name:
                op.attrs[name] = [*op.attrs.get(name, ()), writer.desc.idx]
                op.types[name] = "BLOCKS"
            else:
                op.attrs[key] = writer.desc.idx
                if key != "sub_block" or "sub_block" not in LEGACY_OPS[op.type].attrs:
                    op.types[key] = "BLOCK"
            # A block from a file keeps the lists that it came with, complete or not.
            if op.type in BLOCK_SLOTS and "idx" not in writer.meta:
                sides = ((op.inputs, block.inputs(node)), (op.outputs, block.outputs(node)))
                for slot, (slots, edges) in zip(BLOCK_SLOTS[op.type], sides):
                    used = [self.names[var] for port, var in edges.items() if is_outer(port)]
                    slots[slot] = list(dict.fromkeys([*slots.get(slot, ()), *used]))

    def _add(self, op: PlainOp, meta: Meta | None = None) -> None:
        meta = meta or {}
        if op.type in HOLDERS:
            side, slot = HOLDERS[op.type]
            holder = [op.type] if self.file.to_run else meta.get("holder", [op.type])
            getattr(op, side)[slot] = holder
            self.holders.setdefault(op.type, holder)
        op.inputs = _ordered(op.inputs, meta.get("inputs_order", ()), sorted(op.inputs))
        op.outputs = _ordered(op.outputs, meta.get("outputs_order", ()), sorted(op.outputs))
        op.attrs = _ordered(op.attrs, meta.get("attr_order", ()), op.attrs)
        encode_op(op, self.desc.ops.add())

    def finished(self) -> Message:
        """The BlockDesc, once all blocks have declared their weights."""
        declared = self.declared
        for var in (parse(VarDesc, data) for data in self.meta.get("unused", ())):
            if not self.file.is_lost_weight(var):
                declared.setdefault(var.name, var)
        for end, names in self.holders.items():
            for name in names:
                holder = {"kind": _HOLDER_KINDS[end], "persistable": True}
                var = declared.setdefault(name, encode_var(name, Type(), holder))
                if var.type.type == KIND_CODES[DENSE]:
                    raise GraphlabError(f"Paddle keeps the name {name!r} for itself")
        ordered = _ordered(declared, self.meta.get("declared", ()), sorted(declared))
        self.desc.vars.extend(ordered.values())
        return self.desc


class _RootWriter(BlockWriter):
    """Block 0, with its inputs and outputs as Paddle's loaders need them.

    The executor and the predictor go by each `feed`'s and `fetch`'s `col`. `paddle.jit.load` goes
    by where the ops stand: feeds from last to first, output scales and fetches from first to last.
    """

    def __init__(self, file: File, block: Block) -> None:
        super().__init__(file, block, None)
        self.fetched: dict[Node, str] = {}  # the outputs that are fetched under another name

    def write(self) -> None:
        block, own = self.block, self.own
        overwritten = {var for versions in own.values() for var in versions[:-1]}
        scales = {} if self.file.to_run else self._output_scales(overwritten)
        feeds, fetches = self._ends("inputs", "feed"), self._ends("outputs", "fetch")
        columns = {op: column for column, op, _ in feeds + fetches}
        # Paddle looks for feed ops only at the start of a program.
        first = [end for end in feeds if end[1] is None or not block.pred[end[1]]]
        if not self._is_unchanged(first):
            first.sort(key=lambda end: -end[0])
        for column, op, var in first:
            if op is not None:
                self._write_op(op, column)
            elif self.file.to_run or not block.nodes[var].get("meta", {}).get("unfed"):
                self._add(PlainOp("feed", {}, {"Out": [self.names[var]]}, {"col": column}))
        for name, versions in own.items():
            self._declare(name, versions)
        last = []
        if scales or not self._is_unchanged(fetches):
            last = [end for end in fetches if end[1] is None or end[2] not in overwritten]
            last.sort(key=lambda end: end[0])
        # A fetch shares its variable's memory, so what is overwritten is copied once it is there.
        early = dict.fromkeys(var for _, _, var in last if var in overwritten)
        self._copy([var for var in early if not block.pred[var]])
        placed = {op for _, op, _ in first + last} | set(scales.values())
        for node in block.ops():
            if node not in placed:
                self._write_op(node, columns.get(node))
                self._copy([var for var in block.succ[node] if var in early])
        for var in dict.fromkeys(var for _, _, var in last if var in scales):
            if (op := scales[var]) is not None:
                self._write_op(op)
            else:
                name = self.fetched[var]
                self.declared[name] = encode_var(name, self._type([var]), {})
                self._add(PlainOp("scale", {"X": [self.names[var]]}, {"Out": [name]}, _BY_ONE))
        for column, op, var in last:
            if op is not None and var not in self.fetched:
                self._write_op(op, column)
            else:
                name = self.fetched.get(var, self.names[var])
                self._add(PlainOp("fetch", {"X": [name]}, attrs={"col": column}))

    def _ends(self, role: Literal["inputs", "outputs"], op_type: str) -> list[End]:
        """The feeds or the fetches: those that the graph has in program order, then new ones."""
        block = self.block
        columns, unserved = end_ops(block, role, (op_type,), self.file.to_run)
        values = block.results if role == "inputs" else block.operands
        stated = [(columns[op], op, values(op)[0]) for op in block.ops(op_type) if op in columns]
        return [*stated, *((column, None, var) for column, var in unserved)]

    def _is_unchanged(self, ends: list[End]) -> bool:
        """Whether these ops came with their columns. They then keep their places too."""
        nodes = self.block.nodes
        return all(op is not None and nodes[op]["attrs"].get("col") == col for col, op, _ in ends)

    def _output_scales(self, overwritten: set[Node]) -> dict[Node, Node | None]:
        """Each marked output's scale op, or None if it needs a new one.

        A marked name that a rewrite has handed to another op is taken from it.
        """
        block, own, outputs = self.block, self.own, set(self.block.info.get("outputs", ()))
        scales: dict[Node, Node | None] = {}
        for name, (var, *others) in list(own.items()):
            op = block.producer(var)
            if not is_marked(block, var) or others or op is None or block.nodes[op]["op"] == "feed":
                continue
            if is_output_scale(block, op) and overwritten.isdisjoint(block.operands(op)):
                scales[var] = op
            elif var in outputs or block.nodes[op]["op"] == "scale":
                self.names[var] = self.file.names.fresh("output_" + name.removeprefix(PREFIX))
                own[self.names[var]] = own.pop(name)
                if var in outputs:
                    scales[var], self.fetched[var] = None, name
        return scales

    def _copy(self, values: list[Node]) -> None:
        for var in values:
            hint = self.names[var].replace(PREFIX, "output_")
            name = self.fetched[var] = self._temporary(hint, self.block.declared_type(var), {})
            self._add(PlainOp("assign", {"X": [self.names[var]]}, {"Out": [name]}))


def plain_op(block: Block, node: Node, names: dict[Node, str]) -> PlainOp:
    """One op with its slots and attributes, but for its blocks."""
    data = block.nodes[node]
    meta, entry = data.get("meta", {}), LEGACY_OPS[data["op"]]
    op = PlainOp(data["op"], attrs=dict(data["attrs"]), types=dict(meta.get("types", ())))
    op.original = meta.get("original")
    for side, edges in (("inputs", block.inputs(node)), ("outputs", block.outputs(node))):
        slots = getattr(op, side)
        slots.update({slot: [EMPTY] * size for slot, size in meta.get(f"empty_{side}", {}).items()})
        for port, var in edges.items():
            slot, index = slot_of(port), index_of(port)
            if slot is not None and slot != OUTER:
                arguments = slots.setdefault(slot, [])
                arguments += [EMPTY] * (index + 1 - len(arguments))
                arguments[index] = names[var]
    for slot in list(op.inputs):
        if op.types.get(slot) in ("VAR", "VARS") or slot in entry.attrs:
            arguments = op.inputs.pop(slot)
            op.types[slot] = "VARS" if len(arguments) > 1 or op.types.get(slot) == "VARS" else "VAR"
            op.attrs[slot] = arguments if op.types[slot] == "VARS" else arguments[0]
    for name in data["attrs"].keys() & op.types.keys():
        if op.types[name] in ("VAR", "VARS") and op.attrs[name] is data["attrs"][name] != []:
            del op.types[name]  # a rewrite gave it a plain value
    if not meta.get("as_is"):
        op.attrs |= {name: value for name, value in entry.defaults.items() if name not in op.attrs}
    return op


def as_transpose(op: PlainOp) -> PlainOp:
    """The CPU kernel of transfer_layout does not follow its `src_layout`."""
    source, target = op.attrs.get("src_layout", -1), op.attrs.get("dst_layout", -1)
    if source == target:
        return PlainOp("assign", op.inputs, op.outputs)
    if (source, target) not in LAYOUT_PERMS:
        return op
    perm = list(LAYOUT_PERMS[source, target])
    return PlainOp("transpose2", op.inputs, op.outputs, {"axis": perm})


def name_values(
    block: Block, outer_names: dict[Node, str], taken: FreshNames
) -> tuple[dict[Node, str], dict[str, list[Node]]]:
    """The name of every value, and the versions, oldest first, of each name to declare here."""
    nodes = block.nodes
    names: dict[Node, str] = {}
    outside: dict[str, str] = {}
    captured: dict[Port, Node] = {}
    if block.parent is not None and block.owner is not None:
        owner = block.parent
        captured = owner.inputs(block.owner)
        written = owner.outputs(block.owner).values()
        outside = {owner.nodes[var]["name"]: outer_names[var] for var in written}
    values = [var for var, data in nodes.items() if data["kind"] == "var"]
    for var in values:
        if "outer" in nodes[var] and block.parent is not None:
            names[var] = outer_names[captured[OUTER, nodes[var]["outer"]]]
            if "storage" in nodes[var]:
                outside[nodes[var]["name"]] = names[var]
    borrowed = set(names.values())
    renamed = cache(taken.fresh)
    own: dict[str, list[Node]] = {}
    for var in values:
        data = nodes[var]
        name = data["name"]
        if var in names:
            continue
        if name in outside and not data.get("meta", {}).get("local"):
            names[var] = outside[name]
            continue
        if name in borrowed and not data.get("phantom"):  # it would hide the outer value
            name = renamed(name)
        names[var] = name
        if not repeats_an_input(block, var):
            own.setdefault(name, []).append(var)
    for versions in own.values():
        versions.sort(key=lambda var: nodes[var].get("version", 0))
    return names, own


def repeats_an_input(block: Block, var: Node) -> bool:
    """Whether a result is only an operand's name again, as an inference norm's statistics are."""
    op = block.producer(var)
    if op is None or block.succ[var] or var in block.protected:
        return False
    repeats = unwritten_outputs(block.nodes[op]["op"], block.nodes[op]["attrs"])
    slots = [slot for slot in map(slot_of, block.pred[var][op]) if slot and slot in repeats]
    return bool(slots and (repeats[slots[0]], 0) in block.inputs(op))

"""Turns a program graph into a PIR file. What the graph leaves open gets Paddle's defaults."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from itertools import count

import numpy as np

from graphlab.dialects.paddle.files.feed_fetch import Encoded, end_ops, is_weightless, weight_of
from graphlab.dialects.paddle.files.proto import Meta, dims_of
from graphlab.dialects.paddle.pir import ops
from graphlab.dialects.paddle.pir.codec import (
    NULL,
    Json,
    completed,
    encode_attr,
    encode_name,
    encode_type,
    spell_attrs,
)
from graphlab.dialects.paddle.pir.overwrites import (
    FENCE,
    Overwrites,
    fingerprint,
    is_overwritten,
    shared_operands,
)
from graphlab.dialects.paddle.pir.types import TypeWriter
from graphlab.dialects.paddle.table import PIR_OPS
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Attrs, Node, Port
from graphlab.ir.block import Block
from graphlab.ir.graph import OUTER, Graph, Type
from graphlab.ir.names import FreshNames
from graphlab.ir.terms import Call
from graphlab.ir.weights import MissingWeight, Tensor, dtype_name

BASE_CODE = {"magic": "pir", "trainable": True, "version": 4}


def encode_program(graph: Graph, to_run: bool = False) -> Encoded:
    """The JSON text and the weights of a graph."""
    meta = graph.graph.get("meta", {})
    base = meta.get("base_code", BASE_CODE) | ({"trainable": True} if to_run else {})
    # A program that is still what its file held is saved as it was.
    for as_is in (True, False) if "fingerprint" in meta and not to_run else (to_run,):
        file = File(graph, to_run, bool(base.get("trainable")), shows_overwrites=not as_is)
        name = f"region_{next(file.regions)}"
        root = _RootWriter(file, Block(graph))
        program = {"regions": [{"#": name, "blocks": [root.write()]}]}
        if as_is and not to_run and fingerprint(program) == meta["fingerprint"]:
            break
    document = meta.get("document", {}) | {"base_code": base, "program": program}
    text = json.dumps(document, ensure_ascii=False, separators=(",", ":"), sort_keys=True)
    return Encoded(text.encode(), file.weights, root.input_names, root.output_names)


class File:
    """What the blocks of one file share."""

    def __init__(self, graph: Graph, to_run: bool, trainable: bool, shows_overwrites: bool) -> None:
        self.to_run, self.trainable, self.shows_overwrites = to_run, trainable, shows_overwrites
        self.types: dict[int, Json] = {}  # of the values written so far, by number
        self.weightless = is_weightless(graph)
        self.weights: dict[str, Tensor] = {}
        self.results, self.args = count(1), count(-1, -1)
        self.regions, self.blocks = count(), count()
        self.head: list[Json] = []  # the parameters that nested blocks hand up to block 0


class BlockWriter:
    """One block. Values get their numbers as they are first needed."""

    def __init__(self, file: File, block: Block, parent: BlockWriter | None) -> None:
        self.file, self.block, self.parent = file, block, parent
        self.meta: Meta = block.info.get("meta", {})
        self.types = block.analysis(TypeWriter)
        self.ids: dict[Node, int] = {}
        self.ops: list[Json] = []
        self.positions: dict[Node, int] = {}
        self.outer: set[int] = set()  # the numbers of the values from outside
        self.overwrites = Overwrites(file.types)

    def write(self) -> Json:
        block = self.block
        spelled: Json = self.meta.get("extra", {}) | {"#": f"block_{next(self.file.blocks)}"}
        args = block.info.get("inputs", ()) if self.parent else ()
        self.ids |= {var: next(self.file.args) for var in args}
        spelled["args"] = [{"#": self.ids[var], "TT": self.types.of(var)} for var in args]
        self.file.types |= {arg["#"]: arg["TT"] for arg in spelled["args"]}
        due = self._parameters()
        self.positions = {node: position for position, node in enumerate(block.ops())}
        for node, position in self.positions.items():
            for var in due.pop(position, ()):
                self.id_of(var)
            self.write_op(node)
        for var in (var for values in due.values() for var in values):
            self.id_of(var)
        for number in self.overwrites.to_fence(self.outer):
            self.emit(FENCE, {}, [number], [self.file.types[number]])
        self.finish()
        return spelled | {"ops": self.ops}

    def finish(self) -> None:
        outputs = self.block.info.get("outputs", ())
        if outputs or self.meta.get("yield", {}) is not None:
            self.emit(ops.YIELD, {}, [self.id_of(var) for var in outputs], [])
            self.ops[-1] |= self.meta.get("yield") or {}

    def _parameters(self) -> dict[int, list[Node]]:
        """The values that need a `p` op, by the number of ops that stand before it."""
        block, inputs = self.block, set(self.block.info.get("inputs", ()))
        place = {name: index for index, name in enumerate(self.meta.get("parameters", ()))}
        found = [
            (place.get(data["name"], len(place)), data["name"], var)
            for var, data in block.nodes.items()
            if data["kind"] == "var" and not block.pred[var] and var not in inputs
            if data.get("ambient") or weight_of(data) is not None
        ]
        due: dict[int, list[Node]] = {}
        for *_, var in sorted(found):
            due.setdefault(block.nodes[var].get("meta", {}).get("at", 0), []).append(var)
        return due

    def id_of(self, var: Node) -> int:
        """A value's number. A parameter is written now if it has not been yet."""
        if var not in self.ids:
            block, index = self.block, self.block.nodes[var].get("outer")
            if index is not None and self.parent is not None and block.owner is not None:
                outside = self.parent.block.inputs(block.owner)[OUTER, index]
                self.ids[var] = self.parent.id_of(outside)
                self.outer.add(self.ids[var])
            else:
                self._write_parameter(var)
        return self.overwrites.newest(self.ids[var])

    def _write_parameter(self, var: Node) -> None:
        data = self.block.nodes[var]
        name, meta, weight = data["name"], data.get("meta", {}), weight_of(data)
        if self.file.weightless and "value" in data and not isinstance(weight, MissingWeight):
            # A new constant of a program whose weights are missing has no file to go to.
            array = np.asarray(weight)
            attrs = {"shape": array.shape, "dtype": dtype_name(array.dtype), "values": array}
            (self.ids[var],) = self.emit("pd_op.assign_value", attrs, [], [self.types.of(var)])
            return
        if weight is not None and self.file.weights.setdefault(name, weight) is not weight:
            name = FreshNames(self.file.weights, one_count=True).fresh(f"{name}_{var}")
            self.file.weights[name] = weight  # another block has a weight of that name
        number = self.ids[var] = next(self.file.results)
        self.file.types[number] = self.types.of(var)
        result = {"%": number, "TT": self.types.of(var)}
        if "data" in meta and not self.file.to_run:
            spelled = [
                {"N": "name", "AT": encode_attr(name, "0.a_str")} if attr["N"] == "name" else attr
                for attr in meta["data"]["A"]
            ]
            op = meta["data"] | {"#": encode_name(ops.DATA), "A": spelled, "I": [], "O": [result]}
        else:
            stated = ops.PLAIN_PARAMETER | ({} if self.file.to_run else meta.get("parameter", {}))
            op = {key: value for key, value in stated.items() if value is not None}
            op |= {"#": ops.PARAMETER, "A": [*op["A"], name], "O": result}
            if weight is None:
                op["OA"] = [0, *op.get("OA", [0, 1, 0])[1:]]
        # Paddle loads only the weights that block 0 names.
        stays = self.parent is None or ("at" in meta and not self.file.to_run)
        (self.ops if stays else self.file.head).append(op)

    def emit(
        self,
        op_type: str,
        attrs: Attrs,
        operands: list[int],
        types: list[Json],
        meta: Meta | None = None,
    ) -> list[int]:
        """Append one op. Returns the numbers of its results."""
        meta = meta or {}
        if not meta.get("as_is"):
            attrs = completed(op_type, attrs)
        results = [next(self.file.results) for _ in types]
        self.file.types.update(zip(results, types))
        if self.file.shows_overwrites:
            self.overwrites.read.update(operands)
            for result, operand in ops.overwritten(op_type, attrs).items():
                if result < len(results) and operand < len(operands):
                    self.overwrites.add(op_type, operands[operand], results[result])
        op: Json = {
            "#": encode_name(op_type),
            "A": spell_attrs(op_type, attrs, meta.get("tags", {})),
            "I": [{"%": number} for number in operands],
            "O": [{"%": number, "TT": type} for number, type in zip(results, types)],
        }
        flags = meta.get("flags", {})
        fits = "flags" in meta and all(np.size(v) == len(types) for v in flags.values())
        if self.file.trainable or fits:
            op["OA"] = spell_attrs("", flags if fits else ops.plain_flags(op_type, len(types)), {})
        self.ops.append(op | meta.get("extra", {}))
        return results

    def write_op(self, node: Node, attrs: Attrs | None = None, first: int | None = None) -> None:
        """Write one op, perhaps with other attributes or another first operand."""
        block = self.block
        data = block.nodes[node]
        op_type, meta = block.dialect.canonical(data["op"]), data.get("meta", {})
        inputs, outputs = block.inputs(node), block.outputs(node)
        ids = {port: self.id_of(var) for port, var in inputs.items()}
        ids |= {} if first is None else {0: first}
        if op_type == ops.WHILE:
            for index in shared_operands(block.graph, node, self.positions.__getitem__):
                if index not in meta.get("shares", ()) or (index and self.file.to_run):
                    ids[index] = self.copy(inputs[index])
            for port, var in inputs.items():  # an in-place result stands for other values too
                is_result = type(port) is int and ids[port] in self.overwrites.first
                if is_result and not is_overwritten(block.graph, node, var):
                    ids[port] = self.copy(var)
        attrs = dict(data["attrs"] if attrs is None else attrs)
        slots = PIR_OPS[op_type].inputs
        total = _count(ids, meta.get("operands", len(slots)))
        operands = [ids.get(port) or self._default(op_type, port, attrs) for port in range(total)]
        total = _count(outputs, meta.get("results", len(PIR_OPS[op_type].outputs)))
        if op_type == ops.SPLIT and 0 in inputs and self.types.of(inputs[0])["#"] == "0.t_vec":
            types = self.types.of(inputs[0])["D"]
            self.types.spelled |= {outputs[i]: t for i, t in enumerate(types) if i in outputs}
        else:
            types = [self._result_type(node, port, outputs.get(port)) for port in range(total)]
        results = self.emit(op_type, attrs, operands, types, meta)
        for port, var in outputs.items():
            self.ids[var] = results[port] if type(port) is int else ids[port]
        if "blocks" in data or "regions" in meta:
            self.ops[-1]["regions"] = self._regions(node)

    def copy(self, var: Node) -> int:
        """The number of a new copy of a value. Only dense tensors need and have one."""
        type = self.types.of(var)
        if type["#"] != "0.t_dtensor":
            return self.id_of(var)
        return self.emit("pd_op.assign", {}, [self.id_of(var)], [type])[0]

    def _default(self, op_type: str, port: int, attrs: Attrs) -> int:
        """An operand attribute that a hand-typed op states as a plain value, or leaves out."""
        entry = PIR_OPS[op_type]
        name = entry.inputs[port].name if port < len(entry.inputs) else ""
        if name not in entry.operands:
            return 0
        value = attrs.pop(name, entry.operands[name][1])
        if value is None:
            if entry.inputs[port].optional:
                return 0
            raise GraphlabError(f"{op_type} needs its attribute {name!r}")
        call = self.block.dialect.operand(self.block.signature(op_type), name, value)
        assert isinstance(call, Call)
        shape = call.keywords.get("shape") or [len(call.keywords["value"])]
        type = encode_type(Type(call.keywords["dtype"], tuple(shape)), {})
        return self.emit(call.type, call.keywords, [], [type])[0]

    def _result_type(self, node: Node, port: int, var: Node | None) -> Json:
        if var is not None:
            return self.types.of(var)
        data = self.block.nodes[node]
        if data["op"] == ops.FETCH:
            return self.types.of(self.block.inputs(node)[0])
        slots = PIR_OPS[data["op"]].outputs
        is_optional = port < len(slots) and slots[port].optional and not slots[port].scratch
        if port in data.get("meta", {}).get("omitted", ()) or is_optional:
            return NULL
        return encode_type(Type(self.types.likely_dtype(node, port) or "float32"), {})

    def _regions(self, node: Node) -> list[Json]:
        data = self.block.nodes[node]
        names = ops.REGION_NAMES.get(data["op"], ())
        held: dict[int, list[Block]] = {}
        for position, (name, child) in enumerate(self.block.children(node).items()):
            numbered = re.fullmatch(r"region(\d+)\.\d+", name)
            usual = names.index(name) if name in names else position
            held.setdefault(int(numbered[1]) if numbered else usual, []).append(child)
        return [
            {
                "#": f"region_{next(self.file.regions)}",
                "blocks": [self._write_child(child) for child in held.get(index, ())],
            }
            for index in range(_count(held, data.get("meta", {}).get("regions", 0)))
        ]

    def _write_child(self, child: Block) -> Json:
        writer = BlockWriter(self.file, child, self)
        spelled = writer.write()
        self.overwrites.nested |= writer.overwrites.direct & writer.outer
        return spelled


class _RootWriter(BlockWriter):
    """Block 0. Paddle lists inputs and outputs in the order of their ops, so these keep theirs."""

    def __init__(self, file: File, block: Block) -> None:
        super().__init__(file, block, None)
        self.inputs: list[Node] = list(block.info.get("inputs", ()))
        self.input_names: list[str] = []
        self.unfed = set(self.inputs)
        self.fetches, added = end_ops(block, "outputs", (ops.FETCH,), file.to_run)
        self.columns = sorted([*self.fetches.values(), *(column for column, _ in added)])
        self.waiting: dict[int, tuple[Node | None, Node, int]] = {}
        self.unfetched: dict[Node, list[int]] = {}
        for column, var in added:
            self.unfetched.setdefault(var, []).append(column)
        self.output_names: list[str] = []
        stated = (block.nodes[op]["attrs"].get("name", "") for op in self.fetches)
        self.fetch_names = FreshNames(stated, one_count=True)

    def id_of(self, var: Node) -> int:
        while var in self.unfed:
            self._feed(self.inputs[len(self.input_names)])
        return super().id_of(var)

    def _feed(self, var: Node) -> None:
        self.unfed.discard(var)
        op, (dtype, shape) = self.block.producer(var), self.block.declared_type(var)
        stated = {} if op is None else self.block.nodes[op]["attrs"]
        attrs: Attrs = {"name": self.block.nodes[var]["name"]}
        self.input_names.append(attrs["name"])
        if op is None or self.block.nodes[op]["op"] == ops.DATA:
            attrs |= {"shape": dims_of(shape), "dtype": dtype}
        if op is None:
            (self.ids[var],) = self.emit(ops.DATA, attrs, [], [self.types.of(var)])
        else:
            super().write_op(op, attrs | stated | {"name": attrs["name"]})

    def write_op(self, node: Node, attrs: Attrs | None = None, first: int | None = None) -> None:
        block = self.block
        op_type = block.nodes[node]["op"]
        if op_type == ops.FETCH:
            if node in self.fetches:
                self._fetch(self.fetches[node], node, block.inputs(node)[0])
            return
        if op_type in (ops.DATA, ops.FEED) and (made := block.results(node)):
            if made[0] in self.unfed or made[0] in self.ids:
                self.id_of(made[0])
                return
        # An output that has no fetch op yet is fetched before it can be overwritten.
        self._fetch_stored([var for var in block.pred[node] if not block.pred[var]])
        super().write_op(node, attrs, first)
        self._fetch_stored(list(block.succ[node]))

    def _fetch_stored(self, values: list[Node]) -> None:
        for var in values:
            if var in self.unfetched and "storage" in self.block.nodes[var]:
                for column in self.unfetched.pop(var):
                    self._fetch(column, None, var)

    def _fetch(self, column: int, node: Node | None, var: Node) -> None:
        number = self.id_of(var)
        is_next = column == self.columns[len(self.output_names)]
        if not is_next and "storage" in self.block.nodes[var]:
            number = self.copy(var)
        self.waiting[column] = node, var, number
        while self.waiting and (column := self.columns[len(self.output_names)]) in self.waiting:
            node, var, number = self.waiting.pop(column)
            attrs = {} if node is None else dict(self.block.nodes[node]["attrs"])
            if "name" not in attrs or self.file.to_run:
                hint = f"graphlab_{column}" if self.file.to_run else self.block.nodes[var]["name"]
                attrs["name"] = self.fetch_names.fresh(hint)
            self.output_names.append(attrs["name"])
            if node is None:
                self.emit(ops.FETCH, attrs | {"col": column}, [number], [self.types.of(var)])
            else:
                super().write_op(node, attrs | {"col": column}, number)

    def finish(self) -> None:
        for var in self.inputs:
            self.id_of(var)
        for var, columns in self.unfetched.items():
            for column in columns:
                self._fetch(column, None, var)
        self.ops[:0] = self.file.head


def _count(ports: Iterable[Port], at_least: int) -> int:
    return max([at_least, *(port + 1 for port in ports if type(port) is int)])

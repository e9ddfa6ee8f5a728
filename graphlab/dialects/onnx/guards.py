"""What keeps a rewritten ONNX model loading, and running its integer kernels."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from onnx import defs

from graphlab.dialects.onnx.dtypes import SCHEMA_DTYPES
from graphlab.dialects.onnx.kernels import FLOAT, INDICES, has_kernels, runs, typing_of
from graphlab.dialects.onnx.opsets.contrib import is_contrib
from graphlab.dialects.onnx.schemas import is_known, opset, opsets, schema, signature_of
from graphlab.errors import Decline
from graphlab.ir.adjacency import Neighbours, Node, Port
from graphlab.ir.block import Block
from graphlab.ir.edit.literals import checked_attrs
from graphlab.ir.edit.primitives import Recorder
from graphlab.ir.hooks.guards import Guards, LinkedOp

MAX_WITNESSES = 4  # readers that are asked about a value of unknown type
_UNKNOWN = "?"
_SPELLED = {dtype: spelled for spelled, dtype in SCHEMA_DTYPES.items()}
_INTEGER_PRODUCTS = ("MatMulInteger", "ConvInteger")


class _Plain(NamedTuple):
    """The use of an op that needs no closer look: float32 data, and indices of the usual types."""

    dtypes: Mapping[Port, Collection[str]]
    data_ports: frozenset[Port]


class OnnxGuards(Guards):
    """Element types by the schemas and by onnxruntime's kernels, and the ops of quantisation."""

    provenance_meta = ("doc_string", "metadata_props")
    quantizers = frozenset(
        {"QuantizeLinear", "com.microsoft::QuantizeLinear", "DynamicQuantizeLinear"}
    )
    # The casts and products after the dynamic ops are a dequantisation, spelled out.
    dequantizers = frozenset(
        {"DequantizeLinear", "com.microsoft::DequantizeLinear", "DynamicQuantizeLinear"}
    ).union(_INTEGER_PRODUCTS)
    bystanders = frozenset({"Identity", "Shape", "Size"})

    def __init__(self, block: Block) -> None:
        super().__init__(block)
        self.nodes, self.pred = block.nodes, block.pred
        self._plain: dict[str, _Plain | None] = {}
        self._dtypes: dict[Node, str] = {}
        self._typed_like: dict[str, frozenset[Port]] = {}

    def is_known(self, op_type: str) -> bool:
        return is_known(self.block, op_type)

    def is_dequantized(self, var: Node) -> bool:
        nodes, pred = self.nodes, self.pred
        for op in pred.get(var, ()):
            if nodes[op].get("op") == "Cast":
                makers = (nodes[maker].get("op") for source in pred[op] for maker in pred[source])
                return any(maker in _INTEGER_PRODUCTS for maker in makers)
        return super().is_dequantized(var)

    def surely_takes(self, op_type: str, reads: Mapping[Node, Collection[Port]]) -> bool:
        try:
            plain = self._plain[op_type]
        except KeyError:
            found = schema(self.block, op_type)
            plain = self._plain[op_type] = _plain_use(found) if found else None
        if plain is None:
            return True
        nodes, (dtypes, data_ports) = self.nodes, plain
        for var, ports in reads.items():
            dtype = nodes[var].get("dtype") or self._dtype(var)
            if dtype != "float32" or not data_ports.issuperset(ports):
                for port in ports:
                    if dtype not in dtypes.get(port, ()):
                        return False
        return bool(data_ports)

    def _dtype(self, var: Node) -> str | None:
        """A value's element type. Following type variables upstream is cheaper than inference."""
        nodes, pred, known, path = self.nodes, self.pred, self._dtypes, []
        while (dtype := known.get(var) or nodes[var].get("dtype")) is None:
            path.append(var)
            source = self._of_same_type(var) if pred[var] else None
            if source is None:
                dtype = self.block.type(var).dtype
                break
            var = source
        for var in path:
            known[var] = dtype or _UNKNOWN
        return None if dtype == _UNKNOWN else dtype

    def _of_same_type(self, var: Node) -> Node | None:
        """An operand that the producer's schema gives the type of this result, if possible
        one with a declared type.
        """
        for op, results in self.pred[var].items():
            op_type = self.nodes[op]["op"]
            if op_type not in self._typed_like:
                self._typed_like[op_type] = _typed_like_result(schema(self.block, op_type))
            if 0 in results:
                typed_like, reads = self._typed_like[op_type], self.pred[op]
                alike = [x for x in reads if not typed_like.isdisjoint(reads[x])]
                declared = (x for x in alike if self.nodes[x].get("dtype"))
                return next(declared, alike[0] if alike else None)
        return None

    def admit(self, edit: Recorder, op: Node) -> None:
        """Hold a new op of onnxruntime's own to its schema, and import its domain."""
        data = self.nodes[op]
        found = schema(edit, data["op"])
        if found is None or not is_contrib(found.domain, found.name):
            return
        signature = replace(signature_of(found), closed=True)
        checked_attrs(signature, data["attrs"])
        if fault := signature.fault(edit.inputs(op), data["attrs"]):
            raise Decline(f"{signature.type} {fault}", "opset")
        body = edit
        while body.owner is not None and body.parent is not None:
            body = body.parent
        for block in (body, edit.root):
            if found.domain not in opsets(block):
                block.set_info(opsets={**opsets(block), found.domain: found.since_version})

    def why_mistyped(
        self, op: Node, new: Collection[Node], removed: Sequence[LinkedOp], strict: bool
    ) -> str | None:
        block, op_type = self.block, self.nodes[op]["op"]
        found = schema(block, op_type)
        if found is None:
            return None
        allowed, binding = typing_of(found).allowed, dict[str, str]()
        unknown: dict[str, list[Node]] = {}
        for var, name in _variables(found, self.pred[op], block.succ[op]):
            if spelled := _SPELLED.get(self._dtype(var) or ""):
                if spelled not in allowed[name]:
                    dtype, version = SCHEMA_DTYPES[spelled], opset(block, found.domain)
                    return f"{op_type} takes no {dtype} as {name} in opset {version}"
                binding.setdefault(name, spelled)
            else:
                unknown.setdefault(name, []).append(var)
        if _lacks_kernel(found, binding) and all(map(self._ran, removed)):
            names = " and ".join(dict.fromkeys(SCHEMA_DTYPES[t] for t in binding.values()))
            return f"onnxruntime has no {op_type} for {names}"
        for name, values in unknown.items():
            limits = [] if name in binding else list(self._limits(values, new, removed))
            if limits and (possible := frozenset.intersection(*limits)):
                taken = {t for t in possible & allowed[name] if not _lacks_kernel(found, {name: t})}
                if not taken or (strict and taken != possible):
                    return f"{op_type} may not take the type of {block.describe(values[0])}"
        return None

    def _ran(self, op: LinkedOp) -> bool:
        """Whether the runtime may have run an op. If not, the model is meant for another."""
        found = schema(self.block, op.data["op"])
        if found is None:
            return True
        present = ((v, n) for v, n in _variables(found, op.reads, op.writes) if v in self.nodes)
        binding = {n: t for v, n in present if (t := _SPELLED.get(self._dtype(v) or ""))}
        return runs(found, binding) is not False

    def _limits(
        self, values: list[Node], new: Collection[Node], removed: Sequence[LinkedOp]
    ) -> Iterator[frozenset[str]]:
        """The types that each old op around these values lets them have."""
        pred, succ = self.pred, self.block.succ
        near = (op for var in values for op in (*pred[var], *islice(succ[var], MAX_WITNESSES)))
        ops = [(self.nodes[op], pred[op], succ[op]) for op in near if op not in new]
        for data, reads, writes in (*ops, *(op[1:] for op in removed)):
            if found := schema(self.block, data["op"]):
                for var, name in _variables(found, reads, writes):
                    if var in values:
                        allowed = typing_of(found).allowed[name]
                        yield frozenset(t for t in allowed if runs(found, {name: t}) is not False)


def _lacks_kernel(found: defs.OpSchema, binding: Mapping[str, str]) -> bool:
    """For a new op, doubt counts as lack, unless the op is not the runtime's business at all."""
    verdict = runs(found, binding)
    return verdict is False or (verdict is None and has_kernels(found))


def _variables(
    found: defs.OpSchema, reads: Neighbours, writes: Neighbours
) -> Iterator[tuple[Node, str]]:
    """Each value of an op, with its type variable."""
    typing = typing_of(found)
    for row, names in ((reads, typing.inputs), (writes, typing.outputs)):
        for var, ports in row.items():
            for port in ports:
                if type(port) is int and names and (name := names[min(port, len(names) - 1)]):
                    yield var, name


def _typed_like_result(found: defs.OpSchema | None) -> frozenset[Port]:
    if found is None:
        return frozenset()
    inputs, outputs, _ = typing_of(found)
    return frozenset(port for port, name in enumerate(inputs) if name and (name,) == outputs[:1])


@lru_cache(maxsize=4096)
def _plain_use(found: defs.OpSchema) -> _Plain:
    inputs, _, allowed = typing_of(found)
    free = [name for name, types in allowed.items() if len(types) > 1 and types != INDICES]
    if is_contrib(found.domain, found.name) or len(free) != 1 or FLOAT not in allowed[free[0]]:
        return _Plain({}, frozenset())
    dtypes: dict[Port, Collection[str]] = {
        port: {"float32"} if name in free else {SCHEMA_DTYPES.get(t, t) for t in allowed[name]}
        for port, name in enumerate(inputs)
        if name
    }
    return _Plain(dtypes, frozenset(port for port, name in enumerate(inputs) if name in free))

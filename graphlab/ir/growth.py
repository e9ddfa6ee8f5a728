"""The first half of an edit: adds the ops and constants that a replacement's terms stand for."""

from __future__ import annotations

from collections.abc import Container, Iterable
from typing import Any

from graphlab.errors import Decline, GraphlabError
from graphlab.ir.adjacency import Data, Node, Port
from graphlab.ir.handles import Value
from graphlab.ir.journal import Origin
from graphlab.ir.literals import checked_attrs, constant_data, operand_dtype
from graphlab.ir.primitives import Recorder
from graphlab.ir.review import Review
from graphlab.ir.signature import Signature
from graphlab.ir.terms import Call, Result, Term

Claims = list[tuple[Any, Node]]  # which result of a call takes over which old value


class Growth:
    """Holds the state of the edit under way in one block, and builds its new nodes."""

    def __init__(self, block: Recorder) -> None:
        self.block = block
        self.nodes, self.pred, self.succ = block.nodes, block.pred, block.succ
        self.protected = block.protected
        self._usable: dict[str, Signature] = {}
        self.review = Review(block)
        self.begin((), 0, "")

    def begin(self, upstream: Container[Node], order: float, hint: str) -> None:
        """Start an edit. Reading a value in `upstream` is known not to make a cycle."""
        self.upstream = upstream
        self.order = order
        self.hint = hint
        self.origin: Origin | None = None  # for the new ops that replace none in particular
        self.claims: dict[Call, Claims] = {}
        self.built: dict[Call, Node] = {}
        self.fresh: list[Node] = []
        self.superseded: dict[Node, Node] = {}  # value: the producer that it is taken from
        self.forwards: list[tuple[Node, Any]] = []
        self.rewired: list[tuple[Node, Node]] = []
        self.delicate = False  # whether cycles and hazards need a look

    def type_fresh_values(self) -> None:
        """Give the values that this edit made their inferred types."""
        for var in self.fresh:
            if var in self.nodes:
                data = self.nodes[var]
                data["dtype"], shape = self.block.proved.declaration(self.block, var)
                if shape is not None:  # else it keeps what the replacement stated
                    data["shape"] = shape

    def value_of(self, term: Any) -> Node:
        """The value that a term stands for, with its ops and constants added if need be."""
        if isinstance(term, Value):
            var = term.node
            if var not in self.upstream:
                if var not in self.nodes:
                    raise GraphlabError("a replacement uses a value that is not in this block")
                self.delicate = True
            if "storage" in self.nodes[var]:
                self.delicate = True
            return var
        if not isinstance(term, Term):
            return self.block.add_var(self.hint, **constant_data(term))
        if not isinstance(term, Call | Result):
            raise GraphlabError(f"{term!r} belongs in a pattern, not in a replacement")
        call, key = (term, 0) if isinstance(term, Call) else (term.call, term.key)
        op = self.built[call] if call in self.built else self._build(call)
        port = self.block.signature(self.nodes[op]["op"]).output_port(key)
        for var, keys in self.succ[op].items():
            if port in keys:
                return var
        var = self._fresh_value(self.nodes[op]["op"])
        self.block.link(op, var, port)
        return var

    def _signature(self, op_type: str) -> Signature:
        signature = self.block.signature(op_type)
        problem = self.block.dialect.why_unavailable(self.block, signature.type)
        if problem:
            raise Decline(problem, "opset")
        self._usable[op_type] = signature
        return signature

    def _prepare(self, written: Call) -> tuple[Call, Signature, dict[Port, Any], Data]:
        """A call as the format spells it, with its inputs and attributes. Raises Decline."""
        block = self.block
        call = block.dialect.lower(block, written)
        signature = self._usable.get(call.type) or self._signature(call.type)
        arguments, attrs = signature.place(call)
        if signature.operand_attrs:
            arguments = arguments | self._operand_attrs(signature, arguments, attrs)
        attrs = checked_attrs(signature, attrs) if attrs else attrs
        if signature.closed and not call.data and (fault := signature.fault(arguments, attrs)):
            raise Decline(f"{signature.type} {fault}", "opset")
        return call, signature, arguments, attrs

    def only_reads(self, term: Any, values: Container[Node]) -> bool:
        """Whether a term is one valid op on these values alone. It builds nothing, or declines."""
        if type(term) is not Call:
            return False
        _, signature, arguments, _ = self._prepare(term)
        reads: dict[Node, list[Port]] = {}
        for port, argument in arguments.items():
            if type(argument) is not Value or argument.node not in values:
                return False
            reads.setdefault(argument.node, []).append(port)
        return self.review.guards.surely_takes(signature.type, reads)

    def _build(self, written: Call) -> Node:
        block = self.block
        call, signature, arguments, attrs = self._prepare(written)
        if not signature.closed:  # inference will not see through this op
            for old in self.superseded:
                block.proved.keep(block, old)
        inputs: dict[Port, Node] = {}
        for port, argument in arguments.items():
            if isinstance(argument, Term):
                inputs[port] = self.value_of(argument)
        if len(inputs) < len(arguments):
            self._add_constants(signature, arguments, inputs)
        is_special = call.ports is not None or len(self.superseded) > 1
        outputs: dict[Port, Node] = {}
        for key, old in self.claims.get(written, ()):
            port = signature.first_output if key == 0 else signature.output_port(key)
            if port in outputs:  # several old values become one: the first survives
                del self.superseded[old]
                self.forwards.append((old, Result(written, key)))
            else:
                outputs[port] = old
        for port in (
            self._result_ports(signature, call) if call.results else signature.required_outputs
        ):
            if port not in outputs:
                outputs[port] = self._fresh_value(signature.type)
                if type(call.results) is dict:
                    self.nodes[outputs[port]].update(call.results[port])
        data = {"kind": "op", "op": signature.type, "attrs": attrs, "order": self.order}
        op = block.add_node(data | call.data if call.data else data, inputs, outputs)
        self.built[written] = op
        origin = self._origin_of(written) if is_special else self.origin
        self.review.made.append((op, origin, written in self.claims or written.repeats is not None))
        if block.dialect.has_storage and block.dialect.overwrites(block, op):
            self.delicate = True
        return op

    def _origin_of(self, call: Call) -> Origin | None:
        """The named op that a call repeats, or else the one whose result it takes over."""
        claimed = (self.superseded.get(old) for _, old in self.claims.get(call, ()))
        for op in (call.repeats, *claimed):
            if (
                op is not None
                and op in self.nodes
                and (op != call.repeats or "name" in self.nodes[op])
            ):
                return op, self.nodes[op]
        return self.origin

    @staticmethod
    def _result_ports(signature: Signature, call: Call) -> Iterable[Port]:
        if isinstance(call.results, int):
            return [signature.output_port(index) for index in range(call.results)]
        return call.results

    def _operand_attrs(
        self, signature: Signature, arguments: dict[Port, Any], attrs: dict[str, Any]
    ) -> dict[Port, Any]:
        operands = {}
        for name, port in signature.operand_attrs.items():
            value = attrs.pop(name, None)
            if value is None and port not in arguments:
                value = signature.attrs.get(name)
            if value is not None:
                operands[port] = self.block.dialect.operand(signature, name, value)
        return operands

    def _add_constants(
        self, signature: Signature, arguments: dict[Port, Any], inputs: dict[Port, Node]
    ) -> None:
        for port, argument in arguments.items():
            if port not in inputs:
                dtype = operand_dtype(self.block, signature, port, argument, inputs)
                slot = signature.input_slot(port)
                hint = f"{self.hint}_{slot.name.lower() if slot else 'const'}"
                inputs[port] = self.block.add_var(hint, **constant_data(argument, dtype))

    def _fresh_value(self, op_type: str) -> Node:
        short = op_type.rpartition(".")[2].rpartition(":")[2].lower()
        # Rewrites of rewrites would otherwise grow names without end.
        self.fresh.append(self.block.add_var(f"{self.hint[:80]}_{short}"))
        return self.fresh[-1]

"""Puts new ops in the place of old values, and removes what that leaves unused.

A replaced value keeps its node, and with it its name, type and readers: only its producer changes.
"""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence

from graphlab.errors import Decline, GraphlabError
from graphlab.ir.adjacency import Attrs, Neighbours, Node, NodeData, Port
from graphlab.ir.edit.dependencies import Dependencies
from graphlab.ir.edit.journal import Origin
from graphlab.ir.edit.literals import (
    checked_attrs,
    constant_data,
    constant_for,
    operand_dtype,
    with_operand_attrs,
)
from graphlab.ir.edit.primitives import Recorder
from graphlab.ir.edit.review import Review
from graphlab.ir.graph import AFTER
from graphlab.ir.schema import Signature
from graphlab.ir.terms import Call, Result, Term
from graphlab.ir.values import Value

Arguments = Mapping[Port, object]
LoneOp = tuple[Call, Signature, dict[Port, Node], Attrs]  # with its inputs by port
Claims = list[tuple[Port, Node]]  # which result of a call takes over which old value


def _is_positional(call: Call) -> bool:
    return not call.keywords and call.ports is None and not call.data


class Replacer:
    """Carries out the replacements in one block, and holds the state of the one under way."""

    def __init__(self, block: Recorder) -> None:
        self.block = block
        self.nodes, self.pred, self.succ = block.nodes, block.pred, block.succ
        self.protected = block.protected
        self._usable: dict[str, Signature] = {}
        # Rules make the same few calls again and again, so what is found of one is kept.
        self._placed: dict[tuple[object, ...], tuple[Signature, tuple[Port, ...]]] = {}
        self.review = Review(block)
        self._dependencies: Dependencies | None = None
        self.begin((), 0, "")

    def forget_op_types(self) -> None:
        """Drop what was found of calls, after a change of the ops' versions."""
        self._usable.clear()
        self._placed.clear()
        self.review.guards = self.block.dialect.guards(self.block)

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
        self.forwards: list[tuple[Node, object]] = []
        self.rewired: list[tuple[Node, Node]] = []
        self.needs_hazard_check = False  # whether cycles and hazards need a look

    def replace_all_uses(
        self,
        olds: Sequence[Node],
        news: Sequence[object],
        matched: Container[Node],
        upstream: Container[Node] = (),
    ) -> None:
        """Let each of `news` stand for the old value beside it; None leaves one as it is.

        Raises Decline and leaves the rollback to the caller. Ops in `matched` may go even if
        they have effects.
        """
        nodes, pred = self.nodes, self.pred
        mark = len(self.block.journal.entries)
        producers: list[Node] = []
        self.begin(upstream, 0, nodes[olds[0]]["name"])
        for old, new in zip(olds, news):
            if new is None:
                continue
            producers += pred[old]
            if "storage" in nodes[old]:
                self.needs_hazard_check = True
            if pred[old] and (type(new) is Call or type(new) is Result):
                call, key = (new, 0) if isinstance(new, Call) else (new.call, new.key)
                self.claims.setdefault(call, []).append((key, old))
                self.superseded[old] = producers[-1]
            else:
                self.forwards.append((old, new))
        if producers:
            self.origin = producers[0], nodes[producers[0]]
        if len(olds) > 1:
            self.needs_hazard_check = True
            self.order = min((nodes[op].get("order", 0) for op in producers), default=0)
        elif producers:
            self.order = nodes[producers[0]].get("order", 0)
        for call in self.claims:
            if call not in self.built:
                self._build(call)
        if self.forwards:
            self._forward_all()
        self.sweep(producers[:], matched)
        for old, producer in self.superseded.items():
            if producer in pred.get(old, ()):
                if not self.rewired and not any(map(self._is_used, self.superseded)):
                    # Or the result that it is left with would be replaced again, for ever.
                    message = f"{self.block.describe(producer)} is needed for its other results"
                    raise Decline(message, "read_outside", producer)
                self._give_spare_result(producer, old)
        if self.needs_hazard_check or self._dependencies:
            if self._dependencies is None:
                self.block.journal.rollback(mark)
                self.dependencies()
                return self.replace_all_uses(olds, news, matched, upstream)
            self._dependencies.update(mark, self.built.values(), self.rewired, producers)
        if self.fresh:
            self.type_fresh_values()

    # The commonest rewrite puts one op, which reads only the match's inputs, in the place of a
    # match with one output. That can make no cycle, and the whole match goes.

    def lone_op(self, term: object, values: Container[Node]) -> LoneOp | None:
        """A term that is one op of the table on just these values, with one result. May decline."""
        if type(term) is not Call:
            return None
        call, signature, arguments, attrs = self._prepare(term)
        if call.ports or call.results or call.data or not signature.closed:
            return None
        inputs = {}
        for port, argument in arguments.items():
            if type(argument) is not Value or argument.node not in values:
                return None
            inputs[port] = argument.node
        is_lone = signature.required_outputs == (signature.first_output,)
        return (term, signature, inputs, attrs) if is_lone else None

    def collapse(self, ops: Sequence[Node], old: Node, lone: LoneOp) -> bool:
        """Replace ops, producers first, of whose results only `old` is used elsewhere.

        Changes nothing and returns False if the order of other ops needs a look.
        """
        if self._dependencies:
            return False
        block, root, (call, signature, inputs, attrs) = self.block, ops[-1], lone
        mark, origin = len(block.journal.entries), self.nodes[root]
        order = origin.get("order", 0)
        data: NodeData = {"kind": "op", "op": signature.type, "attrs": attrs, "order": order}
        op = block.add_node(data, inputs, {signature.first_output: old})
        self.built, self.superseded, self.needs_hazard_check = {call: op}, {old: root}, False
        if unused := self._remove(ops[::-1]):
            self.sweep(unused, ())
        if self.needs_hazard_check:
            block.journal.rollback(mark)
            return False
        self.review.made.append((op, (root, origin), True))
        return True

    def dependencies(self) -> Dependencies:
        """The indexes for cycles and hazards. Ask between edits, while the graph is valid."""
        if self._dependencies is None:
            self._dependencies = Dependencies(self.block)
            self.block.on_rollback(self.invalidate_dependencies)
        return self._dependencies

    def invalidate_dependencies(self) -> None:
        """Drop the indexes, after changes that went past them."""
        self._dependencies = None

    # Building the new ops.

    def value_of(self, term: object) -> Node:
        """The value that a term stands for, with its ops and constants added if need be."""
        if isinstance(term, Value):
            var = term.node
            if var not in self.upstream:
                if var not in self.nodes:
                    raise GraphlabError("a replacement uses a value that is not in this block")
                self.needs_hazard_check = True
            if "storage" in self.nodes[var]:
                self.needs_hazard_check = True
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

    def type_fresh_values(self) -> None:
        """Give the values that this edit made their inferred types."""
        for var in self.fresh:
            if var in self.nodes:
                data = self.nodes[var]
                data["dtype"], shape = self.block.proved.declaration(self.block, var)
                if shape is not None:  # else it keeps what the replacement stated
                    data["shape"] = shape

    def _build(self, written: Call) -> Node:
        block = self.block
        call, signature, arguments, attrs = self._prepare(written)
        if not signature.closed and block.dialect.trait(block, signature.type) is None:
            # Inference will not see through this op.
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
        results = call.results or signature.required_outputs
        if isinstance(results, int):
            results = tuple(map(signature.output_port, range(results)))
        for port in results:
            if port not in outputs:
                outputs[port] = self._fresh_value(signature.type)
                if type(call.results) is dict:
                    self.nodes[outputs[port]].update(call.results[port])
        data: NodeData = {"kind": "op", "op": signature.type, "attrs": attrs, "order": self.order}
        op = block.add_node(data | call.data if call.data else data, inputs, outputs)
        self.built[written] = op
        origin = self._origin_of(written) if is_special else self.origin
        self.review.made.append((op, origin, written in self.claims or written.repeats is not None))
        if block.dialect.has_storage and block.dialect.overwrites(block, op):
            self.needs_hazard_check = True
        return op

    def _prepare(self, written: Call) -> tuple[Call, Signature, Arguments, Attrs]:
        """A call as the format spells it, with its inputs and attributes. Raises Decline."""
        block = self.block
        call = block.dialect.lower(block, written)
        form = (call.type, *map(type, call.args)) if _is_positional(call) else ()
        if placed := self._placed.get(form):
            return call, placed[0], dict(zip(placed[1], call.args)), {}
        if (signature := self._usable.get(call.type)) is None:
            signature = block.signature(call.type)
            if problem := block.dialect.why_unavailable(block, signature.type):
                raise Decline(problem, "opset")
            self._usable[call.type] = signature
        arguments, attrs = signature.place(call)
        if signature.operand_attrs:
            arguments = with_operand_attrs(block, signature, arguments, attrs)
        attrs = checked_attrs(signature, attrs) if attrs else attrs
        if signature.closed and not call.data and (fault := signature.fault(arguments, attrs)):
            raise Decline(f"{signature.type} {fault}", "opset")
        if form and not attrs and not signature.operand_attrs:
            if all(isinstance(argument, Term) for argument in call.args):
                self._placed[form] = signature, tuple(arguments)
        return call, signature, arguments, attrs

    def _add_constants(
        self, signature: Signature, arguments: Arguments, inputs: dict[Port, Node]
    ) -> None:
        for port, argument in arguments.items():
            if port not in inputs:
                data = self.block.dialect.number(argument) or constant_data(
                    argument, operand_dtype(self.block, signature, port, argument, inputs)
                )
                slot = signature.input_slot(port)
                hint = f"{self.hint}_{slot.name.lower() if slot else 'const'}"
                inputs[port] = self.block.add_var(hint, **data)

    def _origin_of(self, call: Call) -> Origin | None:
        """The named op that a call repeats, or else the one whose result it takes over."""
        claimed = (self.superseded.get(old) for _, old in self.claims.get(call, ()))
        for op in (call.repeats, *claimed):
            if op is not None and (data := self.nodes.get(op)):
                if op != call.repeats or "name" in data:
                    return op, data
        return self.origin

    def _fresh_value(self, op_type: str) -> Node:
        title = self.block.dialect.syntax.title(op_type)
        short = title.rpartition(".")[2].rpartition(":")[2].lower()
        # Rewrites of rewrites would otherwise grow names without end.
        self.fresh.append(self.block.add_var(f"{self.hint[:80]}_{short}"))
        return self.fresh[-1]

    # Moving uses. A protected value stays: it is written directly, or else by a copy.

    def _forward_all(self) -> None:
        """Let existing values and constants stand for old ones."""
        moved: dict[Node, Node] = {}
        for old, new in self.forwards:  # grows while it is walked
            if not isinstance(new, Term):
                new = constant_for(self.block, old, new)
                if self._become_constant(old, new):
                    continue
            if isinstance(new, Value) and new.node in moved:
                new = Value(self.block, moved[new.node])
            var = self.value_of(new)
            if var == old:
                continue
            if old not in self.protected:
                self.move_readers(old, var)
                moved[old] = var
                if not self.pred[old]:
                    self._drop_if_unused(old)
            elif self._take_name(old, var):
                moved[var] = old
            else:
                self._copy_into(old, var)

    def _become_constant(self, old: Node, value: object) -> bool:
        data = self.nodes[old]
        if old in self.protected or "storage" in data or not self.pred[old]:
            return False
        self.superseded[old] = next(iter(self.pred[old]))
        self.block.set_data(old, data | constant_data(value))
        self.block.types.pop(old, None)
        return True

    def move_readers(self, old: Node, new: Node) -> None:
        """Point the readers of `old` at `new`, but for the replacement's own ops."""
        block, own = self.block, set(self.built.values())
        for reader, keys in list(self.succ[old].items()):
            if reader not in own or self.pred[old]:
                for port in keys:
                    self.rewire(reader, port, old, new)
        if "storage" in block.nodes[old]:
            self.needs_hazard_check = True

    def rewire(self, reader: Node, port: Port, old: Node, new: Node) -> None:
        """Move one edge."""
        block, storage = self.block, self.nodes[old].get("storage")
        if storage is not None and any(
            self.nodes[result].get("storage") == storage for result in self.succ[reader]
        ):
            message = f"{block.describe(reader)} writes over {block.describe(old)}"
            raise Decline(f"{message}, so it cannot read another value", "ordering", reader)
        if "blocks" in self.nodes[reader] and "storage" in self.nodes[new]:
            written = (self.nodes[result].get("storage") for result in self.succ[reader])
            if self.nodes[new]["storage"] in written:
                message = f"the blocks of {block.describe(reader)} write over {block.describe(new)}"
                raise Decline(f"{message}, so they would read a later version", "ordering", reader)
        block.unlink(old, reader, port)
        block.link(new, reader, port)
        self.rewired.append((new, reader))
        if block.dialect.has_storage:
            self.needs_hazard_check = True  # an ordering may have rested on the old edge

    def _take_name(self, output: Node, var: Node) -> bool:
        """Have the producer of `var` write a protected value directly, if it can."""
        block, producer = self.block, self.block.producer(var)
        if producer is None or var in self.protected or not self.pred[output]:
            return False
        if "storage" in self.nodes[var] or "storage" in self.nodes[output]:
            return False
        if var in self.superseded or producer in self.pred[output]:
            return False
        if "blocks" in self.nodes[producer] or not block.is_pure(producer):
            return False
        self.superseded[output] = next(iter(self.pred[output]))
        ports = list(self.pred[var][producer])
        for reader, keys in list(self.succ[var].items()):
            if reader != self.superseded[output]:
                for port in keys:
                    self.rewire(reader, port, var, output)
        block.remove_node(var)
        for port in ports:
            block.link(producer, output, port)
        self.rewired += [(output, reader) for reader in self.succ[output]]
        self.needs_hazard_check = True
        return True

    def _copy_into(self, output: Node, var: Node) -> None:
        block, producer = self.block, self.block.producer(output)
        if producer is not None and self.nodes[producer]["op"] == block.dialect.copy_op:
            source = block.operands(producer)[0]
            if source == var or all(block.weight(v) is not None for v in (source, var)):
                producer = None  # it is that copy already
        if producer is None or not block.dialect.copy_op:
            raise Decline(f"{block.describe(output)} is an output of the program", "output", output)
        copy = Call(block.dialect.copy_op, (Value(block, var),), {})
        self.claims[copy] = [(0, output)]
        self.superseded[output] = producer
        self._build(copy)

    # Removing dead code.

    def sweep(self, stack: list[Node], matched: Container[Node]) -> None:
        """Remove each of these ops if it is unused, then whatever only they kept alive."""
        succ, protected, superseded = self.succ, self.protected, self.superseded
        while stack:
            op = stack.pop()
            if (results := succ.get(op)) is None:
                continue
            for var in results:
                if succ[var] or var in protected:
                    if superseded.get(var) != op and AFTER not in results[var]:
                        break
            else:
                if op in matched or self.block.is_pure(op):
                    stack += self._remove((op,))

    def _remove(self, ops: Sequence[Node]) -> list[Node]:
        """Remove ops whose results no others need. Returns the ops that may now be unused."""
        nodes, pred, succ, superseded = self.nodes, self.pred, self.succ, self.superseded
        gone, unused = [*ops], list[Node]()
        operands: Neighbours = {}
        for op in ops:
            operands |= pred[op]
            for var, keys in succ[op].items():
                if AFTER in keys:
                    self.needs_hazard_check = True
                elif var not in superseded or superseded[var] != op:
                    if "storage" in nodes[var]:
                        self.needs_hazard_check = True
                    gone.append(var)
        self.block.remove_node(*gone)
        for var, keys in operands.items():
            if AFTER in keys:
                self.needs_hazard_check = True
            elif var in succ and not succ[var]:
                if pred[var]:
                    unused += pred[var]
                else:
                    self._drop_if_unused(var)
        return unused

    def release(self, var: Node) -> None:
        """Remove a value that lost a reader, with its producers, if that was the last one."""
        if self.pred[var]:
            self.sweep(list(self.pred[var]), ())
        else:
            self._drop_if_unused(var)

    def _drop_if_unused(self, var: Node) -> None:
        if "value" in self.nodes[var] and not self.succ[var] and var not in self.protected:
            self.block.remove_node(var)

    def _is_used(self, var: Node) -> bool:
        return bool(self.succ.get(var)) or var in self.protected

    def _give_spare_result(self, producer: Node, old: Node) -> None:
        """An op that stays for its other results still has to write this one somewhere."""
        block = self.block
        if "storage" in self.nodes[old] or not block.is_pure(producer):
            message = f"{block.describe(producer)} has effects and is still needed"
            raise Decline(message, "read_outside", producer)
        if not self.pred[producer].keys().isdisjoint(self.superseded) or self.rewired:
            self.needs_hazard_check = True
        spare = self._fresh_value(self.nodes[producer]["op"])
        for port in self.pred[old][producer]:
            block.unlink(producer, old, port)
            block.link(producer, spare, port)

"""Reads the passes that Paddle's `RegisterPass` serializes, as rules."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from graphlab.dialects.paddle.files.proto import EMPTY, has_unknown_fields, parse, shape_of
from graphlab.dialects.paddle.files.schema import Message, MultiPassDesc
from graphlab.dialects.paddle.passdesc.attributes import (
    ON_OPERATOR,
    Expression,
    Place,
    Scope,
    computed,
    condition,
    constant,
)
from graphlab.errors import Decline, GraphlabError
from graphlab.ir.adjacency import Attrs, NodeData, Port
from graphlab.ir.terms import ANY, Call, Term
from graphlab.ir.values import Value
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.match.variant import MAX_PATTERN_OPS
from graphlab.rewrite.pattern import parameter_name
from graphlab.rewrite.rule import Rule

MAX_FILE_BYTES = 16 * 2**20
_NOT_CONSTRAINTS = ("op_namescope", "op_callstack", "op_device")
SlotPort = tuple[str, int]  # a port of a Paddle op
Results = Sequence[dict[Port, NodeData]]  # for each op, what to declare of its results


def rules_from_passdesc(path: str | Path) -> list[Rule]:
    """One rule for each pair of a serialized MultiPassDesc.

    `gl.apply` gives them one sweep each, in order, as Paddle does. Raises GraphlabError.
    """
    path = Path(path)
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise GraphlabError(f"a PassDesc may have at most {MAX_FILE_BYTES // 2**20} MiB")
        return rules_from_bytes(data, path.stem)
    except OSError as error:
        raise GraphlabError(f"{path}: {error.strerror}") from error
    except GraphlabError as error:
        raise GraphlabError(f"{path}: {error}") from error


def rules_from_bytes(data: bytes, fallback_name: str = "pass") -> list[Rule]:
    """The same for the message itself."""
    message = parse(MultiPassDesc, data)
    if not message.pass_descs:
        raise GraphlabError("it is no Paddle PassDesc, or one with no pattern")
    if has_unknown_fields(message):
        raise GraphlabError("it is no Paddle PassDesc, or one with fields that graphlab lacks")
    name, rules = _text(message.pass_type) or fallback_name, list[Rule]()
    for number, desc in enumerate(message.pass_descs, 1):
        try:
            own = name if len(message.pass_descs) == 1 else f"{name}_{number}"
            rules.append(ImportedRule(own, desc))
        except GraphlabError as error:
            raise GraphlabError(f"pair {number} of {name!r}: {error}") from error
    return rules


def _text(name: str | bytes) -> str:
    if isinstance(name, bytes):
        raise GraphlabError(f"the name {name!r:.60} is not UTF-8")
    return name


def _edges(slots: Sequence[Message]) -> dict[SlotPort, str]:
    edges = [
        ((_text(slot.parameter), index), _text(name))
        for slot in slots
        for index, name in enumerate(slot.arguments)
        if name != EMPTY
    ]
    if len(dict(edges)) < len(edges):
        raise GraphlabError("an op lists one slot twice")
    return dict(edges)


class _Side:
    """The ops of a pattern or of a replacement, which a PassDesc lists in any order."""

    def __init__(self, role: str, descs: Sequence[Message]) -> None:
        if len(descs) > MAX_PATTERN_OPS:
            raise GraphlabError(f"a {role} may have at most {MAX_PATTERN_OPS} ops")
        self.role = role
        self.types = [_text(desc.type) for desc in descs]
        for op_type in self.types:
            if op_type == ANY or not re.fullmatch(r"\w+", op_type):
                raise GraphlabError(f"{op_type!r} is no op type")
        self.inputs = [_edges(desc.inputs) for desc in descs]
        self.outputs = [_edges(desc.outputs) for desc in descs]
        self.attrs = [dict(map(self._attribute, desc.attrs)) for desc in descs]
        self.writers: dict[str, tuple[int, SlotPort]] = {}
        self.updates: dict[str, tuple[int, SlotPort]] = {}  # names that an op reads and writes back
        for index, outputs in enumerate(self.outputs):
            for port, name in outputs.items():
                if name in self.writers or name in self.updates:
                    raise GraphlabError(f"the {role} writes {name!r} twice")
                is_update = name in self.inputs[index].values()
                (self.updates if is_update else self.writers)[name] = index, port
        read = [name for inputs in self.inputs for name in inputs.values()]
        for name in self.updates:
            if sum(name in inputs.values() for inputs in self.inputs) > 1:
                raise GraphlabError(f"the {role} overwrites {name!r}, which another op of it reads")
        self.free = [name for name in dict.fromkeys(read) if name not in self.writers]
        self.sources = {
            index: [self.writers[name][0] for name in inputs.values() if name in self.writers]
            for index, inputs in enumerate(self.inputs)
        }
        try:
            self.order = list(TopologicalSorter(self.sources).static_order())
        except CycleError as error:
            raise GraphlabError(f"the {role} has a cycle") from error

    def __str__(self) -> str:
        return " + ".join(self.types[index] for index in self.order) or "nothing"

    def _attribute(self, attr: Message) -> tuple[str, object]:
        return _text(attr.name), constant(attr, f"the attribute {attr.name!r} in the {self.role}")

    def require_reached(self, results: list[tuple[int, SlotPort]]) -> None:
        """Raise unless these results need every op."""
        needed = {index for index, _ in results}
        for index in reversed(self.order):
            if index not in needed:
                problem = "leads to nothing that the pair returns"
                raise GraphlabError(f"the {self.types[index]} of the {self.role} {problem}")
            needed.update(self.sources[index])

    def calls(
        self, given: Mapping[str, Term], attrs: list[Attrs], results: Results = ()
    ) -> list[Call]:
        """Each op as a call, with `given` standing for the names that no op writes."""
        made: dict[int, Call] = {}
        for index in self.order:
            ports: dict[Port, Term] = {
                port: made[self.writers[name][0]].out(self.writers[name][1])
                if name in self.writers
                else given[name]
                for port, name in self.inputs[index].items()
            }
            declared = results[index] if results else 0
            made[index] = Call(self.types[index], (), attrs[index], ports, declared)
        return [made[index] for index in range(len(made))]


class ImportedRule(Rule):
    """One pair of a PassDesc. As in Paddle, operands keep their order and bind one to one."""

    once = True

    def __init__(self, name: str, desc: Message) -> None:
        self.old, self.new = _Side("pattern", desc.pattern), _Side("replacement", desc.replace)
        if not self.old.types:
            raise GraphlabError("the pattern has no ops")
        self._pair_variables(desc.var_maps)
        scope = Scope(self.old.types, {*self.old.free, *self.old.writers})
        conditions = (*desc.var_attr_conditions, *desc.op_attr_conditions)
        self.requirements = [condition(message, scope) for message in conditions]
        self.attr_maps: list[tuple[int, str, int | None, Expression]] = []
        self.shape_maps: dict[str, Expression] = {}
        for message in (*desc.var_attr_maps, *desc.op_attr_maps):
            self._add_map(message.replace_attr, computed(message.pattern_attr, message, scope))
        description = f"Imported from a PassDesc: {self.old} becomes {self.new}."
        super().__init__(name, self._traceable(), self._build, self._check, description=description)

    def _pair_variables(self, var_maps: Sequence[Message]) -> None:
        old, new = self.old, self.new
        self.arguments: dict[str, str] = {}  # the replacement's name: the pattern's
        returned: dict[str, str] = {}
        for pair in var_maps:
            ours, theirs = _text(pair.pattern_var), _text(pair.replace_var)
            if ours in old.writers:
                is_clear = returned.setdefault(ours, theirs) == theirs
            elif ours in old.free and theirs not in new.writers:
                is_clear = self.arguments.setdefault(theirs, ours) == ours
            elif ours in old.free:
                raise GraphlabError(f"the input {ours!r} is paired with the result {theirs!r}")
            else:  # an argument that the pattern does not use
                is_clear = theirs not in new.writers
            if not is_clear:
                raise GraphlabError(f"{ours!r} and {theirs!r} do not pair up")
        for name in (*new.free, *(name for name in returned.values() if name not in new.writers)):
            if name not in self.arguments:
                raise GraphlabError(f"the replacement uses {name!r}, which the pattern lacks")
        if not returned:
            raise GraphlabError("the pattern returns nothing")
        self.olds = [old.writers[name] for name in returned]
        self.news = [new.writers.get(name, name) for name in returned.values()]
        self.updated = {self.arguments[name]: self._update_of(name) for name in new.updates}
        self.olds += self.updated.values()
        self.news += new.updates.values()
        old.require_reached(self.olds)
        new.require_reached([result for result in self.news if isinstance(result, tuple)])

    def _update_of(self, theirs: str) -> tuple[int, SlotPort]:
        """The pattern's result that writes over what the replacement writes over."""
        old, name = self.old, self.arguments[theirs]
        if name in old.updates:
            return old.updates[name]
        for index, inputs in enumerate(old.inputs):
            for (slot, position), read in inputs.items():
                if read == name and (f"{slot}Out", position) in old.outputs[index]:
                    return index, (f"{slot}Out", position)
        raise GraphlabError(f"the replacement overwrites {name!r}, and the pattern does not")

    def _add_map(self, target: Message, source: Expression) -> None:
        is_whole = not target.HasField("element_index")
        if target.HasField("operation") or target.HasField("element_name"):
            raise GraphlabError(f"{source.text} is mapped to something that cannot be set")
        if target.role == ON_OPERATOR:
            if not 0 <= target.op_index < len(self.new.types):
                raise GraphlabError(f"the replacement has no op number {target.op_index}")
            element = None if is_whole else target.element_index
            self.attr_maps.append((target.op_index, _text(target.name), element, source))
        elif target.name == "shape" and is_whole and target.var_name in self.new.writers:
            self.shape_maps[target.var_name] = source
        else:
            raise GraphlabError("of a variable, only the whole shape of a new one can be set")

    def _traceable(self) -> Callable[..., list[Term]]:
        """The pattern as a function whose parameters are named after the PassDesc's inputs."""
        old, names = self.old, dict[str, None]()
        for name in old.free:
            names[parameter_name(name, names)] = None
        attrs = [{k: v for k, v in own.items() if k not in _NOT_CONSTRAINTS} for own in old.attrs]

        def pattern(*params: Term) -> list[Term]:
            calls = old.calls(dict(zip(old.free, params)), attrs)
            for index, call in enumerate(calls):
                call.named(self._label(index))
            return [calls[index].out(port) for index, port in self.olds]

        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        signature = inspect.Signature([inspect.Parameter(name, kind) for name in names])
        pattern.__signature__ = signature  # type: ignore[attr-defined]
        return pattern

    def _label(self, index: int) -> str:
        return f"{self.old.types[index]} {index}"

    def _place(self, match: Match) -> Place:
        """The match by the PassDesc's names, if it also meets Paddle's stricter terms."""
        old, block = self.old, match.block
        ops = [match[self._label(index)] for index in range(len(old.types))]
        values: dict[str, Value] = dict(zip(old.free, match.bound.values()))
        for op, wanted in zip(ops, old.outputs):
            found, slots = block.outputs(op.node), {slot for slot, _ in wanted}
            if odd := wanted.keys() ^ {p for p in found if isinstance(p, tuple) and p[0] in slots}:
                problem = f"does not have the pattern's {min(odd)[0]} outputs"
                raise Decline(f"{block.describe(op.node)} {problem}", "outputs", op.node)
            values |= {n: Value(block, found[p]) for p, n in wanted.items() if n in old.writers}
        for op, wanted in zip(ops, old.inputs):
            found = block.inputs(op.node)
            if any(found[port] != values[name].node for port, name in wanted.items()):
                problem = "has its operands in the other order, and a PassDesc keeps the order"
                raise Decline(f"{block.describe(op.node)} {problem}", "inputs", op.node)
        return Place(ops, values)

    def _check(self, match: Match) -> bool:
        place = self._place(match)
        first_name: dict[int, str] = {}
        for name, value in place.values.items():
            if (other := first_name.setdefault(value.node, name)) != name:
                problem = f"{other} and {name} are both {value.name!r}"
                raise Decline(f"{problem}, and a PassDesc binds one to one", node=value.node)
        for name, (index, port) in (self.updated | self.old.updates).items():
            if place.ops[index].out(port).name != place.values[name].name:
                problem = f"{port[0]} is not written over {place.values[name].name!r}"
                raise Decline(problem, "outputs", place.ops[index].node)
        for require in self.requirements:
            require(place)
        return True

    def _build(self, match: Match) -> tuple[Term, ...]:
        place, attrs = self._place(match), [dict(own) for own in self.new.attrs]
        for index, name, element, source in self.attr_maps:
            value = source.evaluate(place)
            if element is not None:
                default = match.block.signature(self.new.types[index]).attrs.get(name)
                value = _with_element(name, attrs[index].get(name, default), element, value)
            attrs[index][name] = value
        results: Results = [{port: {} for port in own} for own in self.new.outputs]
        for name, source in self.shape_maps.items():
            index, port = self.new.writers[name]
            shape = results[index][port]["shape"] = shape_of(source.items(place))
            for old, new in zip(match.outputs, self.news):
                if new == (index, port) and old.type.shape != shape:
                    raise Decline(f"{old.name!r} would change its shape to {source.text}")
        return self._terms(place.values, attrs, results)

    def _terms(
        self, values: Mapping[str, Term], attrs: list[Attrs], results: Results = ()
    ) -> tuple[Term, ...]:
        given = {theirs: values[ours] for theirs, ours in self.arguments.items()}
        calls = self.new.calls(given, attrs, results)
        return tuple(given[n] if isinstance(n, str) else calls[n[0]].out(n[1]) for n in self.news)

    @cached_property
    def sketched_replacement(self) -> tuple[Term, ...]:
        params = {var.param.name: var.param for var in self.sketches[0].vars if var.param}
        values = {name: params[own] for name, own in zip(self.old.free, self.params)}
        attrs = [dict(own) for own in self.new.attrs]
        for index, name, _, source in self.attr_maps:
            attrs[index][name] = source.text
        return self._terms(values, attrs)


def _with_element(name: str, items: object, index: int, value: object) -> list[object]:
    if not isinstance(items, list) or not -len(items) <= index < len(items):
        raise GraphlabError(f"the replacement's {name} has no element {index} to set")
    changed = list(items)
    changed[index] = value
    return changed

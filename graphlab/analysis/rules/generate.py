"""Builds one small program in the shape of a rule's pattern, with inputs to run it on."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from graphlab.analysis.rules.elements import Elements
from graphlab.analysis.rules.words import Words
from graphlab.analysis.verify.differential import Version
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node, Port
from graphlab.ir.block import Block
from graphlab.ir.builder import Builder
from graphlab.ir.graph import Program, copy_program, index_of
from graphlab.ir.schema import Signature, shifted
from graphlab.ir.terms import Call
from graphlab.ir.values import Value
from graphlab.ir.weights import dtype_name
from graphlab.ops import traits
from graphlab.ops.facts import CANNOT_TELL
from graphlab.ops.sampling.choices import Choices, Unfit
from graphlab.ops.sampling.contexts import Context, Script
from graphlab.ops.sampling.draft import MAX_ELEMENTS, Dims, Draft, Hole, Theme
from graphlab.ops.sampling.sampler import OpSampler
from graphlab.rewrite.match.variant import PatternOp, PatternVar, Variant
from graphlab.rewrite.pattern import Param, Scalar
from graphlab.text.parser import parse
from graphlab.text.scope import Scope

MAX_DEPTH = 2  # of the ops before a match


@dataclass
class Candidate:
    """A program that may match, and the variants of the pattern that it may have."""

    program: Program
    samples: Iterator[dict[str, np.ndarray]]  # made as they are asked for
    variants: Sequence[Variant]
    choices: Choices

    @property
    def outline(self) -> str:
        """What tells it from other programs, apart from the elements of large tensors."""
        parts: list[object] = []
        for data in self.program.nodes.values():
            value = data.get("value")
            parts += [data.get(key) for key in ("op", "attrs", "dtype", "shape")]
            parts.append(value is None)
            if isinstance(value, np.ndarray) and (value.size < 2 or value.dtype.kind == "i"):
                parts.append(value.tobytes())
        return repr(parts)


@dataclass
class Generator:
    """Makes a program for each set of choices."""

    words: Words
    dialect: str
    sampler: OpSampler
    headers: Sequence[Mapping[str, object]]

    @cached_property
    def contexts(self) -> list[Context]:
        """The sampler's programs for this kind of rule."""
        known = self.sampler.contexts.items()
        return [context for names, context in known if self.words.names.issuperset(names.split())]

    @cached_property
    def neighbours(self) -> dict[str, list[str]]:
        """The op types that the rule may look for before its match and after it."""
        block, names = Block(Builder(self.dialect).graph), self.words.names
        named = {block.dialect.canonical(name) for name in names} & block.dialect.ops.keys()
        return {side: sorted(named) * (side in names) for side in ("producer", "readers")}

    def __call__(self, choices: Choices) -> Candidate:
        """Raises `Unfit`, or GraphlabError if the pattern or an op is not valid in this dialect."""
        scope = Scope(self.dialect, typed=True)
        scope.build.graph.graph.update(choices.vary(("header",), self.headers))
        variants = self.words.rule.variants(scope.block)
        dtype = choices.vary(("dtype",), self.sampler.dtypes)
        theme = Theme(choices, dtype, self.words.numbers, self.sampler.has_empty_tensors)
        try:
            with np.errstate(all="ignore"):
                if context := choices.pick(("context",), [None, *self.contexts * 2]):
                    return self._written(context, theme, variants)
                variant = choices.pick(("variant",), variants)
                return _Construction(scope, self, variant, theme).candidate()
        except CANNOT_TELL as error:  # a recipe met an operand that an earlier op made
            raise Unfit from error

    def _written(self, context: Context, theme: Theme, variants: Sequence[Variant]) -> Candidate:
        choices, script, elements = theme.choices, Script(theme.choices), Elements(theme)
        header, result = choices.vary(("header",), self.headers), context(script)
        settings = [f"set {name} = {json.dumps(value)}" for name, value in header.items()]
        lines = [f"dialect {self.dialect}", *settings, *script.lines, f"y = {result}", "output y"]
        program, fed = parse("\n".join(lines)), []
        for data in (program.nodes[var] for var in program.graph["inputs"]):
            sizes = (
                size if isinstance(size, int) else choices.vary(("size", size), [2, 3, 1])
                for size in data["shape"] or ()
            )
            fed.append(Hole(data["name"], dtype=data["dtype"] or "", shape=tuple(sizes)))
        runs = range(self.sampler.runs)
        samples = ({hole.name: elements.fed(hole, run) for hole in fed} for run in runs)
        return Candidate(program, samples, variants, choices)


class _Construction:
    """One program under construction. Ops are drawn in order, each to fit what it reads."""

    def __init__(self, scope: Scope, source: Generator, variant: Variant, theme: Theme) -> None:
        self.scope, self.block, self.sampler = scope, scope.block, source.sampler
        self.neighbours, self.vars = source.neighbours, list(variant.vars)
        self.dialect = scope.block.dialect
        self.variant, self.theme, self.choices = variant, theme, theme.choices
        self.elements = Elements(theme)
        self.params: dict[str, Hole] = {}
        self.holes: dict[int, Hole] = {}  # by the pattern's var
        self.nodes: dict[Hole, Node] = {}
        self.packers: dict[Hole, str] = {}  # the op type that makes each list
        self.fed: dict[Node, Hole] = {}
        self.labels: Counter[str] = Counter()

    def candidate(self) -> Candidate:
        reader = self.choices.vary(("reader",), [None, *self.neighbours["readers"]])
        for op in self.variant.ops:
            self._add(op)
        results = list(self.variant.outputs)
        if reader:
            results[0] = self._add_neighbour(reader, "after", results[0])
        outputs = [self._node(self.holes[var]) for var in results]
        # A rule may decline to drop an output's op, so its result is usually read by another.
        if self.dialect.copy_op and self.choices.pick(("read",), [False, True, True, True]):
            outputs = [self._copy(var, "out") for var in outputs]
        if not self.sampler.states_types:
            self._loosen_sizes()
        self.scope.inputs, self.scope.outputs = list(self.fed), outputs
        program = self.scope.finish()
        fed = {self.block.nodes[var]["name"]: hole for var, hole in self.fed.items()}
        samples = (
            {name: self.elements.fed(hole, run) for name, hole in fed.items()}
            for run in range(self.sampler.runs if fed else 1)
        )
        return Candidate(
            self.dialect.syntax.complete(program), samples, [self.variant], self.choices
        )

    def _loosen_sizes(self) -> None:
        """Declare some of the inputs' sizes as known only at run time."""
        ways = ["no", "no", "batch", "unnamed", "all", *["rank"] * self.sampler.has_unknown_ranks]
        way = self.choices.vary(("dynamic",), ways)
        for var, hole in self.fed.items() if way != "no" else ():
            # A runtime may take slow precautions where a dynamic image size is 1.
            is_wide = 1 not in (hole.shape or ())[1:]
            if way == "rank" and is_wide:
                self.block.nodes[var]["shape"] = None
            elif hole.shape and hole.value is None:
                # Sizes with one name are equal, as a model's author would have it.
                named = [None if way == "unnamed" else f"N{size}" for size in hole.shape]
                count = len(named) if way == "all" and is_wide else 1
                self.block.nodes[var]["shape"] = (*named[:count], *hole.shape[count:])

    def _add(self, op: PatternOp) -> None:
        op_type = op.type or self._any_type(len(op.inputs))
        if self.dialect.why_unavailable(self.block, op_type):
            raise Unfit
        signature = self.block.signature(op_type)
        # Ops of one kind share a label, so a mutant in another alternative keeps their choices.
        trait = self.dialect.trait(self.block, op_type)
        kind = type(trait).__name__
        self.labels[kind] += 1
        label = f"{kind} {self.labels[kind]}"
        inputs = self._operands(op, signature)
        outputs = {signature.output_port(port): var for port, var in op.outputs.items()}
        if op_type in self.sampler.packing_ops and not op.results:
            (made,) = outputs.values()
            self.holes[made] = Hole("list", items=list(inputs.values()), shape=())
            self.packers[self.holes[made]] = op_type
            return
        attrs = {name: self._setting(value) for name, value in op.attrs.items()}
        stated = {name: hole for name, hole in attrs.items() if hole}
        draft = Draft(self.theme, label, signature, inputs, stated, self._result_count(op))
        draft.settled |= attrs.keys() - stated.keys()
        if op_type not in self.sampler.packing_ops:
            self.sampler.sample(draft, trait)
        if op.commutative and self.choices.vary((label, "swap"), [False, True]):
            left, right = op.commutative
            inputs[left], inputs[right] = inputs[right], inputs[left]
        self.elements.notice(hole.value for hole in draft.attrs.values())
        values = {name: hole.value for name, hole in draft.attrs.items() if hole.value is not None}
        ports = [*outputs, *map(signature.output_port, range(op.results or draft.needs_results))]
        is_last = not set(outputs.values()).isdisjoint(self.variant.outputs)
        title = self.dialect.syntax.title(op_type).rpartition(":")[2].lower()
        results = self._emit(op_type, inputs, values, ports, "result" if is_last else title)
        for port, var in outputs.items():
            made, readers = results[port], self._readers(var)
            unpack = [x for x in readers if x.results and x.type in self.sampler.packing_ops]
            if self.sampler.states_types or len(readers) > len(unpack) or self._is_read(var):
                self.holes[var] = self._made(made)
            else:  # nothing has to fit it, and it may be no tensor
                self.holes[var] = Hole("", shape=())
                self.nodes[self.holes[var]] = made

    def _is_read(self, var: int) -> bool:
        """Whether an op outside the pattern may read a result."""
        return var >= len(self.variant.vars) or self.choices.made.get(("reader",), 0) > 0

    def _add_neighbour(self, op_type: str, name: str, first: int | None = None) -> int:
        """Add an op that the pattern does not have, and give its result."""
        signature, op = self.block.signature(op_type), PatternOp(op_type, None)
        ports = sorted(signature.required_inputs, key=lambda port: _position(signature, port))
        if signature.inputs and signature.inputs[0].variadic:
            ports.append(shifted(signature.input_port(0), 1))
        for index, port in enumerate(ports):
            op.inputs[port] = len(self.vars) if index or first is None else first
            self.vars.append(PatternVar(Param(f"{name}__{index}")))
        op.outputs[signature.first_output] = made = len(self.vars)
        self.vars.append(PatternVar())
        self._add(op)
        return made

    def _named(self, name: str) -> Hole:
        """The operand for a parameter. An op makes it now and then, if the rule asks for one."""
        if name not in self.params:
            makers = self.neighbours["producer"] * (name.count("__") < MAX_DEPTH)
            is_made = self.choices.vary((name, "is made"), [False, *[True] * bool(makers)])
            maker = is_made and self.choices.pick((name, "maker"), makers)
            self.params[name] = (
                self.holes[self._add_neighbour(maker, name)] if maker else Hole(name)
            )
        return self.params[name]

    def _any_type(self, arity: int) -> str:
        """An op type for a wildcard."""
        kinds = traits.Elementwise, traits.AlongAxis, traits.SameShape, traits.Reduction
        fitting = [
            name
            for name, trait in self.dialect.ops.items()
            if isinstance(trait, (*kinds, traits.Permute, traits.MatMul))
            and len(self.block.signature(name).required_inputs) == arity
        ]
        return self.choices.pick(("any", sum(self.labels.values())), fitting)

    def _readers(self, var: int) -> list[PatternOp]:
        return [self.variant.ops[index] for index in self.variant.readers(var)]

    def _result_count(self, op: PatternOp) -> int:
        readers = [reader for var in op.outputs.values() for reader in self._readers(var)]
        unpacked = [reader.results for reader in readers if reader.type in self.sampler.packing_ops]
        return max(op.results, *unpacked, *(index_of(port) + 1 for port in op.outputs))

    def _operands(self, op: PatternOp, signature: Signature) -> dict[Port, Hole]:
        inputs: dict[Port, Hole] = {}
        for key, index in op.inputs.items():
            var, port = self.vars[index], signature.input_port(key)
            if var.param:
                if port not in op.free_ports or not var.param.is_optional:
                    if hole := self._parameter(var.param, port, signature):
                        inputs[port] = hole
            elif index not in self.holes:
                inputs[port] = Hole("c", _plain(var.literal), is_literal=True)
            else:
                inputs[port] = self.holes[index]
        for port, name in op.rests.items():
            slot = signature.input_slot(port)
            if slot is None or (slot.variadic and slot.optional and signature.by_slot):
                counts = [1, 2] if slot else [0, 1]
            elif slot.variadic:
                counts = [n for n in (0, 1, 2, 2, 2, 3, 3, 4, 9) if n or index_of(port)]
            else:
                least = max(len(signature.required_inputs) - index_of(port), 0)
                counts = list(range(least, len(signature.inputs) - index_of(port) + 1)) or [0]
            for offset in range(self.choices.pick((name, "count"), counts)):
                inputs[shifted(port, offset)] = self._named(f"{name}{offset}")
        return dict(sorted(inputs.items(), key=lambda item: _position(signature, item[0])))

    def _parameter(self, param: Param, port: Port, signature: Signature) -> Hole | None:
        if param.is_optional and port not in signature.required_inputs:
            is_open = signature.by_slot or not signature.closed
            has_room = is_open or index_of(port) < signature.most_inputs
            if not has_room or not self.choices.pick((param.name, "given"), [False, True, True]):
                return None
        return self._named(param.name)

    def _setting(self, value: object) -> Hole | None:
        if isinstance(value, Param):
            return self.params.setdefault(value.name, Hole(value.name))
        return None if value is None else Hole("", _plain(value), is_literal=True)

    def _emit(
        self,
        op_type: str,
        inputs: Mapping[Port, Hole | Node],
        attrs: dict[str, object],
        ports: list[Port],
        name: str,
    ) -> dict[Port, Node]:
        """Add an op as the parser would, and give its results."""
        scope = self.scope
        read: dict[Port, object] = {
            port: Value(self.block, self._node(x) if isinstance(x, Hole) else x)
            for port, x in inputs.items()
        }
        signature, operands, attrs = scope.arrange(Call(op_type, (), attrs, read), name)
        wanted = dict.fromkeys(ports or [signature.first_output])
        outputs = {port: scope.spare(name) for port in wanted}
        scope.add_spare_results(signature, outputs, name)
        op = scope.build.op(signature.type, attrs, operands.items(), outputs.items())
        try:
            self.dialect.syntax.normalize(self.block, op)
        except GraphlabError as error:
            raise Unfit(str(error)) from error
        return outputs

    def _copy(self, var: Node, name: str) -> Node:
        signature = self.block.signature(self.dialect.copy_op)
        inputs, attrs = {signature.input_port(0): var}, dict(self.sampler.copy_attrs)
        return self._emit(signature.type, inputs, attrs, [], name)[signature.first_output]

    def _made(self, var: Node) -> Hole:
        """A result, for the ops that read it."""
        dtype, shape = self.block.type(var)
        if dtype is None or shape is None or not all(type(size) is int for size in shape):
            dtype, shape = self._observed(var)
        if self.sampler.states_types:
            self.block.nodes[var].update({"dtype": dtype, "shape": shape})
        if np.prod(cast(Dims, shape), dtype=float) > 4 * MAX_ELEMENTS:
            raise Unfit
        hole = Hole("", dtype=dtype, shape=cast(Dims, shape))
        self.nodes[hole] = var
        return hole

    def _observed(self, var: Node) -> tuple[str, Dims]:
        """A type that inference cannot tell, from a run of the ops so far."""
        program = copy_program(self.scope.build.graph)
        for node in self.scope.unnamed:
            program.nodes[node]["name"] = f"v{node}"
        program.graph.update(inputs=tuple(self.fed), outputs=(var,))
        inputs = {f"v{node}": self.elements.fed(hole, 0) for node, hole in self.fed.items()}
        result = np.asarray(Version(program).run(inputs)[0])
        return dtype_name(result.dtype), result.shape

    def _node(self, hole: Hole) -> Node:
        """The value for a hole: an input, a constant, or a constant that an op hides."""
        if hole in self.nodes:
            return self.nodes[hole]
        if hole in self.packers:
            items: dict[Port, Hole] = dict(enumerate(hole.items))
            (var,) = self._emit(self.packers[hole], items, {}, [], "list").values()
            return self.nodes.setdefault(hole, var)
        if hole.shape is None:
            raise Unfit
        roles = ["constant", "input"] if hole.is_weight else ["input", "constant"]
        if hole.value is not None:
            roles = ["constant", "constant", "input", *["copy"] * bool(self.dialect.copy_op)]
        role = "constant" if hole.is_literal else self.choices.vary((hole.name, "role"), roles)
        var = self.scope.spare(hole.name)
        data = self.block.nodes[var]
        if role == "input":
            data["dtype"], data["shape"] = hole.dtype, hole.shape
            self.fed[var] = hole
        else:
            data.update(self.sampler.constant(hole, self.elements.constant(hole)))
        self.nodes[hole] = self._copy(var, hole.name) if role == "copy" else var
        return self.nodes[hole]


def _plain(literal: object) -> object:
    if isinstance(literal, list | tuple):
        return [_plain(item) for item in literal]
    return literal.number if isinstance(literal, Scalar) else literal


def _position(signature: Signature, port: Port) -> tuple[int, int]:
    slot = signature.input_index.get(port[0], len(signature.inputs)) if type(port) is tuple else 0
    return slot, index_of(port)

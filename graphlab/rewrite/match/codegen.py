"""Compiles a variant into a Python function that matches it from one op.

The function follows ports from the anchor, so it costs the same in any size of graph. It loops
only over the orders of commutative operands and over the readers of a shared value. Three modes
come from the same lines, so they cannot disagree:

- "search" finds the other ops, and calls `accept` for each binding until that returns true;
- "explain" also tells `miss` about every check that fails, and how far down the code it is;
- "bind" is given all the ops, by VF2, and only binds and checks their values.

`inspect.getsource(matcher)` shows what a pattern becomes, as do tracebacks and debuggers.
"""

from __future__ import annotations

import linecache
import re
import weakref
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import count
from types import CodeType
from typing import Literal

from graphlab._support.formatting import visible
from graphlab.ir.adjacency import Port, lone_edge
from graphlab.ir.schedule import position
from graphlab.ir.values import Value
from graphlab.rewrite.match.axes import same_axes
from graphlab.rewrite.match.comparisons import same_attribute
from graphlab.rewrite.match.probe import Probe, Unknown
from graphlab.rewrite.match.variant import Matcher, PatternOp, Variant
from graphlab.rewrite.pattern import Param

Mode = Literal["search", "explain", "bind"]
MAX_LOOPS = 15  # Python compiles at most 20 nested loops in one function
INDENT = "    "
_HEAD = """\
def make(block, probe, accept, miss, Value):
    nodes, pred, succ = block.nodes, block.pred, block.succ
    operands, attribute, is_literal = probe.operands, probe.attribute, probe.is_literal
    scalars = probe.equal_anywhere
    def match(anchor, given=None):"""
_serial = count(1)
_dead: list[str] = []  # the file names of matchers whose rules have gone


class _Writer:
    """Writes the matcher. `op3` and `v5` hold what the variant's op 3 and var 5 are bound to."""

    def __init__(self, variant: Variant, mode: Mode) -> None:
        self.variant, self.mode = variant, mode
        self.lines: list[str] = []
        self.constants: dict[str, object] = {}
        self.depth, self.loops = 2, 0
        self.endings: list[str] = []
        self.found: list[int] = []
        self.bound: list[int] = []
        self.params: dict[str, str] = {}  # parameter: the expression of what it binds
        self.lists: dict[str, str] = {}
        self.choices: list[str] = []

    def emit(self, line: str) -> None:
        self.lines.append(INDENT * self.depth + line)

    def constant(self, name: str, value: object) -> str:
        """Text from a pattern never becomes code: it is passed in under a name."""
        self.constants[name] = value
        return name

    def port(self, name: str, port: Port) -> str:
        return str(port) if type(port) is int else self.constant(name, port)

    def give_up(self, reason: str, op: int, found: str = "None", wanted: str = "None") -> str:
        leave = "continue" if self.loops else "return False"
        if self.mode != "explain":
            return f"{leave}  # {reason}"
        so_far = ", ".join(f"{index}: op{index}" for index in self.found)
        return (
            f"miss({len(self.lines)}, {reason!r}, {op}, {{{so_far}}}, {found}, {wanted}); {leave}"
        )

    def fail_if(self, condition: str, reason: str, op: int, *details: str) -> None:
        self.emit(f"if {condition}: {self.give_up(reason, op, *details)}")

    def loop(self, header: str) -> None:
        if self.loops == MAX_LOOPS:
            self.emit("def rest():")
            self.endings.append(INDENT * self.depth + "if rest(): return True")
            self.depth, self.loops = self.depth + 1, 0
        self.emit(f"for {header}:")
        self.depth, self.loops = self.depth + 1, self.loops + 1

    def write(self, anchor: int) -> str:
        self.emit(f"op{anchor} = anchor")
        self.visit(anchor, None)
        while len(self.found) < len(self.variant.ops):
            self.step()
        for index, op in enumerate(self.variant.ops):
            for port, var in op.outputs.items():
                if var not in self.bound:
                    self.bind_output(index, port, var)
        for index, op in enumerate(self.variant.ops):
            self.check_details(index, op)
        self.finish()
        legend = [visible(f"# {name} = {value!r:.60}") for name, value in self.constants.items()]
        body = [*(INDENT * 2 + line for line in legend), *self.lines, *reversed(self.endings)]
        return "\n".join([_HEAD, *body, "    return match\n"])

    def step(self) -> None:
        """Reach one more op: up to a producer if possible, as that needs no loop."""
        variant, open_ops = self.variant, set(range(len(self.variant.ops))) - set(self.found)
        for var in self.bound:
            if (index := variant.vars[var].producer) is not None and index in open_ops:
                return self.go_up(index, var)
        certain = [var for var in self.bound if not self.is_optional(var)]
        for var in sorted(certain, key=lambda var: variant.vars[var].producer is None):
            for index in variant.readers(var):
                if index in open_ops:
                    return self.go_down(index, f"v{var}")
        return self.go_down(min(open_ops), "None")

    def go_up(self, index: int, var: int) -> None:
        if self.mode == "bind":
            self.emit(f"op{index} = given[{index}]")
            return self.visit(index, None)
        self.emit(f"for op{index} in pred[v{var}]: break")
        self.emit(f"else: {self.give_up('no_producer', index, f'v{var}')}")
        return self.visit(index, var)

    def go_down(self, index: int, var: str) -> None:
        if self.mode == "bind":
            self.emit(f"op{index} = given[{index}]")
            self.choices.append(f"position(nodes, op{index})")
        else:
            if self.mode == "explain" and var != "None":
                is_unread = f"succ[{var}].keys() <= {{{self.found_ops()}}}"
                self.fail_if(is_unread, "no_reader", index, var)
            op_type = self.constant(f"OP{index}_TYPE", self.variant.ops[index].type)
            self.loop(f"op{index} in probe.readers({var}, {op_type})")
            self.emit(f"if op{index} in ({self.found_ops()},): continue")
        self.visit(index, None)

    def found_ops(self) -> str:
        return ", ".join(f"op{index}" for index in self.found)

    def visit(self, index: int, reached_by: int | None) -> None:
        op, name = self.variant.ops[index], f"op{index}"
        if op.type is None:
            self.fail_if(f"not probe.is_plain({name})", "op_type", index, name)
        elif self.found or self.mode != "search":  # the driver picks anchors by type
            op_type = self.constant(f"OP{index}_TYPE", op.type)
            self.fail_if(f"nodes[{name}]['op'] != {op_type}", "op_type", index, name)
        for other in self.found:
            if op.type is None or self.variant.ops[other].type in (None, op.type):
                self.fail_if(f"{name} == op{other}", "same_op", index, name)
        self.found.append(index)
        if op.results:
            self.fail_if(f"len(block.results({name})) != {op.results}", "outputs", index)
        for port, var in op.outputs.items():
            if self.variant.readers(var):  # the others lead nowhere, so they can wait
                self.bind_output(index, port, var, reached_by)
        self.bind_inputs(index, op)

    def bind_output(self, index: int, port: Port, var: int, reached_by: int | None = None) -> None:
        key = self.port(f"V{var}_PORT", port)
        if self.variant.ops[index].type is None:
            self.emit(f"var = probe.result(op{index}, {key})")
            self.fail_if("var is None", "outputs", index, "None", key)
        elif var == reached_by:
            is_other = f"{key} not in succ[op{index}][v{var}]"
            return self.fail_if(is_other, "result", index, f"v{var}", key)
        else:
            self.emit(f"for var, keys in succ[op{index}].items():")
            self.emit(f"    if {key} in keys: break")
            self.emit(f"else: {self.give_up('outputs', index, 'None', key)}")
        return self.bind(index, var, "var")

    def is_optional(self, var: int) -> bool:
        param = self.variant.vars[var].param
        return param is not None and param.is_optional

    def bind_inputs(self, index: int, op: PatternOp) -> None:
        read = {port: f"op{index}_in{number}" for number, port in enumerate(op.inputs)}
        lists = [f"op{index}_list{number}" for number in range(len(op.rests))]
        needed = frozenset(port for port, var in op.inputs.items() if not self.is_optional(var))
        wanted = self.constant(f"OP{index}", op), self.constant(f"OP{index}_NEEDED", needed)
        misfit = f"(row := operands(op{index}, {', '.join(wanted)})) is None"
        if op.type and not lists:  # most ops have just these edges, in this order
            edges = self.constant(f"OP{index}_EDGES", list(map(lone_edge, op.inputs)))
            misfit = f"[*(row := pred[op{index}]).values()] != {edges} and {misfit}"
        self.fail_if(misfit, "inputs", index)
        self.emit(f"[{', '.join([*read.values(), *lists])}] = row")
        if op.commutative:
            self.loop(f"swap{index} in 0, 1")
            self.choices.append(f"swap{index}")
            pair = [read[port] for port in op.commutative]
            for port, own, other in zip(op.commutative, pair, pair[::-1]):
                read[port] = f"({other} if swap{index} else {own})"
        for port, var in op.inputs.items():
            self.bind(index, var, read[port])
        for param, items in zip(op.rests.values(), lists):
            if param in self.lists:
                self.fail_if(f"{items} != {self.lists[param]}", "inputs", index)
            else:
                self.lists[param] = items
                self.params[param] = f"[Value(block, var) for var in {items}]"

    def bind(self, index: int, var: int, found: str) -> None:
        if var in self.bound:
            both = f"({found}, v{var})"
            return self.fail_if(f"{found} != v{var}", "same_value", index, both, str(var))
        self.emit(f"v{var} = {found}")
        if param := self.variant.vars[var].param:
            absent = f"None if v{var} is None else " if param.is_optional else ""
            self.params[param.name] = f"{absent}Value(block, v{var})"
        return self.bound.append(var)

    def check_details(self, index: int, op: PatternOp) -> None:
        """Constants and attributes come last, so that a miss on one has the whole structure."""
        if op.commutative:
            fixed = f"swap{index} and not block.dialect.commutes(block, op{index})"
            self.fail_if(fixed, "operand_order", index)
        for var in op.inputs.values():
            if (wanted := self.variant.vars[var].literal) is not None:
                literal = self.constant(f"V{var}_LITERAL", wanted)
                known = f"(v{var}, {self.constant(f'{literal}_ID', id(wanted))}) not in scalars"
                unequal = f"{known} and not is_literal(op{index}, v{var}, {literal})"
                self.fail_if(unequal, "constant", index, f"v{var}", literal)
        for number, (attribute, wanted) in enumerate(op.attrs.items()):
            found = f"op{index}_attr{number}"
            name = self.constant(f"{found.upper()}_NAME", attribute)
            self.emit(f"{found} = attribute(op{index}, {name})")
            if not isinstance(wanted, Param):
                expected = self.constant(f"{found.upper()}_VALUE", wanted)
            elif wanted.name in self.params:
                expected = self.params[wanted.name]
            else:
                self.params[wanted.name] = found
                absent = "" if wanted.is_optional else f"{found} is None or "
                unknown = f"{absent}type({found}) is Unknown"
                self.fail_if(unknown, "attribute", index, f"({found}, ...)", name)
                continue
            respelt = f"same_axes(block, op{index}, {name}, {expected}, {found})"
            unequal = f"not same_attribute({expected}, {found}) and not {respelt}"
            self.fail_if(unequal, "attribute", index, f"({found}, {expected})", name)

    def finish(self) -> None:
        def pack(items: Iterable[str]) -> str:
            return "(" + "".join(f"{item}, " for item in items) + ")"

        variant = self.variant
        ops = pack(f"op{index}" for index in range(len(variant.ops)))
        olds = pack(f"v{var}" for var in variant.outputs)
        inputs = pack(f"v{i}" for i, var in enumerate(variant.vars) if var.producer is None)
        if self.lists:
            inputs = "{" + ", ".join(f"*{items}" for items in (inputs, *self.lists.values())) + "}"
        params = pack(self.params.get(name, "None") for name in variant.params)
        key = f"{pack(self.choices)}, " if self.mode == "bind" else ""
        self.emit(f"if accept({key}{ops}, {olds}, {inputs}, {params}): return True")


@lru_cache(maxsize=256)
def _compiled(code: str) -> CodeType:
    """Without their comments, patterns of one form have the same code."""
    return compile(code, "<matcher>", "exec")


def _filed(code: CodeType, filename: str) -> CodeType:
    inner = (_filed(c, filename) if isinstance(c, CodeType) else c for c in code.co_consts)
    return code.replace(co_filename=filename, co_consts=tuple(inner))


def matcher_for(
    variant: Variant,
    anchor: int,
    mode: Mode,
    probe: Probe,
    accept: Matcher,
    miss: Callable[..., None] | None = None,
    value: type[Value] = Value,
) -> Matcher:
    """The matcher for one block, which hands `accept` the bound values as instances of `value`."""
    if (anchor, mode) not in variant.compiled:
        writer, filename = _Writer(variant, mode), f"<matcher {next(_serial)}>"
        code = writer.write(anchor)
        scope: dict[str, Callable[..., Matcher]] = {}
        helpers = {each.__name__: each for each in (same_attribute, same_axes, Unknown, position)}
        exec(
            _filed(_compiled(re.sub("#.*", "", code)), filename), writer.constants | helpers, scope
        )
        variant.compiled[anchor, mode] = scope["make"]
        linecache.cache[filename] = len(code), None, code.splitlines(keepends=True), filename
        # A finalizer may run while `linecache` walks its entries, so it only notes the name.
        weakref.finalize(variant, _dead.append, filename)
        while _dead:
            linecache.cache.pop(_dead.pop(), None)
    return variant.compiled[anchor, mode](probe.block, probe, accept, miss, value)

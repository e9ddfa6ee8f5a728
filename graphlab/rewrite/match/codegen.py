"""Compiles a variant into a Python function that matches it from one op.

The function follows ports from the anchor, so it costs the same in any size of graph. It loops
only over the orders of commutative operands and over the readers of a shared value. Three modes
come from the same lines, so they cannot disagree:

- "search" finds the other ops, and calls `accept` for each binding until that returns true;
- "explain" also tells `miss` about every check that fails, and how far down the code it is;
- "bind" is given all the ops, by VF2, and only binds and checks their values.

`print(source(variant, ...))` shows what a pattern becomes.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

from graphlab.ir.adjacency import Port
from graphlab.ir.schedule import position
from graphlab.ir.values import Value
from graphlab.rewrite.match.comparisons import same_attribute
from graphlab.rewrite.match.probe import Probe, Unknown
from graphlab.rewrite.match.variant import PatternOp, Variant
from graphlab.rewrite.pattern import Param

Mode = Literal["search", "explain", "bind"]
Matcher = Callable[..., Any]
MAX_LOOPS = 15  # Python compiles at most 20 nested loops in one function


class _Writer:
    """Writes the matcher. `op3` and `v5` hold what the variant's op 3 and var 5 are bound to."""

    def __init__(self, variant: Variant, mode: Mode) -> None:
        self.variant, self.mode = variant, mode
        self.lines: list[str] = []
        self.constants: dict[str, Any] = {}
        self.depth, self.loops = 2, 0
        self.endings: list[str] = []
        self.found: list[int] = []
        self.bound: list[int] = []
        self.params: dict[str, str] = {}  # parameter: the expression of what it binds
        self.lists: dict[str, str] = {}
        self.choices: list[str] = []

    def emit(self, line: str) -> None:
        self.lines.append(" " * self.depth + line)

    def constant(self, value: Any) -> str:
        """Nothing from a pattern is pasted into the code: it is passed in under a name."""
        name = f"c{len(self.constants)}"
        self.constants[name] = value
        return name

    def give_up(self, reason: str, op: int, found: str = "None", wanted: Any = None) -> str:
        leave = "continue" if self.loops else "return False"
        if self.mode != "explain":
            return leave
        so_far = ", ".join(f"{index}: op{index}" for index in self.found)
        details = f"{reason!r}, {op}, {{{so_far}}}, {found}, {self.constant(wanted)}"
        return f"miss({len(self.lines)}, {details}); {leave}"

    def fail_if(self, condition: str, *miss: Any) -> None:
        self.emit(f"if {condition}: {self.give_up(*miss)}")

    def loop(self, header: str) -> None:
        if self.loops == MAX_LOOPS:
            self.emit("def rest():")
            self.endings.append(" " * self.depth + "if rest(): return True")
            self.depth, self.loops = self.depth + 1, 0
        self.emit(f"for {header}:")
        self.depth, self.loops = self.depth + 1, self.loops + 1

    def write(self, anchor: int, names: tuple[str, ...]) -> str:
        self.emit(f"op{anchor} = anchor")
        self.visit(anchor, None)
        while len(self.found) < len(self.variant.ops):
            self.step()
        for index, op in enumerate(self.variant.ops):
            self.check_details(index, op)
        self.finish(names)
        head = [
            "def make(block, probe, accept, miss, Value):",
            " nodes, pred, succ = block.nodes, block.pred, block.succ",
            " fits, attribute, is_literal = probe.fits, probe.attribute, probe.is_literal",
            " scalars = probe.equal_anywhere",
            " def match(anchor, given=None):",
        ]
        return "\n".join([*head, *self.lines, *reversed(self.endings), " return match"])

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
        self.emit(f"for op{index}, keys in pred[v{var}].items(): break")
        self.emit(f"else: {self.give_up('no_producer', index, f'v{var}')}")
        return self.visit(index, var)

    def go_down(self, index: int, var: str) -> None:
        if self.mode == "bind":
            self.emit(f"op{index} = given[{index}]")
            self.choices.append(f"position(nodes, op{index})")
        else:
            if self.mode == "explain" and var != "None":
                self.fail_if(
                    f"succ[{var}].keys() <= {{{self.found_ops()}}}", "no_reader", index, var
                )
            op_type = self.constant(self.variant.ops[index].type)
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
            self.fail_if(f"nodes[{name}]['op'] != {self.constant(op.type)}", "op_type", index, name)
        for other in self.found:
            if op.type is None or self.variant.ops[other].type in (None, op.type):
                self.fail_if(f"{name} == op{other}", "same_op", index, name)
        self.found.append(index)
        if op.results:
            self.fail_if(f"len(block.results({name})) != {op.results}", "outputs", index)
        for port, var in op.outputs.items():
            self.bind_output(index, port, var, reached_by)
        self.bind_inputs(index, op)

    def bind_output(self, index: int, port: Port, var: int, reached_by: int | None) -> None:
        key = self.constant(port)
        if self.variant.ops[index].type is None:
            self.emit(f"var = probe.result(op{index}, {key})")
            self.fail_if("var is None", "outputs", index, "None", port)
        elif var == reached_by:
            return self.fail_if(f"{key} not in keys", "result", index, f"v{var}", port)
        else:
            self.emit(f"for var, keys in succ[op{index}].items():")
            self.emit(f" if {key} in keys: break")
            self.emit(f"else: {self.give_up('outputs', index, 'None', port)}")
        return self.bind(index, var, "var")

    def is_optional(self, var: int) -> bool:
        param = self.variant.vars[var].param
        return param is not None and param.is_optional

    def bind_inputs(self, index: int, op: PatternOp) -> None:
        if op.type is None:
            self.emit(f"ins{index} = dict(enumerate(block.operands(op{index})))")
        else:
            self.emit(f"ins{index} = {{}}")
            self.emit(f"for var, keys in pred[op{index}].items():")
            self.emit(f" for port in keys: ins{index}[port] = var")
        ins = f"ins{index}"
        ports = frozenset(port for port, var in op.inputs.items() if not self.is_optional(var))
        required, whole = self.constant(ports), self.constant(op)
        lacks = "".join(
            f" or {self.constant(port)} not in {ins}" for port in op.inputs if port in ports
        )
        unfit = f"(len({ins}) != {len(ports)}{lacks}) and not fits({ins}, {whole}, {required})"
        self.fail_if(unfit, "inputs", index)
        read = {port: f"{ins}.get({self.constant(port)})" for port in op.inputs}
        read |= {port: f"{ins}[{self.constant(port)}]" for port in op.inputs if port in ports}
        if op.commutative:
            first, second = (read[port] for port in op.commutative)
            orders = f"((0, {first}, {second}), (1, {second}, {first}))"
            self.loop(f"swap{index}, first{index}, second{index} in {orders}")
            self.choices.append(f"swap{index}")
            read |= dict(zip(op.commutative, (f"first{index}", f"second{index}")))
        for port, var in op.inputs.items():
            self.bind(index, var, read[port])
        for start, param in op.rests.items():
            items = f"[{ins}[port] for port in probe.run_of({ins}, {self.constant(start)})]"
            if param in self.lists:
                self.fail_if(f"{items} != {self.lists[param]}", "inputs", index)
            else:
                self.lists[param] = f"list{len(self.lists)}"
                self.emit(f"{self.lists[param]} = {items}")
                self.params[param] = f"[Value(block, var) for var in {self.lists[param]}]"

    def bind(self, index: int, var: int, found: str) -> None:
        if var in self.bound:
            return self.fail_if(
                f"{found} != v{var}", "same_value", index, f"({found}, v{var})", var
            )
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
                literal = self.constant(wanted)
                known = f"(v{var}, {id(wanted)}) not in scalars"
                unequal = f"{known} and not is_literal(op{index}, v{var}, {literal})"
                self.fail_if(unequal, "constant", index, f"v{var}", wanted)
        for name, wanted in op.attrs.items():
            found = f"attr{len(self.constants)}"
            self.emit(f"{found} = attribute(op{index}, {self.constant(name)})")
            if not isinstance(wanted, Param):
                expected = self.constant(wanted)
            elif wanted.name in self.params:
                expected = self.params[wanted.name]
            else:
                self.params[wanted.name] = found
                absent = "" if wanted.is_optional else f"{found} is None or "
                unknown = f"{absent}type({found}) is Unknown"
                self.fail_if(unknown, "attribute", index, f"({found}, ...)", name)
                continue
            unequal = f"not same_attribute({expected}, {found})"
            self.fail_if(unequal, "attribute", index, f"({found}, {expected})", name)

    def finish(self, names: tuple[str, ...]) -> None:
        def pack(items: Any) -> str:
            return "(" + "".join(f"{item}, " for item in items) + ")"

        variant = self.variant
        ops = pack(f"op{index}" for index in range(len(variant.ops)))
        olds = pack(f"v{var}" for var in variant.outputs)
        inputs = pack(f"v{i}" for i, var in enumerate(variant.vars) if var.producer is None)
        if self.lists:
            inputs = "{" + ", ".join(f"*{items}" for items in (inputs, *self.lists.values())) + "}"
        params = pack(self.params.get(name, "None") for name in names)
        key = f"{pack(self.choices)}, " if self.mode == "bind" else ""
        self.emit(f"if accept({key}{ops}, {olds}, {inputs}, {params}): return True")


def source(
    variant: Variant, anchor: int, mode: Mode, names: tuple[str, ...]
) -> tuple[str, dict[str, Any]]:
    """The matcher's code, and the constants that it names."""
    writer = _Writer(variant, mode)
    return writer.write(anchor, names), writer.constants


def matcher_for(
    variant: Variant, anchor: int, mode: Mode, names: tuple[str, ...], probe: Probe
) -> Callable[..., Matcher]:
    """A function that takes `accept`, `miss` and the class of values, and gives the matcher."""
    if (anchor, mode) not in variant.compiled:
        code, scope = source(variant, anchor, mode, names)
        scope |= {"same_attribute": same_attribute, "Unknown": Unknown, "position": position}
        exec(compile(code, "<pattern>", "exec"), scope)
        variant.compiled[anchor, mode] = scope["make"]
    make = partial(variant.compiled[anchor, mode], probe.block, probe)
    return lambda accept, miss=None, value=Value: make(accept, miss, value)

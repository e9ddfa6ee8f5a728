"""What can be read off a rule without running it: its names, its numbers and so its dialect."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType

import numpy as np

from graphlab._support.plugins import BUILT_IN, plugin_names
from graphlab.errors import GraphlabError, did_you_mean
from graphlab.ir.block import Block
from graphlab.ir.builder import Builder
from graphlab.ir.terms import ANY, OpType
from graphlab.rewrite.pattern import Scalar
from graphlab.rewrite.registry import built_in_rules
from graphlab.rewrite.rule import Rule

MAX_DEPTH = 4  # of calls from `where` and `replace` to other functions
MAX_NUMBERS = 24


class Words:
    """The names and numbers in a rule's pattern and code, as a fuzzer's dictionary has them."""

    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self.files: set[str] = set()  # those that hold its code
        self._seen: set[int] = set()
        self._modules: set[str] = set()
        found = [x for code in (rule.where, rule.replace) for x in self._atoms(code, 0)]
        for sketch in rule.sketches:
            found += self._atoms([var.literal for var in sketch.vars], 0)
            for op in sketch.ops:
                found += [*(op.type or ANY).split("|"), *op.attrs]
                found += self._atoms(list(op.attrs.values()), 0)
                found += [port[0] for port in op.inputs if isinstance(port, tuple)]
        self.names = {x for x in found if isinstance(x, str)}
        told = dict.fromkeys(float(x) for x in found if not isinstance(x, str) and abs(x) < 1e6)
        near = [m for n in told if abs(n) not in (0, 1, 2) for m in (n, n + 1, n - 1, n / 2, -n)]
        self.numbers = list(dict.fromkeys([*told, *near]))[:MAX_NUMBERS]

    def _atoms(self, held: object, depth: int) -> Iterator[str | float]:
        if isinstance(held, Scalar):
            yield held.number
        elif isinstance(held, str | int | float):
            yield held
        elif isinstance(held, OpType):
            yield from repr(held).removeprefix("op.").split("|")
        elif isinstance(held, np.ndarray | np.generic) and held.dtype.kind in "iuf":
            yield from np.ravel(held)[:8].tolist()
        elif isinstance(held, tuple | list | frozenset | set) and len(held) <= 64:
            for item in held if isinstance(held, tuple | list) else sorted(held, key=repr):
                yield from self._atoms(item, depth)
        elif isinstance(held, CodeType):
            yield from held.co_names
            yield from self._atoms(held.co_consts, depth)
        elif inspect.isclass(held) and held.__module__ in self._modules:
            for member in vars(held).values():
                yield from self._atoms(member, depth) if inspect.isfunction(member) else ()
        elif inspect.isroutine(held) and depth < MAX_DEPTH and id(held) not in self._seen:
            function = getattr(held, "__func__", held)
            if inspect.isfunction(function):
                self._seen.add(id(held))
                code, scope = function.__code__, function.__globals__
                self.files.add(code.co_filename)
                self._modules.add(function.__module__)
                reached = [scope[name] for name in code.co_names if name in scope]
                for cell in function.__closure__ or ():
                    with suppress(ValueError):  # not assigned yet
                        reached.append(cell.cell_contents)
                for item in (code, function.__defaults__, *reached):
                    yield from self._atoms(item, depth + 1)

    def dialects(self) -> list[str]:
        """The dialects that have the pattern's ops. First those that know most of its names."""
        fits = {}
        # In a tie, whoever has installed a dialect or imported its framework is likely to mean it.
        names, built_in = plugin_names("dialects"), BUILT_IN["dialects"]
        for name in sorted(names, key=lambda name: (name in built_in, name not in sys.modules)):
            with suppress(GraphlabError):
                if fit := self._fit(Block(Builder(name).graph)):
                    fits[name] = fit
        return sorted(fits, key=lambda name: -fits[name])

    def misspelling(self) -> str:
        """A hint, if one of the pattern's op types is nearly one of some dialect."""
        known: set[str] = set()
        for name in plugin_names("dialects"):
            with suppress(GraphlabError):
                block = Block(Builder(name).graph)
                known |= {each.rpartition(".")[2] for each in block.dialect.op_types(block)}
        written = (n for op in self.rule.sketches[0].ops for n in (op.type or ANY).split("|"))
        odd = next((name for name in written if name not in known and name != ANY), None)
        if odd is None:
            return ""
        alike = sorted(name for name in known if name[:1].isupper() == odd[:1].isupper())
        return f": there is no {odd!r}{did_you_mean(odd, alike)}"

    def _fit(self, block: Block) -> int:
        dialect = block.dialect
        types = {*dialect.op_types(block), *dialect.ops}

        def is_op(name: str) -> bool:
            own = dialect.canonical(name)
            if own in types or name in types:
                return True
            signature = dialect.signature(block, own) if name.isidentifier() else None
            return signature is not None and signature.closed

        def is_known(op_type: str | None) -> bool:
            return op_type is None or "::" in op_type or any(map(is_op, op_type.split("|")))

        if not any(all(is_known(op.type) for op in s.ops) for s in self.rule.sketches):
            return 0
        ops = {name for name in self.names if is_op(name)}
        parts = {p for s in map(block.signature, ops) for p in (*s.attrs, *s.input_index)}
        written = (op.type or "" for sketch in self.rule.sketches for op in sketch.ops)
        patterned = {name for op_type in written for name in op_type.split("|")}
        # Such words as `shape` and `all` are ops somewhere, but in a condition they are Python's.
        named = {name for name in ops if name in patterned or not hasattr(np.ndarray, name)}
        is_own = self.rule.guarded and self.rule in built_in_rules(dialect).values()
        return 1 + len(named | (parts & self.names)) + 1000 * is_own

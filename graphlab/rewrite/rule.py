"""A rule: a pattern, a condition and a replacement."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable
from functools import cached_property
from inspect import Parameter
from typing import Any

import networkx as nx

from graphlab.display import Drawable
from graphlab.errors import GraphlabError, did_you_mean
from graphlab.ir.block import Block
from graphlab.ir.graph import Graph, Program
from graphlab.ir.terms import Term
from graphlab.rewrite.match.variant import Variant, resolve
from graphlab.rewrite.pattern import MATCH, Param, Rest
from graphlab.rewrite.pattern_graph import as_graph, from_graph
from graphlab.rewrite.pickling import Picklable


class Callback:
    """`where` or `replace`, called with just the parameters that it names."""

    def __init__(self, function: Callable[..., object], role: str, params: tuple[str, ...]) -> None:
        if not callable(function):
            raise GraphlabError(f"{role} must be a function, not {function!r}")
        self.function = function
        index = {name: number for number, name in enumerate((*params, MATCH))}
        parameters = inspect.signature(function).parameters.values()
        for p in parameters:
            if p.name not in index and p.default is p.empty and p.kind < p.VAR_POSITIONAL:
                hint = did_you_mean(p.name, index)
                raise GraphlabError(f"{role} names {p.name!r}, but the pattern does not{hint}")
        named = [p for p in parameters if p.name in index]
        self.names = [p.name for p in named]
        self.needs_match = MATCH in self.names
        others = [name for name in params if name not in self.names]
        star = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), None)
        first_keyword = Parameter.KEYWORD_ONLY if star else Parameter.POSITIONAL_OR_KEYWORD
        self.positional = [(index[p.name], p.name == star) for p in named if p.kind < first_keyword]
        self.keywords = {p.name: index[p.name] for p in named if p.kind >= first_keyword}
        if star and star not in index:
            self.positional += [(index[name], False) for name in others]
        elif any(p.kind is p.VAR_KEYWORD for p in parameters):
            self.keywords |= {name: index[name] for name in others}
        self.plain = [p.kind is p.POSITIONAL_OR_KEYWORD and p.name for p in parameters]

    def taking(self, names: list[str]) -> Callable[..., object]:
        """What to call with these values in order: the function itself, if they line up."""
        function, wanted = self.function, [index for index, _ in self.positional]
        if self.plain[: len(names)] == self.names == names:
            return function
        if self.keywords or any(spread for _, spread in self.positional):
            return self.__call__
        return lambda *values: function(*map(values.__getitem__, wanted))

    def __call__(self, *values: Any) -> object:
        """Call it, given the values of all parameters and then, if it needs that, the match."""
        args = [v for i, spread in self.positional for v in (values[i] if spread else [values[i]])]
        return self.function(*args, **{name: values[i] for name, i in self.keywords.items()})

    @property
    def is_plain_expression(self) -> bool:
        """Whether calling it once more can do no harm: a lambda that names only op types."""
        if not inspect.isfunction(self.function) or self.function.__closure__ or self.needs_match:
            return False
        unsafe = {"print", "open", *self.function.__globals__} - {"op"}
        return unsafe.isdisjoint(self.function.__code__.co_names)


class Rule(Drawable, Picklable):
    """Where `pattern` matches and `where` holds, put `replace` in its place.

    `pattern` is a function of placeholders, or a pattern graph. With `shared=True` other ops may
    read the values inside a match; their producers then stay. In a list, rules with a higher
    `benefit` are tried first. A `guarded` rule holds back where the built-in ones do.

    >>> from graphlab import op
    >>> Rule("twice", pattern=lambda x: op.Relu(op.Relu(x)), replace=lambda x: op.Relu(x))
    <rule twice: Relu(Relu(x))>

    Raises GraphlabError if the pattern is malformed, or `where` or `replace` does not fit it.
    """

    once = False  # true for a rule that gets one sweep of its own, even in a list

    def __init__(
        self,
        name: str,
        pattern: Callable[..., object] | Graph,
        replace: Callable[..., object] | None = None,
        where: Callable[..., object] | None = None,
        *,
        benefit: int = 1,
        shared: bool = False,
        guarded: bool = False,
        description: str = "",
    ) -> None:
        if not isinstance(name, str):
            raise GraphlabError('a rule needs a name first: Rule("name", pattern, replace)')
        self.name, self.benefit, self.shared, self.description = name, benefit, shared, description
        self.where, self.replace, self.guarded = where, replace, guarded
        self._variants: dict[Hashable, list[Variant]] = {}
        try:
            self.params, self.outputs = _trace(pattern)
            self.sketches = resolve(self.outputs, None)
            self._lists = {n for s in self.sketches for op in s.ops for n in op.rests.values()}
            used = {var.param.name for each in self.sketches for var in each.vars if var.param}
            used |= self._lists
            if unused := [name for name in self.params if name not in used]:
                raise GraphlabError(f"the pattern never uses its parameter {unused[0]!r}")
            self.condition = Callback(where, "where", self.params) if where else None
            self.builder = Callback(replace, "replace", self.params) if replace else None
            if (news := self.sketched_replacement) and len(news) != len(self.outputs):
                counts = f"{len(self.outputs)} and the replacement {len(news)}"
                raise GraphlabError(f"outputs do not pair up: the pattern has {counts}")
        except GraphlabError as error:
            raise GraphlabError(f"rule {name!r}: {error}") from error

    @cached_property
    def sketched_replacement(self) -> tuple[object, ...] | None:
        """The outputs of `replace` for placeholders; None if it looks at what it is given."""
        if not self.builder or not self.builder.is_plain_expression:
            return None
        given = [[Rest(name)] if name in self._lists else Param(name) for name in self.params]
        try:
            outputs = _as_tuple(self.builder(*given))
        except Exception:  # it computes with values, so it needs a real match
            return None
        return outputs if outputs and all(isinstance(o, Term) for o in outputs) else None

    @cached_property
    def pattern(self) -> Program:
        """The pattern as a graph, with the first of any alternatives."""
        return as_graph(self.sketches[0])

    @cached_property
    def replacement(self) -> Program | None:
        """The replacement as a graph; None if it cannot be told without a real match."""
        outputs = self.sketched_replacement
        return None if outputs is None else as_graph(resolve(outputs, None, bare=True)[0])

    def variants(self, block: Block) -> list[Variant]:
        """The pattern as it reads in one block's dialect and op set."""
        key = block.dialect.name, block.dialect.table_key(block)
        if key in self._variants:
            return self._variants[key]
        try:
            variants = resolve(self.outputs, block, self.params)
        except GraphlabError as error:
            raise GraphlabError(f"rule {self.name!r}: {error}") from error
        if all(variant.from_table for variant in variants):
            self._variants[key] = variants
        return variants

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_variants": {}}  # they hold generated code

    def __repr__(self) -> str:
        text = ", ".join(map(repr, self.outputs)) if len(self.sketches[0].ops) < 12 else "..."
        return f"<rule {self.name}: {text}>"


def _as_tuple(outputs: object) -> tuple[object, ...]:
    return tuple(outputs) if isinstance(outputs, tuple | list) else (outputs,)


def _trace(pattern: Callable[..., object] | Graph) -> tuple[tuple[str, ...], tuple[object, ...]]:
    """The parameters and the outputs of a pattern."""
    if isinstance(pattern, nx.MultiDiGraph):
        return from_graph(pattern)
    if not callable(pattern):
        raise GraphlabError(f"the pattern must be a function or a graph, not {pattern!r}")
    args: list[object] = []
    keywords = {}
    parameters = inspect.signature(pattern).parameters
    names = []
    for name, parameter in parameters.items():
        if name == MATCH:
            raise GraphlabError(f"{MATCH!r} is reserved for `where` and `replace`")
        if parameter.default not in (parameter.empty, None):
            continue  # a value bound by the author, as in `lambda x, kind=kind:`
        names.append(name)
        param = Param(name, is_optional=parameter.default is None)
        if parameter.kind is parameter.VAR_POSITIONAL:
            args += param
        elif parameter.kind is parameter.KEYWORD_ONLY or len(args) < list(parameters).index(name):
            keywords[name] = param
        else:
            args.append(param)
    try:
        return tuple(names), _as_tuple(pattern(*args, **keywords))
    except (TypeError, AttributeError) as error:
        raise GraphlabError(
            f"the pattern raised {type(error).__name__}: {error} (a pattern only nests ops: "
            "conditions belong in `where`; pick one result with .out(0), or all with .outs(n))"
        ) from error

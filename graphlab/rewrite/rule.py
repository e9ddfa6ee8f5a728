"""A rule: a pattern, a condition and a replacement."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from functools import cached_property
from typing import Any

import networkx as nx

from graphlab.display import Drawable
from graphlab.errors import GraphlabError, did_you_mean
from graphlab.ir.block import Block
from graphlab.ir.graph import Graph
from graphlab.rewrite.match.variant import Variant, resolve
from graphlab.rewrite.pattern import Param
from graphlab.rewrite.pattern_graph import as_graph, from_graph, sketch_replacement

MATCH = "match"


class Callback:
    """`where` or `replace`, called with just the parameters that it names."""

    def __init__(self, function: Callable[..., Any], role: str, params: tuple[str, ...]) -> None:
        if not callable(function):
            raise GraphlabError(f"{role} must be a function, not {function!r}")
        self.function = function
        known = (*params, MATCH)
        parameters = inspect.signature(function).parameters.values()
        self.wanted: list[tuple[inspect.Parameter, int]] = []
        self.gets_others = any(p.kind is p.VAR_KEYWORD for p in parameters)
        for parameter in parameters:
            if parameter.name in known:
                self.wanted.append((parameter, known.index(parameter.name)))
            elif parameter.default is parameter.empty and parameter.kind < parameter.VAR_POSITIONAL:
                hint = did_you_mean(parameter.name, known)
                raise GraphlabError(
                    f"{role} names {parameter.name!r}, but the pattern does not{hint}"
                )
        self.params = params
        self.names = [parameter.name for parameter, _ in self.wanted]
        gets_rest = any(p.kind is p.VAR_POSITIONAL and p.name not in known for p in parameters)
        self.rest = [i for i, name in enumerate(params) if gets_rest and name not in self.names]
        self.needs_match = any(index == len(params) for _, index in self.wanted)
        in_order = [(p.name, p.kind) for p in parameters][: len(params)]
        self.is_direct = not self.needs_match and in_order == [
            (name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in params
        ]

    def __call__(self, *values: Any) -> Any:
        """Call it, given the values of all parameters and then, if it needs that, the match."""
        spread = self.rest or any(p.kind is p.VAR_POSITIONAL for p, _ in self.wanted)
        args: list[Any] = []
        keywords = dict(zip(self.params, values)) if self.gets_others and not self.rest else {}
        for parameter, index in self.wanted:
            keywords.pop(parameter.name, None)
            if parameter.kind is parameter.VAR_POSITIONAL:
                args += values[index]
            elif parameter.kind is parameter.POSITIONAL_ONLY or (
                spread and parameter.kind is not parameter.KEYWORD_ONLY
            ):
                args.append(values[index])
            else:
                keywords[parameter.name] = values[index]
        return self.function(*args, *(values[index] for index in self.rest), **keywords)

    @property
    def fastest(self) -> Callable[..., Any]:
        """The function itself where its parameters already line up."""
        return self.function if self.is_direct else self


class Rule(Drawable):
    """Where `pattern` matches and `where` holds, put `replace` in its place.

    `pattern` is a function of placeholders, or a pattern graph. With `shared=True` other ops may
    read the values inside a match; their producers then stay. In a list, rules with a higher
    `benefit` are tried first.

    >>> from graphlab import op
    >>> Rule("twice", pattern=lambda x: op.Relu(op.Relu(x)), replace=lambda x: op.Relu(x))
    <rule twice: Relu(Relu(x))>
    """

    once = False  # true for a rule that gets one sweep of its own, even in a list

    def __init__(
        self,
        name: str,
        pattern: Callable[..., Any] | Graph,
        replace: Callable[..., Any] | None = None,
        where: Callable[..., Any] | None = None,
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
        self._variants: dict[Any, list[Variant]] = {}
        try:
            traced = (
                from_graph(pattern) if isinstance(pattern, nx.MultiDiGraph) else _trace(pattern)
            )
            self.params, self.outputs = traced
            self.sketches = resolve(self.outputs, None)
            self._check_params()
            self.condition = where and Callback(where, "where", self.params)
            self.builder = replace and Callback(replace, "replace", self.params)
            self._check_arity()
        except GraphlabError as error:
            raise GraphlabError(f"rule {name!r}: {error}") from error

    def _check_params(self) -> None:
        used = {var.param.name for sketch in self.sketches for var in sketch.vars if var.param}
        used |= {
            name for sketch in self.sketches for op in sketch.ops for name in op.rests.values()
        }
        for name in self.params:
            if name not in used:
                raise GraphlabError(f"the pattern never uses its parameter {name!r}")

    def _check_arity(self) -> None:
        replacement = self._sketched_replacement
        if replacement is not None and len(replacement) != len(self.outputs):
            counts = f"{len(self.outputs)} and the replacement {len(replacement)}"
            raise GraphlabError(f"outputs do not pair up: the pattern has {counts}")

    @cached_property
    def _sketched_replacement(self) -> tuple[Any, ...] | None:
        return sketch_replacement(self.builder, self.sketches) if self.builder else None

    @cached_property
    def pattern(self) -> Graph:
        """The pattern as a graph, with the first of any alternatives."""
        return as_graph(self.sketches[0])

    @cached_property
    def replacement(self) -> Graph | None:
        """The replacement as a graph; None if it cannot be told without a real match."""
        outputs = self._sketched_replacement
        return None if outputs is None else as_graph(resolve(outputs, None, bare=True)[0])

    def variants(self, block: Block) -> list[Variant]:
        """The pattern as it reads in one block's dialect and op set."""
        key = block.dialect.name, block.dialect.table_key(block)
        if key in self._variants:
            return self._variants[key]
        try:
            variants = resolve(self.outputs, block)
        except GraphlabError as error:
            raise GraphlabError(f"rule {self.name!r}: {error}") from error
        if all(variant.from_table for variant in variants):
            self._variants[key] = variants
        return variants

    def __repr__(self) -> str:
        text = ", ".join(map(repr, self.outputs)) if len(self.sketches[0].ops) < 12 else "..."
        return f"<rule {self.name}: {text}>"


def _trace(pattern: Callable[..., Any]) -> tuple[tuple[str, ...], tuple[Any, ...]]:
    if not callable(pattern):
        raise GraphlabError(f"the pattern must be a function or a graph, not {pattern!r}")
    args: list[Any] = []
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
        outputs = pattern(*args, **keywords)
    except (TypeError, AttributeError) as error:
        hint = "a pattern only nests ops; conditions belong in `where`"
        if re.search("unpack|subscriptable", str(error)):
            hint = "pick one result of an op with .out(0), or all with .outs(n)"
        raise GraphlabError(
            f"the pattern raised {type(error).__name__}: {error} ({hint})"
        ) from error
    return tuple(names), tuple(outputs) if isinstance(outputs, tuple | list) else (outputs,)

"""Writes the choices of an exploration as Python that repeats them."""

from __future__ import annotations

import ast
import builtins
import inspect
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from types import ModuleType

from graphlab._support.plugins import BUILT_IN
from graphlab.draw.figures.patterns import source_of
from graphlab.errors import GraphlabError
from graphlab.explorer.state import Choice
from graphlab.ir.dialect import Dialect
from graphlab.ir.terms import op
from graphlab.rewrite.pattern import parameter_name
from graphlab.rewrite.places import Place
from graphlab.rewrite.registry import Pass, built_in_rules
from graphlab.rewrite.rule import Rule
from graphlab.rewrite.source import Bracket, Code, layout, literal, pattern_code, wrapped

_RULE_DEFAULTS = {"benefit": 1, "shared": False, "guarded": False}


def names_in(scope: Mapping[str, object], wanted: Sequence[object]) -> dict[int, str]:
    """What a user's code calls these objects, by their ids: `rule`, or else `RULES[2]`."""
    public = [(name, value) for name, value in scope.items() if not name.startswith("_")]
    names = {
        id(item): f"{name}[{index}]"
        for name, value in public
        if type(value) in (list, tuple) and name not in ("In", "Out")
        for index, item in enumerate(value[:1000] if isinstance(value, list | tuple) else ())
    }
    names |= {id(value): name for name, value in reversed(public)}
    return {id(item): names[id(item)] for item in wanted if id(item) in names}


class _Script:
    """A rule is written out if all that it uses can be. Otherwise it goes by the user's name."""

    def __init__(self, dialect: Dialect, names: Mapping[int, str], program: str) -> None:
        self.built_in, self.names = built_in_rules(dialect), dict(names)
        self.imports = {"gl": "import graphlab as gl"}
        self.definitions: dict[str, str] = {}
        self.written: dict[int, str] = {}
        self.needed, self.program = [program], program

    def choice(self, choice: Choice) -> Code:
        what, places, _ = choice
        if id(what) not in self.written:
            self.written[id(what)] = self._reference(what)
        name = self.written[id(what)]
        return Bracket("gl.at(", [name, *map(_place, places)], ")") if places else name

    def _reference(self, what: Rule | Pass) -> str:
        before = dict(self.imports), dict(self.definitions)
        with suppress(GraphlabError):
            return self._rule(what) if isinstance(what, Rule) else self._pass(what)
        self.imports, self.definitions = before
        self.needed.append(self.names.get(id(what)) or parameter_name(what.name, self.needed))
        return self.needed[-1]

    def _pass(self, found: Pass) -> str:
        function = getattr(found.function, "func", found.function)
        if function.__module__.startswith("graphlab.") and not found.rules:
            if found.name in BUILT_IN["passes"]:
                options = (f"{name}={literal(value)}" for name, value in found.options.items())
                return f"gl.passes.{found.name}({', '.join(options)})"
            if found.name in self.built_in:
                return literal(found.name)
        raise GraphlabError("it is the user's own")

    def _rule(self, rule: Rule) -> str:
        if self.built_in.get(rule.name) is rule:
            return literal(rule.name)
        if type(rule) is not Rule:
            raise GraphlabError("it may do more than its arguments say")
        self._define("op", op)
        items = [literal(rule.name), wrapped("pattern=", pattern_code(rule.params, rule.outputs))]
        if rule.replace and not source_of(rule.replace) and rule.sketched_replacement:
            items.append(wrapped("replace=", pattern_code(rule.params, rule.sketched_replacement)))
        elif rule.replace:
            items.append(f"replace={self._function(rule.replace)}")
        if rule.where:
            items.append(f"where={self._function(rule.where)}")
        settings = {key: getattr(rule, key) for key in _RULE_DEFAULTS}
        items += (f"{key}={v}" for key, v in settings.items() if v != _RULE_DEFAULTS[key])
        taken = {*self.imports, *self.definitions, *self.needed, *self.names.values(), "trace"}
        name = parameter_name(rule.name, taken - {self.names.get(id(rule))} | set(dir(builtins)))
        self.definitions[name] = layout(Bracket(f"{name} = gl.Rule(", items, ")"))
        return name

    def _function(self, function: Callable[..., object]) -> str:
        """A lambda itself, or the name of a function, with all that it reads defined before."""
        is_plain = inspect.isfunction(function) and not hasattr(function, "__wrapped__")
        if not is_plain or not (source := source_of(function)):
            raise GraphlabError("its source is not known")
        if any(default is not None for default in function.__defaults__ or ()):
            raise GraphlabError("its source does not tell its defaults")
        is_lambda = function.__name__ == "<lambda>"
        tree = list(ast.walk(ast.parse(f"({source})" if is_lambda else source)))
        names = [node for node in tree if isinstance(node, ast.Name)]
        own = {node.arg for node in tree if isinstance(node, ast.arg)} | {function.__name__}
        own |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
        scope = ChainMap(dict(inspect.getclosurevars(function).nonlocals), function.__globals__)
        for name in dict.fromkeys(name.id for name in names):
            if name not in own and name in scope:
                self._define(name, scope[name])
        if not is_lambda:
            self._add(self.definitions, function.__name__, source)
        return source if is_lambda else function.__name__

    def _define(self, name: str, value: object) -> None:
        home = getattr(value, "__module__", None) or ""
        is_importable = home.partition(".")[0] in ("graphlab", "math")
        if value is op and name == "op":
            self._add(self.imports, name, "from graphlab import op")
        elif isinstance(value, ModuleType):
            alias = f" as {name}" * (name != value.__name__)
            self._add(self.imports, name, f"import {value.__name__}{alias}")
        elif is_importable and getattr(value, "__name__", "") == name:
            self._add(self.imports, name, f"from {home} import {name}")
        elif type(value) in (bool, int, float, str):
            text = literal(value) if type(value) is not float else f'float("{value!r}")'
            self._add(self.definitions, name, f"{name} = {text}")
        else:
            raise GraphlabError("it reads more than modules and plain values")

    def _add(self, lines: dict[str, str], name: str, line: str) -> None:
        known = (self.imports | self.definitions).get(name, line)
        if known != line or name in self.needed or name == "trace":
            raise GraphlabError("two things have one name")
        lines[name] = line


def _place(place: Place) -> str:
    return literal(place) if isinstance(place, str) else f"({literal(place[0])}, {place[1]})"


def write_script(
    choices: Sequence[Choice], dialect: Dialect, names: Mapping[int, str], program: str
) -> str:
    """Code that leaves a `trace`, given the first program under the name `program`."""
    script = _Script(dialect, names, program)
    call = Bracket("trace = gl.apply(", [program, *map(script.choice, choices)], ")")
    imports = sorted(script.imports.values(), key=lambda line: (line.startswith("from"), line))
    needs = f"# From your own code: {', '.join(dict.fromkeys(script.needed))}"
    parts = "\n".join(imports), *script.definitions.values(), f"{needs}\n{layout(call)}"
    return "\n\n".join(parts) + "\n"

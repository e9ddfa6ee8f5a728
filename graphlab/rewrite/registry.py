"""Passes: named, described, configurable functions over the editor."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial, update_wrapper
from typing import Concatenate, Generic, ParamSpec, TypeAlias, TypedDict, Unpack, overload

from graphlab._support.plugins import BUILT_IN, load_plugin, plugin_names
from graphlab.errors import GraphlabError, did_you_mean
from graphlab.ir.block import Block
from graphlab.ir.dialect import Dialect
from graphlab.ir.edit.editor import Editor
from graphlab.rewrite.driver import run_rules
from graphlab.rewrite.loadable import keep_loadable
from graphlab.rewrite.pickling import Picklable
from graphlab.rewrite.rule import Rule

VersionTest = tuple[str, str, int]  # such as ("conv2d", "<=", 1)
Capability = Sequence[Sequence[VersionTest]]  # all the tests of any one combination must hold
COMPARISONS = {"<=": operator.le, "==": operator.eq, ">=": operator.ge, "!=": operator.ne}
Options = ParamSpec("Options")


@dataclass(frozen=True)
class Pass(Picklable):
    """A function over the editor, with a name. `gl.apply` runs it.

    `graph_pass` and `rule_pass` make one, and say what its fields mean.

    >>> import graphlab as gl
    >>> gl.passes.fold(max_growth=0)
    <pass fold(max_growth=0)>
    """

    name: str
    function: Callable[[Editor], object]
    description: str = ""
    each_block: bool = True
    capability: Capability | None = None
    rules: tuple[Rule, ...] = ()
    options: Mapping[str, object] = field(default_factory=dict)
    guarded: bool = False
    trusted: bool = False
    keeps_loadable: bool = False

    def __post_init__(self) -> None:
        for _, sign, _ in (test for tests in self.capability or () for test in tests):
            if sign not in COMPARISONS:
                raise GraphlabError(f"{sign!r} is none of the comparisons {list(COMPARISONS)}")

    def run(self, edit: Editor) -> int:
        """Run it from an editor, as part of a larger pass. Returns the number of steps it made."""
        journal, first = edit.journal, len(edit.journal.steps)
        outer = journal.pass_name, journal.guarded
        journal.pass_name, journal.guarded = self.name, self.guarded
        try:
            if self.capability is not None and (
                problem := self.why_incompatible(edit.dialect.op_versions(edit))
            ):
                edit.note(f"skipped, because {problem}")
            else:
                run = partial(self._run_on_blocks, edit)
                keep_loadable(edit, self.keeps_loadable, self.rules, run)
        finally:
            journal.pass_name, journal.guarded = outer
        return len(journal.steps) - first

    def _run_on_blocks(self, edit: Editor) -> None:
        for block in edit.walk() if self.each_block else [edit]:
            self.function(block)

    def why_incompatible(self, versions: Mapping[str, int]) -> str | None:
        """Which version test fails, or None if the pass is known to suit these op versions."""
        if self.capability is None:
            return f"{self.name} states no capability"
        failures = []
        for tests in self.capability:
            failed = [t for t in tests if not COMPARISONS[t[1]](versions.get(t[0], 0), t[2])]
            if not failed:
                return None
            op_type, sign, wanted = failed[0]
            failures.append(
                f"{op_type} is at version {versions.get(op_type, 0)}, not {sign} {wanted}"
            )
        return " and ".join(failures) or None

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self.options.items())
        return f"<pass {self.name}({options})>"


class PassFactory(Picklable, Generic[Options]):
    """What `graph_pass` makes of a function: call it with options to get a `Pass`."""

    def __init__(self, template: Pass) -> None:
        update_wrapper(self, template.function)
        self.template, self.function = template, template.function
        self.name, self.description = template.name, template.description
        self.parameters = dict(list(inspect.signature(self.function).parameters.items())[1:])
        self.__signature__ = inspect.Signature(list(self.parameters.values()))

    def __call__(self, *unnamed: Options.args, **options: Options.kwargs) -> Pass:
        if unnamed:
            raise GraphlabError(f"the pass {self.name} takes options by name; gl.apply runs it")
        for name in options.keys() - self.parameters.keys():
            hint = did_you_mean(name, self.parameters)
            raise GraphlabError(f"the pass {self.name} has no option {name!r}{hint}")
        for name, parameter in self.parameters.items():
            default = parameter.default
            if name not in options:
                if default is parameter.empty:
                    raise GraphlabError(f"the pass {self.name} needs the option {name!r}")
                options[name] = deepcopy(default)
            elif type(default) in (bool, int, str) and not isinstance(options[name], type(default)):
                wanted = f"{type(default).__name__}, not {options[name]!r}"
                raise GraphlabError(f"the option {name!r} of {self.name} takes {wanted}")
        return replace(self.template, function=partial(self.function, **options), options=options)


class PassSettings(TypedDict, total=False):
    """The fields of a `Pass` that `graph_pass` sets."""

    each_block: bool
    capability: Capability | None
    guarded: bool
    trusted: bool
    keeps_loadable: bool


@overload
def graph_pass(
    function: Callable[Concatenate[Editor, Options], object], **settings: Unpack[PassSettings]
) -> PassFactory[Options]: ...
@overload
def graph_pass(
    **settings: Unpack[PassSettings],
) -> Callable[[Callable[Concatenate[Editor, Options], object]], PassFactory[Options]]: ...
def graph_pass(
    function: Callable[..., object] | None = None, **settings: Unpack[PassSettings]
) -> object:
    """Decorate `def name(edit, *, option=default)` to make it a pass with options.

    With `each_block=False` it is called once, for the outermost block. It is skipped where the
    op versions fail its `capability`. A `guarded` pass holds back where the built-in ones do.
    `gl.apply` checks the program after a pass, unless that is `trusted` to use only the editor.
    With `keeps_loadable`, it is taken back where the format's loader would refuse its result.

    >>> import graphlab as gl
    >>> @graph_pass
    ... def leaky(edit, *, alpha=0.0):
    ...     for relu in edit.find("Relu"):
    ...         edit.replace({relu.out(): gl.op.LeakyRelu(relu.input(), alpha=alpha)})
    >>> gl.apply(gl.examples.mlp(), leaky(alpha=0.1))
    <trace of 2 steps: leaky × 2>

    Raises GraphlabError for an unknown comparison, or an unknown, missing or mistyped option.
    """
    if function is None:
        return partial(graph_pass, **settings)
    description = " ".join((inspect.getdoc(function) or "").split("\n\n")[0].split())
    name = getattr(function, "__name__", "pass")
    return PassFactory(Pass(name, function, description, **settings))


# What `gl.apply` takes: a rule, a pass, a function over the editor, a name, or a list of these.
PassLike: TypeAlias = "Rule | Pass | Callable[..., object] | str | Sequence[PassLike]"


def rule_pass(
    name: str,
    rules: Iterable[Rule],
    *,
    description: str = "",
    max_sweeps: int | None = None,
    once: bool = False,
    capability: Capability | None = None,
) -> Pass:
    """Rules that run together to a fixed point, or for at most `max_sweeps` sweeps.

    With `once`, each rule in turn gets one sweep over the ops that it finds.

    >>> import graphlab as gl
    >>> bare = Rule("bare", lambda x: gl.op.Relu(x), lambda x: gl.op.Max(x, 0.0))
    >>> gl.apply(gl.examples.mlp(), rule_pass("lower", [bare], once=True))[0].pass_name
    'lower'

    Raises GraphlabError if an item is not a rule.
    """
    listed = tuple(rules)
    for rule in listed:
        if not isinstance(rule, Rule):
            raise GraphlabError(f"{rule!r} is not a rule")
    in_turn = once or any(rule.once for rule in listed)

    def function(edit: Editor) -> None:
        for group in [(rule,) for rule in listed] if in_turn else [listed]:
            one_sweep = in_turn and (once or group[0].once)
            run_rules(edit, group, max_sweeps=max_sweeps, once=one_sweep)

    return Pass(name, function, description, capability=capability, rules=listed, trusted=True)


def built_in_rules(dialect: Dialect) -> dict[str, Rule | Pass]:
    """A dialect's rules by name, with the small passes that `simplify` and `fuse` run as well."""
    found: list[Rule | Pass] = []
    for item in (*dialect.rules.simplify, *dialect.rules.fuse, *dialect.rules.on_request):
        found += [item] if isinstance(item, Rule) else item.rules or [item]
    return {item.name: item for item in sorted(found, key=lambda item: isinstance(item, Pass))}


def look_up(name: str, block: Block) -> PassLike:
    """The pass, or else the built-in rule, of this name."""
    if name in BUILT_IN["passes"] or name in plugin_names("passes"):
        return load_plugin("passes", name)
    rules = built_in_rules(block.dialect)
    if name in rules:
        return rules[name]
    hint = did_you_mean(name, [*plugin_names("passes"), *rules])
    raise GraphlabError(f"there is no pass or {block.dialect.name} rule named {name!r}{hint}")


def as_passes(given: PassLike, block: Block) -> list[Pass]:
    """The passes that one argument of `gl.apply` stands for."""
    if isinstance(given, str):
        given = look_up(given, block)
    if isinstance(given, Pass):
        return [given]
    if isinstance(given, Rule):
        return [rule_pass(given.name, [given], description=given.description)]
    if isinstance(given, list | tuple):
        items = [look_up(item, block) if isinstance(item, str) else item for item in given]
        rules = [item for item in items if isinstance(item, Rule)]
        if len(rules) == len(items) > 1:
            return [rule_pass("rules", rules)]
        return [found for item in items for found in as_passes(item, block)]
    if callable(given):
        return [(given if isinstance(given, PassFactory) else graph_pass(given))()]
    raise GraphlabError(f"{given!r} is not a rule, a list of rules, a pass or the name of one")

"""How a built-in rule is declared, so that each format can give it a name and more conditions."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps
from typing import NamedTuple, ParamSpec

from graphlab.rewrite.match.result import Match
from graphlab.rewrite.rule import Rule

P = ParamSpec("P")
Condition = Callable[..., object]  # like a rule's `where`, it names the parameters that it wants


def replaces(
    pattern: Callable[..., object], where: Condition | None = None, shared: bool = False
) -> Callable[[Callable[..., object]], Rule]:
    """Make a function the replacement in a rule, which takes its name and docstring."""
    return lambda new: RuleSpec(pattern, new, where, shared, *_title(new)).rule()


def _title(function: Callable[..., object]) -> tuple[str, str]:
    return function.__name__, " ".join((function.__doc__ or "").split())


class RuleSpec(NamedTuple):
    """The arguments of a `Rule`, which a format may still adapt."""

    pattern: Callable[..., object]
    replace: Callable[..., object]
    where: Condition | None = None
    shared: bool = False
    name: str = ""
    description: str = ""

    def named(self, name: str) -> RuleSpec:
        """The same rule under the name that a format has for it."""
        return self._replace(name=name)

    def sharing(self) -> RuleSpec:
        """The same rule, where other ops may read the values inside a match."""
        return self._replace(shared=True)

    def when(self, condition: Condition) -> RuleSpec:
        """The same rule with one more condition, which is asked first."""
        if self.where is None:
            return self._replace(where=condition)
        asked = [(ask, [*inspect.signature(ask).parameters]) for ask in (condition, self.where)]

        def both(match: Match) -> bool:
            known = match.bound | {"match": match}
            return all(ask(*(known[name] for name in names)) for ask, names in asked)

        return self._replace(where=both)

    def rule(self) -> Rule:
        """The rule. Its steps must pass the dialect's guards."""
        return Rule(**self._asdict(), guarded=True)


def rule_spec(write: Callable[P, RuleSpec]) -> Callable[P, RuleSpec]:
    """Decorate a function that writes a rule. Its name and docstring become the rule's."""
    name, description = _title(write)

    @wraps(write)
    def described(*args: P.args, **keywords: P.kwargs) -> RuleSpec:
        return write(*args, **keywords)._replace(name=name, description=description)

    return described

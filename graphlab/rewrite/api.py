"""`gl.apply` and `gl.find`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import groupby
from typing import cast

from graphlab._support.progress import working
from graphlab.errors import Decline, GraphlabError, cause_of, did_you_mean
from graphlab.ir.adjacency import (
    Node,
    collector_paused,
    collector_slowed,
    is_marked_valid,
    new_version_token,
    overwrite,
    version_token,
)
from graphlab.ir.check import check, checked
from graphlab.ir.dialect import dialect_of
from graphlab.ir.edit.editor import Editor
from graphlab.ir.edit.history import release, restore_node_order
from graphlab.ir.graph import Graph, child_graphs, copy_block
from graphlab.ir.snapshot import rewriting
from graphlab.rewrite.driver import MATCHERS, Matching, RuleIndex
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.match.safety import NeedsTrial
from graphlab.rewrite.places import pass_at
from graphlab.rewrite.registry import Pass, PassLike, as_passes
from graphlab.rewrite.rule import Rule
from graphlab.rewrite.trace import Trace


@contextmanager
def editing(
    graph: Graph, matcher: str = "anchored", inplace: bool = False, read_only: bool = False
) -> Iterator[Editor]:
    """An editor on the graph or on a copy of it. If anything is raised, the graph is as it was.

    A `read_only` one needs no copy: its rules raise `NeedsTrial` rather than make a rewrite.
    """
    dialect_of(graph)
    if matcher not in MATCHERS:
        hint = did_you_mean(str(matcher), MATCHERS)
        raise GraphlabError(f"there is no matcher {matcher!r}{hint}")
    if inplace and getattr(graph, "frozen", False):
        raise GraphlabError("a frozen graph or a view cannot be changed in place")
    with checked(graph, whole=False), ExitStack() as stack, collector_slowed():
        with collector_paused():
            if inplace:
                release(graph)
                stack.enter_context(rewriting(graph))
            edit = Editor(graph if inplace or read_only else copy_block(graph))
        settings = edit.analysis(Matching)
        settings.matcher, settings.read_only = matcher, read_only
        journal = edit.journal
        try:
            with working(lambda: f"{journal.pass_name or 'matching'}: {len(journal.steps)} steps"):
                yield edit
        except BaseException:
            if inplace:
                edit.journal.rollback(0)
                for block in edit.walk():
                    restore_node_order(block.graph)
            raise


def apply(
    graph: Graph,
    *passes: PassLike | Match | Sequence[Match],
    inplace: bool = False,
    matcher: str = "anchored",
    keep: Iterable[str] = (),
) -> Trace:
    """Run rules, lists of rules, passes or their names in order, and record every rewrite.

    A match from `find` makes that one rewrite, as one step.
    `graph` is untouched unless `inplace`. The values named in `keep` are protected like outputs.

    >>> import graphlab as gl
    >>> lower = Rule("lower", lambda x: gl.op.Relu(x), lambda x: gl.op.Max(x, 0.0))
    >>> apply(gl.examples.mlp(), lower, "dce")
    <trace of 2 steps: lower × 2>
    >>> apply(gl.examples.mlp(), find(gl.examples.mlp(), lower)[1])
    <trace of 1 step: lower × 1>

    Raises GraphlabError if a pass fails or never ends, or if a match no longer applies. The graph
    is then as it was.
    """
    with editing(graph, matcher, inplace) as edit:
        edit.protected.update(_named(edit, [keep] if isinstance(keep, str) else list(keep)))
        for found in [found for given in passes for found in _passes(given, edit)]:
            _run(found, edit)
        edit.info["next_id"] = edit.journal.next_id
        return Trace(edit)


def _passes(given: PassLike | Match | Sequence[Match], edit: Editor) -> list[Pass]:
    items = given if isinstance(given, list | tuple) else [given]
    matches = [item for item in items if isinstance(item, Match)]
    if not matches:
        return as_passes(cast("PassLike", given), edit)
    if len(matches) < len(items):
        return [found for item in items for found in _passes(item, edit)]
    return [pass_at(rule, list(run)) for rule, run in groupby(matches, lambda match: match.rule)]


def _named(edit: Editor, names: list[str]) -> list[Node]:
    """The last version of each name."""
    if not names:
        return []
    values = [(data.get("version", 0), var, data) for var, data in edit.nodes.items()]
    values.sort(key=lambda item: item[0])
    latest = {d["name"]: var for _, var, d in values if d["kind"] == "var" and not d.get("phantom")}
    for name in names:
        if name not in latest:
            raise GraphlabError(f"there is no value named {name!r}{did_you_mean(name, latest)}")
    return [latest[name] for name in names]


def _run(found: Pass, edit: Editor) -> None:
    """Run a pass. Unless it is trusted, see that it used the editor and left a valid program."""
    if found.trusted:
        found.run(edit)
        return
    # The journal cannot undo edits that went past the editor.
    backup, mark = copy_block(edit.graph), len(edit.journal.entries)
    before = new_version_token(edit.graph)
    try:
        found.run(edit)
        if version_token(edit.graph) is not before:
            raise GraphlabError("it changed the graph directly, not through the editor")
        check(edit.graph)
    except Exception as error:
        if version_token(edit.graph) is not before:
            del edit.journal.entries[mark:]
            overwrite(edit.graph, backup)
        raise GraphlabError(f"the pass {found.name!r} failed: {cause_of(error)}") from error


def rules_of(given: PassLike, edit: Editor) -> list[Rule]:
    """The rules that a rule, a list, a pass made of rules or a name stands for."""
    if isinstance(given, str) and (listed := edit.dialect.rules.run_by(given)):
        return [r for item in listed for r in ([item] if isinstance(item, Rule) else item.rules)]
    passes = as_passes(given, edit)
    for found in passes:
        if not found.rules:
            raise GraphlabError(f"{found.name!r} is a pass written by hand, so it has no pattern")
    return [rule for found in passes for rule in found.rules]


def find(graph: Graph, rule: PassLike, matcher: str = "anchored") -> list[Match]:
    """Every safe match of a rule, one for each set of ops, in program order. Nothing is changed.

    >>> import graphlab as gl
    >>> len(find(gl.examples.mlp(), Rule("relu", lambda x: gl.op.Relu(x))))
    2

    Raises GraphlabError if the rule raises, or is a pass with no pattern.
    """
    dialect_of(graph)
    if is_marked_valid(graph) and not child_graphs(graph):
        # Most rewrites can be judged without making them, which saves a copy of the graph.
        with editing(graph, matcher, read_only=True) as reader, suppress(NeedsTrial):
            return matches_in(reader, rule)
    with editing(graph, matcher) as edit:
        return matches_in(edit, rule)


def matches_in(edit: Editor, rule: PassLike, every_fit: bool = True) -> list[Match]:
    """`find`, on a program that is open in an editor.

    Without `every_fit` it stops at an op's first match, and so spares the orders of its operands.
    """
    found: dict[tuple[str, frozenset[Node]], Match] = {}

    def listener(match: Match, declined: Decline | None) -> bool:
        if declined is None:
            found.setdefault((match.rule.name, frozenset(match.nodes)), match)
        return declined is None and not every_fit

    rules = rules_of(rule, edit)
    for block in edit.walk():
        index = RuleIndex(block, rules, listener)
        for anchor in index.anchors():
            index[block.nodes[anchor]["op"]](anchor)
    return list(found.values())

"""The pages of the viewer: plain data, each made when it is asked for by its key.

    step-3      one step, counted from 1        program     the whole program, or the one picture
    miss-2      a near miss                     program/4   what one of its collapsed boxes holds
    rule-1      a rule's own panel              words       what a search finds each page by

The `index` is what the viewer needs before any page: the list of steps, the verdict and the notes.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any, SupportsIndex

from graphlab._support.formatting import counted, visible
from graphlab.analysis.diff import Diff
from graphlab.draw.backends.svg import panel_svg
from graphlab.draw.figures import check_options, checked_figure, figure_of
from graphlab.draw.figures.patterns import source_of
from graphlab.draw.figures.program import is_program
from graphlab.draw.scene import Figure
from graphlab.draw.viewer.inspector import Lineage, step_key, step_words, text_diff, trace_summary
from graphlab.draw.viewer.page import Page, by_side, picture_page
from graphlab.draw.viewer.programs import OVERVIEW, ProgramPages
from graphlab.errors import GraphlabError
from graphlab.rewrite.explain import explain as near_misses
from graphlab.rewrite.miss import NearMiss
from graphlab.rewrite.rule import Rule
from graphlab.rewrite.trace import Step, Trace

_MAX_MISSES = 50  # of one rule
_MAX_DIFF_LINES = 2000
_LONGEST_CODE = 2000  # characters
# Counting the ops above and below a step is half the cost of its page, so long traces stop early.
_LONG_TRACE, _SHORT_COUNT = 300, 20


class Book:
    """The pages of a subject that has one picture."""

    def __init__(self, subject: object, *, theme: str | None = None, **options: object) -> None:
        if theme not in (None, "light", "dark"):
            raise GraphlabError(f"the theme is 'light', 'dark' or None, not {theme!r}")
        self.subject, self.options = subject, options
        self.lineage = Lineage(subject.trace, links=False) if isinstance(subject, Step) else None
        self.rules: dict[Rule, str] = {}
        self.index: dict[str, Any] = {
            "title": visible(str(options.get("title", "graphlab"))),
            "summary": "",
            "theme": theme,
            "first": OVERVIEW,
            "steps": 0,
            "runs": [],
            "passes": [],
            "notes": [],
        }

    def page(self, key: str) -> Page:
        """Raises GraphlabError if there is no such page, or if it cannot be drawn."""
        if key == "words":
            return {}
        for rule, own_key in self.rules.items():
            if key == own_key:
                return _rule_page(rule)
        if key.startswith(OVERVIEW) and self.overview:
            return self.overview.page(key)
        if key == OVERVIEW:
            return self._page_of(self.subject, checked_figure(self.subject, self.options))
        raise GraphlabError(f"the viewer has no page {key!r}")

    def pages(self, most_ops: int | None) -> Iterator[tuple[str, Page]]:
        """The pages for a file. Those inside boxes end once they have drawn `most_ops` boxes."""
        if self.overview:
            yield from self.overview.pages(most_ops)
        else:
            yield OVERVIEW, self.page(OVERVIEW)
        yield from ((key, _rule_page(rule)) for rule, key in self.rules.items())
        yield "words", self.page("words")

    @cached_property
    def overview(self) -> ProgramPages | None:
        subject = self.subject
        return ProgramPages({"": subject}, self.options) if is_program(subject) else None

    def _page_of(self, subject: object, figure: Figure) -> Page:
        if isinstance(subject, Step):
            verdict, rule = subject.trace.verdict, subject.definition
            page = picture_page(figure, by_side(*subject.views()), self.lineage)
            page["text"] = text_diff(subject)
            page["wrong"] = verdict is not None and verdict.step == subject.index
            return page if rule is None else page | {"rule": self._rule_key(rule)}
        if isinstance(subject, NearMiss):
            blocks = {"model": subject.block}
            page = picture_page(figure, lambda panel: blocks.get(panel.title), self.lineage)
            return page | {"rule": self._rule_key(subject.rule)}
        if isinstance(subject, Diff):
            lines = str(subject).splitlines()
            left_out = len(lines) - _MAX_DIFF_LINES
            lines[_MAX_DIFF_LINES:] = [f"… {counted(left_out, 'more line')}"] * (left_out > 0)
            return picture_page(figure, by_side(*subject.views())) | {"text": lines}
        return picture_page(figure)

    def _rule_key(self, rule: Rule) -> str:
        return self.rules.setdefault(rule, f"rule-{len(self.rules) + 1}")


class TraceBook(Book):
    """The pages of a trace."""

    def __init__(
        self,
        trace: Trace,
        *,
        explain: bool | str | Rule | Sequence[str | Rule] = False,
        verify: bool = False,
        step: int | None = 0,
        title: str = "graphlab",
        theme: str | None = None,
    ) -> None:
        super().__init__(trace, theme=theme)
        self.trace, self.lineage = trace, Lineage(trace)
        self.misses: dict[str, NearMiss] = {}
        if step != 0 or len(trace):
            self.index["first"] = page_of_step(trace, step)
        verdict = trace.verdict
        if verify:
            from graphlab.analysis.verify import verify as verified  # slow to load

            verdict = verified(trace)
        notes = [*trace.notes, *["The rules did not reach a fixed point."] * (not trace.converged)]
        self.index |= _step_list(trace) | {
            "trace": True,
            "title": visible(title),
            "summary": trace_summary(trace),
            "notes": [visible(note) for note in notes],
        }
        if verdict is not None:
            text = " ".join(map(visible, str(verdict).splitlines()))
            self.index["verdict"] = {"ok": verdict.ok, "step": verdict.step, "text": text}
        if explain:
            rules = trace.rules if explain is True else explain
            listed = self._explain([rules] if isinstance(rules, str | Rule) else rules)
            self.index["misses"] = list(listed)

    def _explain(self, rules: Iterable[str | Rule]) -> Iterator[dict[str, object]]:
        """The near misses that are left in the result, rule by rule."""
        by_rule: dict[Rule, list[NearMiss]] = {}
        for given in rules:
            for miss in near_misses(self.trace.result, given):
                by_rule.setdefault(miss.rule, []).append(miss)
        for rule, misses in by_rule.items():
            listed = []
            for miss in misses[:_MAX_MISSES]:
                key = f"miss-{len(self.misses) + 1}"
                self.misses[key] = miss
                listed.append((key, visible(str(miss))))
            if len(misses) > _MAX_MISSES:
                closest = f"the closest {_MAX_MISSES} of {len(misses):,} near misses"
                self.index["notes"].append(f"{visible(rule.name)}: only {closest} are listed.")
            yield {"rule": visible(rule.name), "listed": listed}

    def page(self, key: str) -> Page:
        kind, _, number = key.partition("-")
        if key == "words":
            words = {step_key(step.index): step_words(step) for step in self.trace}
            return words | {page: f"{miss.rule.name} {miss}" for page, miss in self.misses.items()}
        if key in self.misses:
            return self._page_of(self.misses[key], figure_of(self.misses[key]))
        if kind == "step" and number.isdecimal():
            step = self.trace[int(number) - 1]
            options = {"count_up_to": _SHORT_COUNT} if len(self.trace) > _LONG_TRACE else {}
            return self._page_of(step, figure_of(step, **options))
        return super().page(key)

    def pages(self, most_ops: int | None) -> Iterator[tuple[str, Page]]:
        for key in (*map(step_key, range(len(self.trace))), *self.misses):
            yield key, self.page(key)
        yield from super().pages(most_ops)

    @cached_property
    def overview(self) -> ProgramPages:
        trace = self.trace
        if not len(trace):
            return ProgramPages({"": trace.source}, {}, None, "no rewrite applied")
        programs = {"before": trace.source, "after": trace[-1].after}
        options = {"fold": "closed", "names": False}
        return ProgramPages(programs, options, self.lineage, self.index["summary"])


def open_book(subject: object, **options: Any) -> Book:
    """The pages of any subject that can be drawn."""
    if not isinstance(subject, Trace):
        return Book(subject, **options)
    check_options(TraceBook, options, "the viewer")
    return TraceBook(subject, **options)


def page_of_step(trace: Trace, step: object) -> str:
    """The key of the page for a step's index, or for None, which stands for the whole program."""
    if step is not None and not isinstance(step, SupportsIndex):
        raise GraphlabError(f"a step is a whole number, or None for the program, not {step!r}")
    return OVERVIEW if step is None else step_key(trace[int(step)].index)


def _step_list(trace: Sequence[Step]) -> dict[str, object]:
    """The steps as runs of [pass, rule, count], with the names given once."""
    passes: dict[str, int] = {}
    rules: dict[str, int] = {}
    runs = [
        (passes.setdefault(name, len(passes)), rules.setdefault(rule, len(rules)), len(list(run)))
        for (name, rule), run in groupby(trace, lambda step: (step.pass_name, step.rule))
    ]
    names = {"passes": list(map(visible, passes)), "rules": list(map(visible, rules))}
    return {"steps": len(trace), "runs": runs, **names}


def _rule_page(rule: Rule) -> Page:
    figure = figure_of(rule)
    # No picture shows what a rule's functions compute, so the page has their source.
    functions = {"Condition": rule.where, "Replacement": rule.replace}
    code = {role: source_of(each)[:_LONGEST_CODE] for role, each in functions.items() if each}
    return picture_page(figure) | {
        "description": " ".join(rule.description.split()),
        "sketches": [(panel.title, panel_svg(panel)) for panel in figure.panels],
        "code": [(role, source) for role, source in code.items() if source],
    }

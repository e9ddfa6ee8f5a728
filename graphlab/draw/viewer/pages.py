"""The pages of the viewer: plain data, each made when it is asked for by its key.

    step-3      one step, counted from 1        program     the whole program, or the one picture
    miss-2      a near miss                     program/4   what one of its collapsed boxes holds
    rule-1      a rule's own panel              words       what a search finds each page by
    place-2     one place in a diff             names       all names, and the untouched ops

The `index` is what the viewer needs before any page: the list of steps, the verdict and the notes.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from types import EllipsisType
from typing import Any, SupportsIndex

from graphlab._support.formatting import counted, visible
from graphlab.analysis.diff import Diff
from graphlab.draw.backends.svg import panel_svg
from graphlab.draw.figures import check_options, checked_figure, figure_of
from graphlab.draw.figures.architecture import ArchitectureView, is_large
from graphlab.draw.figures.comparison import MAX_GROUPS
from graphlab.draw.figures.patterns import source_of
from graphlab.draw.figures.program import is_program
from graphlab.draw.scene import Figure
from graphlab.draw.viewer import search
from graphlab.draw.viewer.architecture import ArchitecturePages
from graphlab.draw.viewer.inspector import Lineage, step_key, text_diff, trace_summary
from graphlab.draw.viewer.page import Page, by_side, page_svg, picture_page
from graphlab.draw.viewer.programs import OVERVIEW, ProgramPages
from graphlab.errors import GraphlabError
from graphlab.ir.edit.history import PastBlock
from graphlab.rewrite.explain import explain as near_misses
from graphlab.rewrite.miss import NearMiss
from graphlab.rewrite.rule import Rule
from graphlab.rewrite.trace import Step, Trace

_MAX_MISSES = 50  # of one rule
_MAX_DIFF_LINES = 2000
_LONGEST_CODE = 2000  # characters
# Counting the ops above and below a step is half the cost of its page, so long traces stop early.
_LONG_TRACE, _SHORT_COUNT = 300, 20
_BATCH = 16  # steps that go through each stage together, while the CPU has its code cached


class _ViewedStep(Step):
    """A step whose views last, as its page reads them many times and the next page one of them."""

    def __init__(self, step: Step, earlier: _ViewedStep | None) -> None:
        super().__init__(step.trace, step.index, record := step.record)
        old = earlier.views()[1] if earlier else None
        if old is None or (old.key, old.time) != (record.graph, record.start):
            old = step.trace.history.block(record.graph, record.start)
        self._views = old, old.later(record.end)

    def views(self) -> tuple[PastBlock, PastBlock]:
        return self._views


class Book:
    """The pages of a subject that has one picture."""

    def __init__(self, subject: object, *, theme: str | None = None, **options: object) -> None:
        if theme not in (None, "light", "dark"):
            raise GraphlabError(f"the theme is 'light', 'dark' or None, not {theme!r}")
        self.subject, self.options = subject, options
        self.lineage = Lineage(subject.trace, links=False) if isinstance(subject, Step) else None
        self.rules: dict[Rule, str] = {}
        self._touched = search.Touched()
        self.index: dict[str, Any] = {
            "title": visible(str(options.get("title") or _model_name(subject))),
            "summary": "",
            "theme": theme,
            "first": OVERVIEW,
            "steps": 0,
            "runs": [],
            "passes": [],
            "notes": [],
        }
        self.places: dict[str, Figure] = {}
        if isinstance(subject, Diff) and not _is_architecture(options):
            # Together, its places are too large to read.
            figure = checked_figure(subject, {"limit": MAX_GROUPS, **options})
            self.places = {f"place-{n}": part for n, part in enumerate(figure.parts, 1)}
            self.index |= {
                "first": OVERVIEW if figure.panels else next(iter(self.places), OVERVIEW),
                "summary": visible(figure.subtitle),
                "places": [(key, visible(part.title)) for key, part in self.places.items()],
                "notes": [visible(note) for note in figure.notes],
            }

    def take_verdict(self) -> None:
        """Only the pages of a trace's steps show one."""

    def page(self, key: str) -> Page:
        """Raises GraphlabError if there is no such page, or if it cannot be drawn."""
        if key == "words":
            return {key: search.page_words(self.page(key)) for key in self.places}
        if key == "names":
            return self._names()
        if key in self.places:
            return self._page_of(self.subject, self.places[key])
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
        yield from ((key, self.page(key)) for key in (*self.places, "words", "names"))

    @cached_property
    def overview(self) -> ProgramPages | None:
        subject = self.subject
        if _is_architecture(self.options):
            return ArchitecturePages(subject, self.options)
        if isinstance(subject, Diff) and subject and is_large(subject.a):
            return ArchitecturePages(subject, {})
        return ProgramPages({"": subject}, self.options) if is_program(subject) else None

    @property
    def architecture(self) -> ArchitectureView | None:
        """The view that its options ask for, if it is that of the architecture."""
        pages = self.overview if _is_architecture(self.options) else None
        return pages.view if isinstance(pages, ArchitecturePages) else None

    def touched(self) -> search.Touched:
        """What all steps touched. Those that `pages` has not come by are read now."""
        if isinstance(self.subject, Trace):
            for index in range(len(self._touched.words), len(self.subject)):
                self._touched.add(self.subject[index])
        return self._touched

    def _names(self) -> Page:
        if self.overview and not self.places:
            *_, root = self.overview.roots.values()
            return search.names_page(root, self.touched())
        # A few pictures hold all that can be found, so no op needs looking for.
        pages = map(self.page, self.places or [OVERVIEW])
        names = (name for page in pages for name in search.page_names(page))
        return {"names": search.joined(names), "untouched": []}

    def _page_of(self, subject: object, figure: Figure, svg: str = "") -> Page:
        if isinstance(subject, Step):
            verdict, rule = subject.trace.verdict, subject.definition
            page = picture_page(figure, by_side(*subject.views()), self.lineage, svg=svg)
            page["text"] = text_diff(subject)
            page["wrong"] = verdict is not None and verdict.step == subject.index
            page["warning"] = _unchecked_text(subject)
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
        step: int | EllipsisType | None = ...,
        title: str | None = None,
        theme: str | None = None,
    ) -> None:
        super().__init__(trace, theme=theme, title=title)
        self.trace, self.lineage = trace, Lineage(trace)
        self.misses: dict[str, NearMiss] = {}
        self._last: _ViewedStep | None = None
        if step is not ... and (step != 0 or len(trace)):
            self.index["first"] = page_of_step(trace, step)
        if verify:
            from graphlab.analysis.verify import verify as verified  # slow to load

            verified(trace)
        if step is ... and len(trace):
            wrong = None if trace.verdict is None else trace.verdict.step
            self.index["first"] = step_key(wrong or 0)
        notes = [*trace.notes, *["The rules did not reach a fixed point."] * (not trace.converged)]
        self.index |= _step_list(trace) | {
            "trace": True,
            "summary": trace_summary(trace),
            "notes": [visible(note) for note in notes],
        }
        self.take_verdict()
        if explain:
            rules = trace.rules if explain is True else explain
            listed = self._explain([rules] if isinstance(rules, str | Rule) else rules)
            self.index["misses"] = list(listed)

    def take_verdict(self) -> None:
        """Put the trace's present verdict in a new index."""
        if (verdict := self.trace.verdict) is not None:
            text = " ".join(map(visible, str(verdict).splitlines()))
            told = {"ok": verdict.ok, "step": verdict.step, "text": text}
            told["unchecked"] = _unchecked(self.trace).start
            self.index = self.index | {"verdict": told}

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
            words = {step_key(n): words for n, words in enumerate(self.touched().words)}
            return words | {page: _miss_words(miss) for page, miss in self.misses.items()}
        if key in self.misses:
            return self._page_of(self.misses[key], figure_of(self.misses[key]))
        if kind == "step" and number.isdecimal():
            return self._page_of(*self._drawn(int(number) - 1))
        return super().page(key)

    def _drawn(self, index: int) -> tuple[Step, Figure]:
        step = self._last = _ViewedStep(self.trace[index], self._last)
        if step.index == len(self._touched.words):
            self._touched.add(step)
        options = {"count_up_to": _SHORT_COUNT} if len(self.trace) > _LONG_TRACE else {}
        return step, figure_of(step, **options)

    def pages(self, most_ops: int | None) -> Iterator[tuple[str, Page]]:
        steps = range(len(self.trace))
        for start in steps[::_BATCH]:
            batch, figures = zip(*map(self._drawn, steps[start : start + _BATCH]))
            pictures = list(map(page_svg, figures))
            for step, page in zip(batch, map(self._page_of, batch, figures, pictures)):
                yield step_key(step.index), page
        yield from ((key, self.page(key)) for key in self.misses)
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
    if isinstance(subject, Trace) and not _is_architecture(options):
        check_options(TraceBook, options, "the viewer")
        return TraceBook(subject, **options)
    return Book(subject, **options)


def _is_architecture(options: dict[str, Any]) -> bool:
    return options.get("view") == "architecture"


def page_of_step(trace: Trace, step: object) -> str:
    """The key of the page for a step's index, or for None, which stands for the whole program."""
    if step is not None and not isinstance(step, SupportsIndex):
        raise GraphlabError(f"a step is a whole number, or None for the program, not {step!r}")
    return OVERVIEW if step is None else step_key(trace[int(step)].index)


def _model_name(subject: object) -> str:
    """The file that a subject's program came from, or else the best name that it has."""
    if isinstance(subject, Diff):
        return " → ".join(dict.fromkeys(_model_name(side.graph) for side in subject.views()))
    if isinstance(subject, Step):
        return _model_name(subject.trace)
    if isinstance(subject, Trace):
        return _model_name(subject.result)
    if isinstance(subject, NearMiss):
        return subject.rule.name
    if is_program(subject):
        name = getattr(subject, "file_name", None) or subject.graph.get("meta", {}).get("name")
        return str(name or f"{subject.graph.get('dialect', 'a')} program")
    return subject.name if isinstance(subject, Rule) else "graphlab"


def _unchecked(trace: Trace) -> range:
    """The steps after a wrong one, at which `gl.verify` had stopped."""
    verdict = trace.verdict
    if verdict is None or verdict.step is None:
        return range(len(trace), len(trace))
    return range(max(verdict.step, len(verdict.findings) - 1) + 1, len(trace))


def _unchecked_text(step: Step) -> str:
    steps, verdict = _unchecked(step.trace), step.trace.verdict
    if step.index in steps:
        return f"This step was not checked: verification stopped at step {verdict.step + 1:,}."
    if not steps or step.index != verdict.step:
        return ""
    if len(steps) == 1:
        return f"Step {steps.stop:,} was not checked."
    return f"Steps {steps.start + 1:,} to {steps.stop:,} were not checked."


def _miss_words(miss: NearMiss) -> str:
    told = search.joined([miss.rule.name, str(miss)])
    return f"{told}\n{search.node_words(miss.block, miss.matched.values())}"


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

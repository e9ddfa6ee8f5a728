"""Every example in the manual runs, and every link in it leads somewhere."""

import doctest
import inspect
import re
import shlex
from importlib.util import find_spec
from pathlib import Path

import pytest

import graphlab as gl
from scripts import api_reference
from tests.test_cli import graphlab

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("*/README.md")])
PAGES = [page for page in PAGES if not page.parent.name.startswith(".")]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda p: p.relative_to(ROOT).as_posix())


def blocks(page, language):
    text = page.read_text(encoding="utf-8")
    for found in re.finditer(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        yield text.count("\n", 0, found.start(1)), found[1]


@each_page
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    if re.search("dialect (paddle|pir)", page.read_text("utf-8")) and not find_spec("paddle"):
        pytest.skip("Paddle is not installed")
    monkeypatch.chdir(tmp_path)
    scope = {"__name__": "example"}
    for line, code in blocks(page, "python"):
        exec(compile("\n" * line + code, str(page), "exec"), scope)
    for _, script in blocks(page, "sh"):
        for command in re.findall(r"^graphlab (.*)", script, re.MULTILINE):
            code, _, errors = graphlab(capsys, *shlex.split(command, comments=True))
            assert code == int(command.startswith("diff")), f"{command}: {errors}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_reference_is_current():
    assert api_reference.PAGE.read_text("utf-8") == api_reference.page(), "run.py reference"


def test_the_examples_of_the_reference_run_as_printed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = api_reference.page().replace("\n```", "\n\n```")
    test = doctest.DocTestParser().get_doctest(text, {}, "reference", None, 0)
    failed, tried = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert tried and not failed


@pytest.mark.parametrize("name", [n for n in gl.__all__ if inspect.isfunction(getattr(gl, n))])
def test_each_verb_has_an_example(name):
    assert ">>>" in getattr(gl, name).__doc__


def test_the_api_page_has_every_public_name():
    text = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in gl.__all__ if not re.search(rf"`gl\.{name}\b", text)] == []

"""Writes docs/reference.md from the signatures and docstrings of graphlab's public names."""

import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import graphlab as gl

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
_EXAMPLE = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)


def _signature(function) -> str:
    """Without annotations: an editor shows those better."""
    found = inspect.signature(function)
    kept = [p.replace(annotation=p.empty) for p in found.parameters.values() if p.name != "self"]
    text = str(found.replace(parameters=kept, return_annotation=found.empty))
    return re.sub(r"=<[^>]*>", "=...", text)


def _example(found: re.Match[str]) -> str:
    """A doctest as a user types it: public names come from `gl`, not from their own module."""
    names = "|".join(name for name in gl.__all__ if name != "op")
    lines = [
        re.sub(rf"(?<![\w.\"'])({names})(?=[(.]|$)", r"gl.\1", line)
        if line[:3] in (">>>", "...")
        else line
        for line in found[0].splitlines()
        if not re.match(r">>> (import graphlab as gl$|from graphlab import )", line)
    ]
    return "\n".join(["```pycon", *lines, "```"])


def _prose(thing) -> str:
    return _EXAMPLE.sub(_example, inspect.getdoc(thing) or "")


def _members(cls: type) -> Iterator[str]:
    for name, member in vars(cls).items():
        is_property = isinstance(member, property | cached_property)
        if not name.startswith("_") and (is_property or inspect.isfunction(member)):
            if summary := " ".join((member.__doc__ or "").split("\n\n")[0].split()):
                yield f"- `.{name}{'' if is_property else _signature(member)}`: {summary}"


def _entry(name: str, thing) -> Iterator[str]:
    yield f"### `gl.{name}`"
    if inspect.isfunction(thing):
        yield f"`gl.{name}{_signature(thing)}`"
    yield _prose(thing)
    if inspect.isclass(thing):
        yield "\n".join(_members(thing))


def page() -> str:
    public = {name: getattr(gl, name) for name in gl.__all__}
    sections = {
        "Functions": {name: x for name, x in public.items() if inspect.isfunction(x)},
        "Classes": {name: x for name, x in public.items() if inspect.isclass(x)},
        "Passes": {f"passes.{name}": getattr(gl.passes, name) for name in gl.passes.__all__},
    }
    parts = [
        "# API reference",
        "`python run.py reference` writes this page from the docstrings, and the tests run its "
        "examples.\n[The overview](api.md) is shorter. Each example starts from:",
        "```pycon\n>>> import graphlab as gl\n>>> from graphlab import op\n```",
    ]
    for title, things in sections.items():
        parts += [f"## {title}", *(part for item in things.items() for part in _entry(*item))]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")

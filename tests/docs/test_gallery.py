"""The gallery has every rule and pass, is up to date, and shows only right rewrites."""

import re
from importlib.util import find_spec
from xml.etree import ElementTree

import pytest

import graphlab as gl
from gallery import build
from graphlab.draw.export import to_svg

STALE = "the gallery is stale: run `python run.py gallery`"
CASES = [
    pytest.param(
        entry._replace(dialects=[dialect]),
        id=f"{dialect}-{entry.name}",
        marks=[pytest.mark.paddle] if dialect in ("paddle", "pir") else [],
    )
    for entry in build.entries()
    for dialect in entry.dialects
]


def labels(svg):
    """What a picture says. Where it says it depends on Graphviz, and rounding errors on the CPU."""
    texts = ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")
    return sorted(re.sub("difference.*", "", "".join(text.itertext())) for text in texts)


def stored(name):
    return labels((build.HERE / "figures" / name).read_text(encoding="utf-8"))


@pytest.mark.parametrize("entry", CASES)
def test_each_example_fires_is_verified_and_is_pictured(entry):
    verdict = gl.verify(entry.trace(entry.dialects[0]))
    # Paddle cannot run an engine op, and `inline` cannot be the judge of itself.
    can_run = entry.name != "inline" or entry.dialects == ["onnx"]
    can_run = can_run and (entry.dialects != ["torch"] or find_spec("torch"))
    assert verdict.ok is (True if can_run else None), str(verdict)
    assert len(re.findall(r"\.(?:\s|$)", build.summary(entry.item))) == 2
    for name, svg in build.pictures(entry).items():
        assert labels(svg) == stored(name) != [], STALE


def test_the_page_and_the_showpieces_are_current():
    assert (build.HERE / "README.md").read_text(encoding="utf-8") == build.page(), STALE
    for name, _, _, subject, options in build.showpieces():
        assert labels(to_svg(subject, **options)) == stored(f"{name}.svg"), STALE

"""Every page opens so that it can be read, and stays so."""

import re

import pytest
from playwright.sync_api import expect

import graphlab as gl
from graphlab.draw.viewer.pages import open_book
from tests.corpus.folder import models
from tests.viewer.reading import assert_readable, measure, places
from tests.viewer.traces import dense, wide_trace

pytestmark = pytest.mark.browser

KINDS = ("onnx/bert_ts.onnx", "onnx/if_ts.onnx", "paddle/public/ppocr_v2_cls.pdmodel")


def assert_pages_readable(page, keys):
    for key in keys:
        page.evaluate("key => { location.hash = key }", key)
        expect(page.locator(".viewer")).to_have_attribute("data-page", key)
        assert_readable(page)


@pytest.mark.corpus
@pytest.mark.parametrize("path", models(*KINDS), ids=lambda path: path.name)
def test_real_models_open_readable(visit, tmp_path, path):
    trace = gl.apply(gl.load(path), "optimize")
    for subject in (trace, gl.diff(trace.source, trace.result)):
        keys = [key for key, page in open_book(subject).pages(100) if "svg" in page]
        keys = [key for key in keys if not key.startswith("step-")] + keys[:40:5]
        report = subject.draw(tmp_path / "r.html")
        for width in (1280, 850):  # a laptop, and a notebook's cell on it
            assert_pages_readable(visit(report, width=width, height=720), keys)


@pytest.mark.parametrize("width", [400, 1280])
def test_a_wide_change_opens_readable_with_both_sides_in_sight(visit, tmp_path, width):
    page = visit(wide_trace().report(tmp_path / "r.html"), width=width, height=720)
    assert_pages_readable(page, ["program", "step-1"])
    before, after = (each.bounding_box() for each in page.locator(".viewport").all())
    assert width > 400 or before["y"] + before["height"] <= after["y"]
    place = places(page)
    page.locator(".outside.marked:visible").first.click()
    assert places(page) != place
    page.get_by_role("button", name="Move").click()
    assert_readable(page)


def test_scrolling_ends_with_the_picture(visit, tmp_path):
    page = visit(gl.draw(dense(12), tmp_path / "p.html", fold=False))
    page.mouse.move(500, 400)
    for right, down, end in [(0, 3000, "down"), (3000, 0, "right"), (-3000, -3000, "up")]:
        for _ in range(8):
            page.mouse.wheel(right, down)
        expect(page.locator(f".outside.{end}")).to_be_hidden()
        assert measure(page)[0]["seen"] > 5


def luminance(colour):
    shares = [int(channel) / 255 for channel in re.findall(r"\d+", colour)[:3]]
    linear = [s / 12.92 if s < 0.04045 else ((s + 0.055) / 1.055) ** 2.4 for s in shares]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("kind", [float, str])
def test_shaded_boxes_keep_their_contrast_in_the_dark(visit, tmp_path, kind):
    program = dense(2)
    shades = {node: kind(number + 1) for number, node in enumerate(gl.schedule(program))}
    page = visit(gl.draw(program, tmp_path / "p.html", color_by=shades, fold=False, theme="dark"))
    boxes = page.locator(".tinted").evaluate_all(
        "boxes => boxes.map(box => [...box.querySelectorAll('rect, text')]"
        ".map(each => getComputedStyle(each).fill))"
    )
    assert len({ground for ground, *_ in boxes}) == 9
    for ground, *inks in boxes:
        assert min((luminance(ink) + 0.05) / (luminance(ground) + 0.05) for ink in inks) >= 4.5

"""The offline report in a browser. `visit` fails a test on any request or console message."""

import re
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

import graphlab as gl
from tests.viewer.reading import at, box
from tests.viewer.traces import GEMM, HOSTILE, NEVER, WRONG, dense, dense_trace, hostile_trace

pytestmark = pytest.mark.browser
# In Firefox, Playwright can neither catch a download nor set the system's theme.
chromium_only = pytest.mark.parametrize("visit", ["browser"], indirect=True)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    return dense_trace(3, NEVER, WRONG).report(path, verify=True, explain=True, step=0)


def test_steps_are_listed_by_pass_and_rule_with_counts(visit, report):
    page = visit(report)
    rows = [text.split() for text in page.locator(".list summary").all_inner_texts()]
    assert rows[:3] == [["gemm", "3"], ["twice", "3"], ["wrong", "✗", "wrong", "1"]]
    expect(page.locator(".summary")).to_have_text("7 steps · 13 ops → 7")
    page.locator(".list summary", has_text="twice").first.click()
    at(page, "Step 4 of 7: twice")
    page.locator(".chip[data-page=step-6]").click()
    at(page, "Step 6 of 7: twice")


def test_keys_buttons_and_slider_change_the_step(visit, report):
    page = visit(report)
    for key, number in [("ArrowRight", 2), ("End", 7), ("ArrowRight", 7), ("ArrowLeft", 6)]:
        page.keyboard.press(key)
        at(page, re.compile(f"Step {number} of"))
    page.get_by_label("Previous step").click()
    at(page, "Step 5 of 7: twice")
    page.get_by_role("slider", name="Step").fill("2")
    at(page, "Step 2 of 7: gemm")
    page.keyboard.press("ArrowRight")  # the slider has the focus, and must not move as well
    at(page, "Step 3 of 7: gemm")


def test_play_runs_to_the_last_step_and_stops(visit, report):
    page = visit(report, "#step-6")
    page.get_by_label("Play").click()
    at(page, "Step 7 of 7: wrong")
    expect(page.get_by_label("Play")).to_be_visible()


def test_each_step_has_a_link(visit, report):
    page = visit(report, "#step-5", permissions=["clipboard-read", "clipboard-write"])
    at(page, "Step 5 of 7: twice")
    page.keyboard.press("Home")
    expect(page).to_have_url(f"{report.as_uri()}#step-1")
    page.keyboard.press("ArrowRight")
    page.get_by_label("Copy a link").click()
    expect(page.locator(".toast")).to_contain_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == f"{report.as_uri()}#step-2"
    page.evaluate("location.hash = 'step-99'")
    expect(page.locator(".notice")).to_have_text("There is no step 99: this report has 7 steps.")
    at(page, "Step 1 of 7: gemm")


def test_a_step_shows_both_sides_its_rule_and_its_text(visit, report):
    page = visit(report, "#step-2")
    old, new = box(page, "MatMul").bounding_box(), box(page, "Gemm", ".added").bounding_box()
    assert old["x"] + old["width"] < new["x"]
    assert page.locator(".lines div").all_text_contents() == [
        "- m1: float32[2, 2] = MatMul(s0, w1)",
        "- a1: float32[2, 2] = Add(m1, b1)",
        "+ a1: float32[2, 2] = Gemm(s0, w1, b1, alpha=1.0)",
    ]
    expect(page.locator(".rule-panel")).to_contain_text(GEMM.description)
    expect(page.locator(".sketch span")).to_contain_text(["MatMul", "Gemm"])
    page.locator(".sketch").click()
    at(page, "gemm")
    page.keyboard.press("Escape")
    at(page, "Step 2 of 7: gemm")


def test_nodes_move_from_before_to_after(visit, report):
    page = visit(report, "#step-2")
    page.get_by_role("button", name="Move").click()
    scrubber = page.get_by_label("From before to after")
    expect(scrubber).to_have_value("1")
    below, heights = page.locator(".motion .graph").first.locator(".box.op").last, []
    for time, old, new in (("0", "1", "0"), ("0.5", "0.5", "0.5"), ("1", "0", "1")):
        scrubber.fill(time)
        expect(box(page, "MatMul")).to_have_attribute("opacity", old)
        expect(box(page, "Gemm", ".added")).to_have_attribute("opacity", new)
        heights.append(below.bounding_box()["y"])
    assert heights[0] > heights[1] > heights[2]  # two ops became one, so what follows moves up


def test_a_clicked_node_tells_its_attributes_shapes_and_ancestry(visit, report):
    page = visit(report, "#step-5")
    box(page, "Gemm").click()
    panel = page.locator(".node-panel")
    for text in ("alpha", "float32 2×2", "MatMul 'product1'", "Add 'bias1'"):
        expect(panel).to_contain_text(text)
    panel.get_by_text("Made by step 2: gemm").click()
    at(page, "Step 2 of 7: gemm")
    page.keyboard.press("ArrowRight")
    at(page, "Step 3 of 7: gemm")


def test_pan_and_zoom(visit, report):
    page = visit(report)
    node = box(page, "MatMul")
    start = node.bounding_box()
    page.mouse.move(start["x"] + 9, start["y"] + 9)
    page.mouse.down()
    page.mouse.move(start["x"] + 69, start["y"] + 39, steps=3)
    page.mouse.up()
    moved = node.bounding_box()
    assert (moved["x"] - start["x"], moved["y"] - start["y"]) == pytest.approx((60, 30), abs=2)
    expect(page.locator(".chosen")).to_have_count(0)
    before = page.locator(".world").get_attribute("transform")
    page.mouse.wheel(0, -120)
    expect(page.locator(".world")).not_to_have_attribute("transform", before)
    assert node.bounding_box()["width"] > 1.2 * start["width"]
    page.get_by_label("Fit the picture").click()
    assert node.bounding_box() == pytest.approx(start, abs=2)


def test_search_finds_the_step_and_marks_the_node(visit, report):
    page = visit(report)
    page.keyboard.press("/")
    page.keyboard.type("PRODUCT2")
    expect(page.locator(".list .chip")).to_have_text(["3"])
    page.keyboard.press("Enter")
    at(page, "Step 3 of 7: gemm")
    expect(page.locator(".found.op.removed")).to_contain_text(["MatMul"])
    page.keyboard.press("Escape")
    expect(page.locator(".found")).to_have_count(0)
    expect(page.locator(".list summary", has_text="twice").first).to_be_visible()


def test_the_verdict_leads_to_the_wrong_step(visit, report):
    page = visit(report)
    expect(page.locator(".heading")).to_contain_text("verified")
    page.locator(".badge.bad").click()
    at(page, "Step 7 of 7: wrong")
    expect(page.locator(".heading .bad")).to_contain_text("wrong:")


def test_near_misses_include_rules_that_never_fired(visit, tmp_path):
    page = visit(dense_trace(1, NEVER).report(tmp_path / "r.html", explain=True))
    page.locator(".list summary", has_text="never").click()
    at(page, "Why never does not apply")
    expect(page.locator(".miss[aria-current]")).to_contain_text("Tanh")
    box(page, "Tanh").click()
    expect(page.locator(".node-panel h2")).to_have_text("Tanh")


@chromium_only
def test_the_picture_is_saved_with_its_title(visit, report):
    page = visit(report, "#step-2")
    with page.expect_download() as download:
        page.get_by_label("Save the picture").click()
    assert download.value.suggested_filename == "step-2.svg"
    texts = set(ElementTree.parse(download.value.path()).getroot().itertext())
    assert {"Step 2 of 7: gemm", "− MatMul", "+ Gemm"} <= texts


@chromium_only
def test_dark_follows_the_system_and_the_button(visit, report):
    def lightness(locator, name):
        colour = locator.evaluate(f"element => getComputedStyle(element).{name}")
        return sum(map(int, re.findall(r"\d+", colour)[:3])) / 3

    page = visit(report, color_scheme="dark")
    for is_dark in (True, False):
        node = box(page, "MatMul")
        grounds = page.locator(".viewer"), node.locator("rect")
        assert (lightness(grounds[0], "backgroundColor") < 80) == is_dark
        assert (lightness(grounds[1], "fill") < 80) == is_dark
        assert (lightness(node.locator("text").first, "fill") > 180) == is_dark
        page.get_by_label("light and dark").click()


def test_a_phone_has_the_list_behind_a_button(visit, report):
    page = visit(report, width=400)
    assert page.locator(".viewer").evaluate("element => element.scrollWidth") == 400
    page.get_by_label("List of steps").click()
    page.locator(".chip[data-page=step-3]").click()
    at(page, "Step 3 of 7: gemm")
    expect(page.locator(".list")).to_be_hidden()
    box(page, "Gemm", ".added").click()
    expect(page.locator(".ancestry")).to_be_visible()


def test_folded_blocks_open_on_a_click(visit, tmp_path):
    page = visit(dense_trace(60).report(tmp_path / "r.html"))
    page.get_by_text("Whole program").click()
    at(page, "The whole program")
    page.get_by_label("Search").fill("product59")
    for _ in range(2):
        title = page.locator(".opens.found text").first.text_content()
        page.locator(".opens.found").first.click()
        at(page, title)
    page.locator(".found.op.removed").click()
    expect(page.locator(".node-panel")).to_contain_text("Removed by step 60: gemm")
    page.get_by_text("← Back").click()
    at(page, re.compile("× 60"))


def test_the_frame_of_a_repeat_opens_in_a_program(visit, tmp_path):
    page = visit(gl.draw(dense(8), tmp_path / "program.html"))
    expect(page.locator(".box.op", has_text="MatMul")).to_have_count(1)
    page.locator(".cluster.repeat text").click()
    expect(page.locator(".box.op", has_text="MatMul")).to_have_count(8)


def test_a_fold_that_the_file_lacks_says_how_to_get_it(visit, tmp_path):
    page = visit(dense_trace(8).report(tmp_path / "r.html", step=None, unfold=0))
    page.locator(".opens").first.click()
    expect(page.locator(".heading")).to_contain_text("unfold=None")
    page.keyboard.press("Escape")
    at(page, "The whole program")


def test_an_empty_trace_shows_the_program(visit, tmp_path):
    page = visit(gl.apply(dense(1), NEVER).report(tmp_path / "r.html"))
    expect(page.locator(".list")).to_contain_text("No rewrite applied")
    expect(box(page, "MatMul")).to_be_visible()
    for key in ("ArrowRight", "End", "Space", "m"):
        page.keyboard.press(key)
    at(page, "The whole program")


@pytest.mark.parametrize("kind", ["step", "rule", "diff", "no diff", "miss"])
def test_every_subject_has_a_page(visit, tmp_path, kind):
    trace = dense_trace(1)
    subject, shown = {
        "step": (trace[0], "+ Gemm"),
        "rule": (GEMM, "+ Gemm"),
        "diff": (gl.diff(trace.source, trace.result), "+ Gemm"),
        "no diff": (gl.diff(trace.source, trace.source), "no differences"),
        "miss": (gl.explain(trace.result, NEVER)[0], "Tanh"),
    }[kind]
    page = visit(subject.draw(tmp_path / "one.html"))
    expect(page.locator(".viewer")).to_contain_text(shown)
    expect(page.locator(".transport")).to_be_hidden()


def test_names_stay_text(visit, tmp_path):
    page = visit(hostile_trace(tmp_path).report(tmp_path / "r.html", title=HOSTILE[0]))
    assert page.title().startswith(HOSTILE[0])
    at(page, f"Step 1 of 1: {HOSTILE[0]}")
    expect(page.locator(".rule-panel")).to_contain_text(HOSTILE[1])
    told = ""
    for name in ("MatMul", "Add"):
        box(page, name).click()
        told += page.locator(".node-panel").text_content()
    assert [name for name in HOSTILE if name not in told] == []
    expect(box(page, HOSTILE[2])).to_be_visible()
    assert page.locator("img").count() == 0
    assert page.evaluate("[window.hacked, document.scripts.length]") == [None, 2]

"""Finding one's way in a report: search, history, verdicts and keys."""

import re

import pytest
from playwright.sync_api import expect

import graphlab as gl
from graphlab import op
from tests.viewer.reading import at, box, places
from tests.viewer.traces import GEMM, TWICE, WRONG, dense, dense_trace, wide_trace

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    gl.save(dense(12), folder / "dense.onnx")
    return gl.apply(gl.load(folder / "dense.onnx"), GEMM, TWICE).report(folder / "r.html")


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    return wide_trace().report(tmp_path_factory.mktemp("wide") / "r.html")


def test_a_whole_name_finds_that_op_alone(visit, report):
    page = visit(report)
    page.get_by_label("Search").fill("product1")  # not product10 or product11
    expect(page.locator(".list .chip")).to_have_text(["2"])
    page.get_by_label("Search").fill("roduct1")
    expect(page.locator(".list .chip")).to_have_text(["2", "11", "12"])


def test_enter_and_the_arrows_go_through_the_results_in_step_order(visit, tmp_path):
    flip = gl.Rule("flip", lambda x: op.Neg(x), lambda x: op.Mul(x, -1.0))
    size = gl.Rule("size", lambda x: op.Abs(x), lambda x: op.Relu(x))
    lines = ["a = Neg(x) as hit_a", "b = Abs(a) as hit_b", "c = Abs(b)", "d = Neg(c) as hit_d"]
    program = gl.parse("\n".join(["input x: float32[2]", *lines]))
    page = visit(gl.apply(program, [flip, size]).report(tmp_path / "r.html", step=None))
    page.get_by_label("Search").fill("hit_")
    for key, step in [("Enter", 1), ("Enter", 2), ("ArrowDown", 4), ("Enter", 1), ("ArrowUp", 4)]:
        page.keyboard.press(key)
        at(page, re.compile(f"Step {step} of 4"))
    page.get_by_label("Previous step").click()
    at(page, "Step 2 of 4: size")
    page.keyboard.press("ArrowRight")
    at(page, "Step 4 of 4: flip")


@pytest.mark.parametrize("subject", [dense(60), gl.apply(dense(60), TWICE)], ids=["one", "trace"])
def test_an_op_that_no_step_touched_is_found_inside_its_block(visit, tmp_path, subject):
    page = visit(subject.draw(tmp_path / "r.html"))
    page.get_by_label("Search").fill("product41")
    page.keyboard.press("Enter")
    expect(page.locator(".node-panel dd").first).to_have_text("product41")
    expect(page.locator(".box.chosen")).to_be_in_viewport()


def test_back_returns_to_the_page_before_at_the_place_where_it_was(visit, report):
    page = visit(report, "#step-3", height=600)
    page.keyboard.press("ArrowRight")
    at(page, "Step 4 of 24: gemm")
    page.get_by_text("Whole program").click()
    at(page, "The whole program")
    page.get_by_label("Zoom in").click()
    place = places(page)
    page.locator(".opens").first.dispatch_event("click")
    at(page, re.compile("× 1"))
    page.evaluate("history.back()")
    at(page, "The whole program")
    assert places(page) == place
    for move, title in [(-1, "Step 4 of 24: gemm"), (-1, "Step 3 of 24: gemm"), (1, "Step 4")]:
        page.evaluate(f"history.go({move})")
        at(page, re.compile(title))
    assert page.title() == "dense.onnx · Step 4 of 24: gemm"


def test_a_report_opens_at_the_wrong_step_and_says_what_was_not_checked(visit, tmp_path):
    trace = gl.apply(dense(3), GEMM, WRONG, TWICE)
    page = visit(trace.report(tmp_path / "r.html", verify=True, title=None))
    at(page, "Step 4 of 7: wrong")
    expect(page.locator(".heading")).to_contain_text("Steps 5 to 7 were not checked")
    expect(page.locator("summary.wrong .name")).to_have_text(["wrong"])
    page.keyboard.press("ArrowRight")
    expect(page.locator(".heading")).to_contain_text("This step was not checked")
    expect(page.locator(".chip.unchecked")).to_have_text(["5", "6", "7"])


def test_space_presses_the_button_that_has_the_focus(visit, report):
    page = visit(report)
    page.get_by_label("light and dark").focus()
    theme = page.locator(".viewer").get_attribute("data-theme")
    page.keyboard.press("Space")
    expect(page.locator(".viewer")).not_to_have_attribute("data-theme", theme)
    expect(page.get_by_label("Play")).to_be_visible()


@pytest.mark.parametrize("width", [900, 1280])
def test_a_long_text_diff_scrolls_and_can_be_made_taller(visit, wide, width):
    page = visit(wide, width=width)
    pane, title = page.locator(".text-panel"), page.locator(".heading h2").text_content()
    pane.click()
    page.keyboard.press("PageDown")
    assert pane.evaluate("pane => pane.scrollTop") > 50
    at(page, title)
    height, grip = pane.bounding_box()["height"], page.locator(".divider").bounding_box()
    page.mouse.move(grip["x"] + 200, grip["y"] + 3)
    page.mouse.down()
    page.mouse.move(grip["x"] + 200, grip["y"] - 147, steps=3)
    page.mouse.up()
    assert pane.bounding_box()["height"] == pytest.approx(height + 150, abs=4)


def test_empty_panels_give_up_their_room(visit, tmp_path):
    for width in (900, 1280):
        page = visit(dense_trace(1).report(tmp_path / "r.html", step=None), width=width)
        stage, transport = (page.locator(each).bounding_box() for each in (".stage", ".transport"))
        assert stage["x"] + stage["width"] == pytest.approx(width, abs=1)
        assert transport["y"] + transport["height"] == pytest.approx(850, abs=1)
        box(page, "MatMul").click()
        expect(page.locator(".node-panel")).to_be_visible()


def test_a_diff_opens_place_by_place(visit, tmp_path):
    trace = gl.apply(dense(1), GEMM, WRONG)
    page = visit(gl.diff(trace.source, trace.result).draw(tmp_path / "d.html"))
    expect(page.locator(".world .op.added")).to_contain_text(["Gemm"])
    page.keyboard.press("ArrowRight")
    expect(page.locator(".world .op.added")).to_contain_text(["Sigmoid"])
    page.get_by_text("All places").click()
    expect(page.locator(".world .op.added")).to_have_count(2)
    page.get_by_label("Search").fill("bias0")
    expect(page.locator(".list .miss")).to_have_count(1)
    page.keyboard.press("Enter")
    expect(page.locator(".world .found.removed")).to_contain_text(["Add"])

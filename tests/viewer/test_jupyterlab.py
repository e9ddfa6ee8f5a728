"""The widget in a running JupyterLab."""

import shutil

import pytest
from playwright.sync_api import expect

from tests.viewer.jupyter import ROOT, SLOW, Notebook
from tests.viewer.reading import assert_readable, at

pytestmark = pytest.mark.browser

CELLS = [
    "from tests.viewer.traces import *\ntrace = dense_trace()\ntrace",
    "other = dense_trace(2).view(height=400)\nother",
    "print('steps', trace.view().step, other.step)",
    "trace.view().step = -1",
    "display(trace.result, GEMM, trace[0])",
]


def test_the_widget_in_jupyterlab(lab):
    notebook = lab.open(CELLS)
    page, cells, run = notebook.page, notebook.cells, notebook.run
    first, second = run(0), run(1)
    title, other_title = first.locator(".heading h2"), second.locator(".heading h2")
    expect(title).to_have_text("Step 1 of 6: gemm", timeout=120_000)
    expect(other_title).to_have_text("Step 1 of 4: gemm")

    # To Jupyter these keys mean: select the next cell, make it Markdown, add one, delete it.
    first.locator(".world .box.op.added").click()
    expect(first.locator(".node-panel")).to_contain_text("MatMul 'product0'")
    for key in ("ArrowDown", "ArrowRight", "m", "b", "d", "d"):
        page.keyboard.press(key)
    expect(title).to_have_text("Step 3 of 6: gemm")
    expect(first.locator(".motion")).to_be_visible()
    first.get_by_label("Search").press_sequentially("twice")
    expect(first.locator(".list .chip")).to_have_text(["4", "5", "6"])
    expect(cells).to_have_count(len(CELLS))
    expect(other_title).to_have_text("Step 1 of 4: gemm")

    second.get_by_label("Next step").click()
    expect(other_title).to_have_text("Step 2 of 4: gemm")
    expect(run(2)).to_contain_text("steps 2 1")
    run(3)
    expect(title).to_have_text("Step 6 of 6: twice")
    first.get_by_text("Whole program").click()
    expect(title).to_have_text("The whole program")
    expect(run(2)).to_contain_text("steps None 1")

    expect(run(4).locator("img")).to_have_count(3)
    page.evaluate(
        "jupyterapp.commands.execute('apputils:change-theme', {theme: 'JupyterLab Dark'})"
    )
    expect(first.locator(".viewer")).to_have_attribute("data-theme", "dark")


def shown_pictures(output):
    """The widths of the images that have loaded and are on show."""
    expect(output.locator("img:visible").first).to_be_visible()
    return output.locator("img:visible").evaluate_all(
        "images => Promise.all(images.map(image => image.decode().then(() => image.width)))"
    )


def test_the_course_opens_at_its_index_and_an_unrun_lesson_has_its_pictures(lab):
    lesson = shutil.copy(ROOT / "notebooks/02-your-first-rule.ipynb", lab.server.folder)
    shutil.copy(ROOT / "notebooks/README.md", lab.server.folder)
    page = lab.context.new_page()
    page.goto(f"{lab.server.url}?token={lab.server.token}")
    page.locator(".jp-MarkdownViewer").get_by_text("2. Your first rule").click(timeout=SLOW)
    notebook = Notebook(page, lesson)
    for number in range(4):
        assert min(shown_pictures(notebook.output(number))) > 100
    expect(page.locator("[title*='0 of'][title*='trusted']")).to_be_attached()


def test_the_viewer_outlasts_a_reload_and_leaves_a_picture_when_its_kernel_is_gone(lab):
    notebook = lab.open([CELLS[0], "wide_trace()[0]"])
    page, output = notebook.page, notebook.run(0)
    output.get_by_label("Next step").click(timeout=SLOW)
    at(output, "Step 2 of 6: gemm")
    expect(output.locator("img:visible")).to_have_count(0)
    (width,) = shown_pictures(notebook.run(1))
    assert width <= notebook.output(1).bounding_box()["width"]
    output.locator(".heading").click()
    page.keyboard.press("Control+s")
    expect(page.locator(".lm-TabBar-tab.jp-mod-dirty")).to_have_count(0)

    page.reload()
    at(output, "Step 2 of 6: gemm")
    output.get_by_label("Next step").click()
    at(output, "Step 3 of 6: gemm")

    lab.stop_kernels()
    output.get_by_label("Next step").click()
    expect(output.locator(".notice")).to_contain_text("Step 4 needs a kernel")
    expect(output.locator(".position")).to_have_text("3 / 6")
    output.get_by_label("Previous step").click()  # the browser still has this one
    at(output, "Step 2 of 6: gemm")
    page.close()

    reopened = lab.visit(notebook.path.name)
    reopened.wait_for_kernel()
    expect(reopened.page.get_by_text("model not found")).to_be_attached()
    assert shown_pictures(reopened.output(0))
    assert "model not found" not in reopened.output(0).inner_text()


def test_the_viewer_on_screen_stays_the_traces_own(lab):
    start = "from tests.viewer.traces import *\ntrace = dense_trace()\ntrace.view().step = 2\ntrace"
    wait = "import pathlib, time\nwhile not pathlib.Path('go').exists(): time.sleep(0.05)"
    notebook = lab.open([start, "gl.verify(trace)\ntrace.view().step += 1", wait], height=1200)
    output = notebook.run(0)
    expect(output.locator(".heading h2")).to_have_text("Step 3 of 6: gemm", timeout=SLOW)
    assert_readable(output)
    notebook.run(1)
    at(output, "Step 4 of 6: twice")
    expect(output.locator(".badge.good")).to_be_visible()
    expect(output.locator(".heading")).to_contain_text("verified")

    notebook.run(2)
    output.get_by_label("Next step").click()
    expect(output.locator(".notice")).to_contain_text("Waiting for Python")
    expect(output.locator(".position")).to_have_text("4 / 6")
    (lab.server.folder / "go").touch()
    at(output, "Step 5 of 6: twice")
    expect(output.locator(".notice")).to_be_hidden()

    output.locator(".heading").click()
    notebook.page.keyboard.press("Shift+Enter")
    expect(notebook.cells.first.locator(".jp-InputPrompt")).to_have_text("[4]:")

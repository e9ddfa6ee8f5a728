"""The widget in a running JupyterLab."""

import pytest
from playwright.sync_api import expect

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

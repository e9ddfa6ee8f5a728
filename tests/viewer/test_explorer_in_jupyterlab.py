"""The explorer in a running JupyterLab."""

import re

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser

SETUP = "import graphlab as gl\nfrom graphlab import op\ng = gl.examples.mlp()\nfloor = 1.0"
EXPLORE = """
lower = gl.Rule("lower", lambda x: op.Relu(x), eval(f"lambda x: op.Max(x, {floor})"))
big = gl.Rule("big", lambda x: op.Relu(x), lambda x: op.Abs(x), lambda x: x.rank == 4)
explorer = gl.explore(g, "gemm", lower, big)
explorer"""
REPORT = "print(dict(explorer.trace.counts()), len(explorer.matches))"


def test_choosing_undoing_and_mending_a_rule(lab):
    notebook = lab.open([SETUP, EXPLORE, REPORT, "floor = 0.0", "explorer.apply('gemm')"])
    notebook.run(0)
    shown = notebook.run(1)
    summary, aside, matches = (shown.locator(name) for name in (".summary", ".aside", ".match"))
    expect(matches.locator(".label")).to_have_text(
        ["fc1", "fc2", "y", "relu1", "relu2"], timeout=120_000
    )
    expect(shown.locator(".program .box.highlight")).to_have_count(8)
    expect(summary).to_have_text("8 ops · 964 FLOPs")

    matches.nth(1).hover()
    expect(aside.locator(".heading h2")).to_have_text("Preview: gemm")
    expect(aside.locator(".box.op.removed")).to_have_count(2)
    expect(shown.locator(".program .box.found")).to_have_count(2)
    matches.nth(1).click()
    expect(summary).to_contain_text("8 → 7 ops")
    expect(notebook.run(2)).to_contain_text("{'gemm': 1} 4")

    shown.get_by_label("Undo").click()
    expect(matches).to_have_count(5)
    notebook.page.keyboard.press("r")  # to Jupyter: make it a raw cell
    expect(matches).to_have_count(4)
    expect(notebook.cells).to_have_count(5)

    shown.locator(".miss").hover()
    expect(shown.locator(".miss")).to_contain_text("has rank 2")
    expect(aside.locator(".heading h2")).to_have_text("Why big does not apply")

    shown.locator(".program .box.op", has_text="Relu").first.click()
    expect(shown.locator(".program .box.op", has_text="Max")).to_have_count(1)
    shown.get_by_label("Apply all of lower").click()
    expect(matches).to_have_count(2)
    shown.get_by_label("Verify").click()
    expect(shown.locator(".badge.bad")).to_be_visible()
    expect(aside.locator(".heading h2")).to_have_text("Wrong: step 2, lower")

    notebook.run(3)
    notebook.run(1)
    expect(shown.locator(".badge")).to_be_hidden()
    expect(summary).to_contain_text("8 → 7 ops")
    shown.get_by_label("Verify").click()
    expect(shown.locator(".badge.good")).to_contain_text("3 steps")
    shown.get_by_label("Code that repeats").click()
    expect(aside.locator(".code")).to_contain_text('gl.at("gemm", "fc2")')

    notebook.run(4)
    expect(summary).to_contain_text("8 → 5 ops")
    for title in ("Gemm", "Max"):
        shown.locator(".program .box.op", has_text=title).first.click(modifiers=["Shift"])
    expect(aside.locator(".code")).to_contain_text(
        re.compile(r"# 2 matches.*op\.Max\(op\.Gemm\(x, weight, bias\), 0\.0\)", re.DOTALL)
    )


def test_a_match_far_into_a_large_program(lab):
    notebook = lab.open(['import graphlab as gl\ngl.explore(gl.examples.transformer(8), "gelu")'])
    shown = notebook.run(0)
    shown.locator(".match").last.hover(timeout=120_000)
    expect(shown.locator(".program .box.found")).to_have_count(5)
    expect(shown.locator(".program .heading h2")).to_contain_text("Part of the program, 8")
    shown.locator(".match").last.click()
    expect(shown.locator(".program .box.found")).to_contain_text(["Gelu"])
    shown.get_by_label("Earlier ops").click()
    expect(shown.locator(".program .heading h2")).to_contain_text("Part of the program, 7")

    notebook.command("docmanager:save")
    notebook.page.reload()
    shown.get_by_label("Undo").click(timeout=120_000)
    expect(shown.locator(".match")).to_have_count(8)

    lab.stop_kernels()
    reopened = lab.visit(notebook.path.name)
    expect(reopened.output(0).locator("img")).to_be_visible(timeout=120_000)

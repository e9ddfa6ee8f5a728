"""The architecture view in a browser."""

import pytest

import graphlab as gl

pytestmark = pytest.mark.browser


def test_a_click_opens_a_box_in_place_and_a_search_opens_the_way_to_an_op(visit, tmp_path):
    path = gl.examples.transformer(3).draw(tmp_path / "model.html", view="architecture")
    page = visit(path)
    page.locator('.box:has-text("Self-attention")').click()
    page.locator('.box.revealed:has-text("Weighted sum")').wait_for()
    assert page.locator('.box:has-text("Feed-forward")').count() == 1
    page.locator("input[type=search]").fill("Erf")
    page.get_by_text("results").wait_for()
    page.keyboard.press("Enter")
    page.locator('.box.found:has(.title:text-is("Erf"))').wait_for()


def test_a_large_program_shows_in_a_notebook_and_its_boxes_open(lab):
    notebook = lab.open(["import graphlab as gl\ngl.examples.transformer(6)"])
    output = notebook.run(0)
    output.locator('.world .box:has-text("Self-attention")').click(timeout=120_000)
    output.locator('.world .box.revealed:has-text("Weighted sum")').wait_for()

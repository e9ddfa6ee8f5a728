"""Every lesson runs, its exercise can fail and can be solved, and it reads well unrun."""

import shutil

import nbformat
import pytest

from notebooks.refresh import HERE, execute

each_lesson = pytest.mark.parametrize("path", sorted(HERE.glob("*.ipynb")), ids=lambda p: p.stem)


def printed(cell):
    return "".join(output.text for output in cell.outputs if output.get("name") == "stdout")


@each_lesson
def test_it_runs_and_the_exercise_checks_itself(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    unsolved = [cell for cell in notebook.cells if cell.cell_type == "code"][-1]
    solution = (HERE / "solutions" / f"{path.stem}.py").read_text(encoding="utf-8")
    notebook.cells += map(nbformat.v4.new_code_cell, (solution, unsolved.source))
    shutil.copy(HERE / "course.py", tmp_path)
    execute(notebook, tmp_path)
    assert printed(unsolved).startswith("Not yet")
    assert printed(notebook.cells[-1]) == "✓ Right.\n"
    shown = [out.get("data", {}) for cell in notebook.cells for out in cell.get("outputs", ())]
    assert not any("No picture" in data.get("text/plain", "") for data in shown)


@each_lesson
def test_it_is_stored_with_a_picture_first(path):
    cells = [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]
    assert all(cell.execution_count for cell in cells)
    assert any("image/svg+xml" in output.get("data", {}) for output in cells[0].outputs)

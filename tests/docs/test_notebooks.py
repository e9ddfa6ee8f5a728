"""Every lesson runs, its exercise can fail and can be solved, and it reads well unrun."""

import shutil
from importlib.util import find_spec

import nbformat
import pytest

from notebooks.refresh import HERE, execute
from tests.docs.wrong_answers import WRONG_ANSWERS

each_lesson = pytest.mark.parametrize("path", sorted(HERE.glob("*.ipynb")), ids=lambda p: p.stem)


def printed(cell):
    return "".join(output.text for output in cell.outputs if output.get("name") == "stdout")


@each_lesson
def test_it_runs_and_the_exercise_checks_itself(path, tmp_path):
    if "pytorch" in path.name and not find_spec("torch"):
        pytest.skip("torch is not installed")
    notebook = nbformat.read(path, as_version=4)
    unsolved = [cell for cell in notebook.cells if cell.cell_type == "code"][-1]
    solution = (HERE / "solutions" / f"{path.stem}.py").read_text(encoding="utf-8")
    wrong, hints = WRONG_ANSWERS.get(path.name[:2], []), []
    for answer in (*(answer for answer, _ in wrong), solution):
        notebook.cells += map(nbformat.v4.new_code_cell, (answer, unsolved.source))
        hints.append(notebook.cells[-1])
    shutil.copy(HERE / "course.py", tmp_path)
    execute(notebook, tmp_path)
    assert printed(unsolved).startswith("Not yet")
    for (answer, hint), cell in zip(wrong, hints):
        assert printed(cell).startswith("Not yet") and hint in printed(cell), answer
    assert printed(notebook.cells[-1]) == "✓ Right.\n"
    shown = [out.get("data", {}) for cell in notebook.cells for out in cell.get("outputs", ())]
    assert not any("No picture" in data.get("text/plain", "") for data in shown)


@each_lesson
def test_it_is_stored_with_a_picture_first(path):
    cells = [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]
    assert all(cell.execution_count for cell in cells)
    assert any("image/svg+xml" in output.get("data", {}) for output in cells[0].outputs)
    shown = [output.get("data", {}) for cell in cells for output in cell.outputs]
    assert all("text/html" in data for data in shown if "image/svg+xml" in data)  # for no trust

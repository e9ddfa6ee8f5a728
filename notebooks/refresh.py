"""Runs the notebooks and stores their outputs, so that they read well without being run.

`python run.py refresh [NOTEBOOK ...]`. Widgets are left out: a code host shows their picture.
"""

import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from graphlab.draw.notebook import STAND_IN

HERE = Path(__file__).parent
WIDGET = "application/vnd.jupyter.widget-view+json"


def execute(notebook, folder=HERE):
    """Run every cell in a new kernel, with `folder` as the working directory."""
    options = {"record_timing": False, "store_widget_state": False, "coalesce_streams": True}
    NotebookClient(notebook, resources={"metadata": {"path": str(folder)}}, **options).execute()


def is_kept(output):
    """Whether an output is worth storing, once any widget has been taken out of it."""
    data = output.get("data", {})
    if data.pop(WIDGET, None) and set(data) <= {"text/plain"}:
        return False
    if "text/html" in data:  # with no widget before it, this would hide some other output
        data["text/html"] = data["text/html"].removesuffix(STAND_IN)
    return output.get("name") != "stderr"


def refresh(path):
    notebook = nbformat.read(path, as_version=4)
    execute(notebook)
    notebook.metadata.language_info = {"name": "python"}
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if is_kept(output)]
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for given in sys.argv[1:] or sorted(HERE.glob("*.ipynb")):
        print(given, flush=True)
        refresh(given)

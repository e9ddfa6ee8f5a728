"""The widget in a running JupyterLab."""

import json
import os
import secrets
import subprocess
import sys
import time
from pathlib import Path

import nbformat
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
SETTINGS = {
    "notebook-extension/tracker": {"windowingMode": "none"},
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
}


@pytest.fixture
def notebook_address(tmp_path):
    """Starts a JupyterLab on this machine, with settings of its own."""
    cells = [nbformat.v4.new_code_cell(source) for source in CELLS]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), tmp_path / "n.ipynb")
    for name, values in SETTINGS.items():
        path = tmp_path / "config/lab/user-settings/@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    folders = {f"JUPYTER_{k.upper()}_DIR": str(tmp_path / k) for k in ("config", "data", "runtime")}
    token = secrets.token_hex()
    environment = os.environ | folders | {"JUPYTER_TOKEN": token, "IPYTHONDIR": str(tmp_path)}
    environment["PYTHONPATH"] = str(Path(__file__).parents[2])
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        "--expose-app-in-browser",
    ]
    command = [sys.executable, "-m", "jupyterlab", *options, "--LabApp.extension_manager=readonly"]
    log = tmp_path / "log.txt"
    with log.open("w") as file:
        server = subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=file, stderr=file)
    try:
        deadline = time.monotonic() + 120
        while "is running at" not in log.read_text():
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        about = json.loads(next(tmp_path.glob("runtime/jpserver-*.json")).read_text())
        yield f"{about['url']}lab/tree/n.ipynb?token={token}"
    finally:
        server.terminate()
        server.wait(60)


def test_the_widget_in_jupyterlab(browser, notebook_address):
    page = browser.new_page(viewport={"width": 1300, "height": 1700})
    errors = []
    page.on("pageerror", lambda error: errors.append(error.stack))
    page.goto(notebook_address)
    expect(page.get_by_text("| Idle")).to_be_visible(timeout=120_000)
    cells = page.locator(".jp-Notebook .jp-CodeCell")

    def run(number):
        cells.nth(number).locator(".cm-content").click()
        page.keyboard.press("Control+Enter")
        return cells.nth(number).locator(".jp-OutputArea")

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
    assert errors == []
    page.close()

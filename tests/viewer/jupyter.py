"""Starts a JupyterLab on this machine, with settings of its own, and works its notebooks."""

import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import nbformat

from run import COURSE_INDEX

ROOT = Path(__file__).parents[2]
SETTINGS = {
    "notebook-extension/tracker": {"windowingMode": "none"},
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
}
OPTIONS = [
    "--no-browser",
    "--allow-root",
    "--ip=127.0.0.1",
    "--port=0",
    "--expose-app-in-browser",
    "--LabApp.extension_manager=readonly",
    *COURSE_INDEX,
]
SLOW = 120_000  # milliseconds


class Server(NamedTuple):
    folder: Path
    url: str
    token: str


@contextmanager
def serve(folder):
    for name, values in SETTINGS.items():
        path = folder / "config/lab/user-settings/@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    token = secrets.token_hex()
    environment = os.environ | {
        **{f"JUPYTER_{k.upper()}_DIR": str(folder / k) for k in ("config", "data", "runtime")},
        "JUPYTER_TOKEN": token,
        "IPYTHONDIR": str(folder),
        "PYTHONPATH": str(ROOT),
    }
    command, log = [sys.executable, "-m", "jupyterlab", *OPTIONS], folder / "log.txt"
    with log.open("w") as file:
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=file, stderr=file)
    try:
        deadline = time.monotonic() + SLOW / 1000
        while "is running at" not in log.read_text():
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        about = json.loads(next(folder.glob("runtime/jpserver-*.json")).read_text())
        yield Server(folder, about["url"], token)
    finally:
        server.terminate()
        server.wait(60)


class Notebook:
    def __init__(self, page, path):
        self.page, self.path = page, path
        self.cells = page.locator(".jp-Notebook:visible .jp-CodeCell")

    def wait_for_kernel(self):
        self.page.get_by_text("| Idle").wait_for(timeout=SLOW)

    def output(self, number):
        return self.cells.nth(number).locator(".jp-OutputArea")

    def run(self, number):
        self.cells.nth(number).locator(".cm-content").click()
        self.page.keyboard.press("Control+Enter")
        return self.output(number)

    def command(self, name, **arguments):
        """Run one of JupyterLab's own commands."""
        call = "([name, options]) => jupyterapp.commands.execute(name, options).then(() => null)"
        self.page.evaluate(call, [name, arguments])


class Lab:
    def __init__(self, browser, server):
        self.context, self.server, self.errors = browser.new_context(), server, []

    def visit(self, name, width=1300, height=1700):
        """Open a file of the server's folder, in a workspace of its own."""
        page = self.context.new_page()
        page.set_viewport_size({"width": width, "height": height})
        page.on("pageerror", lambda error: self.errors.append(error.stack))
        place = f"lab/workspaces/{secrets.token_hex(4)}/tree/{name}"
        page.goto(f"{self.server.url}{place}?token={self.server.token}", timeout=SLOW)
        return Notebook(page, self.server.folder / name)

    def open(self, sources, **size):
        """A new notebook of these cells, with its kernel ready."""
        cells, name = list(map(nbformat.v4.new_code_cell, sources)), f"{secrets.token_hex(4)}.ipynb"
        kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
        written = nbformat.v4.new_notebook(cells=cells, metadata=kernel)
        nbformat.write(written, self.server.folder / name)
        notebook = self.visit(name, **size)
        notebook.wait_for_kernel()
        return notebook

    def stop_kernels(self):
        address, request = f"{self.server.url}api/sessions", self.context.request
        headers = {"Authorization": f"token {self.server.token}"}
        for session in request.get(address, headers=headers).json():
            request.delete(f"{address}/{session['id']}", headers=headers)

    def close(self):
        self.stop_kernels()
        self.context.close()

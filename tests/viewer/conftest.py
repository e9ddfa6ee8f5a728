"""Real browsers, and pages that fail their test on a console error."""

import os
import shutil

import pytest

from tests.viewer.jupyter import Lab, serve

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


def program_path(variable, *names):
    path = os.environ.get(variable) or next(filter(None, map(shutil.which, names)), None)
    if not path:
        stop = pytest.fail if os.environ.get("GRAPHLAB_REQUIRE_BROWSER") == "1" else pytest.skip
        stop(f"put `{names[0]}` on the PATH, or set {variable}")
    return path


@pytest.fixture(scope="module")
def playwright():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as running:
        yield running


@pytest.fixture(scope="module")
def browser(playwright):
    path = program_path("GRAPHLAB_CHROMIUM", "chromium")
    with playwright.chromium.launch(executable_path=path, args=QUIET) as running:
        yield running


@pytest.fixture(scope="module")
def firefox(playwright):
    """The system's own Firefox, which this channel drives through WebDriver BiDi."""
    path = program_path("GRAPHLAB_FIREFOX", "firefox-esr", "firefox")
    with playwright.firefox.launch(channel="moz-firefox", executable_path=path) as running:
        yield running


@pytest.fixture(params=["browser", "firefox"], ids=["chromium", "firefox"])
def visit(request):
    """Opens a report from file://, and checks afterwards that it was silent and self-contained."""
    browser, contexts, faults = request.getfixturevalue(request.param), [], []

    def open_report(path, anchor="", width=1400, height=850, **options):
        size = {"width": width, "height": height}
        contexts.append(browser.new_context(viewport=size, **options))
        page, address = contexts[-1].new_page(), path.as_uri()
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("request", lambda sent: sent.url.startswith(address) or faults.append(sent.url))
        page.goto(address + anchor)
        page.wait_for_selector(".viewer[data-page]")
        return page

    yield open_report
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture(scope="module")
def jupyter_server(browser, tmp_path_factory):
    with serve(tmp_path_factory.mktemp("jupyter")) as server:
        yield server


@pytest.fixture
def lab(browser, jupyter_server):
    """A real JupyterLab: `lab.open(cells).run(0)` gives the first cell's output."""
    opened = Lab(browser, jupyter_server)
    yield opened
    opened.close()
    assert opened.errors == []

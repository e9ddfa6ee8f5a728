"""Skips the tests that need Paddle or Graphviz where there is no wheel of it, and says so."""

from collections import Counter
from importlib.util import find_spec

import pytest

from graphlab.draw.layout import engine

HAS_GRAPHVIZ = engine.is_available()


def pytest_runtest_setup(item):
    if item.get_closest_marker("paddle") and not find_spec("paddle"):
        pytest.skip("Paddle is not installed")
    # These also draw in child processes, and in fixtures that outlive a test.
    if item.path.parent.name in ("docs", "draw", "viewer") and not HAS_GRAPHVIZ:
        skip_without_graphviz()


def skip_without_graphviz():
    pytest.skip("Graphviz is not installed")


@pytest.fixture(autouse=not HAS_GRAPHVIZ)
def skip_at_the_first_layout(monkeypatch):
    monkeypatch.setattr(engine, "is_available", skip_without_graphviz)


def pytest_terminal_summary(terminalreporter):
    skipped = terminalreporter.stats.get("skipped", ())
    reasons = Counter(report.longrepr[-1].removeprefix("Skipped: ") for report in skipped)
    for reason, count in reasons.most_common():
        terminalreporter.write_line(f"Skipped {count}: {reason}")

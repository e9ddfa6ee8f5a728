"""Skips the tests that need Paddle on platforms for which it has no build, and says so."""

from collections import Counter
from importlib.util import find_spec

import pytest


def pytest_runtest_setup(item):
    if item.get_closest_marker("paddle") and not find_spec("paddle"):
        pytest.skip("Paddle is not installed")


def pytest_terminal_summary(terminalreporter):
    skipped = terminalreporter.stats.get("skipped", ())
    reasons = Counter(report.longrepr[-1].removeprefix("Skipped: ") for report in skipped)
    for reason, count in reasons.most_common():
        terminalreporter.write_line(f"Skipped {count}: {reason}")

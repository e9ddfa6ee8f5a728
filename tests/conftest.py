"""Skips the tests that need Paddle on platforms for which it has no build."""

from importlib.util import find_spec

import pytest


def pytest_runtest_setup(item):
    if item.get_closest_marker("paddle") and not find_spec("paddle"):
        pytest.skip("Paddle is not installed")

"""Finds the folder of real models that GRAPHLAB_CORPUS names. Without it there are no cases."""

import os
from pathlib import Path

CORPUS = Path(os.environ["GRAPHLAB_CORPUS"]) if os.environ.get("GRAPHLAB_CORPUS") else None


def models(*patterns):
    """The corpus files that match any of the glob patterns, in a fixed order."""
    if CORPUS is None:
        return []
    found = sorted(path for pattern in patterns for path in CORPUS.glob(pattern))
    assert found, f"{CORPUS} has nothing like {patterns}"
    return found

"""A slice of scripts/fuzz_parsers.py, in a process of its own because it caps memory."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux")
def test_damaged_files_load_or_are_refused_within_the_caps():
    command = [sys.executable, "-m", "scripts.fuzz_parsers", "1500"]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout.endswith(" 0 failed\n"), done.stdout + done.stderr

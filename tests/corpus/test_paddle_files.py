"""Real Paddle programs come back the same, and run right in any schedule."""

import random

import numpy as np
import pytest

import graphlab as gl
from graphlab.ir.dialect import dialect_of
from tests.corpus.folder import models
from tests.paddle_files.files import saved_again, shuffle

pytestmark = pytest.mark.corpus


def label(path):
    return f"{path.parent.name}/{path.name}"


@pytest.mark.parametrize("path", models("paddle/*/*.pdmodel", "paddle/*/*.json"), ids=label)
def test_saved_files_are_the_same_bytes(path, tmp_path):
    graph = gl.load(path)
    gl.check(graph)
    saved = saved_again(graph, tmp_path)
    assert saved.read_bytes() == path.read_bytes()
    old, new = (file.with_suffix(".pdiparams") for file in (path, saved))
    assert new.read_bytes() == old.read_bytes() if old.exists() else not new.exists()


@pytest.mark.paddle
@pytest.mark.parametrize("path", models("paddle/*/*.io.npz"), ids=label)
def test_recorded_results_hold_in_any_schedule(path, tmp_path):
    graph, rng = gl.load(path.with_name(path.name.partition(".")[0])), random.Random(0)
    recorded = dict(np.load(path))
    inputs = {key.removeprefix("in:"): value for key, value in recorded.items()}
    for _ in range(3):
        again = gl.load(saved_again(graph, tmp_path))
        outputs, state = dialect_of(again).runtime.run_with_state(again, inputs)
        got = {f"out:{index}": value for index, value in enumerate(outputs)}
        got |= {f"after:{name}": value for name, value in state.items()}
        for key in (key for key in recorded if key.startswith(("out:", "after:"))):
            value = got[key] if key in got else recorded[key.replace("after:", "state:", 1)]
            tolerance = 1e-2 if value.dtype == np.float16 else 1e-4
            np.testing.assert_allclose(value, recorded[key], tolerance, tolerance / 10, err_msg=key)
        shuffle(graph, rng)

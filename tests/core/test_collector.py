"""The cycle collector keeps working for a user's code, and is left as it was found."""

import gc
import weakref

import pytest

import graphlab as gl
from graphlab import op

TEXT = "input x: float32[2]\ny = Relu(x)"


class Cycle:
    def __init__(self):
        self.itself = self


@pytest.mark.parametrize("verb", [gl.apply, gl.find])
def test_the_garbage_of_a_condition_is_freed_while_it_runs(verb):
    alive = []

    def where(x):
        made = weakref.WeakSet(Cycle() for _ in range(50_000))
        alive.append(len(made))
        return False

    verb(gl.parse(TEXT), gl.Rule("r", lambda x: op.Relu(x), lambda x: x, where=where))
    assert alive and max(alive) < 10_000


def test_a_failing_pass_leaves_the_collector_as_it_was():
    before = gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()
    with pytest.raises(gl.GraphlabError):
        gl.apply(gl.parse(TEXT), gl.Rule("r", lambda x: op.Relu(x), lambda x: 1 / 0))
    assert (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()) == before

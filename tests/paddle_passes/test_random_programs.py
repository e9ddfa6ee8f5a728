"""A quick slice of scripts/fuzz_paddle.py."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphlab as gl
from tests.paddle_passes.random_programs import Writer, check_random_program
from tests.paddle_passes.texts import FORMATS, both_formats, program


@pytest.mark.paddle
@both_formats
@pytest.mark.parametrize("seed", range(30))
def test_random_passes_keep_the_numbers(dialect, seed):
    check_random_program(dialect, seed)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.sampled_from(FORMATS), st.integers(0, 10**6))
def test_every_step_is_valid_and_keeps_the_outputs(dialect, seed):
    def output_names(graph):
        return [graph.nodes[var]["name"] for var in graph.graph["outputs"]]

    before = program(dialect, Writer(dialect, seed).text())
    for step in gl.apply(before, "simplify", "fuse"):
        gl.check(step.after)
        assert output_names(step.after) == output_names(before)

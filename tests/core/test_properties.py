"""What must hold for any program and any of the rules."""

import os
import subprocess
import sys
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

import graphlab as gl
from graphlab.ir.block import Block
from tests.core.programs import RULES, assert_same_outputs, contents, random_programs

rule_lists = st.permutations(RULES)


def seeded(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, database=None)


@seeded(80)
@given(random_programs())
def test_the_anchored_matcher_equals_vf2(graph):
    for rule in RULES:
        assert gl.find(graph, rule) == gl.find(graph, rule, matcher="vf2")


@seeded(40)
@given(random_programs(), rule_lists)
def test_both_matchers_make_the_same_steps(graph, rules):
    anchored, vf2 = (gl.apply(graph, rules, matcher=name) for name in ("anchored", "vf2"))
    assert [(s.rule, s.removed, s.added) for s in anchored] == [
        (s.rule, s.removed, s.added) for s in vf2
    ]


@seeded(150)
@given(random_programs(), rule_lists)
def test_every_step_is_valid_and_undoing_all_gives_the_input(graph, rules):
    original = contents(graph)
    trace = gl.apply(graph, rules)
    assert contents(graph) == contents(trace.source) == original
    previous = original
    for step in trace:
        after = step.after
        gl.check(after)
        assert contents(step.before) == previous
        previous = contents(after)
    assert previous == contents(trace.result)
    assert not gl.find(trace.result, rules)


@seeded(150)
@given(random_programs(), rule_lists)
def test_the_outputs_stay_the_same_in_onnxruntime(graph, rules):
    assert_same_outputs(graph, gl.apply(graph, rules).result)


@seeded(60)
@given(random_programs(), rule_lists)
def test_a_steps_views_and_node_sets_agree_with_its_whole_programs(graph, rules):
    for step in gl.apply(graph, rules):
        sides = []
        for view, whole in zip(step.views(), (step.before, step.after)):
            some = next(iter(view.nodes))
            (block,) = (b for b in Block(whole).walk() if some in b.nodes)
            assert list(view.nodes) == list(block.nodes)
            assert all(view.pred[n] == block.pred[n] for n in block.nodes)
            assert all(view.succ[n] == block.succ[n] for n in block.nodes)
            sides.append(set(block.nodes))
        assert (step.removed, step.added) == (sides[0] - sides[1], sides[1] - sides[0])


SAVE_RANDOM_PROGRAMS = """
import hashlib
from hypothesis import given
import graphlab as gl
from graphlab.dialects.onnx.write import to_proto
from tests.core.programs import RULES, random_programs
from tests.core.test_properties import seeded

digest = hashlib.sha256()

@seeded(40)
@given(random_programs())
def rewrite(graph):
    digest.update(to_proto(gl.apply(graph, RULES, "optimize").result).SerializeToString())

rewrite()
for model in (gl.examples.resnet(), gl.examples.transformer()):
    digest.update(to_proto(gl.apply(model, "optimize").result).SerializeToString())
print(digest.hexdigest())
"""


def test_runs_under_different_hash_seeds_save_the_same_bytes():
    def digest(seed):
        command = [sys.executable, "-c", SAVE_RANDOM_PROGRAMS]
        environment = os.environ | {"PYTHONHASHSEED": seed}
        return subprocess.check_output(command, env=environment, cwd=Path(__file__).parents[2])

    assert digest("1") == digest("2")

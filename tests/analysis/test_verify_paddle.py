"""`gl.verify` in real Paddle: state, blocks, and ops that have no CPU kernel."""

import pytest

import graphlab as gl
from graphlab import op

pytestmark = [pytest.mark.paddle, pytest.mark.parametrize("dialect", ["paddle", "pir"])]

TANH_AS_SIN = gl.Rule("tanh_as_sin", lambda x: op.tanh(x), lambda x: op.sin(x))
UNIT = """
input x: float32[2, 4, 4, 8]
w = const float32[32, 8, 1, 1] random
scale = const float32[32] random(0.5, 1.5)
bias = const float32[32] random
mean = const float32[32] random
variance = const float32[32] random(0.5, 1.5)
conv = conv2d(x, w, data_format="NHWC")
norm = batch_norm(conv, scale, bias, mean, variance, data_layout="NHWC", is_test=true, epsilon=9e-4)
y = relu(norm)
output y
"""
CHAIN = "input x: float32[?, 4]\na = relu(x)\nb = relu(a)\nc = tanh(b)\ny = sign(c)\noutput y"
NEVER = {
    "paddle": """never = fill_constant(shape=[1], value=0.0, dtype=0)
h = relu(x)
(Out=h: float32[2, 4]) = conditional_block(Cond=never, is_scalar_condition=true) writes(h: float32[2, 4])
  sub_block:
    h = tanh(x)
    state h
    output
y = abs(h)""",  # noqa: E501
    "pir": """never = full(shape=[1], value=0.0, dtype="bool")
y: float32[2, 4] = if(never)
  then:
    t = tanh(x)
    output t
  else:
    e = relu(x)
    output e""",
}


def parse(dialect, text):
    return gl.parse(f"dialect {dialect}\n{text}")


def test_a_hidden_fault_is_named_and_reproduced(dialect, tmp_path):
    graph = parse(dialect, CHAIN)
    assert gl.verify(gl.apply(graph, "optimize"))
    verdict = gl.verify(gl.apply(graph, "simplify", TANH_AS_SIN))
    assert (verdict.step, verdict.rule) == (1, "tanh_as_sin")
    folder, suffix = (
        verdict.save_reproducer(tmp_path),
        {"paddle": "pdmodel", "pir": "json"}[dialect],
    )
    pair = gl.load(folder / f"before.{suffix}"), gl.load(folder / f"after.{suffix}")
    assert gl.verify(*pair, inputs=folder / "inputs.npz").difference == verdict.difference


def test_a_step_in_a_branch_that_never_runs_is_judged(dialect):
    graph = parse(dialect, f"input x: float32[2, 4]\n{NEVER[dialect]}\noutput y")
    verdict = gl.verify(gl.apply(graph, TANH_AS_SIN))
    assert (verdict.step, verdict.outputs_agree) == (0, True)


def test_resnet_unit_runs_through_its_own_definition(dialect):
    if dialect == "pir":
        pytest.skip("no pass makes one in PIR")

    @gl.graph_pass
    def lose_epsilon(edit):
        """Forget the epsilon of each unit."""
        for unit in edit.find("resnet_unit"):
            edit.set_attrs(unit, epsilon=1e-5)

    graph = parse(dialect, UNIT)
    fused = gl.apply(graph, "fuse_resnet_unit")
    assert len(fused) == 1 and gl.verify(fused)
    assert gl.verify(gl.apply(graph, "fuse_resnet_unit", lose_epsilon)).step == 1


def test_an_engine_runs_through_inline_which_cannot_judge_itself(dialect):
    supported = {"relu", "tanh", "pd_op.relu", "pd_op.tanh"}
    parts = gl.apply(parse(dialect, CHAIN), gl.passes.partition(supported=supported))
    assert len(parts) == 1 and gl.verify(parts)
    verdict = gl.verify(gl.apply(parts.result, "inline"))
    assert verdict.ok is None and "only definition" in verdict.reason


def test_an_op_that_paddle_lacks_is_not_verified(dialect):
    name = {"paddle": "my_fused_op", "pir": "custom_op.my_fused_op"}[dialect]
    fuse = gl.Rule(
        "fuse",
        lambda x: op.tanh(x),
        lambda x: getattr(op, name)(X=x) if dialect == "paddle" else getattr(op, name)(x),
    )
    trace = gl.apply(parse(dialect, CHAIN), fuse)
    assert len(trace) == 1 and gl.verify(trace).ok is None, trace.verdict

"""`gl.verify` finds faults that ordinary inputs miss, and does not blame rounding or context."""

import os
from unittest.mock import patch

import numpy as np
import pytest

import graphlab as gl
from graphlab import op
from graphlab._support.forking import CAN_FORK, forked
from graphlab.analysis.verify import differential, search, steps, valid_inputs
from graphlab.dialects.onnx import runtime


def verdict_on(text, pattern, replace, where=None, **options):
    trace = gl.apply(
        gl.parse(text), gl.rule_pass("p", [gl.Rule("r", pattern, replace, where)], once=True)
    )
    assert trace, "the rule did not apply"
    return gl.verify(trace, **options)


NO_ABS = (lambda x: op.Abs(x), lambda x: x)
NO_CLIP = (lambda x, low, high: op.Clip(x, low, high), lambda x: x)
MISSED_BY_PLAIN_INPUTS = {
    "a far bound": ("input x: float32[N, 3]\ny = Clip(x, -500.0, 500.0)", *NO_CLIP),
    "a bound behind other ops": (
        "input x: float32[2, 3]\ny = Clip(Mul(Transpose(x), 0.01), -40.0, 40.0)",
        *NO_CLIP,
    ),
    "a bound behind a norm": (
        "input x: float32[2, 100], w: float32[100]\n"
        "y = Clip(LayerNormalization(x, Sign(w)), -8.0, 8.0)",
        *NO_CLIP,
    ),
    "a threshold itself": (
        "input x: float32[8]\ny = Less(x, 2.3)",
        lambda a, b: op.Less(a, b),
        lambda a, b: op.LessOrEqual(a, b),
    ),
    "a negative integer": ("input x: int32[N]\ny = Abs(x)", *NO_ABS),
    "an index from the end": (
        "input i: int64[N], w: float32[9]\ny = Gather(w, i)",
        lambda w, i: op.Gather(w, i),
        lambda w, i: op.Gather(w, op.Abs(i)),
    ),
    "an integer past a narrow type": (
        "input x: int64[N]\ny = Cast(Cast(x, to=5), to=7)",
        lambda x: op.Cast(op.Cast(x, to=5), to=7),
        lambda x: x,
    ),
    "integers called mask": ("input mask: int64[N, 5]\ny = Abs(mask)", *NO_ABS),
    "a rare id": (
        "input x: int64[N, T]\ny = Where(Equal(x, 50256), Neg(x), x)",
        lambda c, a, b: op.Where(c, a, b),
        lambda b: b,
    ),
    "three flags": (
        "input a: bool[], b: bool[], c: bool[]\ny = Or(And(a, b), c)",
        lambda a, b, c: op.Or(op.And(a, b), c),
        lambda a, b, c: op.And(a, op.Or(b, c)),
    ),
    "an image called mask": ("input mask: float32[1, 1, 4, 4]\ny = Abs(mask)", *NO_ABS),
    "bytes called mask": (
        "input mask: uint8[1, 4, 4]\ny = Mul(mask, mask)",
        lambda x: op.Mul(x, x),
        lambda x: x,
    ),
    "a long window": (
        "input x: float32[N, T]\ny = Slice(x, [0], [300], [1])",
        lambda x, *bounds: op.Slice(x, *bounds),
        lambda x: x,
    ),
    "a size of one": (
        "input a: float32[?, 2], b: float32[?, 2]\ny = Expand(a, Shape(b))",
        lambda x, shape: op.Expand(x, shape),
        lambda x: x,
    ),
    "a size of zero": (
        "input x: float32[2, T, 3]\ny = Relu(x)",
        lambda x: op.Relu(x),
        lambda x: op.Reshape(op.Reshape(op.Relu(x), [-1]), op.Shape(x)),
    ),
    "a small column": (
        "input x: float32[N, 3]\ny = Add(Mul(x, [1.0, 1.0, 0.001]), [9000.0, 9000.0, 0.01])",
        lambda x, c: op.Add(x, c),
        lambda x: op.Add(x, np.float32([9000, 9000, 0.02])),
    ),
    "values that are all NaN": (
        "input x: float32[4]\ny = Tanh(Sqrt(Sub(x, 100.0)))",
        lambda x: op.Tanh(x),
        lambda x: op.Sin(x),
    ),
    "an op that cannot run before it": ("input x: float32[4]\ny = Abs(acme::F(x))", *NO_ABS),
    "an op that cannot run after it": ("input x: float32[4]\ny = acme::F(Abs(x))", *NO_ABS),
}


@pytest.mark.parametrize("case", MISSED_BY_PLAIN_INPUTS)
def test_a_wrong_step_is_named(case):
    verdict = verdict_on(*MISSED_BY_PLAIN_INPUTS[case])
    assert (verdict.ok, verdict.step) == (False, 0), verdict
    shown = verdict.reproducer
    assert gl.verify(shown.before, shown.after, inputs=shown.inputs).ok is False


@pytest.mark.parametrize("case", ["a far bound", "a rare id", "three flags", "a long window"])
def test_two_programs_get_such_inputs_too(case):
    assert gl.verify(*verdict_on(*MISSED_BY_PLAIN_INPUTS[case]).programs).ok is False


@pytest.mark.parametrize(
    ("body", "rule"),
    [
        ("Abs(Transpose(Relu(x)))", NO_ABS),
        ("Clip(Softmax(MatMul(x, x)), -1.0, 2.0)", NO_CLIP),
        ("Abs(MatMul(Exp(Tanh(x)), Sigmoid(x)))", NO_ABS),
        ("Abs(Shape(x))", NO_ABS),
    ],
)
def test_a_step_may_rely_on_the_ops_before_it(body, rule):
    assert (verdict := verdict_on(f"input x: float32[3, 3]\ny = {body}", *rule)), verdict


def test_given_inputs_are_the_only_ones():
    assert verdict_on("input x: int32[N]\ny = Abs(x)", *NO_ABS, inputs={"x": [1, 2]})


@pytest.mark.parametrize(
    "value", ["Log(Sub(Neg(Abs(x)), 1.0))", "Compress(x, Greater(Tanh(x), 2.0))"]
)
def test_a_step_that_saw_only_nan_or_nothing_is_not_checked(value):
    text = f"input x: float32[4]\ny = Sin({value})\nz = Neg(x)\noutput y, z"
    verdict = verdict_on(text, lambda x: op.Sin(x), lambda x: op.Cos(x))
    assert verdict.ok is None and verdict.checked == 0 and "0 of 1 step checked" in str(verdict)


def test_steps_are_counted_where_the_whole_program_cannot_run():
    text = "input x: float32[4]\nh: float32[4] = acme::F(Neg(x))\ny = Neg(h)"
    verdict = verdict_on(text, lambda x: op.Neg(x), lambda x: op.Mul(x, -1.0))
    assert verdict.ok is None and "2 of 2 steps checked" in str(verdict)


def test_made_up_results_are_no_evidence_against_a_definition():
    text = "input x: float32[4]\ny = Neg(acme::F(x))"
    verdict = verdict_on(text, lambda x: op["acme::F"](x), lambda x: op.Relu(x))
    assert verdict.ok is None and verdict.checked == 0


def test_a_guess_follows_the_proved_shape_and_not_a_stale_one():
    text = "input x: float32[3, 2], z: float32[N]\n"
    text += "h: float32[N, 2] = Gather(x, [7, 7, 7])\ny = Shape(h)"
    assert gl.verify(gl.apply(gl.parse(text), "fold")).ok is None


def test_an_empty_batch_that_a_fused_kernel_lacks_is_a_note():
    text = "set opset = 23\ninput q: float32[B, 2, 3, 4]\n"
    text += "y = MatMul(Softmax(MatMul(q, Transpose(q, perm=[0, 1, 3, 2]))), q)"
    verdict = gl.verify(gl.apply(gl.parse(text), gl.passes.optimize(opset=23)))
    assert verdict and "Attention takes no empty batch" in str(verdict)


THIRDS = (lambda x: op.Div(x, 3.0), lambda x: op.Mul(x, 1 / 3))


@pytest.mark.parametrize("end", ["Sin(Mul(h, 100000.0))", "Cast(Mul(h, 1000000.0), to=6)"])
def test_amplified_rounding_is_no_fault(end):
    verdict = verdict_on(f"input x: float32[500]\nh = Div(x, 3.0)\ny = {end}", *THIRDS)
    assert verdict and "at a step and" in str(verdict) and verdict.difference > 1e-3, verdict


@pytest.mark.parametrize(
    ("third", "end", "ok"),
    [
        (1 / 3, "Sin(Mul(CumSum(h, 0), 100000.0))", True),
        (0.3334, "Sin(Mul(CumSum(h, 0), 100000.0))", False),
        (1 / 3, "Cos(Mul(CumSum(h, 0), 100000.0))", False),
        (1 / 3, "Sin(Mul(CumSum(h, 0, reverse=1), 100000.0))", False),
    ],
)
def test_two_programs_may_amplify_rounding_and_nothing_else(third, end, ok, monkeypatch):
    # With no noise to excuse it, only the ops can tell.
    monkeypatch.setattr(differential, "jittered", lambda value, *_: value)
    a = gl.parse("input x: float32[500]\nh = Div(x, 3.0)\ny = Sin(Mul(CumSum(h, 0), 100000.0))")
    verdict = gl.verify(a, gl.parse(f"input x: float32[500]\nh = Mul(x, {third})\ny = {end}"))
    assert verdict.ok is ok and ("amplifies the rounding" in str(verdict)) is ok, verdict


def test_rounding_does_not_excuse_another_step():
    graph = gl.parse(
        "input x: float32[500]\ny = Sin(Mul(Div(x, 3.0), 100000.0))\n"
        "z = Reciprocal(Neg(Sub(x, x)))\noutput y, z"
    )
    unsigned = gl.Rule("unsigned", lambda x: op.Neg(op.Sub(x, x)), lambda x: op.Sub(x, x))
    assert gl.verify(gl.apply(graph, gl.Rule("thirds", *THIRDS), unsigned)).rule == "unsigned"


DECODER = """
input new: float32[{}], mask: float32[{}], past: float32[{}]
y = Add(Concat(past, Identity(new), axis=1), mask)
"""


@pytest.mark.parametrize(
    "shapes", [("B, n", "B, all", "B, p"), ("B, n", "B, `p + 1`", "B, p"), ("?, ?",) * 3]
)
def test_a_mask_is_as_long_as_the_cache_and_the_new_tokens(shapes):
    graph = gl.parse(DECODER.format(*shapes))
    verdict = gl.verify(gl.apply(graph, "optimize"))
    sizes = [
        [sample[name].shape[1] for name in ("new", "past", "mask")] for sample in verdict.samples
    ]
    assert verdict and all(new > 1 < past and new + past == mask for new, past, mask in sizes[:3])
    assert any(past == 0 < new for new, past, _ in sizes)
    completed = valid_inputs(graph, {"past": np.ones((1, 9)), "new": np.ones((1, 2))})
    assert completed["mask"].shape == (1, 11)


def test_sizes_of_one_name_differ_if_the_ops_demand_it():
    graph = gl.parse("input a: float32[N], b: float32[N]\ny = Add(Concat(a, a, axis=0), b)")
    sample = valid_inputs(graph)
    assert len(sample["b"]) == 2 * len(sample["a"]) > 2


def test_sizes_that_the_ops_take_one_way_are_found():
    graph = gl.parse(f"""
        input audio: float32[B, bands, frames], text: float32[B, tokens]
        kernel = const float32[2, 11, 2] {np.ones((2, 11, 2)).tolist()}
        places = const float32[25] {[0.5] * 25}
        y = Add(Identity(Conv(audio, kernel, strides=[2])), places)
        z = Neg(text)
        output y, z
    """)
    verdict = gl.verify(gl.apply(graph, "optimize"))
    assert verdict and {x["audio"].shape[1:] for x in verdict.samples} == {(11, 50)}, verdict
    assert len({x["text"].shape for x in verdict.samples}) > 2


@pytest.mark.skipif(not CAN_FORK, reason="it counts forks")
def test_layers_that_are_alike_share_their_wide_probes_and_forks():
    # It holds only behind a Relu, and its kernel is not trusted with a size of 1.
    rule = gl.Rule("r", lambda x: op.Softmax(op.Abs(x)), lambda x: op.Softmax(x))

    def effort(layers):
        lines = ["input x0: float32[B, T, 4]"]
        for n in range(layers):
            lines.append(f"w{n} = const float32[4, 4] {(np.eye(4) + n).tolist()}")
            lines.append(f"x{n + 1} = Softmax(Abs(Relu(MatMul(x{n}, w{n}))))")
        with (
            patch.object(steps, "probe", wraps=steps.probe) as probes,
            patch.object(runtime, "forked", wraps=forked) as forks,
            patch.object(runtime, "_survived", set()),
        ):
            inputs = np.ones((3, 1, 4), "f")
            trace = gl.apply(gl.parse("\n".join(lines)), rule)
            assert gl.verify(trace, inputs={"x0": inputs})
            forked_runs = forks.call_count
            assert gl.verify(trace)
        return forked_runs, sum(call.args[-1] is True for call in probes.call_args_list)

    assert effort(2) == effort(4)


def test_sizes_are_not_all_shrunk_to_one():
    text = "input a: float32[A], b: float32[B]\ny = Add(Reshape(a, [1]), Reshape(b, [1]))"
    verdict = gl.verify(gl.parse(text), gl.parse(text))
    assert verdict.ok is None and "pass inputs=" in verdict.reason


def test_an_input_that_decides_sizes_stays_near_one():
    graph = gl.parse("input rate: float32[]\ny = Range(0.0, Div(100.0, rate), 1.0)")
    assert all(0.5 < sample["rate"] < 3 for sample in gl.verify(graph, graph).samples)


def test_a_fault_on_the_last_batch_of_recorded_values_is_named(monkeypatch):
    monkeypatch.setattr(steps, "_MAX_RECORDED", 1)
    text, pattern, replace = MISSED_BY_PLAIN_INPUTS["a long window"]
    assert verdict_on(text.replace("Slice(x", "Slice(Neg(x)"), pattern, replace).step == 0


@pytest.mark.parametrize("room", [1, 1 << 20])
def test_a_costly_source_records_its_values_in_the_same_runs(room, monkeypatch):
    monkeypatch.setattr(search, "_LARGE", -1)
    monkeypatch.setattr(steps, "_MAX_RECORDED", room)
    with patch.object(steps, "cut", wraps=steps.cut) as cut:
        verdict = verdict_on("input x: float32[9]\ny = Exp(Abs(Neg(Sinh(x))))", *NO_ABS)
    assert verdict.rule == "r" and not verdict.findings[0].is_probed
    assert any(len(call.args[1]) > 2 for call in cut.call_args_list) == (room == 1)


@pytest.mark.skipif(not CAN_FORK, reason="it needs fork")
def test_a_crash_in_a_child_process_is_an_error():
    assert forked(lambda: [1, 2], 60) == [1, 2]
    with pytest.raises(gl.GraphlabError, match="crashed"):
        forked(os.abort, 60)


@pytest.mark.paddle
def test_values_are_recorded_and_probed_behind_a_feed_op():
    graph = gl.parse(
        "graphlab 1 paddle\nx: float32[2, 5] = feed(col=0)\na: float32[2, 5] = relu(X=x)\n"
        "b: float32[2, 5] = relu(X=a)\nc: float32[2, 5] = tanh(X=b)\nfetch(X=c, col=0)\n"
        "input x\noutput c"
    )
    assert gl.verify(gl.apply(graph, "relu_relu"))
    wrong = gl.Rule("wrong", lambda x: gl.op.tanh(x), lambda x: gl.op.sigmoid(x))
    (value,) = gl.verify(gl.apply(graph, wrong)).reproducer.inputs.values()
    assert value.shape == (2, 5)

"""`gl.verify` on ONNX: it names wrong steps, spares right ones, and admits what it did not run."""

import random

import numpy as np
import onnx
import pytest

import graphlab as gl
from graphlab import op
from tests.analysis.programs import branches, function, program


def swap(old, new, **attrs):
    """A rule that puts one unary op in the place of another."""
    return gl.Rule(
        f"{old}_to_{new}", lambda x: getattr(op, old)(x), lambda x: getattr(op, new)(x, **attrs)
    )


NEG_AS_MUL = gl.Rule("neg_as_mul", lambda x: op.Neg(x), lambda x: op.Mul(x, -1.0))
SUB_AS_ADD = gl.Rule("sub_as_add", lambda a, b: op.Sub(a, b), lambda a, b: op.Add(a, op.Neg(b)))


def once(rule):
    return gl.rule_pass(rule.name, [rule], once=True)


def planted(fault, place):
    """Rules for the built-in transformer that are subtly wrong at the value named `place` only."""

    def here(match):
        return any(value.name == place for found in match.ops for value in found.outputs)

    pattern, replace = {
        "padded": (lambda v: op.Add(v, 1e-2), lambda v: v),
        "centred": (lambda a, b: op.Sub(a, b), lambda a, b: op.Sub(b, a)),
        "weights": (lambda x: op.Softmax(x, axis=-1), lambda x: op.Softmax(x, axis=-2)),
    }[fault]
    return once(gl.Rule("planted", pattern, replace, here))


@pytest.mark.parametrize("seed", range(20))
def test_one_subtly_wrong_rule_among_right_ones_is_named(seed):
    chance, graph = random.Random(seed), gl.examples.transformer(seed=seed)
    for data in graph.nodes.values():
        if data.get("name") == "epsilon":
            data["value"] = np.array(1e-2, np.float32)
    fault = ("padded", "centred", "weights")[seed % 3]
    part = "attention" if fault == "weights" else chance.choice(["norm1", "norm2"])
    wrong = planted(fault, f"layer{chance.randrange(2)}.{part}.{fault}")
    square = gl.Rule("square", lambda x: op.Pow(x, 2.0), lambda x: op.Mul(x, x))
    inverse = gl.Rule(
        "inverse", lambda a, b: op.Div(a, b), lambda a, b: op.Mul(a, op.Reciprocal(b))
    )
    rules = [square, inverse, wrong]
    chance.shuffle(rules)
    trace = gl.apply(graph, *rules, SUB_AS_ADD, "optimize")
    verdict = gl.verify(trace, seed=seed)
    assert trace.counts()["planted"] == 1 and len(trace) > 12
    assert (verdict.ok, verdict.rule) == (False, "planted")
    assert trace[verdict.step].rule == "planted" and trace.verdict is verdict


@pytest.mark.parametrize("model", ["mlp", "resnet", "transformer"])
def test_optimize_raises_no_alarm(model):
    trace = gl.apply(getattr(gl.examples, model)(), "optimize")
    verdict = gl.verify(trace)
    assert verdict and verdict.step is None and verdict.rule is None, verdict
    assert all(verdict.describe_step(step.index).startswith("verified, ") for step in trace)


@pytest.mark.parametrize(
    ("body", "rule"),
    [
        (
            "n = Neg(x); d = Sub(n, x); y = Abs(d)",
            gl.Rule("swapped", lambda a, b: op.Sub(a, b), lambda a, b: op.Sub(b, a)),
        ),
        (
            "n = Neg(x); d = Tanh(n); y = Sign(d)",
            gl.Rule("dropped", lambda x: op.Tanh(x), lambda x: x),
        ),
    ],
)
def test_a_fault_that_the_next_op_hides_is_named(body, rule):
    trace = gl.apply(program(body), NEG_AS_MUL, once(rule))
    verdict = gl.verify(trace)
    assert (verdict.step, verdict.outputs_agree) == (1, True) and not verdict
    assert "final outputs hide" in str(verdict) and "trace[1]" in str(verdict)
    assert gl.verify(trace.source, trace.result)


def test_the_reproducer_is_tiny_and_shows_the_fault_from_its_files(tmp_path):
    trace = gl.apply(gl.examples.resnet(), swap("Relu", "LeakyRelu"))
    verdict = gl.verify(trace)
    folder = verdict.save_reproducer(tmp_path / "case")
    before, after = gl.load(folder / "before.onnx"), gl.load(folder / "after.onnx")
    assert (gl.stats(before).op_counts, gl.stats(after).op_counts) == (
        {"Relu": 1},
        {"LeakyRelu": 1},
    )
    again = gl.verify(before, after, inputs=folder / "inputs.npz")
    assert again.ok is False and again.difference == verdict.difference > 0
    assert verdict.describe_step(0).startswith("wrong: 'stem.relu' differs by")
    assert verdict.describe_step(1) is None
    assert "LeakyRelu" in verdict.draw(tmp_path / "step.svg").read_text()
    assert verdict._repr_mimebundle_().keys() >= {"text/plain", "image/svg+xml"}


@pytest.mark.parametrize("name", ["before.onnx", "after.onnx", "inputs.npz"])
def test_a_reproducer_does_not_replace_the_weights_of_another_model(tmp_path, name):
    gl.save(gl.examples.mlp(), other := tmp_path / "other.onnx")
    onnx.save(onnx.load(other), other, save_as_external_data=True, location=name, size_threshold=0)
    files = {file: file.read_bytes() for file in tmp_path.iterdir()}
    verdict = gl.verify(program("y = Neg(x)"), program("y = Abs(x)"))
    with pytest.raises(gl.GraphlabError, match=f"other.onnx takes its weights from {name}"):
        verdict.save_reproducer(tmp_path)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == files


def test_there_is_no_reproducer_of_a_right_trace(tmp_path):
    with pytest.raises(gl.GraphlabError, match="nothing to reproduce"):
        gl.verify(gl.apply(program("y = Neg(x)"), NEG_AS_MUL)).save_reproducer(tmp_path)


def test_a_rule_that_holds_for_one_size_only_is_wrong():
    graph = program("s = Shape(x); y = Reshape(x, s)")
    frozen = gl.Rule("frozen", lambda x: op.Shape(x), lambda x: np.array([2, 4]))
    assert gl.verify(gl.apply(graph, frozen)).step == 0
    assert gl.verify(gl.apply(graph, frozen), inputs={"x": np.ones((2, 4))})


def test_a_lost_clip_shows_on_large_values_and_a_lost_epsilon_on_small_ones():
    low, high, tiny = (np.array(number, np.float32) for number in (0, 6, 1e-5))
    unclipped = gl.Rule("unclipped", lambda x: op.Clip(x, 0.0, 6.0), lambda x: op.Relu(x))
    assert gl.verify(gl.apply(program("y = Clip(x, l, h)", l=low, h=high), unclipped)).step == 0
    norm = program("s = Mul(x, x); p = Add(s, e); y = Sqrt(p)", e=tiny)
    bare = gl.Rule("bare", lambda x: op.Add(x, 1e-5), lambda x: x)
    assert gl.verify(gl.apply(norm, bare)).step == 0


def test_huge_mask_values_do_not_hide_a_fault():
    fill = np.array([0, -3e38, -3e38, -3e38], np.float32)
    graph = program("y = Add(x, fill)", fill=fill)
    off = gl.Rule("off", lambda x, m: op.Add(x, m), lambda x, m: op.Sum(x, x, m))
    assert gl.verify(gl.apply(graph, off)).step == 0


def test_cancellation_is_rounding_and_no_fault():
    weights = {"k": np.array(1.1, np.float32), "c": np.array(3000.3, np.float32)}
    graph = program("a = Add(x, c); b = Mul(a, k); m = Mul(c, k); y = Sub(b, m)", **weights)
    tidy = gl.Rule(
        "tidy",
        lambda x, c, k: op.Sub(op.Mul(op.Add(x, c), k), op.Mul(c, k)),
        lambda x, k: op.Mul(x, k),
    )
    verdict = gl.verify(gl.apply(graph, tidy))
    assert verdict and verdict.difference > 1e-4, verdict


def test_tolerances_can_be_set_by_dtype():
    trace = gl.apply(program("y = Gelu(x)"), gl.Rule(
        "tanh", lambda x: op.Gelu(x, approximate="none"), lambda x: op.Gelu(x, approximate="tanh")
    ))  # fmt: skip
    assert gl.verify(trace).step == 0
    assert gl.verify(trace, tolerance=1e-2) and gl.verify(trace, tolerance={np.float32: 1e-2})
    assert not gl.verify(trace, tolerance={"float16": 1.0})


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"body": "y = Abs(z)", "inputs": "float[N,4] z"}, "inputs lost 'x' and gained 'z'"),
        ({"body": "z = Abs(x)", "outputs": "float[N,4] z"}, "outputs lost 'y'"),
        ({"body": "y = Abs(x)", "inputs": "float[2,4] x"}, "had the shape N×4"),
        ({"body": "a = Abs(x); y = Cast<to=11>(a)", "outputs": "double[N,4] y"}, "now float64"),
        ({"body": "a = Abs(x); y = Concat<axis=0>(a, a)"}, "had the shape 2×4 and now has 4×4"),
        ({"body": "r = Sqrt(x); y = Mul(r, r)"}, "became nan"),
    ],
)
def test_what_counts_as_a_difference(changes, words):
    verdict = gl.verify(program("y = Abs(x)"), program(**changes))
    assert verdict.ok is False and verdict.step is None and words in str(verdict)


def test_the_order_of_outputs_counts():
    body, ends = "y = Abs(x); z = Neg(x)", ["float[N,4] y", "float[N,4] z"]
    first, second = (program(body, outputs=", ".join(order)) for order in (ends, ends[::-1]))
    assert "were 'y', 'z' and are now 'z', 'y'" in str(gl.verify(first, second))


def test_large_integers_are_compared_exactly():
    ends = {"inputs": "int64[2] x", "outputs": "int64[2] y"}
    first, second = (program("y = Add(x, k)", **ends, k=np.array(2**60 + n)) for n in (0, 1))
    assert gl.verify(first, second).ok is False


def test_a_result_that_the_runtime_refuses_is_wrong():
    bad = gl.Rule("bad", lambda x: op.Relu(x), lambda x: op.Reshape(x, np.array([7, 7])))
    verdict = gl.verify(gl.apply(program("n = Neg(x); y = Relu(n)"), NEG_AS_MUL, bad))
    assert verdict.step == 1 and "the original runs, but the result does not" in verdict.reason


def test_an_op_without_a_kernel_is_not_verified():
    fused = gl.apply(program("n = Neg(x); y = Relu(n)"), swap("Relu", "my::Fused"), NEG_AS_MUL)
    verdict = gl.verify(fused)
    assert verdict.ok is None and not verdict and "Fused" in str(verdict)
    assert verdict.describe_step(0).startswith("not verified")
    assert verdict.describe_step(1).startswith("verified")
    assert "the original cannot be run" in str(gl.verify(fused.result, fused.result))


def test_nothing_but_nan_proves_nothing_and_positive_inputs_are_tried():
    hopeless = program("a = Abs(x); n = Neg(a); y = Log(n)")
    assert gl.verify(hopeless, hopeless).ok is None
    body = "l = Log(x); m = ReduceMean(l); y = {}(m, x)"
    ends = {"inputs": "float[64,4] x", "outputs": "float[64,4] y"}
    assert (
        gl.verify(program(body.format("Add"), **ends), program(body.format("Sub"), **ends)).ok
        is False
    )


RARE = (
    "m = ReduceMax<keepdims=0>(x); c = Greater(m, limit); y = If"
    + branches("t = {}(x)", "e = Abs(x)").replace("{ ", "{{ ").replace(" }", " }}")
    + "(c)"
)


def test_a_step_in_a_branch_is_run_even_if_no_input_takes_it():
    graph = program(RARE.format("Neg"), limit=np.array(1e9, np.float32))
    assert gl.verify(gl.apply(graph, NEG_AS_MUL))
    verdict = gl.verify(gl.apply(graph, swap("Neg", "Relu")))
    assert (verdict.step, verdict.outputs_agree) == (0, True)


@pytest.mark.parametrize(("limit", "ok"), [(40, False), (1e9, None)])
def test_two_programs_are_verified_only_if_their_changed_branches_ran(limit, ok):
    pair = [
        program(RARE.format(name), limit=np.array(limit, np.float32)) for name in ("Neg", "Exp")
    ]
    assert gl.verify(*pair).ok is ok
    assert gl.verify(pair[0], pair[0])


def test_a_fault_that_shows_only_in_a_later_iteration_is_named():
    loop = """z = Sub(x, x); y = Loop<body = b (int64 i, bool c, float[N,4] h) =>
        (bool go, float[N,4] out) { go = Identity(c); t = Tanh(h); out = Add(t, x) }>(n, "", z)"""
    graph = program(loop, inputs="float[N,4] x, int64 n")
    assert gl.verify(gl.apply(graph, SUB_AS_ADD, swap("Tanh", "Sin"))).step == 1


def test_steps_in_functions_see_the_values_and_attributes_of_a_call():
    body = "n = Neg(a) r = LeakyRelu<alpha: float = @slope>(n) b = Tanh(r)"
    graph = program("y = my.F<slope=0.5>(x)", functions=function("F<slope>(a) => (b)", body))
    right = gl.Rule("right", lambda x: op.Neg(x), lambda x: op.Sub(op.Sub(x, x), x))
    assert gl.verify(gl.apply(graph, right)).describe_step(0).startswith("verified")
    assert gl.verify(gl.apply(graph, right, swap("Tanh", "Sin"))).step == 1


def test_a_fault_that_shows_only_in_the_second_call_is_named():
    body = "p = Abs(x); q = my.F(p); n = Neg(q); y = my.F(n)"
    graph = program(body, functions=function("F(a) => (b)", "b = Relu(a)"))
    assert gl.verify(gl.apply(graph, NEG_AS_MUL, swap("Relu", "Identity"), "dce")).rule == (
        "Relu_to_Identity"
    )


def test_random_ops_draw_alike_in_both_versions():
    graph = program("n = Neg(x); a = RandomNormalLike(n); b = RandomNormalLike(n); y = Sub(a, b)")
    trace = gl.apply(graph, NEG_AS_MUL, SUB_AS_ADD, "optimize")
    assert gl.verify(trace) and gl.verify(graph, trace.result)
    merged = gl.Rule(
        "merged",
        lambda x: op.Sub(op.RandomNormalLike(x), op.RandomNormalLike(x)),
        lambda x: op.Sub(x, x),
    )
    assert gl.verify(gl.apply(graph, merged)).step == 0
    assert gl.verify(gl.apply(graph, swap("RandomNormalLike", "RandomUniformLike"))).ok is None


def test_sequences_pass_through_a_step():
    body = "n = Neg(x); s = SequenceConstruct(n, x); y = SequenceAt(s, i)"
    graph = program(body, i=np.array(0))
    other = gl.Rule("other", lambda s: op.SequenceAt(s, 0), lambda s: op.SequenceAt(s, np.array(1)))
    assert gl.verify(gl.apply(graph, NEG_AS_MUL))
    assert gl.verify(gl.apply(graph, NEG_AS_MUL, other)).step == 1


def test_partition_and_inline_are_verified():
    parts = gl.passes.partition(supported={"Conv", "Relu", "Add"})
    trace = gl.apply(gl.examples.resnet(), parts, "inline")
    assert len(trace) > 2 and gl.verify(trace)

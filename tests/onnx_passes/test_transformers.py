"""Attention and what goes with it, with the masks and sizes that make a naive fusion wrong."""

import numpy as np
import pytest

import graphlab as gl
from tests.onnx_passes import transformers
from tests.onnx_passes.texts import check, check_declined, ops, parse

HEADS = "input q: {0}[2, 2, 3, 4], k: {0}[2, 2, 3, 4], v: {0}[2, 2, 3, 4]"
PRODUCT = "scores = MatMul(q, Transpose(k, perm=[0, 1, 3, 2]))"
PLAIN = "y = MatMul(Softmax(scores), v)"
ZEROED = "p = Softmax(masked)\ny = MatMul(Where(IsNaN(p), zero, p), v)"
KEEP = np.array([[1, 0, 1], [0, 0, 0], [1, 1, 1]], bool)
FUSING = gl.passes.optimize(opset=23)


def block(*lines, dtype="float32", opset=23):
    return parse(HEADS.format(dtype), *lines, opset=opset)


def test_random_blocks_compute_the_same():
    steps = {name for seed in range(75, 155) for name in transformers.check_seed(seed)}
    rules = "attention grouped_heads attention_cache causal_attention packed_heads rotary_embedding"
    assert steps >= set(rules.split())


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("end", [ZEROED, "y = MatMul(Softmax(masked), v)"])
@pytest.mark.parametrize("fill", ["lowest", -np.inf, -1e4])
def test_a_wholly_masked_row_gives_what_it_gave(dtype, end, fill):
    fill = float(np.finfo(dtype).min) if fill == "lowest" else fill
    numbers = f"zero = const {dtype}[] 0.0\nfill = const {dtype}[] {fill}"
    masked = "masked = Add(scores, Where(keep, zero, fill))"
    g = block("input keep: bool[3, 3]", numbers, PRODUCT, masked, end, dtype=dtype)
    result = gl.apply(g, FUSING).result
    assert ops(result).endswith("Attention")
    small = np.random.default_rng(0).normal(size=(2, 2, 2, 3, 4)).astype(dtype)
    check(g, FUSING, ops(result), keep=KEEP, q=small[0], k=small[1])


def test_keys_and_values_of_one_batch_serve_all_queries():
    inputs = "input q: float32[N, 2, 3, 4], k: float32[N, 2, 3, 4], v: float32[N, 2, 3, 4]"
    g, one = parse(inputs, PRODUCT, PLAIN, opset=23), np.ones((1, 2, 3, 4), "float32")
    fused = ops(gl.apply(g, FUSING).result)
    assert "Attention" in fused
    check(g, FUSING, fused, k=one, v=one)
    check(g, FUSING, fused, q=one)


def test_one_head_of_queries_meets_all_heads_of_keys():
    inputs = "input q: float32[2, N, 3, 4], k: float32[2, 3, 3, 4], v: float32[2, 3, 3, 4]"
    check(parse(inputs, PRODUCT, PLAIN, opset=23), FUSING, "Expand Attention")


@pytest.mark.parametrize(
    "masked", ["Where(keep, scores, fill)", "Add(scores, Where(keep, zero, fill))"]
)
def test_a_causal_mask_of_any_length_becomes_the_attribute(masked):
    text = f"""
        input q: float32[2, 2, N, 4]
        zero = const float32[] 0.0
        fill = const float32[] -inf
        square = const int64[2] [2, 2]
        keep = Trilu(ConstantOfShape(Gather(Shape(q), square), value=bool[1] [True]), upper=0)
        scores = MatMul(q, Transpose(q, perm=[0, 1, 3, 2]))
        y = MatMul(Softmax({masked}), q)
    """
    check(parse(text, opset=23), FUSING, "Attention")


def test_heads_that_share_the_batch_axis():
    g = parse(
        "input q: float32[4, 3, 8], k: float32[4, 5, 8], v: float32[4, 5, 2]",
        "bias = const float32[4, 3, 5] random",
        "y = MatMul(Softmax(Add(MatMul(q, Transpose(k, perm=[0, 2, 1])), bias)), v)",
        opset=23,
    )
    check(g, FUSING, "Attention")


def test_a_softmax_in_float32_keeps_its_precision():
    text = "y = MatMul(Cast(Softmax(Cast(scores, to=1)), to=10), v)"
    trace = check(block(PRODUCT, text, dtype="float16"), FUSING, "Attention")
    assert "softmax_precision=1" in gl.to_text(trace.result)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("y = MatMul(Softmax(scores, axis=2), v)", "not over the keys"),
        ("p = Softmax(scores)\ny = MatMul(p, v)\noutput y, p", "is an output"),
        (f"{PLAIN}\noutput y, scores", "other ops read them"),
        ("c = const float32[] -2.0\ny = MatMul(Softmax(Mul(scores, c)), v)", "no positive"),
        (
            "c = const float32[] -5.0\ny = MatMul(Softmax(Where(IsNaN(scores), c, scores)), v)",
            "other ops read them",
        ),
        (
            "input keep: bool[3, 3]\nc = const float32[] -10000.0\n"
            "y = MatMul(Softmax(Where(keep, scores, c)), v)",
            "would still show",
        ),
    ],
)
def test_attention_declines(text, reason):
    check_declined(block(PRODUCT, text), "attention", reason)


def test_attention_needs_a_kernel():
    check_declined(block(PRODUCT, PLAIN, dtype="float64"), "attention", "float64")


def test_the_default_says_what_a_newer_opset_would_gain():
    trace = gl.apply(block(PRODUCT, PLAIN, opset=17), "optimize")
    assert "optimize: --opset 23 would fuse attention × 1" in trace.notes
    assert ops(gl.apply(trace.result, gl.passes.optimize(opset=23)).result) == "Attention"


def test_the_mask_by_which_onnxruntime_finds_attention_stays():
    text = """
        input mask: int64[N, M]
        one = const float32[] 1.0
        y = {}(one, Cast(Unsqueeze(Unsqueeze(mask, axes=[1]), axes=[2]), to=1))
    """
    check(parse(text.format("Sub"), opset=11), "optimize", None)
    check(parse(text.format("Add"), opset=11), "optimize", "Unsqueeze Cast Add")


def test_a_layer_scale_moves_into_the_weights():
    text = """
        input x: float32[N, 5, 4]
        w = const float32[4, 3] random
        b = const float32[3] random
        c = const float32{} random
        y = Mul(c, Add(MatMul(x, w), b))
    """
    check(parse(text.format([1, 1, 3])), "fuse", "MatMul Add")
    check(parse(text.format([5, 1])), "fuse", None)
    check(parse(text.format([1, 1, 1, 3])), "fuse", None)


LOSSES = {
    "an empty batch": [HEADS.replace("[2,", "[N,").format("float32"), PRODUCT, PLAIN],
    "caches of different lengths": [
        "input q: float32[1, 2, 1, 4], past_k: float32[1, 2, P, 4], past_v: float32[1, 2, P, 4]",
        "k = Concat(past_k, q, axis=2)\nv = Concat(past_v, q, axis=2)",
        PRODUCT,
        PLAIN,
    ],
    "a NaN or an infinity": [
        HEADS.format("float32"),
        "zero = const float32[] 0.0",
        PRODUCT.replace("scores", "masked"),
        ZEROED,
    ],
    "a NaN": [
        HEADS.format("float32"),
        "input keep: bool[3, 3]\nfill = const float32[] -inf",
        PRODUCT,
        "y = MatMul(Softmax(Where(keep, scores, fill)), v)",
    ],
}


@pytest.mark.parametrize("name", ["optimize", "fuse", "attention"])
@pytest.mark.parametrize("loss", LOSSES)
def test_attention_that_would_lose_an_input_waits_for_a_request(loss, name):
    g = parse(*LOSSES[loss], opset=24)
    trace = gl.apply(g, name)
    assert "Attention" not in ops(trace.result)
    assert any(loss in note and "ask with --opset 24" in note for note in trace.notes)
    assert "Attention" in ops(gl.apply(g, gl.passes.opset(24), name).result)


@pytest.mark.parametrize("name", ["optimize", "fuse"])
def test_attention_that_takes_every_input_needs_no_request(name):
    check(block(PRODUCT, PLAIN), name, "Attention")


def test_heads_whose_number_follows_another_input():
    text = """
        input x: float32[2, N, 16], mask: float32[M]
        bias = const float32[1, 4, 1, 1] random
        two = const int64[1] [2]
        rest = const int64[2] [-1, 4]
        heads = Reshape(x, Concat(two, Shape(mask), rest, axis=0), allowzero=1)
        q = Transpose(heads, perm=[0, 2, 1, 3])
        y = MatMul(Softmax(Add(MatMul(q, Transpose(heads, perm=[0, 2, 3, 1])), bias)), q)
    """
    g, x = parse(text, opset=23), np.random.default_rng(0).normal(size=(2, 3, 16)).astype("f")
    fused = ops(gl.apply(g, FUSING).result)
    assert "Softmax" not in fused
    for length in (3, 12):  # four heads, and one
        check(g, FUSING, fused, x=x, mask=np.zeros(length, "f"))


@pytest.mark.parametrize(("new", "cached"), [(1, 5), (3, 0), (2, 4)])
def test_stacked_queries(new, cached):
    text = """
        input q: float32[2, S, 24], k: float32[2, S, 8], v: float32[2, S, 6]
        input mask: float32[2, {}, S, L], past_k: float32[2, 2, P, 4], past_v: float32[2, 2, P, 3]
        y, keys, values = Attention(q, k, v, mask, past_k, past_v, q_num_heads=6, kv_num_heads=2)
        output y, keys, values
    """
    shapes = {"q": (2, new, 24), "k": (2, new, 8), "v": (2, new, 6)}
    shapes |= {"past_k": (2, 2, cached, 4), "past_v": (2, 2, cached, 3)}
    shapes["mask"] = 2, 1, new, new + cached
    random = np.random.default_rng(0)
    feeds = {name: random.normal(size=shape).astype("f") for name, shape in shapes.items()}
    g = parse(text.format(1), opset=23)
    result = gl.apply(g, "stacked_queries").result
    assert "q_num_heads=2" in gl.to_text(result)
    check(g, "stacked_queries", ops(result), **feeds)
    check_declined(parse(text.format(6), opset=23), "stacked_queries", "from head to head")


@pytest.mark.parametrize(
    ("dtype", "skip", "gains"),
    [
        ("float32", [], ["layer_norm × 1"]),
        ("float32", ["layer_norm"], ["bare_layer_norm × 1"]),
        ("float64", [], []),
    ],
)
def test_the_advice_counts_only_what_would_be_fused(dtype, skip, gains):
    text = f"""
        input x: {dtype}[2, 4], scale: {dtype}[4], bias: {dtype}[4]
        epsilon = const {dtype}[] 0.001
        centred = Sub(x, ReduceMean(x, axes=[-1]))
        spread = Sqrt(Add(ReduceMean(Mul(centred, centred), axes=[-1]), epsilon))
        y = Add(Mul(Div(centred, spread), scale), bias)
    """
    notes = gl.apply(parse(text, opset=13), gl.passes.optimize(skip=skip)).notes
    assert [note.partition("would fuse ")[2] for note in notes if "would fuse" in note] == gains


def test_a_float16_norm_that_computes_in_float32():
    text = """
        input x: float16[N, 4], scale: float16[4]
        epsilon = const float32[] 0.001
        wide = Cast(x, to=1)
        spread = Sqrt(Add(ReduceMean(Mul(wide, wide), [-1]), epsilon))
        y = Mul(scale, Cast(Div(wide, spread), to=10))
    """
    check(parse(text), FUSING, "Cast RMSNormalization Cast Mul")
    assert gl.apply(parse(text), "optimize").notes == [
        "optimize: --opset 23 would fuse bare_rms_norm × 1"
    ]


def test_a_mask_that_does_not_fit_is_declined():
    text = "input mask: float32[5, 3, 3]\ny = MatMul(Softmax(Add(scores, mask)), v)"
    check_declined(block(PRODUCT, text), "attention", "do not broadcast")

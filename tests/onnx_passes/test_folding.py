"""What folding may store: its budget, shared weights, float16 and outputs."""

import numpy as np
import pytest

import graphlab as gl
from graphlab.dialects.onnx.dialect import to_proto
from tests.onnx_passes.texts import check, check_declined, ops, parse

ROWS = "input x0: float32[32, 64]\nreps = const int64[2] [32, 1]"


def growth(graph, *passes):
    return to_proto(gl.apply(graph, *passes).result).ByteSize() - to_proto(graph).ByteSize()


def tiles(count, template):
    rows = (f"row{n} = const float32[1, 64] random" for n in range(count))
    uses = (template.format(n=n, next=n + 1) for n in range(count))
    return parse(ROWS, "input flag: bool[]", *rows, *uses, f"output x{count}")


IN_A_ROW = "x{next} = Max(x{n}, Tile(row{n}, reps))"
IN_BRANCHES = """
x{next} = If(flag)
  then_branch:
    own{n} = const float32[1, 64] random
    a{n} = Max(x{n}, Tile(own{n}, [32, 1]))
    output a{n}
  else_branch:
    b{n} = Min(x{n}, row{n})
    output b{n}"""


@pytest.mark.parametrize("template", [IN_A_ROW, IN_BRANCHES], ids=["row", "branches"])
@pytest.mark.parametrize("passes", [["optimize"], ["fold"] * 5], ids=["optimize", "folds"])
def test_the_budget_is_for_the_whole_model(template, passes):
    assert growth(tiles(1, template), *passes) > 7000
    assert growth(tiles(12, template), *passes) <= 16384


def test_a_second_run_adds_nothing():
    once = gl.apply(tiles(12, IN_A_ROW), "optimize").result
    assert len(gl.apply(once, "optimize")) == 0


def test_small_results_fold_beside_large_ones_that_do_not_fit():
    large = (f"t{n} = Tile(float32[1, 64] random, reps)" for n in range(3))
    text = "y = Sum(x0, t0, t1, t2, Tile(float32[1] [2.0], [64]))"
    check(parse(ROWS, *large, text), "fold", "Tile Tile Tile Sum")


def test_the_text_of_strings_counts():
    g = parse(f'word = const string[1] ["{"a" * 1000}"]', "y = Tile(word, [100])")
    check(g, "fold", None)


@pytest.mark.parametrize(
    "copy",
    ["Transpose(tied)", 'Cast(tied, to="float64")', "Reshape(tied, [8, 16])", "Neg(Neg(tied))"],
)
@pytest.mark.parametrize("other", ["Gather(tied, ids)", "Tile(tied, [100, 100])"])
def test_a_weight_that_others_read_is_not_copied(copy, other):
    start = "input ids: int64[0]\ntied = const float32[16, 8] random"
    check(parse(start, f"a = {copy}\nb = {other}\noutput a, b"), "fold", None)


@pytest.mark.parametrize(("other", "folds"), [("tied", False), ("x", True)])
def test_a_weight_moves_into_a_branch_only_if_no_other_reads_it(other, folds):
    g = parse(
        f"""
        input x: float32[16, 16]
        input flag: bool[]
        tied = const float32[16, 16] random
        y = If(flag)
          then_branch:
            a = MatMul(x, Transpose(tied))
            output a
          else_branch:
            b = MatMul(x, {other})
            output b
        output y
        """
    )
    assert bool(len(check(g, "fold", "If"))) == folds
    assert growth(g, "fold") <= 0


def test_a_weight_whose_readers_all_fold_is_freed():
    halves = "Slice(w, [0], [9000], [0]), Slice(w, [9000], [18000], [0])"
    g = parse("input x: float32[1]\nw = const float32[18000] random", f"y = Sum(x, {halves})")
    check(g, "fold", "Sum")


def test_folding_adds_no_ops():
    g = parse("k = const float32[4] random", "a, b = Split(Neg(k), num_outputs=2)\noutput a, b")
    check(g, "optimize", "Split")


@pytest.mark.parametrize(
    ("constant", "expected"),
    [
        ("Add(float16[1] [60000.0], float16[1] [60000.0])", None),
        ("Mul(float16[1] [0.0001], float16[1] [0.0001])", None),
        ("Add(float16[1] [2048.0], float16[1] [1.0])", None),
        ('Cast(float32[1] [-1e9], to="float16")', None),
        ('Cast(int64[1] [2049], to="float16")', None),
        ("Neg(Add(float16[1] [2048.0], float16[1] [1.0]))", None),
        ("Neg(Add(float16[1] [2048.0], float16[1] [2.0]))", "Sub"),
        ('Cast(float32[1] [0.5], to="float16")', "Sub"),
        ("Transpose(float16[1, 1] [[0.1]])", "Sub"),
    ],
)
def test_float16_folds_only_if_nothing_is_rounded(constant, expected):
    g = parse("input x: float16[1]", f"y = Sub({constant}, x)")
    check(g, "fold", expected, x=np.float16([2048]))


@pytest.mark.parametrize(
    ("rule", "text"),
    [
        ("fold_bias", "y = Add(Gemm(x, w, float16[1] [2048.0]), float16[] 1.0)"),
        ("fold_scale", "y = Div(Gemm(x, w), float16[] 3.0)"),
        ("batch_norm_scale", "y = Add(BatchNormalization(x, one, far, one, one), one)"),
        ("fold_batch_norm", "y = BatchNormalization(Gemm(x, w), one, one, far, one)"),
    ],
)
def test_rules_keep_the_digits_that_float16_would_lose(rule, text):
    start = """
        input x: float16[N, 1]
        w = const float16[1, 1] [[1.0]]
        one = const float16[1] [1.0]
        far = const float16[1] [2048.0]
    """
    check_declined(parse(start, text), rule, "float16")


def test_an_exact_float16_factor_is_fused():
    g = parse("input x: float16[N, 1]", "y = Mul(Gemm(x, float16[1, 1] [[3.0]]), float16[] 0.5)")
    assert ops(gl.apply(g, "fold_scale").result) == "Gemm"

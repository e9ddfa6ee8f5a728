"""Quick slices of scripts/fuzz_onnx.py and scripts/sweep_onnx_cases.py."""

from importlib import import_module

import numpy as np
import pytest
from onnx import numpy_helper, parser
from onnx.backend.test.case import node

from tests.onnx_passes.harm import assert_no_harm
from tests.onnx_passes.operator_cases import check, variants
from tests.onnx_passes.random_models import check_seed

# Importing one of these modules registers its cases; collecting all of them takes long.
OPERATORS = """clip concat conv dropout expand flatten gemm loop pad reshape shape slice split
squeeze unsqueeze where"""


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_random_models_compute_the_same_after_random_passes(first):
    steps = {name for seed in range(first, first + 50) for name in check_seed(seed)}
    assert len(steps) > 15


@pytest.mark.filterwarnings("ignore")
def test_onnx_operator_cases_compute_the_same_after_optimize():
    for name in OPERATORS.split():
        import_module(f"{node.__name__}.{name}")
    results = [
        check(case.name, model, feeds)
        for case in node._NodeTestCases[::2]
        for _, model, feeds in variants(case.model, case.data_sets[0][0])
    ]
    assert sum(ran and steps > 0 for ran, steps in results) > 50


def small(body, inner=""):
    return parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        g (float[N, 2] x) => (float[?, ?] y)
        <float s = {{0.05}}, uint8 z = {{128}}, uint8[2] c = {{120, 130}}, int64[1] first = {{0}}
         {inner}> {{ {body} }}""")


MEASURED = "a = Relu(x) n = Shape(a) y = ConstantOfShape(n)"
QUANTISED = """q = QuantizeLinear(x, s, z) a = DequantizeLinear(q, s, z)
b = DequantizeLinear(c, s, z) {} r = QuantizeLinear(t, s, z) y = DequantizeLinear(r, s, z)"""
PADDED = small("y = Relu(x)")
PADDED.graph.initializer.append(numpy_helper.from_array(np.zeros(9000, "f"), "unread"))
HARMS = {
    "Not equal": (small("y = Relu(x)"), small("y = Abs(x)")),
    # Only the runtime's own folding believes this declaration.
    r"\(1, 2\)": (small(MEASURED), small(MEASURED, ", float[1, 2] a")),
    "differ in dimension": (small(MEASURED), small(MEASURED, ", float[N, 3] a")),
    "the file grew": (small("y = Relu(x)"), PADDED),
    "kernels": (
        small(QUANTISED.format("t = Add(a, b)")),
        small(QUANTISED.format("u = Unsqueeze(b, first) t = Add(a, u)")),
    ),
}


@pytest.mark.parametrize("message", HARMS)
def test_the_judge_sees_each_kind_of_harm(message):
    model, harmed = HARMS[message]
    trials = [{"x": np.float32([[1, -1], [2, -2], [3, -3]])}]
    assert assert_no_harm(model, model, trials) == 2
    with pytest.raises(Exception, match=message):
        assert_no_harm(model, harmed, trials)

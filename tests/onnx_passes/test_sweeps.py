"""Quick slices of scripts/fuzz_onnx.py and scripts/sweep_onnx_cases.py."""

from importlib import import_module

import pytest
from onnx.backend.test.case import node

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

"""Programs and a comparison for the mutation run, which owe nothing to `verify`'s own.

The programs are the gallery's examples, those of the rules' tests, and the fuzzers'.
"""

import random
from contextlib import suppress
from math import prod
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import graphlab as gl
from graphlab.analysis.verify.differential import Version  # only to run a program
from graphlab.ir.block import Block

ROOT = Path(__file__).parents[1]
_PADDLE_TESTS = ["paddle_passes/test_rules.py", "paddle_passes/test_resnet_unit.py"]
TESTS = {
    "onnx": [f"onnx_passes/test_{name}.py" for name in ("simplify", "fuse", "transformers")],
    "paddle": _PADDLE_TESTS,
    "pir": _PADDLE_TESTS,
    "torch": ["torch"],
}
MAX_ELEMENTS = 1e6
FUZZED = {"onnx": 300, "paddle": 80, "pir": 80, "torch": 60}


def _tested(dialect):
    """The first program that each test rewrites. The test ends there."""
    found = []

    def record(graph, *_, **__):
        found.append(graph)
        pytest.skip()

    files = [str(ROOT / "tests" / name) for name in TESTS[dialect]]
    with patch.object(gl, "apply", record):
        pytest.main(["-qq", "--no-summary", "-k", "not random and not compile", *files])
    return [graph for graph in found if graph.graph["dialect"] == dialect]


def _fuzzed(dialect, seed):
    if dialect == "onnx":
        from tests.onnx_passes import random_models, texts, transformers

        if seed % 3:
            return gl.load(random_models.random_case(seed)[1])
        block = texts.parse(*transformers.Block(seed).lines, opset=23)
        return gl.apply(block, "simplify", "fold", *["attention"] * (seed % 2)).result
    if dialect == "torch":
        from scripts import torch_fuzz

        function = torch_fuzz.program(random.Random(seed))
        trace = torch_fuzz.make_fx(function, tracing_mode="fake", pre_dispatch=True)
        return gl.load(trace(*torch_fuzz.arguments()))
    from tests.paddle_passes import random_programs, texts

    return texts.program(dialect, random_programs.Writer(dialect, seed).text())


def programs(dialect):
    """All of a dialect's programs, as text, the smallest first."""
    found = [*map(gl.load, sorted(ROOT.glob(f"gallery/examples/{dialect}/*.gl")))]
    found += [*_tested(dialect), *(_fuzzed(dialect, seed) for seed in range(FUZZED[dialect]))]
    texts = {}
    for graph in sorted(found, key=len):
        with suppress(gl.GraphlabError, OSError):  # a test may have damaged it, or its files
            shapes = (Block(graph).declared_type(var).shape for var in graph.graph["outputs"])
            if all(prod(n for n in s or () if isinstance(n, int)) < MAX_ELEMENTS for s in shapes):
                texts[gl.to_text(graph)] = None
    return [text for text in texts if len(text) < 200_000]


def _feeds(graph, size):
    numbers, feeds = np.random.default_rng(size), {}
    for data in (graph.nodes[var] for var in graph.graph["inputs"]):
        shape = [n if isinstance(n, int) else size for n in data["shape"] or ()]
        values = numbers.normal(size=shape) * 2
        values = values > 0 if data["dtype"] == "bool" else values
        feeds[data["name"]] = np.asarray(values).astype(data["dtype"])
    return feeds


def _agree(old, new):
    if not isinstance(old, np.ndarray) or not isinstance(new, np.ndarray):
        return True
    if (old.shape, old.dtype) != (new.shape, new.dtype):
        return False
    if old.dtype.kind != "f":
        return np.array_equal(old, new)
    tolerance, is_number = 5e-2 if old.dtype == np.float16 else 1e-3, np.isfinite(old)
    return np.allclose(old[is_number], new[is_number], rtol=tolerance, atol=tolerance)


def is_harmed(original, right, spoilt):
    """Whether the right rewrite keeps the results on random inputs, and the spoilt one not."""
    versions = [*map(Version, (original, right, spoilt))]
    for size in (3, 1):
        try:
            feeds = _feeds(original, size)
            expected, control = (version.run(feeds) for version in versions[:2])
        except (gl.GraphlabError, TypeError):  # such inputs do not suit it
            continue
        if all(map(_agree, expected, control)):
            try:
                if not all(map(_agree, expected, versions[2].run(feeds))):
                    return True
            except gl.GraphlabError:
                return True
    return False

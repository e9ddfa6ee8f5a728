"""`verify` and `diff` for a dialect that has nothing but `Runtime.run`, or not even that."""

import numpy as np
import pytest

import graphlab as gl
from graphlab import op
from graphlab.ir import dialect as dialects
from graphlab.ir.block import Block
from graphlab.ir.builder import Builder
from graphlab.ir.hooks.runtime import MissingKernel, Runtime, RuntimeUnavailable
from graphlab.ir.schema import Signature, Slot
from tests.analysis.programs import program

KERNELS = {"neg": np.negative, "abs": np.abs, "exp": np.exp, "sum": np.sum}
KERNELS["sum_backwards"] = lambda x: np.nextafter(np.sum(x), np.float32(np.inf))


class NumPyRuntime(Runtime):
    def run(self, graph, inputs):
        block = Block(graph)
        values = {var: inputs[block.nodes[var]["name"]] for var in block.info["inputs"]}
        for node in block.ops():
            if (op_type := block.nodes[node]["op"]) not in KERNELS:
                raise MissingKernel(f"no {op_type} here")
            values[block.results(node)[0]] = KERNELS[op_type](values[block.operands(node)[0]])
        return [values[var] for var in block.info["outputs"]]


class Unary(gl.Dialect):
    name, suffix = "unary", ".unary"
    runtime = NumPyRuntime()
    load = save = None

    def signature(self, block, op_type):
        return Signature(op_type, (Slot("x"),), (Slot("y"),))

    def is_pure(self, block, node):
        return True

    is_deterministic = is_pure


@pytest.fixture(autouse=True)
def unary(monkeypatch):
    dialect, load = Unary(), dialects.load_plugin
    monkeypatch.setattr(
        dialects, "load_plugin", lambda *key: dialect if key[1] == "unary" else load(*key)
    )
    yield dialect
    dialects.dialect_named.cache_clear()


def chain(*op_types):
    build = Builder("unary")
    first = var = build.var("x", "float32", (4,))
    for number, op_type in enumerate(op_types, 1):
        operand, var = var, build.var("y" if number == len(op_types) else f"t{number}")
        build.op(op_type, {}, [(0, operand)], [(0, var)])
    return build.finish([first], [var])


def test_a_trace_is_verified_step_by_step():
    right = gl.Rule("right", lambda x: op.neg(op.neg(x)), lambda x: x)
    wrong = gl.Rule("wrong", lambda x: op.abs(x), lambda x: x)
    source = chain("neg", "neg", "abs", "exp")
    assert gl.verify(gl.apply(source, right)).ok is True
    verdict = gl.verify(gl.apply(source, right, wrong))
    assert (verdict.ok, verdict.rule) == (False, "wrong")


def test_pairs_are_verified_and_compared():
    assert gl.verify(chain("neg", "abs"), chain("abs")).ok is True
    assert gl.verify(chain("abs", "neg"), chain("abs")).ok is False
    assert gl.diff(chain("neg", "abs"), chain("abs")).summary().startswith("ops: 1 removed")


def test_numpy_scalars_are_compared_within_the_tolerance():
    assert gl.verify(chain("sum"), chain("sum_backwards")).ok is True


def test_a_missing_kernel_is_no_fault_of_the_rewrite():
    rule = gl.Rule("new", lambda x: op.abs(x), lambda x: op.modulus(x))
    verdict = gl.verify(gl.apply(chain("abs"), rule))
    assert verdict.ok is None and "no modulus here" in verdict.reason


@pytest.mark.parametrize("broken", ["abs", "exp"], ids=["original", "result"])
@pytest.mark.parametrize("as_trace", [True, False])
def test_a_runtime_that_crashes_verifies_nothing(monkeypatch, broken, as_trace):
    monkeypatch.setitem(KERNELS, broken, lambda x: 1 / 0)
    trace = gl.apply(chain("abs"), gl.Rule("new", lambda x: op.abs(x), lambda x: op.exp(x)))
    verdict = gl.verify(trace) if as_trace else gl.verify(trace.source, trace.result)
    assert str(verdict).startswith("not verified") and "ZeroDivisionError" in verdict.reason


def test_a_crash_on_one_sample_is_not_outvoted(monkeypatch):
    runs = iter([np.abs, None, np.abs])
    monkeypatch.setitem(KERNELS, "exp", lambda x: next(runs)(x))
    verdict = gl.verify(chain("abs"), chain("exp"))
    assert verdict.ok is None and "TypeError" in verdict.reason


def test_onnxruntime_names_a_missing_kernel_by_its_class():
    graph = program("y = my.Unknown(x)")
    with pytest.raises(MissingKernel):
        Block(graph).dialect.run(graph, {"x": np.ones((1, 4), "float32")})


def test_without_a_runtime_nothing_is_verified(unary):
    unary.runtime = None
    with pytest.raises(RuntimeUnavailable, match="no runtime for unary"):
        unary.run(chain("abs"), {})
    verdict = gl.verify(chain("abs"), chain("neg"))
    assert verdict.ok is None and "no runtime for unary" in verdict.reason

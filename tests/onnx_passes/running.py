"""Runs ONNX models in onnxruntime, without graphlab, and compares what they give."""

import numpy as np
import onnxruntime as ort

import graphlab as gl
from graphlab.dialects.onnx.dialect import from_proto, to_proto
from graphlab.ir.block import Block


def session(model, optimised=False, save_to=""):
    options = ort.SessionOptions()
    if not optimised:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.optimized_model_filepath = str(save_to)
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    return ort.InferenceSession(model.SerializeToString(), options, enable_fallback=False)


def try_run(model, feeds):
    """The outputs, or None if onnxruntime cannot run the model on these inputs."""
    try:
        return session(model).run(None, feeds)
    except Exception:
        return None


def rewritten(model, *passes):
    """The model after these passes, and the trace."""
    trace = gl.apply(from_proto(model), *passes)
    gl.check(trace.result)
    assert trace.converged
    return to_proto(trace.result), trace


def assert_same(found, expected, tolerance=1e-4):
    """Equal types and shapes; floats may differ by `tolerance` of the largest one."""
    assert type(found) is type(expected)
    if isinstance(expected, list):
        assert len(found) == len(expected)
        for ours, theirs in zip(found, expected):
            assert_same(ours, theirs, tolerance)
    elif not isinstance(expected, np.ndarray):
        assert found == expected
    else:
        types = [(array.dtype, array.shape) for array in (found, expected)]
        assert types[0] == types[1], types
        if expected.dtype.kind != "f":
            np.testing.assert_array_equal(found, expected)
            return
        tolerance = max(tolerance, 1e-2) if expected.dtype == np.float16 else tolerance
        largest = float(np.abs(expected[np.isfinite(expected)]).max(initial=1))
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * largest)


def assert_inferred(model, values):
    """No inferred element type, rank or fixed size contradicts these real values, by name."""
    block = Block(from_proto(model))
    for var, data in block.nodes.items():
        real = values.get(data["name"]) if data["kind"] == "var" else None
        if isinstance(real, np.ndarray):
            dtype, shape = block.type(var)
            is_native = dtype in ("bool", "float16", "float32", "float64", "int32", "int64")
            assert not is_native or dtype == real.dtype.name, data["name"]
            if shape is not None:
                assert len(shape) == real.ndim, (data["name"], shape, real.shape)
                fixed = [(a, b) for a, b in zip(shape, real.shape) if type(a) is int]
                assert all(a == b for a, b in fixed), (data["name"], shape, real.shape)

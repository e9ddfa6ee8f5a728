"""Checks `optimize` on the onnx package's own cases for its operators."""

import warnings

import numpy as np
import onnx
from onnx import numpy_helper

from tests.onnx_passes.harm import assert_no_harm
from tests.onnx_passes.running import assert_inferred, rewritten, session, try_run

RANDOM = ("bernoulli", "training_dropout", "random", "multinomial")


def collect():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return collect_testcases()


def variants(model, values):
    """The model as it is, with all inputs but the first constant, and with all constant."""
    for label, first in (("fed", len(values)), ("partly constant", 1), ("constant", 0)):
        if label == "partly constant" and len(values) < 2:
            continue
        variant, feeds = onnx.ModelProto(), {}
        variant.CopyFrom(model)
        del variant.graph.input[:]
        variant.ir_version = max(4, model.ir_version) if label != "fed" else model.ir_version
        for index, (info, value) in enumerate(zip(model.graph.input, values)):
            is_proto = isinstance(value, onnx.TensorProto)
            value = numpy_helper.to_array(value) if is_proto else value
            value = np.asarray(value) if isinstance(value, np.generic) else value
            if index >= first and info.type.HasField("tensor_type"):
                variant.graph.initializer.append(numpy_helper.from_array(value, info.name))
            else:
                variant.graph.input.append(info)
                feeds[info.name] = value
        yield label, variant, feeds


def check(name, model, feeds):
    """Optimise one model. Returns whether onnxruntime ran it, and the number of rewrites."""
    expected = try_run(model, feeds)
    optimized, trace = rewritten(model, "optimize")
    trials = [] if any(word in name for word in RANDOM) else [feeds]
    assert_no_harm(model, optimized, trials)
    if expected is not None:
        session(optimized).run(None, feeds)
        assert_inferred(model, {i.name: value for i, value in zip(model.graph.output, expected)})
    return expected is not None, len(trace)

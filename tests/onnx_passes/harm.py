"""Judges a rewritten ONNX model against its original, by onnx and onnxruntime alone."""

import tempfile
from pathlib import Path

import onnx

from tests.onnx_passes.running import assert_same, session

SPARE_BYTES = 20_000  # folding may store a few small results
INTEGER_KERNELS = ("QLinear", "QGemm", "MatMulInteger", "DynamicQuantizeMatMul", "MatMulNBits")
FLOAT_KERNELS = {"Conv", "FusedConv", "MatMul", "FusedMatMul", "Gemm", "FusedGemm", "Add", "Mul"}
FLOAT_KERNELS |= {"AveragePool", "GlobalAveragePool", "Sigmoid", "LeakyRelu", "Softmax", "Concat"}


def attempt(call, *arguments):
    """What the call gives, or None if it fails."""
    try:
        return call(*arguments)
    except Exception:
        return None


def is_valid(model):
    onnx.checker.check_model(model, full_check=True)
    return True


def agree(found, expected, tolerance):
    return attempt(lambda: assert_same(found, expected, tolerance) or True)


def is_quantised(model):
    return any(node.op_type == "DequantizeLinear" for node in model.graph.node)


def undeclared(model):
    """The model with shapes on its inputs only."""
    bare = onnx.ModelProto()
    bare.CopyFrom(model)
    del bare.graph.value_info[:]
    for info in bare.graph.output:
        if info.type.HasField("tensor_type"):
            info.type.tensor_type.ClearField("shape")
    return bare


def kernels(model):
    """How many integer kernels and how many float ones onnxruntime runs once it has fused ops."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "fused.onnx")
        session(model, optimised=True, save_to=path)
        ops = [node.op_type for node in onnx.load(path).graph.node]
    return sum(op.startswith(INTEGER_KERNELS) for op in ops), sum(op in FLOAT_KERNELS for op in ops)


def loses_kernels(model, result):
    """An integer kernel may go as dead or repeated, but not turn into a float one."""
    if not (before := attempt(kernels, model)):
        return False
    after = kernels(result)
    return after[0] < before[0] and after[1] > before[1]


def assert_same_interface(model, result):
    def required(m):
        # Before IR version 4, every weight is listed as an input too.
        weights = {weight.name for weight in m.graph.initializer if model.ir_version < 4}
        return [info for info in m.graph.input if info.name not in weights]

    assert required(result) == required(model), "the inputs changed"
    assert [o.name for o in result.graph.output] == [o.name for o in model.graph.output]


def assert_same_outputs(model, result, trials, tolerance):
    """Whatever ran still runs and gives the same, with the runtime's optimisations off and on.

    Returns the number of runs that were compared.
    """
    plain, fused = (attempt(session, model, optimised) for optimised in (False, True))
    if not plain:
        return 0
    new_plain, new_fused = session(result), fused and session(result, optimised=True)
    # An integer kernel rounds otherwise than the float ops that it stands for.
    loose = max(tolerance, 0.25) if is_quantised(model) else tolerance
    compared = 0
    for feeds in trials:
        expected = attempt(plain.run, None, feeds)
        if expected is None:
            continue
        assert_same(new_plain.run(None, feeds), expected, tolerance)
        compared += 1
        before = fused and attempt(fused.run, None, feeds)
        # A stale declaration or a fault of its own can mislead the runtime on the original too.
        if before and agree(before, expected, loose):
            found = new_fused.run(None, feeds)
            if not agree(found, before, tolerance):
                assert_same(found, expected, loose)
            compared += 1
    return compared


def assert_no_harm(model, result, trials, tolerance=1e-4):
    """Check all that a pass must keep. Returns the number of runs that were compared."""
    assert_same_interface(model, result)
    if attempt(is_valid, model):
        is_valid(result)
    sizes = model.ByteSize(), result.ByteSize()
    assert sizes[1] <= 1.1 * sizes[0] + SPARE_BYTES, f"the file grew: {sizes}"
    if is_quantised(model) and loses_kernels(model, result):
        # A false declaration can steer the runtime's fusions, and no pass has to keep one.
        assert not loses_kernels(undeclared(model), undeclared(result)), "fewer integer kernels"
    return assert_same_outputs(model, result, trials, tolerance)

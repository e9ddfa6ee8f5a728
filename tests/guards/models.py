"""Small ONNX models, written in ONNX's own text form."""

import numpy as np
import onnx


def model(text, opset=21, functions="", **weights):
    imports = f'["" : {opset}, "com.microsoft" : 1, "local" : 1]'
    found = onnx.parser.parse_model(
        f"<ir_version: 10, opset_import: {imports}> g {text} {functions}"
    )
    for name, value in weights.items():
        found.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return found


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def op_types(found):
    return [node.op_type for node in found.graph.node]

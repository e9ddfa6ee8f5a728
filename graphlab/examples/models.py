"""The built-in models, spelled out as an exporter would leave them."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

from graphlab.io import load
from graphlab.ir.graph import Program

OPSET = 20


class _Net:
    """Collects ONNX nodes. Each op is named after the value that it makes."""

    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.nodes: list[NodeProto] = []
        self.weights: list[TensorProto] = []

    def constant(self, name: str, value: ArrayLike, dtype: DTypeLike = np.float32) -> str:
        self.weights.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def normal(self, name: str, *shape: int, spread: float = 0.1, mean: float = 0.0) -> str:
        return self.constant(name, self.random.normal(mean, spread, shape))

    def op(self, name: str, op_type: str, *inputs: str, **attrs: Any) -> str:
        self.nodes.append(helper.make_node(op_type, inputs, [name], name, **attrs))
        return name

    def linear(self, name: str, x: str, width: int, out: int, result: str = "") -> str:
        weight = self.normal(f"{name}.weight", width, out, spread=width**-0.5)
        product = self.op(f"{name}.product", "MatMul", x, weight)
        return self.op(result or name, "Add", product, self.normal(f"{name}.bias", out))

    def program(
        self, name: str, x: tuple[str, list[int | str]], y: tuple[str, list[int | str]]
    ) -> Program:
        ends = ([helper.make_tensor_value_info(n, TensorProto.FLOAT, shape)] for n, shape in (x, y))
        inputs, outputs = ends
        graph = helper.make_graph(self.nodes, name, inputs, outputs, self.weights)
        opsets = [helper.make_opsetid("", OPSET)]
        return load(helper.make_model(graph, opset_imports=opsets, ir_version=10))


def mlp(widths: tuple[int, ...] = (8, 16, 16, 4), *, seed: int = 0) -> Program:
    """A perceptron on 2-D input: MatMul, Add and Relu for each layer."""
    net, x = _Net(seed), "x"
    for layer, (width, out) in enumerate(pairwise(widths), 1):
        is_last = layer == len(widths) - 1
        x = net.linear(f"fc{layer}", x, width, out, "y" if is_last else "")
        x = x if is_last else net.op(f"relu{layer}", "Relu", x)
    return net.program("mlp", ("x", ["N", widths[0]]), ("y", ["N", widths[-1]]))


def resnet(*, seed: int = 0) -> Program:
    """A three-stage ResNet for 32×32 images, with unfused batch norms and some leftovers."""
    net = _Net(seed)

    def conv_norm(name: str, x: str, width: int, out: int, size: int, stride: int = 1) -> str:
        spread = (2 / (width * size * size)) ** 0.5
        weight = net.normal(f"{name}.weight", out, width, size, size, spread=spread)
        shape = {"kernel_shape": [size] * 2, "pads": [size // 2] * 4, "strides": [stride] * 2}
        statistics = [
            net.normal(f"{name}.{role}", out, mean=mean)
            for role, mean in (("scale", 1), ("shift", 0), ("mean", 0), ("var", 1))
        ]
        x = net.op(name, "Conv", x, weight, **shape)
        return net.op(f"{name}.norm", "BatchNormalization", x, *statistics, epsilon=1e-5)

    x, width = net.op("stem.relu", "Relu", conv_norm("stem", "image", 3, 16, 3)), 16
    for stage, out in enumerate((16, 32, 64), 1):
        name, stride = f"block{stage}", out // width
        y = net.op(f"{name}.relu1", "Relu", conv_norm(f"{name}.conv1", x, width, out, 3, stride))
        y = conv_norm(f"{name}.conv2", y, out, out, 3)
        if stride == 1:
            shortcut = net.op(f"{name}.shortcut", "Identity", x)
        else:
            shortcut = conv_norm(f"{name}.shortcut", x, width, out, 1, stride)
        x, width = net.op(f"{name}.relu2", "Relu", net.op(f"{name}.sum", "Add", y, shortcut)), out
    net.op("probe", "Sigmoid", net.op("probe.pool", "GlobalMaxPool", x))  # nothing reads it
    x = net.op("features", "Flatten", net.op("pool", "GlobalAveragePool", x))
    stored = net.normal("head.weight", 10, width, spread=width**-0.5)
    product = net.op("head.product", "MatMul", x, net.op("head.weight.T", "Transpose", stored))
    net.op("logits", "Add", product, net.normal("head.bias", 10))
    return net.program("resnet", ("image", ["N", 3, 32, 32]), ("logits", ["N", 10]))


def transformer(layers: int = 2, *, seed: int = 0) -> Program:
    """Encoder layers of width 16 with two heads. GELU and layer norm are spelled out."""
    net, width, heads = _Net(seed), 16, 2
    numbers = {"half": 0.5, "one": 1, "two": 2, "sqrt2": 2**0.5, "epsilon": 1e-5}
    for name, number in (numbers | {"temperature": (width / heads) ** 0.5}).items():
        net.constant(name, number)
    net.constant("last_axis", [-1], np.int64)
    net.constant("by_head", [0, 0, heads, width // heads], np.int64)
    net.constant("joined", [0, 0, width], np.int64)

    def layer_norm(name: str, x: str, result: str = "") -> str:
        centred = net.op(
            f"{name}.centred", "Sub", x, net.op(f"{name}.mean", "ReduceMean", x, "last_axis")
        )
        squares = net.op(f"{name}.squares", "Pow", centred, "two")
        variance = net.op(f"{name}.variance", "ReduceMean", squares, "last_axis")
        spread = net.op(
            f"{name}.spread", "Sqrt", net.op(f"{name}.padded", "Add", variance, "epsilon")
        )
        y = net.op(f"{name}.unit", "Div", centred, spread)
        y = net.op(f"{name}.scaled", "Mul", y, net.normal(f"{name}.gamma", width, mean=1))
        return net.op(result or name, "Add", y, net.normal(f"{name}.beta", width))

    def gelu(name: str, x: str) -> str:
        erf = net.op(f"{name}.erf", "Erf", net.op(f"{name}.scaled", "Div", x, "sqrt2"))
        gated = net.op(f"{name}.gated", "Mul", x, net.op(f"{name}.gate", "Add", erf, "one"))
        return net.op(name, "Mul", gated, "half")

    def head_view(name: str, x: str, perm: list[int]) -> str:
        y = net.op(f"{name}.split", "Reshape", net.linear(name, x, width, width), "by_head")
        return net.op(f"{name}.heads", "Transpose", y, perm=perm)

    def attention(name: str, x: str) -> str:
        query = head_view(f"{name}.query", x, [0, 2, 1, 3])
        scores = net.op(f"{name}.dots", "MatMul", query, head_view(f"{name}.key", x, [0, 2, 3, 1]))
        scores = net.op(f"{name}.scores", "Div", scores, "temperature")
        weights = net.op(f"{name}.weights", "Softmax", scores, axis=-1)
        y = net.op(f"{name}.mix", "MatMul", weights, head_view(f"{name}.value", x, [0, 2, 1, 3]))
        y = net.op(f"{name}.tokens", "Transpose", y, perm=[0, 2, 1, 3])
        return net.linear(name, net.op(f"{name}.joined", "Reshape", y, "joined"), width, width)

    x = "x"
    for index in range(layers):
        name = f"layer{index}"
        x = net.op(f"{name}.sum1", "Add", x, attention(f"{name}.attention", x))
        x = layer_norm(f"{name}.norm1", x)
        y = gelu(f"{name}.gelu", net.linear(f"{name}.up", x, width, 2 * width))
        x = net.op(f"{name}.sum2", "Add", x, net.linear(f"{name}.down", y, 2 * width, width))
        x = layer_norm(f"{name}.norm2", x, "y" if index == layers - 1 else "")
    return net.program("transformer", ("x", ["N", "T", width]), ("y", ["N", "T", width]))

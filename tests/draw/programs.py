"""Small programs to draw, and ways to read a picture."""

import random
from xml.etree import ElementTree

import numpy as np

import graphlab as gl
from graphlab import op
from graphlab.ir.builder import Builder

UNARY = ("Relu", "Tanh", "Sigmoid", "Abs", "Neg", "Exp", "Sin", "Cos")
GEMM = gl.Rule(
    "gemm",
    pattern=lambda x, w, b: op.Add(op.MatMul(x, w), b),
    replace=lambda x, w, b: op.Gemm(x, w, b),
    where=lambda x: x.rank == 2,
)


class Net:
    """Builds an ONNX program whose names say nothing."""

    def __init__(self):
        self.build = Builder("onnx")
        self.x = self.build.var("x", "float32", (2, 4))
        self.values = [self.x]

    def weight(self, *shape):
        name = f"w{len(self.build.nodes)}"
        return self.build.var(name, "float32", shape, value=np.ones(shape, "float32"))

    def add(self, op_type, *inputs, **attrs):
        self.values.append(self.build.var(f"v{len(self.build.nodes)}"))
        self.build.op(op_type, attrs, enumerate(inputs), [(0, self.values[-1])])
        return self.values[-1]

    def dense(self, x):
        return self.add("Add", self.add("MatMul", x, self.weight(4, 4)), self.weight(4))

    def finish(self):
        return self.build.finish([self.x], [v for v in self.values if not self.build.succ[v]])


def mlp(layers):
    net = Net()
    for _ in range(layers):
        net.add("Relu", net.dense(net.values[-1]))
    return net.finish()


def encoder(layers, odd_one=None):
    """Layers of 13 ops with a residual edge, which all read one mask."""
    net = Net()
    mask = net.add("Neg", net.add("Exp", net.x))
    h = net.add("Abs", net.x)
    for layer in range(layers):
        query, key, value = (net.dense(h) for _ in range(3))
        scores = net.add("Sub", net.add("Mul", query, key), mask)
        scores = net.add("Softmax", scores, axis=0 if layer == odd_one else 1)
        mixed = net.add("Sigmoid", net.add("Div", scores, value))
        h = net.add("Tanh", net.add("Max", mixed, h))
    return net.finish()


def tangle(size, seed, reach=6):
    """Random ops that read from the last `reach` values."""
    net, choose = Net(), random.Random(seed)
    for _ in range(size):
        near = net.values[-reach:]
        if choose.random() < 0.5:
            net.add(choose.choice(UNARY), choose.choice(near))
        else:
            net.add(choose.choice(("Add", "Mul")), choose.choice(near), choose.choice(near))
    return net.finish()


def ops_of(graph):
    return {node for node, kind in graph.nodes(data="kind") if kind == "op"}


def texts(panel, *kinds):
    """The first line of each box, or of each box of these kinds."""
    return [box.text[0] for box in panel.boxes if not kinds or box.kind in kinds]


def svg_texts(svg):
    root = ElementTree.fromstring(svg)
    return [element.text for element in root.iter("{http://www.w3.org/2000/svg}text")]

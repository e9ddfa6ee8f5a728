"""Small programs and traces to look at."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper, save

import graphlab as gl
from graphlab import op

GEMM = gl.Rule(
    "gemm",
    pattern=lambda x, w, b: op.Add(op.MatMul(x, w), b),
    replace=lambda x, w, b: op.Gemm(x, w, b, alpha=1.0),
    description="A product and a bias are one Gemm.",
)
TWICE = gl.Rule("twice", lambda x: op.Relu(op.Relu(x)), lambda x: op.Relu(x))
WRONG = gl.Rule("wrong", lambda x: op.Tanh(x), lambda x: op.Sigmoid(x))
NEVER = gl.Rule("never", lambda x: op.Sigmoid(op.Relu(x)), lambda x: x)

HOSTILE = [
    "</script><script>window.hacked=1</script>",
    '<img src=x onerror="window.hacked=1">',
    "<!-- a &amp; b ]]> -->",
    'say "hi" {x|y} \\N \\',
    "``` *a* _b_ #35; $$c$$",
    "卷积 é 🙂 {0} %s",
]


def dense_text(layers):
    lines = ["input x: float32[2, 2]"]
    for n in range(layers):
        lines += [
            f"w{n} = const float32[2, 2] [0.5, 0.25, -0.25, 1]",
            f"b{n} = const float32[2] [0.5, -0.125]",
            f"m{n} = MatMul({f's{n - 1}' if n else 'x'}, w{n}) as product{n}",
            f"a{n} = Add(m{n}, b{n}) as bias{n}",
            f"r{n} = Relu(a{n})",
            f"s{n} = Relu(r{n})",
        ]
    return "\n".join([*lines, f"y = Tanh(s{layers - 1})"])


def dense(layers=3):
    """MatMul, Add, Relu, Relu for each layer, then a Tanh."""
    return gl.parse(dense_text(layers))


def dense_trace(layers=3, *more):
    """One step of `gemm` for each layer, then one of `twice` for each."""
    return gl.apply(dense(layers), GEMM, TWICE, *more)


def hostile_trace(folder):
    """One step, in which every name is markup in some format."""
    x, w, b, product, y, name = HOSTILE
    nodes = [
        helper.make_node("MatMul", [x, w], [product], name),
        helper.make_node("Add", [product, b], [y], HOSTILE[0]),
    ]
    ends = [[helper.make_tensor_value_info(each, TensorProto.FLOAT, ["<N>", 3])] for each in (x, y)]
    shapes = {w: (3, 3), b: (3,)}
    weights = [numpy_helper.from_array(np.ones(s, np.float32), n) for n, s in shapes.items()]
    graph = helper.make_graph(nodes, "g", *ends, weights)
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), folder / "h.onnx")
    rule = gl.Rule(
        HOSTILE[0],
        lambda x, w, b: op.Add(op.MatMul(x, w), b),
        lambda x, w, b: op.Gemm(x, w, b),
        description=HOSTILE[1],
    )
    return gl.apply(gl.load(folder / "h.onnx"), rule)


def wide_trace(width=40):
    """One step, which removes this many ops that stand side by side."""
    negated = ", ".join(["Neg(x)"] * width)
    text = f"input x: float32[2]\nunused = Sum({negated})\ny = Tanh(x)\noutput y"
    return gl.apply(gl.parse(text), "dce")

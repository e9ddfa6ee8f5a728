"""Small ONNX programs for the engine's tests, written out or drawn at random."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from hypothesis import strategies as st

import graphlab as gl
from graphlab import op
from graphlab.dialects.onnx.write import to_proto
from graphlab.ir.block import Block
from graphlab.ir.values import Op


def program(body, inputs="float[2,2] x", outputs="float[2,2] y", weights="", opset=20):
    """A program from ONNX's own text syntax, so that these tests do not lean on ours."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "custom" : 1]>'
    weights = f"<{weights}>" if weights else ""
    text = f"{header} main ({inputs}) => ({outputs}) {weights} {{ {body.replace(';', chr(10))} }}"
    return gl.load(onnx.parser.parse_model(text))


def lines(graph):
    """Each op of the outermost block as `y = Type(a, b)`, in schedule order."""
    block = Block(graph)
    ops = [Op(block, node) for node in block.ops()]

    def names(values):
        return ", ".join(value.name for value in values)

    return [f"{names(each.outputs)} = {each.type}({names(each.inputs)})" for each in ops]


def node_named(graph, name):
    (node,) = (n for n, d in graph.nodes(data=True) if d["kind"] == "var" and d["name"] == name)
    return node


def maker_of(graph, name):
    (node,) = graph.pred[node_named(graph, name)]
    return node


def contents(graph):
    """Everything that a graph holds, in a form that compares by value."""

    def plain(value):
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        if hasattr(value, "nodes"):
            return contents(value)
        return np.asarray(value).tolist() if hasattr(value, "dtype") else value

    edges = {(u, v, key): dict(data) for u, v, key, data in graph.edges(keys=True, data=True)}
    info = {key: value for key, value in graph.graph.items() if key != "next_id"}
    return plain(dict(graph.nodes(data=True))), edges, plain(info)


def run(graph):
    """The outputs by name, from onnxruntime with its own optimisations off."""
    model = to_proto(graph)
    onnx.checker.check_model(model)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    random = np.random.default_rng(0)
    shapes = {x.name: [d if type(d) is int else 3 for d in x.shape] for x in session.get_inputs()}
    feeds = {name: random.normal(size=shape).astype("float32") for name, shape in shapes.items()}
    return dict(zip((y.name for y in session.get_outputs()), session.run(None, feeds)))


def assert_same_outputs(before, after):
    expected, found = run(before), run(after)
    assert list(found) == list(expected)
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, rtol=1e-4, atol=1e-4)


def _joined(x, a, b):
    product = op.MatMul(x, op.Concat(a, b, axis=1))
    return op.Split(product, axis=1, num_outputs=2).outs(2)


def _both(x):
    inner = op.Abs(x)
    return inner, op.Relu(inner)


# True identities on 2×2 matrices, chosen to reach each path of the matcher and the editor.
RULES = [
    gl.Rule("gemm", lambda x, w, b: op.Add(op.MatMul(x, w), b), lambda x, w, b: op.Gemm(x, w, b)),
    gl.Rule("neg_neg", lambda x: op.Neg(op.Neg(x)), lambda x: x, shared=True),
    gl.Rule("identity", lambda x: op.Identity(x), lambda x: x),
    gl.Rule("abs", lambda x: op.Abs((op.Neg | op.Abs)(x)), lambda x: op.Abs(x)),
    gl.Rule("minus", lambda x, y: op.Add(x, op.Neg(y)), lambda x, y: op.Sub(x, y)),
    gl.Rule("signs", lambda x, y: op.Mul(op.Neg(x), op.Neg(y)), lambda x, y: op.Mul(x, y)),
    gl.Rule("zero", lambda x: op.Sub(x, x), lambda: np.zeros((2, 2), "float32")),
    gl.Rule("one", lambda x: op.Mul(x, 1.0), lambda x: x),
    gl.Rule(
        "factor",
        lambda x, a, b: op.Add(op.Mul(x, a), op.Mul(x, b)),
        lambda x, a, b: op.Mul(x, op.Add(a, b)),
    ),
    gl.Rule("siblings", lambda x, a, b: (op.MatMul(x, a), op.MatMul(x, b)), _joined),
    gl.Rule("twins", lambda x: (op.Relu(x), op.Relu(x)), lambda x: (op.Relu(x),) * 2),
    gl.Rule("merge", _both, lambda x: (op.Abs(x),) * 2),
]

UNARY = ("Neg", "Neg", "Abs", "Relu", "Identity")
BINARY = ("Add", "Add", "Mul", "Sub", "MatMul")


@st.composite
def random_programs(draw):
    """Up to 14 ops on 2×2 matrices, with shared values, several outputs and branches."""
    counter = iter(range(1000))

    def statements(visible, length, may_branch):
        made, text = [], []
        for _ in range(length):
            pool = visible + made
            value = st.sampled_from(pool[-2:]) | st.sampled_from(pool)
            kind = draw(st.sampled_from((*UNARY, *BINARY, "one", *["If"] * may_branch)))
            if kind == "If":
                branches = []
                for side in ("then", "else"):
                    inner, body = statements(pool, draw(st.integers(1, 4)), False)
                    branches.append(
                        f"{side}_branch = {side}_ () => (float[2,2] {inner[-1]}) {{ {body} }}"
                    )
                call = f"If<{', '.join(branches)}>(flag)"
            elif kind == "one":
                call = f"Mul({', '.join(draw(st.permutations([draw(value), 'unit'])))})"
            else:
                call = f"{kind}({', '.join(draw(value) for _ in range(1 + (kind in BINARY)))})"
            made.append(f"t{next(counter)}")
            text.append(f"{made[-1]} = {call}")
        return made, "; ".join(text)

    made, body = statements(["w", "z", "x"], draw(st.integers(1, 14)), True)
    outputs = dict.fromkeys([made[-1], *draw(st.lists(st.sampled_from(made), max_size=2))])
    weights = "float[2,2] w = {0.5, -1, 0.25, 0.75}, float unit = {1}, "
    weights += f"bool flag = {{{draw(st.integers(0, 1))}}}"
    declared = ", ".join(f"float[2,2] {name}" for name in outputs)
    return program(body, "float[2,2] x, float[2,2] z", declared, weights)

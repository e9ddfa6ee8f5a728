"""For each lesson, answers that its check must refuse, and what the hint then has to say."""

SUBTRACT = "subtract = gl.Rule('s', lambda x, y: op.Add(x, op.{}(y)), lambda x, y: op.{})"
FACTOR = "fold_factor = gl.Rule('f', lambda x, w, c: op.Mul(op.{}(x, w), c), lambda x, w, c: {})"
DIVIDE = "reciprocal = gl.Rule('r', lambda x, c: op.Div(x, c), lambda x, c: op.Mul(x, {}))"
GELU = "gelu = gl.Rule('g', lambda x, c: {}, lambda x: op.Gelu(x))"
MENDED = (
    "mended = gl.Rule('t', "
    "lambda p, q: op.Transpose(op.MatMul(op.Transpose(p), op.Transpose(q))), lambda p, q: {})"
)
CANCEL = "cancel = gl.Rule('c', lambda p, q: op.Add(op.Add(p, q), op.Neg(q)), {})"
NORM = (
    "layer_norm = gl.Rule("
    "'n', motifs[0].pattern, lambda x, gamma, beta: op.LayerNormalization(x, {}))"
)


def program(*lines, inputs="x: float32[4]"):
    text = "\n".join([f"input {inputs}", *lines])
    return f"text = {text!r}"


LERP = (
    "lerp = gl.Rule('lerp', lambda a, b, t: op.add(a, op.mul(t, op.sub(b, a))), lambda a, b, t: {})"
)

WRONG_ANSWERS = {
    "01": [("dead = {'Relu', 'Sigmoid'}", "not the dead ones"), ("dead = None", "TypeError")],
    "02": [
        (SUBTRACT.format("Negg", "Sub(x, y)"), "did you mean 'Neg'"),
        (SUBTRACT.format("Neg", "Subtract(x, y)"), "no op 'Subtract'"),
        (SUBTRACT.format("Neg", "Sub(y, x)"), "differs"),
        (SUBTRACT.format("Neg", "Sum(x, op.Neg(y))"), "2 Sum"),
    ],
    "03": [("matches, rewrites = 2, 2", "pairs"), ("matches, rewrites = 4, 4", "match again")],
    "04": [
        (GELU.format("op.Mul(op.Mul(x, op.Add(op.Erf(op.Div(x, c)), 1.0)), 0.5)"), "divides by 2"),
        ("gelu = gl.Rule('g', lambda x: op.Erf(x), lambda x: op.Cast(x, to=1))", "one Gelu"),
    ],
    "05": [
        (program("y = Sum(Neg(x), Neg(x), Exp(x), Exp(x))"), "from the start"),
        (program("y = Sum(Neg(x), Neg(x), Neg(x), Exp(x))"), "from the start"),
        (program("y = Sum(Neg(x), Abs(x), Exp(x), Exp(x))"), "three"),
    ],
    "06": [
        (FACTOR.format("Matmul", "op.MatMul(x, w.value * c.value)"), "did you mean 'MatMul'"),
        (FACTOR.format("MatMul", "op.MatMul(x, w.value * c.value)"), "each row"),
        (FACTOR.format("MatMul", "op.MatMul(x, w.value + c.value)"), "differs"),
        (FACTOR.format("MatMul", "op.MatMul(x, op.Mul(w, c))"), "1 Mul"),
    ],
    "07": [
        (program("y = Transpose(Relu(Transpose(x)))", inputs="x: float32[2, 3]"), "greedy"),
        (program("y = Transpose(Softmax(Transpose(x)))", inputs="x: float32[2, 3]"), ""),
    ],
    "08": [("parts = 6", "ends a part")],
    "09": [("right_orders, all_orders = 3, 3", "dashed"), ("right_orders = 1; all_orders = 6", "")],
    "10": [
        (MENDED.format("op.MatMul(q, p)"), "not everywhere"),
        (MENDED.format("op.Transpose(op.Transpose(op.MatMul(q, p)))"), "it leaves"),
    ],
    "11": [
        (CANCEL.format("lambda q: q, benefit=2"), "differs"),
        (CANCEL.format("lambda p: p, benefit=0"), "still wins"),
    ],
    "12": [
        (DIVIDE.format("1 / c.value"), "`where`"),
        (DIVIDE.format("op.Reciprocal(c)"), "`where`"),
        (DIVIDE.format("c"), "differs"),
    ],
    "13": [
        (NORM.format("beta, gamma"), "differs"),
        (NORM.format("gamma, beta, epsilon=1.001e-5"), "epsilon"),
    ],
    "14": [
        (LERP.format("op.lerp(b, a, t)"), "differs"),
        (LERP.format("op.add(op.mul(op.sub(b, a), t), a)"), "matches its own result"),
    ],
}

mended = gl.Rule(
    "transposes",
    lambda p, q: op.Transpose(
        op.MatMul(op.Transpose(p, perm=[1, 0]), op.Transpose(q, perm=[1, 0])), perm=[1, 0]
    ),
    lambda p, q: op.MatMul(q, p),
)

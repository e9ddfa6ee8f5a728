mended = gl.Rule(
    "transposes",
    lambda p, q: op.Transpose(op.MatMul(op.Transpose(p), op.Transpose(q))),
    lambda p, q: op.MatMul(q, p),
    where=lambda p, q: p.rank == 2 and q.rank == 2,
)

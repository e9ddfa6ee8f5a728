fold_factor = gl.Rule(
    "fold_factor",
    pattern=lambda x, w, c: op.Mul(op.MatMul(x, w), c),
    replace=lambda x, w, c: op.MatMul(x, w.value * c.value),
    where=lambda w, c: w.is_constant and c.is_constant and w.rank == 2 and c.shape == w.shape[1:],
)

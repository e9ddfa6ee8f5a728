layer_norm = gl.Rule(
    "layer_norm",
    motifs[0].pattern,
    lambda x, gamma, beta: op.LayerNormalization(x, gamma, beta, axis=-1, epsilon=1e-5),
)

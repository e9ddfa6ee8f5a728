"""The fusions to `Attention` and `RotaryEmbedding`."""

"""Inference for onnxruntime's own ops, which ONNX has no schemas for."""

from __future__ import annotations

from graphlab.ops.facts import Fact, Formula, Site

_LIKE_INPUT = ("Gelu", "FastGelu", "QuickGelu", "BiasGelu", "RotaryEmbedding")
_NORMS = ("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")


def _like_input(site: Site) -> Fact:
    return Fact(*site[0][:2])


RULES: dict[str, Formula] = {
    **{f"com.microsoft::{name}": _like_input for name in (*_LIKE_INPUT, *_NORMS)},
    "SimplifiedLayerNormalization": _like_input,
}

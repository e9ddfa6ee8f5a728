"""Small built-in ONNX models with seeded weights, for the demo, the docs and the course."""

from graphlab.examples.models import mlp, resnet, transformer

__all__ = ["mlp", "resnet", "transformer"]

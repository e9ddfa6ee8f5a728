"""Opsets other than a model's own: newer ones, and that of onnxruntime."""

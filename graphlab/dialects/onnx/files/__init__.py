"""Reads ONNX files, and keeps their tensors and declarations."""

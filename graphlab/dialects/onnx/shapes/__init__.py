"""Shape inference for ONNX."""

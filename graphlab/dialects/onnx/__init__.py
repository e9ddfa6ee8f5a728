"""ONNX: its files, its op table, its runtime and its rules."""

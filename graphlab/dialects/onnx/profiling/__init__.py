"""Times programs in onnxruntime, and maps its kernels back to their ops."""

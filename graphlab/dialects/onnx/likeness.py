"""What `gl.diff` compares beside the graph."""

from graphlab.dialects.onnx.schemas import opsets
from graphlab.ir.block import Block


def settings(block: Block) -> dict[str, int]:
    """The opsets, since they decide what an op means."""
    return {f"opset {domain}".strip(): version for domain, version in opsets(block).items()}

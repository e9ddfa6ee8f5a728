"""Opens onnxruntime's sessions. It is slow to import, and so is imported for the first one."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import onnxruntime as ort


def session_options(optimizes: bool, threads: int) -> ort.SessionOptions:
    """The options of a session that logs nothing."""
    import onnxruntime as ort

    options = ort.SessionOptions()
    if not optimizes:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, threads
    return options


def open_session(model: bytes | Path, options: ort.SessionOptions) -> ort.InferenceSession:
    """A session on the CPU."""
    import onnxruntime as ort

    return ort.InferenceSession(model, options, ["CPUExecutionProvider"], enable_fallback=False)

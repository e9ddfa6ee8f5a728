"""Runs a program in onnxruntime, with its own optimisations off."""

from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnxruntime as ort

from graphlab._support.files import reporting
from graphlab.dialects.onnx.dtypes import SCHEMA_DTYPES
from graphlab.dialects.onnx.files.store import Draft
from graphlab.errors import GraphlabError
from graphlab.ir.graph import Graph

_IN_MEMORY = 256 << 20  # more weights than this go through a temporary data file
# Seconds for one run, with and without that file. A wrong rewrite can make a loop endless.
TIME_LIMIT, SMALL_TIME_LIMIT = 600.0, 60.0


def run(graph: Graph, inputs: Mapping[str, Any]) -> list[Any]:
    """The program's outputs, in order. Raises GraphlabError if onnxruntime cannot run it."""
    draft = Draft(graph)
    if draft.absent:
        raise GraphlabError(f"the program cannot run: {draft.absent[0].why}")
    if draft.bulk <= _IN_MEMORY:
        draft.embed_up_to(float("inf"))
        return _run(draft.serialized(), inputs, SMALL_TIME_LIMIT)
    draft.embed_up_to(1024)
    with TemporaryDirectory() as folder, reporting("write", folder):
        with open(Path(folder, "weights"), "wb") as file:
            draft.stream(file, "weights")
        Path(folder, "model.onnx").write_bytes(draft.serialized())
        return _run(str(Path(folder, "model.onnx")), inputs, TIME_LIMIT)


def _run_until_stopped(session: Any, feeds: Mapping[str, Any], limit: float) -> list[Any]:
    """Run in a thread, so that the time limit and Ctrl-C can end it."""
    options = ort.RunOptions()
    options.log_severity_level = 4
    with ThreadPoolExecutor(1) as pool:
        try:
            results: list[Any] = pool.submit(session.run, None, feeds, options).result(limit)
        finally:
            options.terminate = True
    return results


def why_unloadable(path: Path) -> str | None:
    """Why onnxruntime refuses a model, or None. No op is run and no weight is prepared."""
    try:
        _session(str(path), prepacks=False)
    except Exception as error:  # its errors share no narrower base class
        return " ".join(str(error).replace(str(path), "memory").split())
    return None


def save_fused(path: Path, target: Path) -> bool:
    """Write a model as onnxruntime runs it once it has fused ops. Returns whether it could."""
    try:
        _session(str(path), prepacks=False, fused=target)
    except Exception:  # its errors share no narrower base class
        return False
    return True


def _session(
    model: bytes | str, prepacks: bool = True, fused: Path | None = None
) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1  # starting a pool costs more than most of these runs
    if fused is not None:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(fused)
    if not prepacks:
        options.add_session_config_entry("session.disable_prepacking", "1")
    return ort.InferenceSession(
        model, options, providers=["CPUExecutionProvider"], enable_fallback=False
    )


def _run(model: bytes | str, inputs: Mapping[str, Any], limit: float) -> list[Any]:
    feeds = {name: np.asarray(x) if isinstance(x, np.generic) else x for name, x in inputs.items()}
    try:
        session = _session(model)
        results = _run_until_stopped(session, feeds, limit)
    except TimeoutError as error:
        raise GraphlabError(f"onnxruntime needed more than {limit:g} s for one run") from error
    except Exception as error:  # its errors share no narrower base class
        raise GraphlabError(f"onnxruntime: {' '.join(str(error).split())}") from error
    stated = (SCHEMA_DTYPES.get(output.type, "") for output in session.get_outputs())
    # It hands over 8-bit floats as their bytes.
    return [x.view(dtype) if dtype.startswith("float8") else x for x, dtype in zip(results, stated)]

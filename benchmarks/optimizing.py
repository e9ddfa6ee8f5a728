"""`optimize` from file to file, on real exports."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx

import graphlab as gl
from benchmarks.exports import real_models
from benchmarks.timing import Comparison, apart, best, same_work


def _graphlab(source: Path, target: Path) -> None:
    gl.save(gl.apply(gl.load(source), "optimize", inplace=True).result, target)


def _onnxslim(source: Path, target: Path) -> None:
    import onnxslim

    onnx.save(onnxslim.slim(str(source)), target)


def _onnxscript(source: Path, target: Path) -> None:
    import onnx_ir
    from onnxscript import optimizer

    onnx.save(onnx_ir.to_proto(optimizer.optimize(onnx_ir.load(source))), target)


TOOLS = {"graphlab": _graphlab, "onnxslim": _onnxslim, "onnxscript": _onnxscript}


def _measure(tool: str, sources: list[Path]) -> tuple[float, int, bool]:
    """CPU time, ops left, and whether the results give the outputs that their sources give."""
    from graphlab.ir.graph import op_counts

    seconds, left, is_right = 0.0, 0, True
    with TemporaryDirectory() as scratch:
        target = Path(scratch, "optimized.onnx")
        for source in sources:
            seconds += best(lambda source=source: partial(TOOLS[tool], source, target), 2)[0]
            result = gl.load(target)
            left += op_counts(result).total()
            is_right &= tool != "graphlab" or gl.verify(gl.load(source), result).ok is True
    return seconds, left, is_right


def measure() -> Iterator[Comparison]:
    suites = {name: [path] for name, path in real_models().items()}
    if corpus := os.environ.get("GRAPHLAB_CORPUS"):
        small = sorted(Path(corpus).glob("onnx/*.onnx"))
        suites = {f"{len(small)} small exports": small, **suites}
    for name, sources in suites.items():
        ours, our_ops, is_right = apart(_measure, "graphlab", sources)
        same_work(name, outputs_agree=is_right, expected=True)
        for peer in ("onnxslim", "onnxscript"):
            theirs, their_ops, _ = apart(_measure, peer, sources)
            yield Comparison(
                f"{name}: {our_ops:,} ops left", ours, f"{peer}: {their_ops:,}", theirs
            )

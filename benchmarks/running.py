"""How fast the optimised models load and run in onnxruntime, beside the peers' results."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime

import graphlab as gl
from benchmarks.exports import CACHE, published
from benchmarks.optimizing import TOOLS
from benchmarks.timing import Table, amount, apart, best

DECODER = "HuggingFaceTB/SmolLM2-135M-Instruct"
LAYERS, HEADS, WIDTH = 30, 3, 64  # of its cache
CACHED = [f"{layer}.{kind}" for layer in range(LAYERS) for kind in ("key", "value")]
ROUNDS = 30

Feeds = dict[str, np.ndarray]


def _with_opset_23(source: Path, target: Path, then: Sequence[str] = ()) -> None:
    passes = gl.passes.optimize(opset=23), *then
    gl.save(gl.apply(gl.load(source), *passes, inplace=True).result, target)


def _decoder_feeds(new: int, cached: int, batch: int = 1) -> Feeds:
    random = np.random.default_rng(0)
    cache = random.standard_normal((len(CACHED), batch, HEADS, cached, WIDTH), np.float32)
    return {
        "input_ids": random.integers(1000, size=(batch, new)),
        "attention_mask": np.ones((batch, cached + new), np.int64),
        "position_ids": np.tile(np.arange(cached, cached + new), (batch, 1)),
        **{f"past_key_values.{name}": part for name, part in zip(CACHED, cache)},
    }


def _export_decoder(path: Path) -> None:
    import torch
    import transformers

    class Step(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.inner = transformers.AutoModelForCausalLM.from_pretrained(
                DECODER, dtype=torch.float32, attn_implementation="eager"
            )

        def forward(self, *inputs: torch.Tensor) -> list[torch.Tensor]:
            cache = transformers.DynamicCache()
            for layer, pair in enumerate(zip(inputs[3::2], inputs[4::2])):
                cache.update(*pair, layer)
            logits = self.inner(*inputs[:3], past_key_values=cache, use_cache=True).logits
            return [logits, *(x for kept in cache.layers for x in (kept.keys, kept.values))]

    feeds = _decoder_feeds(3, 5, batch=2)
    outputs = ["logits", *(f"present.{name}" for name in CACHED)]
    axes = {name: {0: "batch", 2: "cached"} for name in feeds}
    axes |= {name: {0: "batch", 2: "total"} for name in outputs}
    axes |= {name: {0: "batch", 1: "new"} for name in ("input_ids", "position_ids", "logits")}
    axes["attention_mask"] = {0: "batch", 1: "total"}
    names = {"input_names": list(feeds), "output_names": outputs, "dynamic_axes": axes}
    example = tuple(map(torch.from_numpy, feeds.values()))
    with torch.no_grad():
        torch.onnx.export(Step().eval(), example, path, opset_version=17, dynamo=False, **names)


def decoder() -> Path:
    """SmolLM2-135M with a key-value cache. It is exported once."""
    CACHE.mkdir(exist_ok=True)
    if not (path := CACHE / "smollm2.onnx").exists():
        apart(_export_decoder, path.with_suffix(".part"))
        path.with_suffix(".part").rename(path)
    return path


def _cases() -> dict[str, tuple[Path, Feeds]]:
    encoder = published("all-MiniLM-L6-v2")
    ids = np.random.default_rng(0).integers(1000, size=(1, 128))
    text = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    return {
        "all-MiniLM-L6-v2, 128 tokens": (encoder, text),
        "SmolLM2-135M, a token after 2,000": (decoder(), _decoder_feeds(1, 2000)),
    }


def _session(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(path, options)


def _load_seconds(path: Path) -> float:
    return best(lambda: partial(_session, path), 1)[0]


def _interleaved(jobs: list[Callable[[], object]]) -> list[list[float]]:
    """The CPU time of each job in each round. They take turns, so that all meet the same noise."""
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(ROUNDS):
        for job, own in zip(jobs, times):
            start = time.process_time()
            job()
            own.append(time.process_time() - start)
    return times


def _rows(case: str, source: Path, feeds: Feeds, folder: Path) -> Table:
    paths = {"the export": source}
    tools = {"graphlab --opset 23": _with_opset_23}
    if any(name.startswith("past") for name in feeds):
        tools["the same, then `stacked_queries`"] = partial(
            _with_opset_23, then=["stacked_queries"]
        )
    for name, tool in (tools | TOOLS).items():
        paths[name] = folder / f"{len(paths)}.onnx"
        apart(tool, source, paths[name])
    # Each load has a new process, since memory that earlier ones left behind changes its time.
    loads = np.min([[apart(_load_seconds, path) for path in paths.values()] for _ in range(3)], 0)
    jobs = [partial(_session(path).run, None, feeds) for path in paths.values()]
    outputs = [job()[0] for job in jobs]
    errors = [abs(output - outputs[0]).max() / abs(outputs[0]).max() for output in outputs]
    times = _interleaved(jobs)
    gains = [median(np.divide(times[0], own)) for own in times]
    return [
        (case, name, amount(load), amount(median(own)), f"{gain:.2f}×", f"{error:.1g}")
        for name, load, own, gain, error in zip(paths, loads, times, gains, errors)
    ]


def measure() -> Table:
    table: Table = [("Model", "Result of", "Load", "Run", "Speed-up", "Relative error")]
    for case, (source, feeds) in _cases().items():
        with TemporaryDirectory() as folder:
            table += _rows(case, source, feeds, Path(folder))
    return table

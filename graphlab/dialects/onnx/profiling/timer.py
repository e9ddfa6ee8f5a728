"""onnxruntime as it is deployed: with the weights in the model, and its optimisations on."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import onnxruntime as ort

from graphlab._support.formatting import counted
from graphlab.dialects.onnx.files.store import draft_to_run
from graphlab.dialects.onnx.kernels import refusals
from graphlab.dialects.onnx.profiling.kernels import kernel_seconds, regions, shared_out, tagged
from graphlab.dialects.onnx.sessions import open_session, session_options
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.graph import Graph
from graphlab.ir.hooks.timing import Settings, Timer


class OnnxTimer(Timer):
    """A session on the CPU. Its profiler slows a run down, so `by_op` opens others."""

    def __init__(self, graph: Graph, inputs: Mapping[str, object], settings: Settings) -> None:
        self.graph, self.settings = graph, settings
        # Feeding an input that has a default would keep the runtime from folding it.
        data = (graph.nodes[var] for var in graph.graph.get("inputs", ()))
        self.feeds = {
            d["name"]: inputs[d["name"]]
            for d in data
            if "initial" not in d or not np.array_equal(d["initial"], np.asarray(inputs[d["name"]]))
        }
        switch = "on" if settings.optimized else "off"
        threads = counted(settings.threads, "thread")
        self.description = f"onnxruntime {ort.__version__}, {threads}, its optimisations {switch}"
        self.folder = TemporaryDirectory(ignore_cleanup_errors=True)
        path = draft_to_run(graph).write_into(Path(self.folder.name))
        with refusals():
            session = open_session(path, self._options(settings.optimized))
        super().__init__(partial(session.run, None, self.feeds))

    def run(self) -> float:
        with refusals():
            return super().run()

    def close(self) -> None:
        del self.call  # the session may map the files
        self.folder.cleanup()

    def by_op(self, runs: int) -> Mapping[Node, float]:
        """A fused kernel's time goes to its ops in the ratio of their times when run apart."""
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            path = draft_to_run(tagged(self.graph)).write_into(Path(folder))
            apart = self._profile(path, runs, False, {})
            return self._profile(path, runs, True, apart) if self.settings.optimized else apart

    def _profile(
        self, path: Path, runs: int, optimized: bool, weights: Mapping[Node, float]
    ) -> dict[Node, float]:
        options, as_run = self._options(optimized), path.with_name("as_run.onnx")
        options.enable_profiling, options.profile_file_prefix = True, str(path.with_name("profile"))
        options.optimized_model_filepath = str(as_run)
        key = "session.optimized_model_external_initializers_file_name"
        options.add_session_config_entry(key, "as_run.weights")
        with refusals():
            session = open_session(path, options)
            for _ in range(runs + 1):
                session.run(None, self.feeds)
            events = json.loads(Path(session.end_profiling()).read_bytes(), strict=False)
        nodes = list(onnx.load(as_run, load_external_data=False).graph.node)
        return shared_out(kernel_seconds(events, nodes), regions(Block(self.graph), nodes), weights)

    def _options(self, optimized: bool) -> ort.SessionOptions:
        options = session_options(optimized, self.settings.threads)
        # An idle pool that spins would take the cores from the session that it is compared with.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        return options

"""Runs programs in real Paddle, in one long-lived child process for each format.

Paddle picks its format when it is imported, takes seconds to start, and can crash.
"""

from __future__ import annotations

import atexit
import os
import re
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from graphlab._support.child import Child
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import tables
from graphlab.ir.graph import Graph
from graphlab.ir.hooks.runtime import MissingKernel, RuntimeUnavailable
from graphlab.ir.weights import numpy_dtype

if TYPE_CHECKING:
    from graphlab.dialects.paddle.files.feed_fetch import Encoded

TIME_LIMIT = 600.0  # seconds for one run; a wrong rewrite can make a loop endless
_FLAGS = {
    "FLAGS_pir_apply_inplace_pass": "0",
    "FLAGS_new_executor_use_inplace": "0",
    "FLAGS_new_executor_serial_run": "1",
    "FLAGS_new_executor_sequential_run": "1",  # its scheduler misses overwrites inside blocks
    "FLAGS_use_mkldnn": "0",
    "FLAGS_use_onednn": "0",
    "FLAGS_call_stack_level": "0",
    "GLOG_minloglevel": "2",
    "OMP_NUM_THREADS": "1",
}
# Only its message tells that Paddle does not know an op.
_NO_KERNEL = re.compile(
    r"""no\ kernels\ which\ are\ registered | does\ not\ have\ kernel | has\ no\ kernel
    | kernel\ output\ args\ \(0\)
    | (kernel|operator).{0,200}\ (is|has)\ not\ (been\ )?registered""",
    re.VERBOSE | re.IGNORECASE,
)

Results = tuple[list[Any], dict[str, Any]]  # the outputs, and the written state by name


class Worker:
    """The child process that runs the programs of one format."""

    def __init__(self, dialect: str) -> None:
        flags = _FLAGS | {"FLAGS_enable_pir_api": str(int(dialect == "pir"))}
        self.child = Child("Paddle", [str(Path(__file__).with_name("worker.py"))], flags)

    def ask(self, request: Mapping[str, object]) -> Results:
        """The child's answer to one request. Raises GraphlabError."""
        if self.child.process is None and find_spec("paddle") is None:
            raise RuntimeUnavailable(
                "Paddle is not installed (pip install paddlepaddle setuptools)"
            )
        status, answer = self.child.ask(request, TIME_LIMIT)
        if status == "no_runtime":
            raise RuntimeUnavailable(f"Paddle cannot be imported: {answer}")
        if status == "error":
            kind = MissingKernel if _NO_KERNEL.search(answer) else GraphlabError
            raise kind(f"Paddle cannot run the program: {answer}")
        outputs, state = answer
        return outputs, state


WORKERS = {name: Worker(name) for name in ("paddle", "pir")}
for _worker in WORKERS.values():
    atexit.register(_worker.child.stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: WORKERS.update({n: Worker(n) for n in WORKERS}))


def run(dialect: str, graph: Graph, encoded: Encoded, inputs: Mapping[str, object]) -> Results:
    """The outputs and the written state of one run, from a fresh scope and a fixed random seed."""
    outputs, state = WORKERS[dialect].ask(request_for(graph, encoded, inputs))
    return list(map(_from_paddle, outputs)), {k: _from_paddle(v) for k, v in state.items()}


def request_for(graph: Graph, encoded: Encoded, inputs: Mapping[str, object]) -> dict[str, object]:
    """What the child needs to run a program."""
    nodes = tables(graph)[0]
    feed = {}
    for var, name in zip(graph.graph.get("inputs", ()), encoded.inputs):
        if name not in inputs:
            raise GraphlabError(f"no value was given for the input {name!r}")
        dtype = nodes[var].get("dtype")
        feed[name] = _for_paddle(np.asarray(inputs[name], dtype and numpy_dtype(dtype)))
    written = {data["name"] for data in nodes.values() if "initial" in data}
    written |= {nodes[var]["name"] for var in graph.graph.get("state", ())}
    return {
        "program": encoded.program,
        "weights": {name: _for_paddle(weight) for name, weight in encoded.weights.items()},
        "feed": feed,
        "outputs": encoded.outputs,
        "state": sorted(written & encoded.weights.keys()),
    }


def _for_paddle(value: object) -> np.ndarray:
    array = np.asarray(value, order="C")
    # Paddle hands bfloat16 to and from NumPy as uint16.
    return array.view(np.uint16) if array.dtype.name == "bfloat16" else array


def _from_paddle(value: np.ndarray | list[np.ndarray] | None) -> object:
    if value is None:
        raise GraphlabError("Paddle left an output unset, as some kernels do for an empty input")
    if isinstance(value, list):
        return list(map(_from_paddle, value))
    return value.view(numpy_dtype("bfloat16")) if value.dtype == np.uint16 else value

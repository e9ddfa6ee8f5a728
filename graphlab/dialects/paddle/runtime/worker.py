"""The child process of `runner`: a script that answers pickled requests with real Paddle."""

from __future__ import annotations

import os
import pickle
import queue
import re
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any

import numpy as np

KEPT: dict[int, Callable[[], object]] = {}  # the programs that are being timed


def run(request: dict[str, Any]) -> tuple[list[object], dict[str, np.ndarray]]:
    """The outputs and the state of one run, or what a timer asks for."""
    if "task" in request:
        return timed(request), {}
    call, scope = load(request)
    outputs = call()
    return outputs, {n: np.array(scope.find_var(n).get_tensor()) for n in request["state"]}


def load(request: dict[str, Any]) -> tuple[Callable[[], list[object]], Any]:
    """A function that runs the program, and the scope that it runs in."""
    import paddle

    paddle.enable_static()
    paddle.seed(0)
    place, scope = paddle.CPUPlace(), paddle.static.Scope()
    if paddle.framework.in_pir_mode():
        program = paddle.static.Program()
        with tempfile.TemporaryDirectory() as folder:
            with open(path := os.path.join(folder, "program.json"), "wb") as file:
                file.write(request["program"])
            paddle.base.core.deserialize_pir_program(path, program)
        by_name = {}
        for op in program.global_block().ops:
            if op.name() == "pd_op.fetch":
                by_name[op.attrs()["name"]] = op.operand_source(0)
            elif op.name() == "builtin.parameter":  # even one with no weight must be in the scope
                scope.var(op.attrs()["parameter_name"]).get_tensor()
        fetches = [by_name[name] for name in request["outputs"]]
    else:
        program = paddle.static.Program.parse_from_string(request["program"])
        fetches = request["outputs"]
    for name, array in request["weights"].items():
        scope.var(name).get_tensor().set(array, place)
    executor = paddle.static.Executor(place)
    return partial(executor.run, program, request["feed"], fetches, scope=scope), scope


def timed(request: dict[str, Any]) -> list[object]:
    """Keep or drop a program, or give the seconds of one run of it, or those of each op."""
    from paddle import profiler

    task, key = request["task"], request["key"]
    if task == "keep":
        KEPT[key] = load(request)[0]
    elif task == "drop":
        KEPT.pop(key, None)
    elif task == "time":
        start = time.perf_counter()
        KEPT[key]()
        return [time.perf_counter() - start]
    else:
        targets = [profiler.ProfilerTarget.CPU]
        with profiler.Profiler(targets=targets, on_trace_ready=lambda _: None) as recording:
            KEPT[key]()
        roots = recording.profiler_result.get_data().values()
        events = sorted((e for root in roots for e in op_events(root)), key=lambda e: e.start_ns)
        return [(event.name, (event.end_ns - event.start_ns) / 1e9) for event in events]
    return []


def op_events(event: Any) -> Iterator[Any]:
    """The outermost events under this one that stand for an op."""
    for child in event.children_node:
        yield from [child] if child.type.name == "Operator" else op_events(child)


def one_line(error: Exception) -> str:
    """The cause in one of Paddle's long messages."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    causes = [line for line in lines if re.match(r"\(?\w+(Error:|\))", line)]
    operator = re.search(r"\[operator < (\S+) > error\]", str(error))
    cause = (causes or lines or [type(error).__name__])[-1 if causes else 0][:400]
    return f"{operator[1]}: {cause}" if operator else cause


def listen(source: IO[bytes], requests: queue.SimpleQueue[dict[str, Any]]) -> None:
    """Pass on requests, and end the process with its parent, even in the middle of a run."""
    try:
        while True:
            requests.put(pickle.load(source))
    finally:
        os._exit(0)


def main() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # programs print
    requests: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
    threading.Thread(target=listen, args=(sys.stdin.buffer, requests), daemon=True).start()
    while True:
        request = requests.get()
        answer: tuple[str, object]
        try:
            answer = "ok", run(request)
        except ImportError as error:
            answer = "no_runtime", one_line(error)
        except Exception as error:  # Paddle raises every kind
            answer = "error", one_line(error)
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    main()

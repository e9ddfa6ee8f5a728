"""Times a program in Paddle's executor, which keeps it in the child process between runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from graphlab.dialects.paddle.runtime.runner import WORKERS
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.hooks.timing import Timer


class PaddleTimer(Timer):
    """`request` is what the child process needs to run the block's program."""

    description = "Paddle's executor, 1 thread, without the predictor's passes"

    def __init__(self, block: Block, request: Mapping[str, object]) -> None:
        self.block = block
        self._ask("keep", **request)

    def _ask(self, task: str, **request: object) -> list[Any]:
        return WORKERS[self.block.dialect.name].ask({"task": task, "key": id(self), **request})[0]

    def run(self) -> float:
        return float(self._ask("time")[0])

    def by_op(self, runs: int) -> Mapping[Node, float]:
        """Its profile names only op types. Ops run in order, so the nth of a type is our nth."""
        ours: dict[str, list[Node]] = defaultdict(list)
        for op in self.block.ops():
            ours[_plain(self.block.nodes[op]["op"])].append(op)
        times: dict[Node, list[float]] = defaultdict(list)
        for _ in range(runs):
            waiting = {op_type: iter(ops) for op_type, ops in ours.items()}
            for op_type, seconds in self._ask("profile"):
                if (found := next(waiting.get(_plain(op_type), iter(())), None)) is not None:
                    times[found].append(seconds)
        return {op: min(seconds) for op, seconds in times.items()}

    def close(self) -> None:
        with suppress(GraphlabError):
            self._ask("drop")


def _plain(op_type: str) -> str:
    """The executor may swap an op for its in-place twin, and names control flow in its own way."""
    name = op_type.removeprefix("pd_op.").rstrip("_")
    return name.removesuffix("_instruction")

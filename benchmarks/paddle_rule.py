"""One rule on a legacy Paddle program, beside Paddle's own RegisterPass."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import graphlab as gl
from benchmarks.timing import Comparison, apart, best, same_work
from graphlab import op
from graphlab.ir.graph import op_counts

CALLS = {
    "paddle": "t{next} = relu(elementwise_add(elementwise_add(t{i}, w{i}), z))",
    "pir": "t{next} = relu(add(add(t{i}, w{i}), z))",
}


def add_chains(dialect: str, size: int) -> Any:
    """A program of about `size` ops: layers of two additions and a relu."""
    lines = [f"dialect {dialect}", "input t0: float32[2, 4], z: float32[2, 4]"]
    for i in range(size // 3):
        lines.append(f"w{i} = const float32[2, 4] [[1, 2, 3, 4], [5, 6, 7, 8]]")
        lines.append(CALLS[dialect].format(i=i, next=i + 1))
    return gl.parse("\n".join(lines))


def _graphlab(path: Path) -> tuple[float, Counter[str]]:
    rule = gl.Rule(
        "sum",
        lambda a, b, c: op.elementwise_add(X=op.elementwise_add(X=a, Y=b), Y=c),
        lambda a, b, c: op.sum(X=[a, b, c]),
    )
    seconds, trace = best(lambda: partial(gl.apply, gl.load(path), rule, inplace=True))
    return seconds, op_counts(trace.result)


def _paddle(path: Path) -> tuple[float, Counter[str]]:
    os.environ.update(FLAGS_enable_pir_api="0", GLOG_minloglevel="2")
    import paddle
    from paddle.incubate.passes import ir

    paddle.enable_static()
    add, total = (lambda **slots: ir.PassDesc.OP.elementwise_add(**slots)), ir.PassDesc.OP

    @ir.RegisterPass
    def three_terms() -> Any:
        return (lambda a, b, c: add(X=add(X=a, Y=b), Y=c)), (lambda a, b, c: total.sum(X=[a, b, c]))

    program = paddle.static.Program.parse_from_string(path.read_bytes())
    graph = paddle.base.core.Graph(program.desc)
    seconds, _ = best(lambda: partial(paddle.base.core.get_pass("three_terms").apply, graph), 1)
    return seconds, Counter(node.name() for node in graph.nodes() if node.is_op())


def measure() -> Iterator[Comparison]:
    with TemporaryDirectory() as scratch:
        gl.save(add_chains("paddle", 1_000), path := Path(scratch, "chains.pdmodel"))
        (ours, our_ops), (theirs, their_ops) = (apart(tool, path) for tool in (_graphlab, _paddle))
    same_work("the Paddle rule", graphlab=our_ops, paddle=their_ops)
    yield Comparison("A rule on a Paddle program, 1k ops", ours, "RegisterPass", theirs)

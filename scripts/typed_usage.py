"""A user's program, which mypy checks with the package. An ignore that is not needed fails."""

from pathlib import Path
from typing import assert_type

import networkx as nx

import graphlab as gl
from graphlab import op


def fuse(path: Path) -> None:
    g = assert_type(gl.load(path), gl.Program)
    rule = gl.Rule(
        "relu", lambda x: op.Relu(op.Relu(x)), lambda x: op.Relu(x), where=lambda x: x.rank == 2
    )
    trace = assert_type(gl.apply(g, rule, "dce", gl.passes.fold(max_growth=0)), gl.Trace)
    assert_type(trace[0], gl.Step)
    assert_type(gl.find(g, rule), list[gl.Match])
    assert_type(gl.verify(trace), gl.Verdict)
    assert_type(gl.diff(g, trace.result), gl.Diff)
    assert_type(g.nodes[0]["op"], str)
    assert_type(list(nx.topological_sort(g)), list[int])
    assert_type(nx.ancestors(trace.result, 0), set[int])

    gl.aply(g, rule)  # type: ignore[attr-defined]
    gl.apply(g, rule, in_place=True)  # type: ignore[call-arg]
    gl.passes.fold(growth=0)  # type: ignore[call-arg]

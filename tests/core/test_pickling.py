"""Rules, passes, traces and verdicts can go to another process."""

import pickle
import subprocess
import sys
import threading

import pytest

import graphlab as gl
from graphlab import op
from graphlab.draw.export import to_svg


def again(thing):
    return pickle.loads(pickle.dumps(thing))


def test_lambdas_and_closures_run_in_a_new_process():
    floor = 0.0
    lower = gl.Rule("lower", lambda x: op.Relu(x), lambda x: op.Max(x, floor), lambda x: lower.name)

    @gl.graph_pass
    def noting(edit, *, text=""):
        edit.note(text)

    passes = [gl.rule_pass("own", [lower]), noting(text="here"), gl.passes.fold(max_growth=1)]
    gl.apply(gl.examples.mlp(), *passes)  # the rule now holds generated code
    code = (
        "import pickle, sys, graphlab as gl; passes = pickle.load(sys.stdin.buffer);"
        "pickle.dump(gl.apply(gl.examples.mlp(), *passes, 'fuse'), sys.stdout.buffer)"
    )
    sent = pickle.dumps(passes)
    done = subprocess.run([sys.executable, "-c", code], input=sent, capture_output=True, check=True)
    trace = pickle.loads(done.stdout)
    assert trace.counts() == {"lower": 2, "gemm": 3} and trace.notes == ["noting: here"]
    assert trace[-1].definition is gl.apply(gl.examples.mlp(), "gemm")[0].definition


def test_a_trace_and_its_verdict_keep_their_past():
    trace = gl.apply(gl.examples.resnet(), "optimize")
    verdict, _ = gl.verify(trace), trace.view()
    twin = again(verdict)
    assert str(twin) == str(verdict) and twin.trace.verdict is twin
    gl.apply(
        twin.trace.result, gl.Rule("abs", lambda x: op.Relu(x), lambda x: op.Abs(x)), inplace=True
    )
    assert gl.to_text(twin.trace.source) == gl.to_text(trace.source)
    assert [to_svg(step) for step in twin.trace] == [to_svg(step) for step in trace]
    assert gl.verify(again(trace)).ok


def test_a_rule_that_cannot_travel_is_named():
    lock = threading.Lock()
    with pytest.raises(gl.GraphlabError, match="'locked' cannot be pickled"):
        pickle.dumps(gl.Rule("locked", lambda x: op.Relu(x), where=lambda x: lock))

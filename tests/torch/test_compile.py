"""Passes inside torch.compile give eager's results and gradients, and are never served stale."""

import shutil

import pytest

import graphlab as gl
from graphlab import op

torch = pytest.importorskip("torch")
needs_compiler = pytest.mark.skipif(not shutil.which("g++"), reason="inductor needs a C++ compiler")
ADDMM = gl.Rule("addmm", lambda x, w, b: op.add(op.mm(x, w), b), lambda x, w, b: op.addmm(b, x, w))


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    torch.compiler.reset()


def layer(x, w, b):
    h = x @ w + b
    return (h * torch.sigmoid(h)).sum(0)


@pytest.mark.parametrize("dynamic", [False, True])
def test_the_backend_rewrites_the_forward_and_the_backward_graph(dynamic, tmp_path):
    backend = gl.torch_backend(ADDMM, "optimize")
    compiled = torch.compile(layer, backend=backend, dynamic=dynamic)
    for rows in (3, 7)[: 1 + dynamic]:
        inputs = [torch.randn(shape, requires_grad=True) for shape in ((rows, 4), (4, 5), (5,))]
        wanted, got = layer(*inputs), compiled(*inputs)
        torch.testing.assert_close(got, wanted)
        torch.testing.assert_close(*(torch.autograd.grad(y.sum(), inputs) for y in (got, wanted)))
    forward, _backward = backend.traces
    assert forward.counts()["addmm"] == 1
    assert "addmm" in forward.report(tmp_path / "report.html").read_text("utf-8")


def test_the_backend_keeps_writes_to_inputs():
    def step(x, total):
        total.add_(torch.relu(torch.relu(x)))
        return total * 2

    backend, x, totals = gl.torch_backend(), torch.randn(6), [torch.ones(6), torch.ones(6)]
    got = torch.compile(step, backend=backend)(x, totals[0])
    torch.testing.assert_close((got, totals[0]), (step(x, totals[1]), totals[1]))
    assert backend.traces[0].counts() == {"repeated_op": 1}


@needs_compiler
def test_inductor_runs_each_version_of_a_rule():
    x = torch.randn(8)
    for name in ("cos", "silu"):  # inductor has no kernel for the second, so it is spelt out
        hook = gl.inductor_pass(gl.Rule("swap", lambda x: op.sin(x), lambda x: op[name](x)))  # noqa: B023
        options = {"post_grad_custom_pre_pass": hook}
        got = torch.compile(lambda x: torch.sin(x) + 1, options=options)(x)
        torch.testing.assert_close(got, getattr(torch.ops.aten, name)(x) + 1)
        assert [len(trace) for trace in hook.traces] == [1]

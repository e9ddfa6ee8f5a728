"""Exported programs and graph modules, against eager torch."""

import pytest

import graphlab as gl
from graphlab import op
from graphlab.ir.block import Block
from graphlab.ir.dialect import dialect_of
from graphlab.ir.graph import op_counts
from graphlab.ir.hooks.timing import Settings
from tests.torch.archives import PT2, small_module

torch = pytest.importorskip("torch")
ADDMM = gl.Rule("addmm", lambda x, w, b: op.add(op.mm(x, w), b), lambda x, w, b: op.addmm(b, x, w))


def traced(function, *shapes):
    from torch.fx.experimental.proxy_tensor import make_fx

    given = [torch.randn(shape) for shape in shapes]
    return make_fx(function, tracing_mode="fake", pre_dispatch=True)(*given), given


@pytest.mark.parametrize("reader", ["graphlab", "torch"])
def test_an_optimised_file_runs_at_another_size_and_keeps_its_state(tmp_path, reader):
    gl.save(gl.apply(gl.load(PT2), "optimize").result, path := tmp_path / "m.pt2")
    program = torch.export.load(path) if reader == "torch" else gl.to_torch(gl.load(path))
    module, eager, x = program.module(), small_module(), torch.randn(5, 2, 2, 2)
    for _ in range(2):
        torch.testing.assert_close(module(x), eager(x))
    assert any(node.meta.get("nn_module_stack") for node in program.graph.nodes)


@pytest.mark.parametrize(
    ("function", "count"),
    [
        (lambda x, b: torch.mm(x, x) + b, 1),
        (lambda x, b: b + torch.mm(x, x), 1),
        (lambda x, b: torch.add(torch.mm(x, x), b, alpha=2), 0),
        (lambda x, b: torch.mm(x, x) + 1, 0),
        (lambda x, b: torch.mm(x, x) + b.double(), 0),
        (lambda x, b: torch.mm(x, x) + b.expand(2, 3, 3), 0),
        (lambda x, b: (torch.mm(x, x), x.add_(1))[0] + x, 0),
    ],
)
def test_addmm_fuses_only_a_plain_sum(function, count):
    module, _ = traced(function, (3, 3), (3,))
    trace = gl.apply(gl.load(module), ADDMM)
    assert len(trace) == count and isinstance(gl.to_torch(trace.result), torch.fx.GraphModule)


def attention(q, k, v):
    return (q @ k.transpose(-1, -2) / 2).softmax(-1) @ v


def layer_norm(x, scale, bias):
    centred = x - x.mean(-1, keepdim=True)
    return centred / (centred.pow(2).mean(-1, keepdim=True) + 1e-5).sqrt() * scale + bias


@pytest.mark.parametrize(
    ("fused", "function", "shapes"),
    [
        ("gelu", lambda x: x * 0.5 * (1 + torch.erf(x / 2**0.5)), [(3,)]),
        ("silu", lambda x: x * x.sigmoid(), [(3,)]),
        ("linear", lambda x, w, b: x @ w.t() + b, [(2, 3, 4), (5, 4), (5,)]),
        ("layer_norm", layer_norm, [(2, 4), (4,), (4,)]),
        ("rms_norm", lambda x: x * (x.pow(2).mean(-1, keepdim=True) + 1e-6).rsqrt(), [(2, 4)]),
        ("scaled_dot_product_attention", attention, [(1, 2, 3, 4)] * 3),
    ],
)
def test_fusions(fused, function, shapes):
    module, given = traced(function, *shapes)
    trace = gl.apply(gl.load(module), "optimize")
    assert set(op_counts(trace.result)) - {"aten.clone.default"} == {f"aten.{fused}.default"}
    torch.testing.assert_close(gl.to_torch(trace.result)(*given), function(*given))


def test_verify_sees_writes_and_shared_memory():
    def verdict(first, second):
        return gl.verify(*(gl.load(traced(f, (3,))[0]) for f in (first, second))).ok

    assert verdict(lambda x: x.clone(), lambda x: x.clone()) is True
    assert verdict(lambda x: x.clone(), lambda x: x.view(3)) is False
    assert verdict(lambda x: x + 1, lambda x: x.add_(1).clone()) is False


def test_verify_accepts_optimize_and_blames_a_wrong_rule():
    wrong = gl.Rule("wrong", lambda x: op.sin(x), lambda x: op.tanh(x))
    assert gl.verify(gl.apply(gl.load(PT2), "optimize")).ok is True
    assert gl.verify(gl.apply(gl.load(PT2), wrong)).ok is False


def test_calls_outside_aten_are_kept_in_order():
    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.linear, self.scale = torch.nn.Linear(3, 3), torch.nn.Parameter(torch.randn(3))

        def forward(self, x, offset=1.0):
            y = self.linear(x)
            y.add_(offset)
            return {"y": torch.cat([y[:, 1:], y * self.scale], dim=1).to(torch.float64)}

    net, x = Net(), torch.randn(2, 3)
    module = gl.to_torch(gl.apply(gl.load(torch.fx.symbolic_trace(net)), "optimize").result)
    torch.testing.assert_close(module(x), net(x))


def test_the_timer_times_each_op():
    graph = gl.load(traced(lambda x: x.sin().cos(), (3,))[0])
    timer = dialect_of(graph).runtime.timer(graph, {"x_1": torch.ones(3)}, Settings())
    assert set(timer.by_op(2)) == set(gl.schedule(graph))


@pytest.mark.parametrize("seed", range(40))
def test_random_programs(seed):
    from scripts.torch_fuzz import check

    check(seed)


def test_an_op_is_timed_by_its_least_run(monkeypatch):
    from graphlab.dialects.torch.fx import run

    module, (x,) = traced(lambda x: x.relu(), (2,))
    block = Block(gl.load(module))
    name = block.nodes[block.info["inputs"][0]]["name"]
    timer = block.dialect.runtime.timer(block.graph, {name: x.numpy()}, Settings())
    nodes = len(timer.runnable.module.graph.nodes)
    clock = iter([tick for seconds in (5, 1, 9) for tick in (0, seconds) * nodes])
    monkeypatch.setattr(run, "perf_counter", clock.__next__)
    assert list(timer.by_op(3).values()) == [1]


def test_calls_with_the_same_numbers_in_other_lists_get_their_own_shapes():
    from graphlab.dialects.torch.fx.fakes import Fakes

    module, (x,) = traced(torch.relu, (1, 1, 8, 8))
    fakes, pool = Fakes(Block(gl.load(module))), torch.ops.aten.avg_pool2d.default
    calls = [(fakes.of_tensor(x), *window) for window in ([[3, 2]], [[3], [2]])]
    assert [fakes.run(pool, args, {}, "pool").shape[2:] for args in calls] == [(2, 4), (3, 3)]

"""Attention, layout and assertions, against eager torch."""

import pytest

import graphlab as gl
from graphlab.ir.graph import op_counts

torch = pytest.importorskip("torch")
INF, LOWEST = float("inf"), torch.finfo(torch.float32).min
NO_COPY = gl.Rule("no_copy", lambda x: gl.op.clone(x), lambda x: x)
SDPA = "aten.scaled_dot_product_attention.default"


def traced(function, *given):
    from torch.fx.experimental.proxy_tensor import make_fx

    return gl.load(make_fx(function, tracing_mode="fake", pre_dispatch=True)(*given))


@pytest.mark.parametrize(
    ("masked", "fuses", "checks_rows"),
    [
        (lambda s, hide, bias: s + bias, True, True),
        (lambda s, hide, bias: s + torch.where(hide, -INF, 0.0), True, True),
        (lambda s, hide, bias: s + torch.where(hide, LOWEST, 0.0)[None], True, False),
        (lambda s, hide, bias: s.masked_fill(hide, -INF), True, True),
        (lambda s, hide, bias: s.masked_fill(hide, LOWEST), True, False),
        (lambda s, hide, bias: s.masked_fill(torch.ones(3, 3).tril() == 0, -INF), True, False),
        (lambda s, hide, bias: s.masked_fill(torch.ones(3, 3).tril() == 1, -INF), True, False),
        (lambda s, hide, bias: torch.where(~hide, s, torch.full([], LOWEST)) + bias, True, True),
        (lambda s, hide, bias: torch.where(hide, torch.full([], -INF), s), True, True),
        (lambda s, hide, bias: s.masked_fill(hide, -5.0), False, False),
    ],
)
def test_attention_keeps_what_a_query_with_no_key_gives(tmp_path, masked, fuses, checks_rows):
    def attention(q, k, v, hide, bias):
        return masked(q @ k.transpose(-1, -2) / 2, hide, bias).softmax(-1) @ v

    hide = torch.tensor([[1, 1, 1], [0, 1, 0], [0, 0, 0]]).bool()
    bias = torch.randn(3, 3).masked_fill(hide, -INF)
    given = *(torch.randn(1, 2, 3, 4) for _ in range(3)), hide, bias
    result = gl.apply(traced(attention, *given), "optimize").result
    assert (SDPA in op_counts(result), "aten.mean.dim" in op_counts(result)) == (fuses, checks_rows)
    gl.save(result, tmp_path / "m.pt2")
    for run in gl.to_torch(result), gl.to_torch(gl.load(tmp_path / "m.pt2")).module():
        torch.testing.assert_close(run(*given), attention(*given), equal_nan=True)


def test_attention_that_torch_lowered_fuses_again():
    class Net(torch.nn.Module):
        def forward(self, q, k, v, keep):
            return torch.nn.functional.scaled_dot_product_attention(q, k, v, keep) + 1

    given = *(torch.randn(2, 2, 3, 4) for _ in range(3)), torch.ones(3, 3).tril(-1).bool()
    result = gl.apply(gl.load(torch.export.export(Net(), given).run_decompositions()), "optimize")
    assert SDPA in op_counts(result.result)
    torch.testing.assert_close(gl.to_torch(result.result).module()(*given), Net()(*given))


def last(x):
    return x.permute(0, 2, 3, 1)


def first(x):
    return x.permute(0, 3, 1, 2)


@pytest.mark.parametrize(
    ("function", "left"),
    [
        (lambda x, gain: first(last(x).relu() + last(x)), 0),
        (lambda x, gain: first(gain * last(x).sin()), 0),
        (lambda x, gain: x.transpose(1, 2).sin().transpose(-2, -3), 0),
        (lambda x, gain: first(torch.cat([last(x).sin(), last(x)], 3)) @ x[0, 0].t(), 1),
        (lambda x, gain: first(last(x).softmax(-1)), 2),  # the result would become contiguous
        (lambda x, gain: first(last(x).clone(memory_format=torch.contiguous_format)), 2),
        (lambda x, gain: first(last(x).relu_().sin()), 2),
    ],
)
def test_layout_keeps_strides(function, left):
    given = torch.randn(2, 3, 4, 5), torch.randn(3)
    trace = gl.apply(traced(function, *given), "layout")
    names = [name.split(".")[1] for name in op_counts(trace.result).elements()]
    assert sum(name in ("permute", "transpose", "t") for name in names) == left
    found = gl.to_torch(trace.result)(*given)
    torch.testing.assert_close(found, function(*given), check_stride=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * x.sigmoid().to(torch.float32),  # the checked value is fused away
        lambda x: (x * 1).to(torch.float32).sin(),  # another stands for it
        lambda x: (x.cos().to(torch.float32), x.sin())[1],  # nothing reads it
    ],
)
def test_a_check_of_a_type_outlasts_its_value(function):
    net, x = type("Net", (torch.nn.Module,), {"forward": lambda _, x: function(x)})(), torch.ones(3)
    result = gl.apply(gl.load(torch.export.export(net, (x,))), "optimize").result
    assert len(gl.schedule(result)) == 1
    module = gl.to_torch(result).module()
    torch.testing.assert_close(module(x), function(x))
    with pytest.raises(RuntimeError, match="dtype mismatch"):
        module(x.double())


def views_of_one_copy(x):
    y = x.sin()
    return y.t().t(), y.permute(0, 1).t().t()


def a_copy_beside_a_view(x):
    y = x.sin().type_as(x)
    return y[:], y.clone()


def a_copy_beside_a_model(x):
    y = x.sin()
    return y.clone().type_as(y)[:], y


@pytest.mark.parametrize("passes", ["layout", "optimize", NO_COPY])
@pytest.mark.parametrize(
    "function",
    [
        views_of_one_copy,
        a_copy_beside_a_view,
        a_copy_beside_a_model,
        lambda x: [x.t().reshape(4).view(2, 2) for _ in range(2)],  # each reshape is a copy
        lambda x: [x.t().reshape(4).reshape(2, 2) for _ in range(2)],
    ],
)
def test_results_share_what_they_shared(function, passes):
    def shares(results):
        return len({tensor.untyped_storage().data_ptr() for tensor in results}) == 1

    x = torch.randn(2, 2)
    module = gl.to_torch(gl.apply(traced(function, x), passes).result)
    assert shares(module(x)) == shares(function(x))

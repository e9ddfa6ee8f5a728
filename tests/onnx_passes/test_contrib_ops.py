"""Rules that emit onnxruntime's own ops."""

import pytest

import graphlab as gl
from graphlab import op
from graphlab.dialects.onnx.dialect import to_proto
from graphlab.dialects.onnx.opsets.contrib import contrib_schema, runtime_schemas
from graphlab.dialects.onnx.schemas import signature_of
from tests.onnx_passes.texts import ops, parse

QUICK = op["com.microsoft::QuickGelu"]
SWISH = "input x: float32[N, 4]\ny = Mul(x, Sigmoid(x))"
NESTED = """
    function my::F:
      input a
      b = Mul(a, Sigmoid(a))

    input x: float32[N, 4], c: bool[]
    y = If(c)
      then_branch:
        t = my::F(x)
      else_branch:
        t = Mul(x, Sigmoid(x))
"""


def swish(replace):
    return gl.Rule("own", lambda x: op.Mul(x, op.Sigmoid(x)), replace)


def test_every_schema_of_the_runtime_is_read():
    found = [signature_of(contrib_schema(s.domain, s.name)) for s in runtime_schemas().values()]
    assert {"com.microsoft::GroupQueryAttention", "SimplifiedLayerNormalization"} <= {
        signature.type for signature in found
    }


@pytest.mark.parametrize(("text", "steps"), [(SWISH, 1), (NESTED, 2)])
def test_the_domain_is_imported_with_the_step(text, steps):
    g, rule = parse(text), swish(lambda x: QUICK(X=x, alpha=1))
    assert len(gl.find(g, rule)) == steps and "com.microsoft" not in g.graph["opsets"]
    trace = gl.apply(g, rule, "optimize")
    assert trace.counts()["own"] == steps and trace.result.graph["opsets"]["com.microsoft"] == 1
    assert "com.microsoft" in [entry.domain for entry in to_proto(trace.result).opset_import]
    assert gl.verify(trace).ok


def test_an_op_of_the_runtime_in_the_default_domain():
    g = parse(
        "input x: float32[N, 4]\nw = const float32[4] random\ny = RMSNormalization(x, w)", opset=23
    )
    rule = gl.Rule(
        "own",
        lambda x, w, e: op.RMSNormalization(x, w, epsilon=e),
        lambda x, w, e: op.SimplifiedLayerNormalization(x, scale=w, epsilon=e),
    )
    trace = gl.apply(g, rule)
    assert ops(trace.result) == "SimplifiedLayerNormalization" and gl.verify(trace).ok
    assert ops(gl.parse(gl.to_text(trace.result))) == ops(trace.result)


@pytest.mark.parametrize(
    ("replace", "reason"),
    [
        (lambda x: QUICK(x, alpah=1.0), "alpha"),
        (lambda x: op["com.microsoft::QuickGleu"](x), "QuickGelu"),
        (lambda x: op["com.microsoft::BiasGelu"](x), "needs its input 'B'"),
        (lambda x: QUICK(op.Cast(x, to=7)), "takes no int64"),
    ],
)
def test_the_runtimes_schema_is_held_to(replace, reason):
    trace = gl.apply(parse(SWISH), swish(replace))
    assert not trace and reason in trace.notes[0] and trace.result.graph["opsets"] == {"": 21}

"""Why a rule did not fire."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphlab as gl
from graphlab import op
from tests.core.programs import RULES, maker_of, node_named, program, random_programs
from tests.core.test_properties import seeded

RULE = {rule.name: rule for rule in RULES}
CHAIN = gl.Rule(
    "chain",
    lambda x, w: op.Tanh(op.Softmax(op.Sum(op.Mul(op.Elu(x, alpha=2.0), 0.5), w), axis=0)),
    where=lambda x: x.rank == 2,
)
PARTS = ["elu", "mul", "sum", "softmax", "tanh"]


@st.composite
def broken_chains(draw):
    """A program that CHAIN matches but for one thing, with that thing's reason and node."""
    ops = {
        "elu": ["Elu", "<alpha=2.0>", ["start"]],
        "mul": ["Mul", "", draw(st.permutations(["elu", "half"]))],
        "sum": ["Sum", "", ["mul", "w"]],
        "softmax": ["Softmax", "<axis=0>", ["sum"]],
        "tanh": ["Tanh", "", ["softmax"]],
    }
    noise = draw(st.lists(st.sampled_from(["Tanh", "Elu", "Softmax", "Relu"]), max_size=4))
    extra = [f"noise{index} = {kind}(x)" for index, kind in enumerate(noise)]
    outputs, shape, half = ["y"], "2,2", 0.5
    reasons = ["op_type", "inputs", "attribute", "constant", "read_outside", "output", "where"]
    reason = draw(st.sampled_from(reasons))
    if reason == "op_type":
        ops[place := draw(st.sampled_from(PARTS))][0] = "custom.Other"
    elif reason == "inputs":
        ops[place := "sum"][2] += ["w"] * draw(st.integers(1, 3))
    elif reason == "attribute":
        ops[place := draw(st.sampled_from(["elu", "softmax"]))][1] = ""
    elif reason == "constant":
        place, half = "mul", draw(st.sampled_from([0.501, 2, -0.5]))
    elif reason == "read_outside":
        extra.append(f"spy = Abs({(place := draw(st.sampled_from(PARTS[:-1])))})")
    elif reason == "output":
        outputs.append(place := draw(st.sampled_from(PARTS[:-1])))
    else:
        place, shape = "tanh", "2,2,2"
    body = [
        f"{name} = {kind}{attrs}({', '.join(args)})" for name, (kind, attrs, args) in ops.items()
    ]
    graph = program(
        "; ".join(["start = Neg(x)", *body, "y = Neg(tanh)", *extra]),
        f"float[{shape}] x",
        ", ".join(f"float[{shape}] {name}" for name in outputs),
        f"float half = {{{half}}}, float w = {{3}}",
    )
    at = node_named if reason in ("read_outside", "output") else maker_of
    return graph, reason, at(graph, place)


@seeded(200)
@given(broken_chains())
def test_explain_names_the_one_broken_thing_at_its_node(case):
    graph, reason, node = case
    closest = gl.explain(graph, CHAIN)[0]
    assert (closest.reason, closest.node) == (reason, node)
    assert not gl.find(graph, CHAIN)


@seeded(80)
@given(random_programs())
def test_where_explain_reports_a_miss_find_has_no_match(graph):
    for rule in RULES:
        matches = [set(match.nodes) for match in gl.find(graph, rule)]
        explanation = gl.explain(graph, rule)
        assert bool(explanation.matches) == bool(matches)
        for miss in (each for first in explanation for each in (first, *first.others)):
            assert not any(set(miss.matched.values()) <= ops for ops in matches)


def test_a_false_condition_tells_what_it_saw_and_equal_misses_are_grouped():
    gemm = gl.Rule(
        "gemm",
        lambda x, w, b: op.Add(op.MatMul(x, w), b),
        lambda x, w, b: op.Gemm(x, w, b),
        where=lambda x, w, b: x.rank == 2 and w.rank == 2 and b.rank == 1,
    )
    closest = gl.explain(gl.examples.transformer(2), gemm)[0]
    assert (closest.reason, closest.count) == ("where", 12)
    assert "Add 'layer0.attention.query': x ('x') has rank 3" in str(closest)


def declining(x):
    raise gl.Decline(f"{x.name} is not my kind of value")


@pytest.mark.parametrize(
    ("body", "rule", "reason", "words"),
    [
        ("a = MatMul(x, x); s = Sigmoid(a); y = MatMul(x, s)", RULE["siblings"], "cycle", "itself"),
        ("y = Sub(x, w)", RULE["zero"], "same_value", "`x` would have to be both 'x' and 'w'"),
        ("y = Relu(x)", gl.Rule("r", lambda x: op.Relu(x).out(1)), "outputs", "has 1 output"),
        ("y = Relu(x)", gl.Rule("r", lambda x: op.relu(x)), "op_type", "did you mean 'Relu'?"),
        (
            "n = Neg(x); y = Relu(n)",
            gl.Rule("r", lambda x: op.Relu(op.Negg(x))),
            "op_type",
            "mean 'Neg'?",
        ),
        ("y = Elu(x)", gl.Rule("r", lambda x: op.Elu(x, alhpa=1.0)), "attribute", "mean 'alpha'?"),
        ("y = Relu(x)", gl.Rule("r", lambda x: op.Relu(op.Neg(x))), "op_type", "'x' is an input"),
        (
            "y = Relu(x)",
            gl.Rule("r", lambda x: op.Relu(x), where=declining),
            "where",
            "x is not my",
        ),
        (
            "y = Relu(x)",
            gl.Rule("r", lambda x: op.Relu(x), lambda x: op.Rleu(x)),
            "opset",
            "'Relu'",
        ),
        (
            "y = Relu(x)",
            gl.Rule("r", lambda x: op.Relu(x), lambda x: x.value * 2),
            "unknown",
            "constant",
        ),
    ],
)
def test_reasons_and_their_sentences(body, rule, reason, words):
    closest = gl.explain(program(body, weights="float w = {1}"), rule)[0]
    assert closest.reason == reason
    assert words in str(closest)


def test_alternatives_are_named_together():
    (miss,) = gl.explain(program("r = Relu(x); y = Abs(r)"), RULE["abs"])
    assert "where the pattern has Neg or Abs" in str(miss)


def test_a_program_without_the_patterns_ops_is_told_so():
    assert "the program has no Add and no MatMul" in str(
        gl.explain(program("y = Relu(x)"), RULE["gemm"])
    )


@pytest.mark.parametrize("operands", ["t, w", "w, t"])
def test_the_other_order_of_a_commutative_op_does_not_take_the_blame(operands):
    graph = program(f"t = MatMul(x, x); s = Add({operands}); y = Relu(s)", weights="float w = {1}")
    rule = gl.Rule("r", lambda x, w, b: op.Tanh(op.Add(op.MatMul(x, w), b)))
    (miss,) = gl.explain(graph, rule)
    assert (miss.reason, miss.node) == ("op_type", maker_of(graph, "y"))

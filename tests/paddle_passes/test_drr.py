"""The cases of Paddle's DRR, its reasons for a miss and its faults, in our rule language."""
# ruff: noqa: E501 - the tables hold one case a line

import pytest

import graphlab as gl
from graphlab import op
from graphlab.ops.arithmetic import is_lossless_step
from tests.paddle_passes.texts import assert_same_results, ops_of

XY = "input x: float32[2, 2], y: float32[2, 2]\n"


def pir(text):
    return gl.parse(f"dialect pir\n{text}")


def types(graph):
    return [each.type.removeprefix("pd_op.") for each in ops_of(graph)]


def rewritten(graph, *passes):
    result = gl.apply(graph, *passes).result
    gl.check(result)
    return result


FIVE_RULES = [
    gl.Rule(
        "reshapes",
        lambda x, first, second: op.reshape(op.reshape(x, first), second),
        lambda x, second: op.reshape(x, second),
    ),
    gl.Rule(
        "expand",
        lambda value, dtype, shape: op.expand(
            op.full(value=value, dtype=dtype), op.full_int_array(value=shape)
        ),
        lambda value, dtype, shape: op.full(shape=shape, value=value, dtype=dtype),
    ),
    gl.Rule(
        "transposes",
        lambda x, p1, p2: op.transpose(op.transpose(x, perm=p1), perm=p2),
        lambda x, p1, p2: op.transpose(x, perm=[p1[i] for i in p2]),
    ),
    gl.Rule(
        "casts",
        lambda x, first, second: op.cast(op.cast(x, dtype=first), dtype=second),
        lambda x, second: op.cast(x, dtype=second),
        where=lambda x, first, second: is_lossless_step(x.dtype, first, second),
    ),
    gl.Rule(
        "same_cast",
        lambda x, dtype: op.cast(x, dtype=dtype),
        lambda x: x,
        where=lambda x, dtype: x.dtype == dtype,
    ),
]


@pytest.mark.paddle
def test_fourteen_ops_become_seven():
    before = pir(
        """
        filled = full(shape=[3, 16, 1], value=1.5, dtype="float32")
        wide = expand(filled, shape=[4, 3, 16, 16])
        a = relu(reshape(reshape(wide, shape=[16, 3, 4, 16]), shape=[16, 3, 4, 16]))
        b = cast(cast(a, dtype="float64"), dtype="float32")
        out = relu(transpose(transpose(b, perm=[0, 2, 1, 3]), perm=[1, 0, 2, 3]))
        fetch(out, name="out", col=0)
        output out
    """
    )
    after = rewritten(before, FIVE_RULES)
    assert len(types(before)) == 14
    assert types(after) == [
        "full",
        "full_int_array",
        "reshape",
        "relu",
        "transpose",
        "relu",
        "fetch",
    ]
    assert ops_of(after, "transpose")[0].attr("perm") == [2, 0, 1, 3]
    assert_same_results(before, after)


def test_two_casts_through_an_integer_stay():
    graph = pir(f'{XY}a = cast(cast(x, dtype="int32"), dtype="float32")')
    assert len(gl.apply(graph, FIVE_RULES)) == 0


def test_look_alike_ops_that_fan_out_from_shared_values():
    """Twenty ops with five ends and seven outputs; one output is unused."""

    def turn(value, times=1):
        for _ in range(times):
            value = op.transpose(value, perm=[1, 0])
        return value

    def pattern(x):
        inner = turn(x, 2)
        shared = turn(x)
        left, right = op.softmax(turn(shared, 2)), op.softmax(turn(shared))
        both = op.add(turn(left), turn(right))
        return (
            op.softmax(inner),
            inner,
            left,
            op.relu(turn(shared)),
            op.relu(op.softmax(turn(shared, 2))),
            op.relu(both),
            op.tanh(x),
        )

    ends = [op.abs, op.exp, op.sin, op.cos, op.square, op.sigmoid, op.erf]
    rule = gl.Rule("fan", pattern, lambda x: tuple(end(x) for end in ends))
    text = """
x = full(shape=[2, 2], value=1.0, dtype="float32")
shared = transpose(x, P)
right = softmax(transpose(shared, P), axis=-1)
o4 = relu(softmax(transpose(transpose(shared, P), P), axis=-1))
left = softmax(transpose(transpose(shared, P), P), axis=-1)
o3 = relu(transpose(shared, P))
inner = transpose(transpose(x, P), P)
o0 = softmax(inner, axis=-1)
o5 = relu(add(transpose(right, P), transpose(left, P)))
o6 = tanh(x)
""".replace("P", "perm=[1, 0]")
    fetched = {
        "o0": "abs",
        "left": "sin",
        "o3": "cos",
        "o4": "square",
        "o5": "sigmoid",
        "o6": "erf",
    }
    text += "".join(f'fetch({name}, name="{name}", col={n})\n' for n, name in enumerate(fetched))
    before = pir(f"{text}output {', '.join(fetched)}")
    after = rewritten(before, rule, "dce")
    assert (len(types(before)), len(types(after))) == (27, 13)
    ends_read = [each.input() for each in ops_of(after, "fetch")]
    assert {end.name: end.producer.type for end in ends_read} == {
        name: f"pd_op.{op_type}" for name, op_type in fetched.items()
    }


LOOP = """
input x: float32[2]
go = full(shape=[1], value=0.0, dtype="bool")
a: float32[2] = while(go, x)
  body:
    input carried: float32[2]
    b = relu(carried)
    c = exp(b)
    stop = full(shape=[1], value=0.0, dtype="bool")
    output stop, c
"""
MISSES = {
    "the op type differs": (lambda x: op.relu(op.tanh(x)), f"{XY}a = relu(exp(x))", "op_type", "exp"),
    "the operand count differs": (lambda x, y: op.concat([x, y]), f"{XY}a = concat([x, y, x])", "inputs", "3 inputs"),
    "the result count differs": (lambda x: op.split_with_num(x).outs(3), f"{XY}a, b = builtin.split(split_with_num(x, num=2, axis=0))", "outputs", "2 outputs"),
    "a captured attribute is missing": (lambda x, slope: op.relu(x, slope=slope), f"{XY}a = relu(x)", "attribute", "slope"),
    "None meets a real operand": (lambda x: op.layer_norm(x, None, None), f"{XY}g = const float32[2] 1\na = layer_norm(x, g)", "inputs", "layer_norm"),
    "one name meets two values": (lambda x: op.subtract(x, x), f"{XY}a = subtract(x, y)", "same_value", "'y'"),
    "an inner value has another use": (lambda x: op.relu(op.tanh(x)), f"{XY}t = tanh(x)\na = relu(t)\nb = exp(t)", "read_outside", "'t'"),
    "the value is a block argument": (lambda x: op.relu(op.tanh(x)), LOOP, "op_type", "'carried'"),
    "a producer is matched on one side only": (lambda x: op.subtract(op.tanh(x), op.tanh(x)), f"{XY}t = tanh(x)\na = subtract(t, t)", "op_type", "two ops"),
    "an output op has no candidate": (lambda x: (op.relu(x), op.tanh(x)), f"{XY}a = relu(x)", "op_type", "tanh"),
    "two output ops share one candidate": (lambda x: (op.relu(x), op.relu(x)), f"{XY}a = relu(x)", "op_type", "relu"),
    "one capture meets two values": (lambda x, axis: op.softmax(op.softmax(x, axis=axis), axis=axis), f"{XY}a = softmax(softmax(x, axis=0), axis=1)", "attribute", "axis"),
}  # fmt: skip


@pytest.mark.parametrize("name", MISSES)
def test_each_failure_has_its_reason(name):
    pattern, text, reason, words = MISSES[name]
    graph, rule = pir(text), gl.Rule("rule", pattern)
    assert gl.find(graph, rule) == []
    closest = gl.explain(graph, rule)[0]
    assert closest.reason == reason
    assert words in str(closest)


def test_a_false_constraint_says_what_it_saw():
    rule = gl.Rule("rule", lambda x: op.relu(x), where=lambda x: x.rank == 3)
    (miss,) = gl.explain(pir(f"{XY}a = relu(x)"), rule)
    assert miss.reason == "where"
    assert "rank 2" in str(miss)


def test_two_inputs_may_bind_one_value():
    rule = gl.Rule("rule", lambda x, y: op.subtract(x, y))
    assert len(gl.find(pir(f"{XY}a = subtract(x, x)"), rule)) == 1


def test_an_unknown_name_in_a_constraint_is_an_error():
    with pytest.raises(gl.GraphlabError, match="where names 'z'"):
        gl.Rule("rule", lambda x: op.relu(x), where=lambda z: True)


def test_the_higher_benefit_wins_and_ties_go_by_order():
    def to(name, benefit):
        return gl.Rule(name, lambda x: op.relu(x), lambda x: op[name](x), benefit=benefit)

    graph = pir(f"{XY}a = relu(x)")
    assert types(rewritten(graph, [to("exp", 1), to("abs", 2), to("sin", 2)])) == ["abs"]


DROP_SECOND = gl.Rule("first", lambda x, y: op.maximum(x, y), lambda x: op.relu(x))


def test_deletion_follows_use_counts_out_of_the_match():
    graph = pir(f"{XY}kept = exp(y)\na = maximum(x, tanh(sin(kept)))\noutput a, kept")
    assert types(rewritten(graph, DROP_SECOND)) == ["exp", "relu"]


def test_deletion_stops_at_a_block_argument():
    rule = gl.Rule("ones", lambda x: op.exp(op.relu(x)), lambda: op.full(shape=[2], value=1.0))
    (loop,) = ops_of(rewritten(pir(LOOP), rule), "while")
    body = loop.block.children(loop.node)["body"]
    assert [body.nodes[node]["op"] for node in body.ops()] == ["pd_op.full"] * 2
    assert len(body.info["inputs"]) == 1


@pytest.mark.parametrize("source", ["poisson", "bernoulli", "relu_"])
def test_deletion_keeps_an_op_with_effects(source):
    graph = pir(f"{XY}w = param float32[2, 2] random\nb = {source}(w)\na = maximum(x, b)\noutput a")
    assert types(rewritten(graph, DROP_SECOND)) == [source, "relu"]


def test_every_assignment_of_candidates_is_tried():
    rule = gl.Rule(
        "pair",
        lambda x, low, high: (op.softmax(x, axis=low), op.softmax(x, axis=high)),
        where=lambda low, high: (low, high) == (-1, 1),
    )
    graph = pir(f"{XY}a = softmax(x, axis=0)\nb = softmax(x, axis=1)\nc = softmax(x, axis=-1)")
    (match,) = gl.find(graph, rule)
    assert [value.name for value in match.outputs] == ["c", "b"]


def test_a_result_that_the_source_lacks_is_a_spare():
    rule = gl.Rule("top", lambda x: op.max(x), lambda x: op.topk(x, k=1).outs(2)[0])
    after = rewritten(pir(f"{XY}a = max(x, axis=[1], keepdim=true)"), rule)
    assert [len(value.readers) for value in ops_of(after, "topk")[0].outputs] == [0, 0]


def test_a_used_output_without_a_replacement_keeps_its_producer():
    graph = pir(f"{XY}values, places = topk(x, k=1)\na = exp(values)\noutput a, places")
    largest = lambda x: op.max(x, axis=[-1], keepdim=True)  # noqa: E731
    for rule in (
        gl.Rule("shared", lambda x: op.topk(x, k=1), largest, shared=True),
        gl.Rule("partly", lambda x: op.topk(x, k=1).outs(2), lambda x: (largest(x), None)),
    ):
        after = rewritten(graph, rule)
        assert sorted(types(after)) == ["exp", "full", "full_int_array", "max", "topk"]
        assert ops_of(after, "exp")[0].input().producer.type == "pd_op.max"


def test_a_rule_that_matches_its_own_result_is_bounded():
    rule = gl.Rule("grow", lambda x: op.relu(x), lambda x: op.relu(op.abs(x)))
    graph = pir(f"{XY}a = relu(x)")
    trace = gl.apply(graph, gl.rule_pass("grow", [rule], max_sweeps=10))
    assert "not converged" in trace.notes[0]
    with pytest.raises(gl.GraphlabError, match="'grow' matches its own result"):
        gl.apply(graph, rule)

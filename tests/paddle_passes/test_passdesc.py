"""Serialized PassDescs as rules: Paddle's order and terms, without its faults."""
# ruff: noqa: E501 - the tables hold one case a line

import pytest
from google.protobuf import text_format
from hypothesis import given, settings
from hypothesis import strategies as st

import graphlab as gl
from graphlab.dialects.paddle.files.proto import PlainOp, encode_op
from graphlab.dialects.paddle.files.schema import MultiPassDesc
from graphlab.dialects.paddle.passdesc import rules_from_bytes
from tests.paddle_passes.test_declarative import XYZ, legacy, lines, rewritten
from tests.paddle_passes.test_resnet_unit import single
from tests.paddle_passes.texts import assert_same_results, ops_of


def step(op_type, out, attrs=None, **inputs):
    def slots(given):
        return {slot: names.split() for slot, names in given.items()}

    outputs = out if isinstance(out, dict) else {"Out": out}
    return PlainOp(op_type, slots(inputs), slots(outputs), attrs or {})


def serialized(*pairs):
    """Each pair is (pattern ops, replacement ops, "x y old=new", more fields as protobuf text)."""
    message = MultiPassDesc(pass_type="custom")
    for pattern, replace, maps, *more in pairs:
        desc = text_format.Parse(" ".join(more), message.pass_descs.add())
        for ops, side in ((pattern, desc.pattern), (replace, desc.replace)):
            for each in ops:
                encode_op(each, side.add())
        for names in maps.split():
            desc.var_maps.add(pattern_var=names.split("=")[0], replace_var=names.split("=")[-1])
    return message.SerializeToString()


def rules(*pairs):
    return rules_from_bytes(serialized(*pairs))


def shape(name, more=""):
    return f'{{role: kVariable var_name: "{name}" name: "shape" {more}}}'


def of_op(name, index=0, more=""):
    return f'{{role: kOperator op_index: {index} name: "{name}" {more}}}'


def number(value):
    return f'{{name: "" type: INT i: {value}}}'


SIZE = "operation: kSize"
ADD = [step("elementwise_add", "o", X="x", Y="y")], [step("sum", "n", X="x y")], "x y o=n"
RELU = [step("relu", "o", X="x")], [step("softmax", "n", X="x")], "x o=n"
# Paddle lists the outer op first.
TWO_RELUS = [step("relu", "o", X="t"), step("relu", "t", X="x")]


def fc_pair(activation):
    pattern = [step("elementwise_add", "a", X="m", Y="b"), step("mul", "m", X="x", Y="w")]
    pattern += [step("relu", "r", X="a")] * bool(activation)
    fc = step("fc", "n", {"activation_type": activation}, Input="x", W="w", Bias="b")
    mapped = f"pattern_attr {of_op('x_num_col_dims', 1)} replace_attr {of_op('in_num_col_dims')}"
    return pattern, [fc], f"x w b {'r' if activation else 'a'}=n", f"op_attr_maps {{{mapped}}}"


LAYERS = """
input x: float32[2, 3, 4]
w = const float32[4, 4] random
b = const float32[4] random
h = relu(elementwise_add(mul(x, w, x_num_col_dims=2), b))
y = elementwise_add(mul(h, w, x_num_col_dims=2), b)
"""


@pytest.mark.paddle
def test_a_file_gives_rules_that_run_in_paddles_order(tmp_path):
    path = tmp_path / "fc.pb"
    path.write_bytes(serialized(fc_pair("relu"), fc_pair("")))
    imported, before = gl.load_rules(path), legacy(LAYERS)
    trace = gl.apply(before, imported)
    assert [each.rule for each in trace] == ["custom_1", "custom_2"]
    assert lines(trace.result) == ["h = fc(x, w, b)", "y = fc(h, w, b)"]
    assert [len(ops_of_pattern(rule.pattern)) for rule in imported] == [3, 2]
    assert ops_of_pattern(imported[0].replacement) == ["fc"]
    assert_same_results(before, trace.result)


def ops_of_pattern(graph):
    return [data["op"] for data in graph.nodes.values() if data["kind"] == "op"]


def test_each_pair_gets_one_sweep():
    shorter = rules((TWO_RELUS, [step("relu", "n", X="x")], "x o=n"))
    before = legacy(f"{XYZ}a = relu(x)\nb = relu(a)\nc = relu(b)\nd = relu(c)")
    assert lines(rewritten(before, shorter)) == ["b = relu(x)", "d = relu(b)"]
    itself = rules((RELU[0], [step("relu", "n", X="x")], "x o=n"))
    assert len(gl.apply(before, itself[0])) == 4


def test_two_variables_never_bind_one_value():
    (miss,) = gl.explain(legacy(f"{XYZ}a = elementwise_add(x, x)"), rules(ADD))
    assert "one to one" in str(miss)


def test_operands_keep_their_order():
    swapped = legacy(
        LAYERS.replace("mul(h, w, x_num_col_dims=2), b", "b, mul(h, w, x_num_col_dims=2)")
    )
    assert [each.rule for each in gl.apply(swapped, rules(fc_pair("relu"), fc_pair("")))] == [
        "custom_1"
    ]


def test_every_output_slot_of_the_pattern_must_exist():
    turn = step("transpose2", {"Out": "o", "XShape": "s"}, X="x")
    imported = rules(([turn], [step("assign", "n", X="x")], "x o=n"))
    text = XYZ + "{} = transpose2(x, axis=[0, 1])\noutput a"
    assert len(gl.find(legacy(text.format("a, sizes")), imported)) == 1
    assert gl.explain(legacy(text.format("a")), imported)[0].reason == "outputs"


def test_merged_outputs_and_a_replacement_with_no_ops():
    before = legacy(f"{XYZ}a = relu(x)\nb = relu(a)\nc = elementwise_add(b, b)\nd = tanh(a)")
    merged = rewritten(before, rules((TWO_RELUS, [step("relu", "n", X="x")], "x t=n o=n")))
    assert lines(merged) == ["a = relu(x)", "c = elementwise_add(a, a)", "d = tanh(a)"]
    skipped = rewritten(before, rules((TWO_RELUS, [], "x t=x o=x")))
    assert lines(skipped) == ["c = elementwise_add(x, x)", "d = tanh(x)"]


def test_attributes_constrain_but_bookkeeping_does_not():
    attrs = {"axis": 0, "op_namescope": "/elsewhere/", "op_device": "gpu"}
    imported = rules(([step("concat", "o", attrs, X="x y")], ADD[1], ADD[2]))
    graph = legacy(f"{XYZ}a = concat([x, y])\nb = concat([x, y], axis=1)\nc = concat([x, y, z])")
    assert [match.outputs[0].name for match in gl.find(graph, imported)] == ["a"]


def test_a_replacement_may_write_over_an_input_where_the_pattern_does():
    names = {"Scale": "s", "Bias": "b", "Mean": "m", "Variance": "v"}
    pattern = [
        step("conv2d", {"Output": "c"}, Input="x", Filter="w"),
        step("batch_norm", {"Y": "y", "MeanOut": "m1", "VarianceOut": "v1"}, X="c", **names),
        step("relu", "o", X="y"),
    ]
    results = {"Y": "n", "RunningMeanX": "m", "RunningVarX": "v"}
    unit = step(
        "resnet_unit", results, X="x", FilterX="w", ScaleX="s", BiasX="b", MeanX="m", VarX="v"
    )
    after = rewritten(single("paddle"), rules((pattern, [unit], "x w s b m v o=n")))
    (made,) = ops_of(after)
    assert {made.out("RunningMeanX").node, made.out("RunningVarX").node} == set(
        after.graph["state"]
    )


def operation(name, operand):
    return f"operation {{type: {name} {operand}}}"


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        (f"attr {shape('x')} type: kEQ condition_attr {shape('y')}", False),
        (f"attr {shape('x')} type: kNE condition_attr {shape('y')}", True),
        (f'attr {shape("x")} type: kEQ condition_value {{name: "" type: LONGS longs: [-1, 6]}}', True),
        (f"attr {shape('x', 'element_index: -1')} type: kEQ condition_attr {shape('y', 'element_index: 0')}", True),
        (f"attr {shape('x', 'element_index: 2')} type: kEQ condition_value {number(6)}", False),
        (f"attr {shape('x', 'element_index: 0')} type: kLT condition_value {number(6)}", False),
        (f"attr {shape('x', SIZE)} type: kGT condition_attr {shape('y', SIZE)}", True),
        (f"attr {shape('x', SIZE)} type: kGE condition_value {number(3)}", False),
        (f"attr {shape('x', SIZE)} type: kLE condition_value {number(2)}", True),
        (f"attr {shape('x', SIZE)} type: kLT condition_value {number(2)}", False),
        (f"attr {shape('x', SIZE)} type: kEQ condition_value {number(3)} {operation('kAdd', f'value {number(1)}')}", True),
        (f"attr {shape('y', 'element_index: 0')} type: kEQ condition_value {number(2)} {operation('kMod', f'value {number(4)}')}", True),
        (f"attr {shape('y', 'element_index: 0')} type: kEQ condition_value {number(-1)} {operation('kDiv', f'value {number(-4)}')}", True),
        (f"attr {shape('y', 'element_index: 0')} type: kEQ condition_value {number(0)} {operation('kDiv', f'value {number(0)}')}", False),
        (f"attr {shape('y', 'element_index: 0')} type: kEQ condition_value {number(12)} {operation('kMul', 'attr ' + shape('x', SIZE))}", True),
        (f"attr {of_op('axis')} type: kEQ condition_value {number(-1)}", True),
        (f"attr {of_op('axis')} type: kGE condition_value {number(0)}", False),
        (f"attr {of_op('absent')} type: kNE condition_value {number(0)}", False),
    ],
)  # fmt: skip
@pytest.mark.parametrize("field", ["var_attr_conditions", "op_attr_conditions"])
def test_conditions(condition, holds, field):
    graph = legacy("input x: float32[?, 6], y: float32[6]\na = elementwise_add(x, y)")
    assert len(gl.find(graph, rules((*ADD, f"{field} {{{condition}}}")))) == holds


@pytest.mark.parametrize(("name", "axis"), [("kSub", 1), ("kAdd", 3), ("kMul", 2), ("kMod", 0)])
def test_a_computed_attribute(name, axis):
    mapped = f"pattern_attr {shape('x', SIZE)} replace_attr {of_op('axis')}"
    mapped += operation(name, f"value {number(1)}")
    after = rewritten(legacy(f"{XYZ}a = relu(x)"), rules((*RELU, f"op_attr_maps {{{mapped}}}")))
    assert ops_of(after)[0].attrs == {"axis": axis}


def test_maps_may_set_one_element_and_the_shape_of_a_new_variable():
    replace = [step("custom", "t", {"sizes": [0, 0]}, X="x"), step("relu", "n", X="t")]
    last = shape("x", "element_index: -1")
    maps = (
        f"op_attr_maps {{pattern_attr {last} replace_attr {of_op('sizes', 0, 'element_index: 1')}}}",
        f"var_attr_maps {{pattern_attr {shape('x')} replace_attr {shape('t')}}}",
    )
    after = rewritten(legacy(f"{XYZ}a = relu(x)"), rules((RELU[0], replace, "x o=n", *maps)))
    custom = ops_of(after)[0]
    declared = after.nodes[custom.out().node]["shape"]
    assert (custom.attrs, declared) == ({"sizes": [0, 3]}, (2, 3))


MINUS_ONE = f"pattern_attr {shape('x')} replace_attr {of_op('axis')} {operation('kSub', f'value {number(1)}')}"


@pytest.mark.parametrize(
    ("pair", "words"),
    [
        ((*RELU, f"op_attr_maps {{{MINUS_ONE}}}"), "x.shape is a list, where a number is needed"),
        ((*RELU, f"op_attr_maps {{pattern_attr {of_op('a', 3)} replace_attr {of_op('a')}}}"), "no op number 3"),
        ((*RELU, f"var_attr_conditions {{attr {shape('q')} condition_value {number(1)}}}"), "'q' is no variable"),
        ((*RELU, f"var_attr_conditions {{attr {shape('x')}}}"), "either an attribute or a constant"),
        (([], RELU[1], "x"), "no ops"),
        ((RELU[0], RELU[1], "x"), "returns nothing"),
        ((RELU[0], ADD[1], "x o=n"), "uses 'y', which the pattern lacks"),
        ((ADD[0], RELU[1], "x y=n"), "the input 'y' is paired with the result 'n'"),
        ((RELU[0], [step("relu", "x", X="x")], "x o=x"), "overwrites 'x', and the pattern does not"),
        ((RELU[0], [*RELU[1], step("print", "p", In="x")], "x o=n"), "print of the replacement leads to nothing"),
        (([step("relu", "o", X="t"), step("relu", "t", X="o")], [], "o"), "has a cycle"),
        (([step("relu|tanh", "o", X="x")], [], "x o=x"), "no op type"),
    ],
)  # fmt: skip
def test_what_cannot_be_represented_is_refused_with_the_file_name(pair, words, tmp_path):
    path = tmp_path / "bad.pb"
    path.write_bytes(serialized(pair))
    with pytest.raises(gl.GraphlabError, match=r"bad\.pb: pair 1 of 'custom': ") as refusal:
        gl.load_rules(path)
    assert words in str(refusal.value)


@pytest.mark.parametrize(
    "content", [b"", b"\x0a\x01a", b"not a protobuf", b"\x00" * 2**24 + b"\x00"], ids=len
)
def test_a_file_that_is_no_passdesc(content, tmp_path):
    (tmp_path / "bad.pb").write_bytes(content)
    with pytest.raises(gl.GraphlabError, match=r"bad\.pb: .*PassDesc"):
        gl.load_rules(tmp_path / "bad.pb")


def test_names_are_only_text():
    names = {"X": "match", "Y": "__import__('os')"}
    maps = "match __import__('os') o=n"
    imported = rules(
        ([step("elementwise_add", "o", **names)], [step("elementwise_sub", "n", **names)], maps)
    )
    after = rewritten(legacy(f"{XYZ}a = elementwise_add(x, y)"), imported)
    assert lines(after) == ["a = elementwise_sub(x, y)"]


CONDITION = f"attr {shape('w', 'element_index: 0')} type: kLE condition_attr {shape('x', SIZE)}"
SEED = serialized(
    (
        *fc_pair("relu"),
        f"var_attr_conditions {{{CONDITION} {operation('kMod', f'value {number(3)}')}}}",
    ),
    fc_pair(""),
)
_PLACES = st.integers(0, len(SEED) - 1)
_BYTES = st.one_of(st.integers(0, 7), st.sampled_from(b"xwbamnrXY"), st.integers(0, 255))


@settings(derandomize=True, max_examples=600, deadline=None)
@given(st.lists(st.tuples(_PLACES, _BYTES), min_size=1, max_size=3))
def test_a_damaged_passdesc_works_or_is_refused(changes):
    data = bytearray(SEED)
    for place, byte in changes:
        data[place] = byte
    try:
        trace = gl.apply(legacy(LAYERS), rules_from_bytes(bytes(data)))
    except gl.GraphlabError:
        return
    gl.check(trace.result)

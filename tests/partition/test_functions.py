"""ONNX parts are local functions, and any local function inlines."""

import numpy as np
import onnx
import pytest

import graphlab as gl
from graphlab.ir.graph import all_graphs
from tests.layout.programs import assert_same_outputs, op_types, run

MODEL = """<ir_version: 9, opset_import: ["": {opset}, "my": 1]>
main (float[2, 3, 4] x) => (float[2, 3, 4] y) {{ {calls} }}
"""


def model(folder, calls, *functions, opset=18):
    text = MODEL.format(opset=opset, calls=calls)
    for function in functions:
        head = (
            ""
            if function.startswith("<")
            else f'<domain: "my", opset_import: ["": {opset}, "my": 1]>'
        )
        text += f"{head} {function}\n"
    onnx.save(onnx.parser.parse_model(text), folder / "model.onnx")
    return gl.load(folder / "model.onnx")


def inlined(graph, folder):
    result = gl.apply(graph, "inline").result
    assert "functions" not in result.graph and "my" not in result.graph["opsets"]
    gl.save(result, folder / "flat.onnx")
    onnx.checker.check_model(folder / "flat.onnx", full_check=True)
    return result


def test_a_partitioned_model_is_valid_runs_and_inlines_to_what_it_was(tmp_path):
    graph = gl.examples.resnet()
    trace = gl.apply(graph, gl.passes.partition(supported=lambda op: op.type != "Add"))
    gl.save(trace.result, tmp_path / "parts.onnx")
    onnx.checker.check_model(tmp_path / "parts.onnx", full_check=True)
    reopened = gl.load(tmp_path / "parts.onnx")
    assert_same_outputs(graph, reopened)
    result = inlined(reopened, tmp_path)
    assert not gl.diff(graph, result)
    assert {n for _, n in result.nodes(data="name")} == {n for _, n in graph.nodes(data="name")}


BRANCH = """
    input x: float32[2]
    r = Relu(x)
    y = If(bool[] true)
      then_branch:
        a = Tanh(Relu(Neg(r)))
      else_branch:
        b = Relu(x)
"""


@pytest.mark.parametrize(("supported", "steps"), [({"Relu"}, 3), ({"Relu", "If"}, 1)])
def test_a_branch_is_partitioned_inside_or_goes_into_a_part_whole(tmp_path, supported, steps):
    graph = gl.parse(BRANCH)
    trace = gl.apply(graph, gl.passes.partition(supported=supported))
    assert len(trace) == steps
    assert_same_outputs(graph, trace.result)
    assert not gl.diff(graph, inlined(trace.result, tmp_path))


def test_a_part_that_nothing_reads_is_still_a_valid_call():
    graph = gl.parse("input x: float32[2]\ndead = Relu(x)\ny = Tanh(x)\noutput y")
    assert_same_outputs(graph, gl.apply(graph, gl.passes.partition(supported={"Relu"})).result)


def test_attribute_references_defaults_and_nesting(tmp_path):
    graph = model(
        tmp_path,
        "a = my.Outer<slope = 0.5>(x) b = my.Inner(a) y = my.Plain(b)",
        "Outer<slope>(i) => (o) { t = my.Inner<alpha: float = @slope>(i) o = Neg(t) }",
        "Inner<alpha: float = 0.25>(i) => (o) { o = LeakyRelu<alpha: float = @alpha>(i) }",
        "Plain<unset>(i) => (o) { o = Elu<alpha: float = @unset>(i) }",
    )
    result = inlined(graph, tmp_path)
    attrs = [result.nodes[op]["attrs"] for op in gl.schedule(result)]
    assert attrs == [{"alpha": 0.5}, {}, {"alpha": 0.25}, {}]
    assert_same_outputs(graph, result)


def test_omitted_inputs_and_outputs_and_references_inside_a_branch(tmp_path):
    graph = model(
        tmp_path,
        'top = Constant<value_float = 0.5>() y = my.Limit<slope = 0.1>(x, "", top)',
        """Limit<slope>(i, low, high) => (o, spare) {
            yes = Constant<value = bool {1}>()
            o = If(yes) <
                then_branch = g1() => (t) {
                    c = Clip(i, low, high) t = Elu<alpha: float = @slope>(c)
                },
                else_branch = g2() => (e) { e = Neg(i) }>
            spare = Abs(i)
        }""",
    )
    x = run(gl.parse("input x: float32[2, 3, 4]\ny = Identity(x)"))[0]
    wanted = np.where(x < 0, 0.1 * np.expm1(x), np.minimum(x, 0.5))
    np.testing.assert_allclose(run(inlined(graph, tmp_path))[0], wanted, rtol=1e-5)


def test_an_input_handed_back_and_a_result_given_twice_are_copied(tmp_path):
    graph = model(
        tmp_path,
        "a, b, c = my.Same(x) y = Sum(a, b, c)",
        "Same(i) => (i, o, o) { o = Relu(i) }",
    )
    assert op_types(inlined(graph, tmp_path)) == ["Relu", "Identity", "Identity", "Sum"]


def test_each_call_gets_values_and_blocks_of_its_own(tmp_path):
    graph = model(
        tmp_path,
        "t = my.Pick(x) y = my.Pick(t)",
        """Pick(x) => (y) {
            t = Constant<value = bool {1}>()
            y = If(t) <then_branch = g1() => (a) { a = Sin(x) },
                       else_branch = g2() => (b) { b = Cos(x) }>
        }""",
    )
    result = inlined(graph, tmp_path)
    assert len(list(all_graphs(result))) == 5
    assert_same_outputs(graph, result)


def test_a_function_of_an_older_opset_is_converted(tmp_path):
    body = "(i) => (o) { s = ReduceSum<axes = [1]>(i) a = Add(i, s) o = Softmax<axis = 1>(a) }"
    graph = model(tmp_path, "y = my.Old(x)", f'<domain: "my", opset_import: ["": 11]> Old{body}')
    result = inlined(graph, tmp_path)
    assert result.graph["opsets"] == {"": 18}
    assert_same_outputs(model(tmp_path, "y = my.Old(x)", f"Old{body}", opset=11), result)


def test_a_function_that_cannot_be_converted_is_kept_with_a_note(tmp_path):
    function = '<domain: "my", opset_import: ["": 20]> New(i) => (o) { o = Gelu(i) }'
    trace = gl.apply(model(tmp_path, "y = my.New(x)", function), "inline")
    assert not trace and "opset 20 cannot be converted to 18" in trace.notes[0]


def test_the_model_imports_what_only_a_function_did(tmp_path):
    head = '<domain: "my", opset_import: ["com.microsoft": 1]>'
    graph = model(tmp_path, "y = my.F(x)", f"{head} F(i) => (o) {{ o = com.microsoft.Gelu(i) }}")
    assert inlined(graph, tmp_path).graph["opsets"] == {"": 18, "com.microsoft": 1}


def test_functions_that_stand_for_too_many_ops_are_refused(tmp_path):
    doubling = [f"F{n}(i) => (o) {{ t = my.F{n + 1}(i) o = my.F{n + 1}(t) }}" for n in range(28)]
    graph = model(tmp_path, "y = my.F0(x)", *doubling, "F28(i) => (o) { o = Relu(i) }")
    with pytest.raises(gl.GraphlabError, match="would add more than 5,000,000 ops"):
        gl.apply(graph, "inline")

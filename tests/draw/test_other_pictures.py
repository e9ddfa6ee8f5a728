"""Pictures of rules, traces, diffs and near misses."""

import pytest

import graphlab as gl
from graphlab import op
from graphlab.draw.export import figure_of, to_svg
from tests.draw.programs import GEMM, mlp, ops_of, svg_texts, texts

TWICE = gl.Rule("twice", lambda x: op.Relu(op.Gemm(x, x)), lambda x: x)


def with_role(panel, role):
    return [box.title for box in panel.boxes if box.role == role]


def test_a_rule_shows_both_graphs_and_its_condition():
    figure = figure_of(GEMM)
    assert [texts(panel, "op") for panel in figure.panels] == [["− MatMul", "− Add"], ["+ Gemm"]]
    assert texts(figure.panels[0], "input") == ["x", "w", "b"]
    assert figure.notes == ["where x.rank == 2"]


def test_a_replacement_may_be_bare_computed_or_absent():
    assert texts(figure_of(TWICE).panels[1]) == ["x", "result"]
    computed = gl.Rule("fold", lambda w: op.Neg(w), lambda w: -w.value)
    panel = figure_of(computed).panels[1]
    assert (texts(panel), panel.notes) == (["-w.value"], ["computed for each match"])
    assert len(figure_of(gl.Rule("find", lambda x: op.Neg(x))).panels) == 1


def test_named_functions_show_their_source():
    def is_small(c):
        """Not part of the picture."""
        return c.rank == 0

    def inverted(x, c):
        if c.value == 0:
            raise gl.Decline("zero")
        return op.Mul(x, 1 / c.value)

    figure = figure_of(gl.Rule("r", lambda x, c: op.Div(x, c), inverted, is_small))
    assert figure.notes == ["where c.rank == 0"]
    assert figure.panels[1].boxes[0].text == (
        "if c.value == 0:",
        '    raise gl.Decline("zero")',
        "return op.Mul(x, 1 / c.value)",
    )


def test_a_replacement_with_no_source_still_draws():
    rule = gl.Rule("r", lambda w: op.Neg(w), eval("lambda w: -w.value"))
    assert figure_of(rule).panels[1].boxes[0].text == ("computed for each match",)


def test_a_shared_constant_op_does_not_split_a_group():
    graph = gl.parse("""
        input x: float32[2]
        two = Constant(value_float=2.0)
        y = Pow(Relu(Pow(x, two)), two)
    """)
    trace = gl.apply(graph, gl.Rule("square", lambda x: op.Pow(x, 2), lambda x: op.Mul(x, x)))
    figure = figure_of(trace)
    assert len(trace[0].removed) != len(trace[1].removed)
    assert [part.title for part in figure.parts] == ["square × 2"]
    assert figure.subtitle == "2 steps by 1 rule · 1 op fewer"


def test_a_pattern_graph_draws_without_a_dialect():
    assert {"MatMul", "Add", "w"} <= set(svg_texts(to_svg(GEMM.pattern)))


def test_a_trace_shows_each_kind_of_step_once():
    swap = gl.Rule("swap", lambda x: op.Relu(x), lambda x: op.Abs(x))
    trace = gl.apply(mlp(4), GEMM, swap)
    figure = figure_of(trace)
    assert [part.title for part in figure.parts] == ["gemm × 4", "swap × 4"]
    assert figure.subtitle == "8 steps by 2 rules · 4 ops fewer"
    assert [part.title for part in figure_of(trace, pass_name="swap").parts] == ["swap × 4"]
    assert figure_of(trace, limit=1).notes == ["not shown: 4 steps (4 swap)"]
    with pytest.raises(gl.GraphlabError, match="did you mean 'swap'"):
        figure_of(trace, pass_name="swop")


def test_an_empty_trace_and_an_empty_diff_say_so():
    assert "No steps" in svg_texts(to_svg(gl.apply(mlp(1), TWICE)))
    assert "No differences" in svg_texts(to_svg(gl.diff(mlp(1), mlp(1))))


def test_a_diff_groups_places_that_differ_alike():
    graph = mlp(5)
    (part,) = figure_of(gl.diff(graph, gl.apply(graph, GEMM).result)).parts
    assert (part.title, part.subtitle) == ("2 ops become 1", "and 4 more places like it")
    assert with_role(part.panels[0], "removed") == ["MatMul", "Add"]
    assert with_role(part.panels[1], "added") == ["Gemm"]


def test_a_diff_shows_a_changed_attribute_under_one_key():
    a = gl.parse("input x: float32[2, 3]\ny = Softmax(Relu(x), axis=0)")
    b = gl.parse("input x: float32[2, 3]\nspare = const float32[2] 1\ny = Softmax(Relu(x), axis=1)")
    part = figure_of(gl.diff(a, b)).parts[0]
    old, new = (next(b for b in panel.boxes if b.role == "changed") for panel in part.panels)
    assert (old.lines, new.lines, old.key) == (("axis 0",), ("axis 1",), new.key)


def test_a_near_miss_marks_the_wrong_op():
    rule = gl.Rule("r", lambda x, w, b: op.Tanh(op.Sub(op.MatMul(x, w), b)), lambda x: x)
    graph = gl.parse("input p: float32[2, 2]\ny = Relu(Sub(MatMul(Abs(p), Neg(p)), Exp(p)))")
    pattern, model = figure_of(gl.explain(graph, rule)[0]).panels
    assert (with_role(pattern, "matched"), with_role(pattern, "fault")) == (
        ["MatMul", "Sub"],
        ["Tanh"],
    )
    assert with_role(model, "fault") == ["Relu", "the pattern has Tanh"]
    assert {"x: 2×2", "w: 2×2", "b: 2×2"} <= {arrow.label for arrow in model.arrows}


def test_the_rest_of_the_pattern_is_a_ghost():
    rule = gl.Rule("r", lambda x, w: op.MatMul(op.Exp(op.Sin(x)), w), lambda x: x)
    miss = gl.explain(mlp(1), rule)[0]
    figure = figure_of(miss)
    assert with_role(figure.panels[1], "ghost") == ["Sin", "Exp"]
    assert figure.subtitle == miss.message


def test_a_value_read_outside_shows_its_other_reader():
    graph = gl.parse("""
        input x: float32[2, 2], w: float32[2, 2], b: float32[2]
        h = MatMul(x, w)
        y = Add(h, b)
        z = Cos(h)
    """)
    model = figure_of(gl.explain(graph, GEMM)[0]).panels[1]
    assert {box.nodes[0] for box in model.boxes if box.kind == "op"} == ops_of(graph)
    assert "read outside the match" in with_role(model, "fault")


def test_a_misspelt_pattern_is_all_ghost():
    miss = gl.explain(mlp(1), gl.Rule("r", lambda x: op.Rellu(x), lambda x: x))[0]
    assert "Rellu" in svg_texts(to_svg(miss))

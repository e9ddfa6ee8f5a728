"""What the viewer and a notebook are given, checked without a browser."""

import json
from xml.etree import ElementTree

import pytest

import graphlab as gl
from graphlab.draw.viewer import programs
from graphlab.draw.viewer.pages import TraceBook, open_book
from tests.viewer.traces import GEMM, NEVER, TWICE, dense, dense_trace

WIDGET = "application/vnd.jupyter.widget-view+json"
BRANCHES = """
input x: float32[2]
input c: bool[]
y = If(c) reads(x)
  then_branch:
    outer x
    a = Relu(x) as inner
    b = Relu(a)
    output b
  else_branch:
    outer x
    n = Neg(x)
    output n
"""


def svg_text(data):
    return " ".join(ElementTree.fromstring(data["image/svg+xml"]).itertext())


def test_programs_rules_and_steps_show_as_pictures():
    trace = dense_trace(1)
    for subject in (trace.result, GEMM, trace[0], gl.diff(trace.source, trace.result)):
        data = subject._repr_mimebundle_()
        assert "Gemm" in svg_text(data)
        assert data["text/plain"] == repr(subject)


def test_a_trace_shows_as_a_widget_with_a_picture_to_stand_in():
    trace = dense_trace()
    data, _ = trace._repr_mimebundle_()
    assert data[WIDGET]["model_id"] == trace.view().model_id
    assert "gemm × 3" in svg_text(data)
    assert data["text/plain"] == "<trace of 6 steps: gemm × 3, twice × 3>"


def test_what_cannot_be_drawn_says_why_in_a_notebook():
    trace = dense_trace()
    trace.result.add_node("by hand", kind="var", name="extra", dtype=None, shape=None)
    assert "edited by hand" in trace._repr_mimebundle_()["text/plain"]


def test_the_step_is_read_set_and_observed_from_python():
    view, seen = dense_trace().view(step=1), []
    view.observe(lambda change: seen.append(change["new"]), "step")
    assert (view.step, view.selected.rule) == (1, "gemm")
    view.step = -1
    assert view.get_state()["_page"] == "step-6"
    view.set_state({"_page": "step-3"})
    view.set_state({"_page": "program/1"})
    assert (seen, view.selected, view.get_state()["_page"]) == ([5, 2, None], None, "program/1")
    for wrong, message in ((6, "no step 6"), ("gemm", "whole number")):
        with pytest.raises(gl.GraphlabError, match=message):
            view.step = wrong


def test_a_widget_makes_only_the_pages_that_are_asked_for(monkeypatch):
    made, page = [], TraceBook.page
    monkeypatch.setattr(TraceBook, "page", lambda book, key: made.append(key) or page(book, key))
    view, sent = dense_trace(300).view(), []
    assert made == ["step-1", "rule-1"]
    assert len(json.dumps(view.get_state()["_index"])) < 1000
    monkeypatch.setattr(view, "send", sent.append)
    for key in ("step-600", "step-601"):
        view._handle_custom_msg({"key": key}, [])
    assert sent[0]["page"]["title"] == "Step 600 of 600: twice"
    assert "no step 600" in sent[1]["error"]


def test_the_same_trace_gives_the_same_file(tmp_path):
    files = [dense_trace(8).report(tmp_path / name).read_bytes() for name in ("a.html", "b.html")]
    assert files[0] == files[1]


def test_a_step_adds_little_to_a_report(tmp_path):
    sizes = [dense_trace(n).report(tmp_path / "r.html", unfold=0).stat().st_size for n in (10, 110)]
    assert (sizes[1] - sizes[0]) / 200 < 3000


@pytest.mark.parametrize("layers", [7, 13, 40, 500])
def test_opening_every_fold_shows_every_op_once(layers):
    program = dense(layers)
    pages = dict(gl.apply(program, GEMM).view()._book.overview.pages(None))
    shown = [
        dict(page["nodes"][box["nodes"][0]]["tables"][0][1]).get("name", "")
        for page in pages.values()
        for panel in page["panels"]
        for box in panel["boxes"]
        if box.get("nodes") and page["nodes"][box["nodes"][0]]["title"] == "MatMul"
    ]
    assert sorted(shown) == sorted(f"product{n}" for n in range(layers))


def test_a_program_too_hard_to_lay_out_leaves_the_steps(monkeypatch):
    def give_up(*_):
        raise gl.GraphlabError("Graphviz gave up")

    monkeypatch.setattr(programs, "checked_figure", give_up)
    pages = dict(open_book(dense_trace(1)).pages(None))
    assert pages["program"]["subtitle"] == "Graphviz gave up"
    assert pages["step-2"]["title"] == "Step 2 of 2: twice"


def test_nodes_in_nested_blocks_have_their_facts():
    book = open_book(gl.apply(gl.parse(BRANCHES), TWICE))
    for key in ("step-1", "program"):
        (inner,) = [node for node in book.page(key)["nodes"] if "inner" in node["words"]][:1]
        assert ("Removed by step 1: twice", "step-1") in inner["ancestry"]


def test_the_summary_counts_ops_in_blocks_that_went_or_changed():
    assert open_book(gl.apply(gl.parse(BRANCHES), TWICE)).index["summary"] == "1 step · 4 ops → 3"
    unused = gl.parse(f"{BRANCHES}z = Abs(x)\noutput z")
    assert open_book(gl.apply(unused, TWICE, "dce")).index["summary"].endswith("5 ops → 1")


def test_the_copies_of_a_repeat_keep_the_ops_that_prepare_their_operands():
    lines = ["input v0: float32[4, 4]"]
    for n in range(30):
        lines += [f"s{n} = Shape(v{n})", f"a{n} = Relu(v{n})", f"b{n} = Tanh(a{n})"]
        lines += [f"c{n} = Reshape(b{n}, s{n})", f"d{n} = Neg(c{n})", f"v{n + 1} = Abs(d{n})"]
    pages = open_book(gl.parse("\n".join(lines))).overview
    pages.page("program")
    _, repeat = pages.collapsed["program/1"]
    assert len(repeat.copies) >= 29
    for copy in repeat.copies:
        types = sorted(repeat.block.nodes[op]["op"] for op in copy)
        assert types == ["Abs", "Neg", "Relu", "Reshape", "Shape", "Tanh"]


def test_a_rules_page_has_each_function_without_the_rest_of_its_line():
    rule = gl.Rule("r", lambda x: gl.op.Relu(x), lambda x: gl.op.Abs(x), lambda x: x.rank > 0)
    book = open_book(gl.apply(gl.parse("input x: float32[2]\ny = Relu(x)"), rule))
    assert book.page(book.page("step-1")["rule"])["code"] == [
        ("Condition", "lambda x: x.rank > 0"),
        ("Replacement", "lambda x: gl.op.Abs(x)"),
    ]


def test_a_long_ancestry_says_that_it_is_cut():
    lines = [f"v{n + 1} = Relu(v{n})" for n in range(40)]
    trace = gl.apply(gl.parse("\n".join(["input v0: float32[2]", *lines])), TWICE)
    (last,) = [node for node, kind in trace.result.nodes(data="kind") if kind == "op"]
    assert len(trace.ancestry(last).origins) == 40
    told = [text for text, _ in open_book(trace).lineage.of(last)]
    assert told[0] == "Made by step 39: twice"
    assert len(told) < 30 and any("earlier steps" in text for text in told)


def test_explain_takes_rules_that_the_trace_did_not_run():
    index = open_book(dense_trace(1), explain=[NEVER]).index
    assert [group["rule"] for group in index["misses"]] == ["never"]
    assert "misses" not in open_book(dense_trace(1)).index


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"explian": True}, "did you mean 'explain'"),
        ({"theme": "blue"}, "'light', 'dark' or None"),
        ({"step": 9}, "no step 9"),
        ({"step": "gemm"}, "whole number"),
        ({"unfold": "all"}, "number of ops"),
    ],
)
def test_a_bad_option_is_named_and_nothing_is_written(tmp_path, options, message):
    with pytest.raises(gl.GraphlabError, match=message):
        dense_trace(1).report(tmp_path / "r.html", **options)
    assert list(tmp_path.iterdir()) == []


def test_a_verdict_reaches_the_viewer_that_is_on_show():
    trace = dense_trace()
    view = trace.view()
    view.step = 2
    gl.verify(trace)
    assert trace.view() is view and view.step == 2
    assert view.get_state()["_index"]["verdict"]["ok"] is True
    assert trace._repr_mimebundle_()[0][WIDGET]["model_id"] == view.model_id


def test_a_node_lists_every_step_that_touched_it():
    text = "input x: float32[2]\ny = Add(Identity(x), Neg(Neg(x))) as total"
    copy = gl.Rule("copy", lambda x: gl.op.Identity(x), lambda x: x)
    signs = gl.Rule("signs", lambda x: gl.op.Neg(gl.op.Neg(x)), lambda x: x)
    double = gl.Rule("double", lambda x: gl.op.Add(x, x), lambda x: gl.op.Mul(x, 2.0))
    page = open_book(gl.apply(gl.parse(text), copy, signs, double)).page("step-3")
    (total,) = [node for node in page["nodes"] if node["title"] == "Add"]
    assert total["ancestry"][1:] == [
        ("Changed by step 1: copy", "step-1"),
        ("Changed by step 2: signs", "step-2"),
        ("Removed by step 3: double", "step-3"),
    ]


def test_a_text_diff_spells_a_number_alike_on_both_sides():
    text = "input x: float32[2]\ny = Div(x, Constant(value=float32[] 1.4142135))"
    lines = open_book(gl.apply(gl.parse(text), "fold")).page("step-1")["text"]
    assert [line[0] for line in lines if "1.4142135" in line] == ["-", "+"]


@pytest.mark.parametrize("alpha", ["{}.5", "0.5"], ids=["distinct", "merged into one"])
def test_a_wide_op_has_the_same_edges_in_a_view_as_in_the_whole_program(alpha):
    lines = [f"p{n} = Identity(LeakyRelu(x, alpha={alpha.format(n)}))" for n in range(70)]
    joined = f"y = Concat({', '.join(f'p{n}' for n in range(70))}, axis=0)"
    trace = gl.apply(gl.parse("\n".join(["input x: float32[2]", *lines, joined])), "optimize")
    for step in trace[::23]:
        view, program = step.views()[1], step.after
        for node in program:
            for own, whole in ((view.pred, program.pred), (view.succ, program.succ)):
                assert len(own[node]) == len(whole[node])
                assert {n: set(own[node][n]) for n in own[node]} == {
                    n: set(keys) for n, keys in whole[node].items()
                }
    page = open_book(trace).page(f"step-{len(trace)}")
    concat = next(node for node in page["nodes"] if node["title"] == "Concat")
    assert dict(concat["tables"])["Inputs"][-1] == ("…", "46 more")
    assert any(", ..., axis=0)" in line for line in page["text"])


def test_a_shape_may_be_a_list():
    graph = gl.parse("input x: float32[2, 3]\ny = Relu(x)")
    graph.nodes[graph.graph["inputs"][0]]["shape"] = [2, 3]
    page = open_book(graph).page("program")
    assert "2×3" in page["svg"] and ("shape", "2×3") in page["nodes"][-1]["tables"][0][1]


def test_a_page_does_not_depend_on_those_before_it():
    trace = gl.apply(gl.examples.transformer(), "optimize")
    for key, page in TraceBook(trace).pages(0):
        if key.startswith(("step-", "words", "names")):
            assert page | {"rule": ""} == TraceBook(trace).page(key) | {"rule": ""}

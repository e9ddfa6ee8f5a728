"""The numbers on a picture agree with each other, and a notebook's picture suits its cell."""

from xml.etree import ElementTree

import pytest

import graphlab as gl
from graphlab import op
from graphlab.draw.export import figure_of
from graphlab.draw.panels.value_types import known_type
from graphlab.draw.viewer.pages import open_book
from graphlab.ops.inference import Scope


def test_a_closed_block_counts_the_ops_that_it_opens_as():
    lines = ["input v0: float32[4, 4]"]
    for n in range(30):
        lines += [f"b{n} = Tanh(Relu(v{n}))", f"v{n + 1} = Abs(Reshape(b{n}, Shape(v{n})))"]
    book = open_book(gl.parse("\n".join(lines)), fold="closed")
    picture, opened = book.page("program")["svg"], book.page("program/1")["subtitle"]
    assert int(opened.split()[0]) >= 145 and f">{opened} in all<" in picture


def test_equal_rewrites_are_counted_together_though_the_last_takes_more_along():
    lines = [f"y{n} = Mul(Neg(x), shared)" for n in range(6)]
    program = gl.parse("\n".join(["input x: float32[2]", "shared = Exp(x)", *lines]))
    rule = gl.Rule("drop", lambda x, y: op.Mul(op.Neg(x), y), lambda x: op.Abs(x))
    assert [part.title for part in figure_of(gl.apply(program, rule)).parts] == ["drop × 6"]


def test_a_wide_step_is_stacked_in_a_notebook():
    def sum_of(name):
        return lambda x: op.Sum(*(getattr(op, name)(x, alpha=n + 0.5) for n in range(8)))

    terms = ", ".join(f"Elu(x, alpha={n}.5)" for n in range(8))
    program = gl.parse(f"input x: float32[2]\ny = Sum({terms})")
    step = gl.apply(program, gl.Rule("r", sum_of("Elu"), sum_of("Celu")))[0]
    picture = ElementTree.fromstring(step._repr_mimebundle_()["image/svg+xml"])
    places = [panel.get("transform", "") for panel in picture.iterfind(".//*[@class='panel']")]
    before, after = (float(place.split()[1].rstrip(")")) for place in places)
    assert after > before + 100


def test_the_pages_of_many_blocks_share_one_shape_inference(monkeypatch):
    def visits(count):
        lines = ["input v0: float32[2]", "input c: bool[]"]
        for n in range(count):
            lines.append(f"v{n + 1} = If(c) reads(v{n})")
            for branch in ("then_branch", "else_branch"):
                body = [f"outer v{n}", f"r = Neg(Identity(v{n}))", "output r"]
                lines += [f"  {branch}:", *(f"    {line}" for line in body)]
        rule = gl.Rule("copy", lambda x: op.Identity(x), lambda x: x)
        trace, seen, visit = gl.apply(gl.parse("\n".join(lines)), rule), [], Scope._visit
        with monkeypatch.context() as patch:
            patch.setattr(Scope, "_visit", lambda *given: seen.append(1) or visit(*given))
            for step in trace:
                block = step.views()[0]
                assert known_type(block, block.info["outputs"][0]) == ("float32", (2,))
        return len(seen)

    assert visits(24) <= 5 * visits(6)


@pytest.mark.parametrize("make", [gl.examples.mlp, gl.examples.resnet, gl.examples.transformer])
def test_a_view_that_takes_over_from_another_reads_as_a_new_one(make):
    def rows(view):
        return [
            (view.nodes[n], [*view.pred[n].items()], [*view.succ[n].items()]) for n in view.nodes
        ]

    trace = gl.apply(make(), "optimize")
    view = trace[0].views()[0]
    for step in trace:
        rows(view)
        view, fresh = view.later(step.record.end), step.views()[1]
        assert rows(view) == rows(fresh)
        assert not any(node in view.nodes for node in step.removed)

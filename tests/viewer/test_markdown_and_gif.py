"""Markdown with Mermaid, and the animated GIF."""

import re
from itertools import pairwise

import pytest
from markdown_it import MarkdownIt
from PIL import Image, ImageSequence

import graphlab as gl
from graphlab.draw.figures.comparison import chosen_steps
from tests.viewer.traces import HOSTILE, NEVER, WRONG, dense, dense_trace, hostile_trace


def read_markdown(path):
    """The texts of the paragraphs, headings and cells, and the fenced blocks by language."""
    tokens = MarkdownIt("commonmark").enable("table").parse(path.read_text(encoding="utf-8"))
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inline for child in children} == {"text"}
    fences = {"mermaid": [], "diff": []}
    for token in tokens:
        if token.type == "fence":
            fences[token.info].append(token.content)
    return ["".join(child.content for child in children) for children in inline], fences


def labels(diagram):
    """The lines of each label, as Mermaid shows them."""
    lines = [line for label in re.findall('"([^"]*)"', diagram) for line in label.splitlines()]
    assert not re.search(r"[<>&`*_$\\%#]", re.sub(r"#\d+;", "", "".join(lines)))
    return [re.sub(r"#(\d+);", lambda code: chr(int(code[1])), line) for line in lines]


def test_a_trace_has_counts_and_a_diagram_and_a_diff_for_each_step(tmp_path):
    texts, fences = read_markdown(dense_trace(2).draw(tmp_path / "t.md"))
    assert texts[:8] == [
        "Rewrites",
        "4 steps · 9 ops → 5",
        "Rule",
        "Steps",
        "gemm",
        "2",
        "twice",
        "2",
    ]
    assert "Step 4 of 4: twice" in texts
    assert len(fences["mermaid"]) == len(fences["diff"]) == 4
    assert {"before", "− MatMul", "after", "+ Gemm"} <= set(labels(fences["mermaid"][0]))
    assert "+ a0: float32[2, 2] = Gemm(x, w0, b0, alpha=1.0)" in fences["diff"][0]


def test_a_long_trace_says_how_much_of_it_is_shown(tmp_path):
    texts, fences = read_markdown(dense_trace(30).draw(tmp_path / "t.md"))
    assert f"Shown below: {len(fences['mermaid'])} of the 60 steps." in texts
    texts, _ = read_markdown(dense_trace(30).draw(tmp_path / "t.md", steps=[41]))
    assert [text for text in texts if text.startswith("Step ")] == ["Step 42 of 60: twice"]


def test_a_sample_of_steps_has_every_rule_and_the_wrong_step():
    trace = dense_trace(10, WRONG)
    assert {step.rule for step in chosen_steps(trace, None, 4)} == {"gemm", "twice", "wrong"}
    gl.verify(trace)
    assert [step.rule for step in chosen_steps(trace, None, 1)] == ["wrong"]


def test_a_bare_diagram_joins_the_ops_as_the_program_does(tmp_path):
    diagram = gl.draw(dense(1), tmp_path / "p.mmd", names=False).read_text(encoding="utf-8")
    assert diagram.startswith("flowchart ")
    names = dict(re.findall(r'(n\d+)[(\[]+"(\w+)', diagram))
    edges = {(names[a], names[b]) for a, b in re.findall(r"(n\d+) -->.* (n\d+)", diagram)}
    chain = ["x", "MatMul", "Add", "Relu", "Relu", "Tanh", "y"]
    assert edges == set(pairwise(chain))


def test_names_stay_text_in_markdown_and_mermaid(tmp_path):
    trace = hostile_trace(tmp_path)
    texts, fences = read_markdown(trace.draw(tmp_path / "t.md"))
    assert {HOSTILE[0], f"Step 1 of 1: {HOSTILE[0]}"} <= set(texts)
    assert len(fences["mermaid"]) == len(fences["diff"]) == 1
    _, fences = read_markdown(gl.draw(trace.source, tmp_path / "p.md", vars=True))
    shown = "\n".join(labels(fences["mermaid"][0]))
    assert [name for name in HOSTILE[2:] if name not in shown] == []


def test_a_diagram_that_mermaid_would_refuse_is_not_written(tmp_path):
    with pytest.raises(gl.GraphlabError, match="Mermaid shows at most 500"):
        gl.draw(dense(150), tmp_path / "p.md", fold=False, limit=None)
    assert list(tmp_path.iterdir()) == []
    for options in ({}, {"vars": True}):
        _, fences = read_markdown(gl.draw(dense(95), tmp_path / "p.md", fold=False, **options))
        assert 0 < fences["mermaid"][0].count("-->") <= 500


def frames(path):
    with Image.open(path) as image:
        return [(f.info["duration"], f.convert("RGB")) for f in ImageSequence.Iterator(image)]


def test_a_gif_has_a_frame_for_each_step_in_the_colours_of_a_change(tmp_path):
    times, pictures = zip(*frames(dense_trace(2).draw(tmp_path / "t.gif", seconds=0.5)))
    assert times == (500, 500, 500, 1000)
    assert len({picture.tobytes() for picture in pictures}) == 4
    for picture in pictures:
        commonest = [colour for _, colour in sorted(picture.getcolors(), reverse=True)[:6]]
        assert commonest[0] == (255, 255, 255)
        assert any(red > blue + 25 for red, _, blue in commonest)
        assert any(blue > red + 25 for red, _, blue in commonest)


def test_a_gif_of_chosen_steps_and_of_none(tmp_path):
    assert len(frames(dense_trace(2).draw(tmp_path / "t.gif", steps=slice(1, 3)))) == 2
    assert len(frames(gl.apply(dense(1), NEVER).draw(tmp_path / "t.gif"))) == 1


@pytest.mark.parametrize("options", [{"seconds": 0}, {"scale": "big"}, {"steps": "all"}])
def test_a_bad_gif_option_is_named(tmp_path, options):
    with pytest.raises(gl.GraphlabError, match=f"{next(iter(options))}="):
        dense_trace(1).draw(tmp_path / "t.gif", **options)

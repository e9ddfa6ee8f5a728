"""The files: each format, literal names, and the same bytes every time."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import graphlab as gl
from graphlab import op
from graphlab.draw import layout
from graphlab.draw.export import to_svg, write_steps
from graphlab.draw.layout import engine
from graphlab.draw.style import ROLES
from tests.draw.programs import GEMM, mlp, svg_texts

NAMES = [
    'say "hi":0',
    "<b>&amp;</b>",
    "{a|<b> c}",
    "ends in \\",
    "\\N \\l \\G",
    "]]> --> </svg>",
    "$x^2$ %s",
    "卷积 é 🙂",
]


def named(name):
    graph = gl.parse("input x: float32[2]\ny = Relu(x)")
    for node, data in graph.nodes(data=True):
        if node not in graph.graph["outputs"]:
            data["name"] = name
    return graph


def dot_texts(path):
    """The lines of text that Graphviz itself draws for a DOT file."""
    pygraphviz = pytest.importorskip("pygraphviz")
    return svg_texts(pygraphviz.AGraph(str(path)).draw(format="svg", prog="dot"))


@pytest.mark.parametrize("name", NAMES)
def test_names_are_shown_literally(name, tmp_path):
    graph = named(name)
    assert svg_texts(to_svg(graph)).count(name) == 2
    assert dot_texts(graph.draw(tmp_path / "g.dot")).count(name) == 2


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("a\nb\x00\x1b", r"a\nb\x00\x1b"),
        ("\u202e\udc80", r"\u202e\udc80"),
        ("a" * 10_000 + "z", None),
    ],
)
def test_control_characters_are_spelt_out_and_long_names_cut(name, shown, tmp_path):
    shown = shown or f"{'a' * 12}…{'a' * 26}z"
    assert shown in svg_texts(named(name).draw(tmp_path / "g.svg").read_bytes())
    assert shown in dot_texts(named(name).draw(tmp_path / "g.dot"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("pdf", b"%PDF")])
def test_any_name_draws_without_a_word_on_the_terminal(suffix, start, tmp_path, capfd):
    path = named("$\\frac{ 卷🙂\x00\U0010fffd\U00020000").draw(tmp_path / f"g.{suffix}")
    assert path.read_bytes().startswith(start)
    assert capfd.readouterr() == ("", "")


def test_a_png_has_the_svgs_size_and_the_roles_colours(tmp_path):
    step = gl.apply(mlp(1), GEMM)[0]
    image = Image.open(step.draw(tmp_path / "s.png", scale=1)).convert("RGB")
    assert f'width="{image.width}" height="{image.height}"' in to_svg(step)
    left, right = (
        {"#{:02x}{:02x}{:02x}".format(*rgb) for _, rgb in image.crop(box).getcolors(1 << 20)}
        for box in ((0, 0, image.width // 2, image.height), (image.width * 6 // 10, 0, *image.size))
    )
    assert ROLES["removed"].fill in left - right
    assert ROLES["added"].fill in right - left


def test_the_same_bytes_under_any_hash_seed():
    script = """if True:
        import hashlib, graphlab as gl
        from graphlab.draw.export import figure_of, render
        from tests.draw.programs import GEMM, encoder
        graph = encoder(3)
        trace = gl.apply(graph, GEMM)
        miss = gl.explain(graph, gl.Rule("r", lambda x: gl.op.Sin(gl.op.Exp(x)), lambda x: x))[0]
        for subject in (graph, trace, trace[1], GEMM, gl.diff(graph, trace.result), miss):
            for format in ("svg", "dot"):
                print(hashlib.sha256(render(figure_of(subject), format)).hexdigest())
    """
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", script],
            cwd=Path(__file__).parents[2],
            env=os.environ | {"PYTHONHASHSEED": seed},
        )
        for seed in "12"
    )
    assert first == second
    assert len(set(first.split())) == 12


def test_steps_are_numbered_files_and_old_ones_go(tmp_path):
    write_steps(gl.apply(mlp(3), GEMM), tmp_path)
    (tmp_path / "mine.svg").write_text("kept")
    rule = gl.Rule("../a b:卷", lambda x: op.Relu(x), lambda x: op.Abs(x))
    paths = write_steps(gl.apply(mlp(2), rule), tmp_path)
    assert [path.name for path in paths] == ["step-001-_a_b_.svg", "step-002-_a_b_.svg"]
    assert sorted(tmp_path.iterdir()) == [tmp_path / "mine.svg", *paths]
    assert "Step 2 of 2: ../a b:卷" in svg_texts(paths[1].read_bytes())


def test_a_failed_picture_leaves_the_old_file(tmp_path):
    path = tmp_path / "g.svg"
    path.write_text("old")
    with pytest.raises(gl.GraphlabError):
        mlp(1).draw(path, around="nothing")
    assert path.read_text() == "old"


def test_an_unknown_suffix_or_subject_is_named(tmp_path):
    with pytest.raises(gl.GraphlabError, match=r"g\.jpg: .* \.svg, \.png"):
        mlp(1).draw(tmp_path / "g.jpg")
    with pytest.raises(gl.GraphlabError, match="cannot draw a str"):
        gl.draw("model.onnx", tmp_path / "g.svg")


def test_without_graphviz_the_error_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setattr(engine, "is_bundled", lambda: False)
    monkeypatch.setenv("PATH", str(tmp_path))
    layout._solve.cache_clear()
    with pytest.raises(gl.GraphlabError, match="pictures need Graphviz"):
        gl.draw(gl.examples.mlp(), tmp_path / "m.svg")

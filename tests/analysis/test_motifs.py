"""`gl.motifs` finds what recurs, with nothing known about it."""

import random

import pytest

import graphlab as gl
from graphlab import op
from graphlab.rewrite.match.result import Match

LAYER_NORM = "ReduceMean Sub Pow ReduceMean Add Sqrt Div Mul Add"
GELU = "Div Erf Add Mul Mul"


def listed(graph):
    return [(" ".join(motif.ops), motif.count) for motif in gl.motifs(graph)]


def chain(lines):
    return gl.parse("\n".join(["input v0: float32[4]", *lines]))


def test_a_transformer_shows_its_layer_norm_and_gelu_once_each():
    graph = gl.examples.transformer(3)
    found = gl.motifs(graph)
    assert [row for row in listed(graph) if "Sqrt" in row[0]] == [(LAYER_NORM, 6)]
    assert [row for row in listed(graph) if "Erf" in row[0]] == [(GELU, 3)]
    assert [m.saves for m in found] == sorted((m.saves for m in found), reverse=True)
    for motif in found:
        assert len(gl.find(graph, eval(motif.source(), {"gl": gl, "op": op}))) == motif.count
    assert len(gl.motifs(graph, limit=2)) == 2


def test_a_motif_is_found_among_other_ops_in_either_operand_order():
    noise, lines = random.Random(0), []
    for n in range(12):
        other = noise.choice(["Abs", "Neg", "Sin", "Cos", "Floor"])
        operands = noise.sample([f"b{n}", f"c{n}"], 2)
        lines += [f"n{n} = {other}(v{n})", f"a{n} = Relu(n{n})", f"b{n} = Exp(a{n})"]
        lines += [f"c{n} = Tanh(a{n})", f"v{n + 1} = Mul({', '.join(operands)})"]
    assert listed(chain(lines))[0] == ("Relu Exp Tanh Mul", 12)


def test_what_differs_is_left_free():
    lines = [f"v{n + 1} = Elu(Mul(Add(v{n}, 1.0), {n + 2}.0), alpha={n}.5)" for n in range(3)]
    (motif,) = gl.motifs(chain(lines))
    assert "lambda x, scale: op.Elu(op.Mul(op.Add(x, 1.0), scale))" in motif.source()


def test_matches_that_overlap_count_once():
    assert listed(chain(f"v{n + 1} = Relu(v{n})" for n in range(9))) == [("Relu Relu", 4)]


def test_symmetric_trees_are_not_matched_in_every_order(monkeypatch):
    def tree(depth):
        return f"Add({tree(depth - 1)}, {tree(depth - 1)})" if depth else "Mul(v0, v0)"

    made, make = [], Match.__init__
    monkeypatch.setattr(Match, "__init__", lambda *args: made.append(make(*args)))
    found = gl.motifs(chain(f"y{n} = {tree(3)}" for n in range(8)))
    assert (len(found[0].ops), found[0].count) == (15, 8) and len(made) < 100


def test_a_value_that_is_an_output_ends_a_motif():
    lines = [f"a{n} = Exp(v{n})\nv{n + 1} = Neg(a{n})" for n in range(2)]
    assert listed(chain([*lines, "output a0, v2"])) == []


def test_a_convolution_and_its_norm_are_listed_beside_larger_motifs():
    assert ("Conv BatchNormalization", 9) in listed(gl.examples.resnet())


def test_its_picture(tmp_path):
    motif = gl.motifs(gl.examples.transformer())[0]
    assert "Sqrt" in motif.draw(tmp_path / "motif.svg").read_text("utf-8")


def test_the_command(tmp_path, capsys):
    from graphlab.cli.viewing import motifs

    gl.save(graph := gl.examples.transformer(), model := tmp_path / "model.onnx")
    motifs(model, limit=20, source=False)
    assert capsys.readouterr().out.splitlines()[1] == f"  0     32      4  {LAYER_NORM}"
    motifs(model, limit=2, source=True)
    (tmp_path / "rules.py").write_text(capsys.readouterr().out)
    assert [len(gl.find(graph, rule)) for rule in gl.load_rules(tmp_path / "rules.py")] == [4, 6]


def test_a_wrong_limit():
    with pytest.raises(gl.GraphlabError, match="positive whole number"):
        gl.motifs(gl.examples.mlp(), limit=0)

"""The panel builder on its own, as a new kind of picture would use it."""

import subprocess
import sys

import graphlab as gl
from graphlab.draw.export import figure_of
from graphlab.draw.panels.builder import PanelBuilder
from graphlab.ir.block import Block
from tests.draw.programs import mlp, texts


def test_placed_ops_are_joined_and_the_rest_is_counted():
    block, built = Block(mlp(4)), PanelBuilder()
    ops = block.ops()
    built.add_collapsed(block, "layer", "layer 2", ops[3:6])
    built.add_op(block, ops[6])
    for op in ops[3:7]:
        built.join_inputs(block, op)
        built.join_outputs(block, op)
    built.add_arrows()
    panel = built.panel()
    titles = {box.key: box.title for box in panel.boxes}
    assert {(titles[a.source], titles[a.target], a.label) for a in panel.arrows} == {
        ("… 1 more input", "layer 2", ""),
        ("layer 2", "MatMul", "2×4"),
        ("MatMul", "… 1 more use", ""),
    }


def test_the_op_that_fetches_an_output_is_no_hidden_reader():
    graph = gl.parse("dialect paddle\ninput x: float32[2]\ny = tanh(x)\nfetch(y, col=0)\noutput y")
    (panel,) = figure_of(graph, around="y", radius=1).panels
    assert texts(panel, "op", "output", "gap") == ["tanh", "y"]


def test_an_svg_needs_no_matplotlib(tmp_path):
    code = """
import sys, graphlab as gl
assert "networkx" not in sys.modules
gl.draw(gl.parse("input x: float32[2]\\ny = Relu(x)"), sys.argv[1])
assert not {"matplotlib", "PIL", "anywidget"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code, tmp_path / "model.svg"], check=True)

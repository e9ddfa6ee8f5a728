"""The architecture view: its two truths, what it recognises, and that it fits."""

import random
from collections import Counter
from itertools import combinations
from textwrap import indent
from xml.etree import ElementTree

import networkx as nx
import pytest

import graphlab as gl
from gallery.build import u_net
from graphlab import op
from graphlab.draw.architecture.changes import changes_of
from graphlab.draw.architecture.model import Architecture
from graphlab.draw.export import figure_of, to_svg
from graphlab.draw.figures import checked_figure
from graphlab.draw.layout import lay_out
from graphlab.draw.panels.purposes import purpose_of
from graphlab.draw.viewer.architecture import ArchitecturePages
from graphlab.ir import Block
from graphlab.ir.graph import OUTER
from tests.draw.programs import encoder, mlp, svg_texts, tangle


def architecture(subject, **options):
    return checked_figure(subject, {"view": "architecture", **options})


def titles(figure):
    return [box.title for box in figure.panels[0].boxes if box.kind not in ("input", "output")]


def nameless(graph):
    graph = graph.copy()
    for number, data in enumerate(graph.nodes.values()):
        data.pop("meta", None)
        data["name"] = f"v{number}" if data["kind"] == "var" else None
        if "attrs" in data:
            data["attrs"] = {k: v for k, v in data["attrs"].items() if k != "struct_name"}
    return graph


def writers(block, var):
    """A value and the op that makes it, here or in the blocks around."""
    if block.parent and var in block.info["inputs"]:
        operands = block.parent.operands(block.owner)
        return writers(
            block.parent, operands[block.info["inputs"].index(var) - len(block.info["inputs"])]
        )
    if block.parent and "outer" in block.nodes[var]:
        return writers(
            block.parent, block.parent.inputs(block.owner)[OUTER, block.nodes[var]["outer"]]
        )
    return {var, *block.pred[var]}


def assert_true_of(graph, figure):
    """Each op is in one box, each arrow carries values, and nothing overlaps."""
    (panel,), root = figure.panels, Block(graph)
    ops = [node for block in root.walk() for node in block.ops()]
    inner = [box for box in panel.boxes if box.kind not in ("input", "output")]
    assert Counter(node for box in inner for node in box.nodes) == Counter(ops)
    boxes = {box.key: set(box.nodes) for box in panel.boxes}
    homes = root.homes()
    # The calls of a function share its nodes, so its edges are checked on the inlined program.
    for arrow in () if root.functions() else panel.arrows:
        assert arrow.nodes
        for var in arrow.nodes:
            home = homes[var]
            owner = [home.owner] * (var in home.protected)
            assert boxes[arrow.source] & writers(home, var)
            assert boxes[arrow.target] & {var, *home.succ[var], *owner}
    layout = lay_out(panel)
    for a, b in combinations(layout.boxes, 2):
        apart = a.x + a.width <= b.x or b.x + b.width <= a.x
        assert apart or a.y + a.height <= b.y or b.y + b.height <= a.y
    for route in layout.arrows:
        for x, y in route.points:
            assert not any(
                1 < x - box.x < box.width - 1 and 1 < y - box.y < box.height - 1
                for box in layout.boxes
            )


def assert_fits(svg, width=1920, height=1080):
    root = ElementTree.fromstring(svg)
    assert float(root.get("width")) <= width and float(root.get("height")) <= height
    assert min(float(e.get("font-size")) for e in root.iter() if e.get("font-size")) >= 12


PIECES = (
    "{y} = Conv({a}, k)",
    "{y} = Conv({a}, k, strides=[2, 2])",
    "{y} = ConvTranspose({a}, k, strides=[2, 2])",
    "{y} = MatMul({a}, w)",
    "{y} = Relu({a})",
    "{y} = LayerNormalization({a}, g)",
    "{y} = Transpose({a})",
    "{y} = Add({a}, {b})",
    "{y} = Mul({a}, {b})",
    "{y} = Concat({a}, {b}, axis=1)",
    "{y}u = MatMul({a}, w); {y}v = Relu({y}u); {y}w = MatMul({y}v, w); {y} = Add({a}, {y}w)",
    "{y}s = MatMul({a}, {b}); {y}p = Softmax({y}s); {y} = MatMul({y}p, {b})",
    "{y}a = Conv({a}, k); {y}b = Conv({a}, k); {y}c = Conv({a}, k); {y} = Sum({y}a, {y}b, {y}c)",
    "{y} = If(go);   then_branch:;     {y}t = Conv({a}, k);   else_branch:;     {y}e = Neg({b})",
)


def random_layers(seed):
    """Layers wired at random, some of them repeated, in modules that need not be convex."""
    choose, lines, count = random.Random(seed), [], 1
    for _ in range(choose.randint(1, 12)):
        run = [
            (choose.choice(PIECES), choose.choice((1, 1, 2)), choose.randint(1, 4)) for _ in "abc"
        ]
        module = choose.choice(("", "/a", "/a/b", "/c", "/stages.0", "/stages.1"))
        for piece, *back in run[: choose.randint(1, 3)] * choose.randint(1, 3):
            a, b = (f"v{max(0, count - n)}" for n in back)
            first, *rest = piece.format(y=f"v{count}", a=a, b=b).split("; ")
            lines += f"{first} as `{module}/n{count}`", *rest
            count += 1
    head = ["input v0: float32, go: bool[]", "w = const float32[4, 4] 1"]
    head += "k = const float32[4, 4, 1, 1] 1", "g = const float32[4] 1"
    return gl.parse("\n".join(head + lines))


MODELS = {
    "transformer": lambda: gl.examples.transformer(3),
    "resnet": gl.examples.resnet,
    "u_net": u_net,
    "mlp": lambda: mlp(30),
    "odd layer": lambda: encoder(6, odd_one=2),
    "constants only": lambda: gl.parse("a = const float32[2] [1, 2]\ny = Neg(a)"),
    **{f"tangle {seed}": lambda seed=seed: tangle(20 + 9 * seed, seed) for seed in range(6)},
    **{f"layers {seed}": lambda seed=seed: random_layers(seed) for seed in range(86, 98)},
}


@pytest.mark.parametrize("name", MODELS)
def test_each_op_is_in_one_box_and_each_edge_is_real(name):
    graph = MODELS[name]()
    for options in ({"fit": "slide"}, {"fit": "page"}, *({"depth": n} for n in (1, 2, 3, 9))):
        assert_true_of(graph, architecture(graph, **options))


@pytest.mark.parametrize(
    "change", [nameless, lambda g: g, lambda g: gl.apply(g, gl.passes.optimize(opset=23)).result]
)
def test_a_transformer_reads_as_in_its_paper(change):
    figure = architecture(change(gl.examples.transformer(4)))
    (frame,) = figure.panels[0].clusters
    assert "Transformer layer × 4" in frame.title
    inside = [box.title for box in figure.panels[0].boxes if box.cluster]
    assert inside == ["Self-attention", "+", "Layer norm", "Feed-forward", "+", "Layer norm"]
    assert any(" heads × " in text for text in svg_texts(to_svg(figure)))


LAYER = """
w = const float32[4, 4] 1
q = MatMul(h, w); k = MatMul(h, w); v = MatMul(h, w); t = Transpose(k)
s = MatMul(q, t); p = Softmax(s); m = MatMul(p, v); o = MatMul(m, w); a = Add(h, o)
up = MatMul(a, w); act = Relu(up); down = MatMul(act, w); out = Add(a, down)
""".strip().replace("; ", "\n")
HOLDERS = {
    "function": f"""function my::Layer:
  input h
{indent(LAYER, "  ")}
input x: float32[3, 4]
x1 = my::Layer(x)
x2 = my::Layer(x1) as second
y = my::Layer(x2)""",
    "If": f"""input h: float32[3, 4], go: bool[]
y = If(go)
  then_branch:
{indent(LAYER, "    ")}
  else_branch:
    other = Neg(h)""",
    "Loop": f"""input x: float32[3, 4], n: int64[], go: bool[]
y = Loop(n, go, x)
  body:
    input i: int64[], more: bool[], h: float32[3, 4]
{indent(LAYER, "    ")}
    output more, out""",
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_attention_shows_inside_calls_and_control_flow(holder):
    graph = gl.parse(HOLDERS[holder])
    figure = architecture(graph, fit="slide")
    assert {"Self-attention", "Feed-forward"} <= set(titles(figure))
    for depth in (1, 2, 3, 9):
        assert_true_of(graph, architecture(graph, depth=depth))
    (softmax,) = (op for block in Block(graph).walk() for op in block.ops("Softmax"))
    boxes = architecture(graph, highlight=softmax).panels[0].boxes
    assert [box.title for box in boxes if box.role == "highlight"] == ["Self-attention"]


def test_calls_are_drawn_as_the_inlined_program_is():
    graph = gl.parse(HOLDERS["function"])
    inlined = gl.apply(graph, "inline").result
    assert_true_of(inlined, architecture(inlined))
    panels = (architecture(each, color_by="flops").panels[0] for each in (graph, inlined))
    wiring = [
        [(box.title, box.fill) for box in panel.boxes]
        + [(keys.index(a.source), keys.index(a.target), a.label) for a in panel.arrows]
        for panel in panels
        for keys in [[box.key for box in panel.boxes]]
    ]
    assert wiring[0] == wiring[1]
    assert titles(architecture(graph, color_by={"second": 5}))[0] == "Layer × 3"


def test_equal_branches_are_one_box():
    lines = ["input x: float32[N, 4]", "w = const float32[4, 4] 1"]
    lines += [f"a{n} = MatMul(x, w)\nb{n} = Relu(a{n})" for n in range(4)]
    graph = gl.parse("\n".join([*lines, "y = Concat(b0, b1, b2, b3, axis=1)"]))
    figure = architecture(graph)
    assert titles(figure) == ["Linear × 4", "Concat"]
    assert "in parallel" in figure.panels[0].boxes[1].lines
    assert_true_of(graph, figure)


IDIOMS = {
    "RMS norm": "a = Mul(x, x); b = ReduceMean(a, [1]); c = Sqrt(b); y = Div(x, c)",
    "Layer norm": "m = ReduceMean(x, [1]); d = Sub(x, m); a = Mul(d, d); b = ReduceMean(a, [1]); "
    "c = Sqrt(b); r = Reciprocal(c); y = Mul(r, d)",
    "L2 norm": "a = ReduceL2(x, [1]); y = Div(x, a)",
    "Adaptive norm": "s = MatMul(z, w); t = MatMul(z, w); n = LayerNormalization(x, g); "
    "a = Mul(n, s); y = Add(t, a)",
    "Feed-forward": "u = MatMul(x, w); v = MatMul(x, w); a = Relu(u); b = Mul(v, a); "
    "d = MatMul(b, w); y = Add(x, d)",
}


@pytest.mark.parametrize("title", IDIOMS)
def test_an_idiom_is_one_box_unless_its_inside_is_read(title):
    head = "input x: float32[N, 4]; input z: float32[N, 4]; w = const float32[4, 4] 1; "
    text = f"{head}g = const float32[4] 1; {IDIOMS[title]}".replace("; ", "\n")
    assert titles(architecture(gl.parse(f"{text}\noutput y"), depth=1))[0] == title
    assert title not in titles(architecture(gl.parse(f"{text}\noutput y, a"), depth=1))


def test_depth_opens_an_attention():
    graph = gl.examples.transformer(2)
    assert "Self-attention" not in titles(architecture(graph, depth=1))
    assert {"Query", "Key", "Value", "Softmax", "Output"} <= {*titles(architecture(graph, depth=3))}


def test_a_u_net_is_a_u_with_shapes_as_formulas():
    figure = architecture(u_net(), fit="slide")
    assert titles(figure) == ["Stem", "Down 1", "Down 2", "Bottleneck", "Up 1", "Up 2", "Up 3"]
    heights = [round(box.center[1]) for box in lay_out(figure.panels[0]).boxes[1:-1]]
    assert heights == heights[::-1] and heights[:4] == sorted(set(heights))
    assert "→ B×128×H/8×W/8" in svg_texts(to_svg(figure))


def test_the_levels_of_a_u_do_not_fold_into_a_repeat():
    lines = ["input d0: float32[1, 4, 8, 8]", "k = const float32[4, 4, 1, 1] 1"]
    lines += [f"d{n + 1} = Conv(d{n}, k)" for n in range(5)] + ["u5 = Softmax(d5)"]
    for n in reversed(range(1, 5)):
        lines += f"a{n} = Mul(u{n + 1}, d{n})", f"u{n} = Conv(a{n}, k)"
    assert titles(architecture(gl.parse("\n".join(lines)), depth=2)).count("Mul") == 4


def test_a_rule_adds_an_idiom():
    dense = gl.Rule("dense", lambda x, w, b: op.Relu(op.Add(op.MatMul(x, w), b)))
    figure = architecture(gl.examples.mlp((8, 16, 4)), idioms={"Hidden layer": dense})
    assert titles(figure)[0] == "Hidden layer"


def test_marks_land_on_the_box_that_holds_the_op():
    graph = gl.examples.transformer(3)
    softmax = Block(graph).ops("Softmax")[-1]
    boxes = architecture(graph, highlight=softmax).panels[0].boxes
    assert [box.title for box in boxes if box.role == "highlight"] == ["Self-attention"]
    boxes = architecture(graph, color_by={softmax: 7}).panels[0].boxes
    assert [box.title for box in boxes if box.fill] == ["Self-attention"]


def test_a_run_and_a_diff_mark_the_layers_that_changed():
    graph = gl.examples.transformer(6)
    trace = gl.apply(graph, gl.Rule("tanh", lambda x: op.Erf(x), lambda x: op.Tanh(x)))
    difference = gl.diff(graph, trace.result)
    for figure in (architecture(trace), architecture(difference), figure_of(difference)):
        (box,) = (box for box in figure.panels[0].boxes if box.role == "highlight")
        assert box.title == "Feed-forward" and box.lines[-1].startswith("−6 +6")
    assert figure_of(difference).parts


def test_a_new_op_is_counted_at_the_op_that_it_reads_even_if_that_is_node_0():
    text = "input x: float32[2, 2]\na = MatMul(x, x)\ny = Softmax(a) as last\n"
    old = gl.parse(text)
    first, last = gl.node(old, "x"), gl.node(old, "last")
    assert first == 0
    old = nx.relabel_nodes(old, {first: last, last: first})
    old.graph["inputs"] = (last,)
    changes = changes_of(gl.diff(old, gl.parse(text + "z = Neg(y)\noutput y, z")))
    assert [node for node, counts in changes.at.items() if counts["+"]] == [0]


@pytest.mark.parametrize(("fit", "size"), [("slide", (1920, 1080)), ((900, 700), (900, 700))])
def test_any_picture_fits(fit, size):
    graph = gl.examples.transformer(6)
    trace = gl.apply(gl.examples.resnet(), "optimize")
    for subject in (graph, trace, trace[0], gl.examples.mlp()):
        assert_fits(to_svg(subject, fit=fit), *size)


def test_fit_says_what_it_closed():
    figure = architecture(gl.examples.transformer(6), depth=4, fit=(700, 400))
    assert figure.notes[0].startswith("closed to fit: ")
    assert_fits(to_svg(figure), 700, 400)


@pytest.mark.parametrize(
    "options",
    [{"fit": "poster"}, {"fit": (0, 5)}, {"depth": -1}, {"idioms": ["gemm"]}, {"vars": True}],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(gl.GraphlabError, match=next(iter(options))):
        architecture(gl.examples.mlp(), **options)


def test_a_box_opens_in_place():
    pages = dict(ArchitecturePages(gl.examples.transformer(2), {}).pages(None))
    links = {b.get("opens") for page in pages.values() for b in page["panels"][0]["boxes"]}
    assert links - {None} == pages.keys() - {"program"}
    (page,) = (page for page in pages.values() if page["title"] == "Self-attention")
    assert {"Query", "Feed-forward"} <= set(svg_texts(page["svg"]))


def test_context_ops_say_what_they_are():
    graph = nameless(gl.examples.transformer(1))
    block = Block(graph)
    said = [purpose_of(block, add) for add in block.ops("Add")]
    assert [word for word in said if word] == ["query", "key", "value"]


def test_skips_that_nest_very_deeply_are_drawn():
    lines = ["input x0: float32[N, 4]", "w = const float32[4, 4] 1"]
    lines += [f"x{n + 1} = MatMul(x{n}, w)" for n in range(400)] + ["u400 = Neg(x400)"]
    lines += [f"u{n} = Add(u{n + 1}, x{n})" for n in reversed(range(400))]
    graph = gl.parse("\n".join(lines))
    assert_true_of(graph, architecture(graph, fit="slide"))


@pytest.mark.parametrize("suffix", ["md", "mmd", "dot"])
def test_other_formats_take_the_view(tmp_path, suffix):
    graph = gl.examples.transformer(2)
    for subject in (graph, gl.apply(graph, "dce")):
        path = gl.draw(subject, tmp_path / f"figure.{suffix}", view="architecture")
        assert "forward" in path.read_text("utf-8")


def test_a_notebook_shows_a_large_program_as_its_architecture():
    for layers, is_large in ((1, False), (6, True)):
        svg = gl.examples.transformer(layers)._repr_mimebundle_()["image/svg+xml"]
        assert ("Feed-forward" in svg_texts(svg)) == is_large


def test_sizes_that_only_a_run_tells_have_names():
    graph = gl.parse("input x: float32[N]\ny = NonZero(x)\nz = Tile(y, [1, 4])\noutput y, z")
    texts = svg_texts(to_svg(graph, view="architecture"))
    assert {"1×n1", "1×4n1"} <= set(texts)


def test_a_notebook_works_out_an_architecture_once(monkeypatch):
    graph, made, build = gl.examples.transformer(6), [], Architecture.__init__
    monkeypatch.setattr(Architecture, "__init__", lambda *given: made.append(build(*given)))
    view = graph.view()
    graph.clear()
    data, _ = view._repr_mimebundle_()
    assert "Feed-forward" in svg_texts(data["image/svg+xml"])
    assert len(made) == 1

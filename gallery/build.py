"""Rebuilds the gallery from the registry: `python run.py gallery`.

Each built-in rule and pass needs a program on which it fires, at examples/DIALECT/NAME.gl. A first
line such as `# options: {"min_size": 1}` configures the pass.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import graphlab as gl
from graphlab._support.plugins import BUILT_IN, load_plugin
from graphlab.draw.export import to_svg
from graphlab.ir.dialect import dialect_named
from graphlab.rewrite.registry import built_in_rules

HERE = Path(__file__).parent
FORMATS = {"onnx": "ONNX", "paddle": "Paddle legacy", "pir": "PIR", "torch": "PyTorch"}


class Entry(NamedTuple):
    """One rule or pass, with the formats in which it has an example."""

    section: str
    name: str
    item: Any
    dialects: list[str]

    def trace(self, dialect: str) -> gl.Trace:
        path = example(dialect, self.name)
        options = re.search(r"^# options: (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
        chosen = self.item(**json.loads(options[1])) if options else self.name
        trace = gl.apply(gl.load(path), chosen)
        if not trace:
            raise SystemExit(f"{self.name} does nothing to {path}: {trace.notes}")
        return trace


def example(dialect: str, name: str) -> Path:
    return HERE / "examples" / dialect / f"{name}.gl"


def entries() -> Iterator[Entry]:
    for name in BUILT_IN["passes"]:
        dialects = [dialect for dialect in FORMATS if example(dialect, name).exists()]
        yield Entry("Passes", name, load_plugin("passes", name), dialects or ["onnx"])
    for section, dialects in (
        ("Rules for ONNX", ["onnx"]),
        ("Rules for Paddle", ["paddle", "pir"]),
        ("Rules for PyTorch", ["torch"]),
    ):
        rules = {dialect: built_in_rules(dialect_named(dialect)) for dialect in dialects}
        for name, rule in {k: v for found in rules.values() for k, v in found.items()}.items():
            yield Entry(section, name, rule, [d for d in dialects if name in rules[d]])


def u_net(widths: tuple[int, ...] = (16, 32, 64, 128)) -> Any:
    """A U-Net with no names, whose weights are all 0."""
    lines = ["input image: float32[batch, 3, height, width]"]

    def weight(*shape: int) -> str:
        lines.append(f"w{len(lines)} = const float32{list(shape)} 0")
        return f"w{len(lines) - 1}"

    def step(call: str) -> str:
        lines.append(f"v{len(lines)} = {call}")
        return f"v{len(lines) - 1}"

    def convs(x: str, given: int, width: int) -> str:
        for before in (given, width):
            x = step(f"Relu(Conv({x}, {weight(width, before, 3, 3)}, pads=[1, 1, 1, 1]))")
        return x

    skips = [x := convs("image", 3, widths[0])]
    for given, width in pairwise(widths):
        skips.append(x := convs(f"MaxPool({x}, kernel_shape=[2, 2], strides=[2, 2])", given, width))
    for skip, width in zip(skips[-2::-1], widths[-2::-1]):
        up = step(f"ConvTranspose({x}, {weight(2 * width, width, 2, 2)}, strides=[2, 2])")
        x = convs(f"Concat({skip}, {up}, axis=1)", 2 * width, width)
    last = f"mask = Conv({x}, {weight(2, widths[0], 1, 1)})"
    return gl.parse("\n".join([*lines, last]))


def showpieces() -> Iterator[tuple[str, str, str, Any, dict[str, Any]]]:
    """The pictures that are not of one rule: file name, title, caption, subject, options."""
    resnet, encoder = gl.examples.resnet(), gl.examples.transformer(12)
    optimized = gl.apply(resnet, "optimize")
    gl.verify(optimized)
    step = [step for step in optimized if step.rule == "fold_batch_norm"][1]
    caption = '`gl.draw(g, path, view="architecture", fit="slide")` is the figure for a talk.'
    slide = {"view": "architecture", "fit": "slide"}
    yield "architecture", "An architecture", caption, encoder, slide | {"title": "A transformer"}
    caption = "A U-shaped net, found from its structure alone."
    yield "unet", "A U-Net", caption, u_net(), slide | {"title": "A U-Net"}
    caption = '`trace.draw(path, view="architecture")` shows which layers a run changed.'
    yield "changed", "What a run changed", caption, gl.apply(encoder, "optimize"), slide
    yield "step", "One step", "`trace[i].draw(path)`, after `gl.verify(trace)`.", step, {}
    caption = "`gl.draw(g, path)` shows twelve equal layers as one, with their count."
    yield "model", "A whole model", caption, gl.apply(encoder, "optimize").result, {}
    caption = '`gl.draw(g, path, color_by="flops")` shows where the work is.'
    yield "flops", "A model by cost", caption, optimized.result, {"color_by": "flops"}
    before = gl.examples.mlp((8, 16, 4))
    caption = "`gl.diff(a, b).draw(path)` compares any two programs of one format."
    yield "diff", "A diff", caption, gl.diff(before, gl.apply(before, "optimize").result), {}
    diamond = gl.parse(
        """
        input x: float32[N, 8]
        a = Relu(Mul(x, x))
        u = Erf(a)
        y = Relu(Add(a, u))
        """
    )
    caption = "`gl.parts(g, supported=...)` shows the parts, and the op that keeps them apart."
    yield "parts", "A partition", caption, gl.parts(diamond, supported={"Add", "Mul", "Relu"}), {}
    gemm = gl.Rule(
        "gemm",
        pattern=lambda x, w, b: gl.op.Add(gl.op.MatMul(x, w), b),
        replace=lambda x, w, b: gl.op.Gemm(x, w, b),
        where=lambda x, w, b: x.rank == w.rank == 2 and b.shape == w.shape[1:],
    )
    caption = "`gl.explain(g, rule)[0].draw(path)` marks where the pattern and the model part."
    yield "miss", "A near miss", caption, gl.explain(gl.examples.transformer(1), gemm)[0], {}


def pictures(entry: Entry) -> dict[str, str]:
    """An entry's figures by file name: of the step if there is one, and else of the whole run."""
    traces = {dialect: entry.trace(dialect) for dialect in entry.dialects}
    return {
        f"{dialect}-{entry.name}.svg": to_svg(t[0] if len(t) == 1 else t, title=entry.name)
        for dialect, t in traces.items()
    }


def summary(item: Any) -> str:
    """The first two sentences of a description or docstring."""
    text = " ".join((item.__doc__ if callable(item) else item.description).split())
    return " ".join(re.split(r"(?<=\.)\s", text)[:2])


def page() -> str:
    lines = [
        "# Gallery",
        "Every built-in pass and rule, on a small example that the tests also run through "
        "`gl.verify`. `python run.py gallery` rebuilds this page.",
        "[Pictures](#pictures) · [Passes](#passes) · [Rules for ONNX](#rules-for-onnx) · "
        "[Rules for Paddle](#rules-for-paddle) · [Rules for PyTorch](#rules-for-pytorch)",
        "## Pictures",
    ]
    for name, title, caption, _, _ in showpieces():
        lines += [f"### {title}", caption, f"![{title}](figures/{name}.svg)"]
    for entry in entries():
        if f"## {entry.section}" not in lines:
            lines.append(f"## {entry.section}")
        links = [
            f"{FORMATS[d]}: [program](examples/{d}/{entry.name}.gl), "
            f"[figure](figures/{d}-{entry.name}.svg)"
            for d in entry.dialects
        ]
        figure = f"![{entry.name}](figures/{entry.dialects[0]}-{entry.name}.svg)"
        lines += [f"### {entry.name}", summary(entry.item), figure, " · ".join(links)]
    return "\n\n".join(lines) + "\n"


def main() -> None:
    figures = {
        f"{name}.svg": to_svg(subject, **options) for name, _, _, subject, options in showpieces()
    }
    for entry in entries():
        figures |= pictures(entry)
    folder = HERE / "figures"
    folder.mkdir(exist_ok=True)
    for old in folder.glob("*.svg"):
        old.unlink()
    for name, svg in figures.items():
        (folder / name).write_text(svg, encoding="utf-8")
    (HERE / "README.md").write_text(page(), encoding="utf-8")
    print(f"Wrote {len(figures)} figures and {HERE / 'README.md'}")


if __name__ == "__main__":
    main()

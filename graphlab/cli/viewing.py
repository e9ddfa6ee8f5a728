"""The commands that show one model."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from textwrap import indent
from typing import Any
from zlib import crc32

import click

import graphlab as gl
from graphlab._support.formatting import visible
from graphlab.cli import options
from graphlab.cli.options import option
from graphlab.cli.terminal import say, say_source

_VIEW_OF = dict.fromkeys(["around", "between", "vars", "unfold"], "ops") | {"depth": "architecture"}


@options.model("model")
@options.picture(required=True)
@option("--around", metavar="NAME", help="Only near this op or value.")
@option("--radius", type=int, help="How many ops far --around reaches.")
@option("--between", nargs=2, metavar="FROM TO", help="Only between two values.")
@option("--color-by", metavar="MEASURE", help="flops, parameters, memory or time.")
@option("--vars", is_flag=True, help="Draw values as nodes too.")
@option("--unfold", is_flag=True, help="Draw every repeat of a block.")
@option("--view", type=click.Choice(["ops", "architecture"]), help="What a box stands for.")
@option("--depth", type=int, help="How many levels of the architecture to show.")
@option("--fit", metavar="SIZE", help="slide, page or WIDTHxHEIGHT.")
def draw(model: Path, output: Path, **given: object) -> None:
    """Draw a model."""
    chosen: dict[str, Any] = {k: v for k, v in given.items() if v is not None and v is not False}
    for name in chosen:
        if (view := _VIEW_OF.get(name)) and view != chosen.get("view", "ops"):
            raise gl.GraphlabError(f"--{name} goes with --view {view}")
    if "radius" in chosen and "around" not in chosen:
        raise gl.GraphlabError("--radius goes with --around")
    if chosen.pop("unfold", False):
        chosen["fold"] = False
    say(f"Wrote {gl.draw(gl.load(model), output, **chosen)}")


@options.model("model")
@option("--full", is_flag=True, help="With all weights and metadata.")
@option("--checksums", is_flag=True, help="With one for each weight.")
def show(model: Path, full: bool, checksums: bool) -> None:
    """Print a model as text, one op a line."""
    graph = gl.load(model)
    say_source(gl.to_text(graph, brief=not full).rstrip("\n"))
    if checksums:
        say("\n".join(_checksums(graph)))


def _checksums(graph: gl.Program) -> Iterator[str]:
    """Comments by which a line diff sees a change in elements that the text leaves out."""
    import numpy as np

    from graphlab.ir.block import Block
    from graphlab.ir.weights import MissingWeight

    for block in Block(graph).walk():
        for var, data in block.nodes.items():
            stored = None if "op" in data or "outer" in data else block.stored(var)
            if stored is not None and not isinstance(stored, MissingWeight):
                array = np.asarray(stored)
                raw = repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
                yield f"# {visible(data['name'])}: {crc32(raw):08x}"


@options.model("model")
@option("--json", "as_json", is_flag=True, help="Print JSON.")
@options.dim
def stats(model: Path, as_json: bool, dim: Sequence[str]) -> None:
    """Count a model's ops, parameters, FLOPs and memory."""
    result = gl.stats(gl.load(model), dims=options.sizes(dim))
    say(json.dumps(result.to_dict(), indent=2) if as_json else result)


@options.model("model")
@option("--limit", type=click.IntRange(1), default=20, help="The most motifs to list.")
@option("--source", is_flag=True, help="Print them as a file of rules.")
def motifs(model: Path, limit: int, source: bool) -> None:
    """List the subgraphs that recur, by the ops that fusing them would save."""
    found = gl.motifs(gl.load(model), limit=limit)
    if source:
        listed = indent("".join(f"{motif.source()},\n" for motif in found), "    ")
        say_source(f"import graphlab as gl\nfrom graphlab import op\n\nRULES = [\n{listed}]")
    else:
        say(repr(found))

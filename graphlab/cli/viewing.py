"""The commands that show one model."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from textwrap import indent
from typing import Annotated, Any
from zlib import crc32

from typer import Option

import graphlab as gl
from graphlab._support.formatting import visible
from graphlab.cli.options import Dims, Model, sizes
from graphlab.cli.terminal import say


def draw(
    model: Model,
    output: Annotated[Path, Option("-o", "--output", help=".svg, .png, .pdf, .dot, .md or .html.")],
    around: Annotated[
        str | None, Option(metavar="NAME", help="Only near this op or value.")
    ] = None,
    radius: Annotated[int | None, Option(help="How many ops far --around reaches.")] = None,
    between: Annotated[
        tuple[str, str] | None, Option(metavar="FROM TO", help="Only between two values.")
    ] = None,
    color_by: Annotated[
        str | None, Option(metavar="MEASURE", help="flops, parameters, memory or time.")
    ] = None,
    with_vars: Annotated[bool, Option("--vars", help="Draw values as nodes too.")] = False,
    unfold: Annotated[bool, Option("--unfold", help="Draw every repeat of a block.")] = False,
    view: Annotated[str | None, Option(metavar="KIND", help="ops or architecture.")] = None,
    depth: Annotated[
        int | None, Option(help="How many levels of the architecture to show.")
    ] = None,
    fit: Annotated[str | None, Option(metavar="SIZE", help="slide, page or WIDTHxHEIGHT.")] = None,
) -> None:
    """Draw a model."""
    options = {"around": around, "radius": radius, "between": between, "color_by": color_by}
    options |= {"vars": with_vars or None, "fold": False if unfold else None}
    options |= {"view": view, "depth": depth, "fit": fit}
    chosen: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    say(f"Wrote {gl.draw(gl.load(model), output, **chosen)}")


def show(
    model: Model,
    full: Annotated[bool, Option("--full", help="With all weights and metadata.")] = False,
    checksums: Annotated[bool, Option("--checksums", help="With one for each weight.")] = False,
) -> None:
    """Print a model as text, one op a line."""
    graph = gl.load(model)
    say(gl.to_text(graph, brief=not full).rstrip("\n"))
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


def stats(
    model: Model,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    dim: Dims = None,
) -> None:
    """Count a model's ops, parameters, FLOPs and memory."""
    result = gl.stats(gl.load(model), dims=sizes(dim))
    say(json.dumps(result.to_dict(), indent=2) if as_json else result)


def motifs(
    model: Model,
    limit: Annotated[int, Option(min=1, help="The most motifs to list.")] = 20,
    source: Annotated[bool, Option("--source", help="Print them as a file of rules.")] = False,
) -> None:
    """List the subgraphs that recur, by the ops that fusing them would save."""
    found = gl.motifs(gl.load(model), limit=limit)
    if source:
        listed = indent("".join(f"{motif.source()},\n" for motif in found), "    ")
        say(f"import graphlab as gl\nfrom graphlab import op\n\nRULES = [\n{listed}]")
    else:
        say(repr(found))

"""The command that changes a model's inputs and outputs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import graphlab as gl
from graphlab.cli import options
from graphlab.cli.options import option
from graphlab.cli.terminal import say, table
from graphlab.errors import GraphlabError

if TYPE_CHECKING:
    from graphlab.ir.graph import Dim

Texts = Sequence[str]
_repeated = partial(option, multiple=True)
_SHOWN = 8  # inputs, and outputs


@options.model("model")
@options.result
@_repeated("--shape", metavar="INPUT=N,3,224,224", help="An input's shape; ? is any size.")
@_repeated("--dim", metavar="NAME=SIZE", help="A named size, in all inputs.")
@_repeated("--from", "start", metavar="VALUE", help="Cut here: these are the inputs.")
@_repeated("--to", "end", metavar="VALUE", help="Cut here: these are the outputs.")
@_repeated("--expose", metavar="VALUE", help="One more output.")
@_repeated("--rename", metavar="OLD=NEW", help="A value's or an op's name.")
def edit(
    model: Path,
    output: Path,
    shape: Texts,
    dim: Texts,
    start: Texts,
    end: Texts,
    expose: Texts,
    rename: Texts,
) -> None:
    """Cut a model, add outputs, set its shapes and rename, in this order. Options can repeat."""
    from graphlab.io import refuse_conversion

    shapes: dict[str, list[Dim] | Dim] = {
        name: [_size(size) for size in text.strip("[]()").split(",") if size.strip()]
        for name, text in options.pairs(
            "--shape", shape, "INPUT=SHAPE, such as x=1,3,224,224"
        ).items()
    }
    dims = options.pairs("--dim", dim, options.DIM_FORM)
    shapes |= {name: _size(text) for name, text in dims.items()}
    names = options.pairs("--rename", rename, "OLD=NEW, such as input.1=image")
    if not (shapes or start or end or expose or names):
        choices = "--shape, --dim, --from, --to, --expose or --rename"
        raise GraphlabError(f"nothing to do: give {choices}")
    program = gl.load(model)
    refuse_conversion(program, output)  # before the work, which runs the model
    if start or end:
        program = gl.extract(program, inputs=start or None, outputs=end or None)
    if expose:
        program = gl.expose(program, expose)
    if shapes:
        program = gl.set_shapes(program, shapes)
    if names:
        program = gl.rename(program, names)
    gl.save(program, output)
    say(_interface(program))
    say(f"Wrote {output}")


def _size(text: str) -> Dim:
    text = text.strip()
    if text.removeprefix("-").isdecimal():
        return int(text)
    if text[:1].isdecimal():
        raise GraphlabError(f"{text!r} is no size: give numbers or names, with commas between")
    return text


def _interface(program: gl.Program) -> str:
    from graphlab.ir.block import Block
    from graphlab.ir.graph import shape_text

    block, rows = Block(program), list[tuple[str, ...]]()
    for role, values in (("input", block.info["inputs"]), ("output", block.info["outputs"])):
        for var in values[:_SHOWN]:
            dtype, shape = block.declared_type(var)
            rows.append((role, block.nodes[var]["name"], f"{dtype or ''} {shape_text(shape)}"))
        if len(values) > _SHOWN:
            rows.append((role, f"and {len(values) - _SHOWN} more", ""))
    return table(rows)

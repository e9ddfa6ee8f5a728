"""`.gl` files: program text in UTF-8, with the weights inside."""

from __future__ import annotations

from pathlib import Path

from graphlab._support.files import refuse_placeholder, replacing, reporting
from graphlab.errors import GraphlabError
from graphlab.ir.check import check
from graphlab.ir.graph import Graph, Program
from graphlab.text.parser import parse
from graphlab.text.printer import lines_of


def load_text(path: Path) -> Program:
    """Open a `.gl` file."""
    try:
        with reporting("read", path):
            text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise GraphlabError(f"{path} is not UTF-8 text (at byte {error.start})") from error
    refuse_placeholder(path, text[:64].encode())
    return parse(text, origin=str(path))


def save_text(graph: Graph, path: Path) -> None:
    """Write a `.gl` file, one weight at a time."""
    check(graph)  # opening the file checks it, so none is written that would not open
    with replacing(path) as (file,):
        for line in lines_of(graph):
            file.write(line.encode())
            file.write(b"\n")

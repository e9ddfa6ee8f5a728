"""Writes a program as protobuf text."""

from __future__ import annotations

import time
from contextlib import suppress
from itertools import count
from pathlib import Path

from google.protobuf import text_format

from graphlab._support.files import PathLike
from graphlab.errors import GraphlabError, reporting
from graphlab.ir.check import checked
from graphlab.ir.dialect import dialect_of
from graphlab.ir.graph import Graph


def dump(graph: Graph, name: str = "program", folder: PathLike = ".") -> Path:
    """Write protobuf text to `<name>_<unix seconds>.proto` and return the path.

    No file is overwritten: a second dump in the same second gets `_2` after the time.

    >>> import graphlab as gl, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     'op_type: "Relu"' in dump(gl.parse("input x\\ny = Relu(x)"), folder=folder).read_text()
    True
    """
    dialect = dialect_of(graph)
    with checked(graph):
        message = dialect.utilities.as_message(graph)
    if message is None:
        raise GraphlabError(
            f"a {dialect.name} program is no protobuf message: use graphlab.to_text"
        )
    text = text_format.MessageToString(message, as_utf8=True, use_short_repeated_primitives=True)
    stem = Path(folder) / f"{name}_{int(time.time())}"
    with reporting("write", f"{stem}.proto"):
        for number in count(1):
            path = Path(f"{stem}_{number}.proto" if number > 1 else f"{stem}.proto")
            with suppress(FileExistsError):
                path.touch(exist_ok=False)
                break
        try:
            path.write_text(text, encoding="utf-8")
        except BaseException:
            path.unlink()
            raise
    return path

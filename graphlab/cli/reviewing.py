"""`graphlab diff`, which also serves git as the diff driver of model files."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

import graphlab as gl
from graphlab._support.formatting import counted, visible
from graphlab.cli import options
from graphlab.cli.options import argument
from graphlab.cli.terminal import say

_ABSENT = "."  # what git gives as the hash of a side that has no file
_WITH_PICTURE = 12  # lines of text


@options.model("a")
@options.model("b")
@argument("from_git", type=str, nargs=-1, metavar="")
@options.picture()
def diff(a: Path, b: Path, from_git: Sequence[str], output: Path | None) -> None:
    """Show what differs between two models of one format."""
    # Git gives a path, then a file, a hash and a mode for each side, and two more for a rename.
    if len(from_git) in (5, 7):
        old_hash, _, new_file, new_hash, _, *renamed = from_git
        say(f"diff {visible(str(a))} {visible(renamed[0] if renamed else str(a))}")
        old = None if old_hash == _ABSENT else b
        return say(_for_git(old, None if new_hash == _ABSENT else Path(new_file)))
    if from_git:
        raise gl.GraphlabError(f"diff takes two models, not {2 + len(from_git)}")
    difference = gl.diff(gl.load(a), gl.load(b))
    lines = str(difference).split("\n")
    if output and len(lines) > _WITH_PICTURE + 1:
        lines[_WITH_PICTURE:] = [f"and {len(lines) - _WITH_PICTURE:,} more lines without -o"]
    say("\n".join(lines))
    if output:
        say(f"Wrote {difference.draw(output)}")
    sys.exit(options.DIFFERS if difference else 0)


def _for_git(old: Path | None, new: Path | None) -> str:
    """Git gives up all its other files if a driver fails, so a fault is only reported."""
    from graphlab.ir.graph import op_counts

    try:
        programs = [gl.load(path) for path in (old, new) if path is not None]
        if old and new:
            return str(gl.diff(*programs))
        ops = counted(op_counts(programs[0]).total(), "op")
        return f"{'deleted' if old else 'new'} model of {ops}"
    except gl.GraphlabError as error:
        return f"not compared: {error}"

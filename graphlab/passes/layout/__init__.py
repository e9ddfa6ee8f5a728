"""`layout`: chooses the order of each value's axes so that few transfers remain."""

from __future__ import annotations

from collections import Counter

from graphlab._support.formatting import counted
from graphlab.errors import GraphlabError, did_you_mean
from graphlab.ir.edit.editor import Editor
from graphlab.passes.layout.cut import cut_block
from graphlab.passes.layout.greedy import walk_block
from graphlab.passes.layout.regions import Survey
from graphlab.rewrite.registry import graph_pass

_METHODS = {"cut": cut_block, "greedy": walk_block}


@graph_pass(each_block=False, guarded=True, trusted=True)
def layout(edit: Editor, *, method: str = "cut", report: bool = True) -> None:
    """Remove transposes and layout transfers, by running the ops between them in another layout.

    `method="cut"` chooses the layouts of a whole region by a minimum cut. `method="greedy"` sinks
    transfers one op at a time, and cancels those that meet. With `report`, a note gives the counts.
    """
    if method not in _METHODS:
        hint = did_you_mean(method, _METHODS)
        raise GraphlabError(f"layout has the methods 'cut' and 'greedy', not {method!r}{hint}")
    format_ops = edit.dialect.layout
    if format_ops is None:
        edit.note(f"no op of the dialect {edit.dialect.name} is known to permute axes")
        return
    counts: Counter[str] = Counter()
    for block in edit.walk():
        if transfers := block.ops(*format_ops.transfers):
            counts["found"] += len(transfers)
            _METHODS[method](Survey(block, format_ops), transfers, counts)
    if report and counts["found"]:
        left = counts["found"] - counts["saved"]
        edit.note(
            f"{counted(counts['sinks'], 'sink')}, {counted(counts['pairs'], 'cancelled pair')}; "
            f"{left} of {counted(counts['found'], 'transfer')} left"
        )

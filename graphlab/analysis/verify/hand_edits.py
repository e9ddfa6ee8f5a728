"""Decides whether a program that was edited by hand may be saved.

Each judge that accepts the program as it was loaded must accept the edited one too. So a model
that was already off, or that this machine cannot run, still saves.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache

from graphlab.analysis.verify import valid_inputs
from graphlab.analysis.verify.inputs import nothing_can_run
from graphlab.errors import GraphlabError
from graphlab.ir.block import Block
from graphlab.ir.check import blaming_edits, check
from graphlab.ir.graph import Graph
from graphlab.ir.hooks.runtime import runtime_of
from graphlab.ir.snapshot import baseline_of
from graphlab.text.parser import parse
from graphlab.text.printer import to_text
from graphlab.text.validate import table_faults

# A judge raises GraphlabError, or lists faults that can be compared one by one.
Judge = Callable[[Graph], list[str] | None]


def validate(graph: Graph, as_text: bool = False) -> None:
    """Raise GraphlabError if hand edits broke the program. Call it once `is_edited` has said so."""
    check(graph)
    known = baseline_of(graph)
    original = cache(known.original.program) if known and known.original else None
    with blaming_edits():
        fault = next(_new_faults(graph, original, as_text), None)
        if fault and known and known.edited and known.edited is not known.latest:
            # Passes ran after the edits, and may be meant to add ops that nothing here can run.
            fault = next(_new_faults(known.edited.program(), original, as_text), None) and fault
    if fault:
        raise GraphlabError(f"the program is not valid after it was edited by hand: {fault}")


def _new_faults(graph: Graph, original: Callable[[], Graph] | None, as_text: bool) -> Iterator[str]:
    runtime = runtime_of(Block(graph))
    judges: list[Judge] = [runtime.check]
    if original is not None:  # with nothing to compare to, ops that are unknown here may be meant
        judges = [_op_faults, runtime.check, runtime.open_in_runtime, _run]
    judges += [_reopen_text] * as_text
    for judge in judges:
        try:
            faults = judge(graph) or []
        except GraphlabError as error:
            if not nothing_can_run(error) and (original is None or _accepts(judge, original())):
                yield str(error)
        else:
            old = set(judge(original()) or ()) if faults and original else set()
            yield from (fault for fault in faults if fault not in old)


def _accepts(judge: Judge, graph: Graph) -> bool:
    try:
        judge(graph)
    except GraphlabError:
        return False
    return True


def _op_faults(graph: Graph) -> list[str]:
    """What the op table says, which needs no runtime and goes op by op."""
    blocks = Block(graph).walk()
    return [fault for block in blocks for op in block.ops() for fault in table_faults(block, op)]


def _reopen_text(graph: Graph) -> None:
    parse(to_text(graph))


def _run(graph: Graph) -> None:
    """Run the program on made-up inputs, until some are found that it takes."""
    valid_inputs(graph)

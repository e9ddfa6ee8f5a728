"""Tells the error that an op adds from the error that it is handed.

Ops amplify what they are given, a Softmax many times over, so a rise in the error does not show
where it comes from. Hence the ops that differ between two programs run alone, on equal operands.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from graphlab.analysis.interface import inputs_by_name, paired_inputs
from graphlab.analysis.verify.differential import Version
from graphlab.analysis.verify.inputs import Sample
from graphlab.analysis.verify.opwise.matching import Matcher
from graphlab.analysis.verify.opwise.values import Arrays, can_feed, computed, converted, run_for
from graphlab.analysis.verify.replay import as_sample, cut, free_values, ops_behind
from graphlab.analysis.verify.steps import op_key
from graphlab.analysis.verify.tolerance import DRIFT, gap
from graphlab.analysis.verify.uses import is_fed, random_ops
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.weights import differing


class Run:
    """One run of a program, with all its values."""

    def __init__(self, block: Block, sample: Sample, which: str) -> None:
        self.block, self.sample = block, sample
        try:
            self.values = run_for(block, computed(block), sample)
        except GraphlabError as error:
            raise GraphlabError(f"the {which} program does not run: {error}") from error
        self.inputs = {var: sample[name] for name, var in inputs_by_name(block).items()}

    def held(self, var: Node) -> object:
        """A value's elements; None if the runtime does not hand them out."""
        weight = self.block.weight(var)
        return self.values.get(var, self.inputs.get(var)) if weight is None else weight


def paired(a: Run, b: Run) -> dict[Node, Node]:
    """The counterpart of each value of `a` that has one."""
    return Matcher(a.block, b.block, a.values, b.values, paired_inputs(a.block, b.block)).match()


def on_equal_operands(a: Run, b: Run, pairs: Mapping[Node, Node]) -> tuple[Arrays, Arrays]:
    """What `b` gives for paired values when it reads those of `a`, and those that it read.

    Values that are left out would be as in `a`. Raises GraphlabError if the runtime refuses.
    """
    block = b.block
    off = {twin: var for var, twin in pairs.items() if not _equal(a.held(var), b.held(twin))}
    fed = {
        twin: converted(a.values[var], b.values[twin].dtype)
        for var, twin in pairs.items()
        if can_feed(block, twin)
    }
    wanted = [twin for twin, var in off.items() if not _is_same_op(a, b, var, twin, fed)]
    makers = [op for twin in wanted for op in block.pred[twin]]
    operands = (var for op in makers for var in block.inputs(op).values())
    behind = ops_behind(block, operands, lambda var: var not in fed and not is_fed(block, var))
    ops = list(dict.fromkeys([*makers, *behind]))
    read = {var for op in ops for var in block.inputs(op).values()}
    if read.isdisjoint(off.keys() & fed.keys()):
        return {twin: b.values[twin] for twin in wanted}, fed
    if set(ops).intersection(random_ops(block)):  # they are seeded by their place among all
        return run_for(block, wanted, b.sample, fed), fed
    free = {var: fed.get(var, b.held(var)) for var in free_values(block, ops, ())}
    part = Block(cut(block, ops, wanted, free))
    inner = {var: x for var, x in fed.items() if var in read and var not in free}
    return run_for(part, wanted, as_sample(block, free), inner), fed


def only_rounds(
    before: Version,
    after: Version,
    sample: Sample,
    results: tuple[Sequence[object], Sequence[object]],
    tolerances: Mapping[str, float],
) -> bool:
    """Whether two programs agree op by op, so that their `results` differ by amplified rounding.

    `tolerances` are those of the whole programs.
    """
    ends = list(zip(before.results, after.results))
    try:
        a, b = (Run(Block(side.program), sample, "one") for side in (before, after))
        last = {var: twin for var, twin in ends if var in a.values and twin in b.values}
        inner = ((var, twin) for var, twin in paired(a, b).items() if twin not in after.results)
        pairs = {var: twin for var, twin in inner if a.values[var].dtype == b.values[twin].dtype}
        pairs |= last
        if any(a.values[var].shape != b.values[twin].shape for var, twin in last.items()):
            return False
        found, _ = on_equal_operands(a, b, pairs)
    except GraphlabError:
        return False
    # Two outputs that became one value do not both have a counterpart.
    sources = {twin: var for var, twin in pairs.items()}
    covered = {n for n, (var, twin) in enumerate(ends) if sources.get(twin) == var}
    compared = [pair for n, pair in enumerate(zip(*results)) if n not in covered]
    compared += [(a.values[sources[twin]], x) for twin, x in found.items()]
    at_an_op = {dtype: share / DRIFT for dtype, share in tolerances.items()}
    return not any(gap(old, new, at_an_op).fault for old, new in compared)


def _is_same_op(a: Run, b: Run, var: Node, twin: Node, fed: Arrays) -> bool:
    """Whether these are the same result of the same op, on the same operands once `b` is fed."""
    old, new = a.block, b.block
    (op,), (other,) = old.pred[var], new.pred[twin]
    ours, theirs = old.inputs(op), new.inputs(other)
    return (
        op_key(old, op) == op_key(new, other)
        and old.dialect is new.dialect
        and old.dialect.table_key(old) == new.dialect.table_key(new)
        and old.nodes[op]["op"] not in old.info.get("functions", ())
        and old.is_deterministic(op)
        and old.pred[var][op].keys() == new.pred[twin][other].keys()
        and old.outputs(op).keys() == new.outputs(other).keys()
        and ours.keys() == theirs.keys()
        and all(_equal(a.held(ours[n]), fed.get(x, b.held(x))) for n, x in theirs.items())
    )


def _equal(old: object, new: object) -> bool:
    if old is None or new is None or old is new:
        return old is not None and new is not None
    if isinstance(old, list | dict) or isinstance(new, list | dict):
        return False
    x, y = np.asarray(old), np.asarray(new)
    return (x.dtype, x.shape) == (y.dtype, y.shape) and not differing(x, y).any()

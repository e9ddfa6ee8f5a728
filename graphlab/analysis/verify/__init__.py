"""`gl.verify`: runs a program before and after its rewrites, and names the first wrong step."""

from __future__ import annotations

from typing import TYPE_CHECKING, overload

from graphlab._support.progress import working
from graphlab.analysis.interface import check_one_format
from graphlab.analysis.verify.inputs import Inputs, Sample, Sampler, check_seed, read_inputs
from graphlab.analysis.verify.search import Search
from graphlab.analysis.verify.session import Session
from graphlab.analysis.verify.tolerance import Tolerance, tolerances_from
from graphlab.analysis.verify.verdict import Verdict
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import collector_slowed
from graphlab.ir.block import Block
from graphlab.ir.check import checked
from graphlab.ir.graph import Graph
from graphlab.rewrite.rule import Rule
from graphlab.rewrite.trace import Trace

if TYPE_CHECKING:
    from graphlab.analysis.rules.verdict import RuleVerdict


@overload
def verify(
    a: Rule, *, dialect: str | None = None, seed: int = 0, tolerance: Tolerance | None = None
) -> RuleVerdict: ...
@overload
def verify(
    a: Trace | Graph,
    b: Graph | None = None,
    *,
    inputs: Inputs | None = None,
    seed: int = 0,
    tolerance: Tolerance | None = None,
) -> Verdict: ...
def verify(
    a: Trace | Graph | Rule,
    b: Graph | None = None,
    *,
    dialect: str | None = None,
    inputs: Inputs | None = None,
    seed: int = 0,
    tolerance: Tolerance | None = None,
) -> Verdict:
    """Check a trace step by step, two programs by their outputs, or a rule, in the real runtime.

    `inputs` is a mapping from names to arrays, an .npz file, or a list of these; what it leaves
    out is made up from `seed`. `tolerance` is relative: one number, or one for each dtype.
    A rule is tried on small programs that match it, in the `dialect` that its op names suggest.

    >>> import graphlab as gl
    >>> from graphlab.examples import mlp
    >>> leaky = gl.Rule("leaky", lambda x: gl.op.Relu(x), lambda x: gl.op.LeakyRelu(x))
    >>> verdict = gl.verify(gl.apply(mlp(), leaky))
    >>> verdict.ok, verdict.step, verdict.rule
    (False, 0, 'leaky')

    Raises GraphlabError for arguments that make no sense. What cannot be run gives `ok` None.
    """
    if isinstance(a, Rule):
        from graphlab.analysis.rules import verify_rule

        if b is not None or inputs is not None:
            raise GraphlabError("a rule is verified alone, on programs and inputs that are made up")
        return verify_rule(a, dialect=dialect, seed=seed, tolerance=tolerance)
    if dialect is not None:
        raise GraphlabError("only a rule takes a dialect; a program has its own")
    check_seed(seed)
    programs: tuple[Graph, Graph]
    if isinstance(a, Trace) and b is None:
        trace, programs = a, (a.source, a.result)
    elif not isinstance(a, Trace) and b is not None:
        trace, programs = None, (a, b)
    else:
        raise GraphlabError("verify takes a trace, or two programs, or a rule")
    with checked(*programs):
        old, new = map(Block, programs)
        check_one_format(old, new)
        given = [] if inputs is None else read_inputs(inputs, old)
        session = Session(Sampler(old, seed), new, trace, given, tolerances_from(tolerance))
        with collector_slowed(), working(lambda: f"verifying: {session.doing}"):
            verdict = session.verdict()
    if trace is not None:
        trace.verdict = verdict
    return verdict


def valid_inputs(program: Graph, inputs: Inputs | None = None, seed: int = 0) -> Sample:
    """One set of inputs on which a program runs: the first of `inputs`, with the rest made up.

    Raises GraphlabError if `inputs` do not fit, or if none are found.
    """
    block = Block(program)
    given = [] if inputs is None else read_inputs(inputs, block)
    return Search(Sampler(block, seed)).first(given[0] if given else {})[0]

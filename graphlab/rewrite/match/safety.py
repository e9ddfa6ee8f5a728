"""Takes a binding through the safety checks, the condition and the replacement.

`apply`, `find` and `explain` all use this one path, so they cannot disagree.
"""

from __future__ import annotations

import ast
import linecache
import math
from collections.abc import Callable, Container
from itertools import islice
from types import TracebackType

import numpy as np

from graphlab.errors import Decline, GraphlabError, cause_of, did_you_mean
from graphlab.ir.adjacency import Node, Port
from graphlab.ir.edit.editor import Editor
from graphlab.ir.edit.replace import LoneOp
from graphlab.ir.graph import AFTER
from graphlab.ir.schema import holds_terms
from graphlab.ir.terms import Call, Result
from graphlab.ir.values import NotAnArray, Value
from graphlab.rewrite.match.result import Match
from graphlab.rewrite.match.variant import Matcher, Variant
from graphlab.rewrite.pattern import MATCH
from graphlab.rewrite.rule import Rule

Ops = tuple[Node, ...]
Listener = Callable[[Match, Decline | None], object]


class FalseCondition(Decline):
    """A rule's `where` said no, and gave no reason of its own."""


class NeedsTrial(Exception):
    """Only making a rewrite can tell whether it is safe, and the editor is read-only."""


def acceptor(
    rule: Rule, variant: Variant, edit: Editor, listener: Listener | None, read_only: bool = False
) -> Matcher:
    """The `accept` function for a matcher. It makes the rewrite and returns whether it did.

    With `listener`, the rewrite is only tried: it is taken back, and `listener` gets the match and
    the reason against it, if there is one.
    """
    succ, protected, entries = edit.succ, edit.protected, edit.journal.entries
    replace_uses, name, is_shared = edit.replacer.replace_all_uses, rule.name, rule.shared
    needs_match = any(call.needs_match for call in (rule.condition, rule.builder) if call)
    names = [*rule.params, MATCH] if needs_match else [*rule.params]
    where = rule.condition.taking(names) if rule.condition else None
    replace = rule.builder.taking(names) if rule.builder else None
    lone_op, collapse, review = edit.replacer.lone_op, edit.replacer.collapse, edit.replacer.review
    finish, guarded = review.finish, edit.journal.guarded or rule.guarded
    is_plain = not (is_shared or guarded or edit.dialect.has_storage or len(variant.outputs) > 1)
    is_known = review.guards.is_known
    may_be_unknown = guarded and not all(op.type and is_known(op.type) for op in variant.ops)

    def is_harmless(ops: Ops, lone: LoneOp) -> bool:
        """Whether the rewrite would go through, so that it need not be tried."""
        for op in ops:
            if len(succ[op]) > 1:  # another result, or an `after` edge
                return False
        reads: dict[Node, list[Port]] = {}
        for port, var in lone[2].items():
            reads.setdefault(var, []).append(port)
        return review.guards.surely_takes(lone[1].type, reads)

    def accept(ops: Ops, olds: Ops, inputs: Container[Node], params: tuple[object, ...]) -> object:
        start = len(entries)
        try:
            for op in ops:
                for var, keys in succ[op].items():
                    if var in inputs:
                        problem = "would be an input of the match, but is made inside it"
                        raise _declined(edit, var, problem, "input_inside")
                    if var in olds or AFTER in keys or (is_shared and edit.is_pure(op)):
                        continue
                    if var in protected:
                        raise _is_output(edit, var)
                    for reader in succ[var]:
                        if reader not in ops:
                            problem = f"is also read outside the match, by {edit.describe(reader)}"
                            raise _declined(edit, var, problem, "read_outside")
            if may_be_unknown:
                review.require_known(edit.nodes[op]["op"] for op in ops)
            given = (
                (*params, Match(rule, variant, edit, ops, olds, params)) if needs_match else params
            )
            try:
                if where is not None:
                    edit.not_constant = None
                    if not where(*given):
                        if listener is None:
                            return False
                        raise FalseCondition("the condition is false")
                edit.not_constant = None
                news = None if replace is None else replace(*given)
                if edit.not_constant is not None and _has_gap(news, set()):
                    raise _declined(edit, edit.not_constant, "is not a constant", "unknown")
            except Decline:
                raise
            except Exception as error:
                raise _failure(rule, edit, ops, error) from error
            if replace is not None:
                try:
                    news = (news,) if type(news) is Call and len(olds) == 1 else _paired(news, olds)
                    lone = lone_op(news[0], inputs) if is_plain else None
                    if listener is not None and lone and is_harmless(ops, lone):
                        return listener(Match(rule, variant, edit, ops, olds, params), None)
                    if read_only:
                        raise NeedsTrial
                    if not (lone and collapse(ops, olds[0], lone)):
                        replace_uses(olds, news, ops, inputs)
                    finish(start, guarded)
                except Decline:
                    raise
                except GraphlabError as error:
                    edit.journal.rollback(start)
                    raise _failure(rule, edit, ops, error) from error
                if len(entries) == start:
                    raise Decline("the replacement changes nothing", "unchanged")
        except Decline as why:
            if listener is not None:
                edit.journal.rollback(start)
                return listener(Match(rule, variant, edit, ops, olds, params), why)
            edit.decline(name, start, why)
            return False
        if listener is not None:
            edit.journal.rollback(start)
            return listener(Match(rule, variant, edit, ops, olds, params), None)
        edit.commit(name, start, rule)
        return True

    return accept


def _paired(news: object, olds: Ops) -> tuple[object, ...]:
    if news is None:
        raise Decline("the replacement returned None")
    is_several = len(olds) > 1 or holds_terms(news)
    paired = tuple(news) if isinstance(news, tuple | list) and is_several else (news,)
    if len(paired) != len(olds):
        counts = f"{len(olds)} outputs and the replacement {len(paired)}"
        raise GraphlabError(f"the pattern has {counts}")
    return paired


def _declined(edit: Editor, var: Node, problem: str, reason: str) -> Decline:
    return Decline(f"{edit.describe(var)} {problem}", reason, var)


def _is_output(edit: Editor, var: Node) -> Decline:
    is_state = var not in edit.info.get("outputs", ())
    role = "state that the program keeps" if is_state else "an output of the program"
    return _declined(edit, var, f"is {role}, and would be lost", "output")


def _has_gap(term: object, seen: set[Call]) -> bool:
    """Whether an op in a replacement is given None, as `x.value` is where x is computed."""
    if isinstance(term, tuple | list):
        return any(_has_gap(item, seen) for item in term)
    call = term.call if isinstance(term, Result) else term
    if not isinstance(call, Call) or call in seen:
        return False
    seen.add(call)
    arguments = [*call.args, *call.keywords.values()]
    return any(argument is None for argument in arguments) or _has_gap(arguments, seen)


def _failure(rule: Rule, edit: Editor, ops: Ops, error: Exception) -> GraphlabError:
    """The error for a rule that raised. Arithmetic on a value that is no constant only declines."""
    var, cause = edit.not_constant, cause_of(error)
    if isinstance(error, AttributeError):
        met_none = error.name is not None and error.obj is None
        if isinstance(error.obj, Value):
            # What an array has, such as `ndim`, is no slip of the pen.
            known = () if hasattr(np.ndarray, error.name or "") else dir(Value)
            hint = did_you_mean(error.name or "", known)
            cause += hint or "; a constant's elements are its .value"
    else:
        met_none = isinstance(error, TypeError) and not isinstance(error, NotAnArray)
        met_none = met_none and var is not None and not _is_plain_bug(error.__traceback__)
    if met_none and var is not None and any(var in edit.pred[op] for op in ops):
        if isinstance(error, TypeError):  # it does not tell its operands, so it may be a bug
            edit.note(f"skipped {rule.name} where a value is not a constant: {cause}")
        return _declined(edit, var, "is not a constant", "unknown")
    return GraphlabError(f"rule {rule.name!r} failed at {edit.describe(ops[-1])}: {cause}")


def _is_plain_bug(traceback: TracebackType | None) -> bool:
    """Whether an error came out of an expression that no `.value` of None can have reached."""
    while traceback is not None:
        scope = traceback.tb_frame.f_globals | dict(traceback.tb_frame.f_locals)
        # Other kinds, such as the target of an assignment, do not show all their operands.
        if isinstance(failed := _expression(traceback), ast.Call | ast.BinOp | ast.Compare):
            if not any(_may_give_none(part, scope) for part in ast.walk(failed)):
                return True
        traceback = traceback.tb_next
    return False


def _expression(traceback: TracebackType) -> ast.expr | None:
    """What a frame was computing, if its source can be had."""
    code = traceback.tb_frame.f_code
    first, last, start, end = next(islice(code.co_positions(), traceback.tb_lasti // 2, None))
    if first is None or first != last or start is None:
        return None
    line = linecache.getline(code.co_filename, first).encode()  # columns count bytes
    if line[:start].rstrip().endswith(b"."):  # a method, whose object is on an earlier line
        return None
    try:
        return ast.parse(line[start:end], mode="eval").body
    except (SyntaxError, ValueError):
        return None


def _may_give_none(part: ast.AST, scope: dict[str, object]) -> bool:
    """Whether it reads a `.value`, or names something that could be, hold or return one."""
    if isinstance(part, ast.Attribute):
        return part.attr == "value"
    if not isinstance(part, ast.Name) or part.id not in scope:
        return isinstance(part, ast.Name) and part.id == "getattr"
    held = scope[part.id]
    if isinstance(held, np.ndarray | np.generic):
        return held.dtype.hasobject
    return not (isinstance(held, Value | int | float | str) or held is np or held is math)

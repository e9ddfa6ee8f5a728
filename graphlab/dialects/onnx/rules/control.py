"""Branches, sequences and recurrent states that are settled before the model runs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from graphlab.dialects.onnx.rules.predicates import is_all, items
from graphlab.ir.edit.editor import Editor
from graphlab.ir.edit.raw import release_unread
from graphlab.ir.graph import index_of
from graphlab.ir.terms import Term, op
from graphlab.ir.values import Op, Value
from graphlab.ops.inference import forget
from graphlab.passes.inline import inline_block
from graphlab.passes.rules.define import replaces
from graphlab.passes.rules.predicates import constant, require, sizes
from graphlab.rewrite.registry import graph_pass

MAX_PARTS = 1024
MAX_LOOK_BACK = 8
_STATES = (5, 6)  # the ports of a recurrent op's initial_h and initial_c


@graph_pass(guarded=True, trusted=True, keeps_loadable=True)
def constant_branch(edit: Editor) -> None:
    """Replace an If whose condition is the same in every run by the ops of the branch that it
    takes. What only the other branch read goes too.
    """
    waiting, first_step = edit.owners()[::-1], len(edit.journal.steps)
    while waiting:
        choice = Op(edit, waiting.pop())
        if choice.node not in edit.nodes or choice.type != "If":
            continue
        with edit.step("constant_branch", raw=True):
            condition = choice.input(0)
            known = [] if condition is None else items(condition)
            require(known in ([0], [1]), "the condition is not known before the model runs")
            name = "then_branch" if known[0] else "else_branch"
            branches, reads = edit.children(choice.node), edit.inputs(choice.node).values()
            require(name in branches, "the branch is missing")
            added = inline_block(edit, choice.node, branches[name])
            release_unread(edit, reads)
            waiting += reversed(added)
    if len(edit.journal.steps) > first_step:
        edit.types.clear()
        forget(edit)


@graph_pass(guarded=True, trusted=True, keeps_loadable=True)
def unused_branch_results(edit: Editor) -> None:
    """Take the results that nothing reads out of an If and out of both its branches. The ops that
    computed them there go too.
    """
    for choice in edit.owners():
        if edit.nodes[choice]["op"] != "If":
            continue
        results, branches = edit.outputs(choice), edit.children(choice).values()
        kept = [p for p in sorted(results) if edit.succ[results[p]] or results[p] in edit.protected]
        if len(kept) in (0, len(results)):
            continue
        if any(len(branch.info["outputs"]) != len(results) for branch in branches):
            continue
        with edit.step(raw=True):
            for port, var in results.items():
                edit.unlink(choice, var, port)
                if port not in kept:
                    edit.remove_node(var)
            for new, port in enumerate(kept):
                edit.link(choice, results[port], new)
            for branch in branches:
                before = branch.info["outputs"]
                branch.set_info(outputs=tuple(before[index_of(port)] for port in kept))
                release_unread(branch, before)


@graph_pass(guarded=True, trusted=True, keeps_loadable=True)
def split_sequence(edit: Editor) -> None:
    """Replace a SplitToSequence whose parts are only read at constant positions by one Split.
    The parts are then plain tensors, with shapes that other rules can use.
    """
    for splitting in edit.find("SplitToSequence"):
        with edit.step():
            readers = splitting.out().readers
            is_plain = all(reader.type == "SequenceAt" for reader in readers)
            require(is_plain and not splitting.out().is_output, "the sequence itself is needed")
            parts = _parts(splitting)
            positions = [constant(reader.inputs[1]) for reader in readers]
            in_range = (at.size == 1 and -len(parts) <= at.item() < len(parts) for at in positions)
            require(all(in_range), "a position is out of range")
            edit.replace({reader: parts[at.item()] for reader, at in zip(readers, positions)})


def _parts(splitting: Op) -> Sequence[Term]:
    x, given, axis = splitting.inputs[0], splitting.input(1), splitting.attr("axis")
    lengths = np.array(1) if given is None else constant(given)
    # Runtimes disagree on whether keepdims counts when a length is given.
    require(given is None or splitting.attr("keepdims"), "it has both a length and keepdims=0")
    if not lengths.ndim:
        require(-len(sizes(x)) <= axis < len(sizes(x)), "there is no such axis")
        size, length = sizes(x)[axis], lengths.item()
        require(type(size) is int and 0 < size <= length * MAX_PARTS, "the parts cannot be counted")
        lengths = np.diff([*range(0, size, length), size])
    keeps_axis = splitting.attr("keepdims")
    # Of each run of strings, onnxruntime's Gather copies only the first.
    if not keeps_axis and x.dtype not in (None, "string"):
        return [op.Gather(x, np.int64(index), axis=axis) for index in range(len(lengths))]
    parts = op.Split(x, split=lengths.tolist(), axis=axis).outs(len(lengths))
    return parts if keeps_axis else [op.Squeeze(part, axes=[axis]) for part in parts]


def _is_zeros(x: Value | None) -> bool:
    """Whether a value is all zeros, in whatever shape it has at run time."""
    for _ in range(MAX_LOOK_BACK):
        source = None if x is None or x.is_constant else x.producer
        if source is None:
            return x is not None and is_all(x, 0)
        if source.type == "ConstantOfShape":
            return not np.any(np.asarray(source.attr("value", 0)))
        if source.type not in ("Slice", "Expand", "Tile", "Reshape", "Unsqueeze", "Squeeze"):
            break
        x = source.input(0)
    return False


@graph_pass(guarded=True, trusted=True, keeps_loadable=True)
def zero_state(edit: Editor) -> None:
    """Leave out the initial state of an LSTM, GRU or RNN if it is all zeros, which is the default.
    The ops that built those zeros for the run's batch size then go.
    """
    for layer in edit.find("LSTM", "GRU", "RNN"):
        with edit.step():
            zeros = [port for port in _STATES if _is_zeros(layer.input(port))]
            if zeros:
                shorter = layer.like(dict.fromkeys(zeros))
                results = edit.outputs(layer.node).items()
                edit.replace({var: shorter.out(port) for port, var in results})


@replaces(
    lambda position, *parts: op.SequenceAt(op.SequenceConstruct(*parts), position), shared=True
)
def sequence_item(parts: list[Value], position: Value) -> Value:
    """The item at a constant position of a sequence is the tensor that was put there. The sequence
    goes with its last reader."""
    index = constant(position)
    require(index.size == 1 and -len(parts) <= index.item() < len(parts), "it is out of range")
    return parts[int(index.item())]

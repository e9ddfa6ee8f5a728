"""Passes over the small tensors of sizes that exporters compute again for every Reshape."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from graphlab.dialects.onnx.files.declarations import contradicted
from graphlab.dialects.onnx.ops import MOVING, ON_SIZES
from graphlab.dialects.onnx.shapes.nonempty import learn_nonempty
from graphlab.ir.edit.editor import Editor
from graphlab.ir.terms import Term, op
from graphlab.ir.values import Op, Value
from graphlab.ops.facts import Fact
from graphlab.ops.inference import fact_of
from graphlab.ops.sizes import Size
from graphlab.rewrite.registry import graph_pass

MAX_HOLDERS = 4
_COMPUTING = {*MOVING, *ON_SIZES} - {"Identity"}


@graph_pass(guarded=True, trusted=True, keeps_loadable=True)
def shared_sizes(edit: Editor) -> None:
    """Compute each tensor of run-time sizes once, in the shortest way. One that an earlier value
    already equals goes, and one whose sizes an earlier Shape holds becomes a single Gather.
    """
    if not edit.ops("Shape") and edit.parent is None:
        return
    first: dict[object, Value] = {}
    holders: dict[Size, list[tuple[Value, Sequence[object]]]] = {}
    changes: list[tuple[Value, Term, Value]] = []
    for node in edit.ops():
        for var in edit.results(node) if edit.nodes[node]["op"] in _COMPUTING else ():
            if (fact := fact_of(edit, var)).items is None:
                continue
            found, value, items = Op(edit, node), Value(edit, var), fact.listed()
            varying = [item for item in items if type(item) is Size]
            if not varying or None in items:
                continue
            earlier = first.setdefault((fact.dtype, fact.shape, *items), value)
            if earlier != value:
                changes.append((value, earlier, earlier))
            elif found.type == "Shape":
                for size in varying:
                    if len(holders.setdefault(size, [])) < MAX_HOLDERS:
                        holders[size].append((value, items))
            elif picking := _picked_from(holders.get(varying[0], []), found, fact):
                changes.append((value, *picking))
    # Last first, so that a whole chain goes in one step.
    for value, new, source in reversed(changes):
        if value.node in edit.nodes and source.node in edit.nodes:
            edit.replace({value: new})


def _picked_from(
    holders: list[tuple[Value, Sequence[object]]], found: Op, fact: Fact
) -> tuple[Term, Value] | None:
    """A Gather of the sizes from one Shape, unless the op is one step from that Shape already."""
    if fact.dtype != "int64" or len(found.outputs) > 1:
        return None
    for holder, sizes in holders:
        if set(fact.listed()) <= set(sizes):
            if {x for x in found.inputs if not x.is_constant} == {holder}:
                return None
            indices = np.array([sizes.index(item) for item in fact.listed()], np.int64)
            return op.Gather(holder, indices.reshape(np.array(fact.items).shape)), holder
    return None


@graph_pass(guarded=True, trusted=True, keeps_loadable=True)
def stale_shapes(edit: Editor) -> None:
    """Correct the sizes that a file states for inner values where they contradict its inputs.
    They are left over when someone makes an input dynamic, and would mislead readers and runtimes.
    """
    if edit.parent is None:
        learn_nonempty(edit)  # this pass comes first, before any rule rewrites a -1
    if stale := contradicted(edit):
        shapes = {var: edit.proved.declaration(edit, var).shape for var in stale}
        with edit.step():
            for var, shape in shapes.items():
                edit.set_data(var, edit.nodes[var] | {"shape": shape})
        edit.types.clear()

"""The `opset` pass."""

from __future__ import annotations

import numpy as np
from onnx import defs, helper

from graphlab.dialects.onnx.kernels import newest_opset
from graphlab.dialects.onnx.loading import OnnxLoadCheck
from graphlab.dialects.onnx.opsets.convert import SetByCaller, respelled
from graphlab.dialects.onnx.schemas import opset as version_of
from graphlab.dialects.onnx.schemas import opsets
from graphlab.errors import Decline, GraphlabError
from graphlab.ir.edit.editor import Editor
from graphlab.ir.graph import op_counts
from graphlab.ir.values import Value
from graphlab.passes.inline import inline
from graphlab.passes.pipeline import Requests
from graphlab.rewrite.registry import Pass, PassFactory, graph_pass

Changes = list[tuple[Editor, dict[Value, object]]]


class _ByPosition(PassFactory[...]):
    """Lets the one option go without its name: `opset(23)`."""

    def __call__(self, *unnamed: object, **options: object) -> Pass:
        if len(unnamed) == 1 and not options and isinstance(unnamed[0], int):
            return super().__call__(version=unnamed[0])
        return super().__call__(*unnamed, **options)


def opset(edit: Editor, *, version: int) -> None:
    """Raise an ONNX model's opset, in its blocks and functions too. ONNX's converter respells
    the ops whose definition has changed.

    It is one step, since no model could hold both spellings.

    >>> import graphlab as gl
    >>> gl.apply(gl.examples.mlp(), gl.passes.opset(23)).result.graph["opsets"]
    {'': 23}

    Raises GraphlabError if the opset is older than the model's, or an op cannot be converted.
    """
    _check_request(edit, version)
    edit.root.analysis(Requests).opset = True
    if all(version_of(block) >= version for block in edit.walk()):
        return
    for op_type in op_counts(edit.graph):
        if (newest := newest_opset(op_type, version_of(edit), version)) < version:
            cause = f"onnxruntime has {op_type} only up to opset {newest}, so ask for that"
            raise GraphlabError(f"cannot raise the opset to {version}: {cause}")
    loading = OnnxLoadCheck(edit)
    try:
        changes = _changes(edit, version, may_inline=True)
    except SetByCaller:
        inline().run(edit)
        edit.note("inlined the functions, because an op's new spelling depends on their callers")
        changes = _changes(edit, version, may_inline=False)
    # A float32 attribute that becomes a float16 operand may overflow, as a Clip's open bound does.
    with edit.step("opset") as outcome, np.errstate(over="ignore"):
        _import(edit, version)
        for block, change in changes:
            block.replace(change)
    edit.dialect.folding.refresh(edit)
    if outcome.declined:
        raise GraphlabError(f"cannot raise the opset to {version}: {outcome.declined}")
    if refusal := loading.loaders_refusal():
        raise GraphlabError(f"cannot raise the opset to {version}: {refusal.why}")


def _check_request(edit: Editor, version: object) -> None:
    if edit.dialect.name != "onnx":
        raise GraphlabError(f"only an ONNX model has an opset, not a {edit.dialect.name} program")
    newest = max(defs.onnx_opset_version(), version_of(edit))
    if not isinstance(version, int) or isinstance(version, bool) or not 0 < version <= newest:
        raise GraphlabError(f"an opset is a whole number from 1 to {newest}, not {version!r}")
    if version < version_of(edit):
        raise GraphlabError(f"cannot lower the opset from {version_of(edit)} to {version}")


def _changes(edit: Editor, version: int, may_inline: bool) -> Changes:
    changes: Changes = []
    for block in edit.walk():
        for found in block.find() if version_of(block) < version else ():
            try:
                if change := respelled(found, version):
                    changes.append((block, change))
            except Decline as why:
                if may_inline and isinstance(why, SetByCaller):
                    raise
                place = f"cannot raise {block.describe(found.node)} to opset {version}"
                raise GraphlabError(f"{place}: {why}") from why
    return changes


def _import(edit: Editor, version: int) -> None:
    """State the new opset, and the IR version that came with it."""
    for block in (*edit.functions().values(), edit):
        if version_of(block) < version:
            block.set_info(opsets={**opsets(block), "": version})
    meta = edit.info.get("meta", {})
    if stated := meta.get("model", {}).get("ir_version"):
        needed = helper.find_min_ir_version_for([helper.make_opsetid("", version)], True)
        edit.set_info(meta=meta | {"model": meta["model"] | {"ir_version": max(stated, needed)}})
    edit.follow_op_table()


OPSET = _ByPosition(graph_pass(opset, each_block=False, trusted=True).template)

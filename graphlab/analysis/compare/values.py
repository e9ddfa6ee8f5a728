"""Runs a program for all its values, and measures how far one value is from another."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from math import inf

import ml_dtypes
import numpy as np

from graphlab.analysis.verify.differential import Version
from graphlab.analysis.verify.inputs import Sample
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.edit.primitives import Recorder
from graphlab.ir.graph import AFTER, copy_program, is_outer
from graphlab.ir.hooks.runtime import runtime_of
from graphlab.ir.weights import dtype_name

Arrays = dict[Node, np.ndarray]

# Attention masks are filled with -10000 or less, each element type with a number of its own.
_MASKED, _ORDINARY = -9e3, 1e3


def computed(block: Block) -> list[Node]:
    """The values that ops compute and the runtime can hand out, in program order."""
    can_fetch, inputs = runtime_of(block).can_fetch, set(block.info.get("inputs", ()))
    # Kernels may leave out a side result that nothing reads, such as a dropout's mask.
    results = (
        var
        for op in block.ops()
        for var in block.outputs(op).values()
        if block.succ[var] or var in block.protected
    )
    wanted = (var for var in results if var not in inputs and block.weight(var) is None)
    return [var for var in dict.fromkeys(wanted) if can_fetch(block, var)]


def run_for(
    block: Block, wanted: Iterable[Node], sample: Sample, fed: Mapping[Node, np.ndarray] = {}
) -> Arrays:
    """Those of these values that are tensors of numbers. The readers of a `fed` one get that."""
    edit, sample = Recorder(copy_program(block.graph)), dict(sample)
    inputs, outputs = list(edit.info.get("inputs", ())), tuple(wanted)
    if not outputs:
        return {}
    for var, array in fed.items():
        inputs.append(new := edit.add_var("fed", dtype=dtype_name(array.dtype), shape=array.shape))
        sample[edit.nodes[new]["name"]] = array
        for op, ports in block.succ[var].items():
            for port in ports:
                edit.unlink(var, op, port)
                edit.link(new, op, port)
    edit.info.update({"inputs": tuple(inputs), "outputs": outputs})
    edit.info["next_id"] = edit.journal.next_id
    # Random ops draw alike in both programs if they come in the same order.
    drawing = (op for op in block.ops() if block.is_pure(op) and not block.is_deterministic(op))
    results = Version(edit.graph, {op: n for n, op in enumerate(drawing)}).run(sample)
    found = zip(outputs, results)
    return {var: x for var, x in found if isinstance(x, np.ndarray) and x.dtype.kind not in "OSU"}


def can_feed(block: Block, var: Node) -> bool:
    """Whether an input can take a value's place: not where blocks or overwrites go by its name."""
    ports = (port for keys in block.succ[var].values() for port in keys)
    is_plain = all(port != AFTER and not is_outer(port) for port in ports)
    return bool(block.succ[var]) and is_plain and "storage" not in block.nodes[var]


def is_real(array: np.ndarray) -> bool:
    """Whether its elements are rounded, as opposed to whole numbers or truth values."""
    return "float" in array.dtype.name or array.dtype.kind == "c"


def converted(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The array in another element type. Finite numbers stay finite."""
    if array.dtype != dtype and "float" in dtype.name and "float" in array.dtype.name:
        most = float(ml_dtypes.finfo(dtype).max)
        wide = array.astype(float)
        array = np.where(np.isfinite(wide), np.clip(wide, -most, most), wide)
    return np.asarray(array).astype(dtype, copy=False)


def relative_error(expected: np.ndarray, found: np.ndarray) -> float:
    """The norm of the difference over the norm of `expected`, leaving out what both mask.

    >>> relative_error(np.float32([3, 4, -3e38]), np.float16([3, 4.5, -65504]))
    0.1
    """
    wide = complex if "c" in (expected.dtype.kind, found.dtype.kind) else float
    old, new = expected.astype(wide).ravel(), found.astype(wide).ravel()
    with np.errstate(all="ignore"):
        alike = ~np.isfinite(old) & ((old == new) | (np.isnan(old) & np.isnan(new)))
        masked = (old.real < _MASKED) & (new.real < _MASKED)
        if masked.any() and np.all(np.abs(old[~masked & ~alike]) < _ORDINARY):
            alike |= masked & ((old.real < -1e8) | (not masked.all()))
        if alike.any():
            old, new = old[~alike], new[~alike]
        distance = _norm(old - new)
        error = distance / (_norm(old) or distance or 1)
    return float(error) if np.isfinite(error) else inf


def _norm(vector: np.ndarray) -> np.floating:
    """NumPy's own wakes a pool of threads, which costs more than the sum."""
    norm: np.floating = np.sqrt(np.einsum("i,i", vector, vector.conj()).real)
    return norm

"""Runs a program for all its values, and measures how far one value is from another."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from math import inf

import ml_dtypes
import numpy as np

from graphlab.analysis.verify.differential import Version
from graphlab.analysis.verify.inputs import Sample
from graphlab.analysis.verify.replay import used_results
from graphlab.analysis.verify.uses import is_fed, random_ops
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.edit.primitives import Recorder
from graphlab.ir.graph import AFTER, copy_program, is_outer
from graphlab.ir.weights import differing, dtype_name

Arrays = dict[Node, np.ndarray]

# Attention masks are filled with -10000 or less, each element type with a number of its own.
_MASKED, _ORDINARY = -9e3, 1e3


def computed(block: Block) -> list[Node]:
    """The values that ops compute and the runtime can hand out, in program order."""
    # Kernels may leave out a side result that nothing reads, such as a dropout's mask.
    return [var for var in used_results(block, block.ops()) if not is_fed(block, var)]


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
    edit.graph.graph.update(inputs=tuple(inputs), outputs=outputs, next_id=edit.journal.next_id)
    # Random ops draw alike in both programs if they come in the same order.
    twins: dict[Node, int] = {op: number for number, op in enumerate(random_ops(block))}
    found = zip(outputs, Version(edit.graph, twins).run(sample))
    return {var: x for var, x in found if isinstance(x, np.ndarray) and x.dtype.kind not in "OSU"}


def can_feed(block: Block, var: Node) -> bool:
    """Whether an input can take a value's place: not where blocks or overwrites go by its name."""
    ports = (port for keys in block.succ[var].values() for port in keys)
    is_plain = all(port != AFTER and not is_outer(port) for port in ports)
    return bool(block.succ[var]) and is_plain and "storage" not in block.nodes[var]


def is_real(array: np.ndarray) -> bool:
    """Whether its elements are rounded, as opposed to whole numbers or truth values."""
    kind = array.dtype.kind  # far quicker than its name
    return kind in "fc" or (kind == "V" and "float" in array.dtype.name)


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
        alike = ~np.isfinite(old) & ~differing(old, new)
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

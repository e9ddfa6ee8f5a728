"""One set of inputs for two programs, which may name and type them differently."""

from __future__ import annotations

import numpy as np

from graphlab.analysis.verify import valid_inputs
from graphlab.analysis.verify.inputs import Inputs, Sample
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.weights import numpy_dtype


def paired_inputs(a: Block, b: Block) -> dict[Node, Node]:
    """For the inputs of `a`, those of `b`: by name, and the others in their order."""
    ours, theirs = ({p.nodes[v]["name"]: v for v in p.info.get("inputs", ())} for p in (a, b))
    pairs = {var: theirs[name] for name, var in ours.items() if name in theirs}
    left = [v for name, v in ours.items() if name not in theirs and "initial" not in a.nodes[v]]
    right = [v for name, v in theirs.items() if name not in ours and "initial" not in b.nodes[v]]
    if len(left) != len(right):
        which, side, more = ("first", a, left) if len(left) > len(right) else ("second", b, right)
        raise GraphlabError(f"only the {which} program has the input {side.describe(more[-1])}")
    return pairs | dict(zip(left, right))


def shared_inputs(a: Block, b: Block, inputs: Inputs | None, seed: int) -> tuple[Sample, Sample]:
    """The same inputs, as each program takes them. They are made up for the stricter one."""
    pairs = paired_inputs(a, b)
    if inputs is None and _free_sizes(b) < _free_sizes(a):
        return shared_inputs(b, a, None, seed)[::-1]
    sample = valid_inputs(a.graph, inputs, seed)
    defaults = (b.nodes[var] for var in b.info.get("inputs", ()) if "initial" in b.nodes[var])
    other: Sample = {data["name"]: np.asarray(data["initial"]) for data in defaults}
    for var, twin in pairs.items():
        name, dtype = a.nodes[var]["name"], b.declared_type(twin).dtype
        value, default = sample[name], a.nodes[var].get("initial")
        # Old exporters list weights as inputs, and each program keeps its own.
        if (
            default is None
            or "initial" not in b.nodes[twin]
            or np.any(value != np.asarray(default))
        ):
            if dtype is not None and isinstance(value, np.ndarray):
                value = value.astype(numpy_dtype(dtype))
            other[b.nodes[twin]["name"]] = value
    return sample, other


def _free_sizes(block: Block) -> int:
    shapes = (block.declared_type(var).shape for var in block.info.get("inputs", ()))
    return sum(type(dim) is not int for shape in shapes for dim in shape or ())

"""One set of inputs: of chosen sizes, or for two programs that name and type them differently."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from graphlab.analysis.interface import filled, paired_inputs
from graphlab.analysis.stats.meter import chosen_dimensions, dimension_name
from graphlab.analysis.verify import valid_inputs
from graphlab.analysis.verify.inputs import Inputs, Sample
from graphlab.ir.block import Block
from graphlab.ir.graph import Dim, copy_program
from graphlab.ir.weights import numpy_dtype

Dims = Mapping[str, int] | None


def sized_inputs(block: Block, inputs: Inputs | None, seed: int, dims: Dims = None) -> Sample:
    """Inputs on which a program runs. `dims` sizes the made-up ones, as for `stats`."""
    if not dims:
        return valid_inputs(block.graph, inputs, seed)
    sizes = {name: size for name, size in chosen_dimensions(block, dims).items() if name in dims}

    def size(name: str, axis: int, dim: Dim) -> Dim:
        if dim is None:
            return sizes.get(dimension_name(name, axis, dim))
        return filled(dim, sizes) if isinstance(dim, str) else dim

    program = copy_program(block.graph)
    for var in block.info["inputs"]:
        data = program.nodes[var]
        if shape := data.get("shape"):
            data["shape"] = tuple(size(data["name"], *item) for item in enumerate(shape))
    return valid_inputs(program, inputs, seed)


def shared_inputs(
    a: Block, b: Block, inputs: Inputs | None, seed: int, dims: Dims = None
) -> tuple[Sample, Sample]:
    """The same inputs, as each program takes them. They are made up for the stricter one."""
    pairs = paired_inputs(a, b)
    if inputs is None and not dims and _free_sizes(b) < _free_sizes(a):
        return shared_inputs(b, a, None, seed)[::-1]
    sample = sized_inputs(a, inputs, seed, dims)
    defaults = (b.nodes[var] for var in b.info.get("inputs", ()) if "initial" in b.nodes[var])
    other: Sample = {data["name"]: np.asarray(data["initial"]) for data in defaults}
    for var, twin in pairs.items():
        name, dtype = a.nodes[var]["name"], b.declared_type(twin).dtype
        value, default = sample[name], a.nodes[var].get("initial")
        # Old exporters list weights as inputs, and each program keeps its own.
        has_defaults = default is not None and "initial" in b.nodes[twin]
        if not has_defaults or np.any(value != np.asarray(default)):
            if dtype is not None and isinstance(value, np.ndarray):
                value = value.astype(numpy_dtype(dtype))
            other[b.nodes[twin]["name"]] = value
    return sample, other


def _free_sizes(block: Block) -> int:
    shapes = (block.declared_type(var).shape for var in block.info.get("inputs", ()))
    return sum(type(dim) is not int for shape in shapes for dim in shape or ())

"""Reads the inputs that a user gives to `gl.verify`, and checks them against the program."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from graphlab.analysis.samples import Sample
from graphlab.errors import GraphlabError, did_you_mean
from graphlab.files import reporting
from graphlab.ir.block import Block
from graphlab.ir.graph import shape_text
from graphlab.ir.weights import dtype_name, numpy_dtype

_RECORD_PREFIXES = ("out:", "state:", "after:")


def read_inputs(inputs: Any, block: Block) -> list[Sample]:
    """The user's samples: a mapping, an .npz file, or a list of these. Raises GraphlabError."""
    if isinstance(inputs, list | tuple):
        return [sample for item in inputs for sample in read_inputs(item, block)]
    if isinstance(inputs, str | os.PathLike):
        return [_checked(_read_archive(inputs), block, f"{inputs}: ")]
    if not isinstance(inputs, Mapping):
        found = type(inputs).__name__
        raise GraphlabError(f"inputs must map names to arrays, or be an .npz file, not {found}")
    return [_checked(inputs, block, "")]


def _read_archive(path: Any) -> Sample:
    with reporting("read", path), open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                return dict(archive)
        except (ValueError, EOFError, zipfile.BadZipFile) as error:
            raise GraphlabError(f"{path} is not an .npz file of plain arrays: {error}") from error


def _checked(given: Mapping[str, Any], block: Block, place: str) -> Sample:
    inputs = {block.nodes[var]["name"]: var for var in block.info.get("inputs", ())}
    sample = {}
    for key, value in given.items():
        name = key if key in inputs else str(key).removeprefix("in:")
        if name not in inputs:
            if name.startswith(_RECORD_PREFIXES):
                continue
            raise GraphlabError(f"{place}there is no input {name!r}{did_you_mean(name, inputs)}")
        dtype, shape = block.declared_type(inputs[name])
        if dtype is not None:
            try:
                value, wanted = np.asarray(value), numpy_dtype(dtype)
            except ValueError as error:
                raise GraphlabError(f"{place}the value for {name!r} is not an array") from error
            if value.dtype.kind == "V" and value.dtype.itemsize == wanted.itemsize:
                value = value.view(wanted)  # how .npz files hold bfloat16 and its like
            if not np.can_cast(value.dtype, wanted if wanted.kind != "V" else float, "same_kind"):
                if value.dtype.kind not in "iu" or np.any(value.astype(wanted) != value):
                    found = dtype_name(value.dtype)
                    raise GraphlabError(f"{place}the input {name!r} takes {dtype}, not {found}")
            value = value.astype(wanted)
            if shape is not None and not _fits(value.shape, shape):
                sizes = f"{shape_text(shape)}, not {shape_text(value.shape)}"
                raise GraphlabError(f"{place}the input {name!r} has the shape {sizes}")
        sample[name] = value
    return sample


def _fits(found: Sequence[int], declared: Sequence[Any]) -> bool:
    agree = (size == dim for size, dim in zip(found, declared) if type(dim) is int)
    return len(found) == len(declared) and all(agree)

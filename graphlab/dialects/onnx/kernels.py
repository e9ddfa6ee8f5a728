"""What an op takes: by its schema, and in onnxruntime's CPU kernels, whose refusals it words.

Types are spelled as schemas spell them, such as "tensor(float)".
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import NamedTuple

from onnx import defs

from graphlab.dialects.onnx.schemas import join_type, schema_at
from graphlab.errors import GraphlabError
from graphlab.ir.hooks.runtime import MissingKernel

_NODE = re.compile(r"Non-zero status code .*? running (\S+) node\. Name:('.*?') Status Message: ")
# Its status code, and the place in its source with the C++ function and the test that failed.
_CLUTTER = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : |/onnxruntime_src/.*? was false\. (?=\S)"
)

FLOAT, HALF = "tensor(float)", "tensor(float16)"
INDICES = frozenset({"tensor(int32)", "tensor(int64)"})
Binding = Mapping[str, str]  # the type of each type variable


class Typing(NamedTuple):
    """A schema's type variables: the one of each port, and what each may be."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    allowed: Mapping[str, frozenset[str]]


class Kernel(NamedTuple):
    versions: range
    types: Mapping[str, frozenset[str]]


@lru_cache(maxsize=4096)
def typing_of(schema: defs.OpSchema) -> Typing:
    """A list whose items may differ in type has the variable "", which nothing constrains."""
    inputs, outputs = (
        tuple(p.type_str if p.is_homogeneous else "" for p in parameters)
        for parameters in (schema.inputs, schema.outputs)
    )
    stated = {c.type_param_str: frozenset(c.allowed_type_strs) for c in schema.type_constraints}
    allowed = {name: stated.get(name, frozenset({name})) for name in (*inputs, *outputs) if name}
    return Typing(inputs, outputs, allowed)


@cache
def _kernel_table() -> dict[str, list[Kernel]]:
    from onnxruntime.capi._pybind_state import get_all_opkernel_def

    table: dict[str, list[Kernel]] = {}
    for found in get_all_opkernel_def():
        if found.provider == "CPUExecutionProvider":
            first, last = found.version_range
            types = {name: frozenset(listed) for name, listed in found.type_constraints.items()}
            kernel = Kernel(range(first, last + 1), types)
            table.setdefault(join_type(found.domain, found.op_name), []).append(kernel)
    return table


def _kernels(schema: defs.OpSchema) -> list[Kernel]:
    listed = _kernel_table().get(join_type(schema.domain, schema.name), ())
    return [kernel for kernel in listed if schema.since_version in kernel.versions]


def runs(schema: defs.OpSchema, binding: Binding) -> bool | None:
    """Whether onnxruntime runs an op on these types. None if its kernel table cannot tell."""
    allowed = typing_of(schema).allowed
    unusual = (
        t for name, t in binding.items() if len(allowed[name]) > 1 and allowed[name] != INDICES
    )
    if set(unusual) <= {FLOAT}:
        return True  # which spares most programs the import of the runtime
    widened = {name: FLOAT if found == HALF else found for name, found in binding.items()}
    kernels = _kernels(schema)
    for kernel in kernels:
        for types in (binding, widened):  # it runs float16 through casts
            if all(found in kernel.types.get(name, (found,)) for name, found in types.items()):
                return True
    if schema.function_body.node:  # it runs the body in the place of an op that has no kernel
        return _body_runs(schema, binding)
    may_expand = schema.has_context_dependent_function  # type: ignore[attr-defined]
    return False if kernels and not may_expand else None


def _body_runs(schema: defs.OpSchema, binding: Binding) -> bool | None:
    """The bodies are elementwise formulas, so each of their ops sees the first input's type."""
    found = binding.get(next(iter(typing_of(schema).inputs), ""))
    for node in schema.function_body.node:
        inner = schema_at(join_type(node.domain, node.op_type), schema.since_version)
        if found and inner and node.input and found in typing_of(inner).allowed.get("T", ()):
            if runs(inner, {"T": found}) is False:
                return False
    return None


def has_kernels(schema: defs.OpSchema) -> bool:
    """Whether onnxruntime has a kernel for this op, of any type."""
    return bool(_kernels(schema))


def _is_implemented(schema: defs.OpSchema) -> bool:
    """A kernel with no last version serves only the version of the op that it was written for."""
    if schema.function_body.node or schema.has_context_dependent_function:  # type: ignore[attr-defined]
        return True
    spans = (kernel.versions for kernel in _kernels(schema))
    return any(span.start == schema.since_version or span.stop < 1 << 30 for span in spans)


def newest_opset(op_type: str, current: int, wanted: int) -> int:
    """The newest opset, up to the wanted one, at which onnxruntime still has an op."""
    old = schema_at(op_type, current)
    if old is None or old.domain or not _is_implemented(old):
        return wanted
    for version in range(wanted, current, -1):
        new = schema_at(op_type, version)
        if new is None or new.deprecated or _is_implemented(new):  # the converter replaces it
            return version
    return current


@contextmanager
def refusals() -> Iterator[None]:
    """Turn whatever onnxruntime raises into a GraphlabError."""
    try:
        yield
    except Exception as error:  # its errors share no narrower base class
        raise refusal(error) from None


def refusal(error: Exception) -> GraphlabError:
    """An error of onnxruntime as one of ours. Only its message tells an unknown op apart."""
    message = " ".join(str(error).split())
    if "while running Attention node" in message and "must be greater than 0" in message:
        return MissingKernel("onnxruntime's Attention takes no empty batch or sequence")
    kind = MissingKernel if "is not a registered function/op" in message else GraphlabError
    message = _NODE.sub(lambda at: f"{at[1]}{f' {at[2]}' * (len(at[2]) > 2)}: ", message)
    return kind(f"onnxruntime: {_CLUTTER.sub('', message)}")

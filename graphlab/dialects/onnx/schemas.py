"""The op table, from ONNX's schemas at the opset of a block, and onnxruntime's for its own."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

from onnx import defs

from graphlab.dialects.onnx.dtypes import SCHEMA_DTYPES
from graphlab.dialects.onnx.files.attributes import read_attribute
from graphlab.dialects.onnx.files.tensors import TensorReader
from graphlab.dialects.onnx.opsets.contrib import contrib_schema, is_contrib
from graphlab.ir.block import Block
from graphlab.ir.schema import Signature, Slot

DEFAULT_OPSET = 21  # for programs that state none
FIRST_BROADCASTING_OPSET = 7  # before it, attributes lined up the operands
RANDOM = {"Bernoulli", "Multinomial", "RandomNormal", "RandomUniform"}
RANDOM |= {"RandomNormalLike", "RandomUniformLike"}
# The port of the kernel, for the ops whose window it defines.
KERNELS = {"Conv": 1, "ConvTranspose": 1, "ConvInteger": 1, "DeformConv": 1, "QLinearConv": 3}
# Our formulas and rules were checked against each op's definitions up to these versions.
KNOWN_OPSET = 28
KNOWN_VERSIONS = {"GatherND": 29, "ScatterElements": 29, "ScatterND": 29}

_DEFAULT_OPSETS = {"": DEFAULT_OPSET}
_OPTION = defs.OpSchema.FormalParameterOption


def opsets(block: Block) -> Mapping[str, int]:
    """The version of each domain that the block's function, or else its model, imports."""
    while "opsets" not in block.info and block.parent is not None:
        block = block.parent
    found: Mapping[str, int] = block.info.get("opsets", _DEFAULT_OPSETS)
    return found


def opset(block: Block, domain: str = "") -> int:
    """The version of one domain in this block; 0 if it is not imported."""
    return opsets(block).get(domain, 0)


def join_type(domain: str, name: str, overload: str = "") -> str:
    """The `op` attribute of a node.

    >>> join_type("", "Relu"), join_type("com.microsoft", "Gelu")
    ('Relu', 'com.microsoft::Gelu')
    """
    domain = "" if domain == "ai.onnx" else domain
    if overload:
        return f"{domain}::{name}::{overload}"
    return f"{domain}::{name}" if domain or "::" in name else name


def split_type(op_type: str) -> tuple[str, str, str]:
    """The domain, name and overload in an `op` attribute."""
    if "::" not in op_type:
        return "", op_type, ""
    domain, _, rest = op_type.partition("::")
    name, _, overload = rest.partition("::")
    return domain, name, overload


def schema(block: Block, op_type: str) -> defs.OpSchema | None:
    """The op's schema at the block's opset. A local function has none."""
    if op_type in block.root.info.get("functions", ()):
        return None
    return schema_at(op_type, opset(block, split_type(op_type)[0]))


def is_known(block: Block, op_type: str) -> bool:
    """False if the op may mean more at the block's opset than our formulas and rules know of."""
    version = opset(block)
    if version <= KNOWN_OPSET or "::" in op_type:
        return True
    if version > defs.onnx_opset_version():  # not even the installed onnx knows what changed
        return False
    found = schema(block, op_type)
    return found is None or found.since_version <= KNOWN_VERSIONS.get(op_type, KNOWN_OPSET)


@lru_cache(maxsize=4096)
def schema_at(op_type: str, version: int) -> defs.OpSchema | None:
    """The op's schema at one version of its domain."""
    domain, name, overload = split_type(op_type)
    if is_contrib(domain, name) and not overload:  # each has one version, and is imported if used
        return contrib_schema(domain, name)
    version = min(version, 1 << 30)
    if overload or version < 1 or not defs.has(name, version, domain):
        return None
    return defs.get_schema(name, version, domain)


@cache
def first_versions() -> dict[str, int]:
    """Every op type that ONNX defines, with the opset that brought it."""
    newest_first = sorted(defs.get_all_schemas_with_history(), key=lambda s: -s.since_version)
    return {join_type(found.domain, found.name): found.since_version for found in newest_first}


@lru_cache(maxsize=4096)
def attribute_kinds(found: defs.OpSchema | None) -> dict[str, int]:
    """The `AttributeProto` type of each attribute of a schema."""
    attributes: Mapping[str, Any] = found.attributes if found else {}  # the stub's enum has no int
    return {name: int(attribute.type) for name, attribute in attributes.items()}


@lru_cache(maxsize=4096)
def signature_of(found: defs.OpSchema) -> Signature:
    """A schema as the rewriter reads it."""
    allowed = {rule.type_param_str: set(rule.allowed_type_strs) for rule in found.type_constraints}
    given = {parameter.type_str for parameter in found.outputs}

    def slot(parameter: defs.OpSchema.FormalParameter) -> Slot:
        variable = parameter.type_str
        types = allowed.get(variable, {variable})
        dtype = SCHEMA_DTYPES.get(next(iter(types))) if len(types) == 1 else None
        if types == {"tensor(int32)", "tensor(int64)"} and variable not in given:
            dtype = "int64"
        variadic = parameter.option == _OPTION.Variadic
        optional = parameter.option == _OPTION.Optional or (variadic and not parameter.min_arity)
        group = variable if variable in allowed and parameter.is_homogeneous else None
        return Slot(parameter.name, optional, variadic, group=group, dtype=dtype)

    defaults = {
        name: read_attribute(a.default_value, TensorReader()) if a.default_value.type else None
        for name, a in sorted(found.attributes.items())
    }
    inputs, outputs = tuple(map(slot, found.inputs)), tuple(map(slot, found.outputs))
    op_type = join_type(found.domain, found.name)
    required = frozenset(name for name, a in found.attributes.items() if a.required)
    # Another release of onnxruntime may know more of its own ops, so a model's are not judged.
    closed = not is_contrib(found.domain, found.name)
    return Signature(op_type, inputs, outputs, defaults, closed=closed, required_attrs=required)

"""The schemas of onnxruntime's own ops, from the installed runtime and in ONNX's form."""

from __future__ import annotations

from functools import cache
from typing import Any

from onnx import AttributeProto
from onnx.defs import OpSchema

DOMAIN = "com.microsoft"
IN_DEFAULT_DOMAIN = frozenset({"SimplifiedLayerNormalization"})


def is_contrib(domain: str, name: str) -> bool:
    """Whether it is for onnxruntime to define an op of this name."""
    return domain == DOMAIN or (not domain and name in IN_DEFAULT_DOMAIN)


@cache
def runtime_schemas() -> dict[str, Any]:
    """The runtime's own objects, for which it has no types, by the op's name."""
    from onnxruntime.capi._pybind_state import get_all_operator_schema

    return {s.name: s for s in get_all_operator_schema() if is_contrib(s.domain, s.name)}


@cache
def contrib_schema(domain: str, name: str) -> OpSchema | None:
    """One op's schema, if the runtime has the op."""
    found = runtime_schemas().get(name)
    if found is None or found.domain != domain:
        return None
    inputs, outputs = (
        [
            OpSchema.FormalParameter(
                p.name,
                p.typeStr,
                param_option=getattr(OpSchema.FormalParameterOption, p.option.name),
                is_homogeneous=p.isHomogeneous,
            )
            for p in parameters
        ]
        for parameters in (found.inputs, found.outputs)
    )
    attributes = [
        OpSchema.Attribute(key, default)
        if (default := AttributeProto.FromString(a._default_value)).type
        else OpSchema.Attribute(key, getattr(OpSchema.AttrType, a.type.name), required=a.required)
        for key, a in found.attributes.items()
    ]
    return OpSchema(
        name,
        domain,
        found.since_version,
        inputs=inputs,
        outputs=outputs,
        type_constraints=[
            (c.type_param_str, c.allowed_type_strs, "") for c in found.type_constraints
        ],
        attributes=attributes,
    )

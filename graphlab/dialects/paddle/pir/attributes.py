"""The whole list of attributes that a PIR op is saved with."""

from __future__ import annotations

from graphlab.dialects.paddle.pir.codec import attr_tag, encode_attr
from graphlab.dialects.paddle.table import LEGACY_OPS, PIR_OPS
from graphlab.dialects.paddle.traits import bare
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import NodeData

_ANYWHERE = [0, 0, ""]
_LEGACY_NAMES = {"data_format": "data_layout"}


def spell_attrs(op_type: str, attrs: NodeData, tags: dict[str, str]) -> list[NodeData]:
    """The attributes in JSON. Raises GraphlabError for a value that does not fit."""
    spelled = []
    for name, value in attrs.items():
        tag = tags.get(name) or attr_tag(op_type, name, value)
        try:
            spelled.append({"N": name, "AT": encode_attr(value, tag)})
        except (TypeError, ValueError, KeyError) as error:
            message = f"the attribute {name!r} of {op_type} takes {tag}, not {value!r:.80}"
            raise GraphlabError(message) from error
    return spelled


def completed(op_type: str, attrs: NodeData) -> NodeData:
    """PIR has no optional attributes. Where its table has no default, the legacy op's serves."""
    entry = PIR_OPS[op_type]
    filled = dict(attrs)
    for name in (name for name in entry.attrs if name not in attrs):
        legacy = LEGACY_OPS[bare(op_type)].defaults
        default = entry.defaults.get(
            name, legacy.get(name, legacy.get(_LEGACY_NAMES.get(name, "")))
        )
        filled[name] = _ANYWHERE if default is None and name == "place" else default
        if filled[name] is None:
            raise GraphlabError(f"{op_type} needs its attribute {name!r}")
    return filled

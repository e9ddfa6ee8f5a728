"""Checks that the attributes of a graph and of its nodes hold the kinds of value that they must."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from numbers import Integral, Real
from reprlib import repr as brief

import networkx as nx

from graphlab.ir.adjacency import NodeData
from graphlab.ir.weights import is_array

Test = Callable[[object], bool]
Fields = Mapping[str, tuple[Test, str]]  # name: the test, and what it asks for


def _a(*kinds: type) -> Test:
    return lambda value: isinstance(value, kinds)


def _maybe(test: Test) -> Test:
    return lambda value: value is None or test(value)


def _tuple_of(test: Test) -> Test:
    return lambda value: isinstance(value, tuple | list) and all(map(test, value))


def _by_name(test: Test) -> Test:
    return lambda value: (
        isinstance(value, dict) and all(isinstance(k, str) and test(v) for k, v in value.items())
    )


def _is_tensor(value: object) -> bool:
    return value is None or is_array(value) or (hasattr(value, "dtype") and hasattr(value, "flat"))


_ANYTHING = _a(object)
_META = _a(dict), "a dict"
_GRAPHS = _by_name(_a(nx.MultiDiGraph)), "a dict of graphs by name"
_NODES = _tuple_of(_a(Hashable)), "a tuple of node ids"
_INTEGER = _a(int, Integral), "an integer"

GRAPH_FIELDS: Fields = {
    "dialect": (_a(str), "the name of a format"),
    **dict.fromkeys(("inputs", "outputs", "state"), _NODES),
    "functions": _GRAPHS,
    "opsets": (_by_name(_a(Integral)), "a dict of versions by domain"),
    "next_id": _INTEGER,
    "meta": _META,
}
OP_FIELDS: Fields = {
    "name": (_maybe(_a(str)), "a string"),
    "attrs": (_by_name(_ANYTHING), "a dict with strings as keys"),
    "order": (_a(int, float, Real), "a number"),
    "blocks": _GRAPHS,
    "meta": _META,
    **dict.fromkeys(("value", "initial", "outer"), (_a(), "absent from an op")),
}
VAR_FIELDS: Fields = {
    "dtype": (_maybe(_a(str)), "a name such as 'float32'"),
    "shape": (_maybe(_tuple_of(_a(int, str, type(None), Integral))), "a tuple of sizes"),
    **dict.fromkeys(("value", "initial"), (_is_tensor, "an array")),
    "storage": (_a(Hashable), "a name"),
    "outer": _INTEGER,
    "order": OP_FIELDS["order"],
    "meta": _META,
    **dict.fromkeys(("op", "attrs", "blocks"), (_a(), "absent from a value")),
}


def field_fault(data: NodeData, fields: Fields) -> str | None:
    """What is wrong with the first attribute that fails its test. Others are the user's own."""
    for name, value in data.items():
        if name in fields and not fields[name][0](value):
            return f"has {brief(value)} as its {name!r}, which must be {fields[name][1]}"
    return None

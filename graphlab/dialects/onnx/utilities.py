"""ONNX's share of the program utilities."""

from __future__ import annotations

from graphlab.dialects.onnx.write import to_proto
from graphlab.errors import GraphlabError
from graphlab.ir.graph import Graph, Program
from graphlab.passes.merge import join_graphs

as_message = to_proto


def merge(parts: list[Graph], main: int) -> Program:
    """Join models that agree on each opset and each function."""
    opsets: dict[str, int] = {}
    functions: dict[str, object] = {}
    for part in parts:
        for domain, version in part.graph.get("opsets", {}).items():
            if opsets.setdefault(domain, version) != version:
                raise GraphlabError(
                    f"cannot merge: one program has opset {opsets[domain]} of "
                    f"{domain or 'ai.onnx'} and another has {version}"
                )
        for function in (
            to_proto(part, lambda *_: None).functions if "functions" in part.graph else ()
        ):
            name = f"{function.domain}::{function.name}:{function.overload}"
            if functions.setdefault(name, function) != function:
                raise GraphlabError(f"cannot merge: two functions are called {function.name!r}")
    merged = join_graphs(parts, main)
    if opsets:
        merged.graph["opsets"] = opsets
    return merged

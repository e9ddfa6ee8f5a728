"""ONNX's share of the program utilities."""

from __future__ import annotations

from collections.abc import Callable

from onnx import ModelProto

from graphlab.dialects.onnx.write import to_proto
from graphlab.errors import GraphlabError
from graphlab.ir.graph import Graph, Program
from graphlab.ir.hooks.utilities import UtilityHooks


class OnnxUtilities(UtilityHooks):
    """A model is a `ModelProto`."""

    def as_message(self, graph: Graph) -> ModelProto:
        return to_proto(graph)

    def merge(self, programs: list[Graph], main: int, join: Callable[[], Program]) -> Program:
        """Join models that agree on each opset and each function."""
        opsets: dict[str, int] = {}
        functions: dict[str, object] = {}
        for program in programs:
            for domain, version in program.graph.get("opsets", {}).items():
                if opsets.setdefault(domain, version) != version:
                    raise GraphlabError(
                        f"cannot merge: one program has opset {opsets[domain]} of "
                        f"{domain or 'ai.onnx'} and another has {version}"
                    )
            if "functions" not in program.graph:
                continue
            for function in to_proto(program, lambda *_: None).functions:
                name = f"{function.domain}::{function.name}:{function.overload}"
                if functions.setdefault(name, function) != function:
                    raise GraphlabError(f"cannot merge: two functions are called {function.name!r}")
        merged = join()
        if opsets:
            merged.graph["opsets"] = opsets
        return merged

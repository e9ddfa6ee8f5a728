"""Synthetic ONNX models of a given size, and the rules that apply to them.

A rule is a pair of nested tuples, so that each tool can be given it in its own language.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

import graphlab as gl

ROOT_TWO = float(np.sqrt(np.float32(2)))
TYPE = helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [2, 4])

# Ops that change nothing after a positive one, and ops that ignore a sign.
PAIRS = [
    *(
        (a, b, a)
        for a, b in product(("Exp", "Sigmoid", "Softplus", "Cosh"), ("Abs", "Relu", "Elu"))
    ),
    *((a, b, b) for a, b in product(("Neg", "Abs"), ("Cos", "Cosh"))),
    *((a, b, a) for a, b in product(("Sign", "Round"), ("Floor", "Ceil"))),
]
GEMM = (("Add", ("MatMul", "x", "w"), "b"), ("Gemm", "x", "w", "b"))
GATE = ("Add", ("Erf", ("Div", "x", ROOT_TWO)), 1.0)
RULES: dict[str, list[Any]] = {
    "gemm": [GEMM],
    "gelu": [(("Mul", ("Mul", "x", GATE), 0.5), ("Gelu", "x"))],
    "many": [((second, (first, "x")), (kept, "x")) for first, second, kept in PAIRS],
    "shared": [GEMM],
}


class Model:
    """A float32 model under construction. Every value is 2×4 and has a declared type."""

    def __init__(self) -> None:
        self.proto = helper.make_model(onnx.GraphProto(name="workload"), ir_version=10)
        self.proto.opset_import[0].version = 20
        self.graph = self.proto.graph
        self.graph.input.add(name="x", type=TYPE)
        self.random = np.random.default_rng(0)
        self.numbers: dict[float, str] = {}

    def weight(self, *shape: int, value: Any = None) -> str:
        array = np.float32(self.random.uniform(-0.5, 0.5, shape) if value is None else value)
        name = f"w{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def add(self, term: Any, **attrs: Any) -> str:
        """Add the ops of a nested tuple, whose leaves are value names or numbers."""
        if isinstance(term, float):
            if term not in self.numbers:
                self.numbers[term] = self.weight(value=term)
            return self.numbers[term]
        if isinstance(term, str):
            return term
        inputs = [self.add(part) for part in term[1:]]
        name = f"t{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(term[0], inputs, [name], f"op_{name}", **attrs))
        self.graph.value_info.add(name=name, type=TYPE)
        return name


def _repeated(block: Callable[[Model, str, int], str]) -> Callable[[int], onnx.ModelProto]:
    def build(size: int) -> onnx.ModelProto:
        model, value, index = Model(), "x", 0
        while len(model.graph.node) < size:
            value, index = block(model, value, index), index + 1
        model.graph.output.append(model.graph.value_info.pop())
        return model.proto

    return build


def _filled(term: Any, **values: str) -> Any:
    if isinstance(term, tuple):
        return (term[0], *(_filled(part, **values) for part in term[1:]))
    return values.get(term, term)


def _dense(model: Model, value: str, weight: str) -> str:
    return model.add(("Relu", _filled(GEMM[0], x=value, w=weight, b=model.weight(4))))


def _gelu(model: Model, value: str, _: int) -> str:
    squashed = model.add(("Tanh", ("Mul", value, model.weight(4))))
    return model.add(("Add", value, _filled(RULES["gelu"][0][0], x=squashed)))


def _many(model: Model, value: str, index: int) -> str:
    pair = _filled(RULES["many"][index % len(PAIRS)][0], x=("Sub", "x", model.weight(4)))
    return model.add(("Add", value, pair))


def _transposed(model: Model, value: str, _: int) -> str:
    inner = ("Transpose", ("Relu", ("Transpose", value)))
    result = model.add(("Add", ("Identity", inner), ("Neg", "x")))
    del model.graph.value_info[-6:-1]  # these are not all 2×4
    return result


WORKLOADS = {
    "gemm": _repeated(lambda model, value, _: _dense(model, value, model.weight(4, 4))),
    "gelu": _repeated(_gelu),
    "many": _repeated(_many),
    "shared": _repeated(lambda m, value, i: _dense(m, value, "w0" if i else m.weight(4, 4))),
    # Work for cse, layout and simplify, and an input that a sixth of the ops read.
    "untidy": _repeated(_transposed),
    "hub": _repeated(
        lambda model, value, _: model.add(("Add", value, ("Mul", "x", model.weight(4))))
    ),
}


def spelled(term: Any, namespace: str = "op") -> str:
    """A nested tuple as Python source."""
    if isinstance(term, tuple):
        return f"{namespace}.{term[0]}({', '.join(spelled(part) for part in term[1:])})"
    return str(term)


def as_functions(rule: Any, *first: str) -> list[Any]:
    """Both sides of a rule as the lambdas that a user would type."""
    parameters = ", ".join((*first, *rule[1][1:]))
    return [eval(f"lambda {parameters}: {spelled(side)}", {"op": gl.op}) for side in rule]


def graphlab_rules(workload: str) -> list[Any]:
    return [gl.Rule(f"rule{i}", *as_functions(rule)) for i, rule in enumerate(RULES[workload])]

"""The traits of ONNX's ops."""

from __future__ import annotations

from graphlab.dialects.onnx.dtypes import DTYPE_NAMES
from graphlab.ops import traits as t

OPS: dict[str, t.Trait] = {
    **{n: t.Elementwise(n.lower()) for n in ("Erf", "Gelu", "Sigmoid", "Sqrt", "Tanh")},
    **{
        n: t.Elementwise(n.lower(), idempotent=True)
        for n in ("Relu", "Abs", "Ceil", "Floor", "Round", "Sign")
    },
    **{n: t.Elementwise(n.lower(), involution=True) for n in ("Neg", "Not")},
    "Add": t.Broadcasting("add", neutral=0, commutative=True),
    "Sub": t.Broadcasting("sub", neutral=0),
    "Or": t.Broadcasting("or", neutral=0, commutative=True),
    "Xor": t.Broadcasting("xor", neutral=0, commutative=True),
    "Mul": t.Broadcasting("mul", neutral=1, commutative=True),
    "Div": t.Broadcasting("div", neutral=1),
    "Pow": t.Broadcasting("pow", neutral=1),
    "And": t.Broadcasting("and", neutral=1, commutative=True),
    **dict.fromkeys(("Sum", "Mean"), t.Broadcasting(commutative=True, variadic=True)),
    **{n: t.Broadcasting(n.lower(), commutative=True, variadic=True) for n in ("Max", "Min")},
    "Identity": t.Copy(),
    "Dropout": t.Dropout(),
    "Cast": t.Cast(codes=DTYPE_NAMES),
    "ReduceMean": t.Reduction("mean"),
    "Transpose": t.Permute(),
    "Reshape": t.Reshape(),
    "Squeeze": t.Squeeze(),
    "Unsqueeze": t.Unsqueeze(),
    "Flatten": t.Flatten(),
    "Expand": t.Expand(),
    "Concat": t.Concat(),
    "MatMul": t.MatMul(),
    "Conv": t.Conv(),
    "BatchNormalization": t.SameShape("batch_norm"),
}

"""Op traits: what kind of op each entry of a dialect's table is. Fields name its attributes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import dataclass_transform


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class _Record:
    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False, repr=False)(cls)


class Trait(_Record):
    role: str = ""


class SameShape(Trait): ...


class Elementwise(SameShape):
    idempotent: bool = False
    involution: bool = False
    neutral: int | None = None
    commutative: bool = False


class Broadcasting(Elementwise):
    variadic: bool = False


class Copy(Elementwise): ...


class Dropout(Elementwise): ...


class Cast(Elementwise):
    to: str = "to"
    codes: Mapping[int, str] = field(default_factory=dict)


class AlongAxis(SameShape):
    axis: str = "axis"


class Reduction(Trait):
    axes: str = "axes"
    keepdims: str = "keepdims"


class Permute(Trait):
    perm: str = "perm"


class View(Trait): ...


class Reshape(View):
    target: str = "shape"


class Squeeze(View):
    axes: str = "axes"


class Unsqueeze(View):
    axes: str = "axes"


class Flatten(View): ...


class Expand(Trait):
    target: str = "shape"


class Concat(Trait):
    axis: str = "axis"


class MatMul(Trait):
    role: str = "matmul"


class Conv(Trait):
    role: str = "conv"

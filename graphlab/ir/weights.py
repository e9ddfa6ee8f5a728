"""Weights that are read when first needed and never changed."""

from __future__ import annotations

from functools import lru_cache
from math import prod
from typing import Any, TypeGuard

import ml_dtypes  # noqa: F401 - teaches NumPy names such as "bfloat16"
import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, DTypeLike

from graphlab.errors import Decline


@lru_cache(maxsize=256)  # NumPy works out a name anew each time
def dtype_name(dtype: np.dtype) -> str:
    """The name that var nodes use for a NumPy element type."""
    return "string" if dtype.kind in "OSUT" else dtype.name


def numpy_dtype(name: str) -> np.dtype:
    """The inverse of `dtype_name`."""
    return np.dtype(object if name == "string" else name)


def frozen(array: ArrayLike) -> np.ndarray:
    """A read-only view, since versions of a program share their weights."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def differing(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Where two tensors differ, if NaN equals NaN."""
    return np.asarray((old != new) & ((old == old) | (new == new)))


class Weight(NDArrayOperatorsMixin):
    """A tensor that is still in its file. It acts as a read-only array.

    A format subclasses it with `read`, and its writer may copy the stored bytes unread.
    """

    __slots__ = ("dtype_name", "shape")
    is_inline = False  # it lies in the model's own file, whose size is bounded

    def __init__(self, dtype: str, shape: tuple[int, ...]) -> None:
        self.dtype_name = dtype
        self.shape = shape

    def read(self) -> np.ndarray:
        """The elements. They are not kept, so a big model never has to fit in memory."""
        raise NotImplementedError

    def head(self, count: int) -> np.ndarray:
        """The first few elements."""
        return self.read().flat[:count]

    def raw(self, start: int, length: int) -> bytes | None:
        """Some bytes of what `read` gives, if the file holds them just so."""
        return None

    @property
    def dtype(self) -> np.dtype:
        return numpy_dtype(self.dtype_name)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        array = frozen(self.read())
        return np.array(array, dtype) if copy else np.asarray(array, dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: object, **options: Any) -> Any:
        if any(isinstance(target, Weight) for target in options.get("out", ())):
            raise ValueError("weights are read-only: assign a new array instead")
        arrays = [np.asarray(x) if isinstance(x, Weight) else x for x in inputs]
        return getattr(ufunc, method)(*arrays, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name) or name in ("shape", "dtype"):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def __getitem__(self, index: Any) -> np.ndarray:
        return np.asarray(self)[index]

    def __len__(self) -> int:
        return self.shape[0] if self.shape else len(np.asarray(self))

    def __deepcopy__(self, memo: object) -> Weight:
        return self

    def __reduce__(self) -> tuple[object, ...]:
        return frozen, (self.read(),)

    def __repr__(self) -> str:
        return f"<weight {self.dtype_name}{list(self.shape)}>"


Tensor = np.ndarray | Weight


def is_array(value: object) -> TypeGuard[Tensor]:
    """Whether a value is a tensor, read or not."""
    return isinstance(value, np.ndarray | Weight)


class MissingWeight(Weight):
    """A weight whose file is absent. A rewrite that needs it is skipped, with this reason."""

    __slots__ = ("why",)

    def __init__(self, dtype: str, shape: tuple[int, ...], why: str) -> None:
        super().__init__(dtype, shape)
        self.why = why

    def read(self) -> np.ndarray:
        raise Decline(self.why, "no_weights")

    def __reduce__(self) -> tuple[object, ...]:
        return MissingWeight, (self.dtype_name, self.shape, self.why)

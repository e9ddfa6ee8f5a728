"""Reads types, plain values and arrays."""

from __future__ import annotations

import zlib
from base64 import b64decode
from functools import lru_cache
from math import prod
from typing import Any

import ml_dtypes
import numpy as np

from graphlab.errors import did_you_mean
from graphlab.ir.graph import Dim, Type
from graphlab.ir.weights import MissingWeight, Tensor, frozen, numpy_dtype
from graphlab.text.lexer import LITERALS, WORDS, Tokens

MAX_MADE_BYTES = 1 << 29  # of all the arrays that one text fills or asks to be random
DTYPES = frozenset(
    {"bool", "string", "float16", "float32", "float64", "complex64", "complex128"}
    | {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
    | {name for name in dir(ml_dtypes) if name.startswith(("bfloat", "float", "int", "uint"))}
)
_shared_type = lru_cache(maxsize=4096)(Type)
_USUAL = {"float": "float32", "f32": "float32", "double": "float64", "int": "int64"}


class ValueReader:
    """Reads values from tokens. `kept` holds those that the text defines as `$1` or `@1`."""

    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        self.kept: dict[str, object] = {}
        self.made_bytes = 0
        self.seed_name = ""  # random elements depend on the name of their value, not on its place

    def type(self, checked: bool = True) -> Type:
        """Read `float32[N, 3]`, `float32` or `?[2, ?]`."""
        tokens = self.tokens
        dtype = None if tokens.accept("?") else tokens.name("a type, such as float32[2, 3]")
        if checked and dtype is not None and dtype not in DTYPES:
            hint = did_you_mean(_USUAL.get(dtype, dtype), DTYPES)
            raise tokens.error(f"{dtype!r} is not an element type{hint}", tokens.at - 1)
        if not tokens.accept("["):
            return Type(dtype, None)
        dims: list[Dim] = []
        for _ in tokens.until("]"):
            if tokens.peek().isdecimal():
                dims.append(int(self._number()))
            elif tokens.accept("?") or tokens.accept("-1"):
                dims.append(None)
            else:
                dims.append(tokens.name("a size, a name or '?'"))
        return _shared_type(dtype, tuple(dims))

    def at_array(self) -> bool:
        return self.tokens.peek(1) == "[" and self.tokens.at_label()

    def value(self) -> object:
        """Read a plain value or an array."""
        tokens = self.tokens
        token = tokens.peek()
        first = token[0]
        if first.isdecimal() or (first in "+-." and token[-1] != first) or token in ("inf", "nan"):
            return self._number()
        if first in "\"'" and len(token) > 1:
            plain = first == "'" or "\\" not in token
            text = token[1:-1] if plain else tokens.unquoted(token)
            tokens.at += 1
            return text
        if first in "[(":
            items = [self.value() for _ in tokens.until("]" if tokens.take() == "[" else ")")]
            return items if first == "[" else tuple(items)
        if first == "{":
            return self._mapping()
        if token in WORDS:
            return WORDS[tokens.take()]
        if token.startswith('b64"'):
            try:
                data = b64decode(token[4:-1], validate=True)
            except ValueError as error:
                raise tokens.error("these bytes are not valid base64") from error
            tokens.at += 1
            return data
        if first == "$" and len(token) > 1:
            return self.reference()
        if self.at_array():
            return self.array()
        if token == "complex" and tokens.peek(1) == "(":
            tokens.at += 2
            real = self._number()
            tokens.expect(",")
            number = complex(real, self._number())
            tokens.expect(")")
            return number
        raise tokens.unexpected("a value")

    def reference(self) -> object:
        """Read `$1` or `@1`, and give what it stands for."""
        token = self.tokens.peek()
        if token not in self.kept:
            raise self.tokens.error(f"{token} is not defined below; is the text cut short?")
        return self.kept[self.tokens.take()]

    def _number(self) -> int | float:
        token = self.tokens.peek()
        try:
            number = int(token) if token.lstrip("+-").isdecimal() else float(token)
            float(number)
        except (ValueError, OverflowError):
            raise self.tokens.unexpected("a number") from None
        self.tokens.at += 1
        return number

    def _mapping(self) -> dict[object, object]:
        tokens = self.tokens
        tokens.expect("{")
        found = {}
        for _ in tokens.until("}"):
            at = tokens.at
            is_word = tokens.at_label() and tokens.peek() not in LITERALS
            key = tokens.name() if is_word else self.value()
            tokens.expect(":")
            item = self.value()
            try:
                found[key] = item
            except TypeError:
                raise tokens.error("a list or an array cannot be a key", at) from None
        return found

    def array(self) -> Tensor:
        """Read a type and its elements, or elements alone, which are float32 or int64."""
        tokens = self.tokens
        at = tokens.at
        if not tokens.at_label() or tokens.peek() in LITERALS:
            return self._converted(self.value(), None, None, at)
        dtype, dims = self.type()
        assert dtype is not None
        shape = tuple(size for size in dims or () if isinstance(size, int))
        if shape != dims:
            raise tokens.error(f"an array needs all its sizes, as in {dtype}[2, 3]", at)
        at = tokens.at
        if tokens.accept("..."):
            return MissingWeight(dtype, shape, "its elements were left out of the text")
        if tokens.accept("missing"):
            return MissingWeight(dtype, shape, str(self._call_arguments(at, ("why",))[0]))
        if tokens.accept("random"):
            return self._random(dtype, shape, at)
        if tokens.at_line_end():
            raise tokens.unexpected("the elements, one number for all, or 'random'")
        return self._converted(self.value(), dtype, shape, at)

    def _converted(
        self, given: object, dtype: str | None, shape: tuple[int, ...] | None, at: int
    ) -> np.ndarray:
        try:
            with np.errstate(all="raise", under="ignore"):
                array = array_from(given, dtype)
                if shape is None or array.shape == shape:
                    return frozen(array)
                if array.ndim == 0:
                    self._count(array.dtype, shape, at)
                    return frozen(np.full(shape, array))
                if array.ndim == 1 and array.size == prod(shape):
                    return frozen(array.reshape(shape))
        except (ValueError, TypeError, ArithmeticError) as error:
            cause = f"these are not elements of {dtype or 'an array'}: {str(error)[:80]}"
            raise self.tokens.error(cause, at) from error
        cause = f"the shape is {list(shape)}, but the elements make {list(array.shape)}"
        raise self.tokens.error(cause, at)

    def _count(self, dtype: np.dtype, shape: tuple[int, ...], at: int) -> None:
        self.made_bytes += prod(shape) * dtype.itemsize
        if self.made_bytes > MAX_MADE_BYTES:
            cause = f"filled and random arrays may take {MAX_MADE_BYTES >> 20} MB in all"
            raise self.tokens.error(cause, at)

    def _call_arguments(self, at: int, names: tuple[str, ...]) -> list[Any]:
        tokens = self.tokens
        given: dict[str, object] = {}
        for _ in tokens.until(")") if tokens.accept("(") else ():
            name = "".join(names[len(given) :][:1])
            if tokens.peek(1) == "=":
                name = tokens.name()
                tokens.expect("=")
            if name not in names or name in given:
                raise tokens.error(f"{tokens.items[at]} takes {', '.join(names)}", at)
            given[name] = self.value()
        return [given.get(name) for name in names]

    def _random(self, dtype: str, shape: tuple[int, ...], at: int) -> np.ndarray:
        low, high, seed = self._call_arguments(at, ("low", "high", "seed"))
        self._count(np.dtype(np.float32), shape, at)
        if seed is None:
            seed = zlib.crc32(self.seed_name.encode(errors="replace"))
        is_whole = "int" in dtype or dtype == "bool"
        usual = (0, 2) if is_whole else (-1, 1)
        try:
            low, high = (float(d if x is None else x) for x, d in zip((low, high), usual))
            # NumPy keeps the stream of this older generator the same in every release.
            numbers = np.asarray(np.random.RandomState(seed).uniform(low, high, shape))
            if dtype == "string":
                raise TypeError("strings cannot be random")
            with np.errstate(all="raise", under="ignore"):
                return frozen((np.floor(numbers) if is_whole else numbers).astype(dtype))
        except (ValueError, TypeError, ArithmeticError) as error:
            raise self.tokens.error(f"random: {error}", at) from error


def array_from(given: object, dtype: str | None) -> np.ndarray:
    """An array of exactly these elements. With no type, fractions are float32."""
    if dtype == "string" or (dtype is None and np.asarray(given).dtype.kind in "US"):
        array = np.array(given, object)
        if not all(isinstance(item, str | bytes) for item in array.flat):
            raise TypeError("they must be strings")
        return array
    if isinstance(given, bytes) and dtype is not None:
        return np.frombuffer(given, dtype)
    found = np.asarray(given)
    if found.dtype.kind in "OUS":
        raise TypeError("they must be numbers")
    if dtype is None:
        return found.astype(np.float32) if found.dtype == np.float64 else found
    array = np.array(given, numpy_dtype(dtype))
    if ("int" in dtype or dtype == "bool") and not np.array_equal(array.tolist(), found):
        raise ValueError("they are fractions or out of range")
    return array

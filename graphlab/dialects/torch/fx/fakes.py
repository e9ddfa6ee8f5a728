"""The `meta["val"]` of the nodes that are written: as traced, as stated, or run on fake tensors."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import sympy
import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._sympy import functions
from torch.utils._sympy.numbers import int_oo
from torch.utils._sympy.value_ranges import ValueRanges

from graphlab.dialects.torch import expressions
from graphlab.dialects.torch.calls import live
from graphlab.dialects.torch.fx.values import fake_in
from graphlab.errors import GraphlabError, cause_of
from graphlab.ir.adjacency import NodeData
from graphlab.ir.block import Block
from graphlab.ir.graph import all_nodes


def traced(data: NodeData) -> Any:
    """The fake value that torch had for a value that was loaded from an object."""
    return fake_in(live(data.get("meta", {}), "fx") or {})


@contextmanager
def faking(mode: FakeTensorMode) -> Iterator[None]:
    """Run ops as export does, so that no choice of kernel limits a size. Errors are only raised."""
    from torch.export._trace import _ignore_backend_decomps  # slow, and seldom needed

    log, env = logging.getLogger(FakeTensorMode.__module__), mode.shape_env
    unchecked = env.ignore_fresh_unbacked_symbols() if env else nullcontext()
    was_disabled, log.disabled = log.disabled, True
    try:
        with mode, unchecked, enable_python_dispatcher(), _ignore_backend_decomps():
            yield
    finally:
        log.disabled = was_disabled


class Fakes:
    """The fake tensors of one program."""

    def __init__(self, root: Block) -> None:
        self.meta: Mapping[str, Any] = root.info.get("meta", {})
        described = (data for data in all_nodes(root.graph) if "meta" in data)
        modes = (getattr(traced(data), "fake_mode", None) for data in described)
        found = next(filter(None, modes), None)
        self.is_live = found is not None
        self.mode = found or FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv())
        self.ranges: dict[Any, Any] = {}
        self._sizes: dict[str, Any] = {}
        self._calls: dict[object, Any] = {}
        self._bound: set[object] = set()
        if not self.is_live:
            self._declare()

    def _declare(self) -> None:
        env = self.mode.shape_env
        for text, hint in self.meta.get("hints", {}).items():
            if type(hint) is int and (size := self.expression(text)).is_Symbol:
                env.add_backed_var_to_val(size, hint)
        for text, (low, high) in self.meta.get("ranges", {}).items():
            low, high = -int_oo if low is None else low, int_oo if high is None else high
            self.ranges[size := self.expression(text)] = ValueRanges(low, high)
            if size.is_Symbol:
                env.constrain_symbol_range(size, compiler_min=low, compiler_max=high)
        symbols = self.meta.get("symbols", ())
        for name in symbols:
            env.var_to_range.setdefault(self.expression(name), ValueRanges.unknown_int())
        # New symbols must not take the names of those that are there.
        count = sum(name.startswith(("u", "zuf")) for name in symbols)
        numbers = [int(name[1:]) for name in symbols if name[1:].isdigit() and name[0] == "u"]
        env.unbacked_symint_counter = max([count, *numbers]) + 1

    def expression(self, text: str) -> Any:
        def leaf(item: int | float | str) -> Any:
            if not isinstance(item, str):
                return sympy.sympify(item, strict=True)
            assumed = self.meta.get("symbols", {}).get(item, expressions.USUAL_ASSUMPTIONS)
            return sympy.Symbol(item, **assumed)

        def call(name: str, items: list[Any]) -> Any:
            if name == "ExprCondPair":
                return tuple(items)
            return (getattr(functions, name, None) or getattr(sympy, name))(*items)

        return expressions.fold(expressions.tree_of(text), leaf, call)

    def size(self, size: Any, dtype: str = "int64") -> Any:
        if not isinstance(size, str):
            return size
        if size not in self._sizes:
            env, expression = self.mode.shape_env, self.expression(size)
            hint = self.meta.get("hints", {}).get(size)
            if dtype == "bool":
                self._sizes[size] = env.create_symboolnode(expression)
            else:
                make = env.create_symintnode if dtype == "int64" else env.create_symfloatnode
                self._sizes[size] = make(expression, hint=hint)
        return self._sizes[size]

    def stated(self, data: NodeData, is_given: bool = False) -> Any:
        """A value's fake, or None if its op has to be run to tell."""
        meta, shape, dtype = data.get("meta", {}), data.get("shape"), data.get("dtype")
        is_stale = "strides" not in meta and "number" not in meta and dtype is not None
        if (val := traced(data)) is not None and (is_given or not is_stale):
            if not is_given or shape is None or _has_shape(val, shape):
                return val
        if dtype is None or shape is None or None in shape or (is_stale and not is_given):
            return None
        if self.is_live and not is_given:
            return None
        if (number := meta.get("number")) is not None:
            return self.size(number, dtype) if isinstance(number, str) else None
        sizes = [self.size(size) for size in shape]
        options = {"dtype": getattr(torch, dtype), "device": meta.get("device", "cpu")}
        with self.mode:
            if (strides := meta.get("strides")) is None or len(strides) != len(sizes):
                return torch.empty(sizes, **options)
            return torch.empty_strided(sizes, [self.size(step) for step in strides], **options)

    def of_tensor(self, tensor: torch.Tensor) -> Any:
        return self.mode.from_tensor(tensor, static_shapes=True)

    def run(self, target: torch._ops.OpOverload, args: Any, kwargs: Any, name: str) -> Any:
        """An op's fake results. Equal calls on equal types are run once."""
        shares = any(result.alias_info for result in target._schema.returns)
        key = target, _key(args), _key(list(kwargs.items()))
        if not shares and isinstance(found := self._calls.get(key), torch.Tensor):
            with self.mode:
                return found.new_empty_strided(found.shape, found.stride())
        try:
            with faking(self.mode), torch.no_grad():
                self._calls[key] = target(*args, **kwargs)
        except Exception as error:
            raise GraphlabError(f"torch refuses {name}: {cause_of(error)}") from error
        return self._calls[key]

    def bindings(self, val: Any) -> dict[Any, Any]:
        """The sizes from data that first appear in these results, with the path to each."""
        from torch.fx.experimental import symbolic_shapes as shapes

        fresh = {s for s in shapes.free_unbacked_symbols(val) if s not in self._bound}
        if not fresh:
            return {}
        self._bound |= fresh
        find = shapes._free_unbacked_symbols_with_path
        return find(val, (), shape_env=self.mode.shape_env, pending=fresh, simplify=True)


def _has_shape(val: Any, shape: tuple[Any, ...]) -> bool:
    sizes = getattr(val, "shape", ())
    if not getattr(val, "_has_symbolic_sizes_strides", True):
        return bool(sizes == tuple(shape))
    fits = (a == b if type(a) is int else type(b) is not int for a, b in zip(sizes, shape))
    return len(sizes) == len(shape) and all(fits)


def _key(value: Any) -> object:
    if isinstance(value, list | tuple):
        return tuple(map(_key, value))
    if isinstance(value, torch.Tensor):
        return value.dtype, value.device, str(value.shape), str(value.stride())
    return type(value), str(value)

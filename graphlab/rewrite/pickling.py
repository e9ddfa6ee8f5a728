"""Lets plain `pickle` carry rules and passes, whose functions are mostly lambdas and closures."""

from __future__ import annotations

import pickle
import sys
from contextvars import ContextVar
from io import BytesIO
from types import FunctionType
from typing import Self, SupportsIndex

from graphlab._support.plugins import BUILT_IN
from graphlab.errors import GraphlabError, cause_of
from graphlab.ir.dialect import dialect_named

_BY_VALUE = ContextVar("by_value", default=False)  # whether cloudpickle is at work already


class Picklable:
    """Mixin for a rule or a pass. A built-in one travels by name, and any other by value."""

    name: str

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        for dialect, home in BUILT_IN["dialects"].items():
            if home.partition(":")[0] in sys.modules and _built_in(dialect, self.name) is self:
                return _built_in, (dialect, self.name)
        if _BY_VALUE.get():
            return super().__reduce_ex__(protocol)
        token = _BY_VALUE.set(True)
        try:
            return pickle.loads, (_by_value(self),)
        except (pickle.PicklingError, TypeError) as error:
            raise GraphlabError(f"{self.name!r} cannot be pickled: {cause_of(error)}") from error
        finally:
            _BY_VALUE.reset(token)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: object) -> Self:
        return self  # as for a function


def _built_in(dialect: str, name: str) -> object:
    rules = dialect_named(dialect).rules
    items = (*rules.simplify, *rules.fuse, *rules.on_request)
    inner = (rule for item in items for rule in getattr(item, "rules", ()))
    return next((item for item in (*items, *inner) if item.name == name), None)


def _decorated(module: str, name: str) -> object:
    """The function behind what a decorator left under its name in a module."""
    __import__(module)
    return getattr(getattr(sys.modules[module], name, None), "__wrapped__", None)


def _by_value(subject: object) -> bytes:
    import cloudpickle

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, value: object) -> object:
            # cloudpickle would copy a built-in pass's code, and with it the state of its module.
            if isinstance(value, FunctionType) and str(value.__module__).startswith("graphlab."):
                if _decorated(value.__module__, value.__qualname__) is value:
                    return _decorated, (value.__module__, value.__qualname__)
            return super().reducer_override(value)

    file = BytesIO()
    Pickler(file).dump(subject)
    return file.getvalue()

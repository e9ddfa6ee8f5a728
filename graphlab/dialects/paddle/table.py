"""Reads the op tables that scripts/paddle_op_table.py writes."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from graphlab.ir.adjacency import Attrs


class TableSlot(NamedTuple):
    """One input or output of an op."""

    name: str
    optional: bool
    is_list: bool
    scratch: bool  # a result that only the op's gradient reads


@dataclass(frozen=True)
class Entry:
    """What Paddle says of one op type."""

    inputs: tuple[TableSlot, ...] = ()
    outputs: tuple[TableSlot, ...] = ()
    attrs: dict[str, list[Any]] = field(default_factory=dict)  # name: type, default or None
    extras: Attrs = field(default_factory=dict)  # legacy: kernel switches, with defaults
    operands: dict[str, list[Any]] = field(default_factory=dict)  # PIR: form, default
    in_place: dict[str, str] = field(default_factory=dict)  # PIR: result: operand
    views: dict[str, str] = field(default_factory=dict)
    effects: bool = False
    version: int = 0

    @cached_property
    def defaults(self) -> Attrs:
        """The attributes that a new op gets unless it states them."""
        return {name: default for name, (_, default) in self.attrs.items() if default is not None}


UNKNOWN = Entry()


class OpTable:
    """One format's ops. The file is read on first use, and an entry is built when asked for."""

    def __init__(self, folder: str, prefix: str = "") -> None:
        self._path = Path(__file__).parent / folder / "ops.json"
        self._prefix = prefix
        self._entries: dict[str, Entry] = {}

    @cached_property
    def _rows(self) -> dict[str, dict[str, Any]]:
        rows = json.loads(self._path.read_bytes())
        return {self._prefix + name: row for name, row in rows.items()}

    def names(self) -> Iterable[str]:
        """Every op type."""
        return self._rows.keys()

    def __getitem__(self, op_type: str) -> Entry:
        """The entry of an op type, or `UNKNOWN`."""
        entry = self._entries.get(op_type)
        if entry is None:
            row = self._rows.get(op_type)
            if row is None:
                return UNKNOWN
            inputs, outputs = (tuple(map(_slot, row.get(s, ()))) for s in ("inputs", "outputs"))
            entry = self._entries[op_type] = replace(Entry(**row), inputs=inputs, outputs=outputs)
        return entry


def _slot(text: str) -> TableSlot:
    return TableSlot(text.rstrip("?*~"), "?" in text, "*" in text, "~" in text)


LEGACY_OPS = OpTable("legacy")
PIR_OPS = OpTable("pir", "pd_op.")

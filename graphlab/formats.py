"""Asks every format whose a file is, and keeps a save from replacing another model's weights."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name

from graphlab._built_in import SNIFFERS
from graphlab._support.files import recover
from graphlab._support.plugins import plugin_names
from graphlab._support.shared_files import in_use, other_user
from graphlab.errors import GraphlabError
from graphlab.ir.dialect import dialect_named
from graphlab.ir.hooks.files import Sniffer


def all_formats() -> Iterator[Sniffer]:
    """Every format, imported when its turn comes. A broken plug-in does not stop the others."""
    seen = set()
    for sniffer in map(resolve_name, SNIFFERS.values()):
        seen.add(sniffer.name)
        yield sniffer()
    for name in plugin_names("dialects"):
        if name not in seen:
            with suppress(GraphlabError):
                yield dialect_named(name)


def owner_of(file: Path) -> Sniffer | None:
    """The format of a file. Those that have its suffix are asked first."""
    suffix = file.suffix.lower()
    likely: Sniffer | None = resolve_name(SNIFFERS[suffix])() if suffix in SNIFFERS else None
    if likely and likely.sniff(file):
        return likely
    formats = sorted(all_formats(), key=lambda each: each.suffix != suffix)
    return next((each for each in formats if each.sniff(file)), None)


def user_of(file: Path, nearby: bool) -> Path | None:
    """A model of any format that has its weights in the file."""
    users = (other_user(file, file, each.weight_files, nearby=nearby) for each in all_formats())
    return min(filter(None, users), default=None)


def prepare_save(file: Path, as_text: bool = False) -> None:
    """Call before writing a model. Raises GraphlabError if another has its weights in the file."""
    recover(file)  # or finishing an older save would later undo this one
    if os.path.isfile(file) and (user := user_of(file, nearby=not as_text and not owner_of(file))):
        raise in_use(file, file, user)

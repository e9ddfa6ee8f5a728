"""How `graphlab.load` and the guards of a save tell a format's files from others."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from graphlab._support.files import files_at
from graphlab._support.files import write_file as write_file  # for a dialect's `save`


class Sniffer:
    """The base of `Dialect` that looks at files without reading them. The defaults go by suffix.

    It can stand alone, so that a format which is only asked need not be imported.
    """

    name: str
    suffix: str
    other_suffixes: tuple[str, ...] = ()  # of its other forms, and of its weights

    def sniff(self, source: object) -> bool:
        """Whether this is a model of ours: the `Path` of a file, folder or prefix, or an object."""
        if not isinstance(source, Path):
            return False
        if source.is_file():
            return source.suffix.lower() == self.suffix
        return bool(self.models(source))

    def models(self, path: Path) -> list[Path]:
        """The files that a folder or a prefix stands for. With none, `load` gets the path."""
        files = files_at(path, [self.suffix])
        return [file for file in files if file.suffix.lower() == self.suffix and self.sniff(file)]

    def resembles(self, path: Path) -> bool:
        """Whether `load` should try a path that no format has sniffed, to say what is wrong."""
        return path.suffix.lower() in (self.suffix, *self.other_suffixes)

    def check_suffix(self, path: Path) -> None:
        """Raise GraphlabError if no model can be saved under this name. By default any will do."""

    def weight_files(self, model: Path) -> Iterable[Path]:
        """The other files in which a model has its weights. Nothing for a file of another kind."""
        return ()

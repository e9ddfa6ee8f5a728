"""`gl.load_rules`: rules and passes from a file."""

from __future__ import annotations

import codecs
import re
import runpy
import sys
import traceback
from os import PathLike
from pathlib import Path
from typing import Any

from graphlab._support.files import head_of
from graphlab._support.plugins import plugin_names
from graphlab.errors import GraphlabError
from graphlab.ir.dialect import dialect_named
from graphlab.rewrite.registry import Pass, PassFactory, PassLike
from graphlab.rewrite.rule import Rule

_IMPORT = re.compile(rb"\b(import|from) graphlab\b")


def load_rules(path: str | PathLike[str]) -> list[PassLike]:
    """The rules and passes of a Python file or of a format's own file, such as a Paddle PassDesc.

    A Python file is run. Its list `RULES` counts if it has one, and else every rule, list of
    rules and pass that it names at its top level, in order.

    >>> import tempfile
    >>> from pathlib import Path
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = Path(folder, "rules.py")
    ...     _ = path.write_text("import graphlab as gl; RULES = [gl.passes.dce()]")
    ...     load_rules(path)
    [<pass dce()>]

    Raises GraphlabError, with the file and the line, if it cannot be read or holds no rule.
    """
    path = Path(path)
    if not path.is_file():
        fault = "it is a folder, not a file of rules" if path.is_dir() else "there is no such file"
        raise GraphlabError(f"{path}: {fault}")
    if path.suffix.lower() != ".py":
        if _IMPORT.search(head_of(path, 4096)):  # such as Notepad's rules.py.txt
            raise GraphlabError(f"{path}: the name of a Python file of rules must end in .py")
        for name in reversed(plugin_names("dialects")):  # so that a plug-in can claim a file
            if rules := dialect_named(name).load_rules(path):
                return list(rules)
        raise GraphlabError(f"{path}: it is no Python file, and no format reads rules from it")
    scope = _run(path)
    found: dict[int, PassLike] = {}
    for value in [scope["RULES"]] if "RULES" in scope else scope.values():
        for item in value if isinstance(value, list | tuple) else [value]:
            if isinstance(item, Rule | Pass | PassFactory) or "RULES" in scope:
                found[id(item)] = item
    in_passes = {id(r) for item in found.values() if isinstance(item, Pass) for r in item.rules}
    if not found:
        raise GraphlabError(f"{path}: it defines no gl.Rule and no pass")
    return [item for key, item in found.items() if key not in in_passes or "RULES" in scope]


def _run(path: Path) -> dict[str, Any]:
    if head_of(path).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # PowerShell's `>`
        raise GraphlabError(f"{path}: Python cannot read UTF-16; save the file as UTF-8")
    folder = str(path.resolve().parent)
    sys.path.insert(0, folder)  # as for a script, so that it can import its neighbours
    try:
        return runpy.run_path(str(path), run_name=path.stem)
    except SyntaxError as error:
        raise GraphlabError(f"{path}:{error.lineno or 1}: {error.msg}") from error
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f":{frame.lineno}" for frame in frames if frame.filename == str(path)]
        kind = "" if isinstance(error, GraphlabError) else f"{type(error).__name__}: "
        raise GraphlabError(f"{path}{''.join(lines[-1:])}: {kind}{error}") from error
    finally:
        sys.path.remove(folder)

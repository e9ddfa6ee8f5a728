"""Tells PyTorch's files and objects, without importing torch."""

from __future__ import annotations

import sys
from pathlib import Path

from graphlab._support.files import head_of
from graphlab.ir.hooks.files import Sniffer


class TorchSniffer(Sniffer):
    name = "torch"
    suffix = ".pt2"

    def sniff(self, source: object) -> bool:
        if isinstance(source, Path):
            is_zip = not source.is_file() or head_of(source, 4) == b"PK\x03\x04"
            return is_zip and super().sniff(source)
        if (torch := sys.modules.get("torch")) is None:
            return False
        return isinstance(source, torch.nn.Module | torch.export.ExportedProgram)

"""Runs the named sections, or all, and writes them into the performance page."""

from __future__ import annotations

import argparse
import compileall
import os
import platform
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import graphlab as gl
from benchmarks.page import compared, draw_chart, markdown, write_section

SECTIONS = (
    *("commands", "optimizing", "running", "verifying", "rewriting", "torch_rules", "paddle_rule"),
    *("partitioning", "files", "surveying", "scaling", "limits", "interfaces"),
)
PACKAGES = (
    *("networkx", "onnx", "onnxruntime", "onnxscript", "onnx-ir", "onnxsim", "onnxslim"),
    *("torch", "paddlepaddle"),
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of: {', '.join(SECTIONS)}")
    chosen = parser.parse_args().sections or SECTIONS
    if unknown := set(chosen) - set(SECTIONS):
        parser.error(f"there is no section {', '.join(sorted(unknown))}")
    compileall.compile_dir(Path(gl.__file__).parent, quiet=1)  # as pip does for the peers
    for name in chosen:
        result = import_module(f"benchmarks.{name}").measure()
        rows = [] if isinstance(result, list) else list(result)
        text = markdown(compared(rows) if rows else result)
        print(f"\n{name}\n{text}", flush=True)
        write_section(name, text)
        if name == "rewriting":
            draw_chart(rows)
    machine = f"{platform.system()} on {platform.machine()} with {os.cpu_count()} cores"
    packages = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    write_section("machine", f"{machine}; Python {platform.python_version()}, {packages}.")


if __name__ == "__main__":
    main()

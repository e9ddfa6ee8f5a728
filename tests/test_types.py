"""What a type checker and an editor see of `graphlab` is what a program gets."""

import ast
import subprocess
import sys
from pathlib import Path

import graphlab as gl


def test_each_public_name_is_imported_for_type_checkers_from_where_it_lives():
    tree = ast.parse(Path(gl.__file__).read_text("utf-8"))
    typed = {
        alias.asname: node.module
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if alias.asname
    }
    assert sorted(typed) == gl.__all__
    for name, module in typed.items():
        assert getattr(__import__(module, fromlist=[name]), name) is getattr(gl, name)


def test_importing_graphlab_loads_no_library():
    code = "import graphlab, sys; print({'networkx', 'numpy', 'onnx'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"

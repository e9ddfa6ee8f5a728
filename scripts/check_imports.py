"""Holds the package's structure: the layers in pyproject.toml, and no two modules that import
each other, even lazily or only for types.
"""

import sys

import grimp
from importlinter.cli import lint_imports


def mutual_imports() -> list[tuple[str, str]]:
    graph = grimp.build_graph("graphlab", cache_dir=None)
    return sorted(
        (module, other)
        for module in graph.modules
        for other in graph.find_modules_directly_imported_by(module)
        if module < other and graph.direct_import_exists(importer=other, imported=module)
    )


if __name__ == "__main__":
    status, pairs = lint_imports(no_cache=True), mutual_imports()
    for pair in pairs:  # last, or the linter's "0 broken" would read as the verdict
        print("{} and {} import each other".format(*pair))
    sys.exit(status or bool(pairs))

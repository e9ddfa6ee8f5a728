"""Finds and changes the names of ops and values."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Literal, NoReturn

from graphlab.errors import GraphlabError, did_you_mean
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.check import checked
from graphlab.ir.graph import Graph, Program, copy_program
from graphlab.surgery.results import finished

Names = str | Iterable[str]

_MAX_SUGGESTIONS = 3000  # comparing with more names takes too long


def node(graph: Graph, name: str, kind: Literal["op", "var"] | None = None) -> Node:
    """The id of the op or value of this name. If both have it, the op, unless `kind` says.

    >>> import graphlab as gl
    >>> g = gl.parse("input x: float32[2]\\ny = Relu(x) as act")
    >>> g.nodes[node(g, "act")]["op"], g.has_edge(node(g, "act"), node(g, "y"))
    ('Relu', True)
    """
    if kind not in ("op", "var", None):
        raise GraphlabError(f"kind is 'op' or 'var', not {kind!r}")
    root = Block(graph)
    for block in root.walk():
        named = {n: data["kind"] for n, data in block.nodes.items() if data.get("name") == name}
        for wanted in (kind,) if kind else ("op", "var"):
            if found := [n for n in named if named[n] == wanted]:
                return found[0]
    _refuse(root, name, {"op": "op", "var": "value", None: "op or value"}[kind])


def _refuse(root: Block, name: object, what: str) -> NoReturn:
    known = (data["name"] for b in root.walk() for data in b.nodes.values() if data.get("name"))
    others = (other for other in islice(known, _MAX_SUGGESTIONS) if other != name)
    hint = did_you_mean(name, others) if isinstance(name, str) else ""
    raise GraphlabError(f"the program has no {what} {name!r}{hint}")


def values_named(root: Block, names: Names, prefer: Iterable[Node] = ()) -> list[Node]:
    """These values of the main block. An op's name stands for the results that are in use.

    Of a name that is written several times it is the last value, unless one is in `prefer`.
    """
    if isinstance(names, str):
        names = [names]
    if not isinstance(names, Iterable):
        raise GraphlabError(f"expected a list of names, got {names!r}")
    values = [n for n, data in root.nodes.items() if "op" not in data and not data.get("phantom")]
    values.sort(key=lambda var: root.nodes[var].get("version", 0))
    ops = {data.get("name"): n for n, data in root.nodes.items() if "op" in data}
    by_name = {root.nodes[var]["name"]: var for var in (*values, *prefer)}
    found: list[Node] = []
    for name in names:
        if not isinstance(name, str):
            raise GraphlabError(f"values go by name, and {name!r} is none")
        if name in by_name:
            found.append(by_name[name])
        elif name in ops and (results := root.results(ops[name])):
            found += [var for var in results if root.succ[var]] or results[:1]
        elif any(d.get("name") == name for b in root.walk() if b.parent for d in b.nodes.values()):
            raise GraphlabError(f"{name!r} exists only inside a block or a function")
        else:
            _refuse(root, name, "value")
    return list(dict.fromkeys(found))


def rename(graph: Graph, names: Mapping[str, str]) -> Program:
    """A program in which values, or else ops, have other names. Two may trade theirs.

    >>> import graphlab as gl
    >>> g = rename(gl.parse("input x: float32[2]\\ny = Relu(x)"), {"x": "image"})
    >>> [g.nodes[var]["name"] for var in g.graph["inputs"]]
    ['image']

    Raises GraphlabError if an old name is not there, or a new one is taken.
    """
    if not isinstance(names, Mapping):
        raise GraphlabError(f"rename takes a dict from old names to new ones, not {names!r}")
    with checked(graph):
        root = Block(result := copy_program(graph))
        taken: dict[str, set[str]] = defaultdict(set)
        nodes = [data for block in _scopes(root) for data in block.nodes.values()]
        for data in nodes:
            taken[data["kind"]].add(data.get("name", ""))
        changes: dict[str, dict[str, str]] = {"var": {}, "op": {}}
        for old, new in names.items():
            if not isinstance(new, str) or not new:
                raise GraphlabError(f"cannot rename {old!r}: {new!r} is no name")
            if not old or not (kinds := [kind for kind in changes if old in taken[kind]]):
                _refuse(root, old, "op or value")
            changes[kinds[0]][old] = new
        for kind, changed in changes.items():
            uses = Counter(changed.get(name, name) for name in taken[kind])
            for old, new in changed.items():
                if uses[new] > 1:
                    raise GraphlabError(f"cannot rename {old!r}: the name {new!r} is taken")
        for data in nodes:
            if data.get("name") in changes[data["kind"]]:
                data["name"] = changes[data["kind"]][data["name"]]
        root.dialect.utilities.renamed(root, changes["var"])
        return finished(result, graph, "rename")


def _scopes(block: Block) -> Iterator[Block]:
    """A block and those that see its names, which a function's body does not."""
    yield block
    for op in block.owners():
        for child in block.children(op).values():
            yield from _scopes(child)

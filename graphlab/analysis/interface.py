"""What a program takes and gives, and whether two agree in that, by declarations alone."""

from __future__ import annotations

import re
from collections.abc import Mapping
from math import prod

from graphlab._support.formatting import first_few
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.graph import ENDS, Dim, Shape, shape_text


def inputs_by_name(block: Block) -> dict[str, Node]:
    """A program's inputs, in their order."""
    return {block.nodes[var]["name"]: var for var in block.info.get("inputs", ())}


def paired_inputs(a: Block, b: Block) -> dict[Node, Node]:
    """For the inputs of `a`, those of `b`: by name, and the others in their order."""
    ours, theirs = inputs_by_name(a), inputs_by_name(b)
    pairs = {var: theirs[name] for name, var in ours.items() if name in theirs}
    left = [v for name, v in ours.items() if name not in theirs and "initial" not in a.nodes[v]]
    right = [v for name, v in theirs.items() if name not in ours and "initial" not in b.nodes[v]]
    if len(left) != len(right):
        which, side, more = ("first", a, left) if len(left) > len(right) else ("second", b, right)
        raise GraphlabError(f"only the {which} program has the input {side.describe(more[-1])}")
    return pairs | dict(zip(left, right))


def check_one_format(old: Block, new: Block) -> None:
    """Raise GraphlabError unless the two can be compared."""
    if old.dialect is not new.dialect:
        formats = f"{old.dialect.name} and {new.dialect.name}"
        raise GraphlabError(f"cannot compare programs of two formats, {formats}")


def fixed_sizes(shape: Shape) -> Shape:
    """A shape without the names of its dynamic sizes."""
    return tuple(dim if type(dim) is int else None for dim in shape)


def shapes_differ(old: Shape | None, new: Shape | None, strictly: bool) -> bool:
    """Tools declare more or less of a shape. Only `strictly` does a size that is freed count."""
    if old is None or new is None:
        return False
    sizes = fixed_sizes(old), fixed_sizes(new)
    unequal = (p != q and (strictly or None not in (p, q)) for p, q in zip(*sizes))
    return len(old) != len(new) or any(unequal)


def interface_fault(old: Block, new: Block) -> str | None:
    """The first difference in the names, order or types of the inputs, outputs and state."""
    for role in ENDS:
        before, after = ([b.nodes[var] for var in b.info.get(role, ())] for b in (old, new))
        if role == "state":
            before, after = (sorted(side, key=lambda d: d["name"]) for side in (before, after))
        names = [data["name"] for data in before], [data["name"] for data in after]
        if names[0] != names[1]:
            what = "variables that it writes" if role == "state" else role
            return f"the {what} {_change(*names)}"
        for x, y in zip(before, after):
            subject = f"the {role.removesuffix('s')} {x['name']!r}"
            if x.get("dtype") and y.get("dtype") and x["dtype"] != y["dtype"]:
                return f"{subject} was {x['dtype']} and is now {y['dtype']}"
            if shapes_differ(x.get("shape"), y.get("shape"), strictly=role == "inputs"):
                shapes = shape_text(x["shape"]), shape_text(y["shape"])
                return f"{subject} had the shape {shapes[0]} and now has {shapes[1]}"
            if role == "inputs" and "initial" in x and "initial" not in y:
                return f"{subject} lost its default value"
    return None


def _change(old: list[str], new: list[str]) -> str:
    lost, gained = sorted(set(old) - set(new)), sorted(set(new) - set(old))
    if not lost and not gained:
        return f"were {_listed(old)} and are now {_listed(new)}"
    parts = [f"{verb} {_listed(n)}" for verb, n in (("lost", lost), ("gained", gained)) if n]
    return " and ".join(parts)


def _listed(names: list[str]) -> str:
    return first_few([repr(name) for name in names], 6)


def factors(text: str) -> list[str]:
    """The names in a size such as "2*past + 1"."""
    return [name for name in re.split(r"\s*[+*]\s*", text) if not name.isdecimal()]


def filled(text: str, sizes: Mapping[str, Dim]) -> Dim:
    """A named size, or a sum such as "past + 1", with the given sizes put in."""
    if text in sizes or sizes.keys().isdisjoint(factors(text)):
        return sizes.get(text, text)
    terms = [[sizes.get(x.strip(), x.strip()) for x in t.split("*")] for t in text.split("+")]
    if any(None in term for term in terms):
        return None
    spelled = [list(map(str, term)) for term in terms]
    if all(factor.isdecimal() for term in spelled for factor in term):
        return sum(prod(map(int, term)) for term in spelled)
    return " + ".join(map("*".join, spelled))

"""Whether two programs take and give the same things, by their declarations alone."""

from __future__ import annotations

from graphlab._support.formatting import first_few
from graphlab.errors import GraphlabError
from graphlab.ir.block import Block
from graphlab.ir.graph import ENDS, Shape, shape_text


def check_one_format(old: Block, new: Block) -> None:
    """Raise GraphlabError unless the two can be compared."""
    if old.dialect is not new.dialect:
        formats = f"{old.dialect.name} and {new.dialect.name}"
        raise GraphlabError(f"cannot compare programs of two formats, {formats}")


def shapes_differ(old: Shape | None, new: Shape | None, strictly: bool) -> bool:
    """Tools declare more or less of a shape. Only `strictly` does a size that is freed count."""
    if old is None or new is None:
        return False
    sizes = [[dim if type(dim) is int else None for dim in shape] for shape in (old, new)]
    unequal = (p != q and (strictly or None not in (p, q)) for p, q in zip(*sizes))
    return len(old) != len(new) or any(unequal)


def interface_fault(old: Block, new: Block) -> str | None:
    """The first difference in the names, order or types of the inputs, outputs and state."""
    for role in ENDS:
        before, after = (
            [side.nodes[var] for var in side.info.get(role, ())] for side in (old, new)
        )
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

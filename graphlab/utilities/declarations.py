"""When two programs that are merged mean the same thing by one name."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from graphlab.errors import GraphlabError
from graphlab.ir.graph import Type
from graphlab.ir.weights import MissingWeight


class Declaration(NamedTuple):
    """What one program says of a name."""

    type: Type
    persistable: bool
    kind: str = "tensor"


def check_agreement(name: str, first: Declaration, second: Declaration) -> None:
    """Raise GraphlabError, naming the variable, unless the two agree in all that both state."""

    def facts(declared: Declaration) -> dict[str, Any]:
        dtype, shape = declared.type
        sizes = None if shape is None else [dim if isinstance(dim, int) else -1 for dim in shape]
        return {
            "kind": declared.kind,
            "dtype": dtype,
            "shape": sizes,
            "persistable flag": declared.persistable,
        }

    for (what, one), other in zip(facts(first).items(), facts(second).values()):
        if one is not None and other is not None and one != other:
            raise GraphlabError(
                f"cannot merge: the {what} of {name!r} is {one} in one program, {other} in another"
            )


def shared_weight(name: str, first: Any, second: Any) -> Any:
    """The one weight of a name that two programs hold. Raises GraphlabError if they differ."""
    if first is second or isinstance(second, MissingWeight):
        return first
    if isinstance(first, MissingWeight):
        return second
    one, other = np.asarray(first), np.asarray(second)
    as_text = one.dtype.kind == "O"
    if not (one.tolist() == other.tolist() if as_text else one.tobytes() == other.tobytes()):
        raise GraphlabError(
            f"cannot merge: the weight {name!r} has different values in two programs"
        )
    return first

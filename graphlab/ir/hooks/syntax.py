"""How a format's programs are spelt: in text that is typed by hand, and on pictures."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from graphlab.ir.adjacency import Node
    from graphlab.ir.block import Block
    from graphlab.ir.graph import Program

_NEUTRAL = {"stride": 1, "dilation": 1, "pad": 0}


@lru_cache(maxsize=1024)
def _snake_case(title: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", title.rpartition(".")[2]).lower().strip("_")


class SyntaxHooks:
    """`Dialect.syntax`. With the defaults, text goes both ways and pictures show every attribute.

    Printed text needs only `setting`. For text that is typed by hand, the parser then calls
    `prepare`, `normalize` for each op, and `complete`.
    """

    feeds_and_fetches: Collection[str] = ()  # op types that only pass an input in or an output out
    shape_readers: Collection[str] = ()  # op types that read nothing of a value but its shape

    def setting(self, key: str, value: object) -> tuple[str, object]:
        """The graph attribute that a `set` line stands for."""
        return key, value

    def prepare(self, root: Block) -> None:
        """Add the declarations that the ops need before they are checked."""

    def normalize(self, block: Block, op: Node) -> None:
        """Give an op the form that a file would. Raises GraphlabError for a faulty one."""

    def complete(self, graph: Program) -> Program:
        """The final program, once its types are inferred."""
        return graph

    def title(self, op_type: str) -> str:
        """An op's type as a picture shows it."""
        return op_type

    def module_path(self, block: Block, op: Node) -> tuple[str, ...]:
        """The modules that an op came from, outermost first, as in ("encoder", "layer.0")."""
        return ()

    def role(self, block: Block, op: Node) -> str:
        """What a picture takes an op for, where its trait does not tell: its title in snake case.

        Override it where the field has another word. The architecture view knows "linear",
        "embedding", "softmax", "attention", "rotary", "layer_norm" and other "..._norm", "pool",
        "max_pool", "global_pool", "resize", "quantize", "dequantize", "scale", "lstm", "gru",
        "rnn", and the usual names of activations and of elementary functions.
        """
        return _snake_case(self.title(block.nodes[op]["op"]))

    def heads(self, block: Block, op: Node) -> int | None:
        """How many query heads a fused attention has, if an attribute says so."""
        return None

    def attribute_label(self, op_type: str, name: str, value: object) -> tuple[str, object] | None:
        """The name and value that a picture shows, or None if the attribute says nothing."""
        return name, value


def window_label(name: str, sizes: object) -> tuple[str, object] | None:
    """A "kernel", "stride", "dilation" or "pad" in short; None if it has no effect.

    >>> window_label("kernel", [3, 3]), window_label("pad", [1, 1, 1, 1])
    (('kernel', '3×3'), ('pad', 1))
    >>> window_label("stride", [1, 1])
    """
    if not isinstance(sizes, list) or not all(isinstance(size, int) for size in sizes):
        return name, sizes
    if name != "kernel" and len(set(sizes)) == 1:
        return None if sizes[0] == _NEUTRAL[name] else (name, sizes[0])
    return name, sizes if name == "pad" else "×".join(map(str, sizes))

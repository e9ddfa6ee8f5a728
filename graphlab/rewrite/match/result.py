"""One place where a pattern fits."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from graphlab.errors import GraphlabError, did_you_mean
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.terms import ANY
from graphlab.ir.values import Op, Value
from graphlab.rewrite.match.comparisons import same_attribute
from graphlab.rewrite.match.variant import Variant
from graphlab.rewrite.rule import Rule


@dataclass(slots=True, eq=False, repr=False)
class Match:
    """What `gl.find` lists, and what `where` and `replace` get under the name `match`.

    `match["Conv"]` is the first op of that type; a label, a parameter or a position works too.

    >>> import graphlab as gl
    >>> rule = gl.Rule("dense", lambda x, w, b: gl.op.Add(gl.op.MatMul(x, w), b))
    >>> match = gl.find(gl.examples.mlp(), rule)[0]
    >>> match.root.type, match["MatMul"].type, match["w"].is_constant
    ('Add', 'MatMul', True)

    Raises GraphlabError for a key that names nothing.
    """

    rule: Rule
    variant: Variant
    block: Block
    nodes: tuple[Node, ...]  # the matched ops' ids, producers first
    olds: tuple[Node, ...]
    params: tuple[object, ...]

    @property
    def ops(self) -> list[Op]:
        """The matched ops, producers first."""
        return [Op(self.block, node) for node in self.nodes]

    @property
    def root(self) -> Op:
        """The op that makes the pattern's first output."""
        return Op(self.block, next(iter(self.block.pred[self.olds[0]])))

    @property
    def outputs(self) -> list[Value]:
        """The values that the pattern returns."""
        return [Value(self.block, var) for var in self.olds]

    @property
    def values(self) -> list[Value]:
        """The other results of the matched ops: the inner values."""
        return [value for op in self.ops for value in op.outputs if value.node not in self.olds]

    @property
    def bound(self) -> dict[str, Any]:
        """What each parameter of the pattern stands for here."""
        return dict(zip(self.rule.params, self.params))

    def get(self, key: str | int) -> Any:
        """Like `match[key]`, but None for an op that this alternative does not have."""
        if isinstance(key, int):
            return Op(self.block, self.nodes[key])
        labels, types = zip(*((part.label, part.type) for part in self.variant.ops))
        if key in labels:
            return self.get(labels.index(key))
        if key in self.rule.params:
            return self.bound[key]
        wanted = (None,) if key == ANY else self.block.dialect.overloads(key)
        return next((self.get(n) for n, op_type in enumerate(types) if op_type in wanted), None)

    def __getitem__(self, key: str | int) -> Any:
        found = self.get(key)
        if found is None and key not in self.rule.params:
            known = [name for part in self.variant.ops for name in (part.label, part.type) if name]
            raise GraphlabError(f"the match has no {key!r}{did_you_mean(str(key), known)}")
        return found

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Match):
            return NotImplemented
        same_place = (self.rule.name, self.nodes) == (other.rule.name, other.nodes)
        return same_place and same_attribute(self.params, other.params)

    def __hash__(self) -> int:
        return hash(self.nodes)

    def __repr__(self) -> str:
        return f"<match of {self.rule.name}: {', '.join(map(self.block.describe, self.nodes))}>"

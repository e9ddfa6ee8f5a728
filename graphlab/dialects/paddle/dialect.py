"""What the two Paddle dialects do alike."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING

import numpy as np

from graphlab.dialects.paddle import effects
from graphlab.dialects.paddle.table import OpTable
from graphlab.ir.adjacency import Node, collector_paused
from graphlab.ir.dialect import Dialect
from graphlab.ir.graph import Graph, Program
from graphlab.ir.hooks.folding import FoldHooks
from graphlab.ir.hooks.rules import RuleSet
from graphlab.ir.hooks.syntax import SyntaxHooks
from graphlab.ir.schema import Signature
from graphlab.ir.weights import numpy_dtype

if TYPE_CHECKING:
    from graphlab.dialects.paddle.files.feed_fetch import Encoded
    from graphlab.dialects.paddle.runtime.hooks import PaddleRuntime
    from graphlab.ir.block import Block
    from graphlab.ir.hooks.costs import CostModel
    from graphlab.ir.hooks.guards import Guards
    from graphlab.ir.hooks.layout import LayoutHooks
    from graphlab.ops.inference import ShapeInference
    from graphlab.ops.sampling.sampler import OpSampler
    from graphlab.ops.traits import Trait
    from graphlab.rewrite.rule import Rule

# They count the axes of their first operand, though their traits do not say so.
_WITH_AXES = """argsort gather index_select p_norm reduce_all reduce_any reduce_max reduce_mean
    reduce_min reduce_prod reduce_sum slice split split_with_num top_k_v2 topk unbind unstack"""


class PaddleDialect(Dialect):
    """The base of the legacy and the PIR dialect."""

    has_storage = True
    main_slots = ("X", "Out")
    discardable_attrs = effects.DISCARDABLE_ATTRS
    axis_attrs = MappingProxyType(dict.fromkeys(_WITH_AXES.split(), ("axis", "axes", "dim")))
    table: OpTable

    def __init__(self) -> None:
        self._signature = cache(self.describe_op)

    def encode(self, graph: Graph, *, to_run: bool = False) -> Encoded:
        """The program's file and weights. `to_run` spells it so that the CPU executor is right."""
        raise NotImplementedError

    def describe_op(self, op_type: str) -> Signature | None:
        """Build an op's signature from the table."""
        raise NotImplementedError

    @cached_property
    def guards(self) -> type[Guards]:
        from graphlab.dialects.paddle.guards import PaddleGuards

        return PaddleGuards

    def load(self, source: Path) -> Program:
        from graphlab.dialects.paddle.files.store import read_model

        return read_model(source)

    def load_rules(self, path: Path) -> list[Rule]:
        from graphlab.dialects.paddle.passdesc import rules_from_passdesc

        return rules_from_passdesc(path)

    def save(self, graph: Graph, path: Path) -> None:
        from graphlab.dialects.paddle.files.store import save_model

        with collector_paused():
            encoded = self.encode(graph)
        save_model(Path(path), encoded.program, encoded.weights)

    @cached_property
    def runtime(self) -> PaddleRuntime:
        from graphlab.dialects.paddle.runtime.hooks import PaddleRuntime

        return PaddleRuntime(self.name, self.table, self.encode)

    @cached_property
    def rules(self) -> RuleSet:
        from graphlab.dialects.paddle.rules import rule_set

        return rule_set(self)

    @cached_property
    def syntax(self) -> SyntaxHooks:
        from graphlab.dialects.paddle.syntax import PaddleSyntax

        return PaddleSyntax(self.encode)

    @cached_property
    def ops(self) -> Mapping[str, Trait]:
        from graphlab.dialects.paddle.ops import traits_of

        return traits_of(dict.fromkeys(self.table.names()), self.by_slot)

    @cached_property
    def shapes(self) -> ShapeInference:
        from graphlab.dialects.paddle.shapes.inference import PaddleInference

        return PaddleInference()

    @cached_property
    def sampler(self) -> OpSampler:
        from graphlab.dialects.paddle.shapes.sampling import PaddleSampler

        return PaddleSampler(self.table)

    @cached_property
    def costs(self) -> CostModel:
        from graphlab.dialects.paddle.costs import PaddleCosts

        return PaddleCosts()

    @cached_property
    def layout(self) -> LayoutHooks:
        from graphlab.dialects.paddle.layout import PaddleLayout

        return PaddleLayout(self.ops)

    def trait(self, block: Block, op_type: str) -> Trait | None:
        from graphlab.dialects.paddle.ops import trait_of

        return trait_of(op_type, self.by_slot)

    def signature(self, block: Block, op_type: str) -> Signature | None:
        return self._signature(op_type)

    def op_types(self, block: Block) -> Iterable[str]:
        return self.table.names()

    def is_pure(self, block: Block, node: Node) -> bool:
        data = block.nodes[node]
        return data["op"] not in effects.ENDS and not effects.has_effects(data["op"], data["attrs"])

    def is_deterministic(self, block: Block, node: Node) -> bool:
        return effects.is_repeatable(block.nodes[node]["op"])

    @cached_property
    def folding(self) -> FoldHooks:
        from graphlab.dialects.paddle.folding import PaddleFolding

        return PaddleFolding()


def stated_array(
    values: object, dtype: str | None, shape: Sequence[int] | None
) -> np.ndarray | None:
    """The tensor that an op states: one number for all elements, which takes no memory, or a list.

    None if the attributes describe no tensor.
    """
    if dtype is None or values is None or shape is None or min(shape, default=0) < 0:
        return None
    try:
        with np.errstate(all="ignore"):
            array = np.asarray(values).astype(numpy_dtype(dtype))
        return array.reshape(shape) if array.ndim else np.broadcast_to(array, shape)
    except (TypeError, ValueError, OverflowError):
        return None


def attribute_value(array: np.ndarray, form: str) -> object:
    """A constant tensor as the attribute that it stands for: "int", "float" or a list of these."""
    number = int if form.startswith("int") else float
    if array.dtype.kind in "iub":
        number = int if form != "float" or np.any(np.abs(array.astype(float)) > 2**53) else float
    items = [item if isinstance(item, complex) else number(item) for item in array.ravel().tolist()]
    return items[0] if len(items) == 1 and not form.endswith("s") else items

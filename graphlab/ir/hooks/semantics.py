"""What a format says of its ops: their signatures, attributes and effects."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from graphlab.errors import Decline
from graphlab.ir.adjacency import Node, NodeData, Port
from graphlab.ir.schema import Signature
from graphlab.ir.terms import Call
from graphlab.ir.weights import Tensor

if TYPE_CHECKING:
    from graphlab.ir.block import Block
    from graphlab.ops.traits import Trait


class OpSemantics:
    """The part of a `Dialect` that answers for single ops. The defaults are the careful answers."""

    by_slot = False  # ports are (slot, index), not positions
    main_slots = ("input", "output")  # the first slots of an op that the table lacks
    has_storage = False  # ops can overwrite or alias their operands
    # Attributes that do not bear on what an op computes.
    discardable_attrs: frozenset[str] = frozenset()
    # By op type, the attributes that count axes of the first operand, where no trait says so.
    axis_attrs: Mapping[str, tuple[str, ...]] = {}

    @cached_property
    def ops(self) -> Mapping[str, Trait]:
        """Each op type's trait, from which shapes, costs, layout and identity rules follow."""
        return {}

    def trait(self, block: Block, op_type: str) -> Trait | None:
        """An op type's trait, if it holds in this block."""
        return self.ops.get(op_type)

    @cached_property
    def copy_op(self) -> str:
        """The op type that copies its one input, or "" if there is none."""
        return next((name for name, trait in self.ops.items() if trait.role == "copy"), "")

    def canonical(self, op_type: str) -> str:
        """The `op` attribute that a name written in a rule stands for."""
        return op_type

    def overloads(self, op_type: str) -> Sequence[str]:
        """Every `op` attribute that a name stands for in a search."""
        return (self.canonical(op_type),)

    def table_key(self, block: Block) -> Hashable:
        """Blocks with equal keys have equal signatures."""
        return None

    def signature(self, block: Block, op_type: str) -> Signature | None:
        """The op's entry in the op table, or None if it has none."""
        return None

    def op_types(self, block: Block) -> Iterable[str]:
        """Every op type in the table, for suggestions. By default, those that have a trait."""
        return self.ops

    def op_versions(self, block: Block) -> Mapping[str, int]:
        """The version of each op type in this program, for passes that state a capability."""
        return {}

    def why_unavailable(self, block: Block, op_type: str) -> str | None:
        """Why a rewrite may not add an op of this type here, if it may not."""
        return None

    def lower(self, block: Block, call: Call) -> Call:
        """Spell a call as the format needs it, for example with a list packed by an op."""
        return call

    def pattern_forms(self, block: Block, call: Call) -> Sequence[Call]:
        """`lower` for a pattern, in which a call may stand for several overloads."""
        return (self.lower(block, call),)

    def number(self, value: object) -> NodeData | None:
        """The constant for a bare number, if that is not a tensor of its fellow operands' type."""
        return None

    def constant_kind(self, data: NodeData) -> Hashable:
        """What sets a constant apart from others with the same elements."""
        return None

    def operand(self, signature: Signature, name: str, value: object) -> object:
        """The term that feeds a plain value to an operand attribute."""
        return np.asarray(value)

    def attribute(self, block: Block, node: Node, name: str) -> Any:
        """An attribute as a plain value: stated, fed by a constant operand, or the default.

        None if there is no such attribute. Raises Decline if it is known only at run time.
        """
        data = block.nodes[node]
        if name in data["attrs"]:
            return data["attrs"][name]
        signature = block.signature(data["op"])
        if name in signature.input_index:
            var = block.inputs(node).get(signature.input_port(name))
            if var is not None:
                array = block.constant(var)
                if array is None:
                    message = f"{name} of {block.describe(node)} is computed at run time"
                    raise Decline(message, "attribute", node)
                return array.tolist()
        return signature.attrs.get(name)

    def commutative_ports(self, op_type: str) -> tuple[Port, Port] | None:
        """The two operands that may trade places."""
        trait = self.ops.get(op_type)
        return (0, 1) if trait and trait.commutative else None

    def commutes(self, block: Block, node: Node) -> bool:
        """Whether this op of a commutative type really is, given its attributes."""
        return True

    def is_pure(self, block: Block, node: Node) -> bool:
        """Whether the op may go once nothing reads its results. Unknown ops may not."""
        return False

    def is_deterministic(self, block: Block, node: Node) -> bool:
        """Whether a pure op always gives equal results for equal inputs."""
        return False

    def overwrites(self, block: Block, node: Node) -> Mapping[Port, Port]:
        """Results that the op must write over an operand, as {output port: input port}."""
        return {}

    def views(self, block: Block, node: Node) -> Mapping[Port, Port]:
        """Results that may share an operand's memory, as {output port: input port}."""
        return {}

    def literal(self, block: Block, node: Node) -> Tensor | None:
        """The array or weight of an op that only states a constant, or None."""
        return None

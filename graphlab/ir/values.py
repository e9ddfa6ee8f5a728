"""Values and ops as a rule or a hand-written pass sees them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NoReturn, TypeVar, cast

import numpy as np

from graphlab.errors import Decline, GraphlabError
from graphlab.ir.adjacency import Attrs, Node, NodeData, Port
from graphlab.ir.block import Block
from graphlab.ir.graph import SizeName, Type, index_of, shape_text
from graphlab.ir.schema import Slot
from graphlab.ir.terms import Call, Term
from graphlab.ir.weights import dtype_name

T = TypeVar("T")


class NotAnArray(TypeError):
    """A rule computed with a `Value`, where it meant the elements."""


class DType(str):
    """An element type that equals its name and the NumPy type: `"float32"`, `np.float32`."""

    __slots__ = ()
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        if isinstance(other, np.dtype | type):
            other = dtype_name(np.dtype(other))
        return str.__eq__(self, other) is True

    def __ne__(self, other: object) -> bool:
        return not self == other


class UnknownDim(SizeName):
    """A size known only at run time. It equals its own name, and a size that is proved equal.
    Every other question declines.
    """

    __hash__ = str.__hash__

    def _decline(self, *_: object) -> NoReturn:
        raise Decline(f"the size {str(self)!r} is not known before the model runs", "unknown")

    def __eq__(self, other: object) -> bool:
        if other is None:
            return str(self) == "?"
        if super().__eq__(other) is True and (isinstance(other, SizeName) or other != "?"):
            return True
        self._decline()

    __lt__ = __le__ = __gt__ = __ge__ = __int__ = __index__ = __neg__ = _decline
    __add__ = __sub__ = __mul__ = __mod__ = __floordiv__ = __truediv__ = _decline
    __radd__ = __rsub__ = __rmul__ = __rmod__ = __rfloordiv__ = __rtruediv__ = _decline


class Dims(tuple[int, ...]):
    """A shape that equals a list of the same sizes too. An `UnknownDim` stands in for an int."""

    __slots__ = ()
    __hash__ = tuple.__hash__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | tuple) and tuple(self) == tuple(other)

    def __ne__(self, other: object) -> bool:
        return not self == other


class Value(Term):
    """One value of a program. Asking for something unknown declines the match."""

    __slots__ = ("block", "node")

    def __init__(self, block: Block, node: Node) -> None:
        self.block = block
        self.node = node

    @property
    def name(self) -> str:
        return self.block.nodes[self.node]["name"]

    @property
    def type(self) -> Type:
        """The element type and shape, with None for what is not proved. Never declines."""
        return self.block.type(self.node)

    @property
    def dtype(self) -> DType:
        return DType(self._known("element type", self.type.dtype))

    @property
    def shape(self) -> Dims:
        sizes = self._known("shape", self.block.proved.sizes(self.block, self.node))
        text = self.block.proved.symbols.text
        dims = [n if isinstance(n, int) else UnknownDim(str(text(n) or "?"), n) for n in sizes]
        return Dims(cast("list[int]", dims))

    @property
    def rank(self) -> int:
        return len(self._known("rank", self.block.proved.sizes(self.block, self.node)))

    @property
    def is_constant(self) -> bool:
        return self.block.weight(self.node) is not None

    @property
    def value(self) -> np.ndarray | Any:  # not `| None`: a rule that meets None is declined
        """The elements of a constant as a read-only array, or None."""
        array = self.block.constant(self.node)
        if array is None:
            self.block.not_constant = self.node
        return array

    @property
    def is_output(self) -> bool:
        return self.node in self.block.protected

    @property
    def producer(self) -> Op | None:
        op = self.block.producer(self.node)
        return None if op is None else Op(self.block, op)

    @property
    def readers(self) -> list[Op]:
        return [Op(self.block, op) for op in self.block.readers(self.node)]

    def _known(self, what: str, answer: T | None) -> T:
        if answer is None:
            raise Decline(f"the {what} of {self.name!r} is not known", "unknown", self.node)
        return answer

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Value):
            return other.node == self.node
        if isinstance(other, int | float | np.ndarray | np.generic):
            self.__array__()
        return False

    def __array__(self, *_: object, **__: object) -> NoReturn:
        message = f"{self.name!r} is a Value, not an array"
        raise NotAnArray(f"{message}; a constant's elements are its .value")

    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = __array__
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rpow__ = __array__
    __lt__ = __le__ = __gt__ = __ge__ = __matmul__ = __rmatmul__ = __neg__ = __abs__ = __array__
    __float__ = __int__ = __getitem__ = __len__ = __array__

    def __bool__(self) -> bool:
        return True

    def __hash__(self) -> int:
        return hash(self.node)

    def __repr__(self) -> str:
        dtype, shape = self.type
        return f"<{' '.join(filter(None, [self.name, dtype, shape_text(shape)]))}>"


class Op:
    """One op of a program."""

    __slots__ = ("block", "node")

    def __init__(self, block: Block, node: Node) -> None:
        self.block = block
        self.node = node

    @property
    def type(self) -> str:
        return self.block.nodes[self.node]["op"]

    @property
    def name(self) -> str:
        return self.block.nodes[self.node].get("name", "")

    @property
    def attrs(self) -> Attrs:
        """A new dict of the stated attributes, with those that arrive as operands."""
        stated = self.block.nodes[self.node]["attrs"]
        return {name: self.attr(name) for name in (*stated, *self._operand_attrs())}

    def _operand_attrs(self) -> list[str]:
        ports = self.block.inputs(self.node)
        operands = self.block.signature(self.type).operand_attrs
        return [name for name, port in operands.items() if port in ports]

    def attr(self, name: str, otherwise: object = None) -> Any:
        """One attribute as a plain value: stated, fed by a constant, or the op's default."""
        value = self.block.attribute(self.node, name)
        return otherwise if value is None else value

    @property
    def inputs(self) -> list[Value]:
        return [Value(self.block, var) for var in self.block.operands(self.node)]

    @property
    def outputs(self) -> list[Value]:
        return [Value(self.block, var) for var in self.block.results(self.node)]

    def input(self, key: Port = 0) -> Value | None:
        """An input by name, position or port; None if it is left out."""
        port = self.block.signature(self.type).input_port(key)
        var = self.block.inputs(self.node).get(port)
        return None if var is None else Value(self.block, var)

    def out(self, key: Port = 0) -> Value:
        """A result by name, position or port."""
        var = self.block.outputs(self.node).get(self.block.signature(self.type).output_port(key))
        if var is None:
            message = f"{self.block.describe(self.node)} has no output {key!r}"
            raise Decline(message, "outputs", self.node)
        return Value(self.block, var)

    def like(self, inputs: Mapping[Any, object] | None = None, /, **attrs: object) -> Call:
        """A call of this same op, with some inputs or attributes changed (None removes one)."""
        block, data = self.block, self.block.nodes[self.node]
        if "blocks" in data:
            raise GraphlabError(f"{block.describe(self.node)} holds blocks and cannot be repeated")
        signature = block.signature(self.type)
        ports: dict[Port, object]
        ports = {p: Value(block, v) for p, v in block.inputs(self.node).items()}
        ports |= {signature.input_port(key): new for key, new in (inputs or {}).items()}
        for name in attrs.keys() & signature.operand_attrs.keys():
            ports.pop(signature.operand_attrs[name], None)
        ports = {port: new for port, new in ports.items() if new is not None}
        results = tuple(block.outputs(self.node))
        meta: NodeData | None = {"meta": data["meta"]} if "meta" in data else None
        return Call(self.type, (), data["attrs"] | attrs, ports, results, meta, self.node)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Op) and other.node == self.node

    def __hash__(self) -> int:
        return hash(self.node)

    def __str__(self) -> str:
        """One line, outputs first: `{Out=[t]} = add(inputs={X=[x], Y=[y]}, {axis=1})`."""
        block, signature = self.block, self.block.signature(self.type)

        def slots(edges: dict[Port, Node], known: tuple[Slot, ...]) -> str:
            grouped: dict[str, list[str]] = {}
            for port in sorted(edges, key=lambda p: p if type(p) is tuple else ("", p)):
                if type(port) is tuple:
                    slot = port[0]
                else:
                    slot = known[min(index_of(port), len(known) - 1)].name if known else str(port)
                grouped.setdefault(slot, []).append(block.nodes[edges[port]]["name"])
            return ", ".join(f"{slot}=[{', '.join(names)}]" for slot, names in grouped.items())

        attrs = ", ".join(f"{k}={v!r}" for k, v in block.nodes[self.node]["attrs"].items())
        outputs = slots(block.outputs(self.node), signature.outputs)
        inputs = slots(block.inputs(self.node), signature.inputs)
        return f"{{{outputs}}} = {self.type}(inputs={{{inputs}}}, {{{attrs}}})"

    def __repr__(self) -> str:
        return f"<{self.block.describe(self.node)}>"

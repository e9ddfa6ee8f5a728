"""Ops written as expressions, as in `op.Add(op.MatMul(x, w), b)`: patterns and replacements."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from graphlab.ir.adjacency import Attrs, Node, NodeData, Port

ANY = "any"  # the type of the wildcard op


class Term:
    """Something that stands for a value."""

    __slots__ = ()


class Call(Term):
    """One op applied to its arguments. Used as a value, it means its first result.

    With `ports` the inputs are already placed and every keyword is an attribute. `results` is
    the number of results, their ports, or by port what to declare of each, such as its `shape`.
    `data` holds more node attributes, such as `blocks`. `repeats` is the op that it is like.
    """

    __slots__ = ("args", "data", "keywords", "label", "ports", "repeats", "results", "type")

    def __init__(
        self,
        op_type: str,
        args: Sequence[object],
        keywords: Attrs,
        ports: Mapping[Port, object] | None = None,
        results: int | tuple[Port, ...] | dict[Port, NodeData] = 0,
        data: NodeData | None = None,
        repeats: Node | None = None,
    ) -> None:
        self.type = op_type
        self.args = args
        self.keywords = keywords
        self.ports = ports
        self.results = results
        self.data = data
        self.repeats = repeats
        self.label: str | None = None

    def out(self, key: Port = 0) -> Result:
        """One result, by name, position or port."""
        return Result(self, key)

    def outs(self, number: int) -> tuple[Result, ...]:
        """All results of an op that has exactly `number` of them, such as a split."""
        self.results = number
        return tuple(Result(self, index) for index in range(number))

    def named(self, label: str) -> Call:
        """Label an op of a pattern, so that `match[label]` finds it."""
        self.label = label
        return self

    def __repr__(self) -> str:
        keywords = [*(self.ports or {}).items(), *self.keywords.items()]
        arguments = [*map(repr, self.args), *(f"{k}={v!r}" for k, v in keywords)]
        return f"{self.type}({', '.join(arguments)})"


class Result(Term):
    """One result of a call."""

    __slots__ = ("call", "key")

    def __init__(self, call: Call, key: Port) -> None:
        self.call = call
        self.key = key

    def __repr__(self) -> str:
        return f"{self.call!r}.out({self.key!r})"


class OpType:
    """`op.Add`: call it to make a term. `op.Relu | op.Tanh` matches either type."""

    def __init__(self, *names: str) -> None:
        self._name = "|".join(names)

    def __call__(self, /, *args: object, **keywords: object) -> Call:
        return Call(self._name, args, keywords)

    def __or__(self, other: OpType) -> OpType:
        return OpType(self._name, other._name)

    def __getattr__(self, name: str) -> OpType:
        if name.startswith("_"):
            raise AttributeError(name)
        return OpType(f"{self._name}.{name}")

    def __repr__(self) -> str:
        return f"op.{self._name}"


class OpNamespace:
    """Every op type, as `op.Relu`, or as `op["my.domain::Name"]` where that is no identifier.

    >>> op.Add(op.Relu("x"), 1.0)
    Add(Relu('x'), 1.0)
    """

    def __getattr__(self, name: str) -> OpType:
        if name.startswith("_"):
            raise AttributeError(name)
        found = self.__dict__[name] = OpType(name)
        return found

    def __getitem__(self, name: str) -> OpType:
        return OpType(name)


op = OpNamespace()

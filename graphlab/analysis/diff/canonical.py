"""A program as one flat, nameless data flow, in which two programs can be compared."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from graphlab.analysis.diff.tensors import Contents
from graphlab.ir.adjacency import Attrs, Node, NodeData, Port
from graphlab.ir.block import Block
from graphlab.ir.graph import ENDS, OUTER, is_outer
from graphlab.ir.weights import Tensor, is_array

FlatPort = Port | tuple[str, str, int]  # an op's own, or (block name, role, index)


class Codes:
    """Small numbers for things, equal for equal things. Both sides of a diff share one."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._tensors: dict[int, tuple[int, Tensor]] = {}
        self.contents = Contents()

    def __call__(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def tensor(self, value: Tensor) -> int:
        """The code of a tensor's type and elements. No weight is kept in memory."""
        if id(value) not in self._tensors:
            code = self(self.contents.key(value))
            self._tensors[id(value)] = code, value  # held, so that its id is not used again
        return self._tensors[id(value)][0]

    def attribute(self, value: object) -> Hashable:
        """A key for an attribute's value. Floats count to six digits, as files round them."""
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, list | tuple):
            return tuple(map(self.attribute, value))
        if isinstance(value, float):
            return f"{value:.6g}"
        if is_array(value):
            return "tensor", self.tensor(value)
        if isinstance(value, dict):
            return frozenset((key, self.attribute(item)) for key, item in value.items())
        return value if isinstance(value, Hashable) else repr(value)


class Outline:
    """All blocks of a program at once.

    A block's stand-ins are resolved to the values outside. The op that holds a block reads the
    block's outputs and writes its inputs.
    """

    def __init__(self, root: Block, codes: Codes, functions: dict[str, int]) -> None:
        self.root, self.codes, self.functions = root, codes, functions
        self.ops: list[Node] = []  # producers before their readers
        self.home: dict[Node, Block] = {}
        self.reads: dict[Node, dict[FlatPort, Node]] = {}
        self.writes: dict[Node, dict[FlatPort, Node]] = {}
        self.maker: dict[Node, Node] = {}
        self.users: dict[Node, list[Node]] = defaultdict(list)
        self.source: dict[Node, Node] = {}  # of each stand-in
        self.kind: dict[Node, int] = {}  # an op's type, and the kind of block that it is in
        self.label: dict[Node, int] = {}  # that, its attributes and the constants that it reads
        self.stored: dict[Node, Tensor] = {}  # the constants and the start values
        self.content: dict[Node, int] = {}  # a code for each of them
        self._naming = root.dialect.diffing.naming_attrs
        self._add(root, 0)
        for name, body in root.functions().items():
            self._add(body, codes(("function", functions[name])))

    def data(self, node: Node) -> NodeData:
        return self.home[node].nodes[node]

    def stated(self, op: Node) -> Attrs:
        """The attributes that bear on what an op computes."""
        data, ignored = self.data(op), self.root.dialect.discardable_attrs
        names = self._naming.get(data["op"], ())
        return {k: v for k, v in data["attrs"].items() if k not in ignored and k not in names}

    def _add(self, block: Block, scope: int) -> None:
        self.home.update(dict.fromkeys(block.nodes, block))
        for var, data in block.nodes.items():
            if "outer" in data and block.parent and block.owner is not None:
                self.source[var] = self.reads[block.owner][OUTER, data["outer"]]
            elif data["kind"] == "var" and (stored := block.stored(var)) is not None:
                self.stored[var], self.content[var] = stored, self.codes.tensor(stored)
        for op in block.ops():
            self.reads[op] = {p: self.source.get(var, var) for p, var in block.inputs(op).items()}
            self.writes[op] = dict(block.outputs(op).items())
            if "blocks" in block.nodes[op]:
                self._add_blocks(block, op, scope)
            for var in dict.fromkeys(self.reads[op].values()):
                self.users[var].append(op)
            for var in self.writes[op].values():
                self.maker[var] = op
            self.ops.append(op)
            self._name(block, op, scope)

    def _add_blocks(self, block: Block, op: Node, scope: int) -> None:
        # Which number an outside value has depends on the order of the block's ops.
        reads: dict[FlatPort, Node] = {
            port: self.reads[op][port] for port in block.inputs(op) if not is_outer(port)
        }
        for name, child in block.children(op).items():
            self._add(child, self.codes((scope, name)))
            for role in ENDS:
                edges = self.writes[op] if role == "inputs" else reads
                for index, var in enumerate(child.info.get(role, ())):
                    edges[name, role, index] = self.source.get(var, var)
        self.reads[op] = reads

    def _name(self, block: Block, op: Node, scope: int) -> None:
        codes, op_type = self.codes, block.nodes[op]["op"]
        kind = self.kind[op] = codes((scope, self.functions.get(op_type, op_type)))
        attrs: Hashable = ()
        if block.nodes[op]["attrs"]:
            defaults = block.signature(op_type).attrs
            keys = ((name, codes.attribute(value)) for name, value in self.stated(op).items())
            attrs = frozenset(k for k in keys if k[1] != codes.attribute(defaults.get(k[0])))
        content = self.content
        constants = frozenset((p, content[v]) for p, v in self.reads[op].items() if v in content)
        self.label[op] = codes((kind, attrs, constants))

    def computations(self, given: dict[Node, int]) -> dict[Node, int]:
        """A code for each op that is equal where it computes the same from the `given` values."""
        values, found = self.content | given, {}
        for op in self.ops:
            operands = frozenset((port, values.get(var)) for port, var in self.reads[op].items())
            code = found[op] = self.codes((self.label[op], operands))
            for port, var in self.writes[op].items():
                if var not in values:
                    values[var] = self.codes((code, port))
        return found

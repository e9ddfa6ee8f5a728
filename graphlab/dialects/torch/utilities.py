"""What surgery asks of torch."""

from __future__ import annotations

from collections.abc import Mapping
from importlib.util import find_spec

import numpy as np

from graphlab.dialects.torch.effects import names
from graphlab.dialects.torch.schemas import OUT, holds_number, packet, schema_of
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Graph, Node
from graphlab.ir.block import Block
from graphlab.ir.edit.editor import Editor
from graphlab.ir.edit.raw import build
from graphlab.ir.graph import Program, slot_of
from graphlab.ir.hooks.utilities import SizeOf, Target, UtilityHooks
from graphlab.ir.terms import Call, Term, op
from graphlab.ir.values import Op, Value

_SIZED = names("view _unsafe_view reshape expand zeros ones full empty new_zeros new_ones new_full")


def _number(op_type: str, *operands: object) -> Call:
    stated = {"dtype": "int64", "shape": (), "meta": {"number": True}}
    return Call(op_type, operands, {}, results={OUT: stated})  # type: ignore[dict-item]


def _size(size: int | SizeOf) -> int | Call:
    if isinstance(size, int):
        return size
    found, *others = (
        _number("aten.sym_size.int", size.value, n) for n in (size.axis, *size.others)
    )
    for factor in (*others, *[size.times] * (size.times != 1)):
        found = _number("operator.mul", found, factor)
    return found if size.over == 1 else _number("operator.floordiv", found, size.over)


class TorchUtilities(UtilityHooks):
    range_ops = frozenset({"aten.arange.default"})

    def is_tensor(self, block: Block, var: Node) -> bool:
        return not holds_number(block.nodes[var])

    def renamed(self, root: Block, names: Mapping[str, str]) -> None:
        meta = root.info["meta"] = dict(root.info.get("meta", {}))
        for key in meta.keys() & {"input_names", "output_names"}:
            meta[key] = [names.get(name, name) for name in meta[key]]
        meta["updates"] = [
            [kind, names.get(target, target) if kind == "user_input_mutation" else target]
            for kind, target in meta.get("updates", ())
        ]

    def retraced(self, result: Program, source: Graph) -> Program:
        if not find_spec("torch"):
            raise GraphlabError("only torch can tell the new shapes: pip install 'graphlab[torch]'")
        from graphlab.dialects.torch.fx.retrace import retrace

        return retrace(result, source)

    def takes_sizes(self, op: Op) -> bool:
        return packet(op.type) in _SIZED and op.type != "aten.view.dtype"

    def set_sizes(self, edit: Editor, op: Op, target: Target) -> None:
        data, sizes = edit.nodes[op.node], list(map(_size, target))
        schema = schema_of(op.type)
        name = next(n for n in ("size", "shape", "end") if schema and n in schema.by_name)
        olds = {port: var for port, var in edit.inputs(op.node).items() if slot_of(port) == name}
        for port, var in olds.items():
            edit.unlink(var, op.node, port)
        for index, size in enumerate(sizes):
            if isinstance(size, Term):
                edit.link(build(edit, size, data.get("order", 0), "size"), op.node, (name, index))
        if name != "end":
            stated = [None if isinstance(size, Term) else size for size in sizes]
            edit.set_data(op.node, data | {"attrs": data["attrs"] | {name: stated}})
        for var in set(olds.values()):
            edit.replacer.release(var)
        edit.replacer.invalidate_dependencies()

    def expanded(self, edit: Editor, x: Value | np.ndarray, target: Target) -> object:
        return op.expand(x, list(map(_size, target)))

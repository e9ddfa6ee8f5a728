"""Works out the facts of a Paddle op's results from its trait.

What a file declares is not believed: Paddle guesses many shapes, and its kernels need not agree.
An op has proved results only if its trait has a formula, which the tests check in Paddle.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

from graphlab.dialects.paddle.effects import FIXED_DTYPES
from graphlab.dialects.paddle.ops import BINARY, MAY_GIVE_FLOATS
from graphlab.dialects.paddle.shapes import control
from graphlab.dialects.paddle.shapes.formulas import bit_mask
from graphlab.dialects.paddle.spelling import REDUCTIONS, attr, is_legacy, kind, overriding_slot
from graphlab.errors import Decline
from graphlab.ir.adjacency import Node, Port
from graphlab.ir.block import Block
from graphlab.ir.graph import is_outer, slot_of
from graphlab.ir.values import Op
from graphlab.ops.facts import CANNOT_TELL, UNKNOWN, Fact, Site
from graphlab.ops.inference import Scope, ShapeInference, by_port, site_of
from graphlab.ops.items import Item
from graphlab.ops.sizes import product
from graphlab.ops.traits import Copy, Elementwise, MatMul, SameShape

_WITH_XSHAPE = ("reshape", "transpose", "squeeze", "unsqueeze", "flatten")


class PaddleSite(Site):
    """`site[1]` is the fact of the second input. A PIR list has its items' facts as `container`."""

    @classmethod
    def of(cls, op: Op) -> Self:
        """An op with what is proved of its inputs."""
        site = site_of(op.block, op.node)
        return cls(op, site.facts, site.symbols)

    def attr(self, name: str, otherwise: object = None) -> Any:
        value = attr(self.op, name) if name else None
        return otherwise if value is None else value

    def inputs(self, key: Port = 0) -> list[Fact]:
        if is_legacy(self.op):
            slot = key if isinstance(key, str) else slot_of(self.port(key))
            return [self.facts[port] for port in sorted(self.facts) if slot_of(port) == slot]
        items = self[key].container
        return list(items) if isinstance(items, tuple) else [self[key]]

    def sizes(self, name: str) -> list[Item]:
        if slot := overriding_slot(self.op, name):
            return [item for part in self.inputs(slot) for item in part.listed()]
        return super().sizes(name)


class PaddleInference(ShapeInference):
    """The facts of Paddle's ops."""

    def results(self, site: Site, scope: Scope) -> Mapping[Port, Fact]:
        block, node = site.block, site.op.node
        outputs, found = block.outputs(node), dict[Port, Fact]()
        if not block.dialect.by_slot:  # new versions of the values in overwritten memory
            renewed = ((port, var) for port, var in outputs.items() if is_outer(port))
            found = {port: control.after_writes(block, var, site[port]) for port, var in renewed}
        if "blocks" in block.nodes[node]:
            return found | control.results(site, scope)
        if kind(site.op) in ("feed", "data"):
            return {port: self.source(scope, var) for port, var in outputs.items()}
        return found | by_port(site, _results(PaddleSite(site.op, site.facts, site.symbols)))

    def source(self, scope: Scope, var: Node) -> Fact:
        block = scope.block
        if block.parent is not None and block.stored(var) is None:
            return UNKNOWN
        return control.after_writes(block, var, scope.chosen(var))

    def block_inputs(self, scope: Scope, op: Node, block: Block) -> Mapping[Node, Fact]:
        try:
            return control.block_inputs(scope.site(op), scope, block)
        except CANNOT_TELL:
            return {var: UNKNOWN for var, data in block.nodes.items() if "storage" in data}


def _results(site: Site) -> list[Fact] | None:
    trait = site.block.dialect.trait(site.block, site.op.type)
    try:
        main = trait.infer(site) if trait else None
    except (*CANNOT_TELL, Decline):
        return [Fact(_dtype(site))]
    if main is None or isinstance(main, list):
        return main
    # The traits give the operand's element type, which Paddle's arithmetic need not keep.
    computes = isinstance(trait, Elementwise | SameShape | MatMul) and not isinstance(trait, Copy)
    if computes or (main.dtype is None and main.container is None):
        main = main._replace(dtype=_dtype(site))
    # Kernels often leave out what only a gradient op would read, so its shape is only declared.
    sides = _side_results(site, main) if main.shape is not None else []
    return [main, *(side if site.symbols.trusting else Fact(side.dtype) for side in sides)]


def _dtype(site: Site) -> str | None:
    name, stated = kind(site.op), site.attr("dtype")
    if name in FIXED_DTYPES:
        return FIXED_DTYPES[name]
    is_heeded = name == "sum" or name not in REDUCTIONS
    if stated and isinstance(stated, str) and not stated.startswith("Undefined") and is_heeded:
        return stated
    dtype = site.inputs(int(name in ("where", "embedding", "dequantize_linear")))[0].dtype
    if dtype is None or "complex" in dtype or (name in BINARY and site[1].dtype != dtype):
        return None
    if name in MAY_GIVE_FLOATS and "float" not in dtype:
        return None
    if name == "sum" and "float" not in dtype:
        return "int64" if dtype in ("bool", "int32", "int64") else None
    return dtype


def _side_results(site: Site, main: Fact) -> list[Fact]:
    name, shape = kind(site.op), main.dims
    wide = "float32" if main.dtype in ("float16", "bfloat16") else main.dtype
    if name == "batch_norm":
        statistics = site["Mean" if is_legacy(site.op) else "mean"]
        return [Fact(*statistics[:2])] * 4 + [Fact("uint8", (None,))]
    if name == "layer_norm":
        return [Fact(wide, shape[: site.attr("begin_norm_axis")])] * 2
    if name == "group_norm":
        return [Fact(wide, (shape[0], site.attr("groups")))] * 2
    if name == "instance_norm":
        return [Fact(wide, (product(shape[:2]),))] * 2
    if name == "dropout":
        return [Fact("uint8", shape)]
    if name == "resnet_unit":
        branch = [main, *[Fact(*site[4][:2])] * 4]
        return [Fact("int32", bit_mask(shape)), *branch, *branch]
    if is_legacy(site.op) and name in _WITH_XSHAPE and site[0].shape is not None:
        return [Fact(main.dtype, (0, *site[0].dims))]
    return []

"""Declines a step that changes what a caller can see besides the numbers.

That is an element type or a shape, the strides of a result or of what a `view` reads, which results
share memory, and what is written. A built-in rule must be sure to keep strides; a user's rule is
declined only if it is sure not to.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property, partial
from graphlib import TopologicalSorter
from typing import TYPE_CHECKING, cast

from networkx.utils import UnionFind

from graphlab.dialects.torch import shapes
from graphlab.dialects.torch.effects import draws, memory_of, names, shared_ports
from graphlab.dialects.torch.schemas import OUT, holds_number, packet, schema_of
from graphlab.dialects.torch.shapes import stated_strides
from graphlab.errors import Decline
from graphlab.ir.adjacency import Neighbours, Node, NodeData, Port
from graphlab.ir.block import Block
from graphlab.ir.edit.journal import ADD, LINK, REMOVE, SET, UNLINK
from graphlab.ir.graph import AFTER, is_outer, slot_of
from graphlab.ir.hooks.guards import Guards
from graphlab.ops.facts import CANNOT_TELL
from graphlab.ops.inference import fact_of, site_of

if TYPE_CHECKING:
    from graphlab.ir.edit.primitives import Recorder

_SEE_STRIDES = names(
    """view _unsafe_view view_as as_strided as_strided_ as_strided_copy as_strided_scatter
    view_as_complex sym_stride is_contiguous _reshape_alias resize_ set_ _assert_tensor_metadata"""
)
_MAY_COPY = names("reshape reshape_as flatten ravel contiguous to")  # as the strides decide
_CASTS = names("to type_as")
_ONE_TYPE = names("mm addmm bmm baddbmm matmul linear conv1d conv2d conv3d convolution")
MAX_SEARCH = 2000  # values; beyond them, the careful answer holds


def in_autocast(block: Block) -> bool:
    """Whether a block runs under autocast, where each op has its own rule for types."""
    while block.parent is not None and block.owner is not None:
        if "autocast" in block.parent.nodes.get(block.owner, {}).get("op", ""):
            return True
        block = block.parent
    return False


def sources(block: Block, var: Node, sure: bool = False) -> list[Node]:
    """The operands whose memory a value may have, or if `sure` must have."""
    for op, keys in block.pred[var].items():
        return _shared(block.nodes.__getitem__, op, block.pred[op], next(iter(keys)), var, sure)
    return []


def _shared(
    data_of: Callable[[Node], NodeData],
    op: Node,
    reads: Neighbours,
    port: Port,
    result: Node,
    sure: bool,
) -> list[Node]:
    if not (ports := shared_ports(data_of(op), reads, port)):
        return []
    if sure and not is_outer(port) and _may_copy(data_of(op)["op"]):
        return []
    found = [var for var, keys in reads.items() if not keys.keys().isdisjoint(ports)]
    if packet(data_of(op)["op"]) in _CASTS and (dtype := data_of(result).get("dtype")):
        return [var for var in found if data_of(var).get("dtype") in (None, dtype)]
    return found


def _reachable(start: list[Node], following: Callable[[Node], Iterable[Node]]) -> Iterator[Node]:
    """These values, then all that `following` leads to, each once."""
    found, seen = list(start), set(start)
    for var in found:  # grows while it is walked
        yield var
        fresh = [new for new in dict.fromkeys(following(var)) if new not in seen]
        found += fresh
        seen.update(fresh)


def _views(block: Block, var: Node) -> list[Node]:
    """The values that have this one among their `sources`."""
    made = (result for op in block.succ[var] for result in block.outputs(op).values())
    return [result for result in made if var in sources(block, result)]


def _sharing(
    values: list[Node], held: set[Node], sources_of: Callable[[Node, bool], list[Node]]
) -> set[frozenset[object]]:
    """The groups that surely share memory, of the `held` values and the ends of each possible view.

    If these stay the same, so does what is shared, whichever of those views turn out to be copies.
    """
    groups: UnionFind[object] = UnionFind(held)
    ends: set[object] = {*held}
    for var in values:
        groups.union(var, *(sure := sources_of(var, True)))
        for index, source in enumerate(() if sure else sources_of(var, False)):
            groups.union((var, index), source)
            ends |= {var, (var, index)}
    return {frozenset(group & ends) for group in groups.to_sets()}


def escapes(block: Block, var: Node) -> bool:
    """Whether a value, or a view of it, is an output or state."""
    aliases = _reachable([var], partial(_views, block))
    return any(x in block.protected or count > MAX_SEARCH for count, x in enumerate(aliases, 1))


class Step:
    """What a step did to one block, and the block as it was before."""

    def __init__(self, block: Recorder, start: int) -> None:
        self.block, self.nodes = block, block.nodes
        self.added: dict[Node, None] = {}
        self.data: dict[Node, NodeData] = {}  # of what was removed or changed
        self.reads: dict[Node, Neighbours] = {}  # of the removed ops
        self.makers: dict[Node, tuple[Node, Port]] = {}  # the earlier producers
        self.moved: dict[Node, dict[Port, Node]] = {}  # by reader, what it read before
        self.linked: dict[tuple[Node, Port], Node] = {}  # by reader and port
        unlinked: dict[Node, None] = {}  # ops that lost a result
        for entry in block.entries_since(start):
            kind, node = entry[0], entry[2]
            if kind == ADD:
                self.added[node] = None
            elif kind == SET:
                self.data.setdefault(node, entry[3])
            elif kind == REMOVE:
                self.data.setdefault(node, entry[3])
                if "op" in entry[3]:
                    self.reads[node] = entry[4]
                    for var, keys in entry[5].items():
                        if AFTER not in keys:
                            self.makers.setdefault(var, (node, next(iter(keys))))
                else:
                    for op, keys in entry[4].items():
                        self.makers.setdefault(node, (op, next(iter(keys))))
            elif kind == LINK:
                self.linked[entry[3], entry[4]] = node
            elif kind == UNLINK and entry[4] != AFTER:
                if entry[-1] == node:
                    self.makers.setdefault(entry[3], (node, entry[4]))
                    unlinked[node] = None
                else:
                    self.moved.setdefault(entry[3], {}).setdefault(entry[4], node)
        # An op whose one result is another value now, as after `layout`, is as good as new.
        self.redone = {op: None for op in unlinked if len(block.succ.get(op, ())) == 1}
        self.added |= self.redone

    def new_nodes(self) -> Iterable[Node]:
        """The added nodes that are still there, each after those that it depends on."""
        found, pred = [node for node in self.added if node in self.nodes], self.block.pred
        if not self.redone:
            return found
        makers = {n: [op for x in pred[n] for op in pred[x] if op in self.added] for n in found}
        return TopologicalSorter(makers).static_order()

    def was(self, node: Node) -> NodeData:
        return self.data.get(node) or self.nodes[node]

    def content(self, var: Node) -> NodeData:
        """What describes a value now. An old op may have taken over its name, as for an output."""
        for op, keys in self.block.pred[var].items():
            if (gone := self._made.get((op, next(iter(keys))), var)) != var:
                return self.was(gone)
        return self.nodes[var]

    @cached_property
    def _made(self) -> dict[tuple[Node, Port], Node]:
        return {maker: var for var, maker in reversed(self.makers.items())}

    def pairs(self) -> Iterator[tuple[Node, Node, list[Node] | None]]:
        """Each old value with the one that now stands for it, and for which readers if not all."""
        yield from ((var, var, None) for var in self.makers if var in self.nodes)
        readers: dict[tuple[Node, Node], list[Node]] = {}
        for reader, olds in self.moved.items():
            if reader in self.nodes and reader not in self.redone:
                for port, old in olds.items():
                    if (new := self.linked.get((reader, port))) in self.nodes:
                        readers.setdefault((old, new), []).append(reader)
        yield from ((old, new, ops) for (old, new), ops in readers.items() if old != new)

    def old_reads(self, op: Node) -> Neighbours:
        reads = self.reads[op] if op in self.reads else self.block.pred[op]
        moved = self.moved.get(op, {})
        found: Neighbours = {}
        for port, var in ({p: v for v, keys in reads.items() for p in keys} | moved).items():
            found.setdefault(var, {})[port] = {}
        return found

    def lost_operands(self, var: Node) -> Iterable[Node]:
        """What a value was made from, if it has gone."""
        is_lost = var in self.makers and var not in self.nodes
        return self.old_reads(self.makers[var][0]) if is_lost else ()

    def old_maker(self, var: Node) -> tuple[Node, Port] | None:
        made = ((op, next(iter(keys))) for op, keys in self.block.pred.get(var, {}).items())
        return self.makers.get(var) or next(made, None)

    def old_sources(self, var: Node, sure: bool = False) -> list[Node]:
        if (maker := self.old_maker(var)) is None:
            return []
        op, port = maker
        return _shared(self.was, op, self.old_reads(op), port, var, sure)

    def old_aliases(self, var: Node) -> list[Node]:
        """The sources and the views that a value had."""
        now = _views(self.block, var) if var in self.nodes else ()
        views = (x for x in (*now, *self._old_views.get(var, ())) if x not in self.added)
        return self.old_sources(var) + [x for x in views if var in self.old_sources(x)]

    @cached_property
    def _old_views(self) -> dict[Node, list[Node]]:
        """By their source, the views that the step may have cut off from it."""
        readers = (op for op in self.moved if op in self.nodes)
        found: dict[Node, list[Node]] = {}
        for view in (*self.makers, *(x for op in readers for x in self.block.outputs(op).values())):
            for source in self.old_sources(view):
                found.setdefault(source, []).append(view)
        return found


class TorchGuards(Guards):
    provenance_meta = ("source", "fx", "mode")

    def __init__(self, block: Block) -> None:
        super().__init__(block)
        self._in_autocast = in_autocast(block)
        self._asserts = "asserts" in block.info.get("meta", ())
        self._harmless: set[tuple[object, ...]] = set()
        self._looked_ahead = False  # whether the verdict rested on later ops

    def review(self, start: int, guarded: bool) -> None:
        block: Recorder = self.block  # type: ignore[assignment]
        if (key := self._simple_step(block, start, guarded)) in self._harmless:
            return
        nodes, step, end = block.nodes, Step(block, start), len(block.journal.entries)
        strides: dict[Node, shapes.Strides | None] = {}
        for node in step.new_nodes():
            if "op" in (data := nodes[node]):
                self._check_op(node, data)
                strides |= self._new_strides(step, node, strides)
            elif "value" in data and block.parent and not holds_number(data):
                raise Decline("a block of a higher-order op cannot hold a constant")
        for op in step.added | step.moved:
            self._check_aliases(op)
        self._looked_ahead = False
        for old, new, readers in step.pairs():
            self._check_type(step, old, new)
            self._check_writes(step, old, new)
            if escapes(block, new):
                self._check_sharing(step, old, new)
            found = strides[new] if new in strides else stated_strides(block, step.content(new))
            self._check_strides(step, old, new, readers, found, guarded)
        for var, found in strides.items():
            if var in step.added and found is not None:
                self._state_strides(var, found)
        if self._asserts:
            self._keep_assertions(step)
        if key is not None and not self._looked_ahead and len(block.journal.entries) == end:
            self._harmless.add(key)

    def _simple_step(self, block: Recorder, start: int, guarded: bool) -> tuple[object, ...] | None:
        """All that bears on a step that adds one plain op, which rules make again and again."""
        nodes, step = block.nodes, block.journal.entries[start:]
        if not step or step[0][0] != ADD or (op := step.pop(0)[2]) not in nodes:
            return None
        if (data := nodes[op]).get("attrs", True) or not _is_fresh(data["op"]):
            return None
        key: list[object] = [data["op"], guarded, "meta" in data and data["meta"].get("mode")]
        for entry in step:
            if entry[0] != REMOVE or ("op" in entry[3] and _may_share(entry[3]["op"])):
                return None
            if self._asserts and "asserts" in entry[3].get("meta", ()):
                return None
        for row in block.pred[op], block.succ[op]:
            for var in row:
                if "storage" in (data := nodes[var]) or "shape" not in data:
                    return None
                key += row[var]
                if meta := data.get("meta"):
                    key += data.get("dtype"), data["shape"], meta.get("strides"), "number" in meta
                else:
                    key += data.get("dtype"), data["shape"]
        return tuple(key)

    def _keep_assertions(self, step: Step) -> None:
        """The check of a value that went passes to its stand-in, or to what gave it its type."""
        block, nodes = cast("Recorder", self.block), self.block.nodes
        heirs = {old: new for old, new, _ in step.pairs()}
        for var, data in step.data.items():
            if var in nodes or not (checks := data.get("meta", {}).get("asserts")):
                continue
            found = [heirs[var]] if var in heirs else _reachable([var], step.lost_operands)
            for heir in found:
                now = nodes.get(heir, {})
                meta = now.get("meta", {})
                own = meta.get("asserts", [])
                more = [check for check in checks if check not in own]
                if more and "value" not in now and _tensor_kind(now) == _tensor_kind(data):
                    block.set_data(heir, now | {"meta": meta | {"asserts": own + more}})

    def _check_op(self, op: Node, data: NodeData) -> None:
        block, schema = self.block, schema_of(data["op"])
        if self._in_autocast or data.get("meta", {}).get("mode") == "autocast":
            raise Decline("under autocast, another op may compute in another type")
        if schema is None:
            return
        if data["op"] == "aten.view.default":
            (x,) = block.operands(op)[:1]
            is_known = stated_strides(block, block.nodes[x]) is not None
            if is_known and block.nodes[x].get("shape") and not shapes.is_contiguous(block, x):
                raise Decline(f"{block.describe(x)} is not contiguous, so a view may fail")
        types = set()
        for port, var in block.inputs(op).items():
            if not is_outer(port) and schema.by_name[str(slot_of(port))].type.startswith("Tensor"):
                if holds_number(block.nodes[var]) and "numbers" not in schema.tags:
                    raise Decline(f"{data['op']} takes a tensor, and is given a number")
                types.add(block.nodes[var].get("dtype"))
        if packet(data["op"]) in _ONE_TYPE and len(found := sorted(filter(None, types))) > 1:
            raise Decline(f"{data['op']} cannot mix {' and '.join(found)}")

    def _check_aliases(self, op: Node) -> None:
        """The editor follows one operand of a view, and an op such as `type_as` may have more."""
        block = self.block
        for result in block.results(op) if "op" in block.nodes.get(op, ()) else ():
            storage = block.nodes[result].get("storage")
            for var in sources(block, result):
                data = block.nodes[var]
                if data.get("storage") != storage and not holds_number(data):
                    message = f"{block.describe(op)} would share the memory of {data['name']!r}"
                    raise Decline(f"{message}, which changes what other ops read", "ordering")

    def _check_type(self, step: Step, old: Node, new: Node) -> None:
        block = self.block
        before = shapes.declared(block.proved.symbols, step.was(old))
        if before is None:
            return
        op = block.producer(new)
        if op in step.added and OUT in block.pred[new][op]:
            after = shapes.inferred(site_of(block, op))
        else:
            after = shapes.declared(block.proved.symbols, step.content(new)) or fact_of(block, new)
        name = repr(step.was(old)["name"])
        if after.dtype not in (None, before.dtype):
            raise Decline(f"{name} is {before.dtype}, and would become {after.dtype}")
        if after.shape is not None and (
            len(after.dims) != len(before.dims)
            or any(type(a) is type(b) is int and a != b for a, b in zip(after.dims, before.dims))
        ):
            raise Decline(f"{name} would have another shape")
        if holds_number(step.was(old)) != holds_number(block.nodes[new]):
            raise Decline("a number and a tensor promote differently")

    def _check_writes(self, step: Step, old: Node, new: Node) -> None:
        """A view or a write may give way to new memory only if nothing else sees the old."""
        block = self.block
        if old != new or "storage" not in block.nodes[new]:
            return
        before, after = step.old_sources(old), sources(block, new)
        if after and not all(block.nodes[var].get("storage") for var in after):
            raise Decline(f"{block.describe(new)} is written, and would be a view", "ordering")
        if not before or after:
            return
        for var in before:  # grows while it is walked
            readers = [op for op in block.succ.get(var, ()) if op not in step.added]
            is_given = var in block.nodes and not block.pred[var]
            if is_given or var in block.protected or set(readers) - self._makers(before):
                message = f"{block.describe(new)} shares its memory with {step.was(var)['name']!r}"
                raise Decline(f"{message}, which is written", "ordering")
            before += [source for source in step.old_sources(var) if source not in before]

    def _makers(self, values: list[Node]) -> set[Node]:
        return {op for var in values for op in self.block.pred.get(var, ())}

    def _check_sharing(self, step: Step, old: Node, new: Node) -> None:
        block, protected = self.block, self.block.protected
        output = next(
            filter(protected.__contains__, _reachable([new], partial(_views, block))), new
        )
        after = list(_reachable([output], lambda x: sources(block, x) + _views(block, x)))
        now = {x for x in after if x in protected or not block.pred[x]}
        before = list(_reachable([output], step.old_aliases))
        was = {x for x in before if x in protected or step.old_maker(x) is None}
        if was != now or (
            len(now) > 1
            and _sharing(before, was, step.old_sources)
            != _sharing(after, now, partial(sources, block))
        ):
            name = repr(step.was(old)["name"])
            raise Decline(f"it changes which results share memory with {name}", "output")

    def _new_strides(
        self, step: Step, op: Node, known: dict[Node, shapes.Strides | None]
    ) -> dict[Node, shapes.Strides | None]:
        block, inputs = self.block, self.block.inputs(op)
        found: dict[Node, shapes.Strides | None] = dict.fromkeys(block.outputs(op).values())
        if (var := block.outputs(op).get(OUT)) is None:
            return found
        given = {
            port: known[x] if x in known else stated_strides(block, block.nodes[x])
            for port, x in inputs.items()
        }
        try:
            found[var] = shapes.inferred_strides(block, op, fact_of(block, var).dims, given)
        except (*CANNOT_TELL, Decline):
            return found
        for made, (twin, _) in step.makers.items() if "conv" in block.nodes[op]["op"] else ():
            # The result's format follows from those of the input and the weights.
            if step.was(twin)["op"] == block.nodes[op]["op"]:
                was = {p: x for x, keys in step.old_reads(twin).items() for p in keys}
                deciding = ("input", 0), ("weight", 0)
                if all(given[p] == stated_strides(block, step.was(was[p])) for p in deciding):
                    found[var] = stated_strides(block, step.was(made))
        return found

    def _check_strides(
        self,
        step: Step,
        old: Node,
        new: Node,
        readers: list[Node] | None,
        after: shapes.Strides | None,
        guarded: bool,
    ) -> None:
        block = self.block
        before, shape = stated_strides(block, step.was(old)), fact_of(block, new).shape
        is_sure = before is not None and after is not None
        if before is not None and after is not None:
            if shapes.same_strides(shape or before, before, after):
                return
        if not guarded and before is None:
            return
        self._looked_ahead = True
        reached, witness = self._reach(new, readers, thorough=guarded or is_sure)
        if witness is not None and (guarded or is_sure):
            changes = "changes" if is_sure else "may change"
            message = f"it {changes} the strides of {step.was(old)['name']!r}"
            raise Decline(f"{message}, which {block.describe(witness)} depends on")
        for var in reached:
            self._state_strides(var, after if var == new else None)

    def _reach(
        self, var: Node, readers: list[Node] | None, thorough: bool
    ) -> tuple[list[Node], Node | None]:
        """The values whose strides follow from this one's, and a node that can tell."""
        block, nodes = self.block, self.block.nodes
        reached, witness = {var: None} if readers is None else {}, None
        if readers is None and var in block.protected:
            witness = var
        waiting = list(block.succ[var] if readers is None else readers)
        while waiting and not (thorough and witness is not None):
            op = waiting.pop()
            data, name = nodes[op], packet(nodes[op]["op"])
            made = list(block.outputs(op).values())
            if not name:
                witness = op
                continue
            if (
                name in _SEE_STRIDES
                or draws(data["op"], data["attrs"])
                or (name in _MAY_COPY and made and self._copy_matters(made[0]))
            ):
                witness = op
            for result in () if shapes.resets_strides(data) else made:
                meta = nodes[result].get("meta", {})
                if result not in reached and "number" not in meta:
                    if thorough or "strides" in meta:
                        reached[result] = None
                        waiting += block.succ[result]
                    if result in block.protected or len(reached) > MAX_SEARCH:
                        witness = result
        return list(reached), witness

    def _copy_matters(self, var: Node) -> bool:
        return "storage" in self.block.nodes[var] or escapes(self.block, var)

    def _state_strides(self, var: Node, strides: shapes.Strides | None) -> None:
        block = cast("Recorder", self.block)
        data = block.nodes[var]
        meta = {k: v for k, v in data.get("meta", {}).items() if k not in ("strides", "offset")}
        if (stated := shapes.spelled(block, strides)) is not None and "value" not in data:
            meta["strides"] = stated
            meta.pop("fx", None)
        if meta != data.get("meta", {}):
            block.set_data(var, data | {"meta": meta})


def _tensor_kind(data: NodeData) -> tuple[object, ...]:
    return data.get("dtype"), data.get("meta", {}).get("device"), holds_number(data)


def _may_copy(op_type: str) -> bool:
    """Whether an op that may give a view may also give new memory."""
    memory = schema_of(op_type) and memory_of(op_type)
    return not memory or memory.mixes or packet(op_type) in _MAY_COPY


@cache
def _may_share(op_type: str) -> bool:
    return schema_of(op_type) is None or memory_of(op_type) is not None


@cache
def _is_fresh(op_type: str) -> bool:
    """Whether an op's result is new and contiguous, whatever it reads."""
    return packet(op_type) in shapes.CONTIGUOUS and not _may_share(op_type)

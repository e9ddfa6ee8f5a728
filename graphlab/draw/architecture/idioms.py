"""Recognises the layers that people draw. All goes by roles, so it serves every format.

Those with a fixed form are in `patterns`. The ones here hold any number of ops in any arrangement.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import partial

from graphlab.draw.architecture import patterns
from graphlab.draw.architecture.dataflow import ACTIVATIONS, COMPARISONS, Dataflow
from graphlab.draw.architecture.matching import merge_matches
from graphlab.draw.architecture.units import Net, Unit, only, reach
from graphlab.ir.adjacency import Node

LAYERS = ("linear", "conv", "embedding", "recurrent", "norm")
_LOOSE = ("op", "pointwise")
# An activation that is spelt out, by the function that tells it.
_SPELT = {
    "erf": "GELU",
    "softplus": "Mish",
    "tanh": "GELU",
    "sigmoid": "SiLU",
    "hardsigmoid": "Hardswish",
    "clip": "Hardswish",
    "relu6": "Hardswish",
    "sin": "Snake",
}
_MAX_DETOUR = 40  # units between an attention's products and its projections


def find_idioms(flow: Dataflow, given: Iterable[tuple[str, Iterable[Node]]] = ()) -> None:
    """Merge the leaves of each idiom. `given` are the user's own, as a title and its ops."""
    net = flow.net
    for title, ops in given:
        members = list(dict.fromkeys(flow.leaf[op] for op in ops if op in flow.leaf))
        if members and all(unit in net.pred for unit in members) and net.is_convex(members):
            net.merge(members, "custom", title)
    match = partial(merge_matches, net, flow.block.dialect.name)
    match(patterns.layer_norm, patterns.rms_norm, patterns.l2_norm)
    _activations(net)
    _attention(flow)
    _conditioning(net)
    match(patterns.squeeze_and_excite, patterns.channel_gate, patterns.feed_forward)
    _embeddings(flow)
    match(patterns.layer, patterns.adaptive_norm)
    _joins(net)
    _strays(net)
    match(patterns.inverted_bottleneck)
    _remainder(net)


def _activations(net: Net) -> None:
    """Pointwise ops that all come from one value."""
    source: dict[Unit, Unit] = {}
    for unit in net.units("pointwise"):
        if root := only({source.get(p, p) for p in net.pred[unit]}):
            source[unit] = root
    for members in _components(net, source):
        words = [member.role.replace("_", "") for member in members]
        if len(members) == 1 and words[0] in ACTIVATIONS:
            members[0].kind, members[0].title = "activation", ACTIVATIONS[words[0]]
        elif name := next((name for word, name in _SPELT.items() if word in words), None):
            inside = set(members)
            ends = [member for member in members if not inside.issuperset(net.succ[member])]
            if (len(ends) == 1 and source[ends[0]] in net.pred[ends[0]]) or "pow" in words:
                net.merge(members, "activation", name)
            elif len(ends) == 1 and "sigmoid" in words and "tanh" in words:
                net.merge(members, "activation", "Gated tanh")


def _components(net: Net, keys: Mapping[Unit, object]) -> list[list[Unit]]:
    """The connected groups of units that have the same key."""
    groups, seen = [], set[Unit]()
    for start in keys:
        if start in seen:
            continue
        seen.add(start)
        group = [start]
        for unit in group:
            for other in (*net.pred[unit], *net.succ[unit]):
                if other not in seen and other in keys and keys[other] == keys[start]:
                    seen.add(other)
                    group.append(other)
        groups.append(group)
    return groups


def _nearest(
    rows: Mapping[Unit, Iterable[Unit]],
    start: Unit,
    wanted: Callable[[Unit], bool],
    kinds: Iterable[str] = (*_LOOSE, "activation", "norm"),
) -> list[Unit]:
    """The wanted units that lie next to one, with only units of these kinds between."""
    seen, found = [start], []
    for unit in seen:
        for other in rows[unit]:
            if other in seen or other in found:
                continue
            if wanted(other):
                found.append(other)
            elif other.kind in kinds and other.role != "matmul":
                seen.append(other)
        if len(seen) > _MAX_DETOUR:
            return []
    return found


def _attention(flow: Dataflow) -> None:
    """softmax(q·k)·v or a fused op, with the projections on both sides."""
    net = flow.net
    trunk = reach(net.succ, net.units(*LAYERS), lambda _: True)
    aside = {unit for unit in net.pred if unit not in trunk and unit.kind != "input"}
    beside: list[Unit] = []

    def is_product(unit: Unit) -> bool:
        return unit.kind == "op" and unit.role in ("matmul", "einsum") and unit not in aside

    def is_projection(unit: Unit) -> bool:
        return unit.kind in ("linear", "conv")

    for unit in net.units("op", "pointwise"):
        if unit.role == "attention":
            scores = mix = unit
        elif unit.role == "softmax":
            above = _nearest(net.pred, unit, is_product, (*_LOOSE, "activation"))
            below = _nearest(net.succ, unit, is_product, _LOOSE)
            if not above or not below:
                continue
            scores, mix = above[0], below[0]
        else:
            continue
        starts = [p for end in (scores, mix) for p in _nearest(net.pred, end, is_projection)]
        # A table of relative positions is a weight too, but is applied to the queries.
        later = {*starts, unit}
        starts = [p for p in dict.fromkeys(starts) if later.isdisjoint(net.pred[p])]
        end = only(_nearest(net.succ, mix, is_projection, _LOOSE)) or mix
        members = net.between([*starts, scores], [end])
        readers = {r for m in members if m is not end for r in net.succ[m] if r.kind != "output"}
        if not readers.issubset(members):
            starts, members = [], net.between([scores], [mix])
        sources = {p for start in starts for p in net.pred[start]}
        for source in [*sources] if len(sources) == 2 else ():
            chain = [source]  # keys and values may come from a smaller copy of the queries' source
            while len(chain) < 4 and len(net.pred[chain[-1]]) == 1:
                (before,) = net.pred[chain[-1]]
                if before in sources and set(net.succ[source]) <= set(members):
                    members, sources = [*chain, *members], {before}
                if len(net.succ[before]) > 1:
                    break
                chain.append(before)
        beside += (p for m in members if m not in starts for p in net.pred[m] if p in aside)
        title = ("Attention", "Self-attention", "Cross-attention")[min(len(sources), 2)]
        lines = _attention_lines(flow, scores, members, starts)
        _name_parts(flow, scores, mix, starts, end)
        net.merge(members, "attention", title, *lines).step = 0
    feeding = reach(net.pred, (unit for unit in beside if unit in net.pred), aside.__contains__)
    for members in _components(net, dict.fromkeys(feeding)):
        is_rotary = any(not member.roles.isdisjoint(("sin", "cos")) for member in members)
        if net.is_convex(members):
            net.merge(members, "side", "Rotary embedding" if is_rotary else "Mask")


def _attention_lines(
    flow: Dataflow, scores: Unit, members: list[Unit], starts: list[Unit]
) -> list[str]:
    query = flow.sizes.fixed(flow.block.operands(scores.own[0])[0])
    heads, size = (query[1], query[3]) if len(query) == 4 else (None, None)
    widths = sorted(start.width or 0 for start in starts)
    if not size and (heads := flow.block.dialect.syntax.heads(flow.block, scores.own[0])):
        size = (widths[-1] if len(widths) == 3 else (query or [0])[-1] or 0) // heads
    if size and not heads and len(widths) == 3:
        heads = widths[-1] // size
    lines = [f"{heads} head{'s' * (heads != 1)} × {size}"] if heads and size else []
    extras = []
    if size and len(widths) == 3 and 0 < widths[0] < widths[-1]:
        extras.append(f"{widths[0] // size} KV heads")
    if any(not member.roles.isdisjoint(("neg", "rotary")) for member in members):
        extras.append("rotary")
    return [*lines, ", ".join(extras)]


def _name_parts(flow: Dataflow, scores: Unit, mix: Unit, starts: list[Unit], end: Unit) -> None:
    block = flow.block
    operands = block.operands(scores.own[0])[:3]
    if mix is not scores:
        operands = [*operands[:2], *block.operands(mix.own[0])[1:2]]
        scores.title, mix.title = "Query · key", "Weighted sum"
    names = defaultdict(list)
    for name, var in zip(("query", "key", "value"), operands):
        leaf = None if (op := block.producer(var)) is None else flow.leaf[op]
        while leaf in (scores, mix) and op is not None and op in flow.reads:
            op = block.producer(flow.reads[op][0])
            leaf = None if op is None else flow.leaf[op]
        if leaf is not None and leaf in flow.net.pred:
            near = [leaf] if leaf in starts else _nearest(flow.net.pred, leaf, starts.__contains__)
            for start in near:
                names[start].append(name)
    for start, words in names.items():
        start.title = ", ".join(words).capitalize()
    if end is not mix:
        end.title = "Output"


def _embeddings(flow: Dataflow) -> None:
    """A sum of lookups."""
    net = flow.net
    for unit in net.units("pointwise"):
        tables = list(net.pred[unit])
        if unit.role == "add" and all(t.kind == "embedding" and only(net.succ[t]) for t in tables):
            merged = net.merge([*tables, unit], "embedding", "Embeddings", *tables[0].lines)
            merged.children = merged.leaves
    for unit in net.units("embedding"):  # positions are looked up by ops that read no input
        count = sum(flow.roles.get(op) == "embedding" and bool(flow.table(op)) for op in unit.ops)
        if count > 1:
            unit.title, unit.lines = "Embeddings", (f"{count} tables, {unit.width} wide",)


def _conditioning(net: Net) -> None:
    """A small network whose result is projected into many blocks, as a time step's is."""
    small = (*_LOOSE, "linear", "activation", "embedding")
    projecting = ("linear", "activation", "attention")
    by_inputs: dict[frozenset[Unit], dict[Unit, None]] = defaultdict(dict)
    for unit in net.units(*small) if any(net.units("conv", "attention")) else ():
        if sum(reader.kind in projecting for reader in net.succ[unit]) > 3:
            members = reach(net.pred, [unit], lambda before: before.kind in small)
            sources = frozenset(p for m in members for p in net.pred[m] if p not in members)
            if all(source.kind == "input" for source in sources):
                by_inputs[sources] |= members
    for members in by_inputs.values():
        if all(member in net.pred for member in members):
            net.merge(members, "side", "Conditioning")


def _joins(net: Net) -> None:
    """Sums and concatenations of layers."""
    for unit in net.units(*_LOOSE):
        given = net.pred[unit]
        if len(given) > 1 and any(p.kind not in _LOOSE for p in given):
            if unit.role == "add":
                unit.kind, unit.title = "sum", "+"
            elif unit.role == "concat":
                unit.kind, unit.title = "concat", "Concat"


def _strays(net: Net) -> None:
    """A norm that an exporter shared between adaptive norms, or a mask, goes with its source."""
    for unit in net.units("norm", "pointwise"):
        readers, source = net.succ[unit], only(net.pred[unit])
        is_shared = len(readers) > 1 and all(r.title == "Adaptive norm" for r in readers)
        is_stray = is_shared if unit.kind == "norm" else unit.role in COMPARISONS and not readers
        if is_stray and source and source.kind != "input":
            net.absorb(source, unit)


def _remainder(net: Net) -> None:
    """Other ops that touch each other, with no layer between them, share a box."""
    depth: dict[Unit, int] = {}
    for unit in net.ordered(net.pred):
        if unit.kind == "activation" and all(p.kind in _LOOSE for p in net.pred[unit]):
            unit.kind = "pointwise"
        is_loose = unit.kind in _LOOSE
        steps = (
            depth.get(p, 0) + (not is_loose or p.kind not in _LOOSE or p.path[:2] != unit.path[:2])
            for p in net.pred[unit]
        )
        depth[unit] = max(steps, default=0)
    for members in _components(net, {u: d for u, d in depth.items() if u.kind in _LOOSE}):
        titles = list(dict.fromkeys(member.title for member in members))
        if {"cumsum", "matmul"} <= {member.role.replace("_", "") for member in members}:
            net.merge(members, "align", "Length regulator")  # repeats each token for its duration
        elif len(members) > 1 and len(titles) <= 2:
            net.merge(members, "ops", ", ".join(titles))
        elif len(members) > 1:
            net.merge(members, "ops", "Tensor ops", ", ".join(titles[:2]) + ", …")

"""Groups layers into modules by their names, and into blocks, repeats and stages by structure."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from heapq import heappop, heappush
from math import ceil, sqrt

from graphlab.draw.architecture.units import Net, Unit, only, shared_path
from graphlab.draw.panels.repeats import crossings
from graphlab.draw.text import shorten

_ENDS = ("input", "output", "side")
_TRANSFORMER = frozenset({"attention", "feed_forward"})
_BLOCKS = frozenset({"block", "copy"})
_MAX_FLAT = 9  # layers of a module whose inner modules are not worth a frame
_MAX_CHILDREN = 12
_MAX_BLOCK = 40
_MAX_NESTING = 12
_MAX_PERIOD = 40
_MAX_READERS = 5  # with more, a value is a condition that goes everywhere, such as a style
_STAGE = re.compile(r"(?:stages?\.|Sequential_?)(\d{0,3})")
_CONTAINER = re.compile(r"(sequential|layerlist|modulelist|layers?|blocks?|h|)[._]?\d*", re.I)


def build_tree(net: Net) -> list[Unit]:
    """Merge all layers of a net into a few outermost units, and give those in order."""
    units = [unit for unit in net.ordered(net.pred) if unit.kind not in _ENDS]
    _spread_paths(net, units)
    top = _modules(net, units, len(shared_path(unit.path for unit in units)), len(units))
    return net.ordered([*_structure(net, top, is_top=True), *net.units("side")])


def _spread_paths(net: Net, units: list[Unit]) -> None:
    """A unit with no name is in the module that its named neighbours on both sides are in."""
    near = []
    for rows, order in ((net.pred, units), (net.succ, units[::-1])):
        found: dict[Unit, tuple[str, ...]] = {}
        for unit in order:
            found[unit] = unit.path or shared_path(found.get(other, ()) for other in rows[unit])
        near.append(found)
    for unit in units:
        is_first = all(before.kind == "input" for before in net.pred[unit])
        if not unit.path and near[1][unit] and (near[0][unit] or (is_first and unit.kind == "op")):
            unit.path = shared_path(found[unit] for found in near)


def _modules(net: Net, units: list[Unit], level: int, total: int) -> list[Unit]:
    """These units, with those of each module at this level of the paths merged."""
    named = defaultdict(list)
    for layer in units:
        named[layer.path[level : level + 1]].append(layer)
    result = named.pop((), [])
    has_stages = sum(bool(_STAGE.fullmatch(name)) for (name,) in named) > 1
    lists = defaultdict(list)  # the modules "x.0", "x.1" and so on, under "x"
    for (name,), members in named.items():
        attends = sum(member.kind == "attention" for member in members)
        is_flat = len(members) <= _MAX_FLAT + 4 * min(attends, 2) and attends <= 2
        inner = members if is_flat else _modules(net, members, level + 1, total)
        # A wrapper around nearly all says nothing, and a transformer's layers show as a repeat.
        is_wrapper = len(members) > 0.8 * total
        is_conv = any(member.kind == "conv" for member in members)
        stage = _STAGE.fullmatch(name) if has_stages and is_conv else None
        is_small = len(members) < (2 if stage else 3)
        if is_small or is_wrapper or (is_flat and attends) or not net.is_convex(inner):
            result += inner
            continue
        inner = _structure(net, inner)
        unit = only(inner)
        if stage and not (unit and unit.kind == "block"):
            unit = net.merge(inner, "module", f"Stage {int(stage[1] or 0) + 1}")
        elif not unit and is_flat and is_conv and _CONTAINER.fullmatch(name):
            unit = net.merge(inner, "block", _block_title(inner, "Block"))
        elif not unit or (unit.kind == "repeat" and not _CONTAINER.fullmatch(name)):
            unit = net.merge(inner, "module", shorten(name, 24))
        elif unit.kind == "module" and not _CONTAINER.fullmatch(name):
            unit.title = shorten(name, 24)
        result.append(unit)
        if not stage and not _CONTAINER.fullmatch(name):
            lists[re.sub(r"\.\d+$", "", name)].append(unit)
    for name, items in lists.items():
        if len(result) > _MAX_CHILDREN and len(items) > 2 and net.is_convex(items):
            result = [unit for unit in result if unit not in items]
            result.append(net.merge(_structure(net, items), "module", shorten(name, 24)))
    return result


def _block_title(members: list[Unit], otherwise: str) -> str:
    convs = [member for member in members if member.kind == "conv"]
    is_inverted = len(convs) == 3 and convs[1].title.startswith("DW")
    return "Inverted bottleneck" if is_inverted else otherwise


def _structure(net: Net, units: list[Unit], is_top: bool = False) -> list[Unit]:
    """Blocks, then repeats, then stages."""
    units = _blocks(net, net.ordered(units))
    if is_top or len(units) > 2 * _MAX_CHILDREN:
        units = _stages(net, _repeats(net, units, layers_only=True), is_top)
    if len(units) > 8 or not any(unit.title.startswith("Stage") for unit in units):
        units = _repeats(net, units)  # a few stages are drawn one by one, even if they are alike
    if len(units) > _MAX_CHILDREN:
        units = _repeats(net, units, any_width=True)
    if len(units) > 2 * _MAX_CHILDREN:
        while len(units) > _MAX_CHILDREN:
            units = _sections(net, units)
    return units


def _blocks(net: Net, units: list[Unit]) -> list[Unit]:
    """Regions with one entry and one exit, which fork and then end in a sum or a concatenation."""
    place = {unit: number for number, unit in enumerate(units)}
    for join in units:
        if join.kind not in ("sum", "concat") or not (members := _region(net, join, place)):
            continue
        inner = [member for member in members if member is not join]
        kinds = frozenset().union(*(member.kinds for member in inner))
        is_layer = any(member.kind in _TRANSFORMER for member in inner)
        is_u = any(member.step > 0 for member in inner) and any(m.step < 0 for m in inner)
        is_deep = any(member.height > _MAX_NESTING for member in inner)
        if is_layer or is_u or is_deep or kinds.isdisjoint(("conv", "linear")):
            continue
        if (act := net.next(join, "activation")) and act in place:
            members.append(act)
        title = "Residual block" if join.kind == "sum" else "Branches"
        at = max(place.pop(member) for member in members)
        inner = _repeats(net, net.ordered(members))
        place[net.merge(inner, "block", _block_title(inner, title))] = at
    return sorted(place, key=place.__getitem__)


def _region(net: Net, join: Unit, place: dict[Unit, int]) -> list[Unit]:
    """What lies between a join and its fork, if nothing else reads from it."""
    members, seen = [join], {join}
    frontier: list[tuple[int, int, Unit]] = []
    while len(members) <= _MAX_BLOCK:
        for before in net.pred[members[-1]]:
            is_everywhere = before.kind == "side" or len(net.succ[before]) > _MAX_READERS
            if before not in seen and not is_everywhere:
                seen.add(before)
                heappush(frontier, (-place.get(before, -1), len(seen), before))
        if len(frontier) <= 1:
            forks = frontier and sum(after in members for after in net.succ[frontier[0][2]]) > 1
            return members if forks else []
        unit = heappop(frontier)[2]
        if unit not in place or any(after not in members for after in net.succ[unit]):
            return []
        members.append(unit)
    return []


def signature(unit: Unit, any_width: bool = False) -> int:
    """Equal for units that look the same, inside too."""
    if unit.is_group:
        return hash((unit.kind == "repeat", *(signature(c, any_width) for c in unit.children)))
    return hash((unit.kind, unit.title, () if any_width or unit.kind == "ops" else unit.lines))


def _repeats(
    net: Net, units: list[Unit], any_width: bool = False, layers_only: bool = False
) -> list[Unit]:
    """Runs of equal stretches, each of which feeds the next. The widest runs are taken first."""
    marks = [signature(unit, any_width) for unit in units]
    runs = []
    for period in range(1, min(_MAX_PERIOD, len(units) // 2) + 1):
        start = 0
        for end in range(len(units) - period + 1):
            if end + period == len(units) or marks[end] != marks[end + period]:
                if end - start >= period:
                    runs.append(((end - start) // period + 1, period, start, end + period))
                start = end + 1
    taken: dict[Unit, Unit] = {}
    for count, period, start, end in sorted(runs, key=lambda r: (-r[0] * r[1], r[1])):
        if layers_only and not any(u.kind in _TRANSFORMER for u in units[start : start + period]):
            continue
        while start < end and units[start] in taken:
            start += 1
        end = next((at for at in range(start, end) if units[at] in taken), end)
        most = (end - start) // period
        for count in range(most, max(1, most - 3), -1):
            options = (
                [units[at : at + period] for at in range(first, first + count * period, period)]
                for first in range(end - count * period, start - 1, -1)
            )
            if chains := [copies for copies in options if _is_chain(net, copies)]:
                copies = min(chains, key=lambda copies: len(_handed(net, *copies[:2])))
                repeat = _repeat(net, copies)
                taken |= {unit: repeat for copy in copies for unit in copy}
                break
    return list(dict.fromkeys(taken.get(unit, unit) for unit in units))


def _handed(net: Net, copy: list[Unit], following: list[Unit]) -> list[Unit]:
    return [unit for unit in copy if any(after in following for after in net.succ[unit])]


def _is_chain(net: Net, copies: list[list[Unit]]) -> bool:
    """Whether the copies are wired alike, and each but the last feeds only the next."""
    wirings = set()
    for copy, following in zip(copies, [*copies[1:], None]):
        index = {unit: number for number, unit in enumerate(copy)}
        wirings.add(tuple(frozenset(index[p] for p in net.pred[u] if p in index) for u in copy))
        if following:
            readers = {r for u in copy for r in net.succ[u] if r.kind != "output"}
            if not readers <= {*copy, *following} or readers.isdisjoint(following):
                return False
    return len(wirings) == 1 and any(unit.kind not in ("sum", "op", "ops") for unit in copies[0])


def _repeat(net: Net, copies: list[list[Unit]]) -> Unit:
    first = copies[0]
    if len(first) == 1:
        members = [copy[0] for copy in copies]
        title = first[0].title
        if first[0].is_group:
            title = re.sub(r"(?<=[^\d×])[._ ]\d+$", "", title)
    else:
        is_layer = any(unit.kind == "attention" for unit in first)
        title = "Transformer layer" if is_layer else "Block"
        members = [net.merge(c if is_layer else _repeats(net, c), "copy", title) for c in copies]
        if not is_layer and len({signature(member, True) for member in members}) > 1:
            return net.merge(members, "module", "Blocks")
    ends_in_size = title[-1:].isdigit()  # "Conv 3×3 × 2" would mislead
    title = f"{len(copies)} × {title}" if ends_in_size else f"{title} × {len(copies)}"
    repeat = net.merge(members, "repeat", title)
    widths = [member.width for member in members]
    if len(set(widths)) > 1 and None not in widths:
        repeat.lines = (shorten(", ".join(map(str, widths)), 28) + " wide",)
    return repeat


def _stages(net: Net, units: list[Unit], is_top: bool) -> list[Unit]:
    """Cuts a convolutional net where its resolution changes: a stem, stages and a head."""
    if len(units) <= 7 or sum("conv" in unit.kinds for unit in units) < 4:
        return units
    runs: list[list[Unit]] = [[]]
    has_blocks = any(unit.kinds & _BLOCKS for unit in units[:3])
    for before, unit in zip([None, *units], units):
        stands_alone = any(
            u and (u.kind in ("module", "control") or "attention" in u.kinds)
            for u in (before, unit)
        )
        in_stem = has_blocks and len(runs) == 1
        starts = unit.kinds & _BLOCKS if in_stem else unit.step or unit.role == "global_pool"
        has_layers = any(member.kinds & {"conv", "embedding"} for member in runs[-1])
        if before and (stands_alone or (starts and has_layers)):
            expands = unit.title.startswith("DW") and _is_expansion(runs[-1])
            leads_in = starts and len(runs[-1]) > 1 and (expands or before.kind == "norm")
            runs.append([runs[-1].pop()] if leads_in and not in_stem and unit.step else [])
        runs[-1].append(unit)
    result, counts = [], Counter[str]()
    for run in runs:
        if len(run) == len(units) or (len(run) == 1 and not _is_conv_block(run[0])):
            result += run
            continue
        kinds = frozenset().union(*(unit.kinds for unit in run))
        if is_top and run is runs[0]:
            title = "Stem"
        elif is_top and run is runs[-1] and run[0].step <= 0 and not _is_conv_block(run[0]):
            title = "Head"
        elif "conv" not in kinds or "recurrent" in kinds:
            title = _section_title(run)
        else:
            word = "Up" if run[0].step > 0 else "Stage"
            counts[word] += 1
            title = f"{word} {counts[word]}"
        inner = _repeats(net, run)
        while len(inner) > _MAX_CHILDREN + 4:
            inner = _sections(net, inner)
        result.append(net.merge(inner, "stage", title))
    return _way_up(net, result) if counts["Up"] > 1 and counts["Stage"] > 1 else result


def _is_conv_block(unit: Unit) -> bool:
    return unit.kind != "module" and bool(unit.kinds & _BLOCKS) and "attention" not in unit.kinds


def _way_up(net: Net, stages: list[Unit]) -> list[Unit]:
    """Tells a U, whose way up is a chain, from a pyramid, whose levels are mixed again."""
    first = next(at for at, stage in enumerate(stages) if stage.title == "Up 1")
    joins = [at for at, stage in enumerate(stages) if at >= first and len(net.pred[stage]) > 1]
    if not joins or any("recurrent" in stage.kinds for stage in stages):
        return stages
    neck = stages[first : joins[-1] + 1]
    if any(len(net.succ[stage]) > 1 for stage in neck[:-1]):
        pyramid = net.merge(neck, "module", "Feature pyramid")
        return [*stages[:first], pyramid, *stages[joins[-1] + 1 :]]
    for stage in stages[:first]:
        if stage.kind == "stage" and stage.title.startswith("Stage"):
            is_lowest = stage is stages[first - 1]
            stage.title = "Bottleneck" if is_lowest else stage.title.replace("Stage", "Down")
    return stages


def _is_expansion(run: list[Unit]) -> bool:
    """Whether a run ends in the 1×1 convolution that opens an inverted bottleneck."""
    if len(run) < 2 or run[-1].title != "Conv 1×1" or run[-2].title.startswith("DW"):
        return False
    return run[-2].kind != "excite" and (run[-1].width or 0) > (run[-2].width or 0)


def _sections(net: Net, units: list[Unit]) -> list[Unit]:
    """Cuts a long list into a few stretches, at the places that the fewest values cross."""
    crossing = crossings(units, net.pred)
    length = min(_MAX_CHILDREN, max(4, ceil(sqrt(len(units)))))
    result, start = [], 0
    while start < len(units):
        ends = range(start + max(2, length // 2), start + length * 3 // 2 + 1)
        end = min(ends, key=lambda at: (crossing[min(at, len(units))], abs(at - start - length)))
        run = units[start:end]
        result.append(only(run) or net.merge(run, "stage", _section_title(run)))
        start = end
    return result


def _section_title(units: list[Unit]) -> str:
    kinds = frozenset().union(*(unit.kinds for unit in units))
    titles = {"attention": "Transformer", "recurrent": "Recurrent layers", "conv": "Conv layers"}
    titles |= {"linear": "Linear layers", "embedding": "Embeddings"}
    return next((title for kind, title in titles.items() if kind in kinds), "Tensor ops")

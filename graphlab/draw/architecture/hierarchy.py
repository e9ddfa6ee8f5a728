"""Groups layers into modules by their names, and into blocks, repeats and stages by structure."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from heapq import heappop, heappush
from itertools import pairwise
from math import ceil, sqrt

from graphlab.draw.architecture.idioms import LAYERS
from graphlab.draw.architecture.units import Net, Unit, only, reach, shared_path
from graphlab.draw.panels.repeats import crossings
from graphlab.draw.text import shorten

_ENDS = ("input", "output", "side")
_ALIKE = ("sum", "output")  # parallel branches may each end in their own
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


def build_tree(net: Net, is_top: bool = True) -> list[Unit]:
    """Merge all layers of a net into a few outermost units, and give those in order."""
    units = [unit for unit in net.ordered(net.pred) if unit.kind not in _ENDS]
    _spread_paths(net, units)
    top = _modules(net, units, len(shared_path(unit.path for unit in units)), len(units))
    return net.ordered([*_structure(net, top, is_top), *net.units("side")])


def _spread_paths(net: Net, units: list[Unit]) -> None:
    """A unit with no name is in the module that its named neighbours on both sides are in."""
    near = []
    telling = (unit for unit in units if unit.step or unit.kind == "attention")
    levels = {unit.path[:n] for unit in telling for n in range(1, len(unit.path))}  # as of a U
    for rows, order in ((net.pred, units), (net.succ, units[::-1])):
        found: dict[Unit, tuple[str, ...]] = {}
        for unit in order:
            found[unit] = unit.path or shared_path(found.get(other, ()) for other in rows[unit])
        near.append(found)
    for unit in units:
        is_first = all(before.kind == "input" for before in net.pred[unit])
        if not unit.path and near[1][unit] and (near[0][unit] or (is_first and unit.kind == "op")):
            unit.path = shared_path(found[unit] for found in near)
        read_in = shared_path(reader.path for reader in net.succ[unit])
        ends_skip = unit.kind == "concat" and any(len(net.succ[p]) > 1 for p in net.pred[unit])
        module = read_in[: len(unit.path) + 1]
        if ends_skip and module[:-1] == unit.path and module in levels:
            unit.path = module


def _modules(
    net: Net, units: list[Unit], level: int, total: int, is_framed: bool = False
) -> list[Unit]:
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
        # A wrapper around nearly all says nothing, and a transformer's layers show as a repeat.
        is_wrapper = len(members) > 0.8 * total
        is_inner = is_framed or not is_wrapper
        inner = members if is_flat else _modules(net, members, level + 1, total, is_inner)
        is_conv = any("conv" in member.kinds for member in members)
        stage = _STAGE.fullmatch(name) if has_stages and is_conv else None
        is_small = len(members) < (2 if stage else 3)
        if is_small or is_wrapper or (is_flat and attends) or not net.is_convex(inner):
            result += inner
            continue
        inner = _structure(net, inner)
        if is_framed and attends > 2 and len(inner) <= 2 and not stage:
            result += inner
            continue
        unit, is_telling = only(inner), not _CONTAINER.fullmatch(name)
        if stage and not (unit and unit.kind == "block"):
            unit = net.merge(inner, "module", f"Stage {int(stage[1] or 0) + 1}")
        elif not unit and is_flat and is_conv and not is_telling:
            unit = net.merge(inner, "block", "Block")
        elif not unit or (unit.kind == "repeat" and is_telling):
            unit = net.merge(inner, "module", shorten(name, 24))
        elif is_telling and (unit.kind == "module" or len(members) > _MAX_BLOCK // 2):
            unit.title = shorten(name, 24)
        result.append(unit)
        if not stage and is_telling:
            lists[re.sub(r"\.\d+$", "", name)].append(unit)
    for name, items in lists.items() if len(result) > _MAX_CHILDREN else ():
        if len(items) > 2 and net.is_convex(items):
            result = [unit for unit in result if unit not in items]
            result.append(net.merge(_structure(net, items), "module", shorten(name, 24)))
    return result


def _structure(net: Net, units: list[Unit], is_top: bool = False) -> list[Unit]:
    """Blocks, then repeats, then stages."""
    units = _blocks(net, net.ordered(units))
    if len(folded := _parallel(net, units)) < len(units):
        units = _blocks(net, net.ordered(folded))
    if is_top or len(units) > 2 * _MAX_CHILDREN:
        units = _stages(net, _repeats(net, units, layers_only=True), is_top)
    units = _repeats(net, units)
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
        is_layer = any(m.kind in _TRANSFORMER for m in inner) or (
            "feed_forward" in kinds and "conv" not in kinds
        )
        is_u = any(member.step > 0 for member in inner) and any(m.step < 0 for m in inner)
        is_deep = any(member.height > _MAX_NESTING for member in inner)
        if is_layer or is_u or is_deep or kinds.isdisjoint(("conv", "linear")):
            continue
        if (act := net.next(join, "activation")) and act in place:
            members.append(act)
        is_skip = (
            any(p not in members for p in net.pred[join]) or sum(m.is_group for m in inner) < 3
        )
        title = "Residual block" if join.kind == "sum" and is_skip else "Branches"
        at = max(place.pop(member) for member in members)
        inner = _repeats(net, net.ordered(_parallel(net, members)))
        place[net.merge(inner, "block", title)] = at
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


def _parallel(net: Net, units: list[Unit]) -> list[Unit]:
    """Equal branches from one fork, such as experts, become one repeat."""
    left, forks = dict.fromkeys(units), defaultdict(list)
    for unit in units:
        if net.pred[unit]:
            forks[frozenset(net.pred[unit]), signature(unit)].append([unit])
    for copies in forks.values():
        if len(copies) < 2 or any(copy[0] not in net.pred for copy in copies):
            continue
        while (following := _next_in_each(net, copies)) and all(u in left for u in following):
            for copy, unit in zip(copies, following):
                copy.append(unit)
        ends = {frozenset(r for r in net.succ[c[-1]] if r.kind not in _ALIKE) for c in copies}
        layers = sum(leaf.kind in LAYERS for unit in copies[0] for leaf in unit.leaves)
        if layers >= _MAX_FLAT or (layers and len(ends) == 1 and len(copies) > 2):
            left[repeat := _repeat(net, copies)] = None
            repeat.role, repeat.title = "parallel", repeat.title.replace("Block", "Branch")
            if all(copy[0].kind == "module" for copy in copies):
                if len(names := {_without_number(copy[0].title): 0 for copy in copies}) > 1:
                    repeat.title = shorten(", ".join(names), 24)
            after = reach(net.succ, [repeat], lambda unit: unit.kind == "sum" and unit in left)
            sums = [u for u in after if u is not repeat and net.pred[u].keys() <= after.keys()]
            if len(sums) > 1 and net.is_convex(sums):
                left[net.merge(sums, "sum", "+")] = None
    return [unit for unit in left if unit in net.pred]


def _next_in_each(net: Net, copies: list[list[Unit]]) -> list[Unit]:
    """The only reader of each copy, if these are alike and read the same besides."""
    readers = [reader for copy in copies if (reader := only(net.succ[copy[-1]]))]
    if len(set(readers)) < len(copies):
        return []
    marks = {(signature(r), frozenset(net.pred[r]) - {c[-1]}) for r, c in zip(readers, copies)}
    return readers if len(marks) == 1 else []


def _without_number(title: str) -> str:
    return re.sub(r"(?<=[^\d×])[._ ]\d+$", "", title)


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
    if len(units) <= _MAX_CHILDREN:  # a few stages are drawn one by one, even if they are alike
        marks = [-n if u.title.startswith("Stage") else marks[n] for n, u in enumerate(units)]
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
                if _feeds(net, *(units[at : at + period] for at in (first, first + period)))
            )
            if chains := [copies for copies in options if _is_chain(net, copies)]:
                copies = min(chains, key=lambda copies: len(_handed(net, *copies[:2])))
                repeat = _repeat(net, copies)
                taken |= {unit: repeat for copy in copies for unit in copy}
                break
    return list(dict.fromkeys(taken.get(unit, unit) for unit in units))


def _handed(net: Net, copy: list[Unit], following: list[Unit]) -> list[Unit]:
    return [unit for unit in copy if any(after in following for after in net.succ[unit])]


def _feeds(net: Net, copy: list[Unit], following: list[Unit]) -> bool:
    """Whether one stretch feeds the next, and nothing else."""
    readers = {r for unit in copy for r in net.succ[unit] if r.kind != "output"}
    return readers <= {*copy, *following} and not readers.isdisjoint(following)


def _is_chain(net: Net, copies: list[list[Unit]]) -> bool:
    """Whether the copies are wired alike, and each but the last feeds only the next."""
    wirings, inside = set(), {unit for copy in copies for unit in copy}
    sources = [
        {p for unit in copy for p in net.pred[unit] if p not in inside and p.kind not in _ENDS}
        for copy in copies
    ]
    if not all(later <= sources[0] for later in sources):  # each has its own skip, as in a U
        return False
    if not all(_feeds(net, *pair) for pair in pairwise(copies)):
        return False
    for copy in copies:
        index = {unit: number for number, unit in enumerate(copy)}
        wirings.add(tuple(frozenset(index[p] for p in net.pred[u] if p in index) for u in copy))
    slight = ("sum", "op", "ops", "concat", "activation")
    return len(wirings) == 1 and any(unit.kind not in slight for unit in copies[0])


def _layer_title(units: list[Unit]) -> str:
    attentions = {unit.title for unit in units if unit.kind == "attention"}
    if attentions >= {"Self-attention", "Cross-attention"}:
        return "Decoder layer"
    if not attentions and len(units) > 2 and units[-1].roles >= {"concat", "sub"}:
        return "Coupling layer"  # of a normalising flow
    return "Transformer layer" if attentions else "Block"


def _repeat(net: Net, copies: list[list[Unit]]) -> Unit:
    first = copies[0]
    if len(first) == 1:
        members = [copy[0] for copy in copies]
        title = _without_number(first[0].title) if first[0].is_group else first[0].title
        if first[0].kind == "module" and _CONTAINER.fullmatch(title):
            title = _layer_title(first[0].children)
    else:
        is_layer = any(unit.kind == "attention" for unit in first)
        title = _layer_title(first)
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
    named = sum(unit.title.startswith("Stage") for unit in units)
    if named < 2 and (len(units) <= 7 or sum("conv" in unit.kinds for unit in units) < 4):
        return units
    runs, result, counts = _runs(net, units), list[Unit](), Counter[str]()
    for run in runs:
        if len(run) == len(units) or (len(run) == 1 and not _is_conv_block(run[0])):
            result += run
            continue
        kinds = frozenset().union(*(unit.kinds for unit in run))
        inner = _repeats(net, run)
        is_branch, is_end = run[0].kind == "embedding", is_top and "attention" not in kinds
        if not is_branch and any(r.kind == "align" for unit in inner for r in net.succ[unit]):
            title = "Duration predictor"
        elif is_end and run is runs[0]:
            title = "Stem" if "conv" in kinds or run[0].title != "Embeddings" else "Embeddings"
        elif is_end and run is runs[-1] and run[0].step <= 0 and not _is_conv_block(run[0]):
            title = "Head"
        elif "conv" not in kinds or "recurrent" in kinds:
            title = "Encoder" if is_branch else _section_title(run)
        elif result and result[-1].kind == "align" and len(inner) < 4:
            result += inner
            continue
        else:
            word = "Up" if next((u.step for u in run if u.step), 0) > 0 else "Stage"
            counts[word] += 1
            title = f"{word} {counts[word]}"
        while len(inner) > _MAX_CHILDREN + 4:
            inner = _sections(net, inner)
        result.append(net.merge(inner, "stage", title))
    return _way_up(net, result) if counts["Up"] > 1 and counts["Stage"] > 1 else result


def _runs(net: Net, units: list[Unit]) -> list[list[Unit]]:
    """The units in stretches. Only a change of resolution on the main line starts one."""
    apart = {"module", "control", "align"}
    is_hybrid = sum("attention" in unit.kinds for unit in units) < 3  # else each stage attends
    main, runs = _main_line(net, units), [units[:1]]
    has_blocks = any(unit.kinds & _BLOCKS for unit in units[:3])
    has_layers = False
    for before, unit in pairwise(units):
        run = runs[-1]
        has_layers = (has_layers and len(run) > 1) or bool(before.kinds & {"conv", "embedding"})
        stands_alone = any(
            u.kind in apart or u.role == "parallel" or (is_hybrid and "attention" in u.kinds)
            for u in (before, unit)
        )
        in_stem = has_blocks and len(runs) == 1 and is_hybrid
        starts = unit.kinds & _BLOCKS if in_stem else unit.step or unit.role == "global_pool"
        is_branch = (run[0] if unit in main else unit).kind == "embedding"
        if (
            stands_alone
            or (is_branch and (before in main) != (unit in main))
            or (starts and has_layers and unit in main)
        ):
            leads_in = unit.step and len(run) > 1 and before.kind == "norm" and is_hybrid
            runs.append([run.pop()] if leads_in and not in_stem else [])
        runs[-1].append(unit)
    return runs


def _main_line(net: Net, units: list[Unit]) -> set[Unit]:
    """The path through the most layers."""
    load: dict[Unit, int] = {}
    back: dict[Unit, Unit | None] = {}
    for unit in units:
        back[unit] = before = max(
            (p for p in net.pred[unit] if p in load), key=load.__getitem__, default=None
        )
        load[unit] = len(unit.leaves) + (load[before] if before else 0)
    line = [max(units, key=load.__getitem__)]
    while before := back[line[-1]]:
        line.append(before)
    return set(line)


def _is_conv_block(unit: Unit) -> bool:
    is_block = unit.kind not in ("module", "control") and bool(unit.kinds & _BLOCKS)
    return is_block and "attention" not in unit.kinds and unit.role != "parallel"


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

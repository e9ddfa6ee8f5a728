"""Chooses each region's layouts by minimum cuts.

A family needs one transfer less than the number of layouts in which it is made and read. One cut
decides for every op whether it keeps its layout or takes a given other one. With two layouts in a
region that gives the true minimum; with more, cuts are repeated until none gains. They can miss it
then, and where a value meets itself transposed. That problem is NP-hard, so a small region gets a
branch and bound search with a budget.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from itertools import cycle, islice

import networkx as nx
from networkx.algorithms.flow import boykov_kolmogorov

from graphlab.ir.adjacency import Node
from graphlab.ops.perms import Perm, identity, inverse, is_identity, permuted
from graphlab.passes.layout.rebuild import rebuild
from graphlab.passes.layout.regions import Choice, Family, Mover, Region, Survey

MAX_ROUNDS = 4
MAX_LAYOUTS = 24  # all that there are at rank 4
MAX_SEARCHED_OPS = 24
TRIES_PER_OP = 400
KEEP, TAKE = -1, -2  # the two ends of the flow network

Claims = list[tuple[Family, Perm]]


def cut_block(survey: Survey, transfers: list[Node], counts: Counter[str]) -> None:
    """Give each region its best layouts. Every step lowers the number of transfers."""
    edit, seen = survey.edit, set[Node]()
    for op in transfers:
        if op in seen or op not in edit.nodes or (start := survey.transfer(op)) is None:
            continue
        region = survey.region(start)
        for family in region.families:
            if len(family.layouts[family.root]) == len(start.perm):
                seen.update(family.transfers)
        choice = _best_choice(region)
        moves = {mover: perm for mover, perm in choice.items() if not is_identity(perm)}
        touched = {f: None for f in region.families if not moves.keys().isdisjoint(f.movers)}
        for family in region.families:
            if family not in touched and family.needed(choice) < len(family.transfers):
                rebuild(survey, [family], {}, counts)
        if moves:
            rebuild(survey, list(touched), moves, counts, "choose_layout")


def _cost(region: Region, choice: Choice) -> int:
    extra = sum(mover.extra_transfers(perm) for mover, perm in choice.items())
    return extra + sum(family.needed(choice) for family in region.families)


def _best_choice(region: Region) -> Choice:
    choice = {mover: identity(len(frame)) for mover, frame in region.frames.items()}
    cost = _cost(region, choice)
    least = 1 if region.twisted else max(len(set(region.anchors)) - 1, 0)
    if not choice or cost <= least:
        return choice
    anchored = [layout for layout, _ in Counter(region.anchors).most_common()]
    candidates = [*dict.fromkeys([*anchored, *map(inverse, region.frames.values())])][:MAX_LAYOUTS]
    is_exact = len(candidates) <= 2 and not region.twisted
    rounds = 1 if is_exact else MAX_ROUNDS
    in_vain = 0
    for layout in islice(cycle(candidates), rounds * len(candidates)):
        proposal = _expanded(region, choice, layout)
        if (lower := _cost(region, proposal)) < cost:
            choice, cost, in_vain = proposal, lower, 0
        in_vain += 1
        if cost <= least or in_vain == len(candidates):
            break
    if is_exact or cost <= least or len(choice) > MAX_SEARCHED_OPS:
        return choice
    search = _Search(region, choice, cost, least)
    search.extend({}, sum(len(family.fixed) - 1 for family in region.families if family.fixed))
    return search.best


def _expanded(region: Region, choice: Choice, layout: Perm) -> Choice:
    """The best way to give some ops this layout of their frame. Of equals, the fewest ops."""
    offers = {mover: permuted(frame, layout) for mover, frame in region.frames.items()}
    offers = {m: p for m, p in offers.items() if p != choice[m] and m.changes(p) is not None}
    if not offers:
        return choice
    network, offered = _Network(offers), choice | offers
    for mover, perm in offers.items():
        network.charge(mover, mover.extra_transfers(choice[mover]), mover.extra_transfers(perm))
    for family in region.families:
        certain = set(family.fixed)
        keepers: dict[Perm, dict[Mover, None]] = {}
        takers: dict[Perm, dict[Mover, None]] = {}
        for (mover, old), (_, new) in zip(family.demands(choice), family.demands(offered)):
            if old == new:
                certain.add(old)
            else:
                keepers.setdefault(old, {})[mover] = takers.setdefault(new, {})[mover] = None
        # A layout that some would leave and others take is counted as staying.
        certain |= keepers.keys() & takers.keys()
        network.charge_any(
            [group for old, group in keepers.items() if old not in certain],
            [group for new, group in takers.items() if new not in certain],
        )
    return choice | {mover: offers[mover] for mover in network.takers()}


class _Network:
    """A flow network whose cuts put each op on the side of KEEP or of TAKE."""

    def __init__(self, movers: Iterable[Mover]) -> None:
        self.index = {mover: number for number, mover in enumerate(movers)}
        self.size = len(self.index)
        self.capacity: Counter[tuple[int, int]] = Counter()
        self.unbreakable: list[tuple[int, int]] = []

    def charge(self, mover: Mover, to_keep: int, to_take: int) -> None:
        if to_keep > to_take:
            self.capacity[self.index[mover], TAKE] += to_keep - to_take
        elif to_take > to_keep:
            self.capacity[KEEP, self.index[mover]] += to_take - to_keep

    def charge_any(self, keepers: list[dict[Mover, None]], takers: list[dict[Mover, None]]) -> None:
        """One for each group of `keepers` in which any op keeps, and likewise for `takers`."""
        if len(keepers) == len(takers) == 1 and keepers == takers and len(keepers[0]) <= 2:
            # One is paid in any case, and another if the two ops differ.
            first, *others = (self.index[mover] for mover in keepers[0])
            for second in others:
                self.capacity.update([(first, second), (second, first)])
            return
        for groups, end in ((keepers, TAKE), (takers, KEEP)):
            for group in groups:
                members = [self.index[mover] for mover in group]
                hub = members[0]
                if len(members) > 1:
                    hub, self.size = self.size, self.size + 1
                    self.unbreakable += [(m, hub) if end == TAKE else (hub, m) for m in members]
                self.capacity[(hub, TAKE) if end == TAKE else (KEEP, hub)] += 1

    def takers(self) -> list[Mover]:
        graph: nx.DiGraph[int] = nx.DiGraph()
        graph.add_nodes_from((KEEP, TAKE))
        graph.add_weighted_edges_from(((*e, c) for e, c in self.capacity.items()), "capacity")
        graph.add_edges_from(self.unbreakable)
        _, (_, taking) = nx.minimum_cut(graph, KEEP, TAKE, flow_func=boykov_kolmogorov)
        return [mover for mover, number in self.index.items() if number in taking]


def _generated(perms: Iterable[Perm], rank: int) -> list[Perm]:
    """What these permutations compose to, the identity first."""
    steps, found = {perm: None for perm in perms if len(perm) == rank}, [identity(rank)]
    for perm in found:  # grows while it is walked
        for step in steps:
            if len(found) < MAX_LAYOUTS and (new := permuted(perm, step)) not in found:
                found.append(new)
    return found


class _Search:
    """Looks for a choice that needs fewer transfers than the `best` so far."""

    def __init__(self, region: Region, best: Choice, cost: int, least: int) -> None:
        self.best, self.cost, self.least = best, cost, least
        self.movers = list(best)  # each one after a neighbour, so that costs show early
        self.tries = TRIES_PER_OP * len(best)
        self.held = {family: Counter(list(family.fixed)) for family in region.families}
        layouts = (layout for family in region.families for layout in family.layouts.values())
        perms = _generated(layouts, self.movers[0].movable.rank)
        self.options: dict[Mover, dict[Perm, Claims]] = {
            mover: {perm: [] for perm in perms if mover.changes(perm) is not None} for mover in best
        }
        for family in region.families:
            for perm in perms:
                for mover, layout in family.demands(dict.fromkeys(family.movers, perm)):
                    self.options[mover].get(perm, []).append((family, layout))

    def extend(self, choice: Choice, cost: int) -> None:
        if len(choice) == len(self.movers):
            self.best, self.cost = choice, cost
            return
        mover = self.movers[len(choice)]
        options = self.options[mover]
        priced = [(cost + mover.extra_transfers(p) + self._price(options[p]), p) for p in options]
        for total, perm in sorted(priced, key=lambda pair: pair[0]):
            if total >= self.cost or self.cost <= self.least or self.tries <= 0:
                return
            self.tries -= 1
            self._hold(options[perm], 1)
            self.extend(choice | {mover: perm}, total)
            self._hold(options[perm], -1)

    def _price(self, claims: Claims) -> int:
        """The transfers that these layouts add. The first layout of a family is free."""
        new = {(family, layout) for family, layout in claims if layout not in self.held[family]}
        return len(new) - len({family for family, _ in new if not self.held[family]})

    def _hold(self, claims: Claims, count: int) -> None:
        for family, layout in claims:
            held = self.held[family]
            held[layout] += count
            if not held[layout]:
                del held[layout]

"""Branch and bound over the layouts of a small region, where cuts can miss the minimum.

That is so with more than two layouts, or where a value meets itself transposed. The problem is
then NP-hard, so the search has a budget.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from graphlab.ops.perms import Perm, identity, permuted
from graphlab.passes.layout.regions import Choice, Family, Mover, Region

MAX_OPS = 24
MAX_LAYOUTS = 24  # all that there are at rank 4
TRIES_PER_OP = 400
Claims = list[tuple[Family, Perm]]


def searched(region: Region, choice: Choice, cost: int, least: int) -> Choice:
    """A choice that needs fewer than `cost` transfers if one is found, and else `choice`."""
    if len(choice) > MAX_OPS:
        return choice
    search = _Search(region, choice, cost, least)
    search.extend({}, sum(len(family.fixed) - 1 for family in region.families if family.fixed))
    return search.best


def _generated(perms: Iterable[Perm], rank: int) -> list[Perm]:
    """What these permutations compose to, the identity first."""
    steps, found = {perm: None for perm in perms if len(perm) == rank}, [identity(rank)]
    for perm in found:  # grows while it is walked
        for step in steps:
            if len(found) < MAX_LAYOUTS and (new := permuted(perm, step)) not in found:
                found.append(new)
    return found


class _Search:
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

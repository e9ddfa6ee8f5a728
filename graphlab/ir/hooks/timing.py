"""How a format's programs are timed."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from time import perf_counter

from graphlab.ir.adjacency import Node


@dataclass(frozen=True)
class Settings:
    """How to run. A runtime heeds what it can, and says so in its timer's `description`."""

    threads: int = 1
    optimized: bool = True  # with the runtime's own optimisations


class Timer:
    """A program in its runtime, with its inputs. `Runtime.timer` makes one.

    This one times `call` as a whole. A subclass can give the time of each op.
    """

    description = "its runtime"

    def __init__(self, call: Callable[[], object]) -> None:
        self.call = call

    def run(self) -> float:
        """The seconds of one run. Raises GraphlabError if the runtime refuses."""
        start = perf_counter()
        self.call()
        return perf_counter() - start

    def by_op(self, runs: int) -> Mapping[Node, float]:
        """For the ops of the main block, the least seconds in so many runs; none if unknown.

        Other work on the machine only adds time, and adds it to a few ops at random.
        """
        return {}

    def close(self) -> None:
        """Give back what the runtime holds."""

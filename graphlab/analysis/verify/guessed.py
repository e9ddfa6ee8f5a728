"""Values for the steps of a program that cannot run as a whole."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from graphlib import TopologicalSorter

import numpy as np

from graphlab.analysis.verify.differential import Version
from graphlab.analysis.verify.inputs import MAX_ELEMENTS, RECIPES, Sample, Sampler
from graphlab.analysis.verify.replay import Values, as_sample, cut, free_values, used_results
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import Node
from graphlab.ir.block import Block
from graphlab.ir.values import Value
from graphlab.ir.weights import dtype_name, numpy_dtype


class GuessedValues(Values):
    """Runs op by op, and makes up the results of each op that does not run."""

    is_guessed = True

    def __init__(self, sampler: Sampler, number: int, given: Sequence[Sample]) -> None:
        self.sampler, self.recipe = sampler, RECIPES[0 if given else number]
        sample = sampler.make(self.recipe, number, given[number] if given else {})
        super().__init__(sampler.block, sample)
        self.sizes = sampler.bound_by(sample)
        self.random = np.random.default_rng([sampler.seed, number])
        self.tried: set[Node] = set()

    def compute(self, block: Block, ops: Sequence[Node], wanted: Sequence[Node]) -> None:
        for op in _producers_first(block, ops):
            if op not in self.tried and (results := used_results(block, [op])):
                self.tried.add(op)
                with suppress(GraphlabError):  # its readers then lack an operand
                    self._run_or_guess(block, op, results)
        if unknown := [var for var in wanted if var not in self.known]:
            self.tried.difference_update(map(block.producer, unknown))
            raise GraphlabError(f"nothing is known of what {block.describe(unknown[0])} holds")

    def _run_or_guess(self, block: Block, op: Node, results: list[Node]) -> None:
        fed: dict[Node, object] = {}
        try:
            for var in free_values(block, [op], ()):
                if block.pred[var] and var not in self.known:
                    raise GraphlabError("an operand is not known")
                fed[var] = self.one(block, var)
            version = Version(cut(block, [op], results, fed))
            self.known.update(zip(results, version.run(as_sample(block, fed))))
        except GraphlabError:
            like = next((x for x in fed.values() if isinstance(x, np.ndarray)), None)
            self.known.update({var: self._guess(block, var, like) for var in results})

    def _guess(self, block: Block, var: Node, like: np.ndarray | None) -> np.ndarray:
        """Where no type is declared, an op is taken to keep that of its first operand."""
        dtype, declared = block.declared_type(var)
        if like is not None:
            dtype = dtype or dtype_name(like.dtype)
        dims = block.type(var).shape
        if not (is_proved := dims is not None):
            dims = like.shape if declared is None and like is not None else declared
        sizes = [dim if type(dim) is int else self.sizes.get(str(dim)) for dim in dims or ()]
        # Rewrites may rely on how a proved size follows from others, so no guess will do for it.
        if dtype is None or dims is None or (is_proved and None in sizes):
            raise GraphlabError("its type is not known")
        shape = tuple(self.recipe.sizes[0] if size is None else size for size in sizes)
        if np.prod(shape, dtype=float) > MAX_ELEMENTS or ("int" in dtype and is_proved):
            raise GraphlabError("it cannot be made up")
        values = self.sampler.elements(Value(block, var), dtype, shape, self.recipe, self.random)
        return np.asarray(values).astype(numpy_dtype(dtype))


def _producers_first(block: Block, ops: Sequence[Node]) -> list[Node]:
    makers = {op: {block.producer(var) for var in block.inputs(op).values()} for op in ops}
    return [op for op in TopologicalSorter(makers).static_order() if op in makers]

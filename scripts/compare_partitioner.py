"""Counts the parts of `partition` and of torch.fx's capability partitioner on random graphs.

It needs torch, and exits with 1 if graphlab ever makes more parts.
"""

from __future__ import annotations

import argparse
import random
from collections import Counter

import torch
from torch.fx.passes.infra.partitioner import CapabilityBasedPartitioner
from torch.fx.passes.operator_support import create_op_support

import graphlab as gl

Ops = list[tuple[bool, int, int]]  # whether it is supported, and the two values that it reads


def random_ops(seed: int) -> tuple[Ops, list[int]]:
    rng = random.Random(seed)
    share, reach = rng.uniform(0.3, 0.9), rng.choice([2, 4, 8, 100])
    ops = [
        (rng.random() < share, *(rng.randint(max(0, number - reach), number) for _ in range(2)))
        for number in range(rng.randint(5, 80))
    ]
    read = {value for _, *operands in ops for value in operands}
    return ops, [value for value in range(1, len(ops) + 1) if value not in read]


def our_parts(ops: Ops, outputs: list[int]) -> int:
    lines = ["input v0: float32[2]"]
    for number, (supported, first, second) in enumerate(ops, 1):
        lines.append(f"v{number} = {'Add' if supported else 'Mul'}(v{first}, v{second})")
    lines.append("output " + ", ".join(f"v{value}" for value in outputs))
    trace = gl.apply(gl.parse("\n".join(lines)), gl.passes.partition(supported={"Add"}))
    gl.check(trace.result)
    return len(trace)


def their_parts(ops: Ops, outputs: list[int]) -> int:
    graph = torch.fx.Graph()
    values = [graph.placeholder("x")]
    for supported, first, second in ops:
        target = torch.add if supported else torch.mul
        values.append(graph.call_function(target, (values[first], values[second])))
    graph.output(tuple(values[value] for value in outputs))
    support = create_op_support(lambda _, node: node.target is torch.add)
    module = torch.fx.GraphModule({}, graph)
    partitioner = CapabilityBasedPartitioner(module, support, allows_single_node_partition=True)
    return len(partitioner.propose_partitions())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", type=int, default=500)
    found: Counter[str] = Counter()
    for seed in range(parser.parse_args().graphs):
        ours, theirs = our_parts(*random_ops(seed)), their_parts(*random_ops(seed))
        found["fewer" if ours < theirs else "more" if ours > theirs else "as many"] += 1
    print(", ".join(f"{word} parts on {found[word]}" for word in ("fewer", "as many", "more")))
    return int(found["more"] > 0)


if __name__ == "__main__":
    raise SystemExit(main())

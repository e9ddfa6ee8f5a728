"""Random programs of transposes and other ops, and the fewest transposes that each needs."""

from itertools import product

import numpy as np

import graphlab as gl
from graphlab.ir.dialect import dialect_of
from graphlab.ir.graph import all_graphs

TO_NHWC, TO_NCHW = (0, 2, 3, 1), (0, 3, 1, 2)
TRANSFERS = {"Transpose", "transfer_layout", "transpose", "transpose2", "pd_op.transpose"}
# "fixed" is an op that cannot run in another layout.
SPELLINGS = {
    "onnx": {
        "transfer": "Transpose({0}, perm={perm})",
        "unary": "Tanh({0})",
        "binary": "Sub({0}, {1})",
        "softmax": "Softmax({0}, axis=1)",
        "fixed": "Trilu({0})",
    },
    "paddle": {
        "transfer": "transpose2({0}, axis={perm})",
        "unary": "tanh({0})",
        "binary": "elementwise_sub({0}, {1})",
        "softmax": "softmax({0}, axis=1)",
        "fixed": "tril_triu({0}, diagonal=0, lower=true)",
    },
    "pir": {
        "transfer": "transpose({0}, perm={perm})",
        "unary": "tanh({0})",
        "binary": "subtract({0}, {1})",
        "softmax": "softmax({0}, axis=1)",
        "fixed": "tril({0}, diagonal=0)",
    },
}


def op_types(graph):
    """The op types of the outermost block, in order, without feeds and fetches."""
    types = [graph.nodes[op]["op"] for op in gl.schedule(graph)]
    return [op_type for op_type in types if op_type not in ("feed", "fetch")]


def transfers(graph):
    ops = (op for each in all_graphs(graph) for _, op in each.nodes(data="op"))
    return sum(op in TRANSFERS for op in ops)


def run(graph):
    """The outputs for seeded inputs. An unknown size is 2."""
    rng, feeds = np.random.default_rng(0), {}
    for data in (graph.nodes[var] for var in graph.graph["inputs"]):
        shape = [size if isinstance(size, int) else 2 for size in data["shape"]]
        feeds[data["name"]] = np.asarray(rng.uniform(-2, 2, shape)).astype(data["dtype"])
    return dialect_of(graph).run(graph, feeds)


def assert_same_outputs(before, after):
    gl.check(after)
    names = [[g.nodes[var]["name"] for var in g.graph["outputs"]] for g in (before, after)]
    assert names[0] == names[1]
    for name, wanted, found in zip(names[0], run(before), run(after), strict=True):
        np.testing.assert_allclose(found, wanted, 1e-4, 1e-5, err_msg=name, strict=True)


def random_ops(rng, size, perms, consistent=False):
    """Ops as (kind, operands, perm), and the outputs. Values 0 and 1 are the inputs.

    With `consistent`, each value is in one of two layouts, as in a real model.
    """
    ops, side = [], [0, rng.randrange(2)]
    for _ in range(size):
        kind = rng.choice(["transfer"] * 5 + ["unary", "softmax", "binary", "binary", "fixed"])
        first = max(rng.randrange(len(side)), rng.randrange(len(side)))
        fellows = [v for v in range(len(side)) if not consistent or side[v] == side[first]]
        operands = [first, rng.choice(fellows)] if kind == "binary" else [first]
        perm = perms[side[first]] if consistent else rng.choice(perms)
        ops.append((kind, operands, perm))
        side.append(side[first] ^ (kind == "transfer"))
    read = {value for _, operands, _ in ops for value in operands}
    return ops, [v for v in range(2, size + 2) if v not in read or rng.random() < 0.1]


def program(dialect, ops, outputs):
    shape = [3] * len(ops[0][2])
    lines = [f"dialect {dialect}", *(f"input v{n}: float32{shape}" for n in range(2))]
    for number, (kind, operands, perm) in enumerate(ops, 2):
        call = SPELLINGS[dialect][kind].format(*(f"v{n}" for n in operands), perm=list(perm))
        lines.append(f"v{number} = {call}")
    return gl.parse("\n".join([*lines, "output " + ", ".join(f"v{n}" for n in outputs)]))


def fewest_transfers(ops, outputs, layouts):
    """Try every layout for every op that has a choice. A tensor needs one transfer for each
    layout in which it is read, but for the one in which it is made.
    """

    def then(first, second):
        return tuple(first[axis] for axis in second)

    same = tuple(range(len(ops[0][2])))
    views = [(0, same), (1, same)]  # each value as a tensor and a permutation of it
    for number, (kind, operands, perm) in enumerate(ops, 2):
        tensor, so_far = views[operands[0]]
        views.append((tensor, then(so_far, perm)) if kind == "transfer" else (number, same))
    real = [
        (n, kind, operands) for n, (kind, operands, _) in enumerate(ops, 2) if kind != "transfer"
    ]

    def count(choice):
        held = {(0, same), (1, same), *(views[value] for value in outputs)}
        for (number, _, operands), layout in zip(real, choice):
            held.add((number, layout))
            held.update((views[v][0], then(views[v][1], layout)) for v in operands)
        return len(held) - len(real) - 2

    return min(
        map(count, product(*([same] if kind == "fixed" else layouts for _, kind, _ in real)))
    )

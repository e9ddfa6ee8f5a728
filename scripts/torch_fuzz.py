"""Random torch programs with views and in-place ops, through random passes, against eager torch.

python -m scripts.torch_fuzz [COUNT] [FIRST_SEED]
"""

import random
import sys
import tempfile

import torch
from torch.fx.experimental.proxy_tensor import make_fx

import graphlab as gl
from graphlab import op

# Each takes three 4×4 tensors and gives one.
STEPS = [
    *(lambda a, b, c: a + b, lambda a, b, c: a * b, lambda a, b, c: torch.add(a, b, alpha=2)),
    *(lambda a, b, c: a.sin(), lambda a, b, c: a.relu().relu(), lambda a, b, c: a.neg().neg()),
    *(lambda a, b, c: a * 1, lambda a, b, c: a + 0, lambda a, b, c: a * a.sigmoid()),
    *(lambda a, b, c: torch.mm(a, b) / 4, lambda a, b, c: torch.mm(a.sin(), b) + c),
    *(lambda a, b, c: a.clone(), lambda a, b, c: a.contiguous(), lambda a, b, c: a.detach()),
    *(lambda a, b, c: a.t(), lambda a, b, c: a.t().t(), lambda a, b, c: a.permute(0, 1)),
    *(lambda a, b, c: a.reshape(16).view(4, 4), lambda a, b, c: a.view(2, 8).view(4, 4)),
    *(lambda a, b, c: a[:], lambda a, b, c: a[0].expand(4, 4), lambda a, b, c: a.expand(4, 4)),
    *(lambda a, b, c: a.to(torch.float32), lambda a, b, c: a.double().float()),
    *(lambda a, b, c: torch.dropout(a, 0.5, False), lambda a, b, c: torch.cat([a])),
    *(lambda a, b, c: torch.zeros(4, 4), lambda a, b, c: torch.ones(4, 4) * 2),
    *(lambda a, b, c: torch.rand(4, 4), lambda a, b, c: torch.randn_like(a)),
    *(lambda a, b, c: a.add_(1), lambda a, b, c: a.relu_(), lambda a, b, c: a.mul_(b.cos())),
    *(lambda a, b, c: (a[1].add_(2), a)[1], lambda a, b, c: a.copy_(b.sin())),
    *(lambda a, b, c: (a.chunk(2)[1].neg_(), b)[1], lambda a, b, c: a.type_as(b)),
    *(lambda a, b, c: a.t().sin().t(), lambda a, b, c: (b[0] * a.t() + c.t()).t()),
    *(lambda a, b, c: a.t().softmax(0).t(), lambda a, b, c: (a.t() - a.t().mean(1, True)).t()),
    *(lambda a, b, c: torch.cat([a.t(), b.t()]).t()[:, 2:6],),
]
RULES = [
    gl.Rule("addmm", lambda x, w, b: op.add(op.mm(x, w), b), lambda x, w, b: op.addmm(b, x, w)),
    gl.Rule("no_clone", lambda x: op.clone(x), lambda x: x),
    gl.Rule("no_copy", lambda x: op.contiguous(x), lambda x: x),
    gl.Rule("times_one", lambda x: op.mul(x, 1), lambda x: x),
    gl.Rule("functional", lambda x: op.relu_(x), lambda x: op.relu(x)),
    gl.Rule("in_place", lambda x: op.sin(x), lambda x: op.sin_(x)),
    gl.Rule("view", lambda x, size: op.reshape(x, size), lambda x, size: op.view(x, size)),
]
PASSES = ["optimize", "optimize", "cse", "dce", "fold", "simplify", "fuse", "layout", *RULES]


def arguments():
    generator = torch.Generator().manual_seed(0)
    x, y, z = (torch.randn(4, 4, generator=generator) for _ in range(3))
    return x, y, z.t()


def program(dice):
    """A function of three tensors, which eager torch can run."""
    plan, values = [], list(arguments())
    for _ in range(dice.randint(4, 16)):
        picks = [max(dice.randrange(len(values)), dice.randrange(len(values))) for _ in range(3)]
        step = (
            (dice.choice(STEPS), picks) if not plan or dice.random() > 0.15 else dice.choice(plan)
        )
        try:
            values.append(step[0](*(values[n] for n in step[1])))
            plan.append(step)
        except RuntimeError:  # a view of what is not contiguous, or a write to what is expanded
            pass
    results = [len(values) - 1, *(dice.randrange(len(values)) for _ in range(dice.randint(0, 3)))]

    def function(x, y, z):
        values = [x, y, z]
        for step, picks in plan:
            values.append(step(*(values[n] for n in picks)))
        return [values[n] for n in results]

    return function


def observed(function):
    given = arguments()
    torch.manual_seed(1)
    tensors = [*function(*given), *given]
    memory = [tensor.untyped_storage().data_ptr() for tensor in tensors]
    return tensors, [*map(memory.index, memory)], [tensor.stride() for tensor in tensors]


def check(seed):
    """Raise AssertionError if the passes change what a caller sees. Returns their steps."""
    dice = random.Random(seed)
    function = program(dice)
    module = make_fx(function, tracing_mode="fake", pre_dispatch=seed % 3 > 0)(*arguments())
    graph = gl.load(module)
    if through_file := seed % 4 == 0:
        with tempfile.TemporaryDirectory() as folder:
            gl.save(graph, f"{folder}/m.pt2")
            graph = gl.load(f"{folder}/m.pt2")
    trace = gl.apply(graph, *dice.sample(PASSES, dice.randint(1, 5)))
    gl.check(trace.result)
    result = gl.to_torch(trace.result)
    run = result.module() if through_file else result
    found = observed(lambda *given: torch.utils._pytree.tree_leaves(run(*given)))
    torch.testing.assert_close(found, observed(module), atol=1e-3, rtol=1e-3, equal_nan=True)
    return len(trace)


if __name__ == "__main__":
    count, first = (int(n) for n in [*sys.argv[1:], *["500", "0"][len(sys.argv) - 1 :]])
    steps = failures = 0
    for seed in range(first, first + count):
        try:
            steps += check(seed)
        except Exception as error:
            failures += 1
            print(f"seed {seed}: {type(error).__name__}: {' '.join(str(error).split())[:300]}")
    print(f"{count} programs, {steps} steps, {failures} failures")
    sys.exit(bool(failures))

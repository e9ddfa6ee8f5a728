"""Attention and rotations as exporters spell them, and near misses, for `verify` to try rules on.

A rule for these looks far beyond its pattern, at ops whose sizes no blind search would line up.
"""

from __future__ import annotations

from typing import cast

import numpy as np

from graphlab.ops.sampling.contexts import Context, Script

_HIDDEN = (-np.inf, float(np.finfo("float16").min), -1e4, float(np.finfo("float32").min), -3.0)


def _heads(s: Script, is_flat: bool = False) -> dict[str, list[int | str]]:
    """The shapes of q, k and v."""
    heads, rows = s.pick("heads", [2, 1, 4]), s.pick("rows", [3, 2, 4, 1])
    width = s.pick("width", [2, 3, 4])
    batch, keys = s.vary("batch", [2, 1, "N"]), s.vary("keys", [rows, rows + 1, 1, "L"])
    shapes = {
        name: [
            s.vary(f"batch of {name}", [batch, batch, 1, f"N{name}"]),
            *[s.vary(f"heads of {name}", [heads, heads, 1, "H"])] * (not is_flat),
            s.vary("open rows", [rows, rows, "L"]) if name == "q" else keys,
            s.vary("value width", [width, 2]) if name == "v" else width,
        ]
        for name in "qkv"
    }
    return cast("dict[str, list[int | str]]", shapes)


def _mask(s: Script, dtype: str, query: list[int | str], keys: int | str) -> str:
    """A mask to add, or a boolean one."""
    (*lead, rows, _), fill = query, s.vary("hidden", _HIDDEN)
    shown, hidden = (True, False) if dtype == "bool" else (s.vary("shown", [0.0, 0.0, 1.0]), fill)
    way = s.pick("mask", ["triangle", "triangle", "given", "chosen"])
    if way == "triangle" and isinstance(rows, int) and isinstance(keys, int):
        keep = np.tri(rows, keys, s.vary("diagonal", [0, 1, -1]), dtype=bool)
        keep = s.vary("upper", [keep, keep, keep[::-1, ::-1], keep[-1:]])
        return s.constant(np.where(keep, shown, hidden), dtype)
    shape = s.vary("mask shape", [[rows, keys], [1, keys], [rows, 1]])
    shape = [*s.pick("mask batch", [[], lead, [lead[0], 1][: len(lead)]]), *shape]
    shape = s.vary("one row", [shape, shape, [keys]])
    if way == "given" or dtype == "bool":
        return s.input("mask", dtype, shape)
    branches = ", ".join(s.constant(n, dtype) for n in (shown, hidden))
    return f"Where({s.input('keep', 'bool', shape)}, {branches})"


def _spelt_out(s: Script) -> str:
    dtype, shapes = s.dtype, _heads(s, s.vary("flat", [False, True]))
    q, k, v = (s.input(name, dtype, shape) for name, shape in shapes.items())
    rank, rows, keys = len(shapes["q"]), shapes["q"][-2], shapes["k"][-2]

    def scaled(name: str, x: str) -> str:
        how = s.vary(f"scaled {name}", ["", "Mul", "Div"])
        factor = how and s.constant(s.vary(f"factor {name}", [0.5, 3.0, -0.5]), dtype)
        return f"{how}({x}, {factor})" if how else x

    k = f"Transpose({scaled('k', k)}, perm={[*range(rank - 2), rank - 1, rank - 2]})"
    scores = scaled("scores", f"MatMul({scaled('q', q)}, {scaled('transposed', k)})")
    for step in range(s.pick("masks", [0, 1, 1, 2])):
        if s.pick(f"added {step}", [True, False]):
            scores = f"Add({scores}, {_mask(s, dtype, shapes['q'], keys)})"
        else:
            branches = [scores, s.constant(s.vary("fill", _HIDDEN), dtype)]
            first, second = s.vary("filled", [branches, branches[::-1]])
            scores = f"Where({s.input('shows', 'bool', [rows, keys])}, {first}, {second})"
    scores = s.vary("late factor", [scores] * 3 + [f"Mul({scores}, 0.5)"])
    p = s.value(f"Softmax({scores}, axis={s.vary('axis', [-1, rank - 1, -2])})")
    return f"MatMul({s.vary('zeroed', [p, f'Where(IsNaN({p}), 0.0, {p})'])}, {v})"


def _fused(s: Script) -> str:
    dtype, shapes, operands = s.dtype, _heads(s), []
    way, past = s.pick("keys are", ["plain", "repeated", "cached"]), s.vary("past", [2, 1, "P"])
    for name in "kv":
        batch, heads, _, width = shape = shapes[name]
        x = s.input(name, dtype, shape)
        if way == "repeated" and isinstance(heads, int):
            axis = s.vary(f"repeat axis of {name}", [s.vary("repeat axis", [2, 2, 1]), 2, 1])
            times = [2 if n == axis else 1 for n in range(5)]
            x = f"{s.vary('repeat', ['Expand', 'Tile'])}(Unsqueeze({x}, axes=[{axis}]), {times})"
            x = f"Reshape({x}, {[0, 2 * heads, -1, width]})"
        elif way == "cached":
            old = s.input(f"past_{name}", dtype, [batch, heads, cast("int | str", past), width])
            x = f"Concat({old}, {x}, axis={s.vary('cache axis', [2, -2])})"
        operands.append(s.value(x))
    heads = shapes["q"][1]
    if way == "repeated" and isinstance(heads, int):
        shapes["q"][1] = 2 * heads
    if way == "plain" or s.vary("masked", [False, True]):
        keys = shapes["k"][2]
        if way == "cached":
            keys = keys + past if isinstance(keys, int) and isinstance(past, int) else 1
        operands.append(_mask(s, s.vary("mask type", [dtype, "bool"]), shapes["q"], keys))
    settings = s.vary("settings", ["", "", ", scale=0.3", ", is_causal=1", ", softcap=2.0"])
    return f"Attention({s.input('q', dtype, shapes['q'])}, {', '.join(operands)}{settings})"


def _rotation(s: Script) -> str:
    dtype, shape, half = s.dtype, _heads(s)["q"], s.pick("half", [2, 1, 3])
    shape[-1], axis = 2 * half, s.vary("axis", [-1, 3, -2])
    x = s.input("x", dtype, shape)
    if s.pick("split", [True, False]):
        s.lines.append(f"low, high = Split({x}, axis={axis}, num_outputs=2)")
    else:
        cut = s.vary("cut", [half, half, 1])
        s.lines.append(f"low = Slice({x}, [0], [{cut}], [{axis}])")
        s.lines.append(f"high = Slice({x}, [{cut}], [{2 * half}], [{axis}])")
    leads: list[list[int | str]] = [[1, 1], [], [1], [shape[0], 1], shape[:2], [1, 1, 1]]
    lead = [*s.vary("table", leads), s.vary("positions", [shape[2], 1])]
    angles = s.input("angles", dtype, [*lead, half])
    other = s.input("others", dtype, [*lead, half]) if s.vary("apart", [0, 0, 1]) else angles
    table = s.value(f"Concat({angles}, {other}, axis=-1)")
    first, second = s.vary("turn", [("high", "low"), ("high", "low"), ("low", "high")])
    turned = f"Concat(Neg({first}), {second}, axis={axis})"
    return f"Add(Mul({x}, Cos({table})), Mul({turned}, Sin({table})))"


# For a rule that has all these names in its pattern or its code.
CONTEXTS: dict[str, Context] = {
    "Softmax MatMul producer": _spelt_out,
    "Attention": _fused,
    "Neg Concat Mul Add producer": _rotation,
}

"""Random attention blocks, in the spellings of many exporters, and inputs whose sizes stray."""

import random

import numpy as np

import graphlab as gl
from graphlab.dialects.onnx.dialect import to_proto
from tests.onnx_passes.running import assert_same, rewritten, session
from tests.onnx_passes.texts import parse

APART = "perm=[0, 2, 1, 3]"


class Block:
    """One block as text. Each input has sizes of its own, whatever their names."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.dtype = self.pick("float32", "float32", "float16")
        self.lines, self.inputs, self.outputs = [], {}, ["y"]
        self.fixed = self.pick({}, {}, {"B": 2}, {"B": 2, "S": 3, "T": 4, "P": 2})
        self.shared = self.pick(4, 4, 2, 1)  # the heads of keys and values; queries have 4
        self.has_cache, is_cross = self.pick((0, 0), (0, 0), (1, 0), (0, 1))
        x = self.input("x", "B", "S", 16)
        memory = self.input("memory", "B", "T", 16) if is_cross else x
        self.length = "T" if is_cross else "S"
        q, k, v = self.heads(x, 4), self.heads(memory, self.shared), self.heads(memory, self.shared)
        if not is_cross and self.pick(0, 1):
            q, k = self.rotated(q, k)
        if self.has_cache:
            k, v, self.length = self.cached("k", k), self.cached("v", v), "L"
        y = self.attention(q, self.repeated(k), self.repeated(v))
        if self.pick(0, 1, 1):
            target = self.pick(
                self.const([0, 0, 16], "int64"),
                f"Concat(Shape(x, end=2), {self.const([-1], 'int64')}, axis=0)",
            )
            y = f"MatMul(Reshape(Transpose({y}, {APART}), {target}), {self.weight(16, 16)})"
        self.lines += [f"y = {y}", f"output {', '.join(self.outputs)}"]

    def pick(self, *options):
        return self.random.choice(options)

    def let(self, text):
        self.lines.append(f"v{len(self.lines)} = {text}")
        return f"v{len(self.lines) - 1}"

    def const(self, value, dtype=None):
        return self.let(f"const {dtype or self.dtype}{list(np.shape(value))} {value}")

    def weight(self, *shape):
        return self.let(f"const {self.dtype}{list(shape)} random(-0.4, 0.4)")

    def input(self, name, *shape, dtype=None):
        self.inputs[name] = dtype or self.dtype, shape
        sizes = ", ".join(str(self.fixed.get(size, size)) for size in shape)
        self.lines.insert(len(self.inputs) - 1, f"input {name}: {dtype or self.dtype}[{sizes}]")
        return name

    def heads(self, x, count):
        target = self.const([0, 0, count, 4], "int64")
        product = f"MatMul({x}, {self.weight(16, 4 * count)})"
        return self.let(f"Transpose(Reshape({product}, {target}), {APART})")

    def rotated(self, *values):
        shape = self.pick(("B", 1, "S", 2), (1, 1, "S", 2), ("S", 2))
        angles = self.input("angles", *shape)
        twice = self.let(f"Concat({angles}, {self.pick(*[angles] * 5, f'Neg({angles})')}, axis=-1)")
        start, middle, end, axis = (self.const([n], "int64") for n in (0, 2, 99, 3))
        for x in values:
            halves = (
                f"Neg(Slice({x}, {middle}, {end}, {axis})), Slice({x}, {start}, {middle}, {axis})"
            )
            yield self.let(
                f"Add(Mul({x}, Cos({twice})), Mul(Concat({halves}, axis=3), Sin({twice})))"
            )

    def cached(self, name, new):
        past = self.input(f"past_{name}", "B", self.shared, "P", 4)
        self.outputs.append(self.let(f"Concat({past}, {new}, axis={self.pick(2, -2)})"))
        return self.outputs[-1]

    def repeated(self, x):
        if self.shared == 4 or (self.shared == 1 and self.has_cache):
            return x
        times = self.const([4 // self.shared, 1, 1], "int64")
        target = f"Concat({self.const([0, 4], 'int64')}, Shape({x}, start=2), axis=0)"
        return f"Reshape(Expand(Unsqueeze({x}, {self.const([2], 'int64')}), {times}), {target})"

    def scaled(self, x):
        return self.pick(x, x, f"Mul({x}, {self.const(0.5)})", f"Div({x}, {self.const(2.0)})")

    def masked(self, scores):
        lowest = float(np.finfo(self.dtype).min)
        fill = self.const(self.pick(lowest, lowest, -np.inf, -1e4, max(lowest, -1e9)))
        zero, length = self.const(0.0), self.length
        shape = self.pick(("B", 1, 1, length), ("B", 1, "S", length), ("S", length), (length,))
        kind = self.pick("none", "given", "chosen", "chosen", "filled", "causal")
        if self.pick(0, 0, 1):
            scores = f"Add({scores}, {self.input('bias', 1, 4, 'S', length)})"
        if kind == "given":
            return f"Add({self.input('mask', *shape)}, {scores})"
        if kind == "causal" and (length == "S" or "S" not in self.fixed):
            zero64, one = self.const(0, "int64"), self.const(1, "int64")
            count = self.let(f"Range({zero64}, Gather(Shape(x), {one}), {one})")
            column = f"Unsqueeze({count}, {self.const([1], 'int64')})"
            compare = self.pick("LessOrEqual", "LessOrEqual", "Less", "GreaterOrEqual")
            keep = f"{compare}({count}, {column})"
        elif kind != "none":
            keep = self.input("keep", *shape, dtype="bool")
        if kind == "filled":
            return self.pick(f"Where({keep}, {scores}, {fill})", f"Where({keep}, {fill}, {scores})")
        return scores if kind == "none" else f"Add({scores}, Where({keep}, {zero}, {fill}))"

    def attention(self, q, k, v):
        keys = self.scaled(f"Transpose({self.scaled(k)}, perm=[0, 1, 3, 2])")
        scores = self.masked(self.scaled(f"MatMul({self.scaled(q)}, {keys})"))
        weights = self.let(f"Softmax({scores}, axis={self.pick(-1, -1, 3, 3, 3, 2)})")
        zeroed = f"Where(IsNaN({weights}), {self.const(0.0)}, {weights})"
        return f"MatMul({self.pick(weights, zeroed)}, {v})"

    def feeds(self, stray, is_odd):
        """Any size may be 1. A cache may be empty, and then of any batch size.

        Odd inputs may also be empty in any axis, and hold numbers that are not finite.
        """
        sizes = {name: self.pick(1 - is_odd, 1, 2, 3) for name in "BST"}
        sizes |= {"P": self.pick(0, 2)} | self.fixed
        sizes["L"] = sizes["P"] + sizes["S"]
        stray *= sizes["B"] > 0  # onnxruntime's Concat would leave a part of its result unwritten
        feeds = {}
        for name, (dtype, shape) in self.inputs.items():
            strays = (
                n in tuple("BSTL") and n not in self.fixed and self.random.random() < stray
                for n in shape
            )
            shape = [1 if is_stray else sizes.get(n, n) for n, is_stray in zip(shape, strays)]
            feeds[name] = array = self.numbers.normal(size=shape).astype(dtype)
            if dtype == "bool":
                feeds[name] = self.numbers.random(shape) < self.pick(0, 0.5, 0.5, 1)
            elif name == "mask":
                hidden = self.numbers.random(shape) < self.pick(0.5, 1)
                array[hidden] = self.pick(-np.inf, np.finfo(dtype).min)
            if is_odd and array.size and self.pick(0, 0, 1):
                array.flat[self.random.randrange(array.size)] = self.pick(np.nan, np.inf, -np.inf)
        return feeds


def check_seed(seed):
    """Optimise one random block and compare it. Returns the names of the steps made."""
    block = Block(seed)
    model = to_proto(parse(*block.lines, opset=(version := block.pick(23, 23, 24))))
    whole = gl.passes.optimize(opset=version)
    chosen = block.pick(whole, whole, whole, "fuse", "optimize")
    result, trace = rewritten(model, chosen)
    before, after, compared = session(model), session(result), 0
    for turn, stray in enumerate((0, 0, 0, 0, *[0.3] * 12)):
        feeds = block.feeds(stray, is_odd=chosen is not whole and turn % 2)
        try:
            expected = before.run(None, feeds)
        except Exception:
            continue
        assert_same(after.run(None, feeds), expected, 1e-3)
        compared += 1
    return [step.rule for step in trace if compared]

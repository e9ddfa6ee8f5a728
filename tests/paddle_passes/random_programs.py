"""Random valid Paddle programs, rich in what the rules match and in what they nearly match."""

import random
from collections import Counter
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory

import graphlab as gl
from graphlab.dialects.paddle.files.schema import DTYPE_CODES
from graphlab.dialects.paddle.spelling import kind
from graphlab.ir.block import Block
from graphlab.ir.dialect import dialect_of
from graphlab.ir.values import Op
from tests.paddle_passes.texts import (
    assert_proved,
    assert_same_results,
    inputs_for,
    program,
    rules_of,
)

PASSES = ("optimize", "dce", "cse", "fold", "simplify", "fuse", "layout")
INTEGERS = ("int32", "int64")
CAST_TYPES = ("float32", "float64", "float16", "bfloat16", "int8", "uint8", "int16", "bool")
MAX_GROWTH = 20_000  # bytes: folding's budget and new biases, but no copy of a tied weight


class Writer:
    """Writes a program's text, and works out each shape without graphlab's inference."""

    def __init__(self, dialect, seed):
        self.dialect, self.random = dialect, random.Random(seed)
        self.dtype = self.pick("float32", "float32", "float32", "float64")
        self.lines, self.shapes, self.outputs, self.weights = [], {}, [], {}
        self.count, self.indent = 0, ""
        self.batch = self.pick(1, 2, 3)
        self.is_dynamic = self.chance(0.5)  # then the first size of each value is the batch

    def pick(self, *options):
        return self.random.choice(options)

    def chance(self, probability):
        return self.random.random() < probability

    def flag(self, probability=0.5):
        return "true" if self.chance(probability) else "false"

    def name(self):
        self.count += 1
        return f"v{self.count}"

    def emit(self, line):
        self.lines.append(self.indent + line)

    def input(self, shape):
        name = self.name()
        sizes = ", ".join(map(str, ["?" if self.is_dynamic else shape[0], *shape[1:]]))
        self.emit(f"input {name}: {self.dtype}[{sizes}]")
        self.shapes[name] = tuple(shape)
        return name

    def const(self, shape, low=-1.0, high=1.0, shareable=True):
        key = tuple(shape), low
        if shareable and key in self.weights and self.chance(0.3):
            return self.weights[key]
        name = self.name()
        role = "const" if shareable else "param"
        self.lines.insert(0, f"{name} = {role} {self.dtype}{list(shape)} random({low}, {high})")
        if shareable:
            self.weights[key] = name
        return name

    def number(self, value):
        shape = self.pick([], [1])
        return self.op(f'full(shape={shape}, value={value}, dtype="{self.dtype}")', None)

    def op(self, call, shape, legacy=None):
        """Add an op. A value with no shape is not picked by later motifs."""
        name = self.name()
        if legacy and self.dialect == "paddle":
            self.emit(f"paddle: {name} = {legacy}")
        else:
            self.emit(f"{name} = {call}")
        if shape is not None:
            self.shapes[name] = tuple(shape)
        return name

    def like(self, x, call):
        return self.op(call, self.shapes[x])

    def sizes(self, shape):
        return [self.pick(0, -1) if self.is_dynamic else shape[0], *shape[1:]]

    def with_rank(self, x, rank):
        shape = self.shapes[x]
        if len(shape) == rank:
            return x
        rest, wanted = prod(shape[1:]), [shape[0]]
        for _ in range(rank - 2):
            wanted.append(self.pick(*(n for n in range(1, 7) if rest % n == 0)))
            rest //= wanted[-1]
        return self.op(f"reshape({x}, shape={self.sizes([*wanted, rest])})", [*wanted, rest])

    def per_axis(self, x, verb, axis):
        """An elementwise op with a constant that mostly varies along `axis`."""
        shape = self.shapes[x]
        axis = axis if self.chance(0.8) else self.random.randrange(1, len(shape))
        full = [size if index == axis else 1 for index, size in enumerate(shape)]
        how = self.pick("full", "short", "reshaped", "axis", "scalar")
        if how == "axis" and self.dialect == "paddle":
            legacy = {"add": "elementwise_add", "multiply": "elementwise_mul"}[verb]
            return self.op("", shape, f"{legacy}({x}, {self.const([shape[axis]])}, axis={axis})")
        if how == "reshaped":
            operand = self.op(f"reshape({self.const([shape[axis]])}, shape={full})", None)
        else:
            operand = self.const({"short": full[axis:], "scalar": [1]}.get(how, full))
        return self.like(x, "{}({}, {})".format(verb, *self.random.sample([x, operand], 2)))

    def norm(self, x, axis):
        shape = self.shapes[x]
        is_last = axis == len(shape) - 1 if self.chance(0.85) else self.chance(0.5)
        size, trains = shape[-1 if is_last else 1], self.chance(0.15) and not self.indent
        trains = trains and prod(shape) >= 8 * size
        mean, variance = (self.const([size], low, 1.5, not trains) for low in (-1.0, 0.2))
        affine = f"scale={self.const([size])}, bias={self.const([size])}"
        mode = self.pick((True, False), (True, False), (False, True), (True, True))
        is_test, use_global = (str(flag and not trains).lower() for flag in mode)
        rest = f"is_test={is_test}, use_global_stats={use_global}, trainable_statistics=false"
        rest += f", momentum=0.9, epsilon={self.pick(1e-5, 1e-3)}"
        layout = "NHWC" if is_last else "NCHW"
        if is_test == "true":
            statistics = f"mean={mean}, variance={variance}"
            call = f'batch_norm({x}, {statistics}, {affine}, data_format="{layout}", {rest})'
            return self.like(x, call)
        y = self.name()
        written = f"MeanOut={mean}, VarianceOut={variance}, " if trains else ""
        slots = f"Mean={mean}, Variance={variance}, {affine.title().replace('V', 'v')}"
        self.emit(
            f"paddle: (Y={y}, {written}ReserveSpace={self.name()}) = "
            f'batch_norm({x}, {slots}, data_layout="{layout}", {rest})'
        )
        self.emit(
            f"pir: {y}, _, _, _, _, {self.name()} = batch_norm_({x}, {mean}, {variance}, "
            f'{affine}, data_format="{layout}", {rest})'
        )
        self.shapes[y] = shape
        return y

    def padded(self, x, axis):
        shape = self.shapes[x]
        sides = [[self.pick(0, 1, 2), self.pick(0, 1)] for _ in range(2)]
        value = self.pick(0.0, 0.0, 0.0, 0.5)
        pairs = [[0, 0], *sides]
        pairs.insert(axis, [0, int(self.chance(0.1))])
        if self.chance(0.5):
            result = [size + sum(pair) for size, pair in zip(shape, pairs)]
            flat = [side for pair in pairs for side in pair]
            return self.op(f"pad({x}, paddings={flat}, pad_value={value})", result)
        pairs[axis] = [0, 0]
        depth, layout = (2, "NCDHW") if axis == 1 else (1, "NDHWC")
        mode = self.pick("constant", "constant", "replicate")
        volume = self.op(f"unsqueeze({x}, axis=[{depth}])", None)
        settings = f'mode="{mode}", pad_value={value}, data_format="{layout}"'
        volume = self.op(
            f"pad3d({volume}, paddings={[*sides[1], *sides[0], 0, 0]}, {settings})", None
        )
        result = [size + sum(pair) for size, pair in zip(shape, pairs)]
        return self.op(f"squeeze({volume}, axis=[{depth}])", result)

    def convolution(self, x):
        x, axis = self.with_rank(x, 4), self.pick(1, 3)
        if self.chance(0.35):
            x = self.padded(x, axis)
        batch, *spatial = self.shapes[x]
        inputs = spatial.pop(axis - 1)
        op_type = self.pick("conv2d", "conv2d", "depthwise_conv2d", "conv2d_transpose")
        divisors = [n for n in (1, 2, 3) if inputs % n == 0]
        groups = inputs if op_type == "depthwise_conv2d" else self.pick(*divisors)
        channels = groups * self.pick(1, 2)
        kernel = [self.random.randint(1, min(3, size)) for size in spatial]
        strides = [self.pick(1, 1, 2) for _ in spatial]
        gaps = [self.pick(1, 2) if 2 * k - 1 <= size else 1 for k, size in zip(kernel, spatial)]
        algorithm = self.pick("EXPLICIT", "EXPLICIT", "EXPLICIT", "VALID", "SAME")
        paddings = [self.pick(0, 1) for _ in range(self.pick(2, 4))]
        if op_type == "conv2d_transpose":
            algorithm, paddings = "EXPLICIT", [0, 0]
            w = self.const([inputs, channels // groups, *kernel])
            sizes = zip(spatial, strides, kernel, gaps)
            result = [(size - 1) * s + (k - 1) * gap + 1 for size, s, k, gap in sizes]
        else:
            w = self.const([channels, inputs // groups, *kernel])
            sides = paddings if len(paddings) == 4 else [p for p in paddings for _ in "ab"]
            extra = [sum(sides[:2]), sum(sides[2:])] if algorithm == "EXPLICIT" else [0, 0]
            result = [
                -(-size // s) if algorithm == "SAME" else (size + p - (k - 1) * gap - 1) // s + 1
                for size, s, k, gap, p in zip(spatial, strides, kernel, gaps, extra)
            ]
        result.insert(axis - 1, channels)
        layout = "NCHW" if axis == 1 else "NHWC"
        settings = f"strides={strides}, paddings={paddings}, dilations={gaps}, groups={groups}"
        settings += f', padding_algorithm="{algorithm}", data_format="{layout}"'
        return self.epilogue(self.op(f"{op_type}({x}, {w}, {settings})", [batch, *result]), axis)

    def epilogue(self, x, axis):
        for step in self.random.choices(
            ["add", "add", "norm", "norm", "multiply", "scale", "relu"], k=self.pick(1, 2, 3)
        ):
            if step == "norm":
                x = self.norm(x, axis)
            elif step == "scale":
                x = self.scaled(x)
            else:
                x = self.like(x, f"relu({x})") if step == "relu" else self.per_axis(x, step, axis)
        return x

    def dense(self, x):
        shape, columns = self.shapes[x], self.pick(1, 2, 4)
        transposed = self.chance(0.25)
        w = self.const([columns, shape[-1]] if transposed else [shape[-1], columns])
        flag, result = str(transposed).lower(), [*shape[:-1], columns]
        legacy = self.pick(
            None, f"matmul({x}, {w}, transpose_Y={flag}, alpha={self.pick(1.0, 0.5)})"
        )
        if not transposed and self.chance(0.3):
            legacy = f"mul({x}, {w}, x_num_col_dims={len(shape) - 1})"
        product = self.op(f"matmul({x}, {w}, transpose_y={flag})", result, legacy)
        biased = self.per_axis(product, "add", len(shape) - 1)
        return self.epilogue(biased, len(shape) - 1)

    def scaled(self, x):
        settings = f"scale={self.pick(1.0, 1.0, 0.5, -2.0)}, bias={self.pick(0.0, 0.0, 1.0)}"
        return self.like(x, f"scale({x}, {settings}, bias_after_scale={self.flag()})")

    def identity(self, x):
        mode = self.pick("upscale_in_train", "downgrade_in_infer")
        verb = self.pick("add", "subtract", "multiply", "divide")
        options = (
            lambda: f"assign({x})",
            lambda: f'dropout({x}, p={self.pick(0.0, 0.25)}, is_test=true, mode="{mode}")',
            lambda: f"{verb}({x}, {self.number(self.pick(1.0, 1.0 if verb == 'divide' else 0.0))})",
            lambda: f"subtract({self.number(0.0)}, {x})",
            lambda: f"concat([{x}], axis=1)",
            lambda: f"relu(relu({x}))",
            lambda: f"tanh({x})",
        )
        return self.like(x, self.pick(*options)())

    def casts(self, x):
        # Rounding would magnify the last bits in which fused weights differ: use an input.
        x = self.source
        types = [self.pick(*CAST_TYPES, *INTEGERS) for _ in range(self.pick(0, 1, 2))]
        # A negative float has no defined value as an unsigned integer.
        y, current = self.like(x, f"abs({x})") if "uint8" in types else x, self.dtype
        for wanted in (*types, self.dtype):
            y, current = self.cast(y, current, wanted), wanted
        self.shapes[y] = self.shapes[x]
        return y

    def cast(self, x, current, wanted):
        legacy = f"cast({x}, in_dtype={DTYPE_CODES[current]}, out_dtype={DTYPE_CODES[wanted]})"
        return self.op(f'cast({x}, dtype="{wanted}")', None, legacy)

    def integers(self, x):
        """What the rules look for, on whole numbers."""
        x, dtype = self.source, self.pick(*INTEGERS)
        y = self.cast(x, self.dtype, dtype)
        one = self.op(f'full(shape=[1], value=1, dtype="{dtype}")', None)
        steps = ("scale({})", "scale({}, scale=0.5)", f"multiply({{}}, {one})", "assign({})")
        for step in self.random.choices([*steps, f"divide({{}}, {one})", "square({})"], k=2):
            y = self.op(step.format(y), None)
        y = self.cast(y, dtype, self.dtype)
        self.shapes[y] = self.shapes[x]
        return y

    def tied(self, x):
        """Two layers share one large weight, and each is followed by what would fold into it."""
        x, width = self.with_rank(x, 2), 80
        batch, size = self.shapes[x]
        if size > 200:
            return x
        x = self.op(f"tanh(matmul({x}, {self.const([size, width], -0.1, 0.1)}))", (batch, width))
        is_dense, flag = self.chance(0.5), self.flag()
        x = x if is_dense else self.op(f"unsqueeze({x}, axis=[2, 3])", (batch, width, 1, 1))
        w = self.const([width, width] + [1, 1] * (not is_dense), -0.1, 0.1)
        for _ in "ab":
            own = self.op(self.pick(f"assign({w})", f"scale({w}, scale=0.5)"), None)
            own = self.pick(w, w, own)
            call = f"matmul({x}, {own}, transpose_y={flag})" if is_dense else f"conv2d({x}, {own})"
            x = self.epilogue(self.per_axis(self.like(x, call), "add", 1), 1)
        return x

    def dequantised(self, x):
        scale, zero = self.const([1], 2.0, 3.0), self.const([1], 0.0, 0.0)
        return self.op(f"dequantize_linear({x}, {scale}, {zero}, quant_axis=-1)", None)

    def quantised(self, x):
        """A layer as Paddle's quantisers export it. Like `casts`, it rounds only an input."""
        if self.dtype != "float32":
            return x
        x, scale, zero = self.source, self.const([1], 2.0, 3.0), self.const([1], 0.0, 0.0)
        batch, channels, height, width = self.shapes[x]
        x = self.dequantised(self.op(f"quantize_linear({x}, {scale}, {zero}, quant_axis=-1)", None))
        if self.chance(0.5):
            w = self.dequantised(self.const([2, channels, 1, 1], -127.0, 127.0))
            return self.epilogue(self.op(f"conv2d({x}, {w})", (batch, 2, height, width)), 1)
        w = self.dequantised(self.const([width, 2], -127.0, 127.0))
        product = self.op(f"matmul({x}, {w})", (batch, channels, height, 2))
        return self.epilogue(self.per_axis(product, "add", 3), 3)

    def guessed(self, x):
        """Measures a value whose shape Paddle can only guess, and adds the answer to `x`."""
        sizes = self.op(f"shape({x})", None)
        batch = self.op(f"slice({sizes}, axes=[0], starts=[0], ends=[1], infer_flags=[1])", None)
        row, how = self.const([1, 3]), self.pick("squeeze", "expand", "gather")
        if how == "squeeze":
            y = self.op(f"squeeze({x}, axis=[0])", None)
        elif how == "expand":
            both = self.op(f"concat([{batch}, {self.whole(3)}], axis=0)", None)
            y = self.op(f"expand({row}, {both})", None, f"expand_v2({row}, Shape={both}, shape=[])")
        else:
            axis, index = self.op(f"minimum({batch}, {self.whole(1)})", None), self.whole(0)
            table = self.const([2, 3])
            legacy = f"gather({table}, {index}, Axis={axis})"
            y = self.op(f"gather({table}, {index}, {axis})", None, legacy)
        y = self.pick(y, self.op(f"reshape({y}, shape=[1, -1])", None))
        first = f"slice(shape({y}), axes=[0], starts=[-1], ends=[9], infer_flags=[1])"
        measure = self.op(self.pick(first, f'sum(shape({y}), axis=[0], dtype="int32")'), None)
        return self.like(x, f"add({x}, {self.cast(measure, 'int32', self.dtype)})")

    def whole(self, number):
        return self.op(f'full(shape=[1], value={number}, dtype="int32")', None)

    def reshapes(self, x):
        for _ in range(self.pick(1, 2, 3)):
            shape, how = self.shapes[x], self.pick("rank", "same", "flatten", "unsqueeze", "swap")
            if how == "rank":
                x = self.with_rank(x, self.pick(2, 3, 4))
            elif how == "same":
                sizes = [self.sizes(shape)[0], *(self.pick(size, 0) for size in shape[1:])]
                x = self.like(x, f"reshape({x}, shape={sizes})")
            elif how == "flatten":
                start = self.random.randrange(1, len(shape))
                result = [*shape[:start], prod(shape[start:])]
                x = self.op(f"flatten({x}, start_axis={start}, stop_axis=-1)", result)
            elif how == "unsqueeze" and len(shape) < 4:
                x = self.op(f"unsqueeze({x}, axis=[-1])", [*shape, 1])
            else:
                perm = [0, *self.random.sample(range(1, len(shape)), len(shape) - 1)]
                x = self.op(f"transpose({x}, perm={perm})", [shape[axis] for axis in perm])
        return x

    def measured_reshape(self, x):
        shape, other = self.shapes[x], self.pick(x, self.source)
        kind = "int32" if self.dialect == "paddle" else "int64"
        sizes = self.op(f"shape64({other})", None, f"shape({other})")
        bounds = "axes=[0], starts=[0], ends=[1], infer_flags=[1], decrease_axis=[0]"
        batch = self.op(f"slice({sizes}, {bounds})", None)
        width = self.op(
            f'full(shape=[], value={self.pick(-1, prod(shape[1:]))}, dtype="{kind}")', None
        )
        legacy = f"reshape2({x}, ShapeTensor=[{batch}, {width}], shape=[-1, -1])"
        call = f"reshape({x}, stack([{batch}, {width}]))"
        y = self.op(call, (shape[0], prod(shape[1:])), legacy)
        return self.op(f"reshape({y}, shape={self.sizes(self.shapes[y])})", self.shapes[y])

    def filled(self, x):
        shape = self.shapes[x]
        full = self.op(f'full(shape=[1], value=1.5, dtype="{self.dtype}")', None)
        wide = self.op(f"expand({full}, shape={[1, *shape[1:-1], self.pick(-1, shape[-1])]})", None)
        return self.like(x, f"add({x}, {wide})")

    def times(self, x, factor):
        factor *= 1.1 if self.chance(0.05) else 1
        options = (
            lambda: f"scale({x}, scale={factor})",
            lambda: f"multiply({self.number(factor)}, {x})",
            lambda: f"divide({x}, {self.number(1 / factor)})",
        )
        return self.like(x, self.pick(*options)())

    def plus(self, x, term):
        by_scale = self.chance(0.5)
        return self.like(
            x, f"scale({x}, bias={term})" if by_scale else f"add({x}, {self.number(term)})"
        )

    def activation(self, x):
        how = self.pick("gelu", "silu", "hard")
        if how == "silu":
            return self.like(x, f"multiply(sigmoid({x}), {x})")
        if how == "gelu":
            gate = self.plus(self.like(x, f"erf({self.times(x, 0.5**0.5)})"), 1.0)
        else:
            gate = self.like(
                x, f"clip({self.plus(x, 3.0)}, min=0.0, max={self.pick(6.0, 6.0, 4.0)})"
            )
        factor = 0.5 if how == "gelu" else 1 / 6
        if self.chance(0.5):
            return self.times(self.like(x, f"multiply({x}, {gate})"), factor)
        return self.like(x, f"multiply({self.times(gate, factor)}, {x})")

    def layer_norm(self, x):
        shape = self.shapes[x]
        axes = self.pick([-1], [-1], [1], list(range(1, len(shape))))
        if prod(shape[axis] for axis in axes) < 4:  # too few to have a spread worth dividing by
            return self.scaled(x)
        centred = self.like(x, f"subtract({x}, mean({x}, axis={axes}, keepdim=true))")
        squared = self.pick(f"pow({centred}, y=2.0)", f"square({centred})")
        spread = f"mean({squared}, axis={axes}, keepdim=true)"
        spread = f"scale({spread}, bias={self.pick(0.001, 0.001, 0.1)})"
        y = self.like(
            x,
            self.pick(
                f"divide({centred}, sqrt({spread}))", f"multiply(rsqrt({spread}), {centred})"
            ),
        )
        for verb in ("multiply", "add"):
            y = self.per_axis(y, verb, len(shape) - 1) if self.chance(0.7) else y
        return y

    def join(self, x):
        other = self.pick(*(name for name, shape in self.shapes.items() if shape == self.shapes[x]))
        return self.like(x, f"{self.pick('add', 'subtract', 'maximum')}({x}, {other})")

    def overwrite(self, x):
        """A private copy is read, written over and read again."""
        copy = self.op(self.pick(f"assign({x})", f"scale({x})", f"tanh({x})"), None)
        early = self.like(x, self.pick(f"assign({copy})", f"scale({copy})", f"tanh({copy})"))
        late = copy if self.dialect == "paddle" else self.name()
        self.emit(f"paddle: {copy} = relu({copy})")
        self.emit(f"pir: {late} = relu_({copy})")
        return self.like(x, f"subtract({early}, {late})")

    def arm(self, x):
        """The lines of a block that keeps the shape of `x`; gives its result."""
        outside, self.shapes = self.shapes, {x: self.shapes[x]}
        self.indent += "    "
        for motif in self.random.choices(
            [self.identity, self.scaled, self.activation, self.overwrite, self.branch],
            [3, 3, 3, 2, 1],
            k=2,
        ):
            x = motif(x)
        self.shapes = outside
        return x

    def branch(self, x):
        shape, y = self.shapes[x], self.name()
        if self.chance(0.6):
            test = self.op(f'full(shape=[1], value={self.pick(0, 1)}, dtype="bool")', None)
        else:
            test = self.op(f"greater_than(mean({self.source}, axis=[]), {self.number(0.0)})", None)
        sizes = ", ".join(map(str, ["?" if self.is_dynamic else shape[0], *shape[1:]]))
        declared = f"{self.dtype}[{sizes}]"
        if self.dialect == "pir":
            self.emit(f"{y}: {declared} = if({test})")
            for name in ("then", "else"):
                self.emit(f"  {name}:")
                self.emit(f"output {self.arm(x)}")
                self.indent = self.indent[:-4]
        else:
            results = []
            for condition in (self.op(f"logical_not({test})", None), test):
                results.append(self.name())
                made = f"{results[-1]}: {declared}"
                self.emit(
                    f"paddle: (Out={made}) = conditional_block(Cond={condition}, "
                    f"is_scalar_condition=true) writes({made})"
                )
                self.emit("  sub_block:")
                last = self.arm(x)
                self.emit(f"{results[-1]} = assign({last})")
                self.emit(f"state {results[-1]}")
                self.emit("output")
                self.indent = self.indent[:-4]
            mask = self.op("", None, f"cast({test}, in_dtype=0, out_dtype=2)")
            self.emit(f"paddle: {y} = select_input(X=[{', '.join(results)}], Mask={mask})")
        self.shapes[y] = shape
        return y

    def loop(self, x):
        """Two rounds of a body that carries `x`, and hands on copies as exporters do."""
        shape = self.shapes[x]
        sizes = ", ".join(map(str, ["?" if self.is_dynamic else shape[0], *shape[1:]]))
        declared = f"{self.dtype}[{sizes}]"
        start, limit = (self.op(f'full(shape=[1], value={n}, dtype="int64")', None) for n in (0, 2))
        count, y = self.op(f"assign({start})", None), self.op(f"assign({x})", shape)
        test = self.op(f"less_than({count}, {limit})", None)
        if self.dialect == "paddle":
            made = f"{count}: int64[1], {y}: {declared}, {test}: bool[1]"
            self.emit(f"paddle: (Out=[{made}]) = while(Condition={test}) writes({made})")
            self.emit("  sub_block:")
            inner_count, inner = count, y
        else:
            inner_count, inner, result = self.name(), self.name(), self.name()
            made = f"{self.name()}: int64[1], {result}: {declared}"
            self.emit(f"{made} = while({test}, {count}, {y})")
            self.emit("  body:")
            self.emit(f"    input {inner_count}: int64[1], {inner}: {declared}")
            self.shapes[inner] = shape
        last = self.arm(inner)
        next_count = self.op(f"scale({inner_count}, bias=1.0)", None)
        next_test = self.op(f"less_than({next_count}, {limit})", None)
        for name, new in ((y, last), (count, next_count), (test, next_test)):
            self.emit(f"paddle: {name} = assign({new})")
        self.emit(f"paddle: state {y}, {count}, {test}")
        self.emit("paddle: output")
        self.emit(f"pir: output {next_test}, {next_count}, {last}")
        self.indent = self.indent[:-4]
        if self.dialect == "paddle":
            return y
        del self.shapes[inner]
        self.shapes[result] = shape
        return result

    def text(self):
        x = self.source = self.input([self.batch, self.pick(2, 3, 4), *[self.pick(3, 4)] * 2])
        motifs = [
            *[self.convolution] * 3,
            *[self.dense, self.identity, self.reshapes] * 2,
            *(self.scaled, self.casts, self.filled, self.activation, self.layer_norm),
            *(self.join, self.overwrite, self.measured_reshape, self.branch, self.loop),
            *(self.integers, self.tied, self.quantised, self.guessed),
        ]
        ends = []
        for _ in range(self.random.randint(2, 7)):
            if self.chance(0.2) or prod(self.shapes[x]) > 2000:
                ends += [x] if self.chance(0.7) else []
                x = self.pick(*(n for n, shape in self.shapes.items() if prod(shape) <= 2000))
            x = self.pick(*motifs)(x)
        inner = self.random.sample(list(self.shapes), self.pick(0, 0, 1))
        self.outputs = list(dict.fromkeys([x, *ends, *inner]))
        return "\n".join([*self.lines, f"output {', '.join(self.outputs)}"])


def random_passes(dialect, seed):
    rules = [rule for rule in rules_of(dialect) if "resnet" not in rule.name]
    chooser = random.Random(f"passes {seed}")
    options = [*PASSES, *(chooser.sample(rules, len(rules) // 2) for _ in "ab")]
    return chooser.choices(options, k=chooser.randint(1, 5))


def make_stale(graph, seed):
    """Declare sizes for inner values as an export with other inputs would have."""
    chooser = random.Random(f"stale {seed}")
    for block in Block(graph).walk():
        for op in block.ops():
            if "blocks" in block.nodes[op] or block.dialect.literal(block, op) is not None:
                continue
            for data in (block.nodes[var] for var in block.outputs(op).values()):
                if data["shape"] and "float" in str(data["dtype"]) and "storage" not in data:
                    sizes = [size or 1 for size in data["shape"]]
                    if chooser.random() < 0.3:
                        sizes[chooser.randrange(len(sizes))] = chooser.choice([1, 2, 4])
                    data["shape"] = tuple(sizes)


def saved(graph, folder):
    """The program as it is read back, and the bytes of its weights."""
    path = Path(folder, f"model{dialect_of(graph).suffix}")
    gl.save(graph, path)
    return gl.load(path), sum(file.stat().st_size for file in Path(folder).glob("*.pdiparams"))


def quantised_layers(graph):
    """The products that read nothing but dequantised values, which have integer kernels."""
    ops = (Op(block, node) for block in Block(graph).walk() for node in block.ops())
    return Counter(
        kind(op)
        for op in ops
        if kind(op) in ("conv2d", "matmul")
        and all(x.producer and kind(x.producer) == "dequantize_linear" for x in op.inputs)
    )


def check_random_program(dialect, seed):
    """Rewrite one program and compare in real Paddle. Gives the trace; raises if it is wrong."""
    writer = Writer(dialect, seed)
    before = program(dialect, writer.text())
    if writer.chance(0.4):
        make_stale(before, seed)
    with TemporaryDirectory() as first, TemporaryDirectory() as second:
        before, old_bytes = saved(before, first)
        trace = gl.apply(before, *random_passes(dialect, seed))
        gl.check(trace.result)
        after, new_bytes = saved(trace.result, second)
        assert new_bytes <= old_bytes + MAX_GROWTH, f"{old_bytes} bytes became {new_bytes}"
        live = [gl.apply(graph, "dce").result for graph in (before, after)]
        assert quantised_layers(live[0]) == quantised_layers(live[1])
        for batch in {writer.batch, writer.pick(1, 4) if writer.is_dynamic else writer.batch}:
            feed = inputs_for(before, seed, unknown_size=batch)
            assert_proved(before, assert_same_results(before, after, feed), feed)
    return trace

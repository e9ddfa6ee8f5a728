"""Random valid ONNX models, full of what the rules look for and of near misses.

A model grows by motifs. Each one is tried in onnxruntime and kept if it runs, so a motif may be
careless, and the next one sees real shapes.
"""

import random
import re
from contextlib import contextmanager

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.defs import SchemaError

import graphlab as gl
from tests.onnx_passes.harm import assert_no_harm
from tests.onnx_passes.hazards import HAZARDS, element_type
from tests.onnx_passes.motifs import MOTIFS
from tests.onnx_passes.quantised import QUANTISED
from tests.onnx_passes.running import assert_inferred, rewritten, try_run
from tests.onnx_passes.stale import SIZE_NAMES, declare

PASSES = ["dce", "cse", "fold", "simplify", "fuse", "layout", "optimize"]
OPSETS = [7, 8, 9, 10, 11, 12, 13, 13, 14, 15, 17, 17, 18, 19, 20, 21, 21, 22, 23, 24, 25]
RARE_TYPES = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)] + ["bool"]
# What a motif raises if it does not suit a value, its type or the opset.
UNSUITED = LookupError, TypeError, ValueError, ArithmeticError, NotImplementedError, SchemaError


def code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Draft:
    """A model under construction, with the value that each name has in one trial run."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.opset = self.pick(OPSETS)
        self.imports = [helper.make_opsetid("", self.opset)]
        oldest = helper.find_min_ir_version_for(self.imports)
        self.ir_version = self.pick(
            [oldest, oldest, max(oldest, 10), 3 if self.opset < 13 else oldest]
        )
        self.nodes, self.weights, self.inputs, self.declared = [], [], [], {}
        self.values, self.data, self.hidden, self.count = {}, [], set(), 0
        self.motifs, dtype = MOTIFS + HAZARDS * self.pick([0, 1, 4]), "float32"
        if self.opset >= 10 and self.chance(0.2):
            self.motifs = MOTIFS + QUANTISED * 12
        elif self.opset >= 19 and self.chance(0.25):
            self.motifs = [element_type]
        elif self.chance(0.3):
            dtype = self.pick(RARE_TYPES + ["float16", "float64", "int64"] * 2)
        shape = self.input_shape()
        for _ in range(self.pick([1, 2, 2])):
            shape = shape if self.chance(0.6) else self.input_shape()
            name = self.name()
            self.inputs.append(helper.make_tensor_value_info(name, code(dtype), shape))
            self.declared[name] = dtype, shape
            self.data.append(name)
        self.sizes = {"batch": self.pick([1, 2, 3]), "length": self.pick([2, 3, 4])}
        self.feeds = self.make_feeds(self.sizes, self.pick([0, 0, 0.5]), (1, 2, 3))
        self.values |= self.feeds

    def input_shape(self):
        shape = [self.pick([1, 2, 2, 3, 4, 4, 5]) for _ in range(self.pick([1, 2, 2, 3, 3, 4, 4]))]
        for axis, name in zip((0, self.pick([1, 2])), SIZE_NAMES):
            if axis < len(shape) and self.chance(0.45):
                shape[axis] = self.pick([name] * 8 + [None, "batch"])
        return shape

    def make_feeds(self, sizes, stray=0, others=()):
        """Inputs of these sizes. A name binds nothing, so an axis may stray to one of `others`."""

        def size(n):
            if type(n) is int:
                return n
            return self.pick(others) if self.chance(stray) else sizes[n or "length"]

        declared = self.declared.items()
        return {
            name: self.noise(list(map(size, shape)), dtype) for name, (dtype, shape) in declared
        }

    def trials(self):
        """The inputs of the trial run, and of other sizes if the model has dynamic ones."""
        if all(type(n) is int for _, shape in self.declared.values() for n in shape):
            return [self.feeds]
        pairs, others = [(1, 1), (4, 2), (self.sizes["batch"], 5)], [1, 1, 2, 3, 6]
        # onnxruntime aborts on an empty recurrent layer.
        if not any(node.op_type in ("GRU", "LSTM", "RNN") for node in self.nodes):
            pairs, others = [*pairs, (0, 3), (2, 0), (0, 0)], [*others, 0]
        alike = [self.make_feeds(dict(zip(SIZE_NAMES, pair))) for pair in pairs]
        return [self.feeds, *alike, *(self.make_feeds(self.sizes, 0.5, others) for _ in range(6))]

    def pick(self, options):
        return self.random.choice(list(options))

    def chance(self, probability):
        return self.random.random() < probability

    def name(self):
        self.count += 1
        return f"v{self.count}"

    def noise(self, shape, dtype="float32"):
        scale = 1 if "float" in str(dtype) else 3
        numbers = self.numbers.normal(size=shape) * scale
        return np.asarray(abs(numbers) if "uint" in str(dtype) else numbers).astype(dtype)

    def constant(self, value, dtype=None):
        """An initializer or a Constant node."""
        name, array = self.name(), np.asarray(value, dtype)
        if self.chance(0.7):
            self.weights.append(numpy_helper.from_array(array, name))
        else:
            tensor = numpy_helper.from_array(array)
            self.nodes.append(helper.make_node("Constant", [], [name], value=tensor))
        return name

    def op(self, op_type, *inputs, results=1, **attrs):
        """Add a node. Attributes that this opset takes as inputs are moved there."""
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        slots = [slot.name for slot in onnx.defs.get_schema(op_type, self.opset).inputs]
        attrs = {name: value for name, value in attrs.items() if value is not None}
        if self.opset < 11 and "queeze" in op_type and min(attrs.get("axes", [0])) < 0:
            raise ValueError("this opset has no negative axes")
        for key in [key for key in attrs if key in slots]:
            names += [""] * (slots.index(key) + 1 - len(names))
            names[slots.index(key)] = self.constant(attrs.pop(key), np.int64)
        outputs = [self.name() for _ in range(results)]
        self.nodes.append(helper.make_node(op_type, names, outputs, **attrs))
        return outputs[0] if results == 1 else outputs

    def block(self, build, inputs=()):
        """A nested graph of the nodes that `build` adds. It returns the outputs."""
        outer, self.nodes = self.nodes, []
        try:
            outputs = [self.op("Identity", name) for name in build()]
            infos = [onnx.ValueInfoProto(name=name) for name in outputs]
            return helper.make_graph(self.nodes, self.name(), list(inputs), infos)
        finally:
            self.nodes = outer

    @contextmanager
    def unfetched(self):
        """For values of a type that onnxruntime cannot hand out, or would round if it did."""
        first = len(self.nodes)
        yield
        self.hidden.update(name for node in self.nodes[first:] for name in node.output)

    def model(self, outputs):
        listed = self.weights if self.ir_version < 4 else []
        inputs = [helper.make_tensor_value_info(w.name, w.data_type, w.dims) for w in listed]
        graph = helper.make_graph(self.nodes, "random", self.inputs + inputs, outputs, self.weights)
        return helper.make_model(graph, opset_imports=self.imports, ir_version=self.ir_version)

    def fetch(self, names):
        found = try_run(self.model([onnx.ValueInfoProto(name=n) for n in names]), self.feeds)
        if found is None:
            raise ValueError("the model does not run")
        return dict(zip(names, found))

    def peek(self, name):
        return self.fetch([name])[name]

    def tensors(self):
        return {name: value for name, value in self.values.items() if isinstance(value, np.ndarray)}

    def grow(self):
        """Add one motif, if it runs and gives tame values."""
        nodes, weights = len(self.nodes), len(self.weights)
        x = self.data[-1] if self.chance(0.7) else self.pick(self.data)
        try:
            result = self.pick(self.motifs)(self, x, self.values[x])
            made = [name for node in self.nodes[nodes:] for name in node.output]
            found = self.fetch([name for name in made if name not in self.hidden])
            value = found.get(result)
        except UNSUITED:
            value = None
        if isinstance(value, np.ndarray) and 0 < value.size < 600 and (abs(value) < 50).all():
            self.values |= found
            self.data.append(result)
        else:
            del self.nodes[nodes:], self.weights[weights:]

    def finish(self):
        # A quantised value is no output: the runtime's own fusions move it by a step.
        tensors = [
            name
            for name, value in self.tensors().items()
            if value.itemsize > 1 or value.dtype == bool
        ]
        extra = [self.pick(tensors)] if tensors and self.chance(0.5) else []
        read = {name for node in self.nodes for name in node.input}
        ends = [n for n in self.data[1:] if self.chance(0.2 if n in read else 0.7)]
        return declare(self, dict.fromkeys([self.data[-1], *extra, *ends]))


def random_case(seed):
    """A finished draft, its model, and the passes to put it through."""
    draft = Draft(seed)
    with np.errstate(all="ignore"):
        for _ in range(draft.pick([3, 6, 10])):
            draft.grow()
    passes = draft.random.choices(PASSES, k=draft.pick([1, 2, 4])) + ["optimize"] * (seed % 2)
    if draft.chance(0.25):
        passes.insert(0, gl.passes.opset(draft.pick(range(draft.opset, 26))))
    return draft, draft.finish(), passes


def check_seed(seed, rewrite=True):
    """Put one random model through random passes.

    Returns the names of the steps made, or none if onnxruntime could not run the original.
    """
    draft, model, passes = random_case(seed)
    assert_inferred(model, draft.values)
    try:
        result, trace = rewritten(model, *passes * rewrite)
    except gl.GraphlabError as error:
        # Some models load, or keep their integer kernels, only at their own opset.
        if not re.match(r"cannot raise the opset to \d+: \w+( result)? would", str(error)):
            raise
        result, trace = rewritten(model, *passes[1:])
    compared = assert_no_harm(model, result, draft.trials(), 1e-3)
    return [step.rule for step in trace if compared]

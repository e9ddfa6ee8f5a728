"""Random valid ONNX models, full of what the rules look for and of near misses.

A model grows by motifs. Each one is tried in onnxruntime and kept if it runs, so a motif may be
careless, and the next one sees real shapes.
"""

import random

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.onnx_passes.motifs import MOTIFS
from tests.onnx_passes.running import assert_inferred, assert_same, rewritten, session, try_run

PASSES = ["dce", "cse", "fold", "simplify", "fuse", "layout", "optimize"]
OPSETS = [9, 10, 11, 12, 13, 14, 15, 17, 18, 20, 21, 23]
INPUT_NAMES = "batch", "length"


def code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Draft:
    """A model under construction, with the value that each name has in one trial run."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.opset = self.pick(OPSETS)
        self.nodes, self.weights, self.inputs, self.declared = [], [], [], {}
        self.sizes = {"batch": self.pick([1, 2, 3]), "length": self.pick([2, 3, 4])}
        self.values, self.data, self.count = {}, [], 0
        dtype = self.pick(["float32"] * 7 + ["float64", "int64"])
        for _ in range(self.pick([1, 1, 2])):
            shape = [self.pick([1, 2, 2, 3, 4, 4]) for _ in range(self.pick([1, 2, 2, 3, 3, 4, 4]))]
            for axis, name in zip((0, self.pick([1, 2])), INPUT_NAMES):
                if axis < len(shape) and self.chance(0.4):
                    shape[axis] = name if self.chance(0.85) else None
            name = self.name()
            self.inputs.append(helper.make_tensor_value_info(name, code(dtype), shape))
            self.declared[name] = dtype, shape
            self.data.append(name)
        self.feeds = self.make_feeds(self.sizes)
        self.values |= self.feeds

    def make_feeds(self, sizes):
        return {
            name: self.noise([n if type(n) is int else sizes[n or "length"] for n in shape], dtype)
            for name, (dtype, shape) in self.declared.items()
        }

    def pick(self, options):
        return self.random.choice(list(options))

    def chance(self, probability):
        return self.random.random() < probability

    def name(self):
        self.count += 1
        return f"v{self.count}"

    def noise(self, shape, dtype="float32"):
        scale = 1 if "float" in str(dtype) else 3
        return np.asarray(self.numbers.normal(size=shape) * scale).astype(dtype)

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

    def model(self, outputs):
        graph = helper.make_graph(self.nodes, "random", self.inputs, outputs, self.weights)
        imports = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=imports, ir_version=10)

    def grow(self):
        """Add one motif, if it runs and gives tame values."""
        nodes, weights = len(self.nodes), len(self.weights)
        x = self.data[-1] if self.chance(0.7) else self.pick(self.data)
        try:
            result = self.pick(MOTIFS)(self, x, self.values[x])
            made = [name for node in self.nodes[nodes:] for name in node.output]
            found = try_run(self.model([onnx.ValueInfoProto(name=n) for n in made]), self.feeds)
        except (IndexError, ValueError, ZeroDivisionError, onnx.defs.SchemaError):
            found = None  # the motif does not suit this value or opset
        value = found and dict(zip(made, found)).get(result)
        if isinstance(value, np.ndarray) and 0 < value.size < 600 and (abs(value) < 50).all():
            self.values |= zip(made, found)
            self.data.append(result)
        else:
            del self.nodes[nodes:], self.weights[weights:]

    def finish(self):
        """The model. Some state the shapes of the trial run, as if made dynamic afterwards."""
        made = [n for n, value in self.values.items() if isinstance(value, np.ndarray)]
        names = dict.fromkeys([self.data[-1], *self.random.sample(made, self.pick([0, 1]))])
        names |= dict.fromkeys(name for name in self.data[1:] if self.chance(0.3))

        def info(name, shape):
            return helper.make_tensor_value_info(name, code(self.values[name].dtype), shape)

        model = self.model([info(name, None) for name in names])
        if self.chance(0.25):
            inner = [name for name in made if name not in names and name not in self.feeds]
            model.graph.value_info.extend(info(name, self.values[name].shape) for name in inner)
        return model


def check_seed(seed, rewrite=True):
    """Put one random model through random passes. Returns the names of the steps made."""
    draft = Draft(seed)
    for _ in range(draft.pick([3, 6, 10])):
        draft.grow()
    model = draft.finish()
    assert_inferred(model, draft.values)
    passes = draft.random.choices(PASSES, k=draft.pick([1, 2, 4])) + ["optimize"] * (seed % 2)
    result, trace = rewritten(model, *passes * rewrite)
    assert list(result.graph.input) == list(model.graph.input)
    assert [o.name for o in result.graph.output] == [o.name for o in model.graph.output]
    # Stale shapes can mislead the runtime too, and only `optimize` is sure to mend them.
    if model.graph.value_info and passes[-1] != "optimize":
        del result.graph.value_info[:], model.graph.value_info[:]
    before, after = session(model), session(result)
    trials = [draft.feeds]
    if any(type(n) is not int for _, shape in draft.declared.values() for n in shape):
        others = [(1, 1), (4, 2), (draft.sizes["batch"], 5)]
        if not any(node.op_type in ("GRU", "LSTM", "RNN") for node in model.graph.node):
            others += [(0, 3), (2, 0)]  # onnxruntime aborts on an empty recurrent layer
        trials += [draft.make_feeds(dict(zip(INPUT_NAMES, sizes))) for sizes in others]
    for feeds in trials:
        if any(value.shape.count(0) > 1 for value in feeds.values()):
            continue  # a limit that docs/passes.md states
        try:
            expected = before.run(None, feeds)
        except Exception:
            continue
        assert_same(after.run(None, feeds), expected, 1e-3)
    return [step.rule for step in trace]

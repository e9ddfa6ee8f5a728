"""A JSON format with PyTorch's op names, run by NumPy: all that a dialect has to say."""

import json

import numpy as np

import graphlab as gl
from graphlab.ir import Block, Signature, Slot
from graphlab.ir.hooks.files import write_file
from graphlab.ir.hooks.runtime import Runtime
from graphlab.ops import traits

# For each op: its inputs, its attributes' defaults, its trait and its kernel.
OPS = {
    "clone": ("x", {}, traits.Copy(), np.copy),
    "relu": ("x", {}, traits.Elementwise("relu", idempotent=True), lambda x: np.maximum(x, 0)),
    "add": ("x y", {}, traits.Elementwise("add", neutral=0, commutative=True), np.add),
    "mul": ("x y", {}, traits.Elementwise("mul", neutral=1, commutative=True), np.multiply),
    "matmul": ("x y", {}, traits.MatMul(), np.matmul),
    "permute": ("x", {"axes": None}, traits.Permute(perm="axes"), np.transpose),
    "mean": (
        "x",
        {"dim": None, "keepdim": False},
        traits.Reduction("mean", axes="dim", keepdims="keepdim"),
        lambda x, dim, keepdim: x.mean(tuple(dim), keepdims=keepdim),
    ),
}
TRAITS = {op: trait for op, (_, _, trait, _) in OPS.items()}


def steps(graph):
    """Each op in order, as its type, its attributes and the names that it reads and writes."""
    block, nodes = Block(graph), graph.nodes
    for node in gl.schedule(graph):
        reads = [nodes[var]["name"] for var in block.operands(node)]
        writes = [nodes[var]["name"] for var in block.results(node)]
        yield nodes[node]["op"], nodes[node]["attrs"], reads, writes


def constants(graph):
    block = Block(graph)
    return {d["name"]: block.constant(var) for var, d in graph.nodes.items() if "value" in d}


class NumPyRuntime(Runtime):
    def run(self, graph, inputs):
        values = constants(graph) | dict(inputs)
        for op, attrs, reads, (result,) in steps(graph):
            _, defaults, _, kernel = OPS[op]
            try:
                values[result] = kernel(*(values[name] for name in reads), **defaults | attrs)
            except ValueError as error:
                raise gl.GraphlabError(f"{op}: {error}") from error
        return [values[graph.nodes[var]["name"]] for var in graph.graph["outputs"]]


class Tiny(gl.Dialect):
    name = "tiny"
    suffix = ".tiny"
    runtime = NumPyRuntime()
    ops = TRAITS

    def load(self, source):
        model = json.loads(source.read_text())
        build = gl.Builder(self.name)
        var = {name: build.var(name, *type_) for name, type_ in model["inputs"].items()}
        for name, (dtype, elements) in model["constants"].items():
            array = np.array(elements, dtype)
            var[name] = build.var(name, dtype, array.shape, value=array)
        for op, attrs, reads, writes in model["ops"]:
            var |= {name: build.var(name, None, None) for name in writes}
            build.op(op, attrs, enumerate(map(var.get, reads)), enumerate(map(var.get, writes)))
        return build.finish([var[n] for n in model["inputs"]], [var[n] for n in model["outputs"]])

    def save(self, graph, path):
        inputs = [graph.nodes[var] for var in graph.graph["inputs"]]
        model = {
            "inputs": {d["name"]: [d["dtype"], d["shape"]] for d in inputs},
            "constants": {n: [a.dtype.name, a.tolist()] for n, a in constants(graph).items()},
            "ops": list(steps(graph)),
            "outputs": [graph.nodes[var]["name"] for var in graph.graph["outputs"]],
        }
        write_file(path, json.dumps(model))

    def signature(self, block, op_type):
        if op_type not in OPS:
            return None
        inputs, attrs, _, _ = OPS[op_type]
        slots = tuple(map(Slot, inputs.split()))
        return Signature(op_type, slots, (Slot("out"),), attrs, closed=True)

    def is_pure(self, block, node):
        return block.graph.nodes[node]["op"] in OPS

    is_deterministic = is_pure


DIALECT = Tiny()

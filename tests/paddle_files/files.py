"""Builds Paddle files directly, without graphlab's writers, and runs them as they are."""

import json
import struct
from itertools import count

import numpy as np

import graphlab as gl
from graphlab.dialects.paddle.files.proto import ATTR_CODES
from graphlab.dialects.paddle.files.schema import DTYPE_CODES, ProgramDesc, TensorDesc
from graphlab.dialects.paddle.runtime.runner import WORKERS
from graphlab.ir.dialect import dialect_of
from graphlab.ir.graph import all_graphs

X = np.array([[-1, 2, -3], [4, -5, 6]], np.float32)
W = np.array([[1, 2, 3], [4, 5, 6]], np.float32) / 8
FIELDS = {bool: ("BOOLEAN", "b"), int: ("INT", "i"), float: ("FLOAT", "f"), bytes: ("STRING", "s")}


def record(array):
    desc = TensorDesc(data_type=DTYPE_CODES[array.dtype.name], dims=array.shape).SerializeToString()
    return struct.pack("<IQIi", 0, 0, 0, len(desc)) + desc + array.tobytes()


class File:
    def write(self, folder, stem="model"):
        path = folder / f"{stem}{self.suffix}"
        path.write_bytes(self.data())
        if self.weights:
            records = (record(self.weights[name]) for name in sorted(self.weights))
            path.with_suffix(".pdiparams").write_bytes(b"".join(records))
        return path

    def load(self, folder, stem="model"):
        graph = gl.load(self.write(folder, stem))
        gl.check(graph)
        return graph

    def run(self, feed):
        """The outputs and all weights after a run of these very bytes."""
        request = {"program": self.data(), "weights": self.weights, "feed": feed}
        request |= {"outputs": self.outputs, "state": sorted(self.weights)}
        return WORKERS[self.dialect].ask(request)


class Legacy(File):
    """Slots are the keywords that hold names. `out` is the output slots, or the name in Out."""

    suffix, dialect = ".pdmodel", "paddle"

    def __init__(self):
        self.desc = ProgramDesc()
        self.desc.version.version = 3003001
        self.block = self.desc.blocks.add(idx=0, parent_idx=-1)
        self.weights, self.inputs, self.outputs = {}, [], []
        self.container("feed", 9).persistable = True
        self.container("fetch", 10).persistable = True

    def data(self):
        return self.desc.SerializeToString()

    def container(self, name, kind):
        var = self.block.vars.add(name=name)
        var.type.type = kind
        return var

    def declare(self, *names, dtype="float32", shape=(2, 3)):
        for name in names:
            var = self.container(name, 7)
            var.type.dense_tensor.tensor.data_type = DTYPE_CODES[dtype]
            var.type.dense_tensor.tensor.dims.extend(shape)
        return var

    def weight(self, name, array=W):
        self.declare(name, dtype=array.dtype.name, shape=array.shape).persistable = True
        self.weights[name] = array

    def feed(self, name, **type):
        self.declare(name, **type)
        self.op("feed", name, X="feed", col=len(self.inputs))
        self.inputs.append(name)

    def fetch(self, *names):
        for name in names:
            self.op("fetch", "fetch", X=name, col=len(self.outputs))
            self.outputs.append(name)
        return self

    def op(self, op_type, out, **keywords):
        op = self.block.ops.add(type=op_type)
        for slot, names in ({"Out": out} if isinstance(out, str) else out).items():
            op.outputs.add(parameter=slot, arguments=names.split())
        for name, value in keywords.items():
            if isinstance(value, str):
                op.inputs.add(parameter=name, arguments=value.split())
            elif name == "sub_block":
                op.attrs.add(name=name, type=ATTR_CODES["BLOCK"], block_idx=value)
            elif isinstance(value, list) and op_type == "fill_constant":
                op.attrs.add(name=name, type=ATTR_CODES["LONGS"], longs=value)
            elif isinstance(value, list):
                op.attrs.add(name=name, type=ATTR_CODES["INTS"], ints=value)
            else:
                kind, field = FIELDS[type(value)]
                op.attrs.add(name=name, type=ATTR_CODES[kind], **{field: value})
        return op

    def enter(self):
        self.block = self.desc.blocks.add(idx=len(self.desc.blocks), parent_idx=self.block.idx)

    def leave(self):
        inner, self.block = self.block, self.desc.blocks[self.block.parent_idx]
        return inner.idx


TAGS = {bool: "0.a_bool", int: "0.a_i32", float: "0.a_f32", str: "0.a_str"}


def tensor(element="f32", shape=(2, 3)):
    return {"#": "0.t_dtensor", "D": [{"#": f"0.t_{element}"}, list(shape), "NCHW", [], 0]}


def tagged(value):
    if isinstance(value, tuple):
        return {"#": value[0], "D": value[1]}
    if isinstance(value, list):
        return {"#": "0.a_array", "D": [tagged(item) for item in value]}
    return value if isinstance(value, dict) else {"#": TAGS[type(value)], "D": value}


class Pir(File):
    """Values are their numbers. An attribute is a plain value, or (tag, data)."""

    suffix, dialect = ".json", "pir"

    def __init__(self):
        self.ids, self.arg_ids, self.regions = count(1), count(-1, -1), count(1)
        self.ops = self.root = []
        self.weights, self.outputs, self.types = {}, [], {}

    def document(self):
        region = {"#": "region_0", "blocks": [{"#": "block_0", "args": [], "ops": self.root}]}
        base = {"magic": "pir", "trainable": True, "version": 4}
        return {"base_code": base, "program": {"regions": [region]}}

    def data(self):
        return json.dumps(self.document(), sort_keys=True).encode()

    def op(self, name, /, *operands, types=None, **attrs):
        types = [self.types[operands[0]]] if types is None else types
        results = [next(self.ids) for _ in types]
        self.types.update(zip(results, types))
        flags = {"persistable": [True]} if name == "1.fetch" else {}
        flags |= {"stop_gradient": [False] * len(types)} if types else {}
        self.ops.append(
            {
                "#": name,
                "A": [{"N": key, "AT": tagged(value)} for key, value in attrs.items()],
                "I": [{"%": number} for number in operands],
                "O": [{"%": number, "TT": type} for number, type in zip(results, types)],
                "OA": [{"N": key, "AT": tagged(value)} for key, value in flags.items()],
            }
        )
        return results[0] if len(results) == 1 else results

    def weight(self, name, array=W):
        number, self.weights[name] = next(self.ids), array
        self.types[number] = tensor(shape=array.shape)
        result = {"%": number, "TT": self.types[number]}
        self.ops.append({"#": "p", "A": [0, 1, 1, name], "DA": [], "O": result, "OA": [1, 0, 1]})
        self.ops[-1]["QA"] = []
        return number

    def _source(self, op_name, dtype, shape, **attrs):
        element = {"float32": "f32", "int64": "i64", "int32": "i32", "bool": "bool"}[dtype]
        attrs |= {"shape": ("1.a_intarray", list(shape)), "dtype": ("1.a_dtype", dtype)}
        place = ("1.a_place", [1, 0, ""])
        return self.op(op_name, types=[tensor(element, shape)], **attrs, place=place)

    def feed(self, name, dtype="float32", shape=(2, 3)):
        return self._source("1.data", dtype, shape, name=name)

    def full(self, value, dtype="float32", shape=(1,)):
        return self._source("1.full", dtype, shape, value=("0.a_f64", float(value)))

    def ints(self, *values):
        attrs = {"dtype": ("1.a_dtype", "int64"), "place": ("1.a_place", [1, 0, ""])}
        attrs["value"] = [("0.a_i64", value) for value in values]
        return self.op("1.full_int_array", types=[tensor("i64", [len(values)])], **attrs)

    def combine(self, *items):
        return self.op(
            "0.combine", *items, types=[{"#": "0.t_vec", "D": [self.types[i] for i in items]}]
        )

    def fetch(self, *values):
        for value in values:
            self.outputs.append(f"out{len(self.outputs)}")
            self.op("1.fetch", value, name=self.outputs[-1], col=len(self.outputs) - 1)
        return self

    def control(self, name, operands, types, *bodies):
        """Each body takes the block's arguments and returns what it yields."""
        results, outer = self.op(name, *operands, types=types), self.ops
        outer[-1]["regions"] = []
        for body in bodies:
            number, self.ops = next(self.regions), []
            args = {next(self.arg_ids): type for type in (types if name == "1.while" else ())}
            self.types |= args
            spelled = [{"#": arg, "TT": type} for arg, type in args.items()]
            block = {"#": f"block_{number}", "args": spelled, "ops": self.ops}
            self.op("2.yield", *body(*args), types=[])
            outer[-1]["regions"].append({"#": f"region_{number}", "blocks": [block]})
        self.ops = outer
        return results


def shuffle(graph, rng):
    """Scramble the schedule hints, so that only edges order the ops."""
    for block in all_graphs(graph):
        for _, data in block.nodes(data=True):
            if data["kind"] == "op":
                data["order"] = rng.random()
    return graph


def run(graph, **inputs):
    return dialect_of(graph).run(graph, inputs)


def saved_again(graph, folder):
    path = folder / "again" / f"model{dialect_of(graph).suffix}"
    gl.save(graph, path)
    return path


def op_types(graph):
    return [graph.nodes[op]["op"] for op in gl.schedule(graph)]


def after_edges(graph):
    pairs = ((a, b) for a, b, key in graph.edges(keys=True) if key == "after")
    return sorted((graph.nodes[a]["op"], graph.nodes[b]["op"]) for a, b in pairs)


def values_named(graph, name):
    return [data for _, data in graph.nodes(data=True) if data.get("name") == name]


def content(path):
    """What a program file says, whatever its spelling."""
    data = path.read_bytes()
    return json.loads(data) if path.suffix == ".json" else ProgramDesc.FromString(data)

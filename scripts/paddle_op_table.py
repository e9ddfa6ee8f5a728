"""Writes graphlab's two Paddle op tables from the installed paddlepaddle package.

    python scripts/paddle_op_table.py

Legacy ops describe themselves through Python. PIR ops do so only in C++, so this calls each op's
exported `GetOpInfo` and reads the result's memory, which needs the Linux x86-64 wheel. Defaults
and traits come from the headers in the same wheel.
"""

import ast
import ctypes
import json
import os
import re
import struct
from pathlib import Path

os.environ.update(FLAGS_enable_pir_api="0")

import paddle
from paddle.base import core
from paddle.base.proto import framework_pb2

PADDLE = Path(paddle.__file__).parent
TARGET = Path(__file__).parent.parent / "graphlab" / "dialects" / "paddle"
HEADERS = PADDLE / "include/paddle/fluid/pir/dialect/operator/ir"
BOOKKEEPING = re.compile(r"op_(role|role_var|namescope|callstack|device)|with_quant_attr")
OTHER_HARDWARE = re.compile(r".*_xpu_?|sparse_.*|.*_(sp|sr)_?")
PIR_TAGS = {
    "Bool": "0.a_bool",
    "Int32": "0.a_i32",
    "Int64": "0.a_i64",
    "Float": "0.a_f32",
    "Double": "0.a_f64",
    "Str": "0.a_str",
    "IntArray": "1.a_intarray",
    "DataType": "1.a_dtype",
    "Place": "1.a_place",
    "DataLayout": "1.a_layout",
}
SCALAR_TAGS = {"float": "0.a_f32", "double": "0.a_f64", "int": "0.a_i32", "int64_t": "0.a_i64"}


def slot(name, optional, many, scratch=False):
    """A slot as the tables spell it: `?` may be left out, `*` is a list, `~` is scratch space."""
    return name + "?" * bool(optional) + "*" * bool(many) + "~" * bool(scratch)


def legacy_table():
    protos = [framework_pb2.OpProto.FromString(bytes(data)) for data in core.get_all_op_protos()]
    table = {}
    for proto in protos:
        defaults = core.get_op_attrs_default_value(proto.type.encode())
        attrs = {}
        for attr in proto.attrs:
            if not BOOKKEEPING.fullmatch(attr.name):
                default = defaults.get(attr.name)
                if isinstance(default, core.Scalar):
                    default = default.value()
                attrs[attr.name] = [framework_pb2.AttrType.Name(attr.type), default]
        main_first = sorted(proto.outputs, key=lambda v: v.name not in ("Out", "Y", "Output"))
        if proto.type == "softmax_with_cross_entropy":
            main_first.sort(key=lambda v: v.name != "Loss")
        extras = core.get_op_extra_attrs(proto.type)
        table[proto.type] = {
            "inputs": [slot(v.name, v.dispensable, v.duplicable) for v in proto.inputs],
            "outputs": [
                slot(v.name, v.dispensable, v.duplicable, v.intermediate) for v in main_first
            ],
            "attrs": attrs,
            "extras": {name: extras[name] for name in sorted(extras) if name not in attrs},
        }
    for name, version in core.get_op_version_map().items():
        if name in table:
            table[name]["version"] = version.version_id()
    return table


class OpInfo(ctypes.Structure):
    """Room for an `OpInfoTuple`. libstdc++ lays a tuple out from its last member to its first."""

    _fields_ = (("memory", ctypes.c_char * 2048),)
    IN_PLACE, VIEWS, OUTPUTS, ATTRS, INPUTS = 192, 216, 376, 400, 424


def words(address):
    return struct.unpack("2Q", ctypes.string_at(address, 16))


def records(vector, strings, flags=0):
    """The items of a std::vector of structs that hold some std::strings and then some bools."""
    for item in range(*words(vector), 32 * strings + (8 if flags else 0)):
        texts = [ctypes.string_at(*words(item + 32 * i)).decode() for i in range(strings)]
        yield (*texts, *ctypes.string_at(item + 32 * strings, flags))


def build_parameters(body):
    """{name: (C++ type, default text)} from the overloads of `Build`; the first mention counts."""
    found = {}
    for text in re.findall(r"static void Build\((.*)\);", body):
        for parameter in re.findall(r'(?:[^,{("]|\{[^}]*\}|\([^)]*\)|"[^"]*")+', text):
            declaration, _, default = parameter.partition("=")
            *kind, name = declaration.split()
            found.setdefault(name, (" ".join(kind), default.strip()))
    return found


def default_value(text, tag):
    if not text:
        return None
    if tag == "1.a_place":
        return [1 if "CPU" in text else 0, 0, ""]
    if tag == "1.a_dtype":
        name = text.rpartition(":")[2].lower()
        return "Undefined(ALL_DTYPE)" if name == "undefined" else name
    if not text.startswith('"'):
        text = re.sub(r"(?<=[\d.])[fL]\b", "", text).replace("{", "[").replace("}", "]")
        text = text.replace("true", "True").replace("false", "False")
    try:
        value = ast.literal_eval(text)
    except (SyntaxError, ValueError):
        return None
    if tag in ("1.a_intarray", "ints") and not isinstance(value, list):
        return [value]
    return value


def pir_tag(type_name, scalar_type):
    kind = re.findall(r"(\w+)Attribute", type_name)
    tag = SCALAR_TAGS.get(scalar_type, "scalar") if kind[-1] == "Scalar" else PIR_TAGS[kind[-1]]
    return f"[{tag}]" if kind[0] == "Array" else tag


def pir_entry(info, parameters):
    base = ctypes.addressof(info)
    entry = {"inputs": [], "outputs": [], "attrs": {}, "operands": {}}
    for name, kind, optional, _, is_attribute in records(base + info.INPUTS, 2, 3):
        entry["inputs"].append(slot(name, optional, "VectorType" in kind))
        if is_attribute:
            c_type, default = parameters.get(name, ("", ""))
            form = "ints" if "IntArray" in kind else "int" if "int" in c_type else "float"
            entry["operands"][name] = [form, default_value(default, form)]
    for name, kind, optional, scratch in records(base + info.OUTPUTS, 2, 2):
        entry["outputs"].append(slot(name, optional, "VectorType" in kind, scratch))
    for name, kind, scalar_type in records(base + info.ATTRS, 3):
        tag = pir_tag(kind, scalar_type)
        entry["attrs"][name] = [tag, default_value(parameters.get(name, ("", ""))[1], tag)]
    entry["in_place"] = dict(records(base + info.IN_PLACE, 2))
    entry["views"] = dict(records(base + info.VIEWS, 2))
    return entry


def pir_table():
    library = ctypes.CDLL(str(PADDLE / "base" / "libpaddle.so"))
    source = "".join((HEADERS / name).read_text() for name in ("pd_op.h", "manual_op.h"))
    table = {}
    for name, bases, body in re.findall(
        r"^class[ A-Z_]* (\w+)\s+:(.*?)\{(.*?)^\};", source, re.S | re.M
    ):
        symbol = f"_ZN6paddle7dialect{len(name)}{name}9GetOpInfoB5cxx11Ev"
        op_type = re.search(r'return "pd_op\.(\w+)"', body)
        if op_type and hasattr(library, symbol):
            get_info = library[symbol]
            get_info.restype = OpInfo
            entry = table[op_type[1]] = pir_entry(get_info(), build_parameters(body))
            entry["effects"] = "SideEffectTrait" in bases and not entry["in_place"]
    return table


def write(table, path):
    lines = []
    for name, entry in sorted(table.items()):
        if not OTHER_HARDWARE.fullmatch(name):
            stated = {key: value for key, value in entry.items() if value}
            lines.append(f'"{name}":{json.dumps(stated, separators=(",", ":"))}')
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    print(f"{path.name}: {len(lines)} ops of Paddle {paddle.__version__}")


if __name__ == "__main__":
    write(legacy_table(), TARGET / "legacy" / "ops.json")
    write(pir_table(), TARGET / "pir" / "ops.json")

"""Small ONNX programs, typed in ONNX's own text syntax."""

import onnx.parser
from onnx import numpy_helper

import graphlab as gl

HEADER = '<ir_version: 10, opset_import: ["": 20, "my": 1]>'


def program(body, inputs="float[N,4] x", outputs="float[N,4] y", functions="", **weights):
    text = f"{HEADER} main ({inputs}) => ({outputs}) {{ {body.replace(';', chr(10))} }} {functions}"
    model = onnx.parser.parse_model(text)
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in weights.items())
    return gl.load(model)


def function(signature, body):
    return f'<domain: "my", opset_import: ["": 20, "my": 1]> {signature} {{ {body} }}'


def branches(then, otherwise, shape="float[N,4]"):
    """The attributes of an If whose branches compute `t` and `e`."""
    return (
        f"<then_branch = a () => ({shape} t) {{ {then} }}, "
        f"else_branch = b () => ({shape} e) {{ {otherwise} }}>"
    )


def node_of(graph, op_type):
    return next(node for node, found in graph.nodes(data="op") if found == op_type)

"""Small ONNX models, and a way to compare two of them."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import graphlab as gl
from graphlab.ir.dialect import dialect_of

FLOAT = TensorProto.FLOAT
node = helper.make_node


def info(name, shape=(2,), dtype=FLOAT):
    return helper.make_tensor_value_info(name, dtype, shape)


def tensor(name, values, dtype=np.float32):
    return numpy_helper.from_array(np.asarray(values, dtype), name)


def model_of(nodes, inputs=("x",), outputs=("y",), weights=(), opset=18, ir=10, **more):
    def infos(items):
        return [info(item) if isinstance(item, str) else item for item in items]

    graph = helper.make_graph(nodes, "g", infos(inputs), infos(outputs), weights, **more)
    return helper.make_model(graph, ir_version=ir, opset_imports=[helper.make_opsetid("", opset)])


def branch(nodes, output):
    return helper.make_graph(nodes, "branch", [], [info(output)])


def nested_ifs(depth):
    """Reads `x` from the innermost of `depth` nested graphs."""
    model = model_of([], ["x", info("c", (), TensorProto.BOOL)], ["y0"])
    graph = model.graph
    for level in range(depth):
        other = branch([node("Abs", ["x"], [f"e{level}"])], f"e{level}")
        inner = branch([], f"y{level + 1}")
        graph.node.append(node("If", ["c"], [f"y{level}"], else_branch=other, then_branch=inner))
        graph = graph.node[0].attribute[1].g
    graph.node.append(node("Neg", ["x"], [f"y{depth}"]))
    return model


def with_function():
    """y = leaky(x, slope=0.5) + leaky(x), where the slope defaults to 0.25."""
    leaky = node("LeakyRelu", ["a"], ["b"])
    leaky.attribute.add(name="alpha", ref_attr_name="slope", type=onnx.AttributeProto.FLOAT)
    function = helper.make_function(
        "local", "Leaky", ["a"], ["b"], [leaky], [helper.make_opsetid("", 18)],
        attribute_protos=[helper.make_attribute("slope", 0.25)], doc_string="leaks",
    )  # fmt: skip
    model = model_of(
        [
            node("Leaky", ["x"], ["p"], domain="local", slope=0.5),
            node("Leaky", ["x"], ["q"], domain="local"),
            node("Add", ["p", "q"], ["y"]),
        ]
    )
    model.opset_import.append(helper.make_opsetid("local", 1))
    model.functions.append(function)
    return model


def with_everything():
    """One of each thing that a file can hold beside plain ops."""
    model = with_function()
    graph = model.graph
    sparse = helper.make_sparse_tensor(tensor("thin", [5]), tensor("", [1], np.int64), [2])
    graph.sparse_initializer.append(sparse)
    graph.initializer.extend([tensor("w", [1, 2]), tensor("x", [3, 4])])
    graph.initializer[0].doc_string = "a weight"
    odd = node(
        "Odd", ["x", "", "w", ""], ["", "odd", ""], "odd name", "what it does", domain="my",
        blob=b"\xff\x00", words=["a", "é"], floats=[1e-5, float("inf")], table=tensor("t", [1]),
        tables=[tensor("", [1]), tensor("", [2])], kind=helper.make_tensor_type_proto(FLOAT, [1]),
        bodies=[branch([node("Neg", ["w"], ["n"])], "n"), branch([node("Abs", ["x"], ["n"])], "n")],
    )  # fmt: skip
    odd.attribute.add(name="none", type=onnx.AttributeProto.FLOATS, doc_string="empty")
    odd.metadata_props.add(key="source", value="line 1\nline 2")
    graph.node.extend([odd, node("SequenceConstruct", ["x", "thin"], ["many"])])
    loose = info("loose", ["?", "", -1, None, "N"])
    loose.type.denotation = "IMAGE"
    loose.type.tensor_type.shape.dim[4].denotation = "DATA_BATCH"
    element = helper.make_tensor_type_proto(FLOAT, [])
    graph.input.extend(
        [
            loose,
            helper.make_value_info("maybe", helper.make_optional_type_proto(element), "optional"),
            helper.make_value_info("table", helper.make_map_type_proto(TensorProto.INT64, element)),
        ]
    )
    graph.output.append(helper.make_tensor_sequence_value_info("many", FLOAT, [2]))
    graph.value_info.extend([info("w"), info("p"), info("gone")])
    graph.quantization_annotation.add(tensor_name="p").quant_parameter_tensor_names.add(key="S")
    graph.doc_string = "the graph"
    model.opset_import.append(helper.make_opsetid("my", 3))
    model.training_info.add().update_binding.add(key="x", value="p")
    model.doc_string, model.model_version, model.domain = "the model", 7, "org.example"
    helper.set_model_props(model, {"licence": "MIT"})
    return model


def normalised(message):
    """A copy without the differences that mean nothing: stated defaults and tensor encodings."""

    def clean(part):
        for field, value in part.ListFields():
            if field.message_type:
                for item in value if hasattr(value, "add") else [value]:
                    clean(item)
            elif value in ("", 0) and not field.containing_oneof:
                part.ClearField(field.name)
        if isinstance(part, TensorProto) and part.data_type != TensorProto.STRING:
            part.raw_data = numpy_helper.from_array(numpy_helper.to_array(part)).raw_data
            for name in ("float_data", "int32_data", "int64_data", "double_data", "uint64_data"):
                part.ClearField(name)

    copy = type(message).FromString(message.SerializeToString())
    clean(copy)
    return copy


def saved(graph, folder, check=True):
    """The model in the file that a graph is saved to."""
    gl.save(graph, folder / "saved.onnx")
    if check:
        onnx.checker.check_model(folder / "saved.onnx")
    return onnx.load(folder / "saved.onnx")


def run(graph, **inputs):
    return [np.asarray(x).tolist() for x in dialect_of(graph).run(graph, inputs)]


def values(graph):
    """The data of the graph's values, by name."""
    return {data["name"]: data for _, data in graph.nodes(data=True) if data["kind"] == "var"}

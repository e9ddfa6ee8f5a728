"""Declares shapes in a random model as files do: true for one run, wrongly named, or just wrong."""

import numpy as np
from onnx import helper

SIZE_NAMES = "batch", "length"


def declared_shape(g, shape, style):
    if style == "traced":  # as if the inputs were made dynamic afterwards
        return shape
    if style == "named":
        return [g.pick([size, None, *SIZE_NAMES]) for size in shape]
    if style == "wrong" and g.chance(0.3):
        return g.pick([[1, *shape], shape[1:], [size + g.pick([0, 1]) for size in shape]])
    return [None] * len(shape)


def declaration(g, name, value, style):
    shape = None if style == "none" else declared_shape(g, value.shape, style)
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), shape)


def declare_branches(g, node, style):
    """Both branches of an If declare what the one that ran gave, for their inner values too."""
    for branch in (attribute.g for attribute in node.attribute):
        sources = {inner.output[0]: inner.input for inner in branch.node}
        for info, name in zip(branch.output, node.output):
            if not isinstance(value := g.values.get(name), np.ndarray):
                continue
            info.CopyFrom(declaration(g, info.name, value, style))
            (source,) = sources[info.name]
            if source in sources and g.chance(0.5):
                branch.value_info.append(declaration(g, source, value, style))


def declare(g, outputs):
    """The draft's model with these outputs, and declarations on them, inside and in branches."""
    stale = g.pick(["traced", "traced", "named", "wrong"])
    style = stale if g.chance(0.25) else g.pick(["rank", "rank", "rank", "none"])
    model = g.model([declaration(g, name, g.values[name], style) for name in outputs])
    if g.chance(0.3):
        share = g.pick([0.3, 1])
        for name, value in g.tensors().items():
            if name not in outputs and name not in g.feeds and g.chance(share):
                model.graph.value_info.append(declaration(g, name, value, stale))
    for node in model.graph.node:
        if node.op_type == "If" and g.chance(0.5):
            declare_branches(g, node, stale)
    return model

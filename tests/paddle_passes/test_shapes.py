"""Inferred types against those of the arrays that real Paddle gives."""

import pytest

from graphlab.ir.dialect import dialect_of
from tests.paddle_passes.texts import both_formats, inputs_for, program

START = """
input x: float32[2, 4, 7, 6]
w = const float32[4, 2, 3, 2] random
matrix = const float32[6, 5] random
vector = const float32[6] random
ids = const int64[3] [1, 0, 1]
"""
POOL = 'pool2d(x, kernel_size=[3, 2], strides=[2, 2], paddings=[1, 0], pooling_type="avg"'
CALLS = [
    "conv2d(x, w, groups=2, strides=[2, 1], paddings=[1, 0, 2, 1], dilations=[2, 1])",
    'conv2d(x, w, groups=2, strides=[2, 2], dilations=[2, 1], padding_algorithm="SAME")',
    'conv2d(transpose(x, perm=[0, 2, 3, 1]), w, groups=2, data_format="NHWC")',
    "conv2d_transpose(x, w, groups=2, strides=[2, 2], paddings=[1, 0], output_padding=[1, 0])",
    'conv2d_transpose(x, w, strides=[2, 2], padding_algorithm="SAME")',
    f"{POOL})",
    f"{POOL}, ceil_mode=true)",
    f"{POOL}, adaptive=true)",
    f"{POOL}, global_pooling=true)",
    f'{POOL}, padding_algorithm="SAME")',
    'nearest_interp(x, scale=[2.0, 1.5], interp_method="nearest")',
    "bilinear_interp(x, out_h=3, out_w=9)",
    "pad(x, paddings=[0, 1, 2, 3, 0, 0, 1, 0], pad_value=0.0)",
    "pad3d(unsqueeze(x, axis=[0]), paddings=[1, 2, 3, 0, 0, 1])",
    "matmul(x, matrix)",
    "matmul(x, x, transpose_y=true)",
    "matmul(x, vector)",
    "matmul(vector, matrix)",
    "matmul(vector, vector)",
    "fc(x, matrix, in_num_col_dims=3)",
    "add(vector, x)",
    "less_than(x, vector)",
    "where(greater_than(x, x), x, x)",
    "reshape(x, shape=[0, -1, 3])",
    "flatten(x, start_axis=1, stop_axis=-2)",
    "unsqueeze(x, axis=[0, -1, 2])",
    "squeeze(unsqueeze(x, axis=[1, 3]), axis=[1, 2])",
    "squeeze(unsqueeze(x, axis=[1, 3]), axis=[])",
    "concat([x, x, x], axis=-2)",
    "stack([x, x], axis=-1)",
    "slice(x, axes=[1, 3], starts=[-3, 1], ends=[100, 2], infer_flags=[1, 1], decrease_axis=[3])",
    "expand(vector, shape=[3, -1])",
    "tile(matrix, repeat_times=[2, 1, 3])",
    "gather(x, ids, axis=2)",
    "embedding(ids, matrix)",
    "mean(x, axis=[1, -1])",
    "max(x, axis=[], keepdim=true)",
    'sum(cast(x, dtype="int32"), axis=[0])',
    "argmax(x, axis=1)",
    "topk(x, k=2, axis=1)",
    "layer_norm(x, begin_norm_axis=2)",
    "softmax(x, axis=1)",
    'full(shape=[2, 3], value=1.0, dtype="int32")',
]


@pytest.mark.paddle
@both_formats
@pytest.mark.parametrize("call", CALLS)
def test_the_inferred_type_is_the_real_one(dialect, call):
    graph = program(dialect, f"{START}y = {call}\noutput y")
    (result,) = dialect_of(graph).run(graph, inputs_for(graph))
    inferred = graph.nodes[graph.graph["outputs"][0]]
    assert (inferred["dtype"], inferred["shape"]) == (result.dtype.name, result.shape)


@both_formats
@pytest.mark.parametrize(
    ("call", "shape"),
    [
        ("reshape(x, shape=[0, -1])", (None, 12)),
        ("reshape(x, shape=[-1, 6])", (None, 6)),
        ("concat([x, x], axis=0)", (None, 3, 4)),
        ("add(x, mean(x, axis=[0], keepdim=true))", (None, 3, 4)),
        ("squeeze(x, axis=[0])", None),
        ("transpose(x, perm=[0, 5, 1])", None),
    ],
)
def test_what_is_unknown_stays_unknown(dialect, call, shape):
    graph = program(dialect, f"input x: float32[?, 3, 4]\ny = {call}\noutput y")
    assert graph.nodes[graph.graph["outputs"][0]]["shape"] == shape

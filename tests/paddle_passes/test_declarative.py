"""The cases of Paddle's RegisterPass, and the places where it goes wrong, in our rule language."""

import pytest

import graphlab as gl
from graphlab import op
from tests.paddle_passes.texts import assert_same_results, ops_of

XYZ = "input x: float32[2, 3], y: float32[2, 3], z: float32[2, 3]\n"


def legacy(text):
    return gl.parse(f"dialect paddle\n{text}")


def lines(graph):
    """Each op as `results = type(operands)`."""

    def names(values):
        return ", ".join(value.name for value in values)

    return [
        f"{names(each.outputs[:1])} = {each.type}({names(each.inputs)})" for each in ops_of(graph)
    ]


def rewritten(graph, *passes):
    result = gl.apply(graph, *passes).result
    gl.check(result)
    return result


def reasons(graph, rule):
    assert gl.find(graph, rule) == []
    return [miss.reason for miss in gl.explain(graph, rule)]


def fc_rule(activation):
    def pattern(x, w, b, columns):
        total = op.elementwise_add(X=op.mul(X=x, Y=w, x_num_col_dims=columns), Y=b)
        return op.relu(X=total) if activation else total

    return gl.Rule(
        f"fc_{activation}",
        pattern,
        lambda x, w, b, columns: op.fc(
            Input=x, W=w, Bias=b, in_num_col_dims=columns, activation_type=activation
        ),
    )


ADD_CHAIN = gl.Rule(
    "add_chain",
    lambda x, y, z: op.elementwise_add(X=op.elementwise_add(X=x, Y=y), Y=z),
    lambda x, y, z: op.sum(X=[x, y, z]),
)
UNDO_TRANSPOSE = gl.Rule("undo", lambda x: op.transpose2(X=op.transpose2(X=x)), lambda x: x)


def joined_products(x, y1, y2):
    product = op.matmul_v2(X=x, Y=op.concat(X=[y1, y2], axis=1))
    first, last = y1.shape[1], y1.shape[1] + y2.shape[1]
    return (
        op.slice(Input=product, axes=[1], starts=[0], ends=[first]),
        op.slice(Input=product, axes=[1], starts=[first], ends=[last]),
    )


TWO_PRODUCTS = gl.Rule(
    "two_products",
    lambda x, y1, y2: (op.matmul_v2(X=x, Y=y1), op.matmul_v2(X=x, Y=y2)),
    joined_products,
)
MERGE_RELUS = gl.Rule(
    "merge_relus",
    lambda x: (once := op.relu(X=x), op.relu(X=once)),
    lambda x: (once := op.relu(X=x), once),
)


@pytest.mark.paddle
def test_pairs_run_in_order_and_map_an_attribute():
    before = legacy("""
        input x: float32[2, 3, 4]
        w = const float32[4, 4] random
        b = const float32[4] random
        h = relu(elementwise_add(mul(x, w, x_num_col_dims=2), b))
        y = elementwise_add(mul(h, w, x_num_col_dims=2), b)
    """)
    after = rewritten(before, gl.rule_pass("fc", [fc_rule("relu"), fc_rule("")], once=True))
    assert lines(after) == ["h = fc(x, w, b)", "y = fc(h, w, b)"]
    assert [fc.attrs for fc in ops_of(after)] == [
        {"in_num_col_dims": 2, "activation_type": "relu"},
        {"in_num_col_dims": 2, "activation_type": ""},
    ]
    assert_same_results(before, after)


@pytest.mark.paddle
def test_only_the_chain_with_a_private_partial_sum_fuses():
    before = legacy(f"""{XYZ}
        a = elementwise_add(elementwise_add(x, y), z)
        partial = elementwise_add(y, z)
        b = elementwise_add(partial, x)
        c = tanh(partial)
    """)
    after = rewritten(before, ADD_CHAIN)
    assert lines(after) == ["a = sum(x, y, z)", *lines(before)[2:]]
    assert len(after) == len(before) - 2
    assert reasons(after, ADD_CHAIN)[0] == "read_outside"
    assert_same_results(before, after)


@pytest.mark.paddle
def test_a_pattern_with_two_outputs_and_no_root():
    before = legacy("""
        input x: float32[16, 32], y1: float32[32, 12], y2: float32[32, 48]
        a = matmul_v2(x, y1)
        b = matmul_v2(x, y2)
    """)
    after = rewritten(before, TWO_PRODUCTS)
    assert [each.type for each in ops_of(after)] == ["concat", "matmul_v2", "slice", "slice"]
    assert len(after) == len(before) + 4
    assert_same_results(before, after)


@pytest.mark.paddle
def test_a_replacement_with_no_ops():
    before = legacy("""
        input x: float32[2, 3]
        t1, shape1 = transpose2(x, axis=[1, 0])
        t2, shape2 = transpose2(t1, axis=[1, 0])
        a = tanh(t2)
        shared, shape3 = transpose2(a, axis=[1, 0])
        t4, shape4 = transpose2(shared, axis=[1, 0])
        b = relu(t4)
        c = relu(shared)
        output b, c
    """)
    after = rewritten(before, UNDO_TRANSPOSE)
    assert lines(after) == ["a = tanh(x)", *lines(before)[3:]]
    assert len(after) == len(before) - 6
    assert_same_results(before, after)


@pytest.mark.paddle
def test_layer_norm_with_conditions_and_computed_attributes():
    def pattern(x, gamma, beta, epsilon):
        centred = op.elementwise_sub(X=x, Y=op.reduce_mean(X=x, dim=[-1], keep_dim=True))
        variance = op.reduce_mean(X=op.pow(X=centred, factor=2.0), dim=[-1], keep_dim=True)
        spread = op.sqrt(X=op.scale(X=variance, scale=1.0, bias=epsilon))
        scaled = op.elementwise_mul(X=op.elementwise_div(X=centred, Y=spread), Y=gamma)
        return op.elementwise_add(X=scaled, Y=beta)

    def replace(x, gamma, beta, epsilon):
        norm = op.layer_norm(
            X=x, Scale=gamma, Bias=beta, begin_norm_axis=x.rank - 1, epsilon=epsilon
        )
        return norm.outs(3)[0]

    rule = gl.Rule(
        "layer_norm",
        pattern,
        replace,
        where=lambda x, gamma, beta: gamma.shape == x.shape[-1:] and beta.shape == gamma.shape,
    )
    text = """
        input x: float32[3, 64, 120]
        gamma = const float32[120] random
        beta = const float32[120] random
        centred = elementwise_sub(x, reduce_mean(x, dim=[-1], keep_dim=true))
        variance = reduce_mean(pow(centred, factor=2.0), dim=[-1], keep_dim=true)
        unit = elementwise_div(centred, sqrt(scale(variance, bias=0.0005)))
        y = elementwise_add(elementwise_mul(unit, gamma), beta)
    """
    before = legacy(text)
    after = rewritten(before, rule)
    assert lines(after) == ["y = layer_norm(x, gamma, beta)"]
    assert ops_of(after)[0].attrs == {"begin_norm_axis": 2, "epsilon": 0.0005}
    assert len(after) == len(before) - 14
    assert_same_results(before, after)
    assert (
        reasons(legacy(text.replace("beta = const float32[120]", "beta = const float32[1]")), rule)[
            0
        ]
        == "where"
    )


def test_a_list_minus_a_number_is_an_error_that_changes_nothing():
    rule = gl.Rule("bad", lambda x: op.relu(X=x), lambda x: op.softmax(X=x, axis=x.shape - 1))
    graph = legacy(f"{XYZ}a = relu(x)")
    with pytest.raises(gl.GraphlabError, match="rule 'bad' failed"):
        gl.apply(graph, rule, inplace=True)
    assert lines(graph) == ["a = relu(x)"]


def test_the_one_line_text_of_an_op():
    (add,) = ops_of(legacy(f"{XYZ}t0 = elementwise_add(x, y, axis=1)"))
    assert str(add) == "{Out=[t0]} = elementwise_add(inputs={X=[x], Y=[y]}, {axis=1})"


def test_every_occurrence_of_a_merged_value_moves():
    before = legacy(f"{XYZ}a = relu(x)\nb = relu(a)\nc = elementwise_add(b, b)\nd = tanh(a)")
    after = rewritten(before, MERGE_RELUS)
    assert lines(after) == ["a = relu(x)", "c = elementwise_add(a, a)", "d = tanh(a)"]
    relu, add, _ = ops_of(after)
    assert after.number_of_edges(relu.out().node, add.node) == 2


def test_a_condition_reads_each_side_from_its_own_value():
    rule = gl.Rule(
        "first",
        lambda x, y: op.elementwise_sub(X=x, Y=y),
        lambda x: x,
        where=lambda x, y: x.shape == y.shape,
    )
    graph = legacy("input x: float32[2, 3], y: float32[3]\nz = tanh(elementwise_sub(x, y))")
    assert reasons(graph, rule) == ["where"]


@pytest.mark.parametrize(("stated", "matches"), [(", axis=1", 0), (", axis=0", 1), ("", 1)])
def test_a_constraint_equal_to_the_default_holds(stated, matches):
    rule = gl.Rule("rows", lambda x, y: op.concat(X=[x, y], axis=0))
    assert len(gl.find(legacy(f"{XYZ}a = concat([x, y]{stated})"), rule)) == matches


def test_a_list_slot_keeps_its_length_and_order():
    rule = gl.Rule("pair", lambda x, y: op.concat(X=[op.relu(X=x), y]))
    assert len(gl.find(legacy(f"{XYZ}a = concat([relu(x), y])"), rule)) == 1
    assert reasons(legacy(f"{XYZ}a = concat([relu(x), y, z])"), rule) == ["inputs"]
    assert reasons(legacy(f"{XYZ}a = concat([y, relu(x)])"), rule) != []


def test_a_side_output_that_is_read_stops_the_match():
    graph = legacy(f"""{XYZ}
        t, sizes = transpose2(x, axis=[1, 0])
        a = tanh(transpose2(t, axis=[1, 0]))
        b = shape(sizes)
    """)
    assert reasons(graph, UNDO_TRANSPOSE)[0] == "read_outside"


def test_a_fetched_intermediate_is_never_lost():
    text = f"{XYZ}partial = elementwise_add(x, y)\na = elementwise_add(partial, z)\noutput a"
    assert reasons(legacy(f"{text}, partial"), ADD_CHAIN)[0] == "output"
    assert len(gl.apply(legacy(text), ADD_CHAIN, keep=["partial"])) == 0


@pytest.mark.paddle
def test_merged_and_bypassed_outputs_keep_their_names():
    merged = legacy(f"{XYZ}a = relu(x)\nb = relu(a)\noutput a, b")
    assert lines(rewritten(merged, MERGE_RELUS)) == ["a = relu(x)", "b = assign(a)"]
    bypassed = legacy(f"{XYZ}a = transpose2(transpose2(x, axis=[1, 0]), axis=[1, 0])")
    assert lines(rewritten(bypassed, UNDO_TRANSPOSE)) == ["a = assign(x)"]
    assert_same_results(bypassed, rewritten(bypassed, UNDO_TRANSPOSE))


def test_matches_go_in_program_order_and_may_share_their_ends():
    rule = gl.Rule("twice", lambda x: op.relu(X=op.relu(X=x)), lambda x: op.abs(X=x))
    before = legacy(f"{XYZ}a = relu(x)\nb = relu(a)\nc = relu(b)\nd = relu(c)")
    assert lines(rewritten(before, rule)) == ["b = abs(x)", "d = abs(b)"]


def test_an_invalid_match_does_not_shadow_a_valid_one():
    rule = gl.Rule("twice", lambda x: op.relu(X=op.relu(X=x)), lambda x: op.abs(X=x))
    before = legacy(f"{XYZ}a = relu(x)\nb = relu(a)\nc = relu(b)\noutput a, c")
    assert lines(rewritten(before, rule)) == ["a = relu(x)", "c = abs(a)"]


def test_one_sweep_does_not_see_a_match_that_it_made():
    rule = gl.Rule("skip", lambda x: op.relu(X=op.tanh(X=x)), lambda x: x)
    before = legacy(f"{XYZ}t = tanh(x)\nr = relu(relu(tanh(t)))\na = exp(r)")
    once = gl.rule_pass("once", [rule], once=True)
    assert lines(rewritten(before, once)) == ["t = tanh(x)", "r = relu(t)", "a = exp(r)"]
    assert lines(rewritten(before, rule)) == ["a = exp(x)"]


def test_a_pair_of_unequal_arity_is_refused_at_once():
    with pytest.raises(gl.GraphlabError, match="do not pair up"):
        gl.Rule("odd", lambda x: (op.relu(X=x), op.tanh(X=x)), lambda x: op.relu(X=x))


def test_a_rewrite_that_would_make_a_cycle_is_skipped():
    graph = legacy("""
        input x: float32[4, 4], y1: float32[4, 4]
        a = matmul_v2(x, y1)
        b = matmul_v2(x, tanh(a))
    """)
    assert reasons(graph, TWO_PRODUCTS)[0] == "cycle"
    assert len(gl.apply(graph, TWO_PRODUCTS)) == 0

"""Matching against brute force.

Programs and patterns are plain tuples here, and `brute_force` works on those alone. It tries every
way to put the program's ops in the pattern's places, and shares no code with the matcher.
"""

import inspect
import traceback
from itertools import permutations, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphlab as gl
from graphlab import op
from graphlab.ir.block import Block
from graphlab.ir.values import Value
from graphlab.rewrite.match.codegen import matcher_for
from graphlab.rewrite.match.probe import Probe
from tests.core.programs import program
from tests.core.test_properties import seeded

# A program is {result: (type, operands, alpha)}. A pattern is a list of (types, operands, alpha),
# whose operands are parameters ("b?" is optional) or the positions of earlier ops.
ARITY = {"Neg": 1, "Elu": 1, "Add": 2, "Mul": 2, "Sub": 2, "Gemm": 3}
COMMUTATIVE = ("Add", "Mul")
HAS_ALPHA = ("Elu", "Gemm")  # it is 1 unless stated


@st.composite
def programs(draw):
    ops = {}
    for number in range(draw(st.integers(2, 7))):
        kind = draw(st.sampled_from(list(ARITY)))
        arity = ARITY[kind] - (kind == "Gemm" and draw(st.booleans()))
        values = ["x", "z", *ops]
        value = st.sampled_from(values[-2:]) | st.sampled_from(values)
        alpha = draw(st.sampled_from([None, 1.0, 2.0])) if kind in HAS_ALPHA else None
        ops[f"t{number}"] = kind, [draw(value) for _ in range(arity)], alpha
    return ops


@st.composite
def patterns(draw, ops):
    """A few of the program's ops, blurred, so that there are both matches and near misses."""
    chosen = sorted(draw(st.sets(st.sampled_from(list(ops)), min_size=1, max_size=3)))
    pattern = []
    for kind, reads, _ in map(ops.get, chosen):
        operands = [
            chosen.index(name)
            if name in chosen and draw(st.integers(0, 7))
            else draw(st.sampled_from([f"p_{name}"] * 5 + ["p_x", f"q{len(pattern)}"]))
            for name in reads
        ]
        if kind == "Gemm" and draw(st.booleans()):
            operands[2:] = [f"bias{len(pattern)}?"]
        elif len(operands) == 2 and draw(st.booleans()):
            operands.reverse()
        alike = [other for other in ARITY if ARITY[other] == ARITY[kind] and other != kind]
        others = draw(st.lists(st.sampled_from(alike), max_size=1)) if alike else []
        alphas = [None, 1.0, 2.0, (2.0, 3.0), "alpha", "alpha"]
        alpha = draw(st.sampled_from(alphas)) if kind in HAS_ALPHA else None
        pattern.append(([*others, kind], operands, alpha))
    read = {operand for _, operands, _ in pattern for operand in operands}
    outputs = [n for n in range(len(pattern)) if n not in read or draw(st.booleans())]
    return pattern, outputs


def bindings(pattern, ops, places):
    """What the parameters can stand for, if the pattern's ops are those in `places`."""
    choices = []
    for (types, operands, alpha), (kind, reads, stated) in zip(pattern, map(ops.get, places)):
        actual = (stated or 1.0) if kind in HAS_ALPHA else None
        if len(reads) == len(operands) - 1 and str(operands[-1]).endswith("?"):
            reads = [*reads, None]
        if kind not in types or len(reads) != len(operands) or (alpha and not actual):
            return
        if alpha not in (None, "alpha", actual) and not (type(alpha) is tuple and actual in alpha):
            return
        attribute = [("alpha", actual)] if alpha == "alpha" else []
        orders = [reads, reads[::-1]] if kind in COMMUTATIVE else [reads]
        choices.append([[*zip(operands, order), *attribute] for order in orders])
    for choice in product(*choices):
        bound = dict(enumerate(places))
        if all(bound.setdefault(key, found) == found for pairs in choice for key, found in pairs):
            yield {key.rstrip("?"): found for key, found in bound.items() if type(key) is str}


def brute_force(pattern, outputs, ops, results):
    """Every safe match, as its ops, the values that it returns, and its parameters."""
    found = set()
    for places in permutations(ops, len(pattern)):
        inner = {name for number, name in enumerate(places) if number not in outputs}
        outside = {read for name in ops if name not in places for read in ops[name][1]}
        for bound in bindings(pattern, ops, places):
            if not inner & (outside | results) and not set(places) & set(bound.values()):
                returned = tuple(places[number] for number in outputs)
                found.add((frozenset(places), returned, frozenset(bound.items())))
    return found


def as_function(pattern, outputs):
    names = {name for _, reads, alpha in pattern for name in (*reads, alpha) if type(name) is str}

    def function(**params):
        terms = params | {f"{name}?": gl.optional(param) for name, param in params.items()}
        for number, (types, operands, alpha) in enumerate(pattern):
            alpha = gl.any_of(*alpha) if type(alpha) is tuple else params.get(alpha, alpha)
            attrs = {} if alpha is None else {"alpha": alpha}
            op_type = op[types[0]] | op[types[1]] if types[1:] else op[types[0]]
            terms[number] = op_type(*map(terms.get, operands), **attrs)
        return [terms[number] for number in outputs]

    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [inspect.Parameter(name.rstrip("?"), keyword) for name in sorted(names)]
    function.__signature__ = inspect.Signature(parameters)
    return function


def as_graph(ops, results):
    statements = [
        f"{name} = {kind}{f'<alpha = {alpha}>' if alpha else ''}({', '.join(reads)})"
        for name, (kind, reads, alpha) in ops.items()
    ]
    declared = ", ".join(f"float[2,2] {name}" for name in sorted(results))
    return program("; ".join(statements), "float[2,2] x, float[2,2] z", declared)


def described(match):
    bound = {key: v.name if isinstance(v, Value) else v for key, v in match.bound.items()}
    ops = frozenset(each.out().name for each in match.ops)
    return ops, tuple(value.name for value in match.outputs), frozenset(bound.items())


@pytest.mark.parametrize("matcher", ["anchored", "vf2"])
@seeded(300)
@given(st.data())
def test_the_matcher_offers_just_the_bindings_that_brute_force_finds(matcher, data):
    ops = data.draw(programs())
    results = {max(ops), data.draw(st.sampled_from(list(ops)))}
    assert_same_matches(*data.draw(patterns(ops)), ops, results, matcher)


def test_one_op_does_not_stand_for_two():
    pattern = [(["Neg"], ["a"], None), (["Neg"], ["b"], None), (["Sub"], [0, 1], None)]
    ops = {"t0": ("Neg", ["x"], None), "t1": ("Sub", ["t0", "t0"], None)}
    assert_same_matches(pattern, [2], ops, {"t1"}, "anchored")


def assert_same_matches(pattern, outputs, ops, results, matcher):
    expected, graph = brute_force(pattern, outputs, ops, results), as_graph(ops, results)

    offered = set()
    function = as_function(pattern, outputs)
    refusing = gl.Rule("r", function, where=lambda match: offered.add(described(match)))
    assert gl.find(graph, refusing, matcher) == []
    assert offered == expected

    found = [described(match) for match in gl.find(graph, gl.Rule("r", function), matcher)]
    assert expected.issuperset(found)
    assert sorted(sorted(m[0]) for m in found) == sorted(map(sorted, {m[0] for m in expected}))


def test_a_matchers_source_can_be_read_and_shows_in_a_traceback():
    block = Block(program("t = Elu<alpha = 2.0>(x); y = Neg(t)"))
    (variant,) = gl.Rule("r", lambda x: op.Neg(op.Elu(x, alpha=2.0))).variants(block)
    match = matcher_for(variant, variant.anchor, "search", Probe(block), lambda *_: 1 / 0)
    source = inspect.getsource(match)
    assert "# OP0_TYPE = 'Elu'" in source and "same_attribute(OP0_ATTR0_VALUE, " in source
    with pytest.raises(ZeroDivisionError) as raised:
        match(*block.ops("Neg"))
    assert "if accept((op0, op1, )" in "".join(traceback.format_tb(raised.tb))


def test_text_in_a_pattern_stays_text():
    name = "alpha\n1 / 0\r\x00\ud800'"
    rule = gl.Rule("r", lambda x: op.Elu(x, **{name: name}))
    assert gl.find(program("y = Elu(x)"), rule) == []

"""Test programs are typed once, with PIR's names, and translated for the legacy format."""

import ast
import re
from math import prod

import numpy as np
import pytest

import graphlab as gl
from graphlab.dialects.paddle.spelling import LEGACY, kind
from graphlab.ir.block import Block
from graphlab.ir.dialect import dialect_named, dialect_of
from graphlab.ir.values import Op
from graphlab.ops.inference import fact_of
from graphlab.ops.sizes import Size, symbols_in
from graphlab.rewrite.registry import built_in_rules

FORMATS = ("paddle", "pir")
both_formats = pytest.mark.parametrize("dialect", FORMATS)
_PLUMBING = ("feed", "fetch", "data", "full_int_array", "builtin.combine", "builtin.split")


def _in_legacy_words(node):
    if not isinstance(node, ast.Call):
        return ast.unparse(node).replace("'", '"')
    keywords = {
        keyword.arg: keyword.value.value if keyword.arg == "dtype" else keyword.value
        for keyword in node.keywords
    }
    if node.func.id == "cast":
        keywords["in_dtype"] = -1  # Paddle needs the attribute, and never reads it
    call = getattr(LEGACY, node.func.id)(*node.args, **keywords)
    words = [_in_legacy_words(argument) for argument in call.args]
    words += [
        f"{name}={_in_legacy_words(value) if isinstance(value, ast.AST) else value}"
        for name, value in call.keywords.items()
    ]
    return f"{call.type}({', '.join(words)})"


def spelt(dialect, text):
    """The text in one format's names. A line that starts `paddle:` or `pir:` is for that one."""
    lines = [f"dialect {dialect}"]
    for line in text.splitlines():
        only = re.match(r"(\s*)(paddle|pir): (.*)", line)
        call = re.fullmatch(r"([^=]*= )(\w+\(.*\))", line)
        if only:
            lines += [only[1] + only[3]] if only[2] == dialect else []
        elif call and dialect == "paddle":
            lines.append(call[1] + _in_legacy_words(ast.parse(call[2], mode="eval").body))
        else:
            lines.append(line)
    return "\n".join(lines)


def program(dialect, text):
    return gl.parse(spelt(dialect, text))


def kinds(graph):
    """The ops that compute, by their shared names and in order, through all blocks."""
    found = []
    for block in Block(graph).walk():
        for node in block.ops():
            op = Op(block, node)
            states_attribute = kind(op) == "full" and all(
                block.signature(reader.type).input_slot(port).attribute
                for reader in op.out().readers
                for port in block.succ[op.out().node][reader.node]
            )
            if kind(op) not in _PLUMBING and not (states_attribute and op.out().readers):
                found.append(kind(op))
    return found


def ops_of(graph, *types):
    block = Block(graph)
    return [Op(block, node) for node in block.ops(*types)]


def inputs_for(graph, seed=0, unknown_size=3):
    random = np.random.default_rng(seed)
    feed = {}
    for var in graph.graph["inputs"]:
        data = graph.nodes[var]
        shape = [size if isinstance(size, int) else unknown_size for size in data["shape"]]
        feed[data["name"]] = np.asarray(random.uniform(-3, 3, shape)).astype(data["dtype"])
    return feed


def assert_same_results(before, after, feed=None):
    """Both programs give the same outputs and leave the same state in real Paddle.

    Returns the outputs.
    """
    feed = inputs_for(before) if feed is None else feed
    (wanted, wanted_state), (found, found_state) = (
        dialect_of(graph).runtime.run_with_state(graph, feed) for graph in (before, after)
    )
    assert wanted_state.keys() == found_state.keys()
    pairs = [
        *zip(wanted, found, strict=True),
        *((v, found_state[k]) for k, v in wanted_state.items()),
    ]
    for old, new in pairs:
        assert (new.dtype, new.shape) == (old.dtype, old.shape)
        scale = max(1.0, float(np.abs(old.astype(float)).max(initial=0)))
        np.testing.assert_allclose(
            new.astype(float), old.astype(float), rtol=1e-4, atol=2e-5 * scale
        )
    return wanted


def _evaluated(size, values):
    terms = size.terms.items() if type(size) is Size else [((), size)]
    return sum(factor * prod(map(values.get, monomial)) for monomial, factor in terms)


def assert_proved(graph, outputs, feed):
    """What inference proved of each output holds for the array that a run gave."""
    block, values = Block(graph), {}
    for var in graph.graph["inputs"]:
        sizes = zip(fact_of(block, var).shape or (), feed[graph.nodes[var]["name"]].shape)
        values |= {symbols_in([size])[0]: real for size, real in sizes if type(size) is Size}
    for var, array in zip(graph.graph["outputs"], outputs, strict=True):
        fact = fact_of(block, var)
        assert fact.dtype in (None, array.dtype.name)
        if fact.shape is None:
            continue
        claims = list(zip(fact.shape, array.shape, strict=True))
        claims += zip(fact.listed(), array.flat) if fact.items is not None else []
        for size, real in claims:
            if size is not None and set(symbols_in([size])) <= values.keys():
                assert _evaluated(size, values) == real, (fact.shape, array.shape)


def rules_of(dialect):
    return [r for r in built_in_rules(dialect_named(dialect)).values() if isinstance(r, gl.Rule)]

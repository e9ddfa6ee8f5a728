"""Paddle's rules, fuse_resnet_unit and imported PassDescs on the corpus, judged by real Paddle."""

import csv
import re
import subprocess
import sys
from collections import Counter

import pytest

import graphlab as gl
from graphlab.dialects.paddle.effects import keeps_statistics
from graphlab.dialects.paddle.spelling import kind
from graphlab.ir.block import Block
from graphlab.ir.values import Op
from tests.corpus.folder import CORPUS, models
from tests.paddle_passes.texts import ops_of

pytestmark = pytest.mark.corpus


def manifest():
    if CORPUS is None:
        return {}
    with (CORPUS / "paddle/MANIFEST.tsv").open(encoding="utf-8") as file:
        return {
            CORPUS / "paddle" / row["path"]: row for row in csv.DictReader(file, delimiter="\t")
        }


ROWS = manifest()
PASSDESCS = models("paddle/passdesc/*.pb")


def short(path):
    return f"{path.parent.name}/{path.stem}"


def all_ops(graph):
    return [Op(block, node) for block in Block(graph).walk() for node in block.ops()]


def assert_recorded_outputs(results, folder, *flags):
    """Save each result, and have the corpus's own runner compare outputs and state."""
    arguments = []
    for source, graph in results.items():
        saved = folder / f"{source.parent.name}_{source.name}"
        gl.save(graph, saved)
        recordings = [source.with_suffix(end) for end in (".io.npz", ".alt1.io.npz")]
        arguments += [path for io in recordings if io.exists() for path in (saved, io)]
    command = [sys.executable, CORPUS / "paddle/run_in_paddle.py", *flags, *arguments]
    run = subprocess.run(command, capture_output=True, text=True, timeout=900, check=False)
    verdicts = run.stdout.splitlines()
    assert len(verdicts) == len(arguments) // 2 > 0, run.stderr
    assert [line for line in verdicts if not line.startswith("ok")] == [], run.stderr


@pytest.mark.paddle
@pytest.mark.parametrize("suffix", [".pdmodel", ".json"] if ROWS else [])
def test_optimize_gives_the_recorded_outputs(suffix, tmp_path):
    paths = [path for path, row in ROWS.items() if path.suffix == suffix and row["runs"] != "no"]
    results = {path: gl.apply(gl.load(path), "optimize").result for path in paths}
    assert_recorded_outputs(results, tmp_path, "--transposes")


@pytest.mark.paddle
@pytest.mark.parametrize("path", [p for p, row in ROWS.items() if row["runs"] != "no"], ids=short)
def test_optimize_leaves_no_foldable_batch_norm_and_no_dead_op(path):
    result = gl.apply(gl.load(path), "optimize").result
    gl.check(result)
    ops = all_ops(result)
    assert not [op for op in ops if kind(op) == "batch_norm" and keeps_statistics(op.attrs)]
    for op in ops:
        made = op.block.outputs(op.node).values()
        is_used = any(op.block.succ[var] or var in op.block.protected for var in made)
        assert is_used or not op.block.is_pure(op.node), op


@pytest.mark.parametrize("path", [p for p, row in ROWS.items() if row["runs"] == "no"], ids=short)
def test_a_model_without_weights_says_what_was_skipped(path, tmp_path):
    trace = gl.apply(gl.load(path), "simplify", "fuse")
    assert any("skipped conv_batch_norm" in note for note in trace.notes)
    gl.save(trace.result, tmp_path / path.name)
    # The writer may add a copy after an fc.
    saved, result = (
        Counter(op.type for op in all_ops(graph) if op.type != "assign")
        for graph in (gl.load(tmp_path / path.name), trace.result)
    )
    assert saved == result


@pytest.mark.parametrize("path", [p for p in ROWS if p.parent.name != "public"], ids=short)
def test_inference_agrees_with_the_types_that_paddle_wrote(path):
    for op in all_ops(gl.load(path)):
        for value in op.outputs[:1]:
            declared, proved = op.block.nodes[value.node], value.type
            if "storage" in declared or None in (proved.shape, declared["shape"]):
                continue
            assert proved.dtype == declared["dtype"], op
            for size, stated in zip(proved.shape, declared["shape"], strict=True):
                assert stated is None or size == stated, op


@pytest.mark.parametrize("path", PASSDESCS, ids=short)
def test_a_passdesc_gives_paddles_op_counts(path):
    model = path.with_suffix(".pdmodel")
    result = gl.apply(gl.load(model), gl.load_rules(path)).result
    gl.check(result)
    counts = Counter(op.type for op in all_ops(result))
    assert counts == Counter(
        op.type for op in all_ops(gl.load(path.with_suffix(".golden.pdmodel")))
    )
    for op_type, wanted in re.findall(r"(\w+)=\d+->(\d+)", ROWS[model]["paddle_pass_result"]):
        assert counts[op_type] == int(wanted)


@pytest.mark.paddle
@pytest.mark.skipif(not PASSDESCS, reason="needs the corpus")
def test_passdescs_give_the_recorded_outputs(tmp_path):
    results = {}
    for path in PASSDESCS:
        model = path.with_suffix(".pdmodel")
        trace = gl.apply(gl.load(model), gl.load_rules(path))
        if path.stem == "fuse_resnet_unit":  # the CPU has no kernel for its result
            assert gl.verify(trace).ok is True
        else:
            results[model] = trace.result
    assert_recorded_outputs(results, tmp_path)


UNITS = {
    "legacy/resnet_nhwc_trainmode.pdmodel": (4, 2),
    "legacy/resnet_nhwc_trainmode_stride2.pdmodel": (1, 1),
    "passdesc/fuse_resnet_unit.pdmodel": (1, 1),
    "legacy/resnet_nhwc.pdmodel": (3, 2),
}


@pytest.mark.paddle
@pytest.mark.parametrize("name", UNITS if ROWS else [])
def test_fuse_resnet_unit(name, tmp_path):
    path = CORPUS / "paddle" / name
    before = gl.load(path)
    trace = gl.apply(before, gl.passes.fuse_resnet_unit())
    gl.save(trace.result, tmp_path / path.name)
    units = ops_of(gl.load(tmp_path / path.name), "resnet_unit")
    shortcuts = [unit for unit in units if unit.attr("has_shortcut")]
    assert (len(units) - len(shortcuts), len(shortcuts)) == UNITS[name]
    assert {unit.attr("is_test") for unit in units} == {
        "trainmode" not in name and "passdesc" not in name
    }
    convs = {conv.input(1).name: conv for conv in ops_of(before, "conv2d")}
    for unit in ops_of(trace.result, "resnet_unit"):
        sides = [(0, "stride"), (6, "stride_z")][: 1 + unit.attr("has_shortcut")]
        for position, stride in sides:
            conv = convs[unit.input(position + 1).name]
            assert unit.input(position).name == conv.input(0).name
            assert [unit.attr(stride)] * 2 == conv.attr("strides")
    assert gl.verify(trace).ok is True

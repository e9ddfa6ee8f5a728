"""`.pt2` files, with no need of torch."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import graphlab as gl
from graphlab import op
from graphlab.ir.graph import op_counts
from tests.torch.archives import PT2, edited, entry_of


def test_a_file_is_rewritten_and_saved_without_importing_torch(tmp_path):
    script = (
        "import sys; sys.modules['torch'] = None; import graphlab as gl\n"
        "gl.save(gl.apply(gl.load(sys.argv[1]), 'optimize').result, sys.argv[2])"
    )
    command = [sys.executable, "-c", script, PT2, tmp_path / "out.pt2"]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[2])
    before, after = op_counts(gl.load(PT2)), op_counts(gl.load(tmp_path / "out.pt2"))
    assert before - after == {"aten.batch_norm.default": 1}


@pytest.mark.parametrize("suffix", [".pt2", ".gl"])
def test_a_round_trip_changes_nothing(tmp_path, suffix):
    graph = gl.load(PT2)
    gl.save(graph, tmp_path / f"m{suffix}")
    assert not gl.diff(graph, gl.load(tmp_path / f"m{suffix}"))


def test_a_written_buffer_is_state_and_a_weight_is_constant():
    by_name = {data.get("name"): data for data in gl.load(PT2).nodes.values() if "op" not in data}
    assert "initial" in by_name["b_calls"] and "value" not in by_name["b_calls"]
    assert np.array_equal(by_name["b_norm_running_mean"]["value"], [0.5] * 3)


def test_a_name_stands_for_any_overload_that_fits():
    graph = gl.load(PT2)
    assert len(gl.find(graph, gl.Rule("r", lambda x: op.gt(op.sum(x), 0)))) == 1
    assert not gl.find(graph, gl.Rule("r", lambda x, y: op["aten.gt.Tensor"](x, y)))
    with pytest.raises(gl.GraphlabError, match="fits none"):
        gl.find(graph, gl.Rule("r", lambda x, y: op.add(x, y, alpa=2)))


def test_typed_text_has_contiguous_inputs():
    text = "input x: float32[2, 3]\ny = aten.relu.default(x)\nz = aten.relu.default(y)"
    graph = gl.parse(f"dialect torch\n{text}")
    assert op_counts(gl.apply(graph, "simplify").result) == {"aten.relu.default": 1}


def test_pickled_weights_are_refused(tmp_path):
    config = entry_of("weights_config.json").replace(b'"use_pickle": false', b'"use_pickle": true')
    with pytest.raises(gl.GraphlabError, match=r"m\.pt2.*pickled"):
        gl.load(edited(tmp_path / "m.pt2", "weights_config.json", config))


@pytest.mark.parametrize("code", ["print(1)", "L['x'].__class__", "Pow(9, Pow(9, 9))"])
@pytest.mark.parametrize("place", ["guard", "size", "range"])
def test_code_in_a_file_is_refused(tmp_path, place, code):
    model = json.loads(entry_of("model.json"))
    if place == "guard":
        model["guards_code"] = [code]
    elif place == "range":
        model["range_constraints"][code] = {"min_val": 0, "max_val": 1}
    else:
        sizes = model["graph_module"]["graph"]["tensor_values"]["x"]["sizes"]
        sizes[0]["as_expr"]["expr_str"] = code
    with pytest.raises(gl.GraphlabError, match=r"guard|size expression"):
        gl.load(edited(tmp_path / "m.pt2", "model.json", json.dumps(model)))


def test_a_record_that_is_too_short_is_refused(tmp_path):
    with pytest.raises(gl.GraphlabError, match="too short"):
        gl.load(edited(tmp_path / "m.pt2", "weights/weight_0", b"1234"))

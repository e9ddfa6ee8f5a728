"""The inputs that `gl.verify` makes up, and those that it is given."""

import numpy as np
import pytest

import graphlab as gl
from tests.analysis.programs import branches, program


def samples(graph, **options):
    verdict = gl.verify(graph, graph, **options)
    assert verdict, verdict
    return verdict.samples


def test_dynamic_sizes_vary_and_shared_names_agree():
    graph = program("y = Add(a, b)", "float[N,T] a, float[N,T] b", "float[N,T] y")
    shapes = [(sample["a"].shape, sample["b"].shape) for sample in samples(graph)]
    assert all(a == b and a[0] != a[1] for a, b in shapes) and len(set(shapes[:3])) == 3
    assert {a[0] for a, _ in shapes} >= {0, 1} <= {a[1] for a, _ in shapes}


def test_sizes_that_must_agree_under_other_names_are_found():
    graph = program("y = MatMul(a, b)", "float[M,K] a, float[L,N] b", "float[M,N] y")
    assert len({sample["a"].shape[1] for sample in samples(graph)} - {0, 1}) == 3


def test_an_image_grows_until_its_windows_fit():
    graph = program(
        "y = Conv(x, w)", "float[N,1,H,W] x", "float[N,1,P,Q] y", w=np.ones((1, 1, 20, 20), "f")
    )
    assert all(min(sample["x"].shape[2:]) >= 20 for sample in samples(graph))


def test_ids_stay_inside_their_table_and_masks_are_binary():
    body = "c = Cast<to=6>(ids); e = Gather(table, c); m = Cast<to=1>(mask); y = Mul(e, m)"
    inputs = "int64[64,8] ids, int64[64,8] mask"
    for sample in samples(program(body, inputs, "float[64,8] y", table=np.arange(11, dtype="f"))):
        assert set(sample["ids"].flat) == set(range(11))
        assert set(sample["mask"].flat) == {0, 1} and sample["mask"][:, 0].all()


def test_a_flag_takes_both_branches():
    graph = program(f"y = If{branches('t = Neg(x)', 'e = Abs(x)')}(c)", "float[N,4] x, bool c")
    assert {bool(sample["c"]) for sample in samples(graph)} == {True, False}


def test_an_overridable_initializer_is_overridden():
    gain, inputs = np.ones(4, np.float32), "float[N,4] x, float[4] gain"
    honest = program("y = Mul(x, gain)", inputs, gain=gain)
    assert gl.verify(honest, program("y = Identity(x)", inputs, gain=gain)).ok is False


def test_the_seed_decides():
    graph = program("y = Neg(x)")
    first, again, other = (samples(graph, seed=seed)[0]["x"] for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_given_inputs_are_completed_to_their_sizes(tmp_path):
    graph = program("y = Add(a, b)", "float[N,4] a, float[N,4] b")
    np.savez(tmp_path / "io.npz", **{"in:a": np.ones((9, 4)), "out:0": np.zeros(1)})
    (sample,) = samples(graph, inputs=tmp_path / "io.npz")
    assert sample["a"].dtype == np.float32 and sample["b"].shape == (9, 4)
    assert len(samples(graph, inputs=[{"a": np.ones((n, 4))} for n in (1, 2)])) == 2


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"inputs": {"xx": 1}}, "no input 'xx'; did you mean 'x'"),
        ({"inputs": {"x": np.ones((2, 5))}}, "has the shape N×4, not 2×5"),
        ({"inputs": {"x": [["a"] * 4]}}, "takes float32, not string"),
        ({"inputs": {"x": [[1, 2], [3]]}}, "'x' is not an array"),
        ({"inputs": 3}, "must map names to arrays"),
        ({"inputs": "absent.npz"}, "cannot read absent.npz"),
        ({"inputs": {"arr_0": 1}}, "no input 'arr_0'; the model has x"),
        ({"inputs": __file__}, "is not an .npz file"),
        ({"seed": -1}, "the seed must be"),
        ({"tolerance": -1}, "a tolerance must be"),
        ({"tolerance": {"flaot": 1}}, "no dtype"),
    ],
)
def test_bad_options_are_refused_in_one_line(options, words):
    graph = program("y = Neg(x)")
    with pytest.raises(gl.GraphlabError, match=words):
        gl.verify(graph, graph, **options)


def test_an_archive_with_pickled_objects_is_refused(tmp_path):
    graph = program("y = Neg(x)")
    np.savez(tmp_path / "objects.npz", x=np.array([{}], object))
    with pytest.raises(gl.GraphlabError, match="plain arrays"):
        gl.verify(graph, graph, inputs=tmp_path / "objects.npz")


def test_an_input_too_large_to_make_up_is_not_verified():
    graph = program("y = Neg(x)", "float[100000,100000] x", "float[100000,100000] y")
    assert "too large to make up" in gl.verify(graph, graph).reason


def test_one_program_alone_is_refused():
    with pytest.raises(gl.GraphlabError, match="a trace, or two programs"):
        gl.verify(program("y = Neg(x)"))

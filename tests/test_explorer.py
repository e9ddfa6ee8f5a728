"""The explorer from Python: its state, its script, and a cell that runs again."""

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell

import graphlab as gl
from graphlab import op
from graphlab.explorer import cells, session
from graphlab.ir.hooks.folding import LoadCheck, Refusal

FLOOR = 0.0
LOWER = gl.Rule("lower", lambda x: op.Relu(x), lambda x: op.Max(x, FLOOR))


def text(graph):
    return gl.to_text(graph)


def repeated(explorer, **scope):
    exec(explorer.script(), scope)
    return scope["trace"]


def test_each_state_is_what_find_and_apply_give():
    g = gl.examples.transformer(1)
    before, explorer = text(g), gl.explore(g)
    seen = [before]
    while explorer.matches:
        found = gl.find(explorer.program, explorer.rules)
        assert [m.nodes for m in explorer.matches] == [m.nodes for m in found]
        expected = gl.apply(explorer.program, explorer.matches[-1]).result
        explorer.apply(explorer.matches[-1])
        seen.append(text(explorer.program))
        assert seen[-1] == text(expected) == text(explorer.trace.result)
    assert len(explorer.trace) == len(seen) - 1 >= 3 and gl.verify(explorer.trace).ok
    assert text(repeated(explorer, g=g).result) == seen[-1] and text(g) == before


@pytest.mark.parametrize("kept", [1, 8])
def test_undo_and_redo(monkeypatch, kept):
    monkeypatch.setattr(session, "STATES_KEPT", kept)
    explorer = gl.explore(gl.examples.mlp(), "gemm", LOWER, "dce")
    seen = [text(explorer.program)]
    for choose in (lambda: explorer.matches[0], lambda: LOWER, lambda: "gemm"):
        explorer.apply(choose())
        seen.append(text(explorer.program))
    assert explorer.trace.counts() == {"gemm": 3, "lower": 2} and not explorer.redo()
    for earlier in seen[-2::-1]:
        assert explorer.undo() and text(explorer.program) == earlier
    assert not explorer.undo() and len(explorer.trace) == 0 and len(explorer.matches) == 5
    for later in seen[1:]:
        assert explorer.redo() and text(explorer.program) == later
    explorer.undo()
    explorer.apply(explorer.matches[0])
    assert not explorer.redo() and len(explorer.trace) == 4


def test_a_choice_that_fails_changes_nothing():
    explorer = gl.explore(gl.examples.mlp(), "gemm", gl.Rule("only", lambda x: op.Relu(x)))
    first = explorer.matches[0]
    explorer.apply(first)
    for wrong, problem in [
        (first, "not in this program"),
        ("only", "has no `replace`"),
        ("gelu", "changes nothing"),
        ("gem", "did you mean"),
        (3, "is not a rule"),
    ]:
        with pytest.raises(gl.GraphlabError, match=problem):
            explorer.apply(wrong)
    explorer.program.clear()
    assert len(explorer.trace) == 1 and len(explorer.matches) == 4 and "MatMul" in repr(first)


def test_a_click_that_the_loader_refuses_is_taken_back(monkeypatch):
    class OneGemmAtMost(LoadCheck):
        def __init__(self, root):
            self.root = root

        def refusal(self):
            return Refusal("two", []) if len(self.root.ops("Gemm")) > 1 else None

        def hides_sizes(self, block, op):
            return False

    explorer = gl.explore(gl.examples.mlp(), "gemm")
    hooks = type(explorer.state.root.dialect.folding)
    monkeypatch.setattr(
        hooks, "load_check", lambda _, root, a, rules: (rules and OneGemmAtMost(root)) or None
    )
    clicks = explorer.widget._requests
    for match in explorer.matches[:2]:
        clicks.apply(explorer.pages.key(match))
    assert explorer.widget._frame["ops"] == "8 → 6 ops"
    while not explorer.widget._frame["settled"]:
        clicks.settle()
    assert explorer.widget._frame["ops"] == "8 → 7 ops" and len(explorer.trace) == 1
    assert "would not load" in explorer.widget._frame["notes"][0]


def test_a_rule_that_raises_is_reported_beside_the_program():
    explorer = gl.explore(gl.examples.mlp(), gl.Rule("bad", lambda x: op.Relu(x), lambda x: 1 / 0))
    assert "ZeroDivisionError" in explorer.widget._frame["notes"][0]


def test_names_that_came_and_went_are_not_used_again():
    grow = gl.Rule("grow", lambda x: op.Relu(x), lambda x: op.Abs(op.Relu(x)))
    shrink = gl.Rule("shrink", lambda x: op.Abs(op.Relu(x)), lambda x: op.Relu(x))
    g = gl.examples.mlp()
    explorer = gl.explore(g, grow, shrink)
    for rule in (grow, shrink, grow, grow, shrink):
        explorer.apply(rule)
    assert text(explorer.program) == text(explorer.trace.result)
    assert text(explorer.program) == text(repeated(explorer, g=g).result)


def test_the_rules_of_a_pipeline_are_offered_one_by_one():
    explorer = gl.explore(gl.examples.resnet(), "fuse", gl.passes.fold(max_growth=9))
    assert {match.rule.name for match in explorer.matches} == {"fold_batch_norm", "gemm"}
    explorer.apply("fold")
    assert "gl.passes.fold(max_growth=9" in explorer.script()


def test_the_script_writes_out_what_it_can():
    def halved(x, w):
        return op.MatMul(op.Mul(x, 2.0), np.multiply(w.value, 0.5))

    model, table = gl.examples.mlp(), {"floor": 0.0}
    scaled = gl.Rule("scaled", lambda x, w: op.MatMul(x, w), halved, lambda w: w.is_constant)
    looked_up = gl.Rule("own", lambda x: op.Relu(x), lambda x: op.Max(x, table["floor"]))
    explorer = gl.explore(model, scaled, looked_up, LOWER)
    for rule in (LOWER, looked_up, scaled):
        explorer.apply(next(match for match in explorer.matches if match.rule is rule))
    assert "# From your own code: model, looked_up\n" in explorer.script()
    assert text(repeated(explorer, model=model, looked_up=looked_up).result) == text(
        explorer.program
    )


@pytest.fixture
def run_cell(monkeypatch, tmp_path):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setattr(cells, "_VISITS", {})
    shell = InteractiveShell()
    monkeypatch.setattr("IPython.get_ipython", lambda: shell)
    shell.user_ns.update(gl=gl, op=op, g=gl.examples.mlp())

    def run(code):
        shell.run_cell(code, store_history=True).raise_error()
        return shell.user_ns["explorer"]

    yield run
    shell.restore_sys_module_state()


CELL = "explorer = gl.explore({}, gl.Rule('r', lambda x: op.Relu(x), lambda x: op.{}(x), {}))"


def test_a_cell_that_runs_again_keeps_the_place(run_cell):
    run_cell(CELL.format("g", "Abs", None))
    run_cell("explorer.apply('r')")
    explorer = run_cell(CELL.format("g", "Exp", "lambda x: x.name == 'fc2'"))
    assert "= Exp(fc2)" in text(explorer.program)
    assert len(explorer.trace) == 1 and "1 earlier rewrite" in explorer.notes[0]
    assert len(run_cell(CELL.format("gl.examples.mlp((2, 2, 2, 2, 2))", "Exp", None)).trace) == 0


def test_a_cell_that_makes_choices_does_not_make_them_twice(run_cell):
    cell = CELL.format("g", "Abs", None) + "; explorer.apply(explorer.matches[0])"
    assert [len(run_cell(cell).trace) for _ in range(2)] == [1, 1]


def test_its_picture_marks_the_matches(tmp_path):
    explorer = gl.explore(gl.examples.mlp())
    picture = explorer.draw(tmp_path / "matches.svg").read_text("utf-8")
    assert picture.count('class="box op highlight') == 6 and "gemm × 3" in picture

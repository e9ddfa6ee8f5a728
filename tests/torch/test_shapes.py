"""`set_shapes`, against eager torch."""

import pytest

import graphlab as gl
from tests.torch.archives import PT2, small_module

torch = pytest.importorskip("torch")


class Tagger(torch.nn.Module):
    """It has the batch in a view, in a class token and in a start state."""

    def __init__(self):
        super().__init__()
        self.token = torch.nn.Parameter(torch.randn(1, 1, 6))
        self.lstm = torch.nn.LSTM(6, 4, batch_first=True)

    def forward(self, x):
        batch = len(x)
        steps = torch.cat([self.token.expand(batch, -1, -1), x.flatten(2)], 1)
        return self.lstm(steps)[0].reshape(batch * 4, 4).sin().view(batch, 4, 2, 2)


@pytest.mark.parametrize(("size", "shown", "batches"), [("N", "s0", [1, 7]), (5, 5, [5])])
def test_a_fixed_batch_changes(tmp_path, size, shown, batches):
    net = Tagger().eval()
    graph = gl.load(torch.export.export(net, (torch.randn(1, 3, 2, 3),)))
    result = gl.set_shapes(graph, {"x": (size, 3, 2, 3)})
    assert result.nodes[result.graph["outputs"][0]]["shape"] == (shown, 4, 2, 2)
    gl.save(result, tmp_path / "m.pt2")
    for program in gl.to_torch(result), torch.export.load(tmp_path / "m.pt2"):
        for x in (torch.randn(batch, 3, 2, 3) for batch in batches):
            torch.testing.assert_close(program.module()(x), net(x))


def test_a_free_batch_is_fixed_also_in_blocks():
    result, x = gl.set_shapes(gl.load(PT2), {"x": (3, 2, 2, 2)}), torch.randn(3, 2, 2, 2)
    program = gl.to_torch(result)
    assert not program.range_constraints
    for module in program.graph_module.modules():
        assert all(val.shape == (3, 12) for val in module.graph.output_node().meta["val"])
    torch.testing.assert_close(program.module()(x), small_module()(x))


def test_a_size_that_cannot_work_is_refused():
    sizes = ({0: torch.export.Dim("batch", max=4)},)
    program = torch.export.export(torch.nn.Linear(3, 2), (torch.ones(2, 3),), dynamic_shapes=sizes)
    with pytest.raises(gl.GraphlabError, match="for 0 to 4, not 9"):
        gl.set_shapes(graph := gl.load(program), {"input": (9, 3)})
    with pytest.raises(gl.GraphlabError, match="'linear' works only at the old size"):
        gl.set_shapes(graph, {"input": (None, 5)})

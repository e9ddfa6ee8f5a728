"""A small `.pt2` file that torch wrote, and edited copies of it.

`python -m tests.torch.archives` writes the file anew.
"""

import zipfile
from pathlib import Path

PT2 = Path(__file__).with_name("small.pt2")


def entry_of(suffix):
    with zipfile.ZipFile(PT2) as archive:
        return next(archive.read(name) for name in archive.namelist() if name.endswith(suffix))


def edited(path, suffix, data):
    """A copy of the file in which one entry holds `data`."""
    with zipfile.ZipFile(PT2) as source, zipfile.ZipFile(path, "w") as copy:
        for name in source.namelist():
            copy.writestr(name, data if name.endswith(suffix) else source.read(name))
    return path


def small_module():
    import torch

    class Small(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.norm = torch.nn.Conv2d(2, 3, 1), torch.nn.BatchNorm2d(3)
            self.norm.running_mean.fill_(0.5)
            self.register_buffer("calls", torch.zeros(()))

        def forward(self, x):
            self.calls.add_(1)
            y = self.norm(self.conv(x)).relu_().view(x.shape[0], -1)
            return torch.cond(y.sum() > 0, torch.sin, torch.cos, (y,)) * self.calls

    torch.manual_seed(0)
    return Small().eval()


if __name__ == "__main__":
    import torch

    sizes = ({0: torch.export.Dim("batch")},)
    program = torch.export.export(small_module(), (torch.randn(2, 2, 2, 2),), dynamic_shapes=sizes)
    for module in program.graph_module.modules():
        for node in module.graph.nodes:
            for key in ("stack_trace", "from_node", "source_fn_stack"):  # they hold file paths
                node.meta.pop(key, None)
    torch.export.save(program, PT2)

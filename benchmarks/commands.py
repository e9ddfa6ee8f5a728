"""`graphlab optimize` as a whole process on published models, beside the peers' own."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.exports import published
from benchmarks.running import decoder
from benchmarks.timing import Comparison, command_cost

PEERS = {
    "onnxsim": "import onnx, onnxsim; onnx.save(onnxsim.simplify(source)[0], target)",
    "onnxslim": "import onnx, onnxslim; onnx.save(onnxslim.slim(source), target)",
    "onnxscript": "import onnx_ir; from onnxscript.optimizer import optimize;"
    "onnx_ir.save(optimize(onnx_ir.load(source)), target)",
}
ROUNDS = 7


def _costs(source: Path, target: Path) -> dict[str, tuple[float, float]]:
    """Each tool's best run. They take turns, so that a slow spell of the machine hits them all."""
    commands = {"graphlab": ("-m", "graphlab", "optimize", source, "-o", target)} | {
        peer: ("-c", f"import sys; source, target = sys.argv[1:]; {code}", source, target)
        for peer, code in PEERS.items()
    }
    costs: dict[str, tuple[float, float]] = {}
    for _ in range(ROUNDS):
        for tool, command in commands.items():
            if tool in costs and costs[tool][0] > 4 * costs["graphlab"][0]:
                continue  # too far behind for noise to matter
            cost = command_cost(sys.executable, *command, repeat=1)
            costs[tool] = min(cost, costs.get(tool, cost))
    return costs


def measure() -> Iterator[Comparison]:
    """Two rows a model: the time beside the fastest peer, the memory beside the leanest."""
    models = {name: published(name) for name in ("all-MiniLM-L6-v2", "Piper")}
    for name, source in (models | {"SmolLM2-135M": decoder()}).items():
        with TemporaryDirectory() as scratch:
            theirs = _costs(source, Path(scratch, "optimized.onnx"))
        ours = theirs.pop("graphlab")
        for column, (what, unit) in enumerate((("time", "s"), ("peak memory", "MB"))):
            least, peer = min((cost[column], peer) for peer, cost in theirs.items())
            yield Comparison(f"{name}, {what}", ours[column], peer, least, unit)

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


def measure() -> Iterator[Comparison]:
    """Two rows a model: the time beside the fastest peer, the memory beside the leanest."""
    models = {name: published(name) for name in ("all-MiniLM-L6-v2", "Piper")}
    for name, source in (models | {"SmolLM2-135M": decoder()}).items():
        with TemporaryDirectory() as scratch:
            target, theirs = Path(scratch, "optimized.onnx"), {}
            ours = command_cost(sys.executable, "-m", "graphlab", "optimize", source, "-o", target)
            for peer, code in PEERS.items():
                script = f"import sys; source, target = sys.argv[1:]; {code}"
                command = sys.executable, "-c", script, source, target
                theirs[peer] = command_cost(*command, repeat=1)
                if theirs[peer][0] < 4 * ours[0]:  # near enough for noise to matter
                    theirs[peer] = min(theirs[peer], command_cost(*command, repeat=4))
        for column, (what, unit) in enumerate((("time", "s"), ("peak memory", "MB"))):
            least, peer = min((cost[column], peer) for peer, cost in theirs.items())
            yield Comparison(f"{name}, {what}", ours[column], peer, least, unit)

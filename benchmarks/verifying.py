"""What `graphlab optimize --verify` costs on published models, with no inputs given."""

from __future__ import annotations

import pickle
import resource
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmarks.exports import PUBLISHED, published
from benchmarks.timing import Table, amount, apart, peak_megabytes

REPEAT = 3


def _used() -> float:
    """CPU seconds, with those of the child processes in which risky runs take place."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def _command(source: Path, folder: Path, *options: str) -> tuple[float, float, float]:
    """The seconds of verifying and of the whole process, and its peak. It keeps the inputs."""
    import onnxruntime  # noqa: F401 - which the plain sessions do not count either

    import graphlab as gl
    from graphlab.cli import main

    real, seconds = gl.verify, []

    def verify(*arguments: object, **settings: object) -> object:
        start = _used()
        verdict = real(*arguments, **settings)
        seconds.append(_used() - start)
        (folder / "inputs").write_bytes(pickle.dumps(verdict.samples))
        return verdict

    line = ["graphlab", "optimize", str(source), "-o", str(folder / "out.onnx"), "--verify"]
    with (
        patch.object(gl, "verify", verify),
        patch("sys.argv", [*line, *options]),
        open(folder / "printed", "w") as printed,
        redirect_stdout(printed),
    ):
        try:
            main()
        except SystemExit as end:
            if end.code:
                raise SystemExit(f"{source} was not verified") from None
    return seconds[0], _used(), peak_megabytes()


def _two_sessions(source: Path, folder: Path) -> tuple[float, float]:
    """The seconds to open both models and run them on those inputs, and of the whole process."""
    import onnxruntime

    samples, start = pickle.loads((folder / "inputs").read_bytes()), _used()
    for path in (source, folder / "out.onnx"):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        session = onnxruntime.InferenceSession(path, options)
        for sample in samples:
            session.run(None, sample)
    return _used() - start, _used()


def row(name: str, source: Path, *options: str) -> tuple[str, ...]:
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        runs = [
            (*apart(_command, source, folder, *options), *apart(_two_sessions, source, folder))
            for _ in range(REPEAT)
        ]
    verifying, command, peak, plain, plain_process = map(min, zip(*runs))
    return (
        name,
        amount(source.stat().st_size / 1e6, "MB"),
        amount(plain),
        f"{amount(verifying)} ({verifying / plain:.1f}×)",
        f"{amount(command)} ({command / plain_process:.1f}×)",
        amount(peak, "MB"),
    )


def measure() -> Table:
    from benchmarks.running import decoder

    table: Table = [("Model", "File", "Two sessions", "Verifying", "Whole command", "Peak memory")]
    table += [row(name, published(name)) for name in PUBLISHED]
    table.append(row("SmolLM2-135M", decoder()))
    return [*table, row("SmolLM2-135M, `--opset 23`", decoder(), "--opset", "23")]

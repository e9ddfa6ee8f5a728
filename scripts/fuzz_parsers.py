"""Damages files of each format that graphlab parses itself, under a cap on time and memory.

    python -m scripts.fuzz_parsers [CASES]

Each must load or raise GraphlabError. Anything else is printed, and the exit code is 1.
"""

import random
import re
import resource
import signal
import sys
import tempfile
import traceback
from pathlib import Path

import graphlab as gl
from graphlab.dialects.paddle.passdesc import rules_from_passdesc
from tests.paddle_passes.test_passdesc import SEED as PASSDESC
from tests.torch.archives import PT2, edited, entry_of

SECONDS, SPARE_BYTES = 10, 1 << 30
EXAMPLES = Path(__file__).parents[1] / "gallery" / "examples"
EXTREMES = (b"0", b"-1", b"2147483648", b"99999999999999999999", b"1e999", b"null", b"[]", b'""')


class TooSlow(BaseException):
    """Not an Exception, so that no parser can report it as bad input."""


def targets(folder):
    """Pairs of a file to damage and the function that opens it."""
    for dialect, suffix in (("onnx", ".gl"), ("pir", ".json"), ("paddle", ".pdmodel")):
        for name in ("constant_branch", "layer_norm"):
            source, model = EXAMPLES / dialect / f"{name}.gl", folder / f"{dialect}-{name}{suffix}"
            gl.save(gl.load(source), model)
            typed = folder / f"typed-{model.stem}.gl"
            typed.write_bytes(source.read_bytes())
            yield from ((file, gl.load) for file in (model, typed))
            if (weights := model.with_suffix(".pdiparams")).exists():
                yield weights, gl.load
    (folder / "rules.pb").write_bytes(PASSDESC)
    yield folder / "rules.pb", rules_from_passdesc
    (folder / "whole.pt2").write_bytes(PT2.read_bytes())
    yield folder / "whole.pt2", gl.load
    for entry in ("model.json", "model_weights_config.json"):  # the zip's CRC would shield them
        (folder / entry).write_bytes(entry_of(entry))
        yield folder / entry, open_in_archive


def open_in_archive(file):
    gl.check(gl.load(edited(file.with_suffix(".pt2"), file.name, file.read_bytes())))


def damaged(data, dice):
    start = dice.randrange(len(data))
    end = min(len(data), start + dice.choice((1, 1, 4, 40)))
    numbers = [found.span() for found in re.finditer(rb"\d+", data)] or [(start, end)]
    first, last = dice.choice(numbers)
    return dice.choice(
        [
            data[:start],
            data[:start] + data[end:],
            data[:start] + dice.randbytes(end - start) + data[end:],
            data[:start] + b"\xff" * (end - start - 1) + b"\x7f" + data[end:],
            data[:start] + data[start:end] * dice.choice((2, 3000)) + data[end:],
            data[:first] + dice.choice(EXTREMES) + data[last:],
        ]
    )


def too_slow(*_):
    raise TooSlow


def main(cases=20_000):
    failures = loaded = 0
    with tempfile.TemporaryDirectory() as scratch:
        files = list(targets(Path(scratch)))
        in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + SPARE_BYTES, resource.RLIM_INFINITY))
        signal.signal(signal.SIGPROF, too_slow)
        for seed in range(cases):
            file, opener = files[seed % len(files)]
            original = file.read_bytes()
            file.write_bytes(damaged(original, random.Random(seed)))
            signal.setitimer(signal.ITIMER_PROF, SECONDS)
            try:
                opener(file)
                loaded += 1
            except (Exception, TooSlow) as error:
                if not isinstance(error, gl.GraphlabError) or isinstance(
                    error.__cause__, MemoryError
                ):
                    failures += 1
                    print(f"case {seed}, {file.name}: {traceback.format_exc(limit=-2)}")
            signal.setitimer(signal.ITIMER_PROF, 0)
            file.write_bytes(original)
    print(f"{cases} cases: {loaded} loaded, {failures} failed")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))

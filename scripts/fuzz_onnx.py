"""Puts random ONNX models through random orders of passes, and looks for any harm.

python -m scripts.fuzz_onnx [COUNT] [FIRST_SEED]
"""

import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from tests.onnx_passes import transformers
from tests.onnx_passes.random_models import check_seed


def crashes_untouched(seed: int) -> bool:
    """Whether onnxruntime dies on the model before any pass has run."""
    with ProcessPoolExecutor(1) as worker:
        return isinstance(worker.submit(check_seed, seed, False).exception(), BrokenProcessPool)


def main(count: int = 2000, first: int = 0) -> int:
    steps: Counter[str] = Counter()
    failed = skipped = 0
    worker = ProcessPoolExecutor(1)
    for seed in range(first, first + count):
        try:
            steps.update(worker.submit(check_seed, seed).result())
            steps.update(worker.submit(transformers.check_seed, seed).result())
        except Exception as error:
            if isinstance(error, BrokenProcessPool):
                worker = ProcessPoolExecutor(1)
                if crashes_untouched(seed):
                    skipped += 1
                    continue
            failed += 1
            print(f"seed {seed}: {error!r:.200}", flush=True)
    worker.shutdown()
    print(", ".join(f"{name} {number}" for name, number in steps.most_common()))
    print(f"{count} models, {steps.total()} rewrites, {failed} failed, {skipped} crash the runtime")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:3])))

"""Puts random ONNX models through random orders of passes, and compares in onnxruntime.

python -m scripts.fuzz_onnx [COUNT] [FIRST_SEED]
"""

import sys
from collections import Counter

from tests.onnx_passes.random_models import check_seed


def main(count: int = 2000, first: int = 0) -> int:
    steps: Counter[str] = Counter()
    failed = 0
    for seed in range(first, first + count):
        try:
            steps.update(check_seed(seed))
        except Exception as error:
            failed += 1
            print(f"seed {seed}: {error!r:.300}", flush=True)
    print(", ".join(f"{name} {number}" for name, number in steps.most_common()))
    print(f"{count} models, {steps.total()} rewrites, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:3])))

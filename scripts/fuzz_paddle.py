"""Runs random Paddle programs through random orders of passes, and compares in real Paddle.

python scripts/fuzz_paddle.py [--programs 300] [--first-seed 0] [--format paddle|pir]
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from tests.paddle_passes.random_programs import check_random_program
from tests.paddle_passes.texts import FORMATS


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--programs", type=int, default=300, help="for each format")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--format", choices=FORMATS)
    options = parser.parse_args()
    failures = 0
    for dialect in [options.format] if options.format else FORMATS:
        fired, failed = Counter(), 0
        for seed in range(options.first_seed, options.first_seed + options.programs):
            try:
                fired.update(step.rule for step in check_random_program(dialect, seed))
            except Exception as error:
                failed += 1
                cause = " ".join(str(error).split())[:300]
                print(f"{dialect} seed {seed}: {type(error).__name__}: {cause}", flush=True)
        print(f"{dialect}: {options.programs} programs, {failed} failed, {fired.total()} rewrites")
        print("  " + ", ".join(f"{name} {count}" for name, count in fired.most_common()))
        failures += failed
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())

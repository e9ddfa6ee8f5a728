"""Runs `optimize` on every operator case of the onnx package, and compares in onnxruntime.

python -m scripts.sweep_onnx_cases [PART_OF_A_NAME]
"""

import sys
from collections import Counter

from tests.onnx_passes.operator_cases import check, collect, variants


def main(part: str = "") -> int:
    counts: Counter[str] = Counter()
    for case in collect():
        if part not in case.name:
            continue
        counts["cases"] += 1
        for label, model, feeds in variants(case.model, case.data_sets[0][0]):
            counts["models"] += 1
            try:
                ran, steps = check(case.name, model, feeds)
            except Exception as error:
                counts["failed"] += 1
                print(f"{case.name} ({label}): {error!r:.300}", flush=True)
            else:
                counts.update({"run by onnxruntime": ran, "rewritten and run": ran and steps > 0})
    print(", ".join(f"{number} {what}" for what, number in counts.items()))
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:2]))

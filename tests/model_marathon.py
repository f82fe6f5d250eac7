"""The long run over random models: python -m tests.model_marathon [first seed] [how many]"""

import sys
import time
import warnings

import capacity
from tests.random_models import draw


def main(first=0, count=2000):
    warnings.simplefilter("error")
    faults, slowest = 0, 0.0
    for seed in range(first, first + count):
        began = time.process_time()
        try:
            case = draw(seed)
            best = capacity.solve(case.model, case.k)
            slowest = max(slowest, time.process_time() - began)
            assert best.guarantee == "smooth"
            assert 0 <= best.gap <= 1e-9
            case.check(best)
        except Exception as fault:
            faults += 1
            print(f"seed {seed}: {fault!r}", flush=True)
    print(f"{count} models, {faults} faults; the slowest took {slowest:.1f} s")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))

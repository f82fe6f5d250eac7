"""The long run over random models: python -m tests.model_marathon [first] [how many] [regions]

The models have one parameter, or with the word `regions`, two or three.
"""

import sys
import time
import warnings

import capacity
from tests import random_models, random_regions


def main(first=0, count=2000, draw=random_models.draw):
    warnings.simplefilter("error")
    faults, slowest = 0, (0.0, first)
    for seed in range(first, first + count):
        began = time.process_time()
        try:
            case = draw(seed)
            best = capacity.solve(case.model, case.k)
            slowest = max(slowest, (time.process_time() - began, seed))
            assert best.guarantee == "smooth"
            assert 0 <= best.gap <= case.tol
            case.check(best)
        except Exception as fault:
            faults += 1
            print(f"seed {seed}: {fault!r}", flush=True)
    print(f"{count} models, {faults} faults; the slowest, {slowest[1]}, took {slowest[0]:.1f} s")
    return bool(faults)


if __name__ == "__main__":
    source = random_regions if "regions" in sys.argv else random_models
    sys.exit(main(*map(int, filter(str.isdigit, sys.argv[1:])), draw=source.draw))

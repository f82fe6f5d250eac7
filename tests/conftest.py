import gc
import os

import pytest

# Both are read when their library loads. The suite's workers already fill the cores, and idle BLAS
# threads would spin beside them.
os.environ["MPLBACKEND"] = "Agg"
os.environ["OPENBLAS_NUM_THREADS"] = "1"


@pytest.fixture(scope="module", autouse=True)
def _spare_the_collector():
    """JAX and PyMC hold millions of objects, which each full collection would otherwise visit."""
    gc.freeze()

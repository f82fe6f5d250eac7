"""One BLAS thread for the length of a solve.

NumPy and SciPy each bring a pool of BLAS threads. A loop that calls both on small matrices has the
pools spin against each other, and runs many times slower than on one thread.
"""

import functools
import importlib
import threading
from contextlib import ExitStack

from threadpoolctl import ThreadpoolController


@functools.cache
def _pools() -> ThreadpoolController:
    # A pool is found only once its library is loaded.
    importlib.import_module("scipy.linalg")
    return ThreadpoolController().select(user_api="blas")


class _OneThread:
    """The limit is the whole process's, so the first caller sets it and the last one lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0
        self._limit = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                self._limit.enter_context(_pools().limit(limits=1))
            self._callers += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                self._limit.close()


one_blas_thread = _OneThread()

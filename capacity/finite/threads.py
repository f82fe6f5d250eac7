"""One BLAS thread for the length of a solve.

NumPy and SciPy each bring a pool of BLAS threads. A loop that calls both on small matrices has the
pools spin against each other, and runs many times slower than on one thread.
"""

import functools
import importlib
import threading

from threadpoolctl import LibController, ThreadpoolController


@functools.cache
def _pools() -> list[LibController]:
    # A pool is found only once its library is loaded.
    importlib.import_module("scipy.linalg")
    return ThreadpoolController().select(user_api="blas").lib_controllers


class _OneThread:
    """The limit is the whole process's, so the first caller sets it and the last one lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0
        self._before: list[int] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                # The controller's own `limit` describes each library, which is slow.
                self._before = [pool.get_num_threads() for pool in _pools()]
                for pool in _pools():
                    pool.set_num_threads(1)
            self._callers += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                for pool, threads in zip(_pools(), self._before, strict=True):
                    pool.set_num_threads(threads)


one_blas_thread = _OneThread()

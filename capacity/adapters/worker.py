"""Evaluating a prior in a forked process, where a model written in JAX would hang.

PyMC forks a process for each chain, and a fork inherits JAX's thread pool without its threads.
So such a process starts a fresh interpreter, and asks that.
"""

import os
import pickle
import subprocess
import sys
from typing import Any

import cloudpickle
import jax

from capacity.priors import Prior
from channels.arrays import Floats


class ForkSafe:
    """`prior.log_density_and_gradient`, from whichever process calls it."""

    def __init__(self, prior: Prior) -> None:
        self.prior, self.home = prior, os.getpid()
        self.workers: dict[int, Any] = {}

    def __reduce__(self) -> Any:
        return ForkSafe, (self.prior,)

    def __call__(self, points: Floats) -> tuple[Floats, Floats]:
        if (process := os.getpid()) == self.home:
            return self.prior.log_density_and_gradient(points)
        if process not in self.workers:
            self.workers[process] = self._start()
        worker = self.workers[process]
        pickle.dump(points, worker.stdin)
        worker.stdin.flush()
        if isinstance(answer := pickle.load(worker.stdout), Exception):
            raise answer
        return answer

    def _start(self) -> Any:
        settings = {
            "PYTHONPATH": os.pathsep.join(sys.path),
            "JAX_ENABLE_X64": str(jax.config.read("jax_enable_x64")),
        }
        worker: Any = subprocess.Popen(
            [sys.executable, "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | settings,
        )
        cloudpickle.dump(self.prior, worker.stdin)
        return worker


def serve() -> None:
    """Answer until the chain's process ends, and with it the pipe."""
    questions, answers = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    # Whatever a user's model prints must not mix with the answers.
    os.dup2(2, 1)
    prior = pickle.load(questions)
    while questions.peek(1):
        try:
            answer = prior.log_density_and_gradient(pickle.load(questions))
        except Exception as error:
            answer = error
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    serve()

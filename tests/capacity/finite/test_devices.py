import os
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from capacity.finite import solve_batch, solve_matrix, sweep_matrix
from channels.forms import reading
from channels.forms.resident import Resident
from tests import checker, nasty

ROOT = Path(__file__).parents[3]


def run_together(*argument_lists):
    environment = {**os.environ, "JAX_PLATFORMS": "cpu", "JAX_ENABLE_X64": "0"}
    command = [sys.executable, "-m", "tests.capacity.finite.sharded"]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    children = [
        subprocess.Popen([*command, *arguments], cwd=ROOT, env=environment, **options)
        for arguments in argument_lists
    ]
    try:
        for child in children:
            output = child.communicate(timeout=180)[0]
            assert child.returncode == 0, output
            assert "agreed" in output
    finally:
        for child in children:
            child.kill()
            child.communicate()


def test_rows_sharded_over_four_devices_are_solved_in_place():
    run_together([])


def test_two_processes_agree_with_one_device():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    run_together([port, "0"], [port, "1"])


@pytest.fixture
def as_if_accelerated(monkeypatch):
    monkeypatch.setattr(reading, "_on_devices", lambda matrix: isinstance(matrix, jax.Array))


@pytest.mark.usefixtures("as_if_accelerated")
def test_a_matrix_on_a_device_is_checked_and_solved_there():
    matrix = nasty.sparse(np.random.default_rng(1), (1, 30, 40))[0]
    with jax.enable_x64(True):
        array, doubled = jax.device_put(matrix), jax.device_put(2 * matrix)
    checker.assert_certified(matrix, solve_matrix(array))
    checker.assert_certified(matrix, sweep_matrix(array, tol=1e-3), tol=1e-3)
    with pytest.raises(ValueError, match="row 0 sums to 2"):
        solve_matrix(doubled)


def test_large_host_work_goes_to_an_accelerator(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(reading, "ACCELERATED_ENTRIES", 100)
    matrices = nasty.plain(np.random.default_rng(2), (200, 30, 4))
    assert isinstance(reading.read_matrix(matrices[0]).form, Resident)
    checker.assert_certified(matrices[0], solve_matrix(matrices[0]))
    narrow = jax.numpy.float32(matrices)
    checker.assert_batch_certified(narrow, solve_batch(narrow))

"""Other software for the capacity of a matrix, each at its best and judged by its true gap.

A peer's tolerance is tightened until the prior that it returns meets the gap, and only that last
run is timed. Peers run in a child process, which is stopped once it is slower than the best so far.
"""

import contextlib
import functools
import importlib.util
import math
import multiprocessing
import warnings
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np
import scipy

from benchmarks.timing import once

# The conic solvers are fastest on a sparse matrix without the entries below this.
CONIC_FLOOR = 1e-14
# Iterations in NumPy underflow to wrong answers unless entries below this are zeroed.
SWEEP_FLOOR = 1e-200
# A run shorter than this, in seconds, is repeated and its best time kept.
BRIEF = 0.2
SLOW = 2.0
# The tolerances that a peer is given, as multiples of the gap.
TIGHTENING = np.array([10, 1, 1e-1, 1e-2, 1e-3, 1e-4])
NEAR = 10

# Costs of shape (c, N), and the budgets (c,) that their means may not exceed.
Limits = tuple[np.ndarray, np.ndarray] | None


class Result(NamedTuple):
    """A peer's time in seconds, and the true gap in nats of the prior that it returned."""

    name: str
    seconds: float
    gap: float


def true_gap(matrix: Any, weights: np.ndarray, limits: Limits = None) -> float:
    """max D − p·D. Under limits, the gap at the best multipliers, plus any overspending."""
    rows = scipy.sparse.csr_array(matrix)
    weights = np.maximum(np.ravel(weights), 1e-300)
    weights = weights / weights.sum()
    mixture = np.maximum(weights @ rows, 1e-308)
    redundancy = -_entropies(rows) - rows @ np.log(mixture)
    excess = redundancy - weights @ redundancy
    if limits is None:
        return float(excess.max())
    spent = limits[0] - limits[1][:, None]
    tight = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    terms = -np.column_stack([np.ones(len(weights)), spent.T])
    program = scipy.optimize.linprog(np.eye(len(spent) + 1)[0], terms, -excess, options=tight)
    multipliers = program.x[1:]
    overspent = multipliers @ np.maximum(spent @ weights, 0)
    return float(max((excess - multipliers @ spent).max(), 0) + overspent)


def _entropies(rows: Any) -> np.ndarray:
    terms = rows.copy()
    terms.data = scipy.special.entr(terms.data)
    return terms.sum(axis=1)


def _conic_rows(matrix: Any) -> Any:
    rows = scipy.sparse.csr_array(matrix, copy=True)
    rows.data[rows.data < CONIC_FLOOR] = 0
    rows.eliminate_zeros()
    return rows[:, np.unique(rows.indices)]


def _primal(matrix: Any, limits: Limits, **options: Any) -> np.ndarray:
    import cvxpy

    rows = _conic_rows(matrix)
    weights = cvxpy.Variable(rows.shape[0], nonneg=True)
    information = cvxpy.sum(cvxpy.entr(rows.T @ weights)) - _entropies(rows) @ weights
    budgets = [] if limits is None else [limits[0] @ weights <= limits[1]]
    cvxpy.Problem(cvxpy.Maximize(information), [cvxpy.sum(weights) == 1, *budgets]).solve(**options)
    return weights.value


def _scs(matrix: Any, tol: float, limits: Limits) -> np.ndarray:
    return _primal(matrix, limits, solver="SCS", eps_abs=tol, eps_rel=tol)


def _ecos(matrix: Any, tol: float, limits: Limits) -> np.ndarray:
    return _primal(
        matrix, limits, solver="ECOS", abstol=tol, reltol=tol, feastol=tol, max_iters=500
    )


def _clarabel(matrix: Any, tol: float, limits: Limits) -> np.ndarray:
    """The dual: the least Σ exp(y) under which no row's divergence from exp(y) is positive."""
    import cvxpy

    rows = _conic_rows(matrix)
    logs = cvxpy.Variable(rows.shape[1])
    charged = rows @ logs
    if limits is not None:
        charged += (limits[0].T - limits[1]) @ cvxpy.Variable(len(limits[1]), nonneg=True)
    covered = charged >= -_entropies(rows)
    cvxpy.Problem(cvxpy.Minimize(cvxpy.sum(cvxpy.exp(logs))), [covered]).solve(
        solver="CLARABEL", tol_gap_abs=tol, tol_gap_rel=tol, tol_feas=tol
    )
    return covered.dual_value


def _sweep_rows(matrix: Any) -> np.ndarray:
    rows = matrix.toarray() if scipy.sparse.issparse(matrix) else matrix
    rows = np.where(rows < SWEEP_FLOOR, 0.0, rows)
    return rows[:, rows.any(axis=0)]


def _qif(matrix: Any, tol: float, limits: Limits) -> np.ndarray:
    import qif

    return qif.measure.shannon.add_capacity(_sweep_rows(matrix), md=tol / math.log(2), mrd=0)[1]


def _dit(matrix: Any, tol: float, limits: Limits) -> np.ndarray:
    from dit.algorithms.channelcapacity import channel_capacity

    # It stops on the change in information, which goes as the square of the gap.
    return channel_capacity(_sweep_rows(matrix), rtol=0, atol=tol**2)[1]


PEERS: dict[str, Callable[[Any, float, Limits], np.ndarray]] = {
    "SCS": _scs,
    "Clarabel": _clarabel,
    "ECOS": _ecos,
    "qif": _qif,
    "dit": _dit,
}
CONIC = ("SCS", "Clarabel", "ECOS")


def _attempts(name: str, matrix: Any, gap: float, limits: Limits, pipe: Connection) -> None:
    """In the child: ever tighter runs, each announced before it starts and reported after."""
    warnings.simplefilter("ignore")
    peer = PEERS[name]
    peer(np.array([[0.9, 0.1], [0.2, 0.8]]), 1e-3, None)

    def run(tol: float) -> tuple[float, np.ndarray]:
        return once(lambda: peer(matrix, tol, limits))

    for tol in gap * TIGHTENING:
        pipe.send(None)
        seconds, weights = run(tol)
        pipe.send(seconds)
        reached = true_gap(matrix, weights, limits)
        if reached <= gap and seconds < BRIEF:
            seconds = min(seconds, *(run(tol)[0] for _ in range(3)))
        pipe.send(Result(name, seconds, reached))


def _quietly(*arguments: Any) -> None:
    # A peer that fails has lost, and the closed pipe says so.
    with contextlib.suppress(Exception):
        _attempts(*arguments)


@functools.cache
def _context() -> Any:
    # Forking this process would copy JAX's threads; a server has the peers imported and none.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["__main__", "cvxpy", "qif", "dit", "scipy.optimize"])
    return context


def _results(name: str, matrix: Any, gap: float, limits: Limits, cap: float) -> Iterator[Result]:
    ours, theirs = _context().Pipe(duplex=False)
    child = _context().Process(target=_quietly, args=(name, matrix, gap, limits, theirs))
    child.start()
    theirs.close()
    reached = math.inf
    try:
        while ours.recv() is None and ours.poll(cap):
            ours.recv()
            yield (result := ours.recv())
            # A slow peer is given up once a tighter tolerance no longer helps it.
            if result.gap <= gap or (result.seconds > SLOW and result.gap > reached / 2):
                return
            reached = result.gap
    except EOFError:
        return
    finally:
        child.kill()
        child.join()


def fastest_peer(
    matrix: Any,
    gap: float = 1e-9,
    *,
    limits: Limits = None,
    cap: float = 10.0,
    names: Sequence[str] = tuple(PEERS),
) -> Result:
    """The peer that reaches a true gap of `gap` soonest, trying them in the order of `names`.

    If none does in `cap` seconds a run, the result is the quickest run within ten times the gap; or
    else the run that came nearest; or else "none", with time `cap`.
    """
    if not all(map(importlib.util.find_spec, ["cvxpy", "qif", "dit"])):
        raise SystemExit("The benchmarks need the peers: pip install '.[peers]'")
    results = [Result("none", cap, math.inf)]
    for name in names:
        if limits is None or name in CONIC:
            allowed = min([cap, *(each.seconds for each in results if each.gap <= gap)])
            results += _results(name, matrix, gap, limits, allowed)
    for reach in gap, NEAR * gap:
        if within := [each for each in results if each.gap <= reach]:
            return min(within, key=lambda each: each.seconds)
    return min(results, key=lambda each: each.gap)


def fastest_loop(matrices: np.ndarray, gap: float = 1e-9) -> Result:
    """The least mean time of a peer that is called on each matrix, at one tolerance for all.

    A peer counts when nine results in ten meet the gap. dit, which may never stop, does not run.
    """
    best = Result("none", math.inf, math.nan)
    with warnings.catch_warnings(action="ignore"):
        for name in (*CONIC, "qif"):
            PEERS[name](matrices[0], gap, None)
            for tol in gap * TIGHTENING:
                seconds, priors = once(
                    lambda n=name, t=tol: [PEERS[n](w, t, None) for w in matrices]
                )
                gaps = list(map(true_gap, matrices, priors))
                if (seconds := seconds / len(matrices)) > best.seconds:
                    break
                if np.quantile(gaps, 0.9) <= gap:
                    best = Result(name, seconds, max(gaps))
                    break
    return best

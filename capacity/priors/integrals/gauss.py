"""Adaptive Gauss rules over finite intervals, for many rows of states at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from capacity.priors.integrals.states import DOUBT, MEANS, WEIGHT, merge, weightless
from capacity.priors.line import panels as pieces
from channels.arrays import Bools, Floats, Ints

ORDER = 16
NODES, WEIGHTS = legendre.leggauss(ORDER)
_TO_LEGENDRE = np.linalg.inv(legendre.legvander(NODES, ORDER - 1))
TO_LAST_TERMS = _TO_LEGENDRE[-2:]
TO_FINE = legendre.legvander(np.linspace(-1, 1, 41), ORDER - 1) @ _TO_LEGENDRE
# At a kink a function rises about this many times its last Legendre terms above their sum.
KINK = 8
# There halving gains little, and a panel that passes may still leave up to this error.
AT_A_KINK = 5e-6
MAX_HALVINGS = 40
# An integrand that needs more panels than this at once is noise, which halving does not cure.
MOST_PANELS = 24
# So is an error under this that stays in both halves of a panel.
NOISE = 1e-3


class Rule(NamedTuple):
    """The `panels` to start from, each row's `last_terms`, and a `floor` for log weights."""

    panels: int
    last_terms: Floats
    floor: float


def adapt(read: Callable[[Ints, Floats], Floats], rows: Ints, ends: Floats, rule: Rule) -> Floats:
    """Gauss's rule on panels that are halved until the last Legendre terms are negligible."""
    count, last_terms, floor = rule
    n, edges = len(rows), pieces.place(ends, np.linspace(-1, 1, count + 1))
    panels = np.stack([edges[:, :-1], edges[:, 1:]], axis=-1).reshape(-1, 2)
    owners, unresolved = np.repeat(np.arange(n), count), np.full(n, -np.inf)
    total, inherited = np.empty((0, 0)), np.empty(0)
    for halvings in range(MAX_HALVINGS + 1):
        values = read(rows[owners], pieces.place(panels, NODES))
        logs = values[..., WEIGHT] + np.log(np.diff(panels) / 2)
        failed = ~(logs < np.inf) | (logs > -np.inf) & ~np.isfinite(values[..., :-1]).all(axis=-1)
        logs[failed] = -np.inf
        values = np.where((logs > -np.inf)[..., None], values, 0)
        values[..., WEIGHT] = logs + np.log(WEIGHTS)
        parts = merge(values.reshape(logs.size, -1), np.arange(logs.size) // ORDER, len(logs))
        total = total if halvings else weightless(n, parts.shape[1])
        best = merge(np.vstack([total, parts]), np.append(np.arange(n), owners), n)[owners]

        shares, allowed = np.exp(logs - best[:, WEIGHT:]), last_terms[rows[owners]]
        spreads = values - best[:, None]
        spreads[..., WEIGHT] = 1
        error = abs(TO_LAST_TERMS @ (shares[..., None] * spreads[..., MEANS.start :])).max(
            axis=(1, 2)
        )
        hidden = _may_hide_a_peak(np.maximum(logs - best[:, WEIGHT:], floor), allowed)
        rough = error > allowed
        split = rough | hidden
        if halvings > 1:
            stalled = (error > inherited / 8) & (error < NOISE)
            split &= ~np.tile(stalled.reshape(2, -1).all(axis=0), 2)
        split &= (np.bincount(owners)[owners] <= MOST_PANELS) & (halvings < MAX_HALVINGS)
        # Where the model fails, it may hide as much weight as it shows at the next node.
        beside = (failed[:, 1:] * shares[:, :-1] + failed[:, :-1] * shares[:, 1:]).max(axis=1)
        left = np.where(rough, error, 0) + np.where(hidden, allowed, 0)
        if halvings > 1:
            left += np.where(error > inherited / 16, np.minimum(error / 10, AT_A_KINK), 0)
        left += 2 * beside * failed.mean(axis=1)
        np.logaddexp.at(unresolved, owners[~split], (np.log(left) + best[:, WEIGHT])[~split])
        total = merge(np.vstack([total, parts[~split]]), np.append(np.arange(n), owners[~split]), n)
        panels, owners = pieces.halves(panels[split]), np.tile(owners[split], 2)
        inherited = np.tile(error[split], 2)
        if not len(panels):
            break
    total[:, DOUBT] += np.nan_to_num(np.exp(unresolved - total[:, WEIGHT]))
    return total


def _may_hide_a_peak(logs: Floats, allowed: Floats) -> Bools:
    """Whether each panel may hold weight between its nodes, as the log weight shows."""
    known = np.where(logs > -np.inf, logs, np.nan)
    logs = np.fmax(known, np.fmin.reduce(known, axis=1, keepdims=True))
    highest = (logs @ TO_FINE.T).max(axis=1) + KINK * abs(logs @ TO_LAST_TERMS.T).max(axis=1)
    return highest > np.maximum(logs.max(axis=1) + 2, np.log(allowed))

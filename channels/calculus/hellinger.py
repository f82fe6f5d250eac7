"""The Hellinger distance between a model's laws at two points."""

import numpy as np

from channels.arrays import Floats
from channels.model import Model


def squared_hellinger(model: Model, a: Floats, b: Floats) -> Floats:
    """H² = ½ ∫ (√p(x|a) − √p(x|b))² dx, (n,). It lies in [0, 1], and is I h²/8 for a small step."""
    total = np.zeros(len(a))
    with np.errstate(all="ignore"):
        for nodes, log_weights in (model.rule(a), model.rule(b)):
            # (√p − √q)²/(p + q) is bounded, and in this form keeps its digits where p ≈ q.
            gap = -np.abs(model.log_prob(nodes, a) - model.log_prob(nodes, b))
            share = np.nan_to_num(np.expm1(gap / 2) ** 2 / (1 + np.exp(gap)))
            total += (np.exp(log_weights) * share).sum(axis=1) / 2
    return total

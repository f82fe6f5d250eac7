"""Whether the squared Hellinger distance from θ to θ+h goes as h²."""

import numpy as np

from channels.calculus.probes import once_per_model, probes
from channels.model import Model


class NotRegular(ValueError):
    """What was asked for rests on Fisher information, which this model does not have."""


@once_per_model
def irregularity(model: Model) -> str | None:
    """Why a model is not regular, in words; None if it is."""
    breaks = model.breaks(probes(model.space, 5))
    if breaks is None or np.all(breaks == breaks[0]):
        return None
    return "an edge of its density moves with the parameter"

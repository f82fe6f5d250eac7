"""Numbers that carry their sampling error."""

from typing import Any

import numpy as np

from channels.arrays import Floats


class Estimate(float):
    """A float with a `standard_error`, which is zero unless data sets were sampled."""

    standard_error = 0.0


class Estimates(np.ndarray):
    """An array with a `standard_error` for each entry. What is computed from it is plain."""

    standard_error: Floats

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()] if return_scalar else np.asarray(array)

    def __getitem__(self, index: Any) -> Any:
        return np.asarray(self)[index]

    def __reduce__(self) -> Any:
        errors = getattr(self, "standard_error", None)
        values = np.asarray(self)
        return values.__reduce__() if errors is None else (with_errors, (values, errors))

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def with_errors(values: Floats, errors: Floats) -> Any:
    """The values, as a float if they have no axes."""
    result: Any = values.view(Estimates) if values.ndim else Estimate(values)
    result.standard_error = errors if values.ndim else float(errors)
    return result

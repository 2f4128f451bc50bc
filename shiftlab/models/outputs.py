"""The check that keeps NaN out of a fitted object's concrete outputs."""

import numpy as np
from jaxtyping import ArrayLike

from shiftlab.checks import Numbers
from shiftlab.errors import ConvergenceError, InputError
from shiftlab.tracing import is_traced


def require_no_nan(values: Numbers, converged: ArrayLike = True, name: str = "x") -> Numbers:
    """Return `values`, a result for each row of the argument `name`, unless a concrete one is NaN.

    `converged` is the flag of the fit that computed them.
    """
    if is_traced(values, converged):
        return values
    is_nan = np.isnan(np.asarray(values))
    if not is_nan.any():
        return values
    if not np.all(converged):
        raise ConvergenceError(
            "This fit has converged=False, and its results are NaN. Repeat it outside jit, vmap "
            "and grad for an error that names the cause."
        )
    row_index = np.argwhere(np.atleast_1d(is_nan))[0, 0]
    raise InputError(
        f"The result for row {row_index} of {name} is NaN: the row overflows {values.dtype}, or "
        "the fitted function is not defined there. Remove or rescale that row."
    )

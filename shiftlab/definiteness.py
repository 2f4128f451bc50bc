"""Checking that a user's kernel is positive semidefinite."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from shiftlab import factorize
from shiftlab.checks import Numbers
from shiftlab.errors import InputError
from shiftlab.kernels import Kernel, Rows, is_built_in
from shiftlab.tracing import compiled, frozen, is_traced

DEFINITENESS_ROWS = 128
DEFINITENESS_TOLERANCE = 1e-4
"""The asymmetry or negative eigenvalue that counts as rounding, relative to the largest one."""


def require_positive_semidefinite(kernel: Kernel, x: Numbers) -> Numbers:
    """Return `x`, unless a user's kernel is not positive semidefinite on a subsample of its rows.

    Under a trace, where nothing can raise, `x` is then NaN. Built-in kernels cost nothing.
    """
    if is_built_in(kernel):
        return x
    subsample = x[:: -(-len(x) // DEFINITENESS_ROWS)]
    asymmetry, min_eigenvalue = _measure_definiteness(*frozen((kernel, subsample)))
    if is_traced(min_eigenvalue):
        is_valid = jnp.maximum(asymmetry, -min_eigenvalue) <= DEFINITENESS_TOLERANCE
        return x * jnp.where(is_valid, 1, jnp.nan).astype(x.dtype)
    if np.isnan(float(asymmetry + min_eigenvalue)):
        cause = "has NaN or infinite entries"
    elif asymmetry > DEFINITENESS_TOLERANCE:
        cause = "is not symmetric"
    elif min_eigenvalue < -DEFINITENESS_TOLERANCE:
        cause = f"has an eigenvalue of {float(min_eigenvalue):.2g} times the largest in magnitude"
    else:
        return x
    raise InputError(
        f"kernel is not positive semi-definite: its matrix on {len(subsample)} of the rows "
        f"{cause}. A kernel measures similarity, so replace a distance d by exp(-d), or use one "
        "from shiftlab.kernels."
    )


@compiled
def _measure_definiteness(kernel: Kernel, x: Rows) -> tuple[Array, Array]:
    """The Gram matrix's asymmetry and its smallest eigenvalue, both relative to its scale."""
    gram = frozen(kernel.gram(x, x))
    tiny = jnp.finfo(gram.dtype).tiny
    gram = gram / (jnp.abs(gram).mean() + tiny)
    eigenvalues, _ = factorize.eigh(gram)
    return jnp.abs(gram - gram.T).mean(), eigenvalues[0] / (jnp.abs(eigenvalues).max() + tiny)

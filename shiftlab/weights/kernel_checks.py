"""The check of a user's kernel in estimators that use it as a basis function or a density."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from shiftlab.errors import InputError
from shiftlab.kernels import Gaussian, Kernel, Laplace, Matern
from shiftlab.tracing import compiled, frozen, is_traced

TOLERANCE = 1e-3
"""The violation that counts as rounding, relative to the largest value of the kernel."""


def require_similarity(
    kernel: Kernel, x: Float[Array, "n d"], *, non_negative: bool
) -> Float[Array, "n d"]:
    """Return `x`, unless |k(a, b)| > √(k(a, a)·k(b, b)) for two of its rows, as for a distance.

    This is weaker than positive semi-definiteness, and allows kernels such as Epanechnikov's. With
    `non_negative`, a negative value is an error too. Under a trace, `x` is then NaN.
    """
    if type(kernel) in (Gaussian, Laplace, Matern):
        return x
    is_similarity, min_value, has_negative = _inspect_gram(*frozen((kernel, x)))
    if is_traced(is_similarity):
        return jnp.where(is_similarity & ~(has_negative & non_negative), x, jnp.nan)
    if not is_similarity:
        raise InputError(
            "kernel is not positive semi-definite, and not a similarity either: it must be finite, "
            "not always 0, and satisfy |k(a, b)| <= sqrt(k(a, a) * k(b, b)). Replace a distance d "
            "by exp(-d), or use a kernel from shiftlab.kernels."
        )
    if non_negative and has_negative:
        raise InputError(
            f"kernel has negative values, down to {float(min_value):.3g}, but this estimator uses "
            "it as a density. Use a non-negative kernel such as Gaussian, or use logistic or kmm."
        )
    return x


@compiled
def _inspect_gram(kernel: Kernel, x: Array) -> tuple[Array, Array, Array]:
    """Whether the kernel is a similarity on `x`, its minimum, and whether that is negative."""
    gram = frozen(kernel.gram(x, x))
    norms = jnp.sqrt(jnp.diagonal(gram))
    tolerance = TOLERANCE * jnp.abs(gram).max()
    is_bounded = (jnp.abs(gram) <= jnp.outer(norms, norms) + tolerance).all()
    return is_bounded & jnp.isfinite(gram).all() & (tolerance > 0), gram.min(), gram.min() < 0

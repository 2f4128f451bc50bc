"""Mixing component shift: targets that are averages over the sources."""

import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from shiftlab import checks, factorize
from shiftlab.errors import InputError
from shiftlab.tracing import compiled, is_traced, nan_unless


class Aggregate(eqx.Module):
    """A normal distribution for each row.

    Attributes:
        mean: Of shape (n,), or (n, k) for k targets.
        covariance: The variances, of shape (n,), or matrices, of shape (n, k, k).
    """

    mean: Array
    covariance: Array

    def log_density(self, y: Any) -> Float[Array, " n"]:
        """log p(y | x) at each row."""
        y = checks.matrix(y, "y")
        if y.size != self.mean.size or len(y) != len(self.mean):
            raise InputError(f"y must have the shape {self.mean.shape}, not {y.shape}.")
        log_density = _log_density(self, checks.cast(y, checks.float_type(self.mean, y), "y"))
        if not is_traced(log_density) and (is_nan := np.isnan(np.asarray(log_density))).any():
            raise InputError(
                f"The covariance of row {is_nan.argmax()} is singular, so y has no density there. "
                "Give `aggregate` variances above 0, or positive definite matrices."
            )
        return log_density


@compiled
def _log_density(normal: Aggregate, y: Array) -> Array:
    def one(residual: Array, covariance: Array) -> Array:
        inverse = factorize.small_inverse_factor(covariance)
        terms = 2 * jnp.log(jnp.diagonal(inverse)) - (inverse @ residual) ** 2
        return jnp.sum(terms - math.log(2 * math.pi)) / 2

    residuals = y - normal.mean.reshape(y.shape)
    return jax.vmap(one)(residuals, normal.covariance.reshape(*y.shape, -1))


def aggregate(responsibilities: Any, means: Any, covariances: Any) -> Aggregate:
    """The normal distribution (1.18), with μ = Σₛ P(s | x) μₛ and Σ = Σₛ P(s | x) Σₛ.

    Args:
        responsibilities: P(s | x), of shape (n, sources). Each row is scaled to sum to 1.
        means: Each source's mean at each row: (n, sources), or (n, sources, k) for k targets.
        covariances: Variances of shape (n, sources), or matrices of shape (n, sources, k, k).
            Leave out the first axis if they are the same at every row.

    >>> float(aggregate([[0.25, 0.75]], [[0.0, 4.0]], [1.0, 2.0]).covariance[0])
    1.75
    """
    shares = checks.matrix(responsibilities, "responsibilities")
    means, covariances = checks.numeric(means, "means"), checks.numeric(covariances, "covariances")
    if means.shape[:2] != shares.shape or means.ndim > 3:
        raise InputError(
            f"means must have the shape {shares.shape} of the responsibilities, with one more axis "
            f"for several targets, not {means.shape}."
        )
    full = means.shape + means.shape[2:]
    if covariances.shape not in (full, full[1:]):
        raise InputError(
            f"covariances must have the shape {full} or {full[1:]}, not {covariances.shape}."
        )
    if not is_traced(shares) and ((shares < 0).any() or not shares.any(axis=1).all()):
        raise InputError("responsibilities must be ≥ 0, with one above 0 in every row.")
    if not is_traced(covariances):
        least = covariances if means.ndim == 2 else np.linalg.eigvalsh(covariances)
        if (least < -1e-6 * np.abs(least).max()).any():
            raise InputError("covariances must be ≥ 0, or positive semidefinite matrices.")
    dtype = checks.float_type(shares, means, covariances)
    return combine(*(array.astype(dtype) for array in (shares, means, covariances)))


@compiled
def combine(shares: Array, means: Array, covariances: Array) -> Aggregate:
    """`aggregate`, for arrays that are already checked."""
    shares = nan_unless(shares >= 0, shares) / jnp.sum(shares, axis=1, keepdims=True)
    covariances = jnp.broadcast_to(covariances, means.shape + means.shape[2:])
    return Aggregate(*(jnp.einsum("ns,ns...->n...", shares, own) for own in (means, covariances)))

"""Symmetric positive definite systems, given as a matrix or as a product."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from shiftlab import factorize
from shiftlab.backend import namespace
from shiftlab.tracing import divide


class Uneven(NamedTuple):
    """A product whose unknowns differ in scale, with its positive diagonal to precondition by."""

    product: Callable[[Array], Array]
    diagonal: Array

    def __call__(self, vector: Array) -> Array:
        return self.product(vector)


Symmetric = Array | Callable[[Array], Array] | Uneven
"""A matrix over the flattened unknowns, or the function that multiplies by it."""


def solve(system: Symmetric, vector: Array, tolerance: ArrayLike, damping: ArrayLike = 0) -> Array:
    """(system + damping·I)⁻¹ vector: by Cholesky for a matrix, else by conjugate gradients.

    `tolerance` is the relative residual at which conjugate gradients stop. They also stop where
    the system proves not to be positive definite, and what they have then still points downhill.
    """
    if not callable(system):
        damped = system + damping * jnp.eye(len(system), dtype=vector.dtype)
        return factorize.solve(damped, vector.ravel()).reshape(vector.shape)
    if isinstance(system, Uneven):
        # Half of Jacobi's scaling: all of it would scatter the eigenvalues that a ridge clusters.
        scale = system.diagonal**-0.25

        def even(v: Array) -> Array:
            return scale * (system(scale * v) + damping * scale * v)

        return scale * solve(even, scale * vector, tolerance)

    goal = tolerance**2 * jnp.sum(vector**2)

    def step(carry: tuple) -> tuple:
        state, length = conjugate_step(lambda v: system(v) + damping * v, carry[0])
        more = (length > 0) & (jnp.sum(state[1] ** 2) > goal) & (carry[1] < 10 * vector.size + 100)
        return state, carry[1] + 1, more

    start = ((jnp.zeros_like(vector), vector, vector), 0, jnp.bool_(True))
    answer = jax.lax.while_loop(lambda carry: carry[-1], step, start)[0][0]
    return jnp.where(jnp.any(answer != 0) | (goal == 0), answer, jnp.nan)


def conjugate_step(product: Callable[[Array], Array], state: tuple) -> tuple[tuple, Array]:
    """Advance (answer, residual, direction). The step's length is 0 unless the curvature is > 0."""
    answer, residual, direction = state
    image, size = product(direction), (residual**2).sum()
    length = namespace(size).maximum(divide(size, (direction * image).sum()), 0)
    residual = residual - length * image
    turned = residual + divide((residual**2).sum(), size) * direction
    return (answer + length * direction, residual, turned), length

"""Derivatives of a solution from its optimality condition, not from the loop that found it."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from shiftlab.solvers import linear
from shiftlab.tracing import epsilon, frozen, nan_unless, with_derivative_of


def with_nan_derivative_unless[Tree](converged: Bool[Array, ""], tree: Tree) -> Tree:
    """The float arrays in `tree`, whose derivatives are NaN unless `converged`."""

    def guard(leaf: Array) -> Array:
        return with_derivative_of(leaf, leaf * nan_unless(converged, jnp.ones((), leaf.dtype)))

    return jax.tree.map(guard, tree)


def implicit(
    residual: Callable[[Array], Array],
    point: Array,
    converged: Bool[Array, ""],
    jacobian: Callable[[], linear.Symmetric] | None = None,
) -> Array:
    """`point`, differentiable as the root of `residual` in whatever that function closes over.

    With residual(x, p) = 0, the derivative is dx = −(∂residual/∂x)⁻¹ (∂residual/∂p) dp. It is NaN
    if the solve or the linear system did not converge, in that `vmap` lane alone.

    Args:
        residual: The optimality condition. Its Jacobian must be symmetric positive semidefinite.
        point: A root, found in any way.
        converged: Whether `point` can be trusted.
        jacobian: Builds that Jacobian at `point`, where a matrix beats conjugate gradients.
    """
    point = frozen(point)
    tolerance = epsilon(point) ** 0.75

    def solve(product: Callable[[Array], Array], vector: Array) -> Array:
        system = product if jacobian is None else jacobian()
        answer = linear.solve(system, vector, tolerance)
        if not callable(system):
            return jnp.where(converged, answer, jnp.nan)
        miss = jnp.sum((product(answer) - vector) ** 2)
        return jnp.where(
            converged & (miss <= tolerance**0.75 * jnp.sum(vector**2)), answer, jnp.nan
        )

    def tangent(product: Callable[[Array], Array], vector: Array) -> Array:
        return jax.lax.custom_linear_solve(product, vector, solve, symmetric=True)

    return jax.lax.custom_root(lambda x: residual(x), point, lambda _, root: root, tangent)

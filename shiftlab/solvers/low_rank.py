"""A low-rank quadratic plus a ridge over a `BoxSum`, solved in as many unknowns as its rank."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from shiftlab.solvers.newton import Smooth, minimize
from shiftlab.solvers.projections import BoxSum, Face
from shiftlab.solvers.solution import Solution, raise_unless_converged
from shiftlab.tracing import divide, with_derivative_of

BLOCK = 256


class LowRankDual(Smooth):
    """The dual of  min ½‖Ux − target‖² + linear·x + ½·ridge·‖x − center‖²  over `constraint`.

    Its unknown w stands for Ux − target. Given w, the best x is one projection. The dual is
    strongly convex and piecewise quadratic, so Newton's method ends once it has found the face.
    """

    factor: Float[Array, "rank n"]
    target: Float[Array, " rank"]
    linear: Float[Array, " n"]
    ridge: Float[Array, ""]
    center: Float[Array, " n"]
    constraint: BoxSum

    def __call__(self, x: Array) -> Array:
        return self.evaluate(x)[0]

    def evaluate(self, x: Array) -> tuple[Array, Array, tuple[Array, Face]]:
        """The dual's value and gradient, then the best primal point with its face."""
        best, face = self.constraint.nearest(self._unconstrained(x), self.center)
        miss, move = self.factor @ best - self.target, best - self.center
        rest = jnp.sum(move * (self.linear + self.ridge * move / 2))
        return jnp.sum(x * (x / 2 - miss)) - rest, x - miss, (best, face)

    def hessian(self, at: tuple[Array, Face]) -> Array:
        """I + U J Uᵀ / ridge, where J is the Jacobian of the projection."""
        normal = self.constraint.normal_within(at[1])
        mean = divide(self.factor @ normal, jnp.sum(normal**2))
        spread = self._spread(at[1].free, mean, normal)
        return jnp.eye(len(mean), dtype=mean.dtype) + spread / self.ridge

    def _spread(self, free: Array, mean: Array, normal: Array) -> Array:
        return _scatter_matrix(self.factor, free, mean, normal)

    @raise_unless_converged("Raise max_steps or ridge, or use float64.")
    def solve(self, max_steps: int) -> Solution:
        """The primal solution. Its `image` is Ux − target."""
        found, (best, face) = minimize(self, jnp.zeros_like(self.target), max_steps)
        point = self._unconstrained(found.point)
        x = with_derivative_of(best, self.constraint.onto(face, point))
        multiplier = self.ridge * self.constraint.optimality(x, x - point)[0]
        return Solution(x, found.converged, found.error, found.steps, multiplier, found.point)

    def _unconstrained(self, w: Array) -> Array:
        return self.center - (self.linear + w @ self.factor) / self.ridge


class MostlyBound(LowRankDual):
    """The same, where few coordinates are free, as in an SVM. Its Hessian reads only those."""

    def _spread(self, free: Array, mean: Array, normal: Array) -> Array:
        rank, size = self.factor.shape
        if rank < 48 or size < 4 * BLOCK:  # then finding them takes longer than reading all
            return super()._spread(free, mean, normal)
        ranks = jnp.cumsum(free, dtype=jnp.int32)
        listed = jnp.zeros(size + BLOCK, jnp.int32)
        listed = listed.at[jnp.where(free, ranks - 1, size)].set(jnp.arange(size, dtype=jnp.int32))

        def add(block: Array, total: Array) -> Array:
            index = jax.lax.dynamic_slice_in_dim(listed, block * BLOCK, BLOCK)
            live = block * BLOCK + jnp.arange(BLOCK) < ranks[-1]
            return total + _scatter_matrix(self.factor[:, index], live, mean, live * normal[index])

        return jax.lax.fori_loop(
            0, -(-ranks[-1] // BLOCK), add, jnp.zeros((rank, rank), mean.dtype)
        )


def _scatter_matrix(factor: Array, free: Array, mean: Array, normal: Array) -> Array:
    within = jnp.where(free[None], factor, 0) - mean[:, None] * normal[None]
    return within @ within.T

"""The implicit derivative of exact KMM in its row weights.

The solver's unknowns are √mass·(β − 1), which have no derivative at a mass of 0. The optimality
condition for β − 1 itself is linear in the mass, so that is the one differentiated here.
"""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from shiftlab import solvers
from shiftlab.operators import Operator
from shiftlab.tracing import divide, frozen, with_derivative_of

Vector = Float[Array, " n"]
LinearMap = Callable[[Vector], Vector]


class Optimality(eqx.Module):
    """change = clip((excess − K(mass·change) − ν) / ridge, −1, bound − 1), where change = β − 1.

    Attributes:
        excess: κ − K·mass.
    """

    gram: Operator
    mass: Vector
    excess: Vector
    ridge: Array
    bound: Array
    slack: Array

    def differentiate(
        self, change: Vector, multiplier: Array, converged: Bool[Array, ""]
    ) -> tuple[Vector, Array]:
        """The solution `change` and its multiplier ν, with derivatives in every field.

        At rows of mass 0, `change` is replaced by its limit.
        """
        change, multiplier = frozen((change, multiplier))
        score = frozen(self._compute_score(change) - multiplier / self.ridge)
        is_free = (score > -1) & (score < self.bound - 1)
        sum_binds = (self.slack == 0) | (multiplier != 0)
        limit = jnp.where(score < 0, -1, self.bound - 1)
        target = jnp.sign(multiplier) * self.slack * jnp.sum(self.mass)

        def project(change: Vector) -> tuple[Vector, Array]:
            clipped = jnp.where(is_free, self._compute_score(change), limit)
            shift = divide(self.mass @ clipped - target, jnp.sum(is_free * self.mass))
            shift = jnp.where(sum_binds, shift, 0)
            return clipped - is_free * shift, shift

        def solve_tangent(jacobian: LinearMap, rhs: Vector) -> Vector:
            def solve(_: LinearMap, rhs: Vector) -> Vector:
                return frozen(self)._solve_jacobian(jacobian, rhs, is_free, sum_binds, converged)

            def solve_transposed(_: LinearMap, rhs: Vector) -> Vector:
                return jax.linear_transpose(lambda vector: solve(jacobian, vector), rhs)(rhs)[0]

            return jax.lax.custom_linear_solve(jacobian, rhs, solve, solve_transposed)

        root = frozen(jnp.where(self.mass == 0, jnp.clip(score, -1, self.bound - 1), change))
        change = jax.lax.custom_root(
            lambda change: change - project(change)[0], root, lambda _, root: root, solve_tangent
        )
        return change, with_derivative_of(multiplier, self.ridge * project(change)[1])

    def _compute_score(self, change: Vector) -> Vector:
        return (self.excess - self.gram @ (self.mass * change)) / self.ridge

    def _solve_jacobian(
        self, jacobian: LinearMap, rhs: Vector, is_free: Array, sum_binds: Array, converged: Array
    ) -> Vector:
        """Solve jacobian(x) = rhs, which is block triangular.

        Clipped rows and the constrained sum are known at once. Free rows with mass then form a
        symmetric system, and rows of mass 0 follow by substitution.
        """
        is_active = is_free & (self.mass > 0)
        root = jnp.sqrt(is_active * self.mass)
        normal = sum_binds * divide(root, jnp.linalg.norm(root))

        def project(vector: Vector) -> Vector:
            return vector - normal * (normal @ vector)

        def multiply(vector: Vector) -> Vector:
            return vector + project(root * (self.gram @ (root * project(vector)))) / self.ridge

        def find_root(rhs: Vector) -> Vector:
            return solvers.implicit(lambda vector: multiply(vector) - rhs, zeros, converged)

        zeros = jnp.zeros_like(root)
        inverse_root = divide(1, root)
        x = jnp.where(is_active, inverse_root * normal * (normal @ (root * rhs)), rhs)
        residual = project(root * (rhs - jacobian(x)))
        x += inverse_root * jax.jvp(find_root, (zeros,), (residual,))[1]
        return x + ~is_active * (rhs - jacobian(x))

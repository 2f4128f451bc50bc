"""The box-and-sum quadratic program behind KMM, the SVM and the one-class SVM."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from shiftlab.operators import Operator
from shiftlab.solvers.constrained import HINT, Stop, differentiable, iterate
from shiftlab.solvers.projected_gradient import Composite
from shiftlab.solvers.projections import BoxSum
from shiftlab.solvers.solution import Solution, raise_unless_converged
from shiftlab.tracing import compiled, frozen, in_groups

OVERSHOOT = 1.5
"""Any factor below 2 still descends, and this one saves a third of the steps at a large C."""


class Quadratic(Composite):
    """½ xᵀ(K + ridge·I)x − linear·x, for `projected_gradient`.

    A low-rank approximation of K is split off and minimised exactly within each step.
    """

    operator: Operator
    linear: Array
    ridge: ArrayLike
    leading: Array

    def __init__(self, operator: Operator, linear: Array, ridge: ArrayLike = 0) -> None:
        self.operator, self.linear, self.ridge = operator, linear, ridge
        self.leading = operator.leading()

    @property
    def factor(self) -> Array:
        return self.leading

    def image(self, x: Array) -> Array:
        return self.operator.remainder(self.leading, x) + self.ridge * x

    def slope(self, image: Array) -> Array:
        return image - self.linear

    def curvature(self, image: Array, move: Array, move_image: Array) -> Array:
        return jnp.sum(move * move_image)

    def gradient(self, x: Array) -> Array:
        return self.operator @ x + self.ridge * x - self.linear


@raise_unless_converged(HINT)
@compiled
def pairwise(
    operator: Operator, linear: Array, constraint: BoxSum, start: Array, stop: Stop
) -> Solution:
    """Minimise ½ xᵀKx − linear·x under a box and a plain, fixed sum, two coordinates at a time.

    This is sequential minimal optimisation: raise the coordinate with the steepest descent, and
    lower the one that gains most with it. A step reads two rows of K, so it beats a full gradient
    step when most coordinates end on a bound, as in a kernel SVM.
    """
    # XLA shares most passes over more numbers than this between CPU cores, and for passes this
    # short, that can take three times as long as one core alone.
    exchange = in_groups(_exchange, 25_000 // len(start))
    found, gradient = exchange(*frozen((operator, linear, constraint, start, stop)))
    return differentiable(found, gradient, lambda x: operator @ x - linear, constraint, stop)


def _exchange(
    operator: Operator, linear: Array, constraint: BoxSum, start: Array, stop: Stop
) -> tuple[Solution, Array]:
    lower, upper, diagonal = constraint.lower, constraint.upper, operator.diagonal()
    flattest = jnp.finfo(start.dtype).eps * jnp.mean(diagonal) + jnp.finfo(start.dtype).tiny ** 0.5
    index = jnp.arange(start.size, dtype=start.dtype)

    def largest(values: Array) -> tuple[Array, Array]:
        top = jnp.max(values)  # in a batch, two plain reductions are 4x faster than argmax on CPU
        return jnp.max(jnp.where(values == top, index, 0)).astype(jnp.int32), top

    def step(state: tuple[Array, Array]) -> tuple[Array, Array]:
        x, descent = state
        i, steepest = largest(jnp.where(x < upper, descent, -jnp.inf))
        row = operator.row(i)
        gap = jnp.where(x > lower, jnp.maximum(steepest - descent, 0), 0)
        j, _ = largest(gap**2 / jnp.maximum(diagonal[i] + diagonal - 2 * row, flattest))
        bend = jnp.maximum(diagonal[i] + diagonal[j] - 2 * row[j], flattest)
        room = jnp.minimum(upper[i] - x[i], x[j] - lower[j])
        move = jnp.clip(OVERSHOOT * (steepest - descent[j]) / bend, 0, room)
        pair = jnp.stack([i, j])
        after = jnp.clip(x[pair] + jnp.stack([move, -move]), lower[pair], upper[pair])
        # `descent` is updated and never recomputed: K @ x would lose more to cancellation.
        return x.at[pair].set(after), descent - move * (row - operator.row(j))

    state = (start, linear - operator @ start)
    return iterate(step, lambda s: (s, s[0], -s[1]), state, constraint, stop, every=100)[1:]

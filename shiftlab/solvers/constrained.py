"""The loop, the stopping rule and the derivative that all solvers over a `BoxSum` share."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from shiftlab import checks
from shiftlab.solvers.implicit import implicit
from shiftlab.solvers.projections import BoxSum
from shiftlab.solvers.solution import Solution
from shiftlab.tracing import epsilon, frozen, select, with_derivative_of

SETTLED = 3e-5
"""The share of the objective's total fall that the last third of the steps may bring."""

HINT = (
    "Check that the objective is finite and convex and that start meets the constraint, or raise "
    "max_steps or tolerance in stop."
)


class Stop(NamedTuple):
    """When to stop.

    A solve ends as soon as no KKT condition is violated by more than `tolerance`. Degenerate
    problems approach that far more slowly than their objective converges, so a solve also counts
    as converged once the objective has settled (see `SETTLED`). It then goes on towards the
    tolerance until it has taken `patience` times as many steps.
    """

    tolerance: ArrayLike
    max_steps: ArrayLike
    patience: ArrayLike = 10


def check_max_steps(max_steps: int) -> checks.Numbers:
    """The `max_steps` argument as an int32, capped so that a step counter cannot wrap round."""
    return np.int32(min(checks.count(max_steps, "max_steps"), 2**30))


class _Mark(NamedTuple):
    x: Array
    gradient: Array
    fall: Array
    steps: Array


def iterate[State](
    step: Callable[[State], State],
    inspect: Callable[[State], tuple[State, Array, Array]],
    state: State,
    constraint: BoxSum,
    stop: Stop,
    every: int,
) -> tuple[State, Solution, Array]:
    """Repeat `step`, and apply the stopping rule once in `every` steps.

    `inspect` returns the state, with any drift removed, its point and the gradient there. This
    returns the last state, the solution without derivatives, and the last gradient.
    """
    state, start, gradient = inspect(state)

    def advance(carry: tuple) -> tuple:
        state, found, _, mark, settled_at, _ = carry
        state, x, gradient = inspect(jax.lax.fori_loop(0, every, lambda _, s: step(s), state))
        steps = found.steps + every
        multiplier, violation = constraint.optimality(x, gradient)

        recent = jnp.sum((gradient + mark.gradient) * (mark.x - x)) / 2  # exact for a quadratic
        could_fall = violation * jnp.sum(constraint.normal * jnp.abs(x - start))
        fall, due = mark.fall + recent, 2 * steps >= 3 * mark.steps
        settled = due & (jnp.abs(recent) < SETTLED * fall) & (could_fall < 0.05 * fall)
        settled_at = jnp.where(settled & (settled_at == 0), steps, settled_at)
        mark = select(due, _Mark(x, gradient, fall, steps), mark)

        finite, met = jnp.isfinite(recent), violation <= stop.tolerance
        weary = (settled_at > 0) & (steps >= stop.patience * settled_at)
        found = Solution(x, finite & (met | (settled_at > 0)), violation, steps, multiplier)
        going = finite & ~met & ~weary & (steps < stop.max_steps)
        return state, found, gradient, mark, settled_at, going

    zero, none = jnp.zeros((), start.dtype), jnp.int32(0)
    found = Solution(start, jnp.bool_(False), zero, none, zero)
    carry = (state, found, gradient, _Mark(start, gradient, zero, none), none, jnp.bool_(True))
    return frozen(jax.lax.while_loop(lambda carry: carry[-1], advance, carry)[:3])


def differentiable(
    found: Solution,
    last_gradient: Array,
    gradient: Callable[[Array], Array],
    constraint: BoxSum,
    stop: Stop,
) -> Solution:
    """Give `found` the derivatives of the optimum on its face of `constraint`.

    They are NaN where the objective settled far from the tolerance, since the face may be wrong.
    """
    face = frozen(constraint).face(found.point, last_gradient)
    trusted = found.error <= stop.tolerance / epsilon(found.point) ** 0.25

    def residual(x: Array) -> Array:
        on_face = constraint.onto(face, x)
        return constraint.along(face, gradient(on_face)) + (x - on_face)

    converged = found.converged & frozen(constraint).is_feasible(found.point)
    x = implicit(residual, found.point, converged & trusted)
    at_x = with_derivative_of(last_gradient, gradient(x))
    multiplier = with_derivative_of(found.multiplier, constraint.optimality(x, at_x)[0])
    return Solution(x, converged, found.error, found.steps, multiplier)

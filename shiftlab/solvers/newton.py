"""Damped Newton's method for smooth, unconstrained problems."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from shiftlab.solvers import linear
from shiftlab.solvers.implicit import implicit
from shiftlab.solvers.solution import Solution, raise_unless_converged
from shiftlab.tracing import compiled, divide, epsilon, frozen

TIGHT, LOOSE = 0.01, 0.2
"""The residuals at which conjugate gradients stop, near the optimum and far from it."""

HINT = "Check that the objective is smooth, finite at start and bounded below, or raise max_steps."


class Smooth(eqx.Module):
    """An objective for `newton`. Override a derivative where there is a faster form."""

    @abc.abstractmethod
    def __call__(self, x: Array) -> Array:
        """The value at `x`."""

    def evaluate(self, x: Array) -> tuple[Array, Array, Any]:
        """The value, the gradient, and whatever `hessian` needs to know: by default `x` itself."""
        return *jax.value_and_grad(lambda x: self(x))(x), x

    def magnitude(self, value: Array) -> Array:
        """The size of the terms that sum to `value`, which sets its rounding error."""
        return jnp.abs(value)

    def gradient(self, x: Array) -> Array:
        return self.evaluate(x)[1]

    def hessian(self, at: Any) -> linear.Symmetric:
        """A matrix for up to 64 unknowns, and a product beyond."""
        if at.size <= 64:
            return jax.jacfwd(lambda x: self.gradient(x))(at).reshape(at.size, at.size)
        return self.product(at)

    def product(self, x: Array) -> Callable[[Array], Array]:
        """The function that multiplies by the Hessian at `x`."""
        return jax.linearize(lambda x: self.gradient(x), x)[1]


class _Function(Smooth):
    function: Callable[[Array], Array]

    def __call__(self, x: Array) -> Array:
        return self.function(x)


class _Iterate(NamedTuple):
    x: Array
    value: Array
    gradient: Array
    at: Any


@raise_unless_converged(HINT)
@compiled
def newton(
    objective: Smooth | Callable[[Array], Array], start: Array, *, max_steps: int = 100
) -> Solution:
    """Minimise `objective` from `start`, to the precision of its dtype.

    A line search keeps the value from rising, and a multiple of the identity is added to a Hessian
    that gives no descent, so the objective need not be convex. The error is the Newton decrement
    gᵀH⁻¹g, which does not depend on the units of the unknowns.

    >>> import jax.numpy as jnp
    >>> solution = newton(lambda x: jnp.sum(jnp.exp(x) - 2 * x), jnp.zeros(1))
    >>> round(float(solution.point[0]), 4)  # log 2
    0.6931
    """
    smooth = objective if isinstance(objective, Smooth) else _Function(objective)
    return minimize(smooth, start, max_steps)[0]


def minimize(objective: Smooth, start: Array, max_steps: ArrayLike) -> tuple[Solution, Any]:
    """`newton`, with the third result of `objective.evaluate` at the solution, as a constant."""
    found, at = frozen(descend(frozen(objective), frozen(start), max_steps))
    point = implicit(
        objective.gradient, found.point, found.converged, lambda: objective.hessian(at)
    )
    return dataclasses.replace(found, point=point), at


def descend(objective: Smooth, start: Array, max_steps: ArrayLike) -> tuple[Solution, Any]:
    """The loop of `minimize`, without derivatives."""
    rounding = epsilon(start)

    def step(state: tuple) -> tuple:
        here, (direction, decrement, exact), first_value, steps, _, _ = state
        scale = objective.magnitude(here.value) + 100 * rounding * jnp.abs(first_value)
        converged = exact & (decrement <= rounding * scale) & jnp.isfinite(scale)
        here, moved = _line_search(objective, here, direction, decrement, converged)
        first_value = jnp.where(steps == 0, here.value, first_value)
        going = ~converged & moved & (steps < max_steps)
        far = jnp.where(steps == 0, 1, divide(decrement, scale))
        move = _direction(objective, here, going, decrement, jnp.clip(far**0.5, TIGHT, LOOSE))
        return here, move, first_value, steps + 1, converged, going & jnp.isfinite(move[1])

    # The first pass moves nowhere and only evaluates, so the objective is compiled in one place.
    zeros, infinity = jnp.zeros_like(start), jnp.array(jnp.inf, start.dtype)
    shapes = jax.eval_shape(lambda x: objective.evaluate(x)[2], start)
    here = _Iterate(start, infinity, zeros, jax.tree.map(jnp.zeros_like, shapes))
    no, yes = jnp.bool_(False), jnp.bool_(True)
    state = (here, (zeros, jnp.zeros_like(infinity), no), infinity, jnp.int32(0), no, yes)
    here, move, _, steps, converged, _ = jax.lax.while_loop(lambda s: s[-1], step, state)
    return Solution(here.x, converged, move[1], steps - 1), here.at


def _direction(
    objective: Smooth, here: _Iterate, wanted: Array, last: Array, residual: Array
) -> tuple[Array, Array, Array]:
    """−(H + damping·I)⁻¹g, its decrement, and whether that is exact enough to stop on.

    The damping is raised until the direction points downhill.
    """

    def attempt(state: tuple) -> tuple:
        damping, hessian = state[3], objective.hessian(here.at)
        direction = -linear.solve(hessian, here.gradient, residual, damping)
        size = jnp.abs(here.gradient if callable(hessian) else jnp.diagonal(hessian))
        decrement, size = -jnp.sum(here.gradient * direction), jnp.sum(size)
        least = epsilon(size) * jnp.where(size > 0, size, 1)
        again = ~(decrement >= 0) & (damping < 1e20 * least)
        exact = (residual <= TIGHT) | (not callable(hessian))
        return direction, decrement, exact, jnp.maximum(10 * damping, least), again

    start = (here.gradient, last, wanted, jnp.zeros_like(last), wanted)
    return jax.lax.while_loop(lambda state: state[-1], attempt, start)[:3]


def _line_search(
    objective: Smooth, here: _Iterate, direction: Array, decrement: Array, last: Array
) -> tuple[_Iterate, Array]:
    """Backtrack until the value falls enough. Where rounding hides the fall, trust the slope."""
    noise = 100 * epsilon(direction) * objective.magnitude(here.value)

    def attempt(state: tuple) -> tuple:
        length = state[1]
        x = here.x + length * direction
        there = _Iterate(x, *objective.evaluate(x))
        rise, flat = there.value - here.value, jnp.sum(there.gradient * direction) <= decrement / 2
        good = (rise <= -1e-4 * length * decrement) | ((rise <= noise) & (flat | last))
        good &= there.value != -jnp.inf  # an overflow, not a fall
        parabola = decrement * length / (2 * (rise + decrement * length))
        return there, length * jnp.where(parabola > 0.1, jnp.minimum(parabola, 0.5), 0.1), good

    start = (here, jnp.ones_like(decrement), jnp.bool_(False))
    there, _, good = jax.lax.while_loop(lambda s: ~s[2] & (s[1] > 1e-20), attempt, start)
    return there, good

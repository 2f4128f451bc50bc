"""Accelerated projected gradient over a `BoxSum`."""

import abc
import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from shiftlab.solvers.constrained import HINT, Stop, differentiable, iterate
from shiftlab.solvers.low_rank import MostlyBound
from shiftlab.solvers.newton import descend
from shiftlab.solvers.projections import BoxSum
from shiftlab.solvers.solution import Solution, raise_unless_converged
from shiftlab.tracing import compiled, divide, epsilon, frozen, select, with_derivative_of


class Composite(eqx.Module):
    """A convex objective f(x) + ½‖factor @ x‖², where f's cost lies in one linear map of x.

    The solver extrapolates that image instead of recomputing it, so a step applies the map once.
    It minimises the low-rank term exactly within each step, so the large eigenvalues that a
    `factor` holds do not limit the step's length.
    """

    @property
    def factor(self) -> Array | None:
        return None

    @abc.abstractmethod
    def image(self, x: Array) -> Array:
        """The linear map."""

    @abc.abstractmethod
    def slope(self, image: Array) -> Array:
        """The gradient of f at the point with this image."""

    def curvature(self, image: Array, move: Array, move_image: Array) -> Array:
        """move·(∇f(x + move) − ∇f(x)), at the x with this image."""
        return jnp.sum(move * (self.slope(image + move_image) - self.slope(image)))

    def gradient(self, x: Array) -> Array:
        """The gradient of the whole objective."""
        slope = self.slope(self.image(x))
        return slope if self.factor is None else slope + (self.factor @ x) @ self.factor


class _Function(Composite):
    function: Callable[[Array], Array]

    def image(self, x: Array) -> Array:
        return x

    def slope(self, image: Array) -> Array:
        return jax.grad(self.function)(image)


class _State(NamedTuple):
    x: Array
    image: Array
    velocity: Array
    velocity_image: Array
    age: Array  # steps since the momentum was last reset
    stiffness: Array  # the inverse of the step's length
    low_rank: Array | None  # factor @ x


@raise_unless_converged(HINT)
@compiled
def projected_gradient(
    objective: Composite | Callable[[Array], Array],
    constraint: BoxSum,
    start: Array,
    stop: Stop | None = None,
) -> Solution:
    """Minimise a smooth convex `objective` over `constraint`, from a feasible `start`.

    This is FISTA with restarts. The step's length follows the curvature met along the way, so it
    needs no Lipschitz constant and grows as coordinates come to rest on their bounds.

    >>> import jax.numpy as jnp
    >>> from shiftlab.solvers import simplex
    >>> cost = lambda x: jnp.sum((x - jnp.array([1.0, 0.5, -1.0])) ** 2)
    >>> solution = projected_gradient(cost, simplex(jnp.ones(3)), jnp.ones(3) / 3)
    >>> [round(float(value), 3) for value in solution.point]
    [0.75, 0.25, 0.0]
    """
    problem = objective if isinstance(objective, Composite) else _Function(objective)
    if stop is None:
        scale = jnp.max(jnp.abs(frozen(problem.gradient(start))))
        stop = Stop(epsilon(start) ** 0.75 * scale, 20_000)
    state, found, gradient = _accelerate(*frozen((problem, constraint, start, stop)))
    solution = differentiable(found, gradient, problem.gradient, constraint, stop)
    if problem.factor is None:
        return solution
    image = with_derivative_of(state.low_rank, problem.factor @ solution.point)
    return dataclasses.replace(solution, image=image)


def _accelerate(
    problem: Composite, constraint: BoxSum, start: Array, stop: Stop
) -> tuple[_State, Solution, Array]:
    factor = problem.factor
    image = problem.image(start)
    pull, reach = (
        jnp.sum(jnp.abs(problem.slope(image))),
        jnp.sum(constraint.upper - constraint.lower),
    )
    stiffness = jnp.where((pull > 0) & (reach > 0), divide(pull, reach), 1)
    softest = 1000 * epsilon(start) * stiffness  # a longer step would magnify rounding

    def project(state: _State, y: Array, slope: Array) -> tuple[Array, Array | None, Array]:
        if factor is None or state.low_rank is None:
            return (
                constraint.nearest(y - slope / state.stiffness, state.x)[0],
                None,
                jnp.bool_(True),
            )
        target = jnp.zeros_like(state.low_rank)
        dual = MostlyBound(factor, target, slope, state.stiffness, y, constraint)
        inner, (x, _) = descend(dual, state.low_rank, 50)
        return x, inner.point, inner.converged

    def step(state: _State) -> _State:
        momentum = state.age / (state.age + 3)
        y = state.x + momentum * state.velocity
        y_image = state.image + momentum * state.velocity_image
        x, low_rank, solved = project(state, y, problem.slope(y_image))
        move = x - y
        move_image = problem.image(move)
        velocity = momentum * state.velocity + move
        bend = divide(problem.curvature(y_image, move, move_image), jnp.sum(move**2))
        velocity_image = momentum * state.velocity_image + move_image
        age = jnp.where(jnp.sum(move * velocity) < 0, 0, state.age + 1)
        softer = jnp.where(jnp.abs(bend) < 1e-2 * state.stiffness, 0.5, 0.9) * state.stiffness
        softer = jnp.maximum(softer, softest)
        taken = _State(x, y_image + move_image, velocity, velocity_image, age, softer, low_rank)
        age = jnp.where(jnp.isfinite(bend) & solved, state.age, 0)
        refused = state._replace(stiffness=2 * state.stiffness, age=age)
        return select(solved & (bend <= state.stiffness), taken, refused)

    def inspect(state: _State) -> tuple[_State, Array, Array]:
        image = problem.image(state.x)
        gradient = problem.slope(image)
        if factor is not None and state.low_rank is not None:
            gradient += state.low_rank @ factor
        return state._replace(image=image), state.x, gradient

    still = jnp.zeros_like(start), jnp.zeros_like(image), jnp.zeros_like(stiffness)
    state = _State(start, image, *still, stiffness, None if factor is None else factor @ start)
    return iterate(step, inspect, state, constraint, stop, every=10)

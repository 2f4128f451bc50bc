"""The bundle method for regularised risk minimisation (BMRM, §10.3.2)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from shiftlab import checks
from shiftlab.errors import InputError
from shiftlab.solvers.cuts import Bundle, Cut
from shiftlab.solvers.solution import Solution
from shiftlab.tracing import (
    compiled,
    divide,
    epsilon,
    frozen,
    is_traced,
    require_converged,
    with_derivative_of,
)

LEVEL = 0.6
"""The share of the gap that each subproblem should promise to close."""

REMEDY = "Raise max_steps or the tolerance, lower c, or bring the features to a scale near 1."


class BundleOptions(NamedTuple):
    """How `bundle` runs. Only `cuts` is compiled in.

    Attributes:
        tolerance: The objective ends within this share of its minimum.
        max_steps: Each step evaluates the risk once.
        min_steps: Until then, go on past the tolerance as long as the gap exceeds rounding.
        cuts: How many planes are kept. Memory is this many copies of w.
        stabilize: False is the plain BMRM of Figure 10.2, until `cuts` planes are in use.
    """

    tolerance: Any = 1e-3
    max_steps: Any = 50_000
    min_steps: Any = 0
    cuts: int = 32
    stabilize: Any = True

    def checked(self) -> "BundleOptions":
        return BundleOptions(
            checks.setting(self.tolerance, "tolerance", above=0),
            checks.setting(self.max_steps, "max_steps", least=1),
            checks.setting(self.min_steps, "min_steps", least=0),
            checks.count(self.cuts, "cuts", 3),
            checks.numeric(self.stabilize, "stabilize").astype(bool),
        )


class Certified(Solution):
    """A solution with bounds on the minimum: `objective`, at the point, and `lower_bound`."""

    objective: Array = eqx.field(kw_only=True)
    lower_bound: Array = eqx.field(kw_only=True)


class _State(NamedTuple):
    bundle: Bundle
    lower: Cut  # the average of cuts that gives the best lower bound
    best: Array
    upper: Array  # the objective at `best`
    trial: Array
    center: Array
    variance: Array  # of each coordinate of the recent subgradients
    stiffness: Array
    steps: Array

    @property
    def error(self) -> Array:
        """The gap between the bounds, as a share of the objective's two terms."""
        penalty, gap = self.best @ self.best / 2, self.upper - self.lower.bound
        size = penalty + jnp.abs(self.upper - penalty)
        return jnp.where(gap == 0, 0, gap / jnp.maximum(size - gap, 0))


def bundle(
    risk: Callable[[Array], Any],
    start: Any,
    c: Any = 1.0,
    *,
    subgradient: Callable[[Array], Array] | None = None,
    nonnegative: bool = False,
    has_aux: bool = False,
    options: BundleOptions | None = None,
) -> Certified:
    """Minimise ½‖w‖² + c·risk(w), (10.10), for any finite convex `risk`.

    Each step adds a tangent plane to a model that lies below the risk. The model's minimum bounds
    the true one from below, and the best point so far from above. The result holds that point, both
    bounds, and as `error` their relative gap. Its derivatives are NaN, since the
    planes do not tell on which of the risk's kinks the optimum lies.

    Args:
        start: An array of w's shape. A point near the optimum saves steps.
        subgradient: Of the risk; by default from autodiff.
        nonnegative: Whether the risk is never below 0, which is then a plane too (10.15).
        has_aux: The risk returns (value, arrays). `multiplier` then holds those arrays, averaged
            as the planes of the lower bound are, with zeros for (10.15): a dual solution.
    """
    start = checks.numeric(start, "start")
    start = checks.cast(start, checks.float_type(start), "start")
    c = checks.setting(c, "c", start.dtype, above=0)
    options = (options or BundleOptions()).checked()
    found = minimize(risk, start, c, options, subgradient, nonnegative, has_aux)
    found = not_differentiable(found, c, jax.make_jaxpr(lambda w: risk(w))(start).consts)
    return require_converged(found, "bundle", f"Is the risk finite and convex? If so: {REMEDY}")


@compiled
def minimize(
    risk: Callable[[Array], Any],
    start: Array,
    c: Array,
    options: BundleOptions,
    subgradient: Callable[[Array], Array] | None = None,
    nonnegative: bool = False,
    has_aux: bool = False,
) -> Certified:
    """`bundle`, for checked arguments and with no derivative."""

    def value_and_aux(w: Array) -> tuple[Array, Any]:
        value, aux = risk(w) if has_aux else (risk(w), None)
        if jnp.shape(value) != ():
            raise InputError(f"risk must return one number, not the shape {jnp.shape(value)}.")
        return jnp.asarray(c * value, start.dtype), aux

    def tangent(flat: Array) -> tuple[Array, Cut]:
        w = flat.reshape(start.shape)
        if subgradient is None:
            (value, aux), slope = jax.value_and_grad(value_and_aux, has_aux=True)(w)
        else:
            (value, aux), slope = value_and_aux(w), jnp.asarray(c * subgradient(w), start.dtype)
        if slope.shape != w.shape:
            raise InputError(f"subgradient must return the shape {w.shape}, not {slope.shape}.")
        return frozen((value, Cut(slope.ravel(), value - slope.ravel() @ flat, aux)))

    options, flat = frozen((options, start.ravel()))
    rounding = 16 * epsilon(start)

    def going(state: _State) -> Array:
        goal = jnp.where(state.steps < options.min_steps, rounding, options.tolerance)
        unmet = state.error > jnp.minimum(goal, options.tolerance)
        return (state.steps == 0) | (unmet & (state.steps < options.max_steps))

    def step(state: _State) -> _State:
        return _step(state, *tangent(state.trial), options.stabilize)

    if nonnegative:
        shapes = jax.eval_shape(tangent, flat)[1]
        first = jax.tree.map(lambda a: jnp.zeros(a.shape, a.dtype), shapes)
    else:
        first = tangent(flat)[1]
    one, cuts = jnp.ones((), flat.dtype), Bundle.of(first, options.cuts)
    state = _State(cuts, first, flat, one * jnp.inf, flat, flat, flat * 0, one, jnp.int32(0))
    state = jax.lax.while_loop(going, step, state)

    # Bounds that cross by more than rounding show that a plane was not below the risk.
    converged = (state.error <= options.tolerance) & (state.error > -(rounding**0.5))
    point = state.best.reshape(start.shape)
    bounds = {"objective": state.upper, "lower_bound": state.lower.bound}
    return Certified(point, converged, state.error, state.steps, state.lower.aux, **bounds)


def not_differentiable(found: Certified, *inputs: Any) -> Certified:
    """`found`, whose numbers have derivatives of NaN, not 0, in all of `inputs`."""
    leaves = [a for a in jax.tree.leaves(inputs) if is_traced(a) and eqx.is_inexact_array(a)]
    if not leaves:
        return found
    poison = jnp.nan * jnp.sum(jnp.stack([jnp.sum(leaf) for leaf in leaves]))
    numbers, rest = eqx.partition(found, eqx.is_inexact_array)
    numbers = jax.tree.map(lambda a: with_derivative_of(a, a + poison.astype(a.dtype)), numbers)
    return eqx.combine(numbers, rest)


def _step(state: _State, value: Array, cut: Cut, stabilize: Array) -> _State:
    """Take in the risk's `value` and `cut` at the trial point, and choose the next one.

    Plain BMRM tries the model's minimum, which jumps about. Here a proximal term holds it near a
    slowly moving centre: most firmly in the coordinates whose subgradients vary most, and overall
    so firmly that the model promises `LEVEL` of the gap. None of this affects the bounds' validity.
    """
    objective = state.trial @ state.trial / 2 + value
    better = ~(objective >= state.upper)  # NaN too, which ends the solve
    best = jnp.where(better, state.trial, state.best)
    upper = jnp.where(better, objective, state.upper)

    pace = 1 / (1 + state.steps.astype(upper.dtype) / 100)  # a long solve needs a steady metric
    surprise = (cut.slope - state.bundle.average.slope) ** 2
    surprise = divide(surprise, jnp.mean(surprise))
    variance = state.variance + 0.05 * pace * (surprise - state.variance)
    metric = jnp.sqrt(divide(variance, jnp.mean(variance)))
    stiffness = jnp.where(stabilize, state.stiffness, 0) * metric

    bundle, newest = state.bundle.add(cut)
    slack = jnp.where(stabilize, 0.1, 1e-4) * (upper - state.lower.bound)
    bundle, target = bundle.minimize(state.center, stiffness, newest, slack)
    lower = state.lower.tightened(bundle.average)

    model = target @ (target / 2 + bundle.average.slope) + bundle.average.offset
    promised = jnp.clip(divide(upper - model, upper - lower.bound), 0.1, 0.9999)
    odds = promised / (1 - promised) * (1 - LEVEL) / LEVEL

    # Leaning outward finds the side of a hard margin on which a large c costs nothing.
    outward = 1 + 0.05 * jnp.minimum(divide(upper - lower.bound, jnp.abs(upper)), 1)
    trial = jnp.where(stabilize, outward * (best + target) / 2, target)
    center = state.center + 0.2 * pace**0.15 * (target - state.center)
    firmness = jnp.clip(state.stiffness * odds ** (0.15 * pace), 1e-3, 1e15)
    return _State(bundle, lower, best, upper, trial, center, variance, firmness, state.steps + 1)

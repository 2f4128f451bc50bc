"""Choosing rows to label from a pool of test inputs (§6.5), when the labels come later."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from shiftlab import checks, draws, factorize, glm, losses, models, solvers
from shiftlab.active.criteria import Evidence, optimal_density
from shiftlab.checks import Numbers
from shiftlab.errors import InputError
from shiftlab.intake import Intake, take
from shiftlab.moments import spread
from shiftlab.operators import whitening
from shiftlab.selection.basis import Columns, expand, inverse, leverage, moments
from shiftlab.solvers.multiplicative import multiplicative
from shiftlab.tracing import compiled, frozen, is_traced, require_converged, with_derivative_of

RANGE = 16.0
"""The estimate of A(x) / leverage stays within this factor of its mean, to bound the weights."""


class Query(eqx.Module):
    """The rows of a pool to label.

    Attributes:
        rows: Their indices in the pool.
        weights: One for each, so that a weighted loss estimates the pool's. Their mean is about 1.
        density: The design's probability of each row of the pool (6.15).
    """

    rows: Int[Array, " count"]
    weights: Float[Array, " count"]
    density: Float[Array, " pool"]
    converged: Bool[Array, ""]
    x: Numbers
    labelled: tuple[Numbers, Numbers] | None
    names: tuple[str, ...] | None = eqx.field(static=True)

    def fit(self, y: Any, learner: Callable[..., Any] | None = None) -> Any:
        """learner(x, y, weights=...), given a label for each of `rows`, in their order.

        Rows that were labelled before join in with a weight of 1. The default learner is linear
        least squares.
        """
        xp = jnp if is_traced(self, y) else np
        x, y, weights = self.x, checks.one_per_row(xp.asarray(y), "y", len(self.x)), self.weights
        if self.labelled is not None:
            x, y = (xp.concatenate(pair) for pair in zip(self.labelled, (x, y), strict=True))
            weights = xp.concatenate([xp.ones(len(x) - len(weights), weights.dtype), weights])
        model = (learner or partial(models.ridge, penalty=0.0))(x, y, weights=weights)
        if not isinstance(getattr(model, "intake", None), Intake):
            return model
        named = dataclasses.replace(model.intake, names=self.names)  # to match a frame's columns
        return dataclasses.replace(model, intake=named)


def query(
    pool: Any,
    count: int,
    *,
    labelled: tuple[Any, Any] | None = None,
    learner: Callable[..., Any] | None = None,
    influence: Any = None,
    replace: bool = False,
    tries: int = 1,
    pool_weights: Any = None,
    key: Array | None = None,
) -> Query:
    """Draw `count` rows of `pool` with probabilities ∝ √A(x) (6.15), as in Figure 6.7.

    With no labels, A(x) is the leverage φᵀU⁻¹φ of a linear model, which gives FEVO's optimum
    (7.70). For another basis, pass its features as the pool.

    Args:
        labelled: (x, y), rows of the pool's distribution that have labels already. A(x) is then
            the leverage times a ridge-penalised log-linear fit to their influence (6.13).
        learner: learner(x, y) gives the model whose `influence` that is; by default linear least
            squares.
        influence: Your own A(x) at each row of the pool, in place of either estimate.
        pool_weights: Survey weights or a mask.
        replace: Whether a row may be drawn twice, as in the book. If not, a weight is the inverse
            of the row's chance to be drawn.
        tries: Draw this many times, and keep the draw with the lowest ALICE.
    """
    tables = {"pool": pool} | ({} if labelled is None else {"labelled[0]": labelled[0]})
    pool_weights, _ = draws.unwrap_weights(pool_weights)
    intake, (x, *first), mass = take(
        tables, center=True, weights=pool_weights, weights_name="pool_weights"
    )
    rows = len(x) if is_traced(mass) else np.count_nonzero(mass)
    if checks.count(count, "count") > rows and not replace:
        raise InputError(f"count is {count}, but the pool has only {rows} rows.")
    raw, pilot = checks.matrix(pool, "pool"), None
    if labelled is not None:
        xp = jnp if is_traced(labelled) else np
        y = checks.one_per_row(xp.asarray(labelled[1]), "labelled[1]", len(first[0]))
        origin = np.zeros(raw.shape[1], x.dtype if is_traced(labelled) else float)
        labelled = Intake(origin, origin, intake.names)(labelled[0], "labelled[0]"), y
        if influence is None:
            pilot = first[0], *_pilot(learner, *labelled)
    if influence is not None:
        influence = checks.row_weights(influence, "influence", len(x), x.dtype)
        if not is_traced(influence, mass) and not influence[mass > 0].all():
            raise InputError("influence is 0 at some rows, which could then never be drawn.")
    options = count, bool(replace), checks.count(tries, "tries"), checks.seed(key)
    index, weights, density, converged = _query(x, mass, pilot, influence, *options)
    picked = jnp.asarray(raw)[index] if is_traced(index) else raw[np.asarray(index)]
    found = Query(index, weights, density, converged, picked, labelled, intake.names)
    return require_converged(found, "The estimate of A(x)", "Give more labelled rows, or none.")


def _pilot(learner: Callable | None, x: Numbers, y: Numbers) -> tuple[Array, bool]:
    """Each labelled row's influence, and whether it still lacks the factor of its leverage."""
    if learner is None:
        return models.ridge(x, y, penalty=0.0).losses(x, y), True
    return learner(x, y).influence(x, y), False


def _whitener(x: Array, share: Array) -> Callable[[Array], Columns]:
    """A linear basis that is orthonormal over the pool. Redundant columns give functions of 0."""
    mean, scale = spread(x, share)

    def standard(rows: Array) -> Columns:
        return expand(None, (rows - mean[None]) / scale[None])

    mixing = whitening(moments(standard(x), share), None)
    return lambda rows: mixing @ standard(rows)


@compiled
def _query(
    x: Array,
    mass: Array,
    pilot: tuple[Array, Array, bool] | None,
    influence: Array | None,
    count: int,
    replace: bool,
    tries: int,
    seed: draws.Seed,
) -> tuple[Array, Array, Array, Array]:
    zero = with_derivative_of(0 * mass[0], jnp.nan * jnp.sum(mass))  # a draw has no derivative
    x, share = frozen((x, mass / jnp.sum(mass)))
    whiten = _whitener(x, share)
    columns, converged = whiten(x), jnp.bool_(True)
    if influence is None:
        influence = jnp.sum(columns**2, axis=0)
    if pilot is not None:
        factor, converged = _excess(whiten(pilot[0]), *pilot[1:], columns, share)
        influence *= factor
    density = share * optimal_density(influence, weights=share)

    def draw(key: Array) -> tuple[Array, Array, Array]:
        if replace:
            index = jax.random.choice(key, len(x), (count,), p=density)
            expected = count * density[index]
        else:
            words, position = jax.random.key_data(key), draws.positions(share > 0)
            index, stands_for = draws.subset(words, position, density, count)
            expected = density[index] / stands_for
        weights = count * share[index] / expected
        evidence = Evidence.of(columns[:, index], weights)
        identity = jnp.eye(len(columns), dtype=x.dtype)
        evidence = evidence._replace(first=evidence.first + 1e-3 * count * identity)
        return index, weights, evidence.variance(identity) if tries > 1 else weights[0]

    index, weights, scores = jax.lax.map(draw, jax.random.split(draws.jax_key(seed), tries))
    best = jnp.argmin(scores)
    converged &= jnp.isfinite(weights[best]).all() & jnp.isfinite(density).all()
    return index[best], weights[best] + zero, density + zero, converged & ~jnp.isnan(scores).any()


def _excess(
    labelled: Columns, influence: Array, bare: bool, pool: Columns, share: Array
) -> tuple[Array, Array]:
    """A(x) / leverage over the pool, by Poisson regression on features that grow slowly."""

    def features(columns: Columns) -> Columns:
        size = jnp.log(jnp.sum(columns**2, axis=0, keepdims=True))
        return jnp.concatenate([jnp.arcsinh(columns), jnp.log1p(columns**2), 2 * size])

    target = influence if bare else influence / jnp.sum(labelled**2, axis=0)
    target = jnp.where(jnp.mean(target) == 0, 1, target / jnp.mean(target))
    ones = jnp.ones_like(target)
    coef, constant, found = glm.fit(
        losses.poisson, features(labelled), target, ones, 30.0 * ones[0]
    )
    factor = jnp.exp(jnp.clip(coef @ features(pool) + constant, -np.log(RANGE), np.log(RANGE)))
    return factor, found.converged


def d_optimal(
    pool: Any, *, tolerance: ArrayLike = 1e-4, max_steps: int = 20_000
) -> solvers.Solution:
    """The probabilities of the pool's rows that maximise det Σ p·φφᵀ for a linear model.

    The solution's `point` holds them, and no row's leverage is over (1 + tolerance) times the
    mean. This design trusts the model, and has no weights to correct it where it is wrong.

    >>> [round(float(p), 2) for p in d_optimal([-1.0, 0.0, 1.0]).point]
    [0.5, 0.0, 0.5]
    """
    _, (x,), mass = take({"pool": pool}, center=True)
    tolerance = checks.setting(tolerance, "tolerance", x.dtype, above=0)
    found = _d_optimal(x, mass, tolerance, checks.count(max_steps, "max_steps"))
    return require_converged(found, "The D-optimal design", "Raise tolerance or max_steps.")


@compiled
def _d_optimal(x: Array, mass: Array, tolerance: Array, max_steps: int) -> solvers.Solution:
    x = frozen(x)
    columns = _whitener(x, mass / len(x))(x)
    used = moments(columns, mass / len(x))
    spare = jnp.eye(len(columns), dtype=x.dtype) - used

    def evaluate(p: Array) -> tuple[Array, Array]:
        information = moments(columns, p) + spare
        value = jnp.sum(jnp.log(factorize.eigh(information)[0]))
        return value, leverage(columns, inverse(information)) / jnp.trace(used)

    return multiplicative(evaluate, mass, tolerance, max_steps)

"""Mixture component shift: unobserved sources, whose proportions changed."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from shiftlab import checks, draws
from shiftlab.errors import InputError
from shiftlab.intake import Intake, take_samples
from shiftlab.mixtures import gaussians
from shiftlab.mixtures.aggregates import Aggregate, combine
from shiftlab.mixtures.gaussians import Mixture, Normals, Pool, pick
from shiftlab.mixtures.sphere import Sphere
from shiftlab.models.evidence import Observed
from shiftlab.models.outputs import require_no_nan
from shiftlab.models.targets import TargetOrigin, center_targets
from shiftlab.moments import spread
from shiftlab.solvers.constrained import check_max_steps
from shiftlab.tracing import compiled, divide, frozen, matmul, require_converged

SEARCH_STEPS = 60


class Lines(NamedTuple):
    """Each source's regression y = slopes·x + intercepts + noise·N(0, 1)."""

    slopes: Float[Array, "k d"]
    intercepts: Float[Array, " k"]
    noise: Float[Array, " k"]

    @staticmethod
    def fit(x: Float[Array, "d n"], y: Array, mass: Array, flat: Array) -> "Lines":
        """The last row of the whitener of (x, y) is the standardised residual."""
        means, whiteners = Normals.fit(jnp.vstack([x, y]), mass, jnp.append(flat, False))
        noise = 1 / whiteners[:, -1, -1]
        slopes = -whiteners[:, -1, :-1] * noise[:, None]
        return Lines(slopes, means[:, -1] - jnp.sum(slopes * means[:, :-1], axis=1), noise)

    def __call__(self, x: Float[Array, "d n"]) -> Float[Array, "k n"]:
        return self.slopes @ x + self.intercepts[:, None]

    def log_densities(self, x: Array, y: Array) -> Float[Array, "k n"]:
        scores = (y[None] - self(x)) / self.noise[:, None]
        return -(scores**2 + jnp.log(2 * math.pi * self.noise**2)[:, None]) / 2


class Proportions(eqx.Module):
    """Gaussian sources, in falling order of their training proportions.

    Arrays have a place for the most sources that were tried, and unused places have no mass.

    Attributes:
        components: How many sources BIC chose.
        bic: For each number that was tried.
        means: Each source's mean row.
        weights: p_test / p_train at each training row, with mean 1. If targets were given, it is
            the ratio of the joint densities.
    """

    components: Int[Array, ""]
    bic: Float[Array, " options"]
    means: Float[Array, "k d"]
    weights: Float[Array, " n"]
    converged: Bool[Array, ""]
    mixture: Mixture
    lines: Lines | None
    sphere: Sphere
    intake: Intake

    @property
    def train(self) -> Float[Array, " k"]:
        """The sources' proportions among the training rows."""
        return self.mixture.train

    @property
    def test(self) -> Float[Array, " k"]:
        """Their proportions among the test rows."""
        return self.mixture.test

    def responsibilities(self, x: Any) -> Float[Array, "m k"]:
        """P(source | x) for test rows."""
        return require_no_nan(_responsibilities(self, self.intake(x), self.test), self.converged)

    def ratio(self, x: Any) -> Float[Array, " m"]:
        """p_test(x) / p_train(x)."""
        shares = require_no_nan(_responsibilities(self, self.intake(x), self.train), self.converged)
        return matmul(shares, divide(self.test, self.train))

    def aggregate(self, x: Any) -> Aggregate:
        """The distribution (1.18) of a target averaged over the sources, at test rows."""
        if self.lines is None:
            raise InputError("This fit has no targets. Pass y_train to `proportions`.")
        distribution = _aggregate(self, self.lines, self.intake(x))
        require_no_nan(distribution.mean, self.converged)
        return distribution

    def predict(self, x: Any) -> Float[Array, " m"]:
        """The expected target of test rows."""
        return self.aggregate(x).mean


@compiled
def _responsibilities(fit: Proportions, x: Array, shares: Array) -> Array:
    logits = fit.mixture.normals.log_densities(fit.sphere(x)).T
    return jax.nn.softmax(logits + jnp.log(shares)[None])


@compiled
def _aggregate(fit: Proportions, lines: Lines, x: Array) -> Aggregate:
    return combine(_responsibilities(fit, x, fit.test), lines(fit.sphere(x)).T, lines.noise**2)


def proportions(
    x_train: Any,
    x_test: Any,
    *,
    y_train: Any = None,
    components: int | Sequence[int] = (1, 2, 3, 4, 5, 6),
    restarts: int = 4,
    subset: int = 2000,
    max_steps: int = 5000,
    train_weights: Any = None,
    test_weights: Any = None,
    key: Array | None = None,
) -> Proportions:
    """Gaussian sources that both samples share, and their proportions in each, by EM.

    Args:
        y_train: With targets, each source also has a linear regression, and the fit can `predict`.
        components: The number of sources, or the numbers to choose from by BIC.
        restarts: How many starts to try for each number.
        subset: The most rows of each sample for that search. The best start goes on with all rows.
        max_steps: The most EM steps with all rows.
        train_weights, test_weights: Counts or survey weights. A weight of 0 masks its row.
    """
    intake, x, x_test, p, q = take_samples(
        x_train, x_test, train_weights, test_weights, center=True
    )
    y, origin = None, None
    if y_train is not None:
        y, origin = center_targets(y_train, "y_train", p, x.dtype)
    options = gaussians.counts(components, "components", 1)
    fit = _fit(
        intake,
        *gaussians.build_effective_samples(x, x_test, p, q, y),
        origin,
        options,
        checks.count(restarts, "restarts"),
        checks.count(subset, "subset", 2),
        check_max_steps(max_steps),
        checks.seed(key),
    )
    return require_converged(fit, "EM", "Raise max_steps, or ask for fewer components.")


class _State(NamedTuple):
    mixture: Mixture
    lines: Lines | None
    mass: Array
    value: Array
    converged: Array


def _expect(pool: Pool, y: Array | None, mixture: Mixture, lines: Lines | None) -> _State:
    of_targets = None if lines is None or y is None else lines.log_densities(pool.x[:, : len(y)], y)
    return _State(mixture, lines, *pool.expect(mixture, of_targets), jnp.bool_(False))


def _climb(
    pool: Pool, y: Array | None, mass: Array, allowed: Array, tolerance: float, max_steps: Any
) -> _State:
    """EM from `mass`, until a step gains less than `tolerance` for each row."""

    def step(mass: Array) -> _State:
        rows = len(pool.train)
        lines = None if y is None else Lines.fit(pool.x[:, :rows], y, mass[:, :rows], pool.flat)
        return _expect(pool, y, pool.maximize(mass, allowed), lines)

    def advance(carry: tuple[_State, Array]) -> tuple[_State, Array]:
        last, steps = carry
        state = step(last.mass)
        settled = state.value - last.value < tolerance * jnp.sum(pool.weights)
        return state._replace(converged=settled), steps + 1

    def going(carry: tuple[_State, Array]) -> Array:
        return ~carry[0].converged & ~jnp.isnan(carry[0].value) & (carry[1] < max_steps)

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(step, mass))
    start = blank._replace(mass=mass, value=blank.value - jnp.inf)
    return jax.lax.while_loop(going, advance, (start, jnp.int32(0)))[0]


def _draw_search_sample(sample: Observed, seed: draws.Seed, size: int) -> Observed:
    """Up to `size` rows that hold up to `size` observations, as if counts were repeated rows."""
    rows = sample.subset(seed, size)
    return rows._replace(weights=rows.weights * jnp.minimum(size / jnp.sum(rows.weights), 1))


@compiled
def _fit(
    intake: Intake,
    train: Observed,
    test: Observed,
    y_origin: TargetOrigin | None,
    options: tuple[int, ...],
    restarts: int,
    subset: int,
    max_steps: checks.Numbers,
    seed: draws.Seed,
) -> Proportions:
    labelled = y_origin is not None
    inputs, (train, test) = (train, test), frozen((train, test))
    sphere, (level, unit) = gaussians.pooled_sphere(train, test), spread(train.y, train.weights)
    train = train._replace(y=(train.y - level) / unit)
    few = _draw_search_sample(train, seed, subset)
    few_test = _draw_search_sample(test, seed, subset)
    pool, small = Pool.of(sphere, train, test), Pool.of(sphere, few, few_test)
    y, few_y = (train.y, few.y) if labelled else (None, None)
    places = jnp.arange(max(options))

    def allowed(count: Array) -> Array:
        return jnp.stack([places < count] * 2)

    def attempt(lane: tuple[Array, Array]) -> tuple[Array, Mixture, Lines | None]:
        count, number = lane
        points = sphere.standard(jnp.concatenate([few.x, few_test.x]))
        weights = small.weights
        if labelled:  # every other start clusters the training rows alone, with their targets
            by_target = number % 2
            points = jnp.column_stack([points, by_target * jnp.pad(few.y, (0, len(few_test.y)))])
            weights = jnp.concatenate([few.weights, (1 - by_target) * few_test.weights])
        mass = gaussians.clusters(points, weights, places < count, seed + number[None])
        found = _climb(small, few_y, mass, allowed(count), 1e-5, SEARCH_STEPS)
        rows = jnp.sum(small.weights)
        value = found.value + rows * sphere.log_volume() - jnp.sum(few.weights) * jnp.log(unit)
        extra = labelled * count * (jnp.sum(~sphere.flat) + 2)
        return small.criterion(value, allowed(count), extra), found.mixture, found.lines

    sizes = np.repeat(np.array(options, np.int32), restarts)
    bic, *found = jax.lax.map(attempt, (sizes, np.arange(len(sizes), dtype=np.uint32)))
    best = jnp.nanargmin(bic)
    count, start = jnp.asarray(sizes)[best], _expect(pool, y, *pick(found, best))
    final = _climb(pool, y, start.mass, allowed(count), 1e-7, max_steps)

    order = jnp.argsort(-final.mixture.train)
    mixture, lines, mass = pick((final.mixture, final.lines, final.mass), order)
    if lines is not None and y_origin is not None:
        intercepts = y_origin.high + (y_origin.low + level + unit * lines.intercepts)
        lines = Lines(unit * lines.slopes, intercepts, unit * lines.noise)
    totals = jnp.sum(mass, axis=1, keepdims=True)
    origin = (intake.high + intake.low)[None]
    means = divide(mass @ jnp.concatenate([train.x, test.x]), totals) + (totals > 0) * origin
    every = pool._replace(train=jnp.ones_like(train.weights))
    shares = _expect(every, y, final.mixture, final.lines).mass[:, : len(train.x)]
    weights = divide(final.mixture.test, final.mixture.train) @ shares
    weights /= jnp.average(weights, weights=train.weights)
    bic = jnp.nanmin(bic.reshape(len(options), restarts), axis=1)
    fit = Proportions(count, bic, means, weights, final.converged, mixture, lines, sphere, intake)
    return gaussians.without_derivative(fit, inputs)

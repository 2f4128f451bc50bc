"""Importance-weighted and doubly robust estimates of the test risk."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from shiftlab import checks, draws, tables
from shiftlab.backend import by_group, namespace
from shiftlab.checks import Numbers
from shiftlab.errors import InputError, OverlapError
from shiftlab.risk import regression
from shiftlab.risk.intervals import Errors, Interval, confidence, interval
from shiftlab.risk.support import measure_unsupported_fraction, widen_for_extrapolation
from shiftlab.tracing import (
    compiled,
    divide,
    frozen,
    is_traced,
    nan_unless,
    require_converged,
    with_derivative_of,
)
from shiftlab.weights import Fit, Sample, Samples
from shiftlab.weights.inputs import Needs, examine
from shiftlab.weights.weighers import Weigher, as_weigher


class Risk(eqx.Module):
    """Estimates of a mean loss.

    Attributes:
        doubly_robust: On the test distribution. It is the one to report.
        weighted: On the test distribution, by importance weighting alone. Its interval takes in
            the doubly robust one, and so allows for the error of the weights.
        unweighted: On the training distribution.
        weights: The importance weights that were used, with a mean of 1.
        effective_size: Theirs, with the copies of a row counted once.
        converged: Always True from a concrete call, which raises instead.
    """

    doubly_robust: Interval
    weighted: Interval
    unweighted: Interval
    weights: Float[Array, " n"]
    effective_size: Float[Array, ""]
    converged: Bool[Array, ""]


def estimate(
    losses: Any,
    x_train: Any,
    x_test: Any,
    *,
    weigher: Weigher | None = None,
    importance: Any = None,
    folds: int = 5,
    level: ArrayLike = 0.95,
    train_weights: Any = None,
    test_weights: Any = None,
    key: Array | None = None,
) -> Risk:
    """The mean loss on the test distribution under covariate shift, with intervals.

    With the weights w and a ridge regression g of the loss on the features, the doubly robust
    estimate is mean_test g + Σ w·(loss − g) / Σ w. Its bias is the product of the errors of w and
    g. Neither sees the fold of the training row at which it is evaluated.

    Args:
        losses: One for each training row, from a model that was not fitted to that row.
        weigher: The estimator or `Method` to cross-fit, by default `shiftlab.weights.estimate`.
        importance: Instead, a `Fit` or an array of importance weights, to use as it is.
        folds: How many folds to split the training rows into.
        level: The intervals' confidence level.
        train_weights, test_weights: Counts, survey weights or masks.
    """
    if weigher is not None and importance is not None:
        raise InputError("Give either a weigher or its result, importance, but not both.")
    samples = _samples(x_train, x_test, train_weights, test_weights, folds, key)
    train, dtype = samples.train, samples.scale.dtype
    if train.x.shape[1] > regression.MOST_COLUMNS:
        raise InputError(
            f"x_train has {train.x.shape[1]:,} columns, and the limit is "
            f"{regression.MOST_COLUMNS:,}. Reduce them first."
        )
    losses, level = checks.vector(losses, "losses", len(train.x), dtype), confidence(level, dtype)
    if importance is None:
        importance = _held_out(
            weigher, x_train, x_test, samples, folds, train_weights, test_weights
        )
    elif isinstance(importance, Fit):
        importance = nan_unless(importance.converged, importance.weights)
    weights = _normalized(importance, train)
    centers, used = samples.subset(regression.CENTERS)
    fitted = regression.fitted_rows(samples, weights)
    found = _estimate(samples, losses, weights, centers, used > 0, *fitted, folds, level)
    return require_converged(found, "The model of the loss", "Rescale the losses, or use float64.")


def held_out_weights(
    x_train: Any,
    x_test: Any,
    *,
    weigher: Weigher | None = None,
    folds: int = 5,
    train_weights: Any = None,
    test_weights: Any = None,
    key: Array | None = None,
) -> Float[Array, " n"]:
    """Cross-fitted weights: each training row's ratio under a fit that did not see its fold.

    None exceeds the largest weight of that fit's own rows, and their mean is 1. The `weigher` is
    by default `shiftlab.weights.estimate`.
    """
    samples = _samples(x_train, x_test, train_weights, test_weights, folds, key)
    return _held_out(weigher, x_train, x_test, samples, folds, train_weights, test_weights)


def weigh(weigher: Weigher | None, x_train: Any, x_test: Any, **options: Any) -> Fit:
    """Run `weigher`, or the default, for a caller that has no `check_overlap` of its own."""
    try:
        return as_weigher(weigher)(x_train, x_test, **options)
    except OverlapError as error:
        remedy = "Leave out any column that holds an id or a time, or give weights of your own."
        raise OverlapError(error.args[0], remedy) from None


def _samples(x_train: Any, x_test: Any, p: Any, q: Any, folds: int, key: Array | None) -> Samples:
    if tables.is_frame(x_train) and tables.is_frame(x_test):
        encoded = tables.encode_weighted(x_train, x_test, p, q, target=None, ignore=())
        x_train, x_test = encoded.train, encoded.test
    least = 2 * checks.count(folds, "folds", 2)
    samples = examine(x_train, x_test, p, q, key, Needs(least_rows=1, overlap=False))[1]
    if not is_traced(samples) and (rows := int(samples.train.draw_count.round())) < least:
        raise InputError(
            f"x_train has too few rows to cross-fit: {rows} distinct, where {least} are needed. "
            "Give more rows, or fewer folds."
        )
    return samples


def _held_out(
    weigher: Weigher | None,
    x_train: Any,
    x_test: Any,
    samples: Samples,
    folds: int,
    train_weights: Any,
    test_weights: Any,
) -> Array:
    train = samples.train
    weights: Numbers = np.zeros(len(train.x), train.x.dtype)
    for held in _split_folds(train, folds):
        fit = weigh(
            weigher,
            x_train,
            x_test,
            train_weights=_declare_like(train_weights, train.mass * (1 - held)),
            test_weights=_declare_like(test_weights, samples.test.mass),
        )
        weights = _add_fold(weights, held, fit.ratio(x_train), fit.weights, fit.converged)
    weights = weights if is_traced(weights) else np.asarray(weights)
    return _normalized(namespace(weights, train.mass).where(train.mass > 0, weights, 0), train)


def _declare_like(original: Any, weights: Numbers) -> Any:
    """`weights`, in the wrapper that declares the type of `original`, if it has one."""
    is_declared = isinstance(original, draws.Counts | draws.SurveyWeights)
    return type(original)(weights) if is_declared else weights


def _count_draws(sample: Sample) -> Float[Array, " n"]:
    """How many independent draws each row is; 1 for one of several copies."""
    counts = divide(sample.share, sample.draw_share)
    return namespace(counts).where(counts > 1, counts, 1)


def _split_folds(train: Sample, fold_count: int) -> Float[Array, "folds n"]:
    """The fraction of each row that each fold holds out, in whole draws."""
    counts = frozen(_count_draws(train)).round()
    fractions = draws.split_counts(train.seed, train.position, counts, fold_count)
    held_counts = (fractions.cumsum(axis=0) * counts[None]).round()
    xp = namespace(held_counts)
    return xp.diff(held_counts, axis=0, prepend=xp.zeros_like(counts)[None]) / counts[None]


def _normalized(importance: Any, train: Sample) -> Numbers:
    """Importance weights, checked and scaled to a mean of 1."""
    weights = checks.row_weights(importance, "importance", len(train.x), train.mass.dtype)
    mean = (train.share * weights).sum()
    if not is_traced(mean) and mean == 0:
        raise InputError("importance is zero wherever train_weights is not, which leaves no data.")
    return weights / mean


@jax.jit
def _add_fold(total: Array, held: Array, ratio: Array, fitted: Array, converged: Array) -> Array:
    capped = jnp.minimum(ratio, jnp.max(fitted))
    return nan_unless(converged, total + jnp.where(held > 0, held * capped, 0))


@compiled
def _estimate(
    samples: Samples,
    losses: Array,
    weights: Array,
    centers: Array,
    used: Array,
    index: Array,
    fitted: Array,
    folds: int,
    level: Array,
) -> Risk:
    train, test = samples.train, samples.test
    # Rows of weight 0 are left out, so the derivative in such a weight is NaN.
    masses = jnp.concatenate([train.mass, test.mass])
    zero = with_derivative_of(jnp.zeros_like(level), jnp.where(masses == 0, jnp.nan, 0) @ masses)
    losses = jnp.where(train.mass > 0, losses, 0) + zero
    share = train.share * weights
    features = regression.LossFeatures.of(samples, centers, used)
    held = _split_folds(train, folds)

    def doubly_robust(losses: Array) -> tuple[Array, tuple[Array, Array]]:
        mean = jnp.sum(share * losses)
        losses = losses - mean
        rows = (train.x[index], losses[index], fitted / jnp.sum(fitted), held[:, index])
        coef = regression.cross_fitted(features, *rows, jnp.minimum(train.size, len(index)))
        residual = losses - jnp.sum(held.T * features.times(train.x, coef), axis=1)
        expected = features.times(test.x, jnp.mean(coef, axis=1, keepdims=True))[:, 0]
        value = mean + jnp.sum(test.share * expected) + jnp.sum(share * residual)
        return value, (residual, expected)

    def errors(sample: Sample, share: Array, values: Array) -> Errors:
        """Each draw's part in the error of Σ share·values."""
        return _by_draw(sample, share * (values - jnp.sum(share * values)))

    def compute_inverse_size(share: Array) -> Array:
        draw_shares, counts = _by_draw(train, share)
        return jnp.sum(counts * draw_shares**2)

    def mean(share: Array) -> Interval:
        value = jnp.sum(share * losses)
        inverse_size = compute_inverse_size(share)
        return interval(value, errors(train, share, losses), losses, inverse_size, level)

    # The estimate is linear in the losses, so its gradient is each row's whole influence: through
    # the weights, and through the regression where that makes up for them.
    (value, (residual, expected)), influence = jax.value_and_grad(doubly_robust, has_aux=True)(
        losses
    )
    both = jax.tree.map(
        jnp.append, errors(train, influence, residual), errors(test, test.share, expected)
    )
    inverse_size = compute_inverse_size(share)
    robust = interval(value, both, losses, inverse_size, level)
    unsupported = measure_unsupported_fraction(samples)
    robust = widen_for_extrapolation(robust, unsupported, losses, share, level)
    weighted = mean(share)
    low, high = jnp.minimum(weighted.low, robust.low), jnp.maximum(weighted.high, robust.high)
    weighted = dataclasses.replace(weighted, low=low, high=high)
    weights = jnp.where(train.mass > 0, weights, 0)
    converged = jnp.isfinite(value + level) & ~jnp.isnan(low + robust.standard_error)
    return Risk(robust, weighted, mean(train.share), weights, 1 / inverse_size, converged)


def _by_draw(sample: Sample, values: Array) -> Errors:
    """`values`, summed over the copies of a draw, or divided among the draws of a count."""
    position = sample.position - jnp.min(sample.position, where=sample.mass > 0, initial=2**30)
    counts = 1 + by_group("add", _count_draws(sample) - 1, position, len(values), 0)
    return Errors(by_group("add", values, position, len(values), 0) / counts, counts)

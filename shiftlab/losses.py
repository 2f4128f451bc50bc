"""Losses. Each takes (prediction, target) and returns one value for each row.

Margin losses take a score and a label of −1 or +1; given no label, they take the margin itself.
A column of shape (n, 1) is read as (n,), and shapes that differ otherwise are an error.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from shiftlab import checks, draws, rounding
from shiftlab.backend import namespace
from shiftlab.checks import Numbers
from shiftlab.definiteness import require_positive_semidefinite
from shiftlab.errors import ConvergenceError, InputError
from shiftlab.intake import take_samples
from shiftlab.kernels import (
    Gaussian,
    Kernel,
    KernelLike,
    as_kernel,
    median_width,
)
from shiftlab.light import hosted
from shiftlab.operators import kernel_sum
from shiftlab.tracing import compiled, epsilon, is_traced, nan_unless

__all__ = [
    "average",
    "exponential",
    "hinge",
    "logistic",
    "mmd",
    "multinomial",
    "poisson",
    "risk",
    "squared",
    "squared_hinge",
    "zero_one",
]

Loss = Callable[[Any, Any], Array]

MAX_INT32_ROOT = 46_340
"""The largest integer whose square fits in int32."""


def flat(values: Any) -> Any:
    """`values` as an array, with a column of shape (n, 1) made (n,) so that it cannot broadcast.

    Integers are widened to the default signed type, so that a difference cannot wrap round.
    """
    array = jnp.asarray(values) if is_traced(values) else np.asarray(values)
    if array.dtype.kind in "iu":
        array = array.astype(int)
    return array[:, 0] if array.ndim == 2 and array.shape[1] == 1 else array


def widen_integers(array: Numbers) -> Numbers:
    """`array` for a user's JAX function: integers are signed, or floats if a square could wrap."""
    if array.dtype.kind not in "iu":
        return array
    if is_traced(array):
        return array.astype(int)
    is_large = max(int(array.max(initial=0)), -int(array.min(initial=0))) > MAX_INT32_ROOT
    return array.astype(float if is_large else int)


def subtract(minuend: Numbers, subtrahend: Numbers) -> Numbers:
    """The difference as a float: on the host in float64, before any rounding to float32."""
    if not is_traced(minuend, subtrahend):
        with np.errstate(invalid="ignore"):
            return np.subtract(np.asarray(minuend), np.asarray(subtrahend), dtype=np.float64)
    dtype = checks.float_type(minuend, subtrahend)
    (a_high, a_low), (b_high, b_low) = (_split_digits(a, dtype) for a in (minuend, subtrahend))
    return (a_high - b_high) + (a_low - b_low)


def _split_digits(array: Numbers, dtype: np.dtype) -> tuple[Numbers, Numbers]:
    if is_traced(array) and (array.dtype.kind not in "iu" or array.dtype.itemsize < 4):
        return array.astype(dtype), 0
    return rounding.split_digits(array, dtype)


def _reject_nan[**P](loss: Callable[P, Array]) -> Callable[P, Array]:
    """`loss`, which raises where a concrete result would be NaN."""

    @functools.wraps(loss)
    def call(*args: P.args, **kwargs: P.kwargs) -> Array:
        values = loss(*args, **kwargs)
        if not is_traced(values) and (is_nan := np.isnan(np.asarray(values))).any():
            raise InputError(
                f"The {loss.__name__} loss is NaN at row {is_nan.argmax()}, whose prediction or "
                "target is NaN or infinite. Fill in or remove such values first."
            )
        return values

    vars(call)["allowing_nan"] = loss
    return call


def require_number(values: Array, message: str) -> Array:
    """Return `values`, unless they are concrete and one is NaN."""
    if not is_traced(values) and np.isnan(np.asarray(values)).any():
        raise ConvergenceError(message)
    return values


def _aligned(prediction: Any, target: Any) -> tuple[Any, Any]:
    a, b = flat(prediction), flat(target)
    if a.shape != b.shape and a.ndim and b.ndim:
        raise InputError(f"prediction and target must have one shape, not {a.shape} and {b.shape}.")
    return a, b


def _pair(prediction: Any, target: Any) -> tuple[Array, Array]:
    prediction, target = _aligned(prediction, target)
    xp, dtype = namespace(prediction, target), checks.float_type(prediction)
    return xp.asarray(prediction, dtype), xp.asarray(target, dtype)


def _margin(score: Any, label: Any) -> Array:
    if not is_traced(label) and not (((own := np.asarray(label)) == 1) | (own == -1)).all():
        raise InputError("A margin loss needs labels of −1 or +1. For 0 and 1, pass 2 * label - 1.")
    score, label = _pair(score, label)
    return label * score


@_reject_nan
def squared(prediction: Any, target: Any) -> Array:
    """(target − prediction)², as in (8.9).

    >>> squared([1.0, 2.0], [[3.0], [2.0]]).tolist()
    [4.0, 0.0]
    """
    prediction, target = _aligned(prediction, target)
    residual = subtract(target, prediction).astype(checks.float_type(prediction))
    with np.errstate(over="ignore"):
        return residual**2


@_reject_nan
def logistic(score: Any, label: Any = 1) -> Array:
    """log(1 + exp(−label·score)), as in (8.6)."""
    return jax.nn.softplus(-_margin(score, label))


@_reject_nan
def exponential(score: Any, label: Any = 1) -> Array:
    """exp(−label·score), as in §9.8."""
    return jnp.exp(-_margin(score, label))


@_reject_nan
def hinge(score: Any, label: Any = 1) -> Array:
    """max(0, 1 − label·score), as in (8.4).

    >>> hinge([2.0, 0.5], [1, -1]).tolist()
    [0.0, 1.5]
    """
    return jax.nn.relu(1 - _margin(score, label))


@_reject_nan
def squared_hinge(score: Any, label: Any = 1) -> Array:
    """max(0, 1 − label·score)²."""
    return jax.nn.relu(1 - _margin(score, label)) ** 2


@_reject_nan
def multinomial(scores: Any, label: Any) -> Array:
    """log Σ exp(scores) − scores[label], as in (8.7), for scores of shape (n, classes)."""
    scores = jnp.asarray(scores) if is_traced(scores) else np.asarray(scores)
    scores = jnp.asarray(scores.astype(checks.float_type(scores)))
    label = _aligned(scores[..., 0], label)[1]
    known = (label >= 0) & (label < scores.shape[-1]) & (label % 1 == 0)
    if not is_traced(known) and not known.all():
        raise InputError(f"label must be a class index from 0 to {scores.shape[-1] - 1}.")
    chosen = jax.nn.one_hot(label.astype(np.int32), scores.shape[-1], dtype=bool)
    loss = jax.nn.logsumexp(scores, axis=-1) - jnp.sum(jnp.where(chosen, scores, 0), axis=-1)
    return jnp.where(known, loss, jnp.nan)


@_reject_nan
def poisson(log_rate: Any, count: Any) -> Array:
    """exp(log_rate) − count·log_rate: the negative of (8.10), without the constant log count!."""
    log_rate, count = _pair(log_rate, count)
    return jnp.exp(log_rate) - count * log_rate


@_reject_nan
def zero_one(predicted: Any, label: Any = 1) -> Array:
    """1 where the prediction is wrong, and 0 where it is right.

    `predicted` holds labels of any type. Against labels of −1 and +1 it may hold scores instead.

    >>> zero_one(["a", "b"], ["a", "a"]).tolist(), zero_one([0.3, 0.3], [1, -1]).tolist()
    ([0.0, 1.0], [0.0, 1.0])
    """
    predicted, label = _aligned(predicted, label)
    dtype = checks.float_type(predicted)
    is_missing = (predicted != predicted) | (label != label)
    if predicted.dtype.kind != "f":
        return jnp.where(is_missing, jnp.nan, jnp.asarray(predicted != label, dtype))
    wrong = jnp.where((abs(label) == 1).all(), predicted * label <= 0, predicted != label)
    return jnp.where(is_missing, jnp.nan, wrong.astype(dtype))


def average(values: Any, weights: Any = None) -> Float[Array, ""]:
    """Σ weight·value / Σ weight. Rows of weight 0 do not count, whatever their value."""
    values = flat(values)
    if values.ndim == 0:
        raise InputError("A loss must return one value for each row, not one number for all.")
    dtype = checks.float_type(values)
    values = checks.one_per_row(values, "The loss", len(values)).astype(dtype, copy=False)
    weights = checks.row_weights(draws.unwrap_weights(weights)[0], "weights", len(values), dtype)
    message = "The mean loss is NaN: a row of non-zero weight has a NaN loss, or a sum overflowed."
    return require_number(_average(values, weights), message)


@hosted
def _average(values: Array, weights: Array) -> Array:
    if (xp := namespace(values, weights)) is not np or not weights.all():
        values = xp.where((weights == 0) & ~xp.isfinite(values), 0, values)
    return (weights * values).sum() / weights.sum()


def risk(loss: Loss, prediction: Any, target: Any, weights: Any = None) -> Float[Array, ""]:
    """The weighted mean loss. With weights of mean 1 it is the first term of (8.3).

    >>> float(risk(squared, [0.0, 0.0], [1.0, 3.0], weights=[3, 1]))
    3.0
    """
    prediction, target = flat(prediction), flat(target)
    loss = getattr(loss, "allowing_nan", loss)  # a row of weight 0 may be NaN
    return average(loss(prediction, target), weights)


def mmd(
    x_train: Any,
    x_test: Any,
    *,
    kernel: KernelLike | None = None,
    train_weights: Any = None,
    test_weights: Any = None,
    unbiased: bool = False,
) -> Float[Array, ""]:
    """The squared maximum mean discrepancy ‖Σ pᵢΦ(xᵢ) − Σ qⱼΦ(x'ⱼ)‖² of §8.3.3.

    p and q are the weights, scaled to sum to 1. The default kernel is a Gaussian on the features
    as they are, at the pooled median width. `unbiased` leaves out each observation's pair with
    itself.
    """
    chosen = None if kernel is None else as_kernel(kernel)
    center = chosen is None or chosen.stationary
    train_weights, train_type = draws.unwrap_weights(train_weights)
    test_weights, test_type = draws.unwrap_weights(test_weights)
    _, x, y, p, q = take_samples(x_train, x_test, train_weights, test_weights, center=center)
    if chosen is not None:
        x = require_positive_semidefinite(chosen, x)
    unit_weights = None
    if unbiased:
        unit_weights = (p, q)
    if unbiased and (train_type, test_type) != ("survey", "survey"):
        unit_weights = _find_unit_weights(x, y, p, q, (train_type, test_type))
    message = (
        "mmd is NaN: a kernel value overflowed, or unbiased=True has a sample of one observation. "
        "Rescale the columns, or give more rows."
    )
    return require_number(_mmd(chosen, x, y, p, q, unit_weights), message)


@hosted
def _find_unit_weights(
    x: Array, y: Array, p: Array, q: Array, weight_types: tuple[draws.WeightType, draws.WeightType]
) -> tuple[Array, Array]:
    train, test = draws.count_observations(x, y, p, q, weight_types)
    return train.unit_weight, test.unit_weight


@compiled
def _mmd(
    kernel: Kernel | None,
    x: Array,
    y: Array,
    p: Array,
    q: Array,
    unit_weights: tuple[Array, Array] | None,
) -> Array:
    """With `unit_weights`, the weight of one observation in each row, it is the unbiased form."""
    totals = (jnp.sum(p), jnp.sum(q))
    p = p / totals[0]
    q = q / totals[1]
    pooled = jnp.concatenate([x, y])
    if kernel is None:
        kernel = Gaussian(median_width(pooled, weights=jnp.concatenate([p, q])))
    if unit_weights is None:
        signed = jnp.concatenate([p, -q])
        return signed @ kernel_sum(kernel, pooled, pooled, signed)
    result = -2 * p @ kernel_sum(kernel, x, y, q)
    for rows, share, unit_weight, total in zip((x, y), (p, q), unit_weights, totals, strict=True):
        self_pairs = share * (unit_weight / total)
        others = share @ kernel_sum(kernel, rows, rows, share) - self_pairs @ kernel.diagonal(rows)
        other_pairs = 1 - jnp.sum(self_pairs)
        result += others / nan_unless(other_pairs > 4 * epsilon(share), other_pairs)
    return result

"""Optimization Problem 9.3, as a function of any two models' outputs."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from shiftlab import checks, losses
from shiftlab.errors import InputError
from shiftlab.losses import Loss
from shiftlab.tracing import compiled, epsilon, is_traced


def objective(
    scores: Float[Array, " n"],
    y: Any,
    selector_train: Float[Array, " n"],
    selector_test: Float[Array, " m"],
    *,
    loss: Loss = losses.exponential,
    sizes: tuple[ArrayLike, ArrayLike] | None = None,
    train_weights: Any = None,
    test_weights: Any = None,
) -> Float[Array, ""]:
    """Σ ω·loss(score, y) + Σ logistic(σ·selector), with ω = (n_train / n_test)·exp(−selector).

    This is Problem 9.3 without its priors, which `prior` gives. σ is +1 on training rows and −1 on
    test rows.

    Args:
        scores: The classifier's output on the training rows.
        y: Their labels, −1 or +1.
        selector_train, selector_test: The selector's log odds that a row is a training row.
        sizes: The sizes of the whole samples, if these rows are minibatches. The result is then an
            unbiased estimate of the whole objective.
    """
    selector_train = losses.flat(checks.numeric(selector_train, "selector_train"))
    selector_test = losses.flat(checks.numeric(selector_test, "selector_test"))
    dtype = checks.float_type(selector_train)
    selector_train = checks.cast(selector_train, dtype, "selector_train")
    selector_test = checks.cast(selector_test, checks.float_type(selector_test), "selector_test")
    p = checks.row_weights(train_weights, "train_weights", len(selector_train), dtype)
    q = checks.row_weights(test_weights, "test_weights", len(selector_test), dtype)
    if sizes is not None:
        p, q = p * (sizes[0] / p.sum()), q * (sizes[1] / q.sum())
    scores = checks.numeric(scores, "scores")
    scores = checks.vector(scores, "scores", len(p), checks.float_type(scores))
    total = _total(loss(scores, losses.flat(y)), selector_train, selector_test, p, q)
    if not is_traced(total) and np.isnan(np.asarray(total)):
        raise InputError(
            f"The objective is NaN: loss is NaN at scores, or it or exp(−selector_train) overflows "
            f"{dtype}. Scale the scores down, or use float64."
        )
    return total


@compiled
def _total(own: Array, selector_train: Array, selector_test: Array, p: Array, q: Array) -> Array:
    classifying = ratio(selector_train, p.sum() / q.sum()) * own
    selecting = losses.logistic(selector_train, 1), losses.logistic(selector_test, -1)
    return jnp.sum(p * (classifying + selecting[0])) + jnp.sum(q * selecting[1])


def ratio(selector: Array, prior_odds: ArrayLike) -> Array:
    """The weights ω of (9.25), where `prior_odds` is n_train / n_test."""
    return jnp.exp(-selector) * prior_odds


def prior(model: Any, variance: ArrayLike) -> Float[Array, ""]:
    """‖parameters‖² / (2·variance), over every float array of a pytree or an Equinox module."""
    leaves = jax.tree.leaves(eqx.filter(model, eqx.is_inexact_array))
    parameters = [jnp.asarray(checks.numeric(leaf, "model")) for leaf in leaves]
    variance = variance if is_traced(variance) else checks.setting(variance, "variance", above=0)
    return sum(jnp.sum(array**2) for array in parameters) / (2 * jnp.asarray(variance))


def convexity(loss: Loss, margins: Any) -> Array:
    """ℓ·ℓ″ − ℓ′² at each margin, the left side of (9.46). What is 0 but for rounding is 0."""

    def at(margin: Array) -> Array:
        def value(margin: Array) -> Array:
            return loss(margin, 1)

        slope, bend = jax.value_and_grad(jax.grad(value))(margin)
        gap = value(margin) * bend - slope**2
        return jnp.where(jnp.abs(gap) <= 16 * epsilon(margin) * slope**2, 0, gap)

    margins = checks.numeric(margins, "margins")
    gaps = jnp.vectorize(at)(jnp.asarray(margins, checks.float_type(margins)))
    if not is_traced(gaps) and (is_nan := np.isnan(gaps)).any():
        raise InputError(
            f"loss or its first two derivatives are NaN or overflow {gaps.dtype} at the margin "
            f"{np.asarray(margins)[is_nan][0]:g}, so (9.46) cannot be evaluated there."
        )
    return gaps


def is_convex(loss: Loss) -> bool:
    """Whether `loss` meets Theorem 9.4's condition for a convex problem, at margins within ±10.

    >>> is_convex(losses.exponential), is_convex(losses.logistic)
    (True, False)
    """
    with jax.ensure_compile_time_eval():
        return bool(jnp.all(convexity(loss, jnp.linspace(-10, 10, 2001)) >= 0))

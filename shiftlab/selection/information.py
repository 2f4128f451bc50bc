"""Shimodaira's information criterion for weighted likelihoods (§6.3)."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from shiftlab import checks, draws
from shiftlab.errors import InputError
from shiftlab.losses import require_number
from shiftlab.selection.candidates import FLATTENINGS, Selection, flattenings, ranked
from shiftlab.selection.likelihood import (
    IRREGULAR,
    Likelihood,
    LogLikelihood,
    floats,
    maximum_likelihood,
    rows,
)
from shiftlab.selection.observations import compute_unit_weights, flatten_importance
from shiftlab.tracing import compiled, nan_unless, select


def information_criterion(
    log_likelihood: LogLikelihood,
    parameters: Any,
    x: Any,
    y: Any,
    importance: Any,
    *,
    weights: Any = None,
) -> Float[Array, ""]:
    """Shimodaira's IC_w (6.7): −2·Σ importance·log p(y | x) + 2·tr(K H⁻¹). Lower is better.

    IC_w / 2n estimates the expected test loss. With all weights 1, it is Takeuchi's criterion.

    Args:
        log_likelihood: log p(y | x) of one row, as a function of (parameters, x, y).
        parameters: The pytree that maximises the `weights`-weighted log-likelihood.
        importance: p_test / p_train at each row.
        weights: Those used in the fit; by default `importance`.
    """
    x, y, fitted = rows(x, y, weights)
    importance = checks.row_weights(importance, "importance", len(x), fitted.dtype)
    model = Likelihood(log_likelihood, floats(parameters, "parameters", fitted.dtype))
    criterion = _criterion(model, x, y, importance, importance if weights is None else fitted)
    return require_number(criterion, IRREGULAR)


@compiled
def _criterion(model: Likelihood, x: Array, y: Array, importance: Array, weights: Array) -> Array:
    ones = jnp.ones_like(weights)
    return 2 * importance @ _left_out(model, x, y, weights, ones, ones)


def _left_out(
    model: Likelihood, x: Array, y: Array, weights: Array, mass: Array, unit_weights: Array
) -> Array:
    """Each row's term of (6.7), which is to first order its loss under a fit without it."""
    influence = model.influence(x, y, weights=mass * weights)
    return model.losses(x, y) + unit_weights * weights * influence / jnp.sum(mass * weights)


def iwic(
    models: Mapping[str, tuple[LogLikelihood, Any]],
    x: Any,
    y: Any,
    importance: Any,
    *,
    flattening: Any = FLATTENINGS,
    train_weights: Any = None,
) -> Selection:
    """Choose a model and a flattening (6.9) together. The scores are IC_w / 2n.

    Args:
        models: For each name, the log-likelihood and the start of `maximum_likelihood`.
        flattening: The exponents to try.
        train_weights: Counts, survey weights or a mask.

    Returns:
        A selection whose candidates have the keys `model` and `flattening`.
    """
    if not isinstance(models, Mapping) or not models:
        raise InputError("models must be a dict of {name: (log_likelihood, start)}.")
    x, y, mass = rows(x, y)
    train_weights, weight_type = draws.unwrap_weights(train_weights)
    mass = checks.row_weights(train_weights, "train_weights", len(x), mass.dtype)
    unit_weights = compute_unit_weights(mass, weight_type, x.reshape(len(x), -1) * 1.0)
    importance = checks.row_weights(importance, "importance", len(x), mass.dtype)
    powers, names = flattenings(flattening, mass.dtype)
    tables = [
        _path(
            function,
            floats(start, "start", mass.dtype),
            x,
            y,
            importance,
            mass,
            unit_weights,
            powers,
        )
        for function, start in models.values()
    ]
    return ranked(
        tables,
        mass / mass.sum() * importance,
        {"model": list(models), "flattening": names},
        "The likelihood has no regular maximum with the settings {}.",
    )


@compiled
def _path(
    function: LogLikelihood,
    start: Any,
    x: Array,
    y: Array,
    w: Array,
    mass: Array,
    unit_weights: Array,
    powers: Array,
) -> Array:
    """The terms at each flattening. Each fit starts from the one before."""

    def step(start: Any, power: Array) -> tuple[Any, Array]:
        weights = flatten_importance(w, power, mass)
        model = maximum_likelihood(function, start, x, y, weights=mass * weights)
        following = jax.lax.stop_gradient(select(model.converged, model.parameters, start))
        terms = _left_out(model, x, y, weights, mass, unit_weights)
        return following, nan_unless(model.converged, terms)

    return jax.lax.scan(step, start, powers)[1]

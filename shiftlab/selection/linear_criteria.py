"""Closed-form estimates of AIWLS's test error (§7.3), to choose its flattening and its basis."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from shiftlab import checks, draws
from shiftlab.errors import InputError
from shiftlab.intake import take
from shiftlab.models.targets import center_targets
from shiftlab.selection.basis import (
    COLLINEAR,
    Basis,
    Columns,
    covariance,
    expand,
    leverage,
    moments,
    times,
)
from shiftlab.selection.candidates import FLATTENINGS, Selection, flattenings, ranked, selection
from shiftlab.selection.linear import solve
from shiftlab.selection.observations import compute_unit_weights, flatten_importance
from shiftlab.tracing import compiled, epsilon, frozen, nan_unless

Bases = Basis | None | Sequence[Basis | None]
FAILURE = "Least squares failed with the settings {}. " + COLLINEAR


class _Problem:
    """The checked arguments that the three criteria share."""

    def __init__(
        self, tables: dict, y: Any, importance: Any, flattening: Any, basis: Bases, mass: Any
    ) -> None:
        self.bases: list[Any] = list(basis) if isinstance(basis, list | tuple) else [basis]
        if not self.bases:
            raise InputError("basis is an empty list. Give at least one basis, or None.")
        center = all(own is None for own in self.bases)
        mass, weight_type = draws.unwrap_weights(mass)
        _, (x, *self.others), mass = take(
            tables, center=center, weights=mass, weights_name="train_weights"
        )
        y, origin = center_targets(y, "y", mass, x.dtype, center=center)
        self.y_origin = origin.high[0] + origin.low[0]
        importance = checks.row_weights(importance, "importance", len(x), x.dtype)
        powers, names = flattenings(flattening, x.dtype)
        unit_weights = compute_unit_weights(mass, weight_type, x)
        scale = frozen(mass.max())  # so that no product of two weights overflows
        self.arrays = (x, y, importance, mass / scale, unit_weights / scale, powers)
        self.y = y + self.y_origin
        self.share = mass / mass.sum() * importance
        self.grid = {"basis": self.bases, "flattening": names}


def iwsic(
    x: Any,
    y: Any,
    importance: Any,
    x_test: Any,
    *,
    flattening: Any = FLATTENINGS,
    basis: Bases = None,
    train_weights: Any = None,
    test_weights: Any = None,
) -> Selection:
    """The importance-weighted subspace information criterion (7.29).

    It is ⟨Uα, α⟩ − 2⟨Uα, α̃⟩ + 2σ²·tr(U L L̃ᵀ), where α̃ is the fit with the full importance. Given
    the training inputs, it is unbiased for G′ (7.21) if the basis holds the true function.

    Args:
        x_test, test_weights: The rows over which U (7.12) is the mean of φφᵀ. For a known test
            density, give the nodes and weights of a quadrature.
        flattening: The exponents to try.
        basis: That of `aiwls`, or a list to choose from. α̃ and σ² then come from the largest,
            which should span the others.
        train_weights: Counts, survey weights or a mask.

    Returns:
        A selection whose `best` holds keywords for `aiwls`. (7.29) is `scores + offset`.
    """
    tables = {"x": x, "x_test": x_test}
    problem = _Problem(tables, y, importance, flattening, basis, train_weights)
    (x_test,) = problem.others
    test_weights, _ = draws.unwrap_weights(test_weights)
    share = checks.row_weights(test_weights, "test_weights", len(x_test), x_test.dtype)
    scores, offset = _iwsic(
        problem.bases, *problem.arrays, x_test, share / share.sum(), problem.y_origin
    )
    return selection(scores, None, problem.grid, FAILURE, offset)


@compiled
def _iwsic(
    bases: list,
    x: Array,
    y: Array,
    w: Array,
    mass: Array,
    unit_weights: Array,
    powers: Array,
    x_test: Array,
    q: Array,
    y_origin: Array,
) -> tuple[Array, Array]:
    """‖f − f̃‖² plus the trace term; and −‖f̃‖², which would swamp their differences."""
    expanded = [(expand(basis, x), expand(basis, x_test)) for basis in bases]
    largest, largest_on_test = max(expanded, key=lambda pair: len(pair[0]))
    full = solve(largest, y, mass * w)
    reference = times(full.coef[None], largest_on_test)[0]
    ordinary = solve(largest, y, mass)
    # With unit weights, this is the number of rows less the number of functions.
    freedom = jnp.sum(mass) - jnp.sum(ordinary.inverted * moments(largest, mass * unit_weights))
    freedom = nan_unless(freedom > epsilon(x) ** 0.5 * jnp.sum(mass), freedom)
    noise = jnp.sum(mass * ordinary.residual**2) / freedom  # (7.28)

    def score(columns: Columns, on_test: Columns, power: Array) -> Array:
        weights = mass * flatten_importance(w, power, mass)
        own = solve(columns, y, weights)
        test = moments(largest_on_test, q, on_test)
        cross = moments(largest, weights * w * unit_weights, columns)
        distance = jnp.sum(q * (times(own.coef[None], on_test)[0] - reference) ** 2)
        return distance + 2 * noise * covariance(test, own.inverted, cross, full.inverted)

    scores = [_each(partial(score, *pair), powers, pair[0]) for pair in expanded]
    return jnp.concatenate(scores), -jnp.sum(q * (reference + y_origin) ** 2)


def iwaic(
    x: Any,
    y: Any,
    importance: Any,
    *,
    flattening: Any = FLATTENINGS,
    basis: Bases = None,
    train_weights: Any = None,
) -> Selection:
    """The importance-weighted AIC: the mean of importance·residual²·(1 + 2h).

    h is the diagonal of the hat matrix XL. The scores estimate the test error G, and (7.31) is
    `scores + offset`. The arguments are those of `iwsic`.
    """
    problem = _Problem({"x": x}, y, importance, flattening, basis, train_weights)
    tables = [_inflated(_first_order, own, *problem.arrays) for own in problem.bases]
    with np.errstate(over="ignore"):  # the scores overflow too, and raise the error
        offset = -(problem.share * problem.y**2).sum()
    return ranked(tables, problem.share, problem.grid, FAILURE, offset)


def leave_one_out(
    x: Any,
    y: Any,
    importance: Any,
    *,
    flattening: Any = FLATTENINGS,
    basis: Bases = None,
    train_weights: Any = None,
) -> Selection:
    """Leave-one-out IWCV (7.38) from a single fit: the mean of importance·(residual / (1 − h))².

    It is unbiased for the test error of a fit to n − 1 rows. The arguments are those of `iwsic`.
    """
    problem = _Problem({"x": x}, y, importance, flattening, basis, train_weights)
    tables = [_inflated(_exact, own, *problem.arrays) for own in problem.bases]
    return ranked(tables, problem.share, problem.grid, FAILURE)


def _first_order(hat: Array) -> Array:
    return 1 + 2 * hat


def _exact(hat: Array) -> Array:
    return 1 / (1 - hat) ** 2


@compiled
def _inflated(
    factor: Callable,
    basis: Basis | None,
    x: Array,
    y: Array,
    w: Array,
    mass: Array,
    unit_weights: Array,
    powers: Array,
) -> Array:
    columns = expand(basis, x)

    def losses(power: Array) -> Array:
        weights = flatten_importance(w, power, mass)
        own = solve(columns, y, mass * weights)
        hat = unit_weights * weights * leverage(columns, own.inverted)
        return own.residual**2 * factor(hat)

    return _each(losses, powers, columns)


def _each(function: Callable, powers: Array, columns: Columns) -> Array:
    """All powers at once, unless their weighted copies of the rows would leave the cache."""
    if columns.size < 2**15:
        return jax.vmap(function)(powers)
    return jax.lax.map(function, powers)

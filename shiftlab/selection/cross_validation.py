"""Cross-validation under covariate shift."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from shiftlab import checks, draws, losses
from shiftlab.checks import Numbers
from shiftlab.errors import InputError
from shiftlab.selection.candidates import Grid, Selection, combinations, flattenings, ranked
from shiftlab.selection.folds import held_folds, split_observations
from shiftlab.selection.observations import RowWeights, flatten_importance
from shiftlab.tracing import is_traced, nan_unless
from shiftlab.weights import as_weigher
from shiftlab.weights.weighers import Weigher

Learner = Callable[..., Any]
"""learner(x, y, weights=..., **candidate) returns a model with `losses` or `predict`."""


def iwcv(
    learner: Learner,
    x: Any,
    y: Any,
    importance: Any = None,
    *,
    grid: Grid | None = None,
    loss: losses.Loss | None = None,
    flattening: Any = None,
    folds: Any = 10,
    normalize: bool = True,
    batch: bool = True,
    weights: Any = None,
    train_weights: RowWeights = None,
    key: Array | None = None,
) -> Selection:
    """Importance-weighted cross-validation: Σ importance·(held-out loss) / Σ importance.

    Args:
        learner: Such as `shiftlab.models.svm`. It gets every row, with a weight of 0 on those held
            out. Fix its other settings with `functools.partial`.
        importance: p_test / p_train at each row. With none, this is ordinary cross-validation.
        grid: The values to try for each of the learner's keywords.
        loss: By default the model's own: zero-one for classifiers, and squared for others.
        weights: What the learner fits with; by default `importance`.
        flattening: Exponents to try on `weights` (6.9), as the last key of the grid. The learner
            gets the flattened weights, and no such keyword.
        train_weights: Counts, survey weights or a mask. They multiply both of the above.
        folds: A count, or each row's fold number. Given a count, copies of a row share a fold.
        normalize: False divides by the number of rows, which is the unbiased form (7.37).
        batch: Whether the folds run as one `vmap`. A learner not written in JAX needs False.
    """
    mass, held = _setup(x, y, train_weights, folds, key, merge_discrete_rows=True)
    rows, dtype = len(mass), mass.dtype
    importance = checks.row_weights(importance, "importance", rows, dtype)
    weights = importance if weights is None else checks.row_weights(weights, "weights", rows, dtype)
    variants, versions = None, weights[None]
    if flattening is not None:
        if "flattening" in (grid or {}):
            raise InputError("flattening is in the grid too. Keep one of the two.")
        powers, names = flattenings(flattening, dtype)
        versions = jax.vmap(lambda power: flatten_importance(weights, power, mass))(powers)
        variants = {"flattening": names}
    fitted = _multiply_weights(mass, versions)[:, None] * (1 - held)[None]
    validated = mass / mass.sum() * importance
    share = validated / validated.sum() if normalize else validated
    return _validate(learner, x, y, grid or {}, loss, held, fitted, share, batch, variants)


def _multiply_weights(train_weights: Array, weights: Array) -> Array:
    """train_weights times each row of `weights`, unless the products overflow or underflow."""
    with np.errstate(over="ignore"):
        products = train_weights[None] * weights
    if not is_traced(products) and not 0 < float(products.max()) < np.inf:
        raise InputError(
            f"train_weights times the importance weights is 0 in every row or overflows "
            f"{products.dtype}. Rescale both to a mean near 1."
        )
    return products


def transductive_cv(
    learner: Learner,
    weigher: Weigher,
    x: Any,
    y: Any,
    x_test: Any,
    *,
    grid: Grid | None = None,
    loss: losses.Loss | None = None,
    folds: Any = 10,
    batch: bool = True,
    train_weights: RowWeights = None,
    key: Array | None = None,
) -> Selection:
    """Cross-validation that splits first and reweights second (§8.4.2).

    The fitted part and the held-out part of each fold are each matched to `x_test` on their own,
    by `weigher(x, x_test, train_weights=mask)`, such as `shiftlab.weights.kmm`. The other
    arguments are those of `iwcv`.
    """
    mass, held = _setup(x, y, train_weights, folds, key, merge_discrete_rows=False)

    def weigh(part: Array) -> Array:
        found = as_weigher(weigher)(x, x_test, train_weights=mass * part)
        return nan_unless(found.converged, mass * part * found.weights)

    parts = jnp.concatenate([1 - held, held])
    weighed = jax.vmap(weigh)(parts) if batch else jnp.stack([weigh(part) for part in parts])
    fitted, validated = weighed[: len(held)], jnp.sum(weighed[len(held) :], axis=0)
    share = validated / jnp.sum(validated)
    return _validate(learner, x, y, grid or {}, loss, held, fitted[None], share, batch)


def _setup(
    x: Any,
    y: Any,
    train_weights: RowWeights,
    folds: Any,
    key: Array | None,
    merge_discrete_rows: bool,
) -> tuple[Numbers, Numbers]:
    """The rows' own weights, and the fraction of each row that each fold holds out."""
    array = checks.matrix(x, "x")
    train_weights, weight_type = draws.unwrap_weights(train_weights)
    mass = checks.row_weights(train_weights, "train_weights", len(array), checks.float_type(array))
    if np.ndim(folds) or (weight_type == "survey" and is_traced(array, y, mass)):
        return mass, held_folds(mass, folds, key).astype(mass.dtype)
    fold_count = checks.count(folds, "folds", 2)
    return mass, split_observations(
        array, y, mass, weight_type, fold_count, key, merge_discrete_rows=merge_discrete_rows
    )


def _validate(
    learner: Learner,
    x: Any,
    y: Any,
    grid: Grid,
    loss: losses.Loss | None,
    held: Float[Array, "folds n"],
    fitted: Float[Array, "variants folds n"],
    share: Float[Array, " n"],
    batch: bool,
    variants: Grid | None = None,
) -> Selection:
    """Fit with each fold's `fitted` weights, and sum the held-out losses times `share`."""

    def row_losses(candidate: dict[str, Any], weights: Array) -> Array:
        model = learner(x, y, weights=weights, **candidate)
        if hasattr(model, "losses"):
            values = model.losses(x, y, loss)
        else:
            values = (loss or losses.squared)(losses.flat(model.predict(x)), losses.flat(y))
        values = losses.flat(values)
        values = checks.one_per_row(
            values.astype(checks.float_type(values)), "The loss", len(share)
        )
        return nan_unless(getattr(model, "converged", True), values)

    def held_out(candidate: dict[str, Any], weights: Array) -> Array:
        return draws.held_out(partial(row_losses, candidate), weights, held, batch)

    def along(candidate: dict[str, Any]) -> list[Array]:
        if len(fitted) > 1 and batch and is_traced(fitted):  # so that the learner compiles once
            return [jax.lax.map(partial(held_out, candidate), fitted)]
        return [held_out(candidate, weights) for weights in fitted]

    tables = [table for candidate in combinations(grid) for table in along(candidate)]
    failure = "A fold's fit failed with the settings {}. Run it with batch=False to see why."
    return ranked(tables, share, {**grid, **(variants or {})}, failure)

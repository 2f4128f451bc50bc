"""The support vector machine for many classes at once, with a cost for each mistake (§8.2.2)."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from shiftlab import checks
from shiftlab.errors import InputError
from shiftlab.features import Expansion
from shiftlab.kernels import KernelLike
from shiftlab.models.design import Design, design
from shiftlab.models.fitted import Classifier
from shiftlab.solvers.bundle import REMEDY, BundleOptions, minimize, not_differentiable
from shiftlab.tracing import compiled, frozen, is_traced, nan_unless, require_converged


def structured_svm(
    x: Any,
    y: Any,
    *,
    costs: Any = None,
    kernel: KernelLike | None = None,
    c: ArrayLike = 1.0,
    intercept: bool = True,
    rank: int | None = None,
    classes: Sequence[Any] | None = None,
    options: BundleOptions | None = None,
    weights: Any = None,
    key: Array | None = None,
) -> Classifier:
    """Minimise ½ Σₖ‖fₖ‖² + c·Σ weight·maxₖ costs[y, k]·(1 − f_y(x) + fₖ(x)), which is (8.4).

    Each class k has a function fₖ, and the highest wins. The solution has no derivative.

    Args:
        costs: Δ, of shape (classes, classes), in the order of `classes`: what it costs to take the
            row's class for the column's. The diagonal is 0, and by default all else is 1.
        intercept: Adds a constant feature of 1, which is penalised like the others.
        options: For the bundle solver. By default the objective ends within 0.1% of its minimum.

    The other arguments are those of `svm`.
    """
    intake, rows = design(x, weights, kernel, rank, key, intercept=False)
    rows.require_factorizable()
    found, index, rows = rows.labelled(y, classes)
    costs = _checked_costs(costs, len(found), rows.x.dtype)
    c = checks.setting(c, "c", rows.x.dtype, above=0)
    options = (options or BundleOptions()).checked()
    function, converged = _fit(rows, index, costs, c, bool(intercept), options)
    model = Classifier(function, intake, converged, found)
    return require_converged(model, "The structured SVM", REMEDY)


def _checked_costs(costs: Any, count: int, dtype: np.dtype) -> Array:
    mistakes = 1 - np.eye(count, dtype=dtype)
    costs = checks.setting(mistakes if costs is None else costs, "costs", dtype, least=0, ndim=2)
    if costs.shape != mistakes.shape:
        raise InputError(f"costs must have the shape {mistakes.shape}, not {costs.shape}.")
    if is_traced(costs):
        return nan_unless(costs == costs * mistakes, costs)
    if costs.diagonal().any():
        raise InputError("costs must be 0 on its diagonal, where the class is right.")
    return costs


@compiled
def _fit(
    rows: Design, index: Array, costs: Array, c: Array, intercept: bool, options: BundleOptions
) -> tuple[Expansion, Array]:
    features, expanded = rows.expanded()
    expanded, weights, own_costs = frozen((expanded, rows.weights, costs[index].T))
    right = jnp.arange(len(costs))[:, None] == index[None]

    def risk(w: Array) -> Array:
        scores = w[:, :-1] @ expanded + w[:, -1:] * intercept
        own = jnp.einsum("kn,kn->n", right.astype(scores.dtype), scores)
        return weights @ jnp.max(own_costs * (1 - own[None] + scores), axis=0)

    start = jnp.zeros((len(costs), len(expanded) + 1), c.dtype)
    found = minimize(risk, start, frozen(c), options, nonnegative=True)
    w = not_differentiable(found, rows, costs, c).point
    w = w[1] - w[0] if len(costs) == 2 else w.T
    valid = jnp.isfinite(jnp.sum(costs) + jnp.sum(weights))
    return features.combine(w[:-1], w[-1]), found.converged & valid

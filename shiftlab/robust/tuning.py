"""Choosing k and c."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from shiftlab import checks, draws
from shiftlab.errors import InputError
from shiftlab.robust.adversaries import Deletion, Family
from shiftlab.robust.training import Problem, RobustClassifier
from shiftlab.robust.worst_case import worst_case_errors
from shiftlab.selection.candidates import Selection, ranked
from shiftlab.selection.cross_validation import held_folds
from shiftlab.solvers.bundle import BundleOptions
from shiftlab.tracing import is_traced, nan_unless

STRENGTHS = (0, 1, 2, 4, 8, 16, 32)
PENALTIES = (0.01, 0.1, 1.0)


class Tuned(Selection):
    """The validation error of each k and c, and the `model` with the lowest, fitted to all rows."""

    model: RobustClassifier = eqx.field(kw_only=True)


def path(
    x: Any,
    y: Any,
    *,
    k: Any = None,
    c: Any = PENALTIES,
    intercept: bool = True,
    adversary: Family = Deletion,
    classes: Sequence[Any] | None = None,
    options: BundleOptions | None = None,
    weights: Any = None,
) -> list[RobustClassifier]:
    """`fdrop` for each k and c of two lists, with c varying fastest.

    Each fit starts from its neighbour's solution, so list the values in order. By default k is 0
    and the powers of 2, up to 32 and to half of the features.
    """
    problem = Problem.of(x, y, weights, intercept, classes, options)
    return problem.path(adversary, *_grid(k, c, problem).values())


def select(
    x: Any,
    y: Any,
    *,
    k: Any = None,
    c: Any = PENALTIES,
    holdout: tuple[Any, Any] | None = None,
    folds: Any = 5,
    test_k: Any = None,
    intercept: bool = True,
    adversary: Family = Deletion,
    classes: Sequence[Any] | None = None,
    options: BundleOptions | None = None,
    weights: Any = None,
    key: Array | None = None,
) -> Tuned:
    """The k and c along a `path` with the lowest validation error; the first, if several tie.

    Args:
        holdout: Rows and labels to validate on. They should have lost features as the test rows
            will, as in §10.7.2. With none, this cross-validates.
        folds: A count, or each row's fold number.
        test_k: Validate under the worst case of an adversary with this k, not on intact rows.
    """
    problem = Problem.of(x, y, weights, intercept, classes, options)
    grid = _grid(k, c, problem)

    def errors(models: list[RobustClassifier], x: Any, y: Any, weights: Any) -> Array:
        """Each model's error on each row."""

        def own(model: RobustClassifier) -> Array:
            if test_k is None:
                return model.losses(x, y)
            return worst_case_errors(model, x, y, test_k, weights, adversary)

        return jnp.stack([nan_unless(model.converged, own(model)) for model in models])

    def fit(weights: Any) -> list[RobustClassifier]:
        return problem._replace(weights=weights).path(adversary, *grid.values())

    if holdout is None:
        mass, held = problem.weights, held_folds(problem.weights, folds, key)
        table = draws.held_out(
            lambda own: errors(fit(own), x, y, mass), mass[None] * ~held, held[:, None], batch=False
        )
        models = fit(mass)
    elif isinstance(holdout, tuple | list) and len(holdout) == 2:
        table = errors(models := fit(problem.weights), holdout[0], holdout[1], None)
        mass = np.ones(table.shape[1], table.dtype)
    else:
        raise InputError("holdout must be a pair: the rows, and their labels.")

    found = ranked([table], mass / mass.sum(), grid, "The fit with {} has no validation error.")
    if is_traced(index := found.index):
        model = jax.tree.map(lambda *leaves: jnp.stack(leaves)[index], *models)
    else:
        model = models[int(index)]
    converged = found.converged & model.converged
    return Tuned(found.scores, found.losses, found.candidates, converged, model=model)


def _grid(k: Any, c: Any, problem: Problem) -> dict[str, list]:
    if k is None:
        k = [own for own in STRENGTHS if 2 * own <= problem.x.shape[1]]
    grid = {}
    for name, values in {"k": k, "c": c}.items():
        array = checks.setting(values, name, ndim=1)
        grid[name] = list(array.ravel()) if is_traced(array) else np.ravel(values).tolist()
    return grid

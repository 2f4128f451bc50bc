"""What an adversary does to a given linear classifier."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from shiftlab import checks, losses, sparse
from shiftlab.errors import InputError
from shiftlab.intake import Intake
from shiftlab.models import classes as labels
from shiftlab.models.fitted import Classifier, VotingClassifier
from shiftlab.models.outputs import require_no_nan
from shiftlab.robust.adversaries import Adversary, Deletion, Family
from shiftlab.robust.examples import Examples, Linear, adversary_for
from shiftlab.tracing import compiled, nan_unless


def worst_case_hinge(
    coef: Any, x: Any, y: Any, *, k: Any = 1, intercept: Any = 0.0, adversary: Family = Deletion
) -> Float[Array, " n"]:
    """[1 − y·(coef·x + intercept)]₊ for each row, after its worst k deletions (10.2).

    `y` holds −1 and +1. With `coef` of the shape (features, classes) it holds class indices, and
    the margin is over the closest rival. The gradient in `coef` is the subgradient (10.20).

    >>> worst_case_hinge([2.0, 0.5], [[1, 1], [1, 0]], [1, 1], k=1).tolist()
    [0.5, 1.0]
    """
    _, (x,), weights = sparse.take({"x": x})
    coef = checks.cast(checks.numeric(coef, "coef"), weights.dtype, "coef")
    if coef.ndim not in (1, 2) or len(coef) != x.shape[1]:
        raise InputError(
            f"coef must have a row for each of the {x.shape[1]} features, but its shape is "
            f"{coef.shape}."
        )
    scores = coef.size // len(coef)
    intercept = checks.setting(intercept, "intercept", weights.dtype, ndim=1)
    if intercept.size not in (1, scores):
        raise InputError(f"intercept has {intercept.size} values, but coef has {scores} columns.")
    _, label, weights = labels.targets(y, (-1, 1) if scores == 1 else range(scores), weights)
    examples, chosen = Examples.of(x, label, weights), adversary_for(adversary, k, x)
    return require_no_nan(_losses(losses.hinge, examples, coef, intercept, chosen))


def worst_case_accuracy(
    model: Classifier,
    x: Any,
    y: Any,
    *,
    k: Any = 1,
    adversary: Family = Deletion,
    weights: Any = None,
) -> Float[Array, ""]:
    """The share of rows that a linear `model` gets right whichever k features are deleted.

    A tie between classes counts as wrong. Against `UniformDeletion`, the deleted features are those
    that cost most hinge loss, which need not be those that cause most errors.
    """
    return 1 - losses.average(worst_case_errors(model, x, y, k, weights, adversary), weights)


def worst_case_errors(
    model: Classifier, x: Any, y: Any, k: Any, weights: Any, adversary: Family
) -> Float[Array, " n"]:
    """1 for each row that `worst_case_accuracy` counts as wrong, and 0 for the others."""
    examples, chosen = _prepare(model, x, y, k, weights, adversary)
    return require_no_nan(_losses(losses.zero_one, examples, model.coef, model.intercept, chosen))


def attack(model: Classifier, x: Any, y: Any, *, k: Any = 1, adversary: Family = Deletion) -> Any:
    """`x`, dense or sparse, as the adversary leaves it for a linear `model`."""
    examples, chosen = _prepare(model, x, y, k, None, adversary)
    return examples.restore(_changed(examples, model.coef, model.intercept, chosen))


def deleted(model: Classifier, x: Any, y: Any, *, k: Any = 1) -> Any:
    """Which k features of each row hurt a linear `model` most when they are deleted (10.19).

    The result is Boolean, and shaped like `x`. Of features that tie, the first are deleted. For a
    sparse `x` it is sparse, and marks only those of the k that are not 0 already.
    """
    examples, chosen = _prepare(model, x, y, k, None, Deletion)
    return examples.restore(_deleted(examples, model.coef, model.intercept, chosen))


def _prepare(
    model: Classifier, x: Any, y: Any, k: Any, weights: Any, family: Family
) -> tuple[Examples, Any]:
    linear = isinstance(model, Classifier) and model.function.kernel is None
    if not linear or isinstance(model, VotingClassifier):
        raise InputError(
            "model must be a shiftlab classifier with no kernel, and with one score or one for "
            "each class, such as those of sl.robust.fdrop and sl.models.logistic."
        )
    require_no_nan(model.coef, model.converged, "model.coef")
    if sparse.is_sparse(x):
        model.intake.require_width(x := sparse.checked(x, "x"), "x")
    else:  # deletion sets a feature to 0, so the rows keep their own origin
        origin = np.zeros(len(model.coef), model.coef.dtype)
        x = Intake(origin, origin, model.intake.names)(x)
    weights = checks.row_weights(weights, "weights", x.shape[0], model.coef.dtype)
    _, label, weights = labels.targets(y, model.classes, weights)
    return Examples.of(x, label, weights), adversary_for(family, k, x)


def _linear(examples: Examples, coef: Array, intercept: Array) -> Linear:
    by_score = jnp.atleast_2d(coef.T)
    return examples.narrow(Linear(by_score, jnp.broadcast_to(intercept, len(by_score))))


@compiled
def _losses(
    loss: Callable, examples: Examples, coef: Array, intercept: Array, adversary: Adversary
) -> Array:
    outcomes = examples.attack(_linear(examples, coef, intercept), adversary)
    known = examples.join([block.weights for block in examples.blocks]) >= 0
    return nan_unless(known, loss(examples.join([outcome.margins for outcome in outcomes])))


@compiled
def _changed(examples: Examples, coef: Array, intercept: Array, adversary: Adversary) -> list:
    return [own.changed for own in examples.attack(_linear(examples, coef, intercept), adversary)]


@compiled
def _deleted(examples: Examples, coef: Array, intercept: Array, adversary: Deletion) -> list:
    def whole(shares: Array) -> Array:
        sure, tied = shares == 1, (shares > 0) & (shares < 1)
        left = adversary.k - jnp.sum(sure, axis=1, keepdims=True)
        return sure | (tied & (jnp.cumsum(tied, axis=1) <= left))

    outcomes = examples.attack(_linear(examples, coef, intercept), adversary)
    return [whole(adversary.shares(outcome.rows)) for outcome in outcomes]

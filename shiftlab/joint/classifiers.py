"""The integrated classifier (§9.5 to §9.7), and the two-stage baselines of §9.9."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from shiftlab import checks, losses, solvers
from shiftlab.features import Expansion, Features
from shiftlab.joint.problem import Problem
from shiftlab.joint.rows import Rows, check
from shiftlab.kernels import KernelLike
from shiftlab.losses import Loss
from shiftlab.models import Classifier
from shiftlab.tracing import compiled, frozen, require_converged

REMEDY = "Lower the variances, scale the features or use float64."


class JointClassifier(Classifier):
    """A classifier, with the selector that weighed its training rows.

    Attributes:
        selector: The log odds that a row is a training row, as a function.
        weights: The ω of (9.25) at each training row. They are not rescaled to a mean of 1.
        objective: The value of Problem 9.3.
    """

    selector: Expansion
    weights: Float[Array, " n"]
    objective: Float[Array, ""]

    @property
    def selector_coef(self) -> Array:
        """The selector's v, shaped like `coef`."""
        return self.selector.coef

    @property
    def selector_intercept(self) -> Array:
        """The selector's coefficient of the constant feature."""
        return self.selector.intercept


def integrated(
    x_train: Any,
    y_train: Any,
    x_test: Any,
    *,
    loss: Loss = losses.exponential,
    classifier_variance: ArrayLike = 1.0,
    selector_variance: ArrayLike = 1.0,
    intercept: bool = True,
    kernel: KernelLike | None = None,
    rank: int | None = None,
    classes: Sequence[Any] | None = None,
    max_steps: int = 200,
    train_weights: Any = None,
    test_weights: Any = None,
    key: Array | None = None,
) -> JointClassifier:
    """Learn a classifier w and the selector v that weighs its rows at once: Problem 9.3.

    Minimises `objective` + ‖w‖² / (2·classifier_variance) + ‖v‖² / (2·selector_variance). That is
    convex for the exponential loss. Any other loss starts from the unweighted classifier, with
    v = 0, and descends to a local minimum.

    Args:
        x_train, x_test: Dense rows, or SciPy sparse matrices, which stay sparse.
        y_train: Labels of two classes. Where they are traced, list the `classes`.
        loss: A twice differentiable loss(score, label), for labels of −1 and +1.
        intercept: Whether both models get a constant feature, penalised like the others.
        kernel: With none, both models are linear in the raw features.
        rank: Approximate the kernel with this many rows, drawn by `key`.
        train_weights, test_weights: A weight of 2 is a repeated row.
    """
    intake, found, rows = check(
        x_train, y_train, x_test, intercept, kernel, rank, classes, train_weights, test_weights, key
    )
    variances = _variances(selector_variance, classifier_variance, rows)
    function, converged, *rest = _together(
        rows, loss, variances, checks.count(max_steps, "max_steps")
    )
    model = JointClassifier(function, intake, converged, found, *rest)
    return require_converged(model, "The integrated classifier", REMEDY)


def two_stage(
    x_train: Any,
    y_train: Any,
    x_test: Any,
    *,
    loss: Loss = losses.logistic,
    classifier_variance: ArrayLike = 1.0,
    selector_variance: ArrayLike = 1.0,
    intercept: bool = True,
    kernel: KernelLike | None = None,
    rank: int | None = None,
    classes: Sequence[Any] | None = None,
    weights: Any = None,
    train_weights: Any = None,
    test_weights: Any = None,
    key: Array | None = None,
) -> JointClassifier:
    """Learn the selector alone, and then the classifier under its weights (9.8).

    Given `weights`, such as KMM's or all ones, it skips the first stage and leaves the selector at
    0. The other arguments are those of `integrated`.
    """
    intake, found, rows = check(
        x_train, y_train, x_test, intercept, kernel, rank, classes, train_weights, test_weights, key
    )
    if weights is not None:
        weights = checks.row_weights(weights, "weights", len(rows.p), rows.p.dtype)
    variances = _variances(selector_variance, classifier_variance, rows)
    function, converged, *rest = _in_turn(rows, loss, variances, weights)
    model = JointClassifier(function, intake, converged, found, *rest)
    return require_converged(model, "The two-stage classifier", REMEDY)


def _variances(selector: ArrayLike, classifier: ArrayLike, rows: Rows) -> tuple[Array, Array]:
    return (
        checks.setting(selector, "selector_variance", rows.p.dtype, above=0),
        checks.setting(classifier, "classifier_variance", rows.p.dtype, above=0),
    )


@compiled
def _together(rows: Rows, loss: Loss, variances: tuple[Array, Array], max_steps: int) -> tuple:
    features, train, test = rows.features()
    problem = Problem(train, test, rows.y, rows.p, rows.q, loss, jnp.stack(variances))
    start = jnp.zeros((2, len(train)), rows.p.dtype)
    if loss is not losses.exponential:
        start = start.at[1].set(frozen(problem).classifier_alone(frozen(rows.p)).point)
    found = solvers.newton(problem, start, max_steps=max_steps)
    return _parts(
        rows, features, problem, found.point, problem.weights(found.point[0]), found.converged
    )


@compiled
def _in_turn(
    rows: Rows, loss: Loss, variances: tuple[Array, Array], weights: Array | None
) -> tuple:
    features, train, test = rows.features()
    problem = Problem(train, test, rows.y, rows.p, rows.q, loss, jnp.stack(variances))
    v, converged = jnp.zeros(len(train), rows.p.dtype), jnp.bool_(True)
    if weights is None:
        first = problem.selector_alone()
        v, converged, weights = first.point, first.converged, problem.weights(first.point)
        row_weights = problem.compute_row_weights(v)
    else:
        row_weights = rows.p * weights
    second = problem.classifier_alone(row_weights)
    point = jnp.stack([v, second.point])
    return _parts(rows, features, problem, point, weights, converged & second.converged)


def _parts(
    rows: Rows, features: Features, problem: Problem, point: Array, weights: Array, converged: Array
) -> tuple:
    selector, classifier = (rows.function(features, coef) for coef in point)
    return classifier, converged, selector, weights, problem(point)

"""Fitted models."""

import abc
import dataclasses
import itertools
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from shiftlab import checks, losses, sparse
from shiftlab.backend import namespace
from shiftlab.features import Expansion
from shiftlab.intake import Intake
from shiftlab.light import hosted
from shiftlab.losses import Loss
from shiftlab.models import classes as labels
from shiftlab.models.outputs import require_no_nan
from shiftlab.tracing import compiled, is_traced, nan_unless


@compiled
def _evaluate(function: Expansion, x: Array) -> Array:
    return function(x)


@compiled
def _on_sparse(coef: Array, intercept: Array, rows: sparse.SparseDesign) -> Array:
    return (coef.T @ rows).T + intercept[None]


@compiled
def _at_origin(function: Expansion, intake: Intake) -> Array:
    return function.intercept - (intake.high + intake.low) @ function.coef


@hosted
def _best(scores: Array) -> Array:
    return scores.argmax(axis=1) if scores.ndim > 1 else (scores > 0).astype(np.int32)


@hosted
def _mistakes(scores: Array, index: Array) -> Array:
    xp = namespace(scores, index)
    is_nan = xp.isnan(scores).reshape(len(scores), -1).any(axis=1)
    return xp.where(is_nan, np.nan, (_best(scores) != index).astype(scores.dtype))


@compiled
def _softmax(scores: Array) -> Array:
    if scores.ndim > 1:
        return jax.nn.softmax(scores)
    return jnp.stack([jax.nn.sigmoid(-scores), jax.nn.sigmoid(scores)], axis=1)


@compiled
def _votes(margins: Array, classes: int) -> Array:
    pairs = np.array(list(itertools.combinations(range(classes), 2)))
    first, second = (np.eye(classes, dtype=margins.dtype)[side] for side in pairs.T)
    won, lead = (margins > 0).astype(margins.dtype), margins @ (second - first)
    return won @ second + (1 - won) @ first + lead / (3 * (jnp.abs(lead) + 1))


class Model(eqx.Module):
    """A function f that is linear in the features, or in a kernel's values at some rows.

    Attributes:
        function: f, of rows that have passed through `intake`.
        intake: Checks new rows, orders a frame's columns and subtracts the training rows' origin.
        converged: Whether the fit succeeded. It can be False only under a trace.
    """

    function: Expansion
    intake: Intake
    converged: Bool[Array, ""]

    @property
    def coef(self) -> Array:
        """One coefficient for each feature or, with a kernel, for each of `function.centers`."""
        return self.function.coef

    @property
    def intercept(self) -> Array:
        """The constant term of f, in the features' own origin."""
        if self.function.kernel is not None:
            return self.function.intercept
        return _at_origin(self.function, self.intake)

    def decision(self, x: Any) -> Array:
        """f at each row. A linear model also takes a SciPy sparse matrix."""
        if self.function.kernel is not None or not sparse.is_sparse(x):
            return require_no_nan(_evaluate(self.function, self.intake(x)), self.converged)
        self.intake.require_width(rows := sparse.checked(x, "x"), "x")
        design = sparse.SparseDesign.of(rows, self.coef.dtype)
        return require_no_nan(_on_sparse(self.coef, self.intercept, design), self.converged)


class Supervised(Model):
    """A model of a target."""

    @abc.abstractmethod
    def losses(self, x: Any, y: Any, loss: Loss | None = None) -> Float[Array, " n"]:
        """Each row's loss."""

    def risk(self, x: Any, y: Any, *, weights: Any = None, loss: Loss | None = None) -> Array:
        """The weighted mean of `losses`."""
        return losses.average(self.losses(x, y, loss), weights)


class Regression(Supervised):
    """A model of a number.

    Attributes:
        intercept_remainder: What rounding dropped from `function.intercept`, if it is known. With
            it, residuals keep their digits however large the targets' offset is.
    """

    intercept_remainder: Float[Array, ""] | None = eqx.field(default=None, kw_only=True)

    def predict(self, x: Any) -> Float[Array, " n"]:
        """The expected target at each row."""
        return self.decision(x)

    def losses(self, x: Any, y: Any, loss: Loss | None = None) -> Float[Array, " n"]:
        """Each row's loss(prediction, y); by default the squared error."""
        y = losses.flat(checks.numeric(y, "y"))
        if loss not in (None, losses.squared) or self.intercept_remainder is None:
            return (loss or losses.squared)(self.predict(x), y)
        parts = self.function.intercept, self.intercept_remainder
        high, low = (part[None] if is_traced(part) else np.asarray(part)[None] for part in parts)
        centered_y = Intake(high, low, None)(y.reshape(-1, 1), "y").reshape(y.shape)
        zero: checks.Numbers = np.zeros((), high.dtype)
        function = dataclasses.replace(self.function, intercept=zero)
        return losses.squared(Model(function, self.intake, self.converged).decision(x), centered_y)


class PoissonRegression(Regression):
    """A model of a count, where f is the log of the rate."""

    def predict(self, x: Any) -> Float[Array, " n"]:
        """The expected count at each row."""
        return jnp.exp(self.decision(x))

    def losses(self, x: Any, y: Any, loss: Loss | None = None) -> Float[Array, " n"]:
        """Each row's Poisson loss by default; any other loss gets the predicted rate."""
        if loss in (None, losses.poisson):
            return losses.poisson(self.decision(x), checks.numeric(y, "y"))
        return super().losses(x, y, loss)


class Classifier(Supervised):
    """A model of a label. With two classes, f > 0 means the second; more have an f each."""

    classes: tuple[Any, ...] = eqx.field(static=True)

    def predict(self, x: Any) -> Any:
        """Each row's label, one of `classes`."""
        scores = self.decision(x)
        return labels.decode(_best(scores), self.classes, scores)

    def losses(self, x: Any, y: Any, loss: Loss | None = None) -> Float[Array, " n"]:
        """Each row's loss; by default 1 for a wrong label.

        Other losses get f, and labels of ±1 with two classes or the class's index with more.
        """
        return self._compute_losses(x, y, loss, None)

    def risk(self, x: Any, y: Any, *, weights: Any = None, loss: Loss | None = None) -> Array:
        """The weighted mean of `losses`. A row of weight 0 may have any label."""
        return losses.average(self._compute_losses(x, y, loss, weights), weights)

    def _compute_losses(
        self, x: ArrayLike, y: ArrayLike, loss: Loss | None, weights: ArrayLike | None
    ) -> Float[Array, " n"]:
        scores = self.decision(x)
        index = labels.encode(y, self.classes, len(scores))
        if loss is None or loss is losses.zero_one:
            return _mistakes(scores, index)
        if not is_traced(scores, index, weights) and (index < 0).any():
            row_weights = checks.row_weights(weights, "weights", len(scores), scores.dtype)
            labels.targets(y, self.classes, row_weights)  # raises, unless those rows are masked
        target = index if scores.ndim > 1 else 2 * (index > 0) - 1
        return nan_unless(index >= 0, loss(scores, target))


class LogisticClassifier(Classifier):
    """A classifier whose scores are log odds."""

    def probabilities(self, x: Any) -> Float[Array, "n classes"]:
        """p(class | x), in the order of `classes`."""
        return require_no_nan(_softmax(self.decision(x)))


class VotingClassifier(Classifier):
    """One binary classifier for each pair of classes, in the order of `itertools.combinations`."""

    def decision(self, x: Any) -> Array:
        """Each class's votes, plus less than a third of a vote for its margins, to break ties."""
        return _votes(super().decision(x), len(self.classes))

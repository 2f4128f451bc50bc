"""Fitting with flattened weights (6.9), and choosing their power by cross-validation (7.37)."""

import dataclasses
from typing import Self

import numpy as np
from scipy.special import stdtrit
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils import _safe_indexing, indexable

from shiftlab import weights
from shiftlab.errors import InputError
from shiftlab.labels.observations import check_weights
from shiftlab.sklearn import pipelines
from shiftlab.sklearn.arrays import Features, Floats, Indices, Targets, dense, select_rows
from shiftlab.tracing import divide

CANDIDATES = (0.25, 0.5, 0.75, 1.0)
FOLD_COUNT = 5
CONFIDENCE = 0.95
"""The level of the one-sided confidence bound on a candidate's gain."""

DISCRETE_SHARE = 0.02
"""Equal rows with this share of the weight are a discrete value, not copies of one observation."""


@dataclasses.dataclass(frozen=True)
class WeightedProblem:
    """Transformed training rows, with the user's `row_weights` and the density `ratio` at each."""

    rows: Features
    y: Targets
    row_weights: Floats
    ratio: Floats
    resample: bool

    def fit_estimator(self, estimator: BaseEstimator, flattening: float) -> Floats:
        """Fit `estimator` in place, and return the flattened weights, whose mean is 1."""
        flattened = self.ratio**flattening
        if not self.row_weights @ flattened:
            raise InputError("The ratio of weigher is 0 at every row of X, which leaves no data.")
        flattened /= np.average(flattened, weights=self.row_weights)
        sample_weight = self.row_weights * flattened
        if self.resample:
            indices = weights.resample(sample_weight, count=int(np.count_nonzero(self.row_weights)))
            rows, y = (_safe_indexing(part, indices) for part in indexable(self.rows, self.y))
            pipelines.fit_final(estimator, rows, y, None)
        else:
            pipelines.fit_final(estimator, self.rows, self.y, sample_weight)
        return flattened


def select_flattening(estimator: BaseEstimator, problem: WeightedProblem) -> float:
    """The power whose held-out gain over no weights has the highest lower confidence bound.

    It is 0 unless a bound is positive. The search ascends, and stops once the gain falls.
    """
    if np.ptp(problem.ratio[problem.row_weights > 0]) == 0:
        return 0.0
    if problem.y is None:
        raise InputError("flattening='auto' needs y. Give y, or set flattening to a number.")
    y = np.asarray(dense(problem.y))
    folds = _Folds.from_problem(problem, y, is_classifier(estimator))
    if not folds.fractions.any():
        return 0.0
    # Truncated importance sampling: no one row decides, and the bias is toward no weights.
    max_ratio = np.average(problem.ratio, weights=problem.row_weights) * folds.counts.sum() ** 0.5
    score_weights = problem.row_weights * np.minimum(problem.ratio, max_ratio)
    baseline = _cross_validate(estimator, problem, y, folds.fractions, 0.0)
    best_flattening, best_bound, previous_gain = 0.0, 0.0, 0.0
    for flattening in CANDIDATES:
        gains = baseline - _cross_validate(estimator, problem, y, folds.fractions, flattening)
        gain, margin = folds.estimate_mean(gains, score_weights)
        if gain - margin > best_bound:
            best_flattening, best_bound = flattening, gain - margin
        if gain < previous_gain:
            break
        previous_gain = gain
    return best_flattening


@dataclasses.dataclass(frozen=True)
class _Folds:
    """Folds of independent observations, which are the same for counts and for repeated rows.

    Attributes:
        fractions: The fraction of each row's weight that each fold holds out.
        counts: The number of observations in that fraction.
        first_index: For each row, the first of the rows that are copies of one observation.
    """

    fractions: Floats
    counts: Indices
    first_index: Indices

    @classmethod
    def from_problem(cls, problem: WeightedProblem, y: np.ndarray, has_classes: bool) -> Self:
        """Assign the observations in turn, by ratio, so that the folds share the largest evenly."""
        values, unit = check_weights(problem.row_weights, "sample_weight", len(y), np.float64)
        _, first_equal, group = np.unique(problem.ratio, return_index=True, return_inverse=True)
        group_weight = np.bincount(group, values)[group]
        is_discrete = group_weight >= DISCRETE_SHARE * values.sum()
        indices = np.arange(len(y))
        first_index = np.where(is_discrete, indices, first_equal[group])
        is_counted = (first_index == indices) & (group_weight > 0)
        row_counts = np.where(is_discrete, np.rint(divide(values, unit)), is_counted).astype(
            np.intp
        )

        codes = np.unique(y.reshape(len(y), -1)[:, 0], return_inverse=True)[1]
        order = np.lexsort((codes, problem.ratio))
        ends = np.empty_like(row_counts)
        ends[order] = np.cumsum(row_counts[order])
        shifted_ends = ends + np.arange(FOLD_COUNT)[:, None]
        counts = shifted_ends // FOLD_COUNT - (shifted_ends - row_counts) // FOLD_COUNT
        fractions = np.asarray(divide(counts, row_counts))[:, first_index] * (values > 0)

        # A fold is dropped if it leaves no row to train on, or no row of some class.
        codes = codes * has_classes
        class_count = np.count_nonzero(np.bincount(codes, values))
        for fraction in fractions:
            remaining = np.bincount(codes, values * problem.ratio.astype(bool) * (1 - fraction))
            fraction *= np.count_nonzero(remaining) == class_count
        return cls(fractions, counts, first_index)

    def estimate_mean(self, values: Floats, row_weights: Floats) -> tuple[float, float]:
        """The weighted mean of `values`, by fold and row, and the margin of its confidence bound.

        The standard error is the jackknife's, and the degrees of freedom come from the effective
        sample size. Both widen the margin where a few observations carry most of the weight.
        """
        shares = self.fractions * row_weights
        shares = np.asarray(divide(shares, shares.sum()))
        mean = np.sum(shares * values)
        observation_shares = divide(self._sum_copies(shares), self.counts)
        inverse_size = np.sum(self.counts * observation_shares**2)
        if not 0 < inverse_size <= 0.5:
            return mean, np.inf
        deviations = self._sum_copies(shares * (values - mean)) / (1 - observation_shares)
        variance = np.sum(divide(deviations**2, self.counts))
        return mean, stdtrit(1 / inverse_size - 1, CONFIDENCE) * np.sqrt(variance)

    def _sum_copies(self, table: Floats) -> Floats:
        return np.stack([np.bincount(self.first_index, row, len(row)) for row in table])


def _cross_validate(
    estimator: BaseEstimator,
    problem: WeightedProblem,
    y: np.ndarray,
    fractions: Floats,
    flattening: float,
) -> Floats:
    """The loss of each row in each fold that holds out a fraction of it, and 0 elsewhere."""
    losses = np.zeros_like(fractions)
    for fold_losses, fraction in zip(losses, fractions, strict=True):
        train_weights = problem.row_weights * (1 - fraction)
        train, held_out = np.flatnonzero(train_weights), np.flatnonzero(fraction)
        if not len(held_out):
            continue
        fold = dataclasses.replace(
            problem,
            rows=select_rows(estimator, problem.rows, train, train),
            y=y[train],
            row_weights=train_weights[train],
            ratio=problem.ratio[train],
        )
        model = clone(estimator)
        fold.fit_estimator(model, flattening)
        rows = select_rows(estimator, problem.rows, held_out, train)
        fold_losses[held_out] = _compute_losses(model, rows, y[held_out])
    return losses


def _compute_losses(model: BaseEstimator, rows: Features, y: np.ndarray) -> Floats:
    """Squared error; for a classifier the Brier score, or the error if it has no probabilities."""
    y = y.reshape(len(y), -1)
    if is_classifier(model) and hasattr(model, "predict_proba") and y.shape[1] == 1:
        residuals = model.predict_proba(rows) - (y == model.classes_[None])
    else:
        predictions = np.asarray(dense(model.predict(rows))).reshape(y.shape)
        residuals = predictions != y if is_classifier(model) else predictions - y.astype(float)
    return np.square(residuals, dtype=np.float64).sum(axis=1)

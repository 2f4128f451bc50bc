"""Cross-validated class probabilities, and the rows on which label shift is tested."""

import dataclasses
import numbers
from collections.abc import Iterable
from typing import Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import (
    BaseCrossValidator,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.metadata_routing import get_routing_for_object

from shiftlab.errors import InputError
from shiftlab.models import classes
from shiftlab.sklearn import pipelines
from shiftlab.sklearn.arrays import Features, Floats, Indices, select_rows

type Splits = Iterable[tuple[Indices, Indices]]

MAX_EXPANDED_ROWS = 100_000
"""The limit on the rows that a frequency table is expanded to."""


@dataclasses.dataclass(frozen=True)
class LabelledRows:
    """Training rows with their labels, weights and groups.

    Attributes:
        is_weighted: Whether the estimator is to get `row_weights` as its `sample_weight`.
        observation_weights: The same weights, with those of all copies of a row on the first.
    """

    X: Features
    y: np.ndarray
    groups: np.ndarray | None
    is_weighted: bool
    row_weights: Floats
    observation_weights: Floats

    def repeat_rows(self, counts: Floats) -> Self:
        """A frequency table as rows that share each weight, so that folds can split its counts."""
        counts = counts * min(1, MAX_EXPANDED_ROWS / counts.sum())
        repeats = np.maximum(np.rint(counts), 1).astype(np.intp)
        if repeats.max() == 1:
            return self
        indices = np.repeat(np.arange(len(repeats)), repeats)
        return dataclasses.replace(
            self,
            X=_safe_indexing(indexable(self.X)[0], indices),
            y=self.y[indices],
            groups=None if self.groups is None else self.groups[indices],
            row_weights=(self.row_weights / repeats)[indices],
            observation_weights=(self.observation_weights / repeats)[indices],
        )

    def split_rows(self, cv: int | BaseCrossValidator | Splits) -> Splits:
        """The splits of `cv`. A number gives shuffled, stratified folds that keep groups whole."""
        if isinstance(cv, numbers.Integral) and self.groups is None:
            cv = StratifiedKFold(cv, shuffle=True, random_state=0)
        elif isinstance(cv, numbers.Integral):
            fold_count = min(int(cv), len(np.unique(np.asarray(self.groups))))
            cv = StratifiedGroupKFold(fold_count, shuffle=True, random_state=0)
        splitter = check_cv(cv, self.y, classifier=True)
        if self.groups is None and get_routing_for_object(splitter).consumes("split", ["groups"]):
            raise InputError(
                f"cv={cv!r} needs groups. Call fit(X, y, X_test=X_test, groups=groups). A search "
                "passes groups on only with sklearn.set_config(enable_metadata_routing=True)."
            )
        return splitter.split(self.X, self.y, self.groups)


@dataclasses.dataclass(frozen=True)
class Fold:
    """A classifier fitted to the rows `train`, and the classes of the whole training sample."""

    model: BaseEstimator
    train: Indices
    labels: tuple

    @classmethod
    def fit_model(
        cls, estimator: BaseEstimator, rows: LabelledRows, train: Indices, labels: tuple
    ) -> Self:
        x = select_rows(estimator, rows.X, train, train)
        sample_weight = rows.row_weights[train] if rows.is_weighted else None
        return cls(pipelines.fit(clone(estimator), x, rows.y[train], sample_weight), train, labels)

    def transform_rows(self, x: Features, indices: Indices) -> Features:
        """The rows `indices` of `x`, as the model's last step sees them."""
        return pipelines.transform(self.model, select_rows(self.model, x, indices, self.train))

    def predict_probabilities(self, rows: Features) -> Floats:
        """For transformed rows, a column for each of `labels`: 0 if the model did not see it."""
        probabilities = predict_probabilities(pipelines.final(self.model), rows)
        columns = classes.encode(self.model.classes_, self.labels, len(self.model.classes_))
        table = np.zeros((len(probabilities), len(self.labels)))
        table[:, columns] = probabilities
        return table


def clone_with_class_scores(estimator: BaseEstimator) -> BaseEstimator:
    """A clone whose SVMs score each class, not each pair. That changes no prediction."""
    parameters = {
        name: "ovr"
        for name in estimator.get_params()
        if name.rpartition("__")[2] == "decision_function_shape"
    }
    return clone(estimator).set_params(**parameters) if parameters else clone(estimator)


def predict_probabilities(model: BaseEstimator, x: Features) -> Floats:
    """The model's own, or else a softmax of its scores or its labels, which need calibration."""
    if hasattr(model, "predict_proba"):
        return model.predict_proba(x)
    if not hasattr(model, "decision_function"):
        return (model.predict(x)[:, None] == model.classes_[None]).astype(float)
    scores = model.decision_function(x)
    return softmax(scores if scores.ndim > 1 else np.stack([0 * scores, scores], 1), axis=1)

"""What the wrappers share: standing in for the estimator that they hold."""

import abc
import copy
import inspect
from collections.abc import Callable
from typing import Any

import joblib
import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from shiftlab import checks
from shiftlab.errors import InputError
from shiftlab.sklearn import callers, pipelines
from shiftlab.sklearn.arrays import Features, Floats, Targets, count_rows
from shiftlab.sklearn.importance import RatioSummary, multiply_weights


def offers(method: str) -> Callable[["Wrapper"], bool]:
    """For `available_if`: whether the wrapped estimator has `method`."""
    return lambda self: hasattr(getattr(self, "estimator_", self.estimator), method)


class Wrapper(MetaEstimatorMixin, BaseEstimator, metaclass=abc.ABCMeta):
    """An estimator that fits a clone of `estimator`, and answers with it."""

    __metadata_request__fit = {"X_test": True, "sample_weight": True}
    __metadata_request__score = {"sample_weight": True}

    estimator: Any
    estimator_: Any

    def predict(self, X: Any) -> Any:
        """The wrapped estimator's predictions."""
        return self._fitted().predict(X)

    @available_if(offers("predict_proba"))
    def predict_proba(self, X: Any) -> Any:
        """The wrapped estimator's probabilities."""
        return self._fitted().predict_proba(X)

    @available_if(offers("decision_function"))
    def decision_function(self, X: Any) -> Any:
        """The wrapped estimator's scores."""
        return self._fitted().decision_function(X)

    def score(self, X: Features, y: Targets, sample_weight: Floats | None = None) -> float:
        """An estimate of the score on the test distribution, from labelled rows of either sample.

        Rows from the training distribution, such as a held-out fold, are weighted by their
        unflattened importance weights. Test rows get none. Rows count as test rows if they are the
        `X_test` of `fit`, or if their importance weights are significantly larger than those of the
        training rows, and more like those of test rows. `sample_weight` applies in both cases.
        """
        check_is_fitted(self, "estimator_")
        if self._test_digest is None or self._test_digest != joblib.hash(X):
            ratio = self._compute_ratio(X, y)
            row_weights = checks.row_weights(sample_weight, "sample_weight", len(ratio), np.float64)
            if not self._train_summary.indicates_test_rows(ratio, row_weights):
                sample_weight = multiply_weights(row_weights, ratio)
        return self._score_rows(X, y, sample_weight)

    @abc.abstractmethod
    def _compute_ratio(self, X: Features, y: Targets) -> Floats:
        """p_test / p_train at each labelled row."""

    @abc.abstractmethod
    def _score_rows(self, X: Features, y: Targets, sample_weight: Floats | None) -> float:
        """The score under `sample_weight` alone."""

    @property
    def classes_(self) -> Any:
        return self.estimator_.classes_

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        return self.estimator_.feature_names_in_

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), copy.deepcopy(get_tags(self.estimator))
        for name in ("estimator_type", "classifier_tags", "regressor_tags", "input_tags"):
            setattr(tags, name, getattr(inner, name))
        tags.target_tags = copy.copy(get_tags(pipelines.final(self.estimator)).target_tags)
        tags.non_deterministic = inner.non_deterministic
        return tags

    def _fitted(self) -> Any:
        check_is_fitted(self, "estimator_")
        return self.estimator_

    def _check_test_rows(
        self, X: Features, X_test: Features | tuple[Features] | None, alternative: str
    ) -> Features:
        """`X_test`, out of its tuple, unless it is missing or scikit-learn has mishandled it."""
        name = type(self).__name__
        if X_test is None:
            raise InputError(
                f"{name} got no X_test, so it has no shift to correct. Call "
                f"fit(X, y, X_test=X_test), or {alternative}."
            )
        if isinstance(X_test, tuple) and len(X_test) == 1:
            X_test = X_test[0]
        elif count_rows(X_test) == count_rows(X):
            alias = self.get_metadata_routing().fit.requests["X_test"]
            callers.refuse_sliced_test_rows(
                name, X_test, alias if isinstance(alias, str) else "X_test"
            )
        callers.refuse_skipped_transformers(name, "X_test", X_test)
        return X_test

    def _record_samples(self, ratio: Floats, row_weights: Floats, X_test: Features | None) -> None:
        """Keep what `score` needs to tell test rows from training rows."""
        self._train_summary = RatioSummary.from_training_rows(ratio, row_weights)
        self._test_digest = None if X_test is None else joblib.hash(X_test)


def score_rows(
    estimator: BaseEstimator, X: Features, y: Targets, sample_weight: Floats | None
) -> float:
    """The estimator's own metric under `sample_weight`, with no importance weights of a wrapper."""
    last, rows = pipelines.final(estimator), pipelines.transform(estimator, X)
    if isinstance(last, Wrapper):
        return last._score_rows(rows, y, sample_weight)
    with config_context(enable_metadata_routing=False):
        if sample_weight is None:
            return last.score(rows, y)
        if "sample_weight" in inspect.signature(last.score).parameters:
            return last.score(rows, y, sample_weight=sample_weight)
        if hasattr(last, "best_estimator_"):  # the score of a search takes no weights
            if last.scoring is None:
                return score_rows(last.best_estimator_, rows, y, sample_weight)
            scorer = last.scorer_[last.refit] if isinstance(last.scorer_, dict) else last.scorer_
            return scorer(last.best_estimator_, rows, y, sample_weight=sample_weight)
    metric = accuracy_score if is_classifier(last) else r2_score
    return metric(y, last.predict(rows), sample_weight=sample_weight)

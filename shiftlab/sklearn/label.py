"""Any classifier, corrected for a change in the shares of its classes."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from shiftlab import checks, draws, labels
from shiftlab.errors import InputError, suggestion
from shiftlab.labels import inputs
from shiftlab.models import classes
from shiftlab.sklearn import pipelines
from shiftlab.sklearn.arrays import Features, Floats, Indices, Targets, count_rows
from shiftlab.sklearn.assumption import MixtureTest
from shiftlab.sklearn.base import Wrapper, offers
from shiftlab.sklearn.folds import (
    Fold,
    LabelledRows,
    clone_with_class_scores,
    predict_probabilities,
)
from shiftlab.sklearn.strength import REJECT_LEVEL, compute_change_p_value, compute_strength
from shiftlab.tracing import divide

METHODS = ("em", "bbse")


class LabelShift(Wrapper):
    """Estimate the class shares of the test rows, and make `estimator` predict under them.

    It first tests whether the test rows are a mixture of the training classes, and whether the
    predictions have changed. Unless both hold, the correction falls to none, and the prior moves to
    the mean calibrated probability, which is valid under covariate shift.

    Args:
        estimator: A classifier, or a Pipeline that ends in one.
        method: `shiftlab.labels.em` or `bbse`, on probabilities calibrated by cross-validation.
        refit: False adjusts those probabilities to the prior. True fits `estimator` again, with
            the `sample_weight` p_test(y) / p_train(y).
        cv: A number of shuffled, stratified folds, or a splitter.
        test_prior: A known prior, which needs no `X_test`: "uniform", a dict from each label to
            its share or count, or those values in the order of the sorted labels.
        check_identifiable: Whether it is an error if `estimator` barely separates two classes.
        check_label_shift: False skips the test, and always applies the whole correction.

    Attributes:
        estimator_: The fitted clone.
        prior_: The estimated share of each of `classes_` among the test rows.
        p_value_: The p-value of the hypothesis of label shift, or None if it was not tested.
        strength_: The fraction of the correction that is applied, from 0 to 1.
        estimate_, calibration_: What `shiftlab.labels` found, or None where it was not needed.
    """

    __metadata_request__fit = {"groups": True}

    calibration_: Any
    estimate_: Any
    p_value_: float | None

    def __init__(
        self,
        estimator: Any,
        *,
        method: Literal["em", "bbse"] = "em",
        refit: bool = False,
        cv: Any = 5,
        test_prior: Literal["uniform"] | Mapping | ArrayLike | None = None,
        check_identifiable: bool = True,
        check_label_shift: bool = True,
    ) -> None:
        self.estimator = estimator
        self.method = method
        self.refit = refit
        self.cv = cv
        self.test_prior = test_prior
        self.check_identifiable = check_identifiable
        self.check_label_shift = check_label_shift

    def fit(
        self,
        X: Features,
        y: Targets,
        sample_weight: Floats | None = None,
        *,
        X_test: Features | tuple[Features] | None = None,
        groups: Targets | None = None,
    ) -> Self:
        """Fit to `X` and `y`, for the unlabelled rows `X_test`, which have the form of `X`.

        `groups` goes to `cv`. In cross-validation, pass `X_test=(X_test,)`, which scikit-learn
        never slices.
        """
        self._check_parameters(X_test)
        if self.test_prior is None:
            X_test = self._check_test_rows(X, X_test, "give a known test_prior")
        model = pipelines.fit(clone_with_class_scores(self.estimator), X, y, sample_weight)
        y = checks.one_per_row(np.asarray(y), "y", len(np.asarray(y)))
        known_labels = tuple(model.classes_.tolist())
        if groups is not None:
            groups = checks.one_per_row(np.asarray(groups), "groups", len(y))
        row_weights = checks.row_weights(sample_weight, "sample_weight", len(y), np.float64)
        rows = LabelledRows(X, y, groups, sample_weight is not None, row_weights, row_weights)
        codes = classes.encode(y, known_labels, len(y))
        train_prior = np.bincount(codes, row_weights, len(known_labels)) / row_weights.sum()

        if X_test is None:
            self._use_known_prior(rows, known_labels, train_prior)
        else:
            self._estimate_prior(model, rows, X_test)
        self._class_ratio = np.asarray(divide(self.prior_, train_prior))
        if self.refit:
            min_share = 0 if X_test is None else 0.5 / count_rows(X_test)  # no class vanishes
            prior = train_prior if self.estimate_ is None else np.asarray(self.estimate_.prior)
            ratio = divide(self._blend(np.maximum(prior, min_share), train_prior), train_prior)
            model = pipelines.fit(clone(self.estimator), X, y, row_weights * ratio[codes])
        self.estimator_ = model
        self._record_samples(self._class_ratio[codes], row_weights, X_test)
        return self

    def predict(self, X: Features) -> np.ndarray:
        """The most probable class under the test prior."""
        if not self._adjusts():
            return super().predict(X)
        return self.classes_[self._adjusted(X).argmax(axis=1)]

    @available_if(offers("predict_proba"))
    def predict_proba(self, X: Features) -> Floats:
        """The probabilities under the test prior."""
        return self._adjusted(X) if self._adjusts() else self.estimator_.predict_proba(X)

    @available_if(lambda self: self.refit and offers("decision_function")(self))
    def decision_function(self, X: Features) -> Floats:
        """The refitted estimator's scores."""
        return self._fitted().decision_function(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        if tags.classifier_tags is not None:
            tags.classifier_tags.multi_label = False
        return tags

    def _compute_ratio(self, X: Features, y: Targets) -> Floats:
        codes = classes.encode(y, tuple(self.classes_.tolist()), len(np.asarray(y)))
        return np.where(codes < 0, 1, self._class_ratio[codes])

    def _score_rows(self, X: Features, y: Targets, sample_weight: Floats | None) -> float:
        return accuracy_score(y, self.predict(X), sample_weight=sample_weight)

    def _check_parameters(self, X_test: Features | tuple[Features] | None) -> None:
        if self.method not in METHODS:
            raise InputError(
                f"There is no method {self.method!r}. {suggestion(self.method, METHODS)}"
            )
        if not is_classifier(self.estimator):
            raise InputError(f"LabelShift needs a classifier, not {type(self.estimator).__name__}.")
        if self.test_prior is not None and X_test is not None:
            raise InputError("test_prior is known, so X_test would be ignored. Give one of them.")

    def _adjusts(self) -> bool:
        self._fitted()
        return self.strength_ > 0 and not self.refit

    def _adjusted(self, X: Features) -> Floats:
        calibrated = self.calibration_(predict_probabilities(self.estimator_, X))
        adjusted = self._blend(self.estimate_.adjust(calibrated), calibrated)
        return adjusted / adjusted.sum(axis=1, keepdims=True)  # to float64's precision

    def _blend(self, corrected: ArrayLike, uncorrected: ArrayLike) -> Floats:
        """The mixture of the results with and without the correction."""
        corrected_part = self.strength_ * np.asarray(corrected, np.float64)
        return corrected_part + (1 - self.strength_) * np.asarray(uncorrected, np.float64)

    def _use_known_prior(
        self, rows: LabelledRows, known_labels: tuple, train_prior: Floats
    ) -> None:
        self.prior_ = _check_prior(self.test_prior, known_labels)
        self.p_value_ = None
        self.strength_ = 1.0
        self.calibration_ = None
        if not self.refit:
            self.calibration_ = self._calibrate(rows, known_labels, None)[0]
            train_prior = self.calibration_.prior
        fields: tuple[checks.Numbers, ...] = (self.prior_, train_prior, np.True_)
        self.estimate_ = labels.PriorEstimate(*fields)

    def _estimate_prior(self, model: BaseEstimator, rows: LabelledRows, X_test: Features) -> None:
        known_labels = tuple(model.classes_.tolist())
        test = predict_probabilities(model, X_test)
        # Equal probabilities stand for equal rows, whatever form the rows have.
        samples: tuple[checks.Numbers, checks.Numbers] = (
            predict_probabilities(model, rows.X),
            test,
        )
        weights: tuple[checks.Numbers, checks.Numbers] = (rows.row_weights, np.ones(len(test)))
        train_observations, test_observations = draws.count_observations(*samples, *weights)
        observation_weights = _merge_copies(rows.row_weights, train_observations)
        rows = dataclasses.replace(rows, observation_weights=observation_weights)
        if not isinstance(self.cv, Iterable) and not get_tags(model).input_tags.pairwise:
            rows = rows.repeat_rows(np.asarray(train_observations.count))
        test_weights = _merge_copies(np.ones(len(test)), test_observations)
        mixture_test = None
        if self.check_label_shift:
            codes = classes.encode(rows.y, known_labels, len(rows.y))
            mixture_test = MixtureTest(rows, codes, X_test, test_weights)
        calibration, held_out, probabilities = self._calibrate(rows, known_labels, mixture_test)
        probabilities = np.asarray(calibration(probabilities), np.float64)
        test = np.asarray(calibration(test), np.float64)

        self.calibration_ = calibration
        self.prior_ = test.mean(axis=0)
        self.estimate_ = None
        self.p_value_ = None
        self.strength_ = 1.0
        if mixture_test is not None:
            indices, first = np.unique(held_out, return_index=True)
            change_p_value = compute_change_p_value(
                probabilities[first], test, rows.observation_weights[indices], test_weights
            )
            self.p_value_ = mixture_test.compute_p_value()
            self.strength_ = compute_strength(self.p_value_, change_p_value)
            if self.p_value_ <= REJECT_LEVEL:
                return
        if self.method == "em":
            self.estimate_ = labels.em(
                test, calibration.prior, check_identifiable=self.check_identifiable
            )
        else:
            self.estimate_ = labels.bbse(
                probabilities,
                rows.y[held_out],
                test,
                classes=known_labels,
                train_weights=draws.SurveyWeights(rows.row_weights[held_out]),
                check_identifiable=self.check_identifiable,
            )
        self.prior_ = self._blend(self.estimate_.prior, self.prior_)

    def _calibrate(
        self, rows: LabelledRows, known_labels: tuple, mixture_test: MixtureTest | None
    ) -> tuple[labels.Calibration, Indices, Floats]:
        """The calibration, the rows that the folds hold out, and their probabilities."""
        estimator = clone_with_class_scores(self.estimator)
        splits = [tuple(map(np.asarray, split)) for split in rows.split_rows(self.cv)]
        indices = np.concatenate([held_out for _, held_out in splits])
        if mixture_test is not None:
            mixture_test.select_rows(indices)
        tables = []
        for train, held_out in splits:
            fold = Fold.fit_model(estimator, rows, train, known_labels)
            tables.append(fold.predict_probabilities(fold.transform_rows(rows.X, held_out)))
            if mixture_test is not None:
                mixture_test.add_fold(fold, held_out)
        probabilities = np.concatenate(tables)
        weights = draws.SurveyWeights(rows.row_weights[indices])
        calibration = labels.calibrate(
            probabilities, rows.y[indices], weights=weights, classes=known_labels
        )
        return calibration, indices, probabilities


def _merge_copies(row_weights: Floats, observations: draws.Observations) -> Floats:
    """The weights, with those of all copies of one observation moved to the first."""
    indices = np.arange(len(row_weights))
    targets = np.where(observations.is_independent, indices, observations.first_index)
    return np.bincount(targets.astype(np.intp), row_weights, len(row_weights)).astype(float)


def _check_prior(prior: str | Mapping | ArrayLike | None, known_labels: tuple) -> Floats:
    """`test_prior` as a share for each of `known_labels`."""
    if isinstance(prior, str):
        if prior != "uniform":
            raise InputError(f"test_prior must be 'uniform', a dict or an array, not {prior!r}.")
        prior = np.ones(len(known_labels))
    if isinstance(prior, Mapping | pd.Series):
        if set(prior.keys()) != set(known_labels):
            raise InputError(
                f"test_prior must have the keys {list(known_labels)}, not {list(prior.keys())}."
            )
        prior = [prior[label] for label in known_labels]
    return inputs.prior(prior, "test_prior", len(known_labels), np.float64, positive=False)

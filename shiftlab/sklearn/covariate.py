"""Any estimator, corrected for covariate shift by row weights or by resampling."""

from typing import Any, Literal, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from shiftlab import checks, weights
from shiftlab.errors import InputError
from shiftlab.sklearn import callers, pipelines
from shiftlab.sklearn.arrays import Features, Floats, Targets, count_rows, dense
from shiftlab.sklearn.base import Wrapper, score_rows
from shiftlab.sklearn.flattening import WeightedProblem, select_flattening
from shiftlab.weights.weighers import Weigher


@runtime_checkable
class DensityRatio(Protocol):
    """A ratio that needs no test rows, such as a `Fit`."""

    def ratio(self, x_new: Features, /) -> ArrayLike:
        """p_test(x) / p_train(x) at each row, up to a constant factor."""


class CovariateShift(Wrapper):
    """Fit `estimator` with importance weights, so that it suits the test rows.

    Args:
        estimator: One whose `fit` takes `sample_weight` (any, with `resample`), or a Pipeline that
            ends in one. Its transformers are fitted to the training rows, and applied to both
            samples.
        weigher: An estimator or `Method` of weights, by default `shiftlab.weights.estimate`, which
            sees the transformed rows. Or a ready `Fit`, or any object with a method `ratio(X)`,
            which sees rows like `X` and needs no `X_test`.
        flattening: The power (6.9) of the weights, from 0 for none to 1. "auto" chooses it by
            importance-weighted cross-validation, and takes 0 unless the gain is significant.
        resample: Whether to repeat rows by their weights, for a `fit` with no `sample_weight`.
        check_overlap: Whether samples that do not overlap are an error.

    Attributes:
        estimator_: The fitted clone.
        flattening_: The power that was used.
        weights_: Each training row's importance weight, after flattening.
        weight_fit_: The `Fit` behind them.
    """

    def __init__(
        self,
        estimator: Any,
        *,
        weigher: Weigher | DensityRatio | None = None,
        flattening: float | Literal["auto"] = "auto",
        resample: bool = False,
        check_overlap: bool = True,
    ) -> None:
        self.estimator = estimator
        self.weigher = weigher
        self.flattening = flattening
        self.resample = resample
        self.check_overlap = check_overlap

    def fit(
        self,
        X: Features,
        y: Targets,
        sample_weight: Floats | None = None,
        *,
        X_test: Features | tuple[Features] | None = None,
    ) -> Self:
        """Fit to `X` and `y`, for the unlabelled rows `X_test`, which have the form of `X`.

        `sample_weight` holds counts, survey weights or a mask, and multiplies the importance
        weights. In cross-validation, pass `X_test=(X_test,)`, which scikit-learn never slices.
        """
        flattening = self._check_flattening()
        estimator = clone(self.estimator)
        if isinstance(self.weigher, DensityRatio):
            if X_test is not None:
                raise InputError("weigher is a ready Fit, so X_test would be ignored. Give one.")
            callers.refuse_skipped_transformers("CovariateShift", "weigher")
            rows = pipelines.fit_transformers(estimator, X, y)
            fit, ratio = self.weigher, self.weigher.ratio(dense(X))
        else:
            weigher = weights.as_weigher(self.weigher)
            X_test = self._check_test_rows(X, X_test, "give a ready Fit as weigher")
            rows = pipelines.fit_transformers(estimator, X, y)
            # X is transformed anew, since a TargetEncoder's fit_transform would look like a shift.
            samples = (dense(pipelines.transform(estimator, sample)) for sample in (X, X_test))
            fit = weigher(*samples, train_weights=sample_weight, check_overlap=self.check_overlap)
            ratio = fit.weights
        ratio = checks.row_weights(ratio, "The ratio of weigher", count_rows(rows), np.float64)
        row_weights = checks.row_weights(sample_weight, "sample_weight", len(ratio), np.float64)
        problem = WeightedProblem(rows, y, row_weights, ratio, self.resample)
        if flattening is None:
            flattening = select_flattening(pipelines.final(estimator), problem)
        self.weights_ = problem.fit_estimator(pipelines.final(estimator), flattening)
        self.estimator_ = estimator
        self.weight_fit_ = fit
        self.flattening_ = flattening
        self._ratio_takes_raw_rows = X_test is None
        self._record_samples(ratio, row_weights, X_test)
        return self

    def _check_flattening(self) -> float | None:
        """The given power, or None for "auto"."""
        if not isinstance(self.flattening, str):
            return float(checks.setting(self.flattening, "flattening", least=0, most=1))
        if self.flattening != "auto":
            raise InputError(
                f"flattening must be 'auto' or a number from 0 to 1, not {self.flattening!r}."
            )
        return None

    def _compute_ratio(self, X: Features, y: Targets) -> Floats:
        rows = X if self._ratio_takes_raw_rows else pipelines.transform(self.estimator_, X)
        return np.asarray(self.weight_fit_.ratio(dense(rows)), np.float64)

    def _score_rows(self, X: Features, y: Targets, sample_weight: Floats | None) -> float:
        return score_rows(self.estimator_, X, y, sample_weight)

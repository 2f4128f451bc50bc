"""Importance-weighted cross-validation, through scikit-learn's `scoring` argument."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.metrics import check_scoring
from sklearn.utils.metadata_routing import MetadataRequest

from shiftlab import checks, losses
from shiftlab.errors import InputError
from shiftlab.sklearn import callers
from shiftlab.sklearn.arrays import dense
from shiftlab.sklearn.base import score_rows
from shiftlab.sklearn.importance import multiply_weights
from shiftlab.weights import Fit


def iwcv_scorer(
    fit: Fit, scoring: str | Callable[..., float] | None = None
) -> Callable[..., float]:
    """A scorer that weights each held-out row by `fit.ratio`, for GridSearchCV and its kin.

    Every candidate is judged by the same weights, whatever it was fitted with.

    Args:
        fit: Weights fitted to rows in the form that the search gets, before any transformer.
        scoring: A scorer that takes `sample_weight`, or its name; by default the estimator's own.
    """
    if not isinstance(fit, Fit):
        raise InputError(
            "iwcv_scorer needs a Fit, such as shiftlab.weights.estimate(X, X_test), to weight "
            f"whichever rows a fold holds out. It got {type(fit).__name__}."
        )
    return _Scorer(fit, scoring and check_scoring(None, scoring))


@dataclasses.dataclass(frozen=True, eq=False)
class _Scorer:
    fit: Fit = dataclasses.field(repr=False)
    scoring: Any

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        callers.refuse_skipped_transformers("GridSearchCV", "iwcv_scorer")
        ratio = np.asarray(self.fit.ratio(dense(X)), np.float64)
        mass = checks.row_weights(sample_weight, "sample_weight", len(ratio), np.float64)
        score_weights = multiply_weights(mass, ratio)
        if self.scoring is None:
            return score_rows(estimator, X, losses.flat(y), score_weights)
        with config_context(enable_metadata_routing=False):
            return self.scoring(estimator, X, losses.flat(y), sample_weight=score_weights)

    def get_metadata_routing(self) -> MetadataRequest:
        """Request `sample_weight`, which a search passes unasked when routing is off."""
        request = MetadataRequest(owner="iwcv_scorer")
        request.score.add_request(param="sample_weight", alias=True)
        return request

    def _accept_sample_weight(self) -> bool:
        """What a search with several metrics asks each scorer when routing is off."""
        return True

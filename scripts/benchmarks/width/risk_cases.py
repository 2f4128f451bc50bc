"""Estimates of the test risk, and conformal prediction."""

import functools
from types import SimpleNamespace as Problem
from typing import Any

import numpy as np

from benchmarks.width import Case, Side
from benchmarks.width.data import weight_error
from benchmarks.width.weights_cases import KERNEL_ODDS, baseline

_QUANTILE = "NumPy: a sort and a search"


def _ends(interval: Any) -> tuple:
    return interval.value, interval.low, interval.high


def _risk_error(p: Problem, found: np.ndarray) -> float:
    """How far the estimate is from the test rows' own mean loss, that of predicting 0."""
    return float(abs(found[0] - np.mean(p.y_test**2)))


def _linear(sl: Any) -> Any:
    return functools.partial(sl.weights.logistic, kernel=sl.kernels.Linear(), penalty=1.0)


def _cross_fitted(b: Any, p: Problem) -> np.ndarray:
    return b.held_out_weights(p.x, p.x_test, functools.partial(b.kernel_odds, width=p.width))


def _fit_models(_: Any, p: Problem) -> None:
    """Both sides calibrate the same models, under the same ratio."""
    from sklearn.linear_model import LinearRegression, LogisticRegression

    p.regression = LinearRegression().fit(p.x_test[:200], p.y_test[:200])
    p.classifier = LogisticRegression().fit(p.x_test[:200], p.cluster_test[:200])
    p.ratio = lambda x: np.exp(x[:, 0] / 2)


def _intervals(b: Any, p: Problem) -> tuple:
    scores, center = abs(p.y - p.regression.predict(p.x)), p.regression.predict(p.x_test)
    reach = b.conformal_quantile(scores, p.ratio(p.x), p.ratio(p.x_test))
    return center - reach, center + reach


def _sets(b: Any, p: Problem) -> np.ndarray:
    scores = 1 - p.classifier.predict_proba(p.x)[np.arange(p.rows), p.cluster]
    bounds = b.conformal_quantile(scores, p.ratio(p.x), p.ratio(p.x_test))
    new = 1 - p.classifier.predict_proba(p.x_test)
    return new <= np.maximum(bounds, new.min(axis=1))[:, None]


CASES = [
    Case(
        "risk.estimate",
        Side(lambda sl, p: _ends(sl.risk.estimate(p.y**2, p.x, p.x_test).doubly_robust)),
        [
            baseline(
                KERNEL_ODDS,
                lambda b, p: b.doubly_robust(p.y**2, p.x, p.x_test, _cross_fitted(b, p)),
            )
        ],
        error=_risk_error,
    ),
    Case(
        "risk.estimate, given weights",
        Side(
            lambda sl, p: _ends(
                sl.risk.estimate(p.y**2, p.x, p.x_test, importance=p.truth).doubly_robust
            )
        ),
        [
            baseline(
                "NumPy: a cross-fitted ridge",
                lambda b, p: b.doubly_robust(p.y**2, p.x, p.x_test, p.truth),
            )
        ],
        error=_risk_error,
    ),
    Case(
        "risk.held_out_weights, linear",
        Side(lambda sl, p: sl.risk.held_out_weights(p.x, p.x_test, weigher=_linear(sl))),
        [baseline("scikit-learn", lambda b, p: b.held_out_weights(p.x, p.x_test, b.linear_odds))],
        error=weight_error,
    ),
    Case(
        "risk.average",
        Side(lambda sl, p: _ends(sl.risk.average(p.y, p.truth))),
        [baseline("NumPy: a normal interval", lambda b, p: b.mean_interval(p.y, p.truth))],
    ),
    Case(
        "risk.conformal_quantile",
        Side(lambda sl, p: sl.risk.conformal_quantile(p.y, p.truth, p.truth)),
        [baseline(_QUANTILE, lambda b, p: b.conformal_quantile(p.y, p.truth, p.truth))],
    ),
    Case(
        "risk.conformal, intervals",
        Side(
            lambda sl, p: sl.risk.conformal(p.regression, p.x, p.y, ratio=p.ratio).intervals(
                p.x_test
            ),
            setup=_fit_models,
        ),
        [baseline(_QUANTILE, _intervals, setup=_fit_models)],
    ),
    Case(
        "risk.conformal, sets",
        Side(
            lambda sl, p: sl.risk.conformal(p.classifier, p.x, p.cluster, ratio=p.ratio).sets(
                p.x_test
            ),
            setup=_fit_models,
        ),
        [baseline(_QUANTILE, _sets, setup=_fit_models)],
    ),
]

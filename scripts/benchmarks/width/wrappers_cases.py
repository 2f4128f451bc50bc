"""The scikit-learn wrappers. Each side fits a model, and then predicts the test rows."""

import functools
from collections.abc import Callable
from types import SimpleNamespace as Problem
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict

from benchmarks.width import SIZES, Case, Side
from benchmarks.width.data import TEST_SHARES, weight_error
from benchmarks.width.weights_cases import KERNEL_ODDS, baseline

INTERFACE = "scikit-learn"
GRID = {"alpha": [0.1, 1, 10, 100, 1000]}


def _covariate(name: str, *peers: Side) -> Case:
    def call(sl: Any, p: Problem) -> np.ndarray:
        linear = functools.partial(sl.weights.logistic, kernel=sl.kernels.Linear(), penalty=1.0)
        weigher = linear if name == "linear" else getattr(sl.weights, name)
        model = sl.sklearn.CovariateShift(Ridge(), weigher=weigher, flattening=1)
        model.fit(p.x, p.y, X_test=p.x_test)
        model.predict(p.x_test)
        return model.weights_

    method = f"sklearn.CovariateShift, {name}"
    return Case(method, Side(call), list(peers), INTERFACE, error=weight_error)


def _by_hand(name: str, weigh: Callable, most: int = SIZES[-1]) -> Side:
    def call(baselines: Any, p: Problem) -> np.ndarray:
        weights = weigh(baselines, p)
        Ridge().fit(p.x, p.y, weights / weights.mean()).predict(p.x_test)
        return weights

    return baseline(name, call, most=most)


def _adapt(method: str, most: int, **settings: Any) -> Side:
    def call(adapt: Any, p: Problem) -> np.ndarray:
        model = getattr(adapt, method)(Ridge(), Xt=p.x_test, verbose=0, random_state=0, **settings)
        model.fit(p.x, p.y).predict(p.x_test)
        return model.weights_

    return Side(call, f"ADAPT {method}", "adapt.instance_based", most=most)


def _skada_kmm(skada: Any, p: Problem) -> np.ndarray:
    x, y = np.r_[p.x, p.x_test], np.r_[p.y, np.full(p.rows, np.nan)]
    model = skada.KMMReweight(Ridge().set_fit_request(sample_weight=True))
    model.fit(x, y, sample_domain=np.repeat([1, -2], p.rows)).predict(p.x_test)
    return model[0].get_estimator().source_weights_


def _label(method: str, peer: str, call: Callable) -> Case:
    def ours(sl: Any, p: Problem) -> np.ndarray:
        model = sl.sklearn.LabelShift(LogisticRegression(), method=method)
        model.fit(p.x, p.cluster, X_test=p.x_test).predict(p.x_test)
        return model.prior_

    def theirs(baselines: Any, p: Problem) -> np.ndarray:
        held = cross_val_predict(LogisticRegression(), p.x, p.cluster, method="predict_proba")
        test = LogisticRegression().fit(p.x, p.cluster).predict_proba(p.x_test)
        shares, adjusted = call(baselines, held, p.cluster, test)
        adjusted.argmax(axis=1)
        return shares

    def error(_: Problem, shares: np.ndarray) -> float:
        return float(abs(shares - TEST_SHARES).max())

    sides = Side(ours), [baseline(f"scikit-learn and NumPy: {peer}", theirs)]
    return Case(f"sklearn.LabelShift, {method}", *sides, INTERFACE, error=error)


def _confusion(_: Any, held: np.ndarray, y: np.ndarray, test: np.ndarray) -> tuple:
    onehot = np.eye(held.shape[1])[y]
    ratio = np.linalg.solve(held.T @ onehot / len(y), test.mean(axis=0))
    return ratio * onehot.mean(axis=0), test * ratio


def _search(sl: Any, p: Problem) -> np.ndarray:
    fit = sl.weights.logistic(p.x, p.x_test, kernel=sl.kernels.Linear(), penalty=1.0)
    search = GridSearchCV(Ridge(), GRID, scoring=sl.sklearn.iwcv_scorer(fit), cv=KFold())
    return search.fit(p.x, p.y).cv_results_["mean_test_score"]


def _routed_search(baselines: Any, p: Problem) -> np.ndarray:
    from sklearn import config_context

    weights = baselines.linear_odds(p.x, p.x_test)(p.x)
    with config_context(enable_metadata_routing=True):
        model = Ridge().set_fit_request(sample_weight=False).set_score_request(sample_weight=True)
        search = GridSearchCV(model, GRID, cv=KFold()).fit(p.x, p.y, sample_weight=weights)
    return search.cv_results_["mean_test_score"]


CASES = [
    _covariate(
        "estimate", _by_hand(KERNEL_ODDS, lambda b, p: b.kernel_odds(p.x, p.x_test, p.width)(p.x))
    ),
    _covariate("kmm", Side(_skada_kmm, "skada", "skada", most=5000), _adapt("KMM", 200)),
    _covariate("kliep", _adapt("KLIEP", 5000, gamma=[0.005, 0.02, 0.08, 0.3, 1.3])),
    _covariate("ulsif", _adapt("ULSIF", 5000, gamma=[0.02, 0.3], lambdas=[0.01, 1])),
    _covariate("linear", _adapt("IWC", SIZES[-1])),
    _label("em", "calibration and EM", lambda b, *given: b.em_shares(*given)),
    _label("bbse", "a confusion matrix", _confusion),
    Case(
        "sklearn.iwcv_scorer",
        Side(_search),
        [baseline("scikit-learn: routed weights", _routed_search)],
        INTERFACE,
    ),
]

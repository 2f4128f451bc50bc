"""Weight estimators, their ratios at new rows, and the transforms of weights."""

from collections.abc import Callable
from types import SimpleNamespace as Problem
from typing import Any

import numpy as np

from benchmarks.width import SIZES, Case, Side
from benchmarks.width.data import weight_error

BASELINES = "benchmarks.width.weights_baselines"
KERNEL_ODDS = "scikit-learn: Nystroem, LogisticRegression"
SEARCHED_ODDS = "scikit-learn: Nystroem, LogisticRegressionCV"
FITTED_ROWS = 1000
"""A ratio is fitted to at most this many rows, and asked about all."""


def baseline(name: str, call: Callable[[Any, Problem], Any], **options: Any) -> Side:
    return Side(call, name, BASELINES, **options)


def _prepared(name: str, function: str, most: int = 5000) -> Side:
    """A peer from `benchmarks.peers`, whose functions return the call to time."""

    def setup(peers: Any, p: Problem) -> None:
        p.slack = 1 - p.rows**-0.5
        p.call = getattr(peers, function)(p)

    return Side(lambda _, p: p.call()["weights"], name, "benchmarks.peers", setup, most)


def _peer(name: str, function: str, most: int = 5000) -> Side:
    def call(peers: Any, p: Problem) -> np.ndarray:
        return getattr(peers, function)(p.x, p.x_test)

    return Side(call, name, "benchmarks.peer_weights", most=most)


def _settings(sl: Any, p: Problem, variant: str) -> dict[str, Any]:
    kernel = sl.kernels.Gaussian(p.width)
    return {
        "": {},
        "exact": {"kernel": kernel, "ridge": 0.0, "slack": 1 - p.rows**-0.5},
        "one kernel": {"kernel": kernel},
        "one kernel and penalty": {"kernel": kernel, "penalty": 0.1},
        "linear": {"kernel": sl.kernels.Linear(), "penalty": 1.0},
    }.get(variant, {})


def _estimator(method: str, *peers: Side, most: int = SIZES[-1], error: Any = weight_error) -> Case:
    name, _, variant = method.partition(", ")

    def setup(sl: Any, p: Problem) -> None:
        p.settings = _settings(sl, p, variant)

    def call(sl: Any, p: Problem) -> Any:
        return getattr(sl.weights, name)(p.x, p.x_test, **p.settings).weights

    return Case(f"weights.{method}", Side(call, setup=setup, most=most), list(peers), error=error)


def _ratio(method: str, peer: str, fit: Callable[..., Callable]) -> Case:
    """`fit(baselines, x, x_test, width)` gives the peer's ratio."""
    name, _, variant = method.partition(", ")

    def ours(sl: Any, p: Problem) -> None:
        rows = p.x[:FITTED_ROWS], p.x_test[:FITTED_ROWS]
        p.ratio = getattr(sl.weights, name)(*rows, **_settings(sl, p, variant)).ratio

    def theirs(baselines: Any, p: Problem) -> None:
        p.ratio = fit(baselines, p.x[:FITTED_ROWS], p.x_test[:FITTED_ROWS], p.width)

    def call(_: Any, p: Problem) -> Any:
        return p.ratio(p.x)

    sides = Side(call, setup=ours), [baseline(peer, call, setup=theirs)]
    return Case(f"weights.Fit.ratio, of {name}", *sides, error=weight_error)


def _formula(method: str, ours: Callable, theirs: Callable) -> Case:
    side = Side(lambda sl, p: ours(sl.weights, p))
    return Case(f"weights.{method}", side, [baseline("NumPy: the formula", theirs)])


def _mmd(p: Problem, weights: np.ndarray) -> float:
    """The objective of (8.17), as a distance between the kernel means."""
    from sklearn.metrics.pairwise import rbf_kernel

    both, signed = np.r_[p.x, p.x_test], np.r_[weights, -np.ones(p.rows)] / p.rows
    blocks = (rbf_kernel(rows, both, 0.5 / p.width**2) for rows in np.split(both, 20))
    return float(signed @ np.concatenate([block @ signed for block in blocks])) ** 0.5


def _unit_mean(weights: np.ndarray) -> np.ndarray:
    return weights / weights.mean()


def _kliep_adapt(adapt: Any, p: Problem) -> np.ndarray:
    return adapt.KLIEP(gamma=0.5 / p.width**2, random_state=0, verbose=0).fit_weights(p.x, p.x_test)


_SEARCHED = baseline(SEARCHED_ODDS, lambda b, p: b.searched_odds(p.x, p.x_test))
_EXPANSION = "NumPy: a sum of 100 kernels"

CASES = [
    _estimator(
        "estimate, beside one fixed model",
        baseline(KERNEL_ODDS, lambda b, p: b.kernel_odds(p.x, p.x_test, p.width)(p.x)),
    ),
    _estimator("estimate, beside a search", _SEARCHED),
    _estimator("kmm", _prepared("skada", "default_kmm_skada")),
    _estimator("kmm, one kernel", _prepared("skada", "exact_kmm_skada"), most=5000),
    _estimator(
        "kmm, exact",
        _prepared("skada", "exact_kmm_skada"),
        _prepared("cvxopt", "exact_kmm_cvxopt", 200),
        most=5000,
        error=_mmd,
    ),
    _estimator("kliep", _peer("ADAPT", "adapt_kliep"), _peer("skada", "skada_kliep")),
    _estimator("kliep, one kernel", Side(_kliep_adapt, "ADAPT", "adapt.instance_based")),
    _estimator("ulsif", _peer("densratio", "densratio_ulsif")),
    _estimator(
        "ulsif, one kernel and penalty",
        baseline("NumPy: one solve", lambda b, p: b.ulsif(p.x, p.x_test, p.width, 0.1)(p.x)),
    ),
    _estimator("logistic", _SEARCHED),
    _estimator(
        "logistic, one kernel and penalty",
        baseline(KERNEL_ODDS, lambda b, p: b.kernel_odds(p.x, p.x_test, p.width, 10)(p.x)),
    ),
    _estimator(
        "logistic, linear",
        _peer("ADAPT IWC", "adapt_iwc", SIZES[-1]),
        baseline("scikit-learn", lambda b, p: b.linear_odds(p.x, p.x_test)(p.x)),
    ),
    _estimator(
        "kde",
        baseline("NumPy: the same search", lambda b, p: b.searched_kde(p.x, p.x_test), most=5000),
        most=5000,
    ),
    _estimator(
        "kde, one kernel",
        baseline("NumPy: two sums", lambda b, p: b.kde(p.x, p.x_test, p.width)(p.x), most=5000),
        most=5000,
    ),
    _ratio("estimate", _EXPANSION, lambda b, *given: b.kernel_odds(*given)),
    _ratio("kmm", _EXPANSION, lambda b, *given: b.ulsif(*given, 0.1)),
    _ratio("kliep, one kernel", _EXPANSION, lambda b, *given: b.ulsif(*given, 0.1)),
    _ratio("ulsif, one kernel and penalty", _EXPANSION, lambda b, *given: b.ulsif(*given, 0.1)),
    _ratio("logistic, one kernel and penalty", _EXPANSION, lambda b, *a: b.kernel_odds(*a, 10)),
    _ratio("kde, one kernel", "NumPy: two sums", lambda b, *given: b.kde(*given)),
    _formula("normalize", lambda w, p: w.normalize(p.truth), lambda _, p: _unit_mean(p.truth)),
    _formula(
        "flatten", lambda w, p: w.flatten(p.truth, 0.3), lambda _, p: _unit_mean(p.truth**0.3)
    ),
    _formula("clip", lambda w, p: w.clip(p.truth, 2.0), lambda b, p: b.clip(p.truth, 2.0)),
    _formula("resample", lambda w, p: w.resample(p.truth), lambda b, p: b.resample(p.truth)),
    _formula(
        "effective_size",
        lambda w, p: w.effective_size(p.truth),
        lambda _, p: p.truth.sum() ** 2 / (p.truth @ p.truth),
    ),
    _formula(
        "objectives.kliep",
        lambda w, p: w.objectives.kliep(p.y, p.y_test),
        lambda _, p: np.exp(p.y).mean() - p.y_test.mean(),
    ),
    _formula(
        "objectives.least_squares",
        lambda w, p: w.objectives.least_squares(p.y, p.y_test),
        lambda _, p: np.exp(2 * p.y).mean() / 2 - np.exp(p.y_test).mean(),
    ),
    _formula(
        "objectives.logistic",
        lambda w, p: w.objectives.logistic(p.y, p.y_test),
        lambda _, p: (np.logaddexp(0, p.y).mean() + np.logaddexp(0, -p.y_test).mean()) / 2,
    ),
]

"""Model selection."""

from functools import partial
from types import SimpleNamespace as Problem
from typing import Any

import numpy as np

from benchmarks.width import Case, Side, data

PENALTIES = [0.1, 10.0, 1000.0]
START = np.zeros(data.COLUMNS + 1)

baseline = partial(Side, library="benchmarks.width.selection_baselines")
sklearn = partial(baseline, name="scikit-learn")
normal_equations = partial(baseline, name="NumPy: normal equations")
newton = partial(baseline, name="NumPy: Newton's method, derivatives by hand")


def folded(rows: int) -> Problem:
    return Problem(**vars(data.clusters(rows)), folds=np.arange(rows) % 5)


def logistic(coef: Any, x: Any, y: Any) -> Any:
    """log p(y | x) of one row."""
    score = coef[0] + x @ coef[1:]
    return y * score - score.__array_namespace__().logaddexp(0, score)


def transductive_cv(sl: Any, p: Problem) -> Any:
    weigher = partial(sl.weights.logistic, kernel=sl.kernels.Linear(), penalty=1.0)
    return sl.selection.transductive_cv(
        sl.models.ridge, weigher, p.x, p.y, p.x_test, folds=p.folds
    ).scores


CASES = [
    Case(
        "selection.least_squares",
        Side(lambda sl, p: sl.selection.least_squares(p.x, p.y, weights=p.truth).predict(p.x_test)),
        [sklearn(lambda b, p: b.linear_model.Ridge(0).fit(p.x, p.y, p.truth).predict(p.x_test))],
    ),
    Case(
        "selection.aiwls",
        Side(lambda sl, p: sl.selection.aiwls(p.x, p.y, p.truth, flattening=0.5).predict(p.x_test)),
        [
            sklearn(
                lambda b, p: b.linear_model.Ridge(0).fit(p.x, p.y, p.truth**0.5).predict(p.x_test)
            )
        ],
    ),
    Case(
        "selection.iwsic",
        Side(lambda sl, p: sl.selection.iwsic(p.x, p.y, p.truth, p.x_test).scores),
        [normal_equations(lambda b, p: b.iwsic(p))],
    ),
    Case(
        "selection.iwaic",
        Side(lambda sl, p: sl.selection.iwaic(p.x, p.y, p.truth).scores),
        [normal_equations(lambda b, p: b.inflated(p, lambda hat: 1 + 2 * hat))],
    ),
    Case(
        "selection.leave_one_out",
        Side(lambda sl, p: sl.selection.leave_one_out(p.x, p.y, p.truth).scores),
        [normal_equations(lambda b, p: b.inflated(p, lambda hat: 1 / (1 - hat) ** 2))],
    ),
    Case(
        "selection.maximum_likelihood",
        Side(
            lambda sl, p: (
                sl.selection.maximum_likelihood(
                    logistic, START, p.x, p.label, weights=p.truth
                ).parameters
            )
        ),
        [newton(lambda b, p: b.logistic(b.linear(p.x), p.label, p.truth, START))],
    ),
    Case(
        "selection.information_criterion",
        Side(
            lambda sl, p: sl.selection.information_criterion(
                logistic, START + 0.1, p.x, p.label, p.truth
            )
        ),
        [
            baseline(
                lambda b, p: b.criterion(b.linear(p.x), p, p.truth, START + 0.1),
                "NumPy: derivatives by hand",
            )
        ],
    ),
    Case(
        "selection.iwic",
        Side(
            lambda sl, p: (
                sl.selection.iwic({"logistic": (logistic, START)}, p.x, p.label, p.truth).scores
            )
        ),
        [newton(lambda b, p: b.iwic(p))],
    ),
    Case(
        "selection.iwcv, ridge",
        Side(
            lambda sl, p: (
                sl.selection.iwcv(
                    sl.models.ridge, p.x, p.y, p.truth, grid={"penalty": PENALTIES}, folds=p.folds
                ).scores
            )
        ),
        [
            sklearn(
                lambda b, p: [
                    b.iwcv(p, partial(b.linear_model.Ridge, own), p.y) for own in PENALTIES
                ]
            )
        ],
        problem=folded,
    ),
    Case(
        "selection.iwcv, logistic",
        Side(
            lambda sl, p: (
                sl.selection.iwcv(
                    sl.models.logistic,
                    p.x,
                    p.label,
                    p.truth,
                    grid={"penalty": PENALTIES},
                    folds=p.folds,
                ).scores
            )
        ),
        [
            sklearn(
                lambda b, p: [
                    b.iwcv(
                        p,
                        partial(
                            b.linear_model.LogisticRegression, C=1 / own, solver="newton-cholesky"
                        ),
                        p.label,
                    )
                    for own in PENALTIES
                ]
            )
        ],
        problem=folded,
    ),
    Case(
        "selection.transductive_cv",
        Side(transductive_cv),
        [sklearn(lambda b, p: b.transductive_cv(p))],
        problem=folded,
    ),
]

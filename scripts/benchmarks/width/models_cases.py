"""Weighted models. Each call fits to the training rows and predicts the test rows."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace as Problem
from typing import Any

import numpy as np

from benchmarks.width import Case, Side

RANK = 200

ours = partial(Side, setup=lambda sl, p: setattr(p, "kernel", sl.kernels.Gaussian(p.width)))
sklearn = partial(Side, name="scikit-learn", library="benchmarks.width.models_baselines")


def squared_error(p: Problem, predicted: np.ndarray) -> float:
    return float(np.mean((predicted - p.y_test) ** 2))


def error_rate(p: Problem, predicted: np.ndarray) -> float:
    """Of labels, or of scores."""
    return float(np.mean((predicted > 0) != p.label_test))


def svm_objective(p: Problem, w: np.ndarray) -> float:
    """(8.4) for each row, of the coefficients followed by the intercept."""
    margins = np.where(p.label, 1, -1) * (p.x @ w[:-1] + w[-1])
    return float(w[:-1] @ w[:-1] / 2 + p.truth @ np.maximum(1 - margins, 0)) / p.rows


def structured_objective(p: Problem, w: np.ndarray) -> float:
    """(8.4) for each row, with a row of `w` for each cluster."""
    scores, right = p.x @ w.T, np.eye(len(w))[p.cluster]
    slack = np.max(scores + 1 - right, axis=1) - np.sum(scores * right, axis=1)
    return float(np.sum(w**2) / 2 + p.truth @ slack) / p.rows


def coefficients(model: Any) -> np.ndarray:
    """A linear model's, followed by its intercept."""
    if hasattr(model, "coef_"):
        return np.append(model.coef_, model.intercept_)
    return np.append(model.coef, model.intercept)


def solvers(call: Callable[[Any, Problem, str], np.ndarray]) -> list[Side]:
    return [sklearn(partial(call, solver=solver)) for solver in ("lbfgs", "newton-cholesky")]


def posterior(sl: Any, p: Problem) -> np.ndarray:
    fixed = {"kernel": p.kernel, "noise": 0.5, "tune": False, "intercept": False}
    model = sl.models.gaussian_process(p.x, p.y, **fixed)
    return np.r_[model.predict(p.x_test), model.variance(p.x_test)]


def risk_of_sklearn(sk: Any, p: Problem) -> float:
    return np.average(p.model.predict(p.x) != p.label, weights=p.truth)


CASES = [
    Case(
        "models.ridge",
        Side(lambda sl, p: sl.models.ridge(p.x, p.y, weights=p.truth).predict(p.x_test)),
        [sklearn(lambda sk, p: sk.linear_model.Ridge().fit(p.x, p.y, p.truth).predict(p.x_test))],
    ),
    Case(
        "models.ridge, kernel",
        ours(
            lambda sl, p: sl.models.ridge(
                p.x, p.y, kernel=p.kernel, intercept=False, weights=p.truth
            ).predict(p.x_test)
        ),
        [sklearn(lambda sk, p: sk.ridge_with_kernel(p))],
        error=squared_error,
    ),
    Case(
        f"models.ridge, rank {RANK}",
        ours(
            lambda sl, p: sl.models.ridge(
                p.x, p.y, kernel=p.kernel, rank=RANK, weights=p.truth
            ).predict(p.x_test)
        ),
        [sklearn(lambda sk, p: sk.ridge_of_rank(p, RANK))],
        error=squared_error,
    ),
    Case(
        "models.logistic",
        Side(
            lambda sl, p: sl.models.logistic(p.x, p.label, weights=p.truth).probabilities(p.x_test)
        ),
        solvers(
            lambda sk, p, solver: (
                sk.linear_model.LogisticRegression(solver=solver)
                .fit(p.x, p.label, p.truth)
                .predict_proba(p.x_test)
            )
        ),
    ),
    Case(
        "models.logistic, 4 classes",
        Side(
            lambda sl, p: sl.models.logistic(p.x, p.cluster, weights=p.truth).probabilities(
                p.x_test
            )
        ),
        solvers(
            lambda sk, p, solver: (
                sk.linear_model.LogisticRegression(solver=solver)
                .fit(p.x, p.cluster, p.truth)
                .predict_proba(p.x_test)
            )
        ),
    ),
    Case(
        "models.logistic, kernel",
        ours(
            lambda sl, p: sl.models.logistic(
                p.x, p.label, kernel=p.kernel, weights=p.truth
            ).decision(p.x_test),
            most=5000,
        ),
        [sklearn(lambda sk, p: sk.logistic_with_kernel(p), most=5000)],
    ),
    Case(
        f"models.logistic, rank {RANK}",
        ours(
            lambda sl, p: sl.models.logistic(
                p.x, p.label, kernel=p.kernel, rank=RANK, weights=p.truth
            ).decision(p.x_test)
        ),
        [sklearn(lambda sk, p: sk.logistic_of_rank(p, RANK))],
        error=error_rate,
    ),
    Case(
        "models.poisson",
        Side(lambda sl, p: sl.models.poisson(p.x, p.count, weights=p.truth).predict(p.x_test)),
        solvers(
            lambda sk, p, solver: (
                sk.linear_model.PoissonRegressor(alpha=2 / p.rows, solver=solver)
                .fit(p.x, p.count, p.truth)
                .predict(p.x_test)
            )
        ),
    ),
    Case(
        "models.svm",
        Side(lambda sl, p: coefficients(sl.models.svm(p.x, p.label, weights=p.truth))),
        [
            sklearn(
                lambda sk, p: coefficients(sk.hinge().fit(p.x, p.label, p.truth)), name="LIBLINEAR"
            )
        ],
        error=svm_objective,
    ),
    Case(
        "models.svm, kernel",
        ours(
            lambda sl, p: sl.models.svm(p.x, p.label, kernel=p.kernel, weights=p.truth).decision(
                p.x_test
            ),
            most=5000,
        ),
        [
            sklearn(
                lambda sk, p: (
                    sk.svm.SVC(gamma=sk.gamma(p.width))
                    .fit(p.x, p.label, p.truth)
                    .decision_function(p.x_test)
                ),
                most=5000,
            )
        ],
    ),
    Case(
        "models.svm, kernel, fit alone at c = 100",
        ours(
            lambda sl, p: (
                sl.models.svm(p.x, p.label, kernel=p.kernel, c=100.0, weights=p.truth).intercept
            ),
            most=5000,
        ),
        [
            sklearn(
                lambda sk, p: (
                    sk.svm.SVC(C=100, gamma=sk.gamma(p.width)).fit(p.x, p.label, p.truth).intercept_
                ),
                most=5000,
            )
        ],
    ),
    Case(
        "models.svm, kernel, 4 classes",
        ours(
            lambda sl, p: sl.models.svm(p.x, p.cluster, kernel=p.kernel, weights=p.truth).predict(
                p.x_test
            ),
            most=5000,
        ),
        [
            sklearn(
                lambda sk, p: (
                    sk.svm.SVC(gamma=sk.gamma(p.width))
                    .fit(p.x, p.cluster, p.truth)
                    .predict(p.x_test)
                ),
                most=5000,
            )
        ],
        error=lambda p, predicted: float(np.mean(predicted != p.cluster_test)),
    ),
    Case(
        f"models.svm, rank {RANK}",
        ours(
            lambda sl, p: sl.models.svm(
                p.x, p.label, kernel=p.kernel, rank=RANK, weights=p.truth
            ).predict(p.x_test)
        ),
        [sklearn(lambda sk, p: sk.svm_of_rank(p, RANK), name="LIBLINEAR")],
        error=error_rate,
    ),
    Case(
        "models.structured_svm",
        Side(
            lambda sl, p: (
                sl.models.structured_svm(p.x, p.cluster, intercept=False, weights=p.truth).coef.T
            )
        ),
        [
            sklearn(
                lambda sk, p: (
                    sk.svm.LinearSVC(multi_class="crammer_singer", fit_intercept=False, tol=0.1)
                    .fit(p.x, p.cluster, p.truth)
                    .coef_
                ),
                name="LIBLINEAR",
            )
        ],
        error=structured_objective,
    ),
    Case(
        "models.one_class",
        ours(lambda sl, p: sl.models.one_class(p.x, kernel=p.kernel).margin(p.x_test), most=5000),
        [
            sklearn(
                lambda sk, p: (
                    sk.svm.OneClassSVM(gamma=sk.gamma(p.width)).fit(p.x).decision_function(p.x_test)
                ),
                most=5000,
            )
        ],
    ),
    Case(
        "models.gaussian_process, fixed",
        ours(posterior, most=5000),
        [sklearn(lambda sk, p: sk.posterior(p), most=5000)],
    ),
    Case(
        f"models.gaussian_process, tuned; rank {RANK} at 100,000 rows",
        Side(
            lambda sl, p: sl.models.gaussian_process(
                p.x, p.y, rank=RANK if p.rows > 5000 else None
            ).predict(p.x_test)
        ),
        [sklearn(lambda sk, p: sk.tuned_posterior(p), most=200)],
        error=squared_error,
    ),
    Case(
        "models.Classifier.risk",
        Side(
            lambda sl, p: p.model.risk(p.x, p.label, weights=p.truth),
            setup=lambda sl, p: setattr(p, "model", sl.models.logistic(p.x, p.label)),
        ),
        [
            sklearn(
                risk_of_sklearn,
                setup=lambda sk, p: setattr(
                    p, "model", sk.linear_model.LogisticRegression(tol=1e-8).fit(p.x, p.label)
                ),
            )
        ],
    ),
]

"""Chapter 9's classifiers in SciPy and scikit-learn, with no intercept."""

from types import SimpleNamespace as Problem
from typing import Any

import numpy as np
from scipy import optimize, sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from benchmarks import peers
from benchmarks.width.models_baselines import nystroem


def trust_region(p: Problem) -> np.ndarray:
    return peers.integrated_scipy(Problem(x=p.x, y=p.label, x_test=p.x_test))()["w"]


def _margin_loss(name: str, margins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The loss and its slope."""
    if name == "logistic":
        return np.logaddexp(0, -margins), -expit(-margins)
    return (loss := np.exp(-margins)), -loss


def lbfgs(x: Any, label: np.ndarray, x_test: Any, loss: str = "exponential") -> np.ndarray:
    """The integrated classifier's coefficients, from dense or sparse rows."""
    y, odds = np.where(label, 1, -1), x.shape[0] / x_test.shape[0]

    def value_and_gradient(z: np.ndarray) -> tuple[float, np.ndarray]:
        v, w = np.split(z, 2)
        weights = odds * np.exp(-(selector := x @ v))
        own, slope = _margin_loss(loss, y * (x @ w))
        train, test = _margin_loss("logistic", selector), _margin_loss("logistic", -(x_test @ v))
        by_v = (train[1] - weights * own) @ x - test[1] @ x_test
        value = weights @ own + train[0].sum() + test[0].sum() + z @ z / 2
        return value, z + np.r_[by_v, (weights * slope * y) @ x]

    start = np.zeros(2 * x.shape[1])
    return np.split(optimize.minimize(value_and_gradient, start, jac=True, method="L-BFGS-B").x, 2)[
        1
    ]


def of_rank(p: Problem, rank: int) -> np.ndarray:
    train, test = nystroem(p, rank)
    return test @ lbfgs(train, p.label, test)


def two_stage(p: Problem, solver: str) -> np.ndarray:
    stack = sparse.vstack if sparse.issparse(p.x) else np.vstack
    model = LogisticRegression(fit_intercept=False, solver=solver)
    model.fit(stack([p.x, p.x_test]), np.arange(2 * p.rows) < p.rows)
    return model.fit(p.x, p.label, np.exp(-model.decision_function(p.x))).coef_


def objective(scores: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> float:
    classifying = len(train) / len(test) * np.exp(-train - y * scores).sum()
    return classifying + np.logaddexp(0, -train).sum() + np.logaddexp(0, test).sum()

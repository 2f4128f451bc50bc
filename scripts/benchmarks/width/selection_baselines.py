"""Model selection in NumPy and scikit-learn."""

from collections.abc import Callable, Iterator
from types import SimpleNamespace as Problem

import numpy as np
from scipy.special import expit
from sklearn import linear_model

from benchmarks.loops import POWERS


def linear(x: np.ndarray) -> np.ndarray:
    """The basis of a linear model."""
    return np.column_stack([np.ones(len(x)), x])


def iwsic(p: Problem) -> np.ndarray:
    phi, test = linear(p.x), linear(p.x_test)
    u, scaled = test.T @ test / len(test), phi.T * p.truth
    full = np.linalg.inv(scaled @ phi)
    reference = full @ (scaled @ p.y)
    residual = p.y - phi @ np.linalg.solve(phi.T @ phi, p.y @ phi)
    noise, scores = residual @ residual / (p.rows - len(u)), []
    for power in POWERS:
        weighted = phi.T * p.truth**power
        inverse = np.linalg.inv(weighted @ phi)
        miss = inverse @ (weighted @ p.y) - reference
        trace = np.trace(u @ inverse @ (weighted @ scaled.T) @ full)
        scores.append(miss @ u @ miss + 2 * noise * trace)
    return np.array(scores)


def inflated(p: Problem, factor: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The mean of importance·residual²·factor(hat), for each flattening."""
    phi, scores = linear(p.x), []
    for power in POWERS:
        weighted = phi * (p.truth**power)[:, None]
        learning = weighted @ np.linalg.inv(weighted.T @ phi)
        residual, hat = p.y - phi @ (p.y @ learning), np.einsum("nt,nt->n", phi, learning)
        scores.append(p.truth @ (residual**2 * factor(hat)) / p.rows)
    return np.array(scores)


def _hessian(phi: np.ndarray, chance: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (phi.T * (weights * chance * (1 - chance))) @ phi


def logistic(phi: np.ndarray, y: np.ndarray, weights: np.ndarray, coef: np.ndarray) -> np.ndarray:
    """Newton's method from `coef`, with analytic derivatives and no safeguards."""
    for _ in range(50):
        chance = expit(phi @ coef)
        slope = (weights * (y - chance)) @ phi
        coef = coef + (step := np.linalg.solve(_hessian(phi, chance, weights), slope))
        if step @ slope < 1e-7 * len(y):
            break
    return coef


def criterion(phi: np.ndarray, p: Problem, weights: np.ndarray, coef: np.ndarray) -> float:
    """IC_w of a logistic model."""
    chance = expit(scores := phi @ coef)
    spread = (phi.T * (p.truth * weights * (p.label - chance) ** 2)) @ phi
    loss = p.truth @ (np.logaddexp(0, scores) - p.label * scores)
    return 2 * loss + 2 * np.trace(np.linalg.solve(_hessian(phi, chance, weights), spread))


def iwic(p: Problem) -> np.ndarray:
    phi, scores = linear(p.x), []
    coef = np.zeros(phi.shape[1])
    for power in POWERS:
        coef = logistic(phi, p.label, weights := p.truth**power, coef)
        scores.append(criterion(phi, p, weights, coef) / (2 * p.rows))
    return np.array(scores)


def _folds(p: Problem) -> Iterator[np.ndarray]:
    return (p.folds == fold for fold in np.unique(p.folds))


def iwcv(p: Problem, model: Callable, y: np.ndarray) -> float:
    losses = np.zeros(p.rows)
    for held in _folds(p):
        predicted = model().fit(p.x[~held], y[~held], p.truth[~held]).predict(p.x[held])
        losses[held] = np.subtract(predicted, y[held], dtype=float) ** 2
    return np.average(losses, weights=p.truth)


def transductive_cv(p: Problem) -> float:
    def weigh(x: np.ndarray) -> np.ndarray:
        model = linear_model.LogisticRegression(solver="newton-cholesky")
        side = np.arange(len(x) + p.rows) >= len(x)
        odds = np.exp(model.fit(np.r_[x, p.x_test], side).decision_function(x))
        return odds / odds.mean()

    total = 0.0
    for held in _folds(p):
        model = linear_model.Ridge().fit(p.x[~held], p.y[~held], weigh(p.x[~held]))
        total += weigh(p.x[held]) @ (model.predict(p.x[held]) - p.y[held]) ** 2
    return total / p.rows

"""The problems of the width table. No default or threshold of shiftlab was chosen on them."""

from types import SimpleNamespace as Problem

import numpy as np
from scipy import special

COLUMNS = 12
TRAIN_SHARES, TEST_SHARES = np.array([0.4, 0.3, 0.2, 0.1]), np.array([0.15, 0.2, 0.3, 0.35])


def clusters(rows: int) -> Problem:
    """Four correlated Gaussian clusters whose shares change: a covariate and a prior shift at once.

    Each sample has `rows` rows, with their `cluster`, its `probabilities` by the training shares, a
    real target `y`, a Boolean `label` and a `count`. `truth` is the true weights.
    """
    fixed, rng = np.random.default_rng(2027), np.random.default_rng(rows)
    means = fixed.normal(size=(len(TRAIN_SHARES), COLUMNS)) * 0.6
    mixing = (np.eye(COLUMNS) + fixed.normal(size=(COLUMNS, COLUMNS)) * 0.2) * 0.7
    slope = fixed.normal(size=COLUMNS) / COLUMNS**0.5

    def draw(shares: np.ndarray) -> dict[str, np.ndarray]:
        cluster = rng.choice(len(shares), rows, p=shares)
        latent = means[cluster] + rng.normal(size=(rows, COLUMNS))
        scores = latent @ means.T - (means**2).sum(axis=1) / 2 + np.log(TRAIN_SHARES)
        x = latent @ mixing
        mean = x @ slope + np.sin(2 * x[:, 0]) / 2
        y = mean + rng.normal(size=rows) / 2
        targets = {"y": y, "label": y > 0, "count": rng.poisson(np.exp(mean / 2))}
        return {"x": x, "cluster": cluster, "probabilities": special.softmax(scores, 1), **targets}

    train, test = draw(TRAIN_SHARES), draw(TEST_SHARES)
    truth = train["probabilities"] @ (TEST_SHARES / TRAIN_SHARES)
    test = {f"{name}_test": values for name, values in test.items()}
    return Problem(rows=rows, width=COLUMNS**0.5, truth=truth / truth.mean(), **train, **test)


def weight_error(p: Problem, weights: np.ndarray) -> float:
    """The weights' mean squared error, over that of uniform weights."""
    return float(np.mean((weights / weights.mean() - p.truth) ** 2) / p.truth.var())

"""Thirty-two shifts with known weights: two of each kind, one to tune on and one to judge by."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from scipy.special import expit, logsumexp

from shiftlab.datasets import regression

Random = np.random.Generator
SPARE = 20_000
"""Synthetic rows beyond those that an estimator sees, on which models are fitted and judged."""


class Rows(NamedTuple):
    """Rows in random order, their two-class labels, and log(p_test / p_train) up to a constant."""

    x: np.ndarray
    y: np.ndarray
    log_ratio: np.ndarray


Source = Callable[[Random, int], tuple[Rows, Rows]]


class Shift(NamedTuple):
    name: str
    train_rows: int
    test_rows: int
    source: Source

    def draw(self, seed: int) -> tuple[Rows, Rows]:
        """Training and test rows. An estimator sees the first `train_rows` and `test_rows`."""
        return self.source(np.random.default_rng([seed, *self.name.encode()]), self.train_rows)


class Columns:
    """Independent columns, or blocks of them, side by side."""

    def __init__(self, *parts: Any) -> None:
        self.parts, self.ends = parts, np.cumsum([getattr(part, "dim", 1) for part in parts])
        self.dim = self.ends[-1]

    def rvs(self, size: int, random_state: Random) -> np.ndarray:
        return np.column_stack([p.rvs(size=size, random_state=random_state) for p in self.parts])

    def logpdf(self, x: np.ndarray) -> np.ndarray:
        blocks = np.split(x, self.ends[:-1], axis=1)
        return sum(p.logpdf(block).ravel() for p, block in zip(self.parts, blocks, strict=True))


class Mixture:
    def __init__(self, shares: list[float], parts: list[Any]) -> None:
        self.shares, self.parts, self.dim = shares, parts, parts[0].dim

    def rvs(self, size: int, random_state: Random) -> np.ndarray:
        every = np.stack([part.rvs(size, random_state) for part in self.parts])
        return every[random_state.choice(len(every), size, p=self.shares), np.arange(size)]

    def logpdf(self, x: np.ndarray) -> np.ndarray:
        return logsumexp([p.logpdf(x) for p in self.parts], 0, np.array(self.shares)[:, None])


class Category:
    """One-hot levels with shares proportional to rank ** −decay, in a seeded order."""

    def __init__(self, levels: int, decay: float, order: int = 0) -> None:
        shares = np.random.default_rng(order).permutation(np.arange(1.0, levels + 1) ** -decay)
        self.shares, self.dim = shares / shares.sum(), levels

    def rvs(self, size: int, random_state: Random) -> np.ndarray:
        return random_state.multinomial(1, self.shares, size).astype(float)

    def logpdf(self, x: np.ndarray) -> np.ndarray:
        return x @ np.log(self.shares)


def normal(columns: int, mean: Any = (), sd: Any = (), correlation: float = 0) -> Any:
    """`mean` and `sd` are those of the first columns. Correlations fall off with the distance."""
    mean, sd = np.r_[mean, np.zeros(columns - len(mean))], np.r_[sd, np.ones(columns - len(sd))]
    apart = np.abs(np.subtract.outer(np.arange(columns), np.arange(columns)))
    return stats.multivariate_normal(mean, np.outer(sd, sd) * correlation**apart)


def _labels(rng: Random, *samples: np.ndarray) -> list[np.ndarray]:
    """Classes with a curved boundary, so that a linear model's error depends on the shift."""
    center, scale = np.median(samples[0], axis=0), np.std(samples[0], axis=0)
    scores = []
    for x in samples:
        z = np.tanh((x - center) / scale / 2) * 2
        first, second = z[:, 0], z[:, min(1, x.shape[1] - 1)]
        scores.append(second + np.sin(2 * first) + first**2 + rng.normal(size=len(x)) / 3)
    return [score > np.median(scores[1]) for score in scores]


def between(train: Any, test: Any) -> Source:
    """Rows from two densities."""

    def source(rng: Random, size: int) -> tuple[Rows, Rows]:
        a, b = Columns(train), Columns(test)
        x, x_test = a.rvs(size + SPARE, rng), b.rvs(SPARE, rng)
        y, y_test = _labels(rng, x, x_test)
        return Rows(x, y, b.logpdf(x) - a.logpdf(x)), Rows(x_test, y_test, np.zeros(SPARE))

    return source


def dealt(pool: Any, log_odds: Callable[[np.ndarray], np.ndarray]) -> Source:
    """Rows of a density or a real table, each dealt to the test side with these log odds.

    The odds see standardised columns. No row is used twice.
    """

    def source(rng: Random, size: int) -> tuple[Rows, Rows]:
        if isinstance(pool, str):
            x, target = regression(pool)
            order = rng.permutation(len(x))
            x, y = x[order], target[order] > np.median(target)
        else:
            x = pool.rvs(3 * (size + SPARE), rng)
            y = _labels(rng, x, x)[0]
        odds = log_odds((x - x.mean(axis=0)) / x.std(axis=0))
        odds = odds - odds.mean()
        is_test = rng.random(len(x)) < expit(odds)
        train, test = (Rows(x[side], y[side], odds[side]) for side in (~is_test, is_test))
        return train, test

    return source


def _main_axis(z: np.ndarray) -> np.ndarray:
    axis = np.linalg.eigh(z.T @ z)[1][:, -1]
    along = z @ axis * np.sign(axis.sum())
    return along / along.std()


def _selected(score: np.ndarray) -> np.ndarray:
    """The log ratio when training rows are kept with a chance that falls from 1 to a tenth."""
    return -np.log(0.1 + 0.9 * expit(-score))


def _clusters(columns: int, centers: list[list[float]], shares: list[float]) -> Mixture:
    return Mixture(shares, [normal(columns, center) for center in centers])


def _dirty(clean: Any, share: float) -> Mixture:
    return Mixture([1 - share, share], [clean, normal(clean.dim, sd=[30] * clean.dim)])


_SQUARE = [[-2, -2], [-2, 2], [2, 2], [2, -2]]
_SCATTER = [[0, 0, 0], [3, 0, 1], [-2, 3, 0], [0, -3, 3], [2, 3, -3]]
_T, _LOG = stats.t(3), stats.lognorm(1)

# fmt: off
PAIRS = [
    (Shift("1 column, narrower", 150, 150, between(stats.norm(1, 0.5), stats.norm(1.5, 0.25))),
     Shift("1 column, skewed", 300, 200, between(stats.gamma(2), stats.gamma(3.2)))),
    (Shift("100 rows, 2 columns", 100, 100, between(normal(2), normal(2, [0.8, -0.4]))),
     Shift("100 rows, 5 columns", 100, 100, between(normal(5), normal(5, [0.6, 0.5, -0.4])))),
    (Shift("1 mean of 20", 500, 500, between(normal(20), normal(20, [0.8]))),
     Shift("3 means of 50", 1000, 1000, between(normal(50), normal(50, [0.6, -0.5, 0.4])))),
    (Shift("all 10 means", 2000, 2000, between(normal(10), normal(10, [0.3] * 10))),
     Shift("all 30 means, correlated", 1000, 1000, between(
         normal(30, correlation=0.6), normal(30, [0.3] * 30, correlation=0.6)))),
    (Shift("2 means and a spread of 100", 2000, 1000, between(
         normal(100), normal(100, [0.5, -0.5], [1, 1, 0.6]))),
     Shift("a mean and a threshold of 100", 1000, 1000, dealt(
         normal(100), lambda z: 0.6 * z[:, 0] + 1.5 * (z[:, 1] > 0.5)))),
    (Shift("2 spreads of 8", 1000, 1000, between(normal(8), normal(8, sd=[0.5, 0.7]))),
     Shift("all 6 spreads", 500, 1500, between(normal(6), normal(6, [0.2], [0.75] * 6)))),
    (Shift("4 modes", 1000, 500, between(
         _clusters(2, _SQUARE, [0.4, 0.1, 0.35, 0.15]),
         _clusters(2, _SQUARE, [0.1, 0.4, 0.2, 0.3]))),
     Shift("5 modes in 3 columns of 8", 1000, 1000, between(
         _clusters(8, _SCATTER, [0.4, 0.25, 0.15, 0.1, 0.1]),
         _clusters(8, _SCATTER, [0.1, 0.1, 0.35, 0.15, 0.3])))),
    (Shift("Student's t", 1000, 1000, between(
         Columns(*[_T] * 5), Columns(stats.t(3, 1), stats.t(3, -0.5), *[_T] * 3))),
     Shift("log-normal", 1000, 1000, between(
         Columns(*[_LOG] * 6), Columns(*[stats.lognorm(1, scale=1.6)] * 3, *[_LOG] * 3)))),
    (Shift("outliers in both", 1000, 1000, between(
         _dirty(normal(5), 0.02), _dirty(normal(5, [0.7, 0.4]), 0.02))),
     Shift("outliers in training", 1000, 500, between(
         _dirty(normal(4), 0.03), normal(4, [0.5, 0, -0.6])))),
    (Shift("a category", 1000, 1000, between(
         Columns(normal(3), Category(12, 0.8)), Columns(normal(3), Category(12, 0.6, 1)))),
     Shift("3 categories and a mean", 1500, 1000, between(
         Columns(normal(4), Category(3, 1), Category(6, 1), Category(20, 1)),
         Columns(normal(4, [0.5]), Category(3, 1), Category(6, 0.5, 1), Category(20, 1))))),
    (Shift("no shift", 500, 500, between(normal(10), normal(10))),
     Shift("no shift, cpu_small", 1000, 1000, dealt("cpu_small", lambda z: 0 * z[:, 0]))),
    (Shift("a correlation", 1000, 1000, between(
         normal(6), Columns(normal(3, sd=[0.85] * 3, correlation=0.5), normal(3)))),
     Shift("an interaction", 1500, 1500, dealt(
         normal(10), lambda z: 1.5 * ((z[:, 0] > 0) & (z[:, 1] > -0.5)) + 0.3 * z[:, 2]))),
    (Shift("100,000 rows, curves", 100_000, 5000, dealt(
         normal(10), lambda z: 0.7 * np.sin(2 * z[:, 0]) - 0.6 * abs(z[:, 1]) + 0.3 * z[:, 2])),
     Shift("100,000 rows, selection", 100_000, 5000, dealt(
         normal(5, correlation=0.3), lambda z: _selected(z @ [1, -1, 0.5, 0.5, 0])))),
    (Shift("cal_housing, a threshold", 1000, 1000, dealt(
         "cal_housing", lambda z: 1.6 * (z[:, 7] > 0.3))),
     Shift("cpu_act, by 2 ranks", 1000, 1000, dealt(
         "cpu_act", lambda z: stats.rankdata(z[:, [2, 19]], axis=0) @ [2.5, -1.5] / len(z)))),
    (Shift("ailerons, main axis", 1000, 1000, dealt(
         "ailerons", lambda z: np.clip(_main_axis(z), -2, 2))),
     Shift("bank32nh, selection", 1500, 1500, dealt(
         "bank32nh", lambda z: _selected(z[:, 5] - z[:, 11] + z[:, 17])))),
    (Shift("delta_ailerons, near the mean", 800, 800, dealt(
         "delta_ailerons", lambda z: -0.25 * (z**2).sum(axis=1))),
     Shift("cal_housing, a region", 2000, 1000, dealt(
         "cal_housing", lambda z: 2 * np.exp(-2 * ((z[:, :2] - [-1.3, 1]) ** 2).sum(axis=1))))),
]
# fmt: on

_COINS = np.random.default_rng(0).integers(2, size=len(PAIRS))
TUNING = [pair[coin] for pair, coin in zip(PAIRS, _COINS, strict=True)]
UNUSED = [pair[1 - coin] for pair, coin in zip(PAIRS, _COINS, strict=True)]

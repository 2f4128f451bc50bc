"""Source component shift."""

from functools import partial
from types import SimpleNamespace as Problem

import numpy as np

from benchmarks.width import Case, Side, data

NEWTON = "NumPy: Newton's method"

baseline = partial(Side, library="benchmarks.width.mixtures_baselines")


def contaminated(rows: int) -> Problem:
    """Two columns. The training rows of two clusters have a curve and a centre of their own."""
    p = data.clusters(rows)
    x, x_test = np.split(data.clusters(2 * rows).x[:, :2], 2)
    x, other = x + (p.cluster[:, None] >= 2), p.cluster >= 2
    y = np.where(other, 2 - x[:, 1], np.sin(x.sum(1))) + np.random.default_rng(0).normal(
        0, 0.2, rows
    )
    return Problem(x=x, y=y, x_test=x_test, y_test=np.sin(x_test.sum(1)))


def sources(rows: int) -> Problem:
    p = data.clusters(rows)
    return Problem(shares=p.probabilities, means=p.x[:, :4].copy(), variances=p.x[:, 4:8] ** 2)


def squared_error(p: Problem, found: np.ndarray) -> float:
    return float(np.mean((found - p.y_test) ** 2))


def strengths(sl: Problem, p: Problem, **options: np.ndarray) -> np.ndarray:
    fit = sl.mixtures.strengths(p.x, p.x_test, **options)
    return np.append(fit.change, fit.standard_error)


def hidden(rows: int) -> Problem:
    """The last factor is the target, which the test rows lack."""
    p = data.clusters(rows)
    p.x, p.x_test = p.x[:, :4].copy(), p.x_test[:, :4].copy()
    p.factors = np.column_stack([p.x[:, :3], p.x[:, 3] + p.y / 2])
    return p


def aggregate(sl: Problem, p: Problem) -> tuple:
    found = sl.mixtures.aggregate(p.shares, p.means, p.variances)
    return found.mean, found.covariance


def weighted_sums(_: Problem, p: Problem) -> list:
    total = np.einsum("ns->n", p.shares)
    return [np.einsum("ns,ns->n", p.shares, own) / total for own in (p.means, p.variances)]


def decontaminate(sl: Problem, p: Problem) -> np.ndarray:
    """As the baseline: one Gaussian for each source, and a start above and below one curve."""
    settings = {"components": 1, "other_components": 1, "restarts": 2}
    rank = 256 if len(p.x) > 500 else None
    return sl.mixtures.decontaminate(p.x, p.y, p.x_test, rank=rank, **settings).predict(p.x_test)


CASES = [
    Case(
        "mixtures.aggregate",
        Side(aggregate),
        [Side(weighted_sums, "NumPy: the formula", "numpy")],
        problem=sources,
    ),
    Case(
        "mixtures.strengths",
        Side(strengths),
        [baseline(lambda b, p: b.strengths(p.x, p.x_test, p.x), NEWTON)],
    ),
    Case(
        "mixtures.strengths, hidden factors",
        Side(lambda sl, p: strengths(sl, p, factors=p.factors)),
        [baseline(lambda b, p: b.strengths(p.x, p.x_test, p.factors), NEWTON)],
        problem=hidden,
    ),
    Case(
        "mixtures.proportions",
        Side(lambda sl, p: sl.mixtures.proportions(p.x, p.x_test).weights),
        [baseline(lambda b, p: b.proportions(p.x, p.x_test), "scikit-learn")],
        error=data.weight_error,
    ),
    Case(
        "mixtures.proportions, with targets",
        Side(lambda sl, p: sl.mixtures.proportions(p.x, p.x_test, y_train=p.y).predict(p.x_test)),
        [baseline(lambda b, p: b.regressions(p.x, p.y, p.x_test), "scikit-learn")],
        error=squared_error,
    ),
    Case(
        "mixtures.decontaminate",
        Side(decontaminate),
        [baseline(lambda b, p: b.decontaminate(p.x, p.y, p.x_test), "scikit-learn's GP, in EM")],
        problem=contaminated,
        error=squared_error,
    ),
]

"""Figure 10.3: a toy problem whose most informative feature goes missing at test time."""

import functools
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from matplotlib.figure import Figure
from scipy.special import expit

import shiftlab as sl

COEF = np.array([5.0] + [-2.0] * 19)
DELETES_FIRST = "x1 is a worst deletion"


class Fitted(NamedTuple):
    models: dict[str, sl.robust.RobustClassifier]
    deletes_first: float
    first_weight: float


def draw(rng: np.random.Generator, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Uniform binary features, and labels from (10.28) with a bias that centres the scores."""
    x = rng.integers(0, 2, (rows, len(COEF))).astype(np.float32)
    return x, np.where(rng.random(rows) < expit((x - 0.5) @ COEF), 1, -1)


@functools.cache  # a trial has one seed at every grid point, and so one pair of models
def fit(seed: int, rows: int, c: tuple[float, ...], folds: int) -> Fitted:
    x, y = draw(np.random.default_rng([seed, 0]), rows)
    svm, fdrop = (sl.robust.select(x, y, k=k, c=c, folds=folds).model for k in (0, 1))
    coef = np.asarray(fdrop.coef)
    contributions = x[(x[:, 0] == 1) & (y == 1)] * coef
    worst = contributions[:, 0] >= contributions.max(axis=1) - 0.01 * np.abs(coef).max()
    return Fitted({"SVM": svm, "FDROP": fdrop}, worst.mean(), abs(coef[0]) / np.abs(coef).max())


def trial(
    key: Array, *, rows: int, test_rows: int, c: list[float], folds: int, p_delete: float
) -> dict:
    seed = int(jax.random.bits(key, dtype=np.uint32))
    models, deletes_first, first_weight = fit(seed, rows, tuple(c), folds)
    x, y = draw(rng := np.random.default_rng([seed, 1]), test_rows)
    x[rng.random(test_rows) < p_delete, 0] = 0
    found = {name: {"error": float(model.risk(x, y))} for name, model in models.items()}
    found["FDROP"] |= {DELETES_FIRST: deletes_first, "relative weight of x1": first_weight}
    return found


def only_the_svm_degrades(results: sl.runner.Results) -> tuple[bool, str]:
    """Taken to mean that FDROP's range of errors is under a fifth of the SVM's rise."""
    errors = results.select("error").groupby("method")["mean"].agg(["first", "last", "min", "max"])
    svm, fdrop = errors.loc["SVM"], errors.loc["FDROP"]
    return fdrop["max"] - fdrop["min"] < (svm["last"] - svm["first"]) / 5, (
        f"the SVM's error goes from {svm['first']:.1f}% to {svm['last']:.1f}%, and FDROP's stays "
        f"between {fdrop['min']:.1f}% and {fdrop['max']:.1f}%"
    )


def first_feature_is_deleted(results: sl.runner.Results) -> tuple[bool, str]:
    share = results.values(DELETES_FIRST)["FDROP"]
    return share.min() == 100, f"{share.mean():.1f}% of them; {share.min():.1f}% in the worst trial"


def figure(results: sl.runner.Results) -> Figure:
    figure, (axes,) = sl.plots.panels()
    figure.set_figwidth(4)
    sl.plots.lines(axes, results.select("error"), "p_delete")
    axes.set(xlabel="p(delete)", ylabel="test error, %")
    axes.legend(title="Mean and standard error", loc="lower right")
    return figure

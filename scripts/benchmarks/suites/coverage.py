"""How often sl.risk's intervals and conformal sets hold, with weights that were estimated.

A case is a finite population and a tilt. Training rows are drawn evenly from it, and test rows by
the tilt, so the true test risk of a fixed model is a known weighted mean.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

import shiftlab as sl
from benchmarks.harness import head, row

ROWS, COLUMNS, REPEATS, MODEL_ROWS = 500, 8, 100, 1000

Tilt = Callable[[np.ndarray], np.ndarray]
CASES: dict[str, tuple[str | None, Tilt]] = {
    "no shift": (None, lambda z: np.ones(len(z))),
    "two means": (None, lambda z: np.exp(0.5 * z[:, 0] + 0.5 * z[:, 1])),
    "a far mean": (None, lambda z: np.exp(1.5 * z[:, 0])),
    "a wider spread": (None, lambda z: np.exp(0.2 * z[:, 0] ** 2)),
    "cal_housing, by income": ("cal_housing", lambda z: 1 + 7 * (z[:, 7] > 0.5)),
    "kin8nm, by two angles": ("kin8nm", lambda z: expit(2 * z[:, 2] - 2 * z[:, 4] - 2)),
}


class Task(NamedTuple):
    """A fixed linear model, and each row's target and loss."""

    model: Any
    y: np.ndarray
    losses: np.ndarray


def population(name: str | None, rng: np.random.Generator) -> tuple[np.ndarray, dict[str, Task]]:
    """Standardised rows that the models were not fitted to, and the two tasks."""
    if name is None:
        x = rng.normal(size=(400_000, COLUMNS))
        noise = (0.25 + expit(2 * x[:, 0])) * rng.normal(size=len(x))
        y = x[:, 1] + np.sin(2 * x[:, 0]) + abs(x[:, 0]) + noise
    else:
        x, y = sl.datasets.regression(name)
    order = rng.permutation(len(x))
    x, y, tasks = ((x - x.mean(axis=0)) / x.std(axis=0))[order], y[order], {}
    for task, learner, target in [
        ("squared", sl.models.ridge, y),
        ("zero-one", sl.models.logistic, y > np.median(y)),
    ]:
        model, rest = learner(x[:MODEL_ROWS], target[:MODEL_ROWS]), target[MODEL_ROWS:]
        tasks[task] = Task(model, rest, np.asarray(model.losses(x[MODEL_ROWS:], rest), float))
    return x[MODEL_ROWS:], tasks


def held(conformal: Any, x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """The shares of these rows that are covered, and whose answer rules nothing out."""
    if isinstance(conformal, sl.risk.ConformalClassifier):
        sets = conformal.sets(x)
        return sets[np.arange(len(y)), y.astype(int)].mean(), sets.all(axis=1).mean()
    low, high = conformal.intervals(x)
    return np.mean((low <= y) & (y <= high)), np.isinf(high).mean()


def simulate(name: str) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """The cells of both tables, by task."""
    rng, (source, tilt) = np.random.default_rng(list(name.encode())), CASES[name]
    x, tasks = population(source, rng)
    chance = tilt(x) / tilt(x).sum()
    risks: dict[str, list] = {task: [] for task in tasks}
    sets: dict[str, list] = {task: [] for task in tasks}
    sizes = []
    for test, new in rng.choice(len(x), (REPEATS, 2, ROWS), p=chance):
        train = rng.choice(len(x), ROWS)
        fit = sl.weights.estimate(x[train], x[test])
        crossed = sl.risk.held_out_weights(x[train], x[test])
        for task, (model, y, losses) in tasks.items():
            own, given = (
                sl.risk.estimate(losses[train], x[train], x[test], importance=w)
                for w in (crossed, fit)
            )
            intervals = own.unweighted, own.weighted, own.doubly_robust, given.doubly_robust
            risks[task].append(np.array([(i.value, i.low, i.high) for i in intervals]))
            plain, weighted = (
                held(sl.risk.conformal(model, x[train], y[train], ratio=ratio), x[new], y[new])
                for ratio in (lambda x: np.ones(len(x)), fit)
            )
            sets[task].append([plain[0], *weighted])
        sizes.append(own.effective_size)

    def risk_cells(task: str) -> list[str]:
        value, low, high = np.transpose(risks[task]) / (chance @ tasks[task].losses)
        covered = np.mean((low <= 1) & (high >= 1), axis=1)
        errors = np.sqrt(np.mean((value - 1) ** 2, axis=1))
        both = (f"{c:.0%} ({e:.2f})" for c, e in zip(covered, errors, strict=True))
        return [f"{np.median(sizes):.0f}", *both, f"{np.median(high[2] - low[2]):.2f}"]

    shares = {task: [f"{share:.1%}" for share in np.mean(sets[task], axis=0)] for task in tasks}
    return {task: risk_cells(task) for task in tasks}, shares


def main(peers: Path | None, only: list[str]) -> None:
    estimates = "unweighted", "weighted", "doubly robust", "doubly robust, given a Fit"
    head("shift", "loss", "effective size", *estimates, "width")
    conformal = {}
    for name in only or CASES:
        risks, conformal[name] = simulate(name)
        for task, cells in risks.items():
            row(name, task, *cells)
    intervals = "intervals, unweighted", "weighted", "infinite"
    head("shift", *intervals, "label sets, unweighted", "weighted", "both labels")
    for name, cells_by_task in conformal.items():
        row(name, *(cell for cells in cells_by_task.values() for cell in cells))

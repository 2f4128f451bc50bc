"""Alignment. Each side fits a map and applies it to the test rows."""

from functools import partial
from types import SimpleNamespace as Problem

import numpy as np
from scipy import special

from benchmarks.width import Case, Side, data

baseline = partial(Side, library="benchmarks.width.align_baselines")


def remeasured(rows: int) -> Problem:
    """Two samples of one distribution, the second in other units. `truth` is it in the first's."""
    x, truth = np.split(data.clusters(2 * rows).x, 2)
    x_test = truth * np.linspace(0.7, 1.5, data.COLUMNS) + 0.5
    return Problem(x=x, x_test=x_test, truth=truth, width=data.COLUMNS**0.5)


def photographs(rows: int) -> Problem:
    first, second = special.expit(data.clusters(2 * rows).y).reshape(2, -1)
    x, x_test = (np.round(255 * own).astype(np.uint8) for own in (first, second**1.8))
    return Problem(x=x, x_test=x_test, truth=255 * second)


def error(p: Problem, found: np.ndarray) -> float:
    """The mean squared error of the mapped rows, over the variance."""
    return float(np.mean((found - p.truth) ** 2) / p.truth.var())


def pot(gaussian: Problem, p: Problem) -> np.ndarray:
    matrix, offset = gaussian.empirical_bures_wasserstein_mapping(p.x_test, p.x)
    return p.x_test @ matrix + offset


def rescale(parameters: np.ndarray, x: np.ndarray) -> np.ndarray:
    return x * parameters[:1] + parameters[1:]


def mmd(variant: str, rank: int | None, most: int) -> Case:
    def ours(sl: Problem, p: Problem) -> np.ndarray:
        start, kernel = np.outer([1, 0], np.ones(data.COLUMNS)), sl.kernels.Gaussian(p.width)
        return sl.align.mmd(p.x, p.x_test, rescale, start, kernel=kernel, rank=rank).to_train(
            p.x_test
        )

    peer = baseline(lambda b, p: b.mmd(p.x, p.x_test, p.width, rank), "NumPy: L-BFGS", most=most)
    return Case(
        f"align.mmd, {variant}", Side(ours, most=most), [peer], problem=remeasured, error=error
    )


CASES = [
    Case(
        "align.coral",
        Side(lambda sl, p: sl.align.coral(p.x, p.x_test).to_train(p.x_test)),
        [baseline(lambda b, p: b.coral(p.x, p.x_test), "NumPy: the formula")],
        problem=remeasured,
    ),
    Case(
        "align.transport",
        Side(lambda sl, p: sl.align.transport(p.x, p.x_test).to_train(p.x_test)),
        [Side(pot, "POT", "ot.gaussian")],
        problem=remeasured,
    ),
    mmd("rank 128", 128, 100_000),
    mmd("exact", None, 5000),
    Case(
        "align.gamma",
        Side(lambda sl, p: sl.align.gamma(p.x, p.x_test, white=255).to_train(p.x_test)),
        [baseline(lambda b, p: b.gamma(p.x, p.x_test), "NumPy: matched quantiles")],
        problem=photographs,
        error=error,
    ),
]

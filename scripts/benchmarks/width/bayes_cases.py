"""Bayesian regression and transduction."""

from functools import partial

import numpy as np

from benchmarks.width import Case, Side, data

CENTERS, SLOPES = np.random.default_rng(0).normal(size=(2, 500, data.COLUMNS)) / 3
QUADRATURE = "NumPy: one eigendecomposition, quadrature"

baseline = partial(Side, library="benchmarks.width.bayes_baselines")


def mean(sample: tuple, row: np.ndarray) -> np.ndarray:
    return sample[1] @ row


def log_density(sample: tuple, row: np.ndarray) -> np.ndarray:
    return sample[0] @ row - sample[0] @ sample[0] / 2


CASES = [
    Case(
        "bayes.weight_decay",
        Side(lambda sl, p: sl.bayes.weight_decay(p.x, p.y).predict(p.x_test)),
        [baseline(lambda b, p: b.regress([(p.x, p.y)], p.x_test), QUADRATURE)],
    ),
    Case(
        "bayes.drift",
        Side(lambda sl, p: sl.bayes.drift(p.x, p.y, p.x_test, p.y_test).predict(p.x_test)),
        [
            baseline(
                lambda b, p: b.regress([(p.x, p.y), (p.x_test, p.y_test)], p.x_test), QUADRATURE
            )
        ],
    ),
    Case(
        "bayes.transduce",
        Side(lambda sl, p: sl.bayes.transduce(mean, log_density, (CENTERS, SLOPES), p.x).mean),
        [baseline(lambda b, p: b.transduce(CENTERS, SLOPES, p.x), "NumPy: the formula")],
    ),
]

"""A changed prior."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace as Problem

import numpy as np

from benchmarks.width import Case, Side
from benchmarks.width.data import TEST_SHARES as NEW
from benchmarks.width.data import TRAIN_SHARES as OLD

COSTS = abs(np.arange(4.0)[:, None] - np.arange(4))

baseline = partial(Side, library="benchmarks.width.labels_baselines")


def prior_error(p: Problem, found: np.ndarray) -> float:
    """The mean absolute error of the shares, which lead `found`."""
    return float(np.abs(found[: len(NEW)] - NEW).mean())


def bbse(variant: str, soft: bool) -> Case:
    def call(library: Callable, p: Problem) -> np.ndarray:
        return library(p.probabilities, p.cluster, p.probabilities_test, soft=soft)

    return Case(
        f"labels.bbse, {variant}",
        Side(lambda sl, p: call(sl.labels.bbse, p).prior),
        [baseline(lambda b, p: call(b.bbse, p), "NumPy: confusion matrix, NNLS")],
        error=prior_error,
    )


def goodness(sl: Problem, p: Problem) -> np.ndarray:
    kernel = sl.kernels.Gaussian(p.width)
    found = sl.labels.goodness_of_fit(p.x, p.cluster, p.x_test, kernel=kernel, rank=128)
    return np.append(found.prior, found.p_value)


def fit_posterior(sl: Problem, p: Problem) -> None:
    p.fit = sl.labels.posterior(p.probabilities_test[:200], OLD)


def draw_ratios(b: Problem, p: Problem) -> None:
    p.ratios = b.posterior(p.probabilities_test[:200], OLD) / OLD


CASES = [
    Case(
        "labels.adjust",
        Side(lambda sl, p: sl.labels.adjust(p.probabilities_test, OLD, NEW)),
        [baseline(lambda b, p: b.adjust(p.probabilities_test, OLD, NEW), "NumPy: the formula")],
    ),
    Case(
        "labels.decide",
        Side(lambda sl, p: sl.labels.decide(p.probabilities_test, COSTS)),
        [baseline(lambda _, p: (p.probabilities_test @ COSTS).argmin(1), "NumPy: the formula")],
    ),
    Case(
        "labels.em",
        Side(lambda sl, p: sl.labels.em(p.probabilities_test, OLD).prior),
        [
            Side(
                lambda methods, p: methods.EMQ.EM(OLD, p.probabilities_test)[0],
                "QuaPy",
                "quapy.method.aggregative",
                packages="labels.txt",
            )
        ],
        error=prior_error,
    ),
    bbse("soft", True),
    bbse("hard", False),
    Case(
        "labels.calibrate",
        Side(lambda sl, p: sl.labels.calibrate(p.probabilities, p.cluster)(p.probabilities_test)),
        [
            baseline(
                lambda b, p: b.calibrate(p.probabilities, p.cluster, p.probabilities_test),
                "NumPy: L-BFGS",
            )
        ],
    ),
    Case(
        "labels.posterior",
        Side(lambda sl, p: sl.labels.posterior(p.probabilities_test, OLD).prior),
        [
            baseline(
                lambda b, p: b.posterior(p.probabilities_test, OLD).mean(0),
                "NumPy: independence Metropolis",
            )
        ],
    ),
    Case(
        "labels.Posterior.adjust",
        Side(lambda sl, p: p.fit.adjust(p.probabilities_test), setup=fit_posterior),
        [
            baseline(
                lambda b, p: b.average(p.probabilities_test, p.ratios),
                "NumPy: the formula",
                setup=draw_ratios,
            )
        ],
    ),
    Case(
        "labels.goodness_of_fit",
        Side(goodness),
        [
            baseline(
                lambda b, p: b.goodness_of_fit(p.x, p.cluster, p.x_test, p.width),
                "NumPy: Nyström features, sign flips",
            )
        ],
        error=prior_error,
    ),
]

"""shiftlab's side of each job, through its Python interface at JAX's default precision."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace as Problem

import jax
import numpy as np

from shiftlab import joint, models, selection, weights
from shiftlab.kernels import Gaussian

jax.devices()  # starting the device is part of the import, not of the first call


def exact_kmm(p: Problem) -> Callable[[], dict]:
    kmm = partial(weights.kmm, kernel=Gaussian(p.width), bound=1000.0, slack=p.slack, ridge=0.0)
    return lambda: {"weights": kmm(p.x, p.x_test).weights}


def default_kmm(p: Problem) -> Callable[[], dict]:
    return lambda: {"weights": weights.kmm(p.x, p.x_test).weights}


def kliep(p: Problem) -> Callable[[], dict]:
    def call() -> dict:
        kernels = [Gaussian(width) for width in p.five_widths]
        fit = weights.kliep(p.x, p.x_test, kernel=kernels, hold_out_training=False)
        centers = np.asarray(fit.function.centers) + np.asarray(fit.intake.high)
        return {"weights": fit.weights, "test_ratio": fit.ratio(p.x_test), "centers": centers}

    return call


def ulsif(p: Problem) -> Callable[[], dict]:
    kernels = [Gaussian(width) for width in p.nine_widths]
    return lambda: {
        "weights": weights.ulsif(p.x, p.x_test, kernel=kernels, penalty=p.penalties).weights
    }


def svm(p: Problem) -> Callable[[], dict]:
    learner = partial(models.svm, kernel=Gaussian(p.width))
    validate = partial(selection.iwcv, learner, grid={"c": p.costs}, folds=p.folds)
    return lambda: {"scores": validate(p.x, p.y, p.truth).scores}


def integrated(p: Problem) -> Callable[[], dict]:
    def call() -> dict:
        model = joint.integrated(p.x, p.y, p.x_test, intercept=False)
        return {"v": model.selector_coef, "w": model.coef}

    return call

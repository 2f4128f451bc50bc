"""Figure 3.2 and Table 3.1: covariate shift on a checkerboard, under two SVMs."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from matplotlib.figure import Figure

import shiftlab as sl
from shiftlab.datasets import checkerboard

ON_TRAINING, ON_TEST = "error on training distribution", "error on test distribution"


def draws(key: Array, sizes: list[int], shares: list[Array]) -> list[tuple[Array, Array]]:
    return list(map(checkerboard, jax.random.split(key, len(sizes)), sizes, shares))


def trial(
    key: Array, *, n_train: int, n_test: int, train_shares: Array, test_shares: Array, c: Array
) -> dict:
    sizes, shares = [n_train, n_test, n_test], [train_shares, train_shares, test_shares]
    (x, y), same, shifted = draws(key, sizes, shares)
    kernels = {"linear SVM": None, "Gaussian SVM": sl.kernels.Gaussian(sl.kernels.median_width(x))}
    models = {
        name: sl.models.svm(x, y, kernel=kernel, c=c, classes=(-1, 1), tolerance=1e-6)
        for name, kernel in kernels.items()
    }
    return {
        name: {
            ON_TRAINING: model.risk(*same),
            ON_TEST: model.risk(*shifted),
            "converged": model.converged,
        }
        for name, model in models.items()
    }


def _against_chance(results: sl.runner.Results, method: str) -> tuple[float, float, str]:
    errors = results.values(ON_TEST)[method]
    evidence = (
        f"its test error is {errors.mean():.1f}%, with a standard error of {errors.sem():.1f}"
    )
    return errors.mean() - 50, 2 * errors.sem(), evidence


def linear_is_worse_than_chance(results: sl.runner.Results) -> tuple[bool, str]:
    excess, margin, evidence = _against_chance(results, "linear SVM")
    return excess > margin, evidence


def gaussian_suffers_but_learns(results: sl.runner.Results) -> tuple[bool, str]:
    excess, margin, evidence = _against_chance(results, "Gaussian SVM")
    rise = (results.values(ON_TEST) - results.values(ON_TRAINING))["Gaussian SVM"]
    evidence += f"; the shift adds {rise.mean():.1f} ({rise.sem():.1f})"
    return excess < -margin and rise.mean() > 2 * rise.sem(), evidence


def sample(key: Array, *, size: int, train_shares: Array, test_shares: Array) -> dict:
    samples = draws(key, [size, size], [train_shares, test_shares])
    return {
        name: {"share in the left half": jnp.mean(x[:, 0] < len(train_shares) / 2)}
        for name, (x, _) in zip(("training", "test"), samples, strict=True)
    }


def figure(results: sl.runner.Results) -> Figure:
    settings = results.arguments()
    shares = [jnp.asarray(settings[name]) for name in ("train_shares", "test_shares")]
    samples = draws(results.first_key(), [settings["size"]] * 2, shares)
    figure, axes = sl.plots.panels(1, 2, height=3.6)
    for own, title, share, (x, y) in zip(axes, ("Training", "Test"), shares, samples, strict=True):
        for label, marker, color in ((1, "+", 2), (-1, "o", 5)):
            points = np.asarray(x)[np.asarray(y) == label].T
            own.plot(*points, marker, color=sl.plots.COLORS[color], mfc="none", mew=0.6)
        for (i, j), chance in np.ndenumerate(share / share.sum()):
            box = {"color": "white", "alpha": 0.9}
            own.text(i + 0.5, j + 0.5, f"p = {chance:.2g}", ha="center", va="center", bbox=box)
        own.set(title=title, aspect="equal", xlabel="x₁", ylabel="x₂")
        own.set(xticks=range(share.shape[0] + 1), yticks=range(share.shape[1] + 1))
        own.set(xlim=(0, share.shape[0]), ylim=(0, share.shape[1]))
        own.grid()
    figure.legend(axes[0].lines, ["y = +1", "y = −1"], loc="outside lower center", ncols=2)
    return figure

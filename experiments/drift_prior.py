"""Figure 4.1: a line fitted to ten new rows of sin(x)/x, with and without the old rows' help."""

import jax
import jax.numpy as jnp
from jax import Array
from matplotlib.figure import Figure

import shiftlab as sl

ERROR = "normalised error"


def target(x: Array) -> Array:
    return jnp.sinc(x / jnp.pi)


def fit_both(
    key: Array,
    n_old: int,
    n_new: int,
    n_test: int,
    noise: Array,
    precision: list[float],
    mean: Array,
) -> tuple[sl.datasets.Draw, dict[str, sl.bayes.BayesianRegression]]:
    """The draw, whose first `n_new` shifted rows are for training, and each prior's fit."""
    draw = sl.datasets.NormalShift(1.5, 3.0, mean, 1.0, target, noise).draw(
        key, n_old, n_new + n_test
    )
    new = draw.x_test[:n_new], draw.y_test[:n_new]
    settings: dict = {"noise": noise, "precision": precision, "standardize": False}
    return draw, {
        "weight decay": sl.bayes.weight_decay(*new, **settings),
        "drift": sl.bayes.drift(draw.x_train, draw.y_train, *new, **settings),
    }


def trial(
    key: Array,
    *,
    n_old: int,
    n_new: int,
    n_test: int,
    noise: Array,
    precision: list[float],
    mean: Array,
) -> dict:
    draw, fits = fit_both(key, n_old, n_new, n_test, noise, precision, mean)
    x, y = draw.x_test[n_new:], draw.y_test[n_new:]
    return {
        method: {ERROR: fit.risk(x, y) / jnp.var(y), "converged": fit.converged}
        for method, fit in fits.items()
    }


def wins(results: sl.runner.Results, mean: float) -> tuple[int, int]:
    errors = results.values(ERROR, mean=mean).dropna(subset=["drift", "weight decay"])
    return int((errors["drift"] < errors["weight decay"]).sum()), len(errors)


def drift_always_wins(results: sl.runner.Results) -> tuple[bool, str]:
    won, trials = wins(results, 3.0)
    return won == trials, f"it is better in {won} of {trials} trials"


def figure(results: sl.runner.Results) -> Figure:
    means = [point["mean"] for point in results.config.points]
    figure, axes = sl.plots.panels(2, len(means))
    key, grid = results.first_key(), jnp.linspace(-6, 9, 200)
    for mean, above, below in zip(means, axes, axes[len(means) :], strict=False):
        settings = results.arguments() | {"mean": mean}
        draw, fits = jax.device_get(fit_both(key, **settings))
        rows = slice(settings["n_new"])
        above.plot(draw.x_train, draw.y_train, ".", color="0.8", ms=2, label="old rows")
        above.plot(draw.x_test[rows], draw.y_test[rows], "ko", mfc="none", ms=5, label="new rows")
        above.plot(grid, target(grid), "k:", label="sin(x)/x")
        for color, (method, fit) in zip(sl.plots.COLORS[1:], fits.items(), strict=False):
            above.plot(grid, fit.predict(grid), color=color, label=method)
        above.set(xlim=(-6, 9), ylim=(-1.2, 1.9), xlabel="x", ylabel="y")
        above.set_title(f"New inputs from N({mean:g}, 1)")

        errors = results.values(ERROR, mean=mean)
        below.plot(errors["weight decay"], errors["drift"], "o", mfc="none")
        below.axline((1, 1), slope=1, color="0.7", lw=0.7)
        limits = 0.95 * errors.min(axis=None), 1.05 * errors.max(axis=None)
        below.set(
            xlim=limits, ylim=limits, xlabel=f"{ERROR}, weight decay", ylabel=f"{ERROR}, drift"
        )
        below.set_title("The drift prior wins {} of {}".format(*wins(results, mean)))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    return figure

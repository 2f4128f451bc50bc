"""The Gaussian-process mixture of §1.10, on training rows that a second source contaminates."""

import jax.numpy as jnp
from jax import Array
from matplotlib.figure import Figure

import shiftlab as sl

EXCESS, MISPLACED = "excess error", "rows misplaced"


def fit_all(data: sl.datasets.Shifted) -> dict:
    x, y, x_test = data[:3]
    return {
        "plain GP": sl.models.gaussian_process(x, y),
        "mixture": sl.mixtures.decontaminate(x, y, x_test),
        "GP on the true source": sl.models.gaussian_process(x, y, weights=data.truth.weights),
    }


def trial(key: Array, *, n_train: int, n_test: int, share: float) -> dict:
    data = sl.datasets.contamination(key, n_train, n_test, share=share)
    fits, truth = fit_all(data), data.truth.predict(data.x_test)
    found = {
        method: {EXCESS: jnp.mean((fit.predict(data.x_test) - truth) ** 2)}
        for method, fit in fits.items()
    }
    rejected = fits["mixture"].responsibility < 0.5
    found["mixture"][MISPLACED] = jnp.mean(rejected != data.truth.details["train_source"])
    return found


def recovers_the_source(results: sl.runner.Results) -> tuple[bool, str]:
    errors = results.values(EXCESS).drop(index="share=0.0", level="setting", errors="ignore")
    plain, mixture, best = errors.groupby("setting").mean().T.to_numpy()
    closed = ((plain - mixture) / (plain - best)).min()
    return closed > 0.9, f"it closes at least {closed:.0%} of the gap to the true source's GP"


def figure(results: sl.runner.Results) -> Figure:
    settings, shares = results.arguments(), [point["share"] for point in results.config.points]
    key, share = results.first_key(), max(shares)
    data = sl.datasets.contamination(key, settings["n_train"], settings["n_test"], share=share)
    figure, (example, average) = sl.plots.panels(1, 2, height=3.2, width_ratios=(3, 2))

    fits, grid = fit_all(data), jnp.linspace(-3, 3, 200)
    shade = fits["mixture"].responsibility
    points = example.scatter(*data[:2], 9, shade, cmap="Greys", vmin=0, vmax=1, ec="0.5", lw=0.3)
    for fit in fits.values():
        example.plot(grid, fit.predict(grid))
    example.plot(grid, data.truth.predict(grid), "k:", label="the test source")
    example.set(
        xlabel="x", ylabel="y", xlim=(-3, 3), title=f"The first trial at a share of {share:g}"
    )
    example.legend(loc="upper right")
    figure.colorbar(points, ax=example, label="responsibility of the test source")

    sl.plots.lines(average, results.select(EXCESS), "share")
    average.set(ylim=(0, None), ylabel=EXCESS, xlabel="share of contamination")
    average.legend(loc="upper left", fontsize=7)
    return figure

"""KLIEP on a one-dimensional shift: does likelihood cross-validation find a good width?"""

from functools import partial

import jax
import jax.numpy as jnp
import pandas as pd
from jax import Array
from matplotlib.figure import Figure

import shiftlab as sl

SHIFT = sl.datasets.sinc_shift()
TEST_ONLY, BOTH = "test rows held out", "both samples held out"


def trial(
    key: Array,
    *,
    n_train: int,
    n_test: int,
    widths: list[float],
    centers: int,
    folds: int,
    tolerance: float,
) -> dict:
    x, _, both, _ = SHIFT.draw(key, n_train, 2 * n_test)
    x_test, x_fresh = both[:n_test], both[n_test:]

    fit = partial(sl.weights.kliep, x, x_test, centers=centers, folds=folds, tolerance=tolerance)

    def judge(found: sl.weights.Fit) -> dict:
        truth = sl.weights.normalize(SHIFT.ratio(x))
        return {
            "fresh log-likelihood": jnp.mean(jnp.log(found.ratio(x_fresh))),
            "weight error": jnp.mean((found.weights - truth) ** 2),
            "converged": found.converged,
        }

    kernels = [sl.kernels.Gaussian(width) for width in widths]
    chosen = {TEST_ONLY: fit(kernel=kernels, hold_out_training=False), BOTH: fit(kernel=kernels)}
    fixed = jax.lax.map(
        lambda width: judge(fit(kernel=sl.kernels.Gaussian(width))), jnp.array(widths)
    )
    fixed |= {name: -jnp.asarray(found.scores) for name, found in chosen.items()}
    each = {
        f"width {width:g}": {metric: values[place] for metric, values in fixed.items()}
        for place, width in enumerate(widths)
    }
    return each | {f"chosen, {name}": judge(found) for name, found in chosen.items()}


def by_width(results: sl.runner.Results, metric: str) -> pd.Series:
    return results.values(metric).mean().filter(like="width ")


def finds_the_likeliest(results: sl.runner.Results) -> tuple[bool, str]:
    chosen, best = (by_width(results, own).idxmax() for own in (TEST_ONLY, "fresh log-likelihood"))
    return chosen == best, f"the mean score is highest at {chosen}, and the likelihood at {best}"


def finds_good_weights(results: sl.runner.Results) -> tuple[bool, str]:
    best = str(by_width(results, "weight error").idxmin())
    gap = results.gap("weight error", f"chosen, {TEST_ONLY}", best)
    return gap.sign <= 0, f"the error of its weights less that at {best} is {gap}"


def figure(results: sl.runner.Results) -> Figure:
    settings = results.arguments()
    widths, key = settings["widths"], results.first_key()
    x, _, both, _ = SHIFT.draw(key, settings["n_train"], 2 * settings["n_test"])
    x_test, grid = both[: settings["n_test"]], jnp.linspace(-0.5, 3, 400)
    kernels = [sl.kernels.Gaussian(width) for width in widths]
    options = {name: settings[name] for name in ("centers", "folds", "tolerance")}
    fit = sl.weights.kliep(x, x_test, kernel=kernels, **options)
    figure, (samples, ratio, scores) = sl.plots.panels(1, 3)

    for sample, name in ((x, "training"), (x_test, "test")):
        samples.hist(sample, bins=20, density=True, alpha=0.7, label=name)
    samples.set(xlabel="x", ylabel="density", title="The first trial's samples")
    ratio.plot(grid, SHIFT.ratio(grid) / SHIFT.ratio(x).mean(), ":", color="black", label="true")
    ratio.plot(grid, fit.ratio(grid), color=sl.plots.COLORS[2], label="KLIEP")
    ratio.plot(x, fit.weights, "o", color=sl.plots.COLORS[2], mfc="none", mew=0.5)
    ratio.set(xlabel="x", ylabel="ratio, at a training mean of 1", title="Its importance")

    for metric, style in ((TEST_ONLY, "o--"), (BOTH, "s-")):
        scores.plot(widths, results.select(metric)["mean"], style, label=metric)
    scores.set(xscale="log", xlabel="kernel width", ylabel="cross-validated likelihood")
    scores.set_yscale("asinh")
    scores.set_yticks(places := [-1000, -100, -10, 0, 10], map(str, places))
    scores.set_yticks([], minor=True)
    scores.set_ylim(bottom=-1e4)
    sl.plots.ticks(scores, widths)
    scores.set_title(f"Mean of {results.config.trials} trials")
    samples.legend(fontsize=7)
    ratio.legend(fontsize=7)
    scores.legend(fontsize=7, loc="lower right")
    return figure

"""§7.3.3: choosing how far to flatten the weights of a line that extrapolates sinc."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from matplotlib.figure import Figure

import shiftlab as sl

SHIFT = sl.datasets.sinc_shift()
TEST = sl.active.Normal(SHIFT.test_mean, SHIFT.test_sd)
POWERS = np.arange(11) / 10  # (7.45)


def errors(x: Array, y: Array, importance: Array, powers: Array) -> Array:
    """G (7.3) at each flattening."""
    nodes, share = TEST.nodes()

    def error(power: Array) -> Array:
        line = sl.selection.aiwls(x, y, importance, flattening=power)
        return line.risk(nodes, SHIFT.target(nodes), weights=share) + SHIFT.noise**2

    return jax.vmap(error)(powers)


def cross_validate(key: Array, x: Array, y: Array, folds: int) -> partial:
    learner = sl.selection.least_squares
    return partial(
        sl.selection.iwcv, learner, x, y, flattening=POWERS, folds=folds, normalize=False, key=key
    )


def lowest(error: Array, found: sl.selection.Selection, converged: Array | bool = True) -> dict:
    """The outcome of a choice. A candidate that cannot be fitted is not chosen."""
    chosen = jnp.isfinite(found.scores[found.index])
    return {"error": error[found.index], "converged": chosen & converged}


def criteria(key: Array, *, n: int, n_test: int, folds: int, tolerance: float, kliep: bool) -> dict:
    """Table 7.1."""
    x, y, x_test, _ = SHIFT.draw(key, n, n_test)
    importance, weighed = SHIFT.ratio(x), jnp.bool_(True)
    if kliep:
        single = x.astype(jnp.float32), x_test.astype(jnp.float32)
        fit = sl.weights.kliep(*single, tolerance=tolerance, check_overlap=False, key=key)
        importance, weighed = fit.weights.astype(x.dtype), fit.converged
    error, (nodes, share) = errors(x, y, importance, jnp.asarray(POWERS)), TEST.nodes()
    found = {
        "IWSIC": sl.selection.iwsic(x, y, importance, nodes, test_weights=share),
        "IWAIC": sl.selection.iwaic(x, y, importance),
        "IWCV": cross_validate(key, x, y, folds)(importance),
    }
    return {name: lowest(error, own, weighed) for name, own in found.items()}


def flattenings(key: Array, *, n: int, powers: list[float]) -> dict:
    """Figure 7.4."""
    x, y, *_ = SHIFT.draw(key, n, 1)
    found = errors(x, y, SHIFT.ratio(x), jnp.array(powers))
    return {f"λ = {power:g}": {"error": own} for power, own in zip(powers, found, strict=True)}


def flattenings_figure(results: sl.runner.Results) -> Figure:
    settings, grid = results.arguments(), jnp.linspace(-0.5, 3, 200)
    x, y, x_test, y_test = SHIFT.draw(results.first_key(), settings["n"], 50)
    figure, (densities, *fits) = sl.plots.panels(2, 2, height=2.3, sharex=True)
    train = sl.active.Normal(SHIFT.train_mean, SHIFT.train_sd)
    for density, name, color in ((train, "training", 0), (TEST, "test", 6)):
        values = jnp.exp(density.log_density(grid[:, None]))
        densities.plot(grid, values, color=sl.plots.COLORS[color], label=name)
    densities.set(ylabel="density", title="(a) The inputs")
    means = results.select("error")["mean"]
    for axes, letter, power, mean in zip(fits, "bcd", settings["powers"], means, strict=False):
        line = sl.selection.aiwls(x, y, SHIFT.ratio(x), flattening=power)
        sl.plots.samples(axes, (x, y), (x_test, y_test))
        axes.plot(grid, SHIFT.target(grid), ":", color="black", label="sinc")
        axes.plot(grid, line.predict(grid), color=sl.plots.COLORS[5], label="fit")
        axes.set(ylim=(-1, 1.6), title=f"({letter}) λ = {power:g}: mean G = {mean:.3f}")
    densities.legend()
    fits[0].legend(ncols=2)
    return figure


def validation(key: Array, *, n: int, folds: int) -> dict:
    """The lecture's comparison of ordinary and importance-weighted cross-validation."""
    x, y, *_ = SHIFT.draw(key, n, 1)
    importance, validate = SHIFT.ratio(x), cross_validate(key, x, y, folds)
    error = errors(x, y, importance, jnp.asarray(POWERS))
    found = {"CV": validate(weights=importance), "IWCV": validate(importance)}

    def curve(values: Array) -> dict:
        return {f"G at λ={power:g}": value for power, value in zip(POWERS, values, strict=True)}

    table = {name: lowest(error, own) | curve(own.scores) for name, own in found.items()}
    return table | {"truth": curve(error)}


def validation_figure(results: sl.runner.Results) -> Figure:
    figure, (estimates, chosen) = sl.plots.panels(1, 2, width_ratios=(2, 1))
    for (method, values), style in zip(
        results.curves("G at λ=").items(), ("o-", "s-", "k:"), strict=True
    ):
        estimates.plot(values, style, label=method)
    estimates.set(xlabel="flattening λ", ylabel="test error G", title="The mean estimate")
    sl.plots.bars(chosen, results.select("error"))
    chosen.set(ylabel="test error G", title="With the chosen λ")
    estimates.legend()
    chosen.legend()
    return figure


def less_biased(results: sl.runner.Results) -> tuple[bool, str]:
    curves = results.curves("G at λ=")
    plain, weighted = ((curves[name] / curves["truth"] - 1).abs().max() for name in ("CV", "IWCV"))
    return weighted < plain / 2, f"the largest bias is {weighted:.0%}, against {plain:.0%} for CV"

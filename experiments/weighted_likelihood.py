"""Figures 6.2 and 6.3: a line fitted to a cubic by weighted likelihood, and IC_w."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.stats import norm
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import shiftlab as sl

SHIFT = sl.datasets.cubic_shift()
GRID = np.linspace(-0.9, 1.6, 200)


def log_likelihood(parameters: Array, x: Array, y: Array) -> Array:
    """The normal model (6.4)."""
    intercept, slope, log_sd = parameters
    return norm.logpdf(y, intercept + slope * x, jnp.exp(log_sd))


def judge(line: sl.models.Regression) -> dict:
    nodes, share = sl.active.Normal(SHIFT.test_mean, SHIFT.test_sd).nodes()
    error = line.risk(nodes, SHIFT.target(nodes), weights=share) + SHIFT.noise**2
    return {"test MSE": error, "slope": line.coef[0], "converged": line.converged}


def three_lines(draw: sl.datasets.Draw) -> dict[str, sl.models.Regression]:
    x, y, x_test, y_test = draw
    return {
        "OLS": sl.selection.least_squares(x, y),
        "WLS": sl.selection.least_squares(x, y, weights=SHIFT.ratio(x)),
        "OLS on test": sl.selection.least_squares(x_test, y_test),
    }


def lines(key: Array, *, n: int) -> dict:
    """Figure 6.2."""
    return {name: judge(line) for name, line in three_lines(SHIFT.draw(key, n, n)).items()}


def first_draw(results: sl.runner.Results) -> sl.datasets.Draw:
    n = results.arguments()["n"]
    return SHIFT.draw(results.first_key(), n, n)


def draw_lines(axes: Axes, fits: dict, title: str) -> None:
    axes.plot(GRID, SHIFT.target(jnp.asarray(GRID)), ":", color="black", label="x³ − x")
    for (name, line), color in zip(fits.items(), sl.plots.COLORS[1:], strict=False):
        axes.plot(GRID, line.predict(GRID), color=color, label=name)
    axes.set(xlabel="x", ylabel="y", xlim=GRID[[0, -1]], ylim=(-1.3, 1.7), title=title)
    axes.legend(loc="upper center", ncols=2)


def lines_figure(results: sl.runner.Results) -> Figure:
    draw, (figure, (past, future)) = first_draw(results), sl.plots.panels(1, 2, height=3)
    fits = three_lines(draw)
    sl.plots.samples(past, draw[:2])
    sl.plots.samples(future, None, draw[2:])
    draw_lines(future, {"OLS": fits.pop("OLS on test")}, "(b) Test rows")
    draw_lines(past, fits, "(a) Training rows")
    return figure


def wls_resembles_future(results: sl.runner.Results) -> tuple[bool, str]:
    slopes = results.values("slope").mean()
    gaps = (slopes - slopes["OLS on test"]).abs()
    evidence = ", ".join(f"{name} {slope:.2f}" for name, slope in slopes.items())
    return gaps["WLS"] < gaps["OLS"] / 4, f"mean slopes: {evidence}"


@eqx.filter_jit
def criterion(x: Array, y: Array, powers: Array) -> tuple[sl.selection.Selection, Array]:
    """IC_w / 2n at each flattening, and the first term of IC_w."""
    importance, start = SHIFT.ratio(x), jnp.zeros(3)
    found = sl.selection.iwic(
        {"line": (log_likelihood, start)}, x, y, importance, flattening=powers
    )

    def misfit(power: Array) -> Array:
        weights = sl.weights.flatten(importance, power)
        model = sl.selection.maximum_likelihood(log_likelihood, start, x, y, weights=weights)
        return 2 * importance @ model.losses(x, y)

    return found, jax.vmap(misfit)(powers)


def flattening(key: Array, *, n: int, steps: int) -> dict:
    """Figure 6.3."""
    (x, y, *_), powers = SHIFT.draw(key, n, n), jnp.linspace(0, 1, steps)
    found, misfit = criterion(x, y, powers)
    choices = {"OLS": 0, "WLS": steps - 1, "min IC": found.index}
    return {
        name: judge(sl.selection.aiwls(x, y, SHIFT.ratio(x), flattening=powers[index]))
        | {"λ": powers[index], "first term": misfit[index], "converged": found.converged}
        | {"second term": 2 * n * found.scores[index] - misfit[index]}
        for name, index in choices.items()
    }


def flattening_figure(results: sl.runner.Results) -> Figure:
    (x, y, *_), powers = first_draw(results), jnp.linspace(0, 1, results.arguments()["steps"])
    found, misfit = criterion(x, y, powers)
    total, best = 2 * len(x) * found.scores, powers[found.index]
    figure, (curve, fits) = sl.plots.panels(1, 2, height=3)
    curve.plot(powers, total, label="IC_w")
    curve.plot(powers, misfit, ":", label="first term")
    curve.plot(powers, total - misfit, "--", label="second term")
    curve.set(
        xlabel="flattening λ", title=f"(a) The first trial's criterion is lowest at {best:.2f}"
    )
    curve.legend()
    sl.plots.samples(fits, (x, y))
    named = {
        f"λ = {p:.2g}": sl.selection.aiwls(x, y, SHIFT.ratio(x), flattening=p) for p in (0, 1, best)
    }
    draw_lines(fits, named, "(b) Its lines")
    return figure


def terms_balance(results: sl.runner.Results) -> tuple[bool, str]:
    first, second = (results.gap(f"{term} term", "WLS", "OLS") for term in ("first", "second"))
    holds = first.sign < 0 < second.sign
    return holds, f"from λ = 0 to 1 they change by {first.mean:.3g} and {second.mean:.3g}"


def printed_choice_is_typical(results: sl.runner.Results) -> tuple[bool, str]:
    low, high = results.values("λ")["min IC"].quantile([0.025, 0.975])
    return low <= 0.56 <= high, f"95% of the trials choose from {low:.2f} to {high:.2f}"

"""Figure 8.1: a straight line fitted to a cubic under covariate shift, with each weighting."""

import equinox as eqx
import jax.numpy as jnp
from jax import Array
from matplotlib.figure import Figure
from printed_kmm import printed_kmm
from weighted_likelihood import log_likelihood

import shiftlab as sl

SHIFT = sl.datasets.cubic_shift()


def fit_line(x: Array, y: Array, weights: Array | None = None) -> sl.models.Regression:
    return sl.models.ridge(x, y, weights=weights, penalty=0.0)


def least_criterion(x: Array, y: Array, importance: Array, steps: int) -> tuple:
    """The line whose flattened weights (6.9) have the lowest IC_w (6.7)."""
    powers, models = jnp.linspace(0, 1, steps), {"line": (log_likelihood, jnp.zeros(3))}
    found = sl.selection.iwic(models, x, y, importance, flattening=powers)
    return fit_line(x, y, sl.weights.flatten(importance, powers[found.index])), found.converged


def fit_all(draw: sl.datasets.Draw, bound: Array, steps: int) -> dict[str, tuple]:
    """Each method's line, and whether all that led to it converged."""
    x, y, x_test, y_test = draw
    kernel = sl.kernels.Gaussian(sl.kernels.median_width(jnp.concatenate([x, x_test])))
    book = printed_kmm(x, x_test, kernel=kernel, bound=bound)
    default = sl.weights.kmm(x, x_test)
    fits: dict[str, tuple] = {
        "OLS on training": (fit_line(x, y), True),
        "true ratio": (fit_line(x, y, SHIFT.ratio(x)), True),
        "KMM": (fit_line(x, y, book.weights), book.converged),
        "default KMM": (fit_line(x, y, default.weights), default.converged),
        "min IC": least_criterion(x, y, SHIFT.ratio(x), steps),
        "OLS on test": (fit_line(x_test, y_test), True),
    }
    return {method: (line, line.converged & weighed) for method, (line, weighed) in fits.items()}


def trial(key: Array, *, n_train: int, n_test: int, bound: Array, flattening_steps: int) -> dict:
    draw = SHIFT.draw(key, n_train, n_test)
    return {
        method: {"test MSE": line.risk(draw.x_test, draw.y_test), "converged": converged}
        for method, (line, converged) in fit_all(draw, bound, flattening_steps).items()
    }


def figure(results: sl.runner.Results) -> Figure:
    settings = results.arguments()
    key = results.first_key()
    draw = SHIFT.draw(key, settings["n_train"], settings["n_test"])
    figure, (example, average) = sl.plots.panels(1, 2, height=3.3, width_ratios=(3, 2))

    grid = jnp.linspace(-0.9, 1.5, 200)
    lines = eqx.filter_jit(fit_all)(
        draw, jnp.asarray(settings["bound"]), settings["flattening_steps"]
    )
    for method in results.summary["method"].unique():
        example.plot(grid, lines[method][0].predict(grid), "-" if "OLS" in method else "--")
    example.plot(grid, SHIFT.target(grid), ":", color="black", label="x³ − x")
    sl.plots.samples(example, draw[:2], draw[2:])
    example.set(xlabel="x", ylabel="y", xlim=(-0.9, 1.5), ylim=(-1.3, 1.7), title="The first trial")
    example.legend(loc="upper center", ncols=3)

    sl.plots.bars(average, results.select("test MSE"))
    title = f"Mean and standard error of {results.config.trials} trials"
    average.set(ylabel="test mean squared error", title=title)
    average.legend()
    return figure

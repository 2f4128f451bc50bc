"""Figures 1.1 to 1.7: each kind of shift, its causal model, and what correcting it gains."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

import shiftlab as sl

EXCESS = "excess error"
LIGHT, DARK = "0.72", "0.1"


def excess(data: sl.datasets.Shifted, predicted: Array, *fits: Any) -> dict:
    """The mean squared distance from the true E[y | x] at the test rows."""
    error = jnp.mean((predicted - data.truth.predict(data.x_test)) ** 2)
    return {EXCESS: error, "converged": jnp.array([True, *(fit.converged for fit in fits)])}


def least_squares(
    data: sl.datasets.Shifted, weights: Array | None = None, basis: Callable = jnp.asarray
) -> Callable:
    model = sl.models.ridge(basis(data.x_train), data.y_train, weights=weights, penalty=1e-6)
    return lambda x: jnp.where(model.converged, model.predict(basis(x)), jnp.nan)


def plain_and_weighted(data: sl.datasets.Shifted, name: str, basis: Callable = jnp.asarray) -> dict:
    return {
        name: least_squares(data, None, basis),
        f"weighted {name}": least_squares(data, data.truth.weights, basis),
    }


def scored(data: sl.datasets.Shifted, curves: dict[str, Callable]) -> dict:
    return {method: excess(data, curve(data.x_test)) for method, curve in curves.items()}


def covariate(key: Array, *, n_train: int, n_test: int) -> dict:
    data = sl.datasets.covariate_shift(key, n_train, n_test)
    found = scored(data, plain_and_weighted(data, "parabola", lambda x: jnp.stack([x, x**2], 1)))
    for method, weights in (("GP", None), ("weighted GP", data.truth.weights)):
        model = sl.models.gaussian_process(data.x_train, data.y_train, weights=weights)
        found[method] = excess(data, model.predict(data.x_test), model)
    return found


def lines_and_pieces(data: sl.datasets.Shifted) -> dict[str, Callable]:
    knots = jnp.arange(-1.0, 2.5)

    def hinges(x: Array) -> Array:
        return jnp.column_stack([x, jnp.maximum(x[:, None] - knots[None], 0)])

    return plain_and_weighted(data, "line") | {"local lines": least_squares(data, None, hinges)}


def misspecified(key: Array, *, n_train: int, n_test: int) -> dict:
    data = sl.datasets.covariate_shift(key, n_train, n_test)
    return scored(data, lines_and_pieces(data))


def probabilities(data: sl.datasets.Shifted) -> tuple[Array, Array, sl.models.Model]:
    """A logistic model's probabilities at the test rows, as they are and at the test prior."""
    model = sl.models.logistic(data.x_train, data.y_train, classes=(0, 1))
    plain, details = model.probabilities(data.x_test), data.truth.details
    return plain, sl.labels.adjust(plain, seen_prior(data), details["test_prior"]), model


def seen_prior(data: sl.datasets.Shifted) -> Array:
    return jnp.bincount(data.y_train, length=2) / len(data.y_train)


def prior(key: Array, *, n_train: int, n_test: int) -> dict:
    data, numeric = (
        draw(key, n_train, n_test) for draw in (sl.datasets.prior_shift, sl.datasets.target_shift)
    )
    plain, known, model = probabilities(data)
    found = sl.labels.em(plain, seen_prior(data))
    return scored(numeric, plain_and_weighted(numeric, "line")) | {
        "logistic": excess(data, plain[:, 1], model),
        "known prior": excess(data, known[:, 1], model),
        "estimated prior": excess(data, found.adjust(plain)[:, 1], model, found),
    }


def selection(key: Array, *, n_train: int, n_test: int, on_y: Array) -> dict:
    data = sl.datasets.selection_bias(key, n_train, n_test, on_y=on_y)
    return {
        method: excess(data, line(data.x_test))
        | {"bias": jnp.mean(line(data.x_test) - data.truth.predict(data.x_test))}
        for method, line in plain_and_weighted(data, "line").items()
    }


def unbiased_without_y(results: sl.runner.Results) -> tuple[bool, str]:
    biases = [results.values("bias", on_y=value)["line"].dropna() for value in (0.0, 1.0)]
    without, given = (stats.ttest_1samp(bias, 0).pvalue for bias in biases)
    evidence = (
        f"the line's bias is {biases[0].mean():.3f} (p = {without:.2f}) if selection ignores y, "
        f"and {biases[1].mean():.3f} (p = {given:.2f}) if not"
    )
    return given < 0.05 <= without, evidence


def imbalance(key: Array, *, n_train: int, n_test: int) -> dict:
    data = sl.datasets.imbalance(key, n_train, n_test)
    plain, corrected, model = probabilities(data)
    evenly = 1 / data.truth.details["test_prior"][data.y_test]
    return {
        method: excess(data, own[:, 1], model)
        | {"balanced error": sl.losses.average((own[:, 1] > 0.5) != data.y_test, evenly)}
        for method, own in (("uncorrected", plain), ("corrected", corrected))
    }


def domain(key: Array, *, n_train: int, n_test: int) -> dict:
    data = sl.datasets.domain_shift(key, n_train, n_test)
    curve = least_squares(data, None, lambda x: jnp.vander(2 * x.ravel() - 1, 6))
    found = {"unaligned": excess(data, curve(data.x_test))}
    for method, align in (("affine", sl.align.transport), ("gamma", sl.align.gamma)):
        fit = align(data.x_train, data.x_test)
        found[method] = excess(data, curve(fit.to_train(data.x_test)), fit)
    return found


def source(key: Array, *, n_train: int, n_test: int) -> dict:
    data = sl.datasets.source_shift(key, n_train, n_test)
    x, y, x_test = data[:3]
    fit = sl.mixtures.proportions(x, x_test, y_train=y)
    found = {"mixture": excess(data, fit.predict(x_test), fit)}
    for method, weights in (("GP", None), ("GP weighted by x", fit.ratio(x))):
        model = sl.models.gaussian_process(x, y, weights=weights)
        found[method] = excess(data, model.predict(x_test), model)
    return found


def first_draw(results: sl.runner.Results, generator: Callable) -> sl.datasets.Shifted:
    settings, key = results.arguments(), results.first_key()
    return generator(key, settings["n_train"], settings["n_test"])


def graph(axes: Axes, edges: str, changed: str) -> None:
    """A causal model, such as "x>y". Its nodes go clockwise from the top; `changed` is dark."""
    pairs = [edge.split(">") for edge in edges.split()]
    nodes = list(dict.fromkeys(node for pair in pairs for node in pair))
    places = dict(
        zip(nodes, 1j * np.exp(-2j * np.pi * np.arange(len(nodes)) / len(nodes)), strict=True)
    )
    for node, place in places.items():
        dark = node == changed
        fill = "0.3" if dark else "white"
        axes.scatter(place.real, place.imag, 420, fill, edgecolors=DARK, clip_on=False)
        axes.text(place.real, place.imag, node, ha="center", va="center", c="w" if dark else "k")
    for pair in pairs:
        start, end = ((places[node].real, places[node].imag) for node in pair)
        arrow = {"arrowstyle": "-|>", "color": DARK, "shrinkA": 11, "shrinkB": 11}
        axes.annotate("", end, start, arrowprops=arrow)
    axes.set(xlim=(-1.6, 1.6), ylim=(-1.5, 1.5), aspect="equal")
    axes.set_axis_off()


def sample(axes: Axes, data: sl.datasets.Shifted) -> Array:
    """Training rows in light and test rows in dark. Returns a grid across them."""
    rng, labels = np.random.default_rng(0), data.y_train.dtype.kind == "i"
    for x, y, color, name in ((*data[:2], LIGHT, "training"), (*data[2:4], DARK, "test")):
        lift = labels * (rng.uniform(0.02, 0.14, len(y)) * (1 if name == "test" else -1))
        axes.plot(x[:300], (y + lift)[:300], ".", color=color, ms=2.5, label=name)
    every = np.concatenate([data.x_train[:300], data.x_test[:300]])
    grid = jnp.linspace(every.min(), every.max(), 200)
    axes.plot(grid, data.truth.predict(grid), color=sl.plots.COLORS[5], label="E[y | x] at test")
    axes.set(xlabel="x", ylabel="y")
    return grid


def page(
    results: sl.runner.Results, edges: str, changed: str, *generators: Callable
) -> tuple[Figure, list[Axes]]:
    """The causal model, the first trial's data from each generator, and the mean errors."""
    widths = (1.1, *[2.4] * len(generators), 2)
    figure, axes = sl.plots.panels(1, len(widths), width_ratios=widths)
    graph(axes[0], edges, changed)
    for own, generator in zip(axes[1:], generators, strict=False):
        sample(own, first_draw(results, generator))
    sl.plots.legend_below(figure, axes[1], 3)
    sl.plots.bars(axes[-1], results.select(EXCESS))
    axes[-1].set(ylabel=EXCESS, ylim=(0, 1.8 * results.select(EXCESS)["mean"].max()))
    axes[-1].legend(loc="upper left", fontsize=7)
    return figure, axes


def covariate_figure(results: sl.runner.Results) -> Figure:
    return page(results, "x>y", "x", sl.datasets.covariate_shift)[0]


def misspecified_figure(results: sl.runner.Results) -> Figure:
    data = first_draw(results, sl.datasets.covariate_shift)
    figure, (left, right, errors) = sl.plots.panels(1, 3, width_ratios=(3, 3, 2))
    curves = lines_and_pieces(data).items()
    for number, (axes, (method, curve)) in enumerate(zip((left, left, right), curves, strict=True)):
        if not axes.lines:
            grid = sample(axes, data)
            axes.set_ylim(axes.get_ylim())
        style = "--" if method == "line" else "-"
        axes.plot(grid, curve(grid), style, color=sl.plots.COLORS[number], label=method)
        axes.legend(loc="lower center", fontsize=7)
    left.set_title("(a) One line")
    right.set_title("(b) A local linear model")
    sl.plots.bars(errors, results.select(EXCESS))
    errors.set(ylabel=EXCESS, ylim=(0, 1.4 * errors.get_ylim()[1]))
    errors.legend(loc="upper right", fontsize=7)
    return figure


def prior_figure(results: sl.runner.Results) -> Figure:
    return page(results, "y>x", "y", sl.datasets.target_shift, sl.datasets.prior_shift)[0]


def selection_figure(results: sl.runner.Results) -> Figure:
    figure, (_, axes, _) = page(results, "x>y x>v y>v", "v", sl.datasets.selection_bias)
    x, y = np.meshgrid(np.linspace(*axes.get_xlim()), np.linspace(*axes.get_ylim()))
    chance = first_draw(results, sl.datasets.selection_bias).truth.details["chance"](x, y)
    contours = axes.contour(
        x, y, chance, (0.1, 0.5, 0.9), colors=sl.plots.COLORS[2], linewidths=0.7
    )
    axes.clabel(contours, fontsize=7)
    axes.set_title("Contours: the chance of selection")
    return figure


def imbalance_figure(results: sl.runner.Results) -> Figure:
    return page(results, "x>y y>v", "v", sl.datasets.imbalance)[0]


def domain_figure(results: sl.runner.Results) -> Figure:
    return page(results, "x₀>y F>x x₀>x", "F", sl.datasets.domain_shift)[0]


def source_figure(results: sl.runner.Results) -> Figure:
    return page(results, "S>y S>x x>y", "S", sl.datasets.source_shift)[0]

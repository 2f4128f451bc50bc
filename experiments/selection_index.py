"""Figures 3.1 and 3.3 to 3.5: what selection does to the chance of the positive class."""

from collections.abc import Callable
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import shiftlab as sl
from shiftlab.datasets import SelectedGaussians


def square(steps: int) -> tuple[Array, Array, Array]:
    """η_tr and s at the centres of a grid over (−1, 1)², and the η_te that they give."""
    training, index = jnp.meshgrid(*[(jnp.arange(steps) + 0.5) * 2 / steps - 1] * 2)
    return training, index, 2 * sl.bias.correct((1 + training) / 2, index) - 1


def flips(key: Array, *, steps: int) -> dict:
    training, index, _ = square(steps)
    flipped = ~sl.bias.agrees((1 + training) / 2, index)
    return {"Theorem 3.3": {"share of the square with a flipped decision": jnp.mean(flipped)}}


def unbiased_only_without_index(results: sl.runner.Results) -> tuple[bool, str]:
    training, index, test = map(np.asarray, square(results.arguments()["steps"]))
    against = np.mean(np.sign(np.round(training - test, 12)) == np.sign(np.round(index, 12)))
    return against == 1, f"η_tr − η_te has the sign of s at {against:.0%} of the grid"


def contours(results: sl.runner.Results) -> Figure:
    figure, (axes,) = sl.plots.panels(height=4.2)
    training, index, test = square(results.arguments()["steps"])
    levels = np.arange(-4, 5) / 5
    axes.contourf(training, index, training * test, [-1, 0], colors="0.9")
    lines = axes.contour(training, index, test, levels, colors=sl.plots.COLORS[2])
    axes.clabel(lines, manual=[(t, -t) for t in np.tanh(np.arctanh(levels) / 2)])
    title = "The test regression function; grey where its sign flips"
    axes.set(xlabel="training regression function", ylabel="selection index", title=title)
    axes.set_aspect("equal")
    return figure


def sample(key: Array, *, selection: Literal["random", "covariate", "general"], size: int) -> dict:
    """Each sample's share, and its error under the population's best rule, sign(x₁).

    The tilt is the mean of x₂ times what the population's p(+ | x) leaves of the label.
    """
    source = SelectedGaussians(selection)
    x, y, selected = source.draw(key, size)
    tilt = x[:, 1] * ((y > 0) - source.probability(x))
    parts = {"population": jnp.ones_like(y), "selected": selected, "rejected": ~selected}
    return {
        name: {
            "share": jnp.mean(part),
            "share of positives": sl.losses.average(y > 0, part),
            "error of the best rule": sl.losses.risk(sl.losses.zero_one, x[:, 0], y, part),
            "tilt of the labels": sl.losses.average(tilt, part),
        }
        for name, part in parts.items()
    }


def classes_are_even(results: sl.runner.Results) -> tuple[bool, str]:
    gap = sl.runner.Gap.of(results.values("share of positives")["population"] - 50)
    return gap.sign == 0, f"the share of positives less 50% is {gap} points"


def _draw(axes: Axes, x: Array, y: Array, probability: Callable, title: str) -> None:
    for label, marker, color in ((1, "+", 2), (-1, "o", 5)):
        style: dict = {"color": sl.plots.COLORS[color], "mfc": "none", "mew": 0.5, "zorder": 0}
        axes.plot(*x[y == label].T, marker, ms=2.6, label=f"y = {'+−'[label < 0]}1", **style)
    grid = np.meshgrid(np.linspace(-3.2, 3.2, 240), np.linspace(-2.4, 2.4, 180))
    values = jax.jit(lambda x: probability(x))(np.stack(grid, axis=-1).reshape(-1, 2))
    lines = axes.contour(
        *grid, values.reshape(180, 240), [0.1, 0.5, 0.9], colors="k", linewidths=0.8
    )
    axes.clabel(lines, fontsize=7)
    axes.set(
        title=title, aspect="equal", xlabel="x₁", ylabel="x₂", xlim=(-3.2, 3.2), ylim=(-2.4, 2.4)
    )
    axes.legend(loc="lower left", handletextpad=0, borderpad=0)


def _first_trial(results: sl.runner.Results) -> tuple:
    settings, key = results.arguments(), results.first_key()
    source = SelectedGaussians(settings["selection"])
    return source, *jax.device_get(source.draw(key, settings["size"]))


def population(results: sl.runner.Results) -> Figure:
    source, x, y, _ = _first_trial(results)
    figure, (axes,) = sl.plots.panels(height=4.2)
    _draw(axes, x, y, source.probability, "The test distribution, and p(+ | x)")
    return figure


def split(results: sl.runner.Results) -> Figure:
    source, x, y, kept = _first_trial(results)
    figure, (left, right) = sl.plots.panels(1, 2, height=3.0, sharey=True)
    _draw(left, x[kept], y[kept], source.selected_probability, "Selected, and p(+ | x, s = 1)")
    _draw(right, x[~kept], y[~kept], source.rejected_probability, "Rejected, and p(+ | x, s = 0)")
    return figure

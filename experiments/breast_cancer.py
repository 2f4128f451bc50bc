"""Figures 8.2 to 8.5: weighted SVMs on biased samples of the breast cancer data."""

from functools import partial
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from matplotlib.figure import Figure
from printed_kmm import printed_kmm

import shiftlab as sl
from shiftlab.datasets import Labelled

Scheme = Literal["feature", "joint", "label"]


def load() -> Labelled:
    return sl.datasets.breast_cancer()


class Split(NamedTuple):
    """A biased training sample and a test sample, as masks over rows of a fixed number."""

    x: Array
    y: Array
    selected: Array
    chance: Array
    x_test: Array
    y_test: Array
    is_test: Array


def split(
    key: Array, data: Labelled, scheme: Scheme, train_size: Array, pool: int, feature: Array | int
) -> Split:
    """Set `train_size` random rows aside, at most `pool`, and select from them with bias."""
    shuffle, choose = jax.random.split(key)
    order = jax.random.permutation(shuffle, len(data.y))
    raw, y = jnp.asarray(data.x)[order], jnp.asarray(data.y)[order]
    x, aside = jax.nn.standardize(raw, axis=0, epsilon=0), jnp.arange(len(y)) < train_size
    chance = {
        "feature": sl.datasets.feature_bias(raw[:, feature - 1], threshold=5, low=0.2, high=0.8),
        "joint": sl.datasets.joint_bias(x, decay=1 / 20, weights=aside),
        "label": sl.datasets.label_bias(y, positive=0.1, negative=0.9),
    }[scheme]
    valid = (train_size <= pool) & (feature >= 1) & (feature <= raw.shape[1])
    selected = jnp.where(valid, aside & sl.datasets.select(choose, chance), jnp.nan)
    return Split(x[:pool], y[:pool], selected[:pool], chance[:pool], x, y, ~aside)


def weightings(rows: Split, width: Array, bound: Array) -> dict[str, tuple[Array, Array | bool]]:
    """Each method's weights, and whether they converged."""
    masks: dict = {"train_weights": rows.selected, "test_weights": rows.is_test}
    book = printed_kmm(rows.x, rows.x_test, kernel=sl.kernels.Gaussian(width), bound=bound, **masks)
    default = sl.weights.kmm(rows.x, rows.x_test, **masks)
    return {
        "unweighted": (rows.selected, True),
        "importance sampling": (rows.selected / rows.chance, True),
        "KMM": (book.weights, book.converged),
        "default KMM": (default.weights, default.converged),
    }


def test_error(
    key: Array,
    *,
    data: Labelled,
    scheme: Scheme,
    train_size: Array,
    pool: int,
    c: Array,
    width: Array,
    bound: Array,
    feature: Array | None = None,
) -> dict:
    """Figures 8.2 to 8.4."""
    rows = split(key, data, scheme, train_size, pool, 1 if feature is None else feature)
    learn = partial(sl.models.svm, kernel=sl.kernels.Gaussian(width), c=c, classes=(-1, 1))
    results = {}
    for method, (weights, converged) in weightings(rows, width, bound).items():
        model = learn(rows.x, rows.y, weights=weights)
        error = model.risk(rows.x_test, rows.y_test, weights=rows.is_test)
        results[method] = {"test error": error, "converged": converged & model.converged}
    return results


def validation_error(
    key: Array, *, data: Labelled, train_size: int, c: Array, width: Array, bound: Array, folds: int
) -> dict:
    """Figure 8.5. Both scores of a method come from the same held-out predictions."""
    rows = split(key, data, "joint", jnp.asarray(train_size), train_size, 1)
    learn = partial(sl.models.svm, kernel=sl.kernels.Gaussian(width), c=c, classes=(-1, 1))
    validate = partial(sl.selection.iwcv, learn, rows.x, rows.y, train_weights=rows.selected)
    results = {}
    for method, (weights, converged) in weightings(rows, width, bound).items():
        found = validate(weights, folds=folds, key=jax.random.fold_in(key, 1))
        scores = {"plain CV": sl.losses.average(found.losses[0], rows.selected)}
        if method != "unweighted":
            scores["weighted CV"] = found.scores[0]
        for kind, score in scores.items():
            results[f"{method}, {kind}"] = {"CV error": score, "converged": converged}
    return results


def error_figure(results: sl.runner.Results) -> Figure:
    """A panel for each C."""
    grid = results.config.grid
    along = "feature" if "feature" in grid else "train_size"
    name = {"feature": "biased feature", "train_size": "training rows before selection"}[along]
    places = [float(str(place)) for place in grid[along]]
    figure, axes = sl.plots.panels(len(grid["c"]) // 3 + 1, 3, height=2.3)
    for own, c in zip(axes, grid["c"], strict=False):
        dodge = (max(places) - min(places)) / 100
        sl.plots.lines(own, results.select("test error", c=c), along, dodge)
        own.set(title=f"C = {c:g}", xlabel=name, xticks=places, ylim=(0, None))
    for own in axes[::3]:
        own.set_ylabel("test error")
    for own in axes[len(grid["c"]) :]:
        own.set_axis_off()
    title = f"Mean and standard error\nof {results.config.trials} trials"
    axes[-1].legend(*axes[0].get_legend_handles_labels(), loc="center", title=title)
    return figure


def validation_figure(results: sl.runner.Results) -> Figure:
    """Every width on the left, and the two best on the right."""
    figure, (whole, close) = sl.plots.panels(1, 2, height=3.6)
    rows = results.select("CV error")
    widths = rows["point"].map(lambda point: point["width"])
    best = rows["mean"].groupby(widths).mean().nsmallest(2).index
    for own, shown in ((whole, rows), (close, rows[widths.isin(best)])):
        sl.plots.lines(own, shown, "width")
        own.set(xscale="log", xlabel="kernel width σ")
        sl.plots.ticks(own, widths[shown.index].unique())
    whole.set(
        ylabel="cross-validation error",
        title=f"Mean and standard error of {results.config.trials} trials",
    )
    close.set(title="The two best widths")
    sl.plots.legend_below(figure, whole, 3)
    return figure

"""Tables 3.2 to 3.4: the graph classifier's six variants under three kinds of selection."""

import itertools
from typing import Literal

import jax
import numpy as np
from jax import Array
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist

import shiftlab as sl
from shiftlab.datasets import SelectedGaussians

FROM_CV, LEAST = "error from CV", "min. test error"
LOSSES: tuple[Literal["SL", "RL1", "RL2"], ...] = ("SL", "RL1", "RL2")
REGULARIZERS: tuple[Literal["SR", "AR"], ...] = ("SR", "AR")


def density(x: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """A Gaussian estimate, as wide as the mean distance to neighbour number log n + 10."""
    rank = round(np.log(len(sample)) + 10)
    width = np.partition(cdist(sample, sample), rank)[:, rank].mean()
    return np.exp(-cdist(x, sample, "sqeuclidean") / (2 * width**2)).mean(axis=1) / width**2


def trial(
    key: Array,
    *,
    selection: Literal["random", "covariate", "general"],
    unlabelled: Literal[1, 2],
    size: int,
    neighbors: list[int],
    smoothness: list[float],
    folds: int,
) -> dict:
    drawing, fitting = jax.random.split(key)
    draw = SelectedGaussians(selection).draw(drawing, size, rejected=unlabelled == 2)
    x, y, selected = jax.device_get(draw)
    x_train, x_test, y_test = x[selected], x[~selected], y[~selected]
    ratio = density(x_train, x if unlabelled == 2 else x_test) / density(x_train, x_train)
    results = {}
    for regularizer, loss in itertools.product(REGULARIZERS, LOSSES):
        model = sl.bias.graph_classifier(
            x_train,
            y[selected],
            x_test,
            loss=loss,
            regularizer=regularizer,
            neighbors=neighbors,
            smoothness=smoothness,
            folds=folds,
            importance=ratio,
            standardize=False,
            tolerance=1e-5,
            key=fitting,
        )
        errors = np.mean((model.candidates > 0) != (y_test > 0), axis=-1)
        chosen = np.mean(model.test_labels != y_test)
        results[f"{loss}+{regularizer}"] = {LEAST: errors.min(), FROM_CV: chosen}
    return results


def figure(results: sl.runner.Results) -> Figure:
    figure, axes = sl.plots.panels(1, 2, sharey=True)
    for own, metric in zip(axes, (LEAST, FROM_CV), strict=True):
        sl.plots.bars(own, results.select(metric))
        own.set_title(metric[0].upper() + metric[1:])
    axes[0].set_ylabel("test error, % (ticks: the book)")
    sl.plots.legend_below(figure, axes[0], 6)
    return figure


def _gaps(results: sl.runner.Results, pairs: list[tuple[str, str]]) -> list[tuple]:
    """Each pair's difference in the error from CV, its margin and its words, for both types."""
    gaps = [
        (results.gap(FROM_CV, first, second, **point), f"{first} − {second}", point["unlabelled"])
        for point in results.config.points
        for first, second in pairs
    ]
    return [
        (*gap, f"{pair} is {gap.mean:.2f} ± {gap.margin:.2f} on type {n}") for gap, pair, n in gaps
    ]


def _alike(results: sl.runner.Results, pairs: list[tuple[str, str]]) -> tuple[bool, str]:
    gaps = _gaps(results, pairs)
    differing = sum(abs(mean) > margin for mean, margin, _ in gaps)
    clearest = max(gaps, key=lambda gap: abs(gap[0]) - gap[1])[2]
    return differing == 0, f"{differing} of {len(gaps)} pairs differ; at most, {clearest}"


def reweighting_changes_nothing(results: sl.runner.Results) -> tuple[bool, str]:
    return _alike(results, [(other, "SL+SR") for other in ("RL1+SR", "SL+AR", "RL1+AR")])


def dropping_labels_costs_nothing(results: sl.runner.Results) -> tuple[bool, str]:
    return _alike(results, [("RL2+SR", "SL+SR"), ("RL2+AR", "SL+AR")])


def none_beats_the_standard(results: sl.runner.Results) -> tuple[bool, str]:
    others = [method for method in results.values(FROM_CV) if method != "SL+SR"]
    gaps = _gaps(results, [(str(other), "SL+SR") for other in others])
    mean, margin, words = min(gaps, key=lambda gap: gap[0] + gap[1])
    return mean + margin >= 0, f"at best, {words}"


def dropping_labels_costs_a_little(results: sl.runner.Results) -> tuple[bool, str]:
    means = [gap[0] for gap in _gaps(results, [("RL2+SR", "SL+SR"), ("RL2+AR", "SL+AR")])]
    return 0 < min(means) <= max(means) < 1, f"RL2 − SL is {min(means):.2f} to {max(means):.2f}"


def adaptive_is_slightly_better(results: sl.runner.Results) -> tuple[bool, str]:
    gaps = _gaps(results, [("RL2+AR", "RL2+SR")])
    return all(-margin <= mean < 0 for mean, margin, _ in gaps), "; ".join(gap[2] for gap in gaps)


def rejected_rows_are_harder(results: sl.runner.Results) -> tuple[bool, str]:
    means = results.values(FROM_CV).groupby("setting").mean()
    rise = means.loc["unlabelled=2"] - means.loc["unlabelled=1"]
    return rise.min() > 0, f"type 2 − type 1 is {rise.min():.2f} to {rise.max():.2f}, by method"


def least_errors_are_alike(results: sl.runner.Results) -> tuple[bool, str]:
    means = [results.values(LEAST, **point).mean() for point in results.config.points]
    span = max(own.max() - own.min() for own in means)
    return span < 1, f"the methods' means span at most {span:.2f} points"

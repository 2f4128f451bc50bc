"""Figures 10.4 to 10.6: pairs of MNIST digits whose test images lose pixels."""

import functools
from typing import Literal, NamedTuple

import jax
import numpy as np
from jax import Array
from matplotlib.figure import Figure

import shiftlab as sl
from shiftlab.datasets import Labelled, mnist

Among = Literal["all pixels", "inked pixels"]
Pair = tuple[int, int]
Sizes = tuple[int, int, int]
ZERO, FOOLED = "optimum is w = 0", "taken for the other digit"

digits = functools.cache(mnist)


class Split(NamedTuple):
    train: Labelled
    holdout: Labelled
    test: Labelled


class Models(NamedTuple):
    """The solutions along a path, by k and then by c."""

    coef: np.ndarray
    intercept: np.ndarray
    zero: np.ndarray

    def errors(self, rows: Labelled) -> np.ndarray:
        """Where the optimum is w = 0, what the solver leaves is noise: count those as guesses."""
        scores = self.coef @ rows.x.T + self.intercept[..., None]
        return np.where(self.zero, 0.5, np.mean((scores > 0) != (rows.y > 0), axis=-1))


def load() -> Labelled:
    return digits()


def seed_of(key: Array) -> int:
    return int(jax.random.bits(key, dtype=np.uint32))


def split(seed: int, pair: Pair, sizes: Sizes) -> Split:
    """Training, holdout and test images, half of each digit. The second digit has y = +1."""
    (x, digit), rng = digits(), np.random.default_rng([seed, *pair])
    ends = np.cumsum(sizes) // 2
    halves = [np.split(rng.permutation(np.flatnonzero(digit == d)), ends)[:3] for d in pair]
    parts = map(np.concatenate, zip(*halves, strict=True))
    return Split(*(Labelled(x[own], np.where(digit[own] == pair[1], 1, -1)) for own in parts))


def damaged(rows: Labelled, count: int, among: Among, rng: np.random.Generator) -> Labelled:
    """The images, each with `count` random pixels set to 0."""
    order = rng.random(rows.x.shape, np.float32) + (among == "inked pixels") * (rows.x == 0)
    if count == 0:
        return rows
    return Labelled(rows.x * (order > np.partition(order, count - 1)[:, [count - 1]]), rows.y)


def is_zero(model: sl.robust.RobustClassifier, c: float, rows: int) -> bool:
    """Whether the fit is no better than w = 0, at which every row has a loss of 1."""
    return float(model.objective) >= c * rows * (1 - 1e-6)


@functools.cache  # training does not depend on the deletions, so all grid points share it
def train(seed: int, pair: Pair, sizes: Sizes, k: tuple[int, ...], c: tuple[float, ...]) -> Models:
    models = sl.robust.path(*split(seed, pair, sizes).train, k=k, c=c)
    fields = [
        (model.function.coef, model.function.intercept, is_zero(model, own, sizes[0]))
        for model, own in zip(models, c * len(k), strict=True)
    ]
    stacks = map(np.array, zip(*fields, strict=True))
    return Models(*(stack.reshape(len(k), len(c), *stack.shape[1:]) for stack in stacks))


def errors(
    models: Models, seed: int, pair: Pair, sizes: Sizes, deleted: int, among: Among
) -> tuple[np.ndarray, np.ndarray]:
    """For each k, the holdout and test errors at the c that is best on the holdout images."""
    rng = np.random.default_rng([seed, *pair, 1])
    holdout, test = (
        models.errors(damaged(rows, deleted, among, rng)) for rows in split(seed, pair, sizes)[1:]
    )
    return holdout.min(axis=1), test[np.arange(len(test)), holdout.argmin(axis=1)]


def trial(
    key: Array,
    *,
    data: Labelled,
    pairs: list[Pair],
    sizes: Sizes,
    k: tuple[int, ...],
    c: tuple[float, ...],
    among: Among,
    deleted: int,
) -> dict:
    """Figure 10.5: means over the pairs. The first k must be 0, which is the SVM."""
    if k[0] != 0:
        raise sl.errors.InputError(f"k must start with 0, which is the SVM, not with {k[0]}.")
    seed, found = seed_of(key), []
    for pair in pairs:
        holdout, test = errors(train(seed, pair, sizes, k, c), seed, pair, sizes, deleted, among)
        found.append((test[0], test[holdout.argmin()], k[holdout.argmin()]))
    svm, fdrop, best = np.mean(found, axis=0)
    return {"SVM": {"error": svm}, "FDROP": {"error": fdrop, "chosen K": best}}


def trial_by_k(
    key: Array,
    *,
    data: Labelled,
    pair: Pair,
    sizes: Sizes,
    k: tuple[int, ...],
    c: tuple[float, ...],
    among: Among,
    deleted: int,
) -> dict:
    """Figure 10.6: the test error at every k."""
    models = train(seed := seed_of(key), pair, sizes, k, c)
    test = errors(models, seed, pair, sizes, deleted, among)[1]
    return {
        "FDROP": {f"% error at K = {own}": 100 * error for own, error in zip(k, test, strict=True)}
    }


def attacked(
    key: Array, pair: Pair, sizes: Sizes, k: int, c: float, deleted: int
) -> tuple[Split, np.ndarray, bool]:
    """The images, the training images after their worst deletions, and whether w is 0."""
    parts = split(seed_of(key), pair, sizes)
    model = sl.robust.fdrop(*parts.train, k=k, c=c)
    lost = np.asarray(sl.robust.deleted(model, *parts.train, k=deleted))
    return parts, parts.train.x * ~lost, is_zero(model, c, sizes[0])


def trial_of_attack(
    key: Array, *, data: Labelled, pair: Pair, sizes: Sizes, k: int, c: float, deleted: int
) -> dict:
    """Figure 10.4. The judge is the nearest of the images that the model has not seen."""
    (own, *unseen), worst, zero = attacked(key, pair, sizes, k, c, deleted)
    x, y = map(np.concatenate, zip(*unseen, strict=True))
    chance = damaged(own, deleted, "inked pixels", np.random.default_rng(seed_of(key))).x

    def fooled(images: np.ndarray) -> float:
        nearest = np.argmax(images @ x.T / np.linalg.norm(x, axis=1), axis=1)
        return np.mean(y[nearest] != own.y)

    return {
        "adversary": {FOOLED: fooled(worst), ZERO: float(zero)},
        "random ink": {FOOLED: fooled(chance)},
    }


def best_k_grows(results: sl.runner.Results, among: Among) -> tuple[bool, str]:
    chosen = results.select("chosen K", among=among)["mean"]
    return chosen.is_monotonic_increasing, "mean K: " + ", ".join(f"{own:.1f}" for own in chosen)


def best_k_is_25(results: sl.runner.Results, among: Among) -> tuple[bool, str]:
    curve = results.curves("% error at K = ", among=among)["FDROP"]
    best = curve.idxmin()
    return best == 25, f"the lowest error is {curve[best]:.1f}%, at K = {best:g}"


best_k_grows_among_all = functools.partial(best_k_grows, among="all pixels")
best_k_grows_among_inked = functools.partial(best_k_grows, among="inked pixels")
best_k_is_25_among_all = functools.partial(best_k_is_25, among="all pixels")
best_k_is_25_among_inked = functools.partial(best_k_is_25, among="inked pixels")


def figure(results: sl.runner.Results) -> Figure:
    readings = results.config.grid["among"]
    figure, axes = sl.plots.panels(1, len(readings), height=3)
    for own, among in zip(axes, readings, strict=True):
        sl.plots.lines(own, results.select("error", among=among), "deleted")
        own.set(title=f"Deleted among {among}", xlabel="deleted pixels", ylabel="test error, %")
        low, high = own.get_ylim()
        own.set_ylim(low, high + 0.3 * (high - low))  # room for the inset
        inset = own.inset_axes((0.16, 0.62, 0.36, 0.34))
        inset.set_prop_cycle(color=sl.plots.COLORS[1:])
        sl.plots.lines(inset, results.select("chosen K", among=among), "deleted")
        inset.set(xlabel="", ylabel="chosen K")
    axes[0].legend(loc="lower right")
    return figure


def figure_by_k(results: sl.runner.Results) -> Figure:
    figure, (axes,) = sl.plots.panels()
    figure.set_figwidth(4)
    rows = results.summary
    rows = rows.assign(
        method=[f"among {point['among']}" for point in rows["point"]],
        point=[{"K": int(metric.split()[-1])} for metric in rows["metric"]],
    )
    sl.plots.lines(axes, rows, "K")
    axes.set(ylabel="test error, %", yscale="log")
    axes.set_yticks([2, 5, 10, 20, 50], ["2", "5", "10", "20", "50"])
    axes.set_yticks([], minor=True)
    axes.legend(title="Pixels deleted")
    return figure


def figure_of_attack(results: sl.runner.Results) -> Figure:
    """One training image of each pair's first digit, in the first trial."""
    config = results.config
    pairs, strengths = (np.array(config.grid[name]).tolist() for name in ("pair", "k"))
    figure, axes = sl.plots.panels(len(pairs), 1 + len(strengths), height=1.6)
    figure.set_figwidth(1.7 * (1 + len(strengths)))
    key, panels = results.first_key(), []
    settings: dict = config.settings
    for pair in pairs:
        found = [attacked(key, tuple(pair), k=k, **settings) for k in strengths]
        panels.append((found[0][0].train.x[0], f"{pair[0]}, against {pair[1]}"))
        for k, (_, worst, zero) in zip(strengths, found, strict=True):
            panels.append((worst[0], f"trained at K = {k}" + zero * ": w = 0"))
    for own, (image, title) in zip(axes, panels, strict=True):
        own.imshow(image.reshape(28, 28), cmap="gray_r", vmin=0, vmax=1)
        own.set_title(title)
        own.set_axis_off()
    return figure

"""Figure 9.1: the integrated classifier against two-stage baselines, on three kinds of data."""

import itertools
from functools import partial
from typing import Any, Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import Array
from matplotlib.figure import Figure
from printed_kmm import printed_kmm

import shiftlab as sl
from shiftlab.datasets import Labelled

Name = Literal["spam stand-in", "text stand-in", "land mines"]
METHODS = ("i.i.d.", "two-stage LR", "KMM", "KDE", "integrated log", "integrated exp")
GAIN = "gain over i.i.d."


class Sample(NamedTuple):
    """Labelled rows in float32, which is ample for an AUC; `live` is 0 on padding."""

    x: np.ndarray
    y: np.ndarray
    live: np.ndarray

    @staticmethod
    def of(x: np.ndarray, y: np.ndarray, rows: int) -> "Sample":
        index, live = np.arange(rows) % len(y), np.arange(rows) < len(y)
        return Sample(
            x[index].astype(np.float32), y[index].astype(np.int32), live.astype(np.float32)
        )


Task = tuple[Sample, Sample]


class Panel(NamedTuple):
    tasks: list[Task]
    kernel: sl.kernels.Kernel
    variances: np.ndarray  # for each method, the classifier's and the selector's


def mine_tasks(tuning_pairs: int) -> tuple[list[Task], list[Task]]:
    """Every ordered pair of fields, shuffled once: the first few tune, and the rest report."""
    fields = sl.datasets.land_mines()
    samples = [Sample.of(x, y, max(len(field.y) for field in fields)) for x, y in fields]
    pairs = list(itertools.permutations(samples, 2))
    tasks = [pairs[place] for place in np.random.RandomState(0).permutation(len(pairs))]
    return tasks[:tuning_pairs], tasks[tuning_pairs:]


def text_task(train: Labelled, test: Labelled, inverse_frequency: bool) -> Task:
    """Word counts as unit vectors, in as many dimensions as there are rows: the linear kernel."""
    x = scipy.sparse.vstack([train.x, test.x], format="csr")
    if inverse_frequency:
        x = x.multiply(np.log(x.shape[0] / np.maximum((x > 0).sum(axis=0), 1)))
    else:
        x = (x > 0).astype(float)
    gram = (x @ x.T).toarray()
    lengths = np.sqrt(np.maximum(gram.diagonal(), 1e-12))
    rows = np.linalg.cholesky(gram / np.outer(lengths, lengths) + 1e-9 * np.eye(len(gram)))
    first, second = np.split(rows.round(6), [len(train.y)])
    return Sample.of(first, train.y, len(first)), Sample.of(second, test.y, len(second))


def spam_tasks() -> tuple[list[Task], list[Task]]:
    tuning, reported = (
        [text_task(train, inbox, False) for inbox in inboxes]
        for train, inboxes in (sl.datasets.spam_inboxes(tuning) for tuning in (True, False))
    )
    return tuning, reported


def news_tasks() -> tuple[list[Task], list[Task]]:
    tuning = sl.datasets.newsgroups("comp.sys.ibm.pc.hardware", "comp.sys.mac.hardware")
    reported = sl.datasets.newsgroups("rec.sport.baseball", "rec.sport.hockey")
    return [text_task(*tuning, True)], [text_task(*reported, True)]


def auc(scores: Array, sample: Sample) -> Array:
    pairs = jnp.outer(sample.live * (sample.y > 0), sample.live * (sample.y < 0))
    return jnp.sum(pairs * (1 + jnp.sign(scores[:, None] - scores[None]))) / (2 * jnp.sum(pairs))


@eqx.filter_jit
def compare(
    key: Array, task: Task, kernel: sl.kernels.Kernel, variances: np.ndarray, size: int
) -> Array:
    """Each method's AUC on all test rows, having seen `size` of them unlabelled; NaN on failure."""
    (x, y, live), test = task
    seen = jax.random.choice(key, test.x, (size,), replace=False, p=test.live / test.live.sum())
    n, d = live.sum(), x.shape[1]
    kmm = printed_kmm(x, seen, kernel=kernel, train_weights=live)
    deviation = jnp.sqrt(jnp.mean(jnp.average((x - live[None] @ x / n) ** 2, axis=0, weights=live)))
    silverman = sl.kernels.Gaussian(deviation * (4 / ((d + 2) * n)) ** (1 / (d + 4)))
    kde = sl.weights.kde(x, seen, kernel=silverman, train_weights=live)
    learners: list[tuple[Any, Any]] = [
        (partial(sl.joint.two_stage, weights=live), True),
        (sl.joint.two_stage, True),
        (partial(sl.joint.two_stage, weights=kmm.weights), kmm.converged),
        (partial(sl.joint.two_stage, weights=kde.weights), kde.converged),
        (partial(sl.joint.integrated, loss=sl.losses.logistic), True),
        (sl.joint.integrated, True),
    ]
    results, shared = [], {"kernel": kernel, "train_weights": live, "classes": (-1, 1)}
    for (learn, weighed), (w, v) in zip(learners, variances, strict=True):
        model = learn(x, y, seen, classifier_variance=w, selector_variance=v, **shared)
        results.append(
            jnp.where(model.converged & weighed, auc(model.decision(test.x), test), jnp.nan)
        )
    return jnp.stack(results)


def load(panel: list[Name], variances: list[float], tuning_size: int, tuning_pairs: int) -> dict:
    """Each panel's tasks, with every method's variances tuned on tasks that are not reported."""
    grid, panels = np.array(list(itertools.product(variances, repeat=2)), np.float32), {}
    for name in panel:
        builders = {"spam stand-in": spam_tasks, "text stand-in": news_tasks}
        tuning, tasks = builders.get(name, partial(mine_tasks, tuning_pairs))()
        kernel = sl.kernels.Linear() if name in builders else sl.kernels.Gaussian(0.3**0.5)
        scores = [
            [
                compare(
                    jax.random.key(place),
                    task,
                    kernel,
                    np.tile(pair, (len(METHODS), 1)),
                    tuning_size,
                )
                for place, task in enumerate(tuning)
            ]
            for pair in grid
        ]
        best = np.nan_to_num(np.array(scores)).mean(axis=1).argmax(axis=0)
        panels[name] = Panel(tasks, kernel, grid[best])
    return panels


def trial(key: Array, *, number: int, data: dict, panel: Name, unlabelled: int) -> dict:
    tasks, kernel, variances = data[panel]
    aucs = np.asarray(
        compare(key, tasks[number % len(tasks)], kernel, variances, unlabelled), float
    )
    gains = (aucs - aucs[0]) / (1 if panel == "land mines" else 1 - aucs[0])
    return {
        method: {GAIN: gain, "AUC": own, "classifier variance": w, "selector variance": v}
        for method, gain, own, (w, v) in zip(METHODS, gains, aucs, variances, strict=True)
    }


def leads(results: sl.runner.Results, method: str) -> tuple[bool, str]:
    """Whether `method` beats the four others on land mines, averaged over the sizes."""
    others = [other for other in METHODS if other not in ("KMM", "integrated exp")]
    gaps = {other: results.gap("AUC", method, other, panel="land mines") for other in others}
    other, gap = min(gaps.items(), key=lambda entry: entry[1].mean - entry[1].margin)
    return gap.sign > 0, f"at worst, {method} − {other} is {gap}"


exponential_leads = partial(leads, method="integrated exp")
kmm_leads = partial(leads, method="KMM")


def figure(results: sl.runner.Results) -> Figure:
    figure, axes = sl.plots.panels(2, 2)
    grid = results.config.grid
    for own, name in zip(axes, grid["panel"], strict=False):
        rows = results.select(GAIN, panel=name)
        sl.plots.lines(own, rows, "unlabelled")
        if len(far := rows[rows["mean"] < -2]):
            shown = rows["mean"].drop(far.index)
            own.set_ylim(shown.min() - 0.1, shown.max() + 0.05)
            names = ", ".join(far["method"].unique())
            note = f"{names} is off the scale, near {far['mean'].mean():.0f}"
            own.text(0.98, 0.03, note, ha="right", transform=own.transAxes)
        base = results.select("AUC", panel=name).query("method == 'i.i.d.'")["mean"].mean()
        gain = "increase of AUC" if name == "land mines" else "reduction of 1 − AUC"
        own.set(xscale="log", xlabel="unlabelled test rows", ylabel=gain)
        own.set_title(f"{str(name).capitalize()} (i.i.d. AUC {base:.3f})")
        sl.plots.ticks(own, grid["unlabelled"])
    for own in axes[len(grid["panel"]) :]:
        own.set_axis_off()
    axes[-1].legend(
        *axes[0].get_legend_handles_labels(), loc="center", title="Mean and standard error"
    )
    return figure

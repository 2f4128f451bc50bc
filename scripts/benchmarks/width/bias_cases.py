"""Selection bias. The graph's rows are those of both samples together."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace as Problem

import numpy as np

from benchmarks.width import Case, Side, data

NEIGHBORS, SMOOTHNESS = (5, 10, 20, 40), (1e-4, 1e-2, 1.0, 1e2, 1e4)

baseline = partial(Side, library="benchmarks.width.bias_baselines")


def selected(rows: int) -> Problem:
    """A linear target of eight columns, seen by a probit of all twelve with a correlated error."""
    z, (first, second) = data.clusters(rows).x, np.random.default_rng(1).normal(size=(2, rows))
    y = z[:, :8].sum(axis=1) / 3 + 0.4 * first + second
    return Problem(x=z[:, :8].copy(), y=y, selected=z[:, 6:].sum(axis=1) / 3 + first > 0, z=z)


def heckman(method: str) -> Case:
    def ours(sl: Problem, p: Problem) -> np.ndarray:
        return sl.bias.heckman(p.x, p.y, p.selected, selection_features=p.z, method=method).coef

    name = "statsmodels" if method == "two-step" else "statsmodels, then SciPy's BFGS"
    peer = baseline(lambda b, p: b.heckman(p.x, p.y, p.selected, p.z, method), name)
    return Case(f"bias.heckman, {method}", Side(ours), [peer], problem=selected)


def graph(variant: str, ks: tuple, mus: tuple, most: int) -> Case:
    def ours(sl: Problem, p: Problem) -> np.ndarray:
        settings = {"neighbors": ks, "smoothness": mus, "regularizer": "SR", "standardize": False}
        return sl.bias.graph_classifier(p.x, p.label, p.x_test, **settings).candidates

    def peer(solver: str, b: Problem, p: Problem) -> np.ndarray:
        return b.graph(p.x, 2.0 * p.label - 1, p.x_test, ks, mus, getattr(b, solver))[0]

    return Case(
        f"bias.graph_classifier, {variant}",
        Side(ours, most=most),
        [
            baseline(partial(peer, "superlu"), "scikit-learn, SuperLU", most=200),
            baseline(partial(peer, "conjugate_gradients"), "scikit-learn, SciPy's CG", most=most),
        ],
        problem=lambda rows: data.clusters(rows // 2),
    )


def chances(rows: int) -> Problem:
    """Two columns of numbers between 0 and 1, which every formula of chapter 3 accepts."""
    first, second = np.random.default_rng(rows).random((2, rows))
    return Problem(a=first, b=second)


def formula(name: str, body: Callable, arguments: int = 2) -> Case:
    """Like ours, the baseline refuses numbers that are out of range."""

    def peer(_: Problem, p: Problem) -> np.ndarray:
        arrays = (p.a, p.b)[:arguments]
        if not all(array.min() >= 0 and array.max() <= 1 for array in arrays):
            raise ValueError("out of range")
        return body(*arrays)

    return Case(
        f"bias.{name}",
        Side(lambda sl, p: getattr(sl.bias, name)(*(p.a, p.b)[:arguments])),
        [Side(peer, "NumPy: a range check and the formula", "numpy")],
        problem=chances,
    )


def excess_risk(p: np.ndarray, index: np.ndarray) -> float:
    seen = 2 * p - 1
    true = (seen - index) / (1 - seen * index)
    return np.mean(abs(true) * (seen * true < 0))


CASES = [
    heckman("two-step"),
    heckman("ml"),
    graph("one fit", (10,), (1.0,), 100_000),
    graph("search", NEIGHBORS, SMOOTHNESS, 5000),
    formula("selection_index", lambda a, b: (a - b) / (a + b)),
    formula("correct", lambda p, s: (up := p * (1 - s)) / (up + (1 - p) * (1 + s))),
    formula("threshold", lambda s: (1 + s) / 2, 1),
    formula("agrees", lambda p, s: (seen := 2 * p - 1) * (seen - s) >= 0),
    formula("excess_risk", excess_risk),
    formula("excess_risk_bound", lambda p, most: np.mean(most * (abs(2 * p - 1) < most))),
    formula("probability_range", lambda p, c: (least := p * c, least + 1 - c)),
    formula("safe_region", lambda p, c: abs(2 * p - 1) * c >= 1 - c),
]

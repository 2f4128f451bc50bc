"""FDROP, and what an adversary does to a classifier."""

from functools import partial
from types import SimpleNamespace as Problem
from typing import Any

import numpy as np

from benchmarks.width import Case, Side, data
from benchmarks.width.models_cases import coefficients
from benchmarks.width.texts import texts

K, KS, CS = 1, [1, 2], [0.1, 1.0]

baseline = partial(Side, library="benchmarks.width.robust_baselines")
liblinear = partial(baseline, name="LIBLINEAR")
clarabel = partial(baseline, name="Clarabel", most=5000)
partition = partial(baseline, name="NumPy: partition")


def margins(p: Problem, coef: np.ndarray, k: int) -> np.ndarray:
    """After the worst k deletions, with no intercept."""
    if k == 0:
        return np.where(p.label, 1, -1) * (p.x @ coef)
    parts = np.where(p.label, 1, -1)[:, None] * p.x * coef
    return np.partition(parts, -k, axis=1)[:, :-k].sum(axis=1)


def objective(p: Problem, w: np.ndarray, k: int = 0) -> float:
    """(10.3) for each row, of the coefficients followed by the intercept."""
    left = margins(p, w[:-1], k) + np.where(p.label, 1, -1) * w[-1]
    return float(w @ w / 2 + np.maximum(1 - left, 0).sum()) / p.rows


def many_classes(p: Problem, w: np.ndarray) -> float:
    """The same for Crammer and Singer's loss, with no intercept."""
    scores, own = p.x @ w.T, np.eye(len(w), dtype=bool)[p.cluster]
    return float(np.sum(w**2) / 2 + np.sum((scores + ~own).max(axis=1) - scores[own])) / p.rows


def signed(rows: int) -> Problem:
    p = data.clusters(rows)
    p.sign, p.coef = np.where(p.label, 1, -1), np.linalg.lstsq(p.x, p.y)[0]
    return p


def attacked(name: str, theirs: Any) -> Case:
    def fit(sl: Any, p: Problem) -> None:
        import equinox

        model = sl.models.logistic(p.x[:200], p.label[:200], intercept=False)
        p.model = equinox.tree_at(lambda own: own.function.coef, model, p.coef.astype(np.float32))

    ours = Side(lambda sl, p: getattr(sl.robust, name)(p.model, p.x, p.label, k=2), setup=fit)
    return Case(f"robust.{name}", ours, [partition(theirs)], problem=signed)


plain = Side(lambda sl, p: coefficients(sl.robust.fdrop(p.x, p.label, k=0)))
svm = liblinear(lambda b, p: coefficients(b.hinge().fit(p.x, p.label)))
program = clarabel(lambda b, p: b.clarabel(p.x, p.label, K))

CASES = [
    Case("robust.fdrop, k = 0", plain, [svm], error=objective),
    Case("robust.fdrop, k = 0, sparse", plain, [svm], problem=texts, error=objective),
    Case(
        "robust.fdrop, k = 0, 4 classes",
        Side(lambda sl, p: sl.robust.fdrop(p.x, p.cluster, k=0, intercept=False).coef.T),
        [
            liblinear(
                lambda b, p: (
                    b.hinge(multi_class="crammer_singer", fit_intercept=False)
                    .fit(p.x, p.cluster)
                    .coef_
                ),
                most=5000,
            )
        ],
        error=many_classes,
    ),
    Case(
        "robust.fdrop",
        Side(lambda sl, p: coefficients(sl.robust.fdrop(p.x, p.label, k=K))),
        [program],
        error=partial(objective, k=K),
    ),
    Case(
        "robust.dual",
        Side(lambda sl, p: sl.robust.dual(p.x, p.label, k=K).objective / p.rows),
        [clarabel(lambda b, p: objective(p, b.clarabel(p.x, p.label, K), K))],
    ),
    Case(
        "robust.path",
        Side(lambda sl, p: coefficients(sl.robust.path(p.x, p.label, k=KS, c=CS)[1])),
        [clarabel(lambda b, p: [b.clarabel(p.x, p.label, k, c) for k in KS for c in CS][1])],
        error=partial(objective, k=KS[0]),
    ),
    Case(
        "robust.select",
        Side(
            lambda sl, p: (
                sl.robust.select(p.x, p.label, k=KS, c=CS, holdout=(p.x_test, p.label_test)).scores
            ),
        ),
        [clarabel(lambda b, p: b.select(p, KS, CS))],
    ),
    Case(
        "robust.worst_case_hinge",
        Side(lambda sl, p: sl.robust.worst_case_hinge(p.coef, p.x, p.sign, k=2)),
        [partition(lambda b, p: np.maximum(1 - margins(p, p.coef, 2), 0))],
        problem=signed,
    ),
    attacked("worst_case_accuracy", lambda b, p: np.mean(margins(p, p.coef, 2) > 0)),
    attacked("deleted", lambda b, p: b.deleted(p, 2)),
    attacked("attack", lambda b, p: np.where(b.deleted(p, 2), 0, p.x)),
]

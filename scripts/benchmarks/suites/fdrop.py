"""FDROP beside its quadratic program in Clarabel, and beside LIBLINEAR at K = 0.

Every objective is computed here, from the returned coefficients. Its excess is over the lower bound
of a run of shiftlab at a tenth of the tolerance.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.sparse as sp

from benchmarks.harness import head, measure, peers_python, row

VOCABULARY = 206_908
DIGITS = {"100": (100, (4, 7)), "500": (500, (4, 7)), "100-3v5": (100, (3, 5))}
STEPS = 40


def pack(x: Any, y: np.ndarray, **settings: Any) -> dict:
    x = sp.csr_array(x)
    parts = {"data": x.data, "indices": x.indices, "indptr": x.indptr, "shape": x.shape}
    return parts | {"y": y} | settings


def _rows(p: SimpleNamespace) -> Any:
    x = sp.csr_array(
        (p.data, p.indices.astype(np.int32), p.indptr.astype(np.int32)), tuple(p.shape)
    )
    return x.toarray() if p.intercept else x  # the images are dense, and the emails sparse


def ours(p: SimpleNamespace, **options: Any) -> Callable[[], dict]:
    import shiftlab as sl

    x, fit = _rows(p), sl.robust.fdrop
    chosen = sl.solvers.BundleOptions(**options) if options else None

    def call() -> dict:
        model = fit(x, p.y, k=p.k, c=p.c, intercept=p.intercept, options=chosen)
        w = np.append(model.coef, model.function.intercept)
        return {
            "w": w,
            "steps": model.steps,
            "bound": float(model.objective) / (1 + float(model.gap)),
        }

    return call


def plain(p: SimpleNamespace) -> Callable[[], dict]:
    return ours(p, stabilize=False, cuts=256)


def fixed_steps(p: SimpleNamespace) -> Callable[[], dict]:
    return ours(p, tolerance=1e30, min_steps=STEPS)


def clarabel(p: SimpleNamespace) -> Callable[[], dict]:
    """(10.9) with t eliminated, and a v for nonzero pixels only: z ≥ 0 stands for the others."""
    import clarabel

    x = sp.coo_array(_rows(p))
    (n, d), m, entry = x.shape, x.nnz, np.arange(x.nnz)

    def call() -> dict:
        owner = sp.csr_array((np.ones(m), (entry, x.row)), (m, n))
        contribution = sp.csr_array((p.y[x.row] * x.data, (entry, x.col)), (m, d + 1))
        margin = sp.diags_array(p.y.astype(float)) @ sp.hstack([x, np.ones((n, 1))])
        one = sp.eye_array(n)
        # The unknowns are w, ξ, z and v.
        upper = sp.block_array(
            [[-margin, -one, p.k * one, owner.T], [contribution, None, -owner, -sp.eye_array(m)]]
        )
        rows = sp.vstack([upper, -sp.eye_array(2 * n + m, upper.shape[1], k=d + 1)], format="csc")
        sides = np.r_[-np.ones(n), np.zeros(rows.shape[0] - n)]
        square = sp.diags_array(np.r_[np.ones(d + 1), np.zeros(2 * n + m)], format="csc")
        linear = np.r_[np.zeros(d + 1), np.full(n, p.c), np.zeros(n + m)]
        settings = clarabel.DefaultSettings()
        settings.verbose, settings.tol_gap_rel, settings.tol_feas = False, 1e-3, 1e-4
        cones = [clarabel.NonnegativeConeT(len(sides))]
        found = clarabel.DefaultSolver(square, linear, rows, sides, cones, settings).solve()
        return {"w": np.array(found.x[: d + 1]), "steps": found.iterations}

    return call


def liblinear(p: SimpleNamespace) -> Callable[[], dict]:
    from sklearn.svm import LinearSVC

    x, model = _rows(p), LinearSVC(loss="hinge", C=p.c, fit_intercept=False, tol=0.01)
    return lambda: {"w": np.append(model.fit(x, p.y).coef_, 0), "steps": model.n_iter_}


def _objective(p: SimpleNamespace, w: np.ndarray) -> float:
    w, loss = w.astype(float), 0.0
    for y, start, end in zip(p.y, p.indptr, p.indptr[1:], strict=False):
        parts = np.sort(np.r_[y * p.data[start:end] * w[p.indices[start:end]], np.zeros(p.k)])
        loss += max(1 - y * w[-1] - parts[: len(parts) - p.k].sum(), 0)
    return w @ w / 2 + p.c * loss


def _images(count: int, pair: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    from shiftlab.datasets.digits import mnist

    x, digit = mnist()
    chosen = np.concatenate([np.flatnonzero(digit == own)[: count // 2] for own in pair])
    return x[chosen].astype(float), np.where(digit[chosen] == pair[1], 1, -1)


def _emails() -> tuple[Any, np.ndarray]:
    """Task A's tuning emails, half public and half from an inbox, at the book's width."""
    from sklearn.preprocessing import normalize

    from shiftlab.datasets.text import spam_task_a

    public, (inbox,) = spam_task_a(tuning=True)
    x = sp.vstack([public.x[-2000:], inbox.x[:2000]], format="csr")
    x.resize(4000, VOCABULARY)
    return normalize((x > 0).astype(float)), np.r_[public.y[-2000:], inbox.y[:2000]]


def _compare(job: str, problem: dict, others: dict[str, Path | str]) -> None:
    sides = {"ours": sys.executable} | others
    runs = {
        name: measure(python, f"suites.fdrop:{name}", problem) for name, python in sides.items()
    }
    p = SimpleNamespace(**problem)
    bound = ours(p, tolerance=1e-4)()["bound"]
    for name, run in runs.items():
        times = (
            f"{run['first']:.2f}",
            f"{run['warm']:.3g}",
            f"{run['warm'] / runs['ours']['warm']:.3g}",
        )
        excess = f"{_objective(p, run['w']) / bound - 1:.3%}"
        name = {"ours": "shiftlab", "plain": "shiftlab, plain BMRM"}.get(name, name)
        row(job, p.k, p.c, name, *times, run["steps"], f"{run['peak']:.0f}", excess)


def _growth() -> None:
    head("data", "rows", "nonzeros", "ms per step", "ns per nonzero")
    emails, labels = _emails()
    more = np.tile(np.arange(4000), 10)
    for name, x, y in [
        ("images", *_images(180, (4, 7))),
        ("images", *_images(1800, (4, 7))),
        ("emails", emails, labels),
        ("emails, ten times over", emails[more], labels[more]),
    ]:
        problem = pack(x, y, k=14, c=1.25, intercept=name == "images")
        run = measure(sys.executable, "suites.fdrop:fixed_steps", problem)
        step, nonzeros = run["warm"] / run["steps"], len(problem["data"])
        row(name, len(y), nonzeros, f"{1e3 * step:.3g}", f"{1e9 * step / nonzeros:.1f}")


def main(peers: Path | None, only: list[str]) -> None:
    """The cases are those of `DIGITS`, and plain, emails, spread and growth."""
    python, cases = (
        peers and peers_python(peers),
        only or [*DIGITS, "plain", "emails", "spread", "growth"],
    )
    head(
        "job",
        "K",
        "C",
        "library",
        "first call, s",
        "warm, s",
        "× ours",
        "steps",
        "peak MB",
        "excess",
    )
    for case in filter((DIGITS | {"plain": None}).__contains__, cases):
        count, pair = DIGITS.get(case, DIGITS["100"])
        others = (
            {"plain": sys.executable} if case == "plain" else {"clarabel": python} if python else {}
        )
        for c in (0.1, 1.0):
            problem = pack(*_images(count, pair), k=25, c=c, intercept=True)
            _compare(f"{count} images, {pair[0]} and {pair[1]}", problem, others)
    for k in (14, 0) if "emails" in cases else ():
        problem = pack(*_emails(), k=k, c=1.25, intercept=False)
        _compare("4,000 emails", problem, {"liblinear": python} if python and k == 0 else {})
    if "spread" in cases:  # the same entries in random columns, so that nearly all columns occur
        x, y = _emails()
        x.indices = np.random.default_rng(0).integers(VOCABULARY, size=x.nnz, dtype=x.indices.dtype)
        x = x.tocoo().tocsr()
        x.sum_duplicates()
        _compare("4,000 emails, spread", pack(x, y, k=14, c=1.25, intercept=False), {})
    if "growth" in cases:
        _growth()

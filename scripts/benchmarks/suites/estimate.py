"""The default estimator beside its peers. The cases are `tuning`, `unused`, `speed` and `scale`."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from benchmarks import problems, shifts
from benchmarks.harness import HERE, head, measure, peers_python, row
from shiftlab import weights

SEEDS = range(3)
FLOOR = 1e-3
"""A case's squared error counts as at least this, so that one exact answer cannot decide a mean."""


def _peer_weights(half: list[shifts.Shift], peers: Path) -> dict[tuple[str, int], dict]:
    """Each peer's weights by case and seed. They are kept, and found again only for new rows."""
    folder, paths = peers / "weights", {}
    folder.mkdir(parents=True, exist_ok=True)
    for shift in half:
        for seed in SEEDS:
            train, test = shift.draw(seed)
            rows = train.x[: shift.train_rows], test.x[: shift.test_rows]
            source, target = (folder / f"{shift.name} {seed}.{e}.npz" for e in ("rows", "peers"))
            if not source.exists() or not all(map(np.array_equal, np.load(source).values(), rows)):
                target.unlink(missing_ok=True)
                np.savez(source, *rows)
            paths[shift.name, seed] = target
    if not all(path.exists() for path in paths.values()):
        command = [peers_python(peers), "-m", "benchmarks.peer_weights", folder]
        subprocess.run(command, cwd=HERE.parent, check=True)
    return {key: dict(np.load(path)) for key, path in paths.items()}


def _judge(shift: shifts.Shift, seed: int, others: dict) -> dict[str, list[float]]:
    """By method: the weights' squared error, the risk estimate's miss, test error and failure."""
    (train, test), n = shift.draw(seed), shift.train_rows
    ours = weights.estimate(train.x[:n], test.x[: shift.test_rows]).weights
    truth = np.exp(train.log_ratio[:n])
    found = {"shiftlab": np.asarray(ours, float), "uniform": np.ones(n), **others, "true": truth}

    x, x_test = map(StandardScaler().fit(train.x).transform, (train.x, test.x))
    fixed = LogisticRegression(max_iter=1000).fit(x[n : n + 500], train.y[n : n + 500])
    wrong, risk = fixed.predict(x[:n]) != train.y[:n], 1 - fixed.score(x_test, test.y)

    def scores(own: np.ndarray) -> list[float]:
        failed = not 0 < own.sum() < np.inf
        own = np.ones(n) if failed else own / own.mean()
        model = LogisticRegression(max_iter=1000).fit(x[:n], train.y[:n], sample_weight=own)
        squared = np.mean((own - truth / truth.mean()) ** 2)
        return [squared, abs(np.mean(own * wrong) - risk), 1 - model.score(x_test, test.y), failed]

    return {name: scores(own) for name, own in found.items()}


def accuracy(half: list[shifts.Shift], peers: Path | None) -> None:
    others = _peer_weights(half, peers) if peers else {}
    runs = [[_judge(s, seed, others.get((s.name, seed), {})) for seed in SEEDS] for s in half]
    names = list(runs[0][0])
    table = np.array([[list(run.values()) for run in case] for case in runs])
    squared, miss, test_error, failed = np.moveaxis(table.mean(axis=1), -1, 0)

    head("shift", "rows", *names[:-1])
    for shift, errors in zip(half, squared, strict=True):
        cells = (f"{error:.3f}" if error < 100 else f"{error:.0f}" for error in errors[:-1])
        row(shift.name, f"{shift.train_rows:,} + {shift.test_rows:,}", *cells)

    if peers:  # an oracle, which knows the best peer for each case
        best = np.arange(len(half)), 2 + squared[:, 2:-1].argmin(axis=1)
        names.append("best peer of each case")
        squared, miss, test_error, failed = (
            np.c_[a, a[best]] for a in (squared, miss, test_error, failed)
        )
    logs = np.log(np.maximum(squared, FLOOR))
    means, shifted = np.exp(logs.mean(axis=0)), np.exp(logs[squared[:, 1] > 0].mean(axis=0))
    titles = "weight error", "× ours", "× ours, shifts only", "risk error, %", "test error, %"
    head("weights", *titles, "failed runs")
    for i, name in enumerate(names):
        ratios = f"{means[i] / means[0]:.1f}", f"{shifted[i] / shifted[0]:.1f}"
        cells = ("", "", "") if name == "true" else (f"{means[i]:.3f}", *ratios)
        percents = (f"{100 * a[:, i].mean():.2f}" for a in (miss, test_error))
        row(name, *cells, *percents, round(failed[:, i].sum() * len(SEEDS)))


def ours(p: SimpleNamespace) -> Callable[[], dict]:
    return lambda: {"weights": weights.estimate(p.x, p.x_test).weights}


def timing(sizes: list[int], peers: Path | None) -> None:
    head("rows of each sample", "library", "first call, s", "warm, s", "peak MB", "weight error")
    for size in sizes:
        problem = problems.build("gaussian", size)
        rows = {"x": problem["x"], "x_test": problem["x_test"]}
        runs = {"shiftlab": measure(sys.executable, "suites.estimate:ours", rows)}
        for peer in ("adapt_iwc", "adapt_kliep", "densratio_ulsif") if peers else ():
            runs[peer] = measure(peers_python(peers), "peer_weights:timed", rows | {"peer": peer})
        for library, run in runs.items():
            error = np.mean((run["weights"] / run["weights"].mean() - problem["truth"]) ** 2)
            times = f"{run['first']:.2f}", f"{run['warm']:.2g}"
            row(f"{size:,}", library, *times, f"{run['peak']:.0f}", f"{error:.2g}")


def main(peers: Path | None, only: list[str]) -> None:
    cases = {
        "tuning": lambda: accuracy(shifts.TUNING, peers),
        "unused": lambda: accuracy(shifts.UNUSED, peers),
        "speed": lambda: timing([2000], peers),
        "scale": lambda: timing([1_000_000], None),
    }
    for name, run in cases.items():
        if name in only or not only:
            run()

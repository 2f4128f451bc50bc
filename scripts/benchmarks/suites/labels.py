"""The estimated prior: speed and error beside QuaPy's EM, and the goodness-of-fit check."""

import sys
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from benchmarks.harness import head, measure, peers_python, row

SEPARATIONS = (1.0, 2.0, 4.0)


def draw(rng: np.random.Generator, rows: int, prior: np.ndarray, separation: float) -> tuple:
    """Rows of class k from N(separation·eₖ, I), their labels, and p(y | x) under equal shares."""
    y = rng.choice(len(prior), rows, p=prior)
    x = rng.normal(size=(rows, len(prior))) + separation * np.eye(len(prior))[y]
    odds = np.exp(separation * x)
    return x, y, odds / odds.sum(axis=1, keepdims=True)


def ours(p: SimpleNamespace) -> Callable:
    from shiftlab.labels import em

    return lambda: {"prior": [em(q, p.old).prior for q in p.samples]}


def quapy(p: SimpleNamespace) -> Callable:
    from quapy.method.aggregative import EMQ

    return lambda: {"prior": [EMQ.EM(p.old, q)[0] for q in p.samples]}


def goodness(p: SimpleNamespace) -> Callable:
    from shiftlab.labels import goodness_of_fit

    return lambda: {"p": goodness_of_fit(p.x, p.y, p.x_test).p_value}


def _trials(rows: int, classes: int, separation: float, trials: int) -> tuple:
    """The training prior, and each trial's true prior and test probabilities."""
    rng = np.random.default_rng(0)
    truths = rng.dirichlet(np.ones(classes), trials)
    samples = np.stack([draw(rng, rows, truth, separation)[2] for truth in truths])
    return np.full(classes, 1 / classes), truths, samples


def _compare(python: Path | None, rows: int, classes: int, separation: float, trials: int) -> dict:
    """Each library's run, with its mean absolute error and mean log-likelihood."""
    old, truths, samples = _trials(rows, classes, separation, trials)
    problem = {"samples": samples, "old": old}
    runs = {"shiftlab": measure(sys.executable, "suites.labels:ours", problem)}
    if python:
        runs["QuaPy"] = measure(python, "suites.labels:quapy", problem)
    for run in runs.values():
        prior = run["prior"] / run["prior"].sum(axis=1, keepdims=True, dtype=float)
        run["error"] = np.abs(prior - truths).mean()
        run["likelihood"] = np.log(np.einsum("tnk,tk->tn", samples, prior / old)).mean()
    return runs


def speed(python: Path | None) -> None:
    head(
        "rows",
        "classes",
        "separation",
        "library",
        "first call, s",
        "warm, ms",
        "× ours",
        "log-likelihood",
    )
    for case in [(100_000, 10, s) for s in SEPARATIONS] + [(1000, 3, 2.0), (20_000, 100, 3.0)]:
        runs = _compare(python, *case, trials=1)
        for library, run in runs.items():
            times = f"{run['first']:.2f}", f"{1000 * run['warm']:.3g}"
            ratio = f"{run['warm'] / runs['shiftlab']['warm']:.1f}"
            row(*case, library, *times, ratio, f"{run['likelihood']:.7f}")


def error(python: Path | None) -> None:
    head("rows", "separation", "library", "mean absolute error, 10 classes")
    for rows, trials in ((1000, 100), (100_000, 10)):
        for separation in SEPARATIONS:
            for library, run in _compare(python, rows, 10, separation, trials).items():
                row(rows, separation, library, f"{run['error']:.3g}")


def bayesian() -> None:
    """The posterior on the hardest case of `error`."""
    from shiftlab.labels import posterior

    old, truths, samples = _trials(1000, 10, 1.0, 100)
    found = [posterior(q, old) for q in samples]
    low, high = np.stack([one.interval() for one in found], axis=1)
    miss = np.abs(np.stack([one.prior for one in found]) - truths).mean()
    head("the posterior mean's error", "shares within their 95% interval")
    row(f"{miss:.3g}", f"{np.mean((low <= truths) & (truths <= high)):.1%}")


def size(rows: int = 10**6) -> None:
    rng = np.random.default_rng(0)
    x, y, _ = draw(rng, rows, np.full(10, 0.1), 2.0)
    problem = {"x": x, "y": y, "x_test": draw(rng, rows, rng.dirichlet(np.ones(10)), 2.0)[0]}
    run = measure(sys.executable, "suites.labels:goodness", problem)
    head("goodness of fit, rows of each", "first call, s", "warm, s", "peak MB", "p-value")
    row(rows, f"{run['first']:.1f}", f"{run['warm']:.1f}", f"{run['peak']:.0f}", f"{run['p']:.3g}")


def rates(trials: int = 500) -> None:
    """The share of trials in which the check rejects at 5%, on 150 + 150 rows."""
    from shiftlab.labels import goodness_of_fit

    cases = {  # the training rows of each class, the test prior, and a move of the first column
        "label shift": ([50, 50, 50], [0.6, 0.3, 0.1], 0),
        "two classes vanish": ([50, 50, 50], [1, 0, 0], 0),
        "a class of 5 rows grows to 60%": ([130, 15, 5], [0.1, 0.3, 0.6], 0),
        "a class of 1 row grows to 60%": ([134, 15, 1], [0.1, 0.3, 0.6], 0),
        "every class moves by one sd": ([50, 50, 50], [0.6, 0.3, 0.1], 1),
    }
    head("truth", "rejected")
    for name, (counts, prior, move) in cases.items():
        rng, y, rejected = np.random.default_rng(0), np.repeat(range(3), counts), []
        for _ in range(trials):
            x, x_test = rng.normal(size=(150, 3)) + 2 * np.eye(3)[y], draw(rng, 150, prior, 2.0)[0]
            rejected.append(
                goodness_of_fit(x, y, x_test + [move, 0, 0], permutations=199).p_value <= 0.05
            )
        row(name, f"{np.mean(rejected):.0%}")


def main(peers: Path | None, only: list[str]) -> None:
    python = peers and peers_python(peers.with_name(peers.name + "-labels"), "labels.txt")
    cases = {
        "speed": lambda: speed(python),
        "error": lambda: error(python),
        "posterior": bayesian,
        "1m": size,
        "rates": rates,
    }
    for name, case in cases.items():
        if name in only or not only:
            case()

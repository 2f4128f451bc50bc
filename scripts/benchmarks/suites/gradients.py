"""The cost of a gradient beside that of the value."""

import time
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import problems
from benchmarks.harness import head, row
from shiftlab import joint, models, weights
from shiftlab.kernels import Gaussian

P = problems.build("gaussian", 2000)


def _weigh(method: Callable, a: dict, **settings: object) -> jax.Array:
    return method(
        a["x"], a["x_test"], kernel=Gaussian(a["width"]), train_weights=a["p"], **settings
    ).weights


def _fit(method: Callable, a: dict, **settings: object) -> jax.Array:
    return method(a["x"], P["y"], weights=a["p"], **settings).decision(a["x_test"])


def _pipeline(a: dict, **limit: int) -> jax.Array:
    found = _weigh(weights.kmm, a, ridge=a["penalty"], **limit)
    held = np.arange(len(found)) % 5 == 0
    return found * held * models.ridge(a["x"], P["y"], weights=found * ~held).losses(a["x"], P["y"])


ITERATIVE: dict[str, Callable] = {
    "KMM, exact": lambda a, **k: _weigh(weights.kmm, a, ridge=a["penalty"], **k),
    "KMM, rank 128": lambda a, **k: _weigh(weights.kmm, a, ridge=a["penalty"], rank=128, **k),
    "KLIEP": lambda a, **k: _weigh(weights.kliep, a, **k),
    "kernel SVM": lambda a, **k: _fit(
        models.svm, a, kernel=Gaussian(a["width"]), c=a["penalty"], **k
    ),
    "linear SVM": lambda a, **k: _fit(models.svm, a, c=a["penalty"], **k),
    "integrated": lambda a, **k: joint.integrated(
        a["x"], P["y"], a["x_test"], selector_variance=a["penalty"], train_weights=a["p"], **k
    ).decision(a["x_test"]),
    "KMM, ridge, validation": _pipeline,
}
OTHERS: dict[str, Callable] = {
    "uLSIF": lambda a: _weigh(weights.ulsif, a, penalty=a["penalty"]),
    "logistic weights": lambda a: _weigh(weights.logistic, a, penalty=a["penalty"]),
    "KDE": lambda a: _weigh(weights.kde, a),
    "kernel ridge": lambda a: _fit(
        models.ridge, a, kernel=Gaussian(a["width"]), penalty=a["penalty"]
    ),
    "kernel logistic": lambda a: _fit(
        models.logistic, a, kernel=Gaussian(a["width"]), penalty=a["penalty"]
    ),
    "linear logistic": lambda a: _fit(models.logistic, a, penalty=a["penalty"]),
}


def _milliseconds(program: Callable, arguments: dict) -> float:
    times: list[float] = []
    while len(times) < 5 or sum(times) < 0.5:
        start = time.perf_counter()
        result = jax.block_until_ready(program(arguments))
        times.append(time.perf_counter() - start)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(result))
    return 1000 * float(np.median(times))


def _cells(name: str, method: Callable, arguments: dict) -> list[str]:
    def program(transform: Callable, **limit: int) -> jax.stages.Compiled:
        return (
            jax.jit(transform(lambda a: jnp.sum(method(a, **limit) ** 2)))
            .lower(arguments)
            .compile()
        )

    limits = [{"max_steps": steps} for steps in (20_000, 100)] if name in ITERATIVE else [{}]
    gradients = [program(jax.value_and_grad, **limit) for limit in limits]
    value, both = (_milliseconds(p, arguments) for p in (program(lambda f: f), gradients[0]))
    memory = ", ".join(f"{p.memory_analysis().temp_size_in_bytes / 2**20:.1f}" for p in gradients)
    return [f"{value:.3g}", f"{both:.3g}", f"{both / value:.1f}", memory]


def main(peers: Path | None, only: list[str]) -> None:
    point = {
        "x": P["x"],
        "x_test": P["x_test"],
        "p": P["truth"] ** 0.1,
        "width": np.full(10, P["width"]),
        "penalty": 0.5,
    }
    head("method", "value, ms", "with gradient, ms", "ratio", "working MB, by step limit")
    for name, method in (ITERATIVE | OTHERS).items():
        if name in only or not only:
            row(name, *_cells(name, method, jax.tree.map(jnp.float32, point)))

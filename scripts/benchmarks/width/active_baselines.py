"""Active learning in NumPy. Those that draw from a density use the setting of `loops`."""

from types import SimpleNamespace as Problem

import numpy as np
from scipy.optimize import minimize

from benchmarks import loops
from benchmarks.width.selection_baselines import linear


def alice(p: Problem, weights: np.ndarray | None) -> float:
    phi, test = linear(p.x), linear(p.x_test)
    u = test.T @ test / len(test)
    if weights is None:
        return np.trace(np.linalg.solve(phi.T @ phi, u))
    weighted = phi.T * weights
    inverse = np.linalg.inv(weighted @ phi)
    return np.trace(u @ inverse @ (weighted @ weighted.T) @ inverse)


def leverage(phi: np.ndarray, information: np.ndarray) -> np.ndarray:
    return np.einsum("nt,nt->n", phi @ np.linalg.inv(information), phi)


def fevo(p: Problem, count: int) -> float:
    phi = linear(p.x_test)
    return np.trace(np.linalg.solve(phi.T @ phi, (phi.T * p.truth) @ phi)) / count


def query(p: Problem, count: int) -> np.ndarray:
    """The design's density, after drawing rows by it with priority sampling."""
    phi = linear(p.x)
    density = np.sqrt(leverage(phi, phi.T @ phi))
    density /= density.sum()
    priority = density / np.random.default_rng(0).random(p.rows)
    order = np.argpartition(-priority, count)
    p.rows_drawn = order[:count]
    p.weights = count / p.rows / np.minimum(density[order[:count]] / priority[order[count]], 1)
    return density


def d_optimal(p: Problem, tolerance: float) -> np.ndarray:
    """Wolfe and Atwood's steps to and away from one row, with rank-one updates."""
    phi, share = linear(p.x), np.zeros(p.rows)
    size = phi.shape[1]
    share[np.argsort(-leverage(phi, phi.T @ phi))[: 2 * size]] = 1 / (2 * size)
    inverse = np.linalg.inv(information := (phi.T * share) @ phi)
    spread = leverage(phi, information)
    while spread[row := spread.argmax()] > size * (1 + tolerance):
        used = np.flatnonzero(share)
        if size - spread[least := used[spread[used].argmin()]] > spread[row] - size:
            row = least
        step = max((spread[row] - size) / (spread[row] * (size - 1)), -share[row])
        pull = inverse @ phi[row]
        factor = step / (1 + step * spread[row])
        inverse = (1 + step) * (inverse - factor * np.outer(pull, pull))
        spread = (1 + step) * (spread - factor * (phi @ pull) ** 2)
        share[row] += step
        share /= 1 + step
    return share


def best_draw(count: int) -> tuple:
    return loops.best_draw(np.random.default_rng(0), count, (1.0,))


def staged(count: int, step: int, powers: tuple) -> np.ndarray:
    return loops.stages(np.random.default_rng(0), count, step, powers)


def two_stage(count: int, first: int) -> np.ndarray:
    return loops.two_stage(np.random.default_rng(0), count, first)


def optimize(count: int, draws: int) -> float:
    """The deviation of the normal design with the lowest mean ALICE, by finite differences."""
    standard = np.random.default_rng(0).normal(size=(draws, count))

    def mean(design: np.ndarray) -> float:
        z = design[0] + design[1] * standard
        phi = loops.basis(z.ravel()).reshape(draws, count, -1)
        weighted = (phi * np.exp((standard**2 - z**2) / 2)[..., None]).mT
        inverse = np.linalg.inv(weighted @ phi)
        return count * np.mean(
            np.sum(loops.U * (inverse @ (weighted @ weighted.mT) @ inverse), (1, 2))
        )

    return 0.4 * minimize(mean, [0.0, 1.0], tol=1e-3).x[1]

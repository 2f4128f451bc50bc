"""NumPy and SciPy programs that align two measurements. Each returns the test rows, mapped."""

import numpy as np
from scipy import linalg, optimize


def coral(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    mean = np.einsum("nd->d", x) / len(x)
    x, y = x - mean, y - np.einsum("nd->d", y) / len(y)
    (a, u), (b, v) = np.linalg.eigh(y.T @ y / len(y)), np.linalg.eigh(x.T @ x / len(x))
    return y @ (u * a**-0.5 @ u.T @ (v * b**0.5) @ v.T) + mean


def _gram(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.exp(a @ b.T - (a**2).sum(1)[:, None] / 2 - (b**2).sum(1) / 2)


def mmd(x: np.ndarray, y: np.ndarray, width: float, rank: int | None) -> np.ndarray:
    """A scale and an offset for each column, by L-BFGS on a Gaussian kernel's MMD."""
    x, y = x / width, y / width
    if rank:
        centers = np.random.default_rng(0).permutation(x)[:rank]
        inverse = linalg.inv(_gram(centers, centers) + 1e-5 * np.eye(rank))
        goal = _gram(x, centers).mean(0)

    def objective(w: np.ndarray) -> tuple[float, np.ndarray]:
        moved = y * w[: y.shape[1]] + w[y.shape[1] :]
        if rank:
            gram = _gram(moved, centers)
            pull = inverse @ (gap := gram.mean(0) - goal)
            value, sums = gap @ pull, gram @ np.column_stack([pull, pull[:, None] * centers])
        else:
            own, other = (
                _gram(moved, rows) @ np.column_stack([np.ones(len(rows)), rows]) / len(rows)
                for rows in (moved, x)
            )
            value, sums = np.mean(own[:, 0] - 2 * other[:, 0]), own - other
        slopes = 2 * (sums[:, 1:] - sums[:, :1] * moved) / len(y)
        return value, np.append(np.einsum("nd,nd->d", slopes, y), slopes.sum(0))

    start = np.repeat([1.0, 0.0], y.shape[1])
    w = optimize.minimize(objective, start, jac=True, method="L-BFGS-B").x
    return width * (y * w[: y.shape[1]] + w[y.shape[1] :])


def gamma(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The exponent that brings the quantiles of two 8-bit images closest."""
    levels = np.linspace(0, 1, 66)[1:-1]
    a, b = (np.searchsorted(np.bincount(own).cumsum(), levels * len(own)) / 255 for own in (x, y))
    exponent = optimize.minimize_scalar(lambda e: np.sum((b**e - a) ** 2), bounds=(0.05, 20)).x
    return (255 * np.linspace(0, 1, 256) ** exponent)[y]

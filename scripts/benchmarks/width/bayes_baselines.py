"""NumPy and SciPy programs for chapter 4."""

import numpy as np
from scipy import linalg

PLACES, WIDTHS = np.polynomial.legendre.leggauss(128)
ALPHAS = 1e-3 * 1e5 ** ((PLACES + 1) / 2)


def regress(samples: list[tuple[np.ndarray, np.ndarray]], asked: np.ndarray) -> np.ndarray:
    """Weight decay for one sample, or the drift prior for two, by quadrature over the precision.

    Both need one eigendecomposition, after which each node is diagonal.
    """
    tables = [np.column_stack([x, np.ones(len(x)), y]) for x, y in samples]
    moments = [table.T @ table for table in tables]
    pooled = sum(moments) / sum(map(len, tables))
    center = np.where(np.arange(len(pooled)) == len(pooled) - 2, 0, pooled[-2])
    scale = np.sqrt(pooled.diagonal() - center**2)
    standard = np.diag(1 / scale)
    standard[-2] -= center / scale
    best, spread, residual = [], 0, 0
    for own in (standard.T @ own @ standard for own in moments):
        inverse = linalg.inv(own[:-1, :-1])
        best.append(inverse @ own[-1, :-1])
        spread, residual = spread + inverse, residual + own[-1, -1] - own[-1, :-1] @ best[-1]
    variance = residual / sum(len(table) - len(inverse) for table in tables)
    values, vectors = np.linalg.eigh(variance * spread)
    gap, total = (best[-1] - sum(best[:-1])) @ vectors, values + 1 / ALPHAS[:, None]
    logs = np.log(ALPHAS * WIDTHS) - (gap**2 / total + np.log(total)).sum(1) / 2
    chance = np.exp(logs - logs.max())
    mean = best[-1] - variance * inverse @ vectors @ (chance @ (gap / total) / chance.sum())
    coef = scale[-1] * standard[:-1, :-1] @ mean
    return asked @ coef[:-1] + coef[-1] + center[-1]


def transduce(centers: np.ndarray, slopes: np.ndarray, x: np.ndarray) -> np.ndarray:
    """(4.5), where a sample says x ~ N(center, I) and E[y] = x·slope."""

    def block(rows: np.ndarray) -> np.ndarray:
        logs = rows @ centers.T - (centers**2).sum(1) / 2
        odds = np.exp(logs - logs.max(1, keepdims=True))
        return np.einsum("nd,nd->n", odds @ slopes, rows) / odds.sum(1)

    return np.concatenate([block(rows) for rows in np.array_split(x, len(x) // 256 + 1)])

"""Table 8.1: cross-validated kernel machines on biased samples of 15 benchmark sets."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from jax import Array
from printed_kmm import printed_kmm
from pydantic import BaseModel
from scipy import linalg
from scipy.spatial.distance import cdist
from sklearn.preprocessing import scale

import shiftlab as sl
from shiftlab.datasets import Labelled, biased, uci, usps


class Row(BaseModel, extra="forbid"):
    """A row of the table. `bias` holds the numbers that follow the scheme's name there."""

    data: str
    train_size: int
    scheme: Literal["label", "simple label", "PCA"]
    bias: list[float]


def read(name: str) -> Labelled:
    if name.startswith("usps "):
        (x, digit), pair = usps(), [int(word) for word in name.split()[1:]]
        both = np.isin(digit, pair)
        return Labelled(x[both], np.where(digit[both] == pair[1], 1, -1))
    others = {"abalone": uci.abalone, "haberman": uci.haberman, "boston": uci.boston_housing}
    return others[name]() if name in others else sl.datasets.regression(name)


def has_classes(y: np.ndarray) -> bool:
    return y.dtype.kind == "i"


def load(row: list[str], rows: dict[str, Row]) -> dict[str, Labelled]:
    """The sets that the grid needs, with features and real targets standardised."""
    if unknown := set(row) - set(rows):
        raise sl.errors.InputError(f"There is no row {min(unknown)!r}. The rows are {list(rows)}.")
    sets = {name: read(name) for name in {rows[own].data for own in row}}
    return {k: Labelled(scale(x), y if has_classes(y) else scale(y)) for k, (x, y) in sets.items()}


def chances(key: Array, pool: Labelled, row: Row) -> Array:
    if row.scheme == "PCA":
        a, b, decay = row.bias
        sign = jax.random.rademacher(key, ())
        return biased.projection_bias(sign * biased.principal_component(pool.x, decay), a, b)
    return (biased.logistic_bias if row.scheme == "label" else biased.label_bias)(pool.y, *row.bias)


class Sample(NamedTuple):
    """The selected rows, repeated up to a round number so that few shapes compile."""

    x: np.ndarray
    y: np.ndarray
    chance: np.ndarray
    mask: np.ndarray


def split(key: Array, data: Labelled, row: Row) -> tuple[Sample, Labelled]:
    """A biased sample of `train_size` random rows, and all the other rows as the test set."""
    shuffle, turn, choose = jax.random.split(key, 3)
    order = np.random.default_rng(np.asarray(jax.random.key_data(shuffle))).permutation(len(data.y))
    pool, test = (Labelled(data.x[own], data.y[own]) for own in np.split(order, [row.train_size]))
    chance = chances(turn, pool, row)
    kept = np.flatnonzero(np.asarray(sl.datasets.select(choose, chance)))
    step = 128 if len(kept) <= 128 else 384
    index = np.resize(kept, len(kept) + -len(kept) % step)
    mask = (np.arange(len(index)) < len(kept)).astype(float)
    return Sample(pool.x[index], pool.y[index], np.asarray(chance)[index], mask), test


def held_out_error(gram: np.ndarray, y: np.ndarray, penalty: float, folds: int) -> float:
    """Kernel ridge regression's summed squared error on held-out rows, from one factorisation.

    With G = (K + penalty·I)⁻¹, the residuals of a fold F under the fit without it are
    G[F, F]⁻¹ (G y)[F]. Row i is in fold i mod `folds`. LAPACK inverts a triangular factor in a
    third of the operations that JAX needs.
    """
    system = gram.copy()
    system[np.diag_indices(len(y))] += penalty
    factor = linalg.cholesky(system.T, lower=True, overwrite_a=True, check_finite=False)
    root = linalg.lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    whitened, parts = root @ y, (root[:, fold::folds] for fold in range(folds))
    return sum(np.sum(np.linalg.solve(own.T @ own, whitened @ own) ** 2) for own in parts)


def ridge(x: Any, y: Any, *, weights: Any, width: float, penalty: float) -> Any:
    kernel = sl.kernels.Gaussian(width)
    return sl.models.ridge(x, y, weights=weights, kernel=kernel, penalty=penalty, intercept=False)


def svm(x: Any, y: Any, *, weights: Any, width: float, c: float) -> Any:
    kernel = sl.kernels.Gaussian(width)
    return sl.models.svm(x, y, weights=weights, kernel=kernel, c=c, classes=(-1, 1), tolerance=1e-3)


def tune_ridge(train: Sample, widths: list[float], penalties: list[float], folds: int) -> dict:
    x, y = train.x[train.mask > 0], train.y[train.mask > 0]
    squared = cdist(x, x, "sqeuclidean")
    # The floor of e⁻⁷⁰ keeps slow subnormal numbers out of the factorisation.
    grams = (np.exp(-np.minimum(squared / (2 * width**2), 70)) for width in widths)
    scores = [held_out_error(gram, y, penalty, folds) for gram in grams for penalty in penalties]
    return sl.selection.combinations({"width": widths, "penalty": penalties})[np.argmin(scores)]


def tune_svm(train: Sample, widths: list[float], costs: list[float], folds: int) -> dict:
    grid, fold = {"width": widths, "c": costs}, np.arange(len(train.y)) % folds
    return sl.selection.iwcv(
        svm, train.x, train.y, grid=grid, train_weights=train.mask, folds=fold
    ).best


def trial(
    key: Array,
    *,
    data: dict[str, Labelled],
    row: str,
    rows: dict[str, Row],
    widths: list[float],
    costs: list[float],
    penalties: list[float],
    folds: int,
    bound: float,
) -> dict:
    train, test = split(key, data[rows[row].data], rows[row])
    learn: Callable
    if has_classes(train.y):
        learn, chosen, unit = svm, tune_svm(train, widths, costs, folds), 1.0
    else:
        learn, chosen, unit = ridge, tune_ridge(train, widths, penalties, folds), test.y.var()
    size, kernel = train.mask.sum(), sl.kernels.Gaussian(chosen["width"])
    book = printed_kmm(train.x, test.x, kernel=kernel, bound=bound, train_weights=train.mask)
    weighings = {
        "unweighted": train.mask,
        "importance sampling": train.mask / train.chance,
        "KMM": book.weights,
        "default": sl.weights.estimate(
            train.x, test.x, train_weights=train.mask, check_overlap=False
        ).weights,
    }
    results = {}
    for method, found in weighings.items():
        weights = train.mask * np.asarray(found)
        model = learn(train.x, train.y, weights=weights, **chosen)
        results[method] = {
            "test error": float(model.risk(*test)) / unit,
            "effective size": weights.sum() ** 2 / (weights**2).sum(),
        }
    exponents = {f"log10 {name}": np.log10(value) for name, value in chosen.items()}
    results["unweighted"] |= {"selected": size} | exponents
    return results

"""Table 8.2: linear SVMs on microarrays, under label bias and between laboratories."""

from typing import Any

import numpy as np
from jax import Array
from printed_kmm import printed_kmm
from sklearn.preprocessing import scale

import shiftlab as sl
from shiftlab.datasets import Labelled, has_microarray, microarray_studies

Rows = dict[str, list[str]]


def load(row: list[str], rows: Rows) -> dict[str, list[Labelled]]:
    """The studies of the rows whose files are here, each standardised on its own.

    If no row has its files, loading the first says which file to put where.
    """
    if unknown := set(row) - set(rows):
        raise sl.errors.InputError(f"There is no row {min(unknown)!r}. The rows are {list(rows)}.")
    here = [own for own in row if all(map(has_microarray, rows[own]))] or row
    return {own: [Labelled(scale(x), y) for x, y in microarray_studies(*rows[own])] for own in here}


def trial(
    key: Array,
    *,
    data: dict[str, list[Labelled]],
    row: str,
    rows: Rows,
    chances: tuple[float, float],
    c: float,
    bound: float,
) -> dict:
    """One study is split with label bias. Of two, the first trains and the second tests."""
    if row not in data:
        missing = sum(not has_microarray(name) for name in rows[row])
        return dict.fromkeys(("SVM", "importance sampling", "KMM"), {"missing files": missing})
    train, test = data[row][0], data[row][-1]
    selected, tested = np.ones(len(train.y)), np.ones(len(test.y))
    weighings: dict[str, Any] = {"SVM": selected}
    if len(data[row]) == 1:
        chance = sl.datasets.label_bias(train.y, *chances)
        selected = np.asarray(sl.datasets.select(key, chance), float)
        tested = 1 - selected
        weighings = {"SVM": selected, "importance sampling": selected / chance}
    masks: dict[str, Any] = {"train_weights": selected, "test_weights": tested}
    kernel = sl.kernels.Gaussian(sl.kernels.median_width(train.x, weights=selected))
    weighings["KMM"] = printed_kmm(train.x, test.x, kernel=kernel, bound=bound, **masks).weights
    weighings["default"] = sl.weights.estimate(
        train.x, test.x, **masks, check_overlap=False
    ).weights
    models = {
        method: sl.models.svm(*train, weights=selected * weights, c=c)
        for method, weights in weighings.items()
    }
    return {name: {"test error": own.risk(*test, weights=tested)} for name, own in models.items()}

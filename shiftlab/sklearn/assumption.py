"""Testing whether label shift explains the test rows, in whatever form a classifier takes them."""

import functools
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, eye_array
from scipy.stats import rankdata

from shiftlab import checks, draws, kernels, labels, sparse, tables
from shiftlab.errors import InputError
from shiftlab.sklearn.arrays import Features, Floats, Indices, count_rows, dense
from shiftlab.sklearn.folds import Fold, LabelledRows
from shiftlab.tracing import divide

COLUMN_COUNT = 32
"""Rows are padded or projected to this width, so that every test shares one compiled program."""

ROW_COUNTS = (512, 4096)
"""The sizes to which a sample is padded. A larger one is subsampled."""


class MixtureTest:
    """Collects held-out rows and test rows fold by fold, and runs `labels.goodness_of_fit`.

    Each fold's model gets a part of the test rows too. So both samples pass through the same
    models and transformers, none of which has seen them, and differ only by the shift.
    """

    def __init__(
        self, rows: LabelledRows, codes: Indices, X_test: Features, test_weights: Floats
    ) -> None:
        self._rows = rows
        self._codes = codes
        self._X_test = X_test
        self._test_weights = test_weights
        self._is_pending = np.zeros(len(codes), bool)
        self._pending_test = _subsample(np.zeros(len(test_weights), np.intp), test_weights)
        self._parts: list[tuple[_Part, _Part]] = []

    def select_rows(self, held_out: Indices) -> None:
        """Choose the training rows to use, among those that some fold will hold out."""
        candidates = np.unique(held_out)
        selected = _subsample(self._codes[candidates], self._rows.observation_weights[candidates])
        self._is_pending[candidates[selected]] = True

    def add_fold(self, fold: Fold, held_out: Indices) -> None:
        """Add the fold's unused rows, and as large a fraction of the unused test rows."""
        held_out = held_out[self._is_pending[held_out]]
        fraction = len(held_out) / max(int(self._is_pending.sum()), 1)
        test_count = round(fraction * len(self._pending_test))
        if not test_count:
            return
        self._is_pending[held_out] = False
        test, self._pending_test = np.split(self._pending_test, [test_count])
        train_rows = fold.transform_rows(self._rows.X, held_out)
        test_rows = fold.transform_rows(self._X_test, test)
        train_features, test_features = _embed_rows(train_rows, test_rows)
        self._parts.append(
            (
                _Part(held_out, train_features, fold.predict_probabilities(train_rows)),
                _Part(test, test_features, fold.predict_probabilities(test_rows)),
            )
        )

    def compute_p_value(self) -> float:
        """One test on the features and one on the probabilities, under Bonferroni's bound."""
        train, test = (_Part.concatenate(parts) for parts in zip(*self._parts, strict=True))
        max_rows = max(len(train.indices), len(test.indices))
        pad = functools.partial(_pad_rows, row_count=min(c for c in ROW_COUNTS if c >= max_rows))
        codes = pad(self._codes[train.indices])
        train_weights = draws.SurveyWeights(pad(self._rows.observation_weights[train.indices]))
        test_weights = draws.SurveyWeights(pad(self._test_weights[test.indices]))
        views = (
            (train.features, test.features),
            _embed_rows(train.probabilities, test.probabilities),
        )
        p_values = []
        for view in views:
            x, x_test = _standardize_ranks(*view)
            outcome = labels.goodness_of_fit(
                pad(x),
                codes,
                pad(x_test),
                kernel=kernels.Gaussian(1.0),
                train_weights=train_weights,
                test_weights=test_weights,
            )
            p_values.append(float(outcome.p_value))
        return min(1.0, len(p_values) * min(p_values))


class _Part(NamedTuple):
    """Some rows of one sample."""

    indices: Indices
    features: Floats
    probabilities: Floats

    @classmethod
    def concatenate(cls, parts: Iterable[Self]) -> Self:
        return cls._make(np.concatenate(field) for field in zip(*parts, strict=True))


def _standardize_ranks(train: Floats, test: Floats) -> list[Floats]:
    """Each column's ranks among both samples, scaled alike to a total variance of 1.

    One wide kernel on ranks sees the broad changes that bias a prior. Narrow kernels would also
    reject for values that a small class happens to lack.
    """
    ranks = rankdata(np.vstack([train, test]), axis=0)
    deviation = ranks.std(axis=0)
    scaled = divide(ranks - ranks.mean(axis=0), deviation * np.count_nonzero(deviation) ** 0.5)
    return np.split(scaled, [len(train)])


def _subsample(codes: Indices, row_weights: Floats) -> Indices:
    """Rows of non-zero weight in random order, with the same limit for each class in `codes`."""
    order = np.random.default_rng(0).permutation(np.flatnonzero(row_weights))
    order = order[np.argsort(codes[order], kind="stable")]
    rank_in_class = np.arange(len(order)) - np.searchsorted(codes[order], codes[order])
    return order[np.argsort(rank_in_class, kind="stable")[: ROW_COUNTS[-1]]]


def _embed_rows(train: Features, test: Features) -> tuple[Floats, Floats]:
    """Both samples as `COLUMN_COUNT` numeric columns. Any common map preserves label shift."""
    train, test = _encode_rows(train, test)
    width = train.shape[1]
    if width <= COLUMN_COUNT:
        projection = eye_array(width, COLUMN_COUNT)
    else:
        generator = np.random.default_rng(0)
        entries = np.asarray(generator.choice([-1.0, 1.0], width))
        if not sparse.is_sparse(train):
            entries = np.asarray(divide(entries, np.vstack([train, test]).std(axis=0)))
        columns = generator.permutation(width) % COLUMN_COUNT
        projection = csr_array((entries, (np.arange(width), columns)))
    return np.asarray(dense(train @ projection)), np.asarray(dense(test @ projection))


def _encode_rows(train: Features, test: Features) -> tuple[Floats, Floats]:
    """Matrices of finite numbers, which have no column if the rows are not a table."""
    if sparse.is_sparse(train):
        return _fill_sparse(train), _fill_sparse(test)
    try:
        return checks.matrix(train, "X").astype(float), checks.matrix(test, "X_test").astype(float)
    except InputError:
        pass
    try:
        encoded = tables.encode(*(_convert_to_frame(rows) for rows in (train, test)))
    except ValueError:
        return np.zeros((count_rows(train), 0)), np.zeros((count_rows(test), 0))
    return encoded.train, encoded.test


def _fill_sparse(rows: Features) -> csr_array:
    matrix = csr_array(rows, dtype=float, copy=True)
    matrix.data[~np.isfinite(matrix.data)] = 0
    return matrix


def _convert_to_frame(rows: Features) -> Features:
    return rows if tables.is_frame(rows) else pd.DataFrame(rows).add_prefix("column ")


def _pad_rows(array: np.ndarray, row_count: int) -> np.ndarray:
    return np.pad(array, [(0, row_count - len(array))] + [(0, 0)] * (array.ndim - 1))

"""Encoding tables with row weights, so that a row of count 2 gives the levels of two rows."""

from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd
from jaxtyping import ArrayLike

from shiftlab import checks, draws, tables
from shiftlab.tables.table import Table, as_table, key
from shiftlab.tracing import is_traced

RowWeights = ArrayLike | draws.Counts | draws.SurveyWeights | None


class CountedTable(Table):
    """A table in which row i stands for `row_counts[i]` rows. It shares the columns of `table`."""

    def __init__(self, table: Table, row_counts: np.ndarray) -> None:
        vars(self).update(vars(table))
        self.row_counts = row_counts


def encode_weighted(
    train: object,
    test: object,
    train_weights: RowWeights,
    test_weights: RowWeights,
    *,
    target: str | None,
    ignore: Iterable[str],
) -> "tables.Encoded":
    """`encode`, in which each row counts as often as `draws.count_observations` says."""
    pair = [as_table(train, "x_train"), as_table(test, "x_test")]
    ignore = list_names(ignore)
    is_weighted = train_weights is not None or test_weights is not None
    if is_weighted and not is_traced(train_weights, test_weights):
        unused = {key(name) for name in [target, *ignore] if name is not None}
        names = [name for name in pair[0].columns if name in pair[1] and name not in unused]
        row_counts = _count_rows(pair, names, train_weights, test_weights)
        pair = list(map(CountedTable, pair, row_counts))
    return tables.encode(*pair, target=target, ignore=ignore)


def list_names[T: Hashable](names: T | Iterable[T]) -> list[T]:
    """One column name, or several, as a list."""
    is_one_name = isinstance(names, str) or not isinstance(names, Iterable)
    return [names] if is_one_name else list(names)  # type: ignore[arg-type, list-item]


def _count_rows(
    pair: list[Table], names: list[str], train_weights: RowWeights, test_weights: RowWeights
) -> list[np.ndarray]:
    """For each table, a whole number for each row, which is 0 only where its weight is."""
    train_values, train_type = draws.unwrap_weights(train_weights)
    test_values, test_type = draws.unwrap_weights(test_weights)
    p = checks.row_weights(train_values, "train_weights", pair[0].rows, np.float64)
    q = checks.row_weights(test_values, "test_weights", pair[1].rows, np.float64)
    hashes = np.concatenate([_hash_rows(table, names) for table in pair])
    row_ids = pd.factorize(hashes)[0].astype(float)[:, None]
    observations = draws.count_observations(
        row_ids[: len(p)], row_ids[len(p) :], p, q, (train_type, test_type)
    )
    return [np.maximum(np.rint(sample.count), sample.count > 0) for sample in observations]


def _hash_rows(table: Table, names: list[str]) -> np.ndarray:
    hashes = np.zeros(table.rows, np.uint64)
    for column in map(table.__getitem__, names):
        values = column.plain if column.is_real else column.text.to_numpy(object)
        hashes = pd.util.hash_array(hashes) ^ pd.util.hash_array(np.asarray(values))
    return hashes

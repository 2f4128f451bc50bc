"""The rows that the tests and the baseline see."""

from typing import Any, NamedTuple

import numpy as np

from shiftlab.checks import Numbers
from shiftlab.tables.padding import pad

ROWS = 50_000
"""The most rows of each table that are tested and modelled."""


class Rows(NamedTuple):
    """Standardised rows of one table, padded so that tables of like size share their programs.

    Attributes:
        mask: 1 for a row of the table, and 0 for padding.
        taken: Which of the table's rows they are.
    """

    x: Numbers
    mask: Numbers
    taken: np.ndarray

    def take(self, values: np.ndarray, padding: float = 0) -> np.ndarray:
        """One value for each of the table's rows, as one for each of these."""
        spare = len(self.x) - len(self.taken)
        return np.pad(values[self.taken], (0, spare), constant_values=padding)


def prepare(train: np.ndarray, test: np.ndarray) -> tuple[Rows, Rows]:
    """Both tables, or a random `ROWS` of a larger one, on one scale."""
    random = np.random.default_rng(0)
    indices = [np.sort(random.permutation(len(x))[:ROWS]) for x in (train, test)]
    x = np.concatenate([train[indices[0]], test[indices[1]]])
    x -= x[0]  # a constant column becomes exactly 0
    x /= np.where(x.any(axis=0), np.abs(x).max(axis=0), 1)  # no square can overflow
    x = (x - x.mean(axis=0)) / np.where(x.any(axis=0), x.std(axis=0), 1)
    first, second = np.split(x, [len(indices[0])])
    return Rows(*pad(first), indices[0]), Rows(*pad(second), indices[1])


def masks(train: Rows, test: Rows) -> dict[str, Any]:
    """The keywords that hide the padding."""
    return {"train_weights": train.mask, "test_weights": test.mask}

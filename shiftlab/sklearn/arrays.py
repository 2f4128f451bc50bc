"""Rows in any of the containers that scikit-learn takes."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import sparray, spmatrix
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.validation import _num_samples

from shiftlab import operators, sparse
from shiftlab.errors import InputError

type Features = np.ndarray | list | sparray | spmatrix
"""An array, a list of rows, a sparse matrix or a data frame."""
type Targets = np.ndarray | list
type Floats = NDArray[np.float64]
type Indices = NDArray[np.intp]


def count_rows(x: Features) -> int:
    """The number of rows."""
    return _num_samples(x)


def select_rows(
    estimator: BaseEstimator, x: Features, indices: Indices, train_indices: Indices
) -> Features:
    """The rows `indices` of `x`, for `estimator` when it is fitted to the rows `train_indices`.

    A precomputed kernel has a column for each training row, so its columns are selected too.
    """
    rows = _safe_indexing(indexable(x)[0], indices)
    if get_tags(estimator).input_tags.pairwise:
        return _safe_indexing(rows, train_indices, axis=1)
    return rows


def dense(x: Features) -> Features:
    """`x`, as a dense array if it is a sparse matrix."""
    if not sparse.is_sparse(x):
        return x
    if (size := 8 * math.prod(np.shape(x))) > operators.DENSE_BYTES:
        raise InputError(
            f"Weights need dense rows, and {np.shape(x)[0]:,} × {np.shape(x)[1]:,} would take "
            f"{size / 2**30:.1f} GiB, past the limit of {operators.DENSE_BYTES / 2**30:g} GiB. "
            "Reduce the columns first, with TruncatedSVD, say."
        )
    return x.toarray()  # type: ignore[union-attr]

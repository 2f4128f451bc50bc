"""Sparse rows as dense blocks of their nonzeros, so that an adversary can work along each row."""

from typing import Any, NamedTuple

import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from shiftlab import checks
from shiftlab.checks import Numbers
from shiftlab.sparse import rounded_up


class PaddedRows(NamedTuple):
    """Rows grouped by their length, so that padding at most doubles them.

    No row is padded to more entries than there are features.
    """

    columns: list[Int[Array, "rows length"]]
    values: list[Float[Array, "rows length"]]
    place: Int[Array, " n"]  # of each row, among the groups
    width: int

    def split(self, vector: Numbers) -> list[Numbers]:
        """A value for each row, cut into the groups. The rows must be concrete."""
        ends = np.cumsum([len(values) for values in self.values])
        return [vector[own] for own in np.split(np.argsort(self.place), ends[:-1])]

    def scatter(self, entries: list[Numbers]) -> Any:
        """A SciPy matrix that has `entries`, shaped like `values`, in the place of the nonzeros."""
        import scipy.sparse

        groups = []
        for columns, values, own in zip(self.columns, self.values, entries, strict=True):
            live = np.nonzero(np.asarray(values))
            content = np.asarray(own)[live], (live[0], np.asarray(columns)[live])
            groups.append(scipy.sparse.csr_array(content, (len(values), self.width)))
        matrix = scipy.sparse.vstack(groups, format="csr")[np.asarray(self.place)]
        matrix.eliminate_zeros()
        return matrix


def without_empty_columns(rows: Any) -> tuple[Any, Numbers]:
    """A CSR array with one entry for each nonzero, in only the columns that have any; and those.

    Their number is `rounded_up` with empty ones, which are listed as the old width.
    """
    if not (rows.has_canonical_format and rows.data.all()):
        rows = rows.copy()
        rows.sum_duplicates()
        rows.eliminate_zeros()
    count, width = rows.shape
    occurs = np.bincount(rows.indices, minlength=width) > 0
    used, columns = np.flatnonzero(occurs), (occurs.cumsum(dtype=np.int32) - 1).take(rows.indices)
    size = min(rounded_up(len(used)), width)
    used = np.pad(used.astype(np.int32), (0, size - len(used)), constant_values=width)
    return type(rows)((rows.data, columns, rows.indptr), (count, size)), used


def padded_rows(rows: Any, dtype: DTypeLike, one_group: bool = False) -> PaddedRows:
    """From a CSR array. `one_group` pads every row to the longest, however much that takes."""
    given, width = np.diff(rows.indptr), rows.shape[1]
    sizes = _sizes(given, width, one_group)
    order = np.argsort(sizes, kind="stable")
    place: Numbers = np.empty(len(order), np.int32)
    place[order] = np.arange(len(order))

    # All groups lie end to end in one array, so that one pass fills them.
    starts = sizes[order].cumsum()[place] - sizes
    slots = np.repeat(starts - rows.indptr[:-1], given) + np.arange(rows.nnz)
    indices, data = np.zeros(sizes.sum(), np.int32), np.zeros(sizes.sum(), dtype)
    indices[slots] = rows.indices
    data[slots] = checks.cast(rows.data, dtype, "A sparse matrix")
    lengths, counts = np.unique(sizes, return_counts=True)

    def groups(entries: Numbers) -> list[Numbers]:
        parts = np.split(entries, (lengths * counts).cumsum()[:-1])
        return [part.reshape(-1, length) for part, length in zip(parts, lengths, strict=True)]

    return PaddedRows(groups(indices), groups(data), place, width)


def _sizes(lengths: Numbers, width: int, one_group: bool) -> Numbers:
    """The length that each row is padded to."""
    sizes = 2 ** np.ceil(np.log2(np.maximum(lengths, 8))).astype(int)
    longest = rounded_up(lengths.max())
    if one_group or longest <= 2 * np.maximum(lengths, 8).mean():
        sizes[:] = longest  # one group compiles faster, and its shape is more often seen again
    return np.minimum(sizes, width)

"""Padding to a few standard shapes, so that tables of like size share their compiled programs."""

import numpy as np


def bucket(size: int, step: int) -> int:
    """The next of two sizes in each doubling, and a multiple of `step`, which is a power of 2.

    >>> [bucket(size, 8) for size in (1, 20, 25, 10_000)]
    [8, 24, 32, 12288]
    """
    step = max(step, 2 ** (size - 1).bit_length() // 4)
    return -(-size // step) * step


def pad(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`x` with more rows and columns of zeros, and row weights that hide the new rows."""
    rows, columns = bucket(len(x), 256) - len(x), bucket(x.shape[1], 8) - x.shape[1]
    return np.pad(x, [(0, rows), (0, columns)]), np.pad(np.ones(len(x)), (0, rows))

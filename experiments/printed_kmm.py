"""Kernel mean matching with the settings of §8.6.2, as chapters 8 and 9 use it."""

from typing import Any

import shiftlab as sl


def printed_kmm(
    x_train: Any,
    x_test: Any,
    *,
    kernel: sl.kernels.Kernel,
    bound: Any = 1000.0,
    train_weights: Any = None,
    test_weights: Any = None,
) -> sl.weights.Fit:
    """(8.17) with no ridge, and a slack of (√n − 1)/√n for n selected rows."""
    rows = len(x_train) if train_weights is None else train_weights.sum()
    return sl.weights.kmm(
        x_train,
        x_test,
        kernel=kernel,
        bound=bound,
        slack=1 - rows**-0.5,
        ridge=0.0,
        train_weights=train_weights,
        test_weights=test_weights,
    )

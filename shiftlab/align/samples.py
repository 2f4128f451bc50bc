"""Two samples that need share neither units nor origin."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Float

from shiftlab import checks
from shiftlab.errors import InputError
from shiftlab.intake import Intake, take
from shiftlab.tracing import is_traced


class Sample(NamedTuple):
    """Checked rows, their weights, and the intake for further rows of their kind."""

    x: Float[Array, "n d"]
    weights: Float[Array, " n"]
    intake: Intake


def take_apart(
    x_train: Any, x_test: Any, train_weights: Any, test_weights: Any, center: bool
) -> tuple[Sample, Sample]:
    """Check each sample by itself. Columns with the same names are put in the same order."""
    train = _sample(x_train, train_weights, "train", center)
    test = _sample(x_test, test_weights, "test", center)
    names, others = train.intake.names, test.intake.names
    if names and others and names != others and sorted(set(names)) == sorted(others):
        order = np.array([others.index(name) for name in names])
        intake = Intake(test.intake.high[order], test.intake.low[order], names)
        test = Sample(test.x[:, order], test.weights, intake)
    dtype = checks.float_type(train.x, test.x)
    train, test = (
        Sample(x.astype(dtype, copy=False), weights.astype(dtype), intake)
        for x, weights, intake in (train, test)
    )
    return train, test


def _sample(x: Any, weights: Any, name: str, center: bool) -> Sample:
    intake, (x,), weights = take(
        {f"x_{name}": x}, center=center, weights=weights, weights_name=f"{name}_weights"
    )
    if (len(x) if is_traced(weights) else np.count_nonzero(weights)) < 2:
        raise InputError(f"x_{name} has one row, which shows no spread to align. Give more rows.")
    return Sample(x, weights, intake)

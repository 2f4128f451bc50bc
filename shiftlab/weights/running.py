"""From two tables to a `Fit`, by any `Method`."""

from typing import Any

from jaxtyping import Array

from shiftlab import draws
from shiftlab.tracing import is_traced, require_converged
from shiftlab.weights import shards
from shiftlab.weights.fitting import Fit, Method, solve
from shiftlab.weights.inputs import Needs, examine
from shiftlab.weights.parts import LARGE, mark_as_parts

REMEDY = "Try a wider kernel, a larger penalty or ridge, or float64."


def fit(
    method: Method,
    x_train: Any,
    x_test: Any,
    *,
    train_weights: Any = None,
    test_weights: Any = None,
    check_overlap: bool = True,
    key: Array | None = None,
) -> Fit:
    """Run a weighting `method`. Every estimator takes these arguments.

    Args:
        x_train, x_test: Rows of numbers. The columns of data frames are matched by name.
        train_weights, test_weights: Counts, survey weights or masks. A weight of 2 is a repeated
            row, and rows of weight 0 change nothing. Wrap them in `Counts` or `SurveyWeights` to
            declare how many observations a row is; otherwise that is inferred.
        check_overlap: Whether samples that do not overlap are an error. They are one only where
            shiftlab chose the model.
        key: The source of centres and folds. The default is fixed.
    """
    arrays = (x_train, x_test, train_weights, test_weights)
    needs = Needs(
        method.least_rows,
        check_overlap and method.automatic,
        method.kernels,
        check_kernel=method.check_kernel,
    )
    gathered = method.landmarks is None or is_traced(method, arrays, key)
    p, train_type = draws.unwrap_weights(train_weights)
    q, test_type = draws.unwrap_weights(test_weights)
    if gathered or (layout := shards.layout((x_train, x_test, p, q))) is None:
        intake, samples, usable = examine(*arrays, key, needs)
        if not gathered and not is_traced(samples):
            # A short frequency table takes the same path as its expanded rows.
            is_large = max(samples.train.draw_count, samples.test.draw_count) > LARGE
            samples = mark_as_parts(samples) if is_large else samples
        found = solve(method, intake, samples, usable)
    else:
        weight_types = (train_type, test_type)
        found = shards.solve(method, (x_train, x_test, p, q), weight_types, key, needs, layout)
    return require_converged(found, type(method).__name__, REMEDY)

"""Objectives for a model of the log ratio, such as a neural network.

Each takes the model's output f on training rows and on test rows, and is lowest in expectation
at f = log(p_test / p_train). They are means, so a minibatch gives an unbiased estimate.
"""

import numpy as np
from jaxtyping import Array, ArrayLike, Float

from shiftlab import checks, draws, losses
from shiftlab.backend import namespace
from shiftlab.draws import RowWeights
from shiftlab.light import hosted

__all__ = ["kliep", "least_squares", "logistic"]

NAN_MESSAGE = (
    "The objective is NaN: on_train or on_test has NaN, or log ratios that overflow. Check the "
    "model's output, and lower its learning rate."
)


@hosted
def _exp(values: Array) -> Array:
    return namespace(values).exp(values)


def _to_float(values: ArrayLike) -> Array:
    array = losses.flat(values)
    return array.astype(checks.float_type(array), copy=False)


def _average(values: Array, weights: RowWeights) -> Array:
    return losses.average(values, draws.unwrap_weights(weights)[0])


@np.errstate(invalid="ignore")
def _subtract(train_term: Array, test_term: Array) -> Array:
    return losses.require_number(train_term - test_term, NAN_MESSAGE)


def kliep(
    on_train: Array,
    on_test: Array,
    *,
    train_weights: RowWeights = None,
    test_weights: RowWeights = None,
) -> Float[Array, ""]:
    """The training mean of exp f, less the test mean of f.

    This is KLIEP's Lagrangian, whose multiplier is 1, so the constraint holds at the optimum.
    """
    train_term = _average(_exp(_to_float(on_train)), train_weights)
    return _subtract(train_term, _average(on_test, test_weights))


def least_squares(
    on_train: Array,
    on_test: Array,
    *,
    train_weights: RowWeights = None,
    test_weights: RowWeights = None,
) -> Float[Array, ""]:
    """Half the training mean of exp 2f, less the test mean of exp f: uLSIF's objective."""
    train_term = _average(_exp(2 * _to_float(on_train)), train_weights) / 2
    return _subtract(train_term, _average(_exp(_to_float(on_test)), test_weights))


def logistic(
    on_train: Array,
    on_test: Array,
    *,
    train_weights: RowWeights = None,
    test_weights: RowWeights = None,
) -> Float[Array, ""]:
    """The mean logistic loss of calling test rows +1 and training rows −1, with equal priors."""
    train_term = _average(losses.logistic(_to_float(on_train), -1), train_weights)
    test_term = _average(losses.logistic(_to_float(on_test), 1), test_weights)
    return losses.require_number((train_term + test_term) / 2, NAN_MESSAGE)

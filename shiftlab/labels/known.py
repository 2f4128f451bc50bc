"""Correcting for a known prior, and deciding under costs (§1.5, §1.7)."""

from typing import Any

import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from shiftlab import checks
from shiftlab.backend import namespace
from shiftlab.errors import InputError
from shiftlab.labels import inputs
from shiftlab.light import hosted
from shiftlab.tracing import divide, frozen


def adjust(probabilities: Any, train_prior: Any, test_prior: Any) -> Float[Array, "n classes"]:
    """Bayes' rule (1.9) under a new prior: p(y | x)·test_prior / train_prior, renormalised.

    Args:
        probabilities: p(y | x) under the training prior, with a column for each class. A single
            column is the probability of the second of two classes.
        train_prior, test_prior: Shares or counts of the classes, or the second class's share.

    A row that is sure of a class which the test prior rules out gets the test prior.

    >>> adjust([[0.5, 0.5]], train_prior=[1, 1], test_prior=[3, 1]).tolist()
    [[0.75, 0.25]]
    """
    p, ones = inputs.probabilities(probabilities, "probabilities")
    return _adjust(p, *_priors(train_prior, test_prior, p.shape[1], ones.values.dtype))


@hosted
def _adjust(p: Array, old: Array, new: Array) -> Array:
    xp = namespace(p)
    ratio = (new * (frozen(old).min() / old)).astype(p.dtype)  # at most 1, so it cannot overflow
    joint, total = xp.einsum("nk,k->kn", p, ratio), p @ ratio
    if xp is np and total.all():
        return (joint / total[None]).T
    return xp.where(total[None] == 0, new[:, None], divide(joint, total[None])).T


def decide(probabilities: Any, costs: Any) -> Int[Array, " n"]:
    """The index of the decision with the least expected cost, for each row.

    costs[k, j] is the cost of decision j when the class is k. There may be more decisions than
    classes, such as one to abstain. Under a shift, `adjust` the probabilities first. Under a
    trace, a row with invalid probabilities or costs gets −1.

    >>> decide([[0.8, 0.2], [0.95, 0.05]], costs=[[0, 1], [10, 0]]).tolist()
    [1, 0]
    """
    p, _ = inputs.probabilities(probabilities, "probabilities")
    costs = checks.numeric(costs, "costs")
    if costs.ndim != 2 or len(costs) != p.shape[1] or not costs.size:
        raise InputError(
            f"costs must have a row for each of the {p.shape[1]} classes and a column for each "
            f"decision, but its shape is {costs.shape}."
        )
    return _decide(p, checks.cast(costs, checks.float_type(p), "costs"))


@hosted
def _decide(p: Array, costs: Array) -> Array:
    xp = namespace(p, costs)
    expected_costs = p @ costs
    if xp is np:
        return expected_costs.argmin(axis=1)
    return xp.where(xp.isnan(expected_costs).any(axis=1), -1, expected_costs.argmin(axis=1))


def threshold(
    train_prior: Any,
    test_prior: Any,
    *,
    false_positive: ArrayLike = 1.0,
    false_negative: ArrayLike = 1.0,
) -> Float[Array, ""]:
    """The unadjusted p(second class | x) above which predicting that class costs least.

    Its odds are (false_positive·w₀) / (false_negative·w₁), where w = test_prior / train_prior.
    So balancing the classes and keeping ½ is right for one ratio of costs only (§1.7).

    >>> round(float(threshold(train_prior=0.5, test_prior=0.1, false_negative=9.0)), 3)
    0.5
    """
    dtype = checks.float_type()
    old, new = _priors(train_prior, test_prior, 2, dtype)
    positive_cost = checks.setting(false_positive, "false_positive", dtype, above=0)
    negative_cost = checks.setting(false_negative, "false_negative", dtype, above=0)
    max_cost = frozen(namespace(positive_cost, negative_cost).maximum(positive_cost, negative_cost))
    against = positive_cost / max_cost * new[0] * old[1]
    towards = negative_cost / max_cost * new[1] * old[0]
    return against / (against + towards)


def _priors(train: Any, test: Any, classes: int, dtype: np.dtype) -> tuple[Array, Array]:
    return (
        inputs.prior(train, "train_prior", classes, dtype, positive=True),
        inputs.prior(test, "test_prior", classes, dtype, positive=False),
    )

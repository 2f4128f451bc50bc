"""What selection does to a two-class decision (§3.3, §3.4).

Everything here takes `probability`, the chance p(+ | x, s = 1) that a selected row is positive, as
a classifier trained on the selected rows gives it. The book's η is 2·probability − 1. Arguments
are numbers, or arrays of one shape. Concrete ones give NumPy results.
"""

from typing import Any

import numpy as np
from jaxtyping import Array, Bool, Float

from shiftlab import checks, losses
from shiftlab.backend import namespace
from shiftlab.checks import Numbers
from shiftlab.errors import InputError
from shiftlab.tracing import nan_unless

_CHANCE = (lambda value: (value >= 0) & (value <= 1), "a chance, from 0 to 1")
_RANGES = {
    "index": (lambda value: abs(value) < 1, "strictly between −1 and 1"),
    "largest_index": (_CHANCE[0], "from 0 to 1"),
}


def _checked(**arguments: Any) -> list[Numbers]:
    """The arguments as floats of one shape. Each is a chance, unless `_RANGES` has its name."""
    arrays = {name: losses.flat(checks.numeric(value, name)) for name, value in arguments.items()}
    shapes = {name: array.shape for name, array in arrays.items() if array.ndim}
    if len(set(shapes.values())) > 1:
        raise InputError(f"These must be numbers, or arrays of one shape: {shapes}.")
    xp, checked = namespace(*arrays.values()), []
    for name, array in arrays.items():
        valid, words = _RANGES.get(name, _CHANCE)
        array = array if array.dtype.kind == "f" else array * 1.0
        if namespace(array) is not np:
            array = nan_unless(valid(array), array)
        elif array.size and not (valid(float(array.min())) and valid(float(array.max()))):
            raise InputError(f"{name} must be {words}, not {array[~valid(array)].flat[0]:g}.")
        checked.append(array)
    return checked if xp is np and len(shapes) == len(arrays) else xp.broadcast_arrays(*checked)


def _mean(values: Numbers, weights: Any) -> Numbers:
    if values.size == 0:
        raise InputError("probability is empty, so it has no mean. Give its values at test rows.")
    return values.mean() if weights is None else losses.average(values.ravel(), weights)


def selection_index(positive: Any, negative: Any) -> Array:
    """s = (positive − negative) / (positive + negative), which is Definition 3.2.

    The arguments are the chances p(s = 1 | +, x) and p(s = 1 | −, x) of being selected.

    >>> float(selection_index(0.75, 0.25))
    0.5
    """
    positive, negative = _checked(positive=positive, negative=negative)
    total = positive + negative
    if namespace(total) is np and not total.all():
        raise InputError("positive and negative are both 0, so such rows are never selected.")
    return (positive - negative) / total


def correct(probability: Any, index: Any) -> Array:
    """The population's p(+ | x), by Theorem 3.3: η_te = (η_tr − s) / (1 − s·η_tr).

    >>> float(correct(0.75, index=0.5))
    0.5
    """
    probability, index = _checked(probability=probability, index=index)
    positive, negative = probability * (1 - index), (1 - probability) * (1 + index)
    return positive / (positive + negative)


def threshold(index: Any) -> Array:
    """The `probability` above which + is the better guess in the population: (1 + s) / 2.

    This is half of Theorem 3.5's Thresh(x), which the book compares with 2·probability.
    """
    return (1 + _checked(index=index)[0]) / 2


def agrees(probability: Any, index: Any) -> Bool[Array, "..."]:
    """Where selection leaves the best guess as it is, by Theorem 3.3: |η_tr| ≥ sign(η_tr)·s."""
    probability, index = _checked(probability=probability, index=index)
    seen = 2 * probability - 1
    return seen * (seen - index) >= 0


def excess_risk(probability: Any, index: Any, *, weights: Any = None) -> Float[Array, ""]:
    """The test error that ignoring selection adds, by Theorem 3.3, from values at the test rows.

    It is the mean of |η_te|, counted where the two best guesses differ. A `probability` of exactly
    ½ guesses −, as the classifiers here do.
    """
    probability, index = _checked(probability=probability, index=index)
    seen = 2 * probability - 1
    true = (seen - index) / (1 - seen * index)
    return _mean(((seen > 0) != (true > 0)) * abs(true), weights)


def excess_risk_bound(
    probability: Any, largest_index: Any, *, weights: Any = None
) -> Float[Array, ""]:
    """Corollary 3.4's δ·P_te(|η_tr| < δ), which bounds `excess_risk` if |s| ≤ δ everywhere.

    `probability` is taken at the test rows, and δ is `largest_index`.

    >>> float(excess_risk_bound([0.1, 0.45, 0.6, 0.9], largest_index=0.25))
    0.125
    """
    probability, largest = _checked(probability=probability, largest_index=largest_index)
    bound = largest * (abs(2 * probability - 1) < largest)
    return _mean(bound if namespace(bound) is np else nan_unless(probability >= 0, bound), weights)


def probability_range(probability: Any, selection_chance: Any) -> tuple[Array, Array]:
    """The least and the most that the population's p(+ | x) can be, under any selection.

    The rows left out may all be negative, or all positive. `selection_chance` is p(s = 1 | x),
    which is p(s = 1) divided by the weight p_test(x) / p_train(x).
    """
    probability, chance = _checked(probability=probability, selection_chance=selection_chance)
    return probability * chance, 1 - (1 - probability) * chance


def safe_region(probability: Any, selection_chance: Any) -> Bool[Array, "..."]:
    """Where no selection can change the best guess: |η_tr| ≥ (1 − chance) / chance (Lemma 3.6).

    That is where `probability_range` lies on one side of ½, so it needs a chance of at least ½.

    >>> safe_region([0.9, 0.9, 0.6], selection_chance=[0.8, 0.4, 0.8]).tolist()
    [True, False, False]
    """
    least, most = probability_range(probability, selection_chance)
    return (least >= 0.5) | (most <= 0.5)

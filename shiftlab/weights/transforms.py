"""Trading the weights' bias for variance, and measuring that variance.

Concrete weights are worked on in NumPy, which needs no compile. A JAX array gives a JAX array.
"""

from typing import Any

import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from shiftlab import checks, draws
from shiftlab.backend import namespace
from shiftlab.checks import Numbers
from shiftlab.errors import InputError
from shiftlab.tracing import divide, epsilon, frozen, is_traced, nan_unless
from shiftlab.weights.zero_weights import find_retained_rows

Weights = Float[Array, " n"]


def normalize(weights: Any, *, train_weights: Any = None) -> Weights:
    """`weights`, scaled to a mean of 1 under the survey weights or mask `train_weights`."""
    return _like(weights, _unit_mean(*_checked(weights, train_weights)))


def flatten(weights: Any, flattening: ArrayLike, *, train_weights: Any = None) -> Weights:
    """weights ** flattening, as in (6.9), scaled to a mean of 1. 0 gives uniform weights.

    >>> flatten([1.0, 9.0], 0.5).tolist()
    [0.5, 1.5]
    """
    values, mass = _checked(weights, train_weights)
    power = checks.setting(flattening, "flattening", values.dtype, least=0, most=1)
    if is_traced(values, power):  # 0 ** power has no derivative
        where, live = namespace(values, power).where, values != 0
        raised = where(live, where(live, values, 1) ** power, where(power == 1, values, power == 0))
    else:
        raised = values**power
    return _like(
        weights, _unit_mean(raised if mass is None else raised * find_retained_rows(mass), mass)
    )


def clip(weights: Any, bound: ArrayLike, *, train_weights: Any = None) -> Weights:
    """min(c·weights, bound), with the factor c that gives a mean of 1.

    >>> [round(float(weight), 2) for weight in clip([1.0, 2.0, 21.0], 1.8)]
    [0.4, 0.8, 1.8]
    """
    values, mass = _checked(weights, train_weights)
    bound = checks.setting(bound, "bound", values.dtype, least=1)
    xp = namespace(values, mass, bound)
    wide = np.float64 if xp is np else values.dtype
    if mass is None:
        ordered, rows = xp.sort(values), xp.arange(1, len(values) + 1, dtype=wide)
    else:
        order = xp.argsort(values)
        ordered, rows = xp.asarray(mass * values)[order], xp.asarray(mass)[order].cumsum(dtype=wide)
    # Whichever of the largest weights are put at the bound, the rest need a factor of at most c.
    sums, left = ordered.cumsum(dtype=wide), rows[-1] - bound * (rows[-1] - rows)
    factor = divide(left, sums).max()
    tolerance = 8 * epsilon(values) * bound * rows[-1]  # a mean of exactly 1 is reachable
    reachable = ~((sums == 0) & (left > tolerance)).any() & (factor > 0)
    if is_traced(reachable):
        factor = nan_unless(reachable, factor)
    elif not reachable:
        raise InputError("Too many weights are 0 for a mean of 1 under this bound. Raise it.")
    clipped = xp.minimum(factor.astype(values.dtype) * values, bound)
    return _like(weights, clipped if mass is None else clipped * find_retained_rows(mass))


def resample(
    weights: Any, *, count: int | None = None, key: Array | None = None
) -> Int[Array, " count"]:
    """Row indices, repeated in proportion to `weights`, for a learner that takes none (§8.2.2).

    This is systematic resampling: each row is taken its expected number of times, rounded up or
    down at random. The indices ascend, and by default there are as many as rows.

    >>> resample([1.0, 0.0, 3.0], count=4).tolist()
    [0, 2, 2, 2]
    """
    seed = checks.seed(key)
    values, _ = _checked(weights, None, None if is_traced(weights, seed) else np.dtype(np.float64))
    count = len(values) if count is None else checks.count(count, "count")
    xp, word = namespace(values, seed), draws.random_words(seed, np.zeros(1, np.uint32), 4)
    ends = xp.cumsum(values, dtype=np.float64 if xp is np else values.dtype)
    start = ((word >> 9).astype(ends.dtype) + 1) / 2**23
    places = (xp.arange(count, dtype=ends.dtype) + start) / count * ends[-1]
    return _like(weights, xp.searchsorted(ends, places))


def effective_size(weights: Any, *, train_weights: Any = None) -> Float[Array, ""]:
    """(Σ weights)² / Σ weights²: the number of unweighted rows with the same variance (Lemma 8.8).

    >>> float(effective_size([2.0, 2.0, 0.0, 0.0]))
    2.0
    """
    return _like(weights, kish_size(*_checked(weights, train_weights)))


def kish_size(weights: Weights, mass: Weights | None) -> Float[Array, ""]:
    """`effective_size` of checked arrays."""
    weights = weights / weights.max()
    counted = weights if mass is None else mass * weights
    return counted.sum() * (counted.sum() / (counted * weights).sum())


def _checked(
    weights: Any, train_weights: Any, dtype: np.dtype | None = None
) -> tuple[Numbers, Numbers | None]:
    """Both arguments as arrays. `weights` may be rescaled, which changes no transform."""
    array = checks.matrix(weights, "weights")
    rows = len(array)
    dtype = checks.float_type(array) if dtype is None else dtype
    largest = frozen(array.max())
    if is_traced(array):
        array = array.astype(dtype) / abs(largest).astype(dtype)
    elif largest > 0 and not 1e-10 < float(largest) < 1e10:  # it could overflow or underflow
        array = array / largest
    values = checks.row_weights(array, "weights", rows, dtype)
    train_weights, _ = draws.unwrap_weights(train_weights)
    if train_weights is None:
        return values, None
    mass = checks.row_weights(train_weights, "train_weights", rows, dtype)
    if not is_traced(values, mass) and not (mass * values).any():
        raise InputError("weights is zero wherever train_weights is not, which leaves no data.")
    return values, mass


def _unit_mean(values: Numbers, mass: Numbers | None) -> Numbers:
    if mass is None:
        return values / (values.sum() / len(values))
    return values / ((mass * values).sum() / mass.sum())


def _like(given: Any, result: Numbers) -> Numbers:
    return result if namespace(given) is np else namespace(given).asarray(result)

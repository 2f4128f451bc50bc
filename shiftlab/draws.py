"""Random subsets and folds that do not change when rows are padded, rescaled or repeated.

A row's random number depends on the key and on the row's position among the rows that count, so
not on the array's length, on its values or on the precision in use. `count_observations`
decides how many independent observations each weighted row stands for.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, UInt32

from shiftlab.backend import by_group, namespace, top
from shiftlab.tracing import divide, frozen

Seed = UInt32[Array, "2"]
MIN_TABLE_SIZE = 1024
"""The least number of observations that a table of proportions is taken to have."""

EXPLICIT_OBSERVATIONS = 16
"""How many of a row's observations `split_counts` assigns to folds one by one."""


def jax_key(seed: Seed) -> Array:
    """The key for `jax.random` that has these words."""
    return jax.random.wrap_key_data(seed, impl="threefry2x32")


def _scramble(word: Array) -> Array:
    """A bijection of 32-bit words in which every input bit reaches every output bit."""
    word = (word ^ (word >> 16)) * np.uint32(0x7FEB352D)
    word = (word ^ (word >> 15)) * np.uint32(0x846CA68B)
    return word ^ (word >> 16)


def random_words(seed: Seed, counter: Any, stream: int) -> Array:
    """A random 32-bit word for each counter. Each use of a seed has a `stream` of its own."""
    start = _scramble(counter.astype(np.uint32) + seed[:1] + np.uint32(0x9E3779B9))
    return _scramble(start ^ (seed[1:] * np.uint32(0x85EBCA6B) + np.uint32(stream)))


def positions(counted: Bool[Array, " n"]) -> Int[Array, " n"]:
    """How many counted rows come before each row."""
    return counted.cumsum(dtype=np.int32) - counted.astype(np.int32)


def first_equal(x: Float[Array, "n d"], live: Bool[Array, " n"]) -> Int[Array, " n"]:
    """For each live row, the index of the first live row with the same values."""
    xp, x = namespace(x, live), frozen(x)
    words = xp.where(x == 0, 0, x).ravel().view(np.uint32).reshape(len(x), -1)
    column = xp.arange(words.shape[1], dtype=np.uint32)[None] * np.uint32(0x9E3779B9)
    hashes = _scramble(words + column).sum(axis=1, dtype=np.uint32)
    ordered = xp.sort(hashes, stable=False)
    if xp is not np:
        return _first_in_slot(x, live, xp.searchsorted(ordered, hashes))
    # On the host, only the rows whose hash recurs need a closer look.
    recurring = np.append(ordered[1:][ordered[1:] == ordered[:-1]], ordered[-1])
    slot, first = recurring.searchsorted(hashes), xp.arange(len(x))
    twins = np.flatnonzero(recurring[slot] == hashes)
    first[twins] = twins[_first_in_slot(x[twins], live[twins], slot[twins])]
    return first


def _first_in_slot(x: Array, live: Array, slot: Any) -> Array:
    """The same, where equal rows share a `slot`, which is below the number of rows."""
    xp = namespace(x, live)
    index, last = xp.arange(len(x)), len(x) - 1
    first = by_group("min", xp.where(live, index, last), slot, len(x), last)[slot]
    return xp.where(live & (x[first] == x).all(axis=1), first, index)


def subset(
    seed: Seed, position: Int[Array, " n"], mass: Float[Array, " n"], size: int
) -> tuple[Int[Array, " size"], Float[Array, " size"]]:
    """Up to `size` rows, drawn by mass without replacement, and the mass that each stands for.

    This is priority sampling. Places that no row with mass can fill have a mass of 0.
    """
    uniform = ((random_words(seed, position, 1) >> 8).astype(np.float32) + 0.5) / 2**24
    xp, largest = namespace(mass, uniform), mass.max()
    priority = frozen(mass / largest).astype(np.float32) / uniform
    index = top(priority, min(size + 1, len(mass)))
    threshold = mass[index[size]] / uniform[index[size]] if size < len(mass) else 0
    chosen = mass[index[:size]]
    return index[:size], xp.where(chosen > 0, xp.maximum(chosen, threshold), 0)


def folds(seed: Seed, position: Int[Array, " n"], count: int) -> Bool[Array, "count n"]:
    """Which rows each fold holds out. Each run of `count` positions is dealt one to a fold."""
    turn = (random_words(seed, position // count, 2) >> 8).astype(np.int32)
    return ((position + turn) % count)[None, :] == np.arange(count, dtype=np.int32)[:, None]


def split_counts(
    seed: Seed, position: Int[Array, " n"], counts: Float[Array, " n"], fold_count: int
) -> Float[Array, "fold_count n"]:
    """The fraction of each row's observations that each fold holds out.

    The `counts` are whole numbers of at least 1, and a single observation gets the fold that
    `folds` gives it. The others get random folds: an even split would make every fold equal, and
    so reward overfitting. Beyond `EXPLICIT_OBSERVATIONS`, the deviation from an even split is
    scaled to the multinomial variance.
    """
    xp = namespace(seed, position, counts)
    first = folds(seed, position, fold_count).astype(counts.dtype)
    if xp is np and (counts == 1).all():
        return first
    offset = np.arange(1, EXPLICIT_OBSERVATIONS, dtype=np.int32)[:, None]
    counter = position[None] * EXPLICIT_OBSERVATIONS + offset
    fold = random_words(seed, counter.ravel(), 5).reshape(counter.shape) % np.uint32(fold_count)
    is_in_fold = fold[None] == np.arange(fold_count, dtype=np.uint32)[:, None, None]
    exists = offset.astype(counts.dtype) < counts[None]
    explicit_counts = xp.minimum(counts, EXPLICIT_OBSERVATIONS)[None]
    fractions = (
        first + (is_in_fold & exists[None]).sum(axis=1, dtype=counts.dtype)
    ) / explicit_counts
    shrinkage = xp.where(explicit_counts < counts[None], xp.sqrt(explicit_counts / counts[None]), 1)
    return shrinkage * fractions + (1 - shrinkage) / fold_count


def held_out(
    losses: Callable[[Array], Array],
    inputs: Array,
    folds: Bool[Array, "count n"] | Float[Array, "count n"],
    batch: bool = True,
) -> Float[Array, " n"]:
    """Cross-validation: each row's loss under the fit that did not see its fold.

    `losses(inputs[fold])` fits without the rows `folds[fold]`, and returns every row's loss. The
    folds are masks over one shape, so they run as one batch unless `batch` is False. Given the
    fractions of `split_counts`, a row's loss is the mean over its observations.
    """
    table = jax.vmap(losses)(inputs) if batch else jnp.stack([losses(own) for own in inputs])
    return _own_fold(table, folds)


@jax.jit
def _own_fold(table: Array, folds: Array) -> Array:
    return jnp.sum(jnp.where(folds, folds * table, 0), axis=0)


class Counts(eqx.Module):
    """Row weights that are frequencies: a row of weight 2 is two independent observations."""

    values: ArrayLike


class SurveyWeights(eqx.Module):
    """Row weights of arbitrary scale: each row is one observation, whatever its weight."""

    values: ArrayLike


RowWeights = ArrayLike | Counts | SurveyWeights | None
WeightType = Literal["auto", "counts", "survey"]


def unwrap_weights(weights: RowWeights) -> tuple[ArrayLike | None, WeightType]:
    """Split a `train_weights` or `test_weights` argument into its values and its declared type."""
    if isinstance(weights, Counts):
        return weights.values, "counts"
    if isinstance(weights, SurveyWeights):
        return weights.values, "survey"
    is_mask = weights is None or getattr(weights, "dtype", None) == np.bool_
    return weights, "survey" if is_mask else "auto"


class Observations(NamedTuple):
    """The independent observations in one sample. Each field has one entry for each row.

    The sample's effective size is (Σ weights)² / Σ (weights · unit_weight).

    Attributes:
        count: How many observations the row stands for: its count in a frequency table, 1 for a
            survey record, a fraction for one of several copies of a record, and 0 at weight 0.
        unit_weight: The weight of one of those observations, so weights = count · unit_weight.
        first_index: The index of the sample's first equal row of non-zero weight.
        is_independent: Whether equal rows are separate observations, and not copies of one.
    """

    count: Float[Array, " n"]  # type: ignore[assignment]
    unit_weight: Float[Array, " n"]
    first_index: Int[Array, " n"]
    is_independent: Bool[Array, " n"]


class _Groups(NamedTuple):
    """One sample's groups of equal rows. The last two fields are indexed by `label`."""

    label: Int[Array, " n"]
    weights: Float[Array, " n"]
    total_weight: Float[Array, " groups"]
    row_count: Float[Array, " groups"]


def count_observations(
    x_train: Float[Array, "n d"],
    x_test: Float[Array, "m d"],
    train_weights: Float[Array, " n"],
    test_weights: Float[Array, " m"],
    weight_types: tuple[WeightType, WeightType] = ("auto", "auto"),
    min_table_size: int = MIN_TABLE_SIZE,
) -> tuple[Observations, Observations]:
    """Find how many independent observations each row of both samples stands for.

    The features are discrete if a quarter of either sample's distinct rows occur in the other.
    Equal rows are then separate observations. Otherwise they are copies of one, unless their value
    occurs in both samples or has over a tenth of its sample's weight.

    Weights of type "auto" are counts if they are whole numbers of which 1 is a common one, or if
    the sample is a frequency table: discrete, with each value listed equally often. Any others are
    survey weights. The arrays are checked ones; NumPy arrays give NumPy arrays.
    """
    xp = namespace(x_train, x_test, train_weights, test_weights)
    x = xp.concatenate([x_train, x_test])
    labels = first_equal(x, xp.ones(len(x), bool))
    train = _group_rows(labels[: len(x_train)], xp.asarray(train_weights), len(x))
    test = _group_rows(labels[len(x_train) :], xp.asarray(test_weights), len(x))
    is_discrete = _is_discrete(train, test)
    return (
        _count_sample(train, test, is_discrete, weight_types[0], min_table_size),
        _count_sample(test, train, is_discrete, weight_types[1], min_table_size),
    )


def _group_rows(label: Array, weights: Array, group_count: int) -> _Groups:
    total_weight = by_group("add", weights, label, group_count, 0)
    row_count = by_group("add", (weights != 0).astype(weights.dtype), label, group_count, 0)
    return _Groups(label, weights, total_weight, row_count)


def _is_discrete(train: _Groups, test: _Groups) -> Bool[Array, ""]:
    xp = namespace(*train, *test)
    in_train = train.row_count > 0
    in_test = test.row_count > 0
    is_shared = in_train & in_test
    shared_count = is_shared.sum()
    # Many rows with the same weight in both samples are the same records, not coincidences.
    differing_count = (is_shared & (train.total_weight != test.total_weight)).sum()
    are_same_records = (shared_count > 100) & (100 * differing_count < shared_count)
    return (4 * shared_count >= xp.minimum(in_train.sum(), in_test.sum())) & ~are_same_records


def _count_sample(
    sample: _Groups,
    other: _Groups,
    is_discrete: Array,
    weight_type: WeightType,
    min_table_size: int,
) -> Observations:
    xp = namespace(*sample, *other)
    weights = sample.weights
    index = xp.arange(len(weights))
    live_index = xp.where(weights != 0, index, len(index))
    first_index = by_group("min", live_index, sample.label, len(sample.row_count), len(index))
    first_index = first_index[sample.label]
    first_index = xp.where(first_index < len(index), first_index, index)
    if weight_type == "counts":
        return Observations(weights, xp.ones_like(weights), first_index, xp.ones(len(index), bool))

    group_weight = sample.total_weight[sample.label]
    is_frequent = group_weight > (0.1 + 1e-4) * weights.sum()
    is_independent = is_discrete | (other.row_count[sample.label] > 0) | is_frequent
    unit_weight = weights
    if weight_type == "auto":
        unit_weight = _infer_unit_weight(sample, other, is_discrete, min_table_size)
    unit_weight = xp.where(is_independent, unit_weight, group_weight)
    return Observations(divide(weights, unit_weight), unit_weight, first_index, is_independent)


def _infer_unit_weight(
    sample: _Groups, other: _Groups, is_discrete: Array, min_table_size: int
) -> Float[Array, " n"]:
    """The weight of one observation: 1 for counts, and the row's own for survey weights."""
    xp = namespace(*sample, *other)
    weights = frozen(sample.weights)
    # The tolerance keeps the result continuous under a small change to a count.
    rounded = xp.round(weights)
    are_whole = (abs(weights - rounded) <= 0.01).all() & (rounded > 0).any()
    are_small_counts = are_whole & (50 * (rounded == 1).sum() >= (rounded > 0).sum())
    is_table = is_discrete & _is_evenly_listed(sample, other)
    resolution = _estimate_resolution(sample.weights, min_table_size)
    unit_weight = xp.where(is_table, resolution, sample.weights)
    return xp.where(are_small_counts | (is_table & are_whole), 1, unit_weight)


def _is_evenly_listed(sample: _Groups, other: _Groups) -> Bool[Array, ""]:
    """Whether the number of rows for each value varies less than random sampling allows.

    A table lists each value once, or once for each level of an omitted column such as the target.
    For random records, that number's variance is at least half of the coverage: the fraction of
    the other sample's values that this sample has.
    """
    dtype = sample.row_count.dtype
    is_listed = sample.row_count > 0
    in_other = other.row_count > 0
    value_count = is_listed.sum(dtype=dtype)
    mean = sample.row_count.sum() / value_count
    variance = (is_listed * (sample.row_count - mean) ** 2).sum() / value_count
    coverage = (is_listed & in_other).sum(dtype=dtype) / in_other.sum(dtype=dtype)
    return (variance <= coverage / 4) & (mean <= 12)


def _estimate_resolution(weights: Float[Array, " n"], min_table_size: int) -> Float[Array, ""]:
    """The weight of one observation in a table of proportions, whose sample size is not given.

    Unequal counts differ by at least 1, so the smallest gap between weights bounds that size from
    below. The bound is rounded down to a power of 2, and so is constant under a small change.
    A few rows give a weak bound, so the size is at least `min_table_size`.
    """
    xp = namespace(weights)
    proportions = xp.sort(frozen(weights / weights.sum()))
    gaps = xp.diff(proportions, prepend=xp.zeros(1, weights.dtype))
    is_gap = gaps > 1e-4 / (proportions > 0).sum(dtype=weights.dtype)
    smallest_gap = xp.where(is_gap, gaps, 1).min(initial=1 / min_table_size)
    return weights.sum() * xp.exp2(xp.ceil(xp.log2(smallest_gap) - 0.01))

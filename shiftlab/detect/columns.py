"""Which columns shifted: an exact Kolmogorov–Smirnov test of each, with multiplicity control.

This sorts and counts, which NumPy does far faster than XLA and with no compile. Under a
transformation it is a callback to the host.
"""

import functools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float
from scipy.special import gammaln

from shiftlab.detect.multipliers import compute_null_variances
from shiftlab.detect.observations import gather_observations
from shiftlab.detect.pool import Rows
from shiftlab.detect.resampling import Outcome
from shiftlab.detect.tails import bound_tail_p_value
from shiftlab.errors import InputError, suggestion
from shiftlab.tracing import frozen, is_traced

CUTS = 128
"""The most distinct values of a column that are all examined for its p-value."""

SMALLEST = 1e-16
"""No p-value is reported below this."""

TAIL_LEVEL_FRACTION = 0.01
"""The fraction of the significance level that the tail test adds, at most."""

MAX_EQUIVALENT_ROWS = 10**6
"""A larger weighted sample is tested at this size, with a gap of the same z-score."""

CORRECTIONS = ("holm", "fdr")


class ColumnOutcomes(Outcome):
    """One test for each column, in the order of the training table.

    Attributes:
        statistic: The largest gap between the two distribution functions, from 0 to 1. For a column
            of 0s and 1s, that is the difference between the shares of 1s.
        p_value: Each column's own p-value.
        adjusted: The p-values corrected for the number of columns. Compare these with your level.
        names: The columns of a data frame, in lower case.
    """

    adjusted: Float[Array, " d"]
    names: tuple[str, ...] | None = eqx.field(static=True)


def feature_tests(
    x_train: Any,
    x_test: Any,
    *,
    correction: Literal["holm", "fdr"] = "holm",
    train_weights: Any = None,
    test_weights: Any = None,
) -> ColumnOutcomes:
    """Test each column for a change in its own distribution.

    A p-value is the share of all splits of the column's values whose gap is at least the observed
    one, so it is exact with ties, counts and rare indicators. In a column of over 128 distinct
    values, the gaps that it compares are those at a grid of quantiles. A shift confined to a
    tail has a small gap, so the p-value is at most 100 times that of a test of the tail counts.

    Args:
        correction: "holm" bounds the chance of naming any unchanged column. "fdr" (Benjamini and
            Hochberg) bounds the expected share of such columns among those named.
        train_weights, test_weights: Counts, survey weights or masks. With unequal survey weights,
            a p-value is that of unweighted samples with the same sampling variance.

    >>> found = feature_tests([0, 0, 0, 0], [1, 1, 1, 1])
    >>> float(found.statistic[0]), round(float(found.p_value[0]), 4)  # 2 splits of 70
    (1.0, 0.0286)
    """
    if correction not in CORRECTIONS:
        raise InputError(
            f"correction {correction!r} is unknown. {suggestion(correction, CORRECTIONS)}"
        )
    intake, rows = gather_observations(x_train, x_test, train_weights, test_weights, None)
    test = functools.partial(_test_all, correction=correction)
    if is_traced(rows):
        shape = jax.ShapeDtypeStruct((3, rows.x.shape[1]), rows.x.dtype)
        found = jax.pure_callback(test, shape, frozen(rows), vmap_method="sequential")
        found += 0 * rows.shares.sum()  # the derivative in the weights is NaN
    else:
        found = test(rows)
    return ColumnOutcomes(found[0], found[1], found[2], intake.names)


def _test_all(rows: Rows, correction: str) -> np.ndarray:
    """The p-values, statistics and adjusted p-values."""
    rows = jax.tree.map(np.asarray, rows)
    with np.errstate(invalid="ignore"):
        if not rows.valid:
            return np.full((3, rows.x.shape[1]), np.nan, rows.x.dtype)
    test_columns = _test_unweighted if rows.is_exchangeable else _test_weighted
    p_values, gaps = np.transpose(list(test_columns(rows)))
    p_values = np.clip(p_values, SMALLEST, 1)
    return np.stack([p_values, gaps, _adjust(p_values, correction)]).astype(rows.x.dtype)


def _test_unweighted(rows: Rows) -> Iterator[tuple[float, float]]:
    """Each column's p-value and statistic, for exchangeable rows."""
    x = rows.x[rows.live]
    is_test = rows.is_test[rows.live]
    total = len(x)
    test_size = int(is_test.sum())
    log_factorials = gammaln(np.arange(1.0, total + 2))
    for column in x.T:
        values, counts = np.unique(column, return_counts=True)
        pooled_cdf = np.cumsum(counts)
        test_cdf = np.searchsorted(np.sort(column[is_test]), values, side="right")
        gaps = np.abs(test_cdf * total - pooled_cdf * test_size)
        cuts = _choose_cuts(counts, pooled_cdf)
        gap = int(gaps[cuts].max())
        p_value = _crossing(pooled_cdf[cuts].tolist(), gap, test_size, log_factorials)
        p_value = min(p_value, bound_tail_p_value(pooled_cdf, test_cdf) / TAIL_LEVEL_FRACTION)
        yield p_value, float(gaps.max()) / (test_size * (total - test_size))


def _test_weighted(rows: Rows) -> Iterator[tuple[float, float]]:
    """Each column's p-value and statistic, through unweighted samples of the same variance.

    For counts, those are the samples that the counts describe, so the test is exact.
    """
    counts = rows.observation_counts.astype(float)
    rows = replace(rows, mass=rows.mass.astype(float), counts=counts)
    are_counts = np.array_equal(rows.mass, counts)
    pooled, variances = compute_null_variances(rows)
    signed_shares = np.where(rows.is_test, rows.shares, -rows.shares)
    terms = np.stack([pooled, variances, signed_shares, counts, counts * rows.is_test])[
        :, rows.live
    ]
    sizes = np.array(rows.effective_sizes)
    max_total = np.minimum(sizes, MAX_EQUIVALENT_ROWS).sum()
    log_factorials = gammaln(np.arange(1.0, max_total + 4))
    for column in rows.x[rows.live].T:
        groups = np.unique(column, return_inverse=True)[1]
        sums = np.array([np.bincount(groups, term) for term in terms])
        cdf, variance_cdf, gaps, count_cdf, test_cdf = sums.cumsum(axis=1)
        if len(cdf) == 1:
            yield 1.0, 0.0
            continue
        cuts = _choose_cuts(sums[3], count_cdf) if are_counts else _choose_cuts(sums[0], cdf)
        inflation = 1 if are_counts else _compute_design_effect(cdf, variance_cdf, sizes)
        gap = abs(gaps[cuts]).max()
        p_value = _compute_equivalent_p_value(cdf[cuts], gap, sizes / inflation, log_factorials)
        if are_counts:
            p_value = min(p_value, bound_tail_p_value(count_cdf, test_cdf) / TAIL_LEVEL_FRACTION)
        yield p_value, float(abs(gaps).max())


def _choose_cuts(weights: np.ndarray, cdf: np.ndarray) -> np.ndarray:
    """The indices of the distinct values at which gaps are compared, given their weights."""
    if len(weights) <= CUTS:
        return np.arange(len(weights))
    # Even steps in rows and in values, and both sides of a large tie.
    steps = np.arange(CUTS // 2) / (CUTS // 2)
    ties = np.flatnonzero(weights > cdf[-1] / CUTS)
    by_rows = np.searchsorted(cdf, steps * cdf[-1])
    by_values = (steps * len(weights)).astype(int)
    return np.unique(np.r_[by_rows, by_values, ties, np.maximum(ties - 1, 0)])


def _compute_design_effect(cdf: np.ndarray, variance_cdf: np.ndarray, sizes: np.ndarray) -> float:
    """The gap's largest variance, over that for unweighted samples of these sizes; at least 1."""
    variances = variance_cdf * (1 - cdf) ** 2 + (variance_cdf[-1] - variance_cdf) * cdf**2
    unweighted = (cdf * (1 - cdf)).max() * (1 / sizes).sum()
    return max(variances.max() / unweighted, 1) if unweighted > 0 else 1


def _compute_equivalent_p_value(
    cdf: np.ndarray, gap: float, sizes: np.ndarray, log_factorials: np.ndarray
) -> float:
    """The probability of `gap` at these levels of the pooled cdf, for samples of these sizes."""
    whole_sizes = np.clip(np.floor(sizes + 1e-3), 1, MAX_EQUIVALENT_ROWS).astype(int)
    if sizes.max() > MAX_EQUIVALENT_ROWS:
        gap *= math.sqrt((1 / whole_sizes).sum() / (1 / sizes).sum())
    train_size, test_size = whole_sizes.tolist()
    total = train_size + test_size
    # Rounding towards the median keeps every observed gap attainable.
    cuts = np.where(cdf < 0.5, np.ceil(cdf * total - 1e-6), np.floor(cdf * total + 1e-6))
    whole_gap = int(min(gap * (1 + 1e-9), 1) * train_size * test_size)
    whole_cuts = np.unique(cuts.astype(int)).tolist()
    return _crossing(whole_cuts, whole_gap, test_size, log_factorials[: total + 1])


def _crossing(cuts: list[int], gap: int, m: int, factorials: np.ndarray) -> float:
    """The chance that |total·(test rows so far) − m·cut| reaches `gap` at one of the `cuts`.

    Let each row be a test row by its own coin. The count is then a walk with binomial steps, and
    the random splits are the walks that end at m. This follows the walks that have not yet crossed.
    """
    total = len(factorials) - 1
    if gap == 0 or 2 * gap**2 / (total * m * (total - m)) > math.log(2 / SMALLEST):
        return float(gap == 0)  # beyond the Kolmogorov bound, which ties can only lower
    heads, tails = math.log(m / total), math.log1p(-m / total)

    def binomial(k: Any, n: Any) -> np.ndarray:
        return np.exp(
            factorials[n] - factorials[k] - factorials[n - k] + k * heads + (n - k) * tails
        )

    @functools.cache
    def step(size: int) -> tuple[int, np.ndarray]:
        mean, reach = size * m // total, 5 * math.isqrt(size) + 6  # all but 1e-21 of the step
        least = max(mean - reach, 0)
        return least, binomial(np.arange(least, min(mean + reach, size) + 1), size)

    low, chances = 0, np.ones(1)  # chances[i] is that of the count low + i
    runs, places = list[np.ndarray](), list[tuple[int, int]]()  # of the walks that have crossed
    for last, cut in zip([0, *cuts], cuts, strict=False):
        least, spread = step(cut - last)
        low, chances = low + least, np.convolve(chances, spread)
        start = max((cut * m - gap) // total + 1 - low, 0)
        stop = max(-(-(cut * m + gap) // total) - low, start)
        runs += chances[:start], chances[stop:]
        places += (low, cut), (low + stop, cut)
        low, chances = low + start, chances[start:stop]
        if not len(chances):
            break
    sizes, (lows, ends) = np.array([len(run) for run in runs]), np.transpose(places)
    counts = np.repeat(lows - sizes.cumsum() + sizes, sizes) + np.arange(sizes.sum())
    needed, left = m - counts, total - np.repeat(ends, sizes)
    possible = (needed >= 0) & (needed <= left)
    crossed = np.concatenate(runs)[possible] @ binomial(needed[possible], left[possible])
    return float(crossed / binomial(m, total))


def _adjust(chances: np.ndarray, correction: str) -> np.ndarray:
    order, count = np.argsort(chances), len(chances)
    if correction == "holm":
        ordered = np.maximum.accumulate(chances[order] * np.arange(count, 0, -1))
    else:
        ordered = np.minimum.accumulate((chances[order] * count / np.arange(1, count + 1))[::-1])[
            ::-1
        ]
    return np.minimum(ordered, 1)[np.argsort(order)]

"""Each column's distribution in the two tables, before and after weighting."""

from collections.abc import Iterator

import numpy as np

from shiftlab.diagnosis.findings import LEVEL, Column, Histogram, Kind, Weights
from shiftlab.tables import Category, Encoded
from shiftlab.tables.align import Found
from shiftlab.tables.categories import EffectCategory

BINS = 16
BARS = 6
SMALL_GAP = 0.05
NEGLIGIBLE_GAP = 0.01

Series = dict[str, tuple[np.ndarray, np.ndarray]]
"""The values and the shares of the rows of "train", "test" and perhaps "weighted"."""


def columns(found: Encoded, p_values: np.ndarray, weights: np.ndarray | None) -> Iterator[Column]:
    """From a p-value for each feature, and a weight for each training row."""
    n, m, start = len(found.train), len(found.test), 0
    shares = {"train": np.full(n, 1 / n), "test": np.full(m, 1 / m)}
    if weights is not None:
        shares["weighted"] = weights / weights.sum()
        noise = _bound_noise(shares["weighted"], m, len(p_values))
    for own in found.columns:
        place = slice(start, start := start + len(own.column.names))
        gaps = np.max([_gaps(found, index, shares) for index in np.r_[place]], axis=0).tolist()
        series = {
            name: (own.test if name == "test" else own.train, shares[name]) for name in shares
        }
        kind = _kind(own)
        p_value = float(p_values[place].min())
        yield Column(
            name=own.column.name,
            kind=kind,
            shifted=p_value < LEVEL,
            p_value=p_value,
            gap=gaps[0],
            weighted_gap=None if weights is None else gaps[1],
            balanced=None
            if weights is None
            else is_balanced(gaps[0], gaps[1], noise, p_value < LEVEL),
            means={k: _mean(*v) for k, v in series.items()} if kind == "number" else None,
            histogram=_histogram(own, series),
        )


def is_balanced(gap: float, weighted_gap: float, noise: float, is_shifted: bool) -> bool:
    """Whether `weighted_gap` is negligible, or is small and at most half of a gap beyond chance.

    A small gap is not enough: a tail that grows from 0.5% to 4.5% of the rows has a gap of 0.04.
    """
    if weighted_gap <= NEGLIGIBLE_GAP:
        return True
    if (is_shifted or weighted_gap > noise) and weighted_gap > gap / 2:
        return False
    return weighted_gap < max(SMALL_GAP, noise)


def _bound_noise(train_shares: np.ndarray, test_rows: int, feature_count: int) -> float:
    """Kolmogorov's bound on the largest of all features' gaps, at the weights' effective size.

    It is at most twice the unweighted bound, or weights on a few rows would excuse any gap.
    """
    weighted_variance = np.sum(train_shares**2) + 1 / test_rows
    unweighted_variance = 1 / len(train_shares) + 1 / test_rows
    variance = min(weighted_variance, 4 * unweighted_variance)
    return float(np.sqrt(np.log(2 * feature_count / LEVEL) * variance / 2))


def spread(weights: np.ndarray) -> Weights:
    """Of weights whose mean is 1."""
    reach = max(float(np.quantile(weights, 0.995)), 2.0)
    shares = _binned(weights, np.full(len(weights), 1 / len(weights)), 0, reach, 2 * BINS)
    histogram = Histogram(("0", f"{reach:.3g} or more"), {"weighted": shares}, True)
    return Weights(float(weights.sum() ** 2 / (weights @ weights)), float(weights.max()), histogram)


def _kind(own: Found) -> Kind:
    if isinstance(own.column, Category):
        return "category"
    return "date" if own.column.date else "number"


def _gaps(found: Encoded, feature: int, shares: dict[str, np.ndarray]) -> list[float]:
    """The largest gap from the test rows' distribution function, unweighted and then weighted."""
    values = np.concatenate([found.train[:, feature], found.test[:, feature]])
    ranks = np.unique(values, return_inverse=True)[1]
    signed = (np.r_[share, -shares["test"]] for name, share in shares.items() if name != "test")
    return [min(np.abs(np.bincount(ranks, own).cumsum()).max(), 1) for own in signed]


def _mean(values: np.ndarray, shares: np.ndarray) -> float | None:
    shares = np.where(np.isnan(values), 0, shares)
    return float(np.nan_to_num(values) @ (shares / shares.sum())) if shares.any() else None


def _histogram(own: Found, series: Series) -> Histogram:
    if isinstance(own.column, EffectCategory):
        return _bars_by_effect(own.column, series)
    if isinstance(own.column, Category):
        return _bars(own.column.labels, series)
    pooled = np.concatenate([own.train, own.test])
    distinct = np.unique(pooled)  # all blanks are one value, the last
    if len(distinct) <= BARS:
        codes = {k: (np.searchsorted(distinct, x), share) for k, (x, share) in series.items()}
        return _bars(tuple(_label(value, own.column.date) for value in distinct), codes)
    low, high = np.nanquantile(pooled, [0.005, 0.995], method="nearest")
    if low == high:
        low, high = np.nanmin(pooled), np.nanmax(pooled)
    labels, bins = (_label(low, own.column.date), _label(high, own.column.date)), BINS
    if high - low < 1e6 and not np.nansum(distinct % 1):  # each bin has as many whole numbers
        width = np.ceil((high - low + 1) / BINS)
        bins = int(np.ceil((high - low + 1) / width))
        low, high = low - 0.5, low - 0.5 + bins * width
    return Histogram(labels, {k: _binned(*v, low, high, bins) for k, v in series.items()}, True)


def _binned(
    values: np.ndarray, shares: np.ndarray, low: float, high: float, bins: int
) -> tuple[float, ...]:
    """The end bins take in what lies beyond them. Blanks are in none."""
    filled = ~np.isnan(values)
    place = (np.clip(values[filled], low, high) - low) / (high - low)
    index = np.minimum((place * bins).astype(int), bins - 1)
    return tuple(np.bincount(index, shares[filled], bins).tolist())


def _bars(labels: tuple[str, ...], series: Series) -> Histogram:
    """Of more than `BARS` levels, those whose shares differ most."""
    shares = {k: np.bincount(codes, share, len(labels)) for k, (codes, share) in series.items()}
    shown = np.sort(np.argsort(-np.abs(shares["train"] - shares["test"]), kind="stable")[:BARS])
    kept = {name: tuple(own[shown].tolist()) for name, own in shares.items()}
    return Histogram(tuple(labels[level] for level in shown), kept, False)


def _bars_by_effect(column: EffectCategory, series: Series) -> Histogram:
    """`_bars`, with the rare levels in two groups, by the sign of their effects."""
    labels = (*column.labels[:-1], "(rare, falling)", "(rare, rising)")
    grouped = {
        name: (values[:, 0].astype(int) + (values[:, 1] > 0), shares)
        for name, (values, shares) in series.items()
    }
    return _bars(labels, grouped)


def _label(value: float, date: bool) -> str:
    if np.isnan(value):
        return "(blank)"
    if not date:
        return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"
    moment = str(np.datetime64(round(value * 1440), "m")).replace("T", " ")
    return moment.removeprefix("1970-01-01 ") if 0 <= value < 1 else moment.removesuffix(" 00:00")

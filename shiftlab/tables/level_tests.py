"""Tests on the training and test counts of a column's levels, valid at one or two rows a level."""

import numpy as np
from scipy.special import bdtr, gammaincc, gammaln, xlogy

MIN_P_VALUE = 1e-16
MIN_SKEWNESS = 0.01
NEW_LEVEL_SIGNIFICANCE = 0.001


def compute_homogeneity_p_value(train_counts: np.ndarray, test_counts: np.ndarray) -> float:
    """The p-value of the hypothesis that both tables draw these levels with equal probabilities.

    It combines, by Bonferroni's rule, a test for small changes in many levels with a test for a
    large change in one. Both condition on each level's total count.
    """
    totals = train_counts + test_counts
    if not (train_counts.any() and test_counts.any()) or totals.max() < 2:
        return 1.0
    test_fraction = test_counts.sum() / totals.sum()
    overall = _compute_deviance_p_value(totals, test_counts, test_fraction)
    single = _compute_extreme_level_p_value(totals, test_counts, test_fraction)
    return float(np.clip(2 * np.minimum(overall, single), MIN_P_VALUE, 1))


def estimate_unseen_fraction(train_counts: np.ndarray, test_counts: np.ndarray) -> float:
    """The fraction of test rows whose level the training distribution lacks, or 0 within chance.

    With no shift, a new row has a level absent from the training rows about as often as a training
    row is the only one of its level (Good and Turing). Only the excess over that counts.
    """
    train_rows = train_counts.sum()
    test_rows = test_counts.sum()
    unseen_counts = test_counts[train_counts == 0]
    singletons = np.count_nonzero(train_counts == 1)
    doubletons = np.count_nonzero(train_counts == 2)
    size_ratio = test_rows / train_rows
    excess = unseen_counts.sum() - size_ratio * singletons
    variance = size_ratio * singletons + size_ratio**2 * (singletons + 4 * doubletons)
    fraction = 0.0
    if excess > 3 * variance**0.5:
        fraction = excess / (test_rows - size_ratio * singletons)

    # One large new level can hide in the variance of many singletons, so each is also tested alone.
    log_probabilities = -unseen_counts * np.log1p(1 / size_ratio)
    is_new = log_probabilities < np.log(NEW_LEVEL_SIGNIFICANCE / len(train_counts))
    return float(max(fraction, unseen_counts[is_new].sum() / test_rows))


def _compute_deviance_p_value(
    totals: np.ndarray, test_counts: np.ndarray, test_fraction: float
) -> float:
    """The G-test, against a gamma distribution with the statistic's first three cumulants.

    The usual χ² reference fails on sparse counts. The cumulants are sums over every split of each
    distinct total, of which there are at most twice as many as rows.
    """
    sizes, multiplicities = np.unique(totals, return_counts=True)
    size_indices, successes = _enumerate_splits(sizes, test_fraction)
    trials = sizes[size_indices]
    log_probabilities = (
        gammaln(trials + 1)
        - gammaln(successes + 1)
        - gammaln(trials - successes + 1)
        + successes * np.log(test_fraction)
        + (trials - successes) * np.log1p(-test_fraction)
    )
    probabilities = np.exp(log_probabilities)
    deviances = _compute_deviance(trials, successes, test_fraction)
    means = np.bincount(size_indices, probabilities * deviances)
    excess = _compute_deviance(totals, test_counts, test_fraction).sum() - multiplicities @ means

    # The number of test rows is fixed, so the part of the deviance that is linear in it is removed.
    weights = probabilities * multiplicities[size_indices]
    deviations = successes - trials * test_fraction
    residuals = deviances - means[size_indices]
    residuals -= deviations * (weights @ (residuals * deviations)) / (weights @ deviations**2)
    std = (weights @ residuals**2) ** 0.5
    shape = 4 / max(weights @ residuals**3 / std**3, MIN_SKEWNESS) ** 2
    return gammaincc(shape, max(shape + shape**0.5 * excess / std, 0))


def _enumerate_splits(sizes: np.ndarray, test_fraction: float) -> tuple[np.ndarray, np.ndarray]:
    """Every index into `sizes`, with every test count whose probability is above about 1e-20."""
    radius = 5 * np.sqrt(sizes) + 6
    lows = np.maximum(sizes * test_fraction - radius, 0).astype(np.int64)
    highs = np.minimum(sizes * test_fraction + radius, sizes).astype(np.int64)
    lengths = highs - lows + 1
    size_indices = np.repeat(np.arange(len(sizes)), lengths)
    offsets = lengths.cumsum() - lengths - lows
    return size_indices, np.arange(lengths.sum()) - offsets[size_indices]


def _compute_deviance(trials: np.ndarray, successes: np.ndarray, probability: float) -> np.ndarray:
    failures = trials - successes
    return 2 * (
        xlogy(successes, successes / (trials * probability))
        + xlogy(failures, failures / (trials * (1 - probability)))
    )


def _compute_extreme_level_p_value(
    totals: np.ndarray, test_counts: np.ndarray, test_fraction: float
) -> float:
    """The smallest two-sided binomial p-value of a level, times the number that can reach it."""
    lower_tails = bdtr(test_counts, totals, test_fraction)
    upper_tails = bdtr(totals - test_counts, totals, 1 - test_fraction)
    smallest = min(lower_tails.min(), upper_tails.min())
    attainable = np.array([test_fraction, 1 - test_fraction])[:, None] ** totals
    return smallest * np.count_nonzero(attainable <= smallest * (1 + 1e-9))

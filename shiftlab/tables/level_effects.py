"""A shrunken log density ratio for each level of a categorical column, by empirical Bayes.

A level has t ~ Poisson(rate) rows in both tables together, and each is a test row with log odds
`effect` + log(all test rows / all training rows). The joint prior of rate and effect is a
distribution on a grid, fitted to all levels by EM. Levels with equal counts share one computation.

The effects are computed from the table that each row is in, so a plain posterior mean would leak
that label to any estimator or test that takes it as a feature. With w = exp(effect), a training row
therefore gets log E[w], and a test row gets −log E[1/w]. By Bayes' rule both are the same function
of the counts of the level's *other* rows: the log odds that one more row is a test row.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy.special import log_expit, softmax

from shiftlab.tables.level_tests import estimate_unseen_fraction

RESOLUTION = 64
"""Effects are rounded to multiples of 1 / RESOLUTION, so that near ties become exact ones."""

MAX_EFFECT = 5
EFFECT_GRID = np.r_[-50, np.linspace(-MAX_EFFECT, MAX_EFFECT, 161), 50]
"""The two ends stand for levels that one of the two distributions lacks."""

RATE_GRID_STEP = 0.4
PSEUDO_COUNT = 2.0
"""How many levels' worth of weight the initial prior keeps, in each EM step."""

EM_STEPS = 30


class Effects(NamedTuple):
    """Each level's effect for its training rows and for its test rows, and that of a new level."""

    train: np.ndarray
    test: np.ndarray
    default: float


def estimate_effects(train_counts: np.ndarray, test_counts: np.ndarray) -> Effects:
    """From each level's row counts. A level with no training row has its test effect twice."""
    pairs, pair_indices, multiplicities = _group_equal_counts(train_counts, test_counts)
    pairs = np.vstack([pairs, [1, 0]])  # a lone row has no other rows, like one of a new level
    multiplicities = np.append(multiplicities, 0)
    log_odds = EFFECT_GRID + np.log(test_counts.sum() / train_counts.sum())
    effect_likelihood = softmax(pairs @ log_expit([-log_odds, log_odds]), axis=1)
    rate_likelihood = _compute_rate_likelihood(pairs.sum(axis=1))

    prior = _fit_prior(rate_likelihood, effect_likelihood, multiplicities)
    posterior = (rate_likelihood @ prior) * effect_likelihood
    posterior /= posterior.sum(axis=1, keepdims=True)
    ratios = np.exp(np.clip(EFFECT_GRID, -MAX_EFFECT, MAX_EFFECT))
    train_effects = _round_effects(np.log(posterior @ ratios))
    test_effects = _round_effects(-np.log(posterior @ (1 / ratios)))
    train_effects = np.where(pairs[:, 0] > 0, train_effects, test_effects)
    effects = Effects(
        train_effects[pair_indices], test_effects[pair_indices], float(train_effects[-1])
    )
    return effects._replace(test=_match_quantiles(effects, train_counts, test_counts))


def _match_quantiles(
    effects: Effects, train_counts: np.ndarray, test_counts: np.ndarray
) -> np.ndarray:
    """Test effects in the same order, moved so that the density ratio at an effect is its exp.

    That already holds in expectation. But all rows of a level move together, so the sampling noise
    is several times what an estimator expects of independent rows, and it would fit that noise.
    The largest effects stay as they are, for the fraction of test rows that has new levels.
    """
    values, value_indices = np.unique(effects.train, return_inverse=True)
    expected_cdf = np.cumsum(np.bincount(value_indices, train_counts) * np.exp(values))
    covered_rows = test_counts.sum() * (1 - estimate_unseen_fraction(train_counts, test_counts))
    order = np.argsort(effects.test, kind="stable")
    ranks = np.empty(len(order))
    ranks[order] = test_counts[order].cumsum() - test_counts[order] / 2
    indices = np.searchsorted(expected_cdf * (covered_rows / expected_cdf[-1]), ranks)
    return np.where(indices < len(values), values.take(indices, mode="clip"), effects.test)


def _group_equal_counts(
    train_counts: np.ndarray, test_counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct (training, test) pairs, each level's index into them, and their frequencies."""
    pairs = np.stack([train_counts, test_counts], axis=1)
    return np.unique(pairs, axis=0, return_inverse=True, return_counts=True)


def _compute_rate_likelihood(totals: np.ndarray) -> np.ndarray:
    """Poisson likelihoods on a geometric grid of rates, given that a level has at least one row."""
    log_rates = np.arange(-2, np.log(totals.max()) + RATE_GRID_STEP, RATE_GRID_STEP)
    rates = np.exp(log_rates)
    return softmax(totals[:, None] * log_rates - rates - np.log(-np.expm1(-rates)), axis=1)


def _fit_prior(
    rate_likelihood: np.ndarray, effect_likelihood: np.ndarray, multiplicities: np.ndarray
) -> np.ndarray:
    """The prior, as (rates, effects). Starting from a smooth one, EM is stopped early."""
    candidates = _build_initial_priors()
    best = np.argmax(multiplicities @ np.log(effect_likelihood @ candidates.T))
    rate_count = rate_likelihood.shape[1]
    initial = np.tile(candidates[best] / rate_count, (rate_count, 1))
    prior = initial
    for _ in range(EM_STEPS):
        marginals = ((rate_likelihood @ prior) * effect_likelihood).sum(axis=1)
        scaled = rate_likelihood * (multiplicities / marginals)[:, None]
        prior = prior * (scaled.T @ effect_likelihood) + PSEUDO_COUNT * initial
        prior /= prior.sum()
    return prior


@functools.cache
def _build_initial_priors() -> np.ndarray:
    """Normal distributions on `EFFECT_GRID`, plus 1% uniform, with or without mass at each end."""
    means = np.arange(-2, 2.1, 0.5)[:, None, None]
    stds = 2.0 ** np.arange(-4, 2)[:, None]
    normals = softmax(-0.5 * ((EFFECT_GRID - means) / stds) ** 2, axis=-1)
    ends = np.zeros((4, 1, 1, len(EFFECT_GRID)))
    ends[:, 0, 0, [0, -1]] = np.array([[0, 0], [0.5, 0], [0, 0.5], [0.5, 0.5]])
    priors = (normals + ends + 0.01 / len(EFFECT_GRID)).reshape(-1, len(EFFECT_GRID))
    return priors / priors.sum(axis=1, keepdims=True)


def _round_effects(effects: np.ndarray) -> np.ndarray:
    return np.round(effects * RESOLUTION) / RESOLUTION

"""How well a classifier tells the samples apart: a test, and the A-distance (§5.4.1)."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from shiftlab import checks, draws, glm, losses
from shiftlab.backend import by_group, namespace
from shiftlab.detect.multipliers import resample
from shiftlab.detect.observations import expand_counts, gather_observations
from shiftlab.detect.pool import Pool, Rows, default_rank, pool
from shiftlab.detect.resampling import Outcome, p_value
from shiftlab.errors import InputError
from shiftlab.features import Features
from shiftlab.kernels import Gaussian
from shiftlab.light import hosted
from shiftlab.tracing import compiled, divide, epsilon, is_traced, nan_unless, require_converged

FITTING_ROWS = 10_000
"""The most rows of each sample that the classifier is fitted to."""

Classifier = Callable[..., Any]
"""classifier(x, y, weights=...) returns a model whose `decision(x)` is above 0 where y is 1."""


class ClassifierOutcome(Outcome):
    """An `Outcome` whose statistic is the held-out accuracy, averaged over the two samples."""

    @property
    def a_distance(self) -> Float[Array, ""]:
        """2(1 − 2·error), from 0 for samples that look alike to 2 for separable ones."""
        return jnp.maximum(4 * self.statistic - 2, 0)


def classifier_test(
    x_train: Any,
    x_test: Any,
    *,
    classifier: Classifier | None = None,
    permutations: int = 1000,
    train_weights: Any = None,
    test_weights: Any = None,
    key: Array | None = None,
) -> ClassifierOutcome:
    """Test whether a classifier can tell test rows from training rows.

    It is fitted to half of each sample, up to 10,000 rows. The other rows give its accuracy, and a
    permutation test of whether it gives the test rows higher probabilities.

    Args:
        classifier: Called as classifier(x, y, weights=...) on standardised features, like
            `shiftlab.models.svm`. The default is logistic regression with a Gaussian kernel.

    The other arguments are those of `mmd_test`.
    """
    lanes = checks.count(permutations, "permutations") + 1
    _, rows = gather_observations(x_train, x_test, train_weights, test_weights, key)
    rows = expand_counts(rows)
    if not is_traced(rows):
        _require_two_observations(rows)
    rows = pool(rows, default_rank(rows), standardize=True)
    x, weights, held_out = _split_observations(rows)
    y = (np.arange(len(x)) >= _get_fitting_size(rows, rows.split)).astype(np.int32)
    converged: ArrayLike
    if classifier is None:
        scores, converged = _score_with_kernel_logistic(rows, x, 2 * y - 1, weights)
    else:
        model = classifier(x, y, weights=weights)
        name = "The classifier's decision"
        scores = checks.vector(model.decision(rows.x), name, len(rows.x), x.dtype)
        converged = getattr(model, "converged", True)
    scored = replace(held_out, x=scores[:, None])
    hint = "The classifier's fit failed: use float64, or pass another classifier."
    return require_converged(_test(scored, converged, lanes), "classifier_test", hint)


def a_distance(
    x_train: Any,
    x_test: Any,
    *,
    classifier: Classifier | None = None,
    train_weights: Any = None,
    test_weights: Any = None,
    key: Array | None = None,
) -> Float[Array, ""]:
    """The A-distance 2·sup |P(A) − Q(A)| = 2(1 − 2·error), of Definitions 5.2 and 5.7.

    The sets A are those that `classifier` can draw, and the error is that of one fit, on held-out
    rows. So this estimates the supremum from below. The arguments are those of `classifier_test`.
    """
    masks = {"train_weights": train_weights, "test_weights": test_weights}
    found = classifier_test(
        x_train, x_test, classifier=classifier, permutations=1, key=key, **masks
    )
    return found.a_distance


def _require_two_observations(rows: Rows) -> None:
    samples = np.split(rows.observation_counts, [rows.split])
    for name, counts in zip(("x_train", "x_test"), samples, strict=True):
        if counts.sum() < 2:
            raise InputError(
                f"{name} has one row, and needs two: one to fit on and one to hold out."
            )


def _get_fitting_size(rows: Rows, row_count: int) -> int:
    """How many of a sample's rows the fit takes. A row with a count is in both halves."""
    return min(-(-row_count // 2) if rows.counts is None else row_count, FITTING_ROWS)


@hosted
def _split_observations(rows: Pool) -> tuple[Array, Array, Rows]:
    """The rows to fit on, their balanced weights, and the observations that are held out."""
    xp = namespace(rows.x)
    counts = rows.observation_counts
    unit_weights = divide(rows.mass, counts)
    indices, fitted_counts, shares = [], [], []
    for start, stop in ((0, rows.split), (rows.split, len(counts))):
        seed = rows.seed ^ np.uint32(start > 0)
        size = _get_fitting_size(rows, stop - start)
        index, fitted_count = _draw_fitting_half(counts[start:stop], size, rows.seed, seed)
        weights = fitted_count * unit_weights[start + index]
        indices.append(start + index)
        fitted_counts.append(fitted_count)
        shares.append(weights / weights.sum())
    index, fitted_count, share = map(xp.concatenate, (indices, fitted_counts, shares))
    held_counts = counts - by_group("add", fitted_count, index, len(counts), 0)
    held_out = Rows(
        rows.x[:, :1],
        held_counts * unit_weights,
        rows.split,
        rows.seed,
        counts=None if rows.counts is None else held_counts,
        may_be_mask=rows.may_be_mask,
    )
    return rows.x[index], 2 * share / (share @ divide(share, fitted_count)), held_out


def _draw_fitting_half(
    counts: Float[Array, " n"], size: int, row_seed: draws.Seed, count_seed: draws.Seed
) -> tuple[Array, Array]:
    """The indices of `size` random rows of one sample, and their observations to fit on.

    Half of the single observations are taken whole. A larger count is split by a normal
    approximation to the binomial, so that the two halves are independent samples.
    """
    xp = namespace(counts)
    is_live = counts != 0
    index, _ = draws.subset(row_seed, draws.positions(is_live), is_live.astype(counts.dtype), size)
    count = counts[index]
    rank = xp.arange(size, dtype=np.int32)
    # Hashing the count too keeps a fixed key from splitting every table in the same way.
    counter = draws.random_words(count_seed, rank, 4) + count.astype(np.float32).view(np.uint32)
    first, second = (
        ((draws.random_words(count_seed, counter, stream) >> 9).astype(counts.dtype) + 0.5) / 2**23
        for stream in (5, 6)
    )
    normal = xp.sqrt(-2 * xp.log(first)) * xp.cos(2 * np.pi * second)  # Box–Muller
    thinned = xp.clip(xp.round((count + xp.sqrt(count) * normal) / 2), 0, count)
    # The first row drawn keeps an observation in each half, so that neither is empty.
    thinned = xp.where(rank == 0, xp.clip(thinned, 1, count - 1), thinned)
    return index, xp.where(count >= 2, thinned, count * (rank < is_live.sum() // 2))


@compiled
def _score_with_kernel_logistic(
    rows: Pool, x: Array, signs: ArrayLike, weights: Array
) -> tuple[Array, Array]:
    """Every row's log odds under a fit to `x`, and whether the fit converged.

    The pool's centres span the features, since they include the rows of the tails.
    """
    features = Features.of(Gaussian(rows.width / 2**0.5), rows.centers, rows.used)
    coef, intercept, solution = glm.fit(
        losses.logistic, features(x), jnp.asarray(signs), weights, 1.0
    )
    return features.combine(coef, intercept)(rows.x), solution.converged


@compiled
def _test(scored: Rows, converged: ArrayLike, lanes: int) -> ClassifierOutcome:
    chances = jnp.tanh(scored.x / 2)  # the probabilities, from −1 to 1
    gaps = resample(scored, lanes, lambda null: null.gaps(jnp.transpose, chances))
    chance, _ = p_value(gaps, 10 * epsilon(gaps) * jnp.max(jnp.abs(chances)))
    is_correct = (scored.x[:, 0] > 0) == scored.is_test
    accuracy = jnp.sum(scored.shares * is_correct) / 2
    valid = scored.valid & converged
    return ClassifierOutcome(nan_unless(valid, chance), nan_unless(valid, jnp.minimum(accuracy, 1)))

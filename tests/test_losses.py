import numpy as np
import optax
import pytest
from helpers import gaussian, mean_shift
from scipy import special, stats

import shiftlab as sl
from shiftlab import losses
from shiftlab.errors import InputError

RNG = np.random.default_rng(0)
SCORE, LABEL = 3 * RNG.normal(size=20), RNG.choice([-1, 1], 20)


def test_values(x64):
    scores, index, count = RNG.normal(size=(20, 4)), RNG.integers(4, size=20), RNG.poisson(3, 20)
    for ours, theirs in [
        (losses.squared(SCORE, LABEL), optax.squared_error(SCORE, LABEL * 1.0)),
        (losses.logistic(SCORE, LABEL), -special.log_expit(SCORE * LABEL)),
        (losses.exponential(SCORE * LABEL), np.exp(-SCORE * LABEL)),
        (losses.hinge(SCORE, LABEL), optax.hinge_loss(SCORE, LABEL)),
        (losses.squared_hinge(SCORE, LABEL), optax.hinge_loss(SCORE, LABEL) ** 2),
        (losses.zero_one(SCORE, LABEL), np.sign(SCORE) != LABEL),
        (losses.zero_one(index, index[::-1]), index != index[::-1]),
        (losses.multinomial(scores, index), -special.log_softmax(scores, 1)[range(20), index]),
        (
            losses.poisson(SCORE, count) + special.gammaln(count + 1),
            -stats.poisson.logpmf(count, np.exp(SCORE)),
        ),
    ]:
        np.testing.assert_allclose(ours, theirs, rtol=1e-10)


def test_logistic_does_not_overflow():
    assert losses.logistic([-1e4, 1e4]).tolist() == [1e4, 0]


def test_a_column_never_broadcasts():
    weights = RNG.random(20)
    expected = pytest.approx(np.average((SCORE - LABEL) ** 2, weights=weights), rel=1e-5)
    assert losses.risk(losses.squared, SCORE, LABEL[:, None], weights) == expected
    assert losses.risk(losses.squared, SCORE[:, None], LABEL, weights[:, None]) == expected
    assert losses.risk(lambda p, y: (p - y) ** 2, SCORE, LABEL[:, None], weights) == expected
    with pytest.raises(InputError, match="one shape"):
        losses.squared(SCORE, LABEL[None])


def test_wrong_labels_are_refused():
    with pytest.raises(InputError, match="−1 or \\+1"):
        losses.hinge(SCORE, LABEL > 0)
    with pytest.raises(InputError, match="class index"):
        losses.multinomial(np.zeros((2, 3)), [0, 3])


def test_mmd(x64):
    x, y, weights = mean_shift(n=40, m=50)
    xx, xy, yy = gaussian(x, x, 2), gaussian(x, y, 2), gaussian(y, y, 2)
    kernel, p = sl.kernels.Gaussian(2.0), weights / 40
    weighted = p @ xx @ p - 2 * p @ xy.mean(axis=1) + yy.mean()
    unbiased = (xx.sum() - 40) / (40 * 39) - 2 * xy.mean() + (yy.sum() - 50) / (50 * 49)
    assert losses.mmd(x, y, kernel=kernel, train_weights=weights) == pytest.approx(weighted)
    assert losses.mmd(x, y, kernel=kernel, unbiased=True) == pytest.approx(unbiased)
    assert losses.mmd(x, y, train_weights=weights) < losses.mmd(x, y)

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import mean_shift
from sklearn.linear_model import Ridge
from sklearn.svm import SVC

import shiftlab as sl
from shiftlab.errors import ConvergenceError, InputError
from shiftlab.selection import information_criterion, iwcv, transductive_cv

X, TEST, IMPORTANCE = mean_shift(n=100, m=100)
Y = X[:, 0] ** 2 + np.random.default_rng(1).normal(size=100) / 2
FOLDS = np.arange(100) % 4


def by_hand(model, y, weigh, loss):
    total = mass = 0
    for fold in range(4):
        held = fold == FOLDS
        model.fit(X[~held], y[~held], sample_weight=weigh(~held))
        total += weigh(held) @ loss(model.predict(X[held]), y[held])
        mass += weigh(held).sum()
    return total / mass


def squared(a, b):
    return (a - b) ** 2


def test_iwcv_of_a_regression(x64):
    grid = {"penalty": [1e4, 1.0, 100.0]}
    expected = [by_hand(Ridge(p), Y, IMPORTANCE.__getitem__, squared) for p in grid["penalty"]]
    found = iwcv(
        sl.models.ridge, X, Y[:, None], 2 * IMPORTANCE, weights=IMPORTANCE, grid=grid, folds=FOLDS
    )
    np.testing.assert_allclose(found.scores, expected)
    assert found.best == {"penalty": grid["penalty"][np.argmin(expected)]}
    unscaled = iwcv(
        sl.models.ridge, X, Y, 2 * IMPORTANCE, weights=IMPORTANCE, folds=FOLDS, normalize=False
    )
    assert unscaled.scores[0] == pytest.approx(2 * expected[1])


def test_iwcv_of_a_classifier_with_text_labels(x64):
    labels = np.where(Y > 0.7, "high", "low")
    grid = {"kernel": [sl.kernels.Gaussian(1.0)], "c": [0.1, 10]}
    expected = [
        by_hand(SVC(C=c, gamma=0.5), labels, IMPORTANCE.__getitem__, np.not_equal)
        for c in grid["c"]
    ]
    found = iwcv(sl.models.svm, X, labels, IMPORTANCE, grid=grid, folds=FOLDS)
    np.testing.assert_allclose(found.scores, expected)


def test_iwcv_of_any_model_and_loss(x64):
    def learner(x, y, weights):
        return Ridge().fit(x, y, sample_weight=weights)

    def absolute(a, b):
        return abs(a - b)

    found = iwcv(learner, X, Y[:, None], IMPORTANCE, loss=absolute, folds=FOLDS, batch=False)
    assert found.scores[0] == pytest.approx(by_hand(Ridge(), Y, IMPORTANCE.__getitem__, absolute))


def test_transductive_cv_weighs_each_part_alone(x64):
    kmm = partial(sl.weights.kmm, kernel=sl.kernels.Gaussian(2.0), ridge=0.5)
    expected = by_hand(Ridge(), Y, lambda rows: np.asarray(kmm(X[rows], TEST).weights), squared)
    found = transductive_cv(sl.models.ridge, kmm, X, Y, TEST, folds=FOLDS)
    assert found.scores[0] == pytest.approx(expected)


def test_iwcv_is_unbiased_where_plain_cv_is_not(x64):
    shift = sl.datasets.cubic_shift()

    def trial(key):
        x, y, x_test, y_test = shift.draw(key, 200, 1000)
        fixed = partial(iwcv, sl.models.ridge, x, y, weights=jnp.ones(200), normalize=False)
        truth = sl.models.ridge(x[:180], y[:180]).risk(x_test, y_test)
        return jnp.stack([fixed(shift.ratio(x)).scores[0], fixed().scores[0]]) - truth

    gaps = jax.jit(jax.vmap(trial))(jax.random.split(jax.random.key(0), 400))
    weighted, plain = np.abs(gaps.mean(axis=0)) / (gaps.std(axis=0) / 20)
    assert weighted < 3 < plain


def test_folds_are_even_and_ignore_padding():
    live = np.arange(120) % 6 != 0
    x, y = np.zeros((120, 3)), np.zeros(120)
    x[live], y[live] = X, Y
    padded, plain = iwcv(sl.models.ridge, x, y, train_weights=live), iwcv(sl.models.ridge, X, Y)
    assert padded.scores[0] == pytest.approx(float(plain.scores[0]), rel=1e-4)
    assert iwcv(sl.models.ridge, X, Y, key=jax.random.key(1)).scores[0] != plain.scores[0]
    sizes = sl.draws.folds(np.zeros(2, np.uint32), jnp.arange(103), 10).sum(axis=1)
    assert sizes.sum() == 103 and set(sizes.tolist()) == {10, 11}


def test_folds_of_a_large_svm_run_in_groups():
    x, _, _ = mean_shift(n=7000)
    learner = partial(sl.models.svm, kernel=sl.kernels.Gaussian(), c=0.1)
    together, singly = (iwcv(learner, x, x[:, 0] > 0, folds=4, batch=b) for b in (True, False))
    assert together.losses.sum() > 0 and np.mean(together.losses != singly.losses) < 1e-3


def test_errors():
    with pytest.raises(InputError, match="too few rows"):
        iwcv(sl.models.ridge, X[:5], Y[:5])
    with pytest.raises(InputError, match="list of values"):
        iwcv(sl.models.ridge, X, Y, grid={"penalty": 1.0})
    learner = partial(sl.models.svm, kernel=sl.kernels.Gaussian(), max_steps=1)
    with pytest.raises(ConvergenceError, match="'c': 1000"):
        iwcv(learner, X, Y > 0.7, grid={"c": [1000]})


def test_information_criterion_of_linear_regression(x64):
    """The closed form that follows Theorem 6.1."""
    weights = np.sqrt(IMPORTANCE)
    coef = np.linalg.solve((X.T * weights) @ X, (X.T * weights) @ Y)
    squares = (Y - X @ coef) ** 2
    k, h = (X.T * weights * IMPORTANCE * squares) @ X, (X.T * weights) @ X
    found = information_criterion(
        lambda coef, x, y: -((y - x @ coef) ** 2) / 2, coef, X, Y, IMPORTANCE, weights=weights
    )
    assert found == pytest.approx(IMPORTANCE @ squares + 2 * np.trace(k @ np.linalg.inv(h)))

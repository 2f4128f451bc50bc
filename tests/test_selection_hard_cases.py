"""Traced choices, counts, survey weights and integer input in selection, active and bayes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import mean_shift

import shiftlab as sl
from shiftlab import selection
from shiftlab.errors import ConvergenceError, InputError
from shiftlab.selection.candidates import Selection

X, X_TEST, IMPORTANCE = mean_shift(n=30, m=30, d=1)
Y = X[:, 0] ** 2 + np.random.default_rng(1).normal(size=30) / 2
SURVEY_WEIGHTS = np.random.default_rng(2).uniform(0.5, 2, 30)
POWERS = [0.0, 0.5, 1.0]


def compute_log_likelihood(coef, x, y):
    return -((y - coef[0] - coef[1] * x[0]) ** 2) / 2


MODELS = {"line": (compute_log_likelihood, np.zeros(2))}
CRITERIA = {
    "iwsic": lambda *a, **k: selection.iwsic(*a, X_TEST, flattening=POWERS, **k).scores,
    "leave_one_out": lambda *a, **k: selection.leave_one_out(*a, flattening=POWERS, **k).scores,
    "iwic": lambda *a, **k: selection.iwic(MODELS, *a, flattening=POWERS, **k).scores,
    "iwcv": lambda *a, **k: selection.iwcv(selection.least_squares, *a, folds=3, **k).scores,
    "alice": lambda x, y, w, **k: sl.active.alice(x, w, X_TEST, **k),
}
each_criterion = pytest.mark.parametrize("criterion", CRITERIA.values(), ids=CRITERIA)


def test_best_is_traced_under_jit_and_vmap():
    def fit_best(y):
        result = selection.iwaic(X, y, IMPORTANCE, flattening=POWERS)
        return result, selection.aiwls(X, y, IMPORTANCE, **result.best).coef

    targets = np.stack([Y, X[:, 0] + np.sin(50 * X[:, 0]), Y * np.nan])
    batch, coefs = jax.jit(jax.vmap(fit_best))(targets)
    for index in range(2):
        result, coef = fit_best(targets[index])
        assert batch.best["flattening"][index] == result.best["flattening"]
        np.testing.assert_allclose(coefs[index], coef, rtol=1e-4)
    assert np.isnan(batch.best["flattening"][2])
    with pytest.raises(ConvergenceError, match="failed"):
        _ = jax.tree.map(lambda leaf: leaf[2], batch).best
    assert jax.jit(lambda: result.best["flattening"])() == result.best["flattening"]


def test_traced_best_holds_kernels_and_names():
    candidates = [
        {"kernel": sl.kernels.Gaussian(width), "name": name}
        for width, name in [(1.0, "narrow"), (5.0, "wide")]
    ]

    def get_best(scores):
        return Selection(scores, None, candidates, np.True_).best

    best = jax.jit(get_best)(np.array([2.0, 1.0]))
    assert best["kernel"].width == 5
    assert best["name"].value == "wide"
    with pytest.raises(InputError, match="is traced"):
        jax.jit(lambda scores: get_best(scores)["name"].value)(np.array([2.0, 1.0]))


@each_criterion
def test_scale_of_survey_weights_does_not_matter(criterion, x64):
    weights = np.round(1000 * SURVEY_WEIGHTS)
    expected = criterion(X, Y, IMPORTANCE, train_weights=weights / 1e6)
    np.testing.assert_allclose(criterion(X, Y, IMPORTANCE, train_weights=weights), expected)
    uniform = criterion(X, Y, IMPORTANCE, train_weights=np.full(30, 1000.0))
    np.testing.assert_allclose(uniform, criterion(X, Y, IMPORTANCE))


@each_criterion
@pytest.mark.parametrize("is_table", [False, True])
def test_counts_equal_repeated_rows(criterion, is_table, x64):
    x = np.arange(30.0)[:, None] % 5 if is_table else X
    y = (np.arange(30) // 5 > 0) + x[:, 0] ** 2 if is_table else Y
    counts = np.r_[np.tile([2, 4], 5), np.zeros(20)] if is_table else np.tile([2, 0, 1], 10)
    rows = np.repeat(np.arange(30), counts.astype(int))
    expected = criterion(x[rows], y[rows], IMPORTANCE[rows])
    np.testing.assert_allclose(criterion(x, y, IMPORTANCE, train_weights=counts), expected)


@each_criterion
def test_derivative_in_a_weight_of_zero_is_one_sided(criterion, x64):
    def compute_total(weight):
        weights = jnp.asarray(SURVEY_WEIGHTS).at[4].set(weight)
        return criterion(X, Y, IMPORTANCE, train_weights=weights).sum()

    differentiate = jax.jit(lambda weight: jax.jvp(compute_total, (weight,), (1.0,)))
    total, derivative = differentiate(0.0)
    expected = float(differentiate(1e-7)[0] - total) / 1e-7
    assert derivative == pytest.approx(expected, rel=1e-3)


def test_transduction_has_the_one_sided_derivative_in_a_weight_of_zero():
    def predict(weights):
        return sl.bayes.transduce(lambda c, x: c, None, np.float32([1, 3, 8]), [0], weights=weights)

    gradient = jax.grad(lambda weights: predict(weights).mean[0])(np.float32([1, 1, 0]))
    assert gradient[2] == pytest.approx((8 - 2) / 2)


def test_user_functions_get_integers_that_do_not_wrap():
    x, y = np.uint8([10, 200]), np.uint8([5, 100])
    model = selection.maximum_likelihood(lambda mean, x, y: -((y - x - mean) ** 2), 0.0, x, y)
    assert model.parameters == pytest.approx(-52.5)
    assert selection.Powers(2)(x[:, None])[1, 2] == 40_000
    assert sl.bayes.transduce(lambda c, x: c - x, None, y, x).mean.tolist() == [42.5, -147.5]


def test_unidentified_likelihood_raises():
    with pytest.raises(ConvergenceError, match="Hessian"):
        selection.information_criterion(compute_log_likelihood, np.zeros(2), 0 * X, Y, IMPORTANCE)


@pytest.mark.parametrize("learner", [selection.least_squares, sl.bayes.weight_decay])
def test_target_offset_is_removed_or_reported(learner):
    np.testing.assert_allclose(learner(X, Y + 1e8).coef, learner(X, Y).coef, rtol=1e-4)
    assert not jax.jit(lambda y: learner(X, y).converged)(Y + 1e8)


def test_target_offset_does_not_change_a_criterion():
    criterion = CRITERIA["leave_one_out"]
    np.testing.assert_allclose(criterion(X, Y + 1e8, IMPORTANCE), criterion(X, Y, IMPORTANCE), 1e-4)

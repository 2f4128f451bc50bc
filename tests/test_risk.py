"""Estimates of the test risk, and conformal prediction."""

import dataclasses
from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import finite_difference, mean_shift
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC

import shiftlab as sl
from shiftlab.errors import InputError

TEST_RISK = 1 + 0.75**2 + 0.25


def problem(seed=0, **sizes):
    """The base case, with the squared error of predicting 0 for y = x₀ + noise."""
    x, x_test, truth = mean_shift(seed, **sizes)
    noise = np.random.default_rng([seed, 1]).normal(size=len(x))
    return (x[:, 0] + noise / 2) ** 2, x, x_test, truth


def numbers(found):
    return np.array(jax.tree.leaves((found.doubly_robust, found.weighted, found.unweighted)))


def covers(interval, value):
    return bool(interval.low <= value <= interval.high)


def test_symmetric_losses_get_students_interval():
    losses = np.repeat([1.0, 3.0], 5)
    found = sl.risk.average(losses, level=0.9)
    assert [found.low, found.high] == pytest.approx(
        stats.t.interval(0.9, 9, 2, stats.sem(losses)), rel=1e-4
    )
    assert found.standard_error == pytest.approx(stats.sem(losses))


@pytest.mark.parametrize("mistakes", [0, 10])
def test_a_sample_without_variance_gets_wilsons_interval(mistakes):
    found = sl.risk.average(np.arange(10) < mistakes)
    wilson = stats.binomtest(mistakes, 10).proportion_ci(method="wilson")
    assert [found.low, found.high] == pytest.approx(list(wilson), abs=1e-6)


@given(st.lists(st.tuples(st.integers(-9, 9), st.integers(1, 9)), min_size=10, max_size=10))
def test_average_is_the_weighted_mean_inside_its_interval(rows):
    losses, weights = np.array(rows, float).T
    found = sl.risk.average(losses[:, None], weights)
    assert found.value == pytest.approx(np.average(losses, weights=weights), abs=1e-5)
    assert covers(found, found.value)


def test_intervals_cover_with_estimated_weights():
    runs = [problem(seed)[:3] for seed in range(60)]
    found = [sl.risk.estimate(*run, importance=sl.weights.kmm(*run[1:])) for run in runs]
    assert np.mean([covers(r.doubly_robust, TEST_RISK) for r in found]) > 0.87
    assert np.mean([covers(r.weighted, TEST_RISK) for r in found]) > 0.87
    assert np.mean([covers(r.unweighted, TEST_RISK) for r in found]) < 0.1
    assert np.median([r.doubly_robust.high - r.doubly_robust.low for r in found]) < 1.2


def test_either_the_weights_or_the_regression_may_be_wrong():
    uniform, unlearnable = [], []
    for seed in range(40):
        losses, x, x_test, truth = problem(seed)
        uniform.append(sl.risk.estimate(losses, x, x_test, importance=np.ones(300)))
        blind = (x * [0, 1, 1], x_test * [0, 1, 1])
        unlearnable.append(sl.risk.estimate(losses, *blind, importance=truth))
    for found in (uniform, unlearnable):
        assert np.mean([r.doubly_robust.value for r in found]) == pytest.approx(TEST_RISK, abs=0.12)
    assert np.mean([r.weighted.value for r in uniform]) == pytest.approx(1.25, abs=0.06)


def test_the_regression_cannot_learn_a_rows_own_loss():
    x, x_test, _ = mean_shift(d=3)
    errors = [
        sl.risk.estimate(noise, x, x_test - [0.75, 0, 0], importance=np.ones(300)).doubly_robust
        for noise in np.random.default_rng(1).normal(size=(20, 300))
    ]
    assert np.mean([e.standard_error for e in errors]) > 0.97 * 300**-0.5


def test_weighted_value_is_the_hand_computed_mean():
    losses, x, x_test, truth = problem()
    found = sl.risk.estimate(losses[:, None], x, x_test, importance=7 * truth)
    assert found.weighted.value == pytest.approx(np.average(losses, weights=truth), rel=1e-5)
    assert found.unweighted.value == pytest.approx(losses.mean(), rel=1e-5)
    assert found.effective_size == pytest.approx(300**2 / np.sum(truth**2), rel=1e-4)


def test_padding_and_copies_change_nothing():
    losses, x, x_test, truth = problem()
    expected = numbers(sl.risk.estimate(losses, x, x_test, importance=truth))
    mask = np.arange(600) % 2

    def pad(a):
        return np.stack([np.full_like(a, 1e6), a], axis=1).reshape(600, *a.shape[1:])

    padded = sl.risk.estimate(
        *map(pad, (losses, x, x_test)), importance=pad(truth), train_weights=mask, test_weights=mask
    )
    assert numbers(padded) == pytest.approx(expected, rel=2e-3)
    twice = [np.repeat(a, 2, axis=0) for a in (losses, x, x_test, truth)]
    assert numbers(sl.risk.estimate(*twice[:3], importance=twice[3])) == pytest.approx(
        expected, rel=2e-3
    )


@pytest.mark.parametrize("unit", [1e-15, 1e15])
def test_units_do_not_matter(unit):
    losses, x, x_test, truth = problem()
    moved = (a * [1e6, 1e-6, 1] + [0, 0, 1.7e9] for a in (x, x_test))
    assert numbers(
        sl.risk.estimate(unit * losses, *moved, importance=truth)
    ) / unit == pytest.approx(
        numbers(sl.risk.estimate(losses, x, x_test, importance=truth)), rel=2e-3
    )


def test_constant_losses():
    _, x, x_test, truth = problem()
    none = sl.risk.estimate(np.zeros(300), x, x_test, importance=truth).doubly_robust
    assert none.value == none.low == 0 and 0.01 < none.high < 0.04
    same = sl.risk.estimate(np.full(300, 2.0), x, x_test, importance=truth).doubly_robust
    assert [same.low, same.high] == pytest.approx([2, 2], abs=1e-4)


@pytest.mark.parametrize("others", [0, 1e-12, 1e-4])
def test_one_row_with_all_the_weight_bounds_nothing(others):
    losses, x, x_test, _ = problem()
    found = sl.risk.estimate(losses, x, x_test, importance=others + (np.arange(300) == 3))
    assert [found.doubly_robust.low, found.doubly_robust.high] == [0, np.inf]


def test_no_weight_comes_from_a_fit_that_saw_its_row():
    losses, x, x_test, _ = problem()
    fits = []

    def weigher(x, x_test, train_weights, test_weights):
        fits.append((train_weights, sl.weights.kmm(x, x_test, train_weights=train_weights)))
        return fits[-1][1]

    found = sl.risk.held_out_weights(x, x_test, weigher=weigher)
    assert (sum(kept == 0 for kept, _ in fits) == 1).all()
    expected = sum((kept == 0) * np.minimum(f.ratio(x), f.weights.max()) for kept, f in fits)
    assert found == pytest.approx(expected / expected.mean(), rel=1e-5)
    assert sl.risk.estimate(losses, x, x_test, weigher=weigher).weights == pytest.approx(found)


def test_the_default_weights_on_data_frames():
    losses, x, x_test, _ = problem()
    train, test = (
        pd.DataFrame({"a": a[:, 0], "b": a[:, 1], "c": np.where(a[:, 2] > 0, "yes", "no")})
        for a in (x, x_test)
    )
    found = sl.risk.estimate(losses, train, test[["c", "b", "a"]])
    assert covers(found.doubly_robust, TEST_RISK) and not covers(found.unweighted, TEST_RISK)


def test_gradient_in_the_weights(x64):
    losses, x, x_test, truth = problem(n=40, m=40, d=1)

    @jax.jit
    @jax.value_and_grad
    def both(weights):
        return sl.risk.estimate(losses, x, x_test, importance=weights).doubly_robust.value

    direction = np.random.default_rng(0).normal(size=40)
    expected = float(finite_difference(lambda weights: both(weights)[0], truth, direction))
    assert both(truth)[1] @ direction == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"losses": np.ones(299)}, "losses must have one value for each of the 300"),
        ({"losses": np.full(300, np.nan)}, "losses has NaN"),
        ({"importance": -np.ones(300)}, "importance is negative"),
        ({"x_test": 50 + mean_shift()[1], "importance": None}, "do not overlap.*of your own"),
        ({"level": 95}, "level must be"),
        ({"folds": 1}, "folds must be"),
        ({"x_test": np.ones((300, 2))}, "x_test has 2 columns"),
        ({"train_weights": np.arange(300) < 9}, "too few rows to cross-fit: 9"),
        (
            {"train_weights": np.arange(300) < 99, "importance": np.arange(300) > 99},
            "leaves no data",
        ),
        ({"x_train": np.ones((300, 4001)), "x_test": np.ones((9, 4001))}, "limit is 4,000"),
    ],
)
def test_bad_input(change, message):
    arguments = dict(zip(("losses", "x_train", "x_test", "importance"), problem(), strict=True))
    with pytest.raises(InputError, match=message):
        sl.risk.estimate(**arguments | change)


def test_a_fit_that_failed_is_refused():
    losses, x, x_test, _ = problem()
    failed = dataclasses.replace(sl.weights.kmm(x, x_test), converged=np.False_)
    with pytest.raises(InputError, match="importance has NaN"):
        sl.risk.estimate(losses, x, x_test, importance=failed)


@given(
    st.lists(st.tuples(st.integers(0, 5), st.integers(0, 4)), min_size=1, max_size=12),
    st.integers(1, 9),
    st.integers(1, 19),
)
def test_conformal_quantile_by_its_definition(rows, new, twentieths):
    scores, weights = np.array([*rows, (3, 1)]).T
    enough = [
        s for s in scores if 20 * weights[scores <= s].sum() >= twentieths * (weights.sum() + new)
    ]
    found = sl.risk.conformal_quantile(scores, weights, [new], level=twentieths / 20)
    assert found.tolist() == [min(enough, default=np.inf)]


def test_conformal_quantile_under_jit():
    arguments = (np.arange(9.0)[::-1], np.ones(9), np.array([1.0, 2.0]))
    assert jax.jit(sl.risk.conformal_quantile)(*arguments).tolist() == [8, np.inf]


def true_ratio(x):
    return np.exp(0.75 * x[:, 0])


def numeric_target(x, rng):
    return x[:, 1] + np.exp(x[:, 0]) * rng.normal(size=len(x))


def text_target(x, rng):
    noisy = x[:, 1] + np.exp(x[:, 0]) * rng.normal(size=len(x)) / 2
    return np.array(["low", "middle", "high"])[np.digitize(noisy, [-0.5, 0.5])]


@pytest.mark.parametrize(
    ("target", "learner"),
    [
        (numeric_target, LinearRegression().fit),
        (numeric_target, sl.models.ridge),
        (text_target, LogisticRegression().fit),
        (text_target, sl.models.logistic),
    ],
)
def test_conformal_covers_under_shift_only_with_weights(target, learner):
    rng = np.random.default_rng(0)
    x = mean_shift(1000)[0]
    model = learner(x, target(x, rng))

    def coverage(seed, ratio):
        x, x_test, _ = mean_shift(seed)
        found, y = sl.risk.conformal(model, x, target(x, rng), ratio=ratio), target(x_test, rng)
        if target is text_target:
            return found.sets(x_test)[y[:, None] == np.array(found.classes)].mean()
        low, high = found.intervals(x_test)
        return np.mean((low <= y) & (y <= high))

    assert 0.89 < np.mean([coverage(seed, true_ratio) for seed in range(60)]) < 0.925
    assert np.mean([coverage(seed, lambda x: np.ones(len(x))) for seed in range(60)]) < 0.86


def test_a_row_unlike_the_calibration_rows_gets_no_promise():
    x, _, _ = mean_shift()
    far, rng = np.array([[12.0, 0, 0]]), np.random.default_rng(0)
    y, label = numeric_target(x, rng), text_target(x, rng)
    calibrate = partial(sl.risk.conformal, x_train=x, ratio=true_ratio)
    assert np.ravel(calibrate(LinearRegression().fit(x, y), y_train=y).intervals(far)).tolist() == [
        -np.inf,
        np.inf,
    ]
    assert calibrate(LogisticRegression().fit(x, label), y_train=label).sets(far).all()


def test_conformal_takes_masks_of_any_scale():
    x, x_test, _ = mean_shift()
    y = numeric_target(x, np.random.default_rng(0))
    calibrate = partial(sl.risk.conformal, LinearRegression().fit(x, y), ratio=true_ratio)
    masked = calibrate(x, y, train_weights=1000.0 * (np.arange(300) < 50)).intervals(x_test)
    assert np.array(masked) == pytest.approx(np.array(calibrate(x[:50], y[:50]).intervals(x_test)))


def test_conformal_names_bad_input():
    x, x_test, truth = mean_shift()
    y = x[:, 0] > 0
    model = LogisticRegression().fit(x, y)
    for message, call in {
        "either x_test": lambda: sl.risk.conformal(model, x, y),
        "conformal_quantile": lambda: sl.risk.conformal(model, x, y, ratio=truth),
        "not in": lambda: sl.risk.conformal(model, x, y + 1, ratio=true_ratio),
        "no probabilities": lambda: sl.risk.conformal(
            LinearSVC().fit(x, y), x, y, ratio=true_ratio
        ),
    }.items():
        with pytest.raises(InputError, match=message):
            call()

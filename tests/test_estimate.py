"""What the default estimator adds to the suite in test_weights_hard_cases.py."""

import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import error, mean_shift
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import shiftlab as sl
from shiftlab.errors import InputError, OverlapError
from shiftlab.weights import estimate, families
from shiftlab.weights.basis import Basis
from shiftlab.weights.blocks import SEARCH_ROWS, Blocks, Rows
from shiftlab.weights.inputs import Needs, examine
from shiftlab.weights.narrowing import Narrowing


def dealt(log_odds, rows=2000, columns=10, draw="standard_normal", seed=0):
    """Rows dealt to the test side with known odds, and the true weights."""
    rng = np.random.default_rng(seed)
    x = getattr(rng, draw)(size=(rows, columns))
    is_test = rng.random(rows) < expit(log_odds(x))
    truth = np.exp(log_odds(x[~is_test]))
    return x[~is_test], x[is_test], truth / truth.mean()


@pytest.mark.parametrize(
    ("log_odds", "draw", "wanted"),
    [
        (lambda x: 0.25 * x.sum(axis=1), "standard_normal", "linear additive combined"),
        (lambda x: 0.8 * x[:, 7], "standard_normal", "sparse additive combined"),
        (lambda x: 2.0 * (x[:, 3] > 0.4) - 0.7, "standard_normal", "additive combined"),
        (lambda x: 0.7 - x[:, 1] ** 2, "standard_normal", "additive kernel combined"),
        (lambda x: 1.5 * np.tanh(x[:, 0] * x[:, 1]), "standard_normal", "kernel combined"),
        (lambda x: np.tanh(x[:, 2]), "standard_cauchy", "additive kernel combined"),
    ],
)
def test_each_kind_of_shift_finds_its_families(log_odds, draw, wanted):
    x, x_test, truth = dealt(log_odds, draw=draw)
    fit = estimate(x, x_test)
    assert error(fit.weights, truth) < error(1, truth) / 3
    assert sum(float(fit.shares[name]) for name in wanted.split()) > 0.7
    assert sum(map(float, fit.shares.values())) == pytest.approx(1)
    assert float(fit.scores[0]) == pytest.approx(np.log(2), rel=1e-4)  # no shift: a coin toss


def test_a_mistyped_value_does_not_take_all_the_weight():
    x, x_test, truth = mean_shift(n=2000, m=2000)
    x[0, 0], x_test[0, 0] = 1e4, 2e4
    fit = estimate(x, x_test)
    assert error(fit.weights[1:], truth[1:]) < error(1, truth) / 10 and fit.weights[0] < 30
    assert fit.ratio(1e30 * np.eye(3)).max() < 100


def test_a_small_sample_far_inside_a_large_one():
    rng = np.random.default_rng(0)
    x, x_test = rng.normal(size=(5000, 2)), rng.normal([1, 0], [0.15, 1], size=(60, 2))
    truth = sl.weights.normalize(np.exp(x[:, 0] ** 2 / 2 - ((x[:, 0] - 1) / 0.15) ** 2 / 2))
    assert error(estimate(x, x_test).weights, truth) < error(1, truth) / 3


def test_a_family_is_a_ridge_logistic_regression_on_the_features():
    x, x_test, _ = mean_shift(m=200)
    samples = examine(
        np.pad(x, [(0, 0), (0, 13)]),
        np.pad(x_test, [(0, 0), (0, 13)]),
        None,
        None,
        None,
        Needs(5, False),
    )[1]
    basis, rows = Basis.of(samples), Rows.every(samples)
    choice = jax.device_get(families.choose(basis, Blocks.of(Rows.some(samples))))
    features, expected = np.asarray(jax.jit(Basis.__call__)(basis, choice.focus, rows.x), float), 0
    for share, deviations in zip(choice.shares[1:], choice.deviations, strict=True):
        oracle = LogisticRegression(fit_intercept=False, solver="newton-cholesky", tol=1e-10)
        oracle.fit(features.T * deviations, rows.label, sample_weight=rows.mass)
        expected += share * oracle.decision_function(features.T * deviations)
    weights = np.exp(expected[:300])
    np.testing.assert_allclose(estimate(x, x_test).weights, weights / weights.mean(), rtol=1e-3)


def test_new_sizes_do_not_compile(caplog):
    estimate(*mean_shift()[:2])
    with jax.log_compiles():
        x, x_test, _ = mean_shift(n=2500, m=777, d=11)
        estimate(x, x_test).ratio(x_test)
    assert not caplog.records


def test_a_large_sample_is_searched_in_part_and_fitted_whole():
    x, x_test, truth = mean_shift(n=SEARCH_ROWS + 4000, m=3000)
    order = np.argsort(x[:, 0])  # so that its first rows are no fair sample
    assert error(estimate(x[order], x_test).weights, truth[order]) < 0.01


def test_a_wide_table_keeps_its_shifted_columns_and_no_noise():
    x, x_test, _ = mean_shift(n=100, m=100, d=3000, shift=1.2)
    x_test[:, 5] *= 0.2
    narrowing = Narrowing.of(examine(x, x_test, None, None, None, Needs(5, False))[1])
    assert sorted(narrowing.picked[narrowing.kept]) == [0, 5]
    assert narrowing(x).shape == (100, 256)


def table(rng, rows, cities, blank):
    return {
        "city": rng.choice(["Oslo", "Rome", "Lima"], rows, p=cities).tolist(),
        "age": np.where(rng.random(rows) < blank, np.nan, rng.normal(40, 10, rows)),
        "y": rng.normal(size=rows) + 50 * blank,
    }


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_with_text_and_blanks(frame):
    rng = np.random.default_rng(0)
    train, test = table(rng, 1500, [0.6, 0.3, 0.1], 0.1), table(rng, 1500, [0.2, 0.4, 0.4], 0.3)
    by_city = pd.Series(train["city"]).map({"Oslo": 1 / 3, "Rome": 4 / 3, "Lima": 4})
    truth = by_city.to_numpy() * np.where(np.isnan(train["age"]), 3, 7 / 9)
    fit = estimate(frame(train), frame(test), target="y")
    assert error(fit.weights, truth / truth.mean()) < error(1, truth) / 20
    assert any("'age' is blank" in note for note in fit.notes)
    again = jax.jit(lambda fit: fit)(fit).ratio(frame({"AGE": train["age"], "city": train["city"]}))
    np.testing.assert_allclose(again, fit.weights, rtol=1e-4)
    with pytest.raises(OverlapError, match="column 'y'"):
        estimate(frame(train), frame(test))
    with pytest.warns(UserWarning, match="only x_test has, in 10%"):
        estimate(
            frame(train), frame(test | {"city": test["city"][150:] + ["Bern"] * 150}), ignore=["y"]
        )


def test_only_frames_have_named_columns():
    with pytest.raises(InputError, match="must be data frames"):
        estimate(*mean_shift()[:2], target="y")


def test_arrays_load_no_table_library():
    program = (
        "import sys, shiftlab as sl\n"
        "try: sl.weights.estimate([1.0], [2.0])\n"
        "except sl.errors.InputError: sys.exit('pandas' in sys.modules)\n"
        "sys.exit(2)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_vmap_matches_a_loop_and_flags_failures():
    x, x_test, _ = mean_shift()
    tests = np.stack([x_test, x_test[:, ::-1] / 2, x_test + 50, x_test * np.nan])
    fits = jax.vmap(lambda test: estimate(x, test))(tests)
    assert fits.converged.tolist() == [True, True, False, False]
    for weights, test in zip(fits.weights[:2], tests, strict=False):
        np.testing.assert_allclose(weights, estimate(x, test).weights, atol=0.02, rtol=0.01)


def draw_tail_groups(rng, probabilities, locations, row_count=16_000):
    groups = rng.choice(3, row_count, p=probabilities)
    return rng.normal(size=row_count) + np.array(locations)[groups], groups


@pytest.mark.parametrize("locations", [(0, 20, 60), (0, -1000, -1200)])
@pytest.mark.parametrize("outlier", [0.0, 1e9])
def test_shift_within_a_tail_is_weighted_despite_an_outlier(locations, outlier):
    rng = np.random.default_rng(0)
    x, groups = draw_tail_groups(rng, [0.95, 0.045, 0.005], locations)
    x_test, test_groups = draw_tail_groups(rng, [0.95, 0.005, 0.045], locations)
    x[0] += outlier
    weights = np.asarray(estimate(x, x_test).weights)
    group_means = np.bincount(groups, weights) / np.bincount(groups)
    sample_ratios = np.bincount(test_groups) / np.bincount(groups)
    np.testing.assert_allclose(group_means, sample_ratios, rtol=0.15, atol=0.05)
    assert weights.max() < 20

"""Chapter 3's theorems against Bayes' rule, its generators, and its experiments."""

from pathlib import Path

import jax
import numpy as np
import pytest
from scipy.stats import norm

import shiftlab as sl
from shiftlab.datasets.selected import SelectedGaussians, checkerboard
from shiftlab.errors import InputError

pytestmark = pytest.mark.usefixtures("x64")


def world(seed):
    """p(+ | x), both chances of selection, p(s = 1 | x) and p(+ | x, s = 1) at 2,000 rows."""
    truth, positive, negative = np.random.default_rng(seed).uniform(size=(3, 2000))
    positive, negative = positive ** (1 / (1 + 3 * seed)), negative ** (1 / (1 + 3 * seed))
    chance = truth * positive + (1 - truth) * negative
    return truth, sl.bias.selection_index(positive, negative), chance, truth * positive / chance


@pytest.mark.parametrize("seed", range(4))
def test_the_correction_and_the_threshold_undo_selection(seed):
    truth, index, _, seen = world(seed)
    np.testing.assert_allclose(sl.bias.correct(seen, index), truth)
    np.testing.assert_array_equal(seen > sl.bias.threshold(index), truth > 0.5)
    np.testing.assert_array_equal(sl.bias.agrees(seen, index), (seen > 0.5) == (truth > 0.5))


@pytest.mark.parametrize("seed", range(4))
def test_the_excess_risk_is_the_added_error_and_stays_under_its_bound(seed):
    truth, index, chance, seen = world(seed)
    added = np.where(seen > 0.5, 1 - truth, truth) - np.minimum(truth, 1 - truth)
    excess = sl.bias.excess_risk(seen, index, weights=chance)
    assert excess == pytest.approx(np.average(added, weights=chance))
    assert 0 < excess <= sl.bias.excess_risk_bound(seen, np.abs(index).max(), weights=chance)


@pytest.mark.parametrize("seed", range(4))
def test_the_safe_region_is_lemma_3_6_and_is_never_wrong(seed):
    truth, _, chance, seen = world(seed)
    safe, (least, most) = sl.bias.safe_region(seen, chance), sl.bias.probability_range(seen, chance)
    np.testing.assert_array_equal(safe, np.abs(2 * seen - 1) >= (1 - chance) / chance)
    assert safe.any() and ((seen > 0.5) == (truth > 0.5))[safe].all()
    assert (least <= truth).all() and (truth <= most).all()


def test_under_a_trace_there_are_derivatives_and_bad_values_are_nan():
    slope = jax.jit(jax.vmap(jax.value_and_grad(lambda index: sl.bias.correct(0.5, index))))
    np.testing.assert_allclose(slope(np.array([0.2, 1.0]))[0], [0.4, np.nan])
    assert slope(np.array([0.2, 1.0]))[1][0] == pytest.approx(-0.5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sl.bias.correct(-0.2, 0.0), "probability must be a chance"),
        (lambda: sl.bias.correct(0.2, 1.0), "index must be strictly between"),
        (lambda: sl.bias.correct(np.ones((3, 2)), np.zeros(3)), "one shape"),
        (lambda: sl.bias.selection_index([0, 1], 0), "never selected"),
        (lambda: sl.bias.safe_region(0.5, 1.5), "selection_chance must be"),
        (lambda: SelectedGaussians("covariates"), "Did you mean 'covariate'"),
        (lambda: checkerboard(jax.random.key(0), 5, [1, 1]), "must be a matrix"),
        (lambda: checkerboard(jax.random.key(0), 5, [[0, 0]]), "not all 0"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize(("kind", "rejected"), [("covariate", True), ("general", False)])
def test_the_gaussians_have_the_books_population(kind, rejected):
    source = SelectedGaussians(kind)
    x, y, selected = jax.device_get(source.draw(jax.random.key(0), 100_000, rejected=rejected))
    population = np.ones_like(selected) if rejected else ~selected
    assert np.mean((x[:, 0] * y < 0)[population]) == pytest.approx(norm.cdf(-1 / 0.6), abs=0.003)
    np.testing.assert_allclose(x[population & (y > 0)].mean(axis=0), [1, 0], atol=0.015)
    chance = np.asarray(jax.jit(lambda x: source.selection_chance(x))(x))[population]
    assert selected.mean() == pytest.approx(chance.mean(), abs=0.005)
    twist = np.mean(y[selected & (np.abs(x[:, 0]) < 0.2) & (x[:, 1] > 0.5)])
    assert twist > 0.4 if kind == "general" else abs(twist) < 0.25


def test_the_checkerboard_follows_its_shares():
    shares = np.array([[1.0, 2, 3], [0, 4, 0]])
    x, y = jax.jit(lambda key: checkerboard(key, 20_000, shares))(jax.random.key(0))
    counts = np.histogram2d(*np.asarray(x).T, bins=(range(3), range(4)))[0]
    np.testing.assert_allclose(counts / 20_000, shares / 10, atol=0.01)
    np.testing.assert_array_equal(y, (-1) ** np.floor(x).sum(axis=1))


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("table-3.4", ["trials=2", "size=150"]),
        ("figure-3.2", ["size=50"]),
        ("figure-3.1", ["steps=11"]),
    ],
)
def test_experiments_run(name, changes, tmp_path):
    config = Path(__file__).parents[1] / "configs" / f"{name}.yaml"
    results = sl.runner.run(config, tmp_path, overrides=changes)
    assert not results.summary["failed"].any() and (tmp_path / "figure.png").exists()
    assert all(verdict.holds is not None for verdict in results.verdicts)

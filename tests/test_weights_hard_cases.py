"""One suite over every weight estimator, at its default settings and with x64 off."""

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import error, mean_shift

import shiftlab as sl
from shiftlab.errors import InputError, OverlapError

SEEDS = range(12)


@pytest.fixture(params=list(sl.weights.estimators()))
def method(request):
    return sl.weights.estimators()[request.param]


def same(a, b):
    np.testing.assert_allclose(a, b, atol=0.02, rtol=0.01)


def test_base_case(method):
    for seed in SEEDS:
        x, x_test, _ = mean_shift(seed)
        fit = method(x, x_test)
        weights = np.asarray(fit.weights)
        assert fit.converged and weights.min() >= 0 and weights.mean() == pytest.approx(1, abs=1e-5)
        assert abs(np.average(x[:, 0], weights=weights) - 0.75) < abs(x[:, 0].mean() - 0.75)
        assert fit.effective_size == pytest.approx(300**2 / np.sum(weights**2), rel=1e-4)


def test_no_shift(method):
    limit = 0.02 if method is sl.weights.estimate else 0.05
    pairs = [mean_shift(seed, shift=0)[:2] for seed in SEEDS]
    assert np.mean([error(method(x, y).weights, 1) for x, y in pairs]) < limit
    assert np.mean([error(method(x, x).weights, 1) for x, _ in pairs]) < limit


@pytest.mark.parametrize(("n", "m", "copies"), [(1000, 100, 1), (100, 1000, 1), (300, 300, 5)])
def test_halves_the_error_of_uniform_weights(method, n, m, copies):
    errors = []
    for seed in SEEDS:
        x, x_test, truth = (np.repeat(a, copies, axis=0) for a in mean_shift(seed, n, m))
        errors.append([error(method(x, x_test).weights, truth), error(1, truth)])
    ours, uniform = np.mean(errors, axis=0)
    assert ours < uniform / 2


def test_units_do_not_matter(method):
    x, x_test, _ = mean_shift()
    x[:, 2] = x_test[:, 2] = 0
    expected = method(x, x_test).weights
    for scale, offset in [
        (1e6, 0),
        (1e-6, 0),
        ([1e6, 1, 1], 0),
        ([1e-6, 1e25, 1], 0),
        (1, [1.7e9, 0, 0]),
        (1, [0, 0, 0.1]),
    ]:
        fit = method(x * scale + offset, x_test * scale + offset)
        same(fit.weights, expected)
        same(jax.jit(lambda fit: fit)(fit).ratio(x * scale + offset), expected)


def test_padding_and_a_constant_column_change_nothing(method):
    x, x_test, _ = mean_shift()
    live = np.arange(330) % 11 != 0
    padded = np.full((2, 330, 4), 1e8)
    padded[:, live] = np.pad([x, x_test], [(0, 0), (0, 0), (0, 1)], constant_values=7.3)
    fit, plain = method(*padded, train_weights=live, test_weights=live), method(x, x_test)
    same(fit.weights[live], plain.weights)
    assert not fit.weights[~live].any()
    assert fit.effective_size == pytest.approx(float(plain.effective_size), rel=0.01)


def test_a_weight_is_a_count_of_any_scale(method):
    x, x_test, _ = mean_shift()
    counts = np.arange(300) % 3
    fit = method(x, x_test, train_weights=counts, test_weights=counts)
    repeated = method(np.repeat(x, counts, axis=0), np.repeat(x_test, counts, axis=0))
    same(np.repeat(fit.weights, counts), repeated.weights)
    same(
        method(x, x_test, train_weights=1e3 * counts, test_weights=1e3 * counts).weights,
        fit.weights,
    )


def test_other_types_and_two_distinct_rows(method):
    x, x_test = np.arange(300) < 60, np.arange(300) < 150
    truth = np.where(x, 2.5, 0.625)
    for convert in (np.asarray, np.int8, np.float32, np.ndarray.tolist, jax.numpy.asarray):
        assert error(method(convert(x), convert(x_test)).weights, truth) < error(1, truth) / 4


def test_ratio_and_repeatability(method):
    x, x_test, _ = mean_shift()
    fit = method(x, x_test)
    np.testing.assert_allclose(fit.ratio(x[:7]), fit.weights[:7], atol=2e-3)
    elsewhere = fit.ratio(x_test[:7])
    assert elsewhere.shape == (7,) and (elsewhere >= 0).all()
    np.testing.assert_allclose(
        method(x, x_test).weights, fit.weights, atol=0 if jax.default_backend() == "cpu" else 1e-3
    )
    with pytest.raises(InputError, match="x_new has 2 columns"):
        fit.ratio(x[:, :2])


def test_frames_are_matched_by_name(method):
    x, x_test, _ = mean_shift()
    train, test = (
        pd.DataFrame(x, columns=[*"abc"]),
        pd.DataFrame(x_test[:, ::-1], columns=["C", " b", "a"]),
    )
    same(method(train, test).weights, method(x, x_test).weights)
    with (
        pytest.warns(UserWarning, match="Column '[az]' is left out")
        if method is sl.weights.estimate
        else pytest.raises(InputError, match="must have the columns")
    ):
        method(train, test.rename(columns={"a": "z"}))


def test_bad_input(method):
    x, x_test, _ = mean_shift()
    holed = np.where(np.arange(300)[:, None] == 5, np.nan, x)
    for arguments, options, message in [
        ((holed, x_test), {}, "x_train has NaN at row 5"),
        ((x, np.nan_to_num(holed, nan=np.inf)), {}, "x_test has infinity at row 5"),
        ((x, x_test[:, :2]), {}, "x_test has 2 columns"),
        ((x[:0], x_test), {}, "x_train has no rows"),
        ((x, [["a", "b", "c"]]), {}, "x_test holds"),
        ((x, x_test), {"train_weights": -np.ones(300)}, "train_weights is negative"),
        ((x, x_test), {"test_weights": np.zeros(300)}, "test_weights is zero"),
        ((x, x_test), {"test_weights": np.ones(3)}, "each of the 300 rows"),
        ((x, x_test), {"key": 3}, "jax.random.key"),
    ]:
        with pytest.raises(InputError, match=message):
            method(*arguments, **options)
    if method is not sl.weights.kmm:
        with pytest.raises(InputError, match="x_test has too few rows"):
            method(x, x_test[:1])
        with pytest.raises(InputError, match="x_test has too few rows"):
            method(x, x_test, test_weights=np.arange(300) == 0)


def test_no_overlap(method):
    x, x_test, _ = mean_shift()
    diagonal = np.array([[1, 1, 0], [1, 1.01, 0], [0, 0, 1]])
    shell = 12 * x_test / np.linalg.norm(x_test, axis=1, keepdims=True)
    ids = np.column_stack([np.r_[x, x_test][:, :2], np.arange(600)])
    for train, test, message in [
        (x, x_test + [50, 0, 0], "do not overlap.*column 0"),
        (ids[:300], ids[300:], "do not overlap.*column 2"),
        (x @ diagonal, x_test @ diagonal + [0, 0.2, 0], "do not overlap"),
        (x, shell, "do not overlap"),
    ]:
        with pytest.raises(OverlapError, match=message):
            method(train, test)
    assert method(x, x_test + [2, 0, 0]).converged


@pytest.mark.parametrize("method", [sl.weights.estimate, sl.weights.kmm])
def test_there_is_a_way_past_no_overlap(method):
    x, x_test, _ = mean_shift(shift=50)
    assert method(x, x_test, check_overlap=False).weights.mean() == pytest.approx(1, abs=1e-4)


def test_failures_under_a_trace_are_flags():
    x, x_test, _ = mean_shift()
    offsets = np.array([0, 0, 0, 1e3, 1e4, 1e8])[:, None, None]
    tests = np.stack([x_test, x_test + 50, x_test * np.nan, x_test, x_test, x_test])
    fits = jax.vmap(sl.weights.kmm)(np.float32(x + offsets), np.float32(tests + offsets))
    assert fits.converged.tolist() == [True, False, False, True, True, False]
    for weights in fits.weights[np.array([0, 3, 4])]:
        same(weights, sl.weights.kmm(x, x_test).weights)


def test_degenerate_input_gives_finite_weights(method):
    rng = np.random.default_rng(0)
    x, x_test, _ = mean_shift()
    extreme_weights = rng.lognormal(0, 8, size=300)
    for tables, train_weights in [
        (np.ones((2, 300, 3)), None),
        (rng.standard_cauchy((2, 300, 3)) ** 3, None),
        (rng.random((2, 300, 3)) < 0.01, None),
        (rng.integers(256, size=(2, 300, 3), dtype=np.uint8), np.full(300, 255, np.uint8)),
        ((x, x_test), extreme_weights),
    ]:
        fit = method(*tables, train_weights=train_weights, check_overlap=False)
        assert fit.converged and np.isfinite(fit.ratio(tables[1])).all()
        assert np.average(fit.weights, weights=train_weights) == pytest.approx(1, abs=1e-3)

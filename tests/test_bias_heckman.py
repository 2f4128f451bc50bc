"""Heckman's model, against R's sampleSelection, SciPy and simulation."""

import os
from decimal import Decimal
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from helpers import finite_difference
from scipy.special import log_ndtr
from scipy.stats import norm

import shiftlab as sl
from shiftlab.bias.likelihood import BLOCK, gram, log_cdf_and_mills
from shiftlab.datasets.mroz import womens_wages
from shiftlab.errors import ConvergenceError, InputError

pytestmark = pytest.mark.usefixtures("x64")

METHODS = ["ml", "two-step"]
SPECIFICATIONS = {
    "greene": ("age age^2 faminc kids educ", "exper exper^2 educ city", np.array),
    "wooldridge": ("nwifeinc educ exper exper^2 age kids5 kids618", "educ exper exper^2", np.log),
}
COEF, SELECTION_COEF = np.array([1.0, -2.0, 0.5, 0.0]), np.array([0.8, -0.4, 0.0, 0.2, 1.0])


def simulate(seed=0, correlation=0.6):
    """In the shapes of the specification "greene", so that one compile serves both."""
    rng = np.random.default_rng(seed)
    z, (first, second) = rng.normal(size=(753, 5)), rng.normal(size=(2, 753))
    selected = z @ SELECTION_COEF + 0.3 + first > 0
    y = 3 + z[:, :4] @ COEF + 2 * (correlation * first + np.sqrt(1 - correlation**2) * second)
    return {"x": z[:, :4], "y": y, "selected": selected, "selection_features": z}


def flat(parameters):
    return np.hstack(jax.tree.leaves(parameters))


def wages(specification, **options):
    table = womens_wages().eval("kids = kids5 + kids618 > 0")
    table = table.assign(**{f"{name}^2": table[name] ** 2 for name in ("age", "exper")})
    z, x, transform = SPECIFICATIONS[specification]
    data = table[x.split()], transform(table["wage"]), table["lfp"]
    return sl.bias.heckman(*data, selection_features=table[z.split()], **options)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("specification", SPECIFICATIONS)
def test_matches_the_reference_to_the_digits_given(real_data, specification, method):
    table = pd.read_csv(Path(os.environ["SHIFTLAB_DATA"], "mroz/heckman_reference.csv"), dtype=str)
    table = table[table["model"] == specification]
    table = table[table["method"] == method.replace("two-", "2")]
    model = wages(specification, method=method)
    for column, ours in (("estimate", model.estimates), ("std_error", model.standard_errors)):
        ours = ours._replace(mills_coef=None) if method == "ml" else ours
        values = flat((ours, model.log_likelihood if column == "estimate" else None))
        for text, value in zip(table[column].dropna(), values, strict=True):
            unit = 10.0 ** Decimal(text).as_tuple().exponent
            lenient = text == "0.04347"  # 0.0434753 here, so rounded twice there, via 0.043475
            assert abs(value - float(text)) <= (0.55 if lenient else 0.5) * unit


def test_another_start_finds_a_higher_maximum_of_the_skewed_wages(real_data):
    first, second = wages("greene"), wages("greene", start_correlation=0.9)
    assert second.log_likelihood > first.log_likelihood + 100
    assert second.estimates.correlation > 0.99
    assert "outcome: exper^2" in first.summary()


def test_the_estimate_maximises_the_likelihood_and_the_covariance_inverts_its_curvature():
    data = simulate()
    x, y, selected, z = data.values()

    def log_likelihood(p):
        index, residual = p[0] + z @ p[1:6], (y - p[6] - x @ p[7:11]) / p[11]
        seen = log_ndtr((index + p[12] * residual) / np.sqrt(1 - p[12] ** 2))
        return np.where(
            selected, seen + norm.logpdf(residual) - np.log(p[11]), log_ndtr(-index)
        ).sum()

    model = sl.bias.heckman(**data)
    best = np.delete(flat(model.estimates), 11)
    information = np.linalg.inv(np.delete(np.delete(model.covariance, 11, 0), 11, 1))
    assert model.log_likelihood == pytest.approx(log_likelihood(best), abs=1e-9)
    for step in 1e-4 * np.random.default_rng(0).normal(size=(10, 13)):
        up, down = (log_likelihood(best + own) - log_likelihood(best) for own in (step, -step))
        assert abs(up - down) < 1e-7
        assert -(up + down) == pytest.approx(step @ information @ step, rel=1e-5)


@pytest.mark.parametrize("method", METHODS)
def test_intervals_cover_the_truth_where_least_squares_is_biased(method):
    truth, scores, naive = np.hstack([0.3, SELECTION_COEF, 3, COEF, 1.2]), [], []
    for data in map(simulate, range(150)):
        model = sl.bias.heckman(**data, method=method)
        scores.append((flat(model.estimates)[:12] - truth) / flat(model.standard_errors)[:12])
        naive.append(np.mean((data["y"] - data["x"] @ COEF)[data["selected"]]))
    assert np.mean(naive) > 3.4
    assert np.mean(np.abs(scores) < 1.96) == pytest.approx(0.95, abs=0.015)
    assert np.abs(np.mean(scores, axis=0)).max() < 0.3


def test_predictions_and_the_test_of_no_bias():
    x, y, selected, z = (data := simulate()).values()
    model = sl.bias.heckman(**data)
    estimates = jax.device_get(model.estimates)
    index = estimates.selection_intercept + z @ estimates.selection_coef
    mean = estimates.intercept + x @ estimates.coef
    seen = mean + estimates.mills_coef * norm.pdf(index) / norm.cdf(index)
    np.testing.assert_allclose(model.predict(x), mean)
    np.testing.assert_allclose(model.selection_chance(z), norm.cdf(index))
    np.testing.assert_allclose(model.predict_selected(x, z), seen)
    assert model.p_value < 0.01 < sl.bias.heckman(**simulate(correlation=0)).p_value


@pytest.mark.parametrize("method", METHODS)
def test_a_weight_is_a_repeated_row_and_unseen_values_are_ignored(method):
    data, rows = simulate(), np.sort(np.random.default_rng(0).integers(753, size=753))
    repeated = sl.bias.heckman(**{name: own[rows] for name, own in data.items()}, method=method)
    weights, unseen = np.bincount(rows, minlength=753), ~data["selected"]
    data["x"] = np.where(unseen[:, None], np.nan, data["x"])
    data["y"] = [None if hidden else value for value, hidden in zip(data["y"], unseen, strict=True)]
    data["selection_features"][weights == 0] = 1e200
    weighted = sl.bias.heckman(**data, weights=weights, method=method)
    np.testing.assert_allclose(flat(weighted.estimates), flat(repeated.estimates), atol=1e-9)
    np.testing.assert_allclose(weighted.covariance, repeated.covariance, atol=1e-9)


def test_float32_survives_units_and_offsets():
    data, units = simulate(), np.array([1e6, 1e-6, 1, 1, 1])
    exact, z = sl.bias.heckman(**data), data["selection_features"] * units + [0, 0, 1.7e9, 0, 0]
    with jax.enable_x64(False):
        model = sl.bias.heckman(z[:, :4], data["y"] + 1e8, data["selected"], selection_features=z)
    for ours, theirs in (
        (model.estimates, exact.estimates),
        (model.standard_errors, exact.standard_errors),
    ):
        np.testing.assert_allclose(np.asarray(ours.coef) * units[:4], theirs.coef, atol=1e-4)
        np.testing.assert_allclose(ours.correlation, theirs.correlation, atol=1e-4)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 3e-5), (np.float64, 1e-10)])
def test_the_normal_tail_holds_far_out(dtype, tolerance):
    v = np.linspace(-60, 5, 261)
    log_cdf, mills = jax.jit(log_cdf_and_mills)(v.astype(dtype))
    np.testing.assert_allclose(log_cdf, log_ndtr(v), rtol=tolerance, atol=tolerance / 100)
    np.testing.assert_allclose(mills, np.exp(norm.logpdf(v) - log_ndtr(v)), rtol=tolerance)


def test_blocks_count_every_row_once():
    weights, *design = np.random.default_rng(0).uniform(size=(3, 2 * BLOCK + 5))
    expected = np.einsum("in,n,jn->ij", design, weights, design)
    np.testing.assert_allclose(jax.jit(gram)(weights, *design), expected)


def test_derivatives_match_finite_differences():
    data = simulate()

    def outcome(a):
        model = sl.bias.heckman(**data | a)
        return jnp.sum(model.coef) + model.intercept + model.standard_errors.correlation

    point = {name: data[name] for name in ("x", "y", "selection_features")}
    point["weights"] = np.linspace(0.5, 2, 753)
    step = {name: np.random.default_rng(1).normal(size=own.shape) for name, own in point.items()}
    slope = jax.jit(lambda a, b: jax.jvp(outcome, (a,), (b,))[1])
    np.testing.assert_allclose(slope(point, step), finite_difference(outcome, point, step), 1e-5)
    assert np.isnan(slope(point | {"y": data["x"][:, 0]}, step))


def _with_column(table, column):
    return np.column_stack([table[:, :-1], column])


X, Y, SELECTED, Z = simulate().values()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"method": "mle"}, "Did you mean 'ml'"),
        ({"selected": np.ones(753)}, "Every row is selected"),
        ({"selected": np.zeros(753)}, "No row is selected"),
        ({"selected": 2 * SELECTED}, "true or false"),
        ({"selected": np.arange(753) < 4}, "at least 7 rows"),
        ({"y": Y[SELECTED]}, "y must have all 753 rows"),
        ({"y": np.where(np.arange(753) == SELECTED.argmax(), np.nan, Y)}, "y has NaN at row"),
        ({"y": X @ COEF}, "no noise"),
        ({"y": ["high"] * 753}, "y holds"),
        ({"x": None}, "x has NaN"),
        ({"x": _with_column(X, np.ones(753))}, "Column 3 of x is constant"),
        ({"x": _with_column(X, SELECTED)}, "Column 3 of x is constant in the selected rows"),
        ({"selection_features": _with_column(Z, Z[:, 0] - Z[:, 1])}, "4 of selection_features"),
        ({"selection_features": _with_column(Z, SELECTED)}, "predict the selection perfectly"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        sl.bias.heckman(**simulate() | change)


def test_a_likelihood_that_peaks_at_a_correlation_of_1_raises():
    data = simulate(correlation=1.0)
    with pytest.raises(ConvergenceError, match="correlation of ±1"):
        sl.bias.heckman(**data)
    assert 0.9 < sl.bias.heckman(**data, method="two-step").estimates.correlation <= 1

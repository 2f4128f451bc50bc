"""Counts, survey weights, weights of 0 and unusable kernels, for every weight estimator."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import mean_shift

import shiftlab as sl
from shiftlab import draws
from shiftlab.errors import ConvergenceError, InputError, OverlapError
from shiftlab.kernels import Gaussian, Linear
from shiftlab.weights.blocks import Rows
from shiftlab.weights.samples import prepare

ESTIMATORS = sl.weights.estimators()
ROW_COUNT = 300  # with 3 columns, the shape for which test_weights_hard_cases.py compiles


@pytest.fixture(params=list(ESTIMATORS))
def method(request):
    return ESTIMATORS[request.param]


def make_cells(shape, strength=1.0):
    """The cells of a table with this shape, and their training and test probabilities."""
    cells = np.indices(shape).reshape(len(shape), -1).T.astype(float)
    z = (cells[:, 0] - cells[:, 0].mean()) / cells[:, 0].std()
    p = np.exp(-0.3 * z**2)
    q = p * np.exp(strength * (0.6 * z + 0.4 * np.sin(3 * z)))
    return np.pad(cells, [(0, 0), (0, 3 - len(shape))]), p / p.sum(), q / q.sum()


def pad_rows(array):
    return np.pad(array, [(0, ROW_COUNT - len(array))] + [(0, 0)] * (array.ndim - 1))


def fit_table(method, cells, counts, test_counts):
    x = pad_rows(cells)
    fit = method(x, x, train_weights=pad_rows(counts), test_weights=pad_rows(test_counts))
    return np.asarray(fit.weights)[: len(cells)]


def compute_error(weights, expected, p):
    return np.average((weights - expected) ** 2, weights=p)


@pytest.mark.parametrize("shape", [(2,), (3,), (20,), (6, 4, 3)])
@pytest.mark.parametrize("missing_fraction", [0, 0.34])
def test_frequency_table_equals_expanded_rows(method, shape, missing_fraction):
    cells, p, q = make_cells(shape)
    q[: int(missing_fraction * len(q))] = 0
    rng = np.random.default_rng(0)
    counts = rng.multinomial(ROW_COUNT, p)
    test_counts = rng.multinomial(ROW_COUNT, q / q.sum())
    x_test = np.repeat(cells, test_counts, axis=0)
    expected = method(np.repeat(cells, counts, axis=0), x_test).weights
    both_sides = fit_table(method, cells, counts, test_counts)
    np.testing.assert_allclose(np.repeat(both_sides, counts), expected, atol=0.02, rtol=0.01)
    one_side = method(pad_rows(cells), x_test, train_weights=pad_rows(counts)).weights
    np.testing.assert_allclose(one_side[: len(cells)], both_sides, atol=0.02, rtol=0.01)


@pytest.mark.parametrize("shape", [(2,), (20,), (15, 5, 4)])
def test_frequency_table_of_5000_draws_is_accurate(method, shape):
    cells, p, q = make_cells(shape)
    rng = np.random.default_rng(0)
    counts = rng.multinomial(5000, p)
    test_counts = rng.multinomial(5000, q)
    limit = compute_error(1, q / p, p) / (15 if len(shape) == 1 else 3)
    for scale in (1, 1 / 5000):
        weights = fit_table(method, cells, scale * counts, scale * test_counts)
        assert compute_error(weights, q / p, p) < limit


@pytest.mark.parametrize("name", ["estimate", "kde"])
def test_counts_in_the_millions_give_the_cell_ratios(name):
    cells, p, q = make_cells((20,))
    weights = fit_table(ESTIMATORS[name], cells, np.round(1e8 * p), np.round(1e8 * q))
    assert compute_error(weights, q / p, p) < 1e-3


def test_noise_in_hundreds_of_cells_is_not_fitted(method):
    cells, p, _ = make_cells((15, 5, 4), strength=0)
    counts = np.random.default_rng(0).multinomial(5000, p, size=2)
    assert compute_error(fit_table(method, cells, *counts), 1, p) < 0.01  # cell ratios give 0.12


@pytest.mark.parametrize("is_discrete", [False, True])
def test_survey_weights_of_any_scale_give_the_same_ratio(method, is_discrete):
    x, x_test, _ = mean_shift()
    if is_discrete:
        x, x_test = np.round([x, x_test])
    p, q = np.random.default_rng(0).integers(500, 1500, size=(2, ROW_COUNT))
    declared = {
        "train_weights": sl.weights.SurveyWeights(p),
        "test_weights": sl.weights.SurveyWeights(q),
    }
    expected = method(x, x_test, **declared).weights
    for train_scale, test_scale in [
        (1, 1),
        (1 / p.sum(), 1 / q.sum()),
        (1e-25, 1e25),
        (1e25, 0.37),
    ]:
        fit = method(x, x_test, train_weights=train_scale * p, test_weights=test_scale * q)
        np.testing.assert_allclose(fit.weights, expected, atol=0.02, rtol=0.01)


def test_declared_counts_on_continuous_rows_lower_the_ridge():
    x, x_test, _ = mean_shift()
    counts = np.full(ROW_COUNT, 50)
    inferred = sl.weights.kmm(x, x_test, train_weights=counts, test_weights=counts)
    counts = sl.weights.Counts(counts)
    declared = sl.weights.kmm(x, x_test, train_weights=counts, test_weights=counts)
    assert declared.penalty == pytest.approx(float(inferred.penalty) / 50, rel=0.15)


def test_traced_search_rows_equal_concrete_ones():
    cells, p, q = make_cells((20,))
    arguments = [np.float32(a) for a in (cells, cells, np.round(500 * p), np.round(500 * q))]

    def select_rows(*arguments):
        return Rows.some(prepare(*arguments, np.zeros(2, np.uint32), False))

    expected = select_rows(*arguments)
    actual = jax.jit(select_rows)(*arguments)
    assert expected.count.sum() == pytest.approx(arguments[2].sum() + arguments[3].sum())
    is_used = np.asarray(actual.mass) > 0
    for name in ("x", "label", "mass", "fold", "count"):
        values = np.asarray(getattr(actual, name))[..., is_used]
        np.testing.assert_allclose(values, getattr(expected, name), rtol=1e-5)


def test_overlap_check_uses_the_counts():
    x = np.arange(4.0)
    with pytest.raises(OverlapError, match="do not overlap"):
        sl.weights.kmm(x, x, train_weights=[900, 900, 0, 0], test_weights=[0, 20, 900, 900])


def test_kmm_converges_on_thousands_of_tied_rows():
    cells, p, q = make_cells((20,))
    for seed in range(4):
        rng = np.random.default_rng(seed)
        counts = rng.multinomial(5000, p)
        test_counts = rng.multinomial(5000, q)
        fit = sl.weights.kmm(np.repeat(cells[:, 0], counts), np.repeat(cells[:, 0], test_counts))
        expected = fit_table(sl.weights.kmm, cells, counts, test_counts)
        np.testing.assert_allclose(fit.weights, np.repeat(expected, counts), atol=0.01)


@pytest.mark.parametrize("count", [1, 3, 16, 40, 5_000_000])
def test_split_counts_has_multinomial_moments(count):
    counts = np.full(20_000, float(count))
    fractions = draws.split_counts(np.zeros(2, np.uint32), np.arange(20_000), counts, 5)
    assert fractions.min() >= 0
    np.testing.assert_allclose(fractions.sum(axis=0), 1)
    np.testing.assert_allclose(fractions.mean(axis=1), 0.2, atol=0.01)
    np.testing.assert_allclose(fractions.var(axis=1), 0.2 * 0.8 / count, rtol=0.05)


ZERO_WEIGHT_CASES = {
    "exact kmm": ("kmm", {"kernel": Gaussian(1.5), "ridge": 0.3, "bound": 1.8}),
    "low-rank kmm": ("kmm", {"rank": 12}),
    "kliep": ("kliep", {"kernel": Gaussian(1.5), "centers": 12}),
    "kde": ("kde", {"kernel": Gaussian(1.0)}),
}


@pytest.mark.parametrize("case", list(ZERO_WEIGHT_CASES))
def test_gradient_at_zero_weight_is_one_sided_derivative(case, x64):
    name, settings = ZERO_WEIGHT_CASES[case]
    x, x_test, _ = mean_shift(n=40, m=40, shift=1.0, d=2)
    weights = np.random.default_rng(0).uniform(0.5, 2, size=(2, 40))
    weights[:, [3, 17]] = 0

    def compute_risk(weights):
        p, q = weights
        fit = ESTIMATORS[name](x, x_test, train_weights=p, test_weights=q, **settings)
        return (p * fit.weights) @ np.sin(x[:, 0]) + fit.weights[5] + fit.ratio(x_test[:2]).sum()

    evaluate = jax.jit(jax.value_and_grad(compute_risk))
    gradient = evaluate(weights)[1]
    step = 1e-5
    for index in [(0, 3), (0, 17), (1, 3), (1, 17), (0, 8)]:
        direction = np.zeros_like(weights)
        direction[index] = step
        risks = [evaluate(weights + multiple * direction)[0] for multiple in range(3)]
        expected = (4 * risks[1] - 3 * risks[0] - risks[2]) / (2 * step)
        assert gradient[index] == pytest.approx(float(expected), rel=1e-3, abs=1e-5), index


def test_derivative_is_nan_only_in_the_weight_of_distant_padding():
    x, x_test, _ = mean_shift(n=40, m=40, d=2)
    x[0] = 1e30
    weights = np.float32(np.arange(40) > 1)

    def compute_weight(weights):
        return sl.weights.kde(x, x_test, kernel=Gaussian(), train_weights=weights).weights[5]

    gradient = jax.jit(jax.grad(compute_weight))(weights)
    assert np.isnan(gradient).tolist() == [True] + [False] * 39
    tangent = jax.jit(lambda w: jax.jvp(compute_weight, (w,), (jnp.eye(40)[1],))[1])(weights)
    assert tangent == pytest.approx(float(gradient[1]), rel=1e-3)


def test_transforms_have_one_sided_derivatives(x64):
    ratios = np.array([0.2, 1.0, 3.0, 9.0])

    def compute_risk(p):
        flattened = sl.weights.flatten(ratios, 0.7, train_weights=p)
        return (p * sl.weights.clip(flattened, 1.6, train_weights=p)) @ np.arange(4.0)

    p = np.array([1.0, 0.0, 2.0, 1.0])
    expected = (compute_risk(p + [0, 1e-7, 0, 0]) - compute_risk(p)) / 1e-7
    assert jax.jit(jax.grad(compute_risk))(p)[1] == pytest.approx(expected, rel=1e-4)


def compute_squared_distance(a, b):
    return jnp.sum((a - b) ** 2)


def compute_epanechnikov(a, b):
    return jnp.maximum(1 - compute_squared_distance(a, b) / 9, 0)


@pytest.mark.parametrize("name", ["kmm", "kliep", "ulsif", "logistic", "kde"])
def test_distance_is_rejected_as_a_kernel(name):
    with pytest.raises(InputError, match="kernel is not positive semi-definite"):
        ESTIMATORS[name](*mean_shift()[:2], kernel=compute_squared_distance)


@pytest.mark.parametrize("name", ["kliep", "kde"])
def test_negative_kernel_is_rejected_as_a_density(name):
    with pytest.raises(InputError, match="kernel has negative values"):
        ESTIMATORS[name](*mean_shift()[:2], kernel=[Gaussian(), Linear()])


def test_kde_accepts_a_similarity_that_is_not_positive_semidefinite():
    x, x_test, _ = mean_shift()
    fit = sl.weights.kde(x, x_test, kernel=compute_epanechnikov)
    test_density, train_density = (
        np.maximum(1 - ((x[:, None] - rows[None]) ** 2).sum(axis=2) / 9, 0).mean(axis=1)
        for rows in (x_test, x)
    )
    expected = sl.weights.normalize(test_density / train_density)
    np.testing.assert_allclose(fit.weights, expected, atol=1e-4)


def test_traced_distance_kernel_is_a_failure_with_a_nan_gradient():
    x, x_test, _ = mean_shift(n=40, m=40, d=2)

    def compute_weight(x_test):
        fit = sl.weights.kde(x, x_test, kernel=compute_squared_distance)
        return fit.weights[0], fit.converged

    gradient, converged = jax.jit(jax.grad(compute_weight, has_aux=True))(x_test)
    assert not converged and np.isnan(gradient).all()


@pytest.mark.parametrize("scale", [1, 1 / 3, 0.1, 1e-60, 1e60])
def test_transforms_do_not_depend_on_scale(scale):
    weights = np.random.default_rng(0).lognormal(size=50_000)
    np.testing.assert_array_equal(
        sl.weights.resample(scale * weights), sl.weights.resample(weights)
    )
    np.testing.assert_allclose(
        sl.weights.normalize(scale * weights), weights / weights.mean(), 1e-5
    )
    survey_weights = np.full(3, np.clip(scale, 1e-30, 1e30))
    for zero_count in range(1, 40):  # the bound allows a mean of exactly 1
        ratios = np.append(np.zeros(zero_count), [1, 2, 5])
        bound = (zero_count + 3) / 3
        mass = np.resize(survey_weights, len(ratios))
        clipped = sl.weights.clip(scale * ratios, bound, train_weights=mass)
        np.testing.assert_allclose(clipped[-3:], bound, rtol=1e-5)


def test_effective_size_and_objectives_treat_counts_as_repeated_rows():
    values = np.uint8([1, 7, 30])
    counts = np.uint8([200, 150, 100])
    repeated = np.repeat(values.astype(float), counts)
    expected = repeated.sum() ** 2 / (repeated**2).sum()
    assert sl.weights.effective_size(values, train_weights=counts) == pytest.approx(expected)
    scores = np.int8([-100, 1, 3])  # twice -100 does not fit in int8
    repeated = np.repeat(scores.astype(float), counts)
    for name in sl.weights.objectives.__all__:
        objective = getattr(sl.weights.objectives, name)
        actual = objective(
            scores, scores, train_weights=sl.weights.Counts(counts), test_weights=counts
        )
        assert actual == pytest.approx(float(objective(repeated, repeated)), rel=1e-5)


def test_objective_that_overflows_to_nan_raises():
    with pytest.raises(ConvergenceError, match="overflow"):
        sl.weights.objectives.least_squares([1000.0], [1000.0])

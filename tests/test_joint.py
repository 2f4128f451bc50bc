import cvxpy as cp
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from helpers import gaussian, mean_shift
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import shiftlab as sl
from shiftlab import joint, losses
from shiftlab.errors import ConvergenceError, InputError
from shiftlab.joint.problem import Problem

pytestmark = pytest.mark.usefixtures("x64")
X, TEST, _ = mean_shift(n=60, m=40)
Y = np.where(X[:, 0] + X[:, 1] ** 2 + np.random.default_rng(1).normal(size=60) > 1, 1, -1)
SIDE = np.repeat([1, -1], [60, 40])
VARIANCES = {"classifier_variance": 2.0, "selector_variance": 0.5}


def with_constant(x):
    return np.column_stack([x, np.ones(len(x))])


def stacked(model):
    return np.r_[model.selector_coef, model.selector_intercept, model.coef, model.intercept]


@pytest.mark.parametrize("kernel", [None, sl.kernels.Gaussian(1.5)])
def test_the_exponential_model_matches_cvxpy(kernel):
    rows = np.r_[X, TEST]
    if kernel is not None:
        values, vectors = np.linalg.eigh(gaussian(rows, rows, 1.5))
        rows = vectors * np.sqrt(values.clip(0))
    rows = with_constant(rows)
    v, w = cp.Variable(rows.shape[1]), cp.Variable(rows.shape[1])
    cost = 1.5 * cp.sum(cp.exp(-rows[:60] @ v - cp.multiply(Y, rows[:60] @ w)))
    cost += (
        cp.sum(cp.logistic(-cp.multiply(SIDE, rows @ v)))
        + cp.sum_squares(w) / 4
        + cp.sum_squares(v)
    )
    best = cp.Problem(cp.Minimize(cost)).solve(cp.CLARABEL)
    model = joint.integrated(X, Y, TEST, kernel=kernel, **VARIANCES)
    assert model.objective == pytest.approx(best, rel=1e-7)
    np.testing.assert_allclose(model.decision(TEST), rows[60:] @ w.value, atol=1e-3)
    np.testing.assert_allclose(model.weights, 1.5 * np.exp(-rows[:60] @ v.value), atol=1e-3)


@pytest.mark.parametrize("name", ["exponential", "logistic"])
def test_derivatives_are_those_of_the_book(name):
    """The gradient (9.27) to (9.28), and the Hessian (9.29) to (9.31)."""
    rows, (v, w) = np.r_[X, TEST], np.random.default_rng(0).normal(size=(2, 3)) / 2
    margin, side = Y * (X @ w), SIDE * (rows @ v)
    loss, slope, bend = {
        "exponential": (np.exp(-margin), -np.exp(-margin), np.exp(-margin)),
        "logistic": (np.logaddexp(0, -margin), -expit(-margin), expit(margin) * expit(-margin)),
    }[name]
    omega = 1.5 * np.exp(-X @ v)
    by_v = -(omega * loss) @ X - (expit(-side) * SIDE) @ rows + v / 0.5
    by_w = (omega * slope * Y) @ X + w / 2
    vv = (X.T * omega * loss) @ X + (rows.T * expit(side) * expit(-side)) @ rows + np.eye(3) / 0.5
    vw, ww = -(X.T * omega * slope * Y) @ X, (X.T * omega * bend) @ X + np.eye(3) / 2
    arrays = map(jnp.asarray, (X.T, TEST.T, Y * 1.0, np.ones(60), np.ones(40)))
    problem, point = (
        Problem(*arrays, getattr(losses, name), jnp.array([0.5, 2.0])),
        jnp.array([v, w]),
    )
    gradient, hessian = jax.jit(lambda x: (problem.gradient(x), problem.hessian(x)))(point)
    np.testing.assert_allclose(gradient, [by_v, by_w])
    np.testing.assert_allclose(hessian, np.block([[vv, vw], [vw, ww]]))


@pytest.mark.parametrize("loss", [losses.logistic, lambda score, y: (1 - y * score) ** 2])
def test_a_nonconvex_loss_ends_at_a_minimum_below_its_start(loss):
    for seed in range(8):
        x, test, _ = mean_shift(seed, 60, 40, shift=seed / 2)
        variances = {
            "classifier_variance": 10.0 ** (seed % 4),
            "selector_variance": 10.0 ** (seed % 3),
        }
        model = joint.integrated(x, Y, test, loss=loss, **variances)
        start = joint.two_stage(x, Y, test, weights=np.ones(60), loss=loss, **variances)
        assert model.objective <= start.objective

        def value(point, x=x, test=test, variances=variances):
            v, w = point.reshape(2, 4)
            a, b = with_constant(x), with_constant(test)
            total = joint.objective(a @ w, Y, a @ v, b @ v, loss=loss)
            return (
                total
                + joint.prior(w, variances["classifier_variance"])
                + joint.prior(v, variances["selector_variance"])
            )

        nearby = stacked(model) + 1e-3 * np.random.default_rng(0).normal(size=(50, 8))
        assert (jax.vmap(value)(nearby) > model.objective).all()


def test_two_stages_match_scikit_learn():
    def fit(x, y, variance, weights=None):
        model = LogisticRegression(
            C=variance, fit_intercept=False, solver="newton-cholesky", tol=1e-12
        )
        return model.fit(with_constant(x), y, sample_weight=weights).coef_[0]

    v = fit(np.r_[X, TEST], SIDE, 0.5)
    w = fit(X, Y, 2.0, 1.5 * np.exp(-with_constant(X) @ v))
    np.testing.assert_allclose(
        stacked(joint.two_stage(X, Y, TEST, **VARIANCES)), np.r_[v, w], atol=1e-8
    )


@pytest.mark.parametrize("fit", [joint.integrated, joint.two_stage])
def test_wide_sparse_rows_give_the_dense_result(fit):
    rng = np.random.default_rng(0)
    dense = rng.random((100, 30)) * (rng.random((100, 30)) < rng.random((100, 1)))
    columns = rng.choice(150_000, 30, replace=False)
    wide = scipy.sparse.csr_array(dense) @ scipy.sparse.csr_array(
        (np.ones(30), (range(30), columns)), (30, 150_000)
    )
    found, expected = fit(wide[:60], Y, wide[60:]), fit(dense[:60], Y, dense[60:])
    np.testing.assert_allclose(found.coef[columns], expected.coef, atol=1e-7)
    np.testing.assert_allclose(found.decision(wide), expected.decision(dense), atol=1e-7)
    assert found.coef.shape == (150_000,) and np.count_nonzero(found.coef) == 30


def test_weights_are_counts_and_labels_are_the_users():
    p, q, labels = np.arange(60) % 3, np.arange(40) % 2, np.where(Y > 0, "spam", "ham")
    padded = np.where(p[:, None] == 0, -1e4, X)
    weighted = joint.integrated(padded, labels, TEST, train_weights=p, test_weights=q)
    repeated = joint.integrated(np.repeat(X, p, 0), np.repeat(Y, p), np.repeat(TEST, q, 0))
    np.testing.assert_allclose(stacked(weighted), stacked(repeated), atol=1e-9)
    assert ((weighted.predict(TEST) == "spam") == (repeated.predict(TEST) == 1)).all()


def test_minibatches_are_unbiased():
    w, v, u = X[:, 0], X[:, 1], TEST[:, 1]
    batches = [
        joint.objective(w[k::4], Y[k::4], v[k::4], u[k::4], sizes=(60, 40)) for k in range(4)
    ]
    assert np.mean(batches) == pytest.approx(float(joint.objective(w, Y, v, u)))


def test_convexity():
    margins = np.linspace(-3, 3, 7)
    expected = np.logaddexp(0, -margins) * expit(margins) * expit(-margins) - expit(-margins) ** 2
    np.testing.assert_allclose(joint.convexity(losses.logistic, margins), expected)
    assert not joint.is_convex(losses.hinge) and not joint.is_convex(losses.squared)
    assert joint.is_convex(lambda score, y: jnp.cosh(y * score - 1))


@pytest.mark.parametrize("name", ["kliep", "least_squares", "logistic"])
def test_ratio_objectives_are_lowest_at_the_true_ratio(name):
    x, test, _ = mean_shift(n=100_000, m=50_000, shift=0.5, d=1)
    x, test, objective = x[:, 0], test[:, 0], getattr(sl.weights.objectives, name)
    found = sl.solvers.newton(
        lambda c: objective(c[0] * x + c[1], c[0] * test + c[1]), jnp.zeros(2)
    )
    np.testing.assert_allclose(found.point, [0.5, -0.125], atol=0.03)


def test_errors():
    wide = scipy.sparse.csr_array(X)
    for arguments, options, message in [
        ((X, np.arange(60) % 3, TEST), {}, "3 classes"),
        ((wide, Y, TEST[:, :2]), {}, "x_test has 2 columns"),
        ((wide * np.nan, Y, TEST), {}, "x_train has NaN"),
        ((wide, Y, TEST), {"kernel": sl.kernels.Gaussian()}, "linear model"),
        ((X, Y, TEST), {"selector_variance": 0}, "selector_variance must be above 0"),
    ]:
        with pytest.raises(InputError, match=message):
            joint.integrated(*arguments, **options)
    with pytest.raises(ConvergenceError):
        joint.integrated(X, Y, TEST, max_steps=1)


def test_the_objective_takes_unsigned_integers_and_never_returns_nan():
    ones = np.ones(60, np.uint8)
    expected = 1.5 * np.exp(-1 - Y).sum() + 60 * np.log1p(np.exp(-1)) + 40 * np.log1p(np.e)
    np.testing.assert_allclose(joint.objective(ones, Y, ones, ones[:40]), expected)
    with pytest.raises(InputError, match="scores has NaN"):
        joint.objective(np.nan * ones, Y, ones, ones[:40])
    with pytest.raises(InputError, match="NaN or overflow"):
        joint.is_convex(lambda score, label: (score * label) ** 0.5)

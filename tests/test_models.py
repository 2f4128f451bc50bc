"""One suite over every model, then each against scikit-learn, statsmodels or cvxpy."""

from functools import partial

import cvxpy as cp
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
import statsmodels.api as sm
from helpers import gaussian
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.svm import SVC, OneClassSVM

import shiftlab as sl
from shiftlab.errors import ConvergenceError, InputError
from shiftlab.models import classes, logistic, one_class, poisson, ridge, structured_svm, svm

RNG = np.random.default_rng(0)
X, NEW, WEIGHTS = RNG.normal(size=(90, 3)), RNG.normal(size=(20, 3)), RNG.lognormal(0, 0.7, 90)
SIGNAL = X[:, 0] + X[:, 1] ** 2 / 2 + RNG.normal(size=90) / 2
BINARY, THREE = np.where(SIGNAL > 0.5, 1, -1), np.digitize(SIGNAL, [0, 1]) - 1
COUNTS = RNG.poisson(np.exp(SIGNAL / 2))
KERNEL = sl.kernels.Gaussian(1.5)
MODELS = {
    "ridge": (ridge, SIGNAL),
    "poisson": (poisson, COUNTS),
    "logistic": (logistic, BINARY),
    "softmax": (logistic, THREE),
    "svm": (svm, BINARY),
    "votes": (svm, THREE),
}
every_model = pytest.mark.parametrize("name", MODELS)
every_kernel = pytest.mark.parametrize("kernel", [None, KERNEL], ids=["linear", "kernel"])


def features(kernel):
    """Explicit features of the training rows and the new ones."""
    if kernel is None:
        return X, NEW
    values, vectors = np.linalg.eigh(gaussian(np.r_[X, NEW], np.r_[X, NEW], 1.5))
    return np.split(vectors * np.sqrt(values.clip(0)), [90])


@every_model
@every_kernel
def test_a_weight_is_a_count(name, kernel, x64):
    fit, y = partial(MODELS[name][0], kernel=kernel), MODELS[name][1]
    np.testing.assert_allclose(
        fit(X, y, weights=np.ones(90)).decision(NEW), fit(X, y).decision(NEW), atol=1e-12
    )
    counts = np.arange(90) % 3
    padded = np.where(counts[:, None] == 0, 1e4, X)
    repeated = fit(np.repeat(X, counts, axis=0), np.repeat(y, counts))
    weighted = fit(padded, np.where(counts == 0, 7, y), weights=counts)
    np.testing.assert_allclose(weighted.decision(NEW), repeated.decision(NEW), atol=1e-6)


@every_model
@every_kernel
def test_float32_agrees_with_float64_even_on_timestamps(name, kernel):
    fit, y = partial(MODELS[name][0], kernel=kernel, weights=WEIGHTS), MODELS[name][1]
    with jax.enable_x64(True):
        expected = np.asarray(fit(X, y).decision(NEW))
    found = fit(X + 1.7e9, y).decision(NEW + 1.7e9)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, expected, atol=5e-3)


@every_model
@every_kernel
def test_matches_scikit_learn(name, kernel, x64):
    (fit, y), (train, new) = MODELS[name], features(kernel)
    theirs = {
        ridge: Ridge(alpha=0.3),
        poisson: PoissonRegressor(alpha=0.6 / WEIGHTS.sum(), solver="newton-cholesky", tol=1e-12),
        logistic: LogisticRegression(alpha=0.3, solver="newton-cg", tol=1e-10),
        svm: SVC(C=0.3, kernel="linear", tol=1e-9),
    }[fit].fit(train, y, sample_weight=WEIGHTS)
    ours = fit(X, y, weights=WEIGHTS, kernel=kernel, **{"c" if fit is svm else "penalty": 0.3})
    np.testing.assert_allclose(ours.predict(NEW), theirs.predict(new), atol=1e-6)
    if fit is logistic:
        np.testing.assert_allclose(ours.probabilities(NEW), theirs.predict_proba(new), atol=1e-6)
    if fit is svm:
        np.testing.assert_allclose(ours.decision(NEW), theirs.decision_function(new), atol=1e-4)
    if kernel is None and name not in ("softmax", "votes"):
        np.testing.assert_allclose(ours.coef, np.ravel(theirs.coef_), atol=1e-4)
        np.testing.assert_allclose(ours.intercept, theirs.intercept_, atol=1e-4)


@pytest.mark.parametrize("name", ["ridge", "logistic", "svm"])
def test_full_rank_is_exact(name, x64):
    fit, y = partial(MODELS[name][0], kernel=KERNEL, weights=WEIGHTS), MODELS[name][1]
    np.testing.assert_allclose(fit(X, y, rank=90).decision(NEW), fit(X, y).decision(NEW), atol=1e-6)


def test_without_an_intercept(x64):
    theirs = sm.GLM(COUNTS, X + 1, sm.families.Poisson(), var_weights=WEIGHTS).fit()
    ours = poisson(X + 1, COUNTS, weights=WEIGHTS, penalty=0, intercept=False)
    np.testing.assert_allclose([*ours.coef, ours.intercept], [*theirs.params, 0], atol=1e-7)
    alpha = np.linalg.solve(np.diag(1 / WEIGHTS) + gaussian(X, X, 1.5), SIGNAL)
    model = ridge(X, SIGNAL, weights=WEIGHTS, kernel=KERNEL, intercept=False)
    np.testing.assert_allclose(model.coef, alpha, atol=1e-10)


def test_many_features(x64):
    x = RNG.normal(size=(90, 500))
    theirs = LogisticRegression(solver="newton-cg", tol=1e-10).fit(x, BINARY)
    np.testing.assert_allclose(logistic(x, BINARY).coef, theirs.coef_[0], atol=1e-6)
    theirs = SVC(kernel="linear", tol=1e-9).fit(x, BINARY)
    np.testing.assert_allclose(svm(x, BINARY).coef, theirs.coef_[0], atol=1e-6)


@pytest.mark.parametrize("c", [0.01, 100])
def test_linear_svm_on_unscaled_features_in_float32(c):
    x, y = load_breast_cancer(return_X_y=True)
    coef, intercept = cp.Variable(30), cp.Variable()
    hinge = cp.pos(1 - cp.multiply(2 * y - 1, x @ coef + intercept))
    objective = cp.sum_squares(coef) / 2 + c * cp.sum(hinge)
    best = cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)
    model = svm(x, y, c=c)
    coef.value, intercept.value = np.asarray(model.coef, float), float(model.intercept)
    assert objective.value == pytest.approx(best, rel=1e-3)


def test_weights_reach_the_learner():
    x = np.repeat([-1.0, 0.0, 1.0], 100)
    fit = sl.weights.estimate(x, np.repeat([0.0, 1.0], [60, 240]))
    assert ridge(x, np.abs(x), weights=fit.weights).coef[0] == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("fit", [logistic, svm])
@pytest.mark.parametrize("names", [[0, 1], [False, True], ["no", "yes"], [-1, 5, 9], [*"abc"]])
def test_predictions_come_back_in_the_users_labels(fit, names):
    index = (BINARY + 1) // 2 if len(names) == 2 else THREE + 1
    labels = np.array(names)[index]
    model = fit(X, labels.tolist(), kernel=KERNEL)
    assert (
        model.predict(X).tolist()
        == np.array(names)[fit(X, index, kernel=KERNEL).predict(X)].tolist()
    )
    by_hand = np.average(model.predict(X) != labels, weights=WEIGHTS)
    assert 0 < by_hand < 0.3
    assert model.risk(X, labels[:, None], weights=WEIGHTS) == pytest.approx(by_hand, rel=1e-5)


def test_traced_labels_need_classes():
    with pytest.raises(InputError, match="classes="):
        jax.jit(lambda y: svm(X, y).coef)(BINARY)
    fits = jax.vmap(lambda y: svm(X, y, classes=(-1, 1)))(np.stack([BINARY, THREE]))
    assert fits.converged.tolist() == [True, False]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ridge(X, SIGNAL[:5]), "each of the 90 rows"),
        (lambda: ridge(X, SIGNAL * np.nan), "y has NaN"),
        (lambda: ridge(X, SIGNAL, penalty=-1), "penalty must be at least 0"),
        (lambda: poisson(X, SIGNAL), "y is negative"),
        (lambda: logistic(X, SIGNAL), "fractions"),
        (lambda: logistic(X, np.ones(90)), "only the class"),
        (lambda: logistic(X, [None, "a", "b"] * 30), "missing labels"),
        (lambda: svm(X, THREE, classes=(0, 1)), "not in"),
        (lambda: svm(np.zeros(10**6), np.arange(10**6) % 2, kernel=KERNEL), "100,000 rows.*rank="),
        (lambda: structured_svm(X, THREE, costs=np.eye(2)), r"shape \(3, 3\)"),
        (lambda: structured_svm(X, BINARY, costs=np.eye(2)), "0 on its diagonal"),
        (lambda: svm(X, BINARY, c=0), "c must be above 0"),
        (lambda: ridge(np.zeros(10**5), np.zeros(10**5), kernel=KERNEL, rank=10**5), "GiB.*rank="),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()


def compute_squared_distance(a, b):
    return jnp.sum((a - b) ** 2)


@pytest.mark.parametrize(
    "fit",
    [
        *(partial(fit, X, y) for fit, y in MODELS.values()),
        partial(one_class, X),
        partial(structured_svm, X, BINARY),
        partial(sl.models.gaussian_process, X, SIGNAL),
        partial(sl.joint.integrated, X, BINARY, NEW),
        partial(sl.joint.two_stage, X, BINARY, NEW),
        partial(sl.mixtures.decontaminate, X, SIGNAL, NEW),
        partial(sl.align.mmd, X, NEW, jnp.multiply, 1.0),
    ],
)
def test_an_indefinite_kernel_is_rejected(fit):
    with pytest.raises(InputError, match="not positive semi-definite"):
        fit(kernel=compute_squared_distance)


def test_an_indefinite_kernel_fails_under_jit():
    assert not jax.jit(lambda x: ridge(x, SIGNAL, kernel=compute_squared_distance).converged)(X)


@every_kernel
def test_an_offset_under_jit_is_centered_or_fails(kernel):
    fit = jax.jit(partial(ridge, kernel=kernel))
    expected = ridge(X, SIGNAL, kernel=kernel).predict(NEW)
    model = fit(X + 1e4, SIGNAL + 1e4)
    assert model.converged
    np.testing.assert_allclose(model.predict(NEW + 1e4) - 1e4, expected, atol=5e-3)
    assert not fit(X, SIGNAL + 1e8).converged
    model = fit(X + 1e8, SIGNAL)
    assert not model.converged
    with pytest.raises(ConvergenceError, match="converged=False"):
        model.predict(NEW)


@every_kernel
@pytest.mark.parametrize("offset", [1e8, 1_700_000_000])
def test_concrete_targets_keep_their_digits(kernel, offset):
    expected = ridge(X, COUNTS, kernel=kernel)
    model = ridge(X, COUNTS + offset, kernel=kernel)
    np.testing.assert_allclose(model.coef, expected.coef, atol=1e-5)
    np.testing.assert_allclose(
        model.losses(X, COUNTS + offset), expected.losses(X, COUNTS), atol=0.01
    )
    np.testing.assert_allclose(model.predict(NEW), offset, rtol=2e-7)


def test_a_traced_prediction_from_rounded_rows_is_no_label():
    model = logistic(X + 1e8, BINARY)
    labels, losses = jax.jit(lambda x: (model.predict(x), model.losses(x, BINARY)))(X + 1e8)
    assert not np.isin(labels, model.classes).any()
    assert np.isnan(losses).all()


@pytest.mark.parametrize("scale", [1e-22, 1e20])
def test_features_whose_squares_leave_float32(scale):
    expected = ridge(X, SIGNAL, penalty=0).predict(NEW)
    found = ridge(scale * X, SIGNAL, penalty=0).predict(scale * NEW)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_fit_that_rounding_or_separation_leaves_undefined_raises():
    with pytest.raises(ConvergenceError, match="Raise the penalty"):
        ridge(X, SIGNAL, kernel=KERNEL, penalty=1e-7)
    with pytest.raises(ConvergenceError, match="separable"):
        logistic(X, np.where(X[:, 0] > 0, 1, -1), penalty=0)


def test_an_unknown_label_has_no_margin_loss_unless_it_is_masked():
    model = logistic(X, BINARY)
    with pytest.raises(InputError, match="not in"):
        model.losses(X, THREE, sl.losses.hinge)
    mask = THREE != 0
    expected = np.maximum(1 - THREE * np.asarray(model.decision(X)), 0)[mask].mean()
    np.testing.assert_allclose(
        model.risk(X, THREE, weights=mask, loss=sl.losses.hinge), expected, 1e-5
    )


def test_no_integer_wraps_round():
    pixels, levels = (128 + 30 * X).astype(np.uint8), (128 + 20 * SIGNAL).astype(np.uint8)
    model = ridge(pixels, levels)
    expected = (Ridge().fit(1.0 * pixels, 1.0 * levels).predict(1.0 * pixels) - levels) ** 2
    np.testing.assert_allclose(model.losses(pixels, levels), expected, atol=0.01)

    entries = np.full(2, 200, np.uint8), ([0, 0], [1, 1])
    duplicates = scipy.sparse.coo_array(entries, shape=(1, 3))
    np.testing.assert_allclose(model.predict(duplicates), model.predict([[0, 400, 0]]), 1e-5)

    encode_labels = jax.jit(lambda y: classes.encode(y, (-1, 1), 2))
    assert encode_labels(np.uint8([255, 1])).tolist() == [-1, 1]
    with pytest.raises(InputError, match="do not fit int32"):
        jax.jit(lambda index: classes.decode(index, (0, 10**10)))(np.arange(2))
    assert svm(X, BINARY, max_steps=10**12).converged


def test_an_unfinished_solve_raises():
    with pytest.raises(ConvergenceError, match="max_steps"):
        svm(X, BINARY, kernel=KERNEL, c=1e3, max_steps=1)


def test_one_class_matches_scikit_learn(x64):
    theirs = OneClassSVM(nu=0.3, gamma=0.5 / 1.5**2, tol=1e-9).fit(X, sample_weight=WEIGHTS)
    ours = one_class(X, fraction=0.3, weights=WEIGHTS, kernel=KERNEL)
    np.testing.assert_allclose(ours.margin(NEW), theirs.decision_function(NEW), atol=1e-4)
    assert one_class(X, fraction=0.1).predict([[0, 0, 0], [9, 9, 9]]).tolist() == [1, -1]


def test_relative_one_class_is_kmm(x64):
    """Lemma 8.12, and the ν-property of Theorem 8.11."""
    reference = 90 / 4 * gaussian(X, NEW + 0.5, 1.5).mean(axis=1)
    model = one_class(X, reference=reference, fraction=1 / 4, kernel=KERNEL)
    weights = sl.weights.kmm(X, NEW + 0.5, kernel=KERNEL, bound=4, ridge=1e-9).weights
    np.testing.assert_allclose(gaussian(X, X, 1.5) @ (4 * model.coef - weights), 0, atol=1e-3)
    assert np.mean(model.margin(X, reference) < -1e-6) <= 1 / 4 <= np.mean(model.coef > 0)


@pytest.mark.parametrize(("kernel", "y"), [(None, THREE + 1), (KERNEL, (BINARY + 1) // 2)])
def test_the_structured_svm_matches_cvxpy(kernel, y, x64):
    (train, new), count = features(kernel), y.max() + 1
    costs = np.array([[0, 1, 4], [2, 0, 1], [0.5, 3, 0]])[:count, :count]
    w, b, slack = cp.Variable((train.shape[1], count)), cp.Variable(count), cp.Variable(90)
    own = cp.sum(cp.multiply(np.eye(count)[y], train @ w), axis=1) + b[y]
    limits = [
        slack >= cp.multiply(costs[y, k], 1 - own + train @ w[:, k] + b[k]) for k in range(count)
    ]
    size = cp.sum_squares(w) + cp.sum_squares(b)
    cp.Problem(cp.Minimize(size / 2 + 0.3 * WEIGHTS @ slack), limits).solve(cp.CLARABEL)
    expected, tight = new @ w.value + b.value, sl.solvers.BundleOptions(1e-8)
    model = structured_svm(X, y, costs=costs, kernel=kernel, c=0.3, options=tight, weights=WEIGHTS)
    expected = expected if count > 2 else expected[:, 1] - expected[:, 0]
    np.testing.assert_allclose(model.decision(NEW), expected, atol=2e-3)

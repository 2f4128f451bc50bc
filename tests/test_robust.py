"""FDROP against its quadratic program, LIBLINEAR and brute force."""

import functools
import itertools

import cvxpy as cp
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.svm import LinearSVC

import shiftlab as sl
from shiftlab import robust
from shiftlab.errors import ConvergenceError, InputError
from shiftlab.solvers import BundleOptions

N, D = 30, 6
RNG = np.random.default_rng(0)
Y = RNG.choice([-1, 1], N)
X = RNG.normal(size=(N, D)) + Y[:, None]
WEIGHTS = RNG.integers(0, 4, N).astype(float)
TIGHT = BundleOptions(tolerance=1e-9)


def words():
    """Short rows, one long row and an empty one, over columns of which most are empty."""
    rng = np.random.default_rng(1)
    x = np.zeros((N, 200))
    for row, label, length in zip(x, Y, [40, 0, *[5] * (N - 2)], strict=True):
        row[rng.choice(50 if length > 5 else 12, length, replace=False) + 8 * (label > 0)] = 1
    return x * rng.choice([1, 1, 2, -1], x.shape)


def program(x, y, k, c, weights=1.0, intercept=True):
    """The optimum of (10.9), and its w and intercept."""
    n, d = x.shape
    w, b, z, v = (
        cp.Variable(d),
        cp.Variable(),
        cp.Variable((n, 1)),
        cp.Variable((n, d), nonneg=True),
    )
    margins = cp.multiply(y, x @ w + b * intercept) - k * z[:, 0] - cp.sum(v, axis=1)
    cost = (cp.sum_squares(w) + b**2) / 2 + c * cp.sum(cp.multiply(weights, cp.pos(1 - margins)))
    bound = z @ np.ones((1, d)) + v >= (y[:, None] * x) @ cp.diag(w)
    return cp.Problem(cp.Minimize(cost), [bound]).solve(cp.CLARABEL), w.value, b.value


def masks(k, width=D):
    return [~np.isin(range(width), own) for own in itertools.combinations(range(width), k)]


def least(risk, shape=D):
    w = cp.Variable(shape)
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + risk(w))).solve(cp.CLARABEL)


@pytest.mark.parametrize(
    ("k", "c", "intercept"), [(1, 1, True), (2, 0.05, False), (1.5, 100, True), (D, 1, True)]
)
def test_optimum_matches_the_quadratic_program(x64, k, c, intercept):
    model = robust.fdrop(X, Y, k=k, c=c, intercept=intercept, weights=WEIGHTS, options=TIGHT)
    value, w, b = program(X, Y, k, c, WEIGHTS, intercept)
    assert model.objective == pytest.approx(value, rel=1e-6)
    np.testing.assert_allclose([*model.coef, model.intercept], [*w, b], atol=2e-3)


@pytest.mark.parametrize("scale", [1e-3, 1.0, 255.0, np.logspace(-2, 3, D)])
def test_defaults_hold_their_gap_in_float32_at_any_scale(scale):
    model = robust.fdrop(X * scale, Y, k=1)
    excess = model.objective / program(X * scale, Y, 1, 1)[0] - 1
    assert model.coef.dtype == np.float32 and -1e-5 < excess < model.gap + 1e-5 < 1e-3 + 1e-5


def test_sparse_rows_count_their_implicit_zeros(x64):
    x = words()
    value, w, _ = program(x, Y, 2, 1, WEIGHTS)
    model = robust.fdrop(scipy.sparse.csc_matrix(x), Y, k=2, weights=WEIGHTS, options=TIGHT)
    np.testing.assert_allclose(model.coef, w, atol=2e-3)
    assert model.objective == pytest.approx(value, rel=1e-6)
    packed = robust.fdrop(x, Y, k=2, weights=WEIGHTS, options=TIGHT)
    np.testing.assert_allclose(packed.coef, w, atol=2e-3)

    rows = scipy.sparse.coo_array(x / 2)
    twice = np.tile(rows.data, 2), (np.tile(rows.row, 2), np.tile(rows.col, 2))
    for k in (2, 197):  # at 197, some features that hurt the margin must go too
        dense, thin = (
            robust.worst_case_hinge(w, own, Y, k=k)
            for own in (x, scipy.sparse.coo_array(twice, x.shape))
        )
        np.testing.assert_allclose(thin, dense, atol=1e-12)
    lost = robust.deleted(model, scipy.sparse.csr_array(x), Y, k=2).toarray()
    margins = Y * model.decision(x * ~lost)
    worst = robust.worst_case_hinge(model.coef, x, Y, k=2, intercept=model.intercept)
    np.testing.assert_allclose(sl.losses.hinge(margins), worst, atol=1e-12)


@pytest.mark.parametrize("classes", [("no", "yes"), (-1, 0, 7)])
def test_no_deletions_is_liblinear(x64, classes):
    y = np.array(classes)[(Y > 0) + (len(classes) - 2) * (X[:, 0] > 0.5)]
    kind = {"loss": "hinge"} if len(classes) == 2 else {"multi_class": "crammer_singer"}
    peer = LinearSVC(C=0.5, tol=1e-9, max_iter=10**6, random_state=0, **kind).fit(X, y)
    model = robust.fdrop(X, y, k=0, c=0.5, options=TIGHT)
    np.testing.assert_allclose(np.atleast_2d(model.coef.T), peer.coef_, atol=1e-3)
    np.testing.assert_allclose(model.intercept, peer.intercept_.squeeze(), atol=1e-3)
    np.testing.assert_array_equal(model.predict(X), peer.predict(X))


def test_three_classes_match_every_rival_and_subset(x64):
    y = (Y > 0) * 1 + (X[:, 0] > 0.5)
    own = np.eye(3)[y]

    def risk(w):
        scores = [(X * mask) @ w for mask in masks(1)]
        true = [
            cp.sum(cp.multiply(s, own), axis=1, keepdims=True) @ np.ones((1, 3)) for s in scores
        ]
        slack = [1 - own + s - t for s, t in zip(scores, true, strict=True)]
        return cp.sum(cp.max(cp.hstack(slack), axis=1))

    model = robust.fdrop(X, y, k=1, intercept=False, options=TIGHT)
    assert model.objective == pytest.approx(least(risk, (D, 3)), rel=1e-6)
    right = np.all([model.predict(X * mask) == y for mask in masks(1)], axis=0)
    for rows in (X, scipy.sparse.csr_array(X)):
        assert robust.worst_case_accuracy(model, rows, y) == pytest.approx(right.mean())


@given(
    arrays(float, (N, D), elements=st.sampled_from([0, 0, 1, -1, 0.3, 1e9, -1e-9])),
    arrays(float, D, elements=st.sampled_from([0, 1, 1, -2, 0.7])),
    st.integers(0, D),
)
def test_worst_case_hinge_is_brute_force(x, w, k):
    with jax.enable_x64(True):
        found = robust.worst_case_hinge(w, x, Y, k=k, intercept=0.25)
    losses = [np.maximum(1 - Y * ((x * mask) @ w + 0.25), 0) for mask in masks(k)]
    np.testing.assert_allclose(found, np.max(losses, axis=0), rtol=1e-12, atol=1e-5)


def test_deleted_features_give_the_subgradient_and_the_accuracy(x64):
    model = sl.models.logistic(x := X + 3, Y)  # a model that centres its rows
    lost = np.asarray(robust.deleted(model, x, Y, k=2))
    order = np.argsort(-Y[:, None] * x * np.asarray(model.coef)[None], axis=1)
    assert np.take_along_axis(lost, order[:, :2], 1).all() and (lost.sum(axis=1) == 2).all()
    np.testing.assert_array_equal(robust.attack(model, x, Y, k=2), x * ~lost)
    assert (robust.deleted(model, np.zeros((N, D)), Y, k=2).sum(axis=1) == 2).all()

    right = np.all([model.predict(x * mask) == Y for mask in masks(2)], axis=0)
    accuracy = robust.worst_case_accuracy(model, x, Y, k=2, weights=WEIGHTS)
    assert 0 < accuracy == pytest.approx(np.average(right, weights=WEIGHTS))

    slope = jax.jit(jax.grad(lambda w: robust.worst_case_hinge(w, x, Y, k=2).sum()))(model.coef)
    violated = Y * ((x * ~lost) @ model.coef) < 1
    np.testing.assert_allclose(slope, -(Y * violated) @ (x * ~lost))


@pytest.mark.parametrize("sparse", [False, True])
def test_dual_is_feasible_and_optimal(x64, sparse):
    x = words() if sparse else X
    given = scipy.sparse.csr_array(x) if sparse else x
    found = robust.dual(given, Y, k=2, c=0.5, weights=WEIGHTS, options=TIGHT)
    alpha, shares = np.asarray(found.multipliers), found.deletions
    shares = shares.toarray() if sparse else np.asarray(shares)
    assert (alpha >= 0).all() and (alpha <= 0.5 * WEIGHTS).all()
    assert (shares >= 0).all() and (shares <= 1).all()
    assert (shares.sum(1) < 2 + 1e-9).all() and (sparse or np.allclose(shares.sum(1), 2))
    w, b = (Y * alpha) @ (x * (1 - shares)), Y @ alpha
    value, best, _ = program(x, Y, 2, 0.5, WEIGHTS)
    np.testing.assert_allclose(
        [found.objective, alpha.sum() - (w @ w + b**2) / 2], value, rtol=1e-6
    )
    np.testing.assert_allclose([w, found.coef], [best, best], atol=2e-3)


class Noise(robust.Adversary):
    def __call__(self, rows):
        return rows.values - self.k * jnp.sign(rows.slopes)


def hinges(x, w):
    return cp.pos(1 - cp.multiply(Y, x @ w))


def scaled(w):
    factors = [np.where(mask, 1, factor) for mask in masks(1) for factor in (0.2, 3.0)]
    return cp.sum(cp.maximum(*(hinges(X * own, w) for own in factors)))


@pytest.mark.parametrize(
    ("adversary", "k", "risk"),
    [
        (functools.partial(robust.Scaling, low=0.2, high=3.0), 1, scaled),
        (
            robust.UniformDeletion,
            2,
            lambda w: cp.maximum(*(cp.sum(hinges(X * mask, w)) for mask in masks(2))),
        ),
        (Noise, 0.4, lambda w: cp.sum(cp.pos(1 - cp.multiply(Y, X @ w) + 0.4 * cp.norm1(w)))),
    ],
)
def test_other_adversaries_match_cvxpy(x64, adversary, k, risk):
    model = robust.fdrop(X, Y, k=k, adversary=adversary, intercept=False, options=TIGHT)
    assert model.objective == pytest.approx(least(risk), rel=1e-6)


def test_vmap_over_c_k_and_data_sets(x64):
    def fit(x, y, k, c):
        model = robust.fdrop(x, y, k=k, c=c, classes=(-1, 1), options=TIGHT)
        return model.objective, (model.objective, model.converged)

    data = np.stack([X, 2 * X, X, X, X]), np.stack([Y, -Y, Y, Y, Y])
    lanes = *data, np.array([0.0, 2, 1, -1, D + 1]), np.array([1, 0.1, -1, 1, 1])
    slopes, (values, converged) = jax.jit(jax.vmap(jax.grad(fit, has_aux=True)))(*lanes)
    np.testing.assert_allclose(
        values[:2], [program(X, Y, 0, 1)[0], program(2 * X, -Y, 2, 0.1)[0]], 1e-6
    )
    assert converged.tolist() == [True, True, False, False, False] and np.isnan(slopes).all()


def test_cross_validation_is_a_loop_over_folds(x64):
    grid, fold = {"k": [0, 2], "c": [0.01, 1.0]}, np.arange(N) % 3
    found = robust.select(X, Y, **grid, folds=fold, test_k=2, weights=WEIGHTS, options=TIGHT)
    for candidate, score in zip(found.candidates, found.scores, strict=True):
        wrong = np.zeros(N)
        for held in fold == np.arange(3)[:, None]:
            model = robust.fdrop(X, Y, **candidate, weights=WEIGHTS * ~held, options=TIGHT)
            wrong[held] = np.any([model.predict(X * m) != Y for m in masks(2)], axis=0)[held]
        assert score == pytest.approx(np.average(wrong, weights=WEIGHTS))
    best = robust.fdrop(X, Y, **found.best, weights=WEIGHTS, options=TIGHT)
    np.testing.assert_allclose(found.model.coef, best.coef, atol=1e-3)


def test_a_holdout_that_lost_the_best_feature_asks_for_deletions(x64):
    x = np.c_[10 * (Y > 0), X[:, 1:]]
    lost = x * (np.arange(D) > 0)
    found = robust.select(x, Y, k=[0, 1], c=1.0, holdout=(lost, Y))
    assert found.best == {"k": 1, "c": 1.0} and found.scores[0] > 0.2
    assert found.model.risk(lost, Y) == pytest.approx(found.scores[1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: robust.fdrop(X, Y, k=D + 1), "deleted features.* at most 6"),
        (lambda: robust.fdrop(X, Y, k=-1), "k must be at least 0"),
        (lambda: robust.fdrop(X, Y, c=0), "c must be above 0"),
        (lambda: robust.fdrop(X, np.ones(N)), "only the class"),
        (lambda: robust.fdrop(scipy.sparse.csr_array(X * np.nan), Y), "NaN"),
        (lambda: robust.fdrop(X, Y, adversary=robust.Deletion(1)), "make an Adversary"),
        (lambda: robust.fdrop(scipy.sparse.csr_array(X), Y, adversary=Noise), "dense rows"),
        (lambda: robust.fdrop(words(), Y, k=100, adversary=robust.UniformDeletion), "too many"),
        (lambda: robust.fdrop(X, np.arange(N) % 3, adversary=robust.UniformDeletion), "for two"),
        (lambda: robust.dual(X, np.arange(N) % 3), "for two"),
        (lambda: robust.worst_case_hinge(np.ones(5), X, Y), "a row for each of the 6"),
        (lambda: robust.worst_case_hinge(np.ones(D), X, Y > 0), "not in"),
        (lambda: robust.deleted("model", X, Y), "shiftlab classifier"),
        (lambda: robust.select(X, Y, holdout=X), "a pair"),
        (lambda: robust.path(X, Y, c=[]), "list of numbers"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_too_few_steps_raise(x64):
    with pytest.raises(ConvergenceError, match="max_steps"):
        robust.fdrop(X, Y, options=BundleOptions(max_steps=2))

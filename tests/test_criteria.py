"""Weighted likelihoods, AIWLS, and the criteria that choose among their fits."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import statsmodels.api as sm
from helpers import finite_difference

from shiftlab import selection
from shiftlab.errors import ConvergenceError, InputError
from shiftlab.selection import Powers

RNG = np.random.default_rng(0)
N, POWERS, BASIS = 40, np.array([0.0, 0.5, 1.0]), Powers(2)
X, X_TEST = RNG.normal(size=N), RNG.normal(0.5, 0.7, size=30)
Y, W = np.sin(2 * X) + RNG.normal(size=N) / 4, np.exp(X / 2)
PHI, PHI_TEST = np.vander(X, 3, True), np.vander(X_TEST, 3, True)
U = PHI_TEST.T @ PHI_TEST / 30
OPTIONS = {"flattening": POWERS, "basis": BASIS}


def learning(weights, phi=PHI):
    return np.linalg.pinv(np.sqrt(weights)[:, None] * phi) * np.sqrt(weights)


def scores(name, x, y, w, **options):
    extra = [X_TEST] if name == "iwsic" else []
    found = getattr(selection, name)(x, y, w, *extra, **OPTIONS, **options)
    return found.scores + found.offset


def test_the_criteria_equal_their_matrix_forms(x64):
    full, noise = learning(W), np.sum((Y - PHI @ learning(np.ones(N)) @ Y) ** 2) / (N - 3)
    u_hat, expected = (
        PHI.T @ (W[:, None] * PHI) / N,
        {"iwsic": [], "iwaic": [], "leave_one_out": []},
    )
    for power in POWERS:
        own = learning(W**power)
        a, spread = own @ Y, np.diag((Y - PHI @ own @ Y) ** 2)
        assert selection.aiwls(X, Y, W, flattening=power, basis=BASIS).coef == pytest.approx(a)
        lead = a - 2 * full @ Y
        expected["iwsic"].append(a @ U @ lead + 2 * noise * np.trace(U @ own @ full.T))
        expected["iwaic"].append(a @ u_hat @ lead + 2 * np.trace(u_hat @ own @ spread @ full.T))
        refits = [learning(W**power * (np.arange(N) != i)) @ Y for i in range(N)]
        expected["leave_one_out"].append(np.mean(W * (Y - np.sum(PHI * refits, axis=1)) ** 2))
    for name, values in expected.items():
        assert scores(name, X, Y, W) == pytest.approx(np.array(values))
    learner = jax.tree_util.Partial(selection.least_squares, basis=BASIS)
    folds = selection.iwcv(learner, X, Y, W, flattening=POWERS, folds=N, normalize=False)
    assert folds.scores == pytest.approx(np.array(expected["leave_one_out"]))
    assert folds.candidates == [{"flattening": power} for power in POWERS]


@pytest.mark.parametrize("name", ["iwsic", "iwaic", "leave_one_out"])
def test_a_count_is_a_repeated_row(name, x64):
    counts = np.tile([2, 0, 1, 1], N // 4)
    rows = np.repeat(np.arange(N), counts)
    repeated = scores(name, X[rows], Y[rows], W[rows])
    assert scores(name, X, Y, W, train_weights=counts) == pytest.approx(repeated)


def test_iwsic_is_unbiased_given_the_inputs_if_the_model_is_correct(x64):
    truth = np.array([1.0, -1.0, 0.5])
    labels = PHI @ truth + RNG.normal(size=(20_000, N))
    found = np.asarray(jax.vmap(lambda y: scores("iwsic", X, y, W))(labels))
    fits = np.stack([labels @ learning(W**power).T for power in POWERS], axis=1)
    gaps = found - np.sum(fits @ U * (fits - 2 * truth), axis=-1)
    errors = gaps.std(axis=0) / np.sqrt(len(gaps))
    assert (np.abs(gaps.mean(axis=0)) < 4 * errors).all()
    assert 2 * np.trace(U @ learning(W) @ learning(W).T) > 20 * errors.max()  # the correction shows


def test_iwcv_is_unbiased_under_shift_and_plain_cv_is_not(x64):
    """A line is fitted to x² on N(0, 1), and tested on N(1, ½²)."""
    x = RNG.normal(size=(6000, 20))
    y, w = x**2 + RNG.normal(size=x.shape) / 4, 2 * np.exp(x**2 / 2 - 2 * (x - 1) ** 2)

    def validate(x, y, w):
        options = {"weights": w**0.5, "folds": 5, "normalize": False}
        both = (selection.iwcv(selection.least_squares, x, y, own, **options) for own in (w, None))
        return [found.scores[0] for found in both]

    weighted, plain = map(np.asarray, jax.jit(jax.vmap(validate))(x, y, w))
    lines = np.array(
        [
            np.polyfit(a, b, 1, w=c**0.25)
            for a, b, c in zip(x[:, :16], y[:, :16], w[:, :16], strict=True)
        ]
    )
    nodes, share = np.polynomial.hermite_e.hermegauss(5)
    nodes, share = 1 + nodes / 2, share / share.sum()
    truth = (lines @ np.vander(nodes, 2).T - nodes**2) ** 2 @ share + 1 / 16

    def z(estimates):
        return np.mean(estimates - truth) / np.std(estimates - truth) * np.sqrt(len(x))

    assert abs(z(weighted)) < 4 and abs(z(plain)) > 20


def test_the_choice_of_a_basis_survives_large_offsets_in_float32():
    x, bases = np.linspace(-1, 1, 200), [Powers(1), Powers(3)]
    y = 3000 + x**3 + RNG.normal(size=200) / 20
    found = selection.iwsic(x, y, np.exp(x), x[100:], basis=bases, flattening=[0.0, 1.0])
    assert found.best["basis"] == bases[1]
    line = selection.least_squares(1.7e9 + 100 * x, 2 * x)
    assert float(line.coef[0]) == pytest.approx(0.02, rel=1e-4)


def poisson(parameters, x, y):
    rate = parameters["intercept"] + parameters["slope"] * x
    return y * rate - jnp.exp(rate)


def constant(rate, x, y):
    return y * rate - jnp.exp(rate)


START, COUNTS = {"intercept": 0.0, "slope": 0.0}, RNG.poisson(np.exp(1 + X)).astype(float)


def test_a_users_likelihood_matches_statsmodels(x64):
    found = selection.iwic(
        {"flat": (constant, 0.0), "rising": (poisson, START)}, X, COUNTS, W, flattening=POWERS
    )
    assert found.best["model"] == "rising"
    for power, score in zip(POWERS, found.scores[3:], strict=True):
        family, w = sm.families.Poisson(), W**power
        theirs = sm.GLM(COUNTS, PHI[:, :2], family=family, var_weights=w).fit(tol=1e-12)
        ours = selection.maximum_likelihood(poisson, START, X, COUNTS, weights=w)
        assert [float(v) for v in ours.parameters.values()] == pytest.approx(theirs.params)
        k = PHI[:, :2].T @ ((w * W * (COUNTS - theirs.mu) ** 2)[:, None] * PHI[:, :2])
        fit = W @ (COUNTS * np.log(theirs.mu) - theirs.mu)
        assert float(score) * N == pytest.approx(np.trace(k @ theirs.cov_params()) - fit)


def test_derivatives_match_finite_differences(x64):
    @jax.jit
    def objective(w):
        model = selection.maximum_likelihood(poisson, START, X, COUNTS, weights=w)
        return model.parameters["slope"] + scores("iwsic", X, Y, w)[1]

    direction = RNG.normal(size=N)
    slope = float(jax.jvp(objective, (W,), (direction,))[1])
    assert slope == pytest.approx(float(finite_difference(objective, W, direction)), rel=1e-5)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: selection.least_squares(X > 0, Y, basis=BASIS), ConvergenceError, "collinear"),
        (lambda: scores("iwaic", X > 0, Y, W), ConvergenceError, "settings.*collinear"),
        (lambda: selection.least_squares(X, Y, basis=jnp.sum), InputError, "basis must map"),
        (lambda: selection.aiwls(X, Y, W[1:]), InputError, "importance must have one"),
        (lambda: selection.iwaic(X, Y, W, flattening=[2]), InputError, "at most 1"),
        (lambda: selection.iwic(poisson, X, Y, W), InputError, "dict"),
    ],
)
def test_errors_name_their_cause(call, error, message, x64):
    with pytest.raises(error, match=message):
        call()

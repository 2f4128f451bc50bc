"""The bundle solver on risks that a user might write."""

import cvxpy as cp
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial

import shiftlab as sl
from shiftlab.errors import ConvergenceError, InputError
from shiftlab.solvers import BundleOptions, bundle

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 6))
Y = X @ RNG.normal(size=6) + RNG.standard_t(2, size=40)
START = np.zeros(6)

pytestmark = pytest.mark.usefixtures("x64")


def deviations(x, y, shift, w):
    return jnp.sum(jnp.abs(x @ w - y)) + shift


def risk(shift=0.0):
    return Partial(deviations, X, Y, np.asarray(shift))


def optimum(c):
    w = cp.Variable(6)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + c * cp.norm1(X @ w - Y)))
    return problem.solve(), w.value


def objective(w, c):
    return w @ w / 2 + c * np.abs(X @ w - Y).sum()


@pytest.mark.parametrize("stabilize", [True, False])
@pytest.mark.parametrize("shift", [0.0, -1000.0])
@pytest.mark.parametrize("c", [0.01, 1.0, 1e4])
def test_least_deviations_match_cvxpy(c, shift, stabilize):
    found = bundle(risk(shift), START, c, options=BundleOptions(1e-10, stabilize=stabilize))
    np.testing.assert_allclose(found.point, optimum(c)[1], atol=1e-4)


@pytest.mark.parametrize("tolerance", [0.3, 1e-2, 1e-4])
def test_the_gap_is_a_certificate_even_with_three_cuts(tolerance):
    found = bundle(risk(), START, 0.1, options=BundleOptions(tolerance, cuts=3))
    assert objective(found.point, 0.1) / optimum(0.1)[0] - 1 <= found.error <= tolerance


def test_plain_bmrm_takes_the_steps_of_figure_10_2():
    def solve(steps):
        options = BundleOptions(1e-12, steps, stabilize=False)
        return bundle(risk(), START, options=options, nonnegative=True)

    found = jax.jit(jax.vmap(solve))(np.arange(1.0, 7.0))
    w, loss = cp.Variable(6), cp.Variable(nonneg=True)
    point, cuts, upper = START, [], np.inf
    for error in found.error:
        upper = min(upper, objective(point, 1))
        cuts.append(loss >= np.sign(X @ point - Y) @ (X @ w - Y))
        lower = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + loss), cuts).solve(cp.CLARABEL)
        point = w.value
        assert error == pytest.approx(upper / lower - 1, rel=1e-3)
    assert not found.converged.any()


def test_a_supplied_subgradient_of_a_matrix_risk():
    target = RNG.normal(size=(2, 3))
    found = bundle(
        lambda w: jax.lax.stop_gradient(jnp.sum(jnp.abs(w - target))),
        np.zeros((2, 3)),
        0.5,
        subgradient=lambda w: jnp.sign(w - target),
        options=BundleOptions(1e-10),
    )
    np.testing.assert_allclose(found.point, target.clip(-0.5, 0.5), atol=1e-4)


def test_a_start_at_the_optimum_saves_steps():
    cold = bundle(risk(), START)
    assert bundle(risk(), cold.point).steps < cold.steps


def test_derivatives_are_nan_and_never_zero():
    def first(y):
        return bundle(lambda w: deviations(X, y, 0.0, w), START).point[0]

    assert np.isnan(jax.jit(jax.grad(first))(Y)).all()


def test_failures_raise():
    with pytest.raises(ConvergenceError, match="max_steps"):
        bundle(risk(), START, options=BundleOptions(max_steps=2))
    with pytest.raises(ConvergenceError, match="finite"):
        bundle(risk(np.nan), START)
    with pytest.raises(ConvergenceError, match="convex"):
        bundle(lambda w: -jnp.sum((w - 1) ** 2), START)
    with pytest.raises(InputError, match="one number"):
        bundle(jnp.abs, START)
    with pytest.raises(InputError, match="subgradient must return"):
        bundle(risk(), START, subgradient=jnp.sum)
    with pytest.raises(InputError, match="cuts"):
        sl.solvers.bundle(risk(), START, options=BundleOptions(cuts=2))

import cvxpy as cp
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import gaussian
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq

from shiftlab import operators, solvers
from shiftlab.errors import ConvergenceError

pytestmark = pytest.mark.usefixtures("x64")
project = jax.jit(lambda constraint, point: constraint.project(point))


@given(st.integers(0, 2**31), st.sampled_from([0, 0.3, 100]), st.sampled_from([1e-3, 1, 1e4]))
def test_projection_matches_a_root_finder(seed, slack, scale):
    rng = np.random.default_rng(seed)
    lower, normal = rng.normal(size=12), rng.random(12) * (rng.random(12) > 0.2)
    upper, point = lower + rng.random(12) * (rng.random(12) > 0.2), scale * rng.normal(size=12)
    total = normal @ rng.uniform(lower, upper)

    def at(shift):
        return np.clip(point - shift * normal, lower, upper)

    target = np.clip(normal @ at(0), total - slack, total + slack)
    shift = brentq(lambda s: normal @ at(s) - target, -1e9, 1e9, xtol=1e-14, maxiter=500)
    expected = at(0) if target == normal @ at(0) else at(shift)
    found = project(solvers.box_sum(lower, upper, total, slack, normal), point)
    np.testing.assert_allclose(found, expected, atol=1e-8)


def test_projection_derivative():
    jacobian = jax.jacrev(project, 1)(solvers.simplex(jnp.ones(4)), jnp.array([0.5, 0.4, 0.3, -1]))
    np.testing.assert_allclose(jacobian, np.pad(np.eye(3) - 1 / 3, (0, 1)), atol=1e-12)


def quadratic(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(80, 3))
    return gaussian(x, x, 1.0) + 0.01 * np.eye(80), 3 * rng.normal(size=80)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("solver", ["function", "split", "pairwise"])
def test_quadratic_programs_match_cvxpy(solver, seed):
    matrix, linear = quadratic(seed)
    x = cp.Variable(80)
    total = cp.sum(x) == 40
    objective = cp.quad_form(x, cp.psd_wrap(matrix)) / 2 - linear @ x
    cp.Problem(cp.Minimize(objective), [x >= 0, x <= 2, total]).solve(
        cp.CLARABEL, tol_gap_rel=1e-12, tol_gap_abs=1e-12
    )

    dense, linear = operators.Dense(jnp.asarray(matrix)), jnp.asarray(linear)
    rest = solvers.box_sum(jnp.zeros(80), 2, 40), jnp.full(80, 0.5), solvers.Stop(1e-10, 100_000)
    if solver == "pairwise":
        found = solvers.pairwise(dense, linear, *rest)
    elif solver == "split":
        found = solvers.projected_gradient(solvers.Quadratic(dense, linear), *rest)
    else:
        found = solvers.projected_gradient(jax.tree_util.Partial(_energy, dense, linear), *rest)
    assert found.converged
    np.testing.assert_allclose(found.point, x.value, atol=1e-5)
    assert found.multiplier == pytest.approx(total.dual_value, abs=1e-5)


def _energy(operator, linear, x):
    return x @ (operator @ x) / 2 - linear @ x


@pytest.mark.parametrize("size", [2, 100])
def test_newton_descends_a_nonconvex_valley(size):
    def rosenbrock(x):
        return jnp.sum(100 * (x[1::2] - x[::2] ** 2) ** 2 + (1 - x[::2]) ** 2)

    found = solvers.newton(rosenbrock, jnp.tile(jnp.array([0.0, 1.0]), size // 2))
    assert found.converged
    np.testing.assert_allclose(found.point, 1, atol=1e-7)


def test_newton_has_second_derivatives():
    def log(a):
        return solvers.newton(lambda x: jnp.sum(jnp.exp(x) - a * x), jnp.zeros(1)).point[0]

    assert jax.grad(log)(3.0) == pytest.approx(1 / 3)
    assert jax.hessian(log)(3.0) == pytest.approx(-1 / 9)


def test_a_concrete_failure_raises():
    with pytest.raises(ConvergenceError, match="newton did not converge"):
        solvers.newton(jnp.sum, jnp.zeros(1))
    matrix, linear = map(jnp.asarray, quadratic(0))
    dense = operators.Dense(matrix)
    allowed = solvers.box_sum(jnp.zeros(80), 2, 40)
    with pytest.raises(ConvergenceError, match="max_steps"):
        problem = solvers.Quadratic(dense, linear)
        solvers.projected_gradient(problem, allowed, jnp.full(80, 0.5), solvers.Stop(1e-10, 1))
    with pytest.raises(ConvergenceError, match="start meets the constraint"):
        solvers.pairwise(dense, linear, allowed, jnp.full(80, 0.1), solvers.Stop(1e-10, 100_000))


def test_failure_stays_in_its_own_lane():
    matrix, linear = map(jnp.asarray, quadratic(0))

    def value(scale, steps):
        problem = solvers.Quadratic(operators.Dense(matrix), scale * linear)
        allowed, stop = solvers.box_sum(jnp.zeros(80), 2, 40), solvers.Stop(1e-10, steps)
        found = solvers.projected_gradient(problem, allowed, jnp.full(80, 0.5), stop)
        return found.point @ linear, found.converged

    slopes, converged = jax.vmap(jax.grad(value, has_aux=True))(jnp.ones(2), jnp.array([1, 10_000]))
    assert converged.tolist() == [False, True]
    assert np.isnan(slopes[0]) and np.isfinite(slopes[1])

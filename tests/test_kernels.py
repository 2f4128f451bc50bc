import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import gaussian
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist
from sklearn.gaussian_process import kernels as reference
from sklearn.metrics.pairwise import polynomial_kernel

from shiftlab import kernels as k
from shiftlab import operators
from shiftlab.distances import median_distance
from shiftlab.draws import first_equal
from shiftlab.errors import InputError

JITTED = jax.jit(first_equal), jax.jit(median_distance)
WIDTHS = [0.5, 1, 2, 3, 1, 2]
CASES = {
    "gaussian": (k.Gaussian(2.0), reference.RBF(2.0)),
    "per feature": (k.Gaussian(WIDTHS), reference.RBF(WIDTHS)),
    "laplace": (k.Laplace(2.0), lambda x, y: np.exp(-cdist(x, y) / 2)),
    **{f"matern {nu}": (k.Matern(2.0, nu), reference.Matern(2.0, nu=nu)) for nu in (0.5, 1.5, 2.5)},
    "linear": (k.Linear(), lambda x, y: x @ y.T),
    "polynomial": (k.Polynomial(3, 2.0, 0.5), lambda x, y: polynomial_kernel(x, y, 3, 0.5, 2.0)),
    "algebra": (
        2 * k.Gaussian(1.0) + k.Gaussian(3.0) * k.Linear() + 1,
        lambda x, y: 2 * gaussian(x, y, 1) + gaussian(x, y, 3) * (x @ y.T) + 1,
    ),
    "custom": (
        k.Custom(lambda a, b: jnp.exp(-jnp.abs(a - b).sum())),
        lambda x, y: np.exp(-cdist(x, y, "cityblock")),
    ),
}
X, Y = np.random.default_rng(0).normal(size=(2, 30, 6))


@pytest.mark.parametrize("name", CASES)
def test_matches_the_reference_in_both_precisions(name, x64):
    ours, theirs = CASES[name]
    np.testing.assert_allclose(ours(X, Y), theirs(X, Y), rtol=1e-10, atol=1e-12)
    np.testing.assert_allclose(ours.diagonal(jnp.asarray(X)), np.diag(theirs(X, X)), rtol=1e-10)
    single = ours(X.astype(np.float32))
    assert single.dtype == np.float32
    np.testing.assert_allclose(single, theirs(X, X), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("kind", [k.Gaussian, k.Laplace, k.Matern])
@pytest.mark.parametrize("columns", [2, 6])
def test_gradient_is_finite_at_duplicate_rows(kind, columns):
    x = jnp.asarray(np.repeat(X[:3, :columns], 2, axis=0))
    gradients = jax.jit(jax.grad(lambda both: both[0](both[1]).sum()))((kind(1.5), x))
    assert all(np.isfinite(leaf).all() and np.any(leaf) for leaf in jax.tree.leaves(gradients))


def test_timestamps_keep_their_differences_in_float32():
    np.testing.assert_allclose(k.Gaussian(2.0)(X + 1.7e9, Y + 1.7e9), gaussian(X, Y, 2), atol=1e-5)


def test_logs_do_not_underflow():
    kernel = 2 * k.Gaussian(0.01) + k.Gaussian(0.005)
    logs = kernel.log_gram(jnp.zeros((1, 1)), jnp.ones((1, 1)))
    assert logs[0, 0] == pytest.approx(np.log(2) - 5000)


def test_median_width():
    assert k.median_width(X) == pytest.approx(np.median(pdist(X)), rel=1e-5)
    counts = np.arange(30) % 3
    distances = np.sort(pdist(np.repeat(X, counts, axis=0)))
    expected = np.quantile(distances[distances > 0], 0.5, method="lower")
    assert k.median_width(X, weights=counts) == pytest.approx(expected, rel=1e-5)
    assert k.median_width([0] * 28 + [3, 3]) == 3
    assert k.median_width([5] * 30) == 1
    many = np.sort(np.random.default_rng(1).normal(size=20_000))
    assert k.median_width(many) == pytest.approx(0.6745 * np.sqrt(2), rel=0.08)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: k.Gaussian(0.0), "width must be above 0"),
        (lambda: k.Gaussian([1, 2])(X), "2 values, for 6 features"),
        (lambda: k.Matern(1.0, 2), "smoothness"),
        (lambda: -1 * k.Linear(), "at least 0"),
        (lambda: k.as_kernel("rbf"), "Gaussian"),
        (lambda: k.Custom(lambda a, b: a * b)(X), "one number"),
    ],
)
def test_bad_kernels(build, message):
    with pytest.raises(InputError, match=message):
        build()


def test_operators_agree(x64):
    rng = np.random.default_rng(0)
    x, vector, scale = rng.normal(size=(1501, 3)), rng.normal(size=(1501, 2)), rng.random(1501)
    matrix, x = gaussian(x, x, 2.0), jnp.asarray(x)
    blockwise = operators.Blockwise(k.Gaussian(2.0), x)
    for operator, expected in [
        (operators.gram(k.Gaussian(2.0), x), matrix),
        (blockwise, matrix),
        (operators.Scaled(blockwise, jnp.asarray(scale)), scale[:, None] * matrix * scale),
        (operators.LowRank(x.T), np.asarray(x @ x.T)),
    ]:
        np.testing.assert_allclose(operator @ vector, expected @ vector, atol=1e-9)
        np.testing.assert_allclose(operator.row(jnp.int32(7)), expected[7], atol=1e-12)
        np.testing.assert_allclose(operator.diagonal(), np.diag(expected))
        leading = np.asarray(operator.leading())
        rest = np.linalg.eigvalsh((expected - leading.T @ leading)[:300, :300])
        assert rest[0] > -1e-8 and rest[-1] < 0.02 * np.linalg.norm(expected[:300, :300], 2)


@given(st.integers(0, 2**31), st.integers(1, 30))
def test_equal_rows_and_medians_match_brute_force(seed, levels):
    rng = np.random.default_rng(seed)
    x, counts = rng.integers(0, levels, (20, 2)).astype(np.float32), rng.integers(0, 3, 20)
    counts = np.append(counts[1:] if seed % 2 else counts[1:] > 0, 1)
    live = counts > 0
    first = np.where(live, ((x[:, None] == x).all(axis=2) & live).argmax(axis=1), np.arange(20))
    apart = np.sort(pdist(np.repeat(x, counts, axis=0)))
    apart = apart[apart > 0] if apart.any() else [1]
    for find, median in ((first_equal, median_distance), JITTED):
        assert find(x, live).tolist() == first.tolist()
        assert median(x, np.float32(counts)) == pytest.approx(apart[(len(apart) - 1) // 2])

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats

from shiftlab import active, runner, selection
from shiftlab.errors import InputError

RNG = np.random.default_rng(0)
TEST, LINE = active.Normal(0.0, 1.0), selection.Powers(1)


def variance(x, w):
    phi = np.vander(np.ravel(x), 2)
    return np.sum((np.linalg.pinv(np.sqrt(w)[:, None] * phi) * np.sqrt(w)) ** 2)  # U = I


def fevo(sd):
    def integrand(x):
        return (1 + x**2) * np.exp(2 * stats.norm.logpdf(x) - stats.norm.logpdf(x, 0, sd))

    return integrate.quad(integrand, -20, 20)[0]


def test_criteria_match_matrices_and_integrals(x64):
    nodes, share = TEST.nodes()
    design = active.Normal(0.0, 1.5)
    plan = active.best_draw([TEST, design], TEST, 30)
    x, w = np.asarray(plan.x), np.asarray(plan.importance)
    assert w == pytest.approx(
        stats.norm.pdf(x[:, 0]) / stats.norm.pdf(x[:, 0], 0, 1 + plan.index / 2)
    )
    assert float(plan.scores.min()) == pytest.approx(variance(x, w))
    assert float(active.alice(x, w, nodes, test_weights=share)) == pytest.approx(variance(x, w))
    assert float(active.vols(x, nodes, test_weights=share)) == pytest.approx(variance(x, 1 + 0 * w))
    found = active.fevo(nodes, TEST.over(design, nodes), 10, test_weights=share)
    assert float(found) == pytest.approx(fevo(1.5) / 10)


def variance_only(log_variance, x, y):
    return -(log_variance + y**2 / jnp.exp(log_variance)) / 2


def test_no_design_helps_to_estimate_a_variance(x64):
    """For (6.16), Δ = −χ²(test, design). A node's labels have a normal's first four moments."""
    nodes, share = map(np.asarray, TEST.nodes())
    x, y = np.repeat(nodes, 3, axis=0), np.tile([-(3**0.5), 0, 3**0.5], len(nodes))
    weights = np.outer(share, [1, 4, 1]).ravel()
    model = selection.maximum_likelihood(variance_only, 0.5, x, y, weights=weights)
    importance = TEST.over(active.Normal(0.0, 2.0), x)
    found = active.gain(model.influence(x, y, weights=weights), importance, weights=weights)
    assert float(found) == pytest.approx(1 - 4 / 7**0.5)


def test_the_optimal_density_beats_every_other(x64):
    influence = RNG.exponential(size=6)
    best = np.asarray(active.optimal_density(influence))
    solved = optimize.minimize(
        lambda z: np.mean(influence / np.exp(z)) * np.exp(z).mean(), np.zeros(6)
    )
    assert float(active.febv(influence, 1 / best, 1)) == pytest.approx(solved.fun)


def test_a_gradient_finds_the_width_that_theory_predicts(x64):
    found = active.optimize(active.Normal(0.5, 1.0), TEST, 400, draws=64).point
    assert abs(float(found.mean[0])) < 0.03
    best = optimize.minimize_scalar(fevo, bounds=(0.9, 3)).x
    assert abs(float(found.sd[0])) == pytest.approx(best, rel=0.03)


POOL = RNG.standard_t(3, size=(400, 2))


def test_queries_are_distinct_and_their_weights_unbiased(x64):
    keys = jax.random.split(jax.random.key(0), 2000)
    found = jax.vmap(lambda key: active.query(POOL, 40, key=key))(keys)
    rows, phi = np.asarray(found.rows), np.c_[np.ones(400), POOL]
    assert (np.diff(np.sort(rows), axis=1) > 0).all()
    root = np.sqrt(np.sum(phi * np.linalg.pinv(phi).T, axis=1))
    assert found.density[0] == pytest.approx(root / root.sum())
    estimates = np.mean(np.asarray(found.weights) * POOL[rows, 0] ** 2, axis=1)
    assert estimates.mean() == pytest.approx(np.mean(POOL[:, 0] ** 2), abs=4 * stats.sem(estimates))


def test_labels_steer_a_query_to_the_noise_and_join_its_fit():
    def label(x):
        return x[:, 0] - x[:, 1] + RNG.normal(size=len(x)) * np.where(x[:, 0] > 0, 1, 0.05)

    def messy(x):
        return np.c_[x[:, 0], 1.7e9 + 1e3 * x[:, 1], x[:, 0], np.ones(len(x))]

    first = RNG.normal(size=(200, 2))
    known = messy(first), label(first)
    found = active.query(messy(POOL), 40, labelled=known, tries=3)
    assert float(found.density[POOL[:, 0] > 0].sum()) > 0.62
    y, rows = label(POOL[found.rows]), np.r_[first, POOL[found.rows]]
    root = np.sqrt(np.r_[np.ones(200), found.weights])
    coef = np.linalg.lstsq(root[:, None] * np.c_[rows, np.ones(240)], root * np.r_[known[1], y])[0]
    expected = POOL[:5] @ coef[:2] + coef[2]
    assert np.asarray(found.fit(y).predict(messy(POOL[:5]))) == pytest.approx(expected, abs=1e-3)


def test_a_fit_to_a_frame_matches_columns_by_name(x64):
    pool = pd.DataFrame(POOL, columns=["a", "b"])
    found = active.query(pool, 40)
    predicted = found.fit(POOL[found.rows, 0]).predict(pool[["b", "a"]])
    assert np.asarray(predicted) == pytest.approx(POOL[:, 0])


def test_the_d_optimal_design_of_a_quadratic():
    x = np.linspace(-1, 1, 11)
    found = np.asarray(active.d_optimal(np.c_[x, x**2]).point)
    assert found[[0, 5, 10]] == pytest.approx(np.full(3, 1 / 3), abs=0.01)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: active.query(POOL, 401), "only 400 rows"),
        (lambda: active.query(POOL, 5, influence=POOL[:, 0] > 0), "never be drawn"),
        (lambda: active.best_draw([1.0, 2.0], TEST, 5), "must be a Density"),
        (lambda: active.best_draw(active.Normal([0, 0], 1.0), TEST, 5), "have 2 columns"),
        (lambda: active.sequential(print, TEST, TEST, 25), "multiple of step"),
        (lambda: active.two_stage(print, TEST, TEST, 20, first=20), "below count"),
    ],
)
def test_errors_name_their_cause(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize(
    ("name", "point", "expected"),
    [
        ("table-7.2", "deviation=[0.05]", [4.89, 4.97, 5.01, 6.15, 128, 6.12]),
        ("table-7.3", "n=[100]", [6.12, 6.14, 5.65, 5.12]),
    ],
)
def test_tables_agree_with_independent_runs(name, point, expected, tmp_path):
    """The values are from another NumPy program, and the book for Batch and Ensemble."""
    rows = runner.run(name, tmp_path, overrides=[point, "trials=320", "seed=5"]).summary
    assert not rows["failed"].any()
    assert (np.abs(rows["mean"] - expected) < 4 * rows["sd"] / np.sqrt(320)).all()

"""The graph classifier, against (3.4) written out with dense matrices."""

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import finite_difference, gaussian
from scipy.optimize import minimize
from scipy.spatial.distance import cdist, pdist

import shiftlab as sl
from shiftlab.bias import neighbors, trust
from shiftlab.bias.classifier import _folds
from shiftlab.errors import ConvergenceError, InputError

pytestmark = pytest.mark.usefixtures("x64")

SIZE, KS, MUS = 150, (5, 10, 20, 40), (1e-4, 1e-2, 1.0, 1e2, 1e4)  # one size, so one compile


def blobs(seed=0, rows=50, gap=1.0):
    rng = np.random.default_rng(seed)
    y = np.resize([-1, 1], SIZE)
    x = 0.6 * rng.normal(size=(SIZE, 2)) + gap * np.outer(y, [1, 0])
    return x[:rows], y[:rows], x[rows:], y[rows:], rng.lognormal(sigma=1.2, size=rows)


def fit(x, y, x_test, **options):
    return sl.bias.graph_classifier(x, y, x_test, **{"importance": np.ones(len(x))} | options)


def laplacian(x, x_test, k, ratio=None):
    distances = cdist(*[np.concatenate([x, x_test])] * 2) + np.diag(np.full(SIZE, np.inf))
    last = np.sort(distances, axis=1)[:, k - 1]
    near = distances <= last[:, None]
    w = (near | near.T) * np.maximum(np.exp(-(distances**2) / (2 * last.mean() ** 2)), 1e-4)
    if ratio is not None:
        density = np.append(np.clip(ratio, 0.1, 10), np.ones(len(x_test)))
        w *= np.outer(density, density)
        w[: len(x), : len(x)] = 0
    return np.diag(w.sum(axis=1)) - w


def dense(laplacian, y, label_weights, smoothness):
    """The shortest solution, which is 0 where no label reaches."""
    gamma, y = (np.append(values, np.zeros(SIZE - len(y))) for values in (label_weights, y))
    return np.linalg.lstsq(np.diag(gamma) + smoothness * laplacian, gamma * y, rcond=1e-14)[0]


@pytest.mark.parametrize("regularizer", ["SR", "AR"])
@pytest.mark.parametrize("loss", ["SL", "RL1", "RL2"])
def test_every_candidate_solves_the_books_system(loss, regularizer):
    x, y, x_test, _, ratio = blobs(len(loss + regularizer), rows=40 + 10 * len(loss))
    model = fit(
        x, y, x_test, loss=loss, regularizer=regularizer, importance=ratio, standardize=False
    )
    gamma = np.ones(len(x)) if loss == "SL" else np.clip(ratio, 0.1, 10)
    gamma *= (model.label_weights > 0) | (loss != "RL2")
    np.testing.assert_allclose(model.label_weights, gamma)
    for k, candidates in zip(KS, model.candidates, strict=True):
        graph = laplacian(x, x_test, k, ratio if regularizer == "AR" else None)
        expected = [dense(graph, y, gamma, mu)[len(x) :] for mu in MUS]
        np.testing.assert_allclose(candidates, expected, atol=1e-6)


def test_cross_validation_matches_refitting_without_each_fold():
    x, y, x_test, _, ratio = blobs(rows=100)
    model = fit(x, y, x_test, loss="RL1", importance=ratio, standardize=False)
    held = _folds(np.zeros(2, np.uint32), np.concatenate([x, x_test]), np.arange(SIZE) < 100, 5)
    gamma, graph = model.label_weights, laplacian(x, x_test, 5, ratio)
    assert held.sum(axis=0).tolist() == [20] * 5
    for mu, found in zip(MUS, model.validation[0], strict=True):
        scores = sum(out * dense(graph, y, gamma * ~out[:100], mu) for out in held.T)
        assert found == pytest.approx(np.average((scores[:100] - y) ** 2, weights=gamma), abs=1e-6)
    row, column = np.argwhere(model.validation == model.validation.min())[0]
    assert (model.neighbors, model.smoothness) == (KS[row], MUS[column])
    np.testing.assert_array_equal(model.test_scores, model.candidates[row, column])


@pytest.mark.parametrize("seed", range(3))
def test_rl2_takes_the_largest_c_that_keeps_half_of_each_class(seed):
    x, y, x_test, _, ratio = blobs(seed, rows=51 + seed)
    pilot, ratio = np.tanh(x[:, 0]), np.clip(ratio, 0.1, 10)
    model = fit(x, y, x_test, loss="RL2", importance=ratio, pilot=pilot, selection_rate=0.2)
    kept = (np.abs(pilot) >= c * (ratio - 0.2) / 0.2 for c in np.geomspace(10, 1e-3, 5000))
    expected = next(own for own in kept if min(own[y > 0].mean(), own[y < 0].mean()) >= 0.5)
    np.testing.assert_array_equal(model.label_weights > 0, expected)


def test_the_pilot_is_a_squared_hinge_svm():
    x, y, x_test, _, _ = blobs(rows=30)
    values, vectors = np.linalg.eigh(gaussian(x, x, np.sort(pdist(x))[217]))
    features = np.column_stack([vectors * np.sqrt(values.clip(0)), np.ones(30)])
    best = minimize(
        lambda w: w[:-1] @ w[:-1] / 2 + 10 * np.sum(np.maximum(0, 1 - y * (features @ w)) ** 2),
        np.zeros(31),
    )
    labels = np.append(y, np.zeros(len(x_test)))
    scores, _ = trust.pilot_scores(np.concatenate([x, x_test]), labels, np.zeros(2, np.uint32))
    np.testing.assert_allclose(scores[:30], features @ best.x, atol=1e-3)


def test_two_labels_fill_two_rings_and_new_rows_follow():
    angle, radius = np.linspace(0, 4 * np.pi, SIZE, endpoint=False), np.repeat([1, 4], SIZE // 2)
    x = radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    names, given = np.where(radius == 1, "inner", "outer"), np.isin(np.arange(SIZE), [0, 112])
    model = sl.bias.graph_classifier(x[given], names[given], x[~given])
    assert model.test_labels.tolist() == names[~given].tolist()
    assert model.predict(1.05 * x).tolist() == names.tolist()
    np.testing.assert_allclose(model.decision(x)[~given], model.test_scores)


def test_a_cluster_with_no_label_borrows_the_nearest():
    x, y, x_test, y_test, _ = blobs(gap=3.0)
    x_test[:90] += 100 * np.outer(y_test[:90], [1, 0])
    scores = fit(x, y, x_test, standardize=False).candidates[:2, :, :90]
    np.testing.assert_allclose(scores - y_test[:90], 0, atol=1e-6)


def test_units_offsets_and_column_order_do_not_matter():
    x, y, x_test, _, _ = blobs()
    a, b = (pd.DataFrame(own * [1e6, 1e-6] + [1.7e9, 0], columns=["a", "b"]) for own in (x, x_test))
    found = fit(a, y, b[["b", "a"]])
    np.testing.assert_allclose(found.candidates, fit(x, y, x_test).candidates, atol=1e-7)


def test_discrete_rows_sorted_by_label_get_their_cells_majority():
    cells, y = np.repeat([0, 1, 0, 1], [20, 40, 40, 20]), np.repeat([0, 1], 60)
    test_cells = np.resize([0, 1], 30)
    x, x_test = (np.column_stack([own, 0 * own]) for own in (cells, test_cells))
    assert fit(x, y, x_test).test_labels.tolist() == (1 - test_cells).tolist()


def test_repeated_rows_share_a_fold():
    x = np.concatenate([np.repeat(np.arange(10.0), 3), np.arange(5) + 0.5])[:, None]
    fold = _folds(np.zeros(2, np.uint32), x, np.arange(35) < 30, 5)[:30].argmax(axis=1)
    assert not np.ptp(fold.reshape(10, 3), axis=1).any()


@pytest.mark.parametrize("rejected", [False, True])
def test_the_default_ratio_is_the_default_estimate(monkeypatch, rejected):
    x, y, x_test, _, ratio = blobs()
    found = type("Fit", (), {"weights": ratio, "converged": jax.device_put(True)})
    monkeypatch.setattr(sl.weights, "estimate", lambda *_, **__: found)
    model = sl.bias.graph_classifier(x, y, x_test, loss="RL2", rejected=rejected)
    expected = (1 + 2 * ratio) / 3 if rejected else ratio  # a third of the rows are selected
    kept = model.label_weights > 0
    np.testing.assert_allclose(model.label_weights[kept], expected.clip(0.1, 10)[kept])


@pytest.mark.parametrize(("columns", "count"), [(2, 7), (9, 3)])
def test_neighbors_are_exact(columns, count):
    x = np.random.default_rng(columns).normal(size=(301, columns))
    expected = np.argsort(cdist(x, x), axis=1)[:, 1 : count + 1]
    np.testing.assert_array_equal(neighbors.others(x, count), expected)


def test_derivatives_match_finite_differences_and_a_bad_lane_fails_alone():
    x, y, x_test, y_test, ratio = blobs()

    def loss(a):
        options = {"importance": a["ratio"], "smoothness": a["smoothness"], "neighbors": 6}
        model = fit(a["x"], y, x_test, loss="RL1", tolerance=1e-13, **options)
        return ((model.test_scores - y_test) ** 2).sum(), model.converged

    @jax.jit
    def both_lanes(a):
        lanes = a | {"smoothness": a["smoothness"] * np.array([1, -1])}
        axes = {"x": None, "ratio": None, "smoothness": 0}
        return jax.vmap(jax.value_and_grad(loss, has_aux=True), [axes])(lanes)

    point = {"x": x, "ratio": ratio, "smoothness": np.float64(0.7)}
    (_, converged), gradient = jax.device_get(both_lanes(point))
    assert converged.tolist() == [True, False] and np.isnan(gradient["x"][1]).all()
    for name, value in point.items():
        step = np.random.default_rng(0).normal(size=value.shape)
        slope = finite_difference(lambda v, n=name: both_lanes(point | {n: v})[0][0], value, step)
        np.testing.assert_allclose(np.sum(gradient[name][0] * step), slope[0], rtol=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"loss": "RL3"}, "loss cannot be 'RL3'"),
        ({"regularizer": "ar"}, "regularizer cannot be"),
        ({"neighbors": []}, "neighbors must be"),
        ({"neighbors": [5, 0]}, "neighbors must be"),
        ({"smoothness": 0.0}, "smoothness must be above 0"),
        ({"selection_rate": 2}, "selection_rate must be"),
        ({"importance": -np.ones(50)}, "importance is negative"),
        ({"y_train": np.arange(50) % 3}, "two classes"),
        ({"x_test": np.zeros((9, 3))}, "x_test has 3 columns"),
        ({"x_test": np.zeros((100_000, 2))}, "at most 100,000 rows"),
    ],
)
def test_bad_input_is_named(change, message):
    x, y, x_test, _, _ = blobs()
    with pytest.raises(InputError, match=message):
        sl.bias.graph_classifier(**{"x_train": x, "y_train": y, "x_test": x_test} | change)


def test_a_solve_cut_short_raises():
    with pytest.raises(ConvergenceError, match="max_steps"):
        fit(*blobs()[:3], max_steps=3)

"""Every method under jit, vmap, jvp and grad, against finite differences."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import finite_difference, mean_shift

import shiftlab as sl
from shiftlab import joint, models, weights
from shiftlab.models import large
from shiftlab.models.design import Design
from shiftlab.solvers.zero_weights import compute_weight_roots, make_nan_tangent

pytestmark = pytest.mark.usefixtures("x64")
RNG = np.random.default_rng(0)
X, TEST, _ = mean_shift(n=40, m=30)
NEW, PROBE = RNG.normal(size=(2, 40, 3))
SIGNAL = X[:, 0] + RNG.normal(size=40)
POINT = {
    "x": X,
    "test": TEST,
    "y": SIGNAL,
    "p": RNG.uniform(0.5, 2, 40),
    "q": RNG.uniform(0.5, 2, 30),
    "width": np.array([1.0, 1.5, 2.0]),
    "penalty": np.array(0.3),
    "bound": np.array(1.8),
}


def kernel(a):
    return sl.kernels.Gaussian(a["width"])


def weighed(method, a, x=None, **settings):
    x = a["x"] if x is None else x
    fit = method(x, a["test"], train_weights=a["p"], test_weights=a["q"], **settings)
    return fit.weights + fit.ratio(NEW)


def fitted(method, a, y, **settings):
    return method(a["x"], y, weights=a["p"], **settings).decision(NEW).reshape(40, -1)[:, -1]


def kmm(a, **settings):
    return weighed(weights.kmm, a, ridge=a["penalty"], bound=a["bound"], **settings)


def integrated(a, method, **settings):
    settings |= {"classifier_variance": a["penalty"], "selector_variance": a["bound"]}
    model = method(
        a["x"], SIGNAL > 0, a["test"], train_weights=a["p"], test_weights=a["q"], **settings
    )
    return model.decision(NEW) + jnp.where(np.arange(40) < len(POINT), 0, model.weights)


def pipeline(a):
    """A validation loss, through a weighted model, through KMM."""
    fit = weights.kmm(a["x"], a["test"], kernel=kernel(a), ridge=a["penalty"])
    return sl.selection.iwcv(models.ridge, a["x"], a["y"], fit.weights + 0.01, folds=3).scores[0]


CASES = {
    "kmm": lambda a: kmm(a, kernel=kernel(a), slack=0.001 * a["bound"]),
    "kmm, duplicates": lambda a: kmm(
        a, kernel=sl.kernels.Laplace(a["width"]), x=a["x"][np.arange(40) // 2]
    ),
    "kmm, low rank": lambda a: kmm(a, kernel=kernel(a), rank=20),
    "kmm, default": lambda a: weighed(weights.kmm, a),
    "kliep": lambda a: weighed(weights.kliep, a, kernel=kernel(a)),
    "ulsif": lambda a: weighed(
        weights.ulsif, a, kernel=kernel(a), penalty=a["penalty"], relative=a["penalty"]
    ),
    "logistic weights": lambda a: weighed(
        weights.logistic, a, kernel=kernel(a), penalty=a["penalty"]
    ),
    "kde": lambda a: weighed(weights.kde, a, kernel=kernel(a)),
    "estimate": lambda a: weighed(weights.estimate, a),
    "ridge": lambda a: fitted(models.ridge, a, 100 * a["y"], penalty=a["penalty"]),
    "kernel ridge": lambda a: fitted(
        models.ridge, a, a["y"], kernel=kernel(a), penalty=a["penalty"]
    ),
    "logistic": lambda a: fitted(
        models.logistic, a, SIGNAL > 0, kernel=kernel(a), penalty=a["penalty"]
    ),
    "softmax": lambda a: fitted(
        models.logistic, a, np.digitize(SIGNAL, [-1, 1]), penalty=a["penalty"]
    ),
    "poisson": lambda a: fitted(models.poisson, a, a["y"] ** 2, penalty=a["penalty"]),
    "linear svm": lambda a: fitted(models.svm, a, SIGNAL > 0, c=a["penalty"]),
    "kernel svm": lambda a: fitted(models.svm, a, SIGNAL > 0, kernel=kernel(a), c=a["bound"]),
    "one class": lambda a: models.one_class(
        a["x"], reference=a["y"], weights=a["p"], fraction=a["penalty"], kernel=kernel(a)
    ).decision(NEW),
    "integrated": lambda a: integrated(a, joint.integrated),
    "integrated, logistic": lambda a: integrated(
        a, joint.integrated, loss=sl.losses.logistic, kernel=kernel(a)
    ),
    "two stages": lambda a: integrated(a, joint.two_stage),
    "mmd": lambda a: sl.losses.mmd(a["x"], a["test"], train_weights=a["p"]),
    "clip": lambda a: weights.clip(weights.flatten(a["p"] ** 9, a["penalty"]), a["bound"]),
    "pipeline": pipeline,
}
ONE_SIDED_CASES = {
    "ridge",
    "kernel ridge",
    "logistic",
    "softmax",
    "poisson",
    "linear svm",
    "kernel svm",
    "one class",
    "integrated",
    "integrated, logistic",
    "two stages",
}


def compute_right_derivative(function, point, direction, step=1e-5):
    """A one-sided finite difference of second order."""
    values = [
        function(jax.tree.map(lambda p, d, k=k: p + k * step * d, point, direction))
        for k in range(3)
    ]
    return (4 * values[1] - 3 * values[0] - values[2]) / (2 * step)


@pytest.mark.parametrize("name", CASES)
def test_derivatives(name):
    traces = []

    def value(arguments):
        return jnp.sum(CASES[name](arguments) * PROBE[:, 0])

    @jax.jit
    @jax.vmap
    def everything(arguments, direction):
        traces.append(1)
        primal, forward = jax.jvp(value, (arguments,), (direction,))
        products = jax.tree.map(jnp.vdot, jax.grad(value)(arguments), direction)
        return primal, forward, sum(products.values())

    # One lane for each argument, which moves in that argument alone.
    rng = np.random.default_rng(1)
    points = {key: np.stack([a] * len(POINT)) for key, a in POINT.items()}
    directions = {
        key: np.stack([rng.normal(size=a.shape) * (lane == key) for lane in POINT])
        for key, a in POINT.items()
    }
    primal, forward, reverse = everything(points, directions)
    expected = finite_difference(lambda at: everything(at, directions)[0], points, directions)
    assert np.abs(expected).max() > 1e-3 and len(traces) == 1
    np.testing.assert_allclose(primal, primal[0], rtol=1e-9)
    np.testing.assert_allclose(forward, expected, rtol=1e-5, atol=1e-7)
    np.testing.assert_allclose(reverse, expected, rtol=1e-5, atol=1e-7)

    if name in ONE_SIDED_CASES:
        # Each lane raises one row weight from exactly 0.
        points["p"] = points["p"] * (np.arange(40) >= len(POINT))
        directions = jax.tree.map(np.zeros_like, points) | {"p": np.eye(len(POINT), 40)}
        _, forward, reverse = everything(points, directions)
        expected = compute_right_derivative(
            lambda at: everything(at, directions)[0], points, directions
        )
        assert np.abs(expected).max() > 1e-3
        np.testing.assert_allclose(forward, expected, rtol=1e-4, atol=1e-6)
        np.testing.assert_allclose(reverse, expected, rtol=1e-4, atol=1e-6)


def predict_gaussian_process(p, rank=None):
    settings = {"kernel": kernel(POINT), "noise": 0.5, "tune": False, "rank": rank}
    model = models.gaussian_process(X, SIGNAL, weights=p, **settings)
    return model.predict(NEW) + model.variance(NEW) + model.log_evidence


def estimate_heckman(p):
    is_selected = (X[:, 1] + SIGNAL / 2 + PROBE[:, 1] > -0.5) | (np.arange(40) >= 38)
    model = sl.bias.heckman(
        X[:, 0], SIGNAL, is_selected, selection_features=X, method="two-step", weights=p
    )
    return model.predict(NEW[:, 0]) + model.standard_errors.coef[0]


def estimate_strengths(p):
    fit = sl.mixtures.strengths(X, TEST, train_weights=p, test_weights=p[10:])
    return fit.ratio(NEW) + fit.standard_error[0]


def align_scale(p):
    settings = {"kernel": sl.kernels.Gaussian(2.0), "rank": None}
    fit = sl.align.mmd(X, TEST, jnp.multiply, 1.0, train_weights=p, test_weights=p[10:], **settings)
    return fit.to_train(NEW)[:, 0]


def predict_low_rank_ridge(p):
    design = Design(X, p, kernel(POINT), 20, np.zeros(2, np.uint32))
    return large.ridge(design.kernel, design, SIGNAL, POINT["penalty"], True)[0](NEW)


ZERO_WEIGHT_CASES = {
    "gaussian process": predict_gaussian_process,
    "gaussian process, full rank": partial(predict_gaussian_process, rank=40),
    "low-rank ridge": predict_low_rank_ridge,
    "heckman": estimate_heckman,
    "coral": lambda p: sl.align.coral(X, TEST, train_weights=p).to_train(NEW)[:, 0],
    "parametric alignment": align_scale,
    "strengths": estimate_strengths,
}


@pytest.mark.parametrize("name", ZERO_WEIGHT_CASES)
def test_derivative_at_a_zero_weight_is_one_sided(name):
    evaluate = jax.jit(jax.value_and_grad(lambda p: ZERO_WEIGHT_CASES[name](p) @ PROBE[:, 0]))
    direction = (np.arange(40) >= 37) * np.linspace(-9, 1, 40)
    p = np.where(direction == 0, POINT["p"], 0)
    expected = compute_right_derivative(lambda p: evaluate(p)[0], p, direction, step=1e-4)
    assert abs(expected) > 1e-3
    np.testing.assert_allclose(evaluate(p)[1] @ direction, expected, rtol=1e-4)


def test_an_undefined_derivative_is_nan_only_in_its_own_direction():
    p = jnp.array([0.0, 1.0, 4.0])

    def add_nan_tangent(p):
        return jnp.sum(3 * (p + make_nan_tangent(p, p == 0)))

    for transform in (jax.jacrev, jax.jacfwd):
        np.testing.assert_array_equal(jax.jit(transform(add_nan_tangent))(p), [np.nan, 3, 3])
    hessian = jax.jit(jax.hessian(lambda p: jnp.sum(compute_weight_roots(p) ** 4)))(p)
    np.testing.assert_allclose(hessian.diagonal(), [np.nan, 2, 2])


def test_the_bounds_in_the_kmm_cases_are_active():
    found = weights.kmm(X, TEST, kernel=kernel(POINT), ridge=0.3, bound=1.8).weights
    assert found.min() == 0 and found.max() == 1.8


@pytest.mark.parametrize(
    "call",
    [
        lambda v: weights.kmm(
            X, TEST, kernel=sl.kernels.Gaussian(v), ridge=v, bound=1 + v, slack=v
        ),
        lambda v: weights.kliep(X, TEST, kernel=sl.kernels.Gaussian(v)),
        lambda v: weights.ulsif(
            X, TEST, kernel=sl.kernels.Gaussian(v), penalty=v, relative=(v - 1) / 2
        ),
        lambda v: weights.logistic(X, TEST, kernel=sl.kernels.Gaussian(v), penalty=v),
        lambda v: models.svm(X, SIGNAL > 0, kernel=sl.kernels.Gaussian(v), c=v),
        lambda v: models.ridge(X, SIGNAL, penalty=v),
        lambda v: joint.integrated(X, SIGNAL > 0, TEST, classifier_variance=v, selector_variance=v),
    ],
)
def test_a_new_value_does_not_retrace(call, caplog):
    call(1.0)
    with jax.log_compiles():
        call(2)
    assert not caplog.records

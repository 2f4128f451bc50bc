"""On concrete input, every public numerical function raises or returns a valid result.

All problems have one shape and dtype, so each function compiles once. Arguments are passed by
parameter name, so a new function with conventional parameters is tested without a change here.
"""

import dataclasses
import functools
import inspect

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit

import shiftlab as sl
from shiftlab.errors import ShiftlabError

ROW_COUNT, COLUMN_COUNT = 60, 3
MODULES = [
    "active",
    "align",
    "bayes",
    "bias",
    "detect",
    "joint",
    "kernels",
    "labels",
    "losses",
    "mixtures",
    "models",
    "risk",
    "robust",
    "selection",
    "weights",
    "weights.objectives",
]
KERNEL = sl.kernels.Gaussian(1.5)
DESIGNS = [sl.active.Normal(0.0, 1.0), sl.active.Normal(0.0, 2.0)]
TAKES_NO_DATA = {"joint.is_convex", "weights.as_weigher", "weights.estimators"}
COVERED_BY_CALLERS = {"weights.fit"}  # every weight estimator calls it
OVERRIDDEN = ("weights", "options")
NEW_ROW_METHODS = ("ratio", "predict", "probabilities", "variance", "to_train", "intervals")


def replace_entry(array, index, value):
    array = array.copy()
    array[index] = value
    return array


def draw_tail(rng, x):
    return x + rng.choice([0, 20, 60], x.shape, p=[0.9, 0.05, 0.05])


FEATURE_CHANGES = {
    "constant column": lambda rng, x: replace_entry(x, np.s_[:, 1], 7.0),
    "all constant": lambda rng, x: np.full_like(x, 3.0),
    "all zero": lambda rng, x: np.zeros_like(x),
    "equal columns": lambda rng, x: x[:, [0, 0, 2]],
    "ties": lambda rng, x: np.round(x),
    "two rows": lambda rng, x: np.tile([[0.0] * 3, [1.0] * 3], (ROW_COUNT // 2, 1)),
    "mostly zero": lambda rng, x: x * (rng.random(x.shape) < 0.05),
    "heavy tails": lambda rng, x: rng.standard_cauchy(x.shape) ** 3,
    "far groups": draw_tail,
    "outlier": lambda rng, x: replace_entry(x, (0, 0), 1e12),
    "large scale": lambda rng, x: x * 1e18,
    "small scale": lambda rng, x: x * 1e-24,
    "large offset": lambda rng, x: x + 1e8,
    "disjoint": lambda rng, x: x + rng.normal() * 1000,
}
TARGET_CHANGES = {
    "constant": lambda rng, y: np.full_like(y, 2.0),
    "zero": lambda rng, y: np.zeros_like(y),
    "outlier": lambda rng, y: replace_entry(y, 0, 1e12),
    "large scale": lambda rng, y: y * 1e20,
    "small scale": lambda rng, y: y * 1e-24,
}
WEIGHT_CHANGES = {
    "dominant row": lambda rng, w: replace_entry(w, 0, 1e12),
    "single row": lambda rng, w: replace_entry(0 * w, 0, 1.0),
    "half masked": lambda rng, w: w * (rng.random(len(w)) < 0.5),
    "wide range": lambda rng, w: np.exp(10 * rng.normal(size=len(w))),
    "large scale": lambda rng, w: w * 1e25,
    "small scale": lambda rng, w: w * 1e-25,
}
CHANGES = {"x": FEATURE_CHANGES, "y": TARGET_CHANGES, "weights": WEIGHT_CHANGES}


@dataclasses.dataclass
class Problem:
    description: str
    x: np.ndarray
    x_test: np.ndarray
    y: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    importance: np.ndarray

    @property
    def probabilities(self):
        return expit(3 * self.x[:, 0])

    @property
    def test_probabilities(self):
        return expit(3 * self.x_test[:, 0])


def draw_problem(seed, **change_names):
    rng = np.random.default_rng(seed)

    def change(name, array):
        return CHANGES[name][change_names[name]](rng, array) if name in change_names else array

    x = rng.normal(size=(ROW_COUNT, COLUMN_COUNT))
    x_test = rng.normal(size=x.shape) + 0.4
    y = x[:, 0] + rng.normal(size=ROW_COUNT) / 2
    return Problem(
        description=f"seed={seed}, {change_names}",
        x=change("x", x),
        x_test=change("x", x_test),
        y=change("y", y),
        labels=(y > 0).astype(int),
        weights=change("weights", np.ones(ROW_COUNT)),
        importance=change("weights", np.exp(0.4 * x[:, 0])),
    )


def draw_problems():
    """Each change alone, and then random combinations of them."""
    rng = np.random.default_rng(0)
    singles = [{name: change} for name, changes in CHANGES.items() for change in changes]
    combinations = [
        {name: str(rng.choice(list(changes))) for name, changes in CHANGES.items()}
        for _ in range(5)
    ]
    return [draw_problem(seed, **names) for seed, names in enumerate(singles + combinations, 1)]


def log_likelihood(mean, x, y):
    return -((y - mean) ** 2) / 2


def translate_rows(offset, x):
    return x + offset[None]


def get_center(center, row):
    return center


def compute_log_density(center, row):
    return -jnp.sum((row - center) ** 2) / 2


def label_rows(key, x):
    return x[:, 0] ** 2


def get_shared_arguments(p):
    """By parameter name. A parameter with a default keeps it, unless it ends in `OVERRIDDEN`."""
    scores = p.x[:, 0]
    return {
        **dict.fromkeys(["x", "x_train", "pool"], p.x),
        **dict.fromkeys(["y", "y_train", "y_test", "target", "values"], p.y),
        **dict.fromkeys(["weights", "train_weights", "test_weights", "pool_weights"], p.weights),
        **dict.fromkeys(["probability", "probabilities", "train_probabilities"], p.probabilities),
        **dict.fromkeys(["score", "scores", "prediction", "predicted", "on_train"], scores),
        **dict.fromkeys(["losses", "influence"], np.abs(p.y)),
        **dict.fromkeys(["importance", "new_weights"], p.importance),
        **dict.fromkeys(["index", "largest_index", "train_error", "joint_error"], 0.25),
        **dict.fromkeys(["train_prior", "test_prior", "distance", "flattening"], 0.5),
        **dict.fromkeys(["test_probabilities", "selection_chance"], p.test_probabilities),
        "x_test": p.x_test,
        "on_test": p.x_test[:, 0],
        "options": sl.solvers.BundleOptions(max_steps=200),
        "count": 20,
        "k": 1,
        "bound": 2.0,
        "kernel": KERNEL,
        "label": label_rows,
        "designs": DESIGNS,
        "test": sl.active.Normal(float(np.median(scores)), 1.0),
        "log_likelihood": log_likelihood,
    }


def get_labels(p):
    return {"y": p.labels, "y_train": p.labels}


def get_classifier_arguments(p):
    return get_labels(p) | {"model": sl.models.logistic(p.x, p.labels)}


def get_mixture_arguments(p):
    responsibilities = np.column_stack([p.probabilities, 1 - p.probabilities])
    return {
        "responsibilities": responsibilities,
        "means": p.x[:, 1:],
        "covariances": p.x[:, 1:] ** 2,
    }


CLASSIFIERS = [
    "bias.graph_classifier",
    "joint.integrated",
    "joint.two_stage",
    "labels.bbse",
    "labels.calibrate",
    "labels.goodness_of_fit",
    "models.logistic",
    "models.structured_svm",
    "models.svm",
    "robust.dual",
    "robust.fdrop",
]
SPECIFIC_ARGUMENTS = {
    **dict.fromkeys(CLASSIFIERS, get_labels),
    **dict.fromkeys(
        ["robust.attack", "robust.deleted", "robust.worst_case_accuracy"], get_classifier_arguments
    ),
    "active.optimize": lambda p: {"start": DESIGNS[0]},
    "active.two_stage": lambda p: {"first": 10},
    "align.gamma": lambda p: {"x_train": p.probabilities, "x_test": p.test_probabilities},
    "align.mmd": lambda p: {"transform": translate_rows, "start": np.zeros(COLUMN_COUNT)},
    "bayes.transduce": lambda p: {
        "mean": get_center,
        "log_density": compute_log_density,
        "samples": p.y,
    },
    "bias.heckman": lambda p: {
        "x": p.x[:, :2],
        "selection_features": p.x,
        "selected": p.x[:, 2] + p.x_test[:, 0] > np.median(p.x[:, 2]),
    },
    "bias.selection_index": lambda p: {
        "positive": p.probabilities,
        "negative": p.test_probabilities,
    },
    "detect.matching_bound": lambda p: {"train_rows": ROW_COUNT},
    "detect.sample_error_bound": lambda p: {"vc_dimension": 3, "unlabelled_rows": ROW_COUNT},
    "joint.convexity": lambda p: {"loss": sl.losses.logistic, "margins": p.y},
    "joint.objective": lambda p: {
        "y": 2 * p.labels - 1,
        "selector_train": p.x[:, 1],
        "selector_test": p.x_test[:, 1],
    },
    "joint.prior": lambda p: {"model": p.y, "variance": 1.0},
    "labels.decide": lambda p: {"costs": [[0, 1], [10, 0]]},
    "losses.multinomial": lambda p: {"scores": p.x, "label": p.labels},
    "losses.poisson": lambda p: {"log_rate": p.x[:, 0], "count": np.abs(p.y)},
    "losses.risk": lambda p: {"loss": sl.losses.squared},
    "mixtures.aggregate": get_mixture_arguments,
    "models.poisson": lambda p: {"y": np.round(np.abs(p.y))},
    "risk.conformal": lambda p: {
        "model": sl.models.ridge(p.x, p.y),
        "x_test": p.x_test,
        "weigher": sl.weights.kmm,
    },
    "risk.estimate": lambda p: {"weigher": sl.weights.kmm, "folds": 2},
    "risk.held_out_weights": lambda p: {"weigher": sl.weights.kmm, "folds": 2},
    "robust.select": lambda p: get_labels(p) | {"k": [0, 1], "c": [1.0]},
    "robust.path": lambda p: get_labels(p) | {"k": [0, 1], "c": [1.0]},
    "robust.worst_case_hinge": lambda p: {"coef": p.x_test[0], "y": 2 * p.labels - 1},
    "selection.combinations": lambda p: {"grid": {"penalty": p.weights[:3]}},
    "selection.information_criterion": lambda p: {"parameters": p.y.mean()},
    "selection.iwcv": lambda p: {"learner": sl.models.ridge, "importance": p.importance},
    "selection.iwic": lambda p: {"models": {"mean": (log_likelihood, 0.0)}},
    "selection.maximum_likelihood": lambda p: {"start": 0.0},
    "selection.transductive_cv": lambda p: {
        "learner": sl.models.ridge,
        "weigher": sl.weights.kmm,
        "folds": 2,
    },
}


def list_functions():
    for module_name in MODULES:
        module = functools.reduce(getattr, module_name.split("."), sl)
        for name in module.__all__:
            if inspect.isfunction(function := getattr(module, name)):
                yield f"{module_name}.{name}", function


FUNCTIONS = dict(list_functions())
PROBLEMS = draw_problems()


def call_function(name, problem):
    """The function's result, and what its methods return for the test rows."""
    parameters = inspect.signature(FUNCTIONS[name]).parameters
    arguments = {
        key: value
        for key, value in get_shared_arguments(problem).items()
        if key in parameters
        and (parameters[key].default is inspect.Parameter.empty or key.endswith(OVERRIDDEN))
    }
    for key, value in SPECIFIC_ARGUMENTS.get(name, lambda _: {})(problem).items():
        if key in parameters:
            arguments[key] = value
    result = FUNCTIONS[name](**arguments)
    outputs = {"result": result}
    new_rows = arguments.get("x_test", arguments.get("x"))
    for method in NEW_ROW_METHODS if new_rows is not None else ():
        if callable(call := getattr(result, method, None)):
            try:
                outputs[method] = call(new_rows)
            except ShiftlabError:
                continue
    return outputs


def find_faults(outputs):
    """The paths of the leaves that hold NaN, or that are a false `converged` flag."""
    faults = []
    for keys, leaf in jax.tree.leaves_with_path(outputs):
        path = jax.tree_util.keystr(keys)
        if path.endswith("converged") and not np.all(leaf):
            faults.append(path)
        if (isinstance(leaf, float) or eqx.is_inexact_array_like(leaf)) and np.isnan(leaf).any():
            faults.append(path)
    return faults


@pytest.mark.parametrize("name", sorted(FUNCTIONS.keys() - TAKES_NO_DATA - COVERED_BY_CALLERS))
def test_function_raises_or_returns_a_valid_result(name):
    assert find_faults(call_function(name, draw_problem(0))) == []
    failures = {}
    for problem in PROBLEMS:
        try:
            faults = find_faults(call_function(name, problem))
        except ShiftlabError:
            continue
        except (ArithmeticError, LookupError, RuntimeWarning, TypeError, ValueError) as error:
            faults = [repr(error)]
        if faults:
            failures[problem.description] = faults[:3]
    assert not failures, "\n".join(f"{key}: {value}" for key, value in failures.items())

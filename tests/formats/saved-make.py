"""Write the examples that the current format lacks: python tests/formats/saved-make.py [NAME ...].

Each file holds an object, and what some of its methods answered when it was saved. A file that a
release has shipped is never written again; give a NAME only to replace one that none has.
"""

import sys
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

import shiftlab as sl
from shiftlab.kernels import Gaussian, Laplace, Linear, Matern, Polynomial
from shiftlab.saving import catalog

rng = np.random.default_rng(0)
X, X_TEST = rng.normal(size=(40, 2)), rng.normal(size=(40, 2)) + [0.75, 0]
Y = X[:, 0] + X[:, 1] ** 2 + rng.normal(size=40) / 2
TWO, THREE = np.where(X[:, 0] + Y > 1, "yes", "no"), np.digitize(Y, [0, 1.5]) - 1
P, P_TEST = (1 / (1 + np.exp(-3 * x[:, 0])) for x in (X, X_TEST))
SEEN = X[:, 1] + rng.normal(size=40) > -0.5
NEW, KERNEL = X_TEST[:5], Gaussian(1.5)


def table(x):
    return {
        "size": [None if i % 7 == 0 else float(a) for i, a in enumerate(x[:, 0])],
        "town": np.array(["Oslo", "Rome", "Lima"])[np.digitize(x[:, 1], [-0.5, 0.5])].tolist(),
        "day": [f"2024-03-{1 + i % 20:02}" for i in range(len(x))],
    }


def frames():
    return sl.weights.estimate(pd.DataFrame(table(X)), pd.DataFrame(table(X_TEST)))


def codes():
    random = np.random.default_rng(0)
    tables = ({"code": [f"c{i}" for i in random.integers(0, count, 400)]} for count in (100, 40))
    return sl.weights.estimate(*map(pd.DataFrame, tables))


def active():
    designs, test = (
        [sl.active.Normal(0.0, 1.0), sl.active.Normal(0.0, 2.0)],
        sl.active.Normal(0.0, 1.0),
    )
    outcome = sl.active.ensemble(lambda _, x: x[:, 0] ** 2, designs, test, 10)
    return [outcome, sl.active.best_draw(designs, test, 10), sl.active.query(X, 10)]


def ridge(**settings):
    return sl.models.ridge(X, Y, **settings)


@cache
def kmm():
    return sl.weights.kmm(X, X_TEST)


def logistic():
    return sl.models.logistic(X, THREE)


def on(method, rows=NEW):
    return {method: rows}


RATIO, PREDICT = on("ratio"), on("predict")
CLASSIFY = PREDICT | on("decision")
EXAMPLES = {
    "estimate": (lambda: sl.weights.estimate(X, X_TEST), RATIO),
    "estimate-frames": (frames, on("ratio", table(NEW))),
    "estimate-codes": (codes, on("ratio", {"code": ["c1", "C39", "c40", "c99", "new"]})),
    "kmm": (kmm, RATIO),
    "kmm-exact": (lambda: sl.weights.kmm(X, X_TEST, kernel=Matern(2.0, 2.5)), RATIO),
    "kliep": (lambda: sl.weights.kliep(X, X_TEST, kernel=KERNEL), RATIO),
    "ulsif": (lambda: sl.weights.ulsif(X, X_TEST, kernel=[KERNEL, Laplace(2.0)]), RATIO),
    "logistic-weights": (lambda: sl.weights.logistic(X, X_TEST, kernel=KERNEL, penalty=1), RATIO),
    "kde": (lambda: sl.weights.kde(X, X_TEST, kernel=KERNEL), RATIO),
    "ridge": (partial(ridge, kernel=2 * Linear() + Polynomial(2)), PREDICT),
    "poisson": (lambda: sl.models.poisson(X, THREE + 1), PREDICT),
    "logistic": (logistic, CLASSIFY | on("probabilities")),
    "svm": (lambda: sl.models.svm(X, TWO, kernel=KERNEL), CLASSIFY),
    "svm-voting": (lambda: sl.models.svm(X, THREE), CLASSIFY),
    "one-class": (lambda: sl.models.one_class(X), PREDICT | on("margin")),
    "gaussian-process": (lambda: sl.models.gaussian_process(X, Y), PREDICT | on("variance")),
    "least-squares": (
        lambda: sl.selection.least_squares(X, Y, basis=sl.selection.Powers(2)),
        PREDICT,
    ),
    "iwcv": (lambda: sl.selection.iwcv(sl.models.ridge, X, Y, grid={"penalty": [1, 9]}), {}),
    "bayesian": (lambda: sl.bayes.weight_decay(X, Y), PREDICT | on("variance")),
    "integrated": (lambda: sl.joint.integrated(X, TWO, X_TEST), CLASSIFY),
    "fdrop": (lambda: sl.robust.fdrop(X, TWO, k=1), CLASSIFY),
    "fdrop-tuned": (lambda: sl.robust.select(X, TWO, k=[0, 1], c=[1.0]), {}),
    "fdrop-dual": (lambda: sl.robust.dual(X, TWO, k=1), {}),
    "heckman": (
        lambda: sl.bias.heckman(X, Y, SEEN, method="two-step"),
        PREDICT | on("predict_selected"),
    ),
    "graph": (
        lambda: sl.bias.graph_classifier(X, TWO, X_TEST, neighbors=5, smoothness=1.0),
        CLASSIFY,
    ),
    "em": (lambda: sl.labels.em(P_TEST, 0.5), on("adjust", P[:5])),
    "posterior": (lambda: sl.labels.posterior(P_TEST, 0.5, draws=1024), on("adjust", P[:5])),
    "calibration": (lambda: sl.labels.calibrate(P, TWO), on("__call__", P[:5])),
    "coral": (lambda: sl.align.coral(X, X_TEST), on("to_train") | on("to_test")),
    "gamma": (lambda: sl.align.gamma(P, P**2), on("to_train", P[:5])),
    "proportions": (
        lambda: sl.mixtures.proportions(X, X_TEST, y_train=Y, components=2),
        RATIO | PREDICT,
    ),
    "aggregate": (
        lambda: sl.mixtures.aggregate([[0.3, 0.7]], [[0.0, 1.0]], [[1.0, 2.0]]),
        on("log_density", Y[:1]),
    ),
    "strengths": (lambda: sl.mixtures.strengths(X, X_TEST), RATIO),
    "decontaminated": (
        lambda: sl.mixtures.decontaminate(X, Y, X_TEST, components=1, other_components=1),
        PREDICT,
    ),
    "active": (active, {}),
    "risk": (lambda: sl.risk.estimate(Y**2, X, X_TEST, importance=kmm()), {}),
    "conformal-regression": (
        lambda: sl.risk.conformal(ridge(), X, Y, ratio=kmm()),
        on("intervals"),
    ),
    "conformal-classifier": (
        lambda: sl.risk.conformal(logistic(), X, THREE, ratio=kmm()),
        on("sets"),
    ),
}


def main(replace):
    folder = Path(__file__).with_name(f"saved-{catalog.FORMAT}")
    folder.mkdir(exist_ok=True)
    for name, (make, questions) in EXAMPLES.items():
        if (path := folder / f"{name}.shiftlab").exists() and name not in replace:
            continue
        made, calls = make(), []
        for method, rows in questions.items():
            answer = getattr(made, method)(pd.DataFrame(rows) if isinstance(rows, dict) else rows)
            calls.append([method, rows, np.asarray(answer).tolist()])
        sl.save(path, {"object": made, "calls": calls})
        print(path, f"{path.stat().st_size:,} bytes", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])

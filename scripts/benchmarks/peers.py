"""The peers' side of each job. These run in the peers' own environment."""

from collections.abc import Callable
from types import SimpleNamespace as Problem

import numpy as np
from sklearn.metrics import pairwise_distances_argmin
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC


def gamma(width: np.ndarray) -> np.ndarray:
    return 0.5 / width**2


def exact_kmm_cvxopt(p: Problem) -> Callable[[], dict]:
    from cvxopt import matrix, solvers, sparse, spdiag

    def call() -> dict:
        n = len(p.x)
        gram = rbf_kernel(p.x, gamma=gamma(p.width))
        kappa = n * rbf_kernel(p.x, p.x_test, gamma=gamma(p.width)).mean(axis=1)
        identity, ones = spdiag([1.0] * n), matrix(1.0, (1, n))
        limits = np.r_[np.full(n, 1000.0), np.zeros(n), n * (p.slack + 1), n * (p.slack - 1)]
        program = (
            matrix(gram),
            matrix(-kappa),
            sparse([identity, -identity, ones, -ones]),
            matrix(limits),
        )
        return {"weights": np.ravel(solvers.qp(*program, options={"show_progress": False})["x"])}

    return call


def exact_kmm_adapt(p: Problem) -> Callable[[], dict]:
    from adapt.instance_based import KMM

    model = KMM(gamma=gamma(p.width), max_size=len(p.x), verbose=0)  # else it splits the rows
    return lambda: {"weights": model.fit_weights(p.x, p.x_test)}


def exact_kmm_skada(p: Problem) -> Callable[[], dict]:
    return default_kmm_skada(p, gamma=gamma(p.width))


def default_kmm_skada(p: Problem, **settings: np.ndarray) -> Callable[[], dict]:
    from skada import KMMReweightAdapter

    x, domain = np.r_[p.x, p.x_test], np.repeat([1, -2], [len(p.x), len(p.x_test)])
    return lambda: {
        "weights": KMMReweightAdapter(**settings).fit(x, sample_domain=domain).source_weights_
    }


def kliep_adapt(p: Problem) -> Callable[[], dict]:
    from adapt.instance_based import KLIEP

    # The objective depends on the centres, so order the test rows for ADAPT to draw shiftlab's.
    ours = pairwise_distances_argmin(p.centers, p.x_test)
    x_test = np.empty_like(p.x_test)
    places = np.random.RandomState(0).permutation(len(x_test))
    x_test[places] = np.r_[p.x_test[ours], np.delete(p.x_test, ours, axis=0)]

    def call() -> dict:
        model = KLIEP(gamma=list(gamma(p.five_widths)), cv=5, random_state=0, verbose=0)
        return {
            "weights": model.fit_weights(p.x, x_test),
            "test_ratio": model.predict_weights(x_test),
        }

    return call


def ulsif_densratio(p: Problem) -> Callable[[], dict]:
    from densratio import densratio

    def call() -> dict:
        np.random.seed(0)
        grid = {"sigma_range": list(p.nine_widths), "lambda_range": list(p.penalties)}
        fit = densratio(p.x_test, p.x, method="uLSIF", verbose=False, **grid)
        return {"weights": np.ravel(fit.compute_density_ratio(p.x))}

    return call


def svm_sklearn(p: Problem) -> Callable[[], dict]:
    def score(c: float) -> float:
        wrong = np.zeros(len(p.x))
        for held in (p.folds == fold for fold in np.unique(p.folds)):
            model = SVC(C=c, gamma=gamma(p.width))
            model.fit(p.x[~held], p.y[~held], sample_weight=p.truth[~held])
            wrong[held] = model.predict(p.x[held]) != p.y[held]
        return np.average(wrong, weights=p.truth)

    return lambda: {"scores": [score(c) for c in p.costs]}


def integrated_scipy(p: Problem) -> Callable[[], dict]:
    from scipy.optimize import minimize
    from scipy.special import expit

    def call() -> dict:
        # The exponential term is exp(−pairs @ [v, w]), and the selector's margins are sides @ v.
        pairs, sides = np.c_[p.x, np.where(p.y, 1, -1)[:, None] * p.x], np.r_[p.x, -p.x_test]
        d, odds = p.x.shape[1], len(p.x) / len(p.x_test)

        def value_and_gradient(z: np.ndarray) -> tuple[float, np.ndarray]:
            terms, margins = odds * np.exp(-pairs @ z), sides @ z[:d]
            gradient = z - terms @ pairs
            gradient[:d] -= expit(-margins) @ sides
            return terms.sum() + np.logaddexp(0, -margins).sum() + z @ z / 2, gradient

        def hessian(z: np.ndarray) -> np.ndarray:
            chance = expit(sides @ z[:d])
            a = pairs * np.sqrt(odds * np.exp(-pairs @ z))[:, None]
            b = sides * np.sqrt(chance * (1 - chance))[:, None]
            matrix = a.T @ a + np.eye(2 * d)
            matrix[:d, :d] += b.T @ b
            return matrix

        z = minimize(
            value_and_gradient, np.zeros(2 * d), jac=True, hess=hessian, method="trust-exact"
        ).x
        return {"v": z[:d], "w": z[d:]}

    return call


def integrated_cvxpy(p: Problem) -> Callable[[], dict]:
    import cvxpy as cp

    def call() -> dict:
        v, w = cp.Variable(p.x.shape[1]), cp.Variable(p.x.shape[1])
        margins = p.x @ v + cp.multiply(np.where(p.y, 1, -1), p.x @ w)
        cost = len(p.x) / len(p.x_test) * cp.sum(cp.exp(-margins))
        cost += cp.sum(cp.logistic(np.r_[-p.x, p.x_test] @ v))
        cp.Problem(cp.Minimize(cost + (cp.sum_squares(v) + cp.sum_squares(w)) / 2)).solve()
        return {"v": v.value, "w": w.value}

    return call

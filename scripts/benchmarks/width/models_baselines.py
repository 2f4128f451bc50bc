"""scikit-learn's fastest ways to fit the weighted models. These run in the peers' environment."""

import warnings
from types import SimpleNamespace as Problem
from typing import Any

import numpy as np
from scipy import linalg
from sklearn import gaussian_process, kernel_approximation, kernel_ridge, linear_model, svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.metrics.pairwise import rbf_kernel

from benchmarks.peers import gamma

warnings.filterwarnings("ignore", category=ConvergenceWarning)  # the table shows the accuracy


def nystroem(p: Problem, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """The features of the training rows and of the test rows."""
    mapping = kernel_approximation.Nystroem(
        gamma=gamma(p.width), n_components=min(rank, p.rows), random_state=0
    )
    return mapping.fit_transform(p.x), mapping.transform(p.x_test)


def ridge_of_rank(p: Problem, rank: int) -> np.ndarray:
    train, test = nystroem(p, rank)
    return linear_model.Ridge(1.0, copy_X=False).fit(train, p.y, p.truth).predict(test)


def ridge_with_kernel(p: Problem) -> np.ndarray:
    """Exact where the kernel matrix fits, and beyond that at the rank that shiftlab chooses."""
    if p.rows > 20_000:
        return ridge_of_rank(p, 512)
    model = kernel_ridge.KernelRidge(1.0, kernel="rbf", gamma=gamma(p.width))
    return model.fit(p.x, p.y, p.truth).predict(p.x_test)


def logistic_of_rank(p: Problem, rank: int) -> np.ndarray:
    train, test = nystroem(p, rank)
    return linear_model.LogisticRegression().fit(train, p.label, p.truth).decision_function(test)


def logistic_with_kernel(p: Problem) -> np.ndarray:
    """A linear model on the rows of the kernel matrix's Cholesky factor."""
    gram = rbf_kernel(p.x, gamma=gamma(p.width))
    gram[np.diag_indices(p.rows)] += 1e-8
    factor = linalg.cholesky(gram.T, overwrite_a=True, check_finite=False).T
    model = linear_model.LogisticRegression().fit(factor, p.label, p.truth)
    coef = linalg.solve_triangular(factor.T, model.coef_[0], check_finite=False)
    return rbf_kernel(p.x_test, p.x, gamma=gamma(p.width)) @ coef + model.intercept_


def hinge(**settings: Any) -> svm.LinearSVC:
    """LIBLINEAR at its own default tolerance, which is looser than scikit-learn's."""
    return svm.LinearSVC(loss="hinge", tol=0.1, random_state=0, **settings)


def svm_of_rank(p: Problem, rank: int) -> np.ndarray:
    train, test = nystroem(p, rank)
    return hinge().fit(train, p.label, p.truth).predict(test)


def posterior(p: Problem) -> np.ndarray:
    """The mean and the variance, at fixed settings."""
    model = gaussian_process.GaussianProcessRegressor(RBF(p.width), alpha=0.25, optimizer=None)
    mean, deviation = model.fit(p.x, p.y).predict(p.x_test, return_std=True)
    return np.r_[mean, deviation**2]


def tuned_posterior(p: Problem) -> np.ndarray:
    kernel = ConstantKernel() * RBF(np.full(p.x.shape[1], p.width)) + WhiteKernel(0.1)
    model = gaussian_process.GaussianProcessRegressor(kernel, normalize_y=True)
    return model.fit(p.x, p.y).predict(p.x_test)

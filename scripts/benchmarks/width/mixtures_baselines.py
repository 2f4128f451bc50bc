"""NumPy, SciPy and scikit-learn programs for source component shift."""

import numpy as np
from scipy import linalg, special, stats
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.mixture import GaussianMixture


def _by_bic(rows: np.ndarray, subset: int) -> GaussianMixture:
    """1 to 6 components from 4 starts each on some rows. The best goes on with all rows."""
    few = np.random.default_rng(0).permutation(rows)[:subset]
    fits = (GaussianMixture(k, n_init=4, random_state=0).fit(few) for k in range(1, 7))
    return min(fits, key=lambda fit: fit.bic(few)).set_params(warm_start=True).fit(rows)


def proportions(x: np.ndarray, x_test: np.ndarray) -> np.ndarray:
    """The weights, from one mixture of the pooled rows and each sample's share of it."""
    best = _by_bic(np.concatenate([x, x_test]), 4000)
    train, test = best.predict_proba(x), best.predict_proba(x_test)
    return train @ (test.mean(0) / train.mean(0))


def regressions(x: np.ndarray, y: np.ndarray, x_test: np.ndarray) -> np.ndarray:
    """Predictions from a mixture of (x, y), with its proportions refitted to the test rows."""
    best = _by_bic(np.column_stack([x, y]), 2000)
    densities, lines = [], []
    for mean, covariance in zip(best.means_, best.covariances_, strict=True):
        densities.append(stats.multivariate_normal(mean[:-1], covariance[:-1, :-1]).pdf(x_test))
        slope = linalg.solve(covariance[:-1, :-1], covariance[-1, :-1])
        lines.append(mean[-1] + (x_test - mean[:-1]) @ slope)
    densities, shares = np.array(densities), best.weights_
    for _ in range(20):
        shares = shares * (densities @ (1 / (shares @ densities))) / len(x_test)
    return shares @ (densities * lines) / (shares @ densities)


def strengths(x: np.ndarray, x_test: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Newton's steps to the tilt that matches the means, and its sandwich standard errors."""
    goal = np.einsum("nd->d", x_test) / len(x_test)
    x, x_test, change = x - goal, x_test - goal, np.zeros(factors.shape[1])
    for _ in range(50):
        tilted = np.exp(factors @ change)
        tilted /= tilted.sum()
        weighted, gap = x * tilted[:, None], tilted @ x
        influence = linalg.inv(weighted.T @ factors - np.outer(gap, tilted @ factors))
        if abs(step := influence @ gap).max() < 1e-5:
            break
        change -= step
    noise = weighted.T @ weighted + x_test.T @ x_test / len(x_test) ** 2
    return np.append(change, np.sqrt(np.diag(influence @ noise @ influence.T)))


def decontaminate(x: np.ndarray, y: np.ndarray, x_test: np.ndarray) -> np.ndarray:
    """EM on 500 rows, for two sources that each have one Gaussian and one Gaussian process.

    It starts above and below one curve, and retunes the kernels at every fifth step.
    """
    x, y = x[:500], y[:500]
    signal = 1.0 * kernels.RBF(np.ones(x.shape[1]))
    pilot = GaussianProcessRegressor(signal + kernels.WhiteKernel(0.1)).fit(x, y)
    residual = y - pilot.predict(x)
    shares = special.expit(np.outer([4, -4], residual / residual.std()))
    models = [GaussianProcessRegressor(pilot.kernel_.k1) for _ in shares]
    noises, last = [residual.var() / 2] * 2, 0
    for step in range(100):
        logs, normals = np.zeros_like(shares), []
        for k, (model, share) in enumerate(zip(models, shares + 1e-6, strict=True)):
            optimizer = None if step % 5 else "fmin_l_bfgs_b"
            model.set_params(alpha=noises[k] / share, optimizer=optimizer).fit(x, y)
            model.kernel = model.kernel_
            mean, doubt = model.predict(x, return_std=True)
            noises[k] = np.average(squares := (y - mean) ** 2 + doubt**2, weights=share)
            center = np.average(x, 0, share)
            normals.append(stats.multivariate_normal(center, np.cov(x.T, aweights=share)))
            logs[k] = normals[k].logpdf(x) + np.log(share.mean() / noises[k] ** 0.5)
            logs[k] -= squares / noises[k] / 2
        shares, last = special.softmax(logs, axis=0), shares
        if abs(shares - last).mean() < 1e-3:
            break
    return models[np.argmax([own.logpdf(x_test).sum() for own in normals])].predict(x_test)

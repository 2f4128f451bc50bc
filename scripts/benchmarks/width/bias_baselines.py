"""Heckman's model and the graph classifier, from statsmodels, SciPy and scikit-learn."""

from collections.abc import Callable, Sequence

import numpy as np
import statsmodels.api as sm
from scipy import sparse
from scipy.optimize import minimize
from scipy.sparse.linalg import cg, splu
from scipy.special import log_ndtr
from sklearn.neighbors import NearestNeighbors


def _tail(v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    log_cdf = log_ndtr(v)
    return log_cdf.sum(), np.exp(-(v**2) / 2 - log_cdf) / np.sqrt(2 * np.pi)


def heckman(
    x: np.ndarray, y: np.ndarray, selected: np.ndarray, z: np.ndarray, method: str
) -> np.ndarray:
    """Probit and OLS; then BFGS with the exact gradient. It computes no corrected covariance."""
    z, x = (np.column_stack([np.ones(len(table)), table]) for table in (z, x[selected]))
    seen, unseen, y, q = z[selected], z[~selected], y[selected], z.shape[1]
    probit = sm.Probit(selected, z).fit(disp=False).params
    ols = sm.OLS(y, np.column_stack([x, _tail(seen @ probit)[1]])).fit()
    if method == "two-step":
        return ols.params[1:-1]

    def objective(w: np.ndarray) -> tuple[float, np.ndarray]:
        sd, cosh, sinh = np.exp(w[-2]), np.cosh(w[-1]), np.sinh(w[-1])
        a, u = seen @ w[:q], (y - x @ w[q:-2]) / sd
        (inside, pull), (outside, push) = _tail(cosh * a + sinh * u), _tail(-(unseen @ w[:q]))
        slope = u - sinh * pull
        parts = [cosh * pull @ seen - push @ unseen, slope @ x / sd, slope @ u - len(u)]
        gradient = np.hstack([*parts, pull @ (sinh * a + cosh * u)])
        return (u @ u / 2 + len(u) * w[-2] - inside - outside) / len(z), -gradient / len(z)

    sd = np.sqrt(ols.scale)
    angle = np.arctanh(np.clip(ols.params[-1] / sd, -0.95, 0.95))
    start = np.hstack([probit, ols.params[:-1], np.log(sd), angle])
    return minimize(objective, start, jac=True, tol=1e-6).x[q + 1 : -2]


def superlu(matrix: sparse.sparray, side: np.ndarray) -> np.ndarray:
    symmetric = {"permc_spec": "MMD_AT_PLUS_A", "options": {"SymmetricMode": True}}
    return splu(matrix.tocsc(), diag_pivot_thresh=0, **symmetric).solve(side)


def conjugate_gradients(matrix: sparse.sparray, side: np.ndarray) -> np.ndarray:
    root = sparse.diags_array(matrix.diagonal() ** -0.5)
    return root @ cg((root @ matrix @ root).tocsr(), root @ side, rtol=1e-7)[0]


def graph(
    x_train: np.ndarray,
    y_train: np.ndarray,
    x_test: np.ndarray,
    ks: Sequence[int],
    mus: Sequence[float],
    solve: Callable = conjugate_gradients,
) -> tuple[np.ndarray, np.ndarray]:
    """Every candidate's test scores and the chosen one's, on scikit-learn's neighbours."""
    x, y = np.concatenate([x_train, x_test]), np.append(y_train, np.zeros(len(x_test)))
    distances, index = NearestNeighbors(n_neighbors=max(ks), n_jobs=-1).fit(x).kneighbors()
    fold = np.where(y == 0, -1, np.arange(len(x)) % 5)
    answers, losses = [], []
    for k in ks:
        weights = np.exp(-((distances[:, :k] / distances[:, k - 1].mean()) ** 2) / 2).clip(1e-4)
        w = sparse.csr_array((weights.ravel(), index[:, :k].ravel(), k * np.arange(len(x) + 1)))
        w.resize(len(x), len(x))
        laplacian = sparse.csgraph.laplacian(w.maximum(w.T)).tocsr()
        for mu in mus:
            scores = [
                solve(sparse.diags_array(abs(seen) + 1e-14) + mu * laplacian, seen)
                for seen in (y * (fold != out) for out in range(-1, 5 if len(ks) > 1 else 0))
            ]
            answers.append(scores[0][len(x_train) :])
            losses.append(sum(((f - y) ** 2) @ (fold == i) for i, f in enumerate(scores[1:])))
    return np.reshape(answers, (len(ks), len(mus), -1)), answers[np.argmin(losses)]

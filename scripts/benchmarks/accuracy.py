"""How good each library's answer is, computed in float64 from its output alone."""

import numpy as np
from scipy.spatial.distance import cdist


def score(job: str, problem: dict, runs: dict[str, dict]) -> list[str]:
    """One table cell for each run."""
    if job == "exact_kmm":
        return _gaps(problem, [run["weights"] for run in runs.values()])
    if job == "integrated":
        return [_joint_objective(problem, run["v"], run["w"]) for run in runs.values()]
    return [_alone(job, problem["truth"], run) for run in runs.values()]


def _joint_objective(problem: dict, v: np.ndarray, w: np.ndarray) -> str:
    x, x_test, y = problem["x"], problem["x_test"], np.where(problem["y"], 1, -1)
    total = len(x) / len(x_test) * np.exp(-x @ v - y * (x @ w)).sum() + (v @ v + w @ w) / 2
    return f"objective {total + np.logaddexp(0, np.r_[-x, x_test] @ v).sum():.4f}"


def _alone(job: str, truth: np.ndarray, run: dict) -> str:
    if job == "svm":
        return "CV error " + " ".join(f"{value:.3f}" for value in run["scores"])
    mean = run["weights"].mean(dtype=float)
    if job == "kliep":
        return f"objective {np.log(run['test_ratio'].astype(float) / mean).mean():.4f}"
    return f"error {np.mean((run['weights'] / mean - truth) ** 2) / truth.var():.2f}"


def _gaps(problem: dict, found: list[np.ndarray]) -> list[str]:
    """The share of the way from the best objective found back to that of uniform weights."""
    x, weights = problem["x"], np.stack([np.ones(len(problem["x"])), *found], axis=1)
    values = np.zeros(weights.shape[1])
    for rows in np.array_split(np.arange(len(x)), len(x) // 1000 + 1):
        gram, cross = (
            np.exp(-cdist(x[rows], other, "sqeuclidean") / (2 * problem["width"] ** 2))
            for other in (x, problem["x_test"])
        )
        values += np.sum(weights[rows] * (gram @ weights / 2 - len(x) * cross.mean(1)[:, None]), 0)
    gaps = (values[1:] - values.min()) / (values[0] - values.min())
    return [f"gap {gap:.0e}" if gap else "gap 0" for gap in gaps]

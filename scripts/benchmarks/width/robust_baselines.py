"""FDROP's peers: LIBLINEAR at k = 0, Clarabel otherwise, and NumPy for the adversary."""

from types import SimpleNamespace as Problem

import numpy as np
from scipy import sparse

from benchmarks.suites import fdrop
from benchmarks.width.models_baselines import hinge, svm

__all__ = ["hinge", "svm"]


def clarabel(x: np.ndarray, label: np.ndarray, k: int, c: float = 1.0) -> np.ndarray:
    """The coefficients, followed by the intercept."""
    packed = fdrop.pack(sparse.csr_array(x), np.where(label, 1, -1), k=k, c=c, intercept=True)
    return fdrop.clarabel(Problem(**packed))()["w"]


def select(p: Problem, ks: list[int], cs: list[float]) -> list[float]:
    """Each candidate's error on the test rows."""
    fits = [clarabel(p.x, p.label, k, c) for k in ks for c in cs]
    return [np.mean((p.x_test @ w[:-1] + w[-1] > 0) != p.label_test) for w in fits]


def deleted(p: Problem, k: int) -> np.ndarray:
    parts = p.sign[:, None] * p.x * p.coef
    return parts >= np.partition(parts, -k, axis=1)[:, -k, None]

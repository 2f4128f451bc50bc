"""Data and oracles that several test files use."""

import subprocess
import sys

import jax
import numpy as np
from scipy.spatial.distance import cdist


def mean_shift(seed=0, n=300, m=300, shift=0.75, d=3):
    """N(0, I) against N((shift, 0, ...), I), and the true weights."""
    rng = np.random.default_rng(seed)
    x, x_test = rng.normal(size=(n, d)), rng.normal(size=(m, d))
    x_test[:, 0] += shift
    truth = np.exp(shift * x[:, 0])
    return x, x_test, truth / truth.mean()


def gaussian(x, y, width):
    return np.exp(-cdist(x, y, "sqeuclidean") / (2 * width**2))


def error(a, b):
    return float(np.mean((np.asarray(a) - np.asarray(b)) ** 2))


def finite_difference(function, point, direction, step=1e-6):
    def moved(length):
        return function(jax.tree.map(lambda p, d: p + length * d, point, direction))

    return (moved(step) - moved(-step)) / (2 * step)


def command(*arguments):
    return [sys.executable, "-m", "shiftlab", *map(str, arguments)]


def shiftlab(*arguments, **options):
    return subprocess.run(command(*arguments), capture_output=True, text=True, **options)

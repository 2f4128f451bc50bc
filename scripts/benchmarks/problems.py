"""Shifts with known weights, and the settings that every library gets for them."""

import numpy as np

NAMES = ["gaussian", "cal_housing", "cpu_act"]


def build(name: str, size: int) -> dict[str, np.ndarray]:
    """`size` training rows with labels and true weights, and `size` test rows."""
    rng = np.random.default_rng(size)
    columns = {"gaussian": 10, "gaussian_50": 50}.get(name)
    x, x_test, truth, y = _gaussian(rng, size, columns) if columns else _real(rng, size, name)
    width = np.sqrt(x.shape[1])
    return {
        "x": x,
        "x_test": x_test,
        "y": y,
        "truth": truth / truth.mean(),
        "width": width,
        "slack": 1 - size**-0.5,
        "five_widths": width * np.geomspace(1 / 4, 4, 5),
        "nine_widths": width * np.geomspace(1 / 4, 4, 9),
        "penalties": np.geomspace(1e-3, 10, 9),
        "costs": np.geomspace(0.01, 100, 5),
        "folds": np.arange(size) % 10,
    }


def _gaussian(rng: np.random.Generator, size: int, columns: int) -> tuple[np.ndarray, ...]:
    """Standard normal rows, with the mean moved by one standard deviation."""
    x, x_test = rng.normal(size=(2, size, columns))
    shift = np.full(columns, columns**-0.5)
    y = x[:, 0] + (x[:, 1] ** 2 - 1 + rng.normal(size=size)) / 2 > 0
    return x, x_test + shift, np.exp(x @ shift), y


def _real(rng: np.random.Generator, size: int, name: str) -> tuple[np.ndarray, ...]:
    """Rows of a standardised table: drawn evenly for training, and tilted along its main axis."""
    from shiftlab.datasets import regression  # the peers' environment has no shiftlab

    x, y = regression(name)
    y = y > np.median(y)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    axis = np.linalg.eigh(x.T @ x)[1][:, -1]
    along = x @ axis * np.sign(axis.sum())
    tilt = np.exp(np.clip(along / along.std(), -2, 2))
    train, test = rng.choice(len(x), size), rng.choice(len(x), size, p=tilt / tilt.sum())
    return x[train], x[test], tilt[train], y[train]

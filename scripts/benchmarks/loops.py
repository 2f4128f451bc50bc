"""Tables 7.1 to 7.3 in plain NumPy: one trial, and one fit, at a time."""

import numpy as np

NODES, SHARE = np.polynomial.hermite_e.hermegauss(40)
SHARE = SHARE / SHARE.sum()
WIDTHS, MODELS, POWERS = np.arange(8, 26) / 10, (0.0, 0.5, 1.0), np.arange(11) / 10


def basis(z: np.ndarray) -> np.ndarray:
    """(7.78), at z test deviations from the test mean."""
    return np.vander(0.2 + 0.4 * z, 3, increasing=True)


U = basis(NODES).T @ (SHARE[:, None] * basis(NODES))


def learning(phi: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weighted = phi.T * weights
    return np.linalg.solve(weighted @ phi, weighted)


def variance(phi: np.ndarray, weights: np.ndarray) -> float:
    own = learning(phi, weights)
    return np.trace(U @ own @ own.T)


def iwsic(phi: np.ndarray, y: np.ndarray, w: np.ndarray, u: np.ndarray, powers: tuple) -> int:
    full = learning(phi, w)
    noise = np.sum((y - phi @ (learning(phi, w**0) @ y)) ** 2) / (len(y) - len(u))
    scores = []
    for power in powers:
        own = learning(phi, w**power)
        scores.append(
            own @ y @ u @ (own @ y - 2 * full @ y) + 2 * noise * np.trace(u @ own @ full.T)
        )
    return int(np.argmin(scores))


def target(z: np.ndarray) -> np.ndarray:
    return basis(z) @ [1, -1, 1] + 0.05 * (z**3 - 3 * z) / np.sqrt(6)


def label(rng: np.random.Generator, z: np.ndarray) -> np.ndarray:
    return target(z) + 0.3 * rng.normal(size=len(z))


def distance(coef: np.ndarray) -> float:
    return SHARE @ (basis(NODES) @ coef - target(NODES)) ** 2


def error(z: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    return distance(learning(basis(z), weights) @ y)


def ratio(z: np.ndarray, width: float) -> np.ndarray:
    return width * np.exp(z**2 * (width**-2 - 1) / 2)


def draw(rng: np.random.Generator, n: int, width: float) -> tuple[np.ndarray, np.ndarray]:
    z = width * rng.normal(size=n)
    return z, ratio(z, width)


def best_draw(rng: np.random.Generator, n: int, powers: tuple, earlier: tuple = ([], [])) -> tuple:
    draws = [tuple(map(np.append, earlier, draw(rng, n, width))) for width in WIDTHS]
    return min(draws, key=lambda own: sum(variance(basis(own[0]), own[1] ** p) for p in powers))


def leverage(z: np.ndarray, u: np.ndarray = U) -> np.ndarray:
    return np.sum(basis(z) * np.linalg.solve(u, basis(z).T).T, axis=1)


def two_stage(rng: np.random.Generator, n: int, first: int) -> np.ndarray:
    z, w = draw(rng, first, 1.0)
    y, phi = label(rng, z), basis(z)
    influence = (y - phi @ (learning(phi, w) @ y)) ** 2 * leverage(z, phi.T @ phi)
    more, weights = draw(rng, n - first, min(WIDTHS, key=lambda c: influence @ ratio(z, c)))
    return learning(basis(np.r_[z, more]), np.r_[w, weights]) @ np.r_[y, label(rng, more)]


def table_7_2(rng: np.random.Generator, n: int = 100, first: int = 20) -> list[float]:
    spread = leverage(NODES)
    fevo = draw(rng, n, min(WIDTHS, key=lambda c: SHARE @ (spread * ratio(NODES, c))))
    grid = np.linspace(-7, 7, 1024)
    root = np.sqrt(leverage(grid))
    density = root * np.exp(-(grid**2) / 2)
    rows = rng.choice(len(grid), n, p=density / density.sum())
    febv = distance(two_stage(rng, n, first))
    vols = best_draw(rng, n, (0.0,))[0], np.ones(n)
    plans = best_draw(rng, n, (1.0,)), fevo, (grid[rows], 1 / root[rows]), vols, draw(rng, n, 1.0)
    errors = [error(z, label(rng, z), w) for z, w in plans]
    return [*errors[:3], febv, *errors[3:]]


def stages(rng: np.random.Generator, n: int, step: int, powers: tuple) -> np.ndarray:
    z = y = w = np.zeros(0)
    for _ in range(n // step):
        z, w = best_draw(rng, step, powers, (z, w))
        y = np.append(y, label(rng, z[-step:]))
        powers = (MODELS[iwsic(basis(z), y, w, U, MODELS)],)
    return learning(basis(z), w ** powers[0]) @ y


def table_7_3(rng: np.random.Generator, n: int = 100) -> list[float]:
    z, w = draw(rng, n, 1.0)
    sequential, batch = (distance(stages(rng, n, step, (rng.choice(MODELS),))) for step in (10, n))
    return [error(z, label(rng, z), w), sequential, batch, distance(stages(rng, n, n, MODELS))]


def mixture(train: np.ndarray, test: np.ndarray, tolerance: float) -> np.ndarray:
    """KLIEP's coefficients by EM, to a certified gap. Each centre is a column."""
    means = train.mean(axis=0) + 1e-100
    scaled, x = test / means, np.full(len(means), 1 / len(means))
    for _ in range(20_000):
        slope = (1 / (scaled @ x + 1e-300)) @ scaled / len(test)
        if slope.max() - slope @ x <= tolerance:
            break
        x = x * slope / (slope @ x)
    return x / means


def kliep(x: np.ndarray, x_test: np.ndarray) -> np.ndarray:
    """Nine widths and five folds of both samples, with a standard error added to each score."""
    some = np.r_[x[:40], x_test[:40]]
    median, bounds = np.median(np.abs(some[:, None] - some)[np.triu_indices(80, 1)]), {}

    def kernels(width: float) -> list[np.ndarray]:
        return [np.exp(-((a[:, None] - x_test[:100]) ** 2) / (2 * width**2)) for a in (x, x_test)]

    for width in median * 2 ** (1 - np.arange(9) / 2):
        (train, test), losses = kernels(width), (np.zeros(len(x)), np.zeros(len(x_test)))
        for fold in range(5):
            a, b = (np.arange(len(rows)) % 5 == fold for rows in (x, x_test))
            own_train, own_test = train[:, ~b[:100]], test[:, ~b[:100]]
            coef = mixture(own_train[~a], own_test[~b], 1e-2)
            losses[0][a], losses[1][b] = own_train[a] @ coef, -np.log(own_test[b] @ coef + 1e-300)
        spread = np.sqrt(sum(own.var() / len(own) for own in losses))
        bounds[width] = sum(own.mean() for own in losses) + spread
    train, test = kernels(min(bounds, key=bounds.__getitem__))
    return train @ mixture(train, test, 1e-2) + 1e-300


def table_7_1(rng: np.random.Generator, n: int = 100) -> list[float]:
    x = rng.normal(1, 0.5, n)
    y, w = np.sinc(x) + rng.normal(0, 0.25, n), kliep(x, rng.normal(2, 0.25, 1000))
    phi, nodes, fold = np.vander(x, 2), np.vander(2 + NODES / 4, 2), np.arange(n) % 10
    errors, iwaic, iwcv = [], [], []
    for power in POWERS:
        own, held = learning(phi, w**power), np.zeros(n)
        for out in fold == np.arange(10)[:, None]:
            held[out] = phi[out] @ (learning(phi[~out], w[~out] ** power) @ y[~out])
        errors.append(SHARE @ (nodes @ (own @ y) - np.sinc(nodes[:, 0])) ** 2 + 1 / 16)
        iwaic.append(w @ ((y - phi @ (own @ y)) ** 2 * (1 + 2 * np.sum(phi * own.T, axis=1))))
        iwcv.append(w @ (y - held) ** 2)
    sic = iwsic(phi, y, w, nodes.T @ (SHARE[:, None] * nodes), tuple(POWERS))
    return [errors[index] for index in (sic, np.argmin(iwaic), np.argmin(iwcv))]

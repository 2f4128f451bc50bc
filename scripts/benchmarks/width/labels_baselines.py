"""NumPy and SciPy programs for a changed prior."""

import numpy as np
from scipy import linalg, optimize


def adjust(p: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    return p * (new / old) / (p @ (new / old))[:, None]


def bbse(held: np.ndarray, y: np.ndarray, test: np.ndarray, soft: bool) -> np.ndarray:
    """Least squares on the confusion matrix, with no negative share."""
    classes = held.shape[1]
    if soft:
        confusion = np.stack([np.bincount(y, column) for column in held.T])
        mean = np.einsum("nk->k", test)
    else:
        confusion = np.bincount(held.argmax(1) * classes + y).reshape(classes, classes)
        mean = np.bincount(test.argmax(1), minlength=classes)
    prior = optimize.nnls(confusion / confusion.sum(0), mean)[0]
    return prior / prior.sum()


def calibrate(p: np.ndarray, y: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """A temperature and biases by L-BFGS, applied to `asked`."""
    logs = np.log(p.T, order="C")
    observed = np.append(np.bincount(y), logs[y, np.arange(len(y))].sum())

    def objective(w: np.ndarray) -> tuple[float, np.ndarray]:
        odds = np.exp(w[-1] * logs + w[:-1, None])
        total = odds.sum(0)
        odds /= total
        expected = np.append(odds.sum(1), np.vdot(odds, logs))
        return (np.log(total).sum() - w @ observed) / len(y), (expected - observed) / len(y)

    w = optimize.minimize(objective, np.eye(len(logs) + 1)[-1], jac=True, method="L-BFGS-B").x
    odds = asked ** w[-1] * np.exp(w[:-1])
    return odds / np.einsum("nk->n", odds)[:, None]


def posterior(p: np.ndarray, old: np.ndarray, draws: int = 2048) -> np.ndarray:
    """Metropolis draws, proposed all at once from a t distribution around the mode."""
    rng, density = np.random.default_rng(0), (p / old).T.copy()
    mode = old
    for _ in range(30):
        mode = (mode * (density @ (1 / (mode @ density))) + 1) / (len(p) + len(old))
    scores = (density[1:] - density[0]) / (mode @ density)
    precision = scores @ scores.T + np.diag(mode[1:] ** -2) + mode[0] ** -2
    steps = rng.standard_t(8, (draws, len(old) - 1))
    moves = steps @ np.linalg.inv(np.linalg.cholesky(precision))
    shares = mode + np.column_stack([-moves.sum(1), moves])
    parts = np.array_split(abs(shares), draws * len(p) // 2**18 + 1)
    logs = np.concatenate([np.log(part @ density).sum(1) for part in parts])
    logs = np.where(shares.min(1) > 0, logs + 4.5 * np.log1p(steps**2 / 8).sum(1), -np.inf)
    chain, logs = [int(logs.argmax())], logs.tolist()
    for index, luck in enumerate(rng.exponential(size=draws).tolist()):
        chain.append(index if logs[index] + luck > logs[chain[-1]] else chain[-1])
    return shares[chain[1:]]


def average(p: np.ndarray, ratios: np.ndarray) -> np.ndarray:
    """The adjusted probabilities, averaged over draws of test_prior / train_prior."""
    parts = np.array_split(p, len(p) // 128 + 1)
    return p * np.concatenate([1 / (part @ ratios.T) @ ratios for part in parts]) / len(ratios)


def goodness_of_fit(
    x: np.ndarray, y: np.ndarray, x_test: np.ndarray, width: float, rank: int = 128
) -> np.ndarray:
    """The nearest mixture in Nyström features, and then a p-value from 1,000 sign flips."""
    rng, pooled = np.random.default_rng(0), np.concatenate([x, x_test]) / width
    centers, group = rng.permutation(pooled)[:rank], np.append(y, np.full(len(x_test), y.max() + 1))

    def gram(rows: np.ndarray) -> np.ndarray:
        return np.exp(rows @ centers.T - (rows**2).sum(1)[:, None] / 2 - (centers**2).sum(1) / 2)

    mixing = linalg.inv(linalg.cholesky(gram(centers) + 1e-3 * np.eye(rank)))
    raw, sizes = gram(pooled), np.bincount(group)
    means = (group == np.arange(len(sizes))[:, None]) @ raw / sizes[:, None]
    gaps = (means[:-1] - means[-1]) @ mixing
    prior = optimize.nnls(np.vstack([gaps.T, np.ones(len(gaps))]), np.eye(rank + 1)[-1])[0]
    prior /= prior.sum()
    terms = ((raw - means[group]) * (np.append(prior, 1) / sizes)[group, None]).astype(np.float32)
    noise = 0
    for part in np.array_split(terms, len(terms) // 2048 + 1):
        bits = np.unpackbits(rng.integers(256, size=(125, len(part)), dtype=np.uint8), axis=0)
        noise += 2 * (bits.astype(np.float32) @ part) - part.sum(0)
    noise, moves = noise @ mixing, linalg.orth((gaps[1:] - gaps[0]).T)
    null = (noise**2).sum(1) - ((noise @ moves) ** 2).sum(1)
    return np.append(prior, (1 + np.sum(null >= np.sum((prior @ gaps) ** 2))) / 1001)

"""What a careful user of NumPy and scikit-learn would write for weights, tests and risks."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import linalg, optimize, special, stats
from scipy.spatial.distance import pdist
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.preprocessing import StandardScaler

Ratio = Callable[[np.ndarray], np.ndarray]

PERMUTATIONS = 1000
PILOT = 65_536
"""A search sees at most this many rows, as shiftlab's does."""


def gram(x: np.ndarray, y: np.ndarray, width: float) -> np.ndarray:
    """The Gaussian kernel in float32, as one product and one exponential."""
    x, y = x / width, y / width
    left = np.c_[x, (x**2).sum(axis=1) / -2, np.ones(len(x))].astype(np.float32)
    right = np.c_[y, np.ones(len(y)), (y**2).sum(axis=1) / -2].astype(np.float32)
    logs = left @ right.T
    return np.exp(logs, out=logs)


def kernel_sum(x: np.ndarray, y: np.ndarray, width: float, coef: np.ndarray) -> np.ndarray:
    blocks = np.array_split(x, len(x) * len(y) // 2**22 + 1)
    return np.concatenate([gram(block, y, width) @ coef.astype(np.float32) for block in blocks])


def pooled(x: np.ndarray, x_test: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Both samples standardised, which rows are test rows, and their median distance."""
    both = StandardScaler().fit_transform(np.r_[x, x_test])
    return both, np.arange(len(both)) >= len(x), np.median(pdist(both[:: len(both) // 100]))


def nystroem(x: np.ndarray, width: float, rank: int = 100) -> Nystroem:
    return Nystroem(gamma=0.5 / width**2, n_components=rank, random_state=0).fit(x)


def linear_odds(x: np.ndarray, x_test: np.ndarray, solver: str = "lbfgs") -> Ratio:
    is_test = np.repeat([0, 1], [len(x), len(x_test)])
    model = LogisticRegression(solver=solver).fit(np.r_[x, x_test], is_test)
    return lambda rows: np.exp(model.decision_function(rows))


def kernel_odds(x: np.ndarray, x_test: np.ndarray, width: float, cost: float = 1.0) -> Ratio:
    """A logistic regression on 100 Nyström features, with nothing to choose."""
    both, is_test = np.r_[x, x_test], np.repeat([0, 1], [len(x), len(x_test)])
    features = nystroem(both, width)
    model = LogisticRegression(C=cost).fit(features.transform(both), is_test)
    coef = features.normalization_.T @ model.coef_[0]
    return lambda rows: np.exp(kernel_sum(rows, features.components_, width, coef))


def searched_odds(x: np.ndarray, x_test: np.ndarray) -> np.ndarray:
    """The weights of `kernel_odds` at the best of four widths and six penalties, by five folds."""
    (both, is_test, median), scores = pooled(x, x_test), {}
    some, costs = np.random.default_rng(0).permutation(len(both))[:PILOT], np.logspace(-3, 2, 6)
    for width in median * np.array([2, 1, 0.5, 0.25]):
        search = LogisticRegressionCV(
            Cs=costs,
            scoring="neg_log_loss",
            refit=False,
            l1_ratios=(0,),
            use_legacy_attributes=False,
        )
        search.fit(nystroem(both, width).transform(both[some]), is_test[some])
        scores |= {(width, c): s for c, s in zip(costs, search.scores_.mean((0, 1)), strict=True)}
    train = both[: len(x)]
    return kernel_odds(train, both[len(x) :], *max(scores, key=scores.__getitem__))(train)


def ulsif(x: np.ndarray, x_test: np.ndarray, width: float, penalty: float) -> Ratio:
    centers = x_test[:100]
    on, mean = gram(x, centers, width), gram(x_test, centers, width).mean(axis=0)
    coef = np.linalg.solve(on.T @ on / len(x) + penalty * np.eye(len(centers)), mean)
    return lambda rows: np.maximum(kernel_sum(rows, centers, width, coef), 0)


def kde(x: np.ndarray, x_test: np.ndarray, width: float) -> Ratio:
    def ratio(rows: np.ndarray) -> np.ndarray:
        test, train = (kernel_sum(rows, own, width, np.ones(len(own))) for own in (x_test, x))
        return test / train

    return ratio


def searched_kde(x: np.ndarray, x_test: np.ndarray) -> np.ndarray:
    """The best of nine widths, by the leave-one-out logistic loss on 1,000 rows of each sample."""
    both, _, median = pooled(x, x_test)
    train, test = both[: len(x)], both[len(x) :]

    def loss(width: float) -> float:
        a, b = kde(train, test, width)(train[:1000]), test[:1000]
        others = np.maximum(kernel_sum(b, test, width, np.ones(len(test))) - 1, 1e-9)
        b = others / (kernel_sum(b, train, width, np.ones(len(train))) + 1)
        return np.log1p(a / a.mean()).mean() + np.log1p(a.mean() / b).mean()

    return kde(train, test, min(median * 2 ** (1 - np.arange(9) / 2), key=loss))(train)


def clip(weights: np.ndarray, bound: float) -> np.ndarray:
    ordered = np.sort(weights)
    factor = np.max((len(weights) - bound * np.arange(len(weights))[::-1]) / ordered.cumsum())
    return np.minimum(factor * weights, bound)


def resample(weights: np.ndarray) -> np.ndarray:
    ends = np.floor(weights.cumsum() * (len(weights) / weights.sum()) + 0.5).astype(int)
    return np.repeat(np.arange(len(weights)), np.diff(ends, prepend=0))


def relabellings(is_test: np.ndarray) -> Iterator[np.ndarray]:
    """Each row's weight in test mean − training mean: as observed, then in random batches."""
    signed = np.where(is_test, 1 / is_test.sum(), -1 / (~is_test).sum()).astype(np.float32)
    yield signed[None]
    rng, batch = np.random.default_rng(0), PERMUTATIONS if len(signed) <= 10_000 else 100
    for _ in range(PERMUTATIONS // batch):
        yield rng.permuted(np.broadcast_to(signed, (batch, len(signed))), axis=1)


def mmd_test(x: np.ndarray, x_test: np.ndarray, width: float | None = None) -> float:
    """The p-value at one width, or the best of four. Above 5,000 rows in all, at a rank of 128."""
    both, is_test, median = pooled(x, x_test)
    widths = median / 2.0 ** np.arange(4) if width is None else [width]
    both = both if width is None else np.r_[x, x_test]
    if len(both) <= 5000:
        signs = np.concatenate(list(relabellings(is_test)))
        table = np.array([((signs @ gram(both, both, w)) * signs).sum(axis=1) for w in widths])
    else:
        centers = both[:: len(both) // 128][:128]
        raw = np.hstack([gram(both, centers, w) for w in widths])
        gaps = np.concatenate([signs @ raw for signs in relabellings(is_test)])
        roots = [np.linalg.cholesky(gram(centers, centers, w) + 1e-3 * np.eye(128)) for w in widths]
        own = zip(roots, np.split(gaps.T, len(widths)), strict=True)
        table = np.array([(linalg.solve_triangular(*a, lower=True) ** 2).sum(axis=0) for a in own])
    best = stats.zscore(table, axis=1).max(axis=0)
    return np.mean(best >= best[0])


def held_out_scores(x: np.ndarray, x_test: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A kernel classifier's log odds on the rows that it was not fitted to, and their side."""
    both, is_test, median = pooled(x, x_test)
    fitted = np.r_[np.arange(len(x)), np.arange(len(x_test))] < min(len(x) // 2, 10_000)
    features, width = nystroem(both, median / 2**0.5, 128), median / 2**0.5
    model = LogisticRegression().fit(features.transform(both[fitted]), is_test[fitted])
    coef = features.normalization_.T @ model.coef_[0]
    scores = kernel_sum(both[~fitted], features.components_, width, coef) + model.intercept_
    return scores, is_test[~fitted]


def classifier_test(x: np.ndarray, x_test: np.ndarray) -> tuple[float, float]:
    """The p-value and the accuracy."""
    scores, is_test = held_out_scores(x, x_test)
    chances = special.expit(scores).astype(np.float32)
    gaps = np.concatenate([signs @ chances for signs in relabellings(is_test)])
    return np.mean(gaps >= gaps[0]), np.mean((scores > 0) == is_test)


def a_distance(x: np.ndarray, x_test: np.ndarray) -> float:
    scores, is_test = held_out_scores(x, x_test)
    return 4 * np.mean((scores > 0) == is_test) - 2


def reweighting_bound(
    x: np.ndarray, x_test: np.ndarray, weights: np.ndarray, width: float
) -> float:
    both, signed = np.r_[x, x_test], np.r_[weights / len(x), np.full(len(x_test), -1 / len(x_test))]
    gap = np.sqrt(signed @ kernel_sum(both, both, width, signed))
    return (2 + np.sqrt(2 * np.log(2 / 0.05))) * np.linalg.norm(weights) / len(x) + gap


def mean_interval(losses: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted mean, and the ends of its normal 95% interval."""
    share = weights / weights.sum()
    value = share @ losses
    return value + np.array([0, -1.96, 1.96]) * np.linalg.norm(share * (losses - value))


def held_out_weights(x: np.ndarray, x_test: np.ndarray, odds: Callable[..., Ratio]) -> np.ndarray:
    weights = np.zeros(len(x))
    for held in np.arange(len(x)) % 5 == np.arange(5)[:, None]:
        ratio = odds(x[~held], x_test)(x)
        weights[held] = np.minimum(ratio[held], ratio[~held].max()) / ratio[~held].mean()
    return weights / weights.mean()


def doubly_robust(
    losses: np.ndarray, x: np.ndarray, x_test: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The estimate and its interval, by a cross-fitted ridge on shiftlab's features and grid."""
    both, _, median = pooled(x, x_test)
    kernel, d = nystroem(both, median, 96), x.shape[1]
    bumps = gram(both, kernel.components_, median) @ kernel.normalization_.T
    design = np.c_[np.ones(len(both)), both, both**2 / 2, 5 * bumps]
    train, folds = design[: len(x)], [np.s_[fold:32_768:5] for fold in range(5)]
    weighted = [train[own].T * (1 + weights[own]) / 2 for own in folds]
    grams = np.array([a @ train[own] for a, own in zip(weighted, folds, strict=True)])
    sides = np.array([a @ losses[own] for a, own in zip(weighted, folds, strict=True)])[..., None]

    def solve(strengths: np.ndarray) -> np.ndarray:
        penalty = np.diag(np.repeat([0, *strengths], [1, d, d, 96]))
        return np.linalg.solve(grams.sum(axis=0) - grams + penalty, sides.sum(axis=0) - sides)

    grid = np.reshape(np.meshgrid(*[[0.03, 1.5, 100]] * 3), (3, -1)).T
    coef = min(map(solve, grid), key=lambda c: np.sum(c * (grams @ c - 2 * sides)))[..., 0]
    residual = losses - (train @ coef.T)[np.arange(len(x)), np.arange(len(x)) % 5]
    expected = design[len(x) :] @ coef.mean(axis=0)
    parts = mean_interval(residual, weights), mean_interval(expected, np.ones(len(expected)))
    reach = np.hypot(*(part[2] - part[0] for part in parts))
    return parts[0][0] + parts[1][0] + np.array([0, -reach, reach])


def conformal_quantile(scores: np.ndarray, weights: np.ndarray, new: np.ndarray) -> np.ndarray:
    order = np.argsort(scores)
    below = weights[order].cumsum()
    return np.append(scores[order], np.inf)[np.searchsorted(below, 0.9 * (below[-1] + new))]


def em_shares(held: np.ndarray, y: np.ndarray, test: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The class shares by EM after a temperature and biases, and the adjusted probabilities."""
    logs, onehot = np.log(held), np.eye(held.shape[1])[y]

    def loss(z: np.ndarray) -> tuple[float, np.ndarray]:
        own = special.log_softmax(z[0] * logs + z[1:], axis=1)
        miss = (np.exp(own) - onehot) / len(y)
        return -np.vdot(own, onehot) / len(y), np.r_[np.vdot(miss, logs), miss.sum(axis=0)]

    z = optimize.minimize(loss, np.eye(1 + held.shape[1])[0], jac=True, method="L-BFGS-B").x
    shares = onehot.mean(axis=0)
    odds = special.softmax(z[0] * np.log(test) + z[1:], axis=1) / shares
    while abs((step := shares * (1 / (odds @ shares) @ odds) / len(odds)) - shares).max() > 1e-6:
        shares = step
    return shares, odds * shares / (odds @ shares)[:, None]

"""An analyst's own script: python -m benchmarks.width.commands_baselines JOB TRAIN.csv TEST.csv.

Each job imports only what it needs, since its whole process is timed.
"""

import sys
from types import SimpleNamespace as Problem

import numpy as np
import pandas as pd

read = pd.read_csv


def encode(train: pd.DataFrame, test: pd.DataFrame) -> list[np.ndarray]:
    """shiftlab's features, in its order, for clean tables whose target is `y`."""
    both = pd.concat([train, test], ignore_index=True).drop(columns="y")
    if all(kind == np.float64 for kind in both.dtypes) and not both.isna().any(axis=None):
        return np.split(both.to_numpy(), [len(train)])
    features = []
    for _, column in both.items():
        if column.dtype == np.float64:
            blank = column.isna()
            fill = [column.fillna(column.median()), blank] if blank.any() else [column]
            features += fill
        elif column[0][:4].isdigit():
            features.append((pd.to_datetime(column) - pd.Timestamp(0)).dt.days)
        else:
            features.append(pd.get_dummies(column)[column.value_counts().index])
    return np.split(np.column_stack(features), [len(train)])


def weights(method: str, x: np.ndarray, x_test: np.ndarray) -> np.ndarray:
    both = np.r_[x, x_test]
    x, x_test = np.split((both - both.mean(axis=0)) / both.std(axis=0), [len(x)])
    median = np.median(np.linalg.norm(x[:100, None] - x_test[:100], axis=2))
    if method == "ulsif":
        from densratio import densratio

        widths = list(median * np.geomspace(1 / 8, 2, 9))
        fit = densratio(x_test, x, method="uLSIF", sigma_range=widths, verbose=False)
        return np.ravel(fit.compute_density_ratio(x))
    if method == "kmm":
        from benchmarks.peers import default_kmm_skada

        return default_kmm_skada(Problem(x=x, x_test=x_test))()["weights"]
    if method == "kliep":
        from skada import KLIEPReweightAdapter

        gammas = list(0.5 / (median * np.geomspace(1 / 8, 2, 5)) ** 2)
        domain = np.repeat([1, -2], [len(x), len(x_test)])
        model = KLIEPReweightAdapter(gammas, random_state=0)
        found = model.fit_transform(np.r_[x, x_test], sample_domain=domain)
        return found[1]["sample_weight"][: len(x)]
    from benchmarks.width import weights_baselines as own

    if method == "estimate":
        return own.kernel_odds(x, x_test, median / 2**0.5)(x)
    return {"logistic": own.searched_odds, "kde": own.searched_kde}[method](x, x_test)


def diagnose(train: pd.DataFrame, test: pd.DataFrame) -> float:
    """The three tests, the weights, the gaps and the baseline. Returns the estimated test error.

    It has no check of the overlap or of the class shares, and its weights come from one model.
    """
    from scipy import stats
    from sklearn.linear_model import LogisticRegression

    from benchmarks.width import weights_baselines as own

    x, x_test = encode(train, test)
    importance = weights("estimate", x, x_test)
    for first, second in zip(x.T, x_test.T, strict=True):
        order = np.argsort(np.r_[first, second])
        for share in (np.ones(len(x)), importance):
            signed = np.r_[share / share.sum(), np.full(len(x_test), -1 / len(x_test))]
            np.abs(signed[order].cumsum()).max()

    x, x_test, y = x[:50_000], x_test[:50_000], train["y"].to_numpy(str)[:50_000] == "yes"
    importance = importance[:50_000] / importance[:50_000].mean()
    stats.ks_2samp(x, x_test, method="asymp")
    own.mmd_test(x, x_test)
    own.classifier_test(x, x_test)

    def wrong(row_weights: np.ndarray, cost: float) -> np.ndarray:
        losses = np.zeros(len(x))
        for held in np.arange(len(x)) % 5 == np.arange(5)[:, None]:
            model = LogisticRegression(C=cost).fit(x[~held], y[~held], row_weights[~held])
            losses[held] = model.predict(x[held]) != y[held]
        return losses

    tried = {cost: wrong(np.ones(len(x)), cost) for cost in (1.0, 0.1)}
    cost = min(tried, key=lambda cost: tried[cost].mean())
    plain, weighted = tried[cost], wrong(importance, cost)
    every = (plain, weighted, plain - weighted)
    return [own.doubly_robust(losses, x, x_test, importance) for losses in every][0][0]


def main(job: str, *paths: str) -> None:
    frames = list(map(read, paths))
    if job == "diagnose":
        print(diagnose(*frames))
    else:
        pd.DataFrame({"weight": weights(job, *encode(*frames))}).to_csv(sys.stdout, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])

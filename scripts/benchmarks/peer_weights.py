"""The peers' weights for each shift: python -m benchmarks.peer_weights FOLDER.

This runs in the peers' environment. For each NAME.rows.npz in FOLDER that has no NAME.peers.npz,
it writes one. Every peer gets standardised features, and a grid of widths if it can search one.
"""

import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from adapt.instance_based import IWC, KLIEP
from densratio import densratio
from scipy.spatial.distance import pdist
from skada import GaussianReweightAdapter, KLIEPReweightAdapter, KMMReweightAdapter

KMM_ROWS = 2000
"""skada's KMM holds the whole kernel matrix, so it gets larger samples in parts of this size."""


def _widths(x: np.ndarray, count: int) -> np.ndarray:
    return np.median(pdist(x[:500])) * np.geomspace(1 / 8, 2, count)


def _skada(adapter: Any, x: np.ndarray, x_test: np.ndarray) -> np.ndarray:
    both, domain = np.r_[x, x_test], np.repeat([1, -2], [len(x), len(x_test)])
    return adapter.fit_transform(both, sample_domain=domain)[1]["sample_weight"][: len(x)]


def adapt_kliep(x: np.ndarray, x_test: np.ndarray) -> np.ndarray:
    model = KLIEP(gamma=list(0.5 / _widths(x, 5) ** 2), random_state=0, verbose=0)
    return model.fit_weights(x, x_test)


def adapt_iwc(x: np.ndarray, x_test: np.ndarray) -> np.ndarray:
    return IWC(random_state=0, verbose=0).fit_weights(x, x_test)


def densratio_ulsif(x: np.ndarray, x_test: np.ndarray) -> np.ndarray:
    np.random.seed(0)
    fit = densratio(x_test, x, method="uLSIF", sigma_range=list(_widths(x, 9)), verbose=False)
    return np.ravel(fit.compute_density_ratio(x))


def skada_kliep(x: np.ndarray, x_test: np.ndarray) -> np.ndarray:
    return _skada(KLIEPReweightAdapter(list(0.5 / _widths(x, 5) ** 2), random_state=0), x, x_test)


def skada_gaussian(x: np.ndarray, x_test: np.ndarray) -> np.ndarray:
    return _skada(GaussianReweightAdapter(), x, x_test)


def skada_kmm(x: np.ndarray, x_test: np.ndarray) -> np.ndarray:
    parts = np.array_split(x, -(-len(x) // KMM_ROWS))
    found = [_skada(KMMReweightAdapter(), part, x_test[:KMM_ROWS]) for part in parts]
    return np.concatenate([weights / weights.mean() for weights in found])


PEERS = [adapt_kliep, adapt_iwc, densratio_ulsif, skada_kliep, skada_gaussian, skada_kmm]


def timed(p: SimpleNamespace) -> Callable[[], dict]:
    """For `benchmarks.measure`: the peer named `p.peer`, on rows that need no scaling."""
    peer = next(peer for peer in PEERS if peer.__name__ == p.peer)
    return lambda: {"weights": peer(p.x, p.x_test)}


def main(folder: str) -> None:
    warnings.simplefilter("ignore")
    for source in sorted(Path(folder).glob("*.rows.npz")):
        target = source.with_name(source.name.replace(".rows.", ".peers."))
        if target.exists():
            continue
        x, x_test = np.load(source).values()
        both, found = np.r_[x, x_test], {}
        center, scale = both.mean(axis=0), np.where(np.ptp(both, axis=0) > 0, both.std(axis=0), 1)
        for peer in PEERS:
            try:
                found[peer.__name__] = peer((x - center) / scale, (x_test - center) / scale)
            except (ValueError, np.linalg.LinAlgError) as error:
                print(f"{peer.__name__} failed on {source.name}: {error}", file=sys.stderr)
                found[peer.__name__] = np.full(len(x), np.nan)
        np.savez(target, **found)


if __name__ == "__main__":
    main(sys.argv[1])

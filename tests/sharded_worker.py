"""One of two hosts: python sharded_worker.py PORT INDEX FOLDER. It holds half of the rows."""

import functools
import sys
from pathlib import Path

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec
from jaxlib import _jax

import shiftlab as sl
from shiftlab.errors import InputError

KERNELS = [sl.kernels.Gaussian(1.0), sl.kernels.Gaussian(3.0)]
SETTINGS = {
    "kmm": {"rank": 16},
    "ulsif": {"kernel": KERNELS, "centers": 16},
    "logistic": {"kernel": KERNELS[1], "penalty": 1.0, "centers": 16},
    "kliep": {"kernel": KERNELS[1], "centers": 16},
}


def refusal(estimator, *samples, **settings):
    try:
        estimator(*samples, **settings)
    except InputError as error:
        return str(error)
    return ""


def main(port, index, folder):
    # JAX has no option for this: the hosts' own channel would listen at the machine's name.
    channel = functools.partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")
    _jax.make_gloo_tcp_collectives = channel
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(address, 2, index, coordinator_bind_address=address)
    rows = NamedSharding(jax.make_mesh((2,), ("rows",)), PartitionSpec("rows"))
    whole = np.load(folder / "rows.npz")
    own = {name: np.split(array, 2)[index] for name, array in whole.items()}

    def spread(array):
        return jax.make_array_from_process_local_data(rows, array)

    x, y, found = spread(own["x"]), spread(own["y"]), {}
    for name, settings in SETTINGS.items():
        fit = getattr(sl.weights, name)(x, y, **settings)
        found[name] = fit.weights.addressable_data(0)
        found[f"{name} ratio"] = fit.ratio(own["x"])
    found["exact"] = refusal(sl.weights.kmm, x, y, ridge=0.0)
    found["apart"] = refusal(sl.weights.kmm, x, spread(own["y"] + 100), rank=16)
    broken = own["x"] * np.float32(np.nan if index else 1)
    found["nan"] = refusal(sl.weights.kmm, spread(broken), y, rank=16)
    for name, settings in list(SETTINGS.items())[index::2]:
        found[f"{name} alone"] = getattr(sl.weights, name)(*whole.values(), **settings).weights
    np.savez(folder / f"found-{index}.npz", **found)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))

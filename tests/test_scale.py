import os
import re
import socket
import subprocess
import sys

import jax
import numpy as np
import pytest
import sharded_worker
from scipy.spatial.distance import cdist

import shiftlab as sl
from shiftlab.errors import InputError
from shiftlab.models import large
from shiftlab.weights.parts import LARGE


def shifted(n, m):
    """The training rows come sorted, so that no block or shard looks like the whole."""
    rng = np.random.default_rng(0)
    x, y = (rng.standard_normal((rows, 2), np.float32) for rows in (n, m))
    return x[np.argsort(x[:, 0])], y + np.float32([0.5, 0])


def test_a_sum_in_blocks_keeps_its_digits():
    x = np.full((1_000_003, 1), 0.1, np.float32)
    total = sl.operators.sum_blocks(lambda x, mass: mass @ x, x, [np.ones(len(x), "f")], 100)
    np.testing.assert_allclose(total, x.sum(dtype=float), rtol=3e-6)


@pytest.mark.parametrize(("slack", "mean"), [(0.0, 1.0), (0.01, 0.99), (0.9, None)])
def test_large_kmm_meets_its_optimality_conditions(slack, mean):
    x, y = shifted(LARGE + 7, 500)
    ridge, bound = 300.0, 1.2
    fit = sl.weights.kmm(
        x, y, kernel=sl.kernels.Gaussian(1.0), rank=24, ridge=ridge, bound=bound, slack=slack
    )
    weights, centers = np.asarray(fit.weights, float), fit.function.witness.centers
    on_x, on_y, among = (
        np.exp(-cdist(a, centers, "sqeuclidean") / 2)
        for a in (fit.intake(x), fit.intake(y), centers)
    )
    among += 56 * np.finfo(np.float32).eps * np.eye(24)  # the features' own jitter
    witness = on_x @ np.linalg.solve(among, len(x) * on_y.mean(axis=0) - weights @ on_x)
    free = (weights > 0) & (weights < bound - 1e-6)
    constant = np.median((weights - 1 - witness / ridge)[free]) if mean else 0
    expected = np.clip(1 + witness / ridge + constant, 0, bound)
    assert 0.05 < free.mean() < 0.95
    assert np.abs(weights - expected).mean() < 2e-3
    assert weights.mean() == pytest.approx(mean or expected.mean(), abs=1e-3)


def test_large_kmm_doubles_its_rank_until_that_gains_little(monkeypatch):
    gains, ranks = iter([0.4, 0.01]), []

    def fit(method, *_, **__):
        ranks.append(method.features(10, large=True))
        return type("Fit", (), {"scores": next(gains), "scale": np.ones(10)})

    monkeypatch.setattr(sys.modules["shiftlab.weights.kmm"], "fit", fit)
    assert sl.weights.kmm(*shifted(5, 5)).scores == 0.01
    assert ranks == [192, 384]


def test_padding_into_the_large_path_changes_nothing():
    x, y = shifted(400, 300)
    settings, extra = sharded_worker.SETTINGS["ulsif"], (0, LARGE)
    small = sl.weights.ulsif(x, y, **settings)
    mask = np.pad(np.ones(len(x)), extra)
    padded = sl.weights.ulsif(np.pad(x, [extra, (0, 0)]), y, train_weights=mask, **settings)
    np.testing.assert_allclose(padded.scores, small.scores, atol=1e-3)
    np.testing.assert_allclose(padded.weights, np.pad(small.weights, extra), atol=1e-3)


def test_exact_kmm_is_refused_with_the_size_and_the_alternative():
    x = np.zeros((200_000, 1))
    with pytest.raises(InputError, match="200,000.*4.0e.10.*rank="):
        sl.weights.kmm(x, x, ridge=0.0)


@pytest.mark.parametrize(("width", "centers"), [(2.0, 48), (0.1, 600)])
def test_large_ridge_is_of_low_rank_only_where_that_is_enough(monkeypatch, width, centers):
    monkeypatch.setattr(sl.operators, "DENSE_BYTES", 0)
    monkeypatch.setattr(large, "RANKS", (48,))
    monkeypatch.setattr(large, "TRACED_RANK", 48)
    x, new = shifted(600, 50)
    y, weights = 3 + np.sin(x[:, 0]), np.arange(600) % 3
    fit = {"weights": weights, "kernel": sl.kernels.Gaussian(width)}
    model = sl.models.ridge(x, y, **fit)

    gram, across = (np.exp(-cdist(a, x, "sqeuclidean") / (2 * width**2)) for a in (x, new))
    system = np.block(
        [[weights[:, None] * gram + np.eye(600), weights[:, None]], [np.ones(600), 0]]
    )
    solved = np.linalg.solve(system, np.append(weights * y, 0))
    assert len(model.coef) == centers
    np.testing.assert_allclose(model.predict(new), across @ solved[:-1] + solved[-1], atol=1e-2)
    if centers == len(x):
        monkeypatch.setattr(sl.operators, "EXACT_ROWS", 500)
        with pytest.raises(InputError, match="far from low rank.*not 600.*rank="):
            sl.models.ridge(x, y, **fit)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="two processes would share one GPU")
def test_two_hosts_give_one_hosts_weights_and_exchange_no_rows(tmp_path):
    x, y = shifted(6000, 4000)
    np.savez(tmp_path / "rows.npz", x=x, y=y)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    old = jax.__version_info__ < (0, 11)  # these flags only shorten the compiles
    env = os.environ | {
        "no_grpc_proxy": "127.0.0.1",
        "JAX_ENABLE_COMPILATION_CACHE": "0",
        "JAX_DUMP_IR_TO": str(tmp_path / "programs"),
        "JAX_DUMP_IR_MODES": "stablehlo",
        "XLA_FLAGS": "--xla_backend_optimization_level=0"
        + " --xla_cpu_use_fusion_emitters=false" * old,
    }
    command = [sys.executable, sharded_worker.__file__, str(port)]
    hosts = [subprocess.Popen([*command, str(index), tmp_path], env=env) for index in range(2)]
    try:
        assert [host.wait(600) for host in hosts] == [0, 0]
    finally:
        for host in hosts:
            host.kill()

    found = [np.load(tmp_path / f"found-{index}.npz") for index in range(2)]
    for name in sharded_worker.SETTINGS:
        alone = {**found[0], **found[1]}[f"{name} alone"]
        for key in (name, f"{name} ratio"):
            both = np.concatenate([own[key] for own in found])
            np.testing.assert_allclose(both, alone, atol=1e-2, err_msg=key)
    for own in found:
        assert "several hosts" in str(own["exact"])
        assert "do not overlap" in str(own["apart"])
        assert "x_train must be finite" in str(own["nan"])

    programs = "".join(path.read_text() for path in (tmp_path / "programs").iterdir())
    sent = re.findall(r'"stablehlo.all_\w+".*?: \(tensor<([\dx]*)\w+>[^\n]*->', programs, re.DOTALL)
    sizes = [np.prod([int(n) for n in shape.split("x")[:-1]]) for shape in sent]
    assert 16**2 <= max(sizes) < 500  # a host has 2,000 rows or more

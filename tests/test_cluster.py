"""Trials on several devices, and on a Dask cluster of real processes on loopback."""

import json
import os
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import distributed
import jax
import pandas as pd
import pytest
from helpers import shiftlab

from shiftlab import devices, runner
from shiftlab.errors import InputError, ShiftlabError
from shiftlab.runner import parcel
from shiftlab.runner.experiment import Experiment

ROOT = Path(__file__).parents[1]
FILES = {
    "mine.py": """
import os
import signal
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from nearby import OFFSET
from shiftlab import factorize


class Rows(NamedTuple):
    x: np.ndarray


def load():
    return Rows(np.loadtxt(Path(__file__).with_name("rows.txt"))[:, None])


def trial(key, data, scale: Array):
    from toolbox.inner.noise import draw

    y = scale * draw(key, len(data.x)) + OFFSET
    coef = factorize.solve(data.x.T @ data.x * scale, y @ data.x)
    steps = jax.lax.while_loop(lambda v: v < 10, lambda v: v + abs(y[0]) + 0.1, 0.0)
    return {"line": {"error": coef[0], "steps": steps}}


def on_host(key, number, data, scale: float, fuse: str = "", needs: str = ""):
    if number == 5 and os.environ.get("WORKER") and os.path.exists(fuse):
        os.remove(fuse)
        os.kill(os.getpid(), signal.SIGKILL)
    if number == 7 and needs:
        Path(needs).read_text()
    if number == 3:
        raise ArithmeticError("three")
    return {"plain": {"error": scale * float(jax.random.normal(key)) + data.x.sum() + OFFSET}}


def figure(results):
    from matplotlib.figure import Figure

    return Figure()
""",
    "nearby.py": "from farther import OFFSET",
    "farther.py": "OFFSET = 1",
    "private.py": "PASSWORD = 'unrelated'",
    "toolbox/__init__.py": "import jax\nnormal = jax.random.normal",
    "toolbox/inner/noise.py": "from .. import normal\ndef draw(key, n): return normal(key, (n,))",
    "rows.txt": "0.1 0.7 1.3 2.9 3.1",
    "mine.yaml": "{trial: 'mine.py:trial', data: 'mine.py:load', figure: 'mine.py:figure',"
    " trials: 10, grid: {scale: [0.5, 2.0]}}",
}
PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"
ON_HOST = ["trial=mine.py:on_host", "vectorize=false"]
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)  # it is slow
    for name, text in FILES.items():
        (path := tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return tmp_path / "project" / "mine.yaml"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Two workers in fresh interpreters, with nothing that would restart one."""
    with (
        distributed.LocalCluster(
            n_workers=0, **LOOPBACK, scheduler_kwargs={"dashboard": False}
        ) as own,
        distributed.Client(own, set_as_default=False) as client,
    ):
        words = [sys.executable, "-m", "distributed.cli.dask_worker", own.scheduler_address]
        words += ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
        words += ["--nthreads", "2", "--no-nanny"]
        directory = tmp_path_factory.mktemp("worker")
        environment = {name: value for name, value in os.environ.items() if name != PREALLOCATE}
        options = {"cwd": directory, "env": environment | {"WORKER": "1"}}
        workers = [subprocess.Popen(words, **options) for _ in range(2)]
        try:
            client.wait_for_workers(2, timeout=120)
            yield own.scheduler_address, workers, directory
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def same(first, second):
    assert first.trials["value"].count() > 10
    pd.testing.assert_frame_equal(first.trials, second.trials, rtol=1e-10, atol=0)


def test_workers_need_none_of_the_users_files(config, cluster, tmp_path, monkeypatch):
    alone, pack = runner.run(config, tmp_path / "alone"), parcel.pack

    def pack_and_remove(experiment):
        packed = pack(experiment)
        assert b"unrelated" not in packed
        for path in config.parent.iterdir():
            if path.name != "mine.py":  # the run's folder takes its digest
                (shutil.rmtree if path.is_dir() else os.remove)(path)
        return packed

    monkeypatch.setattr(parcel, "pack", pack_and_remove)
    same(alone, runner.run(config, tmp_path / "spread", scheduler=cluster[0]))
    assert len(list(tmp_path.glob("spread/chunks/*"))) > 2


def test_a_parcel_keeps_its_own_modules_and_needs_the_same_versions(config, x64):
    def packed():
        return parcel.pack(Experiment(config, ON_HOST))

    before = packed()
    config.with_name("farther.py").write_text("OFFSET = 101")
    after = packed()
    shutil.rmtree(config.parent)
    values = [parcel.call(own, "run", (0, [0], 1))[0][0].value for own in (before, after, before)]
    assert values[1] - 100 == pytest.approx(values[0]) == values[2]
    with pytest.raises(InputError, match="started with shiftlab 0.0. Install the same"):
        parcel.call(pickle.dumps(("shiftlab 0.0", b"")), "run", ())


def test_a_file_that_a_worker_lacks_is_no_failed_trial(config, cluster, tmp_path):
    overrides, out = [*ON_HOST, f"needs={tmp_path / 'extra.txt'}"], tmp_path / "out"
    with pytest.raises(ShiftlabError, match="A worker failed with FileNotFoundError.*extra.txt"):
        runner.run(config, out, overrides=overrides, scheduler=cluster[0])
    (tmp_path / "extra.txt").touch()
    resumed = runner.run(config, out, overrides=overrides, chunk=4)
    same(resumed, runner.run(config, tmp_path / "alone", overrides=overrides))


def test_workers_reload_edited_modules_and_share_the_gpu(config, cluster, tmp_path, monkeypatch):
    address, _, shared_directory = cluster  # on the workers' sys.path
    monkeypatch.syspath_prepend(shared_directory)
    config.with_suffix(".py").write_text(
        FILES["mine.py"]
        + "def lazy(key, data, scale):\n"
        + f"    assert os.environ['{PREALLOCATE}'] == 'false'\n"
        + "    return {'plain': {'error': __import__('shared').VALUE + OFFSET}}\n"
    )

    def run_trials():
        overrides = ["trial=mine.py:lazy", "vectorize=false", "trials=2"]
        results = runner.run(config, tmp_path / "out", overrides=overrides, scheduler=address)
        return set(results.trials["value"]), results.execution.reused_count

    (shared_directory / "shared.py").write_text("VALUE = 10")
    assert [run_trials(), run_trials()] == [({11}, 0), ({11}, 4)]
    (shared_directory / "shared.py").write_text("VALUE = 20")
    assert run_trials() == ({21}, 0)
    config.with_name("farther.py").write_text("OFFSET = 2")
    assert run_trials() == ({22}, 0)


def test_a_killed_worker_loses_nothing(config, cluster, tmp_path):
    (address, workers, _), fuse = cluster, tmp_path / "fuse"
    fuse.touch()
    overrides = [*ON_HOST, f"fuse={fuse}"]
    with jax.threefry_partitionable(False):  # the workers must draw as this process does
        alone = runner.run(config, tmp_path / "alone", overrides=overrides)
        same(alone, runner.run(config, tmp_path / "out", overrides=overrides, scheduler=address))
    assert {worker.poll() for worker in workers} == {None, -9}
    assert alone.failures().to_dict() == {("", "ArithmeticError: three"): 2}


def test_a_missing_scheduler_or_dask_is_named(config, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="No Dask scheduler answers at 'post://127.0.0.1:1'"):
        runner.run(config, tmp_path / "out", scheduler="post://127.0.0.1:1")
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "shiftlab.runner.cluster")
    monkeypatch.delattr(runner, "cluster")
    with pytest.raises(InputError, match="needs distributed.*cluster extra"):
        runner.run(config, tmp_path / "out", scheduler="post://127.0.0.1:1")
    assert not (tmp_path / "out").exists()


def test_trials_spread_over_the_local_devices(config, tmp_path):
    alone = runner.run(config, tmp_path / "alone")
    with config.with_suffix(".py").open("a") as file:
        file.write(
            "def where(key, data, scale: Array):\n"
            "    place = {'device': {'index': jax.lax.axis_index('trials')}}\n"
            "    return trial(key, data, scale) | place\n"
        )
    words = "run", config, "--out", tmp_path / "out", "--set", "trial=mine.py:where"
    shiftlab(*words, "--device", "cpu", env=os.environ | {"JAX_NUM_CPU_DEVICES": "3"}, check=True)
    spread = runner.load(tmp_path / "out")
    assert spread.values("index", scale=2.0)["device"].tolist() == [0] * 4 + [1] * 4 + [2] * 2
    for metric in ("error", "steps"):
        pd.testing.assert_frame_equal(spread.values(metric), alone.values(metric), rtol=1e-10)
    assert json.loads((tmp_path / "out/run.json").read_text())["versions"][0]["device"] == "cpu"


def test_a_missing_device_is_named(config, tmp_path):
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = shiftlab("run", config, "--out", tmp_path / "out", "--device", "gpu", env=hidden)
    assert done.returncode == 1 and "--device gpu: JAX finds no such device" in done.stderr
    assert not (tmp_path / "out").exists()


def test_sizes_follow_an_accelerators_memory(monkeypatch):
    gpu = SimpleNamespace(memory_stats=lambda: {"bytes_limit": 60 * 2**30})
    monkeypatch.setattr(jax, "local_devices", lambda: [gpu])
    for backend, expected in (("gpu", 15 * 2**30), ("cpu", 7)):
        monkeypatch.setattr(jax, "default_backend", lambda backend=backend: backend)
        assert devices.budget(1 / 4, cpu=7) == expected


@pytest.mark.parametrize(
    ("environment", "process_count", "additions"),
    [
        ({}, 1, {PREALLOCATE: "false"}),
        ({}, 3, {PREALLOCATE: "false", "XLA_CLIENT_MEM_FRACTION": "0.25"}),
        ({PREALLOCATE: "true", "XLA_PYTHON_CLIENT_MEM_FRACTION": ".4"}, 2, {}),
    ],
)
def test_gpu_sharing_keeps_explicit_settings(monkeypatch, environment, process_count, additions):
    monkeypatch.setattr(os, "environ", dict(environment))
    devices.share_gpu_memory(process_count)
    assert os.environ == environment | additions


def test_no_solver_calls_the_host():
    calls = re.compile(r"_callback\(|debug\.(callback|print)|error_if\(")
    found = [path for path in ROOT.glob("shiftlab/**/*.py") if calls.search(path.read_text())]
    assert found == [ROOT / "shiftlab/detect/columns.py"]
    words = ["--device", "cpu", "--tiny", "--only", "loops", "--cases", "exact-kmm", "logistic"]
    printed = subprocess.check_output([sys.executable, ROOT / "scripts/gpu", *words], text=True)
    assert len(re.findall(r"\| [1-9]\d* \| 0 \|", printed)) == 2

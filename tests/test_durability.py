"""Kills, full disks and rival runs: nothing is lost or mixed."""

import errno
import os
import random
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import command

from shiftlab import files, runner
from shiftlab.errors import InputError

SCRIPT = """
import os, time
from pathlib import Path

CONFIG = {"trials": 6, "grid": {"scale": [1, 2]}, "vectorize": False}


def trial(key, number, scale):
    time.sleep(float(os.environ.get("PAUSE", 0)))
    if number == 4:
        raise RuntimeError("a failed trial")
    if number == 3 and Path(__file__).with_name("full").exists():
        raise OSError(28, "No space left on device")
    return {"plain": {"error": scale * number}}
"""


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)  # it is slow
    (path := tmp_path / "mine.py").write_text(SCRIPT)
    return path


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def outcome(folder):
    """Every file but the chunks, whose sizes may differ, and the lock."""
    assert not list(folder.rglob(f"*{files.PARTIAL}"))
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*.*")}


def undisturbed(script, *overrides):
    runner.run(script, folder := script.with_name(f"whole{overrides}"), overrides=overrides)
    return outcome(folder)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_resumes_to_the_same_files(script, out, stop):
    words, slow = command("run", script, "--out", out, "--chunk", 1), os.environ | {"PAUSE": "0.3"}
    with subprocess.Popen(words, env=slow, stderr=subprocess.PIPE, text=True) as process:
        while len(list(out.glob("chunks/*.json"))) < 3 and process.poll() is None:
            time.sleep(0.01)
        time.sleep(random.Random(stop).uniform(0, 0.3))
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1] and process.returncode
    (out / "chunks" / f".killed{files.PARTIAL}").write_text('{"point": 0, "rec')
    counts = []
    runner.run(script, out, progress=lambda done, _: counts.append(done))
    assert 3 <= counts[0] < counts[-1] == 12
    assert outcome(out) == undisturbed(script)


def test_the_disk_may_fill_at_any_write(script, out, monkeypatch):
    """Each attempt gets further than the last, until one finds room for all."""
    expected, room, left = undisturbed(script), 0, iter(())

    def fsync(descriptor):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    while not (out / "figure.pdf").exists():
        left, room = iter(range(room)), room + 1
        try:
            runner.run(script, out, chunk=3)
        except OSError as error:
            assert error.errno == errno.ENOSPC and error.filename.startswith(str(out))
    assert room > 5 and outcome(out) == expected


def test_a_full_disk_is_no_failed_trial(script, out):
    script.with_name("full").touch()
    with pytest.raises(OSError, match="No space"):
        runner.run(script, out, chunk=1)
    script.with_name("full").unlink()
    runner.run(script, out)
    assert outcome(out) == undisturbed(script)


@pytest.mark.parametrize("seeds", [(0, 0), (0, 1)])
def test_of_two_runs_into_one_folder_one_has_it(script, out, monkeypatch, seeds):
    hold, both, refused = files.hold, threading.Barrier(2, timeout=60), threading.Event()

    def hold_at_once(folder):
        both.wait()
        return hold(folder)

    def start(seed):
        try:
            runner.run(
                script, out, overrides=[f"seed={seed}"], progress=lambda *_: refused.wait(60)
            )
        except InputError as error:
            refused.set()
            return str(error)

    with monkeypatch.context() as patch, ThreadPoolExecutor(2) as pool:
        patch.setattr(files, "hold", hold_at_once)
        errors = list(pool.map(start, seeds))
    assert sorted(map(str, errors))[0].startswith("Another run is writing")
    assert outcome(out) == undisturbed(script, f"seed={seeds[errors.index(None)]}")


def test_a_file_is_replaced_as_it_was_set_up(tmp_path):
    (secret := tmp_path / "secret").touch(0o600)
    (link := tmp_path / "link").symlink_to(secret)
    files.write(link, "new")
    assert link.is_symlink() and secret.read_text() == "new" and not secret.stat().st_mode & 0o77
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        files.write(pipe, "new")
        assert reader.read() == "new"

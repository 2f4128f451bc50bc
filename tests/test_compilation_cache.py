"""The commands' compilation cache: its limits, and faults of its directory."""

import os
import subprocess
import sys

from shiftlab.cli import compilation_cache

SCRIPT = """
import os, resource, shutil
import jax, numpy
from jax.experimental.compilation_cache.compilation_cache import reset_cache
from shiftlab import files
from shiftlab.cli.start import start_jax

directory = files.cache("compiled")
events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event))

def restart_and_compile(factor):
    jax.clear_caches()
    reset_cache()
    events.clear()
    jax.config.update("jax_compilation_cache_dir", None)
    start_jax()
    assert jax.jit(lambda x: factor * x)(numpy.ones(1)).tolist() == [factor]
    return "/jax/compilation_cache/cache_hits" in events

assert "XLA_PYTHON_CLIENT_PREALLOCATE" not in os.environ
directory.mkdir(parents=True)
for index in range(2000):  # an unbounded cache has no access times
    (directory / f"old{index}-cache").write_bytes(bytes(100))
assert not restart_and_compile(2) and restart_and_compile(2)
assert os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"
assert 400 < len(list(directory.glob("*-cache"))) <= 500
assert 0 < jax.config.jax_compilation_cache_max_size and (directory / ".lockfile").exists()

(entry,) = directory.glob("jit*-cache")
entry.write_bytes(entry.read_bytes()[:100])
assert not restart_and_compile(2)

limits = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))  # as on a full disk
assert not restart_and_compile(3)
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
assert not restart_and_compile(4) and restart_and_compile(4)

shutil.rmtree(directory)
(directory / ".lockfile").mkdir(parents=True)  # no lock can be taken, as in a read-only directory
assert not restart_and_compile(4)

shutil.rmtree(directory)
directory.touch()
assert not restart_and_compile(4)
"""


def test_cache_faults_give_correct_results_and_no_warnings(tmp_path):
    prefixes = ("JAX_COMP", "JAX_PERSISTENT", "XLA_PYTHON_CLIENT")
    environment = {key: value for key, value in os.environ.items() if not key.startswith(prefixes)}
    environment |= {"XDG_CACHE_HOME": str(tmp_path), "JAX_PLATFORMS": "cpu"}
    arguments = [sys.executable, "-c", SCRIPT]
    process = subprocess.run(arguments, env=environment, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")


def test_explicit_cache_settings_are_kept(monkeypatch):
    config = compilation_cache.jax.config
    updates = {}
    monkeypatch.setattr(config, "update", updates.__setitem__)
    monkeypatch.setattr(type(config), "jax_compilation_cache_dir", "/own/cache")
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "5")
    monkeypatch.delenv("JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES", raising=False)
    compilation_cache.enable_compilation_cache()
    assert updates == {"jax_persistent_cache_min_entry_size_bytes": -1}

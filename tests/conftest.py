import gc
import os
from pathlib import Path

import jax
import pytest
from hypothesis import settings

from shiftlab import memory_maps

# Compiling takes most of the time, and this halves it. JAX reads the flags at its first use.
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true "
    "--xla_cpu_parallel_codegen_split_count=1",
)
os.environ["SHIFTLAB_OFFLINE"] = "1"  # no test, and no command that one starts, downloads data
jax.config.update("jax_numpy_rank_promotion", "raise")
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests in slow_tests.txt")


def pytest_collection_modifyitems(config, items):
    """Skip the tests whose id starts with a line of slow_tests.txt, unless --slow is given."""
    if config.getoption("--slow"):
        return
    prefixes = tuple(Path(__file__).with_name("slow_tests.txt").read_text().splitlines())
    slow_items = [item for item in items if item.nodeid.startswith(prefixes)]
    config.hook.pytest_deselected(items=slow_items)
    items[:] = [item for item in items if not item.nodeid.startswith(prefixes)]


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests, and the commands that they start, out of the user's own cache."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def reserve_memory_maps(request):
    """Keep the memory-map guard from clearing JAX's caches within a test that counts compiles."""
    counts_compiles = any(word in request.node.name for word in ("compile", "retrace"))
    if counts_compiles and memory_maps.MAPS_PATH.exists() and memory_maps.count_maps() > 22_000:
        jax.clear_caches()
        gc.collect()


@pytest.fixture
def real_data():
    """Tests never download: without SHIFTLAB_DATA they are skipped, which CI does not allow."""
    folder = os.environ.get("SHIFTLAB_DATA")
    if not folder or not os.path.isdir(os.path.join(folder, "uci")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("SHIFTLAB_DATA has no uci folder")

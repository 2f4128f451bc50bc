"""A plan as bytes, with its code and data, and a worker's side of running it."""

import contextlib
import dataclasses
import functools
import importlib
import pickle
import uuid
from collections.abc import Iterator
from typing import Any

import cloudpickle
import jax

from shiftlab.errors import InputError
from shiftlab.runner import libraries, sources, trials
from shiftlab.runner.dependencies import Dependencies
from shiftlab.runner.engine import execute_job
from shiftlab.runner.experiment import Experiment, Plan
from shiftlab.runner.imports import ImportScope

FATAL = (ImportError, OSError, MemoryError)
"""What a worker lacks says nothing of a trial, so these stop the run and are not stored."""


def pack(experiment: Experiment) -> bytes:
    """All that a worker needs, so that it reads none of this machine's files."""
    config = experiment.config
    needed = {sources.split(own)[0] for own in (config.trial, config.data) if own}
    directories = dict.fromkeys(path.parent for path in experiment.modules)
    with experiment.scope.activate(hash_files=False):
        code = sources.gather(needed, experiment.initial_dependencies.modules, directories)
        try:
            inputs = cloudpickle.dumps((config, experiment.arguments, experiment.data))
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(
                f"What {config.data} returns cannot be sent to workers: {error}"
            ) from None
    file, function = sources.split(config.trial)
    trial = sources.module_name(file), function
    random = jax.default_prng_impl.value, jax.threefry_partitionable.value
    run_id = uuid.uuid4()  # so that a worker imports its own modules anew for each run
    content = pickle.dumps((run_id, code, random, trial, inputs))
    return pickle.dumps((_describe_software(experiment.scope.libraries), content))


def call(parcel: bytes, function: str, job: tuple) -> tuple[Any, Dependencies]:
    """`execute_job` for the plan in `parcel`."""
    with (opened := _open(parcel)).active():
        return execute_job(opened.plan, function, job)


def describe(count: int) -> tuple[int, dict[str, str], dict[str, str]]:
    """This worker's chunk for that many trials, its versions, and those of all its libraries."""
    return trials.default_chunk(count), trials.versions(), libraries.scan_libraries().versions


def _describe_software(installed: libraries.Libraries) -> str:
    """What must be the same on a worker: shiftlab's source and JAX."""
    return f"shiftlab {installed.versions['shiftlab']} and jax {jax.__version__}"


@dataclasses.dataclass
class _Opened:
    scope: ImportScope
    random: tuple[str, bool]
    trial: tuple[str, str]
    inputs: bytes

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        """The sender's random numbers, in float64."""
        with (
            jax.enable_x64(True),
            jax.default_prng_impl(self.random[0]),
            jax.threefry_partitionable(self.random[1]),
        ):
            yield

    @functools.cached_property
    def plan(self) -> Plan:
        with self.scope.activate():
            trial = getattr(importlib.import_module(self.trial[0]), self.trial[1])
            config, arguments, data = pickle.loads(self.inputs)
        return Plan(config, trial, arguments, data, self.scope, FATAL)


@functools.lru_cache(maxsize=2)
def _open(parcel: bytes) -> _Opened:
    expected, content = pickle.loads(parcel)
    if expected != (actual := _describe_software(libraries.scan_libraries())):
        raise InputError(
            f"A worker has {actual}, but the run was started with {expected}. Install the same "
            "versions on every machine, and restart the workers."
        )
    _, code, *rest = pickle.loads(content)
    return _Opened(ImportScope(code), *rest)

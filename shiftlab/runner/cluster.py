"""Trials on a Dask cluster. Workers only compute; the process that started the run stores."""

import contextlib
import itertools
import logging
import math
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from typing import Any

from shiftlab.errors import InputError, ShiftlabError
from shiftlab.runner.engine import Engine
from shiftlab.runner.experiment import Experiment

try:
    import dask
    import distributed

    from shiftlab.runner import parcel
except ModuleNotFoundError as error:
    raise InputError(
        f"A run on a cluster needs {error.name}. Install shiftlab with its cluster extra: "
        'pip install ".[cluster]" in a clone.'
    ) from None

IN_FLIGHT = 4096
"""The most chunks that the scheduler holds at a time."""

RESUME = "Finished trials are stored: run the same command again to go on."


@contextlib.contextmanager
def connect(address: str) -> Iterator[distributed.Client]:
    """A client of the scheduler at `address`. Leaving cancels its work, and stops no worker."""
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address!r}: {error}") from None
    with client:
        yield client


class Cluster(Engine):
    """Each job is a task. Dask gives the tasks of a worker that dies to another."""

    def __init__(self, experiment: Experiment, client: distributed.Client) -> None:
        super().__init__(experiment)
        self._client = client
        # A task, since scattered data would be lost with the workers that hold it.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            key = f"experiment-{uuid.uuid4().hex}"
            self._parcel = client.submit(bytes, parcel.pack(experiment), key=key)
        if not client.nthreads():
            logging.getLogger("shiftlab").warning("Waiting for a worker to join the cluster.")
        description = _result(self._submit("describe", experiment.config.trials))
        self._most, self._versions, self.library_versions = description

    def chunk(self) -> int:
        """Small enough to keep every worker busy. Plain Python gains nothing from large ones."""
        config = self.plan.config
        pieces = 4 * max(len(self._client.nthreads()), 1) if config.vectorize else IN_FLIGHT
        return min(self._most, math.ceil(sum(map(config.trials_at, config.points)) / pieces))

    def versions(self) -> dict[str, str]:
        return self._versions

    def _execute_jobs(self, function: str, jobs: Iterable[tuple]) -> Iterator[tuple[tuple, Any]]:
        running: dict[Any, tuple] = {}
        jobs, finished = iter(jobs), distributed.as_completed(loop=self._client.loop)
        while True:
            for job in itertools.islice(jobs, IN_FLIGHT - len(running)):
                future = self._submit("call", self._parcel, function, job)
                running[future.key] = job
                finished.add(future)
            if not running:
                return
            future = next(finished)
            yield running.pop(future.key), _result(future)

    def _submit(self, name: str, *arguments: Any) -> distributed.Future:
        return self._client.submit(_task(name), *arguments, key=f"trials-{uuid.uuid4().hex}")


def _task(name: str) -> Callable:
    """`parcel.<name>`, pickled by value, so that the scheduler need not import JAX to read it."""

    def task(*arguments: Any) -> Any:
        from shiftlab import devices

        devices.share_gpu_memory()
        from shiftlab.runner import parcel

        return getattr(parcel, name)(*arguments)

    return task


def _result(future: distributed.Future) -> Any:
    try:
        return future.result()
    except distributed.KilledWorker:
        raise ShiftlabError(
            "Several workers in turn died on the same trials. Their logs say why; if memory ran "
            f"out, lower --chunk. {RESUME}"
        ) from None
    except CancelledError:
        raise ShiftlabError(f"The scheduler stopped, or cancelled the run. {RESUME}") from None
    except parcel.FATAL as error:
        raise ShiftlabError(
            f"A worker failed with {type(error).__name__}: {error}\nWorkers get the experiment's "
            "Python files and what its `data` function returns. Packages and other files must be "
            f"on their machines. {RESUME}"
        ) from error

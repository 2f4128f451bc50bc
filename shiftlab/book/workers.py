"""Tasks in spawned processes, where a crash ends one task and compiled programs do not pile up."""

import contextlib
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Generator
from functools import partial
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple, cast

from shiftlab.errors import ShiftlabError

LIFETIME = 60.0
"""The CPU seconds after which a worker is replaced, once its task ends. A start costs about 3."""

MOST_JOBS = 4
"""The default limit on workers, each of which may take 4 GB for its trials."""

Task = Callable[[Callable[..., None]], Any]
"""It gets a function to report progress with."""


class Progress(NamedTuple):
    done: int
    total: int


class Ended(NamedTuple):
    """A task's return value, or how its process died."""

    value: Any = None
    death: str = ""
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    spent: bool = True


def suitable_jobs(prepare: Callable[[], object]) -> int:
    """A worker for each core, or one for an accelerator. Raises what `prepare` does.

    A worker finds that out, so that this process holds no part of the accelerator.
    """
    [(_, ended)] = run({"": partial(_backend, prepare)}, 1)
    if isinstance(found := cast(Ended, ended).value, ShiftlabError):
        raise found
    return min(_cores(), MOST_JOBS) if found == "cpu" else 1


def _backend(prepare: Callable[[], object], progress: Callable) -> str | ShiftlabError:
    import jax

    try:
        prepare()
    except ShiftlabError as error:
        return error
    return jax.default_backend()


def _cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run(
    tasks: dict[str, Task], jobs: int, reuse: bool = True
) -> Generator[tuple[str, Progress | Ended]]:
    """Start the tasks in order, `jobs` at a time, and yield each one's name with its news.

    Without `reuse`, each has a new process. Closing the iterator ends the workers.
    """
    waiting = list(tasks.items())
    process_count = min(jobs, len(tasks))
    idle: list[_Worker] = []
    busy: dict[Any, tuple[str, _Worker]] = {}
    try:
        while waiting or busy:
            while waiting and len(busy) < jobs:
                name, task = waiting.pop(0)
                worker = idle.pop() if idle else _Worker(process_count)
                busy[worker.pipe] = name, worker
                worker.give(task)
            for pipe in wait(list(busy)):
                name, worker = busy[pipe]
                if isinstance(news := worker.news(), Ended):
                    del busy[pipe]
                    if news.spent or not (reuse and waiting):
                        worker.end()
                    else:
                        idle.append(worker)
                yield name, news
    finally:
        for worker in [*idle, *(worker for _, worker in busy.values())]:
            worker.end()


class _Worker:
    def __init__(self, process_count: int) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, other = context.Pipe()
        self._process = context.Process(target=_serve, args=(other, process_count))
        self._process.start()
        other.close()

    def give(self, task: Task) -> None:
        with contextlib.suppress(ConnectionError):  # `news` tells of a death
            self.pipe.send(task)

    def news(self) -> Progress | Ended:
        try:
            return self.pipe.recv()
        except (EOFError, OSError):
            self._process.join()
            code = self._process.exitcode or 0
            how = signal.strsignal(-code) if code < 0 else f"exit status {code}"
            return Ended(death=f"Its process died ({how}). If memory ran out, use --jobs 1.")

    def end(self) -> None:
        self._process.kill()
        self._process.join()
        self.pipe.close()


def _serve(pipe: Connection, process_count: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    threading.Thread(target=_follow_parent, daemon=True).start()
    thread_count = max(_cores() // process_count, 1)
    os.environ.setdefault("OMP_NUM_THREADS", str(thread_count))  # BLAS threads spin as they wait
    from shiftlab import devices

    devices.share_gpu_memory(process_count)
    with contextlib.suppress(EOFError):
        while True:
            task, wall, cpu = pipe.recv(), time.perf_counter(), time.process_time()
            value = task(lambda *counts: pipe.send(Progress(*counts)))
            took = time.perf_counter() - wall, time.process_time() - cpu
            pipe.send(Ended(value, "", *took, spent=time.process_time() > LIFETIME))


def _follow_parent() -> None:
    """Die with a parent that is killed, and so free the run's folder for the next start."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)

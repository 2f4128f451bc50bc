"""Every public method beside its fastest peer. Each `*_cases` module here lists its `CASES`.

The peers' environment has no shiftlab, and shiftlab's has no peers. So these modules import only
NumPy and SciPy, and each call is handed the library that it needs, already imported.
"""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace as Problem
from typing import Any

import numpy as np

from benchmarks.width import data

SIZES = (200, 5000, 100_000)
AREAS = sorted(path.stem for path in Path(__file__).parent.glob("*_cases.py"))


@dataclass(frozen=True)
class Side:
    """One library's way to do a job.

    Attributes:
        call: From the module `library` and the problem to an array: the part that is timed.
        name: How the table names a peer.
        setup: Changes the problem in place beforehand, such as by fitting a model to ask.
        most: The most rows that it is given: beyond, it refuses or would take minutes.
        packages: The file that lists a peer's packages.
    """

    call: Callable[[Any, Problem], Any]
    name: str = "shiftlab"
    library: str = "shiftlab"
    setup: Callable[[Any, Problem], Any] = lambda library, problem: None
    most: int = SIZES[-1]
    packages: str = "peers.txt"


@dataclass(frozen=True)
class Case:
    """A job for a public method.

    Attributes:
        method: Its name under `sl`, and any variant after a comma.
        error: Of a side's result, against a truth that the problem holds. Without one, the table
            shows how far our result is from the peer's.
    """

    method: str
    ours: Side
    peers: list[Side]
    interface: str = "Python"
    problem: Callable[[int], Problem] = data.clusters
    error: Callable[[Problem, np.ndarray], float] | None = None


def cases(area: str) -> list[Case]:
    return importlib.import_module(f"benchmarks.width.{area}").CASES

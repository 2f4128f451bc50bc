"""The commands on two files, as whole processes, and the steps of theirs that have a function."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace as Problem
from typing import Any

import numpy as np

from benchmarks.width import SIZES, Case, Side, data

BASELINES = "benchmarks.width.commands_baselines"
DIAGNOSIS = "pandas, SciPy and scikit-learn: the same steps"


def _frames(p: Problem, mixed: bool) -> None:
    """A mixed table also has a column of text, one of dates and one with blanks."""
    import pandas as pd

    p.frames = []
    for x, y, label in ((p.x, p.y, p.label), (p.x_test, p.y_test, p.label_test)):
        frame = pd.DataFrame(x.round(6)).add_prefix("x").assign(y=np.where(label, "yes", "no"))
        if mixed:
            frame["x0"] = np.array([*"abcdefgh"])[(2 * x[:, 0] + 4).clip(0, 7).astype(int)]
            frame["x1"] = (np.datetime64("2024-06-01") + (50 * x[:, 1]).astype(int)).astype(str)
            frame["x2"] = frame["x2"].where(y < 1)
        p.frames.append(frame)


def _files(p: Problem, mixed: bool = False) -> None:
    _frames(p, mixed)
    p.folder = tempfile.TemporaryDirectory()  # it lasts as long as the problem
    p.files = [Path(p.folder.name, name) for name in ("train.csv", "test.csv")]
    for frame, path in zip(p.frames, p.files, strict=True):
        frame.to_csv(path, index=False)


def _process(p: Problem, *words: str) -> str:
    """What `python -m` prints. Its compilation cache is empty at the problem's first call."""
    own = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    own |= {"XDG_CACHE_HOME": p.folder.name}
    command = [sys.executable, "-m", *words, *p.files]
    return subprocess.run(command, env=own, check=True, capture_output=True, text=True).stdout


def _side(words: list[str], read: Callable, name: str = "shiftlab", most: int = SIZES[-1]) -> Side:
    return Side(lambda _, p: read(_process(p, *words)), name, "json", lambda _, p: _files(p), most)


def _column(printed: str) -> np.ndarray:
    return np.array(printed.split()[1:], float)


def _weights(method: str, peer: str, most: int = 5000) -> Case:
    words = ["shiftlab", "weights", "--target=y", f"--method={method}"]
    ours = _side(words, _column, most=most if method == "kde" else SIZES[-1])
    theirs = _side([BASELINES, method], _column, f"pandas and {peer}", most)
    name = f"shiftlab weights --method {method}"
    return Case(name, ours, [theirs], "command line", error=data.weight_error)


def _estimate(printed: str) -> float:
    import json

    return json.loads(printed)["baseline"]["test"]["value"]


def _tables(method: str, ours: Callable, theirs: Callable, peer: str, mixed: bool) -> Case:
    def setup(_: Any, p: Problem) -> None:
        _files(p, mixed)

    kind = "text, dates and blanks" if mixed else "numbers"
    peers = [Side(theirs, peer, BASELINES, setup)]
    return Case(f"tables.{method}, {kind}", Side(ours, "shiftlab", "shiftlab.tables", setup), peers)


def _read_and_encode(tables: Any, p: Problem) -> np.ndarray:
    return tables.encode(*map(tables.read, p.files), target="y").train


CASES = [
    _weights("estimate", "scikit-learn: Nystroem, LogisticRegression", SIZES[-1]),
    _weights("kmm", "skada"),
    _weights("kliep", "skada"),
    _weights("ulsif", "densratio"),
    _weights("logistic", "scikit-learn: Nystroem, LogisticRegressionCV"),
    _weights("kde", "NumPy: the same search"),
    Case(
        "shiftlab diagnose",
        _side(["shiftlab", "diagnose", "--target=y", "--json"], _estimate),
        [_side([BASELINES, "diagnose"], float, DIAGNOSIS)],
        "command line",
    ),
    Case(
        "diagnose",
        Side(
            lambda sl, p: sl.diagnose(*p.frames, target="y").baseline.test.value,
            setup=lambda _, p: _frames(p, False),
        ),
        [
            Side(
                lambda b, p: b.diagnose(*p.frames),
                DIAGNOSIS,
                BASELINES,
                lambda _, p: _frames(p, False),
            )
        ],
    ),
    *(
        case
        for mixed in (False, True)
        for case in (
            _tables(
                "read and encode",
                _read_and_encode,
                lambda b, p: b.encode(*map(b.read, p.files))[0],
                "pandas: read_csv, get_dummies",
                mixed,
            ),
            _tables(
                "encode",
                lambda tables, p: tables.encode(*p.frames, target="y").train,
                lambda b, p: b.encode(*p.frames)[0],
                "pandas: get_dummies",
                mixed,
            ),
        )
    ),
]

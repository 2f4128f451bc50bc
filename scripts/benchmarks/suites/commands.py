"""`shiftlab weights` and `diagnose`: the time of the whole process, and how often it is right."""

import collections
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import shiftlab as sl
from benchmarks.harness import head, row

TRIALS = 50


def _table(rows: int, columns: int, shift: float, mixed: bool) -> pd.DataFrame:
    """Normal columns, three of them shifted. A mixed table has text, a date and blanks too."""
    random = np.random.default_rng([rows, int(shift > 0)])
    x = random.normal(size=(rows, columns - 1)) + shift * (np.arange(columns - 1) < 3)
    table = pd.DataFrame(x).add_prefix("x")
    if mixed:
        for name in ("x2", "x3", "x4"):
            table[name] = pd.cut(table[name].clip(-2, 2), 8, labels=[*"abcdefgh"]).astype(str)
        table["x5"] = pd.Timestamp("2024-06-01") + pd.to_timedelta((50 * x[:, 5]).round(), "D")
        table["x6"] = table["x6"].where(random.random(rows) > 0.1)
    label = random.random(rows) < expit(x[:, 0] ** 2 - x[:, 1] - 1)
    return table.assign(y=np.where(label, "yes", "no"))


def _files(folder: Path, rows: int, columns: int, kind: str, mixed: bool = False) -> list[Path]:
    paths = [folder / f"{name}.{kind}" for name in ("train", "test")]
    for path, shift in zip(paths, (0, 0.5), strict=True):
        table = _table(rows, columns, shift, mixed)
        getattr(table, f"to_{kind.replace('xlsx', 'excel')}")(path, index=False)
    return paths


def _run(command: str, paths: list[Path], cache: Path) -> float:
    own = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    words = [command, *paths, "--target", "y", "--out", paths[0].with_name("out")]
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "shiftlab", *words],
        env=own | {"JAX_COMPILATION_CACHE_DIR": str(cache)},
        check=True,
        capture_output=True,
    )
    return time.perf_counter() - start


def _times(cases: dict[str, tuple]) -> None:
    """The cases share one cache, which starts empty, and run in order."""
    head("files", "weights: first run, s", "again, s", "diagnose: first run, s", "again, s")
    with tempfile.TemporaryDirectory() as name:
        for case, shape in cases.items():
            paths, cells = _files(Path(name), *shape), []
            for command in ("weights", "diagnose"):
                cells += [f"{_run(command, paths, Path(name, command)):.1f}" for _ in range(2)]
            row(case, *cells)


def _draw(case: str, random: np.random.Generator, rows: int, test: bool) -> pd.DataFrame:
    x = random.normal(size=(rows, 5))
    if case == "class shares":
        y = random.random(rows) < (0.6 if test else 0.3)
        x[:, :2] += y[:, None]
    elif case == "classes, no shift":
        y = random.random(rows) < expit(2 * x[:, 0])
    elif case == "classes, shifted":
        x[:, 1] += 0.75 * test
        y = random.random(rows) < expit(2 * x[:, 0] * expit(-2 * x[:, 1]))
    else:
        x[:, 0] += 0.75 * test
        y = x[:, 0] ** (2 if case == "curved target" else 1) + x[:, 1] + random.normal(size=rows)
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def _verdicts() -> None:
    cases = (
        "classes, no shift",
        "classes, shifted",
        "class shares",
        "linear target",
        "curved target",
    )
    names = ("shift found", "overlap doubted", "class shares fit", "labels agree", "advice")
    head(f"case, {TRIALS} trials", *names)
    for number, case in enumerate(cases):
        random, counts, advice = np.random.default_rng(number), np.zeros(4, int), []
        for _ in range(TRIALS):
            found = sl.diagnose(*(_draw(case, random, 500, t) for t in (False, True)), target="y")
            fits, agree = bool(found.prior and found.prior.fits), found.answers[-1].tone == "good"
            counts += [found.shift.found, found.overlap.status != "full", fits, agree]
            advice.append(found.advice)
        tally = collections.Counter(advice).most_common()
        row(case, *counts, ", ".join(f"{word} {count}" for word, count in tally))


CASES = {
    "target": lambda: _times(
        {"10,000 × 20, CSV": (10_000, 20, "csv"), "then 11,500 × 23": (11_500, 23, "csv")}
    ),
    "mixed": lambda: _times({"10,000 × 20, CSV with text": (10_000, 20, "csv", True)}),
    "xlsx": lambda: _times({"10,000 × 20, xlsx": (10_000, 20, "xlsx")}),
    "large": lambda: _times({"200,000 × 20, Parquet": (200_000, 20, "parquet")}),
    "verdicts": _verdicts,
}


def main(peers: Path | None, only: list[str]) -> None:
    """No peer has such commands."""
    for case in only or CASES:
        CASES[case]()

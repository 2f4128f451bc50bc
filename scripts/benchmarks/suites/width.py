"""Every public method at 200, 5,000 and 100,000 rows beside its fastest peer, the worst first.

`--only` takes the starts of methods' names, and numbers of rows.
"""

import itertools
import json
import math
import pickle
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import HERE, head, peers_python, row
from benchmarks.width import AREAS, SIZES, Case, cases

Job = tuple[str, int, int, int]
"""The area, the case's number in it, the side's (0 is ours) and the rows."""


def main(peers: Path | None, only: list[str]) -> None:
    sizes = [size for size in SIZES if str(size) in only] or list(SIZES)
    starts = tuple(word for word in only if not word.isdigit()) or ("",)
    lines = []
    for area in AREAS:
        chosen = {n: case for n, case in enumerate(cases(area)) if case.method.startswith(starts)}
        runs = dict(_run(area, chosen, sizes, peers))
        for number, case in chosen.items():
            sides = range(1 + len(case.peers))
            own = {size: [runs.get((area, number, side, size)) for side in sides] for size in sizes}
            lines.append(_line(case, own))
            print(*lines[-1][1], sep=" | ", file=sys.stderr)
    head("Method", "Interface", "Peer", *(f"{size:,} rows" for size in sizes), "Accuracy")
    for _, cells in sorted(lines):
        row(*cells)


def _run(
    area: str, chosen: dict[int, Case], sizes: list[int], peers: Path | None
) -> Iterator[tuple[Job, dict]]:
    """Our side of an area in one process, and then its peers in another."""
    jobs: dict[Path | str, list[Job]] = defaultdict(list)
    for (number, case), rows in itertools.product(chosen.items(), sizes):
        for place, side in enumerate([case.ours, *case.peers]):
            python = sys.executable if place == 0 else peers and peers_python(peers, side.packages)
            if python and rows <= side.most:
                jobs[python].append((area, number, place, rows))
    for python, own in jobs.items():
        with tempfile.TemporaryDirectory() as folder:
            source, target = Path(folder, "jobs.json"), Path(folder, "out.pickle")
            source.write_text(json.dumps(own))
            command = [python, "-m", "benchmarks.width.worker", source, target]
            done = subprocess.run(command, cwd=HERE.parent, capture_output=True, text=True)
            if done.returncode:
                sys.exit(f"{area} failed:\n{done.stderr}")
            yield from zip(own, pickle.loads(target.read_bytes()), strict=True)


def _line(case: Case, runs: dict[int, list[dict | None]]) -> tuple[float, list[str]]:
    """The lowest ratio and the row. Accuracy is at the most rows that both sides ran."""
    ratios, names, cells, accuracy = [math.inf], [], [], ""
    for rows, (ours, *theirs) in runs.items():
        if ours is None:
            cells.append("too large")
            continue
        times = f"{_digits(ours['warm'] * 1000)} ms, first {ours['first']:.1f} s"
        ran = [pair for pair in zip(case.peers, theirs, strict=True) if pair[1]]
        if not ran:
            cells.append(f"no peer: {times}")
            continue
        side, peer = min(ran, key=lambda pair: pair[1]["warm"])
        ratios.append(peer["warm"] / ours["warm"])
        names.append(side.name)
        mark = "**" if ratios[-1] < 1 else ""
        cells.append(f"{mark}{_digits(ratios[-1])}×{mark}: {times}")
        accuracy = _accuracy(case, rows, ours["result"], peer["result"])
    peer_names = "; ".join(dict.fromkeys(names))
    return min(ratios), [f"`{case.method}`", case.interface, peer_names, *cells, accuracy]


def _accuracy(case: Case, rows: int, ours: np.ndarray, theirs: np.ndarray) -> str:
    if case.error:
        problem = case.problem(rows)
        return f"error {case.error(problem, ours):.3g}, peer's {case.error(problem, theirs):.3g}"
    ours, theirs = (np.asarray(result, float).ravel() for result in (ours, theirs))
    apart = np.linalg.norm(ours - theirs) / (np.linalg.norm(theirs) or 1)
    return f"within {apart:.0e}" if apart else "equal"


def _digits(value: float) -> str:
    """Two significant digits, with no exponent."""
    return f"{float(f'{value:.2g}'):,g}"

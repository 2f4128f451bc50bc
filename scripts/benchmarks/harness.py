"""Running one side of a comparison in a process of its own, and printing the table."""

import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent


def peers_python(folder: Path, wanted: str = "peers.txt") -> Path:
    """The interpreter of an environment with the packages of `wanted`, made on first use."""
    python, stamp = folder / "bin" / "python", folder / f"installed-{wanted}"
    packages = (HERE / wanted).read_text()
    if not python.exists():
        venv.create(folder, with_pip=True)
    if not stamp.exists() or stamp.read_text() != packages:
        subprocess.run([python, "-m", "pip", "install", "-q", "-r", HERE / wanted], check=True)
        stamp.write_text(packages)
    return python


def measure(python: Path | str, function: str, inputs: dict) -> dict:
    """Run `function` in a fresh process, so that its first call and its memory are its own."""
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "in.npz"), Path(folder, "out.npz")
        np.savez(source, **inputs)
        command = [python, "-m", "benchmarks.measure", function, source, target]
        done = subprocess.run(command, cwd=HERE.parent, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{function} failed:\n{done.stderr}")
        return dict(np.load(target))


def head(*names: str) -> None:
    print()
    row(*names)
    print("|---" * len(names) + "|")


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)

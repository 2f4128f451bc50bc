"""The commands that list and run experiments."""

import contextlib
import errno
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shiftlab import catalog
from shiftlab.cli.start import DeviceOption, start_jax
from shiftlab.errors import InputError

if TYPE_CHECKING:
    from rich.progress import Progress

    from shiftlab.runner import Results

SchedulerOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run the trials on this Dask cluster.")
]


@contextlib.contextmanager
def progress_bar() -> Iterator["Progress"]:
    """Bars on the standard error. They leave nothing behind but, after a stop, how to go on."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress, TextColumn

    name = TextColumn("{task.description}", markup=False)
    columns = (name, *Progress.get_default_columns()[1:], MofNCompleteColumn())
    console, shared = Console(stderr=True), sys.stdout.isatty()
    try:
        with Progress(*columns, console=console, transient=True, redirect_stdout=shared) as bar:
            yield bar
    except (KeyboardInterrupt, OSError) as stop:
        if isinstance(stop, KeyboardInterrupt) or stop.errno in (errno.ENOSPC, errno.EDQUOT):
            print("Stopped. The same command goes on from the stored trials.", file=sys.stderr)
        raise


def list_configs() -> None:
    """Show the built-in experiments."""
    from ruamel.yaml import YAML

    for name, path in catalog.configs().items():
        print(f"{name:<18} {YAML(typ='safe').load(path)['title']}")


def run(
    config: Annotated[
        str, typer.Argument(metavar="NAME_OR_FILE", help="A built-in name, or a .yaml or .py file.")
    ],
    out: Annotated[
        Path | None, typer.Option(help="The results' folder; by default runs/NAME.")
    ] = None,
    trials: Annotated[int | None, typer.Option(min=1, help="The number of trials.")] = None,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change the config.")
    ] = None,
    chunk: Annotated[int | None, typer.Option(min=1, help="The most trials at once.")] = None,
    device: DeviceOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Run an experiment, or finish one that was stopped."""
    out = out or Path("runs", catalog.find(config).stem)
    start_jax(device)
    from shiftlab import runner

    with progress_bar() as bar:
        task = bar.add_task("Trials", total=None)
        results = runner.run(
            config,
            out,
            overrides=[*(overrides or []), *([] if trials is None else [f"trials={trials}"])],
            chunk=chunk,
            scheduler=scheduler,
            progress=lambda done, total: bar.update(task, completed=done, total=total),
        )
    _show(results)
    print(results.execution)
    print(f"Results are in {out}")
    if results.summary["mean"].isna().all():
        raise InputError("Every trial failed.")


def _show(results: "Results") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    from shiftlab.runner import render

    console = Console(width=None if sys.stdout.isatty() else 1000)
    for name, (head, *rows) in render.tables(results):
        columns = (Column(Text(cell.text), overflow="fold") for cell in head)
        table = Table(*columns, title=Text(name), title_justify="left", box=box.SIMPLE_HEAD)
        for row in rows:
            table.add_row(*(Text(cell.text, "bold" if cell.bold else "") for cell in row))
        console.print(table)
    for (method, status), count in results.failures().items():
        print(f"{method or 'All methods'}: {count} trials failed, and are in no mean ({status})")
    for line in render.verdicts(results):
        print(line)

"""The command line. Commands import what they need, so that `--help` starts without JAX."""

import io
import sys
from typing import Annotated

import typer

import shiftlab
from shiftlab.cli import book, experiments, two_tables
from shiftlab.errors import ShiftlabError

__all__ = ["app", "main"]

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.command("list")(experiments.list_configs)
app.command()(experiments.run)
app.command()(book.book)
app.command()(two_tables.weights)
app.command()(two_tables.diagnose)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"shiftlab {shiftlab.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Learning under dataset shift."""


def main() -> None:
    """Run the command line. An error that a user can put right is a message, not a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a column's name need not fit the terminal
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="shiftlab")
    except (ShiftlabError, OSError) as error:
        sys.exit(f"Error: {error}")

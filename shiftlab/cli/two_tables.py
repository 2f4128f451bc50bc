"""The commands that take a training table and a test table."""

import contextlib
import shlex
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import shiftlab
from shiftlab import files, tables
from shiftlab.cli.outputs import require_not_read, require_writable
from shiftlab.cli.start import DeviceOption, start_jax
from shiftlab.errors import InputError, OverlapError, quote, suggestion

if TYPE_CHECKING:
    import numpy as np

    from shiftlab.tables import Encoded, Table


TRAIN = typer.Argument(help="The training table: CSV, TSV, Parquet or Excel.", show_default=False)
TEST = typer.Argument(help="The test table.", show_default=False)
Target = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="The column to predict; never a feature.")
]
Ignore = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN", help="Another column to leave out.")
]
Categorical = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN", help="A column of codes, not of amounts.")
]
Sheet = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="The workbooks' sheet; give two for one of each."),
]
Method = Annotated[
    str, typer.Option(metavar="NAME", help="An estimator, such as kmm, or your own file.py:name.")
]


def weights(
    train: Annotated[Path, TRAIN],
    test: Annotated[Path, TEST],
    target: Target = None,
    ignore: Ignore = None,
    categorical: Categorical = None,
    sheet: Sheet = None,
    method: Method = "estimate",
    out: Annotated[Path | None, typer.Option(help="Where to write; by default stdout.")] = None,
    check_overlap: Annotated[bool, typer.Option(help="Refuse tables that do not overlap.")] = True,
    device: DeviceOption = None,
) -> None:
    """Write a CSV with one importance weight for each training row, in order."""
    require_writable(out, [train, test])
    start_jax(device)
    with _load_estimator(method, out) as estimator:
        with _naming_the_flag():
            found = tables.encode(
                *_read(train, test, sheet),
                target=target,
                ignore=ignore or (),
                categorical=categorical or (),
            )
        for note in found.notes:
            print(note, file=sys.stderr)
        try:
            values = _weigh(estimator, found, check_overlap)
        except OverlapError as error:
            raise _no_overlap(error, found.separating) from None
    _write(out, "weight\n" + "".join(f"{weight!r}\n" for weight in values.tolist()))
    print(
        f"{len(found.train)} weights from {len(found.columns)} columns; effective sample size "
        f"{values.sum() ** 2 / (values @ values):.0f}.",
        file=sys.stderr,
    )


def diagnose(
    train: Annotated[Path | None, TRAIN] = None,
    test: Annotated[Path | None, TEST] = None,
    target: Target = None,
    ignore: Ignore = None,
    categorical: Categorical = None,
    sheet: Sheet = None,
    out: Annotated[Path | None, typer.Option(help="Where to write an HTML page.")] = None,
    json: Annotated[bool, typer.Option("--json", help="Print JSON, not the summary.")] = False,
    demo: Annotated[bool, typer.Option("--demo", help="Use built-in real data.")] = False,
    device: DeviceOption = None,
) -> None:
    """Say whether and where the data shifted, and what that means for a model."""
    if any((train, test, target, ignore, categorical, sheet)) if demo else not (train and test):
        raise InputError("Give a training file and a test file, or --demo with no file or column.")
    require_writable(out, [train, test] if train and test else [])
    start_jax(device)
    from shiftlab import diagnosis

    if train and test:
        with _naming_the_flag():
            found = diagnosis.diagnose(
                *_read(train, test, sheet),
                target=target,
                ignore=ignore or (),
                categorical=categorical or (),
            )
    else:
        found = diagnosis.demo()
    _write(None, f"{found.to_json() if json else found}\n")
    if out:
        _write(out, found.to_html())
        print(f"The page is in {out}", file=sys.stderr)
    elif not json:
        print("For plots and every column, add --out report.html", file=sys.stderr)


@contextlib.contextmanager
def _load_estimator(method: str, out: Path | None) -> Iterator[Callable]:
    """A built-in estimator, or a user's: a function, a `Method`, or the class of one.

    An output that a user's code imports or reads is refused as soon as that is known: from its
    import statements, after it is loaded, or on leaving the context.
    """
    known = shiftlab.weights.estimators()
    if method.lower() in known:
        yield known[method.lower()]
        return
    if ".py" not in method:
        raise InputError(f"--method {method}: there is no such method. {suggestion(method, known)}")
    from shiftlab.runner import imports, sources

    description = "a file that --method reads"
    with _prefix_errors(f"--method {method}"):
        located = sources.locate(method, Path())
    path = sources.split(located)[0]
    scope = imports.ImportScope(directories=[path.parent])
    with scope.activate(hash_files=False):
        modules = sources.gather([path], (), [path.parent])
        require_not_read(out, (module.path for module in modules.values()), description)
        with _prefix_errors(f"--method {method}"):
            function = sources.Modules().function(located)
        require_not_read(out, scope.get_input_paths(), description)
        yield shiftlab.weights.as_weigher(function() if isinstance(function, type) else function)
    require_not_read(out, scope.get_input_paths(), description)


@contextlib.contextmanager
def _prefix_errors(prefix: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{prefix}: {error}") from None


def _weigh(estimator: Callable, found: "Encoded", check_overlap: bool) -> "np.ndarray":
    """Padded tables of like size share one compiled program. `estimate` sees to that itself."""
    import numpy as np

    from shiftlab import checks
    from shiftlab.tables.padding import pad

    x, y = found.train, found.test
    options: dict[str, Any] = {} if check_overlap else {"check_overlap": False}
    if estimator in {*shiftlab.weights.estimators().values()} - {shiftlab.weights.estimate}:
        (x, p), (y, q) = pad(x), pad(y)
        options |= {"train_weights": p, "test_weights": q}
    fit = estimator(x, y, **options)
    given = getattr(fit, "weights", fit)
    values = np.asarray(checks.row_weights(given, "The method's result", len(x), float))
    return values[: len(found.train)] / values[: len(found.train)].mean()


def _read(train: Path, test: Path, sheets: list[str] | None) -> tuple["Table", "Table"]:
    if sheets and len(sheets) > 2:
        raise InputError("Give --sheet once for both tables, or once for each.")
    first, last = (sheets[0], sheets[-1]) if sheets else (None, None)
    return tables.read(train, sheet=first), tables.read(test, sheet=last)


def _ignoring(columns: list[str]) -> str:
    return " ".join(f"--ignore {shlex.quote(column)}" for column in columns)


@contextlib.contextmanager
def _naming_the_flag() -> Iterator[None]:
    try:
        yield
    except tables.CellError as error:
        message, column = error.args
        raise InputError(
            f"{message.removesuffix('.')} with {_ignoring([column])}. If it holds codes, add "
            f"--categorical {shlex.quote(column)}."
        ) from None


def _no_overlap(error: OverlapError, columns: list[str]) -> OverlapError:
    way_on = "or go on with --no-check-overlap."
    if not columns:
        return OverlapError(error.args[0], f"Leave out any id or time with --ignore, {way_on}")
    return OverlapError(
        "The tables do not overlap: nearly all test rows lie beyond the training rows in "
        f"{', '.join(map(quote, columns))}, so no weights can correct the shift.",
        f"Leave out an id or a time with {_ignoring(columns)}, {way_on}",
    )


def _write(out: Path | None, content: str) -> None:
    if out:
        files.write(out, content)
    else:
        print(content, end="", flush=True)  # so that a full disk is an error before any summary

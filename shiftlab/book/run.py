"""Running many configs into one folder, and keeping its report up to date."""

import contextlib
import dataclasses
import fnmatch
import json
from collections.abc import Callable, Generator, Sequence
from functools import partial
from pathlib import Path

from shiftlab import catalog, files, runner
from shiftlab.book import ledger, page, workers
from shiftlab.book.items import Item, place
from shiftlab.book.ledger import Entry
from shiftlab.errors import DataError, InputError, ShiftlabError
from shiftlab.runner.libraries import scan_libraries
from shiftlab.runner.results import Execution
from shiftlab.runner.store import Store


def choose(wanted: Sequence[str]) -> dict[str, Path]:
    """The configs with these names, patterns or files, in the book's order; by default, all."""
    known, chosen = catalog.configs(), dict[str, Path]()
    for word in wanted or ["*"]:
        for path in [known[name] for name in fnmatch.filter(known, word)] or [catalog.find(word)]:
            if path.suffix == ".py":
                raise InputError(f"{path}: a book takes YAML configs. Use `shiftlab run` for it.")
            if chosen.setdefault(path.stem, path.resolve()) != path.resolve():
                raise InputError(f"{chosen[path.stem]} and {path} have one name. Rename one.")
    return {name: chosen[name] for name in sorted(chosen, key=place)}


def run(
    configs: dict[str, Path],
    out: Path,
    *,
    quick: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    prepare: Callable[[], object] = tuple,
) -> Generator[tuple[str, workers.Progress | Item]]:
    """Run or finish each config in `out`/NAME, and yield its progress and then its item.

    Args:
        configs: The files, by name.
        out: The book's folder. Its report also keeps the configs of earlier calls.
        quick: Whether to apply each config's `quick` changes.
        jobs: How many configs run at once. By default it follows the cores, on a CPU.
        scheduler: The address of a Dask scheduler, whose workers then run the trials.
        prepare: Called in a worker process before each config.
    """
    if scheduler is not None:
        _connect(scheduler)
    library_versions = scan_libraries().versions
    with ledger.hold(out, quick) as book:
        items: dict[str, Item] = {}

        def record(name: str, entry: Entry) -> None:
            book.entries[name] = entry
            items[name] = Item.of(name, entry, out / name, library_versions)

        for name, entry in book.entries.items():
            record(name, entry)
        _protect_inputs(configs, items, out)
        todo = [name for name in configs if not _settled(items.get(name), configs[name], out)]

        def publish() -> None:
            book.save(out)
            page.write([items[name] for name in sorted(items, key=place)], out, quick)

        if jobs is None:
            jobs = workers.suitable_jobs(prepare) if todo and scheduler is None else 1
        for name in todo:
            record(name, Entry(file=configs[name]))
        publish()
        yield from ((name, _mark_reused(items[name])) for name in configs if name not in todo)
        tasks: dict[str, workers.Task] = {
            name: partial(_attempt, items[name], out / name, quick, scheduler, prepare)
            for name in reversed(todo)  # the last chapters take longest
        }
        reuse = _share_their_code([items[name] for name in todo])
        with contextlib.closing(workers.run(tasks, jobs, reuse)) as stream:
            for name, news in stream:
                if isinstance(news, workers.Progress):
                    yield name, news
                    continue
                entry = news.value or Entry(file=configs[name], state="failed", cause=news.death)
                entry.seconds, entry.cpu_seconds = news.seconds, news.cpu_seconds
                record(name, entry)
                publish()
                yield name, items[name]


def _connect(scheduler: str) -> None:
    """Refuse a wrong address once, and not for each config in turn."""
    from shiftlab.runner import cluster

    with cluster.connect(scheduler):
        pass


def _protect_inputs(configs: dict[str, Path], items: dict[str, Item], out: Path) -> None:
    """Raise if a file of the book itself is a config, or is known to be read by one."""
    input_paths: list[str | Path] = list(configs.values())
    for name in configs:
        if name in items and items[name].results is not None:
            input_paths += Store(out / name).get_input_paths()
    output_paths = [out / name for name in (ledger.LEDGER, page.REPORT, page.VERDICTS)]
    files.require_distinct(output_paths, input_paths)


def _settled(item: Item | None, file: Path, out: Path) -> bool:
    """Whether a run is done and unchanged. Only loading its `data` can show that of the data."""
    if item is None or item.results is None or item.results.config.data or item.changes:
        return False
    return item.entry.file == file and item.entry.digest == ledger.hash_listing(out / item.name)


def _mark_reused(item: Item) -> Item:
    """A settled `item`, with all its trials counted as reused."""
    trial_count = 0
    if item.results is not None:
        trial_count = len(item.results.trials.drop_duplicates(["setting", "trial"]))
    entry = item.entry.model_copy(update={"execution": Execution(0, trial_count)})
    return dataclasses.replace(item, entry=entry)


def _share_their_code(items: list[Item]) -> bool:
    """If not, one process could confuse extension modules of one name, which stay imported."""
    folders = (ledger.code_folders(own.entry.file, own.config) for own in items if own.config)
    return len(set().union(*folders)) <= 1


def _attempt(
    item: Item,
    folder: Path,
    quick: bool,
    scheduler: str | None,
    prepare: Callable[[], object],
    progress: Callable[[int, int], None],
) -> Entry:
    file, changes = item.entry.file, item.config.quick if quick and item.config else {}
    overrides = [f"{key}={json.dumps(value)}" for key, value in changes.items()]
    try:
        prepare()
        results = runner.run(
            file, folder, overrides=overrides, scheduler=scheduler, progress=progress
        )
        digest = ledger.hash_listing(folder)
    except DataError as error:
        return Entry(file=file, state="missing", cause=str(error))
    except Exception as error:
        kind = "" if isinstance(error, ShiftlabError) else f"{type(error).__name__}: "
        return Entry(file=file, state="failed", cause=f"{kind}{error}")
    return Entry(file=file, state="done", digest=digest, execution=results.execution)

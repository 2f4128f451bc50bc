"""From a config to a finished folder."""

import contextlib
import dataclasses
import io
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import jax
from matplotlib.figure import Figure

from shiftlab import checks, files, plots
from shiftlab.errors import InputError
from shiftlab.runner import claims, render
from shiftlab.runner.engine import Engine
from shiftlab.runner.experiment import Experiment
from shiftlab.runner.results import SUMMARY, Execution, Results
from shiftlab.runner.store import Store
from shiftlab.runner.trials import Record


def run(
    name_or_file: str | Path,
    out: str | Path,
    *,
    overrides: Sequence[str] = (),
    chunk: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Results:
    """Run an experiment in float64, or finish the one that `out` holds.

    Stored trials are reused only if their code, libraries and data are unchanged. Otherwise they
    are moved to `out`/superseded, and all trials run again.

    Args:
        name_or_file: A built-in config's name, a YAML file, or a Python file with a `trial`.
        out: The folder for the results.
        overrides: Changes to the config, each as `key=value`.
        chunk: The most trials that run at once. It changes no result beyond rounding.
        scheduler: The address of a Dask scheduler, whose workers then run the trials. By default
            they run on this machine's devices.
        progress: Told the number of trials done, and their total, after each chunk.
    """
    with jax.enable_x64(True), contextlib.ExitStack() as stack:
        start: Callable[[Experiment], Engine] = Engine
        if scheduler is not None:  # before the data load, so that a wrong address fails early
            from shiftlab.runner import cluster

            start = partial(cluster.Cluster, client=stack.enter_context(cluster.connect(scheduler)))
        experiment = Experiment(name_or_file, overrides)
        config, store = experiment.config, Store(Path(out))
        store.check(experiment)
        engine = start(experiment)
        size = min(engine.chunk() if chunk is None else checks.count(chunk, "chunk"), config.trials)
        is_outdated = bool(store.find_changes(experiment, engine.library_versions))
        first = _rehearse(experiment, engine, {} if is_outdated else store.records(), size)
        with store.claim(experiment, engine.versions(), engine.library_versions) as outdated:
            counts = _finish(engine, store, size, first, progress)
            store.protect_inputs(experiment.get_input_paths())
            results = store.results()
            pairs = zip(config.claims, experiment.checks, strict=True)
            verdicts = tuple(claims.judge(claim, check, results) for claim, check in pairs)
            execution = Execution(*counts, *outdated)
            results = dataclasses.replace(results, verdicts=verdicts, execution=execution)
            store.set_verdicts(verdicts)
            _report(results, experiment, store.folder)
            store.write_dependencies("report", experiment.get_report_dependencies())
    return results


def load(folder: str | Path) -> Results:
    """The results that a run's folder holds so far. No code of the experiment is run."""
    return Store(Path(folder)).results()


def _rehearse(
    experiment: Experiment, engine: Engine, stored: dict[int, list[Record]], size: int
) -> dict[int, list[Record]]:
    """Check the config's names before anything is written. Returns the trials that this took."""
    points, first = range(len(experiment.arguments)), {}
    if experiment.config.vectorize:
        traced = engine.map("names", [(point, size) for point in points])
        produced = [name for _, names in sorted(traced) for name in names]
    else:
        jobs = [(point, [0], 1) for point in points if point not in stored]
        first = {job[0]: records for job, records in engine.map("run", jobs)}
        known = stored | first
        produced = [(r.method, r.metric) for point in points for r in known[point] if r.method]
    if produced:
        experiment.check_names(produced)
    return first


def _finish(
    engine: Engine, store: Store, size: int, first: dict[int, list[Record]], progress: Callable
) -> tuple[int, int]:
    """Run and store the missing trials. Returns how many were computed and how many reused."""
    stored = {point: {r.trial for r in records} for point, records in store.records().items()}
    reused_count = sum(map(len, stored.values()))
    for point in first.keys() - stored.keys():
        store.add(point, first[point], engine.dependencies)
        stored[point] = {0}
    counts = [engine.plan.config.trials_at(point) for point in engine.plan.config.points]

    def jobs() -> Iterator[tuple[int, list[int], int]]:
        for point, count in enumerate(counts):
            missing = [trial for trial in range(count) if trial not in stored.get(point, ())]
            for start in range(0, len(missing), size):
                yield point, missing[start : start + size], size

    done = sum(map(len, stored.values()))
    progress(done, sum(counts))
    for (point, numbers, _), records in engine.map("run", jobs()):
        store.add(point, records, engine.dependencies)
        done += len(numbers)
        progress(done, sum(counts))
    return done - reused_count, reused_count


def _report(results: Results, experiment: Experiment, folder: Path) -> None:
    files.write(folder / "trials.csv", render.csv(results.trials))
    files.write(folder / "summary.csv", render.csv(results.summary[SUMMARY]))
    files.write(folder / "table.md", render.markdown(results))
    files.write(folder / "table.tex", render.latex(results))
    if results.verdicts:
        files.write(folder / "claims.csv", render.csv(render.claims(results)))
    else:
        (folder / "claims.csv").unlink(missing_ok=True)
    if results.summary["mean"].isna().all():
        return
    with plots.style():
        figure = (experiment.figure or _overview)(results)
        if not isinstance(figure, Figure):
            raise InputError(f"{results.config.figure} must return a matplotlib Figure.")
        plots.plain_logs(figure)
        for ending, metadata in (("png", None), ("pdf", {"CreationDate": None})):
            figure.savefig(content := io.BytesIO(), format=ending, metadata=metadata)
            files.write(folder / f"figure.{ending}", content.getvalue())


def _overview(results: Results) -> Figure:
    titles = [render.title(results, metric) for metric in results.summary["metric"]]
    return plots.overview(results.summary.assign(metric=titles))

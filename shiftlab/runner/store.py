"""A run's folder: what identifies it, and the results stored so far."""

import contextlib
import dataclasses
import itertools
import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from shiftlab import files
from shiftlab.errors import InputError
from shiftlab.runner import sources
from shiftlab.runner.config import Config
from shiftlab.runner.dependencies import Dependencies, expand_path
from shiftlab.runner.document import dump
from shiftlab.runner.experiment import FUNCTIONS, Experiment
from shiftlab.runner.results import Results, Verdict
from shiftlab.runner.trials import Record

FORMAT = 2
"""Format 1 differs only in its fingerprint, and in having no `dependencies/`."""

MANIFEST, CHUNKS, VERDICTS = "run.json", "chunks", "verdicts.json"
CONFIG, DEPENDENCIES, SUPERSEDED = "config.yaml", "dependencies", "superseded"
REPORT_FILES = (
    VERDICTS,
    "claims.csv",
    "figure.pdf",
    "figure.png",
    "summary.csv",
    "table.md",
    "table.tex",
    "trials.csv",
)

UNVERIFIABLE = "their code was not recorded"

Stage = Literal["trials", "report"]

PRESENTATION = {
    "title",
    "notes",
    "stand_in",
    "stand_in_at",
    "figure",
    "metrics",
    "published",
    "claims",
}
"""The keys of a config that change no trial, and so may change between runs into one folder."""


class Store:
    """`run.json`, `chunks/` and `dependencies/` are the run. The report is made from them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def manifest(self) -> dict[str, Any]:
        """The run's format, config, fingerprint and software versions."""
        manifest = self._read(self.folder / MANIFEST)
        if not isinstance(manifest, dict) or "format" not in manifest:
            raise InputError(f"{self.folder / MANIFEST} was not written by shiftlab.")
        if manifest["format"] not in range(1, FORMAT + 1):
            raise InputError(
                f"{self.folder} has the format {manifest['format']}, and this shiftlab reads "
                f"1 to {FORMAT}. Upgrade shiftlab."
            )
        return manifest

    def config(self) -> Config:
        return Config.model_validate(self.manifest()["config"])

    def results(self) -> Results:
        """What is stored so far. Published values are left out if the data proved a stand-in."""
        config, why = self.config(), self.manifest().get("stand_in", "")
        if why != config.stand_in:
            config = config.model_copy(update={"stand_in": why, "published": []})
        path = self.folder / VERDICTS
        verdicts = tuple(Verdict(*row) for row in self._read(path)) if path.exists() else ()
        return dataclasses.replace(Results.of(config, self.records()), verdicts=verdicts)

    def records(self) -> dict[int, list[Record]]:
        """The stored results, by the index of their grid point, in the order of the trials."""
        found: dict[int, list[Record]] = {}
        for path in sorted((self.folder / CHUNKS).glob("*.json")):
            chunk = self._read(path)
            found.setdefault(chunk["point"], []).extend(Record(*row) for row in chunk["records"])
        return {point: sorted(own, key=lambda r: r.trial) for point, own in found.items()}

    def add(self, point: int, records: list[Record], dependencies: Dependencies) -> None:
        """Store one chunk, after its `dependencies`, so that a crash leaves no chunk without."""
        stored = self._read_dependencies("trials") or Dependencies()
        if (merged := stored.merge(dependencies)) != stored:
            self.write_dependencies("trials", merged)
        path = self.folder / CHUNKS / f"{point:05d}-{records[0].trial:08d}.json"
        files.write(path, json.dumps({"point": point, "records": records}))

    def set_verdicts(self, verdicts: tuple[Verdict, ...]) -> None:
        if verdicts or (self.folder / VERDICTS).exists():
            files.write(self.folder / VERDICTS, json.dumps(verdicts))

    def write_dependencies(self, stage: Stage, dependencies: Dependencies) -> None:
        content = json.dumps(dependencies.model_dump(), indent=2, sort_keys=True)
        files.write(self.folder / DEPENDENCIES / f"{stage}.json", content + "\n")

    @contextlib.contextmanager
    def claim(
        self, experiment: Experiment, versions: dict[str, str], library_versions: Mapping[str, str]
    ) -> Iterator[tuple[tuple[str, ...], Path | None]]:
        """Hold the folder for `experiment`, so that no other run writes to it.

        Stored trials that are out of date are moved to an archive. Yields what has changed and
        that archive.
        """
        with files.hold(self.folder):
            self.check(experiment)
            changes = self.find_changes(experiment, library_versions)
            archive = self._archive_results() if changes else None
            is_resumed = self._has_chunks()
            history = self.manifest()["versions"] if is_resumed else []
            manifest = {
                "format": FORMAT,
                "config": experiment.config.model_dump(),
                "config_file": experiment.config_file,
                "fingerprint": experiment.fingerprint,
                "versions": history if versions in history else [*history, versions],
                "stand_in": experiment.stand_in,
            }
            files.write(self.folder / MANIFEST, json.dumps(manifest, indent=2) + "\n")
            files.write(self.folder / CONFIG, dump(experiment.config.model_dump()))
            for directory in (self.folder, self.folder / CHUNKS, self.folder / DEPENDENCIES):
                directory.mkdir(exist_ok=True)
                files.drop_drafts(directory)
            (self.folder / DEPENDENCIES / "report.json").unlink(missing_ok=True)
            if not is_resumed:
                self.write_dependencies("trials", experiment.initial_dependencies)
            yield tuple(changes), archive

    def check(self, experiment: Experiment) -> None:
        """Refuse a folder that is not new, empty or `experiment`'s own, or that holds an input."""
        if files.is_unused(self.folder):
            return
        if not (self.folder / MANIFEST).exists():
            raise InputError(
                f"{self.folder} is neither a run nor an empty folder. Choose another --out."
            )
        changed_keys = self._find_config_changes(experiment)
        if changed_keys and not self._is_config_edited(experiment.config_file):
            raise InputError(
                f"{self.folder} holds a different run: it differs in {', '.join(changed_keys)}. "
                "Nothing was changed. Choose another --out, or delete that folder."
            )
        self.protect_inputs(experiment.get_input_paths() | self.get_input_paths())
        config_path = Path(experiment.config_file["path"])
        if config_path.read_bytes() != dump(experiment.config.model_dump()).encode():
            self.protect_inputs([config_path])  # a run's own config.yaml may finish that run

    def protect_inputs(self, input_paths: Iterable[str | Path]) -> None:
        """Raise if a file that the run writes is one of `input_paths`."""
        output_paths = [self.folder / name for name in (MANIFEST, CONFIG, *REPORT_FILES)]
        files.require_distinct(output_paths, input_paths)

    def get_input_paths(self) -> set[str]:
        """The files that the stored trials imported or read."""
        if (dependencies := self._read_dependencies("trials")) is None:
            return set()
        base = sources.get_directory(self.config().trial)
        paths = [*dependencies.files, *(module.path for module in dependencies.modules.values())]
        return {str(expand_path(path, base)) for path in paths}

    def find_changes(
        self, experiment: Experiment, library_versions: Mapping[str, str]
    ) -> list[str]:
        """Why `experiment` cannot reuse the stored trials. It is empty if it can."""
        if not self._has_chunks():
            return []
        if (stored := self._read_dependencies("trials")) is None:
            return [UNVERIFIABLE]
        base = sources.get_directory(experiment.config.trial)
        fingerprint = self.manifest()["fingerprint"]
        names = [
            *self._find_config_changes(experiment),
            *stored.find_changes(base, experiment.scope.search_path, library_versions),
            *stored.find_additions(experiment.initial_dependencies),
            *(key for key, value in experiment.fingerprint.items() if fingerprint[key] != value),
        ]
        return [f"{name} changed" for name in dict.fromkeys(names)]

    def find_changes_on_disk(self, library_versions: Mapping[str, str]) -> list[str]:
        """What has changed since the report was written, as far as files show it.

        No code of the experiment runs, so what its `data` function returns is not compared.
        """
        trials = self._read_dependencies("trials")
        report = self._read_dependencies("report")
        if trials is None or report is None:
            return [UNVERIFIABLE]
        config = self.config()
        references = [config.trial, config.data, config.figure, *(c.check for c in config.claims)]
        directories = [sources.get_directory(reference) for reference in references if reference]
        search_path = [*sys.path, *map(str, directories)]
        config_file = self.manifest()["config_file"]
        config_only = Dependencies(files={config_file["path"]: config_file["digest"]})
        names = [
            name
            for dependencies in (config_only, trials, report)
            for name in dependencies.find_changes(directories[0], search_path, library_versions)
        ]
        return [f"{name} changed" for name in dict.fromkeys(names)]

    def _find_config_changes(self, experiment: Experiment) -> list[str]:
        stored = _identity(self.config())
        return [key for key, value in _identity(experiment.config).items() if value != stored[key]]

    def _is_config_edited(self, config_file: dict[str, str]) -> bool:
        """Whether `config_file` is the stored run's own file, with new content."""
        stored = self.manifest().get("config_file", config_file)
        return stored["path"] == config_file["path"] and stored != config_file

    def _has_chunks(self) -> bool:
        return any((self.folder / CHUNKS).glob("*.json"))

    def _archive_results(self) -> Path:
        """Move the stored run to `superseded/N`, which is then a run's folder itself."""
        candidates = (self.folder / SUPERSEDED / str(number) for number in itertools.count(1))
        archive = next(path for path in candidates if not path.exists())
        archive.mkdir(parents=True)
        for name in (MANIFEST, CONFIG):  # copied, so that the folder remains a run after a crash
            if (self.folder / name).exists():
                files.write(archive / name, (self.folder / name).read_bytes())
        for name in (*REPORT_FILES, DEPENDENCIES, CHUNKS):
            if (self.folder / name).exists():
                (self.folder / name).rename(archive / name)
        return archive

    def _read_dependencies(self, stage: Stage) -> Dependencies | None:
        """None if the record is missing, as in format 1, or damaged."""
        try:
            content = (self.folder / DEPENDENCIES / f"{stage}.json").read_bytes()
            return Dependencies.model_validate(json.loads(content))
        except (FileNotFoundError, ValueError):
            return None

    def _read(self, path: Path) -> Any:
        try:
            return json.loads(path.read_bytes())
        except FileNotFoundError:
            raise InputError(
                f"{self.folder} is not a run's folder: it has no {path.name}."
            ) from None
        except ValueError as error:
            remedy = "" if path.name == MANIFEST else " Delete it, and its trials will run again."
            raise InputError(f"{path} is damaged ({error}).{remedy}") from None


def _identity(config: Config) -> dict[str, Any]:
    """What decides the stored trials, but for where the files are. The grid's order counts."""
    values: dict[str, Any] = config.model_dump(exclude=PRESENTATION)
    values["grid"] = list(config.grid.items())
    return values | {key: Path(own).name for key in FUNCTIONS if (own := values.get(key))}

"""A config joined to the Python functions that it names, and checked against them."""

import contextlib
import dataclasses
import functools
import os
import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax

from shiftlab import catalog
from shiftlab.errors import InputError, suggestion
from shiftlab.runner import script, sources
from shiftlab.runner.arguments import arguments
from shiftlab.runner.config import Config, validate
from shiftlab.runner.dependencies import Dependencies
from shiftlab.runner.document import Document, Place
from shiftlab.runner.imports import ImportScope

FUNCTIONS = ("trial", "figure", "data")


@dataclasses.dataclass(eq=False)
class Plan:
    """What it takes to run trials.

    Attributes:
        config: With the overrides applied, and absolute paths to the functions.
        arguments: The trial function's keywords at each grid point.
        data: The keyword that it gets at every point, if the config has `data`.
        scope: The modules of the trial and of `data`. They must run while it is active.
        fatal: Further exceptions that stop the run, where most would be a failed trial.
        programs: The compiled trials and their lanes, by grid point and chunk.
    """

    config: Config
    trial: Callable
    arguments: list[dict[str, Any]]
    data: dict[str, Any]
    scope: ImportScope
    fatal: tuple[type[Exception], ...] = ()
    programs: dict[tuple[int, int], tuple[Callable, int]] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def argument_paths(self) -> list[str]:
        """The files that the trial's arguments name. Native code reads files unobserved."""
        leaves = jax.tree.leaves((self.arguments, self.data))
        texts = {os.fspath(leaf) for leaf in leaves if isinstance(leaf, str | Path)}
        return sorted(filter(os.path.isfile, texts))

    def get_dependencies(self) -> Dependencies:
        """What the code in `scope` has imported and read so far."""
        return self.scope.get_dependencies(sources.get_directory(self.config.trial))


class Experiment(Plan):
    """A validated experiment. Building one runs no trial and writes nothing.

    Attributes:
        modules: The files of the trial and of `data`, and the config itself if it is a script.
        config_file: The config's absolute path and its digest.
        fingerprint: What decides the results besides the config and the dependencies.
        initial_dependencies: The modules and files that loading the experiment used.
        stand_in: Why the data are not those of the published results, if they are not.
        checks: Each claim's function, or None for a comparison.
    """

    def __init__(self, name_or_file: str | Path, overrides: Sequence[str] = ()) -> None:
        path = catalog.find(name_or_file)
        self.modules = sources.Modules()
        self.scope = ImportScope()
        values = None
        if path.suffix == ".py":
            with self.scope.activate():
                values = script.config(self.modules[path.resolve()], path)
        self._document = document = Document(path, values)
        self.config_file = {"path": str(path.resolve()), "digest": document.digest}
        for override in overrides:
            self._override(override)
        config = validate(document)
        references = {key: self._resolve((key,), getattr(config, key)) for key in FUNCTIONS}
        places = [("claims", number, "check") for number in range(len(config.claims))]
        claims = [
            claim.model_copy(update={"check": self._resolve(place, claim.check)})
            for place, claim in zip(places, config.claims, strict=True)
        ]
        config = config.model_copy(update=references | {"claims": claims})
        with self.scope.activate():
            trial = self._function(self.modules, ("trial",), config.trial)
            load = self._function(self.modules, ("data",), config.data)
        self._report_modules = sources.Modules()
        self._report_scope = ImportScope(directories=[file.parent for file in self.modules])
        self.figure = self._load_report_function(("figure",), config.figure)
        self.checks = list(map(self._load_report_function, places, (c.check for c in claims)))
        if values is not None:
            unset = {k: v for k, v in script.defaults(trial).items() if k not in config.grid}
            config = config.model_copy(update={"settings": unset | config.settings})
        with self.scope.activate(hash_files=False):  # the data count by their content
            keywords, for_load = arguments(config, document, trial, load)
            data = {"data": load(**for_load)} if load else {}
            self.fingerprint = {"data": _hash_data(data), "random numbers": _describe_prng()}
        super().__init__(config, trial, keywords, data, self.scope)
        self.stand_in = str(getattr(self.data.get("data"), "stand_in", "") or config.stand_in)
        self.initial_dependencies = self.get_dependencies().model_copy(update={"libraries": {}})

    def get_report_dependencies(self) -> Dependencies:
        """What the figure and the claims' checks have imported and read so far."""
        base = sources.get_directory(self.config.trial)
        return self.get_dependencies().merge(self._report_scope.get_dependencies(base))

    def get_input_paths(self) -> set[str]:
        """Every file but the config that the experiment has read so far, or names."""
        paths = self.scope.get_input_paths() | self._report_scope.get_input_paths()
        return paths | set(self.argument_paths)

    def check_names(self, produced: Iterable[tuple[str, str]]) -> None:
        """Check the config's methods and metrics against those that the trial returns."""
        methods, metrics = (dict.fromkeys(names) for names in zip(*produced, strict=True))
        uses: list[tuple[Place, str, dict]] = [
            (("metrics", m), m, metrics) for m in self.config.metrics
        ]
        for number, entry in enumerate(self.config.published):
            if entry.setting not in self.config.points:  # an override took it out of the grid
                continue
            uses.append((("published", number, "method"), entry.method, methods))
            uses.append((("published", number, "metric"), entry.metric, metrics))
        for number, claim in enumerate(self.config.claims):
            if claim.metric and claim.lower and any(map(claim.covers, self.config.points)):
                uses.append((("claims", number, "metric"), claim.metric, metrics))
                uses.append((("claims", number, "lower"), claim.lower, methods))
                uses += [(("claims", number, "than"), other, methods) for other in claim.than]
        for place, name, known in uses:
            if name not in known:
                problem = f"the trial returns no {name!r}. {suggestion(name, known)}"
                raise self._document.error(place, problem)

    def _override(self, override: str) -> None:
        key, equals, text = override.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--set {override}: write it as key=value.")
        place = key.strip().split(".")
        if place[0] not in Config.model_fields:
            grid = self._document.values.get("grid")
            place.insert(0, "grid" if isinstance(grid, dict) and place[0] in grid else "settings")
        if place[0] == "grid" and isinstance(fixed := self._document.values.get("settings"), dict):
            fixed.pop(place[-1], None)
        self._document.override(place, text, f"--set {override}")

    def _resolve(self, place: Place, reference: str | None) -> str | None:
        with self._at(place):
            folder = self._document.path.parent
            return None if reference is None else sources.locate(reference, folder)

    def _function(self, modules: sources.Modules, place: Place, located: str | None) -> Any:
        with self._at(place):
            return None if located is None else modules.function(located)

    def _load_report_function(self, place: Place, located: str | None) -> Callable | None:
        """A figure or a check. A file of its own has its own scope, so an edit reruns no trial."""
        if located is None:
            return None
        if sources.split(located)[0] in self.modules:
            modules, scope = self.modules, self.scope
        else:
            modules, scope = self._report_modules, self._report_scope
        with scope.activate():
            function = self._function(modules, place, located)
        return scope.activate()(function)

    @contextlib.contextmanager
    def _at(self, place: Place) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise self._document.error(place, str(error)) from None


def _hash_data(data: dict[str, Any]) -> str:
    """A digest of values, shapes, types and names. Data that cannot be pickled match no other."""
    if not data:
        return ""
    import joblib

    try:
        return joblib.hash(data, hash_name="sha1")
    except (pickle.PicklingError, AttributeError, TypeError, ValueError):
        return uuid.uuid4().hex


def _describe_prng() -> str:
    return f"{jax.default_prng_impl.value}, partitionable={jax.threefry_partitionable.value}"

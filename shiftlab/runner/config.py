"""What a config may hold."""

import json
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError

from shiftlab.errors import InputError, suggestion
from shiftlab.runner.document import Document, Place
from shiftlab.selection import combinations


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True, allow_inf_nan=False)


class Metric(_Strict):
    """How to show a metric: times `scale`, with the `best` mean of each row marked."""

    scale: float = Field(default=1.0, gt=0)
    best: Literal["lowest", "highest", "none"] = "lowest"


class Published(_Strict):
    """A printed result, in the units that `Metric.scale` gives.

    It is the `mean` of so many `trials`, with their standard deviation `sd` or its own standard
    error `se`, as far as those are known.
    """

    setting: dict[str, JsonValue] = {}
    method: str
    metric: str
    mean: float
    sd: float | None = None
    se: float | None = Field(default=None, ge=0)
    trials: int | None = Field(default=None, ge=1)


class Fewer(_Strict):
    """A lower number of trials, at the grid points that match `where`."""

    where: dict[str, JsonValue]
    trials: int = Field(ge=1)


class Claim(_Strict):
    """A statement to judge from the results, by a comparison or by the function `check`.

    The comparison: `lower` has a lower `metric` than each of `than`, wherever the grid matches
    `where`.
    """

    text: str
    check: str | None = None
    metric: str | None = None
    lower: str | None = None
    than: list[str] = []
    where: dict[str, JsonValue] = {}

    def covers(self, point: dict[str, Any]) -> bool:
        return matches(point, self.where)


class Config(_Strict):
    """An experiment. `trial`, `data` and `figure` name functions, as `file.py:function`."""

    title: str = ""
    notes: str = ""
    stand_in: str = ""
    stand_in_at: dict[str, JsonValue] = {}
    trial: str
    data: str | None = None
    figure: str | None = None
    seed: int = Field(default=0, ge=0, lt=2**63)
    trials: int = Field(default=1, ge=1, le=10**8)
    fewer_trials: list[Fewer] = []
    vectorize: bool = True
    settings: dict[str, JsonValue] = {}
    grid: dict[str, Annotated[list[JsonValue], Field(min_length=1)]] = {}
    metrics: dict[str, Metric] = {}
    published: list[Published] = []
    claims: list[Claim] = []
    quick: dict[str, JsonValue] = Field(default={}, exclude=True)  # no part of a run

    @property
    def points(self) -> list[dict[str, Any]]:
        """Every combination from the grid, with its last key varying fastest."""
        return combinations(self.grid)

    def trials_at(self, point: dict[str, Any]) -> int:
        limits = (f.trials for f in self.fewer_trials if matches(point, f.where))
        return min([self.trials, *limits])

    def metric(self, name: str) -> Metric:
        return self.metrics.get(name, Metric())


_PARTS: dict[str, type[BaseModel]] = {
    "metrics": Metric,
    "published": Published,
    "fewer_trials": Fewer,
    "claims": Claim,
}


def matches(point: dict[str, Any], where: dict[str, Any]) -> bool:
    """Whether a grid point has each value in `where`, or one of those that it lists."""
    return all(
        key in point and (point[key] == own or (isinstance(own, list) and point[key] in own))
        for key, own in where.items()
    )


def label(point: dict[str, Any]) -> str:
    """A grid point as text, such as `c=0.1, feature=3`."""
    return ", ".join(f"{k}={v if isinstance(v, str) else json.dumps(v)}" for k, v in point.items())


def validate(document: Document) -> Config:
    """The config that `document` holds, or an error that lists each fault with its line."""
    try:
        config = Config.model_validate(document.values)
    except ValidationError as error:
        faults = sorted(error.errors(), key=lambda fault: fault["type"] == "missing")
        raise InputError("\n".join(str(_explain(document, fault)) for fault in faults)) from None
    for name, values in config.grid.items():
        if name in config.settings:
            raise document.error(("grid", name), "it is under settings too. Keep one of the two.")
        if any(value in values[:place] for place, value in enumerate(values)):
            raise document.error(("grid", name), "a value is listed twice.")
    for number, entry in enumerate(config.published):
        if entry.setting not in config.points and not document.overridden(("grid",)):
            offer = suggestion(label(entry.setting), map(label, config.points))
            raise document.error(("published", number, "setting"), f"not in the grid. {offer}")
        if entry.sd is not None and entry.se is not None:
            raise document.error(("published", number, "se"), "give either sd or se.")
    for number, claim in enumerate(config.claims):
        comparison = [claim.metric, claim.lower, claim.than]
        if any([*comparison, claim.where]) if claim.check else not all(comparison):
            problem = "give either check, or all of metric, lower and than."
            raise document.error(("claims", number), problem)
    if config.stand_in_at and not config.stand_in:
        raise document.error(("stand_in_at",), "say under stand_in what these data stand in for.")
    known = [*Config.model_fields, *config.settings, *config.grid]
    for key in config.quick:
        if key.partition(".")[0] not in known:
            raise document.error(("quick", key), f"unknown key. {suggestion(key, known)}")
    for place, where in _conditions(config):
        matched = any(matches(point, where) for point in config.points)
        if not matched and not document.overridden(("grid",)):
            raise document.error(place, "no grid point matches it.")
    return config


def _conditions(config: Config) -> Iterator[tuple[Place, dict[str, Any]]]:
    yield ("stand_in_at",), config.stand_in_at
    for key in ("fewer_trials", "claims"):
        for number, entry in enumerate(getattr(config, key)):
            yield (key, number, "where"), entry.where


def _explain(document: Document, fault: Any) -> InputError:
    place: Place = fault["loc"]
    if fault["type"] == "extra_forbidden":
        model = _PARTS.get(str(place[0]), Config)
        return document.error(place, f"unknown key. {suggestion(place[-1], model.model_fields)}")
    if fault["type"] == "missing":
        return document.error(place, "this key is required.")
    return document.error(place, wrong_value(fault))


def wrong_value(fault: Any) -> str:
    """One of pydantic's errors as a sentence."""
    return f"{fault['msg'].replace('Input', 'it', 1)}, not {fault['input']!r}."

"""A run's results as data frames."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Array
from scipy import special

from shiftlab.runner.config import Config, label, matches
from shiftlab.runner.trials import OK, Record, trial_key

SUMMARY = ["setting", "method", "metric", "mean", "sd", "trials", "failed", "published"]


class Verdict(NamedTuple):
    """Whether a claim holds. `holds` is None where the run has no results to judge it by."""

    claim: str
    holds: bool | None
    evidence: str

    @property
    def word(self) -> str:
        return {True: "holds", False: "does not hold", None: "not judged"}[self.holds]


class Gap(NamedTuple):
    """The mean of paired differences, and the half-width of its 95% t interval."""

    mean: float
    margin: float

    @staticmethod
    def of(differences: pd.Series) -> "Gap":
        """From one difference for each trial. NaN, which a failed trial gives, is left out.

        A single trial is taken to be exact. One difference that remains of several has no margin.
        """
        gaps = differences.dropna()
        if len(gaps) > 1:
            margin = special.stdtrit(len(gaps) - 1, 0.975) * gaps.sem()
        else:
            margin = 0.0 if len(differences) == 1 else math.nan
        return Gap(float(gaps.mean()), float(margin))

    @property
    def sign(self) -> int:
        """−1 if the whole interval is below 0, +1 if it is above, and otherwise 0.

        Where there was nothing to compare it raises, so that a claim is not judged.
        """
        if not (math.isfinite(self.mean) and math.isfinite(self.margin)):
            raise LookupError("some of the results to compare are missing")
        return int(self.mean > self.margin) - int(self.mean < -self.margin)

    def __str__(self) -> str:
        return f"{self.mean:.3g} ± {self.margin:.2g}"


class Execution(NamedTuple):
    """How many trials one call computed, and how many stored trials it reused.

    If stored trials were out of date, `changes` says why, and `archive` is where they were moved.
    """

    computed_count: int
    reused_count: int
    changes: tuple[str, ...] = ()
    archive: Path | None = None

    def __str__(self) -> str:
        noun = "trial" if self.computed_count == 1 else "trials"
        text = f"Ran {self.computed_count} {noun} and reused {self.reused_count}."
        if self.archive is not None:
            text += f" The earlier results are out of date ({describe_changes(self.changes)})"
            text += f" and were moved to {self.archive}."
        return text


def describe_changes(changes: Sequence[str], max_count: int = 4) -> str:
    """The first `max_count` changes, and how many more there are."""
    extra_count = len(changes) - max_count
    return "; ".join(changes[:max_count]) + (f"; {extra_count} more" if extra_count > 0 else "")


@dataclass(frozen=True)
class Results:
    """What a run found. Values are in the units of the config's `metrics`.

    Attributes:
        trials: A row for each number: setting, trial, method, metric, value, status.
        verdicts: One for each of the config's claims, once the run has finished.
        execution: From `run`, its `computed_count` and `reused_count` of trials. Otherwise None.
    """

    config: Config
    trials: pd.DataFrame
    verdicts: tuple[Verdict, ...] = ()
    execution: Execution | None = None

    @staticmethod
    def of(config: Config, records: dict[int, list[Record]]) -> "Results":
        labels = [label(point) for point in config.points]
        rows = [(labels[point], *record) for point in sorted(records) for record in records[point]]
        trials = pd.DataFrame(rows, columns=["setting", *Record._fields]).astype({"value": float})
        trials["value"] *= trials["metric"].map(
            {m: config.metric(m).scale for m in trials["metric"].unique()}
        )
        return Results(config, trials)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each setting, method and metric.

        Its columns are those of summary.csv; `published_sd` and `published_se`; `best`, true for
        the best mean and for those that a paired t-test at 5% cannot tell from it; and `point`, the
        setting as a dict. `failed` counts within `trials`, and failed trials are in no mean.
        """
        columns = [*SUMMARY, "published_sd", "published_se", "best", "point"]
        return pd.DataFrame(self._summarize(), columns=columns)

    def select(self, metric: str, **point: Any) -> pd.DataFrame:
        """The summary's rows for one metric, where the grid has these values."""
        rows = self._at(self.summary, point)
        return rows[rows["metric"] == metric]

    def values(self, metric: str, /, **point: Any) -> pd.DataFrame:
        """One metric, where the grid has these values.

        It has a row for each (setting, trial) and a column for each method, with NaN for a failure.
        """
        rows = self._at(self.trials, point)
        rows = rows[rows["metric"] == metric]
        table = rows.pivot(index=["setting", "trial"], columns="method", values="value")
        return table[rows["method"].unique()]

    def curves(self, prefix: str, /, **point: Any) -> pd.DataFrame:
        """The means of the metrics named `prefix` and a number: by that number and by method."""
        rows = self._at(self.summary, point)
        rows = rows[rows["metric"].str.startswith(prefix)]
        place = rows["metric"].str.removeprefix(prefix).astype(float)
        table = rows.assign(place=place).pivot(index="place", columns="method", values="mean")
        return table[rows["method"].unique()]

    def gap(self, metric: str, first: str, second: str, /, **point: Any) -> Gap:
        """The first method's metric less the second's, paired by trial, where the grid matches."""
        table = self.values(metric, **point).reindex(columns=[first, second])
        differences = (table[first] - table[second]).groupby("trial").mean()
        numbers = self._at(self.trials, point)["trial"].unique()  # with the trials that raised
        return Gap.of(differences.reindex(numbers))

    def arguments(self) -> dict[str, Any]:
        """The config's settings with its first grid point, for a figure that draws one trial."""
        return self.config.settings | self.config.points[0]

    def first_key(self) -> Array:
        """The random key of the first trial, for such a figure."""
        return trial_key(self.config.seed, 0)

    def failures(self) -> pd.Series:
        """How many trials failed, by method and status."""
        failed = self.trials[self.trials["status"] != OK]
        failed = failed.drop_duplicates(["setting", "trial", "method", "status"])
        return failed.groupby(["method", "status"], sort=False).size()

    def _at(self, rows: pd.DataFrame, where: dict[str, Any]) -> pd.DataFrame:
        settings = [label(point) for point in self.config.points if matches(point, where)]
        return rows[rows["setting"].isin(settings)]

    def _summarize(self) -> Iterator[tuple]:
        config, points = self.config, {label(point): point for point in self.config.points}
        named = self.trials[self.trials["method"] != ""]
        for setting, rows in self.trials.groupby("setting", sort=False):
            point, numbers = points[str(setting)], rows["trial"].unique()
            own = rows[rows["method"] != ""]
            pairs = (own if len(own) else named)[["method", "metric"]].drop_duplicates()
            printed = {(p.method, p.metric): p for p in config.published if p.setting == point}
            for metric, methods in pairs.groupby("metric", sort=False)["method"]:
                table = own[own["metric"] == metric].pivot(
                    index="trial", columns="method", values="value"
                )
                table = table.reindex(index=numbers, columns=methods)
                best = _best(table, config.metric(str(metric)).best)
                for method, values in table.items():
                    book = printed.get((str(method), str(metric)))
                    counts = len(values), int(values.isna().sum())
                    theirs = np.array([book.mean, book.sd, book.se] if book else [None] * 3, float)
                    ours = values.mean(), values.std()
                    yield setting, method, metric, *ours, *counts, *theirs, method in best, point


def _best(table: pd.DataFrame, direction: str) -> set[str]:
    means = table.mean().dropna()
    if direction == "none" or len(means) < 2:
        return set()
    winner = means.idxmin() if direction == "lowest" else means.idxmax()

    def ties(method: str) -> bool:
        gap = Gap.of(table[method] - table[winner])
        return not abs(gap.mean) > gap.margin  # too few pairs for a test show no difference

    return set(filter(ties, means.index))

"""The diagnosis, step by step."""

import dataclasses
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from shiftlab import checks, tables
from shiftlab import weights as weighting
from shiftlab.diagnosis import balance, baseline, prior, rows, words
from shiftlab.diagnosis import target as targets
from shiftlab.diagnosis.findings import Diagnosis, Overlap, require_finite
from shiftlab.diagnosis.rows import Rows
from shiftlab.diagnosis.shift import detect_shift
from shiftlab.errors import InputError, quote
from shiftlab.tables import Category, Encoded, Table
from shiftlab.tables.align import Found
from shiftlab.tables.row_counts import list_names
from shiftlab.tables.table import as_table, key, spell
from shiftlab.weights import overlap, samples

MOST_FEATURES = 1000


def diagnose(
    train: Any,
    test: Any,
    *,
    target: str | None = None,
    ignore: Iterable[str] = (),
    categorical: Iterable[str] = (),
) -> Diagnosis:
    """Whether and where two tables differ, and what that means for a model of `target`.

    Args:
        train, test: pandas or Polars frames, or the paths of files. Columns are matched by name.
        target: The column to predict. If the test table has it too, it checks the estimates.
        ignore: Other columns that are not features, such as ids.
        categorical: Columns of codes, to be read as categories. The target may be one.
    """
    pair = _table(train, "train"), _table(test, "test")
    categorical = list_names(categorical)
    found = tables.encode(*pair, target=target, ignore=ignore, categorical=categorical)
    if len(found.names) > MOST_FEATURES:
        raise InputError(
            f"The tables have {len(found.names):,} features, and a diagnosis takes at most "
            f"{MOST_FEATURES:,}. Leave out some columns."
        )
    notes = [text for own in found.columns for text in _describe_placeholder(own)]
    notes += found.notes
    labels = None
    if target is not None:
        labels = targets.read(target, *pair, key(target) in map(key, categorical), notes)
    if max(table.rows for table in pair) > rows.ROWS:
        notes.append(f"The tests and the baseline use at most {rows.ROWS:,} random rows a table.")

    both = rows.prepare(found.train, found.test)
    shift, p_values = detect_shift(found, pair, *both)
    drawn = _draws(*both)
    reach = _overlap(found, drawn)
    for table, sample in zip(pair, (drawn.train, drawn.test), strict=True):
        notes += _copies(table, sample)
    weights = None if reach.status == "none" else _weights(found)
    columns = sorted(balance.columns(found, p_values, weights), key=lambda column: -column.gap)

    model, shares = None, None
    if labels is not None:
        task = baseline.Task.of(*both, labels, np.asarray(drawn.train.position))
        plain, own = baseline.fit(task), weights
        if weights is not None and np.isnan(labels.train).any():
            own = _weights(found, np.isfinite(labels.train))
        model = baseline.assess(task, plain, None if own is None else task.train.take(own))
        if labels.classes is not None:
            shares = prior.check(task, plain, labels.classes)

    result = Diagnosis(
        sources=(pair[0].source, pair[1].source),
        rows=(pair[0].rows, pair[1].rows),
        target=None if target is None else pair[0][target].name,
        advice="unclear",
        shift=shift,
        overlap=reach,
        weights=None if weights is None else balance.spread(weights),
        prior=shares,
        baseline=model,
        columns=tuple(columns),
        notes=tuple(notes),
    )
    result = dataclasses.replace(result, advice=words.advice(result))
    return dataclasses.replace(result, answers=words.answers(result))


def _table(given: Any, name: str) -> Table:
    table = tables.read(given) if isinstance(given, str | os.PathLike) else as_table(given, name)
    if table.rows < targets.LEAST_ROWS:
        raise InputError(
            f"{table.source} has too few rows for a diagnosis: {table.rows}, where "
            f"{targets.LEAST_ROWS} are needed."
        )
    return table


def _draws(train: Rows, test: Rows) -> samples.Samples:
    """The rows as the estimators see them, with copies of a row as one draw."""
    with np.errstate(all="ignore"):
        return samples.prepare(train.x, test.x, train.mask, test.mask, checks.seed(None), True)


def _copies(table: Table, sample: samples.Sample) -> list[str]:
    draws = np.asarray(sample.position)[np.asarray(sample.mass) > 0]
    if (share := 1 - len(np.unique(draws)) / len(draws)) <= 0.2:
        return []
    return [
        f"{share:.0%} of the rows of {table.source} repeat another row. If they are copies, the "
        "tests find shifts too readily."
    ]


def _overlap(found: Encoded, both: samples.Samples) -> Overlap:
    """The thresholds allow for chance, which puts a share of about 1 / rows beyond any range."""
    with np.errstate(all="ignore"):
        joint = overlap.overlap(both)
    require_finite("the overlap", float(joint.uncovered))
    if joint.disjoint or found.separating:
        uncovered = max(float(joint.uncovered), *(own.beyond for own in found.columns))
        return Overlap("none", uncovered, tuple(found.separating))
    fewest = min(len(found.train), len(found.test))
    shares = {}
    for own in found.columns:
        thin = _thin(own)
        if own.beyond > 0.01 + 10 / fewest or thin > 0.05 + 20 / fewest:
            shares[own.column.name] = max(own.beyond, thin)
    names = tuple(sorted(shares, key=lambda name: -shares[name]))
    if names or joint.uncovered > 0.05 + 10 / min(fewest, overlap.ROWS):
        return Overlap("partial", max(shares.values(), default=float(joint.uncovered)), names)
    return Overlap("full", float(max(own.beyond for own in found.columns)), ())


def _thin(own: Found) -> float:
    """The share of test rows beyond all but the two most extreme training rows at either end."""
    if isinstance(own.column, Category):
        return 0.0
    seen = np.sort(own.train[~np.isnan(own.train)])
    if len(seen) < 5:
        return 0.0
    return float(np.mean((own.test < seen[2]) | (own.test > seen[-3])))


def _describe_placeholder(own: Found) -> list[str]:
    """A note if many test rows share one value outside the range of a column of measurements."""
    if isinstance(own.column, Category) or own.column.date or not 0 < own.beyond < 0.9:
        return []
    seen = np.unique(own.train[~np.isnan(own.train)])
    if len(seen) <= targets.CODES:
        return []
    outside = own.test[(own.test < seen[0]) | (own.test > seen[-1])]
    values, counts = np.unique(outside, return_counts=True)
    if counts.max(initial=0) < max(10, 0.01 * len(own.test), 0.9 * len(outside)):
        return []
    return [
        f"Column {quote(own.column.name)} is {spell(values[counts.argmax()])} in {counts.max():,} "
        "test rows, which is outside its training range. If that codes a missing value, replace "
        "it with a blank."
    ]


def _weights(found: Encoded, mask: np.ndarray | None = None) -> np.ndarray:
    fit = weighting.estimate(found.train, found.test, train_weights=mask, check_overlap=False)
    return np.asarray(fit.weights, float)

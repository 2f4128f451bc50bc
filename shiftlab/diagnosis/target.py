"""The column to predict, as numbers or as classes."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from shiftlab.errors import InputError, quote
from shiftlab.tables import Table
from shiftlab.tables.align import number_kind
from shiftlab.tables.levels import match_levels, normalize_level
from shiftlab.tables.notes import listing
from shiftlab.tables.table import BLANKS, spell

CODES = 10
"""Whole numbers are classes if there are at most this many different ones."""

MISSING = BLANKS - {"none", "-"}
"""As labels, those two are usually classes."""

MOST_CLASSES = 50
LEAST_IN_CLASS = 5
LEAST_ROWS = 20


class Target(NamedTuple):
    """Each row's number or class index, or NaN where it has no label.

    A test label that is no class of the training table has the index −1.
    """

    train: np.ndarray
    test: np.ndarray
    classes: tuple[str, ...] | None


def read(name: str, train: Table, test: Table, as_text: bool, notes: list[str]) -> Target | None:
    """The target of both tables; None, with the reason in `notes`, if no model can be fitted."""
    if name not in train:
        raise InputError(
            f"Only {test.source} has the target {quote(name)}. Give the training table first."
        )
    kind = None if as_text else number_kind(name, [train])
    has_labels = name in test and test[name].text.nunique() > 1
    if name in test and not has_labels:
        notes.append(
            f"{quote(name)} is the same in every test row, so it is taken for a placeholder."
        )
    labelled_tables = [train, test] if has_labels else [train]
    kind = kind and number_kind(name, labelled_tables)
    if kind:
        values = [pd.Series(kind.read(table)) for table in labelled_tables]
    else:
        values = _read_labels(name, labelled_tables)
    if not has_labels:
        values.append(pd.Series(np.nan, range(test.rows)))
    counts = values[0].value_counts().sort_index()
    if kind and (len(counts) > CODES or (len(counts) > 2 and np.any(counts.index % 1 != 0))):
        target = Target(values[0].to_numpy(), values[1].to_numpy(), None)
    else:
        kept = counts.index[counts >= LEAST_IN_CLASS]
        first, second = (np.where(v.isna(), np.nan, kept.get_indexer(v)) for v in values)
        target = Target(np.where(first < 0, np.nan, first), second, tuple(map(spell, kept)))

    labelled = np.isfinite(target.train).sum()
    if target.classes is not None and not 2 <= len(target.classes) <= MOST_CLASSES:
        why = f"from 2 to {MOST_CLASSES} classes of at least {LEAST_IN_CLASS} rows"
        notes.append(f"No model is fitted: that needs {why}, and {quote(name)} has {len(kept)}.")
        return None
    if labelled < LEAST_ROWS:
        notes.append(f"No model is fitted: that needs {LEAST_ROWS} labelled training rows.")
        return None
    if labelled < train.rows:
        rare = [] if target.classes is None else counts.index[counts < LEAST_IN_CLASS]
        why = f", or has a class of under {LEAST_IN_CLASS} rows: {listing(map(spell, rare))}"
        notes.append(
            f"The baseline leaves out {train.rows - labelled:,} of the training rows, where "
            f"{quote(name)} is blank{why if len(rare) else ''}."
        )
    return target


def _read_labels(name: str, tables: list[Table]) -> list[pd.Series]:
    """Each table's labels in their first spelling, ignoring letter case; None for a blank."""
    codes = match_levels(name, tables[0], tables[-1]).codes
    spellings: dict[str, str | None] = dict.fromkeys(MISSING)
    labels = []
    for table in tables:
        texts, indices = table[name].distinct
        keys = (normalize_level(text.lower(), False, codes) for text in texts)
        distinct_labels = np.array(list(map(spellings.setdefault, keys, texts)), object)
        labels.append(pd.Series(distinct_labels[indices], dtype=object))
    return labels

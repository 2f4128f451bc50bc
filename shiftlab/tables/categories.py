"""Choosing the levels of a categorical column, and encoding them as features."""

import dataclasses
import itertools

import numpy as np

from shiftlab.errors import quote
from shiftlab.tables.level_effects import estimate_effects
from shiftlab.tables.level_tests import compute_homogeneity_p_value, estimate_unseen_fraction
from shiftlab.tables.levels import CodeMatching, Levels, look_up_levels, loosen, match_levels
from shiftlab.tables.notes import Note, NoteKind, listing, percent
from shiftlab.tables.table import Table

LEVELS = 64
RARE = 0.005
MIN_COUNT = 5
"""A value gets an indicator if it is among the `LEVELS` most frequent, and has `RARE` of all rows
and `MIN_COUNT` rows."""

RARE_BESIDE_EFFECTS = 0.02
"""Replaces `RARE` in a column with effects, where many indicators would only add noise."""

SIGNIFICANCE = 0.002
"""Rare levels are told apart only if their frequencies differ between the tables at this level."""

MIN_REPEATED = 0.1
"""Values are identifiers if under this fraction of rows repeat one within or across the tables."""


@dataclasses.dataclass(frozen=True)
class Category:
    """A column of text: a feature for each level, or a single one if there are two.

    Attributes:
        levels: The frequent values, most frequent first. The empty one is the blank.
        other: Whether a last level stands for all other values. If not, they set no feature.
        loose: Whether letter case and the ways of writing a blank are ignored.
        codes: Which spellings of a numeric code are one level.
    """

    name: str
    levels: tuple[str, ...]
    other: bool = False
    loose: bool = True
    codes: CodeMatching = "text"

    @property
    def labels(self) -> tuple[str, ...]:
        return (*(level or "(blank)" for level in self.levels), *["(other)"] * self.other)

    @property
    def names(self) -> tuple[str, ...]:
        names = tuple(f"{self.name} = {label}" for label in self.labels)
        return names[1:] if len(names) == 2 else names

    def read(self, table: Table) -> np.ndarray:
        """The number of each row's level."""
        return look_up_levels(table[self.name], self.levels, self.loose, self.codes)

    def write(self, values: np.ndarray, out: np.ndarray) -> None:
        """Put the features of `values` in `out`."""
        out.T[:] = np.arange(len(self.labels))[-out.shape[1] :, None] == values[None]


@dataclasses.dataclass(frozen=True)
class EffectCategory(Category):
    """A `Category` whose last feature is the shrunken log density ratio of each rare level.

    That feature is 0 in the rows of `levels`. The values of `read` and `write` have two columns:
    the level's number, as in `Category`, and its effect.

    Attributes:
        rare_levels, effects: The values behind "(other)", and the effect of each.
        default_effect: The effect of any value that neither table had.
    """

    rare_levels: tuple[str, ...] = dataclasses.field(default=(), repr=False)
    effects: tuple[float, ...] = dataclasses.field(default=(), repr=False)
    default_effect: float = 0.0

    @property
    def names(self) -> tuple[str, ...]:
        return (*(super().names if self.levels else ()), f"{self.name} (level effect)")

    def read(self, table: Table) -> np.ndarray:
        spellings = self.levels + self.rare_levels
        indices = look_up_levels(table[self.name], spellings, self.loose, self.codes)
        effects = np.r_[np.zeros(len(self.levels)), self.effects, self.default_effect]
        return np.column_stack([np.minimum(indices, len(self.levels)), effects[indices]])

    def write(self, values: np.ndarray, out: np.ndarray) -> None:
        if self.levels:
            super().write(values[:, 0], out[:, :-1])
        out[:, -1] = values[:, 1]


def fit_category(
    name: str, pair: tuple[Table, Table], notes: list[Note]
) -> tuple[Category, np.ndarray, np.ndarray, float] | None:
    """The fields of `align.Found` for a text column, or None if it is left out."""
    levels = match_levels(name, *pair)
    if len(levels.spellings) == 1 and not loosen(levels.spellings[0]):
        notes.append(Note(f"Column {quote(name)} is left out: it is blank."))
        return None
    frequent = _select_frequent(levels, RARE)
    if not len(frequent) and _are_identifiers(levels.train_counts, levels.test_counts):
        why = "its values hardly repeat, as in an id or free text"
        notes.append(Note(f"Column {quote(name)} is left out: {why}."))
        return None
    unseen_fraction = estimate_unseen_fraction(levels.train_counts, levels.test_counts)
    notes += _describe_unseen(name, levels, unseen_fraction, pair[1].source)

    p_value = compute_rare_p_value(levels)
    if p_value is not None and p_value < SIGNIFICANCE:
        if _has_many_levels(levels):
            return *_encode_effects(name, levels, notes), unseen_fraction
        frequent = _select_frequent(levels, 0)
    numbers = _number_levels(levels, frequent)
    is_rare = numbers == len(frequent)
    spellings = tuple(levels.spellings[index] for index in frequent)
    column = Category(name, spellings, bool(is_rare.any()), levels.loose, levels.codes)
    if column.other:
        share = percent(levels.counts[is_rare].sum() / levels.counts.sum())
        notes.append(
            Note(f"Column {quote(name)}: its rarest values, in {share} of all rows, count as one.")
        )
    return column, numbers[levels.train_indices], numbers[levels.test_indices], unseen_fraction


def compute_rare_p_value(levels: Levels) -> float | None:
    """The p-value for a shift among the rare levels; None if there are none but identifiers."""
    frequent = _select_frequent(levels, RARE_BESIDE_EFFECTS if _has_many_levels(levels) else RARE)
    is_rare = _mask_rare(levels, frequent)
    counts = levels.train_counts[is_rare], levels.test_counts[is_rare]
    return None if _are_identifiers(*counts) else compute_homogeneity_p_value(*counts)


def _has_many_levels(levels: Levels) -> bool:
    return int(np.count_nonzero(levels.counts > 1)) > LEVELS


def _encode_effects(
    name: str, levels: Levels, notes: list[Note]
) -> tuple[EffectCategory, np.ndarray, np.ndarray]:
    """The column, and its values in both tables."""
    frequent = _select_frequent(levels, RARE_BESIDE_EFFECTS)
    is_rare = _mask_rare(levels, frequent)
    effects = estimate_effects(levels.train_counts[is_rare], levels.test_counts[is_rare])
    column = EffectCategory(
        name,
        levels=tuple(levels.spellings[index] for index in frequent),
        other=True,
        loose=levels.loose,
        codes=levels.codes,
        rare_levels=tuple(itertools.compress(levels.spellings, is_rare)),
        effects=tuple(effects.train.tolist()),
        default_effect=effects.default,
    )
    notes.append(
        Note(
            f"Column {quote(name)}: the frequencies of its {len(column.rare_levels):,} rare values "
            "differ between the tables, so one feature gives each value's estimated log ratio."
        )
    )

    def expand_to_rows(rare_effects: np.ndarray, indices: np.ndarray) -> np.ndarray:
        level_effects = np.where(levels.counts > 0, 0, effects.default)
        level_effects[is_rare] = rare_effects
        return np.column_stack([_number_levels(levels, frequent), level_effects])[indices]

    train_values = expand_to_rows(effects.train, levels.train_indices)
    return column, train_values, expand_to_rows(effects.test, levels.test_indices)


def _select_frequent(levels: Levels, min_fraction: float) -> np.ndarray:
    """The indices of the levels that get indicators, by falling count and then by name."""
    counts = levels.counts
    min_count = max(min_fraction * counts.sum(), min(MIN_COUNT, counts.sum() / 10))

    def get_sort_key(index: int) -> tuple[int, str]:
        spelling = levels.spellings[index]
        return -counts[index], loosen(spelling) if levels.loose else spelling

    candidates = np.flatnonzero(counts >= min_count).tolist()
    return np.array(sorted(candidates, key=get_sort_key)[:LEVELS], np.int64)


def _number_levels(levels: Levels, frequent: np.ndarray) -> np.ndarray:
    """Each level's position in `frequent`, or `len(frequent)` for "(other)"."""
    numbers = np.full(len(levels.spellings), len(frequent))
    numbers[frequent] = np.arange(len(frequent))
    return numbers


def _mask_rare(levels: Levels, frequent: np.ndarray) -> np.ndarray:
    return (_number_levels(levels, frequent) == len(frequent)) & (levels.counts > 0)


def _are_identifiers(train_counts: np.ndarray, test_counts: np.ndarray) -> bool:
    """Whether values with these counts identify rows, or small groups of rows in one table."""
    counts = train_counts + test_counts
    largest_counts = np.maximum(train_counts, test_counts)
    if counts[largest_counts > 1].sum() <= MIN_REPEATED * counts.sum():
        return True
    shared_rows = np.minimum(train_counts, test_counts).sum()
    is_disjoint = shared_rows < MIN_REPEATED * min(train_counts.sum(), test_counts.sum())
    return is_disjoint and counts[largest_counts >= MIN_COUNT].sum() < counts.sum() / 2


def _describe_unseen(name: str, levels: Levels, fraction: float, source: str) -> list[Note]:
    """A note on the test-only levels, which is a warning if `fraction` of the rows is above 0."""
    unseen = np.flatnonzero((levels.train_counts == 0) & (levels.test_counts > 0))
    if not len(unseen):
        return []
    unseen = unseen[np.argsort(-levels.test_counts[unseen], kind="stable")]
    observed = percent(levels.test_counts[unseen].sum() / levels.test_counts.sum())
    text = (
        f"Column {quote(name)} has values that only {source} has, in {observed} of its rows: "
        f"{listing(levels.spellings[index] for index in unseen)}."
    )
    if not fraction:
        return [Note(f"{text} That is no more than chance gives among so many rare values.")]
    if percent(fraction) != observed:
        text += f" Allowing for chance, that is {percent(fraction)}."
    return [Note(f"{text} No weights can stand in for those rows.", NoteKind.UNSEEN_CATEGORY)]

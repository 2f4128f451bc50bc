"""What a diagnosis holds. All of it is plain Python data, and its fields are the JSON's keys."""

import dataclasses
import json
import math
from typing import Any, Literal

from shiftlab import report
from shiftlab.errors import ConvergenceError

LEVEL = 0.05
"""The chance of each kind of false alarm."""

FORMAT = 1

Kind = Literal["number", "date", "category"]
Tone = Literal["good", "note", "bad", "unknown"]


def require_finite(name: str, value: object) -> None:
    """Raise if `value` is or holds a NaN or infinite float, which a comparison would read as no."""
    if isinstance(value, tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            require_finite(name, item)
    elif isinstance(value, float) and not math.isfinite(value):
        raise ConvergenceError(
            f"diagnose cannot give a verdict: {name} is {value}. Rescale or leave out any column "
            "with extreme values, or set JAX_ENABLE_X64=1."
        )


class _Finite:
    """A record that cannot be constructed with a NaN or an infinity in any field."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            require_finite(f"{type(self).__name__}.{name}", value)


@dataclasses.dataclass(frozen=True)
class Answer:
    """A question, its answer in a few words, and the evidence."""

    question: str
    answer: str
    detail: str
    tone: Tone


@dataclasses.dataclass(frozen=True)
class Range(_Finite):
    """An estimate and its 95% interval."""

    value: float
    low: float
    high: float

    def agrees(self, other: "Range") -> bool:
        """Whether the 95% interval of the difference from an independent estimate holds 0."""
        lower, upper = sorted((self, other), key=lambda own: own.value)
        reach = math.hypot(lower.high - lower.value, upper.value - upper.low)
        return upper.value - lower.value <= reach


@dataclasses.dataclass(frozen=True)
class Histogram(_Finite):
    """Shares of rows, by series. Bins of numbers have two `labels`, for the ends of the axis."""

    labels: tuple[str, ...]
    shares: dict[str, tuple[float, ...]]
    binned: bool


@dataclasses.dataclass(frozen=True)
class Column(_Finite):
    """One column's shift, and its balance.

    Attributes:
        p_value: Corrected for all the tests that were made.
        gap: The largest difference between the tables in the share of rows that lie below some
            value, have some category, or are blank. Rare categories are ordered by their effects.
        weighted_gap: The same, with the training rows weighted.
        balanced: Whether that gap is negligible: see `balance.is_balanced`.
        means: Of a column of numbers, by series.
    """

    name: str
    kind: Kind
    shifted: bool
    p_value: float
    gap: float
    weighted_gap: float | None
    balanced: bool | None
    means: dict[str, float | None] | None
    histogram: Histogram


@dataclasses.dataclass(frozen=True)
class Shift(_Finite):
    """Whether the features shifted, and how well a classifier tells the tables apart."""

    found: bool
    p_value: float
    accuracy: float


@dataclasses.dataclass(frozen=True)
class Overlap(_Finite):
    """The share of test rows where training rows are few or none, and the columns that show it."""

    status: Literal["full", "partial", "none"]
    uncovered: float
    columns: tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class Weights(_Finite):
    """The spread of the importance weights, whose mean is 1."""

    effective_size: float
    largest: float
    histogram: Histogram


@dataclasses.dataclass(frozen=True)
class Baseline:
    """A linear model's errors, as `metric` gives them.

    Attributes:
        train: The unweighted model's, cross-validated on the training rows.
        test, weighted_test: Estimates for the test rows under covariate shift, of the unweighted
            model and of the one fitted with the weights.
        gain: `test` − `weighted_test`.
        observed, weighted_observed: What the test labels show, if there are any.
        confirmed: Whether `observed` is within chance of `test`.
        labelled_fraction: The fraction of test rows that have a label.
    """

    model: str
    metric: Literal["error rate", "RMSE"]
    train: Range
    test: Range | None = None
    weighted_test: Range | None = None
    gain: Range | None = None
    observed: Range | None = None
    weighted_observed: Range | None = None
    confirmed: bool | None = None
    labelled_fraction: float = 0.0


@dataclasses.dataclass(frozen=True)
class Prior(_Finite):
    """Whether new class shares alone could explain the test rows.

    Attributes:
        test: The estimated shares, if they could, and if the features tell the classes apart.
        error, adjusted_error: The baseline's error rate under those shares, as it is and with its
            probabilities adjusted to them. Their intervals take the shares as known.
    """

    fits: bool
    p_value: float
    classes: tuple[str, ...]
    train: tuple[float, ...]
    test: tuple[float, ...] | None = None
    error: Range | None = None
    adjusted_error: Range | None = None


Advice = Literal["no overlap", "no shift", "too few rows", "classes", "helps", "hurts", "unclear"]


@dataclasses.dataclass(frozen=True, repr=False)
class Diagnosis:
    """What `diagnose` found. It prints as a summary, and displays as a page in a notebook."""

    sources: tuple[str, str]
    rows: tuple[int, int]
    target: str | None
    advice: Advice
    shift: Shift
    overlap: Overlap
    weights: Weights | None
    prior: Prior | None
    baseline: Baseline | None
    columns: tuple[Column, ...]
    notes: tuple[str, ...]
    answers: tuple[Answer, ...] = ()

    @property
    def unbalanced(self) -> list[str]:
        """The columns that still differ between the tables after weighting."""
        return [column.name for column in self.columns if column.balanced is False]

    def to_dict(self) -> dict[str, Any]:
        """Every finding but the histograms."""

        def fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            return {name: value for name, value in pairs if name != "histogram"}

        return {"format": FORMAT, **dataclasses.asdict(self, dict_factory=fields)}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def to_html(self) -> str:
        """One page, which loads nothing and runs no script."""
        return report.page(self)

    def _repr_html_(self) -> str:
        return report.fragment(self)

    def __repr__(self) -> str:
        return report.summary(self)

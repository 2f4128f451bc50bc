"""Numbers as a report prints them."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from shiftlab.diagnosis.findings import Range


def amount(value: float, digits: int = 3) -> str:
    """A few significant digits, with no exponent at everyday sizes.

    >>> amount(12345.6), amount(0.012345)
    ('12,346', '0.0123')
    """
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:.{digits}g}"


def error(value: float, metric: str) -> str:
    return f"{value:.1%}" if metric == "error rate" else amount(value)


def interval(found: "Range", metric: str) -> str:
    value, low, high = (error(end, metric) for end in (found.value, found.low, found.high))
    return f"{value} ({low} to {high})"


def chance(p_value: float) -> str:
    return "p<0.001" if p_value < 0.001 else f"p={p_value:.2g}"

"""Source component shift (§1.9, §1.10): the sources stay the same, and their strengths change."""

from shiftlab.mixtures.aggregates import Aggregate, aggregate
from shiftlab.mixtures.contaminated import Decontaminated, decontaminate
from shiftlab.mixtures.factors import Strengths, strengths
from shiftlab.mixtures.shares import Proportions, proportions

__all__ = [
    "Aggregate",
    "Decontaminated",
    "Proportions",
    "Strengths",
    "aggregate",
    "decontaminate",
    "proportions",
    "strengths",
]

"""Choosing which inputs to label (chapters 6 and 7)."""

from shiftlab.active.criteria import alice, febv, fevo, gain, optimal_density, vols
from shiftlab.active.densities import Density, Normal
from shiftlab.active.design import Plan, best_draw, optimize
from shiftlab.active.pool import Query, d_optimal, query
from shiftlab.active.strategies import Campaign, batch, ensemble, sequential, two_stage

__all__ = [
    "Campaign",
    "Density",
    "Normal",
    "Plan",
    "Query",
    "alice",
    "batch",
    "best_draw",
    "d_optimal",
    "ensemble",
    "febv",
    "fevo",
    "gain",
    "optimal_density",
    "optimize",
    "query",
    "sequential",
    "two_stage",
    "vols",
]

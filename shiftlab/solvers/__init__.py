"""Solvers that know nothing of dataset shift. Each is pure, and returns a `Solution`.

A solve that fails raises `ConvergenceError` on concrete input. Under a trace it has
`converged=False`.
"""

from shiftlab.solvers.bundle import BundleOptions, Certified, bundle
from shiftlab.solvers.constrained import Stop
from shiftlab.solvers.implicit import implicit
from shiftlab.solvers.low_rank import LowRankDual
from shiftlab.solvers.newton import Smooth, newton
from shiftlab.solvers.projected_gradient import Composite, projected_gradient
from shiftlab.solvers.projections import BoxSum, box_sum, simplex
from shiftlab.solvers.quadratic import Quadratic, pairwise
from shiftlab.solvers.solution import Solution

__all__ = [
    "BoxSum",
    "BundleOptions",
    "Certified",
    "Composite",
    "LowRankDual",
    "Quadratic",
    "Smooth",
    "Solution",
    "Stop",
    "box_sum",
    "bundle",
    "implicit",
    "newton",
    "pairwise",
    "projected_gradient",
    "simplex",
]

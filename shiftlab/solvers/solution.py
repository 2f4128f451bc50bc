"""What every solver returns."""

import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
from jaxtyping import Array, Bool, Float, Int

from shiftlab.errors import ConvergenceError
from shiftlab.tracing import is_traced


class Solution(eqx.Module):
    """A solver's answer.

    Attributes:
        point: The minimiser. Its derivatives come from the optimality condition, and are NaN
            unless `converged`.
        converged: Whether the solver met its stopping rule. It can be False only under a trace.
        error: The solver's measure of the distance from optimality, when it stopped.
        steps: The iterations taken.
        multiplier: The Lagrange multiplier ν of the sum constraint, if there is one.
        image: factor @ point, if the objective has a low-rank term. The solver finds it directly,
            which avoids the cancellation in that product.
    """

    point: Float[Array, "..."]
    converged: Bool[Array, ""]
    error: Float[Array, ""]
    steps: Int[Array, ""]
    multiplier: Any = None
    image: Any = None


def raise_unless_converged[**P](
    hint: str,
) -> Callable[[Callable[P, Solution]], Callable[P, Solution]]:
    """A decorator that makes a solver raise `ConvergenceError` where a concrete call fails."""

    def decorate(solver: Callable[P, Solution]) -> Callable[P, Solution]:
        @functools.wraps(solver)
        def solve(*args: P.args, **kwargs: P.kwargs) -> Solution:
            solution = solver(*args, **kwargs)
            if is_traced(solution) or solution.converged:
                return solution
            raise ConvergenceError(
                f"{solver.__qualname__} did not converge: its error is {solution.error:.3g} after "
                f"{solution.steps} steps. {hint}"
            )

        return solve

    return decorate

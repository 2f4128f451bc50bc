"""Grids of candidates, and the result of scoring them."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, ArrayLike, Bool, Float

from shiftlab import checks
from shiftlab.checks import Numbers
from shiftlab.errors import ConvergenceError, InputError
from shiftlab.selection.choices import choose_value
from shiftlab.tracing import compiled, is_traced

Grid = Mapping[str, Sequence[Any]]

FLATTENINGS = tuple(step / 10 for step in range(11))
"""The exponents that are tried by default, as in (7.45)."""


class Selection(eqx.Module):
    """The estimated test loss of each candidate.

    Attributes:
        scores: One for each candidate; NaN where a fit failed under a trace.
        losses: Each row's held-out loss, of shape (candidates, rows), or None for IWSIC.
        candidates: Every combination from the grid, with its last key varying fastest.
        converged: Whether every fit converged.
        offset: A constant that the book's form of the criterion adds to every score.
    """

    scores: Float[Array, " candidates"]
    losses: Any
    candidates: list[dict[str, Any]]
    converged: Bool[Array, ""] | np.bool_
    offset: ArrayLike = 0.0

    @property
    def index(self) -> Array:
        """The index of the lowest score among the fits that converged."""
        if is_traced(self.scores) or np.ndim(self.scores) > 1:
            return jnp.nanargmin(self.scores, axis=-1)
        with jax.ensure_compile_time_eval():
            return jnp.nanargmin(self.scores)

    @property
    def best(self) -> dict[str, Any]:
        """The candidate with the lowest score.

        Under a trace or for a batch, numbers and kernels are arrays, whose floats are NaN unless
        every fit converged. Other values that differ between candidates become a `Choice`.
        """
        index = self.index
        if not is_traced(index) and index.ndim == 0:
            if not self.converged:
                raise ConvergenceError("A candidate's fit failed. Its entry in scores is NaN.")
            return self.candidates[int(index)]
        return {
            name: choose_value([own[name] for own in self.candidates], index, self.converged)
            for name in self.candidates[0]
        }


def combinations(grid: Grid) -> list[dict[str, Any]]:
    """Every choice of one value for each key, with the last key varying fastest."""
    for name, values in grid.items():
        if isinstance(values, str) or not hasattr(values, "__len__") or len(values) == 0:
            raise InputError(f"grid[{name!r}] must be a list of values to try, not {values!r}.")
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def flattenings(value: Any, dtype: DTypeLike) -> tuple[Numbers, list[Any]]:
    """The exponents to try, as an array and as the entries of a grid."""
    powers = checks.setting(value, "flattening", least=0, most=1, ndim=1).reshape(-1)
    return powers.astype(dtype), list(powers) if is_traced(powers) else powers.tolist()


def ranked(
    tables: list[Array], share: Array, grid: Grid, failure: str, offset: ArrayLike = 0.0
) -> Selection:
    """The selection whose scores are the rows' losses, summed by `share`."""
    return selection(*_scores(tables, share), grid, failure, offset)


def selection(
    scores: Array, losses: Array | None, grid: Grid, failure: str, offset: ArrayLike = 0.0
) -> Selection:
    """Concrete scores with a NaN, or none finite, raise `failure` with a candidate for its {}."""
    candidates = combinations(grid)
    if is_traced(scores):
        converged = ~jnp.isnan(scores).any() & jnp.isfinite(scores).any()
        return Selection(scores, losses, candidates, converged, offset)
    if (failed := np.isnan(np.asarray(scores)) | np.isinf(np.asarray(scores)).all()).any():
        raise ConvergenceError(failure.format(candidates[failed.argmax()]))
    return Selection(scores, losses, candidates, np.True_, offset)


@compiled
def _scores(tables: list[Array], share: Array) -> tuple[Array, Array]:
    table = jnp.vstack(tables)
    is_padding = (share[None] == 0) & ~jnp.isfinite(table)
    return jnp.sum(jnp.where(is_padding, 0, table) * share[None], axis=1), table

"""The kernel two-sample test, on the distance between means that KMM minimises (§8.3)."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from shiftlab import checks, operators
from shiftlab.definiteness import require_positive_semidefinite
from shiftlab.detect.embedding import Embedding, candidates, rounding, usable
from shiftlab.detect.multipliers import resample
from shiftlab.detect.observations import expand_counts, gather_observations
from shiftlab.detect.pool import Pool, default_rank, pool
from shiftlab.detect.resampling import Outcome, p_value
from shiftlab.detect.tails import WITNESS_TOLERANCE, compute_max_witness
from shiftlab.errors import InputError
from shiftlab.kernels import Kernel, pick
from shiftlab.tracing import compiled, nan_unless, require_converged
from shiftlab.weights.candidates import Kernels, kernel_list

EXACT_ROWS = 5000
"""Up to this many rows in all, the default test uses the whole kernel matrix."""


class KernelOutcome(Outcome):
    """An `Outcome` whose statistic is a squared MMD, under the `kernel` with the most evidence."""

    kernel: Kernel


def mmd_test(
    x_train: Any,
    x_test: Any,
    *,
    kernel: Kernels = None,
    permutations: int = 1000,
    rank: int | None = None,
    train_weights: Any = None,
    test_weights: Any = None,
    key: Array | None = None,
) -> KernelOutcome:
    """Test whether two samples come from one distribution.

    The statistic is ‖mean φ(x_train) − mean φ(x_test)‖², the squared maximum mean discrepancy. Its
    p-value is (1 + the permutations that reach it) / (1 + permutations), which is valid at any
    sample size and any rank.

    Args:
        x_train, x_test: Rows of numbers. Data frames are matched by column name.
        kernel: One kernel, or a list whose evidence is combined. The default is Gaussians of four
            widths on standardised features, and their largest local gap, for a shift in a tail.
        rank: How many rows span each kernel's features, which makes the time linear in the rows.
            By default the kernel is exact up to 5,000 rows in all, and has a rank of 128 to 512
            beyond. A rank of at least the number of rows is exact.
        train_weights, test_weights: Counts, survey weights or masks. With unequal survey weights,
            a multiplier bootstrap replaces the permutations.
        key: The source of permutations and centres. The default is fixed.

    >>> round(float(mmd_test(range(20), range(100, 120), permutations=99).p_value), 3)
    0.01
    """
    given, lanes = kernel_list(kernel), checks.count(permutations, "permutations") + 1
    center = all(option.stationary for option in given)
    _, rows = gather_observations(x_train, x_test, train_weights, test_weights, key, center=center)
    rows = expand_counts(rows)
    exact = len(rows.x) <= (EXACT_ROWS if rank is None else checks.count(rank, "rank"))
    rank = default_rank(rows) if exact or rank is None else rank
    if exact and len(rows.x) > operators.EXACT_ROWS:
        raise InputError(
            f"The exact test takes at most {operators.EXACT_ROWS:,} rows, not {len(rows.x):,}. "
            "Leave out rank, or lower it."
        )
    operators.require_dense(rows.x[:rank])
    pooled = pool(rows, rank, not given)
    for option in given:
        pooled = replace(pooled, x=require_positive_semidefinite(option, pooled.x))
    hint = "A kernel value overflowed or lost its precision: rescale the columns, or use float64."
    return require_converged(_test(pooled, given, lanes, exact), "mmd_test", hint)


@compiled
def _test(rows: Pool, given: tuple[Kernel, ...], lanes: int, exact: bool) -> KernelOutcome:
    kernels = candidates(given, rows)
    compute_statistics = _compute_exact_statistics if exact else _compute_low_rank_statistics
    squared_mmd, max_witness = compute_statistics(kernels, rows, lanes)
    table = squared_mmd
    tolerance = rounding(kernels, rows, jnp.sum(rows.shares**2))
    if not given:
        table = jnp.vstack([table, max_witness.max(axis=0)])
        tolerance = jnp.append(tolerance, WITNESS_TOLERANCE)
    probability, z_scores = p_value(nan_unless(usable(kernels, rows), table), tolerance)
    best = jnp.argmax(z_scores[: len(kernels)])
    statistic = jnp.maximum(squared_mmd[best, 0], 0) * nan_unless(probability > 0, 1)
    statistic += 0 * rows.shares.sum()  # the derivative in the weights is NaN
    return KernelOutcome(probability, statistic, pick(kernels, best))


def _compute_exact_statistics(
    kernels: tuple[Kernel, ...], rows: Pool, lanes: int
) -> tuple[Float[Array, "kernels lanes"], Float[Array, "kernels lanes"]]:
    """The squared MMD and `compute_max_witness`, from the whole kernel matrix."""
    weights = resample(rows, lanes, lambda null: null.weights())

    def compute_for_kernel(index: Array) -> tuple[Array, Array]:
        witness = operators.Blockwise(pick(kernels, index), rows.x) @ weights
        squared_mmd = jnp.einsum("ij,ij->j", weights, witness)
        witness = jnp.where(rows.used[:, None], witness[rows.index], 0)
        return squared_mmd, compute_max_witness(witness, jnp.minimum(*rows.effective_sizes))

    return jax.lax.map(compute_for_kernel, jnp.arange(len(kernels)))


def _compute_low_rank_statistics(
    kernels: tuple[Kernel, ...], rows: Pool, lanes: int
) -> tuple[Float[Array, "kernels lanes"], Float[Array, "1 lanes"]]:
    """The squared MMD and `compute_max_witness`, from Nyström features."""
    embedding = Embedding.of(kernels, rows)
    witness = resample(
        rows, lanes, lambda null: null.compute_center_gaps(embedding.raw, rows.x, rows.index)
    )
    squared_mmd = jnp.sum(embedding.mix(witness) ** 2, axis=1)
    witness = jnp.where(jnp.tile(rows.used, len(kernels))[:, None], witness, 0)
    return squared_mmd, compute_max_witness(witness, jnp.minimum(*rows.effective_sizes))[None]

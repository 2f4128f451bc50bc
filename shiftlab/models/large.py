"""Kernel ridge regression on more rows than their kernel matrix has room for."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.scipy.sparse.linalg
from jaxtyping import Array, Float

from shiftlab import draws, factorize, operators
from shiftlab.errors import InputError
from shiftlab.features import Expansion, Features
from shiftlab.kernels import Kernel
from shiftlab.models.design import Design
from shiftlab.operators import Blockwise, Scaled, sum_blocks
from shiftlab.solvers.zero_weights import compute_weight_roots
from shiftlab.tracing import compiled, divide, epsilon, frozen, is_traced

RANKS = (512, 1024, 2048, 4096)
TRACED_RANK = 1024
PILOT_ROWS = 32_768
"""The rank is chosen on this many random rows."""

SETTLED = 0.02
"""A rank is enough once its second half adds less than this share of the explained variance."""

MOST_STEPS = 300
PANELS = 4


def ridge(
    kernel: Kernel, rows: Design, y: Array, penalty: Array, intercept: bool
) -> tuple[Expansion, Array]:
    """The fit at the first rank that is enough or, if none is, the exact fit; and its success."""
    if rows.rank is not None or is_traced(rows, y, penalty):
        chosen = dataclasses.replace(rows, rank=rows.rank or TRACED_RANK)
        function, finite, gain = _low_rank(chosen, y, penalty, intercept)
        return function, finite & ((rows.rank is not None) | (gain <= 2 * SETTLED))
    pilot = _pilot(rows, y)
    for rank in RANKS:
        found = _low_rank(dataclasses.replace(pilot[0], rank=rank), pilot[1], penalty, intercept)
        if not found[2] > SETTLED:
            if len(rows.x) > PILOT_ROWS:
                found = _low_rank(dataclasses.replace(rows, rank=rank), y, penalty, intercept)
            if not found[2] > 2 * SETTLED:  # all rows may show a little more than the pilot
                return found[0], found[1] & jnp.isfinite(found[2])
    if len(rows.x) <= operators.EXACT_ROWS:
        chosen = dataclasses.replace(rows, rank=TRACED_RANK)
        return _exact(kernel, chosen, y, penalty, intercept)
    raise InputError(
        f"This kernel's matrix is far from low rank: the second half of {RANKS[-1]:,} "
        f"features still adds {float(found[2]):.0%} of the explained variance. An exact solve "
        f"takes at most {operators.EXACT_ROWS:,} rows, not {len(rows.x):,}. Use a wider kernel, or "
        f"pass rank={RANKS[-1]}, say, to accept the approximation."
    )


def _pilot(rows: Design, y: Array) -> tuple[Design, Array]:
    """Random rows, each with the weight that it stands for."""
    if len(rows.x) <= PILOT_ROWS:
        return rows, y
    position = draws.positions(rows.weights > 0)
    index, mass = draws.subset(rows.seed, position, rows.weights, PILOT_ROWS)
    return dataclasses.replace(rows, x=rows.x[index], weights=mass.astype(y.dtype)), y[index]


class _Normal(eqx.Module):
    """The normal equations in Nyström features, after a shift of φ and y."""

    features: Features
    origin: Float[Array, " rank"]
    level: Float[Array, ""]
    system: Float[Array, "rank rank"]
    side: Float[Array, " rank"]

    @staticmethod
    def of(rows: Design, y: Array, penalty: Array, intercept: bool) -> "_Normal":
        features, total = rows.features(), jnp.sum(rows.weights)
        kernel, centers, mixing = features.kernel, features.centers, features.mixing
        assert kernel is not None and centers is not None and mixing is not None
        rank = len(centers)
        origin = sum_blocks(features.mean, rows.x, [rows.weights / total], rank) * intercept
        level = rows.weights @ y / total * intercept

        def sums(x: Array, root: Array, target: Array) -> tuple[Array, Array]:
            on = (_lower_product(mixing, kernel.gram(centers, x)) - origin[:, None]) * root[None]
            return _lower_gram(on), on @ target

        root = compute_weight_roots(rows.weights)
        gram, side = sum_blocks(sums, rows.x, [root, root * (y - level)], rank)
        gram = jnp.tril(gram) + jnp.tril(gram, -1).T
        floor = 4 * epsilon(gram) * frozen(jnp.diagonal(gram) + jnp.trace(gram) * epsilon(gram))
        system = gram + jnp.diag(jnp.maximum(penalty, floor))
        return _Normal(features, origin, level, system, side)


def _panels(size: int) -> list[tuple[int, int]]:
    step = -(-size // PANELS)
    return [(start, min(start + step, size)) for start in range(0, size, step)]


def _lower_product(lower: Array, matrix: Array) -> Array:
    """lower @ matrix, skipping most of the zeros above the diagonal."""
    return jnp.concatenate([lower[a:b, :b] @ matrix[:b] for a, b in _panels(len(lower))])


def _lower_gram(rows: Array) -> Array:
    """A matrix with the lower triangle of rows @ rowsᵀ."""
    panels = [(rows[a:b] @ rows[:b].T, len(rows) - b) for a, b in _panels(len(rows))]
    return jnp.concatenate([jnp.pad(panel, [(0, 0), (0, rest)]) for panel, rest in panels])


@compiled
def _low_rank(
    rows: Design, y: Array, penalty: Array, intercept: bool
) -> tuple[Expansion, Array, Array]:
    """The fit, whether it is finite, and the share that the second half of the features adds.

    With the system LLᵀ, the square of each entry of L⁻¹·side is what one more feature takes off
    the objective. By chance that is the noise variance times the feature's degree of freedom.
    """
    normal = _Normal.of(rows, y, penalty, intercept)
    coef = factorize.solve(normal.system, normal.side)
    function = normal.features.combine(coef, normal.level - normal.origin @ coef)

    normal, weights, y, penalty = frozen((normal, rows.weights, y, penalty))
    inverse = factorize.inverse_factor(normal.system)
    falls, freedom = (inverse @ normal.side) ** 2, 1 - penalty * jnp.sum(inverse**2, axis=1)
    spread = weights @ (y - weights @ y / jnp.sum(weights)) ** 2
    residual = jnp.maximum(weights @ (y - normal.level) ** 2 - jnp.sum(falls), 0)
    chance = residual * jnp.sum((weights / jnp.sum(weights)) ** 2) * jnp.maximum(freedom, 0)
    half = len(falls) // 2
    gain = jnp.sum((falls - chance)[half:]) - 3 * jnp.sqrt(2 * jnp.sum(chance[half:] ** 2))
    explained = jnp.maximum(spread - residual - jnp.sum(chance), spread / 100)
    return function, jnp.isfinite(coef).all(), divide(gain, explained)


@compiled
def _exact(
    kernel: Kernel, rows: Design, y: Array, penalty: Array, intercept: bool
) -> tuple[Expansion, Array]:
    """Conjugate gradients on blocks of K, with its low-rank part as the preconditioner."""
    root = compute_weight_roots(rows.weights)
    share = rows.weights / jnp.sum(rows.weights)
    gram, level = Scaled(Blockwise(kernel, rows.x), root), share @ y * intercept
    factor = rows.features()(rows.x) * root[None]
    rest = penalty + jnp.mean(gram.diagonal() - jnp.sum(factor**2, axis=0))
    small = factor @ factor.T + rest * jnp.eye(len(factor), dtype=root.dtype)
    factor = factorize.inverse_factor(small) @ factor

    def centered(z: Array) -> Array:  # an intercept makes the coefficients sum to 0
        return z - root * (root @ z) / jnp.sum(rows.weights) * intercept

    def product(z: Array) -> Array:
        return centered(gram @ z + penalty * z)

    def precondition(z: Array) -> Array:
        return centered(z - (factor @ z) @ factor)

    side, tolerance = root * (y - level), epsilon(y) ** 0.5
    z, _ = jax.scipy.sparse.linalg.cg(
        product, side, tol=tolerance, maxiter=MOST_STEPS, M=precondition
    )
    miss = side - gram @ z - penalty * z
    constant = level + root @ miss / jnp.sum(rows.weights) * intercept
    converged = jnp.linalg.norm(centered(miss)) <= 10 * tolerance * jnp.linalg.norm(side)
    return Expansion(root * z, constant, kernel, rows.x), converged

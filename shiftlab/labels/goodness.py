"""Whether the test sample is any mixture of the training classes, as §1.5 assumes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from shiftlab import checks, draws, factorize, operators
from shiftlab.backend import namespace
from shiftlab.definiteness import require_positive_semidefinite
from shiftlab.detect import KernelOutcome
from shiftlab.detect.embedding import Embedding, candidates, rounding, usable
from shiftlab.detect.pool import Pool, default_rank, gather, pool
from shiftlab.detect.resampling import block_sum, p_value, uniforms
from shiftlab.errors import InputError
from shiftlab.kernels import Kernel, pick
from shiftlab.labels import inputs
from shiftlab.labels.derivatives import differentiate_if
from shiftlab.labels.mixing import class_shares, nearest_mixture
from shiftlab.labels.observations import WeightsLike, merge_equal_rows
from shiftlab.tracing import compiled, divide, frozen, is_traced, nan_unless, require_converged
from shiftlab.weights.candidates import Kernels, kernel_list

ALONE = 0.99
"""The inverse size above which a group counts as one observation."""


class MixtureOutcome(KernelOutcome):
    """A `KernelOutcome`, with the `prior` of the mixture nearest to the test sample."""

    prior: Float[Array, " classes"]


def goodness_of_fit(
    x_train: Any,
    y_train: Any,
    x_test: Any,
    *,
    kernel: Kernels = None,
    permutations: int = 1000,
    rank: int | None = None,
    classes: Sequence[Any] | None = None,
    train_weights: WeightsLike = None,
    test_weights: WeightsLike = None,
    key: Array | None = None,
) -> MixtureOutcome:
    """Test whether p_test(x) = Σₖ πₖ·p_train(x | k) for some π. A small p-value rejects that.

    The statistic is the squared MMD between the test sample and the nearest mixture of the classes.
    Its null distribution comes from flipping the sign of each row's deviation from its group's
    mean, and fitting π again. Time and memory are linear in the rows.

    Args:
        x_train, y_train: Labelled rows. If the features were learnt, these must be held out.
        rank: How many rows span each kernel's features: by default 128 to 512.
        classes: The labels, in the order of `prior`. Needed where `y_train` is traced.
        train_weights, test_weights: Counts, survey weights or masks, as for `shiftlab.weights.fit`.
            The derivative in a weight of 0 is NaN, since the kernels depend on which rows count.

    The other arguments are those of `shiftlab.detect.mmd_test`.
    """
    given, permutations = kernel_list(kernel), checks.count(permutations, "permutations")
    center = all(option.stationary for option in given)
    train_weights, train_type = draws.unwrap_weights(train_weights)
    test_weights, test_type = draws.unwrap_weights(test_weights)
    _, rows = gather(x_train, x_test, train_weights, test_weights, key, center=center)
    found, index, mass = inputs.targets(y_train, classes, rows.mass[: rows.split])
    xp = namespace(rows.x, rows.mass, index, mass)
    group = xp.pad(index, (0, len(rows.x) - rows.split), constant_values=len(found))  # test last
    mass = xp.concatenate([mass, rows.mass[rows.split :]])
    rows = replace(rows, mass=differentiate_if(mass != 0, mass))
    merge = _compiled_merge if is_traced(rows, group) else merge_equal_rows
    rows = merge(rows, group, (train_type, test_type))
    if not is_traced(rows) and rows.observation_counts[rows.split :].sum() < 1.5:
        raise InputError("x_test has one row, and needs two or more to show its spread.")
    rank = default_rank(rows) if rank is None else checks.count(rank, "rank")
    operators.require_dense(rows.x[:rank])
    pooled = pool(rows, rank, not given)
    for option in given:
        pooled = replace(pooled, x=require_positive_semidefinite(option, pooled.x))
    result = _test(pooled, group, given, len(found), permutations)
    return require_converged(result, "The goodness-of-fit check", "Use float64.")


_compiled_merge = compiled(merge_equal_rows)


@compiled
def _test(
    rows: Pool,
    group: Array,
    given: tuple[Kernel, ...],
    classes: int,
    permutations: int,
) -> MixtureOutcome:
    kernels = candidates(given, rows)
    embedding = Embedding.of(kernels, rows)
    unit = divide(rows.mass, rows.observation_counts)
    share, unit_share, inverse_size = class_shares(group, rows.mass, unit, classes + 1)

    means, variances = _group_means(embedding, rows.x, group, share, unit_share, inverse_size)
    gaps = embedding.mix(means[:, :-1] - means[:, -1:])
    flat = gaps.reshape(-1, classes)
    even = jnp.full(classes, 1 / classes, flat.dtype)
    prior, found = nearest_mixture(_debiased(flat, variances[:-1]), even)
    mixture = jnp.append(prior, 1)

    weight = _scales(*frozen((mixture, inverse_size)))[group] * jnp.sqrt(frozen(share * unit_share))
    is_repeated = share > 1.5 * unit_share
    noise = _flipped(*frozen((embedding, rows, means, group, weight, is_repeated)), permutations)
    misses = jnp.hstack([(flat @ prior)[:, None], noise.reshape(len(flat), -1)])
    misses = _refitted(*frozen((misses, flat, prior))).reshape(*gaps.shape[:2], -1)
    table = nan_unless(found & usable(kernels, rows), jnp.sum(misses**2, axis=1))
    probability, z_scores = p_value(table, rounding(kernels, rows, mixture**2 @ inverse_size))
    best = jnp.argmax(z_scores)
    validity = nan_unless(probability > 0, 1)
    statistic = jnp.sum((gaps[best] @ prior) ** 2)
    return MixtureOutcome(probability, statistic * validity, pick(kernels, best), prior * validity)


def _group_means(
    embedding: Embedding,
    x: Array,
    group: Array,
    share: Array,
    unit_share: Array,
    inverse_size: Array,
) -> tuple[Float[Array, "kernels*rank groups"], Float[Array, " groups"]]:
    """Each group's mean of the raw features, and the variance of its mean of the mixed ones."""

    def add(_: None, block: tuple) -> tuple[None, tuple]:
        x, group, share, unit_share = block
        raw = embedding.raw(x)
        shares = share[:, None] * jax.nn.one_hot(group, len(inverse_size), dtype=x.dtype)
        squared_norms = jnp.sum(embedding.mix(raw) ** 2, axis=(0, 1))
        return None, (raw @ shares, (squared_norms * unit_share) @ shares)

    means, squares = block_sum(add, None, (x, group, share, unit_share))
    spread = squares / inverse_size - jnp.sum(embedding.mix(means) ** 2, axis=(0, 1))
    known = inverse_size <= ALONE
    spread = jnp.where(known, divide(spread, known * (1 - inverse_size)), 0)
    return means, inverse_size * jnp.where(known, spread, divide(jnp.sum(spread), jnp.sum(known)))


def _debiased(gaps: Array, variances: Array) -> Float[Array, "classes classes"]:
    """gapsᵀgaps less the noise in it, as far as that leaves it convex on the simplex.

    Left in, the noise of a small class's mean would shrink that class's share. A rare class that
    has become common would then look like a misfit.
    """
    gram = gaps.T @ gaps
    gram += frozen(jnp.max(gram)) / len(gram) - jnp.diag(variances)  # a constant moves no optimum
    values, vectors = factorize.eigh(gram)
    return gram - (vectors * jnp.minimum(values, 0)[None]) @ vectors.T


def _scales(mixture: Array, inverse_size: Array) -> Float[Array, " groups"]:
    """The factor on each group's deviations that gives them the variance of its part in the miss.

    A group of n rows shows its spread poorly, and at n = 1 not at all. So a further 2/n of its
    variance is drawn from the large groups, which keeps the test from rejecting too often.
    """
    variance, freedom = mixture**2 * inverse_size, (inverse_size <= ALONE) * (1 - inverse_size)
    lenders = mixture * freedom / inverse_size
    variance += 2 * (variance @ inverse_size) * lenders / jnp.sum(lenders)
    return jnp.sqrt(divide(variance, inverse_size * freedom))


def _flipped(
    embedding: Embedding,
    rows: Pool,
    means: Array,
    group: Array,
    weight: Array,
    is_repeated: Array,
    permutations: int,
) -> Float[Array, "kernels rank permutations"]:
    """Σ ±weight·(φ(x) − its group's mean), with random signs.

    A row of several observations sums several signs, so it gets a normal multiplier instead.
    """

    def add(_: None, block: tuple) -> tuple[None, Array]:
        x, group, weight, is_repeated, position = block
        uniform = 1 - 2.0**-23 - 2 * uniforms(rows.seed, position, permutations)
        normal = 2**0.5 * jax.lax.erf_inv(uniform)
        multipliers = weight[:, None] * jnp.where(is_repeated[:, None], normal, jnp.sign(uniform))
        return None, (embedding.raw(x) - means[:, group]) @ multipliers

    columns = (rows.x, group, weight, is_repeated, draws.positions(rows.live))
    return embedding.mix(block_sum(add, None, columns))


def _refitted(misses: Array, gaps: Array, prior: Array) -> Array:
    """What is left of each column of `misses` after moving shares among the classes in use."""
    used = (prior > 0).astype(prior.dtype)
    moves = (gaps - (gaps @ used / jnp.sum(used))[:, None]) * used[None]
    moves = divide(moves, jnp.sqrt(jnp.max(jnp.sum(moves**2, axis=0))))
    gram = moves.T @ moves + 1e-5 * jnp.eye(len(prior), dtype=prior.dtype)
    return misses - moves @ factorize.solve(gram, moves.T @ misses)

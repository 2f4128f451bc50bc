"""The biased sampling schemes of §8.6.2. Each gives every row's chance of being selected.

A selection is a mask over all rows, so that its shape is fixed and trials can be vmapped.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from shiftlab import checks, factorize
from shiftlab.distances import squared_distances
from shiftlab.intake import take
from shiftlab.tracing import compiled, divide


def feature_bias(
    values: ArrayLike, threshold: ArrayLike, low: ArrayLike, high: ArrayLike
) -> Float[Array, " n"]:
    """`low` where a feature's value is at most `threshold`, and `high` above it."""
    return jnp.where(jnp.asarray(values) <= threshold, low, high)


def joint_bias(
    x: Float[Array, "n d"], decay: float | Array, weights: Array | None = None
) -> Float[Array, " n"]:
    """exp(−decay·|x − mean|²), with the mean taken under `weights`."""
    mean = jnp.average(x, axis=0, weights=weights, keepdims=True)
    return jnp.exp(-decay * jnp.sum((x - mean) ** 2, axis=1))


def label_bias(y: ArrayLike, positive: ArrayLike, negative: ArrayLike) -> Float[Array, " n"]:
    """`positive` where the label is above 0, and `negative` elsewhere."""
    return feature_bias(y, 0, negative, positive)


def logistic_bias(y: ArrayLike, offset: ArrayLike, slope: ArrayLike) -> Float[Array, " n"]:
    """1 / (1 + exp(−offset − slope·y)), which is label(a, b) in Table 8.1."""
    return jax.nn.sigmoid(offset + slope * jnp.asarray(y))


def projection_bias(values: ArrayLike, a: ArrayLike, b: ArrayLike) -> Float[Array, " n"]:
    """A bell of height 1 over `values`, which is PCA(a, b, ·) in Table 8.1.

    With reach = mean − minimum, its centre is minimum + reach / a, and its standard deviation is
    reach / b. The book calls that the variance, but prints the counts that this reading gives.
    """
    a, b = checks.setting(a, "a", above=0), checks.setting(b, "b", above=0)
    return _bell(checks.numeric(values, "values"), a, b)


@compiled
def _bell(values: Array, a: Array, b: Array) -> Array:
    above = values - jnp.min(values)
    return jnp.exp(-((b * (divide(above, jnp.mean(above)) - 1 / a)) ** 2) / 2)


def principal_component(x: ArrayLike, decay: ArrayLike, *, rank: int = 512) -> Float[Array, " n"]:
    """Each row's projection on the first principal axis of the kernel exp(−decay·|x − x′|²).

    The axis is that of the first `rank` rows, so shuffle them. Its sign and scale are arbitrary.
    """
    _, (rows,), _ = take({"x": x}, center=True)
    return _project(rows, checks.setting(decay, "decay", above=0), checks.count(rank, "rank", 2))


@compiled
def _project(x: Array, decay: Array, rank: int) -> Array:
    gram = jnp.expm1(-decay * squared_distances(x, x[:rank])) / decay  # exact at a tiny decay too
    gram -= jnp.mean(gram, axis=1, keepdims=True)
    gram -= jnp.mean(gram[:rank], axis=0, keepdims=True)
    return gram @ factorize.eigh(gram[:rank])[1][:, -1]


def select(key: Array, chance: Float[Array, " n"]) -> Bool[Array, " n"]:
    """Keep each row independently, with its own chance."""
    return jax.random.bernoulli(key, chance)

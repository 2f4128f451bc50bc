"""The loss RL2 of §3.6.2, which drops the labels that selection is most likely to have flipped."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from shiftlab import glm, losses
from shiftlab.kernels import Gaussian, median_width
from shiftlab.models.design import Design
from shiftlab.tracing import compiled

PILOT_C = 10.0
PILOT_RANK = 128


@compiled
def pilot_scores(
    x: Float[Array, "n d"], y: Float[Array, " n"], seed: Array
) -> tuple[Float[Array, " n"], Bool[Array, ""]]:
    """f̂: a squared-hinge SVM, with a Gaussian kernel of the median width. y is 0 if unlabelled."""
    labelled = jnp.abs(y)
    kernel = Gaussian(median_width(x, weights=labelled))
    design = Design(x, labelled, kernel, PILOT_RANK, seed).features()(x)
    coef, intercept, found = glm.fit(losses.squared_hinge, design, y, labelled, 1 / PILOT_C)
    return coef @ design + intercept, found.converged


@compiled
def trusted(pilot: Array, y: Array, importance: Array, rate: Array) -> Bool[Array, " n"]:
    """|pilot| ≥ c·(importance − rate) / rate, at the largest c that keeps half of each class."""
    limits = jnp.where(importance > rate, jnp.abs(pilot) * rate / (importance - rate), jnp.inf)
    members = jnp.stack([y < 0, y > 0])
    ordered = jnp.sort(jnp.where(members, limits[None], jnp.inf), axis=1)
    return limits >= jnp.min(ordered[jnp.arange(2), jnp.sum(members, axis=1) // 2])

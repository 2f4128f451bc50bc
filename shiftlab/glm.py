"""A weighted loss of linear scores plus a ridge: the problem behind all smooth models."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from shiftlab import losses
from shiftlab.losses import Loss
from shiftlab.solvers import Smooth, Solution, linear, newton
from shiftlab.solvers.zero_weights import get_exponent_limit, limit_masked_scores
from shiftlab.sparse import SparseDesign
from shiftlab.tracing import divide, frozen

DENSE_UNKNOWNS = 400
"""Beyond this, conjugate gradients are faster than forming the Hessian."""

POLYNOMIAL_LOSSES = (losses.squared, losses.squared_hinge, losses.logistic, losses.multinomial)
"""These grow at most quadratically in the score. Any other loss may be exponential."""


def moments(design: Any, weights: Float[Array, " n"]) -> Float[Array, "p p"]:
    """Σ weight·xxᵀ over the columns x of a dense design."""
    return (design * weights[None]) @ design.T


class Risk(Smooth):
    """Σ weights·loss(x @ design, y) + ½·Σ penalties·x². The design may be sparse."""

    loss: Loss
    design: Any
    y: Array
    weights: Float[Array, " n"]
    penalties: Float[Array, " p"]
    pinned: Float[Array, " p"]  # 1 on an intercept whose sum over the classes is free

    def _total(self, scores: Array) -> Array:
        limit = get_exponent_limit(scores.dtype)
        if self.loss in POLYNOMIAL_LOSSES:
            limit = math.exp(limit)
        scores, weights = limit_masked_scores(scores, self.weights, limit)
        return jnp.sum(weights * self.loss(scores, self.y))

    def _penalty(self, x: Array) -> Array:
        columns = x.reshape(len(x), -1)
        return (
            self.penalties @ jnp.sum(columns**2, 1) + self.pinned @ jnp.sum(columns, 1) ** 2
        ) / 2

    def __call__(self, x: Array) -> Array:
        return self._total((x.T @ self.design).T) + self._penalty(x)

    def hessian(self, at: Array) -> linear.Symmetric:
        x = at
        scores = (x.T @ self.design).T
        bend = jax.linearize(jax.grad(self._total), scores)[1]
        if isinstance(self.design, SparseDesign):
            diagonal = self.design.squares(jnp.abs(bend(jnp.ones_like(scores)))) + self.penalties
            return linear.Uneven(self.product(x), diagonal)
        if x.size > DENSE_UNKNOWNS:
            return self.product(x)
        if x.ndim == 1:
            return moments(self.design, bend(jnp.ones_like(scores))) + jnp.diag(self.penalties)
        units = jnp.eye(x.shape[1], dtype=x.dtype)
        bends = jax.vmap(lambda unit: bend(jnp.broadcast_to(unit, scores.shape)).T)(units)
        blocks = jax.lax.map(lambda own: moments(self.design, own), bends.reshape(-1, len(scores)))
        blocks = blocks.reshape(*units.shape, len(x), len(x)).transpose(2, 0, 3, 1)
        return (blocks + jax.hessian(self._penalty)(x)).reshape(x.size, x.size)


def _compute_root_mean_squares(design: Float[Array, "p n"], share: Array) -> Float[Array, " p"]:
    """√Σ share·x² for each feature, at any scale whose square would overflow or underflow."""
    weighted = design * jnp.sqrt(share)[None]
    largest = jnp.abs(weighted).max(axis=1)
    return largest * jnp.linalg.norm(divide(weighted, largest[:, None]), axis=1)


def fit(
    loss: Loss,
    design: Float[Array, "p n"],
    y: Array,
    weights: Float[Array, " n"],
    penalty: ArrayLike,
    *,
    outputs: tuple[int, ...] = (),
    intercept: bool = True,
    rescale: bool = False,
    max_steps: int = 100,
) -> tuple[Array, Array, Solution]:
    """Minimise Σ weights·loss(designᵀ coef + intercept, y) + ½·penalty·‖coef‖².

    Returns `coef`, the unpenalised intercept and the solver's report. `outputs` is (classes,) for
    a softmax. `rescale` evens out features that come in different units, which changes no answer
    but keeps the linear systems well conditioned.
    """
    share = frozen(weights / jnp.sum(weights))
    mean = frozen(design @ share) if intercept else jnp.zeros(len(design), design.dtype)
    design, scale = design - mean[:, None], jnp.ones_like(mean)
    if rescale:
        ridge_scale = jnp.sqrt(divide(penalty, jnp.sum(weights)))
        scale = jnp.hypot(*frozen((_compute_root_mean_squares(frozen(design), share), ridge_scale)))
        scale = jnp.where(scale > 0, scale, 1)
    constant = jnp.full_like(design[:1], intercept)
    last = (jnp.arange(len(design) + 1) == len(design)).astype(design.dtype)
    problem = Risk(
        loss,
        jnp.concatenate([design / scale[:, None], constant]),
        y,
        weights,
        jnp.append(penalty / scale / scale, jnp.array(not intercept, design.dtype)),
        last * bool(outputs),
    )
    found = newton(problem, jnp.zeros((len(last), *outputs), design.dtype), max_steps=max_steps)
    coef = found.point[:-1] / scale.reshape(-1, *[1] * len(outputs))
    return coef, found.point[-1] - mean @ coef, found

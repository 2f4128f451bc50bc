"""Heckman's two estimators, on designs with orthonormal columns.

A row is selected if z·γ + ν > 0, and then shows y = x·β + σ·ε. The errors ν and ε are standard
normal, with the correlation ρ. Both estimators report (γ, β, ρσ, σ, ρ) as one vector.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import block_diag
from jax.scipy.special import erfc
from jaxtyping import Array, Bool, Float

from shiftlab import factorize
from shiftlab.solvers import Smooth
from shiftlab.solvers.newton import minimize
from shiftlab.tracing import compiled

BLOCK = 8192
MAX_STEPS = 100
LOG_ROOT = math.log(2 * math.pi) / 2
MOST_CORRELATION = 1 - 1e-5


def log_cdf_and_mills(v: Array) -> tuple[Array, Array]:
    """log Φ(v) and its derivative λ(v) = φ(v) / Φ(v), the inverse Mills ratio, from one erfc."""
    far = v < (-12 if v.dtype == jnp.float32 else -37)  # where Φ is about to underflow
    near, low = jnp.where(far, 0, v), jnp.where(far, -v, 12)
    tail = erfc(jnp.where(near < 0, -near, near) / math.sqrt(2)) / 2
    cdf = jnp.where(near < 0, tail, 1 - tail)
    fraction = low + 1 / (low + 2 / (low + 3 / (low + 4 / (low + 5 / low))))
    mills = jnp.where(far, fraction, jnp.exp(-(near**2) / 2 - LOG_ROOT) / cdf)
    return jnp.log(jnp.where(far, 1 / fraction, cdf)) - far * (v**2 / 2 + LOG_ROOT), mills


def gram(weights: Array, *parts: Array, join: Callable[..., Array] | None = None) -> Array:
    """D @ diag(weights) @ Dᵀ, where D is the `parts` stacked, or `join(*parts)`.

    D is built for a block of rows at a time, which stays in cache.
    """
    size = min(len(weights), BLOCK)

    def block(start: Array) -> Array:
        own, *cut = (jax.lax.dynamic_slice_in_dim(a, start, size, -1) for a in (weights, *parts))
        design = join(*cut) if join else jnp.vstack(cut)
        fresh = jnp.arange(size) >= start + size - len(weights)  # the last block overlaps
        return (design * (own * fresh)[None]) @ design.T

    return jnp.sum(jax.lax.map(block, np.arange(0, len(weights), size)), axis=0)


class Sample(eqx.Module):
    """Both designs, with a row for each feature. `xy` ends with y, and is 0 where unselected."""

    z: Float[Array, "q n"]
    xy: Float[Array, "r n"]
    selected: Bool[Array, " n"]
    weights: Float[Array, " n"]


class Estimate(NamedTuple):
    values: Array
    covariance: Array
    log_likelihood: Array | None
    converged: Array


class Probit(Smooth):
    """−Σ weight·log Φ(±z·γ), with + for the selected rows."""

    sample: Sample

    def __call__(self, x: Array) -> Array:
        return self.evaluate(x)[0]

    def evaluate(self, x: Array) -> tuple[Array, Array, Any]:
        rows = self.sample
        sign = jnp.where(rows.selected, 1, -1).astype(x.dtype)
        v = sign * (x @ rows.z)
        log_cdf, mills = log_cdf_and_mills(v)
        return -rows.weights @ log_cdf, rows.z @ (-rows.weights * sign * mills), (v, mills)

    def hessian(self, at: Any) -> Array:
        v, mills = at
        return gram(self.sample.weights * mills * (mills + v), self.sample.z)


class Likelihood(Smooth):
    """Minus the log-likelihood, in the unknowns (γ, −β/σ, 1/σ, t) with ρ = tanh t.

    With u = (y − x·β) / σ, a selected row has the likelihood Φ(cosh t·z·γ + sinh t·u)·φ(u) / σ,
    and any other has Φ(−z·γ). In these unknowns the objective is convex at every fixed t.
    """

    sample: Sample
    moments: Float[Array, "r r"]

    def __call__(self, x: Array) -> Array:
        return self.evaluate(x)[0]

    def _regression(self, b: Array) -> Array:
        count = jnp.sum(self.sample.weights * self.sample.selected)
        return b @ self.moments @ b / 2 + count * (LOG_ROOT - jnp.log(b[-1]))

    def evaluate(self, x: Array) -> tuple[Array, Array, Any]:
        rows = self.sample
        q, cosh, sinh = len(rows.z), jnp.cosh(x[-1]), jnp.sinh(x[-1])
        a, u = x[:q] @ rows.z, x[q:-1] @ rows.xy
        stretch = jnp.where(rows.selected, cosh, -1)
        v, turn = stretch * a + sinh * u, rows.selected * (sinh * a + cosh * u)
        log_cdf, mills = log_cdf_and_mills(v)
        pull = rows.weights * mills
        value, slope = jax.value_and_grad(self._regression)(x[q:-1])
        parts = [rows.z @ (-stretch * pull), slope - sinh * (rows.xy @ pull), -(turn @ pull)[None]]
        return value - rows.weights @ log_cdf, jnp.concatenate(parts), (x, v, turn, mills)

    def hessian(self, at: Any) -> Array:
        x, v, turn, mills = at
        rows = self.sample
        q, cosh, sinh = len(rows.z), jnp.cosh(x[-1]), jnp.sinh(x[-1])
        stretch, pull = jnp.where(rows.selected, cosh, -1), rows.weights * rows.selected * mills

        def slopes(z: Array, xy: Array, stretch: Array, turn: Array) -> Array:
            return jnp.vstack([stretch[None] * z, sinh * xy, turn])  # of v

        curvature = rows.weights * mills * (mills + v)
        outer = gram(curvature, rows.z, rows.xy, stretch, turn, join=slopes)
        bend = jnp.hstack([sinh * (rows.z @ pull), cosh * (rows.xy @ pull), v @ pull / 2])
        bends = jnp.outer(bend, jnp.arange(len(x)) == len(x) - 1)  # v is linear in all but t
        return outer - bends - bends.T + jnp.pad(jax.hessian(self._regression)(x[q:-1]), (q, 1))


def _inverse(matrix: Array) -> Array:
    return factorize.solve(matrix, jnp.eye(len(matrix), dtype=matrix.dtype))


@compiled
def two_step(rows: Sample) -> tuple[Estimate, Bool[Array, ""]]:
    """A probit for γ, and then least squares of y on x and λ(z·γ), whose coefficient is ρσ.

    The covariance allows for the estimated γ, and for the unequal variances σ²(1 − ρ²δ) of the
    selected rows. Also returns whether z·γ separates the rows, in which case γ has no estimate.
    """
    probit, q = Probit(rows), len(rows.z)
    found, _ = minimize(probit, jnp.zeros(q, rows.z.dtype), MAX_STEPS)
    v, mills = at = probit.evaluate(found.point)[2]
    seen, delta = rows.weights * rows.selected, mills * (mills + v)
    plain, by_delta = gram(seen, rows.xy, mills), gram(seen * delta, rows.z, rows.xy[:-1], mills)
    design = np.delete(np.arange(len(plain)), -2)  # x and λ
    bread, of_probit = _inverse(plain[design][:, design]), _inverse(probit.hessian(at))
    coef = bread @ plain[design, -2]
    residuals = jnp.append(-coef[:-1], 1) @ rows.xy - coef[-1] * mills
    variance = seen @ (residuals**2 + coef[-1] ** 2 * delta) / jnp.sum(seen)
    variance = jnp.maximum(variance, coef[-1] ** 2)  # keeps |ρ| ≤ 1
    own = variance * bread - coef[-1] ** 2 * bread @ by_delta[q:, q:] @ bread
    passed_on = coef[-1] * bread @ by_delta[q:, :q]
    link = jnp.concatenate([jnp.eye(q, dtype=own.dtype), passed_on])
    covariance = link @ of_probit @ link.T + block_diag(jnp.zeros_like(of_probit), own)
    sd = jnp.sqrt(variance)
    values = jnp.concatenate([found.point, coef, jnp.stack([sd, coef[-1] / sd])])
    separated = jnp.all((v > 0) | (rows.weights == 0))
    return Estimate(
        values, jnp.pad(covariance, (0, 2)), None, found.converged & ~separated
    ), separated


@compiled
def maximum_likelihood(rows: Sample, start: Estimate, correlation: Array) -> Estimate:
    """The maximum that Newton's method reaches from `start` with this ρ, and its covariance."""
    objective, q = Likelihood(rows, gram(rows.weights, rows.xy)), len(rows.z)
    sd, angle = start.values[-2], jnp.arctanh(jnp.clip(correlation, -0.95, 0.95))
    first = jnp.hstack([start.values[:q], -start.values[q:-3] / sd, 1 / sd, angle])
    found, _ = minimize(objective, first, MAX_STEPS)
    value, _, at = objective.evaluate(found.point)

    def reported(x: Array) -> Array:
        sd, correlation = 1 / x[-2], jnp.tanh(x[-1])
        errors = jnp.stack([correlation * sd, sd, correlation])
        return jnp.concatenate([x[:q], -x[q:-2] * sd, errors])

    values, link = reported(found.point), jax.jacfwd(reported)(found.point)
    converged = start.converged & found.converged & (jnp.abs(values[-1]) < MOST_CORRELATION)
    return Estimate(values, link @ _inverse(objective.hessian(at)) @ link.T, -value, converged)

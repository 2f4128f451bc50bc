"""A Gaussian process's marginal likelihood, and the search for the settings that maximise it."""

import dataclasses
import math
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from shiftlab import draws, factorize
from shiftlab.kernels import Gaussian, Kernel
from shiftlab.models.replicates import infer_unit_weights
from shiftlab.moments import spread
from shiftlab.solvers import Smooth, implicit
from shiftlab.solvers.newton import descend
from shiftlab.solvers.zero_weights import compute_weight_roots
from shiftlab.tracing import divide, epsilon, frozen, square_root

Vector = Float[Array, " n"]


class Observed(NamedTuple):
    """Rows whose likelihoods are raised to the power of their weights."""

    x: Float[Array, "n d"]
    y: Vector
    weights: Vector

    def subset(self, seed: draws.Seed, size: int) -> "Observed":
        """Up to `size` of the rows that count, drawn evenly, with their own weights."""
        if len(self.x) <= size:
            return self
        live = self.weights > 0
        index, _ = draws.subset(seed, draws.positions(live), live.astype(self.x.dtype), size)
        return Observed(*(part[index] for part in self))

    def effective(self) -> "Observed":
        """These rows, with weights that sum to the effective number of independent draws."""
        share = self.weights / self.weights.sum()
        unit_share = infer_unit_weights(*self) / self.weights.sum()
        return self._replace(weights=share / (share * unit_share).sum())


class Solved(NamedTuple):
    """The system C = √W K √W + variance·I, where W holds the weights.

    A row's weight divides its noise variance, as in §1.10.2, and this form allows weights of 0.
    """

    inverse: Float[Array, "n n"]  # of C's Cholesky factor
    constant: Float[Array, ""]  # the most likely constant mean
    solution: Vector  # C⁻¹ √W (y − constant)
    log_evidence: Float[Array, ""]


def covariance(kernel: Kernel, variance: Array, rows: Observed) -> Float[Array, "n n"]:
    """The C of `Solved`."""
    root = compute_weight_roots(rows.weights)
    scaled = root[:, None] * kernel.gram(rows.x, rows.x) * root[None]
    return scaled + variance * jnp.eye(len(root), dtype=root.dtype)


def solve(system: Array, variance: Array, rows: Observed, intercept: bool) -> Solved:
    """Factorise `system`, which is the `covariance` of `rows`."""
    inverse = factorize.inverse_factor(system)
    root = compute_weight_roots(rows.weights)
    of_y, of_one = jnp.stack([root * rows.y, root]) @ inverse.T
    constant = divide(of_y @ of_one, of_one @ of_one) * intercept
    residual = of_y - constant * of_one
    log_evidence = log_normaliser(jnp.diagonal(inverse), variance, rows) - residual @ residual / 2
    return Solved(inverse, constant, residual @ inverse, log_evidence)


def log_normaliser(pivots: Array, variance: Array, rows: Observed) -> Array:
    """The log evidence of targets that fit exactly, given the diagonal of the inverse factor."""
    volume = jnp.sum(jnp.log(pivots * jnp.sqrt(variance)))
    return volume - jnp.sum(rows.weights) * jnp.log(2 * math.pi * variance) / 2


class Settings(eqx.Module):
    """The kernels and noise levels to search.

    A point holds the logs of factors on the signal's variance, the noise's variance and each of the
    kernel's parameters. Each has a broad normal prior, so even pure noise has an optimum.
    """

    kernel: Kernel
    amplitude: Array
    variance: Array
    free_noise: bool

    @staticmethod
    def around(rows: Observed, kernel: Kernel | None, noise: Array | None) -> "Settings":
        """Centred on `kernel` and the targets' scale. A given `noise` stays fixed."""
        if kernel is None:
            kernel = Gaussian(math.sqrt(rows.x.shape[1]) * spread(rows.x, rows.weights)[1])
        variance = spread(rows.y, rows.weights)[1] ** 2
        height = jnp.average(kernel.diagonal(rows.x), weights=rows.weights)
        chosen = variance / 10 if noise is None else noise**2
        return Settings(kernel, divide(variance, height), chosen, noise is None)

    @property
    def widths(self) -> np.ndarray:
        """1 at the places of a point that scale a width, and 0 elsewhere."""
        leaves = jax.tree.leaves_with_path(eqx.filter(self.kernel, eqx.is_inexact_array))
        marks = [np.full(a.size, str(path[-1]) == ".width") for path, a in leaves]
        return np.concatenate([np.zeros(2), *marks]).astype(self.variance.dtype)

    @property
    def precision(self) -> np.ndarray:
        """Of the prior, whose deviation is a factor of e² on a width or a standard deviation."""
        return (1 + 3 * self.widths) / 16

    def at(self, point: Array, rows: Observed) -> tuple[Kernel, Array]:
        """The kernel, and the noise's variance, which is kept above the kernel's rounding."""
        arrays, rest = eqx.partition(self.kernel, eqx.is_inexact_array)
        flat, restore = ravel_pytree(jax.tree.map(lambda a: jnp.asarray(a, point.dtype), arrays))
        factors = jnp.exp(point)
        kernel = eqx.combine(restore(flat * factors[2:]), rest) * (self.amplitude * factors[0])
        size = square_root(jnp.sum((rows.weights * kernel.diagonal(rows.x) / self.variance) ** 2))
        floor = 32 * max(epsilon(point), 1e-10) * (size + 1)
        return kernel, self.variance * jnp.hypot(factors[1] if self.free_noise else 1, floor)


class Evidence(Smooth):
    """The negative log posterior of a point of `settings`, up to a constant."""

    settings: Settings
    rows: Observed
    intercept: bool

    def __call__(self, x: Array) -> Array:
        return self._value(x, solve(*self._system(x), self.rows, self.intercept))

    def gradient(self, x: Array) -> Array:
        return self._slope(x)[0]

    def evaluate(self, x: Array) -> tuple[Array, Array, tuple[Array, Array, Solved]]:
        gradient, rounding, solved = self._slope(x)
        gradient = jnp.where(jnp.max(jnp.abs(gradient)) < rounding, 0, gradient)
        return self._value(x, solved), gradient, (x, gradient, solved)

    def _slope(self, x: Array) -> tuple[Array, Array, Solved]:
        """The gradient, its rounding error, which grows as the noise falls, and the solve."""
        (system, variance), pull = jax.vjp(lambda x: self._system(x), x)
        solved = solve(system, variance, self.rows, self.intercept)
        by_system = solved.inverse.T @ solved.inverse - jnp.outer(solved.solution, solved.solution)
        by_variance = jnp.sum(self.rows.weights - 1) / variance
        gradient = pull((by_system / 2, by_variance / 2))[0] + self.settings.precision * x
        return gradient, 2 * epsilon(x) * jnp.trace(system) / variance, solved

    def hessian(self, at: tuple[Array, Array, Solved]) -> Array:
        """The average of the observed and expected information, which needs no cubic work.

        The gradient on its diagonal keeps each step within a factor of e².
        """
        x, gradient, solved = at
        push = jax.linearize(lambda x: self._system(x)[0] @ solved.solution, x)[1]
        moves = jax.lax.map(push, jnp.eye(len(x), dtype=x.dtype)) @ solved.inverse.T
        return (moves @ moves.T + jnp.diag(jnp.abs(gradient) + 2 * self.settings.precision)) / 2

    def _system(self, x: Array) -> tuple[Array, Array]:
        kernel, variance = self.settings.at(x, self.rows)
        return covariance(kernel, variance, self.rows), variance

    def _value(self, x: Array, solved: Solved) -> Array:
        # Newton's method stops at its value's rounding. With this offset that is 0.02 nats in
        # float32 and 5e-9 in float64, which the factorisation can resolve.
        offset = 3000 * epsilon(x) ** -0.25
        return offset + self.settings.precision @ x**2 / 2 - solved.log_evidence

    def start(self, seed: draws.Seed) -> Array:
        """The best of a coarse grid of widths and noise levels, judged on a few rows."""
        widths, few = self.settings.widths, self.rows.subset(seed, 256)
        noise = np.eye(len(widths))[1]
        points = [a * widths + b * noise for a in (-3.6, -2.4, -1.2, 0) for b in (-1.5, 1.5)]
        grid, trial = jnp.asarray(points, widths.dtype), dataclasses.replace(self, rows=few)
        return grid[jnp.nanargmin(jax.lax.map(lambda point: trial(point), grid))]

    def maximize(self, seed: draws.Seed) -> tuple[Array, Array]:
        """The most probable point, and whether it was found to within a tenth of a nat."""
        still = frozen(self)
        found, _ = descend(still, still.start(seed), 200)
        converged = found.converged | (found.error < 0.2)
        return implicit(self.gradient, found.point, converged), converged

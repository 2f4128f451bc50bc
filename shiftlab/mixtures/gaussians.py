"""Gaussian components that two samples share, in different proportions: the steps of EM.

Mixtures of different sizes are masks over one shape. Rows are columns here, in the coordinates of
a `Sphere`.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from shiftlab import checks, draws, factorize
from shiftlab.errors import InputError
from shiftlab.mixtures.sphere import Sphere
from shiftlab.models.evidence import Observed
from shiftlab.tracing import divide, epsilon

PRIOR_ROWS = 0.1
"""For each column, how many rows of unit variance join a component, so that it cannot collapse."""


class Normals(NamedTuple):
    """k Gaussians. A whitener is the inverse of the covariance's Cholesky factor."""

    means: Float[Array, "k d"]
    whiteners: Float[Array, "k d d"]

    @staticmethod
    def fit(x: Float[Array, "d n"], mass: Float[Array, "k n"], flat: Array) -> "Normals":
        """(1.26), with a weak prior. A `flat` coordinate keeps a variance of 1."""
        totals, prior = jnp.sum(mass, axis=1), PRIOR_ROWS * len(x)
        means = divide(mass @ x.T, totals[:, None])

        def whitener(mean: Array, own: Array, total: Array) -> Array:
            centred = x - mean[:, None]
            added = prior + total * (flat + 8 * len(x) * epsilon(x))
            scatter = (centred * own[None]) @ centred.T + jnp.diag(added)
            return factorize.small_inverse_factor(scatter / (total + prior))

        return Normals(means, jax.vmap(whitener)(means, mass, totals))

    def log_densities(self, x: Float[Array, "d n"]) -> Float[Array, "k n"]:
        scores = self.whiteners @ (x[None] - self.means[:, :, None])
        constant = self._log_pivots() - len(x) * math.log(2 * math.pi) / 2
        return constant[:, None] - jnp.sum(scores**2, axis=1) / 2

    def log_prior(self) -> Array:
        """0 for unit covariances, which those without mass have, and below 0 for any other."""
        size = self.means.shape[1]
        terms = 2 * self._log_pivots() - jnp.sum(self.whiteners**2, axis=(1, 2)) + size
        return PRIOR_ROWS * size * jnp.sum(terms) / 2

    def _log_pivots(self) -> Array:
        return jnp.sum(jnp.log(jnp.diagonal(self.whiteners, axis1=1, axis2=2)), axis=1)


class Mixture(NamedTuple):
    """Components, and their proportions in each sample."""

    normals: Normals
    train: Float[Array, " k"]
    test: Float[Array, " k"]


class Pool(NamedTuple):
    """The training rows, then the test rows."""

    x: Float[Array, "d n"]
    train: Float[Array, " train"]
    test: Float[Array, " test"]
    flat: Bool[Array, " d"]

    @staticmethod
    def of(sphere: Sphere, train: Observed, test: Observed) -> "Pool":
        x = sphere(jnp.concatenate([train.x, test.x]))
        return Pool(x, train.weights, test.weights, sphere.flat)

    @property
    def weights(self) -> Float[Array, " n"]:
        return jnp.concatenate([self.train, self.test])

    def maximize(self, mass: Float[Array, "k n"], allowed: Bool[Array, "2 k"]) -> Mixture:
        """(1.26) and (1.28). A component that is `allowed` in a sample never quite leaves it."""
        split = len(self.train)
        totals = jnp.stack([jnp.sum(mass[:, :split], axis=1), jnp.sum(mass[:, split:], axis=1)])
        totals = jnp.where(allowed, totals + 1e-6, 0)
        shares = totals / jnp.sum(totals, axis=1, keepdims=True)
        return Mixture(Normals.fit(self.x, mass, self.flat), *shares)

    def expect(self, mixture: Mixture, of_targets: Array | None) -> tuple[Array, Array]:
        """(1.27): each row's weight, divided among the components, and the log posterior.

        `of_targets` holds each component's log-likelihood of each training row's target.
        """
        train = jnp.log(mixture.train)[:, None] + (0 if of_targets is None else of_targets)
        parts = (train, self.train), (jnp.log(mixture.test)[:, None], self.test)
        logits = mixture.normals.log_densities(self.x) + jnp.concatenate(
            [jnp.broadcast_to(part, (len(part), len(rows))) for part, rows in parts], axis=1
        )
        top = jnp.max(logits, axis=0)
        odds = jnp.exp(logits - top[None])
        total = jnp.sum(odds, axis=0)
        log_likelihood = self.weights @ (top + jnp.log(total))
        return odds * (self.weights / total)[None], log_likelihood + mixture.normals.log_prior()

    def criterion(self, log_likelihood: Array, allowed: Array, extra: Array) -> Array:
        """BIC, for the `allowed` components and `extra` further parameters."""
        size, counts = jnp.sum(~self.flat), jnp.sum(allowed, axis=1)
        parameters = counts[0] * (size * (size + 3) // 2) + jnp.sum(counts - 1) + extra
        return parameters * jnp.log(jnp.sum(self.weights)) - 2 * log_likelihood


def build_effective_samples(
    x: Array, x_test: Array, p: Array, q: Array, y: checks.Numbers = None
) -> tuple[Observed, Observed]:
    """Both samples, each with weights that sum to its effective size, which BIC depends on."""
    train_observations, test_observations = draws.count_observations(x, x_test, p, q)
    y = np.zeros(len(x), x.dtype) if y is None else y
    train = Observed(x, y, _scale_to_effective_size(p, train_observations))
    y_test: checks.Numbers = np.zeros(len(x_test), x.dtype)
    return train, Observed(x_test, y_test, _scale_to_effective_size(q, test_observations))


def _scale_to_effective_size(weights: Array, observations: draws.Observations) -> Array:
    return weights / (weights / weights.sum() * observations.unit_weight).sum()


def pooled_sphere(train: Observed, test: Observed) -> Sphere:
    """The coordinates of both samples together."""
    x, _, weights = map(jnp.concatenate, zip(train, test, strict=True))
    return Sphere.of(x, weights)


def clusters(
    x: Float[Array, "n d"], weights: Float[Array, " n"], used: Bool[Array, " k"], seed: draws.Seed
) -> Float[Array, "k n"]:
    """Each row's weight, given to one of the `used` clusters by k-means++."""
    position = draws.positions(weights > 0)

    def distances(centers: Array) -> Array:
        return jnp.sum((x.T[None] - centers[:, :, None]) ** 2, axis=1)

    def place(nearest: Array, stream: Array) -> tuple[Array, Array]:
        mass = weights * jnp.minimum(nearest, 1e9)
        center = x[draws.subset(seed + stream, position, mass, 1)[0]]
        return jnp.minimum(nearest, distances(center)[0]), center[0]

    def assign(centers: Array) -> Array:
        far = jnp.where(used[:, None], distances(centers), jnp.inf)
        mine = far == jnp.min(far, axis=0, keepdims=True)
        return mine * (weights / jnp.sum(mine, axis=0))[None]

    def move(_: int, mass: Array) -> Array:
        return assign(divide(mass @ x, jnp.sum(mass, axis=1, keepdims=True)))

    streams = jnp.arange(len(used), dtype=jnp.uint32)[:, None] * jnp.uint32(0x9E3779B9)
    centers = jax.lax.scan(place, jnp.full_like(weights, jnp.inf), streams)[1]
    return jax.lax.fori_loop(0, 3, move, assign(centers))


def counts(value: Any, name: str, least: int) -> tuple[int, ...]:
    """One number of components, or the numbers to choose from."""
    options = list(value) if isinstance(value, Sequence) or np.ndim(value) else [value]
    if not options:
        raise InputError(f"{name} is empty. Give a number of components, or a list of them.")
    return tuple(checks.count(option, name, least) for option in options)


def pick[T](tree: T, index: Array | int) -> T:
    """One lane of a batch of pytrees."""
    return jax.tree.map(lambda leaf: leaf[index] if eqx.is_array(leaf) else leaf, tree)


def without_derivative[T](result: T, *inputs: Any) -> T:
    """`result`, whose derivatives in `inputs` are NaN instead of a silent 0."""
    zero = _undefined(*jax.tree.leaves(eqx.filter(inputs, eqx.is_inexact_array)))
    floats, rest = eqx.partition(result, eqx.is_inexact_array)
    return eqx.combine(jax.tree.map(lambda leaf: leaf + zero.astype(leaf.dtype), floats), rest)


@jax.custom_jvp
def _undefined(*arrays: Array) -> Array:
    return jnp.zeros((), jnp.result_type(*arrays))


@_undefined.defjvp
def _(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    return _undefined(*primals), jnp.nan * jnp.asarray(sum(map(jnp.sum, tangents)))

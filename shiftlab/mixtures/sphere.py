"""Coordinates in which a sample has mean 0 and unit covariance, even if its columns repeat."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from shiftlab import factorize
from shiftlab.moments import spread
from shiftlab.tracing import divide, epsilon, frozen


class Sphere(NamedTuple):
    """A fixed change of coordinates. Those in which the sample does not vary are always 0."""

    center: Float[Array, " d"]
    scale: Float[Array, " d"]
    basis: Float[Array, "d d"]
    flat: Bool[Array, " d"]

    @staticmethod
    def of(x: Float[Array, "n d"], weights: Float[Array, " n"]) -> "Sphere":
        x, weights = frozen((x, weights))
        center, scale = spread(x, weights)
        scores = (x - center[None]) / scale[None]
        values, vectors = factorize.eigh((scores.T * weights[None]) @ scores / jnp.sum(weights))
        flat = values <= 32 * epsilon(x) * jnp.maximum(values[-1], 1)
        stretch = jnp.where(flat, 0, jnp.where(flat, 1, values) ** -0.5)
        return Sphere(center, scale, vectors * stretch[None], flat)

    def standard(self, x: Float[Array, "n d"]) -> Float[Array, "n d"]:
        """Each column in deviations from its mean."""
        return (x - self.center[None]) / self.scale[None]

    def __call__(self, x: Float[Array, "n d"]) -> Float[Array, "d n"]:
        """The coordinates of each row, as a column."""
        return self.basis.T @ self.standard(x).T

    def is_outside(self, x: Float[Array, "n d"]) -> Bool[Array, " n"]:
        """Which rows differ from the mean in a direction in which the sample does not vary."""
        directions = divide(self.basis, jnp.linalg.norm(self.basis, axis=0, keepdims=True))
        scores = self.standard(frozen(x))
        residuals = scores - scores @ directions @ directions.T
        return jnp.sum(residuals**2, axis=1) > epsilon(x) ** 0.5 * jnp.sum(1 + scores**2, axis=1)

    def log_volume(self) -> Array:
        """What to add to a log density over these coordinates to get one over the columns."""
        lengths = jnp.where(self.flat, 1, jnp.linalg.norm(self.basis, axis=0))
        return jnp.sum(jnp.log(lengths / self.scale))

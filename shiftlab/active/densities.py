"""Input densities: the test distribution, and the designs to draw training inputs from."""

import abc
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from shiftlab import checks
from shiftlab.checks import Numbers
from shiftlab.errors import InputError


class Density(eqx.Module):
    """A distribution of rows. `optimize` needs `sample` to be differentiable in the fields."""

    @abc.abstractmethod
    def sample(self, key: Array, count: int) -> Float[Array, "count d"]:
        """Independent rows."""

    @abc.abstractmethod
    def log_density(self, x: Float[Array, "n d"]) -> Float[Array, " n"]:
        """log p(x) at each row."""

    def nodes(self) -> tuple[Float[Array, "m d"], Float[Array, " m"]]:
        """Rows, and shares that sum to 1, by which to take a mean: by default a fixed sample."""
        x = self.sample(jax.random.key(0), 16_384)
        return x, jnp.full(len(x), 1 / len(x), x.dtype)

    def over(self, other: "Density", x: Float[Array, "n d"]) -> Float[Array, " n"]:
        """This density divided by `other`. `test.over(design, x)` is the importance."""
        return jnp.exp(self.log_density(x) - other.log_density(x))


class Normal(Density):
    """Independent normal columns, with a mean and a deviation for each or one for all."""

    mean: Numbers
    sd: Numbers

    def __init__(self, mean: Any = 0.0, sd: Any = 1.0) -> None:
        self.mean = checks.setting(mean, "mean", ndim=1).reshape(-1)
        self.sd = checks.setting(sd, "sd", above=0, ndim=1).reshape(-1)
        if len({len(self.mean), len(self.sd)} - {1}) > 1:
            raise InputError(f"mean has {len(self.mean)} values, but sd has {len(self.sd)}.")

    @property
    def columns(self) -> int:
        """The number of features."""
        return max(self.mean.shape[-1], self.sd.shape[-1])

    def sample(self, key: Array, count: int) -> Array:
        """Independent rows."""
        # Single-precision draws cost half as much, and are the same with x64 on or off.
        standard = jax.random.normal(key, (count, self.columns), jnp.float32)
        return self._place(standard)

    def log_density(self, x: Array) -> Array:
        """log p(x) at each row."""
        sd = jnp.asarray(self.sd)[None]
        z = (x - jnp.asarray(self.mean)[None]) / sd
        return -jnp.sum(z**2, axis=1) / 2 - self.columns * jnp.mean(jnp.log(2 * np.pi * sd**2)) / 2

    def nodes(self) -> tuple[Array, Array]:
        """For one column, Gauss-Hermite nodes, which are exact up to a degree of 79."""
        if self.columns > 1:
            return super().nodes()
        points, weights = np.polynomial.hermite_e.hermegauss(40)
        x = self._place(points[:, None])
        return x, jnp.asarray(weights / weights.sum(), x.dtype)

    def _place(self, standard: Numbers) -> Array:
        return jnp.asarray(self.mean)[None] + jnp.asarray(self.sd)[None] * standard


def stacked(designs: Density | Sequence[Density], test: Density) -> Density:
    """The designs as one, whose arrays have a leading axis for `vmap`."""
    listed = [designs] if isinstance(designs, Density) else list(designs)
    if not listed or not all(isinstance(own, Density) for own in (*listed, test)):
        raise InputError("test and each design must be a Density, such as Normal(0, 1).")
    try:
        return jax.tree.map(lambda *leaves: checks.numeric(list(leaves), "designs"), *listed)
    except ValueError:
        raise InputError("designs must all be of one class, with fields of one shape.") from None


def log_importance(test: Density, design: Density, x: Float[Array, "n d"]) -> Float[Array, " n"]:
    """log(p_test / p_design) at rows from either. It runs under a trace, so its check is free."""
    ours, theirs = (
        jax.eval_shape(lambda d=own: d.sample(jax.random.key(0), 1)) for own in (design, test)
    )
    if ours.shape != theirs.shape:
        raise InputError(
            f"The designs have {ours.shape[1]} columns, but the test density has {theirs.shape[1]}."
        )
    return test.log_density(x) - design.log_density(x)


def chosen(designs: Density, index: Array) -> Density:
    """One of the stacked designs."""
    return jax.tree.map(lambda leaf: jnp.asarray(leaf)[index], designs)

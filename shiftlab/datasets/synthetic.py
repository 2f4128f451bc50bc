"""Covariate shifts whose densities and target function are known."""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.stats import norm
from jaxtyping import Array


class Draw(NamedTuple):
    """A labelled training sample and a labelled test sample."""

    x_train: Array
    y_train: Array
    x_test: Array
    y_test: Array


class NormalShift(eqx.Module):
    """One normal feature, whose mean and deviation differ between the samples.

    In both, y = target(x) + noise·N(0, 1).
    """

    train_mean: float | Array
    train_sd: float | Array
    test_mean: float | Array
    test_sd: float | Array
    target: Callable[[Array], Array]
    noise: float | Array

    def ratio(self, x: Array) -> Array:
        """The true p_test(x) / p_train(x)."""
        test = norm.logpdf(x, self.test_mean, self.test_sd)
        return jnp.exp(test - norm.logpdf(x, self.train_mean, self.train_sd))

    def draw(self, key: Array, n_train: int, n_test: int) -> Draw:
        """Fresh samples."""
        train, test = (
            jax.random.normal(own, (2, size))
            for own, size in zip(jax.random.split(key), (n_train, n_test), strict=True)
        )
        x_train = self.train_mean + self.train_sd * train[0]
        x_test = self.test_mean + self.test_sd * test[0]
        y_train = self.target(x_train) + self.noise * train[1]
        return Draw(x_train, y_train, x_test, self.target(x_test) + self.noise * test[1])


def _cubic(x: Array) -> Array:
    return x**3 - x


def cubic_shift() -> NormalShift:
    """Shimodaira's example, (6.2) to (6.5): y = x³ − x, from N(0.5, 0.5²) to N(0, 0.3²)."""
    return NormalShift(0.5, 0.5, 0.0, 0.3, _cubic, 0.3)


def sinc_shift() -> NormalShift:
    """The extrapolation of §7.3.3: y = sin(πx) / πx, from N(1, 0.5²) to N(2, 0.25²)."""
    return NormalShift(1.0, 0.5, 2.0, 0.25, jnp.sinc, 0.25)

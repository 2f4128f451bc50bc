"""Chapter 1's kinds of shift, each with one feature and its ground truth.

Every generator takes a key and the two sample sizes, and runs under `jit` and `vmap`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import logit
from jax.scipy.stats import norm
from jax.tree_util import Partial
from jaxtyping import Array, ArrayLike

from shiftlab import checks
from shiftlab.datasets.synthetic import NormalShift


class Truth(NamedTuple):
    """What a method should find.

    Attributes:
        predict: The function x → E[y | x] for test rows. With labels 0 and 1 it is P(y = 1 | x).
        weights: p_test(x, y) / p_train(x, y) at each training row.
        details: The generator's own hidden quantities, by name.
    """

    predict: Callable[[Array], Array]
    weights: Array
    details: dict[str, Any]


class Shifted(NamedTuple):
    """A labelled training sample, a labelled test sample, and the truth about both."""

    x_train: Array
    y_train: Array
    x_test: Array
    y_test: Array
    truth: Truth


def _keys(key: Array, n_train: int, n_test: int) -> list[tuple[Array, int]]:
    checks.seed(key)
    sizes = checks.count(n_train, "n_train"), checks.count(n_test, "n_test")
    return list(zip(jax.random.split(key), sizes, strict=True))


def _setting(value: ArrayLike, name: str, **limits: Any) -> Array:
    return jnp.asarray(checks.setting(value, name, **limits))


def _share(value: ArrayLike, name: str) -> Array:
    return _setting(value, name, least=0, most=1)


def _sources(key: Array, size: int, share: Array) -> tuple[Array, Array, Array]:
    """Each row's source, which is 1 with the chance `share`, and two standard normals."""
    choice, rest = jax.random.split(key)
    first, second = jax.random.normal(rest, (2, size))
    return jax.random.bernoulli(choice, share, (size,)).astype(jnp.int32), first, second


def _share_ratio(source: Array, train: Array, test: Array) -> Array:
    return jnp.where(source == 1, test, 1 - test) / jnp.where(source == 1, train, 1 - train)


def _line(slope: Array, intercept: Array, x: Array) -> Array:
    return slope * x + intercept


def _arch(x: Array) -> Array:
    return x - x**2 / 2


def covariate_shift(key: Array, n_train: int, n_test: int, *, mean: ArrayLike = 1.5) -> Shifted:
    """§1.4: x moves from N(0.5, 1) to N(mean, 0.4²). In both, y = x − x²/2 + N(0, 0.2²)."""
    _keys(key, n_train, n_test)
    shift = NormalShift(0.5, 1.0, _setting(mean, "mean"), 0.4, _arch, 0.2)
    draw = shift.draw(key, n_train, n_test)
    return Shifted(*draw, Truth(Partial(_arch), shift.ratio(draw.x_train), {}))


def _posterior(prior: Array, x: Array) -> Array:
    return jax.nn.sigmoid(2 * x + logit(prior))


def prior_shift(
    key: Array, n_train: int, n_test: int, *, train: ArrayLike = 0.7, test: ArrayLike = 0.2
) -> Shifted:
    """§1.5: the share of class 1 moves from `train` to `test`. In both, x ~ N(2y − 1, 1).

    The details are `train_prior` and `test_prior`, over the classes 0 and 1.
    """
    shares = _share(train, "train"), _share(test, "test")
    (y, noise, _), (y_test, test_noise, _) = (
        _sources(*own, share)
        for own, share in zip(_keys(key, n_train, n_test), shares, strict=True)
    )
    priors = (jnp.stack([1 - share, share]) for share in shares)
    details = dict(zip(("train_prior", "test_prior"), priors, strict=True))
    truth = Truth(Partial(_posterior, shares[1]), _share_ratio(y, *shares), details)
    return Shifted(2 * y - 1 + noise, y, 2 * y_test - 1 + test_noise, y_test, truth)


def target_shift(key: Array, n_train: int, n_test: int, *, mean: ArrayLike = 1.0) -> Shifted:
    """§1.5 for a number: y moves from N(0, 1) to N(mean, 0.5²). In both, x ~ N(y, 0.5²)."""
    _keys(key, n_train, n_test)
    centre = _setting(mean, "mean")
    shift = NormalShift(0.0, 1.0, centre, 0.5, lambda y: y, 0.5)
    y, x, y_test, x_test = shift.draw(key, n_train, n_test)
    return Shifted(x, y, x_test, y_test, Truth(Partial(_line, 0.5, centre / 2), shift.ratio(y), {}))


def _chance(on_x: Array, on_y: Array, x: Array, y: Array) -> Array:
    return norm.cdf(on_x * x + on_y * y)


def selection_bias(
    key: Array, n_train: int, n_test: int, *, on_x: ArrayLike = -0.5, on_y: ArrayLike = 1.0
) -> Shifted:
    """§1.6: a row joins the training sample with the chance Φ(on_x·x + on_y·y).

    In the population, which the test rows represent, x ~ N(0, 1) and y = x + N(0, 0.7²). The detail
    `chance` is that function of (x, y).
    """
    on_x, on_y = _setting(on_x, "on_x"), _setting(on_y, "on_y")
    (x, error, luck), (x_test, test_error, _) = (
        jax.random.normal(own, (3, size)) for own, size in _keys(key, n_train, n_test)
    )
    y = x + 0.7 * error
    # The population is symmetric, so the mirror image of a rejected row is a selected one.
    side = jnp.where(on_x * x + on_y * y > luck, 1, -1)
    x, y, chance = side * x, side * y, Partial(_chance, on_x, on_y)
    truth = Truth(Partial(_line, 1.0, 0.0), 0.5 / chance(x, y), {"chance": chance})
    return Shifted(x, y, x_test, x_test + 0.7 * test_error, truth)


def imbalance(key: Array, n_train: int, n_test: int, *, rare: ArrayLike = 0.05) -> Shifted:
    """§1.7: class 1 has the share `rare`, but common rows were dropped to balance the training.

    The classes are those of `prior_shift`. A further detail, `kept`, is each class's chance of
    staying in the training sample.
    """
    share = _setting(rare, "rare", above=0, most=0.5)
    data = prior_shift(key, n_train, n_test, train=0.5, test=share)
    kept = jnp.stack([share / (1 - share), jnp.ones_like(share)])
    return data._replace(truth=data.truth._replace(details=data.truth.details | {"kept": kept}))


def _wave(exponent: Array, x: Array) -> Array:
    return jnp.sin(6 * x ** (1 / exponent))


def domain_shift(key: Array, n_train: int, n_test: int, *, gamma: ArrayLike = 2.2) -> Shifted:
    """§1.8: training rows record an intensity x₀ as it is, and test rows record x₀ ** gamma.

    In both, logit x₀ ~ N(0, 1) and y = sin 6x₀ + N(0, 0.15²). The details are `gamma` and the test
    rows' `latent` x₀.
    """
    power = _setting(gamma, "gamma", above=0)
    (z, error), (z_test, test_error) = (
        jax.random.normal(own, (2, size)) for own, size in _keys(key, n_train, n_test)
    )
    x, latent = jax.nn.sigmoid(z), jax.nn.sigmoid(z_test)
    y, y_test = jnp.sin(6 * x) + 0.15 * error, jnp.sin(6 * latent) + 0.15 * test_error

    def log_density(power: ArrayLike) -> Array:
        x0 = x ** (1 / power)
        joint = norm.logpdf(logit(x0)) + norm.logpdf(y, jnp.sin(6 * x0), 0.15)
        return joint - jnp.log(power * x * (1 - x0))

    weights = jnp.exp(log_density(power) - log_density(1.0))
    truth = Truth(Partial(_wave, power), weights, {"gamma": power, "latent": latent})
    return Shifted(x, y, latent**power, y_test, truth)


def _two_sources(
    key: Array, n_train: int, n_test: int, shares: tuple[Array, Array], curves: Callable
) -> Shifted:
    """Sources 0 and 1 have x ~ N(∓0.5, 1), and y = curves(x)[source] + N(0, 0.2²)."""
    rows, sources = [], []
    for own, share in zip(_keys(key, n_train, n_test), shares, strict=True):
        source, place, error = _sources(*own, share)
        x = source - 0.5 + place
        first, second = curves(x)
        rows += [x, jnp.where(source == 1, second, first) + 0.2 * error]
        sources.append(source)
    details = {
        "train_source": sources[0],
        "test_source": sources[1],
        "train_proportions": jnp.stack([1 - shares[0], shares[0]]),
        "test_proportions": jnp.stack([1 - shares[1], shares[1]]),
    }
    predict = Partial(_blend, Partial(curves), shares[1])
    x, y, x_test, y_test = rows
    return Shifted(x, y, x_test, y_test, Truth(predict, _share_ratio(sources[0], *shares), details))


def _blend(curves: Callable, share: Array, x: Array) -> Array:
    first, second = curves(x)
    return first + jax.nn.sigmoid(x + logit(share)) * (second - first)


def _lines(x: Array) -> tuple[Array, Array]:
    return x / 2 + 1, x / 4 - 1


def source_shift(
    key: Array, n_train: int, n_test: int, *, train: ArrayLike = 0.25, test: ArrayLike = 0.8
) -> Shifted:
    """§1.9: the share of source 1 moves from `train` to `test`. Each source has its own line.

    The details are each sample's `*_source` and `*_proportions`. The weights are those given the
    source.
    """
    return _two_sources(
        key, n_train, n_test, (_share(train, "train"), _share(test, "test")), _lines
    )


def _waves(x: Array) -> tuple[Array, Array]:
    return jnp.sin(1.5 * x), 0.5 - x / 2 + x**2 / 4


def contamination(key: Array, n_train: int, n_test: int, *, share: ArrayLike = 0.4) -> Shifted:
    """§1.10: all test rows follow a sine, but this `share` of training rows follow a parabola.

    The details are those of `source_shift`, where the parabola is source 1.
    """
    own = _share(share, "share")
    return _two_sources(key, n_train, n_test, (own, jnp.zeros_like(own)), _waves)

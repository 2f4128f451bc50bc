"""Draws from the posterior (1.12) over the class shares."""

import math
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from shiftlab import draws, factorize
from shiftlab.labels.likelihood import Likelihood
from shiftlab.operators import in_blocks
from shiftlab.tracing import compiled, epsilon, select

CHAINS = 16
WARM_UP = 32

WIDE_EVERY = 8
"""One proposal in this many is twice as wide, which shows whether the tails are heavy."""

LEAST_EFFICIENCY = 0.7
"""The least effective share of the proposals at which their weights are trusted."""


class Drawn(NamedTuple):
    """Draws of the shares, the posterior mean, and whether the sampler passed its own check."""

    shares: Float[Array, "draws classes"]
    mean: Float[Array, " classes"]
    trusted: Bool[Array, ""]


class Target(eqx.Module):
    """The posterior, in coordinates where it is close to a standard normal.

    Unnormalised shares w with the log density Σ mass·log(w @ density) + Σ(counts − 1)·log w −
    total·Σw have the posterior as their direction. From the smallest class up, each w / mode is its
    conditional mean under the Laplace approximation plus a coordinate, bent by a softplus to stay
    above 0. Unlike logs of the shares, that keeps the ridge between two similar classes straight.
    """

    relative: Float[Array, "classes n"]  # each row's class probabilities at the mode
    mass: Float[Array, " n"]
    counts: Float[Array, " classes"]
    mode: Float[Array, " classes"]
    factor: Float[Array, "classes classes"]
    order: Array

    @staticmethod
    def of(density: Array, mass: Array, counts: Array) -> tuple["Target", Array, Array]:
        """The target, its mode in the logs, and whether that was found."""
        total = jnp.sum(mass) + jnp.sum(counts)
        density = jnp.where(mass[None] == 0, 1, density)  # so that no term is 0·log 0
        sure = jnp.eye(len(counts), dtype=mass.dtype)  # the prior acts as rows of a known class
        both = Likelihood(jnp.hstack([density, sure]), jnp.append(mass, counts) / total)
        mode, found = both.maximize()
        order = jnp.argsort(-mode)
        precision = total * jnp.outer(mode, mode) * both.information(mode @ both.density)
        precision += jnp.diag(jnp.diagonal(precision)) * 4 * epsilon(mode)
        factor = factorize.inverse_factor(precision[order][:, order])
        relative = mode[:, None] * density / (mode @ density)[None]
        return (
            Target(relative[order], mass, counts[order], mode[order], factor, order),
            mode,
            found,
        )

    def place(self, coordinates: Float[Array, "classes chains"]) -> tuple[Array, Array]:
        """w / mode, and the log of the prior's terms times the Jacobian."""

        def step(means: Array, own: tuple) -> tuple[Array, tuple[Array, Array]]:
            k, coordinate = own
            deviation = self.factor[k, k]
            stretch = 1 + 0.2 * deviation**2  # the tail towards 0 is as long as 1 / counts
            raw = means[k] / deviation + stretch * coordinate
            bent = jax.nn.softplus(jnp.maximum(raw, -50))
            log_density = (self.counts[k] - 1) * (jnp.log(bent) + jnp.minimum(raw + 50, 0))
            means += self.factor[k][:, None] * (bent - means[k] / deviation)[None]
            return means, (deviation * bent, log_density + jax.nn.log_sigmoid(raw))

        steps = (jnp.arange(len(coordinates)), coordinates)
        ratio, terms = jax.lax.scan(step, jnp.ones_like(coordinates), steps, reverse=True)[1]
        return ratio, jnp.sum(terms, axis=0)

    def __call__(self, coordinates: Array) -> Float[Array, " chains"]:
        ratio, terms = self.place(coordinates)
        change, total = ratio.T - 1, jnp.sum(self.mass) + jnp.sum(self.counts)
        fit = in_blocks(
            lambda own: jnp.log1p(own @ self.relative) @ self.mass, change, len(self.mass)
        )
        return fit - total * (change @ self.mode) + terms

    def shares(self, coordinates: Array) -> Float[Array, "chains classes"]:
        w = (self.place(coordinates)[0] * self.mode[:, None])[jnp.argsort(self.order)].T
        return jnp.maximum(w / jnp.sum(w, axis=1, keepdims=True), 1e-30)


def by_importance(target: Target, seed: draws.Seed, size: int) -> Drawn:
    """Normal proposals in mirrored pairs, weighted, and then resampled systematically."""
    classes, dtype, pairs = len(target.mode), target.mode.dtype, -(-size // 2)
    words = draws.random_words(seed, jnp.arange(classes * pairs), 4).reshape(classes, pairs)
    normal = jax.scipy.special.ndtri(((words >> 9).astype(dtype) + 0.5) / 2**23)
    normal *= 1 + (jnp.arange(pairs) % WIDE_EVERY == 0).astype(dtype)[None]
    coordinates = jnp.hstack([normal, -normal])
    squares = jnp.sum(coordinates**2, axis=0)
    proposal = jnp.logaddexp(
        math.log(WIDE_EVERY - 1) - squares / 2, -classes * math.log(2) - squares / 8
    )
    weights = jax.nn.softmax(target(coordinates) - proposal)
    shares, marks = target.shares(coordinates), (jnp.arange(size, dtype=dtype) + 0.5) / size
    chosen = shares[jnp.searchsorted(jnp.cumsum(weights), marks)]
    return Drawn(chosen, weights @ shares, LEAST_EFFICIENCY * size * (weights @ weights) <= 1)


@compiled
def by_chains(target: Target, seed: draws.Seed, size: int) -> Drawn:
    """Hamiltonian Monte Carlo, which is slower and needs no near-normal posterior."""
    chains = _chains(target, draws.jax_key(seed), -(-size // CHAINS))
    mixed = jnp.all(jnp.var(jnp.mean(chains, 0), 0) <= 0.21 * jnp.mean(jnp.var(chains, 0), 0))
    shares = chains.reshape(-1, len(target.mode))[:size]
    return Drawn(shares, jnp.mean(shares, axis=0), mixed)


def _chains(target: Target, key: Array, rounds: int) -> Float[Array, "rounds chains classes"]:
    classes, dtype = len(target.mode), target.mode.dtype
    length = min(0.5, classes**-0.25)
    leaps = jnp.ceil(2.5 / length / jnp.sqrt(jnp.min(target.counts, initial=1))).astype(jnp.int32)
    gradient = jax.grad(lambda x: jnp.sum(target(x)))

    def transition(state: tuple, noise: Array) -> tuple:
        momentum, (jitter, luck) = noise[2:], jax.scipy.special.ndtr(noise[:2])
        step = length * (0.2 + 1.3 * jitter[None])

        def leap(_: int, moving: tuple) -> tuple:
            x = moving[0] + step / 2 * moving[1]
            velocity = moving[1] + step * gradient(x)
            return x + step / 2 * velocity, velocity

        x, velocity = jax.lax.fori_loop(0, leaps, leap, (state[0], momentum))
        value = target(x)[None]
        gain = value - state[1] + jnp.sum(momentum**2 - velocity**2, axis=0, keepdims=True) / 2
        state = select(jnp.log(luck)[None] < gain, (x, value), state)
        return state, state[0]

    noise = jax.random.normal(key, (WARM_UP + rounds, classes + 2, CHAINS), dtype)
    start = jnp.zeros((classes, CHAINS), dtype), jnp.full((1, CHAINS), -jnp.inf, dtype)
    return jax.vmap(target.shares)(jax.lax.scan(transition, start, noise)[1][WARM_UP:])

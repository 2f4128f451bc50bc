"""Variational EM (1.24) to (1.29), which divides the training rows between two sources."""

import math
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from shiftlab import draws
from shiftlab.mixtures import gaussians
from shiftlab.mixtures.gaussians import Mixture, Pool, pick
from shiftlab.models.evidence import Evidence, Observed, Settings
from shiftlab.moments import spread
from shiftlab.solvers.newton import descend
from shiftlab.tracing import divide, select, square_root

SEARCH_STEPS = 12
INNER_STEPS = 3


class _State(NamedTuple):
    shares: Float[Array, "2 n"]  # each source's part of each row's weight
    points: Float[Array, "2 p"]  # each source's `Settings`
    means: Float[Array, "2 n"]
    variances: Float[Array, "2"]
    masses: Float[Array, "layouts k rows"]
    mixture: Mixture  # of the best layout
    layout: Int[Array, ""]
    bic: Float[Array, ""]
    converged: Bool[Array, ""]


def expected_fit(y: Array, mean: Array, doubt: Array, variance: Array) -> Array:
    """The log of (1.29), averaged over a posterior of f with the variance `doubt`."""
    return -(((y - mean) ** 2 + doubt) / variance + jnp.log(2 * math.pi * variance)) / 2


class Division(eqx.Module):
    """Coordinate ascent on the variational bound less BIC's penalty.

    The Gaussian processes cost the most, so all layouts share them, and the best one has the say.
    """

    rows: Observed
    pool: Pool
    standard: Float[Array, "rows d"]
    settings: Settings
    layouts: Bool[Array, "layouts 2 2 places"]

    def regress(self, share: Array, point: Array) -> tuple[Array, ...]:
        """A step on a source's settings: them, f's mean, the noise, the rows' fit, KL(q ‖ p)."""
        rows = self.rows._replace(weights=share)
        found, (_, _, solved) = descend(Evidence(self.settings, rows, True), point, 1)
        kernel, variance = self.settings.at(found.point, rows)
        across = square_root(share)[:, None] * kernel.gram(rows.x, rows.x)
        mean = solved.solution @ across + solved.constant
        doubt = kernel.diagonal(rows.x) - jnp.sum((solved.inverse @ across) ** 2, axis=0)
        fit = expected_fit(rows.y, mean, jnp.maximum(doubt, 0), variance)
        cost = share @ fit - solved.log_evidence + self.settings.precision @ found.point**2 / 2
        return found.point, mean, variance, fit, cost

    def step(self, state: _State) -> _State:
        sources = state.shares, state.points
        points, means, variances, fits, costs = jax.lax.map(lambda own: self.regress(*own), sources)
        of_targets = jnp.repeat(fits, self.layouts.shape[-1], axis=0)

        def cluster(mass: Array, layout: Array) -> tuple[Array, Mixture, Array]:
            allowed, present = layout.reshape(2, -1), layout[0].any(axis=1)

            def turn(mass: Array, _: None) -> tuple[Array, tuple[Mixture, Array]]:
                mixture = self.pool.maximize(mass, allowed)
                mass, value = self.pool.expect(mixture, of_targets)
                return mass, (mixture, value)

            mass, history = jax.lax.scan(turn, mass, length=INNER_STEPS)
            mixture, value = pick(history, -1)
            bound = value - jnp.sum(jnp.where(present, costs, 0))
            extra = jnp.sum(present) * (points.shape[1] + 1)
            return mass, mixture, self.pool.criterion(bound, allowed, extra)

        masses, mixtures, bics = jax.vmap(cluster)(state.masses, self.layouts)
        best, rows = jnp.nanargmin(bics), len(self.rows.x)
        shares = masses[best, :, :rows].reshape(2, -1, rows).sum(axis=1)
        settled = state.bic - bics[best] < 1e-4 * jnp.sum(self.pool.weights)
        mixture = pick(mixtures, best)
        return _State(shares, points, means, variances, masses, mixture, best, bics[best], settled)

    def begin(self, first: Array, point: Array, seed: draws.Seed) -> _State:
        """The state in which the first source has the part `first` of each row."""
        shares = jnp.stack([first, 1 - first]) * self.rows.weights[None]

        def split(share: Array, layout: Array) -> Array:
            weights = jnp.concatenate([share, layout[1].any() * self.pool.test])
            mass = gaussians.clusters(self.standard, weights, layout[0], seed)
            return jnp.where(layout[0][:, None], mass, 0)

        masses = jax.vmap(lambda layout: jax.vmap(split, (0, 1))(shares, layout))(self.layouts)
        masses = masses.reshape(len(masses), -1, masses.shape[-1])
        blank = jax.eval_shape(self.pool.maximize, masses[0], self.layouts[0].reshape(2, -1))
        return _State(
            shares,
            jnp.stack([point, point]),
            jnp.zeros_like(shares),
            jnp.ones(2, first.dtype),
            masses,
            jax.tree.map(jnp.zeros_like, blank),
            jnp.argmin(first) * 0,
            jnp.array(jnp.inf, first.dtype),
            jnp.bool_(False),
        )

    def uncross(self, state: _State, tried: Array, key: Array) -> tuple[Array, Array]:
        """A division that swaps the sources beyond a place where their curves come close.

        Where two curves cross, EM may bounce them apart, and cannot then undo it. The place is
        a central one away from those already `tried`. This also returns each row's nearness to it.
        """
        x, weights = self.standard[: len(tried)], self.rows.weights
        gap = (state.means[0] - state.means[1]) ** 2 / jnp.sum(state.variances)
        pivot = x[
            jnp.argmax(weights / (1 + gap) / (1 + jnp.mean(x**2, axis=1)) / (1 + 100 * tried))
        ]
        side = (x - pivot[None]) @ jax.random.normal(key, pivot.shape, x.dtype)
        first, near = divide(state.shares[0], weights), jnp.mean((x - pivot[None]) ** 2, axis=1)
        swapped, unclear = jnp.where(side > 0, 1 - first, first), jnp.exp(-gap / 8 - 4 * near)
        return swapped + unclear * (0.5 - swapped), jnp.exp(-16 * near)

    def guesses(self, residual: Array, key: Array) -> list[Array]:
        """Divisions of the rows, given their standardised residuals from one curve."""
        x = self.standard[: len(residual)]
        x = jnp.column_stack([x / math.sqrt(x.shape[1]), jnp.ones_like(residual)])
        tilt, side = jax.random.normal(key, (2, x.shape[1]), x.dtype) @ x.T
        return [
            jnp.ones_like(residual),  # one source
            jax.nn.sigmoid(4 * residual),  # above and below its curve
            jax.nn.sigmoid(4 * (1 - jnp.abs(residual))),  # near it and far from it
            jax.nn.sigmoid(4 * residual * tilt + 2 * side),
        ]

    def search(self, restarts: Array, max_steps: Array, seed: draws.Seed) -> _State:
        """A few steps from each start, then the rest from the best.

        After the first three guesses, every fourth start is a random one. The three between
        `uncross` the best so far and then each other, as one swap alone may only make it worse.
        """
        point = Evidence(self.settings, self.rows, True).start(seed)

        def attempt(number: Array, carry: tuple[_State, _State, Array, Array]) -> tuple:
            best, latest, residual, tried = carry
            last, words = number == restarts, seed + number.astype(seed.dtype)[None]
            key = draws.jax_key(words)
            guess = jnp.stack(self.guesses(residual, key))[jnp.minimum(number, 3)]
            swapped, near = self.uncross(select(number % 4 == 3, best, latest), tried, key)
            swap = (number > 2) & (number % 4 != 2)
            start = self.begin(jnp.where(swap, swapped, guess), point, words)
            limit = jnp.where(last, max_steps, SEARCH_STEPS)
            state, _ = jax.lax.while_loop(
                lambda c: ~c[0].converged & ~jnp.isnan(c[0].bic) & (c[1] < limit),
                lambda c: (self.step(c[0]), c[1] + 1),
                (select(last, best, start), 0),
            )
            own = self.rows.y - state.means[0]
            residual = jnp.where(number == 0, own / spread(own, self.rows.weights)[1], residual)
            best = select(last | (state.bic < best.bic), state, best)
            return best, state, residual, 0.5 * tried + jnp.where(swap, near, 0)

        zeros = jnp.zeros_like(self.rows.y)
        blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(self.begin, zeros, point, seed))
        start = blank._replace(bic=blank.bic + jnp.inf), blank, zeros, zeros
        return jax.lax.fori_loop(np.int32(0), restarts + 1, attempt, start)[0]

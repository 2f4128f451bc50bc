"""Null distributions from random relabellings, computed a block of rows at a time."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from shiftlab import draws
from shiftlab.detect.pool import Rows
from shiftlab.tracing import divide, epsilon, frozen, nan_unless


class Outcome(eqx.Module):
    """The result of a test.

    Attributes:
        p_value: The chance of evidence this strong if the null hypothesis holds. It has no
            derivative.
        statistic: The evidence, as each test defines it.
    """

    p_value: Array
    statistic: Array

    @property
    def converged(self) -> Array:
        """False where traced input was unusable, which makes the p-value NaN."""
        return jnp.isfinite(self.p_value)


def uniforms(seed: draws.Seed, position: Array, lanes: int) -> Float[Array, "n lanes"]:
    """Numbers in [0, 1) that depend on a row's position, and not on any padding."""
    counter = position.astype(jnp.uint32)[:, None] * lanes + jnp.arange(lanes, dtype="uint32")[None]
    words = draws.random_words(seed, counter.ravel(), 3).reshape(counter.shape)
    return (words >> 9).astype(jnp.int32).astype(jnp.float32) / 2**23


def block_sum(step: Callable[[Any, Any], tuple[Any, Any]], state: Any, rows: Any) -> Any:
    """Add up the terms of `state, term = step(state, block)`, over blocks of `rows`.

    `rows` is a pytree of arrays. The last block is filled with zeros, which must add nothing.
    """
    size = len(jax.tree.leaves(rows)[0])
    count = -(-size // (512 if jax.default_backend() == "cpu" else 2**15))
    length = -(-size // count)

    def split(array: Array) -> Array:
        padding = [(0, count * length - size)] + [(0, 0)] * (array.ndim - 1)
        return jnp.pad(array, padding).reshape(count, length, *array.shape[1:])

    def add(carry: tuple, block: Any) -> tuple:
        state, term = step(carry[0], block)
        return (state, jax.tree.map(jnp.add, carry[1], term)), None

    blocks = jax.tree.map(split, rows)
    shapes = jax.eval_shape(lambda b: step(state, jax.tree.map(lambda a: a[0], b))[1], blocks)
    start = (state, jax.tree.map(jnp.zeros_like, shapes))
    return jax.lax.scan(jax.checkpoint(add), start, blocks)[0][1]


class Relabelling(eqx.Module):
    """Deals the `live` rows to the two samples: as observed in lane 0, and at random in the others.

    Each row goes to the test sample with the chance (places left there) / (rows left). That draws
    every split equally often, in one pass and with no sort.
    """

    live: Bool[Array, " n"]
    is_test: Bool[Array, " n"]
    sizes: tuple[Array, Array]
    seed: draws.Seed
    lanes: int

    @staticmethod
    def of(rows: Rows, lanes: int) -> "Relabelling":
        return Relabelling(rows.live, rows.is_test, frozen(rows.sizes), rows.seed, lanes)

    def compute_center_gaps(
        self, features: Callable[[Array], Array], x: Array, index: Array
    ) -> Float[Array, "rank lanes"]:
        """`gaps`, for features that are larger at the rows `index` than at any others.

        Those rows exchange labels only among themselves.
        """
        centers = replace(self, live=self.live[index], is_test=self.is_test[index], seed=~self.seed)
        others = replace(self, live=self.live.at[index].set(False))
        return features(x[index]) @ centers.weights() + others.gaps(features, x)

    def weights(self) -> Float[Array, "n lanes"]:
        """Each row's weight in (test mean − training mean)."""
        return self._deal(*self._start())[1]

    def gaps(self, features: Callable[[Array], Array], x: Array) -> Float[Array, "rank lanes"]:
        """features(x) @ weights, without holding either."""

        def step(places: Array, block: tuple) -> tuple[Array, Array]:
            places, weights = self._deal(places, block[1])
            return places, features(block[0]) @ weights

        places, marks = self._start()
        return block_sum(step, places, (x, marks))

    def _start(self) -> tuple[Array, tuple]:
        """The places in each lane's test sample, and what `_deal` must know of each row."""
        places = jnp.full(self.lanes, jnp.sum(self.live & self.is_test, dtype=jnp.int32))
        return places, (self.live, self.is_test, draws.positions(self.live))

    def _deal(self, places: Array, marks: tuple) -> tuple[Array, Array]:
        """The places left after these rows, and their weights."""
        live, is_test, position = (mark[:, None] for mark in marks)
        left = (jnp.sum(self.live) - position).astype(jnp.float32)
        bar = (uniforms(self.seed, marks[2], self.lanes) * left).astype(jnp.int32)
        never, observed = jnp.iinfo(jnp.int32).max, jnp.arange(self.lanes)[None] == 0
        bar = jnp.where(live, jnp.where(observed, never * ~is_test, bar), never).astype(jnp.int32)

        def place(places: Array, bar: Array) -> tuple[Array, Array]:
            return places - (bar < places), bar < places

        places, chosen = jax.lax.scan(place, places, bar)
        return places, jnp.where(live, jnp.where(chosen, 1 / self.sizes[1], -1 / self.sizes[0]), 0)


def p_value(table: Float[Array, "candidates lanes"], rounding: Array) -> tuple[Array, Array]:
    """One p-value from several statistics, observed in lane 0, and each one's observed z-score.

    Each is standardised over the lanes, and each lane keeps its largest. All lanes are treated
    alike, so the choice costs no validity. A lead within `rounding` is a tie, which counts against
    rejection.
    """
    table, rounding = frozen((table, rounding))
    size = jnp.sqrt(jnp.mean(table[:, 1:] ** 2, axis=1, keepdims=True))
    margin = epsilon(table) ** 0.5 * size + jnp.reshape(rounding, (-1, 1))
    table = table - margin * (jnp.arange(table.shape[1]) == 0)[None]
    spread = jnp.std(table, axis=1, keepdims=True) + margin
    scores = divide(table - jnp.mean(table, axis=1, keepdims=True), spread)
    best = jnp.max(scores, axis=0)
    share = (1 + jnp.sum(best[1:] >= best[0])).astype(table.dtype) / len(best)
    return nan_unless(jnp.isfinite(scores).all(), share), scores[:, 0]

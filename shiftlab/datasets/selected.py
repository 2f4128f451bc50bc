"""Chapter 3's synthetic problems, whose selection is known."""

from typing import Any, Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from shiftlab import checks
from shiftlab.errors import InputError, suggestion
from shiftlab.tracing import compiled, is_traced

Points = Float[Array, "n 2"]

KINDS = ("random", "covariate", "general")
CLASS_SD = 0.6
TWIST_SD = 0.4


class SelectedRows(NamedTuple):
    """Rows with labels of ±1. The `selected` ones are the training sample."""

    x: Points
    y: Float[Array, " n"]
    selected: Bool[Array, " n"]


class SelectedGaussians(eqx.Module):
    """§3.7: equal classes, normal around ±(1, 0) with an sd of 0.6, under one `kind` of selection.

    "random" keeps half of the rows. "covariate" favours those far from the boundary. "general"
    favours those with a large |x₁ + x₂|, and turns their boundary by up to 45° near the origin.
    """

    kind: Literal["random", "covariate", "general"] = eqx.field(static=True)

    def __check_init__(self) -> None:
        if self.kind not in KINDS:
            raise InputError(f"kind cannot be {self.kind!r}. {suggestion(self.kind, KINDS)}")

    def probability(self, x: Points) -> Float[Array, " n"]:
        """p(+ | x) in the population."""
        return jax.nn.sigmoid(2 * x[:, 0] / CLASS_SD**2)

    def selection_chance(self, x: Points) -> Float[Array, " n"]:
        """p(s = 1 | x)."""
        if self.kind == "random":
            return jnp.full_like(x[:, 0], 0.5)
        if self.kind == "covariate":
            return jnp.where(x[:, 0] < 0, 0.8, 0.5) * jnp.abs(x[:, 0]) / (1 + jnp.abs(x[:, 0]))
        square = jnp.sum(x, axis=1) ** 2
        return square / (square + 2) / 2 + 0.1

    def selected_probability(self, x: Points) -> Float[Array, " n"]:
        """p(+ | x, s = 1)."""
        if self.kind != "general":
            return self.probability(x)
        share = 0.8 * jnp.exp(-jnp.sum(x**2, axis=1) / (20 * TWIST_SD**2))
        twisted = jax.nn.sigmoid(2 * jnp.sum(x, axis=1) / TWIST_SD**2)
        return share * twisted + (1 - share) * self.probability(x)

    def rejected_probability(self, x: Points) -> Float[Array, " n"]:
        """p(+ | x, s = 0), from p(+ | x) as the mixture of this and `selected_probability`.

        The book's general selection can ask for more rows of a class than the population has. The
        result is clipped to [0, 1] there.
        """
        chance = self.selection_chance(x)
        rest = self.probability(x) - chance * self.selected_probability(x)
        return jnp.clip(rest / (1 - chance), 0, 1)

    @compiled
    def draw(self, key: Array, size: int, *, rejected: bool = True) -> SelectedRows:
        """`size` rows of the population, of which some are selected.

        The others are the rows that selection left out: the book's unlabelled data of type 2. With
        `rejected=False` fresh rows of the population take their places, which is type 1.
        """
        size, (sides, noises, choices) = checks.count(size, "size"), jax.random.split(key, 3)
        noise = CLASS_SD * jax.random.normal(noises, (2, size, 2))
        first, fresh = noise.at[..., 0].add(jax.random.rademacher(sides, (2, size)))
        selecting, labelling = jax.random.uniform(choices, (2, size))
        selected = selecting < self.selection_chance(first)
        x = first if rejected else jnp.where(selected[:, None], first, fresh)
        other = self.rejected_probability(x) if rejected else self.probability(x)
        positive = labelling < jnp.where(selected, self.selected_probability(x), other)
        return SelectedRows(x, jnp.where(positive, 1, -1).astype(x.dtype), selected)


def checkerboard(key: Array, size: int, shares: Any) -> tuple[Points, Float[Array, " n"]]:
    """§3.5: `size` rows on a board of unit squares, and their labels of ±1, which have no noise.

    The square whose lower left corner is (i, j) is drawn in proportion to shares[i][j], and is
    positive if i + j is even.
    """
    shares = checks.setting(shares, "shares", least=0, ndim=2)
    if shares.ndim != 2 or not (is_traced(shares) or shares.any()):
        raise InputError(f"shares must be a matrix, and not all 0, but it is {shares}.")
    size, (squares, places) = checks.count(size, "size"), jax.random.split(key)
    square = jax.random.choice(squares, shares.size, (size,), p=shares.ravel() / shares.sum())
    corner = jnp.stack(jnp.unravel_index(square, shares.shape), axis=1)
    x = corner + jax.random.uniform(places, (size, 2))
    return x, (1 - 2 * (corner.sum(axis=1) % 2)).astype(x.dtype)

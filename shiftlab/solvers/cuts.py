"""The bundle method's model of a convex function: a fixed number of planes that lie below it."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from shiftlab import factorize
from shiftlab.tracing import divide, epsilon


class Cut(NamedTuple):
    """The plane slope·w + offset, as in (10.13). Any average of cuts is a cut."""

    slope: Array
    offset: Array
    aux: Any  # averaged whenever cuts are

    @property
    def bound(self) -> Array:
        """The minimum over w of ½‖w‖² + the plane."""
        return self.offset - self.slope @ self.slope / 2

    def toward(self, other: "Cut", fraction: Array) -> "Cut":
        return jax.tree.map(lambda a, b: (1 - fraction) * a + fraction * b, self, other)

    def tightened(self, other: "Cut") -> "Cut":
        """The average of the two cuts that has the highest `bound`."""
        turn = other.slope - self.slope
        rise, bend = other.offset - self.offset - self.slope @ turn, turn @ turn
        return self.toward(other, jnp.where(rise >= bend, 1, jnp.maximum(divide(rise, bend), 0)))


class Bundle(NamedTuple):
    """Stacked cuts, and the dual solution of the last subproblem. The first cut stays for good."""

    cuts: Cut
    shares: Float[Array, " m"]
    average: Cut  # by those shares
    worth: Float[Array, " m"]  # the cut with the least goes next

    @staticmethod
    def of(first: Cut, size: int) -> "Bundle":
        cuts = jax.tree.map(lambda a: jnp.broadcast_to(a, (size, *a.shape)), first)
        shares = jnp.zeros(size, first.slope.dtype).at[0].set(1)
        return Bundle(cuts, shares, first, shares)

    def add(self, cut: Cut) -> tuple["Bundle", Int[Array, ""]]:
        """Make room by merging the two cuts of least worth, which leaves `average` as it is."""
        index = jnp.arange(len(self.shares))
        worth = jnp.where(index == 0, jnp.inf, self.worth)
        old = jnp.argmin(worth)
        kept = jnp.argmin(jnp.where(index == old, jnp.inf, worth))
        both = self.shares[old] + self.shares[kept]
        fraction = divide(self.shares[old], both)

        def place(stack: Array, new: Array) -> Array:
            merged = (1 - fraction) * stack[kept] + fraction * stack[old]
            return stack.at[jnp.stack([kept, old])].set(jnp.stack([merged, new]))

        shares = jnp.where(index == old, 0, jnp.where(index == kept, both, self.shares))
        return self._replace(cuts=jax.tree.map(place, self.cuts, cut), shares=shares), old

    def minimize(
        self, center: Array, stiffness: Array, newest: Int[Array, ""], slack: Array
    ) -> tuple["Bundle", Array]:
        """Minimise ½‖w‖² + max(cuts) + ½ Σ stiffness·(w − center)², to within `slack`.

        This is (10.18) with a proximal term. Its dual lives on a simplex, and starts from the last
        shares. Slopes are taken relative to their average, so that float32 keeps their differences.
        """

        def point(average: Cut) -> Array:
            return (stiffness * center - average.slope) / (1 + stiffness)

        scale = jax.lax.rsqrt(1 + stiffness)
        spread = (self.cuts.slope - self.average.slope[None]) * scale[None]
        gram = spread @ spread.T
        heights = self.cuts.slope @ point(self.average) + self.cuts.offset
        shares, heights = _best_shares(gram, heights, self.shares, newest, slack)
        average = jax.tree.map(lambda a: jnp.tensordot(shares, a, 1), self.cuts)
        worth = jnp.where(shares > 0, shares * jnp.sqrt(gram.diagonal()), jnp.minimum(heights, 0))
        return Bundle(self.cuts, shares, average, worth), point(average)


def _best_shares(
    gram: Array, heights: Array, shares: Array, newest: Array, slack: Array
) -> tuple[Array, Array]:
    """Maximise heights·move − ½ moveᵀ gram move, with shares + move on the simplex.

    An active-set method: from the last shares it mostly needs one or two linear solves. It returns
    the shares, and each cut's height above their average at the new point.
    """
    size = len(shares)
    index, diagonal = jnp.arange(size), gram.diagonal()
    level = shares @ diagonal  # a constant added to `gram` changes no move whose sum is 0
    ridge = size * epsilon(gram) * (diagonal + level) + jnp.finfo(gram.dtype).tiny ** 0.5

    def pivot(state: tuple) -> tuple:
        shares, heights, free, count, _ = state
        system = jnp.where(free[:, None] & free[None], gram + level, 0)
        system += jnp.diag(jnp.where(free, ridge, 1))
        sides = jnp.stack([jnp.where(free, heights, 0), free.astype(gram.dtype)], axis=1)
        ascent, balance = factorize.solve(system, sides).T
        move = ascent - balance * (jnp.sum(ascent) / jnp.sum(balance))
        move = jnp.where(jnp.isfinite(move), move, 0)
        room = jnp.where(move < 0, -shares / move, jnp.inf)
        length = jnp.minimum(jnp.min(room), 1)
        blocked = room <= length
        after = jnp.where(blocked, 0, jnp.maximum(shares + length * move, 0))
        after /= jnp.sum(after)
        heights -= gram @ (after - shares)
        heights -= after @ heights
        outside = jnp.where(free, -jnp.inf, heights)
        enters = (length == 1) & (outside == jnp.max(outside)) & (outside > slack)
        going = jnp.any(blocked | enters) & (count < 2 * size)
        return after, heights, (free & ~blocked) | enters, count + 1, going

    start = (shares, heights - shares @ heights, (shares > 0) | (index == newest), 0, True)
    return jax.lax.while_loop(lambda state: state[-1], pivot, start)[:2]

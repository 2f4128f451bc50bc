"""The symmetric k-nearest-neighbour graph of §3.7, in arrays whose shapes do not depend on k."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from shiftlab import draws
from shiftlab.tracing import square_root

LEAST_WEIGHT = 1e-4
"""The floor of the Gaussian weights. Without it, rounding would cut outliers from the graph."""

BUNDLE = 5
"""How many of a vertex's edges one pass over the vertices follows."""


def gaussian_weights(squares: Array, width: Array) -> Array:
    """exp(−distance² / (2·width²)), down to `LEAST_WEIGHT`."""
    return jnp.maximum(jnp.exp(-squares / (2 * width**2)), LEAST_WEIGHT)


class Edges(eqx.Module):
    """Each vertex's edges to its nearest neighbours. The graph for k uses the first k rows.

    Attributes:
        ends: The neighbours, the nearest first.
        squares: The squared distances to them.
        back: The vertex's own rank among its neighbour's neighbours; `most` if it is not one.
        factors: What multiplies each Gaussian weight. An edge whose factor is 0 is cut.
    """

    ends: Int[Array, "most n"]
    squares: Float[Array, "most n"]
    back: Int[Array, "most n"]
    factors: Float[Array, "most n"]

    @staticmethod
    def of(x: Array, index: Int[Array, "n most"], density: Array, apart: Array) -> "Edges":
        """Edges with the factors densityᵢ·densityⱼ, but none between two `apart` vertices."""
        size, most = index.shape
        ranks = jnp.arange(most, dtype=index.dtype)[None]

        def measure(end: Array) -> tuple[Array, Array]:
            back = jnp.where(index[end] == jnp.arange(size)[:, None], ranks, most)
            return jnp.sum((x - x[end]) ** 2, axis=1), jnp.min(back, axis=1)

        ends = index.T
        factors = jnp.where(apart[None] & apart[ends], 0, density[None] * density[ends])
        squares, back = jax.lax.map(jax.checkpoint(measure), ends)
        return Edges(ends, squares, back, factors)

    def width(self, k: Array) -> Float[Array, ""]:
        """The mean distance to the k-th neighbour; 1 if all of those are duplicates."""
        mean = jnp.mean(square_root(self.squares[k - 1]))
        return jnp.where(mean == 0, 1, mean)

    def weights(self, k: Array) -> Float[Array, "most n"]:
        used = jnp.arange(len(self.ends))[:, None] < k
        return jnp.where(used, self.factors * gaussian_weights(self.squares, self.width(k)), 0)

    def laplacian(self, k: Array, values: Float[Array, " n"]) -> Float[Array, " n"]:
        """(D − W) @ values, in the form that has derivatives. `Graph` is faster."""
        once = jnp.where(self.back < k, self.weights(k) / 2, self.weights(k))
        flow = once * (values[None] - values[self.ends])
        return jnp.sum(flow, axis=0).at[self.ends].add(-flow)


class Graph(eqx.Module):
    """The graph for one k, laid out for sums over each vertex's edges. It has no derivatives.

    Reading from a neighbour is several times faster than adding to one. So each vertex reads from
    its own k neighbours, and only the few edges that one end lacks are added, from a list.
    """

    ends: Int[Array, "bundles BUNDLE n"]
    weights: Float[Array, "bundles BUNDLE n"]
    bundles: Int[Array, ""]
    one_sided: tuple[Array, Array, Array]  # to, from and weight, in rows of n edges
    rows: Int[Array, ""]

    @staticmethod
    def of(edges: Edges, k: Array) -> "Graph":
        weights, (most, size) = edges.weights(k), edges.ends.shape
        lacking = ((edges.back >= k) & (weights > 0)).ravel()
        place = jnp.where(lacking, draws.positions(lacking), lacking.size)
        order = jnp.full_like(place, lacking.size).at[place].set(jnp.arange(place.size, dtype="i4"))
        order = order.reshape(most, size)
        ends, own = (jnp.take(a, order, mode="fill", fill_value=0) for a in (edges.ends, weights))

        def bundled(table: Array) -> Array:
            return jnp.pad(table, ((0, -most % BUNDLE), (0, 0))).reshape(-1, BUNDLE, size)

        return Graph(
            bundled(edges.ends),
            bundled(weights),
            -(-k // BUNDLE),
            (ends, order % size, own),
            -(-jnp.sum(lacking) // size),
        )

    def sum(self, term: Callable[[Array, Array], Array], values: Array) -> Float[Array, "n lanes"]:
        """Σⱼ wᵢⱼ·term(valuesᵢ, valuesⱼ) for each vertex i, where `values` has a row for each."""

        def at(index: Array) -> Array:
            return values.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)

        def read(bundle: Array, total: Array) -> Array:
            for end, weight in zip(self.ends[bundle], self.weights[bundle], strict=True):
                total += weight[:, None] * term(values, at(end))
            return total

        def add(row: Array, total: Array) -> Array:
            to, source, weight = (part[row] for part in self.one_sided)
            return total.at[to].add(weight[:, None] * term(at(to), at(source)))

        total = jnp.zeros(values.shape, self.weights.dtype)
        return jax.lax.fori_loop(0, self.rows, add, jax.lax.fori_loop(0, self.bundles, read, total))

    def reach(self, start: Bool[Array, "n lanes"]) -> Bool[Array, "n lanes"]:
        """The vertices that a path joins to one in `start`."""

        def spread(state: tuple) -> tuple:
            reached = state[0] | (self.sum(lambda _, other: other, state[0]) > 0)
            return reached, jnp.any(reached != state[0])

        return jax.lax.while_loop(lambda state: state[1], spread, (start, jnp.bool_(True)))[0]

"""Systems (Γ + μΔ)F = B in a graph's Laplacian Δ, by conjugate gradients on many levels.

Plain steps carry a label one edge at a time, and stall on clusters that hang by a weak edge. So
each step also moves whole clusters, of every size, by their residual over their own diagonal
entry. On 20,000 points in a plane, that takes a tenth of the steps.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from shiftlab import draws
from shiftlab.bias.graph import Edges, Graph
from shiftlab.tracing import divide

Lanes = Float[Array, "n lanes"]


class Levels(eqx.Module):
    """Nested clusters of the vertices. Level 0 is the vertices, and the last is one cluster.

    Attributes:
        clusters: Each vertex's cluster at each level but the last.
        parents: Each cluster's cluster at the next level. It is out of range for a cluster with
            no edge to another, which is left out from there on.
    """

    clusters: Int[Array, "n levels"]
    parents: list[Int[Array, " _"]]

    @staticmethod
    def of(edges: Edges) -> "Levels":
        """Borůvka's rounds: each cluster joins its nearest, which at least halves their number."""
        size = edges.ends.shape[1]
        lengths = jnp.where(edges.factors > 0, edges.squares, jnp.inf)
        everyone = jnp.arange(size + 1, dtype=edges.ends.dtype)

        def merge(cluster: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
            own, other = jnp.broadcast_to(cluster, lengths.shape), cluster[edges.ends]
            length = jnp.where(own == other, jnp.inf, lengths)
            shortest = jnp.full(size + 1, jnp.inf, length.dtype).at[own].min(length)
            shortest = shortest.at[other].min(length)
            partner = jnp.full_like(everyone, size)
            for here, there in ((own, other), (other, own)):
                partner = partner.at[here].min(jnp.where(length == shortest[here], there, size))
            partner = jnp.where(shortest < jnp.inf, partner, size)
            is_root = (partner[partner] == everyone) & (everyone < partner)
            root = jnp.where(is_root, everyone, partner)
            root = jax.lax.fori_loop(0, size.bit_length(), lambda _, root: root[root], root)
            parent = jnp.where(root < size, draws.positions(is_root)[root], size)
            return parent[cluster], (cluster, parent)

        count = max(size.bit_length() - 5, 1)
        clusters, parents = jax.lax.scan(merge, everyone[:-1], length=count)[1]
        last = jnp.zeros(size >> (count - 1), parents.dtype)
        return Levels(clusters.T, [*(parents[i, : size >> i] for i in range(count - 1)), last])

    def totals(self, values: Lanes) -> list[Array]:
        """The sum of `values` over each cluster, level by level."""
        sums = [values]
        for parent, size in zip(self.parents, [*map(len, self.parents[1:]), 1], strict=True):
            sums.append(jax.ops.segment_sum(sums[-1], parent, size))
        return sums

    def spread(self, values: list[Array]) -> Lanes:
        """For each vertex, the sum of its clusters' `values`: the transpose of `totals`."""
        total = values[-1]
        for parent, own in zip(self.parents[::-1], values[-2::-1], strict=True):
            total = own + jnp.take(total, parent, axis=0, mode="fill", fill_value=0)
        return total

    def cuts(self, graph: Graph) -> list[Array]:
        """The weight of the edges that leave each cluster, as a column for each level."""
        leaving, levels = graph.sum(jnp.not_equal, self.clusters), jnp.arange(len(self.parents))
        table = jnp.zeros_like(leaving).at[self.clusters, levels[None]].add(leaving)
        cuts = [table[: len(parent), i, None] for i, parent in enumerate(self.parents)]
        return [*cuts, jnp.zeros((1, 1), table.dtype)]


def solve(
    graph: Graph,
    levels: Levels,
    diagonal: Lanes,
    smoothness: Float[Array, " lanes"],
    sides: Lanes,
    tolerance: Array,
    max_steps: Array,
) -> tuple[Lanes, Bool[Array, ""]]:
    """(diag(diagonal) + smoothness·Δ)⁻¹ sides in each lane, and whether all of them converged.

    A lane stops when no vertex's next correction exceeds `tolerance` times its largest value.
    """
    lanes = len(smoothness)
    spare = -lanes % 8 if lanes > 4 else 0  # whole vectors take up to a third less time
    diagonal, sides = (jnp.pad(table, ((0, 0), (0, spare))) for table in (diagonal, sides))
    smoothness = jnp.pad(smoothness, (0, spare))
    pairs = zip(levels.totals(diagonal), levels.cuts(graph), strict=True)
    inverses = [divide(1, own + smoothness[None] * cut) for own, cut in pairs]

    def step(state: tuple) -> tuple:
        answer, residual, direction, last, _, steps = state
        moves = zip(levels.totals(residual), inverses, strict=True)
        correction = levels.spread([total * inverse for total, inverse in moves])
        going = jnp.max(jnp.abs(correction), axis=0) > tolerance * jnp.max(jnp.abs(answer), axis=0)
        size = jnp.where(going, jnp.sum(residual * correction, axis=0), 0)
        direction = correction + divide(size, last)[None] * direction
        image = diagonal * direction + smoothness[None] * graph.sum(jnp.subtract, direction)
        length = divide(size, jnp.sum(direction * image, axis=0))[None]
        answer, residual = answer + length * direction, residual - length * image
        return answer, residual, direction, size, jnp.any(going), steps + 1

    zeros = jnp.zeros_like(sides)
    start = (zeros, sides, zeros, zeros[0], jnp.bool_(True), jnp.int32(0))
    answer, residual, *_, going, _ = jax.lax.while_loop(
        lambda state: state[-2] & (state[-1] < max_steps), step, start
    )
    return answer[:, :lanes], ~going & jnp.isfinite(answer + residual).all()

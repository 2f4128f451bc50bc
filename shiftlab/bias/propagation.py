"""Problem (3.4) for every candidate setting and every fold, with the best candidate chosen."""

import operator
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from shiftlab.bias import multilevel
from shiftlab.bias.graph import Edges, Graph
from shiftlab.bias.multilevel import Levels
from shiftlab.bias.neighbors import on_host, others, spatial_order
from shiftlab.checks import Numbers
from shiftlab.distances import squared_distances
from shiftlab.tracing import compiled, frozen, is_traced, nan_unless, with_derivative_of

STRANDED_BLOCK = 64
PER_VERTEX = ("x", "y", "label_weights", "density", "apart", "folds")


class Problem(eqx.Module):
    """All vertices together, so that a program depends on their number and not on the split.

    Attributes:
        y, label_weights: Y, as ±1, and γ, which is 0 where there is no label.
        density, apart: φ, and the vertices between which there are no edges.
        folds: Which fold, if any, holds out each vertex's label.
    """

    x: Float[Array, "n d"]
    y: Float[Array, " n"]
    label_weights: Float[Array, " n"]
    density: Numbers
    apart: Numbers
    folds: Bool[Array, "n folds"]
    neighbors: Numbers
    smoothness: Float[Array, " mus"]
    tolerance: Float[Array, ""]
    max_steps: Numbers


class Propagated(NamedTuple):
    """The chosen F with its settings, and every candidate's F and held-out loss."""

    scores: Float[Array, " n"]
    neighbors: Int[Array, ""]
    smoothness: Float[Array, ""]
    width: Float[Array, ""]
    candidates: Float[Array, "ks mus n"]
    validation: Float[Array, "ks mus"]
    converged: Bool[Array, ""]


def propagate(problem: Problem) -> Propagated:
    """Solve (Γ + μΔ)F = ΓY, with the vertices in the order that is fastest."""
    order, per_vertex = spatial_order(problem.x), operator.attrgetter(*PER_VERTEX)
    problem = eqx.tree_at(per_vertex, problem, replace_fn=lambda values: values[order])
    index = others(problem.x, int(problem.neighbors.max()))
    found, back = on_host(_propagate(problem, index, is_traced(problem))), np.argsort(order)
    return found._replace(scores=found.scores[back], candidates=found.candidates[..., back])


@compiled
def _propagate(problem: Problem, index: Int[Array, "n most"], differentiable: bool) -> Propagated:
    """Derivatives take time to trace, so a concrete call goes without them."""
    edges = Edges.of(problem.x, index, problem.density, problem.apart)
    levels = Levels.of(frozen(edges))
    candidates, validation, stranded, borrowed, converged = jax.lax.map(
        lambda k: _fit(frozen(problem), Graph.of(frozen(edges), k), levels), problem.neighbors
    )
    row, column = jnp.unravel_index(jnp.argmin(validation), validation.shape)
    k, smoothness = problem.neighbors[row], problem.smoothness[column]
    scores, width = candidates[row, column], edges.width(k)
    converged = converged.all() & jnp.isfinite(width + jnp.sum(problem.density))
    if differentiable:
        diagonal = problem.label_weights + stranded[row]
        graph, fixed = Graph.of(frozen(edges), k), frozen((diagonal[:, None], smoothness[None]))

        def solve(_: object, sides: Array) -> Array:
            stop = frozen(problem.tolerance), problem.max_steps
            answer, solved = multilevel.solve(graph, levels, *fixed, sides[:, None], *stop)
            return nan_unless(converged & solved, answer[:, 0])

        formula = jax.lax.custom_linear_solve(
            lambda f: diagonal * f + smoothness * edges.laplacian(k, f),
            problem.label_weights * problem.y + borrowed[row],
            solve,
            symmetric=True,
        )
        scores = with_derivative_of(scores, formula)
    return Propagated(scores, k, smoothness, width, candidates, validation, converged)


def _fit(problem: Problem, graph: Graph, levels: Levels) -> tuple[Array, ...]:
    """One graph's systems, as lanes: for each smoothness, all labels and then each fold's.

    (3.4) leaves a vertex open if no path joins it to a label. It then borrows the nearest label,
    but in a fold it gets 0, so that a graph which strands labels scores as badly as it should.
    """
    size, settings = len(problem.y), len(problem.smoothness)
    held = jnp.pad(problem.folds, ((0, 0), (1, 0)))
    weights = jnp.where(held, 0, problem.label_weights[:, None])
    stranded = ~graph.reach(weights > 0)
    borrowed = _nearest_labels(problem, stranded[:, 0])
    scores, converged = multilevel.solve(
        graph,
        levels,
        jnp.tile(weights + stranded, (1, settings)),
        jnp.repeat(problem.smoothness, held.shape[1]),
        jnp.tile((weights * problem.y[:, None]).at[:, 0].add(borrowed), (1, settings)),
        problem.tolerance,
        problem.max_steps,
    )
    scores = scores.reshape(size, settings, -1)
    held_out = jnp.sum(jnp.where(held[:, None], scores, 0), axis=2)
    share = problem.label_weights / jnp.sum(problem.label_weights)
    validation = share @ (held_out - problem.y[:, None]) ** 2
    return scores[:, :, 0].T, validation, stranded[:, 0], borrowed, converged


def _nearest_labels(problem: Problem, wanted: Bool[Array, " n"]) -> Float[Array, " n"]:
    """The nearest label in use at the `wanted` vertices, which are usually few, and 0 elsewhere."""
    size = len(wanted)
    (queue,) = jnp.nonzero(wanted, size=size + STRANDED_BLOCK, fill_value=size)

    def search(block: Array, found: Array) -> Array:
        own = jax.lax.dynamic_slice_in_dim(queue, block * STRANDED_BLOCK, STRANDED_BLOCK)
        squares = squared_distances(problem.x[own], problem.x)
        best = jnp.argmin(jnp.where(problem.label_weights[None] > 0, squares, jnp.inf), axis=1)
        return found.at[own].set(problem.y[best], mode="drop")

    blocks = -(-jnp.sum(wanted) // STRANDED_BLOCK)
    return jax.lax.fori_loop(0, blocks, search, jnp.zeros_like(problem.y))

"""The mixture of class means that lies nearest to the test mean."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from shiftlab import light, solvers
from shiftlab.backend import namespace
from shiftlab.checks import Numbers
from shiftlab.tracing import compiled, divide, epsilon, frozen


def nearest_mixture(gram: Float[Array, "classes classes"], start: Array) -> tuple[Array, Numbers]:
    """The π that minimises πᵀ·gram·π on the simplex, and whether it was found.

    `gram` holds the products of the class means less the test's. On the host, a solution with no
    share at 0 has a closed form.
    """
    gram = divide(gram, frozen(gram.max()))
    if namespace(gram) is not np:
        return _on_simplex(gram, start)
    inverse = light.inverse_factor(gram + 1)  # on the simplex, the 1 moves no optimum
    inside = inverse.sum(axis=1) @ inverse
    if inside.min() > 0 and inverse.max() < 1e5:  # it is feasible, and the only one
        return inside / inside.sum(), np.True_
    return jax.device_get(_on_simplex(gram, start))


@compiled
def _on_simplex(gram: Array, start: Array) -> tuple[Array, Array]:
    simplex, stop = solvers.simplex(jnp.ones_like(start)), solvers.Stop(30 * epsilon(gram), 20_000)
    found = solvers.projected_gradient(lambda x: x @ gram @ x / 2, simplex, start, stop)
    return found.point, found.converged


def class_shares(
    index: Array, mass: Array, unit: Array, classes: int
) -> tuple[Array, Array, Array]:
    """Each row's share of its class, that of one of its observations, and 1 / each class's size."""
    totals = _class_sums(mass, index, classes)[index]
    share = mass / totals
    unit_share = unit / totals
    return share, unit_share, _class_sums(share * unit_share, index, classes)


def _class_sums(values: Array, index: Array, classes: int) -> Array:
    """The sum of each class's rows, in runs short enough for float32 not to drift."""
    run = jnp.arange(len(values)) // 4096
    sums = jnp.zeros((len(values) // 4096 + 1, classes, *values.shape[1:]), values.dtype)
    return jnp.sum(sums.at[run, index].add(values), axis=0)

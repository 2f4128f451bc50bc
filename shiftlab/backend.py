"""Code that runs in NumPy on NumPy arrays, and in JAX on any others.

Bookkeeping such as finding duplicates takes a millisecond in NumPy, but a second to compile for
each new shape. Written against `namespace`, it exists once and needs no compile on concrete input.
"""

from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np


def namespace(*arrays: Any) -> Any:
    """`jax.numpy` if any argument is a JAX array, and otherwise `numpy`."""
    return jnp if any(isinstance(array, jax.Array) for array in arrays) else np


def by_group(
    combine: Literal["add", "min"], values: Any, group: Any, count: int, start: Any
) -> Any:
    """For each of `count` groups, `start` combined with the values of its rows."""
    if namespace(values, group) is jnp:
        return getattr(jnp.full(count, start, values.dtype).at[group], combine)(values)
    result = np.full(count, start, values.dtype)
    (np.add if combine == "add" else np.minimum).at(result, group, values)
    return result


def top(values: Any, count: int) -> Any:
    """The indices of the `count` largest values, the largest first."""
    if namespace(values) is jnp:
        # XLA sorts the whole array if it can merge a later slice with this one.
        return jax.lax.optimization_barrier(jax.lax.top_k(values, count)[1])
    index = np.argpartition(-values, count - 1)[:count]
    return index[np.lexsort((index, -values[index]))]


def repeat[State](times: int, step: Callable[[State], State], state: State, like: Any) -> State:
    """Apply `step` that many times, in the namespace of `like`."""
    if namespace(like) is jnp:
        return jax.lax.fori_loop(0, times, lambda _, state: step(state), state)
    for _ in range(times):
        state = step(state)
    return state

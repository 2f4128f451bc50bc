"""Choosing among a grid's values by an index that is traced or batched."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Int

from shiftlab.errors import InputError
from shiftlab.kernels import Kernel, pick
from shiftlab.tracing import is_traced


class Choice(eqx.Module):
    """One of several values that no array can hold, such as names or bases of different sizes."""

    options: tuple[object, ...] = eqx.field(static=True)
    index: Int[Array, "..."]

    @property
    def value(self) -> object:
        """The chosen option, or a list of them for a batch. It needs a concrete `index`."""
        if is_traced(self.index):
            raise InputError(
                f"The choice among {list(dict.fromkeys(map(repr, self.options)))} is traced, and "
                "these values cannot be stacked as arrays. Return it and read its value outside "
                "the trace, or branch on its index with jax.lax.switch."
            )
        options = np.fromiter(self.options, object)
        return np.take(options, np.atleast_1d(self.index)).reshape(np.shape(self.index)).tolist()

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """Call the chosen option, such as a basis."""
        function: Any = self.value
        return function(*arguments, **keywords)


def choose_value(
    options: Sequence[object], index: Int[Array, "..."], is_valid: ArrayLike
) -> object:
    """options[index], with floats that are NaN unless `is_valid`."""
    if all(option is options[0] for option in options) and not eqx.is_array_like(options[0]):
        return options[0]
    if _can_stack(options):
        return jax.tree.map(lambda *leaves: _take(leaves, index, is_valid), *options)
    kernels = [option for option in options if isinstance(option, Kernel)]
    if len(kernels) == len(options) and index.ndim == 0:
        return pick(kernels, index)
    return Choice(tuple(options), index)


def _can_stack(options: Sequence[object]) -> bool:
    leaves = [jax.tree.leaves(option) for option in options]
    return (
        len({jax.tree.structure(option) for option in options}) == 1
        and all(eqx.is_array_like(leaf) for own in leaves for leaf in own)
        and len({tuple(map(np.shape, own)) for own in leaves}) == 1
    )


def _take(leaves: Sequence[Array], index: Array, is_valid: ArrayLike) -> Array:
    stacked = jnp.stack([jnp.asarray(leaf) for leaf in leaves])
    batch_shape = index.shape
    if batch_shape and stacked.shape[1 : 1 + len(batch_shape)] == batch_shape:  # mapped by vmap
        value = stacked[(index, *jnp.indices(batch_shape))]
    else:
        value = stacked[index]
    if not jnp.issubdtype(value.dtype, jnp.floating):
        return value
    is_valid = jnp.broadcast_to(is_valid, batch_shape)
    return jnp.where(jnp.expand_dims(is_valid, range(is_valid.ndim, value.ndim)), value, jnp.nan)

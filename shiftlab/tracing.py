"""The boundary between concrete calls, which raise, and traced ones, which cannot."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from shiftlab import memory_maps
from shiftlab.backend import namespace
from shiftlab.errors import ConvergenceError

memory_maps.install_guard()


def get_full_precision() -> str:
    """The matmul precision that keeps every float32 bit on the default backend.

    GPUs need "highest" to avoid TF32. A CPU is exact by default, and there "highest" selects a
    matrix-vector kernel that is several times slower.
    """
    return "default" if jax.default_backend() == "cpu" else "highest"


def matmul(left: ArrayLike, right: ArrayLike) -> Array:
    """left @ right at full precision, for code that can run outside a `precise` function."""
    return jnp.matmul(left, right, precision=get_full_precision())


def precise[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """`function` at full matmul precision, which is not the default on NVIDIA cards."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        with jax.default_matmul_precision(get_full_precision()):
            return function(*args, **kwargs)

    return call


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Frame:
    """A pytree without its arrays: the structure, and the leaves with None for each array."""

    structure: Any
    leaves: tuple

    def fill(self, arrays: list) -> Any:
        rest = iter(arrays)
        return self.structure.unflatten([next(rest) if v is None else v for v in self.leaves])


def _split(tree: Any) -> tuple[list, _Frame]:
    leaves, structure = jax.tree.flatten(tree)
    arrays = []
    for place, leaf in enumerate(leaves):
        if eqx.is_array(leaf):
            arrays.append(leaf)
            leaves[place] = None
    return arrays, _Frame(structure, tuple(leaves))


def compiled[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Jit `function` at full matmul precision. Arrays are traced; all else is static.

    It means what `equinox.filter_jit` does, whose overhead is most of a call on a few hundred rows.
    """

    def flat(arrays: list, frame: _Frame) -> tuple[list, _Frame]:
        args, kwargs = frame.fill(arrays)
        return _split(precise(function)(*args, **kwargs))

    flat.__name__ = flat.__qualname__ = getattr(function, "__name__", "compiled")
    program = jax.jit(flat, static_argnums=1)

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        arrays, frame = program(*_split((args, kwargs)))
        if arrays and not isinstance(arrays[0], jax.core.Tracer) and isinstance(arrays[0], Array):
            arrays[0].block_until_ready()  # JAX may still be reading the caller's NumPy arrays
        return frame.fill(arrays)

    return call


def is_traced(*trees: Any) -> bool:
    """Whether any leaf is under `jit`, `grad` or `vmap`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def frozen[T](tree: T) -> T:
    """`tree` with no derivative through any of its arrays."""
    return jax.tree.map(lambda a: jax.lax.stop_gradient(a) if is_traced(a) else a, tree)


@jax.custom_jvp
def with_derivative_of(value: Array, formula: Array) -> Array:
    """`value`, differentiated as `formula`: an equal expression that is less exact or slower."""
    return value


@with_derivative_of.defjvp
def _(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    return with_derivative_of(*primals), tangents[1]


def in_groups[T](function: Callable[..., T], lanes: int) -> Callable[..., T]:
    """`function`, which on a CPU is vmapped over at most `lanes` lanes at a time.

    Its arguments must carry no derivatives.
    """
    if jax.default_backend() != "cpu" or lanes < 1:
        return function

    def grouped(*arguments: Any) -> T:
        arrays, rest = eqx.partition(arguments, eqx.is_array)

        def call(arrays: Any) -> T:
            return function(*eqx.combine(arrays, rest))

        def rule(size: int, batched: list, arrays: Any) -> tuple[T, Any]:
            own, shared = eqx.partition(arrays, batched[0])
            group = None if lanes == 1 else math.ceil(size / math.ceil(size / lanes))
            result = jax.lax.map(lambda own: call(eqx.combine(own, shared)), own, batch_size=group)
            return result, jax.tree.map(lambda _: True, result)

        custom = jax.custom_batching.custom_vmap(call)
        custom.def_vmap(rule)
        return custom(arrays)

    return grouped


def select[T](condition: ArrayLike, if_true: T, if_false: T) -> T:
    """`jnp.where` over two pytrees of one structure."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def epsilon(like: Any) -> float:
    """The rounding unit of an array's dtype."""
    return float(jnp.finfo(like.dtype).eps)


@jax.jit
def nan_unless(valid: ArrayLike, value: ArrayLike) -> Array:
    """How a fault travels under a trace, where nothing can raise."""
    return jnp.where(valid, value, jnp.nan)


def divide(top: ArrayLike, bottom: ArrayLike) -> Array:
    """top / bottom, but 0 with a derivative of 0 where `bottom` is 0."""
    where, zero = namespace(top, bottom).where, bottom == 0
    return where(zero, 0, top / where(zero, 1, bottom))


def square_root(value: ArrayLike) -> Array:
    """√value, but with a derivative of 0 at 0."""
    xp, zero = namespace(value), value == 0
    return xp.where(zero, 0, xp.sqrt(xp.where(zero, 1, value)))


def require_converged[T](result: T, name: str, remedy: str) -> T:
    """Return `result`, unless it is concrete and its `converged` flag is down."""
    if not is_traced(result) and not np.asarray(cast(Any, result).converged).all():
        raise ConvergenceError(f"{name} did not converge. {remedy}")
    return result

"""Kernels. Each is a pytree whose parameters have gradients; `+` and `*` combine them.

>>> kernel = Gaussian(width=2.0) + 0.5 * Linear()
>>> kernel([[0.0], [2.0]], [[2.0]]).shape
(2, 1)
"""

import abc
import math
from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from shiftlab import checks, draws
from shiftlab.backend import namespace
from shiftlab.checks import Numbers
from shiftlab.distances import median_root, squared_distances, unequal_pairs
from shiftlab.errors import InputError
from shiftlab.intake import take
from shiftlab.light import hosted
from shiftlab.tracing import compiled, matmul, square_root

__all__ = [
    "Constant",
    "Custom",
    "Gaussian",
    "Kernel",
    "Laplace",
    "Linear",
    "Matern",
    "Polynomial",
    "Product",
    "Radial",
    "Sum",
    "median_width",
]

Rows = Float[Array, "n d"]
Gram = Float[Array, "n m"]


class Kernel(eqx.Module):
    """A positive semidefinite function k(x, y). A subclass needs only `gram`."""

    @abc.abstractmethod
    def gram(self, x: Rows, y: Rows) -> Gram:
        """k(xᵢ, yⱼ), for float matrices that are already checked."""

    def __call__(self, x: Any, y: Any = None) -> Gram:
        """The matrix k(xᵢ, yⱼ), or k(xᵢ, xⱼ) if `y` is None."""
        _, (x, y), _ = take({"x": x, "y": x if y is None else y}, center=self.stationary)
        return _gram(self, x, y)

    def log_gram(self, x: Rows, y: Rows) -> Gram:
        """log k(xᵢ, yⱼ). Override it where the kernel can underflow."""
        return jnp.log(self.gram(x, y))

    def diagonal(self, x: Rows) -> Float[Array, " n"]:
        """k(xᵢ, xᵢ)."""
        return jax.vmap(lambda row: self.gram(row[None], row[None])[0, 0])(x)

    @property
    def stationary(self) -> bool:
        """Whether k depends on x − y alone, so that the data may be centred first."""
        return False

    def __add__(self, other: "Kernel | ArrayLike") -> "Kernel":
        return Sum(self, other if isinstance(other, Kernel) else Constant(other))

    def __mul__(self, other: "Kernel | ArrayLike") -> "Kernel":
        return Product(self, other if isinstance(other, Kernel) else Constant(other))

    __radd__ = __add__
    __rmul__ = __mul__


@compiled
def _gram(kernel: Kernel, x: Rows, y: Rows) -> Gram:
    return kernel.gram(x, y)


class Radial(Kernel):
    """A function of r = |(x − y) / width|, with one width or one for each feature."""

    width: Numbers

    def __init__(self, width: ArrayLike | Sequence[float] = 1.0) -> None:
        self.width = checks.setting(width, "width", above=0, ndim=1)

    @abc.abstractmethod
    def log_profile(self, squared: Array) -> Array:
        """log k as a function of r²."""

    def profile(self, squared: Array) -> Array:
        """k as a function of r²."""
        return jnp.exp(self.log_profile(squared))

    def log_gram(self, x: Rows, y: Rows) -> Gram:
        return self.log_profile(self._squared(x, y))

    def gram(self, x: Rows, y: Rows) -> Gram:
        return self.profile(self._squared(x, y))

    def diagonal(self, x: Rows) -> Float[Array, " n"]:
        return self.profile(jnp.zeros(len(x), x.dtype))

    def _squared(self, x: Rows, y: Rows) -> Gram:
        width = jnp.asarray(self.width, x.dtype)
        if width.size == 1:
            return squared_distances(x, y) / width.reshape(()) ** 2
        if width.size != x.shape[1]:
            raise InputError(f"width has {width.size} values, for {x.shape[1]} features.")
        return squared_distances(x / width[None], y / width[None])

    @property
    def stationary(self) -> bool:
        return True


class Gaussian(Radial):
    """exp(−r² / 2), with r = |(x − y) / width|."""

    def log_profile(self, squared: Array) -> Array:
        return -squared / 2


class Laplace(Radial):
    """exp(−r), with the Euclidean r = |(x − y) / width|."""

    def log_profile(self, squared: Array) -> Array:
        return -square_root(squared)


class Matern(Radial):
    """The Matérn kernel of smoothness ν = 0.5, 1.5 or 2.5.

    With s = √(2ν)·|(x − y) / width|, it is exp(−s) times 1, 1 + s or 1 + s + s²/3.
    """

    smoothness: float = eqx.field(static=True)

    def __init__(self, width: ArrayLike | Sequence[float] = 1.0, smoothness: float = 1.5) -> None:
        if smoothness not in (0.5, 1.5, 2.5):
            raise InputError(f"smoothness must be 0.5, 1.5 or 2.5, not {smoothness}.")
        super().__init__(width)
        self.smoothness = float(smoothness)

    def log_profile(self, squared: Array) -> Array:
        s, polynomial = self._parts(squared)
        return jnp.log(polynomial) - s

    def profile(self, squared: Array) -> Array:
        s, polynomial = self._parts(squared)
        return polynomial * jnp.exp(-s)

    def _parts(self, squared: Array) -> tuple[Array, Array]:
        s = math.sqrt(2 * self.smoothness) * square_root(squared)
        return s, {0.5: jnp.ones_like(s), 1.5: 1 + s, 2.5: 1 + s + s**2 / 3}[self.smoothness]


class Linear(Kernel):
    """x·y."""

    def gram(self, x: Rows, y: Rows) -> Gram:
        return matmul(x, y.T)


class Polynomial(Kernel):
    """(scale·x·y + offset) ** degree."""

    offset: Numbers
    scale: Numbers
    degree: int = eqx.field(static=True)

    def __init__(self, degree: int = 2, offset: ArrayLike = 1.0, scale: ArrayLike = 1.0) -> None:
        self.degree = checks.count(degree, "degree")
        self.offset = checks.setting(offset, "offset", least=0)
        self.scale = checks.setting(scale, "scale", above=0)

    def gram(self, x: Rows, y: Rows) -> Gram:
        scale, offset = jnp.asarray(self.scale, x.dtype), jnp.asarray(self.offset, x.dtype)
        return (scale * Linear().gram(x, y) + offset) ** self.degree


class Constant(Kernel):
    """The same value for every pair. A number beside a kernel in `+` or `*` becomes one."""

    value: Numbers

    def __init__(self, value: ArrayLike = 1.0) -> None:
        self.value = checks.setting(value, "A number combined with a kernel", least=0)

    def gram(self, x: Rows, y: Rows) -> Gram:
        return jnp.full((len(x), len(y)), self.value, x.dtype)

    @property
    def stationary(self) -> bool:
        return True


class _Pair(Kernel):
    left: Kernel
    right: Kernel

    @property
    def stationary(self) -> bool:
        return self.left.stationary and self.right.stationary


class Sum(_Pair):
    """left + right."""

    def gram(self, x: Rows, y: Rows) -> Gram:
        return self.left.gram(x, y) + self.right.gram(x, y)

    def log_gram(self, x: Rows, y: Rows) -> Gram:
        if not self.stationary:  # a term may be negative where the sum is not
            return super().log_gram(x, y)
        return jnp.logaddexp(self.left.log_gram(x, y), self.right.log_gram(x, y))


class Product(_Pair):
    """left × right."""

    def gram(self, x: Rows, y: Rows) -> Gram:
        return self.left.gram(x, y) * self.right.gram(x, y)

    def log_gram(self, x: Rows, y: Rows) -> Gram:
        if not self.stationary:
            return super().log_gram(x, y)
        return self.left.log_gram(x, y) + self.right.log_gram(x, y)


class Custom(Kernel):
    """Your own function of two rows, which returns one number. It may be an Equinox module."""

    function: Callable[[Array, Array], Array]

    def gram(self, x: Rows, y: Rows) -> Gram:
        gram = jax.vmap(lambda a: jax.vmap(lambda b: self.function(a, b))(y))(x)
        if gram.ndim != 2:
            raise InputError(
                "A kernel function takes two rows and must return one number, but it returned "
                f"the shape {gram.shape[2:]}."
            )
        return gram.astype(x.dtype)


class _Switch(Kernel):
    options: tuple[Kernel, ...]
    index: Array

    def gram(self, x: Rows, y: Rows) -> Gram:
        return jax.lax.switch(self.index, [lambda k=k: k.gram(x, y) for k in self.options])

    def log_gram(self, x: Rows, y: Rows) -> Gram:
        return jax.lax.switch(self.index, [lambda k=k: k.log_gram(x, y) for k in self.options])


KernelLike = Kernel | Callable[[Array, Array], Array]


def as_kernel(kernel: Any) -> Kernel:
    """`kernel`, with a plain function of two rows wrapped in `Custom`."""
    if isinstance(kernel, Kernel):
        return kernel
    if not callable(kernel) or isinstance(kernel, type):
        raise InputError(
            "kernel must be one kernel, such as shiftlab.kernels.Gaussian(width=1.0), or a "
            f"function of two rows, not {kernel!r}."
        )
    return Custom(kernel)


def is_built_in(kernel: Kernel) -> bool:
    """Whether `kernel` consists of this module's kernels alone, with no code of a user's."""
    if isinstance(kernel, _Switch):
        return all(map(is_built_in, kernel.options))
    if isinstance(kernel, _Pair) and type(kernel) in (Sum, Product):
        return is_built_in(kernel.left) and is_built_in(kernel.right)
    return type(kernel) in (Gaussian, Laplace, Matern, Linear, Polynomial, Constant)


def pick(options: Sequence[Kernel], index: Array) -> Kernel:
    """options[index], where the index may be traced."""
    if len(options) == 1:
        return options[0]
    leaves = [jax.tree.leaves(option) for option in options]
    alike = (
        len({jax.tree.structure(option) for option in options}) == 1
        and all(eqx.is_array(leaf) for own in leaves for leaf in own)
        and len({tuple(leaf.shape for leaf in own) for own in leaves}) == 1
    )
    if not alike:
        return _Switch(tuple(options), index)
    return jax.tree.map(lambda *leaves: jnp.stack(leaves)[index], *options)


def median_width(x: Any, *, weights: Any = None, key: Array | None = None) -> Float[Array, ""]:
    """The median heuristic: the median distance between unequal rows of `x`.

    Beyond 1,024 rows it uses a random 1,024. Of two middle distances it takes the lower.

    >>> float(median_width([0.0, 1.0, 4.0]))
    3.0
    """
    _, (x,), weights = take({"x": x}, center=True, weights=weights)
    index, mass = draws.subset(checks.seed(key), draws.positions(weights > 0), weights, 1024)
    rows = namespace(x, index).asarray(x)[index]
    return _median_root(*_unequal_pairs(rows - rows[:1], mass))


_unequal_pairs, _median_root = compiled(unequal_pairs), hosted(median_root)

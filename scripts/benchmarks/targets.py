"""The calls that have a speed target on a GPU. Each makes its own data, which may be large."""

from collections.abc import Callable
from types import SimpleNamespace as Problem

import jax

from benchmarks import ours, problems
from shiftlab import kernels, operators

PRODUCTS = 50


def exact_kmm(p: Problem) -> Callable[[], dict]:
    return ours.exact_kmm(Problem(**problems.build("gaussian", int(p.size))))


def default_kmm(p: Problem) -> Callable[[], dict]:
    return ours.default_kmm(Problem(**problems.build("gaussian", int(p.size))))


def matvec(p: Problem) -> Callable[[], dict]:
    """A chain of products with a stored kernel matrix, and the bytes that they must read."""
    x = problems.build("gaussian", int(p.size))["x"]
    gram = operators.Dense(jax.jit(lambda x: kernels.Gaussian(3.0).gram(x, x))(x))

    @jax.jit
    def chain(gram: operators.Dense) -> jax.Array:
        return jax.lax.fori_loop(0, PRODUCTS, lambda _, v: gram @ (v / v.sum()), gram.diagonal())

    return lambda: {"vector": chain(gram), "bytes": PRODUCTS * gram.matrix.nbytes}

"""Multiplicative steps on the simplex, for likelihoods and designs, to a modest tolerance."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from shiftlab.solvers.solution import Solution

DEPTH = 20.0
"""No log proportion sinks further than this below the largest, so that any can recover."""


class _State(NamedTuple):
    logs: Array
    velocity: Array
    age: Array  # steps since the momentum was last reset
    value: Array
    found: Solution


def multiplicative(
    evaluate: Callable[[Array], tuple[Array, Array]],
    allowed: Array,
    tolerance: ArrayLike,
    max_steps: ArrayLike,
) -> Solution:
    """Maximise a concave function over the proportions x that are 0 wherever `allowed` is.

    `evaluate(x)` gives the value and the gradient, which must not be negative. A step multiplies x
    by the gradient, as EM does, with Nesterov's momentum on log x. That reaches 1e-3 in a tenth of
    projected gradient's steps, but puts no x exactly at 0, and so gives no derivative. The error
    is the Frank-Wolfe gap, which bounds the distance from the optimum.
    """
    used = allowed > 0

    def step(state: _State) -> _State:
        x = jax.nn.softmax(jnp.where(used, state.logs, -jnp.inf))
        value, slope = evaluate(x)
        level = jnp.sum(x * slope)
        gap = jnp.max(jnp.where(used, slope, 0)) - level
        age = jnp.where(value < state.value, 0, state.age)
        move, momentum = jnp.log(jnp.maximum(slope / level, 1e-9)), age / (age + 1)
        velocity = momentum * state.velocity + move
        logs = jnp.where(used, state.logs + momentum * velocity + move, -jnp.inf)
        found = Solution(x, gap <= tolerance, gap, state.found.steps + 1)
        return _State(jnp.maximum(logs - jnp.max(logs), -DEPTH), velocity, age + 1, value, found)

    zeros, zero = jnp.zeros_like(allowed), jnp.zeros((), allowed.dtype)
    found = Solution(zeros, jnp.bool_(False), zero + jnp.inf, jnp.int32(0))
    return jax.lax.while_loop(
        lambda state: (state.found.error > tolerance) & (state.found.steps < max_steps),
        step,
        _State(zeros, zeros, zero, zero - jnp.inf, found),
    ).found

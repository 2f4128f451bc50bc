"""The maximum weighted likelihood estimator (6.1), for any model."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from shiftlab import checks, factorize, solvers
from shiftlab.checks import Numbers
from shiftlab.errors import InputError
from shiftlab.intake import take
from shiftlab.losses import require_number, widen_integers
from shiftlab.tracing import compiled, frozen, require_converged

LogLikelihood = Callable[[Any, Array, Array], Array]
"""log p(y | x) of one row, as a JAX function of (parameters, x, y)."""

IRREGULAR = (
    "The log-likelihood is NaN at a row, or its Hessian is not negative definite at parameters. "
    "Pass the parameters that maximise it, and remove any that it does not identify."
)

MAX_PADDING_LOSS = 1e12


class Likelihood(eqx.Module):
    """A model p(y | x, parameters).

    Attributes:
        log_likelihood: log p(y | x) of one row, as a JAX function of (parameters, x, y).
        parameters: A pytree of arrays.
    """

    log_likelihood: LogLikelihood
    parameters: Any
    converged: Bool[Array, ""] | bool = True

    def losses(self, x: Any, y: Any, loss: None = None) -> Float[Array, " n"]:
        """−log p(y | x) at each row."""
        if loss is not None:
            raise InputError("A likelihood is its own loss. Leave out loss=.")
        message = "log_likelihood is NaN at a row. Check that x and y lie in its domain."
        return require_number(_losses(self, *rows(x, y)[:2]), message)

    def influence(self, x: Any, y: Any, *, weights: Any = None) -> Float[Array, " n"]:
        """sᵀĤ⁻¹s at each row (6.13), from its score s and the loss's weighted mean Hessian."""
        return require_number(_influence(self, *rows(x, y, weights)), IRREGULAR)


def rows(x: Any, y: Any, weights: Any = None) -> tuple[Numbers, Numbers, Numbers]:
    """Checked rows, in the shapes that they were given, except that a column `y` is flattened."""
    x, y = checks.numeric(x, "x"), checks.numeric(y, "y")
    count = len(checks.matrix(x.reshape(*x.shape[:1], -1) if x.ndim > 2 else x, "x"))
    if y.ndim < 2 or y.size == count or len(y) != count:
        y = checks.one_per_row(y, "y", count)
    weights = checks.row_weights(weights, "weights", count, checks.float_type(x))
    return _require_resolved(x, "x", weights), _require_resolved(y, "y", weights), weights


def _require_resolved(array: Numbers, name: str, weights: Numbers) -> Numbers:
    """`array` for the user's function, unless rounding would erase a column's variation."""
    array = widen_integers(array)
    if array.dtype.kind != "f":
        return array
    table = array.reshape(len(array), -1)
    return take({name: table}, center=False, weights=weights)[1][0].reshape(array.shape)


def floats(parameters: Any, name: str, dtype: DTypeLike) -> Any:
    """The pytree with checked arrays for leaves."""
    return jax.tree.map(
        lambda leaf: checks.cast(checks.numeric(leaf, name), dtype, name), parameters
    )


@compiled
def _losses(model: Likelihood, x: Array, y: Array) -> Array:
    values = jax.vmap(lambda x, y: jnp.asarray(model.log_likelihood(model.parameters, x, y)))(x, y)
    if values.size != len(x):
        raise InputError(
            f"log_likelihood must return one number for a row, not the shape {values.shape[1:]}."
        )
    return -values.reshape(len(x))


def _flat(model: Likelihood, x: Array, y: Array) -> tuple[Array, Callable]:
    """The parameters as a vector, and the rows' losses as a function of it."""
    flat, unflatten = ravel_pytree(jax.tree.map(jnp.asarray, model.parameters))

    def losses(at: Array) -> Array:
        return _losses(Likelihood(model.log_likelihood, unflatten(at)), x, y)

    return flat, losses


@compiled
def _influence(model: Likelihood, x: Array, y: Array, weights: Array) -> Array:
    flat, losses = _flat(model, x, y)
    scores = jax.jacfwd(losses)(flat).T
    hessian = jax.hessian(lambda at: jnp.sum(weights * losses(at)) / jnp.sum(weights))(flat)
    return jnp.sum((factorize.inverse_factor(hessian) @ scores).T ** 2, axis=1)


def maximum_likelihood(
    log_likelihood: LogLikelihood,
    start: Any,
    x: Any,
    y: Any,
    *,
    max_steps: int = 200,
    weights: Any = None,
) -> Likelihood:
    """Maximise Σ weight·log p(y | x, parameters), by Newton's method from the pytree `start`.

    The parameters are unconstrained, so write a scale as its logarithm. With `log_likelihood` and
    `start` fixed by `functools.partial`, this is a learner for `iwcv`.

    >>> def exponential(log_rate, x, y):
    ...     return log_rate - jnp.exp(log_rate) * y
    >>> model = maximum_likelihood(exponential, 0.0, [0.0, 0.0], [1.0, 5.0], weights=[3.0, 1.0])
    >>> round(float(jnp.exp(model.parameters)), 3)
    0.5
    """
    x, y, weights = rows(x, y, weights)
    model = Likelihood(log_likelihood, floats(start, "start", weights.dtype))
    model = _maximize(model, x, y, weights, checks.count(max_steps, "max_steps"))
    return require_converged(
        model,
        "Maximum likelihood",
        "Check that the log-likelihood is finite at start and has a maximum, or use float64.",
    )


class _Total(solvers.Smooth):
    """Σ weights·loss, as a function of the flattened parameters."""

    model: Likelihood
    x: Array
    y: Array
    weights: Array

    def __call__(self, at: Array) -> Array:
        # A row of weight 0 has a derivative in that weight, so it is replaced only if invalid.
        losses = _flat(*frozen((self.model, self.x, self.y)))[1](frozen(at))
        is_kept = (self.weights > 0) | (jnp.abs(losses) < MAX_PADDING_LOSS)
        index = jnp.where(is_kept, jnp.arange(len(self.x)), jnp.argmax(self.weights))
        return jnp.sum(self.weights * _flat(self.model, self.x[index], self.y[index])[1](at))

    def magnitude(self, value: Array) -> Array:
        """Log densities have either sign, so their sum can be far smaller than they are."""
        return jnp.abs(value) + jnp.sum(self.weights)


@compiled
def _maximize(model: Likelihood, x: Array, y: Array, weights: Array, max_steps: int) -> Likelihood:
    flat, unflatten = ravel_pytree(model.parameters)
    found = solvers.newton(_Total(model, x, y, weights), flat, max_steps=max_steps)
    return Likelihood(model.log_likelihood, unflatten(found.point), found.converged)

"""Bias-corrected temperature scaling, which the likelihood of a prior depends on."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from shiftlab import solvers
from shiftlab.labels import inputs
from shiftlab.labels.observations import RowWeights, WeightsLike
from shiftlab.tracing import compiled, frozen, require_converged

PENALTY = 0.01
"""The pull towards no change, in rows. It keeps the fit finite where no row is misclassified."""


class Calibration(eqx.Module):
    """The map p → softmax(log p / temperature + bias). Call it on probabilities.

    Attributes:
        prior: The class shares of the labelled rows. Calibrated probabilities hold under this
            prior, so it is the `train_prior` to use with them.
        floor: Half the least positive probability seen. Smaller ones, such as 0, are raised to it.
    """

    slope: Float[Array, ""]
    bias: Float[Array, " classes"]
    floor: Float[Array, ""]
    prior: Float[Array, " classes"]
    converged: Bool[Array, ""]
    classes: tuple[Any, ...] = eqx.field(static=True)

    @property
    def temperature(self) -> Float[Array, ""]:
        """Above 1 where the classifier was too sure."""
        return 1 / self.slope

    def __call__(self, probabilities: Any) -> Float[Array, "n classes"]:
        p, _ = inputs.probabilities(probabilities, "probabilities", columns=len(self.classes))
        return _apply(self, p)


@compiled
def _apply(fit: Calibration, p: Array) -> Array:
    scores = fit.slope * jnp.log(jnp.maximum(p.T, fit.floor)) + fit.bias[:, None]
    return jax.nn.softmax(scores, axis=0).T


def calibrate(
    probabilities: Any, y: Any, *, classes: Sequence[Any] | None = None, weights: WeightsLike = None
) -> Calibration:
    """The temperature and class biases under which held-out labels are most likely.

    Args:
        probabilities, y: Predictions for labelled rows that the classifier did not see, and their
            labels.
        classes: The label of each column. The default is the sorted labels, or 0, 1, … if traced.
        weights: Counts, survey weights or a mask. A count of 2 is a repeated row.
    """
    p, row_weights = inputs.probabilities(probabilities, "probabilities", weights)
    found, index, mass = inputs.targets(y, classes, row_weights.values, p.shape[1])
    fit = Calibration(*_fit(p, index, RowWeights(mass, row_weights.unit)), found)
    return require_converged(fit, "Calibration", "Use float64.")


@compiled
def _fit(p: Array, index: Array, weights: RowWeights) -> tuple[Array, Array, Array, Array, Array]:
    mass = weights.values
    p, total = p.T, jnp.sum(mass)
    least = jnp.min(jnp.where((p > 0) & (mass[None] > 0), p, 1))
    floor = jnp.maximum(least / 2, jnp.finfo(p.dtype).tiny)
    own = index[None] == jnp.arange(len(p))[:, None]
    logs = jnp.log(jnp.where(p < jnp.finfo(p.dtype).tiny, floor, p))
    logs -= jnp.take_along_axis(logs, index[None], axis=0)
    counts = jnp.sum(jnp.where(own, mass[None], 0), axis=1)
    unit = total * weights.inverse_size  # one observation, in the weights' scale
    problem = _Likelihood(logs, mass, counts, PENALTY * unit)
    # The start is the given probabilities, cooled until they are not too sure to have a slope.
    slope = jnp.minimum(1, 3 / jnp.mean(jnp.abs(logs) @ mass / total))
    start = jnp.append((1 - slope) * jnp.log(counts / total), slope)
    found = solvers.newton(problem, frozen(start))
    return found.point[-1], found.point[:-1], floor, counts / total, found.converged


class _Likelihood(solvers.Smooth):
    """The unknowns are the biases, then the inverse temperature."""

    logs: Float[Array, "classes n"]  # less that of each row's own class
    mass: Float[Array, " n"]
    counts: Float[Array, " classes"]
    penalty: Float[Array, ""]

    def __call__(self, x: Array) -> Array:
        return self.evaluate(x)[0]

    def evaluate(self, x: Array) -> tuple[Array, Array, Array]:
        """The 1 added to each loss keeps the solver's tolerance above the loss's rounding."""
        scores, total = x[-1] * self.logs + x[:-1, None], jnp.sum(self.counts)
        top = frozen(jnp.max(scores, axis=0))
        odds = jnp.exp(scores - top[None])
        sums = jnp.sum(odds, axis=0)
        p, change, drift = odds / sums[None], x.at[-1].add(-1), jnp.mean(x[:-1])
        value = self.mass @ (1 + top + jnp.log(sums)) - self.counts @ x[:-1]
        value += (self.penalty * change @ change + total * drift**2) / 2  # pins a free constant
        by_bias = p @ self.mass - self.counts + total * drift / len(p)
        gradient = jnp.append(by_bias, jnp.sum((p * self.logs) @ self.mass))
        return value, gradient + self.penalty * change, p

    def hessian(self, at: Array) -> Array:
        p, ones = at, jnp.ones_like(self.counts)
        weighted, logs = self.mass[None] * p, self.logs - (ones @ (p * self.logs))[None]
        across, corner = jnp.sum(weighted * logs, axis=1), jnp.sum(weighted * logs**2)
        among = jnp.diag(p @ self.mass) - weighted @ p.T + jnp.sum(self.counts) / len(p) ** 2
        matrix = jnp.block([[among, across[:, None]], [across[None], corner[None, None]]])
        return matrix + self.penalty * jnp.eye(len(matrix), dtype=p.dtype)

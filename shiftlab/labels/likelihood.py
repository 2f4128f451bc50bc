"""The prior under which the test rows are most likely (1.12)."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from shiftlab import solvers
from shiftlab.labels import inputs
from shiftlab.labels.derivatives import differentiate_if
from shiftlab.labels.estimate import PriorEstimate, confusable, require_identified
from shiftlab.labels.observations import RowWeights, WeightsLike
from shiftlab.solvers.newton import minimize
from shiftlab.tracing import compiled, epsilon, frozen, with_derivative_of


def em(
    test_probabilities: Any,
    train_prior: Any,
    *,
    test_weights: WeightsLike = None,
    check_identifiable: bool = True,
) -> PriorEstimate:
    """The maximum-likelihood prior: the π that maximises Σᵢ log Σₖ πₖ·p(k | xᵢ) / train_priorₖ.

    It is the fixed point of the EM iteration, which Newton's method reaches in a few passes. It is
    only as good as the probabilities: `calibrate` them first.

    Args:
        test_probabilities: The classifier's p(y | x) on the test rows, with a column for each
            class. A single column is the probability of the second of two classes.
        train_prior: The shares or counts of the classes under which those probabilities hold.
        test_weights: Counts, survey weights or a mask. A count of 2 is a repeated row.
        check_identifiable: Whether it is an error if the probabilities barely separate two classes.

    >>> found = em([[1.0, 0.0], [1.0, 0.0], [1.0, 0.0], [0.0, 1.0]], train_prior=[0.5, 0.5])
    >>> [round(float(share), 3) for share in found.prior]
    [0.75, 0.25]
    """
    p, weights, old = inputs.unlabelled(test_probabilities, test_weights, train_prior)
    result, pairs = _em(p, weights, old, bool(check_identifiable))
    return require_identified(result, pairs, "The likelihood's maximisation", "Use float64.")


@compiled
def _em(p: Array, weights: RowWeights, old: Array, check: bool) -> tuple[PriorEstimate, Array]:
    likelihood = Likelihood.of(p, weights.values, old)
    prior, converged = likelihood.maximize()
    pairs = check & likelihood.confusable(prior, weights.inverse_size)
    converged &= ~pairs.any()
    # Any weight on a row that the prior rules out moves the optimum off the boundary.
    is_ruled_out = (weights.values == 0) & (prior @ likelihood.density < epsilon(prior))
    undefined = jnp.where(is_ruled_out, jnp.nan, 0) @ weights.values
    prior = with_derivative_of(prior, prior + undefined)
    return PriorEstimate(differentiate_if(converged, prior), old, converged), pairs


class Likelihood(solvers.Smooth):
    """Σπ − Σ share·log(π @ density), whose minimum over π ≥ 0 has Σπ = 1.

    The unknowns are √π, which leaves no constraint.
    """

    density: Float[Array, "classes n"]  # p(x | y), scaled to at most 1, so the value is ≥ 1
    share: Float[Array, " n"]

    @staticmethod
    def of(probabilities: Array, mass: Array, train_prior: Array) -> "Likelihood":
        density = probabilities.T * (jnp.min(train_prior) / train_prior)[:, None]
        return Likelihood(density, mass / jnp.sum(mass))

    def __call__(self, x: Array) -> Array:
        return self.evaluate(x)[0]

    def mix(self, prior: Array) -> Float[Array, " n"]:
        """Each row's likelihood. That of a row of weight 0 stays above 0, to avoid 0 / 0."""
        mixed = prior @ self.density
        return jnp.where((self.share == 0) & (mixed < epsilon(mixed)), 1, mixed)

    def evaluate(self, x: Array) -> tuple[Array, Array, tuple[Array, Array, Array]]:
        """The value and gradient; then x, each row's likelihood, and the gradient in π."""
        mixed = self.mix(x**2)
        slope = 1 - self.density @ (self.share / mixed)
        value = jnp.sum(x**2) - jnp.sum(self.share * jnp.log(mixed))
        return value, 2 * x * slope, (x, mixed, slope)

    def hessian(self, at: tuple[Array, Array, Array]) -> Array:
        """Exact at the optimum, where no slope is negative, and never indefinite elsewhere."""
        x, mixed, slope = at
        bend = 4 * jnp.outer(x, x) * self.information(mixed)
        return bend + 2 * jnp.diag(jnp.maximum(slope, 0))

    def information(self, mixed: Array) -> Float[Array, "classes classes"]:
        """The Hessian in π, where the rows' likelihoods are `mixed`."""
        return (self.density * (self.share / mixed / mixed)[None]) @ self.density.T

    def maximize(self) -> tuple[Array, Array]:
        """The best π, and whether it was found: no class may gain from a larger share."""
        rows = frozen(self)

        def em_step(_: int, prior: Array) -> Array:  # an eighth of the cost of a Newton step
            return prior * (rows.density @ (rows.share / rows.mix(prior)))

        start = jax.lax.fori_loop(0, 6, em_step, jnp.ones_like(rows.density[:, 0]))
        found, (_, _, slope) = minimize(self, jnp.sqrt(start), 100)
        converged = found.converged & (jnp.min(slope) > -(epsilon(slope) ** 0.2))
        return found.point**2 / jnp.sum(found.point**2), converged

    def confusable(self, prior: Array, inverse_size: Array) -> Array:
        """Classes for whose split a row has an information I under 0.1, or too little under 0.5.

        I is about the squared distance between two unit Gaussians. The split has a standard error
        of √(inverse_size / I), and too little means that this is above 0.1.
        """
        rows, prior = frozen((self, prior))
        matrix = rows.information(rows.mix(prior))
        split = jnp.diagonal(matrix)[:, None] + jnp.diagonal(matrix)[None] - 2 * matrix
        return confusable(split < jnp.clip(100 * inverse_size, 0.1, 0.5), prior)

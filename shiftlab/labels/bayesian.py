"""The posterior over the test prior, and predictions averaged over it: (1.10) to (1.12)."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from shiftlab import checks
from shiftlab.backend import namespace
from shiftlab.errors import InputError
from shiftlab.labels import inputs
from shiftlab.labels.estimate import PriorEstimate, require_identified
from shiftlab.labels.likelihood import Likelihood
from shiftlab.labels.observations import WeightsLike
from shiftlab.labels.sampling import Drawn, Target, by_chains, by_importance
from shiftlab.operators import in_blocks
from shiftlab.tracing import compiled, frozen, is_traced, nan_unless, with_derivative_of


class Posterior(PriorEstimate):
    """An estimate whose `prior` is the mean of the posterior (1.12).

    Attributes:
        draws: From that posterior. Their derivative is NaN.
    """

    draws: Float[Array, "draws classes"]

    def interval(self, level: ArrayLike = 0.95) -> Float[Array, "2 classes"]:
        """The lower and the upper ends of each share's central credible interval."""
        level = checks.setting(level, "level", self.draws.dtype, above=0, most=1)
        ends = namespace(level).stack([1 - level, 1 + level]) / 2
        return jnp.quantile(self.draws, ends, axis=0)

    def adjust(self, probabilities: Any) -> Float[Array, "n classes"]:
        """(1.11): the probabilities under each draw of the prior, averaged."""
        p, _ = inputs.probabilities(probabilities, "probabilities", columns=len(self.prior))
        return _average(p, self.draws, self.train_prior)


@compiled
def _average(p: Array, draws: Array, old: Array) -> Array:
    ratios = draws / old[None]
    return in_blocks(lambda p: p * ((1 / (p @ ratios.T)) @ ratios), p, len(ratios)) / len(ratios)


def posterior(
    test_probabilities: Any,
    train_prior: Any,
    *,
    concentration: ArrayLike = 1.0,
    draws: int = 2048,
    test_weights: WeightsLike = None,
    check_identifiable: bool = True,
    key: Array | None = None,
) -> Posterior:
    """The posterior (1.12) ∝ Dirichlet(π)·Πᵢ Σₖ πₖ·p(k | xᵢ) / train_priorₖ.

    It takes the probabilities as exact, so its intervals leave out the classifier's own error.

    Args:
        concentration: The Dirichlet prior's parameter, in rows: one for all classes or one for
            each. 1 is uniform.
        draws: How many to take. They come from importance sampling if that is at least 70%
            efficient, and else from Hamiltonian Monte Carlo in 16 chains. It is an error if those
            disagree, with an R̂ above 1.1.

    The other arguments are those of `em`.
    """
    p, weights, old = inputs.unlabelled(test_probabilities, test_weights, train_prior)
    mean_unit = (weights.values / weights.values.sum()) @ weights.unit
    mass = weights.values / mean_unit  # it sums to the effective number of observations
    counts = checks.setting(concentration, "concentration", mass.dtype, least=0.1, ndim=1)
    if counts.size not in (1, len(old)):
        raise InputError(f"concentration has {counts.size} values, for {len(old)} classes.")
    counts, size = (
        counts.ravel() * np.ones(len(old), mass.dtype),
        checks.count(draws, "draws", 1024),
    )
    seed = checks.seed(key)
    target, drawn, found, pairs = _propose(
        p, mass, old, counts, size, bool(check_identifiable), seed
    )
    if is_traced(p, mass, old, counts, drawn):
        result = _finish(p, mass, old, counts, target, drawn, found, seed)
    else:
        drawn = by_chains(target, seed, size) if found and not drawn.trusted else drawn
        result = Posterior(drawn.mean, old, found & drawn.trusted, drawn.shares)
    return require_identified(result, pairs, "The sampler", "Raise draws or concentration.")


@compiled
def _propose(
    p: Array, mass: Array, old: Array, counts: Array, size: int, check: bool, seed: Array
) -> tuple[Target, Drawn, Array, Array]:
    """The target, the importance draws, whether there is a clear mode, and the confusable pairs."""
    rows = frozen(Likelihood.of(p, mass, old))
    target, mode, found = Target.of(rows.density, *frozen((mass, counts)))
    pairs = check & rows.confusable(mode, 1 / jnp.sum(mass))
    return target, by_importance(target, seed, size), found & ~pairs.any(), pairs


@compiled
def _finish(
    p: Array,
    mass: Array,
    old: Array,
    counts: Array,
    target: Target,
    first: Drawn,
    found: Array,
    seed: Array,
) -> Posterior:
    """Under a trace. A posterior mean's derivative is its covariance with the log density's."""
    size, density = len(first.shares), Likelihood.of(p, mass, old).density
    draws, mean, trusted = jax.lax.cond(
        first.trusted, lambda: first, lambda: by_chains(target, seed, size)
    )
    log_density = jax.checkpoint(lambda x: mass @ jnp.log(x @ density) + counts @ jnp.log(x))
    covariance = jax.lax.map(log_density, draws) @ (draws - jnp.mean(draws, axis=0)[None]) / size
    converged = found & trusted
    prior = with_derivative_of(mean, covariance * nan_unless(converged, jnp.ones_like(mean)))
    draws = with_derivative_of(draws, draws + jnp.nan * covariance[None])
    return Posterior(prior, old, converged, draws)

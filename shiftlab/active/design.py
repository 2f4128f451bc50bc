"""Choosing the training density and inputs by ALICE, before any label is known."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float, Int

from shiftlab import checks, solvers
from shiftlab.active.criteria import Evidence
from shiftlab.active.densities import Density, log_importance, stacked
from shiftlab.checks import Numbers
from shiftlab.draws import Seed, jax_key
from shiftlab.selection.basis import COLLINEAR, Basis, Square, expand, moments
from shiftlab.selection.candidates import flattenings
from shiftlab.tracing import compiled, require_converged


class Plan(eqx.Module):
    """Inputs to label.

    Attributes:
        importance: p_test / p_design at each row of `x`.
        index: Which design they came from.
        scores: The criterion for each design's draw; infinite where the fit would be singular.
    """

    x: Float[Array, "n d"]
    importance: Float[Array, " n"]
    index: Int[Array, ""]
    scores: Float[Array, " designs"]
    converged: Bool[Array, ""]


class Planner(eqx.Module):
    """The stacked designs, and the models whose variance they should keep low."""

    designs: Density
    test: Density
    basis: Basis | None
    powers: Numbers
    preference: Numbers

    @staticmethod
    def of(
        designs: Any, test: Density, basis: Basis | None, flattening: Any, preference: Any = None
    ) -> "Planner":
        dtype = checks.float_type()
        powers = flattenings(flattening, dtype)[0]
        preference = checks.row_weights(preference, "preference", len(powers), dtype)
        return Planner(stacked(designs, test), test, basis, powers, preference / preference.sum())

    def test_moments(self) -> Square:
        """U (7.12)."""
        nodes, share = self.test.nodes()
        return moments(expand(self.basis, nodes), share)

    def evidence(self, x: Array, logs: Array, mass: Any = 1.0) -> Evidence:
        """That of these rows, for each model."""
        columns = expand(self.basis, x)
        return jax.vmap(lambda p: Evidence.of(columns, jnp.exp(p * logs), mass))(self.powers)

    def trial(self, key: Array, design: Density, count: int, earlier: Evidence | None) -> tuple:
        """A draw from `design`, its log importance, and Σ preference·ALICE (7.83)."""
        x = design.sample(key, count)
        logs = log_importance(self.test, design, x)
        evidence = self.evidence(x, logs)
        if earlier is not None:
            evidence = jax.tree.map(jnp.add, evidence, earlier)
        variances = jax.vmap(Evidence.variance, (0, None))(evidence, self.test_moments())
        return x, logs, jnp.sum(self.preference * variances)

    def plan(self, key: Array, count: int, earlier: Evidence | None = None) -> Plan:
        """The best of one draw from each design, given the evidence of any earlier rows."""
        keys = jax.random.split(key, len(jax.tree.leaves(self.designs)[0]))
        x, logs, scores = jax.vmap(lambda k, d: self.trial(k, d, count, earlier))(
            keys, self.designs
        )
        # A singular draw has infinite variance. A NaN from a density stays, and is the argmin.
        is_defined = jnp.isfinite(x).all(axis=(1, 2)) & ~jnp.isnan(logs).any(axis=1)
        scores = jnp.where(jnp.isnan(scores) & is_defined, jnp.inf, scores)
        best = jnp.argmin(scores)
        return Plan(x[best], jnp.exp(logs[best]), best, scores, jnp.isfinite(scores[best]))


def best_draw(
    designs: Density | Sequence[Density],
    test: Density,
    count: int,
    *,
    basis: Basis | None = None,
    flattening: Any = 1.0,
    preference: Any = None,
    key: Array | None = None,
) -> Plan:
    """Draw `count` inputs from each design, and keep the draw with the lowest ALICE (7.55).

    Args:
        flattening: That of the AIWLS fit to come; 0 makes the criterion VOLS (7.59). A list gives
            the ensemble criterion (7.83).
        preference: The prior weight of each flattening; by default equal.
    """
    planner = Planner.of(designs, test, basis, flattening, preference)
    plan = _plan(planner, checks.seed(key), checks.count(count, "count"))
    return require_converged(plan, "The search for a design", COLLINEAR)


@compiled
def _plan(planner: Planner, seed: Seed, count: int) -> Plan:
    return planner.plan(jax_key(seed), count)


def optimize(
    start: Density,
    test: Density,
    count: int,
    *,
    basis: Basis | None = None,
    flattening: Any = 1.0,
    draws: int = 256,
    key: Array | None = None,
) -> solvers.Solution:
    """Tune every float in the design `start`, by Newton's method on its mean ALICE.

    The mean is over `draws` samples of `count` rows, made from fixed random numbers. The tuned
    design is the solution's `point`. With a `flattening` of 0 there is no optimum, since VOLS falls
    as long as the design widens.
    """
    planner = Planner.of(start, test, basis, flattening)
    count, draws = checks.count(count, "count"), checks.count(draws, "draws")
    found = _optimize(planner, checks.seed(key), count, draws)
    return require_converged(found, "The design", "Start nearer to the test density.")


@compiled
def _optimize(planner: Planner, seed: Seed, count: int, draws: int) -> solvers.Solution:
    keys = jax.random.split(jax_key(seed), draws)
    first = jax.tree.map(lambda leaf: leaf[0], planner.designs)
    free, fixed = eqx.partition(first, eqx.is_inexact_array)
    start, unflatten = ravel_pytree(free)

    def design(flat: Array) -> Density:
        return eqx.combine(unflatten(flat), fixed)

    def mean(flat: Array) -> Array:
        scores = jax.vmap(lambda key: planner.trial(key, design(flat), count, None)[2])(keys)
        return np.float32(count) * jnp.mean(scores)

    found = solvers.newton(mean, start)
    return eqx.tree_at(lambda solution: solution.point, found, design(found.point))

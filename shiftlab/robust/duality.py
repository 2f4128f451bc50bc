"""The dual of FDROP (§10.4)."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from shiftlab import checks
from shiftlab.errors import InputError
from shiftlab.robust.adversaries import Deletion
from shiftlab.robust.examples import Examples, adversary_for
from shiftlab.robust.training import Problem, Risk
from shiftlab.solvers.bundle import REMEDY, BundleOptions, minimize, not_differentiable
from shiftlab.tracing import compiled, divide, frozen, require_converged


class Dual(eqx.Module):
    """A feasible point of (10.22), within the solver's tolerance of the optimum.

    Attributes:
        multipliers: α, from 0 to c times the row's weight.
        deletions: λ: the share of each feature that is deleted, which sums to k in each row. For
            sparse rows it is sparse, and leaves out the shares of features that are 0 already.
        coef: Σ yᵢαᵢ xᵢ∘(1 − λᵢ), which is (10.23).
        intercept: Σ yᵢαᵢ, or 0 without one.
        objective: Σα − ½‖w‖², the negative of (10.22): a lower bound on FDROP's objective.
    """

    multipliers: Float[Array, " n"]
    deletions: Any
    coef: Float[Array, " d"]
    intercept: Float[Array, ""]
    objective: Float[Array, ""]
    converged: Bool[Array, ""]


def dual(
    x: Any,
    y: Any,
    *,
    k: Any = 1,
    c: Any = 1.0,
    intercept: bool = True,
    classes: Sequence[Any] | None = None,
    options: BundleOptions | None = None,
    weights: Any = None,
) -> Dual:
    """Solve `fdrop`'s dual, for two classes, of which the second has y = +1.

    Each of the solver's planes comes from one choice of deletions, and its lower bound from an
    average of planes. The same average of those choices solves (10.24). Keeping them takes as many
    copies of x as there are planes, which is why `fdrop` does not.
    """
    problem = Problem.of(x, y, weights, intercept, classes, options)
    if len(problem.classes) != 2:
        raise InputError(f"y has {len(problem.classes)} classes, and the dual is for two.")
    examples = Examples.of(problem.x, problem.label, problem.weights)
    risk = Risk(examples, adversary_for(Deletion, k, problem.x), problem.constant)
    c = checks.setting(c, "c", problem.weights.dtype, above=0)
    found = _solve(risk, problem.origin(examples), c, problem.options)
    require_converged(found, "dual", REMEDY)
    return eqx.tree_at(lambda own: own.deletions, found, examples.restore(found.deletions))


@compiled
def _solve(risk: Any, start: Array, c: Array, options: BundleOptions) -> Dual:
    examples = risk.examples

    def with_choices(w: Array) -> tuple[Array, list]:
        outcomes = examples.attack(risk.function(w), risk.adversary)
        violated = [(outcome.margins < 1).astype(w.dtype) for outcome in outcomes]
        shares = [risk.adversary.shares(outcome.rows) for outcome in outcomes]
        return risk.total(outcomes), [
            (v, v[:, None] * own) for v, own in zip(violated, shares, strict=True)
        ]

    found = minimize(with_choices, start, c, options, nonnegative=True, has_aux=True)
    found = not_differentiable(found, risk, c)
    outcomes = examples.attack(risk.function(frozen(found.point)), risk.adversary)

    multipliers, deletions = [], []
    coef, intercept = jnp.zeros(examples.width, start.dtype), jnp.zeros((), start.dtype)
    for block, (rows, *_), (violated, removed) in zip(
        examples.blocks, outcomes, found.multiplier, strict=True
    ):
        multipliers.append(c * block.weights * jnp.minimum(violated, 1))
        # Where α is 0, any λ is optimal: take the row's worst deletions.
        average = jnp.minimum(divide(removed, violated[:, None]), 1)
        deletions.append(jnp.where(violated[:, None] == 0, risk.adversary.shares(rows), average))
        signed = (2 * block.label - 1) * multipliers[-1]
        coef = coef.at[rows.columns].add(signed[:, None] * block.values * (1 - deletions[-1]))
        intercept += risk.constant * jnp.sum(signed)
    alpha = examples.join(multipliers)
    objective = jnp.sum(alpha) - (coef @ coef + intercept**2) / 2
    return Dual(alpha, deletions, coef, intercept, objective, found.converged)

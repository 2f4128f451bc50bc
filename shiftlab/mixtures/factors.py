"""Factor component shift: the same factors, at other strengths."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from shiftlab import factorize, solvers
from shiftlab.errors import InputError, OverlapError
from shiftlab.intake import Intake, take, take_samples
from shiftlab.mixtures.sphere import Sphere
from shiftlab.models.outputs import require_no_nan
from shiftlab.operators import whitening
from shiftlab.solvers.zero_weights import get_exponent_limit, limit_masked_scores, make_nan_tangent
from shiftlab.tracing import (
    compiled,
    epsilon,
    frozen,
    is_traced,
    matmul,
    nan_unless,
    require_converged,
)


class Strengths(eqx.Module):
    """How the strengths of (1.17) changed.

    Attributes:
        change: α_test − α_train, for each factor.
        standard_error: Of `change`, from the sampling of both samples.
        weights: p_test / p_train at each training row, with mean 1.
    """

    change: Float[Array, " k"]
    standard_error: Float[Array, " k"]
    weights: Float[Array, " n"]
    converged: Bool[Array, ""]
    log_normaliser: Float[Array, ""]
    intake: Intake

    def ratio(self, factors: Any) -> Float[Array, " m"]:
        """p_test / p_train at rows with these factors."""
        scores = matmul(self.intake(factors, "factors"), self.change)
        return require_no_nan(jnp.exp(scores - self.log_normaliser), self.converged, "factors")


def strengths(
    x_train: Any,
    x_test: Any,
    *,
    factors: Any = None,
    train_weights: Any = None,
    test_weights: Any = None,
) -> Strengths:
    """The change in α, where p(x, y) ∝ exp Σₖ αₖ Φₖ(x, y) in both samples (1.17).

    Then p_test / p_train ∝ exp(change·Φ), and the most likely change gives the weighted training
    rows the test rows' means. Neither normaliser is needed.

    Args:
        x_train, x_test: The values of the factors Φ at each row, of shapes (n, k) and (m, k).
        factors: Use this if a factor needs y, which test rows lack. It holds Φ at the training
            rows. `x_train` and `x_test` then hold k or more functions of x that respond to the
            factors, and their means are matched by least squares.
        train_weights, test_weights: One for each row. A weight of 2 is a repeated row.

    >>> fit = strengths([0, 0, 1, 1], [0, 1, 1, 1])
    >>> round(float(fit.change[0]), 3)  # log 3
    1.099
    """
    intake, seen, target, p, q = take_samples(
        x_train, x_test, train_weights, test_weights, center=True
    )
    hidden = None
    if factors is not None:
        intake, (hidden,), _ = take({"factors": factors}, center=True)
        if len(hidden) != len(seen) or hidden.shape[1] > seen.shape[1]:
            raise InputError(
                f"factors must have the {len(seen)} rows of x_train and at most its "
                f"{seen.shape[1]} columns, but its shape is {hidden.shape}."
            )
        hidden = hidden.astype(p.dtype)
    fit = _fit(intake, seen, target, hidden, p, q)
    if hidden is None and not is_traced(fit) and not fit.converged:
        raise OverlapError(
            "The samples do not overlap: no weighting of the training rows has the test rows' mean "
            "factors.",
            "Leave out the factors that separate them.",
        )
    remedy = "Check that the samples overlap, and that x_train responds to the factors."
    return require_converged(fit, "The estimate of the strengths", remedy)


@compiled
def _fit(
    intake: Intake, seen: Array, target: Array, hidden: Array | None, p: Array, q: Array
) -> Strengths:
    factors = seen if hidden is None else hidden
    sphere, among = Sphere.of(factors, p), Sphere.of(seen, p)
    phi, g, g_test = sphere(factors), among(seen), among(target)
    # A row that would add a dimension to the sample's span makes the estimate jump.
    p = p + make_nan_tangent(p, (p == 0) & (sphere.is_outside(factors) | among.is_outside(seen)))
    share, test_share = p / jnp.sum(p), q / jnp.sum(q)
    goal, metric = g_test @ test_share, whitening(_covariance(g, g, share), ~among.flat)

    limit = get_exponent_limit(phi.dtype)

    def tilt(point: Array) -> tuple[Array, Array, Array]:
        """Each row's density ratio times its share, the ratio itself, and the log normaliser."""
        scores = point @ phi
        shift = frozen(jnp.max(jnp.where(p > 0, scores, -jnp.inf)))
        scores, limited_share = limit_masked_scores(scores - shift, share, limit)
        total = limited_share @ jnp.exp(scores)
        ratio = jnp.exp(scores) / total
        return limited_share * ratio, ratio, shift + jnp.log(total)

    def objective(point: Array) -> Array:
        tilted, _, log_total = tilt(point)
        fixed = 1 + jnp.sum(sphere.flat * point**2)  # the 1 sets Newton's tolerance
        if hidden is None:
            return fixed + log_total - point @ goal
        return fixed + jnp.sum((metric @ (g @ tilted - goal)) ** 2)

    found = solvers.newton(objective, jnp.zeros(len(phi), phi.dtype))
    tilted, ratio, log_total = tilt(found.point)
    back = sphere.basis / sphere.scale[:, None]
    change = back @ found.point
    log_normaliser = log_total + sphere.center @ change

    # The sandwich formula, over the errors of the two means that are matched.
    response = metric @ _covariance(g, phi, tilted)
    normal = response.T @ response + jnp.diag(sphere.flat + epsilon(phi) ** 2)
    influence = back @ factorize.solve(normal, response.T @ metric)
    variance = sum(
        (influence @ (values - (values @ own)[:, None])) ** 2 @ (own * unit_share)
        for values, own, unit_share in (
            (g, tilted, ratio / p.sum()),
            (g_test, test_share, 1 / q.sum()),
        )
    )

    gap = tilted @ among.standard(seen) - test_share @ among.standard(target)
    matched = (hidden is not None) | (jnp.max(jnp.abs(gap)) < 0.01)
    change = nan_unless(matched, change)
    weights = jnp.exp(factors @ change - log_normaliser)
    converged = found.converged & matched & ~jnp.isnan(variance).any()
    return Strengths(change, jnp.sqrt(variance), weights, converged, log_normaliser, intake)


def _covariance(first: Array, second: Array, share: Array) -> Array:
    first, second = (columns - (columns @ share)[:, None] for columns in (first, second))
    return (first * share[None]) @ second.T

"""Heckman's model (§1.6): a linear regression whose rows were selected by a correlated probit."""

import math
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from shiftlab import checks
from shiftlab.bias import likelihood
from shiftlab.bias.selected_rows import selected_rows
from shiftlab.bias.whitening import Whitening, whiten
from shiftlab.errors import InputError, suggestion
from shiftlab.features import Expansion
from shiftlab.models import Model, Regression
from shiftlab.solvers.implicit import with_nan_derivative_unless
from shiftlab.tracing import (
    compiled,
    frozen,
    is_traced,
    require_converged,
    square_root,
)

METHODS = ("ml", "two-step")


class Parameters(NamedTuple):
    """A number for each parameter: γ, β, the inverse Mills ratio's coefficient ρσ, σ and ρ."""

    selection_intercept: Array
    selection_coef: Array
    intercept: Array
    coef: Array
    mills_coef: Array
    noise_sd: Array | None
    correlation: Array | None

    @staticmethod
    def of(vector: Array, columns: int) -> "Parameters":
        """The parts of a vector in this order, for that many selection features."""
        outcome = vector[columns + 1], vector[columns + 2 : -3]
        return Parameters(vector[0], vector[1 : columns + 1], *outcome, *vector[-3:])


class Heckman(Regression):
    """The regression in the whole population: `predict` gives E[y | x], free of selection.

    Attributes:
        selection: The probit. Its `decision` is z·γ.
        standard_errors: The two-step method has none for σ and ρ.
        covariance: Of the estimates that have standard errors, in the order of `Parameters`.
        log_likelihood: None for the two-step method.
    """

    selection: Model
    estimates: Parameters
    standard_errors: Parameters
    covariance: Float[Array, "k k"]
    log_likelihood: Float[Array, ""] | None

    @property
    def p_value(self) -> Float[Array, ""]:
        """Of the Wald test that ρσ = 0, in which case least squares is not biased."""
        score = self.estimates.mills_coef / self.standard_errors.mills_coef
        return jax.lax.erfc(jnp.abs(score) / math.sqrt(2))

    def selection_chance(self, selection_features: Any) -> Float[Array, " n"]:
        """p(selected | z) = Φ(z·γ)."""
        return jax.scipy.special.ndtr(self.selection.decision(selection_features))

    def predict_selected(self, x: Any, selection_features: Any = None) -> Float[Array, " n"]:
        """E[y | x, z, selected] = x·β + ρσ·λ(z·γ), which is what the selected rows show."""
        index = self.selection.decision(x if selection_features is None else selection_features)
        mean = self.predict(x)
        mills = likelihood.log_cdf_and_mills(checks.one_per_row(index, "z·γ", len(mean)))[1]
        return mean + self.estimates.mills_coef * mills

    def summary(self) -> str:
        """Each estimate and its standard error, as a table."""
        if is_traced(self.estimates):
            raise InputError(
                "summary() returns text, so it cannot be traced. Return the model from jit, vmap "
                "or grad, and call summary() on the result."
            )
        names = [
            f"{equation}: {name}"
            for equation, model in (("selection", self.selection), ("outcome", self))
            for name in ("intercept", *(model.intake.names or range(len(model.coef))))
        ] + ["inverse Mills ratio", "noise sd", "correlation"]
        values = np.hstack(jax.tree.leaves(self.estimates))
        errors = [f"{error:.6g}" for error in np.sqrt(np.diagonal(self.covariance))] + ["", ""]
        table = [("", "estimate", "std. error")]
        table += zip(names, (f"{value:.6g}" for value in values), errors, strict=False)
        width = max(map(len, names))
        return "\n".join(f"{a:{width}} {b:>13} {c:>13}".rstrip() for a, b, c in table)


def heckman(
    x: Any,
    y: Any,
    selected: Any,
    *,
    selection_features: Any = None,
    method: Literal["ml", "two-step"] = "ml",
    start_correlation: ArrayLike | None = None,
    weights: Any = None,
) -> Heckman:
    """Fit y = x·β + σ·ε, where y is seen only if z·γ + ν > 0: (1.15) and (1.16), both linear.

    ε and ν are standard normal, with the correlation ρ. Both equations get an intercept.

    Args:
        x, y: All rows, selected or not. What they hold in the other rows is ignored, and may be
            NaN.
        selected: For each row, whether y was seen.
        selection_features: z, for all rows; by default `x`. Give it a column that `x` lacks, or
            only the errors' normal shape tells selection from slope.
        method: Maximum likelihood, started from the two-step estimate, or that estimate itself.
        weights: One for each row. A weight of 2 is a repeated row, in the standard errors too.
        start_correlation: Another ρ to start from, as the likelihood can have several maxima.
    """
    if method not in METHODS:
        raise InputError(f"method cannot be {method!r}. {suggestion(method, METHODS)}")
    z_intake, x_intake, rows = selected_rows(x, y, selected, selection_features, weights)
    if start_correlation is not None:
        start_correlation = checks.setting(
            start_correlation, "start_correlation", rows.x.dtype, least=-1, most=1
        )
    sample, whitening = whiten(rows)
    z_name = "x" if selection_features is None else "selection_features"
    whitening.require_independent((z_name, z_intake.names), ("x", x_intake.names))
    found, separated = likelihood.two_step(sample)
    if not is_traced(separated) and separated:
        raise InputError(
            f"The columns of {z_name} predict the selection perfectly, so the probit has no "
            "estimate. Remove any that records the selection. If it truly depends on them alone, "
            "it does not bias least squares."
        )
    remedy = "Use fewer selection features, or float64."
    if method == "ml":
        start = found.values[-1] if start_correlation is None else start_correlation
        found = likelihood.maximum_likelihood(sample, *frozen((found, start)))
        remedy = (
            "The likelihood may rise all the way to a correlation of ±1, as it can in a small "
            "sample or where the errors are not normal. Try method='two-step', or float64."
        )
    centered, *reported, converged = _report(found, whitening)
    probit = Expansion(centered.selection_coef, centered.selection_intercept)
    outcome, selection = (
        Expansion(centered.coef, centered.intercept),
        Model(probit, z_intake, converged),
    )
    model = Heckman(outcome, x_intake, converged, selection, *reported)
    return require_converged(model, "Heckman's model", remedy)


@compiled
def _report(found: likelihood.Estimate, whitening: Whitening) -> tuple:
    """The estimates for centred rows, the last four fields of `Heckman`, and `converged`."""
    columns = len(whitening.z_origin)
    centered, values, link = whitening.undo(found.values)
    covariance = link @ found.covariance @ link.T
    is_valid = jnp.isfinite(covariance).all() & (jnp.diagonal(covariance) >= 0).all()
    converged = found.converged & is_valid & whitening.independent
    errors = Parameters.of(square_root(jnp.diagonal(covariance)), columns)
    if found.log_likelihood is None:
        errors = errors._replace(noise_sd=None, correlation=None)
        covariance, log_likelihood = covariance[:-2, :-2], None
    else:
        log_likelihood = found.log_likelihood + whitening.log_jacobian
    estimates = Parameters.of(centered, columns), Parameters.of(values, columns)
    fit = *estimates, errors, covariance, log_likelihood
    return *with_nan_derivative_unless(converged, fit), converged

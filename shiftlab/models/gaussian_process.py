"""Gaussian-process regression (§1.4.2)."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from shiftlab import checks, draws, factorize, operators
from shiftlab.definiteness import require_positive_semidefinite
from shiftlab.errors import InputError
from shiftlab.features import Expansion
from shiftlab.intake import Intake, take
from shiftlab.kernels import Kernel, KernelLike, as_kernel
from shiftlab.models import evidence
from shiftlab.models.design import Design
from shiftlab.models.evidence import Evidence, Observed, Settings
from shiftlab.models.fitted import Regression
from shiftlab.models.outputs import require_no_nan
from shiftlab.models.targets import TargetOrigin, center_targets
from shiftlab.moments import spread
from shiftlab.solvers.zero_weights import compute_weight_roots
from shiftlab.tracing import compiled, divide, frozen, require_converged, square_root


class Uncertainty(eqx.Module):
    """The variance k(x, x) − ‖explained @ k‖² + ‖unsure @ k + offset‖², with k = k(centers, x)."""

    kernel: Kernel
    centers: Array
    explained: Array
    unsure: Array
    offset: Array

    @compiled
    def __call__(self, x: Float[Array, "n d"]) -> Float[Array, " n"]:
        def block(rows: Array) -> Array:
            k = self.kernel.gram(self.centers, rows)
            left = self.kernel.diagonal(rows) - jnp.sum((self.explained @ k) ** 2, axis=0)
            return jnp.maximum(left, 0) + jnp.sum((self.unsure @ k + self.offset[:, None]) ** 2, 0)

        return operators.in_blocks(block, x, min(len(self.centers), 1024))


class GaussianProcess(Regression):
    """A posterior over functions f. `predict` is its mean.

    Attributes:
        noise: The standard deviation of a target around f.
        log_evidence: log p(y | x), at the fitted settings and constant mean.
    """

    uncertainty: Uncertainty
    noise: Float[Array, ""]
    log_evidence: Float[Array, ""]

    @property
    def kernel(self) -> Kernel:
        """The prior covariance of f: a `Product` of the kernel and its amplitude."""
        return self.uncertainty.kernel

    def variance(self, x: Any) -> Float[Array, " n"]:
        """The posterior variance of f at each row. That of a new target is noise² more."""
        return require_no_nan(self.uncertainty(self.intake(x)), self.converged)


def gaussian_process(
    x: Any,
    y: Any,
    *,
    kernel: KernelLike | None = None,
    noise: ArrayLike | None = None,
    tune: bool = True,
    intercept: bool = True,
    subset: int = 2000,
    rank: int | None = None,
    weights: Any = None,
    key: Array | None = None,
) -> GaussianProcess:
    """The posterior of f, where y = f(x) + noise·N(0, 1) and f has the prior covariance `kernel`.

    Args:
        x: Rows of features, of shape (n, d).
        y: One target for each row.
        weights: One for each row, which divides its noise variance. A weight of 2 is a repeated
            row. Where `noise` is tuned, copies of a row count as one observation, so only the
            weights' ratios matter, unless x and y are both discrete.
        kernel: The default is a Gaussian with a width for each feature.
        noise: A standard deviation. By default it is tuned.
        tune: Whether to scale the kernel, and each of its parameters, to maximise the evidence.
        intercept: Whether f has an unknown constant mean, or a mean of 0.
        subset: The most rows to tune on, drawn by `key`. The posterior uses all rows.
        rank: Approximate the kernel with this many rows, drawn by `key`.
    """
    if not tune and (kernel is None or noise is None):
        raise InputError("tune=False leaves nothing to the data, so give both kernel and noise.")
    intake, origin, rows, chosen, rank = checked(x, y, weights, kernel, rank, intercept=intercept)
    if noise is None:
        rows = rows.effective()
    else:
        noise = checks.setting(noise, "noise", rows.x.dtype, above=0)
    subset = checks.count(subset, "subset", 2)
    operators.require_dense(rows.x[:subset])
    model = _fit(
        intake, rows, chosen, noise, bool(tune), bool(intercept), subset, rank, checks.seed(key)
    )
    remedy = "Raise the noise or use float64, and check that the kernel is positive definite."
    return require_converged(origin.add_to_model(model), "The Gaussian process", remedy)


def checked(
    x: Any,
    y: Any,
    weights: Any,
    kernel: KernelLike | None,
    rank: int | None,
    prefix: str = "",
    intercept: bool = True,
) -> tuple[Intake, TargetOrigin, Observed, Kernel | None, int | None]:
    """The arguments that every Gaussian process takes. `prefix` is "train" if they are so named."""
    x_name, y_name, weights_name = (
        (f"x_{prefix}", f"y_{prefix}", f"{prefix}_weights") if prefix else ("x", "y", "weights")
    )
    chosen = None if kernel is None else as_kernel(kernel)
    center = chosen is None or chosen.stationary
    intake, (x,), weights = take(
        {x_name: x}, center=center, weights=weights, weights_name=weights_name
    )
    rank = None if rank is None else checks.count(rank, "rank")
    operators.require_dense(x[:rank])
    if chosen is not None:
        x = require_positive_semidefinite(chosen, x)
    y, origin = center_targets(y, y_name, weights, x.dtype, center=bool(intercept))
    return intake, origin, Observed(x, y, weights), chosen, rank


@compiled
def _fit(
    intake: Intake,
    rows: Observed,
    kernel: Kernel | None,
    noise: checks.Numbers,
    tune: bool,
    intercept: bool,
    subset: int,
    rank: int | None,
    seed: draws.Seed,
) -> GaussianProcess:
    level = frozen(spread(rows.y, rows.weights)[0]) * intercept
    rows = rows._replace(y=rows.y - level)
    if not tune and kernel is not None:
        return condition(intake, rows, level, kernel * 1.0, noise**2, intercept, rank, seed)
    settings = Settings.around(rows, kernel, noise)
    point, tuned = Evidence(settings, rows.subset(seed, subset), intercept).maximize(seed)
    model = condition(intake, rows, level, *settings.at(point, rows), intercept, rank, seed)
    return eqx.tree_at(lambda model: model.converged, model, model.converged & tuned)


def condition(
    intake: Intake,
    rows: Observed,
    level: Array,
    kernel: Kernel,
    variance: Array,
    intercept: bool,
    rank: int | None,
    seed: draws.Seed,
) -> GaussianProcess:
    """The posterior at fixed settings, for targets from which `level` has been subtracted."""
    if rank is None:
        coef, constant, uncertainty, log_evidence = _exact(rows, kernel, variance, intercept)
    else:
        design = Design(rows.x, rows.weights, kernel, rank, seed)
        coef, constant, uncertainty, log_evidence = _low_rank(rows, design, variance, intercept)
    mean = Expansion(coef, level + constant, kernel, uncertainty.centers)
    finite = jnp.isfinite(log_evidence)
    return GaussianProcess(mean, intake, finite, uncertainty, jnp.sqrt(variance), log_evidence)


def _exact(
    rows: Observed, kernel: Kernel, variance: Array, intercept: bool
) -> tuple[Array, Array, Uncertainty, Array]:
    solved = evidence.solve(evidence.covariance(kernel, variance, rows), variance, rows, intercept)
    root = compute_weight_roots(rows.weights)
    explained = solved.inverse * root[None]
    of_one = jnp.sum(explained, axis=1)
    error = divide(intercept, square_root(of_one @ of_one))[None]  # of the constant
    unsure = -jnp.outer(error, of_one @ explained)
    uncertainty = Uncertainty(kernel, rows.x, explained, unsure, error)
    return root * solved.solution, solved.constant, uncertainty, solved.log_evidence


def _low_rank(
    rows: Observed, design: Design, variance: Array, intercept: bool
) -> tuple[Array, Array, Uncertainty, Array]:
    """Bayesian linear regression on Nyström features, and a constant with a flat prior."""
    features = design.features()
    kernel, centers, mixing = features.kernel, features.centers, features.mixing
    assert kernel is not None and centers is not None and mixing is not None
    basis = jnp.concatenate([features(rows.x), jnp.full_like(rows.y, intercept)[None]])
    weighted, flat = basis * rows.weights[None], intercept & jnp.any(rows.weights > 0)
    prior = jnp.append(jnp.full(len(centers), variance), jnp.where(flat, 0, variance))
    inverse = factorize.inverse_factor(weighted @ basis.T + jnp.diag(prior))
    coef = (inverse @ (weighted @ rows.y)) @ inverse
    misfit = (rows.weights @ (rows.y - coef @ basis) ** 2 + prior @ coef**2) / variance
    log_evidence = evidence.log_normaliser(jnp.diagonal(inverse)[:-1], variance, rows) - misfit / 2
    error = jnp.sqrt(variance) * inverse
    uncertainty = Uncertainty(
        kernel, centers, mixing, error[:, :-1] @ mixing, error[:, -1] * intercept
    )
    return coef[:-1] @ mixing, coef[-1], uncertainty, log_evidence

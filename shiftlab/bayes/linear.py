"""Linear regression under the priors of §4.6, averaged over their precision α."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from shiftlab import checks, light
from shiftlab.backend import namespace
from shiftlab.errors import InputError
from shiftlab.features import Expansion
from shiftlab.intake import take
from shiftlab.models import Regression
from shiftlab.models.targets import center_targets
from shiftlab.moments import spread
from shiftlab.tracing import compiled, epsilon, require_converged

PRECISION = (1e-3, 100.0)

Labelled = tuple[Float[Array, "n d"], Float[Array, " n"]]


class BayesianRegression(Regression):
    """A posterior over affine functions f. `predict` is its mean.

    Attributes:
        covariance: Of the coefficients and then the constant, from the origin of `intake`.
        precision: The posterior mean of α.
        noise: The standard deviation of a target around f.
    """

    covariance: Float[Array, "d+1 d+1"]
    precision: Float[Array, ""]
    noise: Float[Array, ""]

    def variance(self, x: Any) -> Float[Array, " n"]:
        """The posterior variance of f at each row. That of a new target is noise² more."""
        return _variance(self.covariance, self.intake(x))


@compiled
def _variance(covariance: Array, x: Array) -> Array:
    return jnp.sum(_affine(x) @ covariance * _affine(x), axis=1)


def _affine(x: Array) -> Array:
    xp = namespace(x)
    return xp.hstack([x, xp.ones_like(x[:, :1])])


def weight_decay(
    x: Any,
    y: Any,
    *,
    noise: ArrayLike | None = None,
    precision: ArrayLike | Sequence[float] = PRECISION,
    standardize: bool = True,
) -> BayesianRegression:
    """Regression with the prior w ~ N(0, I / α) on the slopes and the constant (4.14).

    The arguments are those of `drift`.
    """
    return _regress({"": (x, y)}, noise, precision, standardize)


def drift(
    x_train: Any,
    y_train: Any,
    x_test: Any,
    y_test: Any,
    *,
    noise: ArrayLike | None = None,
    precision: ArrayLike | Sequence[float] = PRECISION,
    standardize: bool = True,
) -> BayesianRegression:
    """Regression on the new rows, with the prior w ~ N(w_old, I / α) (4.15).

    The old coefficients have a flat prior, and are integrated out exactly. The smaller the drift
    that the new rows show, the more the old rows count.

    Args:
        noise: The standard deviation of y around the line. The default is that of the least-squares
            residuals, pooled over the samples.
        precision: The range (low, high) on which α is uniform, or one fixed value.
        standardize: Whether the prior is on standardised features and targets, so that units do
            not matter. False gives the book's prior on the raw coefficients.
    """
    return _regress(
        {"_train": (x_train, y_train), "_test": (x_test, y_test)}, noise, precision, standardize
    )


def _regress(
    named: dict[str, tuple], noise: Any, precision: Any, standardize: bool
) -> BayesianRegression:
    intake, tables, _ = take({f"x{tag}": x for tag, (x, _) in named.items()}, center=standardize)
    dtype, unknowns = tables[0].dtype, tables[0].shape[1] + 1
    targets = [
        checks.one_per_row(checks.numeric(y, f"y{tag}"), f"y{tag}", len(x))
        for x, (tag, (_, y)) in zip(tables, named.items(), strict=True)
    ]
    pooled_y = namespace(*targets).concatenate(targets)
    ones = np.ones(len(pooled_y), dtype)
    pooled_y, origin = center_targets(pooled_y, "y", ones, dtype, center=standardize)
    split = len(tables[0])
    samples = list(zip(tables, (pooled_y[:split], pooled_y[split:]), strict=False))
    if noise is not None:
        noise = checks.setting(noise, "noise", dtype, above=0)
    elif all(len(x) <= unknowns for x in tables):
        raise InputError(
            f"{max(map(len, tables))} rows are too few to estimate the noise beside {unknowns} "
            "coefficients. Pass its standard deviation as noise=."
        )
    limits = checks.setting(precision, "precision", dtype, above=0, ndim=1).reshape(-1)
    if len(limits) > 2:
        raise InputError(f"precision must be one number or a pair (low, high), not {precision}.")
    coef, constant, covariance, *rest = _fit(samples, noise, limits, bool(standardize))
    finite = namespace(covariance).isfinite(covariance).all()
    fit = BayesianRegression(Expansion(coef, constant), intake, finite, covariance, *rest)
    fit = origin.add_to_model(fit)
    return require_converged(fit, "Bayesian regression", "Rescale the data, or use float64.")


class _Squares(NamedTuple):
    """A sample's squared error: residual + (w − best)ᵀ gram (w − best)."""

    gram: Array
    best: Array
    residual: Array
    freedom: int

    @staticmethod
    def of(x: Array, y: Array) -> "_Squares":
        """With a jitter that outweighs rounding, so that collinear columns have a `best`."""
        xp, design = namespace(x), _affine(x)
        gram = design.T @ design
        size = xp.where(gram.diagonal() > 0, gram.diagonal(), 1)
        gram += xp.diag((len(gram) + 32) * epsilon(x) * size)
        factor = light.inverse_factor(gram)
        best = factor @ (y @ design) @ factor
        best += factor @ ((y - design @ best) @ design) @ factor
        return _Squares(gram, best, ((y - design @ best) ** 2).sum(), max(len(x) - len(gram), 0))


@light.hosted_if_small
def _fit(
    samples: list[Labelled], noise: Array | None, limits: Array, standardize: bool
) -> tuple[Array, ...]:
    """The coefficients, the constant, their covariance, the precision and the noise."""
    xp, dtype = namespace(limits), limits.dtype
    pooled = light.wide(xp.concatenate([xp.column_stack(sample) for sample in samples]))
    center, scale = spread(pooled, xp.ones_like(pooled[:, 0]))
    if not standardize:
        center, scale = xp.zeros_like(center), xp.ones_like(scale)
    *old, new = squares = [
        _Squares.of((x - center[None, :-1]) / scale[None, :-1], (y - center[-1]) / scale[-1])
        for x, y in samples
    ]
    if noise is None:
        variance = sum(own.residual for own in squares) / sum(own.freedom for own in squares)
        variance += epsilon(limits) ** 2
    else:
        variance = (noise / scale[-1]) ** 2
    mean, covariance, precision = _average(new, old[0] if old else None, variance, limits)

    slopes = xp.eye(len(mean), dtype=mean.dtype)[:-1] * scale[-1] / scale[:-1, None]
    constant = xp.append(-center[:-1] / scale[:-1], xp.ones(1, mean.dtype)) * scale[-1]
    undo = xp.vstack([slopes, constant])
    fitted = slopes @ mean, constant @ mean + center[-1], undo @ covariance @ undo.T
    return tuple(xp.asarray(own, dtype) for own in (*fitted, precision, variance**0.5 * scale[-1]))


def _average(
    new: _Squares, old: _Squares | None, variance: Any, limits: Array
) -> tuple[Array, Array, Array]:
    """The posterior mean and covariance of w and the mean of α, by quadrature in log α.

    w is the fit to the pooled rows, plus `gain` times the drift. The gap between the samples' own
    fits measures that drift, with the precision `information` / variance. Under weight decay, the
    drift is w itself.
    """
    xp, size = namespace(new.gram), len(new.gram)
    gap, gain, shared = new.best, xp.eye(size, dtype=new.gram.dtype), 0 * new.gram
    if old is not None:
        factor = light.inverse_factor(new.gram + old.gram)
        gap, gain, shared = gap - old.best, factor.T @ (factor @ old.gram), factor.T @ factor
    information = (new.gram @ gain + gain.T @ new.gram) / 2

    # The posterior of log α narrows as 1 / √d.
    nodes = _nodes(1 if len(limits) == 1 else 96 + 16 * math.isqrt(size))
    places, widths = (own.astype(gap.dtype) for own in nodes)
    low, high = xp.log(limits[0]), xp.log(limits[-1])
    logs = (low + high + places * (high - low)) / 2
    alphas = xp.exp(logs)
    volumes, drifts, inverses = light.ridges(information, alphas * variance, information @ gap)
    evidence = (size * logs - volumes - alphas * (drifts @ gap)) / 2 + logs + np.log(widths)
    chance = xp.exp(evidence - evidence.max())
    chance /= chance.sum()
    drift = chance @ drifts
    doubt = ((drifts - drift[None]).T * chance[None]) @ (drifts - drift[None])
    covariance = variance * shared + gain @ (variance * inverses(chance) + doubt) @ gain.T
    return new.best - gain @ gap + gain @ drift, covariance, chance @ alphas


_nodes = functools.cache(np.polynomial.legendre.leggauss)

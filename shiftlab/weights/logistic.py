"""Weights from a classifier that tells test rows from training rows (§9.4)."""

import dataclasses
import functools
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from shiftlab import checks, draws, glm, losses, solvers
from shiftlab.definiteness import require_positive_semidefinite
from shiftlab.features import Expansion, Features
from shiftlab.kernels import Kernel
from shiftlab.tracing import frozen
from shiftlab.weights import odds
from shiftlab.weights.candidates import (
    Kernels,
    PenalizedSearch,
    kernel_list,
    mean_loss,
    penalty_list,
)
from shiftlab.weights.fitting import Estimate, Fit
from shiftlab.weights.parts import Part, across, compute_mass_scale, in_parts, pilot, summed
from shiftlab.weights.running import fit
from shiftlab.weights.samples import Samples


def logistic(
    x_train: Any,
    x_test: Any,
    *,
    kernel: Kernels = None,
    penalty: Any = None,
    centers: int = 100,
    folds: int = 5,
    train_weights: Any = None,
    test_weights: Any = None,
    check_overlap: bool = True,
    key: Array | None = None,
) -> Fit:
    """The ratio (9.8): the odds exp f(x) that a row is a test row, scaled to a mean of 1.

    f minimises the summed logistic loss over both samples plus ½·penalty·‖f‖².

    Args:
        kernel, penalty: One of each, or lists to choose from by the held-out logistic loss. The
            default kernels are Gaussians on standardised features; `Linear()` gives (9.21).
        centers: How many rows span a kernel's features, half from each sample. With at least
            twice the larger sample's rows, it is exact kernel logistic regression.
        folds: How many folds to split both samples into.

    The other arguments are those of `shiftlab.weights.fit`.
    """
    method = Logistic(
        kernel_list(kernel),
        penalty_list(penalty),
        checks.count(centers, "centers", 2),
        folds=checks.count(folds, "folds", 2),
    )
    return fit(
        method,
        x_train,
        x_test,
        train_weights=train_weights,
        test_weights=test_weights,
        check_overlap=check_overlap,
        key=key,
    )


class Logistic(PenalizedSearch):
    """See `logistic`."""

    centers: int
    defaults: ClassVar = (1e3, 1e2, 1e1, 1.0, 1e-1, 1e-2)  # in units of the features' variance

    @property
    def multiples(self) -> tuple[float, ...]:
        return (2.0, 1.0, 0.5, 0.25)

    @property
    def landmarks(self) -> int:
        return self.centers

    def check_kernel(self, kernel: Kernel, x: Array) -> Array:
        return require_positive_semidefinite(kernel, x)

    def __call__(self, samples: Samples) -> Estimate:
        if self.penalties is None:
            samples = _equalize_draws(samples)
        samples = in_parts(samples)
        scores, (row, column) = self.search(samples)
        kernel = self.kernel(samples, row)
        features, design, penalties = self._problem(kernel, pilot(samples))
        coef, intercept, converged = _classify(design, samples, 1.0, penalties[column], features)
        ratio = _Odds(features.combine(coef, intercept))
        return Estimate(ratio, converged, kernel, penalties[column], scores)

    def _problem(self, kernel: Kernel, samples: Samples) -> tuple[Features, Array, Array]:
        """The kernel's features, their values on both samples, and the penalties to try."""
        centers, share = samples.subset(self.centers)
        features = Features.of(kernel, centers, share > 0)
        design = features(samples.x)
        if self.penalties is not None:
            return features, design, self.penalties
        train, test = samples.train, samples.test
        mean = across(train, design @ samples.share)
        variance = across(train, jnp.sum((design - mean[:, None]) ** 2 @ samples.share))
        mass = across(train, jnp.sum(train.mass) + jnp.sum(test.mass))
        per_draw = mass / (train.size + test.size)
        unit = per_draw * jnp.where(variance > 1e-6, variance, 1e-6)
        return features, design, unit * jnp.array(self.defaults, design.dtype)

    def validate(self, kernel: Kernel, samples: Samples) -> Array:
        """The held-out logistic loss at each penalty, and the variance of that mean."""
        features, design, penalties = self._problem(kernel, samples)
        label, folds = jnp.where(samples.is_test, 1, -1), samples.split_folds(self.folds)

        def score(penalty: Array) -> Array:
            def row_losses(held: Array) -> Array:
                coef, intercept, converged = _classify(design, samples, 1 - held, penalty, features)
                loss = losses.logistic(coef @ design + intercept, label)
                return jnp.where(converged, loss, jnp.nan)

            return mean_loss(draws.held_out(row_losses, folds, folds) / 2, samples)

        return jax.lax.map(score, penalties).T


def _equalize_draws(samples: Samples) -> Samples:
    """Give a draw the same mass in both samples, whose weights may have unrelated scales."""
    sides = (samples.train, samples.test)
    total_mass = across(samples.train, sum(jnp.sum(side.mass) for side in sides))
    draw_mass = total_mass / sum(side.size for side in sides)
    train, test = (
        dataclasses.replace(side, mass=side.share * side.size * draw_mass) for side in sides
    )
    return dataclasses.replace(samples, train=train, test=test)


def _classify(
    design: Array, samples: Samples, kept: Array | float, penalty: Array, features: Features
) -> tuple[Array, Array, Array]:
    """The coefficients and intercept of the log ratio, from the `kept` fraction of each row.

    Large samples are read in blocks, and `design` may then hold only some of their rows.
    """
    is_test = samples.is_test
    scale = jnp.maximum(compute_mass_scale(samples.train), compute_mass_scale(samples.test))
    mass = kept * jnp.concatenate([samples.train.mass, samples.test.mass]) / scale
    penalty = penalty / scale
    totals = jnp.sum(jnp.where(is_test, mass, 0)), jnp.sum(jnp.where(is_test, 0, mass))
    prior = jnp.log(jnp.divide(*across(samples.train, totals)))
    if isinstance(samples.train, Part):
        mean = frozen(jnp.mean(features(samples.subset(64)[0]), axis=1))
        start = jnp.append(jnp.zeros_like(mean), frozen(prior))
        found = solvers.newton(_Risk(features, mean, samples, mass, penalty), start)
        coef = found.point[:-1]
        return coef, found.point[-1] - mean @ coef - prior, found.converged
    label, raw = jnp.where(is_test, 1, -1), features.kernel is None
    coef, intercept, found = glm.fit(losses.logistic, design, label, mass, penalty, rescale=raw)
    return coef, intercept - prior, found.converged


class _Risk(solvers.Smooth):
    """The penalised logistic loss of x·(φ − mean, 1), with both derivatives from one pass."""

    features: Features
    mean: Array
    samples: Samples
    mass: Array
    penalty: Array

    def __call__(self, x: Array) -> Array:
        return self.evaluate(x)[0]

    def evaluate(self, x: Array) -> tuple[Array, Array, Array]:
        def sums(label: int, rows: Array, mass: Array) -> tuple[Array, ...]:
            on = self.features(rows) - self.mean[:, None]
            return odds.terms(x, jnp.concatenate([on, jnp.ones_like(on[:1])]), label, mass)

        train, test, split = self.samples.train, self.samples.test, len(self.samples.train.x)
        penalties = jnp.append(jnp.full_like(self.mean, self.penalty), 0)
        return jax.tree.map(
            lambda *terms: sum(terms),
            (penalties @ x**2 / 2, penalties * x, jnp.diag(penalties)),
            summed(functools.partial(sums, -1), train, len(x), self.mass[:split]),
            summed(functools.partial(sums, 1), test, len(x), self.mass[split:]),
        )

    def hessian(self, at: Array) -> Array:
        return at


class _Odds(eqx.Module):
    log_odds: Expansion

    def __call__(self, x: Array) -> Array:
        return jnp.exp(self.log_odds(x))

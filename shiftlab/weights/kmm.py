"""Kernel mean matching (§8.3.3)."""

import dataclasses
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from shiftlab import checks, operators, solvers
from shiftlab.definiteness import require_positive_semidefinite
from shiftlab.features import Expansion, Features
from shiftlab.kernels import Kernel, KernelLike, Matern, as_kernel
from shiftlab.tracing import (
    divide,
    epsilon,
    frozen,
    is_traced,
    nan_unless,
    square_root,
    with_derivative_of,
)
from shiftlab.weights.fitting import Estimate, Fit, Method
from shiftlab.weights.kmm_derivative import Optimality
from shiftlab.weights.matching import Matching, last_gain
from shiftlab.weights.parts import LARGE, Part, across, compute_mass_scale, in_parts, summed
from shiftlab.weights.running import fit
from shiftlab.weights.samples import Sample, Samples

MOST_FEATURES = 512
SETTLED = 0.05
"""On large samples the default rank doubles until that adds less than this share of variance."""


def kmm(
    x_train: Any,
    x_test: Any,
    *,
    kernel: KernelLike | None = None,
    bound: ArrayLike = 1000.0,
    slack: ArrayLike = 0.0,
    ridge: ArrayLike | None = None,
    rank: int | None = None,
    max_steps: int = 20_000,
    train_weights: Any = None,
    test_weights: Any = None,
    check_overlap: bool = True,
    key: Array | None = None,
) -> Fit:
    """Weights β that bring the training sample's kernel mean to the test sample's.

    Minimises ½βᵀKβ − κᵀβ + ½·ridge·‖β − 1‖² with 0 ≤ β ≤ bound and |mean(β) − 1| ≤ slack, where
    K = k(x_train, x_train) and κ = (n_train / n_test)·Σⱼ k(x_train, x_testⱼ).

    Args:
        kernel: By default a Matérn kernel on standardised features, with a width from the data.
        ridge: 0 gives the book's (8.17). Its optimum need not be unique, so it has no `ratio` and
            no derivative. By default the ridge is chosen from the data and both sample sizes.
        rank: Approximate K with this many features. By default the solve is exact if you give a
            kernel or `ridge=0`, and of low rank otherwise. On large samples that rank doubles
            until it is enough, and the fit's `scores` is what the last doubling gained.
        max_steps: The most solver steps.

    The other arguments are those of `shiftlab.weights.fit`.
    """
    if ridge is not None:
        ridge = checks.setting(ridge, "ridge", least=0)
    if not is_traced(bound) and np.all(np.asarray(bound) == np.inf):
        bound = 1e30
    method = KMM(
        None if kernel is None else as_kernel(kernel),
        checks.setting(bound, "bound", least=1),
        checks.setting(slack, "slack", least=0),
        ridge,
        None if rank is None else checks.count(rank, "rank", 2),
        checks.count(max_steps, "max_steps"),
        ridgeless=ridge is not None and not is_traced(ridge) and bool(ridge == 0),
    )
    if method.exact and (shape := getattr(x_train, "shape", ())):
        operators.require_exact(shape[0])
    while True:
        found = fit(
            method,
            x_train,
            x_test,
            train_weights=train_weights,
            test_weights=test_weights,
            check_overlap=check_overlap,
            key=key,
        )
        if rank is not None or found.scores is None or is_traced(found):
            return found
        if found.scores <= SETTLED or method.features(len(found.scale), True) > MOST_FEATURES:
            return found
        method = dataclasses.replace(method, growth=2 * method.growth)


class KMM(Method):
    """See `kmm`. The unknowns are √mass·(β − 1), in which the ridge is the same for every row."""

    kernel: Kernel | None
    bound: Array
    slack: Array
    ridge: ArrayLike | None
    rank: int | None
    max_steps: int
    ridgeless: bool
    growth: int = 2

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        return () if self.kernel is None else (self.kernel,)

    @property
    def automatic(self) -> bool:
        return self.kernel is None and self.ridge is None

    @property
    def landmarks(self) -> int | None:
        return None if self.exact or self.ridgeless else self.features(MOST_FEATURES, large=True)

    @property
    def exact(self) -> bool:
        return self.rank is None and (self.kernel is not None or self.ridgeless)

    def features(self, columns: int, large: bool = False) -> int:
        """The rank. On large samples the default starts at twice its usual value."""
        usual = min(max(96, 4 * columns), MOST_FEATURES)
        return self.rank or (min(2 * usual, MOST_FEATURES) * self.growth // 2 if large else usual)

    def check_kernel(self, kernel: Kernel, x: Array) -> Array:
        return require_positive_semidefinite(kernel, x)

    def __call__(self, samples: Samples) -> Estimate:
        scale = compute_mass_scale(samples.train)
        train = dataclasses.replace(samples.train, mass=samples.train.mass / scale)
        method = self if self.ridge is None else dataclasses.replace(self, ridge=self.ridge / scale)
        estimate = method._solve(in_parts(dataclasses.replace(samples, train=train)))
        ridge = (
            jnp.asarray(estimate.penalty) * scale if self.ridge is None else jnp.asarray(self.ridge)
        )
        return dataclasses.replace(estimate, penalty=ridge)

    def _solve(self, samples: Samples) -> Estimate:
        train, exact = samples.train, self.exact
        kernel = self.kernel or Matern(1.5 * samples.width, smoothness=2.5)
        if isinstance(train, Part) and not (exact or self.ridgeless):
            return self._from_sums(kernel, samples)
        root, total = square_root(train.mass), jnp.sum(train.mass)
        # The sum already limits each weight, so an infinite bound can be made a finite one.
        highest = jnp.minimum(self.bound, 2 * divide(total * (1 + self.slack), train.mass) + 1)
        allowed = solvers.box_sum(-root, root * (highest - 1), 0, total * self.slack, root)

        sketch = None if exact and self.ridge is not None else _Sketch.of(self, kernel, samples)
        ridge = sketch.ridge(samples) if sketch and self.ridge is None else jnp.asarray(self.ridge)
        if exact or sketch is None:
            change, converged, witness = self._exact(kernel, samples, root, allowed, ridge)
        else:
            change, converged, witness = self._low_rank(sketch, train, root, allowed, ridge)

        unique = nan_unless(ridge > 0, 1)
        weights = with_derivative_of(jnp.clip(1 + change, 0, self.bound), change * unique)
        function = None if self.ridgeless else _Ratio(witness, ridge, self.bound)
        return Estimate(function, converged, kernel, ridge, weights=weights)

    def _differentiates_mass(self, train: Sample) -> bool:
        """Whether a derivative in the mass may be asked for, which √mass does not have at 0."""
        return train.is_retained is not None and not self.ridgeless

    def _build_matching(self, sketch: "_Sketch", train: Sample, ridge: Array) -> Matching:
        per_mass = nan_unless(ridge > 0, ridge / across(train, jnp.sum(train.mass)))
        means = sketch.mean, sketch.gap
        return Matching(sketch.features, train, *means, per_mass, self.bound, 0 * ridge, ridge < 0)

    def _from_sums(self, kernel: Kernel, samples: Samples) -> Estimate:
        train, sketch = samples.train, _Sketch.nested(self, kernel, samples)
        ridge = sketch.ridge(samples) if self.ridge is None else jnp.asarray(self.ridge)
        dual = self._build_matching(sketch, train, ridge)
        coef, constant, converged, hessian = dual.solve(self.slack, min(self.max_steps, 500))
        ratio = _Ratio(sketch.features.combine(ridge * coef, ridge * constant), ridge, self.bound)
        gain = last_gain(coef, hessian, samples)
        return Estimate(ratio, converged, kernel, ridge, gain, ratio(train.x))

    def _exact(
        self, kernel: Kernel, samples: Samples, root: Array, allowed: solvers.BoxSum, ridge: Array
    ) -> tuple[Array, Array, Expansion]:
        """β − 1, whether the solve converged, and the witness function."""
        train, test = samples.train, samples.test
        test_mass = jnp.sum(train.mass) * test.share
        gram = operators.gram(kernel, train.x)
        kappa = operators.kernel_sum(kernel, train.x, test.x, test_mass)
        excess = kappa - gram @ train.mass
        found = self._descend(operators.Scaled(gram, root), root * excess, allowed, ridge, kappa)
        change, multiplier = divide(found.point, root), found.multiplier
        if self._differentiates_mass(train):
            condition = Optimality(gram, train.mass, excess, ridge, self.bound, self.slack)
            change, multiplier = condition.differentiate(change, multiplier, found.converged)
        coef = jnp.concatenate([-train.mass * (1 + change), test_mass])
        return change, found.converged, Expansion(coef, -multiplier, kernel, samples.x)

    def _low_rank(
        self, sketch: "_Sketch", train: Sample, root: Array, allowed: solvers.BoxSum, ridge: Array
    ) -> tuple[Array, Array, Expansion]:
        """β − 1, whether the solve converged, and the witness function."""
        on_train = sketch.features(train.x)
        total = jnp.sum(train.mass)
        factor, target = on_train * root[None], total * sketch.gap
        if self.ridgeless:
            kappa = total * (sketch.mean + sketch.gap) @ on_train
            found = self._descend(operators.LowRank(factor), target @ factor, allowed, ridge, kappa)
            coef = target - found.image
        else:
            zeros = jnp.zeros_like(root)
            dual = _Dual(factor, target, zeros, ridge, zeros, allowed)
            found = dual.solve(min(self.max_steps, 500))
            coef = -found.image
        change, constant = divide(found.point, root), -found.multiplier
        if self._differentiates_mass(train):
            coef, constant = self._build_matching(sketch, train, ridge).differentiate(
                coef / ridge, constant / ridge, self.slack, found.converged
            )
            formula = jnp.clip(coef @ on_train + constant, -1, self.bound - 1)
            change = with_derivative_of(jnp.where(train.mass == 0, formula, change), formula)
            coef, constant = ridge * coef, ridge * constant
        return change, found.converged, sketch.features.combine(coef, constant)

    def _descend(
        self,
        gram: operators.Operator,
        excess: Array,
        allowed: solvers.BoxSum,
        ridge: Array,
        kappa: Array,
    ) -> solvers.Solution:
        rounding = epsilon(kappa)
        tolerance = jnp.maximum(rounding**0.7 * ridge, rounding * jnp.max(jnp.abs(kappa)))
        stop = solvers.Stop(tolerance, self.max_steps, patience=jnp.where(ridge > 0, 10, 1))
        problem = solvers.Quadratic(gram, excess, ridge)
        return solvers.projected_gradient(problem, allowed, jnp.zeros_like(excess), frozen(stop))


class _Dual(solvers.LowRankDual):
    """The low-rank dual, with a tolerance that allows for the rounding of its sum over the rows.

    The rounding errors of tied rows do not cancel, so on discrete data they exceed the default.
    """

    def magnitude(self, value: Array) -> Array:
        row_count = self.factor.shape[1]
        summation_error = 100 * row_count * epsilon(value) * jnp.sum(self.target**2)
        return jnp.abs(value) + jnp.minimum(summation_error, 1000 * jnp.abs(value))


class _Sketch(eqx.Module):
    """Both samples in Nyström features."""

    features: Features
    mean: Array  # over the training rows
    gap: Array  # the test mean, less that

    @staticmethod
    def of(method: KMM, kernel: Kernel, samples: Samples) -> "_Sketch":
        train, test = samples.train, samples.test
        centers, share = samples.subset(method.features(train.x.shape[1]))
        features = Features.of(kernel, centers, share > 0)
        mean = jnp.sum(features(train.x) * train.share[None], axis=1)
        return _Sketch(features, mean, _compute_feature_mean(features, test) - mean)

    @staticmethod
    def nested(method: KMM, kernel: Kernel, samples: Samples) -> "_Sketch":
        """For samples in parts. Centres alternate, so the first k features are those of rank k."""
        train, test, columns = samples.train, samples.test, len(samples.scale)
        rank, usual = method.features(columns, large=True), method.features(columns)
        (x, p), (y, q) = train.subset(rank // 2), test.subset(rank - rank // 2)
        place = np.r_[2 * np.arange(len(x)) + 1, 2 * np.arange(len(y))]
        live = across(train, jnp.nan_to_num(jnp.stack([train.draw_count, test.draw_count])))
        used = (jnp.concatenate([p, q]) > 0) & ((live.max() > LARGE) | (place < usual))
        order = np.argsort(place)
        features = Features.of(kernel, jnp.concatenate([x, y])[order], used[order])
        mean, test_mean = (summed(features.mean, side, rank) for side in (train, test))
        return _Sketch(features, mean, test_mean - mean)

    def ridge(self, samples: Samples) -> Array:
        """The ridge of the posterior mean, if the ratio is 1 plus a Gaussian process.

        Under a process with covariance τ·k, the squared gap between the kernel means exceeds its
        sampling noise by τ‖C‖² on average, where C is the features' covariance. That estimates τ,
        and the ridge is the noise variance, 1/n_train + 1/n_test, times n_train / τ. Half of
        that is used, since the bounds on the weights regularise too.
        """
        train = samples.train

        def scatter(x: Array, share: Array) -> Array:
            centered = self.features(x) - self.mean[:, None]
            return (centered * share[None]) @ centered.T

        covariance = summed(scatter, train, len(self.mean))
        total = across(train, jnp.sum(train.mass))
        noise = 1 / train.size + 1 / samples.test.size
        chance = noise * jnp.trace(covariance)
        signal = jnp.maximum(jnp.sum(self.gap**2) - chance, chance / 10)
        ridge = total * noise * divide(jnp.sum(covariance**2), signal) / 2
        return jnp.maximum(ridge, 1e-5 * total * (jnp.trace(covariance) + 1e-3))


def _compute_feature_mean(features: Features, sample: Sample) -> Array:
    """`features.mean` by a pairwise sum, since whitening amplifies a matrix product's rounding."""
    if features.kernel is None or features.centers is None or features.mixing is None:
        return jnp.sum(sample.x * sample.share[:, None], axis=0)
    kernel = features.kernel

    def sum_rows(centers: Array) -> Array:
        return jnp.sum(kernel.gram(centers, sample.x) * sample.share[None], axis=1)

    return features.mixing @ operators.in_blocks(sum_rows, features.centers, len(sample.x))


class _Ratio(eqx.Module):
    """The optimality condition, solved for β: clip(1 + (κ(x) − k(x, X)β − ν) / ridge, 0, bound)."""

    witness: Expansion
    ridge: Array
    bound: Array

    def __call__(self, x: Array) -> Array:
        ratio = jnp.clip(1 + self.witness(x) / self.ridge, 0, self.bound)
        return nan_unless(self.ridge > 0, ratio)

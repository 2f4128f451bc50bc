"""The Kullback-Leibler importance estimation procedure (Sugiyama et al., 2008)."""

import math
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from shiftlab import checks, draws, solvers
from shiftlab.kernels import Kernel
from shiftlab.operators import in_blocks
from shiftlab.solvers.multiplicative import multiplicative
from shiftlab.tracing import epsilon, frozen, in_groups
from shiftlab.weights.candidates import Kernels, Search, kernel_list, mean_loss
from shiftlab.weights.fitting import Estimate, Fit
from shiftlab.weights.kernel_checks import require_similarity
from shiftlab.weights.parts import LARGE, Part, across, axes, in_parts, landmarks
from shiftlab.weights.running import fit
from shiftlab.weights.samples import Sample, Samples
from shiftlab.weights.zero_weights import log_sum_exp

ROUGH = 3e-3
"""The tolerance of the folds and of the final solve's start, unless the user's own is looser."""


def kliep(
    x_train: Any,
    x_test: Any,
    *,
    kernel: Kernels = None,
    centers: int = 100,
    folds: int = 5,
    hold_out_training: bool = True,
    tolerance: ArrayLike | None = None,
    max_steps: int = 20_000,
    train_weights: Any = None,
    test_weights: Any = None,
    check_overlap: bool = True,
    key: Array | None = None,
) -> Fit:
    """The ratio w(x) = Σ θₗ k(x, cₗ) under which the test rows are most likely.

    Maximises Σⱼ log w(x_testⱼ) with θ ≥ 0 and a mean of 1 over the training rows.

    Args:
        kernel: One that is never negative, or a list to choose from by the likelihood of held-out
            rows. The default is a list of Gaussians on standardised features.
        centers: How many test rows to draw as the centres cₗ.
        folds: How many folds to cross-validate on.
        hold_out_training: Whether the folds also test the mean of 1, on held-out training rows.
            False is the original procedure. Where test rows lie beyond the training rows, that
            picks the narrowest kernel, and the ratio there can pass 1e30.
        tolerance: A bound on how far the mean log-likelihood may be from its optimum: by default
            about 1e-5 in float32 and 1e-11 in float64.
        max_steps: The most solver steps.

    The other arguments are those of `shiftlab.weights.fit`.
    """
    method = KLIEP(
        kernel_list(kernel),
        checks.count(centers, "centers"),
        bool(hold_out_training),
        None if tolerance is None else checks.setting(tolerance, "tolerance", above=0),
        checks.count(max_steps, "max_steps"),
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


class KLIEP(Search):
    """See `kliep`. The unknowns, θₗ times the training mean of k(x, cₗ), lie on a simplex."""

    centers: int
    hold_out_training: bool
    tolerance: ArrayLike | None
    max_steps: int

    @property
    def landmarks(self) -> int:
        return self.centers

    def check_kernel(self, kernel: Kernel, x: Array) -> Array:
        return require_similarity(kernel, x, non_negative=True)

    def __call__(self, samples: Samples) -> Estimate:
        samples = in_parts(samples)
        test, (centers, share) = samples.test, samples.test.subset(self.centers)
        # One data set at a time, so that its basis stays in the cache and it waits for no other.
        search = in_groups(lambda method, samples: method.search(samples), 1)
        scores, (best,) = search(*frozen((self, samples)))
        kernel = self.kernel(samples, best)
        basis = _Basis.of(kernel, samples, centers, share > 0)
        tolerance = epsilon(share) ** 0.7 if self.tolerance is None else self.tolerance
        stop = solvers.Stop(tolerance, self.max_steps)
        gain = (share > 0).astype(share.dtype)
        start = in_groups(KLIEP._roughly, 1)(
            *frozen((self, basis.test, gain, test.share, test))
        ).point
        found = _maximize(basis.test, gain, test, start, stop)
        ratio = _Mixture(kernel, centers, basis.log_means, found.point)
        return Estimate(ratio, found.converged, kernel, scores=scores)

    def validate(self, kernel: Kernel, samples: Samples) -> Array:
        """The held-out loss, mean w − 1 − test mean log w, and its variance.

        With only test rows held out, mean w is 1. A wholly held-out row is no centre.
        """
        train, test, split = samples.train, samples.test, len(samples.train.x)
        source = landmarks(test)
        index, share = source.choose(self.centers)
        used = share > 0
        basis = _Basis.of(kernel, samples, source.x[index], used)
        on_train = jnp.exp(kernel.log_gram(source.x[index], train.x) - basis.log_means[:, None])
        folds = samples.split_folds(self.folds)
        center_folds = draws.split_counts(
            train.seed, source.value_position[index], source.value_count[index], self.folds
        )

        def losses(fold: Array) -> Array:
            kept = used & (center_folds[fold] < 1)
            gain = jnp.where(jnp.any(kept), kept, used).astype(test.x.dtype)
            if self.hold_out_training:
                p = (1 - folds[fold, :split]) * train.share
                gain /= jnp.maximum(jnp.divide(*across(train, (on_train @ p, jnp.sum(p)))), 1e-3)
            q = (1 - folds[fold, split:]) * test.share
            found = self._roughly(basis.test, gain, q / across(test, jnp.sum(q)), test)
            coef = jnp.where(found.converged, gain * found.point, jnp.nan)
            on_test = jnp.maximum(coef @ basis.test, jnp.finfo(coef.dtype).tiny)
            excess = (coef @ on_train - 1) * self.hold_out_training
            return jnp.concatenate([excess, -jnp.log(on_test) - basis.log_scale])

        return mean_loss(draws.held_out(losses, jnp.arange(self.folds), folds), samples)

    def _roughly(self, basis: Array, gain: Array, share: Array, test: Sample) -> solvers.Solution:
        """The most likely mixture of the functions gain·basis. Those with no gain are left out."""

        def evaluate(x: Array) -> tuple[Array, Array]:
            image = (gain * x) @ basis + 1e-20
            return across(test, (jnp.sum(share * jnp.log(image)), gain * (basis @ (share / image))))

        tolerance = ROUGH if self.tolerance is None else jnp.maximum(self.tolerance, ROUGH)
        return multiplicative(evaluate, gain, tolerance, self.max_steps)


class _Basis(NamedTuple):
    """k(cₗ, x) over its training mean. Computing it in logs keeps both from underflowing."""

    test: Array  # scaled to a largest value of 1 for each row
    log_scale: Array
    log_means: Array

    @staticmethod
    def of(kernel: Kernel, samples: Samples, centers: Array, used: Array) -> "_Basis":
        train = samples.train

        def log_mean(centers: Array) -> Array:
            return log_sum_exp(kernel.log_gram(centers, train.x), train.share)

        large = isinstance(train, Part)
        log_means = in_blocks(log_mean, centers, len(train.x)) if large else log_mean(centers)
        if axes(train):
            log_means = jax.nn.logsumexp(jax.lax.all_gather(log_means, axes(train)), axis=0)

        def logs(x: Array, centers: Array, log_means: Array, used: Array) -> Array:
            values = kernel.log_gram(centers, x) - log_means[:, None]
            return jnp.where(used[:, None], values, -jnp.inf)

        x, every = samples.test.x, (centers, log_means, used)
        if len(x) <= LARGE:
            log_scale = frozen(jnp.max(on_test := logs(x, *every), axis=0))
            return _Basis(jnp.exp(on_test - log_scale[None]), log_scale, log_means)
        # A few centres at a time, so that the result is the only array of its size.
        log_scale = frozen(in_blocks(lambda x: jnp.max(logs(x, *every), axis=0), x, len(centers)))
        groups = [a.reshape(-1, math.gcd(len(centers), 20), *a.shape[1:]) for a in every]
        on_test = jax.lax.map(lambda own: jnp.exp(logs(x, *own) - log_scale[None]), groups)
        return _Basis(on_test.reshape(len(centers), -1), log_scale, log_means)


def _maximize(
    basis: Array, gain: Array, test: Sample, rough: Array, stop: solvers.Stop
) -> solvers.Solution:
    """Refine the proportions `rough` to any tolerance, and give them derivatives."""
    share = test.share
    floor = jnp.maximum(share * jnp.max(gain[:, None] * basis, axis=0) / 2, 1e-12)
    problem = _Likelihood(basis, gain, test, frozen(floor))
    start = jnp.where(rough > 1e-3 * jnp.max(rough), rough, 0)
    return solvers.projected_gradient(problem, solvers.simplex(gain), start / jnp.sum(start), stop)


class _Likelihood(solvers.Composite):
    """−Σ share·log((gain·x) @ basis), with the log continued by a parabola below `floor`.

    No row's value at the optimum is below its share times its largest basis value, so the floor
    moves no optimum. It makes the objective finite wherever momentum takes the solver.
    """

    basis: Array
    gain: Array
    test: Sample
    floor: Array

    def image(self, x: Array) -> Array:
        return (self.gain * x) @ self.basis

    def slope(self, image: Array) -> Array:
        safe = jnp.maximum(image, self.floor)
        pull = self.basis @ (self.test.share / safe * (2 - image / safe))
        return -self.gain * across(self.test, pull)

    def curvature(self, image: Array, move: Array, move_image: Array) -> Array:
        lowest = jnp.maximum(jnp.minimum(image, image + move_image), self.floor)
        bound = jnp.sum(self.test.share * (move_image / lowest) ** 2)  # from above
        return across(self.test, bound)


class _Mixture(eqx.Module):
    """Σₗ proportionₗ·k(x, cₗ) / meanₗ."""

    kernel: Kernel
    centers: Array
    log_means: Array
    proportions: Array

    def __call__(self, x: Array) -> Array:
        def block(rows: Array) -> Array:
            logs = self.kernel.log_gram(rows, self.centers) - self.log_means[None]
            return (
                jnp.exp(jnp.minimum(logs, jnp.log(jnp.finfo(x.dtype).max) - 1)) @ self.proportions
            )

        return in_blocks(block, x, len(self.centers))

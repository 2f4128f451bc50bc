"""Unconstrained least-squares importance fitting (Kanamori et al., 2009), plain and relative."""

from collections.abc import Callable
from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from shiftlab import checks, factorize
from shiftlab.features import Expansion
from shiftlab.kernels import Kernel
from shiftlab.tracing import epsilon, frozen
from shiftlab.weights.candidates import (
    Kernels,
    PenalizedSearch,
    kernel_list,
    mean_loss,
    penalty_list,
)
from shiftlab.weights.fitting import Estimate, Fit
from shiftlab.weights.kernel_checks import require_similarity
from shiftlab.weights.parts import in_parts, summed
from shiftlab.weights.running import fit
from shiftlab.weights.samples import Samples


def ulsif(
    x_train: Any,
    x_test: Any,
    *,
    kernel: Kernels = None,
    penalty: Any = None,
    relative: ArrayLike = 0.0,
    centers: int = 100,
    train_weights: Any = None,
    test_weights: Any = None,
    check_overlap: bool = True,
    key: Array | None = None,
) -> Fit:
    """The ratio max(0, θ·φ(x)), with φₗ(x) = k(x, cₗ), that is best in squared error.

    θ = (H + penalty·I)⁻¹h, where h is the test mean of φ and H is the training mean of φφᵀ.

    Args:
        kernel, penalty: One of each, or lists to choose from by closed-form leave-one-out. The
            defaults are nine Gaussians on standardised features and nine penalties.
        relative: α, from 0 to 1. Estimates p_test / (α·p_test + (1 − α)·p_train), which is bounded
            and so easier to estimate. Like all weights, it is then scaled to a mean of 1.
        centers: How many test rows to draw as the centres cₗ.

    The other arguments are those of `shiftlab.weights.fit`.
    """
    method = ULSIF(
        kernel_list(kernel),
        penalty_list(penalty),
        checks.setting(relative, "relative", least=0, most=1),
        checks.count(centers, "centers"),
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


class ULSIF(PenalizedSearch):
    """See `ulsif`."""

    relative: Array
    centers: int
    defaults: ClassVar = tuple(10 ** (1 - step / 2) for step in range(9))

    @property
    def landmarks(self) -> int:
        return self.centers

    def check_kernel(self, kernel: Kernel, x: Array) -> Array:
        return require_similarity(kernel, x, non_negative=False)

    def __call__(self, samples: Samples) -> Estimate:
        samples = in_parts(samples)
        scores, (row, column) = self.search(samples)
        kernel, penalty = self.kernel(samples, row), self._penalties(samples)[column]
        centers, _, second, mean = self._moments(kernel, samples)
        damping = _above_rounding(penalty, second) * jnp.eye(len(mean), dtype=mean.dtype)
        coef = factorize.solve(second + damping, mean)
        ratio = _Positive(Expansion(coef, jnp.zeros((), coef.dtype), kernel, centers))
        return Estimate(ratio, True, kernel, penalty, scores)

    def _penalties(self, samples: Samples) -> Array:
        return jnp.asarray(
            self.defaults if self.penalties is None else self.penalties, samples.scale.dtype
        )

    def _moments(self, kernel: Kernel, samples: Samples) -> tuple[Array, Callable, Array, Array]:
        """The centres, φ, H and h."""
        centers, used = samples.test.subset(self.centers)

        def basis(x: Array) -> Array:
            return jnp.where(used[:, None] > 0, kernel.gram(centers, x), 0)

        def moments(x: Array, share: Array) -> tuple[Array, Array]:
            on = basis(x)
            return (on * share[None]) @ on.T, on @ share

        (of_train, _), (of_test, mean) = (
            summed(moments, side, len(centers)) for side in (samples.train, samples.test)
        )
        return centers, basis, (1 - self.relative) * of_train + self.relative * of_test, mean

    def validate(self, kernel: Kernel, samples: Samples) -> Array:
        """The leave-one-out loss ½·mean w² − test mean w at each penalty, and its variance.

        Dropping a draw from H and h changes them by rank one, so in H's eigenvectors all draws
        and penalties follow from two matrix products.
        """
        train, test = samples.train, samples.test
        _, basis, second, first = self._moments(kernel, samples)
        penalties = self._penalties(samples)
        values, vectors = factorize.eigh(second)
        inverse = 1 / (jnp.maximum(values, 0)[None] + _above_rounding(penalties, second)[:, None])
        coef, relative = inverse * (first @ vectors)[None], self.relative

        def left_out(on: Array, in_second: Array, in_first: Array) -> Array:
            on = vectors.T @ on
            leverage = inverse @ on**2
            ratio = (coef @ on - in_first[None] * leverage) / (1 - in_second[None] * leverage)
            return jnp.maximum(ratio, 0)

        w_train = left_out(basis(train.x), (1 - relative) * train.draw_share, 0 * train.share)
        w_test = left_out(basis(test.x), relative * test.draw_share, test.draw_share)
        losses = [(1 - relative) * w_train**2 / 2, relative * w_test**2 / 2 - w_test]
        return mean_loss(jnp.concatenate(losses, axis=1), samples)


def _above_rounding(penalty: Array, second: Array) -> Array:
    """A smaller penalty would be lost in the rounding of H."""
    return jnp.maximum(penalty, 4 * epsilon(second) * frozen(jnp.trace(second)))


class _Positive(eqx.Module):
    function: Expansion

    def __call__(self, x: Array) -> Array:
        return jnp.maximum(self.function(x), 0)

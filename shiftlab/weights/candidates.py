"""Choosing among candidate kernels and penalties by their held-out losses."""

import abc
from collections.abc import Sequence
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from shiftlab import checks
from shiftlab.checks import Numbers
from shiftlab.errors import InputError
from shiftlab.kernels import Gaussian, Kernel, KernelLike, as_kernel, pick
from shiftlab.tracing import frozen
from shiftlab.weights.fitting import Method
from shiftlab.weights.parts import across, pilot
from shiftlab.weights.samples import Sample, Samples

Kernels = KernelLike | Sequence[KernelLike] | None


def kernel_list(kernel: Kernels) -> tuple[Kernel, ...]:
    """The `kernel` argument as a tuple, empty if the choice is left to shiftlab."""
    if not isinstance(kernel, list | tuple):
        return () if kernel is None else (as_kernel(kernel),)
    if not kernel:
        raise InputError("kernel is an empty list. Give at least one kernel, or None.")
    return tuple(as_kernel(option) for option in kernel)


def penalty_list(penalty: Any) -> Numbers | None:
    """The `penalty` argument as a vector, or None."""
    return None if penalty is None else checks.setting(penalty, "penalty", above=0, ndim=1).ravel()


class Search(Method):
    """A method that tries each of the user's kernels, or Gaussians around the median width."""

    given: tuple[Kernel, ...]
    folds: int = eqx.field(default=2, kw_only=True)  # leaving one out also needs two rows

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        return self.given

    @property
    def multiples(self) -> tuple[float, ...]:
        """The default widths, in units of the median distance."""
        return tuple(2 ** (1 - step / 2) for step in range(9))

    @property
    def choices(self) -> tuple[int, ...]:
        """How many values each setting may take: the kernel, and then any others."""
        return (len(self.given or self.multiples),)

    @property
    def least_rows(self) -> int:
        return self.folds if max(self.choices) > 1 else 1

    @abc.abstractmethod
    def validate(self, kernel: Kernel, samples: Samples) -> Float[Array, "2 ..."]:
        """The held-out loss with `kernel`, at each penalty if there are any, and its variance."""

    def search(self, samples: Samples) -> tuple[Array | None, tuple[Array, ...]]:
        """Every candidate's score, NaN if it failed, and the best one's index in `choices`.

        A flexible candidate's score is noisy, so among many of them one will win by luck. The
        default search adds a standard error to each score, which takes that advantage away.
        """
        if max(self.choices) == 1:
            return None, (jnp.int32(0),) * len(self.choices)
        method, samples = frozen(self), pilot(frozen(samples))
        table = jax.lax.map(
            lambda index: method.validate(method.kernel(samples, index), samples),
            jnp.arange(self.choices[0]),
        )
        scores = table[:, 0]
        bounds = scores if self.given else scores + jnp.sqrt(table[:, 1])
        best = jnp.argmin(jnp.where(jnp.isnan(bounds), jnp.inf, bounds))
        return scores, jnp.unravel_index(best, scores.shape)

    def kernel(self, samples: Samples, index: Array) -> Kernel:
        """The candidate with this index."""
        if self.given:
            return pick(self.given, index)
        return Gaussian(jnp.array(self.multiples, samples.scale.dtype)[index] * samples.width)


class PenalizedSearch(Search):
    """A `Search` that also tries each of the user's `penalties`, or else its `defaults`."""

    penalties: Array | None
    defaults: ClassVar[tuple[float, ...]]

    @property
    def automatic(self) -> bool:
        return not self.given and self.penalties is None

    @property
    def choices(self) -> tuple[int, ...]:
        return *super().choices, len(self.defaults if self.penalties is None else self.penalties)


def mean_loss(losses: Float[Array, "... n"], samples: Samples) -> Float[Array, "2 ..."]:
    """The training mean plus the test mean of losses on `samples.x`, and that sum's variance."""
    train, test, split = samples.train, samples.test, len(samples.train.x)

    def moments(losses: Array, sample: Sample) -> Array:
        mean = across(sample, losses @ sample.share)
        squares = (losses - mean[..., None]) ** 2
        return jnp.stack([mean, across(sample, squares @ (sample.share * sample.draw_share))])

    return moments(losses[..., :split], train) + moments(losses[..., split:], test)

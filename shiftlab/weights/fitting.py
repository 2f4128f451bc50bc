"""A weighting method, what it returns, and the `Fit` that is made of that."""

import abc
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from shiftlab.backend import namespace
from shiftlab.errors import InputError
from shiftlab.intake import Intake
from shiftlab.kernels import Kernel
from shiftlab.solvers.implicit import with_nan_derivative_unless
from shiftlab.tracing import compiled
from shiftlab.weights.parts import across, axes
from shiftlab.weights.samples import Sample, Samples
from shiftlab.weights.transforms import kish_size


class Estimate(eqx.Module):
    """What a `Method` returns.

    Attributes:
        function: The ratio at any rows, up to a constant factor; a pytree.
        converged: Whether every solve behind it converged.
        kernel, penalty: The ones that were used.
        scores: The held-out loss of each candidate, if there was a choice.
        weights: The weights, from a method that finds them directly. They are not rescaled.
    """

    function: Callable[[Array], Array] | None
    converged: Bool[Array, ""] | bool = True
    kernel: Kernel | None = None
    penalty: Array | None = None
    scores: Array | None = None
    weights: Array | None = None


class Method(eqx.Module):
    """A way to estimate weights. Its fields are its settings.

    A subclass needs only `__call__`. `fit` runs it, and every `weigher` argument takes it.
    """

    @abc.abstractmethod
    def __call__(self, samples: Samples) -> Estimate:
        """Estimate the ratio. This runs under `jit`."""

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        """The kernels that the user gave. With none, the features are standardised."""
        return ()

    def check_kernel(self, kernel: Kernel, x: Float[Array, "n d"]) -> Float[Array, "n d"]:
        """Return the rows `x`, unless the method cannot use `kernel` on them.

        That is an `InputError`, or rows of NaN under a trace.
        """
        return x

    @property
    def automatic(self) -> bool:
        """Whether shiftlab chooses the whole model, and so answers for the samples' overlap."""
        return not self.kernels

    @property
    def least_rows(self) -> int:
        """How many independent rows each sample needs."""
        return 1

    @property
    def landmarks(self) -> int | None:
        """The most rows that it draws as centres, if it reads all others only through `parts`.

        Sharded rows then stay on their devices. With None they are gathered.
        """
        return None


class Fit(eqx.Module):
    """Fitted importance weights.

    Attributes:
        weights: p_test(x) / p_train(x) at each training row. Their mean under `train_weights` is
            1, and a row of weight 0 gets 0.
        converged: Always True from a concrete call, which raises instead.
        effective_size: n² / ‖weights‖², as in Lemma 8.8.
        kernel, penalty: The ones used. A kernel that shiftlab chose sees standardised features.
        scores: The held-out loss of each candidate, by kernel and then by penalty. For KMM on large
            samples, the share of the weights' variance that the second half of its rank adds.
    """

    weights: Float[Array, " n"]
    converged: Bool[Array, ""]
    effective_size: Float[Array, ""]
    kernel: Kernel | None
    penalty: Array | None
    scores: Array | None
    function: Callable[[Array], Array] | None
    intake: Intake
    center: Array
    scale: Array
    normalizer: Array

    def ratio(self, x_new: Any) -> Float[Array, " m"]:
        """p_test(x) / p_train(x) at any rows, by the formula that gave `weights`."""
        if self.function is None:
            raise InputError(
                "KMM with ridge=0 gives weights for its training rows only. Fit it with a ridge "
                "above 0 to get the ratio elsewhere."
            )
        x = self.intake(x_new, "x_new")
        return _ratio(self.function, x, self.center, self.scale, self.normalizer)


@compiled
def _ratio(function: Callable, x: Array, center: Array, scale: Array, normalizer: Array) -> Array:
    return function((x - center[None]) / scale[None]) / normalizer


@compiled
def solve(method: Method, intake: Intake, samples: Samples, usable: Array) -> Fit:
    """Run `method` on prepared samples."""
    train, dtype = samples.train, samples.scale.dtype
    found = jax.tree.map(lambda a: a.astype(dtype) if eqx.is_inexact_array(a) else a, method)(
        samples
    )
    if found.weights is None:
        assert found.function is not None
        weights, normalizer, size = normalized(found.function(train.x), train)
    else:
        weights, normalizer, size = normalized(found.weights, train, jnp.ones((), dtype))
    converged = found.converged & usable & jnp.isfinite(size)
    function, static = eqx.partition(found.function, eqx.is_inexact_array)
    weights, size, function = with_nan_derivative_unless(converged, (weights, size, function))
    function = eqx.combine(function, static)
    chosen = (found.kernel, found.penalty, found.scores, function)
    return Fit(weights, converged, size, *chosen, intake, samples.center, samples.scale, normalizer)


def normalized(
    ratio: Array, train: Sample, normalizer: Array | None = None
) -> tuple[Array, Array, Array]:
    """The weights ratio / normalizer, that normalizer (by default the mean), and their size."""
    normalizer = across(train, (train.share * ratio).sum()) if normalizer is None else normalizer
    is_retained = train.mass != 0 if train.is_retained is None else train.is_retained
    weights = namespace(ratio).where(is_retained, ratio / normalizer, 0)
    if axes(train):
        first, second = across(train, (train.mass @ weights, train.mass @ weights**2))
        return weights, normalizer, first * (first / second)
    return weights, normalizer, kish_size(weights, train.mass)

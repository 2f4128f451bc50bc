"""The rows, weights and kernel that every model starts from."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import equinox as eqx
from jaxtyping import Array, Float

from shiftlab import checks, draws, operators
from shiftlab.definiteness import require_positive_semidefinite
from shiftlab.features import Features
from shiftlab.intake import Intake, take
from shiftlab.kernels import Kernel, KernelLike, Linear, as_kernel
from shiftlab.models import classes


class Design(eqx.Module):
    """Checked training rows. `kernel` is None for a linear model."""

    x: Float[Array, "n d"]
    weights: Float[Array, " n"]
    kernel: Kernel | None
    rank: int | None
    seed: draws.Seed

    def features(self) -> Features:
        """The features of the model: exact ones, unless there is a `rank`."""
        if self.kernel is None or self.rank is None:
            return Features.of(self.kernel, self.x)
        position = draws.positions(self.weights > 0)
        index, _ = draws.subset(self.seed, position, self.weights, self.rank)
        # Rows of weight 0 fill any spare slots. That leaves the fit unchanged, by the representer
        # theorem, and the derivative in their weights needs them.
        return Features.of(self.kernel, self.x[index])

    def expanded(self) -> tuple[Features, Float[Array, "rank n"]]:
        """`features`, and their values at these rows."""
        features = self.features()
        if self.kernel is None or features.mixing is None or self.rank is not None:
            return features, features(self.x)
        return features, operators.whitened(self.kernel.gram(self.x, self.x), features.mixing)

    def labelled(self, y: Any, given: Sequence[Any] | None) -> tuple[tuple, Array, "Design"]:
        """The classes of `y`, each row's class index, and these rows with their labels checked."""
        found, index, weights = classes.targets(y, given, self.weights)
        return found, index, dataclasses.replace(self, weights=weights)

    def require_factorizable(self) -> None:
        """Refuse a kernel model whose features would not fit in memory."""
        if self.kernel is not None:
            operators.require_dense(self.x[: self.rank])


def kernel_or_none(kernel: KernelLike | None) -> Kernel | None:
    """The `kernel` argument, with None for a linear model."""
    return None if kernel is None or isinstance(kernel, Linear) else as_kernel(kernel)


def design(
    x: Any,
    weights: Any,
    kernel: KernelLike | None,
    rank: int | None,
    key: Array | None,
    intercept: bool = True,
) -> tuple[Intake, Design]:
    """Check a model's common arguments. An intercept lets a linear model's rows be centred."""
    chosen = kernel_or_none(kernel)
    center = intercept if chosen is None else chosen.stationary
    intake, (x,), weights = take({"x": x}, center=center, weights=weights)
    if chosen is not None:
        x = require_positive_semidefinite(chosen, x)
    rank = None if rank is None else checks.count(rank, "rank")
    return intake, Design(x, weights, chosen, rank, checks.seed(key))

"""Adversaries: each changes rows so that a linear classifier's margins fall as far as they can."""

import abc
import itertools
import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from shiftlab import checks
from shiftlab.errors import InputError
from shiftlab.robust.largest import largest
from shiftlab.tracing import frozen, nan_unless

MOST_SUBSETS = 1_000_000
MOST_WORK = 200_000_000
"""`UniformDeletion` refuses more subsets, or more of subsets × k × rows, than these."""


class Entries(NamedTuple):
    """What an adversary sees of some rows.

    Attributes:
        values: The rows. An adversary that `keeps_zeros` may get only their nonzeros and padding.
        slopes: The margin's derivative in each entry: yᵢwⱼ with two classes.
        columns: The feature of each entry.
        width: The number of features. Those that are not among a row's entries are 0.
        margins: Each row's margin before any change.
        weights: Each row's weight.
    """

    values: Float[Array, "n length"]
    slopes: Float[Array, "n length"]
    columns: Int[Array, "n length"]
    width: int
    margins: Float[Array, " n"]
    weights: Float[Array, " n"]

    @property
    def contributions(self) -> Float[Array, "n length"]:
        """What each entry adds to its row's margin."""
        return frozen(self.slopes * self.values)


class Adversary(eqx.Module):
    """Subclass this to train against changes of your own, as in §10.6.2.

    The set of changes that a row allows must not depend on the slopes. The risk is then convex.

    Attributes:
        k: The adversary's strength.
        keeps_zeros: Whether a 0 always stays 0. Only then can rows be sparse.
        per_row: Whether each row is changed on its own. Only then can there be many classes.
    """

    k: Any
    keeps_zeros: ClassVar[bool] = False
    per_row: ClassVar[bool] = True

    def __init__(self, k: Any) -> None:
        self.k = checks.setting(k, "k", least=0)

    @abc.abstractmethod
    def __call__(self, rows: Entries) -> Float[Array, "n length"]:
        """The changed values, with the lowest Σ slopes·values in each row."""

    def check(self, rows: int, width: int) -> None:
        """Raise an `InputError` if data of this shape cannot be attacked."""


Family = Callable[[Any], Adversary]
"""From k to an adversary: a subclass, or a `functools.partial` of one."""


class Deletion(Adversary):
    """Set to 0 the k features that add most to each row's margin (10.19).

    Exactly k go, and a feature that is 0 already counts. A fraction of k deletes that fraction of
    one more feature. Features that tie for the last place share its deletion.
    """

    keeps_zeros = True

    def shares(self, rows: Entries) -> Float[Array, "n length"]:
        """How much of each entry is deleted: the α of (10.6)."""
        return largest(rows.contributions, nan_unless(self.k <= rows.width, self.k), rows.width)

    def __call__(self, rows: Entries) -> Array:
        return rows.values * (1 - self.shares(rows))

    def check(self, rows: int, width: int) -> None:
        checks.setting(self.k, "k, the number of deleted features,", most=width)


class Scaling(Adversary):
    """Multiply up to k features of each row by factors from `low` to `high` (§10.6.2)."""

    low: Any
    high: Any
    keeps_zeros = True

    def __init__(self, k: Any, low: Any = 0.5, high: Any = 2.0) -> None:
        super().__init__(k)
        self.low = checks.setting(low, "low", most=1)
        self.high = checks.setting(high, "high", least=1)

    def __call__(self, rows: Entries) -> Array:
        change = jnp.where(rows.contributions > 0, self.low, self.high) - 1
        chosen = largest(-change * rows.contributions, self.k, rows.width)
        return rows.values * (1 + chosen * change)


class UniformDeletion(Adversary):
    """Set the same k features to 0 in every row: those that cost most hinge loss in all (§10.5).

    It tries every subset, so k is a Python integer, and the subsets must be few.
    """

    per_row = False

    def __init__(self, k: int) -> None:
        self.k = checks.count(k, "k", 0)

    def check(self, rows: int, width: int) -> None:
        Deletion(self.k).check(rows, width)
        # The count grows up to half the width, and by 30 features it is past every limit.
        subsets = math.comb(width, min(self.k, width - self.k, 30))
        if subsets > MOST_SUBSETS or subsets * self.k * max(rows, 50) > MOST_WORK:
            raise InputError(
                f"Uniform deletion of {self.k} of {width} features has too many subsets to try on "
                f"{rows} rows: at least {subsets:.3g}. Lower k, or use Deletion, which takes any k."
            )

    def __call__(self, rows: Entries) -> Array:
        listed = np.array(list(itertools.combinations(range(rows.width), self.k)), np.int32)
        subsets, by_feature = jnp.asarray(listed), rows.contributions.T

        def loss(subset: Array) -> Array:
            return rows.weights @ jax.nn.relu(1 - rows.margins + jnp.sum(by_feature[subset], 0))

        block = max(2**18 // (len(rows.values) * max(self.k, 1)), 1)
        worst = subsets[jnp.argmax(jax.lax.map(loss, subsets, batch_size=block))]
        return rows.values.at[:, worst].set(0)

"""Regression targets, centred before they are rounded to the dtype of the computation."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, ArrayLike, Float

from shiftlab import checks
from shiftlab.checks import Numbers
from shiftlab.intake import take
from shiftlab.light import hosted
from shiftlab.models.fitted import Regression


class TargetOrigin(NamedTuple):
    """The constant subtracted from the targets, as a sum of two floats of shape (1,)."""

    high: Numbers
    low: Numbers

    def add_to_model[Fitted: Regression](self, model: Fitted) -> Fitted:
        """The model of the targets as given, from a `model` of the centred targets."""
        intercept, remainder = jax.device_put(_add_origin(model.function.intercept, self))
        function = dataclasses.replace(model.function, intercept=intercept)
        return dataclasses.replace(model, function=function, intercept_remainder=remainder)


@hosted
def _add_origin(intercept: Float[Array, ""], origin: TargetOrigin) -> tuple[Array, Array]:
    """The rounded sum, and the remainder that rounding dropped."""
    offset = intercept + origin.low[0]
    total = origin.high[0] + offset
    return total, (origin.high[0] - total) + offset


def center_targets(
    y: ArrayLike, name: str, weights: Numbers, dtype: DTypeLike, center: bool = True
) -> tuple[Numbers, TargetOrigin]:
    """Check `y`, and subtract a typical value if `center` is True, as `intake.take` does for x."""
    y = checks.one_per_row(checks.numeric(y, name), name, len(weights))
    if jnp.issubdtype(y.dtype, jnp.floating):
        y = y.astype(jnp.promote_types(y.dtype, dtype), copy=False)
    intake, (centered,), _ = take({name: y}, center=center, weights=weights)
    high = checks.cast(intake.high, dtype, name)
    low = checks.cast((intake.high - high) + intake.low, dtype, name)
    return checks.cast(centered[:, 0], dtype, name), TargetOrigin(high, low)
